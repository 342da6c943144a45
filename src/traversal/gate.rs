//! Discovery before action: whether a run may write, and on what basis it does.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::walk::Traversal;
use super::{About, Completion, Denial, Reason, RequestId, Run, Story, Terms, TraversalId, View};
use crate::clock::Time;
use crate::paging::{Digest, Intent, Path, Scope};

/// A person has to read each one.
const WAITING: usize = 20;

/// A call that changes something.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Write {
    pub(crate) request: RequestId,
    pub(crate) upstream: Arc<str>,
    #[serde(with = "crate::paging::StoredScope")]
    pub(crate) scope: Scope,
    pub(crate) intents: Vec<Intent>,
}

/// What a write must have before it passes.
#[derive(Debug)]
pub(crate) enum Gate {
    Open,
    Discovery,
    /// This is filed, unless the same request already is.
    Approval(Approval),
}

/// The traversal in which a write's targets were seen.
#[derive(Clone, Copy, Debug, Deserialize)]
pub(crate) struct Basis {
    pub(crate) traversal: TraversalId,
    pub(crate) completion: Completion,
    pub(crate) reason: Reason,
    pub(crate) view: Option<View>,
}

#[derive(Debug, Default)]
pub(crate) struct Permit {
    pub(crate) basis: Option<Basis>,
    /// The approval that it used up.
    pub(crate) approval: Option<Approval>,
}

/// One request that waits for a person, or has been decided.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Approval {
    pub(crate) id: u64,
    /// Covers every byte that the decision is about.
    pub(crate) request: Digest,
    /// The request, for a person to read.
    pub(crate) shown: Arc<Shown>,
    pub(crate) granted: Option<bool>,
    /// How long it waits, and then how long its decision holds.
    pub(crate) life: Duration,
    pub(crate) since: Time,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Shown {
    pub(crate) upstream: Arc<str>,
    pub(crate) method: String,
    pub(crate) target: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: String,
    /// The bytes of the body that `body` leaves out.
    pub(crate) cut: usize,
}

impl Run {
    /// Taking an approval is part of this step, so of two equal writes only one can have it.
    pub(crate) fn permit(&mut self, write: &Write, gate: &Gate, terms: &Terms, now: Time) -> Result<Permit, Denial> {
        self.check_call(terms, now)?;
        let basis = write.intents.iter().filter_map(|intent| self.basis(intent, now)).max_by_key(Basis::strength);
        let approval = match gate {
            Gate::Open => None,
            Gate::Approval(asked) => Some(self.take_approval(asked, now)?),
            Gate::Discovery if write.intents.is_empty() => return Err(Denial::NotAnAction),
            Gate::Discovery if write.intents.iter().all(|intent| intent.targets.is_none()) => {
                return Err(Denial::NoTarget);
            }
            Gate::Discovery => match basis {
                Some(Basis { view: Some(View::Offset), .. }) => return Err(Denial::Unconfirmed),
                Some(Basis { view: Some(_), .. }) => None,
                Some(Basis { reason, .. }) => return Err(Denial::Unfinished(reason)),
                None => return Err(Denial::Unseen),
            },
        };
        Ok(Permit { basis, approval })
    }

    fn basis(&self, intent: &Intent, now: Time) -> Option<Basis> {
        let targets = intent.targets.as_ref()?;
        let saw_them = |traversal: &&Traversal| {
            traversal.about.bindings.contains(&intent.binding)
                && targets.iter().all(|target| traversal.targets.contains(target))
        };
        let kept =
            self.traversals.values().map(|traversal| &**traversal).filter(|traversal| now < traversal.kept_until);
        let bases = kept.filter(saw_them).map(|traversal| {
            let stamp = traversal.stamp(traversal.standing(now), now);
            (
                traversal.serial,
                Basis { traversal: traversal.id, completion: stamp.completion, reason: stamp.reason, view: stamp.view },
            )
        });
        bases.max_by_key(|(serial, basis)| (basis.strength(), *serial)).map(|(_, basis)| basis)
    }

