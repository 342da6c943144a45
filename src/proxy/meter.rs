//! Charges each call to its run, and takes each page through the rules: admit, settle, deliver.
//!
//! A hang-up drops the call wherever it stands, so the steps that must follow one are in `Drop`.

use std::sync::Arc;

use smallvec::SmallVec;

use super::call::{Call, Known, List, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::audit::Event;
use crate::paging::Outcome;
use crate::traversal::{Denial, Reason, Receipt, Refused, Run, Settled, Stamp, Ticket};

pub(super) async fn meter(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let mut reservation = Reservation { known: call.known.clone(), tickets: SmallVec::new() };
    if call.lists.is_empty() {
        reservation.known.run.step(|run, terms, now| run.admit_call(terms, now)).await??;
    } else {
        reservation.admit(&mut call.lists, true).await?;
    }
    let mut result = next.run(call).await;

    // What only its answer shows to be a page is charged now, or withheld.
    let mut discovered = result.as_mut().ok().and_then(|reply| reply.discovered.take());
    if let Some(list) = &mut discovered {
        Box::pin(reservation.replace(list)).await?;
    }
    let is_revealed = discovered.is_some();
    if let Some(list) = discovered.as_deref().into_iter().chain(call.lists.first()).find(|list| list.rule.is_guessed())
    {
        reservation.record_guess(&list.rule);
    }
    if reservation.tickets.is_empty() { result } else { reservation.settle(result, is_revealed).await }
}

/// Reserved pages, by the number of their list. If they are dropped unsettled, they stay charged and are missing.
struct Reservation {
    known: Known,
    tickets: SmallVec<[(usize, Ticket); 1]>,
}

impl Reservation {
    async fn admit(&mut self, lists: &mut [List], charge_request: bool) -> Result<(), Refusal> {
        let known = &self.known;
        // A link's own filters may hold its position, so the journal gets those of page one.
        let wishes = || lists.iter().map(|list| &list.wish);
        match known.run.step(|run, terms, now| run.admit(wishes(), charge_request, terms, now)).await? {
            Ok(tickets) => self.tickets = tickets,
            Err(Refused { denial, traversal }) => {
                let (stamp, about) = traversal.map(|traversal| *traversal).unzip();
                if about.is_some() || denial == Denial::StrayCursor {
                    *known.about.lock() = about;
                }
                return Err(Refusal::stamped(denial, stamp));
            }
        }
        *known.about.lock() = self.tickets.first().map(|(_, ticket)| ticket.about.clone());
        for (number, ticket) in &self.tickets {
            lists[*number].place = Some((ticket.traversal, ticket.page));
        }
        Ok(())
    }

    /// Gives back what was reserved, and reserves a page of the list that the answer really is.
    async fn replace(&mut self, list: &mut List) -> Result<(), Refusal> {
        while let Some((_, ticket)) = self.tickets.pop() {
            self.settle_one(&ticket, &Outcome::NotAList).await?;
        }
        self.admit(std::slice::from_mut(list), false).await
    }

    /// For `pagewarden suggest`. The second page is the first to show where the position goes.
    fn record_guess(&self, rule: &crate::paging::Rule) {
        for (_, Ticket { about, traversal, .. }) in self.tickets.iter().filter(|(_, ticket)| ticket.page <= 2) {
            let (rule, position_seen) = rule.suggestion(&about.scope.method, &about.scope.path);
            // The journal logs its own failure, and the page's own line will be refused for it.
            let _ = self.known.proxy.journal.append(&Event::Guess {
                upstream: &about.upstream,
                traversal: *traversal,
                rule: &rule,
                position_seen,
            });
        }
    }

    async fn settle_one(&self, ticket: &Ticket, outcome: &Outcome) -> Result<Option<Box<Settled>>, Fault> {
        let resent = self.known.resent.get().is_some();
        let settle = self.known.run.step(|run, terms, now| {
            run.is_reserved(ticket).then(|| run.settle(ticket, outcome, resent, terms, now).map(Box::new))
        });
        settle.await?.ok_or(Fault::LEDGER)
    }

    async fn settle(&mut self, result: Result<Reply, Refusal>, is_revealed: bool) -> Result<Reply, Refusal> {
        // The call's own two lines can describe one list, if that was known before the call.
        let needs_lines = is_revealed || self.tickets.len() > 1;
        let (mut urgent, mut records, mut denial) = (None::<Stamp>, None, None);
        let mut delivery = Delivery(self.known.clone(), Vec::with_capacity(self.tickets.len()));
        while !self.tickets.is_empty() {
            let (number, ticket) = self.tickets.remove(0);
            let outcome = match &result {
                Ok(reply) => reply.outcomes.get(number).unwrap_or(&Outcome::Unreadable),
                Err(refusal) => &refusal.failure.map_or_else(|| refusal.fault.outcome(), Outcome::Failed),
            };
            if let Outcome::Page(page) = outcome {
                *records.get_or_insert(0) += page.records;
            }
            let Some(mut settled) = self.settle_one(&ticket, outcome).await? else { continue };
            let Settled { stamp, waits, receipt, denial: denied } = &mut *settled;
            if let Some(receipt) = receipt.take().map(|receipt| &*delivery.1.push_mut(receipt)).filter(|_| *waits) {
                let closing = Box::pin(self.known.run.wait_for(|run, now| run.closing_stamp(receipt, now)));
                *stamp = closing.await?.unwrap_or(*stamp);
            }
            if needs_lines {
                self.known.record_standings([(stamp.standing, ticket.about)]);
            }
            if urgent.as_ref().is_none_or(|urgent| urgent.urgency() <= stamp.urgency()) {
                urgent = Some(*stamp);
            }
            denial = denial.or(*denied);
        }
        let (delivery, stamp) = (Some(delivery).filter(|delivery| !delivery.1.is_empty()), urgent);
        match (result, denial) {
            (_, Some(denial)) => Err(Refusal::stamped(denial, stamp)),
            (Ok(mut reply), None) => {
                (reply.stamp, reply.records, reply.delivery) = (stamp, records, delivery);
                Ok(reply)
            }
            (Err(Refusal { fault, .. }), None) => {
                let reason = fault.code().1;
                Err(Refusal::stamped(
                    fault,
                    stamp.map(|stamp| if reason == Reason::UpstreamError { stamp } else { stamp.refused(reason) }),
                ))
            }
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        for (_, ticket) in self.tickets.drain(..) {
            self.known.amend_later(ticket.traversal, move |run| run.abandon(&ticket));
        }
    }
}

/// Pages that have been judged. If they are dropped unconfirmed, they are taken out of the evidence again.
pub(super) struct Delivery(Known, Vec<Receipt>);

impl Delivery {
    /// The last byte has been handed to the agent's connection.
    pub(super) fn confirm(mut self) {
        let (run, receipts) = (Arc::clone(&self.0.run), std::mem::take(&mut self.1));
        // Only now is a list complete, and only this line lets a report from the journal say so.
        let confirm = move |run: &mut Run, terms: &_, now| -> Vec<_> {
            receipts.iter().for_each(|receipt| run.confirm(receipt, terms, now));
            receipts.iter().filter_map(|receipt| run.standing_if_complete(receipt.traversal, now)).collect()
        };
        run.step_later(confirm, move |complete| self.0.record_standings(complete));
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let Self(known, receipts) = self;
        for receipt in receipts.drain(..) {
            let traversal = receipt.traversal;
            // The journal logs its own failure, and there is no one left to refuse.
            let _ =
                known.proxy.journal.append(&Event::Undelivered { request: known.id, run: &known.run.name, traversal });
            known.amend_later(traversal, move |run| run.retract(&receipt));
        }
    }
}
