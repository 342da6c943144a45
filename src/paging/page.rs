//! From a response to the facts of a page, in the order: failure, records, end, continuation.

use std::ops::Range;
use std::sync::Arc;

use http::{HeaderMap, Method, StatusCode};

use super::ask::{Ask, Listing, Position, Way};
use super::base::{Located, is_absolute};
use super::condition::Condition;
use super::json::{Document, Kind, Node};
use super::outcome::{Continuation, Ending, Failure, IssuedLink, Outcome, Page};
use super::request::{Parameter, Request};
use super::response::Response;
use super::rule::End;
use super::selector::{Ambiguous, InResponse, Value};
use super::{Key, LinkedPath, Lists, Rule, signs};
use crate::clock::Time;

/// Reads the answer to one list request.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) lists: &'a Lists,
    pub(crate) rule: &'a Arc<Rule>,
    pub(crate) key: &'a Key,
    pub(crate) ask: &'a Ask,
    pub(crate) method: &'a Method,
    /// The request's path and query after the base.
    pub(crate) target: &'a str,
    pub(crate) headers: &'a HeaderMap,
    /// Tells the fields that a link loses before the agent gets it.
    pub(crate) is_credential: &'a dyn Fn(&Parameter<'_>) -> bool,
}

#[derive(Debug)]
pub(crate) struct Reading {
    pub(crate) outcome: Outcome,
    /// The next URLs in the body: where each JSON string stands, and its text.
    pub(crate) urls: Vec<(Range<usize>, String)>,
}

/// The page cannot be read as its rule describes it.
struct Unreadable;

impl From<Ambiguous> for Unreadable {
    fn from(_: Ambiguous) -> Self {
        Self
    }
}

