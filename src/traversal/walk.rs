//! One traversal: its counts, what it may still spend, and where it stands.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::chain::{Chain, Place};
use super::delivery::Sending;
use super::index::Lead;
use super::spot::Spot;
use super::tracked::{TrackedMap, TrackedSet, TrackedValue};
use super::verdict::{Remaining, Seen};
use super::{Caveats, Denial, Reason, Stamp, Ticket, TraversalId, View, Wish};
use crate::budget::TraversalBudget;
use crate::clock::Time;
use crate::paging::{Digest, Habits, LinkedPath, Numbering, Position, Scope};

/// The parts that grow with the walk are stored as entries of their own.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Traversal {
    pub(super) id: TraversalId,
    /// Its place in the order in which the run opened them.
    pub(super) serial: u64,
    pub(super) query: Digest,
    pub(super) about: Arc<About>,
    pub(super) habits: Habits,
    pub(super) budget: TraversalBudget,
    /// The budget before any request lowered it.
    pub(super) allowed: TraversalBudget,
    pub(super) started: Time,
    pub(super) last_call: Time,
    pub(super) kept_until: Time,
    pub(super) spent: Spent,
    pub(super) evidence: Evidence,
    pub(super) chain: Chain,
    pub(super) sending: Vec<Sending>,
    #[serde(skip)]
    pub(super) leads: TrackedMap<Lead, Option<LinkedPath>, 0>,
    #[serde(skip)]
    pub(super) ids: TrackedSet,
    /// The page size of its first page.
    pub(super) size: Option<u64>,
    /// The order of repeated filters on the page that opened it.
    pub(super) order: Option<Digest>,
    /// A request has asked for more than page one.
    pub(super) continued: bool,
    /// The one request past the end has been let through.
    pub(super) probed: bool,
    /// It was read in one call with another list, so its last cursor may come for as long as that one goes on.
    #[serde(skip)]
    pub(super) has_company: bool,
    /// The run has written to the list since the walk finished.
    #[serde(skip)]
    pub(super) moved_since_end: TrackedValue<bool>,
    /// The API's `Retry-After`. It is never just the present, which is the future to a replica whose clock is behind.
    pub(super) paused_until: Time,
    pub(super) paused_at: Spot,
    /// The version of the credential that the API turned away, until a page comes.
    pub(super) denied: Option<u32>,
    /// What ended it for good. Budgets of pages, records and time show in the counts instead.
    pub(super) stopped: Option<Reason>,
    /// When a loop, or a budget that no request lowered, stopped it past page one.
    pub(super) dead_end: Option<Time>,
    /// What its latest call came to.
    pub(super) latest: Reason,
    pub(super) finding: Option<Box<str>>,
    /// The names by which an action could mean its records.
    #[serde(skip)]
    pub(super) targets: TrackedSet,
    /// The first of the writes that it was the basis of, and how many there were.
    pub(super) actions: Vec<String>,
    pub(super) action_count: u32,
    /// The ids of the latest complete scan of the query at the time that this one began.
    pub(super) baseline: Option<(TraversalId, Census)>,
}

// The allocator's next size is 1,024 bytes, and `docs/operating.md` has figures for this one.
const _: () = assert!(size_of::<Traversal>() <= 896);

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Spent {
    pub(super) pages: u64,
    /// Pages reserved for calls in flight.
    pub(super) reserved: u64,
    pub(super) records: u64,
    pub(super) calls: u64,
}

/// What the pages have shown so far.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Evidence {
    /// Those caveats that never clear.
    pub(super) caveats: Caveats,
    /// Pages read, each counted once.
    pub(super) distinct_pages: u64,
    /// Records without an id, each counted once.
    pub(super) nameless: u64,
    /// The wrapping sum of the id fingerprints.
    pub(super) id_sum: u64,
    /// Pages in a row that held records and nothing new.
    pub(super) stale: u8,
    /// The most records that the API has served on a page.
    pub(super) served: u64,
    /// The page size that the latest next link named.
    pub(super) link_size: Option<Option<u64>>,
    pub(super) link_order: Option<Digest>,
    pub(super) resized: bool,
    /// Page one may have been a later page.
    pub(super) started_late: bool,
    /// A page after the first was asked for by number.
    pub(super) by_number: bool,
    pub(super) end_hidden: bool,
    pub(super) total: Option<u64>,
    pub(super) cap: Option<u64>,
    /// Empty pages in a row.
    pub(super) empty: u8,
    /// The first page's `snapshot`, once there has been a page.
    pub(super) snapshot: Option<Option<Digest>>,
    /// The furthest page that brought a new record.
    pub(super) last_filled: Option<Place>,
    pub(super) cursor: Option<Digest>,
}