    fn take_approval(&mut self, asked: &Approval, now: Time) -> Result<Approval, Denial> {
        let holds = |approval: &Approval| now < approval.since + approval.life;
        let Some(place) = self.approvals.iter().position(|own| own.request == asked.request && holds(own)) else {
            if self.waiting(now).count() >= WAITING {
                return Err(Denial::TooManyWaiting { limit: WAITING });
            }
            self.approvals.retain(holds);
            self.approvals.push(Approval { since: now, ..asked.clone() });
            return Err(Denial::AwaitsApproval { id: asked.id });
        };
        match self.approvals[place] {
            Approval { granted: Some(true), .. } => Ok(self.approvals.remove(place)),
            Approval { granted: Some(false), id, .. } => Err(Denial::Disapproved { id }),
            Approval { granted: None, id, .. } => Err(Denial::AwaitsApproval { id }),
        }
    }

    /// For a write that took its approval and was then refused before it left.
    pub(crate) fn return_approval(&mut self, approval: Approval) {
        self.approvals.retain(|other| other.request != approval.request || other.granted.is_some());
        self.approvals.push(approval);
    }

    pub(crate) fn waiting(&self, now: Time) -> impl Iterator<Item = &Approval> {
        self.approvals.iter().filter(move |approval| approval.granted.is_none() && now < approval.since + approval.life)
    }

    pub(crate) fn decide(&mut self, id: u64, granted: bool, now: Time) {
        for approval in self.approvals.iter_mut().filter(|approval| approval.id == id && approval.granted.is_none()) {
            (approval.granted, approval.since) = (Some(granted), now);
        }
    }

    /// Puts a forwarded write into the report of the traversal that was its basis.
    pub(crate) fn note_action(&mut self, write: &Write, basis: Basis) {
        if let Some(traversal) = self.traversals.get_mut(&basis.traversal) {
            traversal.action_count = traversal.action_count.saturating_add(1);
            if traversal.actions.len() < Story::LISTED_ACTIONS {
                traversal.actions.push(write.scope.to_string());
            }
        }
    }

    /// Marks the walks that a write may move. Until [`Self::end_write`], so is each that asks
    /// for a page. If the write's proxy dies, that stops at `until`. Returns those that have the caveat now.
    pub(crate) fn begin_write(&mut self, write: &Arc<Write>, until: Time) -> Vec<TraversalId> {
        self.writing.push((Arc::clone(write), until));
        self.spoil(write)
    }

    pub(crate) fn end_write(&mut self, write: &Write, now: Time) {
        if !self.writing.iter().any(|(other, until)| other.request == write.request && now < *until) {
            self.spoil(write);
        }
        self.writing.retain(|(other, until)| other.request != write.request && now < *until);
    }

    fn spoil(&mut self, write: &Write) -> Vec<TraversalId> {
        let has_news = |traversal: &Traversal| match traversal.is_finished() {
            // It is open again if its end is withdrawn, or a page of it is not delivered.
            true => !*traversal.moved_since_end && !traversal.is_archived(),
            // Until a page is on its way there is nothing to spoil.
            false => traversal.spent.pages + traversal.spent.reserved > 0,
        };
        let fresh = (self.traversals.values().filter(|traversal| has_news(traversal)))
            .filter(|traversal| traversal.evidence.caveats.iter().all(|own| own != Reason::ChangedByRun));
        let may_move = write.may_move();
        let mut moved: Vec<_> = fresh.filter(|traversal| may_move(traversal)).map(|traversal| traversal.id).collect();
        moved.retain(|id| {
            let Some(traversal) = self.traversals.get_mut(id) else { return false };
            let is_open = !traversal.is_finished();
            traversal.evidence.caveats.add(Reason::ChangedByRun, is_open);
            if !is_open {
                *traversal.moved_since_end = true;
            }
            is_open
        });
        moved
    }
}

impl Write {
    /// Tells the traversals whose lists it may move.
    pub(super) fn may_move(&self) -> impl Fn(&Traversal) -> bool {
        let written = Path::parse(&self.scope.path);
        move |traversal| {
            let About { upstream, scope, bindings, .. } = &*traversal.about;
            let is_above =
                || written.as_ref().zip(Path::parse(&scope.path)).is_none_or(|(written, list)| written.is_under(&list));
            *upstream == self.upstream
                && (self.intents.iter().any(|intent| bindings.contains(&intent.binding)) || is_above())
        }
    }
}

impl Basis {
    fn strength(&self) -> (bool, bool) {
        (self.view.is_some(), self.view != Some(View::Offset))
    }
}
