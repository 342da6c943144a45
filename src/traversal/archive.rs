//! Lets go of the ids and positions of walks that finished long ago, which are most of a busy run's memory.
//!
//! An archived traversal keeps its verdict, its counts and its targets. No request joins it again, as if it were
//! forgotten, so no page is ever judged without the evidence of the others.

use std::collections::VecDeque;
use std::time::Duration;

use super::index::Index;
use super::walk::Traversal;
use super::{Run, TraversalId};
use crate::clock::Time;

/// However busy the run, a client has this long for its request past the end.
const GRACE: Duration = Duration::from_secs(10);
/// A position takes the memory of about this many ids.
const POSITION: usize = 8;

/// Finished traversals that are still whole, oldest first, and their sizes in ids. It is not stored.
#[derive(Debug, Default)]
pub(super) struct Finished {
    queue: VecDeque<(TraversalId, usize)>,
    size: usize,
}

impl Run {
    /// Notes that a traversal has finished, and archives those before it for which there is no `room`.
    pub(super) fn shelve(&mut self, id: TraversalId, room: usize, now: Time) {
        let Some(traversal) = self.traversals.get(&id) else { return };
        let size = traversal.ids.len() + POSITION * traversal.chain.marks.len();
        self.finished.queue.push_back((id, size));
        self.finished.size += size;

        while let Some(&(oldest, size)) = self.finished.queue.front().filter(|_| self.finished.size > room) {
            match self.traversals.get_mut(&oldest) {
                Some(traversal) if now < traversal.last_call + GRACE => break,
                Some(traversal) if traversal.is_settled() => traversal.archive(&mut self.index),
                _ => {}
            }
            self.finished.queue.pop_front();
            self.finished.size -= size;
        }
    }
}

impl Traversal {
    pub(super) fn is_archived(&self) -> bool {
        self.ids.is_only_counted()
    }

    /// Whether its verdict and its refusals owe nothing more to its positions.
    fn is_settled(&self) -> bool {
        let is_idle = self.spent.reserved == 0 && self.sending.is_empty() && !self.has_company;
        is_idle && self.is_finished() && !self.chain.has_loose() && self.denied.is_none()
    }

    fn archive(&mut self, index: &mut Index) {
        self.chain.issued().for_each(|position| index.remove_position(position));
        self.chain.marks = Default::default();
        self.ids.keep_only_count(self.ids.len());
    }
}
