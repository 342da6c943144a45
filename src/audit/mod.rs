//! The journal: one JSON line for each event, handed to the system before the event takes effect.
//!
//! Each line ends in a hash that covers all lines before it, and a signed head beside the journal
//! says where the chain ends. `docs/auditing.md` gives the format. An [`Event`] has no field that
//! could hold a secret or a cursor.
//!
//! [`Journal`] writes. [`Store`] reads and verifies, while a proxy writes or on a copy.

mod chain;
mod echo;
mod end;
mod event;
mod fields;
mod filter;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod head;
mod journal;
mod keeper;
mod line;
mod reader;
mod recover;
mod replay;
mod segment;
mod store;
#[cfg(test)]
mod tests;
mod tip;
mod verify;
mod why;

pub(crate) use event::{Call, Change, Event, Verdict};
pub(crate) use filter::Filter;
pub(crate) use head::PublicKey;
pub(crate) use journal::{Journal, Pushed};
pub(crate) use line::{Hash, Hasher, Line};
pub(crate) use reader::Order;
pub(crate) use replay::{NO_BASIS, Rebuilt};
pub(crate) use store::Store;
pub(crate) use verify::{Verification, Witness};
