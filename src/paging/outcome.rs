//! The facts of an answer to a list request: plain values, with nothing of HTTP or JSON left in them.

use std::time::Duration;

use smallvec::SmallVec;

use super::{Digest, LinkedPath, Position};

/// What came of one call for a page.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "a page is the usual case, and a box would cost each an allocation")]
pub(crate) enum Outcome {
    Page(Page),
    Failed(Failure),
    /// A success whose body or links cannot be read.
    Unreadable,
    /// A redirect, a 304, or the answer to a HEAD.
    NotAPage,
    /// A sound answer from what turns out to be no list.
    NotAList,
    /// The proxy could not make the call, through no fault of the API or the agent.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    /// A 5xx, a success that is not `valid`, or no whole answer.
    Server,
    /// No connection could be made.
    Unsent,
    Throttled {
        wait: Option<Duration>,
    },
    Unauthorised,
    Expired,
    /// Any other 4xx, or a page too large to read.
    Rejected,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    pub(crate) records: u64,
    /// One for each record that has an id.
    pub(crate) ids: Vec<u64>,
    /// The names by which the rule's actions could mean these records.
    pub(crate) targets: Vec<u64>,
    pub(crate) ending: Ending,
    /// The ways to go on that the page names. The first is the one that tells a loop.
    pub(crate) continuations: SmallVec<[Continuation; 1]>,
    /// The next link leads where the proxy does not go.
    pub(crate) leaves_upstream: bool,
    /// The page plainly shows more, in a place that the rule does not mention.
    pub(crate) contradicts_rule: bool,
    pub(crate) truncated: bool,
    /// A GraphQL connection other than this list has more than the answer shows.
    pub(crate) nested_truncated: bool,
    /// The number of records at which the API stops without a word.
    pub(crate) cap: Option<u64>,
    pub(crate) total: Option<u64>,
    pub(crate) snapshot: Option<Digest>,
}

/// What the rule's `end` says of a page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Ending {
    #[default]
    No,
    Yes,
    /// The end is where the unique records reach the total.
    AtTotal,
    /// The list is a feed, and this page has brought it up to date.
    CaughtUp,
}

#[derive(Clone, Debug)]
pub(crate) struct Continuation {
    pub(crate) position: Position,
    pub(crate) link: Option<IssuedLink>,
}

/// A next URL, as the request that follows it will be read.
#[derive(Clone, Debug)]
pub(crate) struct IssuedLink {
    pub(crate) query: Digest,
    /// Equal to the `link` of that request's `Ask`.
    pub(crate) key: Digest,
    pub(crate) size: Option<u64>,
    pub(crate) order: Option<Digest>,
    pub(crate) path: Option<LinkedPath>,
}
