//! Seeded games of unruly clients, and healthy walks that must end complete.

use std::time::Duration;

use proptest::prelude::*;

use super::api::Dialect;
use super::*;
use crate::budget::RunBudget;
use crate::testing::{Dice, seeded};

/// How a healthy client goes through the list.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Manner {
    InOrder,
    /// Gives up after this many pages and starts over.
    Restarting(u64),
    /// Reads the page with this number twice.
    Rereading(u64),
    /// Asks once more after the last page.
    Probing,
}

/// Walks to the end, and returns whether it was told `complete`. `failures` are spent one by one on its pages.
fn walk(world: &mut World, manner: Manner, size: u64, mut failures: u32) -> Result<bool, Denial> {
    let (mut position, mut count, mut manner) = (Position::First, 0, manner);
    let mut completed = false;
    loop {
        let flight = world.send(position, size)?;
        if failures > 0 && count % 2 == 1 {
            failures -= 1;
            world.fail(flight, Outcome::Failed(Failure::Throttled { wait: Some(Duration::from_secs(1)) }));
            world.now = world.now + Duration::from_secs(1);
            continue;
        }
        let page = world.receive(flight);
        count += 1;
        completed |= page.stamp.reason == Reason::EndReached;
        match manner {
            Manner::Restarting(after) if after == count && !page.is_last => {
                (position, count, manner) = (Position::First, 0, Manner::InOrder)
            }
            Manner::Rereading(number) if number == count => manner = Manner::InOrder,
            Manner::Probing if page.is_last && world.api.signal != Signal::EmptyPage && world.api.records > 0 => {
                (position, manner) = (page.next, Manner::InOrder)
            }
            _ if page.is_last => return Ok(completed),
            _ => position = page.next,
        }
    }
}

fn ample() -> Terms {
    Terms { budget: RunBudget::default(), kept: 100, kept_ids: Some(0) }
}

fn apis() -> impl Strategy<Value = Api> {
    any::<[u8; 5]>().prop_map(|bytes| Api::roll(&mut Dice(&bytes)))
}

fn games() -> impl Strategy<Value = Vec<u8>> {
    prop::collection::vec(any::<u8>(), 15..215)
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn nothing_yields_a_false_complete_or_an_overspent_budget(game in games()) {
        check(&game);
    }

    #[test]
    fn healthy_walks_one_after_another_end_complete(
        api in apis(),
        size in 1..7_u64,
        walks in prop::collection::vec((0..4_u8, 1..5_u64, 0..3_u32, 0..400_u64), 1..5),
    ) {
        let stateful = api.dialect == Dialect::Stateful;
        // Just enough: the walk, and one page to read again or to probe with.
        let budget = TraversalBudget { pages: api.pages(size) + 1, ..TraversalBudget::default() };
        let mut world = World::new(api, budget, ample());
        for (manner, number, failures, pause) in walks {
            let manner = match manner {
                1 => Manner::Restarting(number),
                2 if !stateful => Manner::Rereading(number),
                3 => Manner::Probing,
                _ => Manner::InOrder,
            };
            let completed = walk(&mut world, manner, size, if stateful { 0 } else { failures });
            prop_assert_eq!(completed, Ok(true), "{:?}", manner);
            world.now = world.now + Duration::from_secs(pause);
        }
    }

    #[test]
    fn an_archived_walk_keeps_its_report_and_takes_no_more_pages(api in apis(), size in 1..7_u64) {
        let budget = TraversalBudget { pages: api.pages(size) + 1, ..TraversalBudget::default() };
        let (mut world, first) = (World::new(api, budget, ample()), TraversalId(0));
        let is_archived = |world: &World| world.run.look().traversals[&first].is_archived();
        let report = |world: &World| serde_json::json!(world.run.look().report(first, world.now).unwrap());
        for pause in [9, 1] {
            prop_assert_eq!(walk(&mut world, Manner::InOrder, size, 0), Ok(true));
            prop_assert!(!is_archived(&world));
            world.now = world.now + Duration::from_secs(pause);
        }
        let (whole, calls) = (report(&world), world.served[&first]);
        for manner in [Manner::InOrder, Manner::Probing] {
            prop_assert_eq!(walk(&mut world, manner, size, 0), Ok(true));
            prop_assert!(is_archived(&world));
            for field in ["completion", "reason", "caveats", "pages", "records", "unique", "view"] {
                prop_assert_eq!(&report(&world)[field], whole.get(field).unwrap());
            }
            prop_assert_eq!((world.served[&first], &whole["completion"]), (calls, &"complete".into()));
            world.run.restart();
        }
    }

    #[test]
    fn healthy_walks_side_by_side_end_complete_on_an_exact_budget(
        api in apis(),
        size in 1..7_u64,
        clients in 1..=10_usize,
        turns in prop::collection::vec(any::<usize>(), 1..40),
        // Each step is taken by some replica, and their clocks differ.
        clocks in prop::collection::vec(0..5000_u64, 1..8),
    ) {
        let budget = TraversalBudget { pages: api.pages(size), ..TraversalBudget::default() };
        let mut world = World::new(api, budget, ample());
        let mut waiting: Vec<(Position, Option<Flight>)> = (0..clients).map(|_| (Position::First, None)).collect();
        let (mut turns, mut clocks) = (turns.into_iter().cycle(), clocks.into_iter().cycle());
        while let Some(client) = take(&mut waiting, turns.next().unwrap()) {
            world.now = Time::default() + Duration::from_millis(clocks.next().unwrap());
            match client {
                (position, None) => waiting.push((position, Some(world.send(position, size).unwrap()))),
                (_, Some(flight)) => match world.receive(flight) {
                    page if page.is_last => prop_assert_eq!(page.stamp.reason, Reason::EndReached),
                    page => waiting.push((page.next, None)),
                },
            }
        }
    }

    #[test]
    fn numbered_pages_in_any_order_end_complete(
        mut api in apis(),
        dialect in prop::sample::select(&[Dialect::Pages, Dialect::Offsets][..]),
        size in 1..7_u64,
        turns in prop::collection::vec(any::<usize>(), 1..20),
    ) {
        api.dialect = dialect;
        let (pages, served, total) = (api.pages(size), size.min(api.largest), api.records);
        let mut world = World::new(api, TraversalBudget { pages, ..TraversalBudget::default() }, ample());
        let mut turns = turns.into_iter().cycle();
        let starts = (0..pages).map(|page| if world.api.dialect == Dialect::Pages { page * served } else { (page * served).min(total) });
        let mut unsent: Vec<_> = starts.collect();
        let mut flights = Vec::new();
        while let Some(start) = take(&mut unsent, turns.next().unwrap()) {
            let position = world.api.guess(start, size);
            flights.push(world.send(position, size).unwrap());
        }
        while let Some(flight) = take(&mut flights, turns.next().unwrap()) {
            prop_assert_eq!(world.receive(flight).stamp.reason == Reason::EndReached, flights.is_empty());
        }
    }
}

