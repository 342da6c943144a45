//! A query in words, for reports and the journal.

use std::fmt::{self, Write};

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::Serialize;

use super::request::{Parameter, Request};

/// Past this many bytes the filters are cut. The fingerprint still covers all of them.
const LONGEST: usize = 2048;
/// Text from an agent is escaped down to printable ASCII, so it stays one line wherever it is shown.
const IN_FIELD: &AsciiSet = &CONTROLS.add(b' ').add(b'&').add(b'=').add(b'%').add(b'+').add(b'#');
const WITHHELD: &str = "[withheld]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Scope {
    pub(crate) method: String,
    pub(crate) path: String,
    /// `?` and the fields, then the headers in scope, then the JSON body.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) filters: String,
}

impl Scope {
    /// The scope of a request that no rule explains.
    pub(crate) fn of(request: &Request<'_>) -> Self {
        Self::new(request.method, request.raw_path, request.query.iter(), std::iter::empty(), None)
    }

    pub(super) fn new<'a>(
        method: &Method,
        path: &str,
        fields: impl Iterator<Item = &'a Parameter<'a>>,
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        json: Option<&[u8]>,
    ) -> Self {
        let mut filters = String::new();
        for field in fields {
            filters.push(if filters.is_empty() { '?' } else { '&' });
            filters.extend(percent_encode(&field.name, IN_FIELD));
            if let Some(value) = &field.value {
                filters.push('=');
                push_value(&mut filters, &field.name, value);
            }
        }
        for (name, value) in headers {
            let _ = write!(filters, " {name}:");
            push_value(&mut filters, name.as_bytes(), value);
        }
        if let Some(json) = json {
            filters.push(' ');
            push_json(&mut filters, json);
        }
        Self {
            method: method.to_string(),
            path: cut(percent_encode(path.as_bytes(), CONTROLS).collect()),
            filters: cut(filters),
        }
    }

    /// Takes secrets out, wherever an agent put them. `mask` gives `None` for text that has none.
    pub(crate) fn withhold(&mut self, token: Option<&str>, mask: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        for text in [&mut self.path, &mut self.filters] {
            if let Some(token) = token.filter(|token| text.len() >= token.len() && text.contains(token)) {
                *text = text.replace(token, WITHHELD);
            }
            if let Some(masked) = mask(text.as_bytes()) {
                *text = String::from_utf8_lossy(&masked).into_owned();
            }
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.method, self.path, self.filters)
    }
}

fn push_value(out: &mut String, name: &[u8], value: &[u8]) {
    if is_sensitive(name, value) { out.push_str(WITHHELD) } else { out.extend(percent_encode(value, IN_FIELD)) }
}

fn push_json(out: &mut String, json: &[u8]) {
    let Some(document) = super::json::Document::parse(json) else { return };
    let mut withheld = Vec::new();
    let mut pending = vec![document.root()];
    while let Some(node) = pending.pop() {
        pending.extend(node.elements());
        for (name, value) in node.members() {
            if is_sensitive(&name, &value.text()) { withheld.push(value.span()) } else { pending.push(value) }
        }
    }
    withheld.sort_unstable_by_key(|span| span.start);
    let mut from = 0;
    for span in withheld {
        out.extend(percent_encode(&json[from..span.start], CONTROLS).chain([WITHHELD]));
        from = span.end;
    }
    out.extend(percent_encode(&json[from..], CONTROLS));
}

/// Whether a field looks like a cursor or a secret. No rule says so for a list that has none.
fn is_sensitive(name: &[u8], value: &[u8]) -> bool {
    const PARTS: [&str; 11] = [
        "cursor",
        "token",
        "secret",
        "password",
        "signature",
        "credential",
        "continu",
        "marker",
        "scrollid",
        "startkey",
        "apikey",
    ];
    const NAMES: [&str; 12] = [
        "key",
        "sig",
        "auth",
        "next",
        "after",
        "before",
        "pageafter",
        "pagebefore",
        "pageinfo",
        "startingafter",
        "endingbefore",
        "searchafter",
    ];
    let letters: String = name
        .iter()
        .filter(|byte| byte.is_ascii_alphabetic())
        .map(|byte| char::from(byte.to_ascii_lowercase()))
        .collect();
    let is_date = || {
        value.get(..10).and_then(|day| str::from_utf8(day).ok()?.parse::<jiff::civil::Date>().ok()).is_some()
            && value[4] == b'-'
    };
    (NAMES.contains(&&*letters) && !is_date())
        || PARTS.iter().any(|part| letters.len() >= part.len() && letters.contains(part))
}

fn cut(mut ascii: String) -> String {
    if ascii.len() > LONGEST {
        ascii.truncate(LONGEST);
        ascii.push_str("[cut]");
    }
    ascii
}
