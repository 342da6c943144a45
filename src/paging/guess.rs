//! A list rule worked out from the traffic, for an API that no rule describes.
//!
//! A page shows where its records and its continuation are, and the next request shows where the
//! position goes. A guess counts and enforces, but its end is never called complete.

use std::fmt::Write;
use std::sync::Arc;

use http::HeaderMap;
use http::header::LINK;

use super::ask::{Listing, Way};
use super::condition::{Condition, Operand, Test};
use super::json::{Kind, Node};
use super::rule::{End, Places};
use super::scope::letters;
use super::selector::{InRequest, InResponse, Pointer, Value};
use super::stray::{is_first_number, is_position};
use super::{Digest, Key, Lists, Position, Request, Rule, signs};
use crate::several::Several;

pub(crate) const RECORDS: &[&str] = &[
    "data", "items", "results", "records", "value", "values", "entries", "elements", "objects", "rows", "content",
    "hits",
];
pub(crate) const IDS: [&str; 4] = ["id", "uuid", "_id", "Id"];
pub(crate) const SIZES: &[&str] = &["limit", "perpage", "pagesize", "pagelimit", "maxresults", "maxitems", "top"];
pub(crate) const PAGES: &[&str] = &["page", "pagenumber"];
pub(crate) const OFFSETS: &[&str] = &["offset", "pageoffset", "skip", "startat", "startindex"];
/// Members that show a list to be numbered.
const COUNTERS: &[&str] = &["totalpages", "pagecount", "perpage", "pagesize", "currentpage", "offset"];
/// Paging metadata sits near the top of a body.
const DEEPEST: usize = 3;

impl Lists {
    /// The rule that this answer suggests, if it has records and some sign of being one page of several.
    pub(crate) fn guess<'a>(
        &self,
        request: &'a Request<'a>,
        headers: &HeaderMap,
        body: Node<'_>,
        key: &Key,
    ) -> Option<Listing<'a>> {
        let mut members = Vec::new();
        gather(body, &mut Vec::new(), &mut members);
        let is_named = |path: &[String], names: &[&str]| {
            path.last().is_some_and(|name| names.contains(&&*letters(name.as_bytes())))
        };
        let named = |names| members.iter().filter(move |(path, _)| is_named(path, names));

        let arrays = members.iter().filter(|(path, node)| {
            node.kind() == Kind::Array
                && (is_named(path, RECORDS) || node.elements().next().is_none_or(|first| first.kind() == Kind::Object))
        });
        let best = arrays.max_by_key(|(path, node)| (is_named(path, RECORDS), node.span().len())).cloned();
        let (records, array) = best.or_else(|| (body.kind() == Kind::Array).then(|| (Vec::new(), body)))?;
        let id =
            array.elements().next().map_or(Some(IDS[0]), |first| IDS.into_iter().find(|id| first.member(id).is_some()));

        let at = |path: &[String]| InResponse::Body(Pointer::new(path));
        let flag = named(signs::FLAGS).find(|(_, node)| Value::Json(*node).flag().is_some()).map(|(path, _)| at(path));
        let is_cursor = |(_, node): &&(Vec<String>, Node<'_>)| {
            !matches!(node.kind(), Kind::Array) && Value::Json(*node).flag().is_none()
        };
        // Of `next` and `next/after`, the inner one is the cursor.
        let lingering = named(signs::LINGERING).filter(is_cursor).find(|(path, node)| {
            node.kind() == Kind::String
                && (flag.is_some() || !is_named(path, OFFSETS) || Value::Json(*node).count().is_none())
        });
        let plain = named(signs::CONTINUATIONS).filter(is_cursor).min_by_key(|(_, node)| node.kind() == Kind::Object);
        let next = plain.filter(|(_, node)| node.kind() != Kind::Object).or(lingering).or(plain);
        let is_url = |(path, node): &&(Vec<String>, Node<'_>)| match node.kind() {
            Kind::Null => path.last().is_some_and(|name| {
                ["url", "uri", "link", "next"].iter().any(|end| letters(name.as_bytes()).ends_with(end))
            }),
            _ => {
                [&b"http://"[..], b"https://", b"/", b"?"].iter().any(|start| node.text().starts_with(start))
                    && node.text().iter().any(|byte| b"?:".contains(byte))
            }
        };
        let links = headers.get_all(LINK).iter().filter_map(|line| super::link::parse(line.as_bytes())).flatten();
        let linked =
            links.into_iter().any(|link| ["next", "prev", "last"].iter().any(|relation| link.has_relation(relation)));
        let in_header = headers.keys().find(|name| {
            signs::CONTINUATIONS.contains(&letters(name.as_str().trim_start_matches("x-").as_bytes()).as_str())
        });

        let next_url =
            next.filter(is_url).map(|(path, _)| at(path)).or(linked.then(|| InResponse::Link("next".into(), None)));
        let next = next
            .filter(|next| !is_url(next))
            .map(|(path, _)| at(path))
            .or(in_header.map(|name| InResponse::Header(name.clone())));
        let numbered = places(request).any(|(at, _)| {
            at.name().is_some_and(|name| [PAGES, OFFSETS].concat().contains(&&*letters(name.as_bytes())))
        });
        let end = match &flag {
            Some(flag) => End::When(Condition::flag(flag.clone(), false)),
            None if next.is_some() || next_url.is_some() => End::NoNext,
            None if numbered || named(COUNTERS).next().is_some() => End::EmptyPage,
            None => return None,
        };
        let rule = Rule {
            records: Several(vec![at(&records)]),
            id: Places::any(id.map(|id| Pointer::new(&[id.to_owned()]))),
            next: Places::any(next),
            next_url: Several(next_url.into_iter().collect()),
            end,
            guessed: true,
            identity: self.identity,
            ..Rule::default()
        };
        Some(rule.described().fit_to(request, key, &|_| false))
    }
}

