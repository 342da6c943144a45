//! The promises, held against random collections, faults and clients.
//!
//! The oracle is the model's own record of what it served and what arrived. It shares no logic with
//! the rules.

mod api;
mod replicas;
#[cfg(test)]
mod tests;
mod unruly;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use api::{Api, Signal};
use replicas::Replicas;
pub(crate) use unruly::check;

use super::*;
use crate::budget::{Lowering, TraversalBudget};
use crate::clock::Time;
use crate::paging::{Ask, Digest, Failure, Habits, Intent, Outcome, Position, Scope};

/// A run, an API, and what really passed between them.
struct World {
    run: Replicas,
    api: Api,
    budget: TraversalBudget,
    terms: Terms,
    now: Time,
    requests: u64,
    /// Pages after the first that the API served, and all that it served for each traversal.
    later_pages: u64,
    served: BTreeMap<TraversalId, (u64, u64)>,
    /// The pages and records that an operator has added to each traversal's budget.
    granted: BTreeMap<TraversalId, (u64, u64)>,
    /// The records of each page that has reached the client, by the number of its request.
    arrived: BTreeMap<u64, (TraversalId, Range<u64>)>,
}

/// A call that the API has not yet answered.
struct Flight {
    number: u64,
    ticket: Ticket,
    position: Position,
    size: u64,
}

/// A page as its client sees it.
struct Landed {
    number: u64,
    records: Range<u64>,
    stamp: Stamp,
    receipt: Receipt,
    next: Position,
    is_last: bool,
}

impl World {
    fn new(api: Api, budget: TraversalBudget, terms: Terms) -> Self {
        let (served, granted, arrived) = Default::default();
        Self {
            run: Replicas::default(),
            api,
            budget,
            terms,
            now: Time::default(),
            requests: 0,
            later_pages: 0,
            served,
            granted,
            arrived,
        }
    }

    fn send(&mut self, position: Position, size: u64) -> Result<Flight, Denial> {
        let ask =
            Ask { query: Digest::default(), position, size: Some(size), link: Digest::of(&position), ..Ask::default() };
        let wish = wish(TraversalId(self.requests), ask, self.api.habits(), self.budget);
        let (_, ticket) = self
            .run
            .step(|run| run.admit([&wish].into_iter(), true, &self.terms, self.now))
            .map_err(|refused| refused.denial)?
            .remove(0);
        self.requests += 1;
        assert!(self.requests <= self.terms.budget.requests, "the run's requests were overspent");
        let (_, records) = self.served.get(&ticket.traversal).copied().unwrap_or_default();
        let (_, granted) = self.granted.get(&ticket.traversal).copied().unwrap_or_default();
        assert!(records < self.budget.records + granted, "a call was let through with the records spent");
        Ok(Flight { number: self.requests, ticket, position, size })
    }

    fn serve(&mut self, flight: &Flight) -> (crate::paging::Page, Range<u64>, Position) {
        let served = self.served.entry(flight.ticket.traversal).or_default();
        served.0 += 1;
        self.later_pages += u64::from(flight.position != Position::First);
        let (granted, _) = self.granted.get(&flight.ticket.traversal).copied().unwrap_or_default();
        assert!(served.0 <= self.budget.pages + granted, "the traversal's pages were overspent");
        assert!(self.later_pages <= self.terms.budget.pages, "the run's pages were overspent");
        self.api.serve(flight.position, flight.size)
    }

    fn land(&mut self, flight: Flight) -> Landed {
        let (page, records, next) = self.serve(&flight);
        let is_last =
            if self.api.signal == Signal::EmptyPage { records.is_empty() } else { records.end == self.api.records };
        self.served.entry(flight.ticket.traversal).or_default().1 += page.records;
        // Whoever reads this page's verdict has this page.
        self.arrived.insert(flight.number, (flight.ticket.traversal, records.clone()));
        let Settled { stamp, receipt, .. } = self.settle(flight.ticket, Outcome::Page(page));
        self.arrived.remove(&flight.number);
        Landed { number: flight.number, records, stamp, receipt: receipt.unwrap(), next, is_last }
    }

    fn deliver(&mut self, page: Landed) -> Landed {
        self.arrived.insert(page.number, (page.stamp.traversal, page.records.clone()));
        if let Some(Some(stamp)) = self.run.look().closing_stamp(&page.receipt, self.now) {
            self.check(stamp.traversal, stamp.completion);
        }
        self.run.step(|run| run.confirm(&page.receipt, &self.terms, self.now));
        page
    }

    fn receive(&mut self, flight: Flight) -> Landed {
        let page = self.land(flight);
        self.deliver(page)
    }

    fn fail(&mut self, flight: Flight, outcome: Outcome) {
        // Even a call that failed may have moved a position that the server holds.
        if matches!(outcome, Outcome::Unreadable) {
            self.serve(&flight);
        } else if matches!(outcome, Outcome::Failed(Failure::Server) | Outcome::NotAPage) {
            self.api.serve(flight.position, flight.size);
        }
        assert_ne!(self.settle(flight.ticket, outcome).stamp.completion, Completion::Complete);
    }

    fn settle(&mut self, ticket: Ticket, outcome: Outcome) -> Settled {
        let settled = self.run.step(|run| run.settle(&ticket, &outcome, false, &self.terms, self.now)).unwrap();
        self.check(settled.stamp.traversal, settled.stamp.completion);
        settled
    }

    fn grant(&mut self, id: TraversalId, pages: u64, records: u64) {
        self.run.step(|run| run.grant(id, pages, records, &self.terms, self.now));
        let granted = self.granted.entry(id).or_default();
        *granted = (granted.0 + pages, granted.1 + records);
    }

    /// Asks the gate for a write to one record.
    fn write(&mut self, record: u64) {
        let intents = vec![Intent { binding: Digest::default(), targets: Some(vec![record]) }];
        let write = Write { request: RequestId(0), upstream: Arc::default(), scope: Scope::default(), intents };
        if let Ok(permit) = self.run.step(|run| run.permit(&write, &Gate::Discovery, &self.terms, self.now)) {
            assert!(record < self.api.records, "a write was permitted to a record that no page had");
            self.check(permit.basis.unwrap().traversal, Completion::Complete);
        }
    }

    fn check(&self, traversal: TraversalId, completion: Completion) {
        let own = self.arrived.values().filter(|(owner, _)| *owner == traversal);
        let seen: BTreeSet<_> = own.flat_map(|(_, records)| records.clone()).collect();
        assert!(
            completion != Completion::Complete || seen.len() as u64 == self.api.records,
            "false complete, with {seen:?}"
        );
    }

    fn check_reports(&self) {
        for report in self.served.keys().filter_map(|id| self.run.look().report(*id, self.now)) {
            self.check(report.traversal, report.completion);
        }
    }
}

fn wish(id: TraversalId, ask: Ask, habits: Habits, budget: TraversalBudget) -> Wish {
    let about = Arc::new(About { bindings: vec![Digest::default()], ..About::default() });
    Wish {
        id,
        ask,
        habits,
        about,
        budget,
        lowering: Lowering::default(),
        strays: Vec::new(),
        path: None,
        credential: 0,
    }
}

fn take<T>(from: &mut Vec<T>, which: usize) -> Option<T> {
    (!from.is_empty()).then(|| from.remove(which % from.len()))
}
