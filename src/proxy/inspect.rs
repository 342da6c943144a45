//! Holds the answer to a list request in memory, decodes it, and reads its facts. All else flows.

use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;

use super::body;
use super::call::{Call, Destination, Known, Payload, Reply, Whole};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::clock;
use crate::paging::coding::Coding;
use crate::paging::{Ask, Outcome, Reader, Reading, Rule};

/// From this size on the wire a page is read on another thread, so that it holds up no small call.
const LARGE: usize = 1 << 20;
const LARGE_COMPRESSED: usize = LARGE / 8;

pub(super) async fn inspect(call: Box<Call>, next: Next<Box<Call>>) -> Result<Reply, Refusal> {
    let request = call.list.as_ref().map(|list| PageRequest {
        known: call.known.clone(),
        route: Arc::clone(&call.route),
        rule: Arc::clone(&list.rule),
        ask: list.wish.ask,
    });
    let mut reply = next.run(call).await?;
    let (Some(request), Payload::Stream(stream)) = (request, &mut reply.body) else { return Ok(reply) };

    let proxy = &request.known.proxy;
    let wire = body::read_page(stream, proxy.policy.limits.page, &proxy.memory).await;
    let large = if reply.headers.contains_key(CONTENT_ENCODING) { LARGE_COMPRESSED } else { LARGE };
    if !wire.as_ref().is_ok_and(|wire| wire.len() >= large) {
        return request.read(reply, wire);
    }
    tokio::task::spawn_blocking(move || request.read(reply, wire))
        .await
        .map_err(|_| Fault::Unavailable("read this page"))?
}

struct PageRequest {
    known: Known,
    route: Arc<Destination>,
    rule: Arc<Rule>,
    ask: Ask,
}

impl PageRequest {
    fn read(&self, mut reply: Reply, wire: Result<Bytes, Fault>) -> Result<Reply, Refusal> {
        let (proxy, head) = (&self.known.proxy, &self.known.head);
        let body = wire.and_then(|wire| match Coding::of(&reply.headers) {
            Ok(Some(coding)) if !wire.is_empty() => {
                Ok((body::decode(coding, &wire, proxy.policy.limits.page, &proxy.memory)?, wire))
            }
            Err(_) if !wire.is_empty() => Err(Fault::Undecodable),
            _ => Ok((wire.clone(), wire)),
        });
        let reader = Reader {
            lists: &proxy.policy.upstreams[self.route.upstream].lists,
            rule: &self.rule,
            key: &proxy.key,
            ask: &self.ask,
            method: &head.method,
            target: &self.route.target,
            headers: &head.headers,
            is_credential: &|field| self.known.signer(&self.route).is_credential(field),
        };
        let text = body.as_ref().map_or(&[][..], |(text, _)| text);
        let Reading { outcome, urls } = reader.read(reply.status, &reply.headers, text, clock::calendar());
        // A `Retry-After` holds even if the body beside it is of no use.
        let failure = if let Outcome::Failed(failure) = outcome { Some(failure) } else { None };
        let (text, wire) = body.map_err(|fault| Refusal { failure, ..fault.into() })?;
        (reply.outcome, reply.body) = (Some(outcome), Payload::Whole(Whole { wire, text, urls }));
        Ok(reply)
    }
}
