//! One call's way to its run.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::{OptionFuture, try_join};
use tokio::time::sleep;

use super::{Ledger, RunId, Slot, Store, Unavailable};
use crate::budget::RunBudget;
use crate::clock::Time;
use crate::paging::Key;
use crate::policy::Policy;
use crate::traversal::{Run, Terms};

/// How soon a call that is under way learns of a revocation on another replica.
const REVOCATION_POLL: Duration = Duration::from_secs(1);
/// How often a step that nobody awaits is tried, a second apart.
const TRIES: u32 = 30;
/// Of a run's finished traversals. They take 2 MB, and are over ten times what a run may read by default.
const KEPT_IDS: usize = 250_000;

pub(crate) struct Handle {
    id: RunId,
    /// For the fingerprints of the run's cursors and ids.
    pub(crate) key: Key,
    budget: RunBudget,
    /// Of traversals: for one run, and for all.
    caps: (usize, usize),
    ledger: Arc<Ledger>,
    slot: Arc<Slot>,
    /// For an issued run: the agent's own, whose revocation holds for both.
    parent: Option<Arc<Slot>>,
}

impl Ledger {
    /// The run as it stands now, begun if there is none.
    pub(crate) async fn enter(self: &Arc<Self>, policy: &Policy, id: RunId) -> Result<Arc<Handle>, Unavailable> {
        self.reach(policy, id, true).await?.ok_or_else(super::shared::lost)
    }

    /// The run as it stands now, if there is one.
    pub(crate) async fn find(self: &Arc<Self>, policy: &Policy, id: RunId) -> Result<Option<Arc<Handle>>, Unavailable> {
        if matches!(self.store, Store::Local(_)) && !self.slots.contains_key(&id.name) {
            return Ok(None);
        }
        self.reach(policy, id, false).await
    }

    async fn reach(
        self: &Arc<Self>,
        policy: &Policy,
        id: RunId,
        begin: bool,
    ) -> Result<Option<Arc<Handle>>, Unavailable> {
        let (agent, slot) = (&policy.agents[id.agent], self.slot(&id.name));
        let parent = id.is_issued().then(|| self.slot(&agent.name));
        let key = match &parent {
            Some(parent) => Box::pin(try_join(self.refresh(&slot, begin), self.refresh(parent, false))).await?.0,
            None => self.refresh(&slot, begin).await?,
        };
        let caps = (policy.limits.traversals_per_run.get(), policy.limits.traversals.get());
        Ok(key.map(|key| {
            Arc::new(Handle { id, key, budget: agent.run_budget, caps, ledger: Arc::clone(self), slot, parent })
        }))
    }
}

impl Handle {
    /// Looks at the run, which is no older than this handle.
    pub(crate) fn read<T>(&self, look: impl FnOnce(&Run, &Terms, Time) -> T) -> T {
        self.peek(|run| look(run, &self.terms(run), self.ledger.now()))
    }

