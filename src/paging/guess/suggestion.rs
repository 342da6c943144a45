//! A guess written out as a list rule, for a person to confirm.

use std::fmt::Write;

use super::{OFFSETS, VAGUE, is_page, names_position};
use crate::paging::Rule;
use crate::paging::condition::{Condition, Operand, Test};
use crate::paging::rule::End;
use crate::paging::scope::letters;
use crate::paging::selector::{InRequest, InResponse, Pointer};

impl Rule {
    /// A guess as a `[[lists]]` table without its heading, and whether a request has shown its position.
    pub(crate) fn suggestion(&self, method: &str, path: &str) -> (String, bool) {
        let name_of = |at: &InRequest| letters(at.name().unwrap_or_default().as_bytes());
        let is_position = |name: &str| names_position(name, b"") || VAGUE.contains(&name);
        let seen = self.cursor.first().or(self.ignore.iter().find(|at| is_position(&name_of(at))));
        let name = seen.map(name_of).unwrap_or_default();
        let continues = !self.next.is_empty() || !self.next_url.is_empty();
        let kind = match () {
            () if !self.next.is_empty() => "cursor",
            () if is_page(&name) || (seen.is_none() && !continues) => "page",
            () if OFFSETS.contains(&&*name) || VAGUE.contains(&&*name) => "offset",
            () => "cursor",
        };
        let from_record = (kind == "cursor" && !continues)
            .then(|| format!("last:{}", self.id.first().map_or("/id".into(), Pointer::to_string)));

        let mut text = String::new();
        let mut line = |key: &str, value: Option<String>| {
            value.map(|value| writeln!(text, "{key} = {}", toml::Value::from(value)))
        };
        line("route", Some(format!("{method} /{}", route(path))));
        line(kind, Some(seen.map_or(format!("query:{kind}"), InRequest::to_string)));
        line("first_cursor", self.first_cursor.clone().filter(|_| kind == "cursor"));
        line("size", self.size.first().map(InRequest::to_string));
        line("records", self.records.first().map(InResponse::to_string));
        line("id", self.id.first().map(Pointer::to_string));
        line("next", self.next.first().map(InResponse::to_string).or(from_record));
        line("next_url", self.next_url.first().map(InResponse::to_string));
        line("total", self.total.first().map(InResponse::to_string));
        text.push_str(match (kind, self.first_cursor.as_deref()) {
            ("page", Some("0")) => "first_page = 0\n",
            ("offset", Some("1")) => "first_offset = 1\n",
            _ => "",
        });
        let end = match &self.end {
            End::When(Condition::Test(at, Test::Is(Operand::Flag(flag)))) => {
                format!("{{ at = {}, is = {flag} }}", toml::Value::from(at.to_string()))
            }
            End::NoNext => r#""no_next""#.to_owned(),
            _ if self.total.is_empty() => r#""empty_page""#.to_owned(),
            _ => r#""total_reached""#.to_owned(),
        };
        (format!("{text}end = {end}\n"), seen.is_some())
    }
}

/// The path with a placeholder for each id, and for each segment that a route could not spell.
fn route(path: &str) -> String {
    let is_id = |segment: &str| {
        segment.bytes().any(|byte| byte.is_ascii_digit())
            && (segment.len() >= 8 || segment.bytes().all(|byte| byte.is_ascii_digit()))
    };
    let is_odd = |segment: &str| segment.starts_with(':') || segment.contains(['{', '}', '*', '<', '[', ' ']);
    let mut names = (1..).map(|count| if count == 1 { "{id}".to_owned() } else { format!("{{id{count}}}") });
    let segments = path.trim_start_matches('/').split('/').map(|segment| {
        if is_id(segment) || is_odd(segment) { names.next().unwrap_or_default() } else { segment.to_owned() }
    });
    segments.collect::<Vec<_>>().join("/")
}
