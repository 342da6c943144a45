//! Relay connections. Each one that a query pages through becomes an ordinary list rule.
//!
//! On a first request every outermost connection is a list. Once some have a cursor, only those are.
//! All other connections are watched: if one has more, the answer as a whole is not complete.

mod document;

use std::collections::BTreeMap;
use std::sync::Arc;

use document::Field;
use serde::Deserialize;
use serde_json::{Value, json};

use super::condition::{Condition, Test};
use super::json::{Kind, Node};
use super::rule::{End, Places};
use super::selector::{self, InRequest, InResponse, Pointer};
use super::{Ask, Digest, Key, Listed, Lists, Malformed, Position, Request, Route, Rule, Scope};
use crate::budget::TraversalTable;
use crate::several::Several;

/// Each costs a page, so a query with more could never be answered under a usual budget.
const MAX_CONNECTIONS: usize = 100;

/// A `[[graphql]]` table.
#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Endpoint {
    pub(super) route: Several<Route>,
    totals: Option<Several<String>>,
    /// By a connection's field name.
    #[serde(default)]
    caps: BTreeMap<String, u64>,
    max_size: Option<u64>,
    throttled: Option<Condition<InResponse>>,
    expired: Option<Condition<InResponse>>,
    confirmed: Option<bool>,
    #[serde(default)]
    budget: TraversalTable,
}

/// A connection, and the fields on the way to it.
struct Connection<'a> {
    above: Vec<&'a Field>,
    field: &'a Field,
    is_nested: bool,
}

/// A connection that is not paged through, as it is found in an answer.
#[derive(Clone, Debug, Hash)]
pub(super) struct Watched {
    /// From the top of the body, passing through any arrays.
    path: Vec<String>,
    /// From there to the flag that says "more", if the query selects it.
    flag: Option<Pointer>,
    records: Option<String>,
    size: Option<u64>,
    /// It starts at a cursor, so what comes before is missing.
    starts_late: bool,
}

impl Endpoint {
    pub(crate) fn is_confirmed(&self) -> bool {
        self.confirmed != Some(false)
    }

    /// The lists that a query reads; `None` if the request is not surely a query.
    pub(super) fn read(
        &self,
        lists: &Lists,
        request: &Request<'_>,
        key: &Key,
    ) -> Result<Option<Vec<Listed>>, Malformed> {
        let Some(fields) = document::read(request)? else { return Ok(None) };
        let mut connections = Vec::new();
        find(&fields, &mut Vec::new(), false, &mut connections);
        let continuing = connections.iter().any(|connection| !connection.is_nested && connection.cursor().is_some());
        let (paged, others): (Vec<_>, Vec<_>) = connections
            .iter()
            .partition(|connection| !connection.is_nested && connection.cursor().is_some() == continuing);
        if paged.len() > MAX_CONNECTIONS {
            return Err(Malformed::Graphql("reads too many connections at once"));
        }
        let watched: Arc<[Watched]> = others.iter().map(|connection| connection.watched()).collect();
        // Paging through an inner connection must not pass for polling the outer one.
        let inner_cursors: Vec<_> = others.iter().filter_map(|connection| connection.cursor()).collect();

        let listed = paged.into_iter().map(|connection| {
            let rule =
                Rule { watched: Arc::clone(&watched), identity: lists.identity, ..self.rule(connection) }.described();
            let filters = connection.filters();
            let query = Digest::of(&(lists.identity, &filters, connection.is_backward(), &inner_cursors));
            let position = connection
                .cursor()
                .map_or(Ok(Position::First), |cursor| rule.cursor_at(key, cursor.as_bytes(), [0; 2]))?;
            let is_ambiguous = connection.above.iter().chain([&connection.field]).any(|field| field.is_ambiguous);
            let both_ends =
                connection.field.arguments.contains_key("first") && connection.field.arguments.contains_key("last");
            let hides_end = connection.flag().is_none() || is_ambiguous || both_ends;
            let ask = Ask {
                query,
                position,
                size: connection.size(),
                link: key.digest(&(query, position)),
                hides_end,
                ..Ask::default()
            };
            let scope = Scope::new(
                lists,
                request.method,
                request.raw_path,
                std::iter::empty(),
                std::iter::empty(),
                Some(filters.as_bytes()),
            );
            Ok(Listed { rule: Arc::new(rule), ask, scope, strays: Vec::new(), bindings: Vec::new(), path: None })
        });
        listed.collect::<Result<_, _>>().map(Some)
    }

