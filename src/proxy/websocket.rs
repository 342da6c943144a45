//! WebSocket upgrades. Messages are relayed whole, so that a secret split over frames is still masked.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderMap, HeaderValue, Method, StatusCode, request};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::Notify;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};
use tokio_util::io::InspectReader;

use super::call::{Call, Known, Reply};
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
    if agent.is_some() {
        // Compressed messages could not be masked.
        call.headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        announce(&mut call.headers);
    }
    let mut reply = next.run(call).await?;
    if reply.status == StatusCode::SWITCHING_PROTOCOLS {
        let sides = agent.zip(reply.upgrade.take()).ok_or_else(Fault::unasked_switch)?;
        announce(&mut reply.headers);
        let (mask, known) = (reply.mask.clone().unwrap_or_default(), call.known.clone());
        tokio::spawn(async move {
            tokio::select! {
                _ = pump(sides, mask, &known) => {}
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

async fn pump((agent, upstream): (OnUpgrade, OnUpgrade), mask: Arc<Mask>, known: &Known) -> Option<()> {
    let limit = usize::try_from(known.proxy.policy.limits.page.as_u64()).ok();
    let config = WebSocketConfig::default().read_buffer_size(16 << 10).max_message_size(limit).max_frame_size(limit);
    let no_room = &Notify::new();
    let open = async |upgrade: OnUpgrade, role| {
        // The library keeps room for the largest message so far, both to read it and to write it.
        let (mut claim, message) = (known.memory().claim(), Arc::new(AtomicUsize::new(0)));
        let so_far = Arc::clone(&message);
        let socket = InspectReader::new(TokioIo::new(upgrade.await.ok()?), move |read: &[u8]| {
            if claim.grow_to(2 * (so_far.fetch_add(read.len(), Relaxed) + read.len())).is_err() {
                no_room.notify_one();
            }
        });
        let (sink, stream) = WebSocketStream::from_raw_socket(socket, role, Some(config)).await.split();
        // Each side's pings are answered by the library, and go no further.
        let is_relayed = |message: &Message| std::future::ready(!message.is_ping() && !message.is_pong());
        Some((sink, stream.try_filter(is_relayed).inspect(move |_| message.store(0, Relaxed))))
    };
    let ((to_agent, from_agent), (to_upstream, from_upstream)) =
        (open(agent, Role::Server).await?, open(upstream, Role::Client).await?);
    let inward = from_upstream.map_ok(|message| masked(&mask, message)).forward(to_agent);
    tokio::select! {
        _ = try_join(from_agent.forward(to_upstream), inward) => {}
        () = no_room.notified() => tracing::warn!(run = &*known.run.name, "a WebSocket is closed: see `limits.buffers`"),
    }
    Some(())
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
