//! Rebuilds boundary reports from lines.
//!
//! No rule is applied a second time here. Each line that changes a traversal carries the [`Standing`]
//! that the rules gave it, and a report is the latest of those, with what the other lines add.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::{Filter, Store};
use crate::clock::{self, Time};
use crate::paging::{Digest, Scope};
use crate::text::Visible;
use crate::traversal::{About, Basis, Caveats, Reason, Report, Seen, Standing, Story, TraversalId, View};

/// Marks the line of a write whose target was in no list. Inside a string, its quotes would be escaped.
pub(crate) const NO_BASIS: &str = r#""basis":null"#;

#[derive(Serialize)]
pub(crate) struct Rebuilt {
    pub(crate) run: Arc<str>,
    #[serde(flatten)]
    pub(crate) report: Report,
    #[serde(skip)]
    pub(super) kept_until: Time,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    seq: u64,
    time: Time,
    event: String,
    run: Option<String>,
    upstream: Option<String>,
    method: Option<String>,
    path: String,
    filters: String,
    basis: Option<Basis>,
    traversal: Option<TraversalId>,
    page: u64,
    seen: Option<Seen>,
    next_cursor: Option<Digest>,
    standing: Option<Written>,
    finding: Option<String>,
}

/// A [`Standing`] as a line has it.
#[derive(Deserialize)]
struct Written {
    query: Digest,
    state: Reason,
    #[serde(default)]
    caveats: Caveats,
    view: Option<View>,
    page_size: Option<u64>,
    #[serde(default)]
    continued: bool,
    #[serde(default)]
    finished: bool,
    end: Option<Arc<str>>,
    same_as_previous: Option<bool>,
    times: [u64; 4],
}

/// What the lines so far say of one traversal.
#[derive(Default)]
struct Walk {
    /// Its first line.
    seq: u64,
    about: About,
    standing: Option<Standing>,
    finding: Option<String>,
    actions: Vec<String>,
    action_count: usize,
}

#[derive(Default)]
struct Run {
    walks: HashMap<TraversalId, Walk>,
    /// When its token was taken back, which is when its last live report was made.
    ended: Option<Time>,
}

impl Store {
    /// The reports of the runs that `filter` names, by run and oldest first. Without `all`, there is one for each
    /// query, and a further one for each time that the proxy had forgotten the query.
    pub(crate) fn reports(&self, filter: &Filter, all: bool) -> io::Result<Vec<Rebuilt>> {
        self.reports_at(filter, all, filter.until.map_or(clock::calendar(), |until| until.min(clock::calendar())))
    }

    /// How many writes of each run no report shows.
    pub(crate) fn writes_without_basis(&self, filter: Filter) -> io::Result<BTreeMap<String, u64>> {
        let mut counts = BTreeMap::new();
        self.each(&Filter { any_of: vec![NO_BASIS.into()], ..filter }, |line: Entry| {
            *counts.entry(line.run.unwrap_or_default()).or_default() += 1;
        })?;
        Ok(counts)
    }

    pub(super) fn reports_at(&self, filter: &Filter, all: bool, now: Time) -> io::Result<Vec<Rebuilt>> {
        let (mut runs, mut crashes) = (BTreeMap::<String, Run>::new(), Vec::new());
        self.each(filter, |mut line: Entry| {
            if let Some(name) = line.run.take() {
                runs.entry(name).or_default().take(line);
            }
        })?;
        self.each(&Filter { event: Some("recovery".into()), ..Filter::default() }, |line: Entry| {
            crashes.push(line.seq)
        })?;

        let mut reports = Vec::new();
        for (name, run) in runs {
            let (name, now) = (Arc::from(name), run.ended.unwrap_or(now));
            // A crash forgets every traversal.
            let mut queries = HashMap::<_, Vec<_>>::default();
            for walk in run.walks.values() {
                if let Some(standing) = walk.standing.as_ref().filter(|standing| !standing.is_void()) {
                    let epoch = crashes.partition_point(|crash| *crash < walk.seq);
                    queries.entry((epoch, standing.query)).or_default().push((walk, standing));
                }
            }
            let mut own = Vec::new();
            for mut walks in queries.into_values() {
                walks.sort_unstable_by_key(|(walk, standing)| (standing.started, walk.seq));
                // A query is forgotten with its last traversal, and then its starts are counted anew.
                let (mut from, mut kept_until) = (0, Time::default());
                for (place, (_, standing)) in walks.iter().enumerate() {
                    if kept_until <= standing.started {
                        report_query(&walks[std::mem::replace(&mut from, place)..place], all, now, &mut own);
                    }
                    kept_until = kept_until.max(standing.kept_until);
                }
                report_query(&walks[from..], all, now, &mut own);
            }
            own.sort_unstable_by_key(|(seq, _, report)| (report.started, *seq));
            reports.extend(own.into_iter().map(|(_, kept_until, report)| Rebuilt {
                run: Arc::clone(&name),
                report,
                kept_until,
            }));
        }
        Ok(reports)
    }
}

