//! A list rule: how one endpoint pages, as a policy spells it.

use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize, de};

use super::actions::Action;
use super::condition::Condition;
use super::graphql::Watched;
pub(super) use super::places::Places;
use super::selector::{InRequest, InResponse, Pointer};
use super::{BaseUrl, Digest, Format, Route};
use crate::budget::TraversalTable;
use crate::several::{Several, spelled};

/// See `docs/lists.md` for the meaning of each key.
#[derive(Clone, Debug, Default, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Rule {
    pub(crate) route: Several<Route>,
    #[serde(default)]
    pub(super) continues: Several<Route>,
    #[serde(default)]
    pub(crate) format: Format,
    #[serde(default)]
    pub(super) tentative: bool,
    pub(super) confirmed: Option<bool>,
    pub(super) cap: Option<u64>,
    #[serde(default)]
    pub(super) actions: Vec<Action>,
    #[serde(default)]
    pub(super) blank_cursor: bool,
    pub(crate) when: Option<Condition<InRequest>>,
    #[serde(default)]
    pub(super) cursor: Places<InRequest>,
    #[serde(default)]
    pub(super) page: Several<InRequest>,
    #[serde(default)]
    pub(super) offset: Several<InRequest>,
    pub(super) first_cursor: Option<String>,
    pub(super) first_page: Option<u64>,
    pub(super) first_offset: Option<u64>,
    #[serde(default)]
    pub(super) size: Several<InRequest>,
    pub(crate) max_size: Option<u64>,
    pub(super) records: Several<InResponse>,
    #[serde(default)]
    pub(super) records_optional: bool,
    #[serde(default)]
    pub(super) id: Places<Pointer>,
    #[serde(default)]
    pub(super) next: Places<InResponse>,
    #[serde(default)]
    pub(super) next_url: Several<InResponse>,
    pub(super) end: End,
    pub(super) valid: Option<Condition<InResponse>>,
    pub(super) throttled: Option<Condition<InResponse>>,
    pub(super) expired: Option<Condition<InResponse>>,
    pub(super) caught_up: Option<Condition<InResponse>>,
    pub(super) next_escaped: Option<Condition<InResponse>>,
    pub(super) id_escaped: Option<Condition<InResponse>>,
    pub(super) truncated: Option<Condition<InResponse>>,
    pub(super) hidden: Option<Condition<InRequest>>,
    #[serde(default)]
    pub(super) total: Several<InResponse>,
    #[serde(default)]
    pub(super) snapshot: Several<InResponse>,
    #[serde(default)]
    pub(super) empty_pages: bool,
    #[serde(default)]
    pub(super) stateful: bool,
    #[serde(default)]
    pub(super) resume: bool,
    #[serde(default)]
    pub(super) duplicates: Duplicates,
    #[serde(default)]
    pub(super) scope: Several<InRequest>,
    #[serde(default)]
    pub(super) ignore: Several<InRequest>,
    #[serde(default)]
    pub(crate) budget: TraversalTable,
    /// Names this rule of this upstream. It is part of every query's fingerprint.
    #[serde(skip)]
    pub(super) identity: Digest,
    #[serde(skip)]
    pub(super) guessed: bool,
    /// The GraphQL connection that the rule was derived for, and the others of its query.
    #[serde(skip)]
    pub(super) connection: Option<Arc<Watched>>,
    #[serde(skip)]
    pub(super) watched: Arc<[Watched]>,
    /// What marks the end, in words.
    #[serde(skip)]
    pub(crate) end_signal: Arc<str>,
}

/// What marks the end of a list.
#[derive(Clone, Debug, Default, Hash)]
pub(super) enum End {
    NoNext,
    NextRepeats,
    EmptyPage,
    TotalReached,
    #[default]
    Never,
    When(Condition<InResponse>),
}

/// What follows when a record's id comes twice.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Duplicates {
    #[default]
    Flag,
    Stop,
    Allow,
}

/// What a list's numbers count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) enum Numbering {
    Pages,
    Offsets,
}

/// The part of a rule that the rules of a traversal depend on.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Habits {
    pub(crate) numbering: Option<Numbering>,
    pub(crate) has_cursors: bool,
    pub(crate) has_ids: bool,
    pub(crate) max_size: Option<u64>,
    pub(crate) empty_pages: bool,
    pub(crate) stateful: bool,
    pub(crate) resume: bool,
    pub(crate) duplicates: Duplicates,
    /// Its end signal is known from the API's makers.
    pub(crate) is_confirmed: bool,
    pub(crate) is_guessed: bool,
}

