//! Refuses a run that an operator has revoked, and cuts what it has under way.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream;
use http_body::Body;
use http_body_util::{BodyExt, BodyStream, StreamBody};

use super::body::{self, Stream};
use super::call::{Identified, Payload, Reply};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::ledger::Handle;

pub(super) async fn guard(request: &mut Identified, next: Next<Identified>) -> Result<Reply, Refusal> {
    let run = Arc::clone(&request.known.run);
    let mut reply = tokio::select! {
        biased;
        () = run.revocation() => return Err(Fault::Revoked.into()),
        reply = next.run(request) => reply?,
    };
    if let Payload::Stream(stream) = &mut reply.body
        && !stream.is_end_stream()
    {
        *stream = until_revoked(std::mem::replace(stream, body::once(bytes::Bytes::new())), run);
    }
    Ok(reply)
}

/// It ends in an error, so what was cut does not look whole.
fn until_revoked(body: Stream, run: Arc<Handle>) -> Stream {
    let frames = BodyStream::new(body).take_until(Box::pin(async move { run.revocation().await }));
    // The ledger is not asked why the frames ended: by now the revocation may have been undone.
    let frames = stream::unfold(frames, async |mut frames| {
        let frame = frames.next().await;
        Some((frame.or_else(|| frames.take_result().map(|()| Err(Fault::Revoked)))?, frames))
    });
    StreamBody::new(frames).boxed_unsync()
}
