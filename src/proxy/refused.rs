//! Puts a call that did not go upstream on record.

use std::sync::Arc;

use http::Method;

use super::call::{Exchange, Known};
use super::refusal::Refusal;
use crate::audit::{Event, Verdict};
use crate::paging::{Path, Request, Scope, WITHHELD};
use crate::traversal::{ApprovalId, Reason, RequestId, Stamp};

/// Gives the id under which the journal has the refusal.
pub(super) async fn record(exchange: &Arc<Exchange>, refusal: &Refusal) -> RequestId {
    let (ration, reason, approval) = (&exchange.tenant().ration, refusal.reason(), refusal.approval());
    let told = Told { status: refusal.fault.code().0.as_u16(), reason, approval };
    // A new request for approval goes by its line's id. Only a few can wait at a time.
    if approval.is_some_and(|approval| approval.0 == exchange.id.0) || ration.take(1) {
        return write(exchange, told, refusal.stamp.as_deref(), None);
    }
    let (exchange, stamp) = (Arc::clone(exchange), refusal.stamp.clone());
    ration.share_line(reason, move |count| write(&exchange, told, stamp.as_deref(), Some(count))).await
}

struct Told {
    status: u16,
    reason: Reason,
    approval: Option<ApprovalId>,
}

fn write(exchange: &Arc<Exchange>, told: Told, stamp: Option<&Stamp>, count: Option<u64>) -> RequestId {
    let (about, Told { status, reason, approval }) = (exchange.about.lock().clone(), told);
    // A refusal with a stamp has joined a traversal, and shows the filters of its page one.
    let scope = stamp.is_none().then(|| link_scope(exchange)).flatten();
    let scope = scope.unwrap_or_else(|| about.as_ref().map_or_else(|| unread_scope(exchange), |it| it.scope.clone()));
    let call = exchange.describe(about.as_ref().map(|about| &*about.upstream), &scope);
    // A shared line speaks for no one traversal, and comes too late to say how that stands.
    let stamp = stamp.filter(|_| count.is_none());
    let (agent, upstream) = (call.agent, call.upstream);
    tracing::info!(request = %exchange.id, agent, upstream, reason = reason.code(), count, "refused");
    let verdict = Verdict { stamp, refused: Some(reason), end: about.as_ref().map_or("", |about| &about.end_signal) };
    // The journal logs its own failure, and holds the line back.
    let _ = exchange.proxy.journal.append(&Event::Refusal { call, status, count, approval, verdict });
    exchange.id
}

/// For a request, by any method, to a link that its run was given. The link's path or filters may be its cursor.
fn link_scope(exchange: &Arc<Exchange>) -> Option<Scope> {
    let known = Known { exchange: Arc::clone(exchange), run: Arc::clone(&exchange.caller.get()?.run) };
    let route = known.route().ok()?;
    let request = Request::new(&Method::GET, &route.target, &exchange.head.headers, b"").ok()?;
    let lists = &exchange.proxy.policy.upstreams[route.upstream].lists;
    let mut lists = lists.understand(&request, &known.run.key, &known).ok()?.lists;
    let link = lists.pop().filter(|listed| known.run.peek(|run| run.was_linked(listed.ask.link)))?;
    let mut scope = Scope::bare(exchange.head.method.as_str(), &link.scope.path);
    scope.filters = format!("?{WITHHELD}");
    exchange.withhold(&mut scope, [known.signer(&route)]);
    Some(scope)
}

/// For a request that was refused before it was understood, and whose query could hold anything.
pub(super) fn unread_scope(exchange: &Exchange) -> Scope {
    let (head, policy) = (&exchange.head, &exchange.proxy.policy);
    let path = head.uri.path();
    let destination = exchange
        .destination(path)
        .ok()
        .and_then(|(upstream, rest)| Some((&policy.upstreams[upstream], Path::parse(rest)?)));
    let path = destination.and_then(|(upstream, rest)| upstream.lists.route_hiding_cursor(&rest)).unwrap_or(path);
    let host =
        head.uri.authority().filter(|_| head.version < http::Version::HTTP_2 || head.method == http::Method::CONNECT);
    let host =
        host.map(|host| format!("//{}", host.as_str().rsplit('@').next().unwrap_or_default())).unwrap_or_default();
    let mut scope = Scope::bare(head.method.as_str(), &(host + path));
    exchange.withhold(&mut scope, &exchange.proxy.keyring.signers);
    scope
}
