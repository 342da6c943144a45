//! An API on loopback that answers by a script and records what it saw.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Uri, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use super::answer::Parts;
use super::{Answer, Authority, RUNTIME, block_on, eventually};

pub(crate) struct Api {
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    url: String,
    script: Box<dyn Fn(&Call) -> Answer + Send + Sync>,
    calls: Mutex<Vec<Call>>,
}

/// A request as the API saw it.
#[derive(Clone, Debug)]
pub(crate) struct Call {
    /// How many calls came before this one.
    pub(crate) index: usize,
    /// How many connections came before the one that carried it.
    pub(crate) connection: usize,
    /// The API's own URL.
    pub(crate) origin: String,
    pub(crate) version: Version,
    pub(crate) method: String,
    pub(crate) uri: Uri,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Bytes,
}

impl Api {
    pub(crate) fn new(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(None, Box::new(script))
    }

    /// Speaks TLS with a certificate from `authority`, and `protocol`: `h2`, `http/1.1`, or both with a blank between.
    pub(crate) fn tls(
        authority: &Authority,
        protocol: &str,
        script: impl Fn(&Call) -> Answer + Send + Sync + 'static,
    ) -> Self {
        Self::start(Some(authority.acceptor(protocol)), Box::new(script))
    }

    fn start(tls: Option<TlsAcceptor>, script: Box<dyn Fn(&Call) -> Answer + Send + Sync>) -> Self {
        let listener = block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let shared = Arc::new(Shared { url, script, calls: Mutex::default() });
        Self { server: RUNTIME.spawn(Arc::clone(&shared).accept(listener, tls)), shared }
    }

    pub(crate) fn url(&self) -> &str {
        &self.shared.url
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.shared.calls.lock().clone()
    }

    pub(crate) fn count(&self) -> usize {
        self.shared.calls.lock().len()
    }

    pub(crate) fn last(&self) -> Call {
        self.calls().pop().expect("a call")
    }

    /// The path and query of each call.
    pub(crate) fn targets(&self) -> Vec<String> {
        self.calls().iter().map(|call| call.uri.path_and_query().unwrap().to_string()).collect()
    }

    #[track_caller]
    pub(crate) fn wait_for_calls(&self, count: usize) {
        eventually(&format!("{count} calls"), || (self.count() >= count).then_some(()));
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        let mut connections = JoinSet::new();
        for connection in 0.. {
            let (socket, _) = listener.accept().await.unwrap();
            let _ = socket.set_nodelay(true);
            let (shared, tls) = (Arc::clone(&self), tls.clone());
            connections.spawn(async move {
                let Some(tls) = tls else { return shared.serve(socket, connection).await };
                if let Ok(socket) = tls.accept(socket).await {
                    shared.serve(socket, connection).await;
                }
            });
        }
    }

    async fn serve(self: Arc<Self>, socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, connection: usize) {
        let service = service_fn(|request| Arc::clone(&self).answer(request, connection));
        // Connections that die are the subject of many tests.
        let _ = auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await;
    }

    async fn answer(self: Arc<Self>, request: Request<Incoming>, connection: usize) -> io::Result<Response<Parts>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let call = {
            let mut calls = self.calls.lock();
            let call = Call {
                index: calls.len(),
                connection,
                origin: self.url.clone(),
                version: head.version,
                method: head.method.to_string(),
                uri: head.uri,
                headers: head.headers,
                body,
            };
            calls.push(call.clone());
            call
        };
        (self.script)(&call).respond().await
    }
}

impl Call {
    /// The decoded value of a query parameter.
    pub(crate) fn query(&self, name: &str) -> Option<String> {
        let mut fields = form_urlencoded::parse(self.uri.query()?.as_bytes());
        fields.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        self.query(name)?.parse().ok()
    }

    /// Every line of one header.
    pub(crate) fn header(&self, name: &str) -> Vec<&str> {
        self.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}
