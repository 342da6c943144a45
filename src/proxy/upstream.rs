//! Sends a call to its upstream's origin, and nowhere else.

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use http::header::{EXPECT, UPGRADE};
use http::{Request, Response, StatusCode, Uri};
use hyper::ext::ReasonPhrase;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::body::{self, Upload, root_cause};
use super::call::{Answer, Call, Payload, Reply};
use super::connect::{self, Clients};
use super::headers;
use super::pool::{Download, Pool};
use super::refusal::{Fault, Refusal};
use crate::policy::Timeouts;

/// How long an upload waits for `100 Continue` from a server that may not know of it.
const CONTINUE_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn send(call: &mut Call) -> Result<Reply, Refusal> {
    let Call { known, route, target, headers, body, is_read, lists, .. } = call;
    let (headers, body) = (take(headers), take(body));
    let (upstream, clients) = (&known.proxy.policy.upstreams[route.upstream], &known.proxy.clients[route.upstream]);
    let (base, pooled) = (&upstream.lists.base, !headers.contains_key(UPGRADE));
    let request = |headers, body| {
        let path = base.rooted(target).map_err(|_| Fault::BadRequest("The URL is too long. Send a shorter one."))?;
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (known.head.method.clone(), path.into(), headers);
        Ok::<_, Fault>(request)
    };
    let peer = Peer { clients, origin: &base.origin, timeouts: upstream.timeouts };

    // Where the server holds the position, a second call would skip the page that the first one took.
    let repeatable = *is_read && !lists.iter().any(|list| list.wish.habits.stateful);
    let spare = body.bytes().filter(|_| repeatable).map(|bytes| (headers.clone(), bytes.clone()));
    let result = match (peer.attempt(request(headers, body)?, pooled).await, spare) {
        (Err(Failed::Stale(_)), Some((headers, bytes))) => {
            known.resent.get_or_init(|| ());
            Box::pin(peer.attempt(request(headers, Upload::Whole(bytes))?, false)).await
        }
        (result, _) => result,
    };
    let result = result.map_err(Fault::from).and_then(|response| match response.status() {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED if clients.is_relayed(peer.origin) => {
            Err(Fault::Unreachable(connect::LOGIN_REFUSED.into()))
        }
        StatusCode::SWITCHING_PROTOCOLS if pooled => Err(Fault::unasked_switch()),
        _ if headers::has_foreign_coding(response.headers()) => Err(Fault::Undecodable),
        _ => Ok(response),
    });
    let response =
        result.inspect_err(|fault| tracing::warn!(request = %known.id, upstream = &*upstream.name, "{fault}"))?;

    let (mut head, body) = response.into_parts();
    headers::strip(&mut head.headers);
    let mut reply = Answer::new(head.status, head.headers, Payload::Stream(body::timed(body, upstream.timeouts.idle)));
    reply.upgrade = head.extensions.remove();
    // The phrase is not masked. What is left has a type that hyper keeps to itself.
    head.extensions.remove::<ReasonPhrase>();
    reply.spelling = head.extensions;
    Ok(reply)
}

/// Makes a call on a connection of its own.
pub(super) async fn once(
    clients: &Clients,
    request: Request<Upload>,
    timeouts: Timeouts,
) -> Result<Response<Download>, Fault> {
    Ok(Peer { clients, origin: &request.uri().clone(), timeouts }.attempt(request, false).await?)
}

impl From<Failed> for Fault {
    fn from((Failed::Stale(fault) | Failed::Other(fault)): Failed) -> Self {
        fault
    }
}

enum Failed {
    /// A connection that had served before died without answering.
    Stale(Fault),
    Other(Fault),
}

/// An origin, and how it is reached.
struct Peer<'a> {
    clients: &'a Clients,
    origin: &'a Uri,
    timeouts: Timeouts,
}

impl Peer<'_> {
    async fn attempt(&self, mut request: Request<Upload>, pooled: bool) -> Result<Response<Download>, Failed> {
        self.clients.add_login(self.origin, request.headers_mut());
        let moved = prepare_upload(&mut request);
        let mut response = pin!(self.exchange(request, pooled));
        loop {
            return match timeout(self.timeouts.header.0, &mut response).await {
                Ok(result) => result,
                Err(_) if moved.as_ref().is_some_and(|moved| moved.swap(false, Relaxed)) => continue,
                Err(_) => Err(Failed::Other(Fault::Timeout("header", self.timeouts.header))),
            };
        }
    }

    async fn exchange(&self, mut request: Request<Upload>, pooled: bool) -> Result<Response<Download>, Failed> {
        let pool = pooled.then_some(&self.clients.pool);
        loop {
            let (mut link, has_served) = match pool.and_then(Pool::take) {
                Some(link) => (link, true),
                None => {
                    let connecting =
                        Box::pin(self.clients.connect(self.origin, request.headers().contains_key(UPGRADE)));
                    (connecting.await.map_err(Failed::Other)?, false)
                }
            };
            let is_flowing = request.body().bytes().is_none();
            let failure = match link.send(self.origin, request).await {
                Ok(response) => {
                    if let Some(pool) = pool.filter(|_| !has_served) {
                        pool.offer(&link);
                    }
                    let mut response = response.map(|body| Download::new(body, link, pool));
                    if is_flowing || response.status() == StatusCode::SWITCHING_PROTOCOLS {
                        response.body_mut().detach();
                    }
                    return Ok(response);
                }
                Err(failure) => failure,
            };
            let failed = if has_served && failure.is_silence() { Failed::Stale } else { Failed::Other };
            // What never left can go on another connection, even if it is a write.
            let unsent = failure.unsent.filter(|_| has_served);
            request = unsent.ok_or_else(|| failed(Fault::Broken(root_cause(&failure.error))))?;
        }
    }
}

/// Lets the upstream, not the proxy, invite a body that waits for it. Returns the sign of the upload's progress.
fn prepare_upload(request: &mut Request<Upload>) -> Option<Arc<AtomicBool>> {
    let invitation = request.headers().contains_key(EXPECT).then(|| {
        let invitation = Arc::new(Notify::new());
        let sender = Arc::clone(&invitation);
        hyper::ext::on_informational(request, move |response| {
            if response.status() == StatusCode::CONTINUE {
                sender.notify_one();
            }
        });
        invitation
    });
    let Upload::Flowing(flow) = request.body_mut() else { return None };
    if let Some(invitation) = invitation {
        flow.gate =
            Some(Box::pin(async move { timeout(CONTINUE_WAIT, invitation.notified()).await.unwrap_or_default() }));
    }
    Some(Arc::clone(&flow.moved))
}
