//! Connections to upstreams: TLS, HTTP/2 where the server offers it, and a pool.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{Extensions, Response, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::{self, connect::Connected, connect::Connection, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tokio::time::error::Elapsed;
use tower::{BoxError, Service};

use super::StartError;
use super::body::Upload;
use crate::policy::Upstream;

pub(super) type Client = legacy::Client<Connector, Upload>;

/// The ways to one upstream.
pub(super) struct Clients {
    pub(super) pooled: Client,
    /// Opens a connection for each call.
    pub(super) fresh: Client,
}

impl Clients {
    pub(super) fn for_all(upstreams: &[Upstream]) -> Result<Vec<Self>, StartError> {
        let mut system = None;
        let clients = upstreams.iter().map(|upstream| {
            let tls = match (upstream.lists.base.is_tls(), &upstream.ca[..], &system) {
                (false, ..) => tls_builder()
                    .map(|builder| builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth()),
                (true, [], Some(system)) => Ok(ClientConfig::clone(system)),
                (true, [], None) => tls(upstream).inspect(|tls| system = Some(tls.clone())),
                (true, ..) => tls(upstream),
            };
            Ok(Self::new(upstream, tls.map_err(|error| StartError::Tls(Arc::clone(&upstream.name), error))?))
        });
        clients.collect()
    }

    fn new(upstream: &Upstream, tls: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let inner =
            HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_all_versions().wrap_connector(tcp);
        let connector = Connector { inner, timeout: upstream.timeouts.connect.0 };

        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(Duration::from_secs(50));
        // A few stalled downloads must not use up the window of the connection that all calls share.
        builder.http2_initial_stream_window_size(1 << 20).http2_initial_connection_window_size(1 << 28);
        Self { pooled: builder.build(connector.clone()), fresh: builder.pool_max_idle_per_host(0).build(connector) }
    }
}

fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()
}

fn tls(upstream: &Upstream) -> Result<ClientConfig, rustls::Error> {
    let builder = tls_builder()?;
    let verifier = Verifier::new_with_extra_roots(upstream.ca.clone(), Arc::clone(builder.crypto_provider()))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

/// Whether a connection has brought an answer yet.
#[derive(Clone, Default)]
struct Answered(Arc<AtomicBool>);

pub(super) fn note_answer<B>(response: &Response<B>) {
    if let Some(answered) = response.extensions().get::<Answered>() {
        answered.0.store(true, Relaxed);
    }
}

/// Whether the call died with a connection that had served before, as idle ones do.
pub(super) fn was_stale(error: &legacy::Error) -> bool {
    let mut extras = Extensions::new();
    error.connect_info().inspect(|connection| connection.get_extras(&mut extras));
    let garbled =
        error.source().and_then(|source| source.downcast_ref::<hyper::Error>()).is_some_and(hyper::Error::is_parse);
    !garbled && extras.get::<Answered>().is_some_and(|answered| answered.0.load(Relaxed))
}

pub(super) fn timed_out(error: &legacy::Error) -> bool {
    error.source().is_some_and(|source| source.is::<Elapsed>())
}

#[derive(Clone)]
pub(super) struct Connector {
    inner: HttpsConnector<HttpConnector>,
    timeout: Duration,
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = Pin<Box<dyn Future<Output = Result<Socket, BoxError>> + Send>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let connecting = tokio::time::timeout(self.timeout, self.inner.call(uri));
        Box::pin(async { Ok(Socket(connecting.await??)) })
    }
}

/// A connection that carries [`Answered`] along with its responses and errors.
pub(super) struct Socket(MaybeHttpsStream<TokioIo<TcpStream>>);

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let connected =
            if self.0.connected().is_negotiated_h2() { Connected::new().negotiated_h2() } else { Connected::new() };
        connected.extra(Answered::default())
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
