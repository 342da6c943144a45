//! Which traversal a request belongs to.

use std::time::Duration;

use smallvec::SmallVec;

use super::chain::Mark;
use super::index::Index;
use super::walk::Traversal;
use super::{Denial, Reason, Run, TraversalId, Wish};
use crate::clock::Time;
use crate::paging::{Numbering, Position};

/// This many page ones in this time, none of them continued, are a loop.
const PEEKS: (usize, Duration) = (10, Duration::from_secs(10));
/// After this many dead ends, starting over is a loop.
const DEAD_ENDS: usize = 2;

/// The traversal to join, or `None` to open one, and the request's position in it.
pub(super) type Choice = (Option<TraversalId>, Position);

struct Candidate<'a> {
    traversal: &'a Traversal,
    position: Position,
    mark: Mark,
    open: bool,
}

impl Run {
    pub(super) fn choose(&self, wish: &Wish, now: Time) -> Result<Choice, Denial> {
        let ask = &wish.ask;
        let holders = self.index.holders(ask.link);
        let linked = holders.iter().filter_map(|id| self.traversals.get(id));
        let linked = linked.filter(|traversal| !traversal.is_archived());
        let mut candidates: SmallVec<[_; 4]> =
            linked.map(|traversal| (&**traversal, Index::position(ask.position, ask.link))).collect();
        if ask.position == Position::First && candidates.is_empty() {
            // An archived walk's link is a later page, whatever it looks like.
            return if holders.is_empty() { self.choose_for_page_one(wish, now) } else { Err(Denial::UnknownCursor) };
        }
        candidates.extend(
            self.of_query(ask.query)
                .filter(|traversal| !traversal.is_archived() && ask.position != Position::First)
                .map(|traversal| (traversal, ask.position)),
        );
        let candidates: SmallVec<[_; 4]> = (candidates.into_iter())
            .map(|(traversal, position)| Candidate {
                traversal,
                position,
                mark: traversal.chain.mark(position),
                open: traversal.is_open(wish.credential, now),
            })
            .collect();

        let is_number = matches!(ask.position, Position::Number(_));
        let newest = |fits: &dyn Fn(&Candidate<'_>) -> bool| {
            candidates.iter().filter(|c| fits(c)).map(|c| c.traversal.serial).max()
        };
        let successor =
            newest(&|c| (c.open && is_number) || (c.mark.is_used() && (c.open || c.traversal.is_finished())));
        let successor_was_given = newest(&|c| c.open && c.mark.issued);
        let passed_over = |c: &Candidate<'_>| {
            let keeps_probe = c.mark.issued && !c.traversal.probed && c.traversal.is_probe(c.position);
            !c.open && Some(c.traversal.serial) < if keeps_probe { successor_was_given } else { successor }
        };
        let best = |fits: &dyn Fn(&Candidate<'_>) -> bool| {
            let fitting = candidates.iter().filter(|c| fits(c) && !passed_over(c));
            fitting.max_by_key(|c| c.traversal.preference(c.open, wish)).map(|c| (Some(c.traversal.id), c.position))
        };

        let placed = best(&|c| c.mark.issued && !c.mark.is_used())
            .or_else(|| best(&|c| is_number && !c.mark.is_used()))
            // A guess takes numbers for cursors, so the latest walk lays claim to one that it lacks.
            .or_else(|| {
                best(&|c| {
                    wish.habits.is_guessed
                        && c.open
                        && !c.mark.is_used()
                        && Some(c.traversal.serial) == newest(&|_| true)
                })
            })
            .or_else(|| best(&|c| c.mark.is_used()));
        match (placed, ask.position) {
            (Some(choice), _) => Ok(choice),
            (None, Position::Cursor(cursor)) if self.index.has_cursor(cursor) && !wish.habits.is_guessed => {
                Err(Denial::QueryChanged)
            }
            (None, Position::Cursor(_)) if !wish.habits.resume => Err(Denial::UnknownCursor),
            // A cursor of unknown depth would spoil a finished traversal, and has no part in an expired one.
            _ => {
                Ok(best(&|c| !c.traversal.is_finished() && now < c.traversal.deadline())
                    .unwrap_or((None, ask.position)))
            }
        }
    }

    /// What the API said of this position in any walk of the query, since starting over must not
    /// shake it off: the end of its pause, and whether it turned this credential away.
    pub(super) fn holds(&self, wish: &Wish, position: Position, now: Time) -> (Time, bool) {
        self.of_query(wish.ask.query).fold((Time::default(), false), |(paused_until, denied), other| {
            let paused_until =
                if other.paused_at == position.into() { paused_until.max(other.paused_until) } else { paused_until };
            let holds = other.denied.is_some() && now < other.deadline();
            (paused_until, denied || (holds && other.chain.mark(position).denied == Some(wish.credential)))
        })
    }

    fn choose_for_page_one(&self, wish: &Wish, now: Time) -> Result<Choice, Denial> {
        if wish.strays.iter().any(|cursor| self.index.has_cursor(*cursor)) {
            return Err(Denial::StrayCursor);
        }
        // Looked up once, since a list that is polled has hundreds of traversals.
        let earlier: SmallVec<[_; 4]> = self.of_query(wish.ask.query).collect();
        let of_query = || earlier.iter().copied();
        let lacks_it = |traversal: &&Traversal| {
            !traversal.is_archived() && !traversal.chain.mark(Position::First).is_used() && now < traversal.deadline()
        };
        let lacking: Vec<_> = of_query().filter(lacks_it).collect();
        let failed_here = |traversal: &&Traversal| {
            let mark = traversal.chain.mark(Position::First);
            mark.denied == Some(wish.credential) || mark.failures > traversal.budget.retries
        };
        if let Some(keeper) = lacking.iter().copied().find(failed_here) {
            return Ok((Some(keeper.id), Position::First));
        }

        // Pages that were numbered at another size can never join up with this one.
        let joins_up = |traversal: &Traversal| {
            wish.habits.numbering != Some(Numbering::Pages)
                || traversal.spent.pages == 0
                || traversal.has_size(wish.ask.size)
        };
        let waiting =
            lacking.into_iter().filter(|traversal| traversal.is_open(wish.credential, now) && joins_up(traversal));
        if let Some(traversal) = waiting.max_by_key(|traversal| traversal.preference(true, wish)) {
            return Ok((Some(traversal.id), Position::First));
        }

        let peeked = |traversal: &&Traversal| {
            let offered_more = traversal.evidence.cursor.is_some() && traversal.latest != Reason::CaughtUp;
            offered_more && !traversal.continued && now < traversal.started + PEEKS.1
        };
        let dead_end =
            |traversal: &&Traversal| traversal.dead_end.is_some_and(|time| now < time + wish.budget.deadline);
        if of_query().filter(peeked).count() >= PEEKS.0 {
            Err(Denial::Peeking)
        } else if of_query().filter(dead_end).count() >= DEAD_ENDS {
            Err(Denial::StartingOver)
        } else {
            Ok((None, Position::First))
        }
    }
}

impl Traversal {
    /// Greater is better. A page read twice counts once, or a walk that was given up would win
    /// over the fresh one that has caught up with it, and pass on its smaller budget.
    fn preference(&self, open: bool, wish: &Wish) -> impl Ord + use<> {
        (open, self.has_size(wish.ask.size), self.evidence.distinct_pages + self.spent.reserved, self.serial)
    }
}
