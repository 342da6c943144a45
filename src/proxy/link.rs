//! One connection to an upstream, and a call on it.

use std::error::Error;
use std::future::poll_fn;
use std::mem::take;
use std::pin::pin;
use std::thread::{self, ThreadId};

use http::header::HOST;
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::rt::{Read, Write};

use super::body::Upload;
use super::driver::Driver;
use super::multiplexed::Multiplexed;

const LONGEST_HEAD: usize = 400 << 10;

pub(super) enum Link {
    Http1(Box<Http1>),
    Http2(Multiplexed),
}

pub(super) struct Http1 {
    sender: http1::SendRequest<Upload>,
    pub(super) driver: Driver,
    /// The lane whose runtime watches the socket. Another can use it, and is then woken by that one.
    pub(super) home: ThreadId,
    host: HeaderValue,
    /// It leads to an outbound proxy, which takes whole URLs.
    is_relayed: bool,
}

impl Link {
    pub(super) async fn http1(
        socket: impl Read + Write + Send + Unpin + 'static,
        host: HeaderValue,
        is_relayed: bool,
        keeps_case: bool,
    ) -> hyper::Result<Self> {
        let mut builder = http1::Builder::new();
        builder.preserve_header_case(keeps_case);
        let (sender, connection) = builder.max_header_size(LONGEST_HEAD).handshake(socket).await?;
        let (driver, home) = (Driver::new(connection.with_upgrades()), thread::current().id());
        let mut link = Box::new(Http1 { sender, driver, home, host, is_relayed });
        link.ready().await.map(|()| Self::Http1(link))
    }

    /// Only the path and query of the request's URL count.
    pub(super) async fn send(
        &mut self,
        origin: &Uri,
        mut request: Request<Upload>,
    ) -> Result<Response<Incoming>, Box<Unanswered>> {
        let sent = match self {
            Self::Http2(link) => {
                address(&mut request, Some(origin));
                link.sender.try_send_request(request).await
            }
            Self::Http1(link) => {
                address(&mut request, link.is_relayed.then_some(origin));
                request.headers_mut().insert(HOST, link.host.clone());
                let mut response = pin!(link.sender.try_send_request(request));
                poll_fn(|cx| link.driver.poll(cx, |cx| response.as_mut().poll(cx))).await
            }
        };
        sent.map_err(|mut failure| {
            let mut unsent = failure.take_message();
            unsent.iter_mut().for_each(|request| drop(request.headers_mut().remove(HOST)));
            Box::new(Unanswered { error: failure.into_error(), unsent })
        })
    }

    pub(super) fn is_closed(&mut self) -> bool {
        match self {
            Self::Http1(link) => {
                link.driver.advance();
                link.sender.is_closed()
            }
            Self::Http2(link) => link.sender.is_closed(),
        }
    }
}

/// Makes a request's URL begin with `origin`, or with its path.
fn address(request: &mut Request<Upload>, origin: Option<&Uri>) {
    if request.uri().scheme().is_some() != origin.is_some() {
        let mut parts = origin.cloned().unwrap_or_default().into_parts();
        parts.path_and_query = take(request.uri_mut()).into_parts().path_and_query.or(parts.path_and_query);
        *request.uri_mut() = Uri::from_parts(parts).unwrap_or_default();
    }
}

impl Http1 {
    pub(super) fn is_ready(&self) -> bool {
        self.sender.is_ready()
    }

    /// Runs the connection until it can take a call, or has ended.
    pub(super) async fn ready(&mut self) -> hyper::Result<()> {
        let ready = poll_fn(|cx| self.driver.poll(cx, |cx| self.sender.poll_ready(cx))).await;
        // The connection knows why, such as a TLS alert.
        ready.map_err(|closed| self.driver.failure.take().unwrap_or(closed))
    }
}

pub(super) struct Unanswered {
    pub(super) error: hyper::Error,
    /// The request, if the connection closed before any of it was sent.
    pub(super) unsent: Option<Request<Upload>>,
}

impl Unanswered {
    /// Whether the connection just died, as idle ones do. A reset stream or a garbled head is the server's reply.
    pub(super) fn is_silence(&self) -> bool {
        let is_reset = |error: &h2::Error| error.is_reset() && error.reason() != Some(h2::Reason::REFUSED_STREAM);
        !self.error.is_parse() && !self.error.source().and_then(|cause| cause.downcast_ref()).is_some_and(is_reset)
    }
}