/// The ids of a scan in brief: equal for equal sets, in any order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Census {
    count: usize,
    sum: u64,
}

/// What a report says of a traversal besides its counts.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct About {
    pub(crate) upstream: Arc<str>,
    #[serde(with = "crate::paging::StoredScope")]
    pub(crate) scope: Scope,
    /// What marks the end of the list, in words.
    pub(crate) end_signal: Arc<str>,
    /// Ties the list to the writes that act on it.
    pub(crate) bindings: Vec<Digest>,
}

impl Traversal {
    pub(super) fn open(wish: &Wish, serial: u64, baseline: Option<(TraversalId, Census)>, now: Time) -> Self {
        Self {
            id: wish.id,
            serial,
            query: wish.ask.query,
            about: Arc::clone(&wish.about),
            habits: wish.habits,
            budget: wish.budget,
            allowed: wish.budget,
            started: now,
            last_call: now,
            kept_until: now,
            spent: Spent::default(),
            evidence: Evidence::default(),
            chain: Chain::default(),
            sending: Vec::new(),
            leads: TrackedMap::default(),
            ids: TrackedSet::default(),
            size: wish.ask.size,
            continued: false,
            probed: false,
            has_company: false,
            moved_since_end: TrackedValue::default(),
            paused_until: Time::default(),
            paused_at: Spot::FIRST,
            order: wish.ask.order,
            denied: None,
            stopped: None,
            dead_end: None,
            latest: Reason::MoreAvailable,
            finding: None,
            targets: TrackedSet::default(),
            actions: Vec::new(),
            action_count: 0,
            baseline,
        }
    }

    pub(super) fn deadline(&self) -> Time {
        self.started + self.budget.deadline
    }

    pub(super) fn is_open(&self, credential: u32, now: Time) -> bool {
        self.stopped.is_none()
            && self.denied != Some(credential)
            && self.spent_budget(0, now).is_none()
            && !self.is_finished()
    }

    /// Whether it has reached its end with no gap.
    pub(super) fn is_finished(&self) -> bool {
        self.chain.end.is_some() && !self.has_gap()
    }

    pub(super) fn has_gap(&self) -> bool {
        let renumbered =
            self.evidence.resized && self.evidence.by_number && self.habits.numbering == Some(Numbering::Pages);
        // Where the server holds the position, a call in flight may hold any page of the list.
        let outstanding = self.habits.stateful && self.chain.end.is_some() && self.spent.reserved > 0 && !self.probed;
        renumbered || outstanding || self.chain.has_gap()
    }

    /// Whether a page at this size continues the numbering.
    pub(super) fn has_size(&self, size: Option<u64>) -> bool {
        size == self.size || Some(size) == self.evidence.link_size
    }

    /// The budget that leaves no room for a page after `reserved` others.
    pub(super) fn spent_budget(&self, reserved: u64, now: Time) -> Option<Denial> {
        let (pages, records) = (self.spent.pages + reserved, self.spent.records);
        if pages >= self.budget.pages {
            Some(Denial::PagesSpent { pages, limit: self.budget.pages, records })
        } else if records >= self.budget.records {
            Some(Denial::RecordsSpent { records, limit: self.budget.records })
        } else {
            (now >= self.deadline()).then_some(Denial::Deadline { allowed: self.budget.deadline })
        }
    }

    /// Why `position` may not be tried again, if its failures bar it.
    pub(super) fn barred(&self, position: Position, credential: u32) -> Option<Denial> {
        let mark = self.chain.mark(position);
        let attempts = u64::from(self.budget.retries) + 1;
        let spent = mark.failures > self.budget.retries || self.stopped == Some(Reason::RetryBudget);
        (mark.denied == Some(credential))
            .then_some(Denial::AuthFailed)
            .or(spent.then_some(Denial::RetriesSpent { attempts }))
    }

