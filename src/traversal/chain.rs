//! The positions of one traversal, and whether its pages join up from the first to the end.
//!
//! Two kinds of evidence join pages. Numbers are *covered*: every page or offset before the end must
//! have arrived. A cursor is *vouched for*: a page that reached the run must have named it.

use std::iter::successors;
use std::num::NonZeroU64;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::spot::Spot;
use super::tracked::TrackedMap;
use crate::paging::Position;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Chain {
    #[serde(skip)]
    pub(super) marks: TrackedMap<Spot, Mark>,
    pub(super) covered: Coverage,
    /// The start of the furthest page that has come.
    furthest: u64,
    /// How many marks are `loose`.
    loose: u32,
    pub(super) end: Option<Place>,
}

/// What is known of one position.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) struct Mark {
    /// One more than [`Self::at`].
    after_start: Option<NonZeroU64>,
    /// The position whose page named this one last.
    parent: Option<Spot>,
    pub(super) issued: bool,
    /// A reading of `parent` that reached the run named it.
    vouched: bool,
    /// A page has come for it at some time.
    arrived: bool,
    /// A cursor whose page has come though nothing vouches for it.
    loose: bool,
    /// Named by the last page, or by a page after it.
    beyond: bool,
    /// Asking for it now would read a page again.
    pub(super) read: bool,
    pub(super) in_flight: u32,
    /// Failed attempts since its page last came.
    pub(super) failures: u32,
    /// The version of the credential that the API turned away here.
    pub(super) denied: Option<u32>,
}

/// A page's place in its list.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub(super) struct Place {
    pub(super) position: Spot,
    /// The page numbers or offsets that it holds, if they are known.
    pub(super) span: Option<Range<u64>>,
}

impl Mark {
    fn blank(spot: Spot) -> Self {
        let mut mark = Self::default();
        mark.set_at(spot.number());
        mark
    }

    /// Where its page starts, in pages or records. Unknown after a cursor that was never issued.
    pub(super) fn at(&self) -> Option<u64> {
        self.after_start.map(|after| after.get() - 1)
    }

    fn set_at(&mut self, at: Option<u64>) {
        self.after_start = at.map(|at| NonZeroU64::MIN.saturating_add(at));
    }

    pub(super) fn is_used(&self) -> bool {
        self.read || self.in_flight > 0
    }
}

impl Chain {
    pub(super) fn mark(&self, position: impl Into<Spot>) -> Mark {
        let spot = position.into();
        self.marks.get(&spot).copied().unwrap_or_else(|| Mark::blank(spot))
    }

    pub(super) fn mark_mut(&mut self, position: impl Into<Spot>) -> &mut Mark {
        let spot = position.into();
        self.marks.entry(spot).or_insert_with(|| Mark::blank(spot))
    }

    pub(super) fn issued(&self) -> impl Iterator<Item = Spot> {
        self.marks.iter().filter(|(_, mark)| mark.issued).map(|(spot, _)| *spot)
    }

    pub(super) fn forgive(&mut self) {
        let failed = self.marks.iter().filter(|(_, mark)| mark.failures > 0).map(|(position, _)| *position);
        failed.collect::<Vec<_>>().into_iter().for_each(|position| self.mark_mut(position).failures = 0);
    }

    /// Notes that the page at `place` has come.
    pub(super) fn arrive(&mut self, place: &Place) {
        let mark = self.mark_mut(place.position);
        (mark.arrived, mark.read, mark.failures, mark.denied) = (true, true, 0, None);
        let vouched = mark.vouched;
        self.set_loose(place.position, !vouched);
        self.furthest = self.furthest.max(place.span.as_ref().map_or(0, |span| span.start));
    }

    /// Notes that the page at `from` names `next`. Returns whether `next` now rests on this very page.
    ///
    /// With `renew`, the server holds the position, so a cursor that was used fetches a new page.
    pub(super) fn issue(&mut self, from: &Place, next: Position, beyond: bool, renew: bool) -> bool {
        let adopts = matches!(next, Position::Cursor(_)) && !self.leads_to(next, from.position);
        let mark = self.mark_mut(next);
        if matches!(next, Position::Cursor(_)) && (renew || !mark.is_used()) {
            mark.set_at(from.span.as_ref().map(|span| span.end));
            mark.read = false;
        }
        mark.issued = true;
        if adopts || renew {
            mark.beyond = beyond;
        }
        if !adopts {
            return false;
        }
        let vouches = !mark.vouched || mark.parent != Some(from.position);
        (mark.parent, mark.vouched) = (Some(from.position), true);
        self.set_loose(next.into(), false);
        vouches
    }

    /// Takes back the word of a page that never reached the run.
    pub(super) fn disavow(&mut self, position: Position) {
        let mark = self.mark_mut(position);
        mark.vouched = false;
        let arrived = mark.arrived;
        self.set_loose(position.into(), arrived);
    }

    /// What was empty beyond the end may have records by now, so it has to come again.
    pub(super) fn withdraw_end(&mut self) {
        if let Some(span) = self.end.take().and_then(|end| end.span) {
            self.covered.remove(&(span.end..u64::MAX));
            let is_beyond = |mark: &Mark| mark.read && mark.at().is_some_and(|at| at >= span.end && at > span.start);
            let beyond: Vec<_> = self.marks.iter().filter(|(_, mark)| is_beyond(mark)).map(|(spot, _)| *spot).collect();
            beyond.into_iter().for_each(|spot| self.mark_mut(spot).read = false);
        }
    }

    pub(super) fn has_loose(&self) -> bool {
        self.loose > 0
    }

    fn set_loose(&mut self, position: Spot, loose: bool) {
        if position.is_cursor() {
            let was = std::mem::replace(&mut self.mark_mut(position).loose, loose);
            self.loose = self.loose + u32::from(loose) - u32::from(was);
        }
    }

    /// Whether `next` is the position of the page at `from`, or comes before it.
    pub(super) fn loops(&self, from: &Place, next: Position) -> bool {
        match next {
            Position::First => true,
            Position::Number(number) => from.span.as_ref().is_some_and(|span| number <= span.start),
            Position::Cursor(_) => self.leads_to(next, from.position),
        }
    }

    /// Whether the chain passes through `earlier` on its way to `later`.
    fn leads_to(&self, earlier: Position, later: Spot) -> bool {
        // A new cursor, and one named again by the same page, are settled without the walk back.
        let known = self.marks.get(&earlier.into()).is_some_and(|mark| mark.parent != Some(later));
        known && self.ancestry(later).any(|spot| spot == earlier.into())
    }

    /// `position`, the one that named it, and so on. It ends, because `issue` makes no cycle.
    fn ancestry(&self, position: Spot) -> impl Iterator<Item = Spot> {
        successors(Some(position), |spot| self.marks.get(spot)?.parent)
    }

    pub(super) fn is_past_end(&self, position: Position) -> bool {
        let Some(end) = &self.end else { return false };
        let mark = self.mark(position);
        match (&end.span, mark.at()) {
            (Some(span), Some(at)) => at > span.start && at >= span.end || mark.beyond,
            _ => mark.beyond,
        }
    }

    /// Whether pages are missing before the end or, until there is one, before the furthest page.
    pub(super) fn has_gap(&self) -> bool {
        let before = self.end.as_ref().and_then(|end| end.span.as_ref()).map_or(self.furthest, |span| span.start);
        let cut_off = |end: &Place| self.ancestry(end.position).any(|spot| self.mark(spot).loose);
        self.covered.first_missing(0) < before || (self.has_loose() && self.end.as_ref().is_none_or(cut_off))
    }
}
