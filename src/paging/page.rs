//! From a response to the facts of a page, in the order: failure, records, end, continuation.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

use http::{HeaderMap, Method, StatusCode};

use super::ask::{Ask, Position, Way};
use super::base::{Located, is_absolute};
use super::condition::Condition;
use super::guess::Remembered;
use super::json::{Kind, Node};
use super::outcome::{Continuation, Ending, Failure, IssuedLink, Outcome, Page};
use super::request::{Parameter, Request};
use super::response::Response;
use super::rule::End;
use super::selector::{Ambiguous, InResponse, Value};
use super::{Format, Key, LinkedPath, Lists, Rule, signs};
use crate::clock::Time;

/// Reads the answer to one list request.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub(crate) lists: &'a Lists,
    pub(crate) rule: &'a Arc<Rule>,
    pub(crate) key: &'a Key,
    pub(crate) ask: &'a Ask,
    pub(crate) request: &'a Request<'a>,
    /// Tells the fields that a link loses before the agent gets it.
    pub(crate) is_credential: &'a dyn Fn(&Parameter<'_>) -> bool,
}

/// What is taken from a body besides its facts.
#[derive(Default)]
pub(crate) struct Extras {
    /// Where the next URLs stand.
    pub(crate) urls: Vec<Range<usize>>,
    /// Whether `lines` are wanted, and then whether with ids.
    pub(crate) walk: Option<bool>,
    /// The page as the walker takes it.
    pub(crate) lines: Option<Vec<u8>>,
    /// Whether a watched connection has more. All lists of a GraphQL query watch the same ones.
    pub(crate) has_nested_more: Option<bool>,
}

/// The page cannot be read as its rule describes it.
pub(super) struct Unreadable;

impl From<Ambiguous> for Unreadable {
    fn from(_: Ambiguous) -> Self {
        Self
    }
}

