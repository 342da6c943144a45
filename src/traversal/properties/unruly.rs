//! An unruly client and bad luck, both read from bytes, so that a fuzzer can steer them.

use std::time::Duration;

use super::*;
use crate::budget::RunBudget;
use crate::testing::Dice;

/// No sequence of moves yields a false `complete`, overspends a budget, permits a blind write, or sets replicas apart.
pub(crate) fn check(input: &[u8]) {
    let mut dice = Dice(input);
    let (is_shared, damage) = (dice.byte() % 4 == 1, [(); 3].map(|()| dice.byte()));
    let mut world = World::roll(&mut dice);
    if is_shared {
        (world.run, world.terms.kept_ids) = (Replicas::shared(), None);
    }
    play(&mut world, &mut dice);
    check_damaged(world.run.look().entries(), damage);
}

/// Damaged entries are refused, or make a run that is stored and read back as it is.
fn check_damaged(mut entries: Vec<Entry>, [which, place, byte]: [u8; 3]) {
    entries.sort_unstable();
    let Some((name, mut value)) = take(&mut entries, which.into()) else { return };
    let place = usize::from(place) % value.len();
    value[place] = byte;
    entries.push((name, value));
    let mut run = Run::default();
    if run.restore(&entries).is_ok() {
        let stored =
            |run: &Run| BTreeSet::from_iter(run.entries().into_iter().map(|(name, value)| (name, value.len())));
        assert_eq!(stored(&replicas::restored(&run.entries())), stored(&run));
    }
}

impl World {
    pub(super) fn roll(dice: &mut Dice<'_>) -> Self {
        let (pages, records, retries) = (dice.within(1..16), dice.within(3..40), dice.pick(&[0, 1, 2]));
        let budget = TraversalBudget { pages, records, retries, deadline: Duration::from_secs(60) };
        let run = RunBudget { requests: dice.within(5..60), pages: dice.within(3..40), ..RunBudget::default() };
        Self::new(Api::roll(dice), budget, Terms { budget: run, kept: dice.within(1..8) as usize, kept_ids: Some(0) })
    }

    fn traversal(&self, which: usize) -> Option<TraversalId> {
        self.served.keys().copied().cycle().nth(which)
    }
}

/// One move of an unruly client, or of chance.
enum Move {
    Start,
    /// Takes the position that the latest page gave.
    Continue,
    /// Takes any position that any page gave: reads again, forks, or probes.
    Revisit(usize),
    Skip(u64),
    Resize(u64),
    Land(usize),
    Fail(usize, Box<Outcome>),
    /// Lands, and is written at once.
    Receive(usize),
    Deliver(usize),
    /// Its proxy dies with a call in flight, or with a page that it has not written.
    DieEarly(usize),
    DieLate(usize),
    /// The next steps go to this replica, which may not have caught up.
    Switch(usize),
    Restart,
    HangUpEarly(usize),
    HangUpLate(usize),
    Wait(u64),
    /// An operator adds pages and records to a traversal.
    Grant(usize, u64, u64),
    /// The agent gives a traversal up.
    Stop(usize),
    Write(u64),
}

impl Move {
    /// Each takes two bytes, so a change to one leaves the others as they were.
    fn roll(dice: &mut Dice<'_>) -> Self {
        let (kind, number) = (dice.within(0..72), dice.byte());
        let (which, number) = (usize::from(number), u64::from(number));
        match kind {
            0..3 => Self::Start,
            3..13 => Self::Continue,
            13..16 => Self::Revisit(which),
            16..19 => Self::Skip(number % 16),
            19..21 => Self::Resize(1 + number % 6),
            21..37 => Self::Receive(which),
            37..44 => Self::Land(which),
            44..50 => Self::Deliver(which),
            50 => Self::DieEarly(which),
            51 => Self::DieLate(which),
            52..60 => Self::Switch(which % 3),
            60 => Self::Restart,
            61..63 => Self::Fail(which / 8, Box::new(failure(which % 8))),
            63 => Self::HangUpEarly(which),
            64..66 => Self::HangUpLate(which),
            66..68 => Self::Grant(which / 16, number % 4, number / 4 % 4),
            68 => Self::Stop(which),
            69..71 => Self::Write(number % 16),
            _ => Self::Wait(number % 40),
        }
    }
}

fn failure(number: usize) -> Outcome {
    let throttled = Failure::Throttled { wait: Some(Duration::from_secs(2)) };
    let failures =
        [Failure::Server, Failure::Unsent, Failure::Rejected, Failure::Expired, Failure::Unauthorised, throttled];
    failures.map(Outcome::Failed).into_iter().chain([Outcome::Unreadable, Outcome::NotAPage]).nth(number).unwrap()
}

/// Returns whether any page said `complete`.
pub(super) fn play(world: &mut World, dice: &mut Dice<'_>) -> bool {
    let (mut flights, mut landed, mut given, mut size) = (Vec::new(), Vec::<Landed>::new(), vec![Position::First], 3);
    let mut completed = false;
    while !dice.0.is_empty() {
        match Move::roll(dice) {
            Move::Start => flights.extend(world.send(Position::First, size)),
            Move::Continue => flights.extend(world.send(given[given.len() - 1], size)),
            Move::Revisit(which) => flights.extend(world.send(given[which % given.len()], size)),
            Move::Skip(record) => {
                let position = world.api.guess(record.min(world.api.records + 2), size);
                flights.extend(world.send(position, size));
            }
            Move::Resize(new) => size = new,
            Move::Land(which) => {
                let Some(page) = take(&mut flights, which).map(|flight| world.land(flight)) else { continue };
                completed |= page.stamp.completion == Completion::Complete;
                given.push(page.next);
                landed.push(page);
            }
            Move::Receive(which) => {
                let Some(page) = take(&mut flights, which).map(|flight| world.receive(flight)) else { continue };
                completed |= page.stamp.completion == Completion::Complete;
                given.push(page.next);
            }
            Move::Deliver(which) => drop(take(&mut landed, which).map(|page| world.deliver(page))),
            Move::DieEarly(which) => drop(take(&mut flights, which).map(|flight| world.serve(&flight))),
            Move::DieLate(which) => drop(take(&mut landed, which)),
            Move::Switch(replica) => world.run.switch(replica),
            Move::Restart => world.run.restart(),
            Move::Fail(which, outcome) => {
                take(&mut flights, which).into_iter().for_each(|flight| world.fail(flight, Outcome::clone(&outcome)))
            }
            Move::HangUpEarly(which) => {
                let Some(flight) = take(&mut flights, which) else { continue };
                world.serve(&flight);
                world.run.step(|run| run.abandon(&flight.ticket));
            }
            Move::HangUpLate(which) => {
                let Some(page) = take(&mut landed, which) else { continue };
                world.run.step(|run| run.retract(&page.receipt));
            }
            Move::Grant(which, pages, records) => {
                let Some(id) = world.traversal(which) else { continue };
                world.grant(id, pages, records);
            }
            Move::Stop(which) => {
                let Some(id) = world.traversal(which) else { continue };
                world.run.step(|run| run.stop(id, None, world.now));
            }
            Move::Write(record) => world.write(record),
            // The model counts the spending of one window.
            Move::Wait(seconds) => {
                let last = Time::default() + (world.terms.budget.window - Duration::from_secs(1));
                world.now = last.min(world.now + Duration::from_secs(seconds));
            }
        }
        world.check_reports();
    }
    completed
}
