//! What an answer does to its traversal.
//!
//! A page is judged in this order: records, snapshot, caveats, end, continuation, the other loops.

use std::ops::Range;

use smallvec::SmallVec;

use super::chain::Place;
use super::index::Index;
use super::spot::Spot;
use super::walk::Traversal;
use super::{Reason, Ticket, TraversalId};
use crate::clock::Time;
use crate::paging::{Digest, Duplicates, Ending, Failure, Numbering, Page, Position};

/// What one page added to the evidence, so that it can be taken out again.
#[derive(Debug)]
pub(crate) struct Receipt {
    pub(crate) traversal: TraversalId,
    /// Its number among the pages that the traversal has been charged.
    pub(super) reading: u64,
    pub(super) position: Spot,
    /// Its records in brief.
    pub(super) content: u64,
    first_read: bool,
    covered: Range<u64>,
    ids: Vec<u64>,
    targets: Vec<u64>,
    nameless: u64,
    vouched: SmallVec<[Position; 1]>,
    ended: bool,
}

impl Receipt {
    pub(super) fn adds_evidence(&self) -> bool {
        let brought_new = !self.ids.is_empty() || !self.targets.is_empty() || self.nameless > 0;
        self.first_read || brought_new || !self.covered.is_empty() || self.ended || !self.vouched.is_empty()
    }
}

impl Traversal {
    /// Takes in a page, and returns what it says before any budget is considered.
    pub(super) fn take_page(&mut self, ticket: &Ticket, page: &Page, index: &mut Index) -> (Reason, Receipt) {
        let was_finished = self.is_finished();
        self.release(ticket);
        let is_past_end = self.chain.is_past_end(ticket.position);
        let by_offset = self.habits.numbering == Some(Numbering::Offsets);
        let mark = self.chain.mark(ticket.position);
        let span = mark.at().map(|at| at..at.saturating_add(if by_offset { page.records } else { 1 }));
        let place = Place { position: ticket.position.into(), span };
        // A server that mints a new cursor on each reading gives one page several names.
        let same_page = !by_offset || matches!(ticket.position, Position::Cursor(_));
        let again = mark.read || (same_page && mark.at().is_some_and(|at| self.chain.covered.contains(at)));

        let with_id = page.ids.len();
        let mut receipt = self.take_records(&place, page, again);
        receipt.first_read = !mark.read;
        let brought_new = !receipt.ids.is_empty() || receipt.nameless > 0;
        self.evidence.caveats.add(Reason::UpstreamTruncated, page.truncated);
        self.evidence.caveats.add(Reason::NestedTruncated, page.nested_truncated);
        self.evidence.cap = self.evidence.cap.or(page.cap);

        if is_past_end {
            self.issue(&place, page, true, index, &mut receipt);
            self.stop_if(brought_new, Reason::RuleMismatch);
            return (self.at_end().unwrap_or(Reason::Gap), receipt);
        }

        let repeated = !again && receipt.ids.len() < with_id && self.habits.duplicates != Duplicates::Allow;
        self.take_evidence(ticket, &place, page, again, brought_new);
        self.evidence.caveats.add(Reason::Duplicates, repeated);
        if self.habits.is_guessed {
            let reason = self.judge_guess(&place, page, brought_new);
            self.issue(&place, page, false, index, &mut receipt);
            return (reason, receipt);
        }
        let end_before = self.chain.end.clone();
        let ends = self.take_end(&place, page, again);
        receipt.ended = self.chain.end != end_before;
        let caught_up = page.ending == Ending::CaughtUp;
        if !ends && !caught_up {
            let found = self.find_loop(&place, page);
            self.stopped = self.stopped.or(found);
        }
        self.stop_if(repeated && self.habits.duplicates == Duplicates::Stop, Reason::Duplicates);
        self.issue(&place, page, ends, index, &mut receipt);

        let closes = ends || (!was_finished && self.is_finished());
        let going_on = if caught_up { Reason::CaughtUp } else { Reason::MoreAvailable };
        (self.stopped.or(self.at_end().filter(|_| closes)).unwrap_or(going_on), receipt)
    }