fn gather<'a>(object: Node<'a>, path: &mut Vec<String>, found: &mut Vec<(Vec<String>, Node<'a>)>) {
    // An object with more members than this is data, and not an envelope.
    for (name, value) in object.members().take(64) {
        path.push(String::from_utf8_lossy(&name).into_owned());
        found.push((path.clone(), value));
        if path.len() < DEEPEST {
            gather(value, path, found);
        }
        path.pop();
    }
}

/// Every field of a request, and the members near the top of its JSON body.
fn places<'a>(request: &'a Request<'_>) -> impl Iterator<Item = (InRequest, Value<'a>)> {
    let form = if request.json.is_some() { &[][..] } else { &request.form };
    let fields = [(&request.query[..], InRequest::Query as fn(_) -> _), (form, InRequest::Form)].into_iter().flat_map(
        |(fields, place)| {
            fields.iter().filter_map(move |field| {
                Some((place(str::from_utf8(&field.name).ok()?.to_owned()), Value::Text(field.value.as_deref()?.into())))
            })
        },
    );
    let mut members = Vec::new();
    request.json.iter().for_each(|json| gather(json.root(), &mut Vec::new(), &mut members));
    fields.chain(members.into_iter().map(|(path, node)| (InRequest::Body(Pointer::new(&path)), Value::Json(node))))
}

impl Rule {
    /// A guess, with the position and page size where this request has them. Numbers are taken as cursors.
    pub(super) fn fit_to<'a>(
        &self,
        request: &'a Request<'a>,
        key: &Key,
        is_issued: &dyn Fn(Digest) -> bool,
    ) -> Listing<'a> {
        let mut rule =
            Self { cursor: Places::default(), size: Several::default(), ignore: Several::default(), ..self.clone() };
        let mut best = None;
        for (at, value) in places(request) {
            let (name, text) = (letters(at.name().unwrap_or_default().as_bytes()), value.text());
            let issued = || {
                !rule.next.is_empty()
                    && matches!(rule.cursor_at(key, &text, [0; 2]), Ok(Position::Cursor(cursor)) if is_issued(cursor))
            };
            let is_plain = !matches!(value, Value::Json(node) if node.kind() == Kind::Object);
            if SIZES.contains(&&*name) && value.count().is_some() {
                rule.size = Several(vec![at]);
            } else if is_position(&name, &text) && is_plain {
                // What the request's other positions say is no filter either.
                let rank = (issued(), !value.is_blank() && *text != *b"null" && !is_first_number(&name, &text));
                best = best.filter(|(best, _)| *best >= rank).or(rank.1.then(|| (rank, at.clone())));
                rule.ignore.0.push(at);
            } else if (text.len() > 3 || value.count().is_none()) && issued() {
                best = best.filter(|((issued, _), _)| *issued).or(Some(((true, true), at)));
            }
        }
        rule.cursor = Places::any(best.map(|(_, at)| at));
        Listing {
            rule: Arc::new(rule),
            route: None,
            request,
            captures: Vec::new(),
            way: Way::Link { is_position: false },
        }
    }

    /// A guess as a `[[lists]]` table without its heading, and whether a request has shown its position.
    pub(crate) fn suggestion(&self, method: &str, path: &str) -> (String, bool) {
        let is_id = |segment: &str| {
            segment.bytes().any(|byte| byte.is_ascii_digit())
                && (segment.len() >= 8 || segment.bytes().all(|byte| byte.is_ascii_digit()))
        };
        let is_odd = |segment: &str| segment.starts_with(':') || segment.contains(['{', '}', '*', '<', '[', ' ']);
        let route: Vec<_> =
            path.split('/').map(|segment| if is_id(segment) || is_odd(segment) { "{id}" } else { segment }).collect();
        let mut text = String::new();
        let mut line = |key: &str, value: Option<String>| {
            value.map(|value| writeln!(text, "{key} = {}", toml::Value::from(value)))
        };
        line("route", Some(format!("{method} /{}", route.join("/").trim_start_matches('/'))));

        let seen = self.cursor.first().or(self.ignore.first());
        let name = letters(seen.and_then(InRequest::name).unwrap_or_default().as_bytes());
        let continues = !self.next.is_empty() || !self.next_url.is_empty();
        let from_record = seen.is_some() && !continues && !PAGES.contains(&&*name) && !OFFSETS.contains(&&*name);
        let kind = match () {
            () if !self.next.is_empty() || from_record => "cursor",
            () if OFFSETS.contains(&&*name) => "offset",
            () if PAGES.contains(&&*name) || !continues => "page",
            () => "cursor",
        };
        line(kind, Some(seen.map_or(format!("query:{kind}"), InRequest::to_string)));
        line("size", self.size.first().map(InRequest::to_string));
        line("records", self.records.first().map(InResponse::to_string));
        line("id", self.id.first().map(Pointer::to_string));
        line(
            "next",
            self.next
                .first()
                .map(InResponse::to_string)
                .or(from_record.then(|| format!("last:{}", self.id.first().map_or("/id".into(), Pointer::to_string)))),
        );
        line("next_url", self.next_url.first().map(InResponse::to_string));
        match &self.end {
            End::When(Condition::Test(at, Test::Is(Operand::Flag(flag)))) => {
                let _ = writeln!(text, "end = {{ at = {}, is = {flag} }}", toml::Value::from(at.to_string()));
            }
            end => drop(line("end", Some(if let End::NoNext = end { "no_next" } else { "empty_page" }.into()))),
        }
        (text, seen.is_some())
    }
}
