//! Holds the answer to a list request in memory, decodes it, and reads its facts. All else flows.

use std::sync::Arc;

use bytes::Bytes;

use super::body;
use super::call::{Call, Destination, Known, Payload, Reply, Whole};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::clock;
use crate::paging::coding::Coding;
use crate::paging::{Ask, Reader, Reading, Rule};

/// From this size on the wire a page is read on another thread, so that it holds up no small call.
const LARGE: usize = 1 << 20;
const LARGE_COMPRESSED: usize = LARGE / 8;

pub(super) async fn inspect(call: Box<Call>, mut next: impl Next<Box<Call>>) -> Result<Reply, Refusal> {
    let request = call.list.as_ref().map(|list| PageRequest {
        known: call.known.clone(),
        route: Arc::clone(&call.route),
        rule: Arc::clone(&list.rule),
        ask: list.wish.ask,
    });
    let mut reply = next.call(call).await?;
    let (Some(request), Payload::Stream(stream)) = (request, &mut reply.body) else { return Ok(reply) };

    let proxy = &request.known.proxy;
    let wire = body::read_page(stream, proxy.policy.limits.page, &proxy.memory).await?;
    let coding = if wire.is_empty() { None } else { Coding::of(&reply.headers).map_err(|_| Fault::Undecodable)? };
    if wire.len() < if coding.is_some() { LARGE_COMPRESSED } else { LARGE } {
        return Ok(request.read(reply, wire, coding)?);
    }
    let read = tokio::task::spawn_blocking(move || request.read(reply, wire, coding)).await;
    Ok(read.map_err(|_| Fault::Unavailable("read this page"))??)
}

struct PageRequest {
    known: Known,
    route: Arc<Destination>,
    rule: Arc<Rule>,
    ask: Ask,
}

impl PageRequest {
    fn read(&self, mut reply: Reply, wire: Bytes, coding: Option<Coding>) -> Result<Reply, Fault> {
        let (proxy, head) = (&self.known.proxy, &self.known.head);
        let text = coding.map_or_else(
            || Ok(wire.clone()),
            |coding| body::decode(coding, &wire, proxy.policy.limits.page, &proxy.memory),
        )?;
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
        let Reading { outcome, urls } = reader.read(reply.status, &reply.headers, &text, clock::calendar());
        (reply.outcome, reply.body) = (Some(outcome), Payload::Whole(Whole { wire, text, urls }));
        Ok(reply)
    }
}