    /// Applies the request's own ceilings, and decides whether it may have a page at `position`.
    pub(super) fn check(&mut self, wish: &Wish, position: Position, now: Time) -> Result<(), Denial> {
        let budget = self.budget.lowered(wish.lowering);
        let limit = wish.habits.max_size.unwrap_or(u64::MAX).min(budget.records);
        if wish.ask.size.is_some_and(|size| size > limit) {
            return Err(Denial::PageSize { limit });
        }
        self.budget = budget;

        if let Some(reason) = self.stopped.filter(|reason| *reason != Reason::RetryBudget) {
            return Err(Denial::Stopped(reason));
        }
        let spent = self.spent_budget(self.spent.reserved, now);
        let is_probe = self.is_probe(position);
        if is_probe && (self.probed || spent.is_some()) {
            return Err(Denial::PastTheEnd);
        }
        // Once a page has failed, calls in flight for it hold its retries.
        let mark = self.chain.mark(position);
        let attempts = u64::from(mark.failures) + u64::from(mark.in_flight);
        let held = (mark.failures > 0 && attempts > u64::from(self.budget.retries))
            .then_some(Denial::RetriesSpent { attempts });
        let barred = self.barred(position, wish.credential).or(held).filter(|_| now < self.deadline());
        let wait = self.paused_until.since(now);
        let outlasted =
            (!wait.is_zero() && self.paused_until >= self.deadline()).then_some(Denial::PauseTooLong { wait });
        let jump = || self.jump(wish, position).filter(|_| !is_probe);
        let denial =
            barred.filter(|denial| *denial == Denial::AuthFailed).or(spent).or(outlasted).or(barred).or_else(jump);
        denial.map_or(Ok(()), Err)
    }

    pub(super) fn is_probe(&self, position: Position) -> bool {
        self.chain.is_past_end(position) && self.is_finished()
    }

    /// Refuses a number that a walk in order could not reach within the budget.
    fn jump(&self, wish: &Wish, position: Position) -> Option<Denial> {
        let Position::Number(number) = position else { return None };
        let by_page = self.habits.numbering == Some(Numbering::Pages);
        let same_size = self.has_size(wish.ask.size);
        if self.chain.mark(position).issued
            && self.chain.covered.first_missing(0) >= number
            && (same_size || !by_page)
            && !self.has_gap()
        {
            return None;
        }
        let served = Some(self.evidence.served).filter(|served| *served > 0);
        let size = if same_size { served.or(wish.ask.size) } else { wish.ask.size.or(served) };
        let start = if by_page { number.saturating_mul(size.unwrap_or(0)) } else { number };
        if by_page && number >= self.budget.pages {
            Some(Denial::BeyondPages { limit: self.budget.pages })
        } else {
            (start >= self.budget.records).then_some(Denial::BeyondRecords { limit: self.budget.records })
        }
    }

    /// Adds to the budget, restarts the deadline, and forgives the failures so far.
    pub(super) fn grant(&mut self, pages: u64, records: u64, now: Time) {
        for budget in [&mut self.budget, &mut self.allowed] {
            (budget.pages, budget.records) =
                (budget.pages.saturating_add(pages), budget.records.saturating_add(records));
        }
        self.budget.deadline = now.since(self.started) + self.allowed.deadline;
        self.chain.forgive();
        (self.stopped, self.dead_end, self.latest) = (None, None, Reason::MoreAvailable);
    }

    /// Ends a reservation.
    pub(super) fn release(&mut self, ticket: &Ticket) {
        self.spent.reserved -= 1;
        self.chain.mark_mut(ticket.position).in_flight -= 1;
    }

    /// Notes what a call came to.
    pub(super) fn conclude(&mut self, reason: Reason, now: Time) {
        self.latest = reason;
        let is_dead_end = match reason {
            Reason::PageBudget => self.budget.pages == self.allowed.pages,
            Reason::RecordBudget => self.budget.records == self.allowed.records,
            Reason::Deadline => self.budget.deadline >= self.allowed.deadline,
            _ => reason.is_loop() || reason == Reason::RetryBudget,
        };
        if is_dead_end && self.continued && !self.is_finished() {
            self.dead_end.get_or_insert(now);
        }
    }

