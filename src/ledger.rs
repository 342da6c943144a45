//! Where runs, their tokens and revocations are kept, and the lock under which each step of the rules is atomic.
//!
//! The ledger holds no rule of its own: it finds a run, tells the time, and lets `traversal` decide.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use dashmap::DashMap;
use foldhash::fast::RandomState;
use tokio::sync::watch;

use crate::budget::RunBudget;
use crate::clock::{Clock, Time};
use crate::paging::Digest;
use crate::policy::Policy;
use crate::traversal::{Run, Terms};

pub(crate) struct Ledger {
    runs: DashMap<Arc<str>, Entry, RandomState>,
    /// By the keyed fingerprint of the token.
    issued: DashMap<Digest, (RunId, Time), RandomState>,
    /// The names of agents and runs.
    revoked: watch::Sender<foldhash::HashSet<Arc<str>>>,
    /// Traversals in all runs.
    kept: AtomicUsize,
    /// For one run, and for all.
    caps: (usize, usize),
    /// Each agent's name and budget.
    agents: Vec<(Arc<str>, RunBudget)>,
    pub(crate) clock: Clock,
}

/// The run under an agent's own token has the agent's name. Any other has a `~` and some digits after that.
#[derive(Clone, Debug)]
pub(crate) struct RunId {
    pub(crate) name: Arc<str>,
    /// Its number in the policy.
    pub(crate) agent: usize,
}

struct Entry {
    agent: usize,
    run: Run,
    /// When its issued token expires.
    until: Option<Time>,
}

impl Ledger {
    pub(crate) fn new(policy: &Policy) -> Self {
        Self {
            runs: DashMap::default(),
            issued: DashMap::default(),
            revoked: watch::Sender::default(),
            kept: AtomicUsize::new(0),
            caps: (policy.limits.traversals_per_run.get(), policy.limits.traversals.get()),
            agents: policy.agents.iter().map(|agent| (Arc::clone(&agent.name), agent.run_budget)).collect(),
            clock: Clock::start(),
        }
    }

    pub(crate) fn own_run(&self, agent: usize) -> RunId {
        RunId { name: Arc::clone(&self.agents[agent].0), agent }
    }

    /// Takes one step in a run. No other step of that run overlaps it.
    pub(crate) fn step<T>(&self, id: &RunId, step: impl FnOnce(&mut Run, &Terms, Time) -> T) -> T {
        let new = || {
            self.runs.entry(Arc::clone(&id.name)).or_insert_with(|| Entry {
                agent: id.agent,
                run: Run::default(),
                until: None,
            })
        };
        let mut entry = self.runs.get_mut(&id.name).unwrap_or_else(new);
        // When all runs together are at the cap, a run makes room among its own traversals only.
        let room = self.caps.1.saturating_sub(self.kept.load(Relaxed));
        let terms = Terms { budget: self.agents[id.agent].1, kept: self.caps.0.min(entry.run.kept() + room) };
        self.counting(&mut entry.run, |run| step(run, &terms, self.clock.now()))
    }

    /// Every run, by name, and when its issued token expires.
    pub(crate) fn runs(&self) -> Vec<(RunId, Option<Time>)> {
        let mut runs: Vec<_> = self
            .runs
            .iter()
            .map(|entry| (RunId { name: Arc::clone(entry.key()), agent: entry.agent }, entry.until))
            .collect();
        runs.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        runs
    }

    /// Starts a run. With no time to live, it takes the token back.
    pub(crate) fn issue(&self, id: &RunId, token: Digest, life: Duration) {
        let until = self.clock.now() + life;
        self.step(id, |_, _, _| ());
        self.runs.entry(Arc::clone(&id.name)).and_modify(|entry| entry.until = Some(until));
        self.issued.insert(token, (id.clone(), until));
    }

    /// The run that an issued token opens.
    pub(crate) fn bearer(&self, token: Digest) -> Option<RunId> {
        self.issued.get(&token).filter(|issued| self.clock.now() < issued.1).map(|issued| issued.0.clone())
    }

    pub(crate) fn set_revoked(&self, name: &str, revoked: bool) {
        self.revoked.send_if_modified(|names| if revoked { names.insert(name.into()) } else { names.remove(name) });
    }

    pub(crate) fn is_revoked(&self, id: &RunId) -> bool {
        self.names(&self.revoked.borrow(), id)
    }

    /// Resolves when the run or its agent is revoked.
    pub(crate) async fn revocation(&self, id: &RunId) {
        let _ = self.revoked.subscribe().wait_for(|revoked| self.names(revoked, id)).await;
    }

    fn names(&self, revoked: &foldhash::HashSet<Arc<str>>, id: &RunId) -> bool {
        !revoked.is_empty() && (revoked.contains(&id.name) || revoked.contains(&self.agents[id.agent].0))
    }

    /// Frees what idle runs no longer need, and the runs whose token has expired.
    pub(crate) fn sweep(&self) {
        let now = self.clock.now();
        self.issued.retain(|_, (_, until)| now < *until);
        self.runs.retain(|_, entry| {
            self.counting(&mut entry.run, |run| run.forget_expired(now));
            entry.run.kept() > 0 || entry.until.is_none_or(|until| now < until)
        });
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