/// Takes the traversals of one query from the newest back, in the groups that the proxy held at one time.
fn report_query(mut walks: &[(&Walk, &Standing)], all: bool, now: Time, out: &mut Vec<(u64, Time, Report)>) {
    let starts = walks.len() as u64;
    while let Some(((_, newest), older)) = walks.split_last() {
        let forgotten = older.iter().rposition(|(_, standing)| standing.kept_until <= newest.last_call);
        let held;
        (walks, held) = walks.split_at(forgotten.map_or(0, |place| place + 1));
        let speaker = held.iter().rposition(|(_, standing)| standing.is_telling()).unwrap_or(held.len() - 1);
        for (place, (walk, standing)) in held.iter().enumerate().filter(|(place, _)| all || *place == speaker) {
            let acting = if all { &held[place..=place] } else { held };
            let actions = acting.iter().flat_map(|(walk, _)| Story::listed(&walk.actions, walk.action_count)).collect();
            let story = Story { starts, finding: walk.finding.clone(), actions };
            out.push((walk.seq, standing.kept_until, Report::new(&standing.at(now), &walk.about, story)));
        }
    }
}

impl Run {
    fn take(&mut self, line: Entry) {
        // A forged line can hold anything, and is printed before `verify` has had its say.
        let safe = |text: &str| Visible(text).to_string();
        let scope = line.method.as_deref().map(|method| Scope {
            method: safe(method),
            path: safe(&line.path),
            filters: safe(&line.filters),
        });
        if line.event == "end" {
            self.ended = Some(line.time);
        }
        if let Some((walk, write)) =
            line.basis.and_then(|basis| self.walks.get_mut(&basis.traversal)).zip(scope.as_ref())
        {
            walk.action_count += 1;
            walk.actions.extend((walk.actions.len() < Story::LISTED_ACTIONS).then(|| write.to_string()));
        }
        let Some(traversal) = line.traversal else { return };
        let walk = self.walks.entry(traversal).or_insert_with(|| Walk { seq: line.seq, ..Walk::default() });
        if let Some(scope) = scope.filter(|_| line.event == "standing" || walk.about.scope.method.is_empty()) {
            (walk.about.scope, walk.about.upstream) = (scope, safe(&line.upstream.unwrap_or_default()).into());
        }
        walk.finding = line.finding.or(walk.finding.take());
        // A scan speaks for its query from when its second page is asked for.
        walk.standing.iter_mut().for_each(|standing| standing.continued |= line.page > 1);

        let Some((written, seen)) = line.standing.zip(line.seen) else { return };
        let after = |time: Time, millis| time + Duration::from_millis(millis);
        let started = after(Time::default(), written.times[0]);
        let standing = Standing {
            traversal,
            query: written.query,
            seen,
            reason: written.state,
            caveats: written.caveats,
            view: written.view,
            cursor: line.next_cursor.filter(|_| !written.finished),
            page_size: written.page_size,
            continued: written.continued,
            ended: written.end.is_some(),
            finished: written.finished,
            same_as_previous: written.same_as_previous,
            started,
            last_call: after(started, written.times[1]),
            deadline: after(started, written.times[2]),
            kept_until: after(started, written.times[3]),
        };
        // A call that reads several lists has one `response`, so only their own lines are sure to name each one's end.
        if let Some(end) = written.end.filter(|_| line.event == "standing" || walk.about.end_signal.is_empty()) {
            walk.about.end_signal = end;
        }
        if walk.standing.is_none_or(|known| !standing.precedes(&known)) {
            walk.standing = Some(standing);
        }
    }
}
