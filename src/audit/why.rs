//! Gathers the evidence behind one call: who asked, what allowed or barred it, and what the run had seen.

use std::io;

use serde::Deserialize;

use super::{Filter, Order, Rebuilt, Store};
use crate::clock::Time;
use crate::text::Visible;
use crate::traversal::{Basis, Reason, RequestId, TraversalId};

pub(crate) struct Evidence {
    /// In sentences that are safe for a terminal.
    pub(crate) summary: Vec<String>,
    /// The `seq` of each line that bears on the call, in order.
    pub(crate) lines: Vec<u64>,
    /// As they stood when the call was made or refused.
    pub(crate) reports: Vec<Rebuilt>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    seq: u64,
    time: Time,
    event: String,
    run: Option<String>,
    agent: Option<String>,
    upstream: Option<String>,
    method: String,
    path: String,
    filters: String,
    write: bool,
    basis: Option<Basis>,
    approval: Option<String>,
    traversal: Option<TraversalId>,
    status: Option<u16>,
    reason: Option<Reason>,
    by: String,
    undo: bool,
}

impl Store {
    /// `None` if no line tells of the request.
    pub(crate) fn why(&self, request: RequestId) -> io::Result<Option<Evidence>> {
        let all = |filter: Filter| self.find::<Entry>(&filter, Order::OldestFirst, usize::MAX);
        let own = all(Filter { request: Some(request.to_string()), ..Filter::default() })?;
        let Some(call) = own.first() else { return Ok(None) };
        let answer = own.iter().find(|line| matches!(&*line.event, "response" | "refusal"));
        // What a read brought is part of its story. What came after a write was not its basis.
        let to = Some(answer.filter(|_| !call.write).unwrap_or(call).seq);
        let before = Filter { run: call.run.clone(), to, ..Filter::default() };

        // A write's other lines name the walks that it moved.
        let read = own.iter().filter(|_| !call.write).find_map(|line| line.traversal);
        let traversal = call.basis.as_ref().map(|basis| basis.traversal).or(read);
        let mut related = Vec::new();
        if let Some(id) = traversal {
            related.extend(all(Filter { traversal: Some(id.to_string()), ..before.clone() })?);
            related.retain(|line| !line.write);
        }
        if call.approval.is_some() {
            related.extend(all(Filter { approval: call.approval.clone(), ..Filter::default() })?);
        }
        let refused = call.reason.filter(|_| call.event == "refusal");
        let order = match refused {
            Some(Reason::Revoked) => self.revocation(call)?,
            _ => None,
        };
        related.extend(order);

        // With no traversal to point at, all that the run had seen is what the decision was made on.
        let is_about_run = call.write
            || matches!(refused, Some(Reason::DiscoveryUnfinished | Reason::ApprovalRequired | Reason::RunBudget))
            || matches!(refused, Some(Reason::RestartLoop | Reason::UnknownCursor | Reason::QueryChanged));
        let mut reports = Vec::new();
        if call.run.is_some() && (traversal.is_some() || is_about_run) {
            reports = self.reports_at(&before, traversal.is_some(), call.time)?;
            reports.retain(|rebuilt| {
                traversal.map_or(call.time < rebuilt.kept_until, |id| id == rebuilt.report.traversal)
            });
        }

        let mut lines: Vec<_> = own.iter().chain(&related).map(|line| line.seq).collect();
        lines.sort_unstable();
        lines.dedup();
        let summary = summary(call, answer, &related).iter().map(|sentence| Visible(sentence).to_string()).collect();
        Ok(Some(Evidence { summary, lines, reports }))
    }

    /// The order that cut off the call's run, or its whole agent.
    fn revocation(&self, call: &Entry) -> io::Result<Option<Entry>> {
        let mut orders = Vec::new();
        for run in [&call.run, &call.agent] {
            let filter =
                Filter { run: run.clone(), event: Some("revoke".into()), to: Some(call.seq), ..Filter::default() };
            orders.extend(self.find::<Entry>(&filter, Order::NewestFirst, 1)?);
        }
        Ok(orders.into_iter().find(|order| !order.undo))
    }
}

fn summary(call: &Entry, answer: Option<&Entry>, related: &[Entry]) -> Vec<String> {
    let who = call.run.as_ref().map_or("An unknown caller".to_owned(), |run| format!("Run {run}"));
    let (mount, at) =
        (call.upstream.as_ref().map(|name| format!("/{name}")).unwrap_or_default(), call.time.timestamp());
    let mut sentences = vec![match &*call.event {
        "request" | "refusal" => {
            format!("{who} asked for {} {mount}{}{} at {at:.3}.", call.method, call.path, call.filters)
        }
        event => format!("{who} made a call at {at:.3}, whose first line is a `{event}`."),
    }];
    let told =
        answer.and_then(|answer| answer.reason).map(|reason| format!(": {} ({})", reason.words(), reason.code()));
    let told = told.unwrap_or_default();
    sentences.extend(match (&*call.event, answer.map(|answer| answer.status)) {
        ("refusal", Some(Some(status))) => {
            Some(format!("It was refused with {status} and did not reach the API{told}."))
        }
        (_, Some(Some(status))) => Some(format!("It was let through, and answered with {status}{told}.")),
        (_, Some(None)) => Some("It was let through, and the agent hung up before the answer.".to_owned()),
        ("request", None) => {
            Some("It was let through. No answer is on record: it is under way, or the proxy died.".into())
        }
        _ => None,
    });
    sentences.extend(call.write.then(|| match &call.basis {
        Some(Basis { traversal, completion, reason, view }) => {
            let detail = view.map_or(reason.words().to_owned(), |view| format!("view {}", view.code()));
            format!("Basis: its target was seen in {traversal}, which was {} ({detail}).", completion.code())
        }
        None => "Basis: none. Either no traversal of this run showed its target, or no list rule has this write among its `actions`.".to_owned(),
    }));
    sentences.extend(related.iter().filter_map(|line| {
        let done = match &*line.event {
            "approve" => "Approved",
            "deny" => "Denied",
            "revoke" => "Revoked",
            "grant" => "More budget granted",
            _ => return None,
        };
        Some(format!("{done} by {} at {:.3}.", line.by, line.time.timestamp()))
    }));
    sentences
}