    /// The same, for what does not depend on the time.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&Run) -> T) -> T {
        look(&self.slot.run.lock())
    }

    /// Looks again and again, until there is an answer.
    pub(crate) async fn wait_for<T>(&self, look: impl Fn(&Run, Time) -> Option<T>) -> Result<T, Unavailable> {
        let mut pause = Duration::from_millis(1);
        loop {
            if let Some(answer) = self.read(|run, _, now| look(run, now)) {
                return Ok(answer);
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
            self.ledger.refresh(&self.slot, false).await?;
        }
    }

    /// Waits, for a short while at most, for the pages that a verdict depends on to be written.
    pub(crate) async fn delivered(&self) -> Result<(), Unavailable> {
        let began = self.ledger.now();
        self.wait_for(|run, now| (!run.is_delivering(began, now)).then_some(())).await
    }

    /// Takes one atomic step. It may be tried several times, and only the last try counts.
    pub(crate) async fn step<T>(&self, mut step: impl FnMut(&mut Run, &Terms, Time) -> T) -> Result<T, Unavailable> {
        let Store::Shared(shared) = &self.ledger.store else {
            let (result, rights_changed) = self.step_in_memory(step);
            if rights_changed {
                Box::pin(super::local::save_now(Arc::clone(&self.ledger))).await?;
            }
            return Ok(result);
        };
        let attempt = |run: &mut Run| {
            let (terms, now) = (self.terms(run), self.ledger.now());
            (step(run, &terms, now), run.needed_until(&terms, now).since(now))
        };
        Box::pin(shared.replica(&self.ledger, &self.slot).step(self.key, attempt)).await
    }

    /// For a step that cannot be awaited. Taking it twice must do no harm, and it must change no rights.
    /// Its result goes to `then`.
    pub(crate) fn step_later<T: Send>(
        self: &Arc<Self>,
        mut step: impl FnMut(&mut Run, &Terms, Time) -> T + Send + 'static,
        then: impl FnOnce(T) + Send + 'static,
    ) {
        if let Store::Local(_) = self.ledger.store {
            then(self.step_in_memory(step).0);
        } else if let Ok(unfinished) = Arc::clone(&self.ledger.unfinished).try_read_owned() {
            let handle = Arc::clone(self);
            tokio::spawn(async move {
                for _ in 0..TRIES {
                    if let Ok(result) = handle.step(&mut step).await {
                        then(result);
                        break;
                    }
                    sleep(Duration::from_secs(1)).await;
                }
                drop(unfinished);
            });
        }
    }

    /// Gives a new run its token.
    pub(crate) async fn issue(&self, token: [u8; 32], life: Duration) -> Result<(), Unavailable> {
        let until = self.ledger.now() + life;
        if let Store::Shared(shared) = &self.ledger.store {
            shared.list_issued(&self.name, until + self.budget.window, self.ledger.now()).await?;
        }
        self.step(|run, _, _| run.issue(token, until)).await
    }

    pub(crate) fn is_revoked(&self) -> bool {
        self.peek(Run::is_revoked) || self.is_agent_revoked()
    }

    /// Whether this is an issued run of an agent that is revoked.
    pub(crate) fn is_agent_revoked(&self) -> bool {
        self.parent.as_ref().is_some_and(|parent| parent.run.lock().is_revoked())
    }

    /// Resolves when the run or its agent is revoked.
    pub(crate) async fn revocation(&self) {
        let is_shared = matches!(self.ledger.store, Store::Shared(_));
        loop {
            let (own, of_agent) =
                (self.slot.revoked.notified(), self.parent.as_ref().map(|slot| slot.revoked.notified()));
            if self.is_revoked() {
                return;
            }
            tokio::select! {
                biased;
                () = own => return,
                Some(()) = OptionFuture::from(of_agent) => return,
                Some(()) = OptionFuture::from(is_shared.then(|| Box::pin(self.poll_store()))) => {}
            }
        }
    }

    /// While the store is away, what is under way goes on.
    async fn poll_store(&self) {
        sleep(REVOCATION_POLL).await;
        for slot in [&self.slot].into_iter().chain(&self.parent) {
            let (ledger, slot) = (Arc::clone(&self.ledger), Arc::clone(slot));
            // A body that its agent does not read is not polled, and must not hold the run's lock meanwhile.
            let _ = tokio::spawn(async move { ledger.refresh(&slot, false).await }).await;
        }
    }

    fn step_in_memory<T>(&self, step: impl FnOnce(&mut Run, &Terms, Time) -> T) -> (T, bool) {
        self.ledger
            .change(&self.slot, |run| (step(run, &self.terms(run), self.ledger.now()), run.take_change_of_rights()))
    }

    fn terms(&self, run: &Run) -> Terms {
        // When all runs together are at the cap, a run makes room among its own traversals only.
        // Copies of shared runs are dropped instead.
        let (room, kept_ids) = match self.ledger.store {
            Store::Local(_) => (self.caps.1.saturating_sub(self.ledger.kept.load(Relaxed)), Some(KEPT_IDS)),
            Store::Shared(_) => (self.caps.0, None),
        };
        Terms { budget: self.budget, kept: self.caps.0.min(run.kept().saturating_add(room)), kept_ids }
    }
}

impl Deref for Handle {
    type Target = RunId;

    fn deref(&self) -> &RunId {
        &self.id
    }
}
