//! A query in words, for reports and the journal.

use std::borrow::Cow;
use std::fmt::{self, Write};

use http::Method;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use serde::Serialize;

use super::Lists;
use super::json::{Document, Node};
use super::request::{Parameter, Request};

/// Past this many bytes a part is cut. The fingerprint still covers all of it.
const LONGEST: usize = 2048;
/// Text from an agent is escaped down to printable ASCII, so it stays one line wherever it is shown.
const IN_FIELD: &AsciiSet = &CONTROLS.add(b' ').add(b'&').add(b'=').add(b'%').add(b'+').add(b'#');
pub(crate) const WITHHELD: &str = "[withheld]";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Scope {
    pub(crate) method: String,
    pub(crate) path: String,
    /// `?` and the fields, then the headers in scope, then the JSON body.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) filters: String,
}

/// A scope for a format that goes by position, in which no field can be left out.
#[derive(serde::Deserialize, Serialize)]
#[serde(remote = "Scope")]
pub(crate) struct StoredScope {
    method: String,
    path: String,
    filters: String,
}

impl Scope {
    /// The scope of a request that no rule explains.
    pub(crate) fn of(lists: &Lists, request: &Request<'_>) -> Self {
        let path = lists.route_hiding_cursor(&request.path).unwrap_or(request.raw_path);
        Self::new(lists, request.method, path, request.query.iter(), std::iter::empty(), None)
    }

    /// Without filters, for a request whose query could hold anything.
    pub(crate) fn bare(method: &str, path: &str) -> Self {
        Self {
            method: cut(method.to_owned()),
            path: cut(Cow::from(percent_encode(path.as_bytes(), CONTROLS)).into_owned()),
            filters: String::new(),
        }
    }

    pub(super) fn new<'a>(
        lists: &Lists,
        method: &Method,
        path: &str,
        fields: impl Iterator<Item = &'a Parameter<'a>>,
        headers: impl Iterator<Item = (&'a str, &'a [u8])>,
        json: Option<&[u8]>,
    ) -> Self {
        let is_withheld = |name: &[u8], value: &[u8]| {
            is_sensitive(name, value) || lists.names_cursor(name) || value.contains(&b';') && value.contains(&b'=')
        };
        let push_value = |out: &mut String, name: &[u8], value: &[u8]| {
            if is_withheld(name, value) { out.push_str(WITHHELD) } else { out.extend(percent_encode(value, IN_FIELD)) }
        };
        let mut filters = String::with_capacity(64);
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
        if let Some((json, document)) = json.zip(json.and_then(Document::parse)) {
            filters.push(' ');
            let mut from = 0;
            withhold_members(document.root(), &is_withheld, &mut |value| {
                filters.extend(percent_encode(&json[from..value.span().start], CONTROLS).chain([WITHHELD]));
                from = value.span().end;
            });
            filters.extend(percent_encode(&json[from..], CONTROLS));
        }
        Self { filters: cut(filters), ..Self::bare(method.as_str(), path) }
    }

    /// Takes secrets out, wherever an agent put them. `clean` gives `None` for text that has none.
    pub(crate) fn withhold(&mut self, clean: impl Fn(&str) -> Option<String>) {
        for text in [&mut self.method, &mut self.path, &mut self.filters] {
            if let Some(cleaned) = clean(text) {
                *text = cleaned;
            }
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.method, self.path, self.filters)
    }
}

/// Calls `withhold` in the order of the text.
fn withhold_members<'a>(
    node: Node<'a>,
    is_withheld: &impl Fn(&[u8], &[u8]) -> bool,
    withhold: &mut impl FnMut(Node<'a>),
) {
    node.elements().for_each(|element| withhold_members(element, is_withheld, withhold));
    for (name, value) in node.members() {
        let text = if value.is_plain() { value.text() } else { Default::default() };
        if is_withheld(&name, &text) { withhold(value) } else { withhold_members(value, is_withheld, withhold) }
    }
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
    let name = letters(name);
    (NAMES.contains(&&*name) && !is_date(value))
        || PARTS.iter().any(|part| name.len() >= part.len() && name.contains(part))
}

/// A name in lower case and without punctuation, so that `pageToken` and `page_token` are one.
pub(crate) fn letters(name: &[u8]) -> String {
    let mut letters = name.to_ascii_lowercase();
    letters.retain(u8::is_ascii_lowercase);
    String::from_utf8(letters).unwrap_or_default()
}

pub(super) fn is_date(value: &[u8]) -> bool {
    value.get(4) == Some(&b'-')
        && value.get(..10).and_then(|day| str::from_utf8(day).ok()?.parse::<jiff::civil::Date>().ok()).is_some()
}

fn cut(mut ascii: String) -> String {
    if ascii.len() > LONGEST {
        // Not within a word, where the start of a token would be left that nothing could recognise.
        ascii.truncate(
            ascii[..LONGEST].trim_end_matches(|last: char| last.is_ascii_alphanumeric() || "-_".contains(last)).len(),
        );
        ascii.push_str("[cut]");
    }
    ascii
}
