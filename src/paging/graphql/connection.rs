//! Finds the connections of a query, and reads their arguments.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::Endpoint;
use super::document::{Field, Fields};
use crate::paging::guess::RECORDS;
use crate::paging::json::{Kind, Node};
use crate::paging::scope::letters;
use crate::paging::selector::{self, Pointer};
use crate::paging::stray::{is_first_number, is_position};

/// Some servers cut a larger `first` down to this without a word.
const USUAL_MAX_SIZE: u64 = 100;

/// A connection, and the fields on the way to it.
pub(super) struct Connection<'a> {
    pub(super) above: Vec<&'a Field>,
    pub(super) field: &'a Field,
    /// It is inside a record, or may be no connection at all, and so is never a list of its own.
    pub(super) is_only_watched: bool,
}

/// A connection that is not paged through, as it is found in an answer.
#[derive(Clone, Debug, Hash)]
pub(in crate::paging) struct Watched {
    /// From the top of the body, passing through any arrays.
    path: Vec<String>,
    /// From there to the flag that says "more", if the query selects it.
    flag: Option<Pointer>,
    records: Option<String>,
    totals: Vec<String>,
    /// Without the flag, so many records may be all that the server would give at once.
    full: u64,
    /// It starts at a cursor, so what comes before is missing.
    starts_late: bool,
    /// It has a list rule, which reads it unless the answer has it in each element of an array.
    is_paged: bool,
}

pub(super) fn find<'a>(
    fields: &'a Fields,
    above: &mut Vec<&'a Field>,
    is_nested: bool,
    found: &mut Vec<Connection<'a>>,
) {
    for field in fields.values() {
        let sliced = ["first", "last", "after", "before"].iter().any(|name| field.arguments.contains_key(*name));
        let has_records = field.child("nodes").or(field.child("edges")).is_some();
        let is_connection = field.child("pageInfo").is_some()
            || (has_records && (sliced || !above.is_empty() || field.child("edges").is_some()));
        if is_connection || has_records {
            found.push(Connection { above: above.clone(), field, is_only_watched: is_nested || !is_connection });
        }
        above.push(field);
        find(&field.children, above, is_nested || is_connection, found);
        above.pop();
    }
}

