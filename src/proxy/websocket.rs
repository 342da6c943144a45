//! WebSocket upgrades. Messages are relayed whole, so that a secret split over frames is still masked.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, request};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};

use super::call::{Call, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::credential::Mask;

/// Anything can be sent over one, so it counts as a write.
pub(super) fn is_wanted(head: &request::Parts) -> bool {
    head.method == Method::GET
        && head.headers.get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(super) fn is_asked_for(call: &Call) -> bool {
    is_wanted(&call.known.head)
}

pub(super) async fn relay(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let agent = call.known.head.extensions.get::<OnUpgrade>().cloned();
    let limit = usize::try_from(call.known.proxy.policy.limits.page.as_u64()).ok();
    if agent.is_some() {
        // Compressed messages could not be masked.
        call.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        announce(&mut call.headers);
    }
    let mut reply = next.run(call).await?;
    if reply.status == StatusCode::SWITCHING_PROTOCOLS {
        let sides = agent.zip(reply.upgrade.take()).ok_or_else(Fault::unasked_switch)?;
        announce(&mut reply.headers);
        let pumping = pump(sides, reply.mask.clone().unwrap_or_default(), limit);
        let known = call.known.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = pumping => {}
                () = known.run.revocation() => {}
                () = known.entrance.seat.eviction() => {}
            }
        });
    }
    Ok(reply)
}

fn announce(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

async fn pump((agent, upstream): (OnUpgrade, OnUpgrade), mask: Arc<Mask>, limit: Option<usize>) -> Option<()> {
    let config = WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(limit).max_frame_size(limit);
    let open = async |upgrade: OnUpgrade, role| {
        Some(WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.ok()?), role, Some(config)).await.split())
    };
    let ((to_agent, from_agent), (to_upstream, from_upstream)) =
        (open(agent, Role::Server).await?, open(upstream, Role::Client).await?);
    // Each side's pings are answered by the library, and go no further.
    let is_relayed = |message: &Message| std::future::ready(!message.is_ping() && !message.is_pong());
    let outward = from_agent.try_filter(is_relayed).forward(to_upstream);
    let inward = from_upstream.try_filter(is_relayed).map_ok(|message| masked(&mask, message)).forward(to_agent);
    tokio::try_join!(outward, inward).ok().map(drop)
}

fn masked(mask: &Mask, message: Message) -> Message {
    let text = |text: Utf8Bytes| {
        mask.apply(text.as_bytes()).map_or(text, |masked| String::from_utf8_lossy(&masked).into_owned().into())
    };
    match message {
        Message::Text(content) => Message::Text(text(content)),
        Message::Binary(content) => Message::Binary(mask.apply(&content).map_or(content, Into::into)),
        Message::Close(frame) => {
            Message::Close(frame.map(|frame| CloseFrame { code: frame.code, reason: text(frame.reason) }))
        }
        other => other,
    }
}
