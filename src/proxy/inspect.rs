//! Holds an answer in memory if it is or may be a page, or has URLs to rewrite, and reads it. All else flows.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, StatusCode};
use smallvec::{SmallVec, smallvec};

use super::call::{Call, Destination, Known, List, Payload, Reply, Whole};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::{body, classify, hold, stamp};
use crate::clock;
use crate::paging::coding::Coding;
use crate::paging::json::Document;
use crate::paging::{Ask, Extras, Format, Outcome, Position, Reader, Request, Rule, find_urls};
use crate::policy::Upstream;

/// The most that is held of a body for no better reason than that it might be a page.
const GUESSED: ByteSize = ByteSize::mib(4);
const MALFORMED: &str = "it is not one whole document in its rule's `format`, or it nests too deep";
const MISFIT: &str = "it has no array at its rule's `records`, names a field twice, or has a continuation that \
                      cannot be followed; hold the rule against the body";

pub(super) async fn inspect(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let body = call.body.bytes().cloned().unwrap_or_default();
    let mut reply = next.run(call).await?;
    let inspection = Inspection {
        known: call.known.clone(),
        route: Arc::clone(&call.route),
        body,
        guesses: call.is_read && call.lists.iter().all(|list| list.rule.is_guessed()) && call.upstream().guesses(),
        lists: call.lists.iter().map(|list| (Arc::clone(&list.rule), list.wish.ask)).collect(),
        tentative: call.tentative.take(),
    };
    let limit = inspection.limit(&reply);
    // Should it flow, an answer that was asked for by position still costs a page.
    if inspection.may_flow(reply.status) && inspection.starts_afresh() {
        reply.outcomes = inspection.lists.iter().map(|_| Outcome::NotAList).collect();
    }
    let (Some(limit), Payload::Stream(stream)) = (limit, &mut reply.body) else { return Ok(reply) };

    let memory = inspection.known.memory();
    let wire = if inspection.may_flow(reply.status) {
        let patience = if inspection.tentative.is_some() { hold::FOR_A_RULE } else { hold::FOR_A_GUESS };
        let Some(wire) = Box::pin(hold::if_document(stream, limit, memory, patience)).await? else { return Ok(reply) };
        Ok(wire)
    } else {
        body::read_page(stream, limit, memory).await
    };
    let coding = Coding::of(&reply.headers).ok().flatten();
    let text = wire.as_ref().map_or(0, |wire| coding.map_or(wire.len(), |coding| coding.likely_size(wire)));
    let size = text.saturating_add(inspection.body.len() * body::REQUEST_WEIGHT);
    body::aside(size, move || inspection.read(reply, wire)).await?
}

struct Inspection {
    known: Known,
    route: Arc<Destination>,
    /// The request's.
    body: Bytes,
    lists: SmallVec<[(Arc<Rule>, Ask); 1]>,
    tentative: Option<Box<List>>,
    guesses: bool,
}

impl Inspection {
    fn upstream(&self) -> &Upstream {
        &self.known.proxy.policy.upstreams[self.route.upstream]
    }

    /// The one that says how the body is written.
    fn rule(&self) -> Option<&Arc<Rule>> {
        self.lists.first().map(|(rule, _)| rule).or(self.tentative.as_ref().map(|list| &list.rule))
    }

    fn format(&self) -> Format {
        self.rule().map_or(Format::Json, |rule| rule.format)
    }

    /// A path that once answered with a page may also serve a stream or a file.
    fn may_flow(&self, status: StatusCode) -> bool {
        self.lists.iter().all(|(rule, _)| rule.is_guessed() && status.is_success())
    }

    fn starts_afresh(&self) -> bool {
        self.lists.iter().all(|(_, ask)| ask.position == Position::First)
    }

    /// How much of this answer may be held; `None` if it is to flow.
    fn limit(&self, reply: &Reply) -> Option<ByteSize> {
        let limit = self.known.proxy.policy.limits.page;
        if !self.may_flow(reply.status) || !self.starts_afresh() {
            return Some(limit);
        }
        let is_document = self.format().is_named_by(reply.headers.get(CONTENT_TYPE)?.to_str().ok()?);
        let may_be_page = reply.status.is_success() && reply.status != StatusCode::PARTIAL_CONTENT;
        match () {
            () if !is_document || self.known.head.method == http::Method::HEAD => None,
            () if (may_be_page && self.tentative.is_some()) || !self.upstream().urls.is_empty() => Some(limit),
            () => (may_be_page && self.guesses).then_some(limit.min(GUESSED)),
        }
    }

