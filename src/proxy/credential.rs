//! Puts the upstream's credential into the call.

use bytes::Bytes;
use bytesize::ByteSize;
use http::{Request, Response, StatusCode};

use super::body::{self, Upload};
use super::call::{Call, Known, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use super::upstream;
use crate::budget::Span;
use crate::credential::{Fetch, Outgoing, Unsigned};

/// Every caller of the upstream may be waiting for the token.
const TOKEN_TIMEOUT: Span = Span(std::time::Duration::from_secs(20));

pub(super) async fn sign(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let Call { known, route, target, headers, body, .. } = call;
    let upstream = route.upstream;
    let outgoing = Outgoing { method: &known.head.method, target, headers, body: body.bytes().map(|bytes| &bytes[..]) };
    let mask = known.signer(route).sign(outgoing, &TokenEndpoint(known, upstream)).await.map_err(|unsigned| match unsigned {
        Unsigned::SignedChunks => Fault::BadRequest("This upload signs each chunk, which the proxy cannot sign again. Turn off payload signing in the client."),
        Unsigned::Unsignable => Fault::BadRequest("This request cannot be signed. Send a shorter URL, and its headers as plain ASCII."),
        Unsigned::Missing(_) | Unsigned::Mint(_) => {
            tracing::error!(request = %known.id, upstream = &*known.proxy.policy.upstreams[upstream].name, "{unsigned}");
            Fault::Unavailable("get this upstream's credential")
        }
    })?;

    let mut reply = next.run(call).await?;
    if reply.status == StatusCode::UNAUTHORIZED {
        call.known.signer(&call.route).turned_away();
    }
    reply.mask = Some(mask).filter(|mask| !mask.is_empty());
    Ok(reply)
}

/// Reached as its upstream is: with the same roots, client certificate and outbound proxy.
struct TokenEndpoint<'a>(&'a Known, usize);

impl Fetch for TokenEndpoint<'_> {
    async fn fetch(&self, request: Request<Bytes>) -> Result<Response<Bytes>, String> {
        let proxy = &self.0.proxy;
        let (clients, timeouts) = (&proxy.clients[self.1], proxy.policy.upstreams[self.1].timeouts);
        let exchange = async {
            let (head, body) = upstream::once(clients, request.map(Upload::Whole), timeouts).await?.into_parts();
            let body =
                body::read_page(&mut body::timed(body, timeouts.idle), ByteSize::mib(1), &proxy.room.nobody.memory)
                    .await?;
            Ok(Response::from_parts(head, body))
        };
        let answer = tokio::time::timeout(TOKEN_TIMEOUT.0, exchange)
            .await
            .unwrap_or(Err(Fault::Timeout("token", TOKEN_TIMEOUT)));
        answer.map_err(|fault| fault.to_string())
    }
}
