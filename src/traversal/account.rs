//! What a run has spent, and whether it may call at all. This much outlasts a crash.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::{Run, Terms};
use crate::budget::Span;
use crate::clock::Time;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Account {
    pub(super) allowance: Allowance,
    /// How often the allowance has changed.
    pub(super) step: u64,
    /// How many traversals the run has opened.
    pub(super) opened: u64,
    /// Queries that were forgotten while their report was not complete.
    pub(super) forgotten_incomplete: u64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Rights {
    revoked: bool,
    /// The SHA-256 of the run's issued token, and when that expires.
    pass: Option<([u8; 32], Time)>,
}

/// A run's counters as a journal line gives them.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Spending {
    /// The start of the window, in milliseconds since the Unix epoch.
    pub(crate) window: u64,
    /// Of two lines about one window, the one with the greater step is the later.
    pub(crate) step: u64,
    pub(crate) requests: u64,
    pub(crate) pages: u64,
    pub(crate) records: u64,
}

impl Account {
    pub(super) fn charge(&mut self, allowance: Allowance) {
        (self.allowance, self.step) = (allowance, self.step + 1);
    }
}

impl Run {
    pub(crate) fn spending(&self) -> Option<Spending> {
        let Allowance { started, requests, pages, records } = self.account.allowance;
        let window = started?.millis();
        Some(Spending { window, step: self.account.step, requests, pages, records })
    }

    /// Takes a line's word, if that is later than what is known. Its traversals are then out of date too.
    pub(crate) fn recall(&mut self, Spending { window, step, requests, pages, records }: Spending) {
        let started = Some(Time::default() + Duration::from_millis(window));
        if (started, step) > (self.account.allowance.started, self.account.step) {
            (self.account.allowance, self.account.step) = (Allowance { started, requests, pages, records }, step);
            self.forget_all();
        }
    }

    /// After a crash: whatever lists the run had asked for, none is known to be complete.
    pub(crate) fn lose_traversals(&mut self) {
        self.account.forgotten_incomplete += u64::from(self.account.step > 0);
    }

    /// A query whose reported traversal has expired has no report either, so it counts among the forgotten.
    pub(super) fn forgotten_incomplete(&self, now: Time) -> u64 {
        let expired = self.expiry.iter().take_while(|(until, _)| *until <= now);
        let unreported = expired.filter_map(|(_, id)| self.traversals.get(id)).filter(|traversal| {
            traversal.fell_short() && self.reported(traversal.query).is_some_and(|reported| reported.id == traversal.id)
        });
        self.account.forgotten_incomplete + unreported.count() as u64
    }

    /// Whether anything has happened in it.
    pub(crate) fn has_begun(&self) -> bool {
        self.account.step > 0 || self.rights.revoked || self.rights.pass.is_some() || !self.approvals.is_empty()
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.rights.revoked
    }

    pub(crate) fn set_revoked(&mut self, revoked: bool) {
        self.rights.revoked = revoked;
    }

    pub(crate) fn issue(&mut self, token: [u8; 32], until: Time) {
        self.rights.pass = Some((token, until));
    }

    pub(crate) fn is_opened_by(&self, token: [u8; 32], now: Time) -> bool {
        self.rights.pass.is_some_and(|(own, until)| own == token && now < until)
    }

    /// When its issued token expires.
    pub(crate) fn expires(&self) -> Option<Time> {
        self.rights.pass.map(|(_, until)| until)
    }

    /// From when on an empty run would serve as well as this one.
    pub(crate) fn needed_until(&self, terms: &Terms, now: Time) -> Time {
        let times = [
            self.account.allowance.started.map(|started| started + terms.budget.window),
            self.expiry.last().map(|(until, _)| *until),
            self.approvals.iter().map(|approval| approval.since + approval.life).max(),
            self.writing.iter().map(|(_, until)| *until).max(),
            self.expires(),
            self.rights.revoked.then(|| now + Span::LONGEST),
        ];
        times.into_iter().flatten().fold(now, Time::max)
    }
}