impl Connection<'_> {
    /// Going backward, `hasNextPage` may be false whatever remains.
    pub(super) fn is_backward(&self) -> bool {
        let has = |name| self.field.arguments.contains_key(name);
        !has("first") && (has("last") || (has("before") && !has("after")))
    }

    fn cursor_name(&self) -> &'static str {
        if self.is_backward() { "before" } else { "after" }
    }

    /// A schema may give its cursors any type.
    pub(super) fn cursor(&self) -> Option<Cow<'_, str>> {
        self.field.arguments.get(self.cursor_name()).map(as_text).filter(|cursor| !cursor.is_empty())
    }

    /// Where a request's body has the variable that is its cursor, if one is.
    pub(super) fn cursor_variable(&self) -> Option<Pointer> {
        let (_, variable) = self.field.variables.iter().find(|(argument, _)| argument == self.cursor_name())?;
        Some(Pointer::new(&["variables".to_owned(), variable.clone()]))
    }

    /// Whether an argument such as `offset`, the other direction's cursor, or an `after` inside an input object, may skip records.
    pub(super) fn has_stray_position(&self) -> bool {
        fn is_stray((name, value): (&String, &Value)) -> bool {
            if let Value::Object(members) = value {
                return members.iter().any(is_stray);
            }
            let (name, text) = (letters(name.as_bytes()), as_text(value));
            let name = if name == "before" { "after" } else { &name };
            !value.is_null()
                && !text.is_empty()
                && is_position(name, text.as_bytes())
                && !is_first_number(name, text.as_bytes())
        }
        self.field.arguments.iter().filter(|(name, _)| *name != self.cursor_name()).any(is_stray)
    }

    /// The field on the way to it that picks out one record, in words.
    pub(super) fn record(&self) -> Option<String> {
        self.above.iter().rev().find_map(|field| {
            let id = ["id", "ids", "number"].iter().find_map(|name| field.arguments.get(*name))?;
            Some(format!("{} {id}", field.name))
        })
    }

    pub(super) fn size(&self) -> Option<u64> {
        self.field.arguments.get(if self.is_backward() { "last" } else { "first" })?.as_u64()
    }

    pub(super) fn flag(&self) -> Option<[&String; 2]> {
        let info = self.field.child("pageInfo")?;
        Some([&info.key, &info.child(if self.is_backward() { "hasPreviousPage" } else { "hasNextPage" })?.key])
    }

    /// Edges come first where they alone give the cursor.
    pub(super) fn records(&self) -> Option<&Field> {
        let edges = self.field.child("edges");
        edges
            .filter(|edges| edges.child("cursor").is_some() && edges.child("node").is_some())
            .or(self.field.child("nodes"))
            .or(edges)
            .or_else(|| {
                self.field.children.values().find(|child| RECORDS.contains(&&*child.name) && !child.children.is_empty())
            })
    }

    /// Edges with nothing but their cursors are no records.
    pub(super) fn selects_records(&self) -> bool {
        let is_bare =
            |edges: &Field| edges.children.values().all(|child| ["cursor", "__typename"].contains(&&*child.name));
        self.records().is_some_and(|records| records.name != "edges" || !is_bare(records))
    }

    pub(super) fn path(&self) -> Vec<String> {
        ["data".to_owned()]
            .into_iter()
            .chain(self.above.iter().chain([&self.field]).map(|field| field.key.clone()))
            .collect()
    }

    /// The fields by their own names, with their arguments but for position and size, as JSON.
    pub(super) fn filters(&self) -> String {
        let mut own = self.field.arguments.clone();
        for name in ["first", "last", self.cursor_name()] {
            own.remove(name);
        }
        let steps =
            self.above.iter().map(|field| (&field.name, field.arguments.clone())).chain([(&self.field.name, own)]);
        let mut filters: Value = steps
            .map(|(name, arguments)| if arguments.is_empty() { json!(name) } else { json!({name: arguments}) })
            .collect();
        filters.sort_all_objects();
        filters.to_string()
    }

    pub(super) fn watched(&self, endpoint: &Endpoint, is_paged: bool) -> Watched {
        Watched {
            path: self.path(),
            flag: self.flag().map(|flag| Pointer::new(&flag.map(String::clone))),
            records: self.records().map(|records| records.key.clone()),
            totals: endpoint.totals(self.field).map(|total| total.key.clone()).collect(),
            full: self.size().unwrap_or(1).min(endpoint.max_size.unwrap_or(USUAL_MAX_SIZE)),
            starts_late: self.cursor().is_some() || self.has_stray_position(),
            is_paged,
        }
    }
}

fn as_text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

impl Watched {
    /// Whether the answer has it exactly once, and not null or in each element of an array.
    pub(in crate::paging) fn is_single(&self, body: Node<'_>) -> bool {
        self.path.iter().try_fold(body, |node, key| node.member(key)).is_some_and(|node| node.kind() == Kind::Object)
    }

    /// Whether any instance of it in the answer has more than it shows, or may have.
    pub(in crate::paging) fn has_more(&self, body: Node<'_>) -> bool {
        if self.is_paged && self.is_single(body) {
            return false;
        }
        self.any(body, &self.path, &|connection| match &self.flag {
            _ if self.starts_late => true,
            Some(flag) => selector::Value::json(flag.first(connection)).and_then(|flag| flag.flag()) != Some(false),
            None => self.records.as_ref().and_then(|key| connection.member(key)).is_some_and(|records| {
                let count = records.elements().count() as u64;
                let mut totals =
                    self.totals.iter().filter_map(|key| selector::Value::Json(connection.member(key)?).count());
                count >= self.full || totals.any(|total| total > count)
            }),
        })
    }

    fn any(&self, node: Node<'_>, path: &[String], test: &impl Fn(Node<'_>) -> bool) -> bool {
        match (node.kind(), path.split_first()) {
            (Kind::Array, _) => node.elements().any(|element| self.any(element, path, test)),
            (Kind::Object, None) => test(node),
            (_, Some((key, rest))) => node.member(key).is_some_and(|child| self.any(child, rest, test)),
            (_, None) => false,
        }
    }
}