    fn take_records(&mut self, place: &Place, page: &Page, again: bool) -> Receipt {
        self.chain.arrive(place);
        let span = place.span.clone().unwrap_or_default();
        let covered = self.chain.covered.first_missing(span.start)..span.end;
        let newly_covered = self.chain.covered.add(span);

        let nameless = match page.records - page.ids.len() as u64 {
            // Offsets may overlap, and only they can tell such records apart.
            count if self.habits.numbering == Some(Numbering::Offsets) && place.span.is_some() => {
                count.min(newly_covered)
            }
            _ if again => 0,
            count => count,
        };
        let (ids, targets) = (self.ids.add(&page.ids).to_vec(), self.targets.add(&page.targets).to_vec());
        self.evidence.id_sum = ids.iter().fold(self.evidence.id_sum, |sum, id| sum.wrapping_add(*id));
        self.evidence.nameless += nameless;
        self.evidence.distinct_pages += u64::from(!again);
        Receipt {
            traversal: self.id,
            reading: self.spent.pages,
            position: place.position,
            content: page.ids.iter().chain(&page.targets).fold(page.records, |sum, id| sum.wrapping_add(*id)),
            first_read: false,
            covered,
            ids,
            targets,
            nameless,
            vouched: SmallVec::new(),
            ended: false,
        }
    }

    fn take_evidence(&mut self, ticket: &Ticket, place: &Place, page: &Page, again: bool, brought_new: bool) {
        if self.evidence.snapshot.is_none() {
            self.size = ticket.ask.size;
        }
        let resized = !self.has_size(ticket.ask.size);
        let first_view = *self.evidence.snapshot.get_or_insert(page.snapshot);
        self.stop_if(first_view != page.snapshot, Reason::SnapshotChanged);

        let evidence = &mut self.evidence;
        evidence.resized |= resized;
        evidence.started_late |= ticket.ask.may_start_late && ticket.position == Position::First;
        let linked = evidence.distinct_pages > 1 && ticket.ask.order == evidence.link_order;
        evidence.caveats.add(Reason::Gap, ticket.ask.order != self.order && !linked);
        evidence.by_number |= matches!(ticket.position, Position::Number(_));
        evidence.served = evidence.served.max(page.records);
        // A page of size zero is empty wherever it stands.
        evidence.end_hidden |= ticket.ask.hides_end || (ticket.ask.size == Some(0) && page.records == 0);
        if !again {
            evidence.stale = if page.records > 0 && !brought_new { evidence.stale.saturating_add(1) } else { 0 };
        }
        let start = |place: &Place| place.span.as_ref().map(|span| span.start);
        if brought_new && start(place) >= evidence.last_filled.as_ref().and_then(start) {
            evidence.last_filled = Some(place.clone());
        }

        let total_changed = page.total.zip(evidence.total).is_some_and(|(now, before)| now != before);
        // Cursors' pages can overlap if their size changes or their place is unknown, and records
        // without an id would then reach the total too early.
        let may_overlap = place.span.is_none() || (evidence.resized && self.habits.numbering.is_none());
        let miscounted = may_overlap && evidence.nameless > 0 && page.ending == Ending::AtTotal;
        evidence.caveats.add(Reason::TotalMismatch, total_changed || miscounted);
        evidence.total = page.total.or(evidence.total);
    }

