//! Bodies on their way through: to the upstream, from it, and to the agent.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use bytesize::ByteSize;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Incoming;
use tokio::sync::Semaphore;
use tokio::time::Sleep;

use super::call::{Exchange, Payload};
use super::meter::Delivery;
use super::pool::Download;
use super::refusal::Fault;
use super::seats::Unsent;
use super::share::Share;
use super::{headers, lanes};
use crate::budget::Span;
use crate::paging::coding::{Coding, Undecodable};

type Polled<T, E> = Poll<Option<Result<Frame<T>, E>>>;

/// About a third of a millisecond of work.
const LARGE: usize = 1 << 20;
/// How many bytes of a page one byte of a request is worth, which is spelled anew and not only scanned.
pub(super) const REQUEST_WEIGHT: usize = 32;

/// A request's body.
pub(super) enum Upload {
    Whole(Bytes),
    Flowing(Box<Flow>),
}

pub(super) struct Flow {
    body: Incoming,
    /// While this is pending the body is not read, so the agent is not yet told to send it.
    pub(super) gate: Option<Pin<Box<dyn Future<Output = ()> + Send + Sync>>>,
    /// Set by each piece, so that a long upload does not run into the `header` timeout.
    pub(super) moved: Arc<AtomicBool>,
    pub(super) tally: Option<super::digest::Tally>,
}

impl Default for Upload {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl Upload {
    pub(super) fn flowing(body: Incoming) -> Self {
        Self::Flowing(Box::new(Flow { body, gate: None, moved: Arc::default(), tally: None }))
    }

