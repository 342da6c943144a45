//! The outermost stage: every outcome becomes one journal line and one stamped response.

use std::convert::Infallible;
use std::sync::Arc;

use http::Response;
use http_body::Body;
use http_body_util::BodyExt;
use hyper::ext::ReasonPhrase;

use super::body::Outgoing;
use super::call::{Exchange, Payload, Reply, Visit};
use super::digest::{Tallied, Tally};
use super::observe::Observer;
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::{refused, stamp};
use crate::audit::{Event, Pushed, Verdict};
use crate::traversal::Reason;

pub(super) async fn answer(visit: &mut Visit, next: Next<Visit>) -> Result<Response<Outgoing>, Infallible> {
    let exchange = &Arc::clone(&visit.exchange);
    let observer = Observer::start(exchange);
    let waiting = HangUp(exchange);
    let outcome = next.run(visit).await;
    std::mem::forget(waiting);

    let shape = || exchange.proxy.policy.upstreams[exchange.destination(exchange.target()).ok()?.0].refusal.as_ref();
    let (mut reply, mut refusal) = match outcome {
        Ok(reply) => (reply, None),
        Err(refusal) => (refusal.reply(shape()), Some(refusal)),
    };
    let mut id = exchange.id;
    if exchange.recorded.get().is_some() {
        let recorded = match push(exchange, &reply, refusal.as_ref()) {
            Ok(line) => exchange.proxy.journal.commit(line).await.is_ok(),
            Err(_) => false,
        };
        // No page is handed over without its line. A write has happened by now, so its answer stands.
        if !recorded && reply.delivery.is_some() {
            let stamp = reply.stamp.map(|stamp| stamp.refused(Reason::Unavailable));
            reply = refusal.insert(Refusal::stamped(Fault::JOURNAL, stamp)).reply(shape());
        }
    } else if let Some(refusal) = &refusal {
        id = Box::pin(refused::record(exchange, refusal)).await;
    }

    let reason = refusal.as_ref().map(Refusal::reason);
    let remaining = exchange.caller.get().map(|caller| caller.run.read(|run, terms, now| run.remaining(terms, now)));
    stamp::apply(&mut reply.headers, id, remaining, reply.stamp.as_ref(), reason);
    observer.answered(&reply, reason, remaining);
    let shown = reason.or(reply.stamp.map(|stamp| stamp.reason)).map(Reason::code);
    tracing::debug!(request = %exchange.id, status = reply.status.as_u16(), reason = shown, "answered");

    let body = match reply.body {
        Payload::Stream(stream) if exchange.proxy.policy.audit.digests && !stream.is_end_stream() => {
            Payload::Stream(Tallied(stream, Tally::new(exchange, "response")).boxed_unsync())
        }
        body => body,
    };
    let mut response = Response::new(Outgoing::new(body, reply.delivery, exchange));
    (*response.status_mut(), *response.headers_mut()) = (reply.status, reply.headers);
    *response.extensions_mut() = reply.spelling;
    if let Some(phrase) = refusal.and_then(|refusal| ReasonPhrase::try_from(refusal.phrase()).ok()) {
        response.extensions_mut().insert(phrase);
    }
    Ok(response)
}

fn push(exchange: &Exchange, reply: &Reply, refusal: Option<&Refusal>) -> std::io::Result<Pushed> {
    let about = exchange.about.lock();
    let end = about.as_ref().map_or("", |about| &about.end_signal);
    exchange.proxy.journal.push(&Event::Response {
        request: exchange.id,
        run: exchange.run(),
        status: Some(reply.status.as_u16()),
        records: reply.records,
        sha256: if let Payload::Whole(whole) = &reply.body { exchange.digest(&whole.wire) } else { None },
        resent: exchange.resent.get().is_some(),
        spent: exchange.spending(),
        verdict: Verdict { stamp: reply.stamp.as_ref(), refused: refusal.map(Refusal::reason), end },
    })
}

/// Closes the record of a call whose agent hangs up, which drops the call where it stands.
struct HangUp<'a>(&'a Exchange);

impl Drop for HangUp<'_> {
    fn drop(&mut self) {
        if self.0.recorded.get().is_some() {
            let resent = self.0.resent.get().is_some();
            let event = Event::Response {
                request: self.0.id,
                run: self.0.run(),
                sha256: None,
                status: None,
                records: None,
                resent,
                spent: self.0.spending(),
                verdict: Verdict::default(),
            };
            // The journal logs its own failure, and there is no one left to refuse.
            let _ = self.0.proxy.journal.append(&event);
        }
    }
}
