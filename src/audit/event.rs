//! What the journal's lines say.

use serde::Serialize;

use crate::paging::{Digest, Scope};
use crate::traversal::{ApprovalId, Basis, Caveats, Completion, Reason, RequestId, Stamp, TraversalId, View};

#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Event<'a> {
    /// The proxy began to serve, under the policy with this fingerprint.
    Start { version: &'static str, policy: Digest },
    /// A call is about to go upstream.
    Request {
        #[serde(flatten)]
        call: Call<'a>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        write: bool,
        /// On a write: where its targets were seen, or null.
        #[serde(skip_serializing_if = "Option::is_none")]
        basis: Option<Option<Basis>>,
        /// The approval that a write used up.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval: Option<ApprovalId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        traversal: Option<TraversalId>,
        #[serde(skip_serializing_if = "Option::is_none")]
        page: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        page_size: Option<u64>,
        /// The fingerprint of the cursor that the request carried.
        #[serde(skip_serializing_if = "Option::is_none")]
        cursor: Option<Digest>,
    },
    /// That call is over. There is no status if the agent hung up first.
    Response {
        request: RequestId,
        status: Option<u16>,
        /// The records on this page.
        #[serde(skip_serializing_if = "Option::is_none")]
        records: Option<u64>,
        /// The call was made again because a pooled connection died.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        resent: bool,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// A call was refused, and did not go upstream.
    Refusal {
        #[serde(flatten)]
        call: Call<'a>,
        status: u16,
        /// The approval that it waits for.
        #[serde(skip_serializing_if = "Option::is_none")]
        approval: Option<ApprovalId>,
        #[serde(flatten)]
        verdict: Verdict,
    },
    /// The agent hung up before a page was written, so the verdict of its `response` is withdrawn.
    Undelivered { request: RequestId, traversal: TraversalId },
    /// A list without a rule was paged by this guess, as the lines of a `[[lists]]` table.
    Guess { upstream: &'a str, traversal: TraversalId, rule: &'a str, position_seen: bool },
    /// The agent ended a traversal.
    Stop { request: RequestId, run: &'a str, traversal: TraversalId, finding: Option<&'a str> },
    /// A tool showed the agent only part of what a traversal brought.
    Cut { request: RequestId, run: &'a str, traversal: TraversalId },
    #[serde(untagged)]
    Control {
        #[serde(flatten)]
        change: Change,
        run: &'a str,
        by: &'a str,
    },
}

/// Who asked for what, as far as that is known.
#[derive(Debug, Serialize)]
pub(crate) struct Call<'a> {
    pub(crate) request: RequestId,
    pub(crate) run: Option<&'a str>,
    pub(crate) agent: Option<&'a str>,
    pub(crate) upstream: Option<&'a str>,
    #[serde(flatten)]
    pub(crate) scope: &'a Scope,
}

/// What the agent was told.
#[derive(Debug, Default, Serialize)]
pub(crate) struct Verdict {
    #[serde(skip_serializing_if = "Option::is_none")]
    traversal: Option<TraversalId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    completion: Option<Completion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Caveats::is_empty")]
    caveats: Caveats,
    #[serde(skip_serializing_if = "Option::is_none")]
    view: Option<View>,
    #[serde(skip_serializing_if = "Option::is_none")]
    seen: Option<crate::traversal::Seen>,
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<Digest>,
}

impl Verdict {
    pub(crate) fn new(stamp: Option<&Stamp>, refused: Option<Reason>) -> Self {
        stamp.map_or(Self { reason: refused, ..Self::default() }, |stamp| Self {
            traversal: Some(stamp.traversal),
            completion: Some(stamp.completion),
            reason: Some(stamp.reason),
            caveats: stamp.caveats,
            view: stamp.view,
            seen: Some(stamp.seen),
            next_cursor: stamp.cursor,
        })
    }
}

/// What an operator did. `run` is an agent's name where the order was for all its runs.
#[derive(Debug, Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Change {
    Issue {
        seconds: u64,
    },
    /// An issued token was taken back.
    End {},
    Grant {
        traversal: TraversalId,
        pages: u64,
        records: u64,
    },
    Approve {
        approval: ApprovalId,
    },
    Deny {
        approval: ApprovalId,
    },
    Revoke {
        undo: bool,
    },
}
