//! Leaves part of an API's own rate limit to others.

use parking_lot::Mutex;

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::clock::Time;

/// What one upstream last said was left, less the calls since; and when it said so.
#[derive(Default)]
pub(super) struct Quota(Mutex<Option<(u64, Time)>>);

pub(super) fn has_floor(call: &Call) -> bool {
    call.upstream().quota_floor.is_some()
}

pub(super) async fn keep_floor(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let (proxy, upstream) = (call.known.proxy.clone(), call.route.upstream);
    let (Some(floor), Quota(quota)) = (&proxy.policy.upstreams[upstream].quota_floor, &*proxy.quotas[upstream]) else {
        return next.run(call).await;
    };
    let now = proxy.ledger.clock.now();
    match &mut *quota.lock() {
        Some((left, _)) if *left > floor.keep => *left -= 1,
        Some((_, heard)) if now < *heard + floor.recheck.0 => return Err(Fault::QuotaFloor(floor.keep).into()),
        // Only an answer can tell that the limit was refilled, so now and then one call goes through.
        Some((_, heard)) => *heard = now,
        None => {}
    }
    let reply = next.run(call).await?;
    if let Some(left) = floor.left(&reply.headers) {
        *quota.lock() = Some((left, proxy.ledger.clock.now()));
    }
    Ok(reply)
}
