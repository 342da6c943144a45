//! Reads ahead in a body that may be one document, or may be a stream of the same media type.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::{StreamExt, stream};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};

use super::body::{self, Stream};
use super::memory::Memory;
use super::refusal::Fault;
use crate::paging::json::Document;

/// A pause this long in a body of unknown length shows it to be a stream.
const PAUSE: Duration = Duration::from_secs(1);
/// After a whole line of JSON, which is how watches and logs send events, a far shorter one does.
const PAUSE_AFTER_EVENT: Duration = Duration::from_millis(20);

/// The whole body; or `None` if it is too large or a stream, and then `body` still yields all of it.
pub(super) async fn if_document(
    body: &mut Stream,
    limit: ByteSize,
    memory: &Arc<Memory>,
) -> Result<Option<Bytes>, Fault> {
    let hint = body.size_hint();
    if hint.lower() > limit.as_u64() {
        return Ok(None);
    }
    let (mut claim, mut held, mut unread) = (memory.claim(), Vec::with_capacity(hint.lower() as usize), None);
    let mut first_line_is_event = None;
    while held.len() as u64 <= limit.as_u64() && claim.grow_to(held.capacity()).is_ok() {
        if first_line_is_event.is_none() && hint.exact().is_none() && held.ends_with(b"\n") {
            first_line_is_event = held.split(|&byte| byte == b'\n').next().map(|line| Document::parse(line).is_some());
        }
        let pause = match (hint.exact(), first_line_is_event) {
            (Some(_), _) => Duration::MAX,
            (None, Some(true)) if held[..held.len() - 1].contains(&b'\n') => break,
            (None, Some(true)) => PAUSE_AFTER_EVENT,
            (None, _) => PAUSE,
        };
        match tokio::time::timeout(pause, body.frame()).await.map(|frame| frame.transpose()) {
            Ok(Ok(None)) => return Ok(Some(claim.hold(held))),
            Ok(Ok(Some(frame))) if frame.is_data() => {
                held.extend_from_slice(frame.data_ref().map_or(&[], |piece| piece))
            }
            Ok(trailers) => {
                unread = trailers?;
                break;
            }
            Err(_) => break,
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