impl Reader<'_> {
    /// `now` tells the calendar time.
    pub(crate) fn read(
        &self,
        status: StatusCode,
        headers: &HeaderMap,
        body: Option<Node<'_>>,
        now: impl FnOnce() -> Time,
        extras: &mut Extras,
    ) -> Outcome {
        let Request { method, path, .. } = self.request;
        let captures =
            LazyCell::new(|| self.rule.routes().find_map(|route| route.matches(method, path)).unwrap_or_default());
        let mut response = Response {
            request: self.request,
            captures: &|| &captures,
            status: &status,
            headers,
            body,
            count: 0,
            first_record: None,
            last_record: None,
        };
        let outcome = self
            .failure(&response, now)
            .unwrap_or_else(|| self.page(&mut response, extras).map_or(Outcome::Unreadable, Outcome::Page));
        if let (Outcome::Page(_), Some(with_ids)) = (&outcome, extras.walk) {
            extras.lines = Some(self.lines(&response, with_ids));
        }
        let in_body = self.rule.next_url.iter().filter(|at| matches!(at, InResponse::Body(_)) || at.is_in_record());
        extras.urls.extend(in_body.filter_map(|at| match response.look(at) {
            Ok(Some(Value::Json(node))) if node.kind() == Kind::String => Some(node.span()),
            _ => None,
        }));
        let may_be_no_list = self.rule.guessed || (self.rule.tentative && self.ask.position == Position::First);
        match outcome {
            Outcome::Unreadable | Outcome::Failed(Failure::Server) if may_be_no_list && status.is_success() => {
                Outcome::NotAList
            }
            outcome => outcome,
        }
    }

    fn failure(&self, response: &Response<'_>, now: impl FnOnce() -> Time) -> Option<Outcome> {
        let holds = |condition: &Option<Condition<InResponse>>| {
            condition.as_ref().map(|condition| condition.holds(&|at| response.look(at)) == Ok(true))
        };
        let status = response.status.as_u16();
        let absent = || {
            self.rule
                .connection
                .as_ref()
                .zip(response.body)
                .is_some_and(|(connection, body)| !connection.is_single(body))
        };
        Some(Outcome::Failed(match status {
            _ if status == 429 || holds(&self.rule.throttled) == Some(true) => {
                Failure::Throttled { wait: response.retry_after(now()) }
            }
            _ if holds(&self.rule.expired) == Some(true) => Failure::Expired,
            401 | 403 => Failure::Unauthorised,
            400..500 => Failure::Rejected,
            500.. => Failure::Server,
            _ if !response.status.is_success() || self.request.method == Method::HEAD => {
                return Some(Outcome::NotAPage);
            }
            _ if response.body.is_none() && !(status == 204 && self.rule.records_optional) => {
                return Some(Outcome::Unreadable);
            }
            _ if holds(&self.rule.valid) == Some(false) => Failure::Server,
            // A later page that is missing is a fault, and not a query about something else.
            _ if absent() => {
                return Some(if self.ask.position == Position::First {
                    Outcome::NotAList
                } else {
                    Outcome::Unreadable
                });
            }
            _ => return None,
        }))
    }

    fn page<'r>(&self, response: &mut Response<'r>, extras: &mut Extras) -> Result<Page, Unreadable> {
        let rule = self.rule;
        let mut page = Page { cap: rule.cap, ids: Vec::with_capacity(128), ..Page::default() };
        let read_targets = rule.target_reader(self.key, response.meets(rule.id_escaped.as_ref())?);
        let has_records = self.records(response.body, |record| {
            response.count += 1;
            page.ids.extend(self.id(record));
            if !rule.actions.is_empty() {
                read_targets(record, &mut page.targets);
            }
            response.first_record.get_or_insert(record);
            response.last_record = Some(record);
        })?;
        page.records = response.count;

        let (url, cursor) = (response.first_filled(&rule.next_url)?, self.next_cursor(response)?);
        if let Some(url) = &url {
            self.follow(str::from_utf8(&url.text()).map_err(|_| Unreadable)?, &mut page)?;
        }
        if let Some(cursor) = &cursor {
            page.continuations.extend(self.continuation(cursor, response)?);
        }

        let look = |at: &InResponse| response.look(at);
        let repeats = |next: &Continuation| {
            next.link.as_ref().map_or(next.position == self.ask.position, |link| link.key == self.ask.link)
        };
        let ends = |ends| if ends { Ending::Yes } else { Ending::No };
        page.ending = match &rule.end {
            End::NoNext => ends(url.is_none() && cursor.is_none()),
            End::NextRepeats => ends(page.continuations.first().is_some_and(repeats)),
            End::EmptyPage => ends(page.records == 0),
            End::When(condition) => ends(condition.holds(&look)?),
            End::TotalReached => Ending::AtTotal,
            End::Never
                if rule.caught_up.as_ref().map_or(Ok(page.records == 0), |caught_up| caught_up.holds(&look))? =>
            {
                Ending::CaughtUp
            }
            End::Never => Ending::No,
        };
        // A rule that was derived from the traffic has no slips of the pen.
        if matches!(page.ending, Ending::Yes | Ending::AtTotal) && !rule.guessed && rule.connection.is_none() {
            // A cursor that is taken from a record cannot be missing while there are records.
            let mistyped =
                matches!(rule.end, End::NoNext) && page.records > 0 && rule.next.iter().any(InResponse::is_in_record);
            // Nor can the records be missing, rather than empty, where the next page is offered.
            let misplaced = matches!(rule.end, End::EmptyPage) && !has_records && !page.continuations.is_empty();
            let untried = matches!(rule.end, End::NoNext) && self.ask.position == Position::First;
            page.contradicts_rule = mistyped || misplaced || signs::show_more(rule, response, untried);
        }
        page.truncated = response.meets(rule.truncated.as_ref())?;
        let has_more = || response.body.is_some_and(|body| rule.watched.iter().any(|watched| watched.has_more(body)));
        page.nested_truncated = !rule.watched.is_empty() && *extras.has_nested_more.get_or_insert_with(has_more);
        let total = response.first_filled(&rule.total)?.map(|total| total.count());
        page.total = total.flatten();
        // A total that is no count cannot bear out the end.
        page.contradicts_rule |= total == Some(None);
        page.snapshot = response.first_filled(&rule.snapshot)?.map(|view| self.key.digest(&view.text()));
        Ok(page)
    }

    /// Visits each record, and returns whether any of the rule's places for them is there.
    pub(super) fn records<'r>(
        &self,
        body: Option<Node<'r>>,
        mut visit: impl FnMut(Node<'r>),
    ) -> Result<bool, Unreadable> {
        let mut found = false;
        for at in self.rule.records.iter() {
            let (InResponse::Body(pointer), Some(body)) = (at, body) else { continue };
            if self.rule.format == Format::Xml {
                found |= pointer.each(body, &mut visit);
                continue;
            }
            match pointer.array(body)? {
                Some(node) if matches!(node.kind(), Kind::Array | Kind::Null) => node.elements().for_each(&mut visit),
                // Where there are several places, one may lie inside another.
                Some(_) if self.rule.records.len() == 1 => return Err(Unreadable),
                _ => continue,
            }
            found = true;
        }
        // XML has no way to write an empty array.
        if found || self.rule.records_optional || self.rule.format == Format::Xml { Ok(found) } else { Err(Unreadable) }
    }

    /// A record that lacks any part of its id has none.
    #[inline]
    fn id(&self, record: Node<'_>) -> Option<u64> {
        let (is_whole, mut id) = (self.rule.id.is_whole(true), None);
        for pointer in self.rule.id.iter() {
            match pointer.first(record).filter(|part| part.kind() != Kind::Null) {
                Some(part) => id = Some(self.key.id(id.unwrap_or(0), &part.text())),
                None if is_whole => return None,
                None => continue,
            }
            if !is_whole {
                break;
            }
        }
        id
    }

    fn next_cursor<'r>(&self, response: &Response<'r>) -> Result<Option<Cow<'r, [u8]>>, Ambiguous> {
        let cursor = self
            .rule
            .cursor_of(&self.rule.next, self.rule.next.iter().map(|at| response.look(at)).collect::<Result<_, _>>()?);
        let is_escaped = self.is_escaped(response)?;
        Ok(cursor.map(|cursor| if is_escaped { Parameter::decode(&cursor).into_owned().into() } else { cursor }))
    }

    pub(super) fn is_escaped(&self, response: &Response<'_>) -> Result<bool, Ambiguous> {
        response.meets(self.rule.next_escaped.as_ref())
    }

    fn continuation(&self, cursor: &[u8], response: &Response<'_>) -> Result<Option<Continuation>, Unreadable> {
        let rule = self.rule;
        if let Some(numbering) = rule.numbering().filter(|_| rule.cursor.is_empty()) {
            let number =
                Value::Text(cursor.into()).count().and_then(|number| number.checked_sub(rule.first(numbering)));
            return Ok(number.map(|number| Continuation { position: Position::numbered(number), link: None }));
        }
        if !rule.guessed && rule.means_first(cursor) {
            return Ok(Some(Continuation { position: Position::First, link: None }));
        }
        let position = rule.cursor_at(self.key, cursor, [0; 2]).map_err(|_| Unreadable)?;
        // On a route that takes the cursor alone, the cursor is as good as a link.
        let query = (!rule.continues.is_empty()).then(|| rule.continued_query((response.captures)()));
        let link = query.map(|query| IssuedLink {
            query,
            key: self.key.digest(&(query, position)),
            size: None,
            order: None,
            path: None,
        });
        Ok(Some(Continuation { position, link }))
    }

    /// What follows the base URL in a next URL, as the agent gets it. `None` if it leads elsewhere.
    pub(super) fn target_of(&self, url: &str) -> Option<String> {
        let target = match self.lists.base.locate(url, self.request.target) {
            Located::Inside(target) => target,
            // Clients put such a path after their base URL, whether or not that has a path of its own.
            Located::Outside(_) if url.starts_with('/') && !is_absolute(url) => url.to_owned(),
            Located::Outside(_) => return None,
        };
        Some(Parameter::remove(target.split('#').next()?, self.is_credential).into_owned())
    }

    /// Reads a next URL as the request that follows it will be read.
    fn follow(&self, url: &str, page: &mut Page) -> Result<(), Unreadable> {
        let Some(target) = self.target_of(url) else {
            page.leaves_upstream = true;
            return Ok(());
        };
        let request = Request::new(&Method::GET, &target, self.request.headers, b"").map_err(|_| Unreadable)?;
        let routed = self
            .lists
            .find(&request)
            .map_err(|_| Unreadable)?
            .filter(|routed| !(routed.rule.tentative && self.rule.guessed));
        let listing = routed.unwrap_or_else(|| self.rule.on_linked_path(false, &request, self.key, &|_| false));
        let next = listing.ask(self.key).map_err(|_| Unreadable)?;

        let is_unrouted = matches!(listing.way, Way::Link { .. });
        let is_position = is_unrouted && next.position == Position::First;
        let path = (is_unrouted || listing.rule.tentative).then(|| LinkedPath {
            path: self.lists.path_of(&request),
            rule: Remembered::of(&listing.rule),
            is_position,
        });
        let link = Some(IssuedLink { query: next.query, key: next.link, size: next.size, order: next.order, path });
        page.continuations.push(Continuation { position: next.position, link });
        Ok(())
    }
}
