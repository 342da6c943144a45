//! The agent's side: one request, on a connection of its own.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderName, Response, Version, response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;

use super::{ADA, Line, Reply, block_on};

#[must_use]
pub(crate) struct Request {
    address: SocketAddr,
    message: http::Request<Full<Bytes>>,
    line: Option<Line>,
}

/// A response whose body is still coming.
pub(crate) struct Download {
    pub(crate) head: response::Parts,
    body: Incoming,
}

impl Request {
    pub(crate) fn new(address: SocketAddr, method: &str, target: &str) -> Self {
        let message = http::Request::builder().method(method).uri(target).body(Full::default()).unwrap();
        Self { address, message, line: None }.header("host", &address.to_string()).token(ADA)
    }

    /// Sets a header, in place of any of that name.
    pub(crate) fn header(self, name: &str, value: &str) -> Self {
        self.without(name).also(name, value)
    }

    /// Adds another line of a header.
    pub(crate) fn also(mut self, name: &str, value: &str) -> Self {
        self.message.headers_mut().append(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        self
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.message.headers_mut().remove(name);
        self
    }

    pub(crate) fn token(self, token: &str) -> Self {
        self.header("authorization", &format!("Bearer {token}"))
    }

    pub(crate) fn body(mut self, body: impl Into<Bytes>) -> Self {
        *self.message.body_mut() = Full::new(body.into());
        self
    }

    pub(crate) fn json(self, value: Value) -> Self {
        self.header("content-type", "application/json").body(value.to_string())
    }

    pub(crate) fn form(self, fields: &str) -> Self {
        self.header("content-type", "application/x-www-form-urlencoded").body(fields.to_owned())
    }

    /// Uses this connection, in place of a new one.
    pub(crate) fn over(self, line: Line) -> Self {
        Self { line: Some(line), ..self }
    }

    /// Speaks HTTP/2 from the first byte.
    pub(crate) fn http2(mut self) -> Self {
        *self.message.uri_mut() = format!("http://{}{}", self.address, self.message.uri()).parse().unwrap();
        *self.message.version_mut() = Version::HTTP_2;
        self.without("host")
    }

    #[track_caller]
    pub(crate) fn send(self) -> Reply {
        self.try_send().expect("a whole response")
    }

    /// Fails if the response breaks off.
    pub(crate) fn try_send(self) -> hyper::Result<Reply> {
        block_on(async {
            let (head, body) = self.start().await?.into_parts();
            Ok(Reply::new(head, body.collect().await?.to_bytes()))
        })
    }

    /// Returns as soon as the response's head is there.
    pub(crate) fn open(self) -> Download {
        let (head, body) = block_on(self.start()).expect("a response").into_parts();
        Download { head, body }
    }

    async fn start(self) -> hyper::Result<Response<Incoming>> {
        let Line(socket) = match self.line {
            Some(line) => line,
            None => TcpStream::connect(self.address).await.expect("a connection to the proxy").into(),
        };
        if self.message.version() == Version::HTTP_2 {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            sender.send_request(self.message).await
        } else {
            let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            sender.send_request(self.message).await
        }
    }
}

impl Iterator for Download {
    type Item = hyper::Result<Bytes>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(block_on(self.body.frame())?.map(|frame| frame.into_data().unwrap_or_default()))
    }
}