    fn rule(&self, connection: &Connection<'_>) -> Rule {
        let field = connection.field;
        let at = |below: &[&String]| {
            InResponse::Body(Pointer::new(
                &connection.path().into_iter().chain(below.iter().map(|key| (*key).clone())).collect::<Vec<_>>(),
            ))
        };
        let in_info = |name| field.child("pageInfo").and_then(|info| Some(at(&[&info.key, &info.child(name)?.key])));
        let records = connection.records();
        let node = records.and_then(|records| {
            if records.name == "edges" {
                records.child("node").map(|node| (vec![node.key.clone()], node))
            } else {
                Some((Vec::new(), records))
            }
        });
        let id =
            node.and_then(|(path, node)| Some(Pointer::new(&[path, vec![node.child("id")?.key.clone()]].concat())));
        let (edge, from_edge): (_, fn(_) -> _) = if connection.is_backward() {
            ("startCursor", InResponse::FirstRecord)
        } else {
            ("endCursor", InResponse::LastRecord)
        };
        let edge_cursor = records.filter(|records| records.name == "edges").and_then(|edges| edges.child("cursor"));
        let totals = self.totals.as_ref().map_or_else(|| vec!["totalCount".to_owned()], |totals| totals.0.clone());
        Rule {
            route: self.route.clone(),
            cursor: Places::any(Some(InRequest::Body(Pointer::new(&[])))),
            max_size: self.max_size,
            cap: self.caps.get(&field.name).copied(),
            records: Several(records.map(|records| at(&[&records.key])).into_iter().collect()),
            records_optional: records.is_none(),
            empty_pages: records.is_none(),
            id: Places::any(id),
            next: Places::any(
                in_info(edge).or(edge_cursor.map(|cursor| from_edge(Pointer::new(std::slice::from_ref(&cursor.key))))),
            ),
            end: connection
                .flag()
                .map_or(End::EmptyPage, |[info, flag]| End::When(Condition::flag(at(&[info, flag]), false))),
            valid: Some(Condition::Test(InResponse::Body(Pointer::new(&["errors".to_owned()])), Test::Filled(false))),
            throttled: self.throttled.clone(),
            expired: self.expired.clone(),
            total: Several(totals.iter().filter_map(|name| field.child(name)).map(|total| at(&[&total.key])).collect()),
            confirmed: self.confirmed,
            budget: self.budget,
            connection: Some(Arc::new(connection.watched())),
            ..Rule::default()
        }
    }
}

fn find<'a>(fields: &'a [Field], above: &mut Vec<&'a Field>, is_nested: bool, found: &mut Vec<Connection<'a>>) {
    for field in fields {
        let sliced = ["first", "last", "after", "before"].iter().any(|name| field.arguments.contains_key(*name));
        let has_records = field.child("nodes").or(field.child("edges")).is_some();
        let is_connection = field.child("pageInfo").is_some()
            || (has_records && (sliced || !above.is_empty() || field.child("edges").is_some()));
        if is_connection {
            found.push(Connection { above: above.clone(), field, is_nested });
        }
        above.push(field);
        find(&field.children, above, is_nested || is_connection, found);
        above.pop();
    }
}

impl Connection<'_> {
    /// Going backward, `hasNextPage` may be false whatever remains.
    fn is_backward(&self) -> bool {
        let has = |name| self.field.arguments.contains_key(name);
        !has("first") && (has("last") || (has("before") && !has("after")))
    }

    fn cursor(&self) -> Option<&str> {
        self.field
            .arguments
            .get(if self.is_backward() { "before" } else { "after" })?
            .as_str()
            .filter(|cursor| !cursor.is_empty())
    }

    fn size(&self) -> Option<u64> {
        self.field.arguments.get(if self.is_backward() { "last" } else { "first" })?.as_u64()
    }

    fn flag(&self) -> Option<[&String; 2]> {
        let info = self.field.child("pageInfo")?;
        Some([&info.key, &info.child(if self.is_backward() { "hasPreviousPage" } else { "hasNextPage" })?.key])
    }

    /// Edges come first where they alone give the cursor.
    fn records(&self) -> Option<&Field> {
        let edges = self.field.child("edges");
        edges
            .filter(|edges| edges.child("cursor").is_some() && edges.child("node").is_some())
            .or(self.field.child("nodes"))
            .or(edges)
    }

    fn path(&self) -> Vec<String> {
        ["data".to_owned()]
            .into_iter()
            .chain(self.above.iter().chain([&self.field]).map(|field| field.key.clone()))
            .collect()
    }

    /// The fields by their own names, with their arguments but for position and size, as JSON.
    fn filters(&self) -> String {
        let mut own = self.field.arguments.clone();
        for name in ["first", "last", if self.is_backward() { "before" } else { "after" }] {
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

    fn watched(&self) -> Watched {
        Watched {
            path: self.path(),
            flag: self.flag().map(|flag| Pointer::new(&flag.map(String::clone))),
            records: self.records().map(|records| records.key.clone()),
            size: self.size(),
            starts_late: self.cursor().is_some(),
        }
    }
}

impl Watched {
    /// Whether the answer has it exactly once, and not null or in each element of an array.
    pub(super) fn is_single(&self, body: Node<'_>) -> bool {
        self.path.iter().try_fold(body, |node, key| node.member(key)).is_some_and(|node| node.kind() == Kind::Object)
    }

    /// Whether any instance of it in the answer has more than it shows, or may have.
    pub(super) fn has_more(&self, body: Node<'_>) -> bool {
        self.any(body, &self.path, &|connection| match &self.flag {
            _ if self.starts_late => true,
            Some(flag) => selector::Value::json(flag.first(connection)).and_then(|flag| flag.flag()) != Some(false),
            None => self
                .records
                .as_ref()
                .and_then(|key| connection.member(key))
                .is_some_and(|records| records.elements().count() as u64 >= self.size.unwrap_or(1)),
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
