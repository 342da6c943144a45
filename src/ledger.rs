//! Where runs are kept, and the lock under which each step of the rules is atomic.
//!
//! The ledger holds no rule of its own: it finds a run, tells the time, and lets `traversal` decide.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use dashmap::DashMap;

use crate::clock::{Clock, Time};
use crate::policy::{Agent, Limits};
use crate::traversal::{Run, Terms};

pub(crate) struct Ledger {
    runs: DashMap<Arc<str>, Run, foldhash::fast::RandomState>,
    /// Traversals in all runs.
    kept: AtomicUsize,
    limits: Limits,
    clock: Clock,
}

impl Ledger {
    pub(crate) fn new(limits: Limits) -> Self {
        Self { runs: DashMap::default(), kept: AtomicUsize::new(0), limits, clock: Clock::start() }
    }

    /// Takes one step in an agent's run. No other step of that run overlaps it.
    pub(crate) fn step<T>(&self, agent: &Agent, step: impl FnOnce(&mut Run, &Terms, Time) -> T) -> T {
        let mut run =
            self.runs.get_mut(&agent.name).unwrap_or_else(|| self.runs.entry(Arc::clone(&agent.name)).or_default());
        // When all runs together are at the cap, a run makes room among its own traversals only.
        let room = self.limits.traversals.get().saturating_sub(self.kept.load(Relaxed));
        let terms =
            Terms { budget: agent.run_budget, kept: self.limits.traversals_per_run.get().min(run.kept() + room) };
        self.counting(&mut run, |run| step(run, &terms, self.clock.now()))
    }

    /// Frees what idle runs no longer need.
    pub(crate) fn sweep(&self) {
        for mut run in self.runs.iter_mut() {
            self.counting(&mut run, |run| run.forget_expired(self.clock.now()));
        }
    }

    fn counting<T>(&self, run: &mut Run, change: impl FnOnce(&mut Run) -> T) -> T {
        let before = run.kept();
        let result = change(run);
        if run.kept() != before {
            self.kept.fetch_add(run.kept().wrapping_sub(before), Relaxed);
        }
        result
    }
}
