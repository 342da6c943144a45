//! Puts the upstream's credential into the call.

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;

pub(super) async fn sign(mut call: Box<Call>, mut next: impl Next<Box<Call>>) -> Result<Reply, Refusal> {
    let signed = call.known.proxy.keyring.sign(call.route.upstream, &mut call.headers);
    signed.map_err(|_| Fault::Unavailable("read this upstream's secret"))?;
    next.call(call).await
}