    pub(super) fn bytes(&self) -> Option<&Bytes> {
        if let Self::Whole(bytes) = self { Some(bytes) } else { None }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Bytes, hyper::Error> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Flowing(flow) => {
                if let Some(gate) = &mut flow.gate {
                    ready!(gate.as_mut().poll(cx));
                    flow.gate = None;
                }
                let frame = ready!(Pin::new(&mut flow.body).poll_frame(cx));
                flow.moved.store(true, Relaxed);
                flow.tally.iter_mut().for_each(|tally| tally.add(frame.as_ref(), &flow.body));
                Poll::Ready(frame.map(|frame| frame.map(strip_trailers)))
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.bytes().is_some_and(Bytes::is_empty)
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Flowing(flow) => flow.body.size_hint(),
        }
    }
}

/// A response's body that flows.
pub(super) type Stream = UnsyncBoxBody<Bytes, Fault>;

/// Puts an upstream's body under the `idle` timeout.
pub(super) fn timed(body: Download, idle: Span) -> Stream {
    Timed { body, idle, timer: None }.boxed_unsync()
}

pub(super) fn once(bytes: Bytes) -> Stream {
    http_body_util::Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

struct Timed<B> {
    body: B,
    idle: Span,
    /// Runs only while the upstream is awaited, so a slow agent does not set it off.
    timer: Option<Pin<Box<Sleep>>>,
}

impl<B: Body<Data = Bytes, Error = hyper::Error> + Unpin> Body for Timed<B> {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Bytes, Fault> {
        let Self { body, idle, timer } = self.get_mut();
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(cx) {
            *timer = None;
            return Poll::Ready(
                frame.map(|frame| frame.map(strip_trailers).map_err(|error| Fault::Broken(root_cause(&error)))),
            );
        }
        ready!(timer.get_or_insert_with(|| Box::pin(tokio::time::sleep(idle.0))).as_mut().poll(cx));
        Poll::Ready(Some(Err(Fault::Timeout("idle", *idle))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

fn strip_trailers(mut frame: Frame<Bytes>) -> Frame<Bytes> {
    if let Some(trailers) = frame.trailers_mut() {
        headers::strip(trailers);
    }
    frame
}

/// The innermost error, which is the one that says what happened.
pub(super) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// A response's body, as the agent gets it. An error aborts the response, so it never looks whole.
pub(super) enum Outgoing {
    Whole(Option<Chunk>),
    /// The call is in flight until this ends.
    Stream(Stream, Arc<Exchange>),
}

impl Outgoing {
    pub(super) fn new(payload: Payload, delivery: Option<Delivery>, exchange: &Arc<Exchange>) -> Self {
        match payload {
            Payload::Stream(stream) => Self::Stream(stream, Arc::clone(exchange)),
            Payload::Whole(whole) => {
                let mut chunk = Chunk { bytes: whole.wire, delivery, unsent: exchange.entrance.seat.unsent() };
                chunk.advance(0);
                Self::Whole(Some(chunk).filter(Buf::has_remaining))
            }
        }
    }
}

impl Body for Outgoing {
    type Data = Chunk;
    type Error = Fault;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Polled<Chunk, Fault> {
        match self.get_mut() {
            Self::Whole(chunk) => Poll::Ready(chunk.take().map(|chunk| Ok(Frame::data(chunk)))),
            Self::Stream(stream, exchange) => (Pin::new(stream).poll_frame(cx))
                .map_ok(|frame| {
                    frame.map_data(|bytes| Chunk { bytes, delivery: None, unsent: exchange.entrance.seat.unsent() })
                })
                .map_err(|fault| {
                    tracing::warn!("a response was cut off: {fault}");
                    fault
                }),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(chunk) => chunk.is_none(),
            Self::Stream(stream, _) => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(chunk) => SizeHint::with_exact(chunk.as_ref().map_or(0, Buf::remaining) as u64),
            Self::Stream(stream, _) => stream.size_hint(),
        }
    }
}

/// Bytes that know whether they were written: a connection advances a buffer as it sends it.
pub(super) struct Chunk {
    bytes: Bytes,
    delivery: Option<Delivery>,
    unsent: Unsent,
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
        self.unsent.moved();
        if let Some(delivery) = self.delivery.take_if(|_| self.bytes.is_empty()) {
            delivery.confirm();
        }
    }
}

pub(super) async fn read_request(body: Incoming, limit: ByteSize, exchange: &Exchange) -> Result<Bytes, Fault> {
    let body = Timed { body, idle: exchange.proxy.policy.limits.stall, timer: None };
    let mut body = body.map_err(|_| Fault::BadRequest("The request's body broke off or stalled. Send it again."));
    read(&mut body, limit, exchange.memory()).await?.ok_or(Fault::RequestTooLarge(limit))
}

pub(super) async fn read_page(body: &mut Stream, limit: ByteSize, memory: &Arc<Share>) -> Result<Bytes, Fault> {
    read(body, limit, memory).await?.ok_or(Fault::PageTooLarge(limit))
}

/// Does work on a body of this `size` on another thread if it is large, so that it holds up no small call.
pub(super) async fn aside<T: Send + 'static>(
    size: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    if size < LARGE {
        return Ok(work());
    }
    // The work takes memory that no share counts, and more of it at once would end no sooner.
    static TURNS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(lanes::cores()));
    let turn = TURNS.acquire().await;
    let work = move || {
        let _turn = turn;
        work()
    };
    tokio::task::spawn_blocking(work).await.map_err(|_| Fault::Unavailable("read this body"))
}

pub(super) fn decode(coding: Coding, wire: &[u8], limit: ByteSize, memory: &Arc<Share>) -> Result<Bytes, Fault> {
    let (mut claim, mut fault) = (memory.claim(), Fault::PageTooLarge(limit));
    let room = |size| size as u64 <= limit.as_u64() && claim.grow_to(size).map_err(|full| fault = full).is_ok();
    match coding.decode(wire, room) {
        Ok(text) => Ok(claim.hold(text)),
        Err(Undecodable::TooLarge) => Err(fault),
        Err(Undecodable::Unknown | Undecodable::Damaged) => Err(Fault::Undecodable),
    }
}

/// The whole body, or `None` as soon as it is known to be over `limit`.
async fn read<B>(body: &mut B, limit: ByteSize, memory: &Arc<Share>) -> Result<Option<Bytes>, Fault>
where
    B: Body<Data = Bytes, Error = Fault> + Unpin,
{
    let (mut claim, mut whole) = (memory.claim(), Vec::new());
    loop {
        if (whole.len() as u64).saturating_add(body.size_hint().lower()) > limit.as_u64() {
            return Ok(None);
        }
        let Some(frame) = body.frame().await else { return Ok(Some(claim.hold(whole))) };
        let Ok(piece) = frame?.into_data() else { continue };
        claim.grow_to(whole.len() + piece.len())?;
        if whole.is_empty() && body.is_end_stream() && piece.len() as u64 <= limit.as_u64() {
            return Ok(Some(claim.hold(piece)));
        }
        whole.reserve(piece.len() + body.size_hint().lower().min(limit.as_u64()) as usize);
        whole.extend_from_slice(&piece);
    }
}
