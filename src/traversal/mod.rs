//! The rules: which traversal a request belongs to, what it may spend, and what its page proves.
//!
//! This is a state machine over plain values. It does no I/O and reads no clock: a ledger calls one
//! method of [`Run`] at a time, with the time. A page takes two steps, [`Run::admit`] before the call
//! and [`Run::settle`] after it, and a third, [`Run::retract`], if it then fails to reach the agent.
//!
//! The state has the shape of a key-value store. Under one run there are its counters, a record
//! for each query and each traversal, an entry for each position, and sets of id fingerprints. A
//! step touches only the entries that its request and its page name.

mod allowance;
mod chain;
mod choose;
mod coverage;
mod denial;
mod gate;
mod ids;
mod index;
mod judge;
#[cfg(test)]
mod properties;
mod report;
mod run;
mod verdict;
mod walk;

pub(crate) use allowance::RunRemaining;
pub(crate) use denial::Denial;
pub(crate) use gate::{Approval, Basis, Gate, Permit, Shown, Write};
pub(crate) use ids::{ApprovalId, RequestId, TraversalId};
pub(crate) use judge::Receipt;
pub(crate) use report::Report;
pub(crate) use run::{Refused, Run, Terms, Ticket, Wish};
pub(crate) use verdict::{Caveats, Completion, Next, Reason, Seen, Stamp, View};
pub(crate) use walk::About;

type Map<K, V> = foldhash::HashMap<K, V>;