impl Reader<'_> {
    /// `body` is already decoded, and `now` is the calendar time.
    pub(crate) fn read(&self, status: StatusCode, headers: &HeaderMap, body: &[u8], now: Time) -> Reading {
        let document = Document::parse(body);
        let body = document.as_ref().map(Document::root);
        let mut response = Response { status: &status, headers, body, first_record: None, last_record: None };
        let outcome = self
            .failure(&response, now)
            .unwrap_or_else(|| self.page(&mut response).map_or(Outcome::Unreadable, Outcome::Page));
        let urls = self.rule.next_url.iter().filter_map(|at| match response.look(at) {
            Ok(Some(Value::Json(node))) => Some((node.span(), String::from_utf8(node.text().into()).ok()?)),
            _ => None,
        });
        Reading { outcome, urls: urls.collect() }
    }

    fn failure(&self, response: &Response<'_>, now: Time) -> Option<Outcome> {
        let holds = |condition: &Option<Condition<InResponse>>| {
            condition.as_ref().map(|condition| condition.holds(&|at| response.look(at)) == Ok(true))
        };
        let status = response.status.as_u16();
        Some(Outcome::Failed(match status {
            _ if status == 429 || holds(&self.rule.throttled) == Some(true) => {
                Failure::Throttled { wait: response.retry_after(now) }
            }
            _ if holds(&self.rule.expired) == Some(true) => Failure::Expired,
            401 | 403 => Failure::Unauthorised,
            400..500 => Failure::Rejected,
            500.. => Failure::Server,
            _ if !response.status.is_success() || self.method == Method::HEAD => return Some(Outcome::NotAPage),
            _ if response.body.is_none() && !(status == 204 && self.rule.records_optional) => {
                return Some(Outcome::Unreadable);
            }
            _ if holds(&self.rule.valid) == Some(false) => Failure::Server,
            _ => return None,
        }))
    }

    fn page<'r>(&self, response: &mut Response<'r>) -> Result<Page, Unreadable> {
        let rule = self.rule;
        let mut page = Page::default();
        let records = self.records(response)?;
        for record in records.into_iter().flat_map(Node::elements) {
            page.records += 1;
            page.ids.extend(self.id(record));
            response.first_record.get_or_insert(record);
            response.last_record = Some(record);
        }

        let (url, cursor) = (response.first_filled(&rule.next_url)?, response.first_filled(&rule.next)?);
        if let Some(url) = &url {
            self.follow(str::from_utf8(&url.text()).map_err(|_| Unreadable)?, &mut page)?;
        }
        if let Some(cursor) = &cursor {
            let position = match rule.numbering().filter(|_| rule.cursor.is_empty()) {
                Some(numbering) => {
                    cursor.count().and_then(|number| number.checked_sub(rule.first(numbering))).map(Position::numbered)
                }
                None => Some(rule.cursor_at(self.key, &cursor.text(), [0; 2]).map_err(|_| Unreadable)?),
            };
            page.continuations.extend(position.map(|position| Continuation { position, link: None }));
        }

        let look = |at: &InResponse| response.look(at);
        let repeats = |next: &Continuation| {
            next.link.map_or(next.position == self.ask.position, |link| link.key == self.ask.link)
        };
        let ends = |ends| if ends { Ending::Yes } else { Ending::No };
        page.ending = match &rule.end {
            End::NoNext => ends(url.is_none() && cursor.is_none()),
            End::NextRepeats => ends(page.continuations.first().is_some_and(repeats)),
            End::EmptyPage => ends(page.records == 0),
            End::When(condition) => ends(condition.holds(&look)?),
            End::TotalReached => Ending::AtTotal,
            End::Never => Ending::Never,
        };
        if matches!(page.ending, Ending::Yes | Ending::AtTotal) {
            // A cursor that is taken from a record cannot be missing while there are records.
            let from_record = |at: &InResponse| matches!(at, InResponse::FirstRecord(_) | InResponse::LastRecord(_));
            let mistyped = matches!(rule.end, End::NoNext) && page.records > 0 && rule.next.iter().any(from_record);
            // Nor can the records be missing, rather than empty, where the next page is offered.
            let misplaced = matches!(rule.end, End::EmptyPage) && records.is_none() && !page.continuations.is_empty();
            let untried = matches!(rule.end, End::NoNext) && self.ask.position == Position::First;
            page.contradicts_rule = mistyped || misplaced || signs::show_more(rule, response, untried);
        }
        page.truncated = rule.truncated.as_ref().map_or(Ok(false), |truncated| truncated.holds(&look))?;
        let total = response.first_filled(&rule.total)?.map(|total| total.count());
        page.total = total.flatten();
        // A total that is no count cannot bear out the end.
        page.contradicts_rule |= total == Some(None);
        page.snapshot = response.first_filled(&rule.snapshot)?.map(|view| self.key.digest(&view.text()));
        Ok(page)
    }

    fn records<'r>(&self, response: &Response<'r>) -> Result<Option<Node<'r>>, Unreadable> {
        let (InResponse::Body(pointer), Some(body)) = (&self.rule.records, response.body) else { return Ok(None) };
        match pointer.only(body)? {
            Some(node) if matches!(node.kind(), Kind::Array | Kind::Null) => Ok(Some(node)),
            None if self.rule.records_optional => Ok(None),
            _ => Err(Unreadable),
        }
    }

    /// A record that lacks any part of its id has none.
    fn id(&self, record: Node<'_>) -> Option<u64> {
        let mut parts = self.rule.id.iter().map(|pointer| Value::json(pointer.first(record)));
        parts.try_fold(None, |so_far: Option<u64>, part| Some(Some(self.key.id(so_far.unwrap_or(0), &part?.text()))))?
    }

    /// Reads a next URL as the request that follows it will be read.
    fn follow(&self, url: &str, page: &mut Page) -> Result<(), Unreadable> {
        let target = match self.lists.base.locate(url, self.target) {
            Located::Inside(target) => target,
            // Clients put such a path after their base URL, whether or not that has a path of its own.
            Located::Outside(_) if url.starts_with('/') && !is_absolute(url) => url.to_owned(),
            Located::Outside(_) => {
                page.leaves_upstream = true;
                return Ok(());
            }
        };
        let target = &Parameter::remove(target.split('#').next().unwrap_or_default(), self.is_credential);
        let request = Request::new(&Method::GET, target, self.headers, b"").map_err(|_| Unreadable)?;
        let unrouted = || Listing {
            rule: self.rule,
            request: &request,
            captures: Vec::new(),
            way: Way::Link { is_position: false },
        };
        let listing = self.lists.find(&request).map_err(|_| Unreadable)?.unwrap_or_else(unrouted);
        let next = listing.ask(self.key).map_err(|_| Unreadable)?;

        let path = (listing.way != Way::Route).then(|| LinkedPath {
            path: self.lists.path_of(&request),
            rule: self.rule.identity,
            is_position: next.position == Position::First,
        });
        let link = Some(IssuedLink { query: next.query, key: next.link, size: next.size, order: next.order, path });
        page.continuations.push(Continuation { position: next.position, link });
        Ok(())
    }
}
