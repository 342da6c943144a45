//! Positions that a request carries where its rule does not look.
//!
//! The rule takes such a position for a filter, and so takes a later page for page one. If that page
//! is the last, it would be called complete.

use std::borrow::Cow;

use super::json::Node;
use super::request::{Malformed, Parameter};
use super::scope::{is_date, letters};
use super::selector::InRequest;
use super::{Digest, Key, Listing, Position};

/// Names, in lower case and without punctuation, under which APIs take a position.
pub(crate) const POSITIONS: &[&str] = &[
    "after",
    "continuationtoken",
    "continue",
    "cursor",
    "endingbefore",
    "marker",
    "nextcursor",
    "nextpagetoken",
    "nexttoken",
    "offset",
    "page",
    "pageafter",
    "pagecursor",
    "pagenumber",
    "pageoffset",
    "pagetoken",
    "skip",
    "skiptoken",
    "startafter",
    "startat",
    "startcursor",
    "startindex",
    "startingafter",
];
/// A shorter cursor could equal a filter by chance.
const TELLING: usize = 6;

impl Listing<'_> {
    /// Refuses the rule's own position in a spelling or a place that some servers accept too.
    pub(super) fn check_placement(&self) -> Result<(), Malformed> {
        let request = self.request;
        let reads_body =
            || self.rule.request_selectors().any(|at| matches!(at, InRequest::Body(_) | InRequest::Form(_)));
        if !request.body.is_empty() && request.json.is_none() && !self.reads_form() && reads_body() {
            return Err(Malformed::Body);
        }
        for at in self.rule.positions() {
            let name = match at {
                InRequest::Query(name) | InRequest::Form(name) => Some(name),
                InRequest::Body(pointer) => pointer.steps().first().filter(|_| pointer.steps().len() == 1),
                InRequest::Path(_) | InRequest::Header(_) => None,
            };
            let elsewhere = name.is_some_and(|name| {
                self.unmentioned(|own, value| spells(own, name) || hides(value, name)).next().is_some()
            });
            let other_case = matches!((at, &request.json), (InRequest::Body(pointer), Some(json)) if other_case(json.root(), pointer.steps()));
            if elsewhere || other_case {
                return Err(Malformed::Misplaced(at.clone()));
            }
        }
        Ok(())
    }

    /// Whether a filter looks like a position past the first, or a part of the body may be one. A rule says in `scope`
    /// that a filter is none.
    pub(super) fn has_stray_position(&self) -> bool {
        let is_stray = |name: &[u8], value: &[u8]| {
            let name = letters(name);
            is_position(&name, value) && !is_first_number(&name, value)
        };
        self.request.is_multipart() || self.unmentioned(is_stray).next().is_some()
    }

    /// The cursors that the filters would be, to be held against those that were issued.
    pub(crate) fn strays(&self, key: &Key) -> Vec<Digest> {
        if self.rule.cursor.is_empty() || self.rule.habits().resume {
            return Vec::new();
        }
        let cursors = self
            .unmentioned(|_, value| value.len() >= TELLING)
            .flat_map(|value| self.rule.cursor_at(key, &value, [0; 2]));
        cursors.filter_map(|cursor| if let Position::Cursor(cursor) = cursor { Some(cursor) } else { None }).collect()
    }

    /// The values of the filled fields, and of the plain members at the top of a JSON body, that are `wanted`
    /// and that the rule does not name.
    fn unmentioned(&self, wanted: impl Fn(&[u8], &[u8]) -> bool) -> impl Iterator<Item = Cow<'_, [u8]>> {
        type Place = fn(&InRequest) -> Option<&String>;
        let query: Place = |at| if let InRequest::Query(name) = at { Some(name) } else { None };
        let form: Place = |at| if let InRequest::Form(name) = at { Some(name) } else { None };
        let body: Place = |at| if let InRequest::Body(pointer) = at { pointer.steps().first() } else { None };

        let fields = self.request.query.iter().map(move |field| (field, query));
        let fields = fields.chain(self.request.form.iter().map(move |field| (field, form))).filter_map(
            |(Parameter { name, value }, place)| Some((Cow::from(&**name), Cow::from(value.as_deref()?), place)),
        );
        let members = self.request.json.iter().flat_map(|json| json.root().members());
        let members =
            members.filter(|(_, value)| value.is_plain()).map(move |(name, value)| (name, value.text(), body));
        fields.chain(members).filter_map(move |(name, value, place)| {
            let is_mentioned = || self.rule.request_selectors().filter_map(place).any(|own| *own.as_bytes() == *name);
            (!value.is_empty() && wanted(&name, &value) && !is_mentioned()).then_some(value)
        })
    }
}

/// `name` is in lower case and without punctuation.
pub(super) fn is_position(name: &str, value: &[u8]) -> bool {
    POSITIONS.contains(&name) && !is_date(value)
}

pub(super) fn is_first_number(name: &str, value: &[u8]) -> bool {
    value == b"0" || (value == b"1" && matches!(name, "page" | "pagenumber" | "startindex"))
}

/// `Cursor`, `cursor[]` and `cursor[0]` for `cursor`.
fn spells(field: &[u8], name: &str) -> bool {
    field.split_at_checked(name.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(name.as_bytes())
            && rest.iter().all(|byte| byte.is_ascii_digit() || b"[]".contains(byte))
            && !rest.first().is_some_and(u8::is_ascii_digit)
    })
}

/// Some servers split a query at semicolons too.
fn hides(value: &[u8], name: &str) -> bool {
    let mut fields = value.split(|&byte| byte == b';').skip(1);
    fields.any(|field| field.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b"=")))
}

/// Whether a member on the way along `steps` is spelled in another letter case, which some parsers accept.
fn other_case(node: Node<'_>, steps: &[String]) -> bool {
    let Some((step, rest)) = steps.split_first() else { return false };
    (node.members().filter(|(name, _)| name.eq_ignore_ascii_case(step.as_bytes())))
        .any(|(name, child)| *name != *step.as_bytes() || other_case(child, rest))
}
