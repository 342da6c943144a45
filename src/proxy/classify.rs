//! Works out what a request is: for which upstream, a read or a write, and which page of which list.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, EXPECT, HOST, TE};
use http::{HeaderValue, Method};
use http_body::Body;

use super::body::{self, Upload};
use super::call::{Call, Destination, Identified, Known, List, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::{identify, stamp};
use crate::paging::coding::Coding;
use crate::paging::{Request, Scope};
use crate::traversal::{About, TraversalId, Wish};

pub(super) async fn classify(request: Identified, mut next: impl Next<Box<Call>>) -> Result<Reply, Refusal> {
    let Identified { known, mut target, mut headers, body } = request;
    let head = &known.head;
    if head.method == Method::CONNECT || (head.uri.authority().is_some() && head.version < http::Version::HTTP_2) {
        return Err(Fault::UnknownUpstream.into());
    }
    let (upstream, rest) = known.proxy.policy.mounted(&target).ok_or(Fault::UnknownUpstream)?;
    target.drain(..target.len() - rest.len());
    let route = Arc::new(Destination { upstream, target });

    // An upload is left unread, so it can be refused before it is invited, and then flows.
    let body = if body.is_end_stream() {
        Upload::Whole(Bytes::new())
    } else if needs_body(&known, &route)? {
        let limit = known.proxy.policy.limits.request;
        Upload::Whole(Box::pin(body::read_request(body, limit, &known.proxy.memory)).await?)
    } else {
        Upload::flowing(body)
    };
    let (is_read, list) = understand(&known, &route, body.bytes().map_or(&[], |bytes| bytes))?;

    headers.remove(HOST);
    headers.insert(ACCEPT_ENCODING, Coding::offer(&head.headers));
    if body.bytes().is_some() {
        headers.remove(EXPECT);
    }
    if head.headers.get(TE).is_some_and(|value| value == "trailers") {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    next.call(Box::new(Call { known, route, headers, body, is_read, list })).await
}

/// A list's body may hold its position, and any read's body may have to be sent twice.
fn needs_body(known: &Known, route: &Destination) -> Result<bool, Fault> {
    let upstream = &known.proxy.policy.upstreams[route.upstream];
    let request = Request::new(&known.head.method, &route.target, &known.head.headers, b"")?;
    Ok(upstream.is_read(&request, None) || upstream.lists.may_fit(&request))
}

fn understand(known: &Known, route: &Destination, body: &[u8]) -> Result<(bool, Option<List>), Fault> {
    let proxy = &known.proxy;
    let upstream = &proxy.policy.upstreams[route.upstream];
    let lists = &upstream.lists;
    let request = Request::new(&known.head.method, &route.target, &known.head.headers, body)?;
    let linked = || {
        let may_be_link = matches!(known.head.method, Method::GET | Method::HEAD) && !lists.rules.is_empty();
        lists.follow(
            &request,
            may_be_link.then(|| known.step(|run, _, _| run.linked_path(|| lists.path_of(&request))))??,
        )
    };
    let listing = lists.find(&request)?.or_else(linked);

    let mut scope = listing.as_ref().map_or_else(|| Scope::of(&request), |listing| listing.scope());
    identify::withhold_token(known, &mut scope);
    let end_signal = listing.as_ref().map(|listing| Arc::clone(&listing.rule.end_signal)).unwrap_or_default();
    let about = Arc::new(About { upstream: Arc::clone(&upstream.name), scope, end_signal });
    *known.about.lock() = Some(Arc::clone(&about));

    let is_read = upstream.is_read(&request, listing.as_ref());
    let Some(listing) = listing else { return Ok((is_read, None)) };
    let wish = Wish {
        id: TraversalId(known.id.0),
        ask: listing.ask(&proxy.key)?,
        habits: listing.rule.habits(),
        about,
        budget: proxy.policy.traversal_budget(Some(known.agent()), listing.rule),
        lowering: stamp::lowering(&known.head.headers)?,
        credential: proxy.keyring.version(route.upstream),
    };
    Ok((is_read, Some(List { rule: Arc::clone(listing.rule), wish, place: None })))
}
