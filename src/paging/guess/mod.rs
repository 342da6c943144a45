//! A list rule worked out from the traffic, for an API that no rule describes.
//!
//! A page shows where its records and its continuation are, and the next request shows where the
//! position goes. A guess counts and enforces, but its end is never called complete.

mod members;
mod remembered;
mod suggestion;

use std::cell::LazyCell;
use std::sync::Arc;

use http::HeaderMap;
use http::header::LINK;
use members::{LONGEST_NAME, Member};
pub(super) use remembered::Remembered;

use super::ask::{Listing, Way};
use super::condition::Condition;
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
pub(crate) const PAGES: &[&str] = &["page", "pagenumber", "pageno", "pagenum", "pageindex", "pg"];
pub(crate) const OFFSETS: &[&str] = &["offset", "pageoffset", "skip", "startat", "startindex", "startrow"];
const RECORD_CURSORS: &[&str] = &["afterid", "beforeid", "fromid", "lastid", "maxid", "sinceid", "startid", "startkey"];
/// Names that are as often filters. They are positions only on a known list, and with a small number.
const VAGUE: &[&str] = &["p", "from", "start"];
const TOTALS: &[&str] = &["total", "totalcount", "totalelements", "totalitems", "totalrecords", "totalresults"];
/// Members that show a list to be numbered.
const COUNTERS: &[&str] = &["totalpages", "pagecount", "perpage", "pagesize", "currentpage"];
/// Each field of a request is held against each that is ignored.
const MOST_IGNORED: usize = 256;

impl Lists {
    /// The rule that this answer suggests, if it has records and some sign of being one page of several.
    pub(crate) fn guess<'a>(
        &self,
        request: &'a Request<'a>,
        headers: &HeaderMap,
        body: Node<'_>,
        key: &Key,
    ) -> Option<Listing<'a>> {
        if is_one_record(body) && !asks(request, names_position) {
            return None;
        }
        let members = Member::all(body);
        let named = |names| members.iter().filter(move |member| member.is(names));

        let arrays = members.iter().filter(|member| {
            let mut elements = member.node.elements();
            member.node.kind() == Kind::Array
                && (member.is(RECORDS) || elements.next().is_none_or(|first| first.kind() == Kind::Object))
        });
        let best = arrays.max_by_key(|member| (member.is(RECORDS), member.node.span().len()));
        let best = best.map(|member| (member.pointer(), member.node));
        let (records, array) = best.or_else(|| (body.kind() == Kind::Array).then(|| (Pointer::new(&[]), body)))?;
        let id =
            array.elements().next().map_or(Some(IDS[0]), |first| IDS.into_iter().find(|id| first.member(id).is_some()));

        let at = |member: &Member<'_>| InResponse::Body(member.pointer());
        let flag = named(signs::FLAGS).find(|member| Value::Json(member.node).flag().is_some()).map(at);
        let is_cursor =
            |member: &&Member<'_>| member.node.kind() != Kind::Array && Value::Json(member.node).flag().is_none();
        // Of `next` and `next/after`, the inner one is the cursor.
        let lingering = named(signs::LINGERING).filter(is_cursor).find(|member| {
            member.node.kind() == Kind::String
                && (flag.is_some() || !member.is(OFFSETS) || Value::Json(member.node).count().is_none())
        });
        let is_object = |member: &&Member<'_>| member.node.kind() == Kind::Object;
        let plain = named(signs::CONTINUATIONS).filter(is_cursor).min_by_key(is_object);
        let next = plain.filter(|member| !is_object(member)).or(lingering).or(plain);
        let is_url = |Member { name, node, .. }: &&Member<'_>| match node.kind() {
            Kind::Null => ["url", "uri", "link", "next"].iter().any(|end| name.ends_with(end)),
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

        let next_url = next.filter(is_url).map(at).or(linked.then(|| InResponse::Link("next".into(), None)));
        let next = next.filter(|next| !is_url(next)).map(at).or(in_header.map(|name| InResponse::Header(name.clone())));
        let count = LazyCell::new(|| array.elements().count() as u64);
        // A total that is no larger than this page may be the page's own.
        let total = named(TOTALS).find(|Member { path, node, .. }| {
            path.len() <= records.steps().len() + 1 && Value::Json(*node).count() > Some(*count)
        });
        let numbered = asks(request, |name, _| PAGES.contains(&name) || OFFSETS.contains(&name))
            || named(COUNTERS).next().is_some()
            || (named(OFFSETS).chain(named(PAGES)).next().is_some()
                && named(SIZES).chain(named(TOTALS)).next().is_some());
        let end = end(flag, next.is_some() || next_url.is_some());
        if matches!(end, End::EmptyPage) && !numbered {
            return None;
        }
        let rule = Rule {
            records: Several(vec![InResponse::Body(records)]),
            id: Places::any(id.map(|id| Pointer::new(&[id.to_owned()]))),
            next: Places::any(next),
            next_url: Several(next_url.into_iter().collect()),
            total: Several(total.filter(|_| matches!(end, End::EmptyPage)).map(at).into_iter().collect()),
            end,
            guessed: true,
            identity: self.identity,
            ..Rule::default()
        };
        Some(rule.described().fit_to(request, key, &|_| false))
    }
}