/// Takes a page that names one record, and says that it is the last or gives a link.
fn take_page(run: &mut Run, wishes: &[Wish], link: Option<Digest>, now: Time) -> Result<(), Denial> {
    use crate::paging::{Continuation, Ending, IssuedLink, Page};
    for (_, ticket) in run.admit(wishes.iter(), true, &ample(), now).map_err(|refused| refused.denial)? {
        let link = link.map(|key| IssuedLink { query: key, key, size: None, order: None, path: None });
        let page = Page {
            records: 1,
            ending: if link.is_some() { Ending::No } else { Ending::Yes },
            continuations: link
                .map(|link| Continuation { position: Position::First, link: Some(link) })
                .into_iter()
                .collect(),
            ..Page::default()
        };
        let settled = run.settle(&ticket, &Outcome::Page(page), false, &ample(), now).unwrap();
        run.confirm(&settled.receipt.unwrap(), &ample(), now);
    }
    Ok(())
}

fn page_one(query: u64) -> Wish {
    let ask = Ask { query: Digest::of(&query), link: Digest::of(&query), ..Ask::default() };
    let habits = Habits { has_cursors: true, is_confirmed: true, ..Default::default() };
    wish(TraversalId(query), ask, habits, TraversalBudget::default())
}

#[test]
fn an_archived_walks_link_is_not_taken_for_page_one() {
    let (mut run, start, later) = (Run::default(), Time::default(), Time::default() + Duration::from_secs(10));
    take_page(&mut run, &[page_one(1)], Some(Digest::of(&2_u64)), start).unwrap();
    take_page(&mut run, &[page_one(2)], None, start).unwrap();
    take_page(&mut run, &[page_one(3)], None, later).unwrap();
    assert_eq!(take_page(&mut run, &[page_one(2)], None, later), Err(Denial::UnknownCursor));
}

#[test]
fn lists_that_are_read_in_one_call_are_not_archived() {
    let mut run = Run::default();
    take_page(&mut run, &[page_one(1), page_one(2)], None, Time::default()).unwrap();
    take_page(&mut run, &[page_one(3)], None, Time::default()).unwrap();
    take_page(&mut run, &[page_one(4)], None, Time::default() + Duration::from_secs(10)).unwrap();
    assert_eq!([1, 2, 3].map(|id| run.traversals[&TraversalId(id)].is_archived()), [false, false, true]);
}

/// Rules that never said `complete` would pass the first property too.
#[test]
fn unruly_clients_do_reach_complete() {
    use proptest::strategy::ValueTree;
    let mut runner = proptest::test_runner::TestRunner::deterministic();
    let completes = |game: &Vec<u8>| {
        let mut dice = Dice(game);
        unruly::play(&mut World::roll(&mut dice), &mut dice)
    };
    let completed = (0..300).map(|_| games().new_tree(&mut runner).unwrap().current()).filter(completes).count();
    assert!(completed > 75, "only {completed} of 300");
}
