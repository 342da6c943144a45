//! Works out what a request is: for which upstream, a read or a write, and which page of which list.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, EXPECT};
use http_body::Body;
use hyper::body::Incoming;

use super::body::{self, Upload};
use super::call::{Call, Destination, Identified, Known, List, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::{headers, stamp, websocket};
use crate::paging::{Digest, Listed, Parameter, Request, Scope, Understanding, is_form};
use crate::traversal::{About, TraversalId, Wish};

const SMALL_FORM: u64 = 1 << 20;

pub(super) async fn classify(request: &mut Identified, next: Next<Call>) -> Result<Reply, Refusal> {
    let (known, mut headers) = (request.known.clone(), request.known.headers());
    let head = &known.head;
    let route = Arc::new(known.route()?);
    if headers::has_foreign_coding(&head.headers) {
        return Err(Fault::BadRequest("`Transfer-Encoding` may only be `chunked`. Use `Content-Encoding`.").into());
    }

    // An upload is left unread, so it can be refused before it is invited, and then flows.
    let body = match request.body.take() {
        None => Upload::default(),
        Some(body) if needs_body(&known, &route, &body)? => {
            let limit = known.proxy.policy.limits.request;
            let body = Box::pin(body::read_request(body, limit, &known)).await?;
            Upload::Whole(without_token(&known, body, &mut headers))
        }
        Some(body) => Upload::flowing(body),
    };
    let (is_read, lists, tentative) = match body.bytes().filter(|bytes| !bytes.is_empty()) {
        Some(bytes) => {
            let (known, route, bytes) = (known.clone(), Arc::clone(&route), bytes.clone());
            Box::pin(body::aside(bytes.len() * body::REQUEST_WEIGHT, move || understand(&known, &route, &bytes)))
                .await??
        }
        None => understand(&known, &route, &[])?,
    };
    let is_read = is_read && !websocket::is_wanted(head);

    if body.bytes().is_some() {
        headers.remove(EXPECT);
    }
    let target = route.target.clone();
    next.run(&mut Call { known, route, target, headers, body, is_read, write: None, lists, tentative }).await
}

/// A list's body may hold its position, a read's may have to be sent twice, a signature may cover
/// it, and a small form may hold the agent's token.
fn needs_body(known: &Known, route: &Destination, body: &Incoming) -> Result<bool, Fault> {
    let (upstream, headers) = (&known.proxy.policy.upstreams[route.upstream], &known.head.headers);
    let request = Request::new(&known.head.method, &route.target, headers, b"")?;
    let small_form = is_form(headers)
        && !headers.contains_key(EXPECT)
        && body.size_hint().upper().is_some_and(|size| size <= SMALL_FORM);
    let contract = &known.agent().contract;
    let mounted = format!("/{}{}", upstream.name, route.target);
    let by_contract =
        !contract.is_open() && contract.depends_on_body(&Request::new(&known.head.method, &mounted, headers, b"")?);
    Ok(small_form || by_contract || upstream.needs_body(&request, known.agent()) || known.signer(route).needs_body())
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

/// Whether it is a read, the lists that it reads, and the list that it may turn out to read.
type Understood = (bool, Vec<List>, Option<Box<List>>);

fn understand(known: &Known, route: &Destination, body: &[u8]) -> Result<Understood, Fault> {
    let upstream = &known.proxy.policy.upstreams[route.upstream];
    let request = Request::new(&known.head.method, &route.target, &known.head.headers, body)?;
    let Understanding { lists, tentative, is_read } = upstream.lists.understand(&request, &known.run.key, known)?;
    let lists = lists
        .into_iter()
        .zip(0..)
        .map(|(listed, number)| list(known, route, listed, number))
        .collect::<Result<Vec<_>, _>>()?;
    let tentative = tentative.map(|listed| list(known, route, listed, 0).map(Box::new)).transpose()?;

    let unlisted = || about(known, route, Scope::of(&upstream.lists, &request), Arc::default(), Vec::new());
    *known.about.lock() = Some(lists.first().map_or_else(unlisted, |list| Arc::clone(&list.wish.about)));
    Ok((upstream.is_read(&request, is_read), lists, tentative))
}

/// `number` tells apart the traversals that one request opens.
pub(super) fn list(known: &Known, route: &Destination, listed: Listed, number: u64) -> Result<List, Fault> {
    let Listed { rule, ask, scope, strays, path, bindings } = listed;
    let wish = Wish {
        id: TraversalId(known.id.0 ^ number << 56),
        ask,
        strays,
        path,
        habits: rule.habits(),
        about: about(known, route, scope, Arc::clone(&rule.end_signal), bindings),
        budget: known.proxy.policy.traversal_budget(Some(known.agent()), &rule),
        lowering: stamp::lowering(&known.head.headers)?,
        credential: known.signer(route).version(),
    };
    Ok(List { rule, wish, place: None })
}

fn about(
    known: &Known,
    route: &Destination,
    mut scope: Scope,
    end_signal: Arc<str>,
    bindings: Vec<Digest>,
) -> Arc<About> {
    known.withhold(&mut scope, [known.signer(route)]);
    Arc::new(About {
        upstream: Arc::clone(&known.proxy.policy.upstreams[route.upstream].name),
        scope,
        end_signal,
        bindings,
    })
}
