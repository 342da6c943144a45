//! Holds a call against what the policy lets its agent do.

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::policy::Writes;

pub(super) async fn authorise(call: Box<Call>, next: Next<Box<Call>>) -> Result<Reply, Refusal> {
    if !call.is_read && call.upstream().writes(Some(call.known.agent())) == Writes::Deny {
        return Err(Fault::Write.into());
    }
    next.run(call).await
}
