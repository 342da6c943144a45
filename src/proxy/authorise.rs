//! Holds a call against its agent's contract, and a write against the gate.

use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::webhook;
use crate::paging::Request;
use crate::policy::Writes;
use crate::traversal::{Approval, Denial, Gate, Permit, Shown, Write};

/// The most of a body that is kept for a person to read.
const SHOWN: usize = 64 << 10;

/// A read by an agent that may call everything has nothing to be held against.
pub(super) fn has_terms(call: &Call) -> bool {
    !call.is_read || !call.known.agent().contract.is_open() || unwalkable(call).is_some()
}

/// Why the walker could not be given all that the call would be counted as having read.
fn unwalkable(call: &Call) -> Option<&'static str> {
    let cause = match &call.lists[..] {
        [_, _, ..] => "This request reads several lists at once. Ask for one at a time.",
        [list] if !list.rule.has_records() => {
            "This query selects no records. Ask for the connection's `nodes` or `edges`."
        }
        _ => return None,
    };
    super::stamp::walk(&call.known.head.headers).map(|_| cause)
}

pub(super) async fn authorise(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    check_contract(call)?;
    if let Some(cause) = unwalkable(call) {
        return Err(Fault::BadRequest(cause).into());
    }
    if !call.is_read {
        if call.known.head.headers.contains_key(super::stamp::WALK) {
            return Err(Fault::WriteInWalk.into());
        }
        call.write = Some(pass_gate(call).await?);
    }
    let Some(approval) = call.write.as_ref().and_then(|write| write.1.approval.clone()) else {
        return next.run(call).await;
    };
    let result = next.run(call).await;
    let known = &call.known;
    // No call leaves without its line in the journal.
    if known.recorded.get().is_none() {
        // If this fails, the write has to be approved again.
        let _ = known.run.step(|run, _, _| run.return_approval(approval.clone())).await;
    }
    result
}

fn check_contract(call: &Call) -> Result<(), Fault> {
    let (known, contract) = (&call.known, &call.known.agent().contract);
    if contract.is_open() {
        return Ok(());
    }
    // An issued link has the permission of its page one, whatever its own path and filters.
    let is_issued = |list: &super::call::List| known.run.peek(|run| run.was_linked(list.wish.ask.link));
    if call.is_read && !call.lists.is_empty() && call.lists.iter().all(is_issued) {
        return Ok(());
    }
    let target = format!("/{}{}", call.upstream().name, call.route.target);
    let request =
        Request::new(&known.head.method, &target, &known.head.headers, call.body.bytes().map_or(&[], |bytes| bytes))?;
    if !contract.allows(&request) {
        return Err(Fault::RouteRefused);
    }
    contract.unmet(&request).map_or(Ok(()), |condition| Err(Fault::FilterRequired(condition)))
}

async fn pass_gate(call: &mut Call) -> Result<Box<(Write, Permit)>, Fault> {
    let ((write, gate), known) = (gate_for(call)?, &call.known);
    // The list that the write rests on may have been answered only a moment ago.
    if !write.intents.is_empty() {
        known.run.delivered().await?;
    }
    match known.run.step(|run, terms, now| run.permit(&write, &gate, terms, now)).await? {
        Ok(permit) => Ok(Box::new((write, permit))),
        Err(denial) => {
            if denial == (Denial::AwaitsApproval { id: known.id.0 }) {
                webhook::announce(known, &write);
            }
            Err(denial.into())
        }
    }
}

fn gate_for(call: &Call) -> Result<(Write, Gate), Fault> {
    let (known, upstream) = (&call.known, call.upstream());
    let body = call.body.bytes().map(|bytes| &bytes[..]);
    let request = Request::new(&known.head.method, &call.route.target, &known.head.headers, body.unwrap_or_default())?;
    let gate = match upstream.writes(Some(known.agent())) {
        Writes::Deny => return Err(Fault::Write),
        Writes::Allow => Gate::Open,
        Writes::AfterDiscovery if upstream.is_targeted(&request) => Gate::Open,
        Writes::AfterDiscovery => Gate::Discovery,
        // What flows, as a WebSocket does, cannot be shown beforehand.
        Writes::Approve => Gate::Approval(approval(
            call,
            body.filter(|_| !super::websocket::is_wanted(&known.head)).ok_or(Fault::Write)?,
        )),
    };
    let scope = known.about.lock().as_ref().map(|about| about.scope.clone()).unwrap_or_default();
    let write = Write {
        request: known.id,
        upstream: Arc::clone(&upstream.name),
        scope,
        intents: upstream.lists.intents(&request, &known.run.key),
    };
    Ok((write, gate))
}

/// Covers method, target, body, and the headers that can change what those mean. Other headers
/// differ on every attempt, so an approval that covered them could never be used.
fn approval(call: &Call, body: &[u8]) -> Approval {
    let (known, upstream) = (&call.known, call.upstream());
    let matters = |name: &http::HeaderName| {
        matches!(*name, CONTENT_TYPE | CONTENT_ENCODING) || Request::is_override(name) || upstream.reads_header(name)
    };
    let headers = call.headers.iter().filter(|(name, _)| matters(name));
    let mut headers: Vec<_> =
        headers.map(|(name, value)| (name.to_string(), value.as_bytes().escape_ascii().to_string())).collect();
    headers.sort_by(|a, b| a.0.cmp(&b.0));
    let request = known.run.key.digest(&(&upstream.name, &known.head.method, &call.route.target, &headers, body));
    let (text, rest) = body.split_at(body.len().min(SHOWN));
    let shown = Shown {
        upstream: Arc::clone(&upstream.name),
        method: known.head.method.to_string(),
        target: call.route.target.clone(),
        headers,
        body: String::from_utf8_lossy(text).into_owned(),
        cut: rest.len(),
    };
    let life = known.proxy.policy.approvals.ttl.0;
    Approval {
        id: known.id.0,
        request,
        shown: Arc::new(shown),
        granted: None,
        life,
        since: crate::clock::Time::default(),
    }
}
