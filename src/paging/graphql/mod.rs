//! Relay connections. Each one that a query pages through becomes an ordinary list rule.
//!
//! On a first request every outermost connection is a list. Once some have a cursor, only those are.
//! All other connections are watched: if one has more, the answer as a whole is not complete.

mod connection;
mod document;
mod parsed;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(super) use connection::Watched;
use connection::{Connection, find};
use document::Field;
use schemars::JsonSchema;
use serde::Deserialize;

use super::condition::{Condition, Test};
use super::rule::{End, Places};
use super::selector::{InRequest, InResponse, Pointer};
use super::{Ask, Digest, Key, Listed, Lists, Malformed, Position, Request, Route, Rule, Scope};
use crate::budget::TraversalTable;
use crate::several::Several;

/// Each costs a page, so a query with more could never be answered under a usual budget.
const MAX_CONNECTIONS: usize = 100;
const MAX_WATCHED: usize = 1000;

/// A `[[graphql]]` table.
#[derive(Clone, Debug, Hash, Deserialize, JsonSchema)]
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
        let continuing =
            connections.iter().any(|connection| !connection.is_only_watched && connection.cursor().is_some());
        let (paged, others): (Vec<_>, Vec<_>) = connections
            .iter()
            .partition(|connection| !connection.is_only_watched && connection.cursor().is_some() == continuing);
        if paged.len() > MAX_CONNECTIONS || others.len() > MAX_WATCHED {
            return Err(Malformed::Graphql("reads too many connections at once"));
        }
        let watched: Arc<[Watched]> = (others.iter().map(|connection| connection.watched(self, false)))
            .chain(paged.iter().map(|connection| connection.watched(self, true)))
            .collect();
        // Paging through an inner connection must not pass for polling the outer one.
        let inner_cursors = Digest::of(&others.iter().filter_map(|connection| connection.cursor()).collect::<Vec<_>>());
        let mut work = 0;

        let listed = paged.into_iter().map(|connection| {
            let filters = connection.filters();
            work += filters.len();
            if work > document::MAX_WORK {
                return Err(Malformed::Graphql("expands to too many fields"));
            }
            // The rest of a connection inside a record is fetched through that record, with a cursor
            // that another query was given. That is neither an invented cursor nor a changed query.
            let record = connection.record();
            let rule = Rule {
                watched: Arc::clone(&watched),
                resume: record.is_some(),
                identity: record.map_or(lists.identity, |record| Digest::of(&(lists.identity, record))),
                ..self.rule(connection)
            }
            .described();
            let query = Digest::of(&(lists.identity, &filters, connection.is_backward(), &inner_cursors));
            // A page whose records were not asked for is no page of a walk that has them.
            let query = if connection.selects_records() { query } else { Digest::of(&query) };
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
                may_start_late: position == Position::First && connection.has_stray_position(),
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

    /// The fields that a query selects of a connection and that hold its total.
    fn totals<'f>(&self, connection: &'f Field) -> impl Iterator<Item = &'f Field> {
        let names = self.totals.iter().flat_map(|totals| totals.iter().map(String::as_str));
        names.chain(self.totals.is_none().then_some("totalCount")).filter_map(|name| connection.child(name))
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
        Rule {
            route: self.route.clone(),
            // A cursor that stands in the query's text has no closer place than the whole body.
            cursor: Places::any(Some(InRequest::Body(connection.cursor_variable().unwrap_or(Pointer::new(&[]))))),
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
            total: Several(self.totals(field).map(|total| at(&[&total.key])).collect()),
            confirmed: self.confirmed,
            budget: self.budget,
            connection: Some(Arc::new(connection.watched(self, false))),
            ..Rule::default()
        }
    }
}