    /// Sets, moves or withdraws the end. Returns whether this page is the last.
    fn take_end(&mut self, place: &Place, page: &Page, again: bool) -> bool {
        let unique = self.unique();
        let reached = page.ending == Ending::AtTotal && page.total.is_some_and(|total| unique >= total);
        if page.ending != Ending::Yes && !reached {
            let same_start =
                |end: &Place| end.span.as_ref().zip(place.span.as_ref()).is_some_and(|(a, b)| a.start == b.start);
            if self.chain.end.as_ref().is_some_and(|end| end.position == place.position || same_start(end)) {
                self.chain.withdraw_end();
                // The page may now reach further than it did.
                self.chain.covered.add(place.span.clone().unwrap_or_default());
                self.heed_writes();
            }
            return false;
        }
        self.stop_if(self.evidence.end_hidden, Reason::EndHidden);
        // More records than the total refute the total, which is all the evidence there is.
        self.evidence.caveats.add(Reason::TotalMismatch, reached && page.total < Some(unique));

        let is_later = |later: &Place| {
            later.span.as_ref().zip(place.span.as_ref()).is_some_and(|(a, b)| a.start > b.start && a.start >= b.end)
        };
        let later = self.evidence.last_filled.clone().filter(is_later);
        if reached && later.is_some() {
            self.chain.end = later;
            return false;
        }
        self.stop_if(
            page.contradicts_rule || self.evidence.started_late || (later.is_some() && !again),
            Reason::RuleMismatch,
        );
        // An end that is known to follow page one is not given up for one that may not.
        if place.span.is_some() || self.chain.end.as_ref().is_none_or(|end| end.span.is_none()) {
            self.chain.end = Some(place.clone());
        }
        true
    }

    /// A guess may be wrong, so its end closes nothing, and only what is surely fruitless is a loop.
    fn judge_guess(&mut self, place: &Place, page: &Page, brought_new: bool) -> Reason {
        const EMPTY_PAGES: u8 = 3;
        let goes_on = page.ending != Ending::Yes;
        let repeats = page.continuations.first().is_some_and(|next| self.chain.loops(place, self.position_of(next)));
        self.evidence.empty = if page.records == 0 { self.evidence.empty.saturating_add(1) } else { 0 };
        self.stop_if(goes_on && repeats && !brought_new, Reason::CursorLoop);
        self.stop_if(goes_on && self.evidence.stale >= 2, Reason::NoProgress);
        self.stop_if(goes_on && self.evidence.empty > EMPTY_PAGES, Reason::EmptyPage);
        self.stopped.unwrap_or(if goes_on { Reason::MoreAvailable } else { Reason::GuessedEnd })
    }

    fn find_loop(&self, place: &Place, page: &Page) -> Option<Reason> {
        let next = page.continuations.first().map(|next| self.position_of(next));
        let numbered = self.habits.numbering.is_some() && place.span.is_some();
        // Pages that are fetched side by side can overshoot before the total is reached.
        let may_overshoot = page.ending == Ending::AtTotal && self.has_gap();
        if next.is_some_and(|next| !self.habits.stateful && self.chain.loops(place, next)) {
            Some(Reason::CursorLoop)
        } else if next.is_none() && (page.leaves_upstream || !numbered) {
            Some(if self.evidence.end_hidden { Reason::EndHidden } else { Reason::MoreWithoutCursor })
        } else if self.evidence.stale >= 2 {
            Some(Reason::NoProgress)
        } else {
            (page.records == 0 && !self.habits.empty_pages && !may_overshoot).then_some(Reason::EmptyPage)
        }
    }

    /// Records every way to go on, even from a loop: the request that takes it is owed that reason.
    fn issue(&mut self, place: &Place, page: &Page, beyond: bool, index: &mut Index, receipt: &mut Receipt) {
        let mut positions = SmallVec::<[Position; 4]>::new();
        self.evidence.link_order = self.order;
        for next in &page.continuations {
            positions.push(self.position_of(next));
            // A client may also lift the cursor out of a link and add it to its own request.
            positions.extend(Some(next.position).filter(|own| matches!(own, Position::Cursor(_))));
            if let Some(link) = &next.link {
                (self.evidence.link_size, self.evidence.link_order) = (Some(link.size), link.order);
                if link.query != self.query {
                    self.add_link(link.key, index);
                }
                link.path.iter().for_each(|path| self.add_path(path, index));
            }
        }
        let after = place.span.as_ref().filter(|span| self.habits.numbering.is_some() && !span.is_empty());
        positions.extend(after.map(|span| Position::Number(span.end)));
        positions.dedup();

        let offers_more = !beyond && page.ending != Ending::Yes;
        self.evidence.cursor = positions.first().filter(|_| offers_more).map(|next| match next {
            Position::Cursor(cursor) => *cursor,
            number => Digest::of(&(self.query, number)),
        });
        for next in positions.into_iter().filter(|next| *next != Position::First) {
            if !self.chain.mark(next).issued {
                index.add_position(next.into());
            }
            if self.chain.issue(place, next, beyond, self.habits.stateful || self.habits.is_guessed) {
                receipt.vouched.push(next);
            }
        }
    }

