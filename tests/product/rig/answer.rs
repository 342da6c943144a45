//! What a scripted API sends.

use std::collections::VecDeque;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, HeaderName, Response};
use http_body::{Body, Frame, SizeHint};
use serde_json::Value;
use tokio::sync::Semaphore;

#[derive(Clone)]
pub(crate) struct Answer {
    /// `None` closes the connection unanswered.
    status: Option<u16>,
    headers: HeaderMap,
    parts: Vec<Part>,
    /// Sent as `Content-Length`. Without it the body is chunked.
    length: Option<u64>,
    gate: Option<Gate>,
}

/// One step of a streamed body.
#[derive(Clone)]
pub(crate) enum Part {
    Data(Bytes),
    Wait(Gate),
    /// The connection dies here.
    Break,
}

/// Holds an answer back until the test opens it.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Semaphore>);

impl Answer {
    pub(crate) fn json(value: Value) -> Self {
        Self::bytes(value.to_string()).header("content-type", "application/json")
    }

    pub(crate) fn bytes(body: impl Into<Bytes>) -> Self {
        Self::stream([]).body(body)
    }

    pub(crate) fn empty(status: u16) -> Self {
        Self::bytes("").status(status)
    }

    pub(crate) fn stream(parts: impl IntoIterator<Item = Part>) -> Self {
        Self { status: Some(200), headers: HeaderMap::new(), parts: Vec::from_iter(parts), length: None, gate: None }
    }

    /// Reads the request, and closes the connection.
    pub(crate) fn hang_up() -> Self {
        Self { status: None, ..Self::stream([]) }
    }

    pub(crate) fn status(self, status: u16) -> Self {
        Self { status: Some(status), ..self }
    }

    pub(crate) fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    /// Sets one member of a JSON body.
    pub(crate) fn with(self, name: &str, value: impl Into<Value>) -> Self {
        let mut body: Value = serde_json::from_slice(&self.content()).unwrap();
        body[name] = value.into();
        self.body(body.to_string())
    }

    /// Compresses the body with one of the [`super::CODINGS`].
    pub(crate) fn compressed(self, coding: &str) -> Self {
        let body = super::compress(coding, &self.content());
        self.body(body).header("content-encoding", coding.trim_start_matches("raw "))
    }

    pub(crate) fn chunked(self) -> Self {
        Self { length: None, ..self }
    }

    /// Declares the length of a stream.
    pub(crate) fn length(self, length: u64) -> Self {
        Self { length: Some(length), ..self }
    }

    /// Sends all of the body but its last byte, and then does `last`.
    pub(crate) fn interrupted(self, last: Part) -> Self {
        let body = self.content();
        Self { parts: vec![Part::Data(body.slice(..body.len() - 1)), last], ..self }
    }

    /// Sends nothing until the gate opens.
    pub(crate) fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    pub(crate) fn content(&self) -> Bytes {
        let [Part::Data(body)] = &self.parts[..] else { panic!("this body is a stream") };
        body.clone()
    }

    fn body(self, body: impl Into<Bytes>) -> Self {
        let body = body.into();
        Self { length: Some(body.len() as u64), parts: vec![Part::Data(body)], ..self }
    }

    pub(super) async fn respond(self) -> io::Result<Response<Parts>> {
        if let Some(gate) = self.gate {
            gate.opened().await;
        }
        let status = self.status.ok_or(io::ErrorKind::ConnectionAborted)?;
        let mut response = Response::new(Parts { parts: self.parts.into(), length: self.length, pause: None });
        (*response.status_mut(), *response.headers_mut()) = (status.try_into().unwrap(), self.headers);
        Ok(response)
    }
}

impl Part {
    pub(crate) fn text(text: &'static str) -> Self {
        Self::Data(text.into())
    }
}

impl Gate {
    pub(crate) fn closed() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    pub(crate) fn open(&self) {
        self.0.close();
    }

    async fn opened(self) {
        let _ = self.0.acquire().await;
    }
}

pub(super) struct Parts {
    parts: VecDeque<Part>,
    length: Option<u64>,
    pause: Option<Pin<Box<dyn Future<Output = io::Result<()>> + Send>>>,
}

impl Body for Parts {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        loop {
            if let Some(pause) = &mut self.pause {
                let result = ready!(pause.as_mut().poll(cx));
                self.pause = None;
                result?;
            }
            self.pause = Some(match self.parts.pop_front() {
                None => return Poll::Ready(None),
                Some(Part::Data(bytes)) => return Poll::Ready(Some(Ok(Frame::data(bytes)))),
                Some(Part::Wait(gate)) => Box::pin(async {
                    gate.opened().await;
                    Ok(())
                }),
                Some(Part::Break) => Box::pin(async {
                    // Lets the connection flush what came before.
                    tokio::task::yield_now().await;
                    Err(io::ErrorKind::ConnectionAborted.into())
                }),
            });
        }
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}