impl Rule {
    /// Checks the keys against each other, and gives the rule its identity.
    ///
    /// An error holds the cause, a line break, and the cure.
    pub(crate) fn compile(mut self, upstream: &str, base: &BaseUrl) -> Result<Arc<Self>, String> {
        let continues = !self.next.is_empty() || !self.next_url.is_empty();
        let numbered = self.numbering().is_some();
        let mistakes = [
            (
                self.actions.iter().any(|action| self.id_for(action).is_none()),
                "an action does not say which field of a record its target is\ngive the rule one `id`, or the action its own",
            ),
            (
                self.actions.iter().any(
                    |action| matches!(&action.target, InRequest::Path(name) if !action.route.has_placeholder(name)),
                ),
                "an action's `target` names no placeholder of its route\nwrite it like `{ route = \"DELETE /items/{item}\", target = \"path:item\" }`",
            ),
            (
                self.positions()
                    .chain(&*self.size)
                    .enumerate()
                    .any(|(count, at)| self.positions().take(count).any(|other| other == at)),
                "one place is named for two of `cursor`, `page`, `offset` and `size`\nname the request's own field for each",
            ),
            (
                self.records.iter().any(|at| matches!(at, InResponse::Body(pointer) if pointer.steps() == [""])),
                "`body:/` is a member with an empty name\nwrite `records = \"body:\"` if the body is the array",
            ),
            (
                self.cursor.is_empty() && !numbered,
                "the rule does not say where a request carries its position\n\
                 add `cursor`, `page` or `offset`, such as `cursor = \"query:cursor\"`",
            ),
            (
                !continues && !numbered,
                "the rule does not say where the next cursor is\n\
                 add `next`, such as `next = \"body:/next_cursor\"`, or `next_url = \"link:next\"`",
            ),
            (
                !continues && matches!(self.end, End::NoNext | End::NextRepeats),
                "this `end` looks at a continuation that the rule does not name\nadd `next` or `next_url`, or choose another `end`",
            ),
            (
                self.total.is_empty() && matches!(self.end, End::TotalReached),
                "`end = \"total_reached\"` needs `total`\nadd it, such as `total = \"header:X-Total-Count\"`",
            ),
            (
                self.empty_pages && matches!(self.end, End::EmptyPage),
                "an empty page cannot be both the `end` and, by `empty_pages`, a page on the way\nremove `empty_pages`, or choose another `end`",
            ),
            (
                self.records.is_empty() || !self.records.iter().all(|at| matches!(at, InResponse::Body(_))),
                "`records` is not in the body\nwrite `records = \"body:/data\"`, or `\"body:\"` if the body is the array",
            ),
            (
                self.format == Format::Xml && self.valid.is_none(),
                "without `valid`, any XML document would be an empty page, an error too\n\
                 name an element that every page has, such as `valid = { at = \"body:/IsTruncated\", present = true }`",
            ),
            (
                self.first_page.is_some() && self.page.is_empty(),
                "`first_page` has no effect without `page`\nadd `page`, or remove it",
            ),
            (
                self.first_offset.is_some() && self.offset.is_empty(),
                "`first_offset` has no effect without `offset`\nadd `offset`, or remove it",
            ),
            (
                self.max_size.is_some() && self.size.is_empty(),
                "`max_size` has no effect without `size`\nadd `size`, or remove it",
            ),
        ];
        if let Some((_, mistake)) = mistakes.iter().find(|(made, _)| *made) {
            return Err((*mistake).to_owned());
        }
        for selector in self.request_selectors() {
            if let InRequest::Path(name) = selector
                && !self.routes().any(|route| route.has_placeholder(name))
            {
                return Err(format!("`{selector}` names no placeholder of the route\nput `{{{name}}}` in `route`"));
            }
        }
        self.identity = Digest::of(&(upstream, base.to_string(), &self));
        Ok(Arc::new(self.described()))
    }

    pub(super) fn described(self) -> Self {
        Self { end_signal: self.describe_end().into(), ..self }
    }

    /// Only a GraphQL query can leave them out.
    pub(crate) fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether the body is itself the array of records.
    pub(crate) fn has_bare_records(&self) -> bool {
        self.records.iter().any(|at| matches!(at, InResponse::Body(pointer) if pointer.steps().is_empty()))
    }

    pub(crate) fn is_guessed(&self) -> bool {
        self.guessed
    }

    /// Whether what it is applied to may be no list at all.
    pub(super) fn is_unsure(&self) -> bool {
        self.guessed || self.tentative
    }

    pub(super) fn routes(&self) -> impl Iterator<Item = &Route> {
        self.route.iter().chain(&*self.continues)
    }

