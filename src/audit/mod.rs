//! The journal: one JSON line for each event, handed to the system before the event takes effect.
//!
//! `docs/journal.md` describes the format. An [`Event`] has no field that could hold a secret or a
//! cursor.

mod event;
mod journal;

pub(crate) use event::{Call, Change, Event, Verdict};
pub(crate) use journal::{Journal, read};
