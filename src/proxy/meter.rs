//! Charges each call to its run, and takes each page through the rules: admit, settle, deliver.
//!
//! A hang-up drops the call wherever it stands, so the steps that must follow one are in `Drop`.

use super::call::{Call, Known, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::audit::Event;
use crate::paging::Outcome;
use crate::traversal::{Denial, Reason, Receipt, Refused, Settled, Ticket};

pub(super) async fn meter(mut call: Box<Call>, next: Next<Box<Call>>) -> Result<Reply, Refusal> {
    let mut reservation = admit(&mut call)?;
    let result = next.run(call).await;
    match &mut reservation {
        Some(reservation) => reservation.settle(result),
        None => result,
    }
}

fn admit(call: &mut Call) -> Result<Option<Reservation>, Refusal> {
    let known = &call.known;
    let Some(list) = &mut call.list else {
        known.step(|run, terms, now| run.admit_call(terms, now))?;
        return Ok(None);
    };
    // A link's own filters may hold its position, so the journal gets those of page one.
    match known.step(|run, terms, now| run.admit(&list.wish, terms, now)) {
        Ok(ticket) => {
            *known.about.lock() = Some(ticket.about.clone());
            list.place = Some((ticket.traversal, ticket.page));
            Ok(Some(Reservation { known: known.clone(), ticket: Some(ticket) }))
        }
        Err(Refused { denial, traversal }) => {
            let stamp = traversal.map(|traversal| {
                *known.about.lock() = Some(traversal.1);
                traversal.0
            });
            if denial == Denial::StrayCursor {
                *known.about.lock() = None;
            }
            Err(Refusal::stamped(denial, stamp))
        }
    }
}

/// A reserved page. If it is dropped unsettled, the page stays charged and is missing.
struct Reservation {
    known: Known,
    ticket: Option<Ticket>,
}

impl Reservation {
    fn settle(&mut self, mut result: Result<Reply, Refusal>) -> Result<Reply, Refusal> {
        let outcome = match &mut result {
            Ok(reply) => reply.outcome.take().unwrap_or(Outcome::Unreadable),
            Err(refusal) => refusal.failure.map_or_else(|| refusal.fault.outcome(), Outcome::Failed),
        };
        let records = if let Outcome::Page(page) = &outcome { Some(page.records) } else { None };
        let resent = self.known.resent.get().is_some();
        let settled = self
            .ticket
            .take()
            .and_then(|ticket| self.known.step(|run, terms, now| run.settle(ticket, outcome, resent, terms, now)));
        let Settled { stamp, receipt, denial } = settled.ok_or(Fault::Unavailable("find this traversal"))?;

        match (result, denial) {
            (_, Some(denial)) => Err(Refusal::stamped(denial, Some(stamp))),
            (Ok(mut reply), None) => {
                (reply.stamp, reply.records) = (Some(stamp), records);
                reply.delivery = receipt.map(|receipt| Delivery(Some(Box::new((self.known.clone(), receipt)))));
                Ok(reply)
            }
            (Err(Refusal { fault, .. }), None) => {
                let stamp =
                    if let (_, Reason::UpstreamError) = fault.code() { stamp } else { stamp.refused(fault.code().1) };
                Err(Refusal::stamped(fault, Some(stamp)))
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(ticket) = &self.ticket {
            self.known.step(|run, _, _| run.abandon(ticket));
        }
    }
}

/// A page that counts as seen. If it is dropped unconfirmed, it is taken out of the evidence again.
pub(super) struct Delivery(Option<Box<(Known, Receipt)>>);

impl Delivery {
    /// The page's last byte has been handed to the agent's connection.
    pub(super) fn confirm(mut self) {
        self.0 = None;
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if let Some((known, receipt)) = self.0.as_deref() {
            known.step(|run, _, _| run.retract(receipt));
            // The journal logs its own failure, and there is no one left to refuse.
            let _ = known.proxy.journal.append(&Event::Undelivered { request: known.id, traversal: receipt.traversal });
        }
    }
}