    pub(crate) fn habits(&self) -> Habits {
        Habits {
            numbering: self.numbering(),
            has_cursors: !self.cursor.is_empty(),
            has_ids: !self.id.is_empty(),
            max_size: self.max_size,
            empty_pages: self.empty_pages,
            stateful: self.stateful,
            resume: self.resume
                || self.guessed
                || (self.connection.is_none() && self.next.iter().any(InResponse::is_in_record)),
            duplicates: self.duplicates,
            is_confirmed: self.confirmed != Some(false) && !self.guessed,
            is_guessed: self.guessed,
        }
    }

    pub(super) fn has_cursor_in(&self, route: &Route) -> bool {
        self.cursor.iter().any(|at| matches!(at, InRequest::Path(name) if route.has_placeholder(name)))
    }

    /// Where a rule has both, page numbers count and offsets are as opaque as cursors.
    pub(super) fn numbering(&self) -> Option<Numbering> {
        match (self.page.is_empty(), self.offset.is_empty()) {
            (false, _) => Some(Numbering::Pages),
            (true, false) => Some(Numbering::Offsets),
            (true, true) => None,
        }
    }

    /// The number that means page one.
    pub(super) fn first(&self, numbering: Numbering) -> u64 {
        match numbering {
            Numbering::Pages => self.first_page.unwrap_or(1),
            Numbering::Offsets => self.first_offset.unwrap_or(0),
        }
    }

    /// Where a request says which part of the list it wants.
    pub(super) fn positions(&self) -> impl Iterator<Item = &InRequest> {
        self.cursor.iter().chain(&*self.page).chain(&*self.offset)
    }

    /// What is left out of a query's fingerprint.
    pub(super) fn unfiltered(&self) -> impl Iterator<Item = &InRequest> {
        self.positions().chain(&*self.size).chain(&*self.ignore)
    }

    pub(super) fn request_selectors(&self) -> impl Iterator<Item = &InRequest> {
        let conditions = self.when.iter().chain(&self.hidden).flat_map(Condition::selectors);
        let from_response =
            self.response_selectors().filter_map(|at| if let InResponse::Request(at) = at { Some(at) } else { None });
        self.unfiltered().chain(&*self.scope).chain(conditions).chain(from_response)
    }

    pub(super) fn response_selectors(&self) -> impl Iterator<Item = &InResponse> {
        let end = if let End::When(condition) = &self.end { Some(condition) } else { None };
        let conditions =
            [&self.valid, &self.throttled, &self.expired, &self.truncated, &self.caught_up, &self.next_escaped]
                .into_iter()
                .chain([&self.id_escaped])
                .flatten()
                .chain(end);
        let values = [&*self.next, &*self.next_url, &*self.total, &*self.snapshot]
            .into_iter()
            .flat_map(|several| several.iter());
        values.chain(conditions.flat_map(Condition::selectors))
    }

    fn describe_end(&self) -> String {
        let either = |places: &mut dyn Iterator<Item = &InResponse>| {
            places.map(InResponse::to_string).collect::<Vec<_>>().join(" or ")
        };
        let next = either(&mut self.next.iter().chain(&*self.next_url));
        match &self.end {
            End::NoNext => format!("no continuation at {next}"),
            End::NextRepeats => format!("{next} repeats the position"),
            End::EmptyPage => "an empty page".to_owned(),
            End::TotalReached => format!("the records reach {}", either(&mut self.total.iter())),
            End::Never => "none (a feed)".to_owned(),
            End::When(condition) => condition.to_string(),
        }
    }
}

impl End {
    const NAMES: &[&str] = &["no_next", "next_repeats", "empty_page", "total_reached", "never"];
}

spelled!(End, |schemas| json_schema!({
    "anyOf": [{"enum": End::NAMES}, schemas.subschema_for::<Condition<InResponse>>()],
}));

impl<'de> Deserialize<'de> for End {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrCondition;

        impl<'de> de::Visitor<'de> for NameOrCondition {
            type Value = End;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a name such as "no_next", or a condition"#)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<End, E> {
                Ok(match name {
                    "no_next" => End::NoNext,
                    "next_repeats" => End::NextRepeats,
                    "empty_page" => End::EmptyPage,
                    "total_reached" => End::TotalReached,
                    "never" => End::Never,
                    _ => return Err(E::unknown_variant(name, End::NAMES)),
                })
            }

            fn visit_map<A: de::MapAccess<'de>>(self, table: A) -> Result<End, A::Error> {
                Condition::deserialize(MapAccessDeserializer::new(table)).map(End::When)
            }
        }

        deserializer.deserialize_any(NameOrCondition)
    }
}

/// Reads these types from a policy's strings through `FromStr`.
macro_rules! from_text {
    ($($name:ident),*) => {$(
        spelled!($name, |schemas| schemas.subschema_for::<String>());

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }
    )*};
}

from_text!(BaseUrl, InRequest, InResponse, Pointer, Route);
