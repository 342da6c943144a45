//! The rules: which traversal a request belongs to, what it may spend, and what its page proves.
//!
//! This is a state machine over plain values. It does no I/O and reads no clock: a ledger calls one
//! method of [`Run`] at a time, with the time. A page takes three steps: [`Run::admit`] before the call,
//! [`Run::settle`] after it, and [`Run::confirm`] once it has reached the agent. A process may die
//! between any two, and the page then stays charged and is missing.
//!
//! `stored` turns a run, or what a step changed in it, into the entries of a key-value store.

mod account;
mod allowance;
mod archive;
mod chain;
mod choose;
mod coverage;
mod delivery;
mod denial;
mod gate;
mod ids;
mod index;
mod judge;
mod missed;
#[cfg(any(test, fuzzing))]
pub(crate) mod properties;
mod report;
mod run;
mod spot;
mod standing;
mod stored;
mod tracked;
mod verdict;
mod walk;

pub(crate) use account::Spending;
pub(crate) use allowance::RunRemaining;
pub(crate) use denial::Denial;
pub(crate) use gate::{Approval, Basis, Gate, Permit, Shown, Write};
pub(crate) use ids::{ApprovalId, RequestId, TraversalId};
pub(crate) use judge::Receipt;
pub(crate) use report::{Report, Story};
pub(crate) use run::{Refused, Run, Settled, Terms, Ticket, Wish};
pub(crate) use standing::Standing;
pub(crate) use stored::{Damaged, Entry, FORMAT};
pub(crate) use verdict::{Caveats, Completion, Next, Reason, Seen, Stamp, View};
pub(crate) use walk::About;

type Map<K, V> = foldhash::HashMap<K, V>;
