//! Reads ahead in a body that may be one document, or may be a stream of the same media type.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{StreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use tokio::time::{Instant, timeout_at};

use super::body::{self, Stream};
use super::refusal::Fault;
use super::share::Share;
use crate::paging::json::Document;

/// What shows a body of unknown length to be a stream.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pause: Duration,
    /// A pause after a whole JSON value, which is how watches and logs send events.
    after_event: Duration,
    trailers: bool,
}

/// The shorter pause outlasts a delayed ACK, for which the last chunk of a page may be waiting.
pub(super) const FOR_A_GUESS: Patience =
    Patience { pause: Duration::from_secs(1), after_event: Duration::from_millis(60), trailers: true };
/// A page that flowed unread would leave its cursor unknown, and its walk refused.
pub(super) const FOR_A_RULE: Patience =
    Patience { pause: Duration::from_secs(30), after_event: Duration::from_secs(1), trailers: false };
const LOOK_EVERY: Duration = Duration::from_millis(30);

/// The whole body; or `None` if it is too large or a stream, and then `body` still yields all of it.
pub(super) async fn if_document(
    body: &mut Stream,
    limit: ByteSize,
    memory: &Arc<Share>,
    patience: Patience,
) -> Result<Option<Bytes>, Fault> {
    let hint = body.size_hint();
    if hint.lower() > limit.as_u64() {
        return Ok(None);
    }
    let (mut claim, mut held, mut unread) = (memory.claim(), Vec::with_capacity(hint.lower() as usize), None);
    let (mut first, mut last_piece) = (FirstValue::default(), Instant::now());
    let mut look_at = last_piece + 2 * LOOK_EVERY;
    while held.len() as u64 <= limit.as_u64() && claim.grow_to(held.capacity()).is_ok() {
        let frame = match hint.exact() {
            Some(_) => Ok(body.frame().await),
            None => timeout_at(look_at, body.frame()).await,
        };
        match frame.map(|frame| frame.transpose()) {
            Ok(Ok(None)) => return Ok(Some(claim.hold(held))),
            Ok(Ok(Some(frame))) if frame.is_data() => {
                held.extend_from_slice(frame.data_ref().map_or(&[], |piece| piece));
                last_piece = Instant::now();
            }
            Ok(Ok(_)) if !patience.trailers => {}
            Ok(trailers) => {
                unread = trailers?;
                break;
            }
            Err(_) => {
                let is_stream = match first.end(&held) {
                    Some(end) => last_piece.elapsed() >= patience.after_event || !held[end..].trim_ascii().is_empty(),
                    None => last_piece.elapsed() >= patience.pause,
                };
                if is_stream {
                    break;
                }
                look_at = Instant::now() + LOOK_EVERY;
            }
        }
    }
    let ahead = stream::iter(
        [Frame::data(claim.hold(held))]
            .into_iter()
            .filter(|frame| frame.data_ref().is_some_and(|held| !held.is_empty()))
            .chain(unread)
            .map(Ok),
    );
    let rest = BodyStream::new(std::mem::replace(body, body::once(Bytes::new())));
    *body = StreamBody::new(ahead.chain(rest)).boxed_unsync();
    Ok(None)
}

/// Finds where the first JSON value of a growing body ends, looking at each byte once.
#[derive(Default)]
struct FirstValue {
    scanned: usize,
    depth: usize,
    in_string: bool,
    /// Once the brackets have closed: whether they held JSON, which a compressed body's do not.
    is_json: Option<bool>,
}

impl FirstValue {
    fn end(&mut self, body: &[u8]) -> Option<usize> {
        while self.is_json.is_none() {
            let byte = *body.get(self.scanned)?;
            self.scanned += 1;
            match (byte, self.in_string) {
                (b'"', _) => self.in_string = !self.in_string,
                (b'\\', true) => self.scanned += 1,
                (b'{' | b'[', false) => self.depth += 1,
                (b'}' | b']', false) if self.depth > 1 => self.depth -= 1,
                (b'}' | b']', false) => self.is_json = Some(Document::parse(&body[..self.scanned]).is_some()),
                _ => {}
            }
        }
        self.is_json?.then_some(self.scanned)
    }
}
