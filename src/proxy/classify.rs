//! Works out what a request is: for which upstream, a read or a write, and which page of which list.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, EXPECT, HOST, TE};
use http::{HeaderMap, HeaderValue, Method};
use http_body::Body;
use hyper::body::Incoming;

use super::body::{self, Upload};
use super::call::{Call, Destination, Identified, Known, List, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::{headers, stamp, websocket};
use crate::paging::coding::Coding;
use crate::paging::{Parameter, Position, Request, Scope, is_form};
use crate::traversal::{About, TraversalId, Wish};

const SMALL_FORM: u64 = 1 << 20;

pub(super) async fn classify(request: Identified, next: Next<Box<Call>>) -> Result<Reply, Refusal> {
    let Identified { known, target, mut headers, body } = request;
    let head = &known.head;
    let (upstream, rest) = known.destination(&target)?;
    // What the agent put where the credential goes is no filter, and must not travel beside ours.
    let signer = &known.proxy.keyring.signers[upstream];
    let target = Parameter::remove(rest, |field| signer.is_credential(field)).into_owned();
    let route = Arc::new(Destination { upstream, target: target.clone() });

    // An upload is left unread, so it can be refused before it is invited, and then flows.
    let body = if body.is_end_stream() {
        Upload::Whole(Bytes::new())
    } else if needs_body(&known, &route, &body)? {
        let limit = known.proxy.policy.limits.request;
        let body = Box::pin(body::read_request(body, limit, &known.proxy.memory)).await?;
        Upload::Whole(without_token(&known, body, &mut headers))
    } else {
        Upload::flowing(body)
    };
    let (is_read, list) = understand(&known, &route, body.bytes().map_or(&[], |bytes| bytes))?;
    let is_read = is_read && !websocket::is_wanted(head);

    headers.remove(HOST);
    headers::join_cookies(&mut headers);
    headers.insert(ACCEPT_ENCODING, Coding::offer(&head.headers));
    if body.bytes().is_some() {
        headers.remove(EXPECT);
    }
    if head.headers.get(TE).is_some_and(|value| value == "trailers") {
        headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    next.run(Box::new(Call { known, route, target, headers, body, is_read, list })).await
}

/// A list's body may hold its position, a read's may have to be sent twice, a signature may cover
/// it, and a small form may hold the agent's token.
fn needs_body(known: &Known, route: &Destination, body: &Incoming) -> Result<bool, Fault> {
    let (upstream, headers) = (&known.proxy.policy.upstreams[route.upstream], &known.head.headers);
    let request = Request::new(&known.head.method, &route.target, headers, b"")?;
    let small_form = is_form(headers)
        && !headers.contains_key(EXPECT)
        && body.size_hint().upper().is_some_and(|size| size <= SMALL_FORM);
    Ok(small_form
        || upstream.is_read(&request, None)
        || upstream.lists.may_fit(&request)
        || known.signer(route).needs_body())
}

fn without_token(known: &Known, body: Bytes, headers: &mut HeaderMap) -> Bytes {
    let caller = known.caller.get().filter(|_| is_form(headers) && !body.trim_ascii_start().starts_with(b"{"));
    let Some(form) = caller
        .and_then(|caller| Parameter::remove_fields(&body, |field| caller.is_in_field(&known.proxy.policy, field)))
    else {
        return body;
    };
    headers.insert(CONTENT_LENGTH, form.len().into());
    form.into()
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

    let mut scope = listing.as_ref().map_or_else(|| Scope::of(lists, &request), |listing| listing.scope(lists));
    known.withhold(&mut scope, [known.signer(route)]);
    let end_signal = listing.as_ref().map(|listing| Arc::clone(&listing.rule.end_signal)).unwrap_or_default();
    let about = Arc::new(About { upstream: Arc::clone(&upstream.name), scope, end_signal });
    *known.about.lock() = Some(Arc::clone(&about));

    let is_read = upstream.is_read(&request, listing.as_ref());
    let Some(listing) = listing else { return Ok((is_read, None)) };
    let ask = listing.ask(&proxy.key)?;
    let wish = Wish {
        id: TraversalId(known.id.0),
        strays: if ask.position == Position::First { listing.strays(&proxy.key) } else { Vec::new() },
        ask,
        habits: listing.rule.habits(),
        about,
        budget: proxy.policy.traversal_budget(Some(known.agent()), listing.rule),
        lowering: stamp::lowering(&known.head.headers)?,
        credential: known.signer(route).version(),
    };
    Ok((is_read, Some(List { rule: Arc::clone(listing.rule), wish, place: None })))
}