    fn read(mut self, mut reply: Reply, wire: Result<Bytes, Fault>) -> Result<Reply, Refusal> {
        let (format, is_bare) = (self.format(), self.rule().is_some_and(|rule| rule.has_bare_records()));
        let tentative = self.tentative.take();
        let (proxy, head, upstream) = (&self.known.proxy, &self.known.head, self.upstream());
        let text = wire.as_ref().ok().map(|wire| match Coding::of(&reply.headers) {
            Ok(Some(coding)) if !wire.is_empty() => {
                body::decode(coding, wire, proxy.policy.limits.page, self.known.memory())
            }
            Err(_) if !wire.is_empty() => Err(Fault::Undecodable),
            _ => Ok(wire.clone()),
        });
        let request = Request::new(&head.method, &self.route.target, &head.headers, &self.body)?;
        let body = text.as_ref().and_then(|text| text.as_deref().ok()).unwrap_or_default();
        // That is how Go writes a slice with nothing in it.
        let json =
            if is_bare && body.trim_ascii() == b"null" { Cow::from(b"[]") } else { format.to_json(body, &request) };
        let document = Document::parse(&json);
        let root = document.as_ref().map(Document::root);

        let walk = stamp::walk(&head.headers).map(|wanted| wanted == "ids");
        let mut extras = Extras { walk, ..Extras::default() };
        let is_credential = |field: &crate::paging::Parameter<'_>| self.known.signer(&self.route).is_credential(field);
        let mut read = |rule: &Arc<Rule>, ask: &Ask| {
            let reader = Reader {
                lists: &upstream.lists,
                rule,
                key: &self.known.run.key,
                ask,
                request: &request,
                is_credential: &is_credential,
            };
            reader.read(reply.status, &reply.headers, root, clock::calendar, &mut extras)
        };
        let guess = || {
            let listing = upstream.lists.guess(
                &request,
                &reply.headers,
                root.filter(|_| self.guesses && reply.status.is_success())?,
                &self.known.run.key,
            )?;
            classify::list(&self.known, &self.route, upstream.lists.listed(&listing, &self.known.run.key).ok()?, 0)
                .ok()
                .map(Box::new)
        };
        let mut outcomes: SmallVec<_> = self.lists.iter().map(|(rule, ask)| read(rule, ask)).collect();
        // One path may serve several lists, of which an earlier guess fits only one.
        let is_unread = outcomes.iter().all(|outcome| matches!(outcome, Outcome::NotAList));
        let guess = std::iter::once_with(guess).take(is_unread.into()).flatten();
        let discovered = tentative.into_iter().chain(guess).find_map(|list| {
            let page = Some(read(&list.rule, &list.wish.ask)).filter(|outcome| matches!(outcome, Outcome::Page(_)))?;
            outcomes = smallvec![page];
            Some(list)
        });
        if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Unreadable)) && matches!(text, Some(Ok(_))) {
            let cause = if root.is_some() { MISFIT } else { MALFORMED };
            tracing::warn!(request = %self.known.id, upstream = &*upstream.name, "a page is unreadable: {cause}");
        }
        let Extras { mut urls, lines, .. } = extras;
        match (&json, &document) {
            (Cow::Owned(_), _) => urls.clear(),
            (_, Some(document)) if !upstream.urls.is_empty() => {
                urls.extend(find_urls(document, &upstream.lists.base, &upstream.urls))
            }
            _ => {}
        }
        drop(document);

        reply.body = match (wire, text) {
            (Ok(wire), Some(Ok(text))) => Payload::Whole(Whole { wire, text, urls }),
            // What is no declared list goes on unjudged.
            (Ok(wire), _) if self.may_flow(reply.status) => Payload::Stream(body::once(wire)),
            (Err(fault), _) | (_, Some(Err(fault))) => {
                // A `Retry-After` holds even if the body beside it is of no use.
                let failure = if let Some(Outcome::Failed(failure)) = outcomes.first() { Some(*failure) } else { None };
                return Err(Refusal { failure, ..fault.into() });
            }
            (Ok(_), None) => return Err(Fault::Undecodable.into()),
        };
        if let Some(lines) = lines.filter(|_| outcomes.len() == 1) {
            reply.change_body(lines, self.known.memory())?;
            // Under that status, the lines would not be sent.
            if reply.status == StatusCode::NO_CONTENT {
                reply.status = StatusCode::OK;
            }
            reply.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/jsonl"));
            reply.headers.insert(stamp::WALK, HeaderValue::from_static("?1"));
        }
        (reply.discovered, reply.outcomes) = (discovered, outcomes);
        Ok(reply)
    }
}