/// A record may hold a short list, or name its neighbour, and is no page for that.
fn is_one_record(body: Node<'_>) -> bool {
    let offers_more = |member @ Member { path, node, .. }: &Member<'_>| {
        member.is(signs::CONTINUATIONS)
            && *path[0] != *b"next"
            && node.kind() == Kind::String
            && !node.text().is_empty()
    };
    body.member("id").is_some()
        && body.member("jsonrpc").is_none()
        && !Member::down_to::<1>(body).iter().any(offers_more)
}

/// Whether any field passes `test`, which gets its name in lower case and without punctuation.
fn asks(request: &Request<'_>, test: impl Fn(&str, &[u8]) -> bool) -> bool {
    places(request).any(|(at, value)| {
        // No test needs the text of a container, which would have to be spelled anew.
        let text =
            if matches!(value, Value::Json(node) if !node.is_plain()) { Default::default() } else { value.text() };
        test(&letters(at.name().unwrap_or_default().as_bytes()), &text)
    })
}

/// `more` is where a page says that there is more.
fn end(more: Option<InResponse>, continues: bool) -> End {
    match more {
        Some(flag) => End::When(Condition::flag(flag, false)),
        None if continues => End::NoNext,
        None => End::EmptyPage,
    }
}

/// `name` is in lower case and without punctuation.
fn names_position(name: &str, value: &[u8]) -> bool {
    is_position(name, value) || [PAGES, OFFSETS, RECORD_CURSORS].iter().any(|names| names.contains(&name))
}

fn is_page(name: &str) -> bool {
    PAGES.contains(&name) || name == "p"
}

/// The fields of a request and the members near the top of its JSON body, but for those with overlong names.
fn places<'a>(request: &'a Request<'_>) -> impl Iterator<Item = (InRequest, Value<'a>)> {
    let form = if request.json.is_some() { &[][..] } else { &request.form };
    let fields = [(&request.query[..], InRequest::Query as fn(_) -> _), (form, InRequest::Form)].into_iter().flat_map(
        |(fields, place)| {
            fields.iter().filter(|field| field.name.len() <= LONGEST_NAME).filter_map(move |field| {
                Some((place(str::from_utf8(&field.name).ok()?.to_owned()), Value::Text(field.value.as_deref()?.into())))
            })
        },
    );
    let members = request.json.iter().flat_map(|json| Member::all(json.root()));
    fields.chain(members.map(|member| (InRequest::Body(member.pointer()), Value::Json(member.node))))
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
        let (mut best, mut positions, mut blanks) = (None, Vec::new(), Vec::new());
        for (at, value) in places(request) {
            let (name, text) = (letters(at.name().unwrap_or_default().as_bytes()), value.text());
            let issued = || {
                !self.next.is_empty()
                    && matches!(self.cursor_at(key, &text, [0; 2]), Ok(Position::Cursor(cursor)) if is_issued(cursor))
            };
            let is_plain = !matches!(value, Value::Json(node) if node.kind() == Kind::Object);
            let is_small = value.count().is_some_and(|number| number < 100_000);
            if SIZES.contains(&&*name) && value.count().is_some() {
                rule.size = Several(vec![at]);
            } else if (names_position(&name, &text) && is_plain) || (VAGUE.contains(&&*name) && is_small) {
                // Where numbering starts at 0, page 1 is the second.
                let is_first = match &self.first_cursor {
                    Some(first) if first == "0" => *text == *b"0",
                    _ => is_first_number(if is_page(&name) { "page" } else { &name }, &text),
                };
                if is_first && (rule.first_cursor.is_none() || *text == *b"0") {
                    rule.first_cursor = Some(String::from_utf8_lossy(&text).into_owned());
                }
                let rank = (issued(), !value.is_blank() && *text != *b"null" && !is_first);
                best = best.filter(|(best, _)| *best >= rank).or(rank.1.then(|| (rank, at.clone())));
                // What the request's other positions say is no filter either.
                positions.push(at);
            } else if value.is_blank() || *text == *b"null" {
                // It may be where page two has its cursor.
                blanks.push(at);
            } else if (text.len() > 3 || value.count().is_none()) && issued() {
                best = best.filter(|((issued, _), _)| *issued).or(Some(((true, true), at)));
            }
        }
        rule.ignore.0.extend(positions.into_iter().chain(blanks).take(MOST_IGNORED));
        rule.cursor = Places::any(best.map(|(_, at)| at));
        Listing {
            rule: Arc::new(rule),
            route: None,
            request,
            captures: Vec::new(),
            way: Way::Link { is_position: false },
        }
    }
}
