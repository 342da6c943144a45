//! One agent's work: the steps that a ledger applies, each as a whole or not at all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::account::{Account, Rights};
use super::allowance::Allowance;
use super::archive::Finished;
use super::index::Index;
use super::tracked::{TrackedMap, TrackedValue};
use super::walk::Traversal;
use super::{About, Approval, Denial, Next, Reason, Receipt, RunRemaining, Stamp, TraversalId, Write};
use crate::budget::{Lowering, RunBudget, TraversalBudget};
use crate::clock::Time;
use crate::paging::{Ask, Digest, Failure, Habits, LinkedPath, Outcome, Position};

/// Bounds the work of placing a request, however long a list is polled.
const KEPT_PER_QUERY: usize = 256;
/// This long after a traversal's time is over, a call that is still in flight has died with its proxy.
const LONGEST_CALL: Duration = Duration::from_hours(1);

#[derive(Debug, Default)]
pub(crate) struct Run {
    pub(super) account: TrackedValue<Account>,
    pub(super) rights: TrackedValue<Rights>,
    pub(super) approvals: TrackedValue<Vec<Approval>>,
    /// Writes that have left and are not answered yet, and when to give up on their end.
    pub(super) writing: TrackedValue<Vec<(Arc<Write>, Time)>>,
    pub(super) queries: TrackedMap<Digest, Query>,
    pub(super) traversals: TrackedMap<TraversalId, Box<Traversal>>,
    /// Until the store has been told.
    pub(super) forgotten: Vec<Traversal>,
    pub(super) index: Index,
    /// Traversals in the order in which they will be forgotten.
    pub(super) expiry: BTreeSet<(Time, TraversalId)>,
    pub(super) finished: Finished,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Query {
    /// Oldest first. A list that was [missed](Run::miss) has none.
    pub(super) traversals: SmallVec<[TraversalId; 2]>,
    pub(super) starts: u64,
    /// The window and page size for which the run has paid for page one.
    paid: SmallVec<[(Option<Time>, Option<u64>); 1]>,
}

/// The limits under which a step is taken.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) budget: RunBudget,
    /// How many traversals the run may keep.
    pub(crate) kept: usize,
    /// How many ids of finished traversals it keeps. `None`, for all, where replicas share it: archiving is no
    /// change that a store is told of.
    pub(crate) kept_ids: Option<usize>,
}

/// A request for a page.
#[derive(Debug)]
pub(crate) struct Wish {
    /// The id of the traversal, should the request open one.
    pub(crate) id: TraversalId,
    pub(crate) ask: Ask,
    /// On page one: the cursors that its filters would be.
    pub(crate) strays: Vec<Digest>,
    pub(crate) path: Option<LinkedPath>,
    pub(crate) habits: Habits,
    pub(crate) about: Arc<About>,
    pub(crate) budget: TraversalBudget,
    pub(crate) lowering: Lowering,
    /// Changes when the upstream's credential does.
    pub(crate) credential: u32,
}

/// A reserved page. Until it is settled it stays charged.
#[derive(Debug)]
pub(crate) struct Ticket {
    pub(crate) traversal: TraversalId,
    pub(crate) about: Arc<About>,
    /// Its number among the traversal's charged pages, from 1.
    pub(crate) page: u64,
    pub(super) ask: Ask,
    pub(super) position: Position,
    pub(super) is_probe: bool,
    pub(super) credential: u32,
    /// The window in which the run was charged the page, if it was.
    charged: Option<Time>,
}

#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) denial: Denial,
    /// The traversal that the request belongs to, if any.
    pub(crate) traversal: Option<Box<(Stamp, Arc<About>)>>,
}

#[derive(Debug)]
pub(crate) struct Settled {
    pub(crate) stamp: Stamp,
    /// Only pages that are still being written keep it from `complete`: ask for its [`Run::closing_stamp`].
    pub(crate) waits: bool,
    /// For a page: what to [`Run::confirm`] or [`Run::retract`].
    pub(crate) receipt: Option<Receipt>,
    /// The agent gets this in place of the API's answer.
    pub(crate) denial: Option<Denial>,
}

impl Run {
    /// Whether the run has a request left.
    pub(super) fn check_call(&self, terms: &Terms, now: Time) -> Result<(), Denial> {
        self.account.allowance.check(&terms.budget, false, now)
    }