    /// In a link with other filters, those may be what moves the list on, so the whole link is the position.
    fn position_of(&self, next: &crate::paging::Continuation) -> Position {
        next.link
            .as_ref()
            .filter(|link| link.query != self.query)
            .map_or(next.position, |link| Index::position(next.position, link.key))
    }

    fn stop_if(&mut self, condition: bool, reason: Reason) {
        self.stopped = self.stopped.or(condition.then_some(reason));
    }

    /// Takes in a failed attempt, and returns what it says before any budget is considered.
    /// `None` is an answer that could not be read.
    pub(super) fn take_failure(&mut self, ticket: &Ticket, failure: Option<Failure>, now: Time) -> Reason {
        // A failure after the end takes nothing from the pages that came.
        let finished = self.is_finished() && (ticket.is_probe || !self.habits.stateful);
        self.release(ticket);
        self.evidence
            .caveats
            .add(Reason::LostPage, self.habits.stateful && !finished && failure != Some(Failure::Unsent));
        let mark = self.chain.mark_mut(ticket.position);
        if failure == Some(Failure::Unauthorised) {
            mark.denied = Some(ticket.credential);
            self.denied = mark.denied;
            return Reason::AuthFailed;
        }
        mark.failures = mark.failures.saturating_add(1);
        let exhausted = mark.failures > self.budget.retries;
        self.stop_if(!finished && failure == Some(Failure::Expired), Reason::CursorExpired);
        self.stop_if(!finished && exhausted, Reason::RetryBudget);
        match failure {
            None => Reason::UnreadablePage,
            Some(Failure::Expired) => Reason::CursorExpired,
            Some(Failure::Throttled { wait }) => {
                if let Some(wait) = wait.filter(|wait| !wait.is_zero()) {
                    self.paused_until = self.paused_until.max(now + wait);
                }
                self.paused_at = ticket.position.into();
                Reason::Throttled
            }
            Some(_) => Reason::UpstreamError,
        }
    }

    /// Takes out what a page added. The page stays charged.
    pub(super) fn retract(&mut self, receipt: &Receipt) {
        self.chain.covered.remove(&receipt.covered);
        for position in &receipt.vouched {
            self.chain.disavow(*position);
        }
        if receipt.first_read {
            self.chain.mark_mut(receipt.position).read = false;
        }
        if receipt.ended {
            self.chain.withdraw_end();
        }
        for id in self.ids.remove(&receipt.ids) {
            self.evidence.id_sum = self.evidence.id_sum.wrapping_sub(*id);
        }
        self.evidence.nameless = self.evidence.nameless.saturating_sub(receipt.nameless);
        self.targets.remove(&receipt.targets);
        self.evidence.caveats.add(Reason::LostPage, self.habits.stateful);
        self.latest = Reason::Gap;
        self.heed_writes();
        // The next page one has nothing to agree with.
        if !self.chain.marks.values().any(|mark| mark.read) {
            (self.evidence.snapshot, self.evidence.total) = (None, None);
        }
    }

    /// A write that came after the end counts if the walk is open again.
    fn heed_writes(&mut self) {
        self.evidence.caveats.add(Reason::ChangedByRun, *self.moved_since_end && !self.is_finished());
    }
}