    pub(super) fn unique(&self) -> u64 {
        self.ids.len() as u64 + self.evidence.nameless
    }

    fn caveats(&self) -> Caveats {
        let mut caveats = self.evidence.caveats;
        // A guess does not know how one page follows from another.
        caveats.add(Reason::Gap, self.has_gap() && !self.habits.is_guessed);
        caveats.add(
            Reason::UpstreamTruncated,
            self.evidence.cap.is_some_and(|cap| self.unique() >= cap) && self.evidence.total != Some(self.unique()),
        );
        caveats.add(
            Reason::TotalMismatch,
            self.chain.end.is_some() && self.evidence.total.is_some_and(|total| total > self.unique()),
        );
        caveats
    }

    /// The verdict of a traversal that has seen its end. This is the only source of `complete`.
    pub(super) fn at_end(&self) -> Option<Reason> {
        self.chain.end.as_ref()?;
        let unconfirmed = (!self.habits.is_confirmed).then_some(Reason::GuessedEnd);
        self.stopped.or(self.caveats().iter().next()).or(unconfirmed).or(Some(Reason::EndReached))
    }

    /// Where the traversal as a whole stands, whatever its latest response said.
    pub(super) fn standing(&self, now: Time) -> Reason {
        let spent = self.spent_budget(0, now).map(Denial::reason);
        // A walk that was left at a failure has that for its reason, however long ago it was.
        let spent = spent.filter(|reason| *reason != Reason::Deadline || self.latest == Reason::MoreAvailable);
        match self.stopped.or(self.at_end()).or(spent).unwrap_or(self.latest) {
            Reason::EndReached if !self.is_delivered() => Reason::Gap,
            reason => reason,
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.at_end() == Some(Reason::EndReached)
    }

    pub(super) fn fell_short(&self) -> bool {
        !(self.is_complete() && self.is_delivered())
    }

    /// Its ids, if every record has one.
    pub(super) fn census(&self) -> Option<Census> {
        (self.habits.has_ids && self.evidence.nameless == 0)
            .then_some(Census { count: self.ids.len(), sum: self.evidence.id_sum })
    }

    /// Whether it found the same ids as the complete scan before it, if the two can be compared.
    pub(super) fn agrees_with_baseline(&self) -> Option<bool> {
        Some(self.baseline?.1 == self.census()?)
    }

    pub(super) fn view(&self) -> View {
        let one_page = self.chain.end.as_ref().is_some_and(|end| end.position == Spot::FIRST);
        if one_page || self.evidence.snapshot.flatten().is_some() {
            View::Snapshot
        } else if self.agrees_with_baseline() == Some(true) {
            View::Confirmed
        } else if self.evidence.by_number || !self.habits.has_cursors {
            View::Offset
        } else {
            View::Cursor
        }
    }

    /// Where only a page that is still being written makes `reason` a gap, that gap is a caveat too.
    pub(super) fn caveats_beside(&self, reason: Reason) -> Caveats {
        let mut caveats = self.caveats();
        caveats.add(Reason::Gap, reason == Reason::Gap && self.is_complete());
        caveats
    }

    pub(super) fn stamp(&self, reason: Reason, now: Time) -> Stamp {
        let Spent { pages, reserved, records, calls } = self.spent;
        let seen = Seen { pages, records, unique: self.habits.has_ids.then(|| self.unique()), calls };
        Stamp {
            traversal: self.id,
            completion: reason.completion(),
            reason,
            next: reason.next(),
            seen,
            remaining: Remaining {
                pages: self.budget.pages.saturating_sub(pages + reserved),
                records: self.budget.records.saturating_sub(records),
                time: self.deadline().since(now),
            },
            cursor: self.evidence.cursor.filter(|_| reason != Reason::EndReached),
            caveats: self.caveats_beside(reason),
            view: (reason == Reason::EndReached).then(|| self.view()),
            standing: self.sum_up(seen, now),
        }
    }
}
