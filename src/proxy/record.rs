//! Puts a call on record: its `request` line, and the reports that it bears on.
//!
//! A call that cannot be put on record is not made.

use std::sync::Arc;

use super::Proxy;
use super::body::Upload;
use super::call::{Call, Known, Reply};
use super::digest::Tally;
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::audit::{Event, Pushed};
use crate::clock::Time;
use crate::ledger::Unavailable;
use crate::paging::Position;
use crate::policy::Timeouts;
use crate::traversal::{About, ApprovalId, Permit, RequestId, Run, Standing, TraversalId, Write};

pub(super) async fn record(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let line = push(call).map_err(|_| Fault::JOURNAL)?;
    call.known.proxy.journal.commit(line).await.map_err(|_| Fault::JOURNAL)?;
    let _under_way = match call.write.take() {
        Some(write) => Some(Box::pin(UnderWay::begin(call.known.clone(), *write, call.upstream().timeouts)).await?),
        None => None,
    };
    if let (Upload::Flowing(flow), true) = (&mut call.body, call.known.proxy.policy.audit.digests) {
        flow.tally = Some(Tally::new(&call.known.exchange, "request"));
    }
    next.run(call).await
}

/// A write that has left. Until it ends, however that is, it may move a list that is being read.
struct UnderWay(Known, Arc<Write>);

impl UnderWay {
    async fn begin(known: Known, (mut write, permit): (Write, Permit), timeouts: Timeouts) -> Result<Self, Fault> {
        // Only the gate needs these, and a shared store is sent every write in flight with each new one.
        write.intents.iter_mut().for_each(|intent| intent.targets = None);
        let under_way = Self(known, Arc::new(write));
        let Self(known, write) = &under_way;
        let begin = known.run.step(|run, _, now| {
            permit.basis.into_iter().for_each(|basis| run.note_action(write, basis));
            let moved = run.begin_write(write, now + timeouts.connect.0 + timeouts.header.0);
            moved.into_iter().filter_map(|id| run.standing(id, now)).collect::<Vec<_>>()
        });
        known.record_standings(begin.await?);
        Ok(under_way)
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        let write = Arc::clone(&self.1);
        self.0.run.step_later(move |run, _, now| run.end_write(&write, now), drop);
    }
}

/// A step that changes a report and gives no stamp must leave a line, or the journal's report would differ.
impl Known {
    pub(super) async fn amend(&self, id: TraversalId, change: impl Fn(&mut Run, Time)) -> Result<(), Unavailable> {
        let step = self.run.step(|run, _, now| {
            change(run, now);
            run.standing(id, now)
        });
        step.await.map(|standing| self.record_standings(standing))
    }

    /// The same where the step cannot be awaited.
    pub(super) fn amend_later(&self, id: TraversalId, change: impl Fn(&mut Run) + Send + 'static) {
        let known = self.clone();
        let step = move |run: &mut Run, _: &_, now| {
            change(run);
            run.standing(id, now)
        };
        self.run.step_later(step, move |standing| known.record_standings(standing));
    }

    pub(super) fn record_standings(&self, standings: impl IntoIterator<Item = (Standing, Arc<About>)>) {
        self.proxy.record_standings(Some(self.id), &self.run.name, standings);
    }
}

impl Proxy {
    pub(super) fn record_standings(
        &self,
        request: Option<RequestId>,
        run: &str,
        standings: impl IntoIterator<Item = (Standing, Arc<About>)>,
    ) {
        for (standing, about) in standings {
            // The journal holds the line back if it cannot write it now.
            let _ = self.journal.append(&Event::Standing { request, run, standing: &standing, about: &about });
        }
    }
}

fn push(call: &Call) -> std::io::Result<Pushed> {
    let about = call.known.about.lock().clone().unwrap_or_default();
    let list = call.lists.iter().find(|list| list.place.is_some());
    let ((traversal, page), ask) = (list.and_then(|list| list.place).unzip(), list.map(|list| list.wish.ask));
    let cursor = ask.and_then(|ask| if let Position::Cursor(cursor) = ask.position { Some(cursor) } else { None });
    let line = call.known.proxy.journal.push(&Event::Request {
        call: call.known.describe(Some(&about.upstream), &about.scope),
        write: !call.is_read,
        basis: call.write.as_ref().map(|write| write.1.basis),
        approval: call
            .write
            .as_ref()
            .and_then(|write| write.1.approval.as_ref())
            .map(|approval| ApprovalId(approval.id)),
        traversal,
        page,
        page_size: ask.and_then(|ask| ask.size),
        cursor,
        sha256: call.body.bytes().and_then(|body| call.known.digest(body)),
        spent: call.known.spending(),
    })?;
    // From here on the call has a line, which a `response` must close whether or not it is made.
    call.known.recorded.get_or_init(|| traversal.zip(page));
    Ok(line)
}