    /// Charges a call that is not for a page.
    pub(crate) fn admit_call(&mut self, terms: &Terms, now: Time) -> Result<(), Denial> {
        self.check_call(terms, now)?;
        let allowance = self.account.allowance.at(&terms.budget, now);
        self.account.charge(Allowance { requests: allowance.requests + 1, ..allowance });
        Ok(())
    }

    /// Reserves a page of each list that a call reads, or none. Checking and charging are one step,
    /// so two calls cannot both take the last page. The tickets come with the number of their wish.
    pub(crate) fn admit<'w>(
        &mut self,
        wishes: impl Iterator<Item = &'w Wish>,
        charge_request: bool,
        terms: &Terms,
        now: Time,
    ) -> Result<SmallVec<[(usize, Ticket); 1]>, Refused> {
        let (mut tickets, mut ended, mut flawed) = (SmallVec::<[(usize, Ticket); 1]>::new(), None, false);
        for (number, wish) in wishes.enumerate() {
            match self.admit_one(wish, charge_request && tickets.is_empty(), terms, now) {
                Ok(ticket) => tickets.push((number, ticket)),
                // A client keeps sending the last cursor of one list while it pages through another.
                Err(refused) if refused.denial == Denial::PastTheEnd => {
                    flawed |= refused.traversal.as_ref().is_some_and(|ended| ended.0.caveats.iter().next().is_some());
                    ended = Some(refused);
                }
                Err(refused) => {
                    self.account.allowance.requests -= u64::from(charge_request && !tickets.is_empty());
                    tickets
                        .into_iter()
                        .for_each(|(_, ticket)| drop(self.settle(&ticket, &Outcome::Withdrawn, false, terms, now)));
                    return Err(refused);
                }
            }
        }
        for (_, ticket) in tickets.iter().filter(|_| tickets.len() > 1 || ended.is_some()) {
            self.traversals.entry(ticket.traversal).and_modify(|traversal| {
                traversal.has_company = true;
                // A list that has ended has no say in the verdict, so the others carry its flaw.
                traversal.evidence.caveats.add(Reason::NestedTruncated, flawed);
            });
        }
        ended.filter(|_| tickets.is_empty()).map_or(Ok(tickets), Err)
    }

    fn admit_one(&mut self, wish: &Wish, charge_request: bool, terms: &Terms, now: Time) -> Result<Ticket, Refused> {
        self.forget_expired(now);
        let (joined, position) = self.choose(wish, now).map_err(|denial| Refused { denial, traversal: None })?;
        let allowance = self.account.allowance.at(&terms.budget, now);
        // A request that is paid for needs no room.
        let room = Allowance { requests: if charge_request { allowance.requests } else { 0 }, ..allowance };
        let paid = |query: &Query| query.paid.contains(&(allowance.started, wish.ask.size));
        let charged = position != Position::First || !self.queries.get(&wish.ask.query).is_some_and(paid);
        let (paused_until, denied) = self.holds(wish, position, now);
        let check = |traversal: &mut Traversal| {
            traversal.paused_until = traversal.paused_until.max(paused_until);
            traversal.check(wish, position, now)?;
            if denied {
                return Err(Denial::AuthFailed);
            }
            room.check(&terms.budget, charged, now).inspect_err(|_| traversal.latest = Reason::RunBudget)?;
            let wait = traversal.paused_until.since(now);
            if wait.is_zero() { Ok(()) } else { Err(Denial::Paused { wait }) }
        };

        let traversal = if let Some(traversal) = joined.and_then(|id| self.traversals.get_mut(&id)) {
            check(traversal).map_err(|denial| Refused {
                denial,
                traversal: Some(Box::new((traversal.stamp(denial.reason(), now), Arc::clone(&traversal.about)))),
            })?;
            traversal
        } else {
            let mut complete = self.of_query(wish.ask.query).rev().filter(|earlier| earlier.is_complete());
            let baseline = complete.next().and_then(|earlier| Some((earlier.id, earlier.census()?)));
            drop(complete);
            let mut traversal = Box::new(Traversal::open(wish, self.account.opened, baseline, now));
            check(&mut traversal).map_err(|denial| Refused { denial, traversal: None })?;
            self.make_room(wish, terms, now);
            self.account.opened += 1;
            let query = self.queries.entry(wish.ask.query).or_default();
            query.starts += 1;
            query.traversals.push(wish.id);
            self.traversals.entry(wish.id).insert_entry(traversal).into_mut()
        };

        self.account.charge(Allowance {
            requests: allowance.requests + u64::from(charge_request),
            pages: allowance.pages + u64::from(charged),
            ..allowance
        });
        wish.path.iter().for_each(|path| traversal.add_path(path, &mut self.index));
        let is_moved = self.writing.iter().any(|(write, until)| now < *until && write.may_move()(traversal));
        traversal.evidence.caveats.add(Reason::ChangedByRun, is_moved && !traversal.is_finished());
        let is_probe = traversal.is_probe(position);
        traversal.probed |= is_probe;
        traversal.continued |= position != Position::First;
        traversal.spent.calls += 1;
        traversal.spent.reserved += 1;
        traversal.chain.mark_mut(position).in_flight += 1;
        Self::touch(&mut self.expiry, traversal, terms, now);
        Ok(Ticket {
            traversal: traversal.id,
            about: Arc::clone(&traversal.about),
            page: traversal.spent.pages + traversal.spent.reserved,
            ask: wish.ask,
            position,
            is_probe,
            credential: wish.credential,
            charged: allowance.started.filter(|_| charged),
        })
    }

    /// Ends a reservation with what came of its call. `resent` says that the call was made twice.
    /// `None` if it was no list after all, or [is not reserved](Self::is_reserved).
    pub(crate) fn settle(
        &mut self,
        ticket: &Ticket,
        outcome: &Outcome,
        resent: bool,
        terms: &Terms,
        now: Time,
    ) -> Option<Settled> {
        self.is_reserved(ticket).then_some(())?;
        self.charge_run(ticket, outcome);
        self.check_baseline(ticket.traversal);
        let traversal = self.traversals.get_mut(&ticket.traversal)?;
        traversal.spent.calls += u64::from(resent);
        traversal.spent.pages += u64::from(matches!(outcome, Outcome::Page(_) | Outcome::Unreadable));
        let rejected = matches!(outcome, Outcome::Failed(Failure::Rejected));
        let is_list = !matches!(outcome, Outcome::NotAList);
        let is_void = rejected || matches!(outcome, Outcome::NotAPage | Outcome::NotAList | Outcome::Withdrawn);
        let (reason, receipt) = match outcome {
            Outcome::Page(page) => {
                traversal.spent.records += page.records;
                traversal.denied = None;
                let (reason, receipt) = traversal.take_page(ticket, page, &mut self.index);
                traversal.start_sending(&receipt, now);
                (reason, Some(receipt))
            }
            Outcome::Failed(failure) => (traversal.take_failure(ticket, Some(*failure), now), None),
            Outcome::Unreadable => (traversal.take_failure(ticket, None, now), None),
            Outcome::NotAPage | Outcome::NotAList => {
                traversal.release(ticket);
                traversal.evidence.caveats.add(Reason::LostPage, traversal.habits.stateful && !ticket.is_probe);
                (Reason::NotAPage, None)
            }
            Outcome::Withdrawn => {
                traversal.release(ticket);
                traversal.spent.calls -= 1;
                (Reason::Unavailable, None)
            }
        };
        traversal.probed &= !ticket.is_probe || receipt.is_some();

        // An answer that invites another call says instead what would refuse that call.
        let invites = !rejected && (reason.next() != Next::Stop || reason == Reason::CaughtUp);
        let wait = traversal.paused_until.since(now);
        let outlasted =
            reason == Reason::Throttled && !wait.is_zero() && traversal.paused_until >= traversal.deadline();
        let denial = outlasted.then_some(Denial::PauseTooLong { wait });
        let needs_page = receipt.is_some() || ticket.charged.is_some();
        let obstacle = (denial.or(traversal.spent_budget(0, now)))
            .or(traversal.barred(ticket.position, ticket.credential))
            .or(self.account.allowance.check(&terms.budget, needs_page, now).err());
        let ended = traversal.stopped.filter(|reason| *reason != Reason::RetryBudget);
        let reason = ended.or(obstacle.map(Denial::reason)).filter(|_| invites).unwrap_or(reason);

        traversal.conclude(reason, now);
        Self::touch(&mut self.expiry, traversal, terms, now);
        let waits = reason == Reason::EndReached
            && receipt.as_ref().is_some_and(|receipt| traversal.sending_besides(receipt).next().is_some());
        let stamp = traversal.stamp(if waits { Reason::Gap } else { reason }, now);
        let mut stamp = if rejected { Stamp { next: Next::Stop, ..stamp } } else { stamp };
        if is_void && !traversal.continued && traversal.spent.pages + traversal.spent.reserved == 0 {
            self.queries.entry(traversal.query).and_modify(|query| query.starts -= 1);
            self.remove(ticket.traversal);
            stamp.standing.kept_until = now;
        }
        is_list.then(|| Settled { stamp, waits, receipt, denial: denial.filter(|_| reason == Reason::Deadline) })
    }

    /// Ends a reservation whose agent has hung up. The page stays charged, and is missing.
    pub(crate) fn abandon(&mut self, ticket: &Ticket) {
        if self.is_reserved(ticket)
            && let Some(traversal) = self.traversals.get_mut(&ticket.traversal)
        {
            traversal.release(ticket);
            traversal.spent.pages += 1;
            traversal.probed &= !ticket.is_probe;
            traversal.evidence.caveats.add(Reason::LostPage, traversal.habits.stateful && !ticket.is_probe);
            traversal.latest = Reason::Gap;
        }
    }

    /// A store that has failed over can have lost a reservation.
    pub(crate) fn is_reserved(&self, ticket: &Ticket) -> bool {
        self.traversals.get(&ticket.traversal).is_some_and(|own| own.chain.mark(ticket.position).in_flight > 0)
    }

    /// Ends a traversal at the agent's word. One that has ended already keeps its verdict.
    pub(crate) fn stop(&mut self, id: TraversalId, finding: Option<String>, now: Time) {
        if let Some(traversal) = self.traversals.get_mut(&id) {
            let over = traversal.is_finished() || traversal.spent_budget(0, now).is_some();
            traversal.stopped = traversal.stopped.or((!over).then_some(Reason::StoppedByAgent));
            traversal.finding = finding.map(Box::from).or(traversal.finding.take());
        }
    }

    /// Takes a tool's word that it held back some of what it received.
    pub(crate) fn cut(&mut self, id: TraversalId) {
        if let Some(traversal) = self.traversals.get_mut(&id) {
            traversal.evidence.caveats.add(Reason::ResultCut, true);
        }
    }

    pub(crate) fn remaining(&self, terms: &Terms, now: Time) -> RunRemaining {
        self.account.allowance.remaining(&terms.budget, now)
    }

    /// The rule for a path that no route matches, if a page of this run has linked to it.
    pub(crate) fn linked_path(&self, path: impl FnOnce() -> Digest) -> Option<LinkedPath> {
        self.index.linked_path(path)
    }

    pub(crate) fn was_issued(&self, cursor: Digest) -> bool {
        self.index.has_cursor(cursor)
    }

    /// Whether a page gave this run a link whose path or filters are not its own.
    pub(crate) fn was_linked(&self, link: Digest) -> bool {
        !self.index.holders(link).is_empty()
    }

    /// `None` if there is no such traversal; else what has ended it that a grant cannot undo.
    pub(crate) fn obstacle_to_grant(&self, id: TraversalId) -> Option<Option<Reason>> {
        self.traversals.get(&id).map(|traversal| traversal.stopped.filter(|reason| *reason != Reason::RetryBudget))
    }

    pub(crate) fn grant(&mut self, id: TraversalId, pages: u64, records: u64, terms: &Terms, now: Time) {
        let can_help = self.obstacle_to_grant(id) == Some(None);
        if let Some(traversal) = self.traversals.get_mut(&id).filter(|_| can_help) {
            traversal.grant(pages, records, now);
            Self::touch(&mut self.expiry, traversal, terms, now);
        }
    }

    /// How many traversals are kept.
    pub(crate) fn kept(&self) -> usize {
        self.traversals.len()
    }

    pub(crate) fn forget_expired(&mut self, now: Time) {
        while let Some(id) = self.first_idle(|until| until <= now, now) {
            self.forget(id);
        }
    }

    pub(super) fn forget_all(&mut self) {
        while let Some((_, id)) = self.expiry.pop_first() {
            self.forget(id);
        }
    }

    /// Oldest first.
    pub(super) fn of_query(&self, query: Digest) -> impl DoubleEndedIterator<Item = &Traversal> {
        let ids = self.queries.get(&query).map_or(&[][..], |query| &query.traversals);
        ids.iter().filter_map(|id| self.traversals.get(id)).map(|traversal| &**traversal)
    }

    /// Charges the records, or gives the page back if none came or page one was paid for meanwhile.
    fn charge_run(&mut self, ticket: &Ticket, outcome: &Outcome) {
        if ticket.charged.is_none() {
            return;
        }
        let mut allowance = self.account.allowance;
        let mut refund = !matches!(outcome, Outcome::Page(_) | Outcome::Unreadable);
        if let Outcome::Page(page) = outcome {
            if let Some(query) = self.queries.get_mut(&ticket.ask.query).filter(|_| ticket.position == Position::First)
            {
                let payment = (ticket.charged, ticket.ask.size);
                refund = query.paid.contains(&payment);
                query.paid.retain(|paid| paid.0 == allowance.started && *paid != payment);
                query.paid.push(payment);
            }
            allowance.records += if refund { 0 } else { page.records };
        }
        allowance.pages = allowance.pages.saturating_sub(u64::from(refund && ticket.charged == allowance.started));
        self.account.charge(allowance);
    }

    /// A scan whose verdict was withdrawn confirms nothing.
    fn check_baseline(&mut self, id: TraversalId) {
        let earlier = self.traversals.get(&id).and_then(|traversal| self.traversals.get(&traversal.baseline?.0));
        if earlier.is_some_and(|earlier| !earlier.is_complete()) {
            self.traversals.entry(id).and_modify(|traversal| traversal.baseline = None);
        }
    }

    /// Keeps a traversal for a window after its last call, and while it may still go on.
    fn touch(expiry: &mut BTreeSet<(Time, TraversalId)>, traversal: &mut Traversal, terms: &Terms, now: Time) {
        let (before, until) = (traversal.kept_until, (now + terms.budget.window).max(traversal.deadline()));
        (traversal.last_call, traversal.kept_until) = (now, until);
        if until != before {
            expiry.remove(&(before, traversal.id));
            expiry.insert((until, traversal.id));
        }
    }

    fn make_room(&mut self, wish: &Wish, terms: &Terms, now: Time) {
        if self.queries.get(&wish.ask.query).is_some_and(|query| query.traversals.len() >= KEPT_PER_QUERY) {
            let reported = self.reported(wish.ask.query).map(|traversal| traversal.id);
            let worth = |t: &&Traversal| {
                (
                    t.dead_end.is_some() || Some(t.id) == reported || t.continued && t.is_open(wish.credential, now),
                    t.last_call,
                )
            };
            let idle = self.of_query(wish.ask.query).filter(|traversal| traversal.spent.reserved == 0);
            if let Some(id) = idle.min_by_key(worth).map(|traversal| traversal.id) {
                self.forget(id);
            }
        }
        while let Some(id) = self.first_idle(|_| self.kept() >= terms.kept, now) {
            self.forget(id);
        }
    }

    /// The next traversal to be forgotten. One with a call in flight never is.
    fn first_idle(&self, due: impl Fn(Time) -> bool, now: Time) -> Option<TraversalId> {
        let mut ids = self.expiry.iter().take_while(|(until, _)| due(*until)).map(|(_, id)| *id);
        ids.find(|id| {
            self.traversals.get(id).is_some_and(|own| own.spent.reserved == 0 || own.kept_until + LONGEST_CALL <= now)
        })
    }

    fn forget(&mut self, id: TraversalId) {
        let Some(traversal) = self.traversals.get(&id) else { return };
        let (query, fell_short) = (traversal.query, traversal.fell_short());
        self.remove(id);
        if fell_short && !self.queries.contains_key(&query) {
            self.account.forgotten_incomplete += 1;
        }
    }

    fn remove(&mut self, id: TraversalId) {
        let Some(traversal) = self.traversals.remove(&id) else { return };
        self.expiry.remove(&(traversal.kept_until, id));
        self.index.remove(&traversal);
        if let Some(query) = self.queries.get_mut(&traversal.query) {
            query.traversals.retain(|other| *other != id);
            if query.traversals.is_empty() {
                self.queries.remove(&traversal.query);
            }
        }
        self.forgotten.push(*traversal);
    }
}
