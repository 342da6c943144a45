//! Tells an issued run of each list that it asked for in vain, so that the run cannot pass for complete.
//!
//! An agent's own run never ends, so it is not told: it would keep them for ever.

use http::StatusCode;

use super::call::{Call, Reply};
use super::refusal::Refusal;
use super::stage::Next;

pub(super) fn is_watched(call: &Call) -> bool {
    (!call.lists.is_empty() || call.tentative.is_some()) && call.known.run.is_issued()
}

pub(super) async fn note(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let may_be_no_list = call.lists.is_empty();
    // The walker means a list, and follows no redirect.
    let is_walk = super::stamp::walk(&call.known.head.headers).is_some();
    let asks: Vec<_> = call.lists.iter().chain(call.tentative.as_deref()).map(|list| list.wish.ask).collect();
    let result = next.run(call).await;
    let run = &call.known.run;
    let has_failed = match result.as_ref().map(|reply| reply.status) {
        // Agents ask whether a single thing exists.
        Ok(StatusCode::NOT_FOUND) if may_be_no_list && !is_walk => false,
        Ok(status) => status.is_client_error() || status.is_server_error() || (is_walk && !status.is_success()),
        Err(_) => true,
    };
    if has_failed {
        // The ledger logs its own failure, and the answer says more than a 503 would.
        let _ = run.step(|run, terms, _| asks.iter().for_each(|ask| run.miss(ask, terms))).await;
    } else if run.peek(|run| asks.iter().any(|ask| run.has_missed(ask))) {
        let _ = run.step(|run, _, _| asks.iter().for_each(|ask| run.take_back_miss(ask))).await;
    }
    result
}
