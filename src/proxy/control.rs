//! What an operator can ask of a running proxy. Each change is journaled before it is made.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Proxy;
use crate::audit::{Change, Event};
use crate::budget::Span;
use crate::clock::{Time, seconds};
use crate::credential::{new_token_for, random, run_named_by, token_hash};
use crate::ledger::{Handle, RunId, Unavailable};
use crate::traversal::{ApprovalId, Completion, Report, Run, Shown, TraversalId};

/// How many runs are fetched from a shared store at a time.
const LOOKUPS: usize = 32;

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Order {
    /// Shows every run, or the one in which this approval waits.
    Runs {
        approval: Option<String>,
    },
    /// Shows every run without its reports, which is cheap enough to ask every few seconds.
    Glance,
    /// Shows the run of this name, if there is one. Its reports are left in `unwritten`.
    Run {
        name: String,
    },
    /// With no name, for the policy's only agent.
    Issue {
        agent: Option<String>,
        seconds: u64,
    },
    /// Takes an issued token back, and shows its run.
    End {
        token: String,
    },
    Grant {
        traversal: String,
        pages: u64,
        records: u64,
    },
    Decide {
        approval: String,
        granted: bool,
    },
    Revoke {
        name: String,
        undo: bool,
    },
}

/// The runs that an order was about, as they stand after it.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Overview {
    pub(crate) runs: Vec<RunView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct RunView {
    pub(crate) run: Arc<str>,
    pub(crate) agent: Arc<str>,
    pub(crate) revoked: bool,
    /// Until an issued token expires.
    pub(crate) expires_in: Option<u64>,
    /// Requests, pages and records left in the window.
    pub(crate) remaining: [u64; 3],
    /// What a whole window allows of each.
    pub(crate) budget: [u64; 3],
    /// Seconds until the window ends.
    pub(crate) window_left: u64,
    pub(crate) traversals: Vec<serde_json::Value>,
    /// The same reports as text.
    pub(crate) report: String,
    /// In place of both, for a caller in this process that shows only a few of them.
    #[serde(skip)]
    pub(crate) unwritten: Vec<Report>,
    /// Lists that were asked for and not completed.
    pub(crate) incomplete: u64,
    /// Those of them that have no report.
    pub(crate) unreported: u64,
    pub(crate) waiting: Vec<(String, Arc<Shown>)>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refused {
    #[error("the policy has no agent of that name; it has: {0}")]
    NoAgent(String),
    #[error("the policy has several agents; choose one with `--agent`: {0}")]
    WhichAgent(String),
    #[error("there is no agent or run of that name; `pagewarden runs` lists the runs")]
    NoRun,
    #[error("that run stays cut off while its agent is revoked; undo that first")]
    AgentRevoked,
    #[error(
        "no run has that traversal; its id is in the `Pagewarden-Traversal` header and in `pagewarden runs --json`"
    )]
    NoTraversal,
    #[error("no budget stopped that traversal, so a grant cannot help: {0}")]
    NotStopped(&'static str),
    #[error("no write waits under that id; it may have expired or been decided, and the agent can send it again")]
    NoApproval,
    #[error("nothing was changed, because the journal cannot be written: {0}")]
    Journal(#[from] std::io::Error),
    #[error("{0}; the order may not last, so give it again once that is mended")]
    Ledger(#[from] Unavailable),
}

impl Proxy {
    /// `by` is who the operator says they are.
    pub(crate) async fn obey(&self, order: Order, by: &str) -> Result<Overview, Refused> {
        let record = |run: &str, change| self.journal.append(&Event::Control { by, run, change });
        let (with_reports, written, mut token) =
            (!matches!(order, Order::Glance), !matches!(order, Order::Run { .. }), None);
        let concerned = match order {
            Order::Runs { approval: None } | Order::Glance => self.runs(|_| true).await?,
            Order::Run { name } => self.run_named(&name).await?.into_iter().collect(),
            Order::Runs { approval: Some(approval) } => vec![self.run_awaiting(&approval).await?.0],
            Order::Issue { agent, seconds } => {
                let own = RunId::of_agent(&self.policy, self.agent_named(agent.as_deref())?);
                let name = format!("{}~{:012x}", own.name, u64::from_le_bytes(random()) >> 16);
                record(&name, Change::Issue { seconds })?;
                let hash = token_hash(token.insert(new_token_for(&name)));
                let run = self.ledger.enter(&self.policy, RunId { name: name.into(), ..own }).await?;
                run.issue(hash, Duration::from_secs(seconds).min(Span::LONGEST)).await?;
                vec![run]
            }
            Order::End { token } => {
                let (hash, name) = (token_hash(&token), run_named_by(token.as_bytes()).unwrap_or_default());
                let run = self.run_named(name).await?.filter(|run| run.read(|run, _, now| run.is_opened_by(hash, now)));
                let run = run.ok_or(Refused::NoRun)?;
                record(name, Change::End {})?;
                run.delivered().await?;
                run.step(|run, _, now| run.issue(hash, now)).await?;
                vec![run]
            }
            Order::Grant { traversal, pages, records } => {
                let traversal: TraversalId = traversal.parse().map_err(|()| Refused::NoTraversal)?;
                let found = self.find_run(|run, _| run.obstacle_to_grant(traversal)).await?;
                let (run, obstacle) = found.ok_or(Refused::NoTraversal)?;
                obstacle.map_or(Ok(()), |reason| Err(Refused::NotStopped(reason.words())))?;
                record(&run.name, Change::Grant { traversal, pages, records })?;
                let grant = run.step(|run, terms, now| {
                    run.grant(traversal, pages, records, terms, now);
                    run.standing(traversal, now)
                });
                self.record_standings(None, &run.name, grant.await?);
                vec![run]
            }
            Order::Decide { approval, granted } => {
                let (run, approval) = self.run_awaiting(&approval).await?;
                record(&run.name, if granted { Change::Approve { approval } } else { Change::Deny { approval } })?;
                run.step(|run, _, now| run.decide(approval.0, granted, now)).await?;
                vec![run]
            }
            Order::Revoke { name, undo } => {
                let agent = self.agent_named(Some(&name)).ok();
                let run = match agent {
                    Some(agent) => self.ledger.enter(&self.policy, RunId::of_agent(&self.policy, agent)).await?,
                    None => self.run_named(&name).await?.ok_or(Refused::NoRun)?,
                };
                if undo && run.is_agent_revoked() {
                    return Err(Refused::AgentRevoked);
                }
                // To cut an agent off matters more than to have written that down.
                record(&name, Change::Revoke { undo }).or_else(|error| if undo { Err(error) } else { Ok(()) })?;
                run.step(|run, _, _| run.set_revoked(!undo)).await?;
                self.runs(|id| *id.name == name || Some(id.agent) == agent).await?
            }
        };
        Ok(Overview { runs: concerned.iter().map(|run| self.view(run, with_reports, written)).collect(), token })
    }

    /// By name.
    async fn runs(&self, wanted: impl Fn(&RunId) -> bool) -> Result<Vec<Arc<Handle>>, Unavailable> {
        let mut ids = self.ledger.runs(&self.policy).await?;
        ids.retain(wanted);
        let found = stream::iter(ids).map(|id| self.ledger.find(&self.policy, id)).buffered(LOOKUPS);
        let runs = found.try_collect::<Vec<_>>().await?.into_iter().flatten();
        Ok(runs.filter(|run| run.peek(Run::has_begun)).collect())
    }

    async fn run_named(&self, name: &str) -> Result<Option<Arc<Handle>>, Unavailable> {
        let Some(id) = RunId::named(&self.policy, name) else { return Ok(None) };
        self.ledger.find(&self.policy, id).await
    }

    async fn find_run<T>(
        &self,
        look: impl Fn(&Run, Time) -> Option<T>,
    ) -> Result<Option<(Arc<Handle>, T)>, Unavailable> {
        let mut runs = self.runs(|_| true).await?.into_iter();
        Ok(runs.find_map(|run| run.read(|run, _, now| look(run, now)).map(|found| (run, found))))
    }

    async fn run_awaiting(&self, approval: &str) -> Result<(Arc<Handle>, ApprovalId), Refused> {
        let id: ApprovalId = approval.parse().map_err(|()| Refused::NoApproval)?;
        let found = self.find_run(|run, now| run.waiting(now).any(|waiting| waiting.id == id.0).then_some(id));
        found.await?.ok_or(Refused::NoApproval)
    }

    fn agent_named(&self, name: Option<&str>) -> Result<usize, Refused> {
        let agents = &self.policy.agents;
        let names = || agents.iter().map(|agent| &*agent.name).collect::<Vec<_>>().join(", ");
        match name {
            Some(name) => agents.iter().position(|agent| *agent.name == *name).ok_or_else(|| Refused::NoAgent(names())),
            None => (agents.len() == 1).then_some(0).ok_or_else(|| Refused::WhichAgent(names())),
        }
    }

    fn view(&self, id: &Handle, with_reports: bool, written: bool) -> RunView {
        let revoked = id.is_revoked();
        id.read(|run, terms, now| {
            let (left, reports) = (run.remaining(terms, now), if with_reports { run.reports(now) } else { Vec::new() });
            let unreported = if with_reports { run.unreported(now) } else { 0 };
            let incomplete =
                reports.iter().filter(|report| report.completion != Completion::Complete).count() as u64 + unreported;
            let (reports, unwritten) = if written { (reports, Vec::new()) } else { (Vec::new(), reports) };
            RunView {
                run: Arc::clone(&id.name),
                agent: Arc::clone(&self.policy.agents[id.agent].name),
                revoked,
                expires_in: run.expires().map(|until| seconds(until.since(now))),
                remaining: [left.requests, left.pages, left.records],
                budget: [terms.budget.requests, terms.budget.pages, terms.budget.records],
                window_left: seconds(left.time),
                traversals: reports.iter().map(|report| serde_json::json!(report)).collect(),
                report: Report::all(&reports, unreported),
                unwritten,
                incomplete,
                unreported,
                waiting: run
                    .waiting(now)
                    .map(|approval| (ApprovalId(approval.id).to_string(), Arc::clone(&approval.shown)))
                    .collect(),
            }
        })
    }
}
