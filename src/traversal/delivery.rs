//! The last step of a page: it reaches the agent, or it does not.
//!
//! A page is judged before it is written to the agent's connection, and its proxy may die in between.
//! So until a page is known to have been written, its traversal has a gap for everybody but the
//! reader of that page.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::spot::Spot;
use super::walk::Traversal;
use super::{Reason, Receipt, Run, Stamp, Terms};
use crate::clock::Time;
use crate::paging::Habits;

/// How long a verdict waits for a page that is being written. A busy replica can take seconds to tell the store.
const PATIENCE: Duration = Duration::from_secs(6);

/// A page that has been judged, and is not known to have been written.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub(super) struct Sending {
    /// The number of its reading in the traversal.
    reading: u64,
    position: Spot,
    content: u64,
    /// No other reading of this page has reached the run.
    needed: bool,
    since: Time,
}

impl Run {
    /// The last byte of a page has been handed to the agent's connection.
    pub(crate) fn confirm(&mut self, receipt: &Receipt, terms: &Terms, now: Time) {
        if let Some(traversal) = self.traversals.get_mut(&receipt.traversal) {
            let habits = traversal.habits;
            traversal.sending.retain(|page| page.reading != receipt.reading);
            // Most traversals are idle, and an empty buffer in each would add up.
            traversal.sending.shrink_to_fit();
            traversal.sending.iter_mut().for_each(|page| page.needed &= !page.is_same(receipt, habits));
            if traversal.is_finished()
                && traversal.ids.pack()
                && let Some(room) = terms.kept_ids
            {
                self.shelve(receipt.traversal, room, now);
            }
        }
    }

    /// Takes back a page that did not reach the agent. It stays charged, and is missing unless another reading brought it.
    pub(crate) fn retract(&mut self, receipt: &Receipt) {
        if let Some(traversal) = self.traversals.get_mut(&receipt.traversal)
            && let Some(place) = traversal.sending.iter().position(|page| page.reading == receipt.reading)
            && traversal.sending.remove(place).needed
        {
            traversal.retract(receipt);
        }
    }

    /// For a page that closed its traversal while others were being written: `None` while it is worth
    /// waiting for them, and then its verdict, if it still has one.
    pub(crate) fn closing_stamp(&self, receipt: &Receipt, now: Time) -> Option<Option<Stamp>> {
        let Some(traversal) = self.traversals.get(&receipt.traversal) else { return Some(None) };
        // Later pages are not waited for, so two never wait for each other.
        if traversal.sending_besides(receipt).any(|page| page.reading < receipt.reading && page.is_recent(now)) {
            return None;
        }
        let reason = traversal.at_end().filter(|_| traversal.sending_besides(receipt).next().is_none());
        Some(Some(traversal.stamp(reason.unwrap_or(Reason::Gap), now)))
    }

    /// Whether a traversal may become complete in a moment, by a page that was judged before `asked`.
    pub(crate) fn is_delivering(&self, asked: Time, now: Time) -> bool {
        self.traversals.values().any(|traversal| {
            traversal.sending.iter().any(|page| page.needed && page.since <= asked && page.is_recent(now))
                && traversal.is_complete()
        })
    }
}

impl Traversal {
    pub(super) fn start_sending(&mut self, receipt: &Receipt, now: Time) {
        let awaited = self.sending.iter().any(|page| page.position == receipt.position && page.needed);
        let needed = receipt.adds_evidence() || awaited || self.habits.stateful;
        let Receipt { reading, position, content, .. } = *receipt;
        self.sending.push(Sending { reading, position, content, needed, since: now });
    }

    pub(super) fn is_delivered(&self) -> bool {
        !self.sending.iter().any(|page| page.needed)
    }

    /// The pages that the reader of this one may not have yet.
    pub(super) fn sending_besides(&self, receipt: &Receipt) -> impl Iterator<Item = &Sending> {
        let others = self.sending.iter().filter(|page| page.needed && page.reading != receipt.reading);
        others.filter(|page| !page.is_same(receipt, self.habits))
    }
}

impl Sending {
    /// Whether the other reading brought the same records. Where the server holds the position, none does.
    fn is_same(&self, other: &Receipt, habits: Habits) -> bool {
        (self.position, self.content) == (other.position, other.content) && !habits.stateful
    }

    fn is_recent(&self, now: Time) -> bool {
        now < self.since + PATIENCE
    }
}
