//! Connections to upstreams: TLS, HTTP/2 where the server offers it, an outbound proxy, and a pool.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;
use http::uri::Scheme;
use http::{Extensions, HeaderMap, HeaderValue, Response, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio::time::error::Elapsed;
use tower::{BoxError, Service, ServiceExt};

use super::StartError;
use super::body::{Upload, root_cause};
use crate::credential::{self, Keyring};
use crate::policy::{Outbound, Policy, Upstream};

pub(super) type Client = legacy::Client<Connector, Upload>;
type Login = Arc<dyn Fn() -> Option<HeaderValue> + Send + Sync>;

/// The ways to one upstream.
pub(super) struct Clients {
    pub(super) pooled: Client,
    /// Opens a connection for each call.
    pub(super) fresh: Client,
    /// The same in HTTP/1.1 alone, which a WebSocket needs.
    pub(super) upgrading: Client,
    /// Set if calls go through an outbound proxy.
    outbound_login: Option<Login>,
}

impl Clients {
    pub(super) fn for_all(policy: &Policy, keyring: &Keyring) -> Result<Vec<Self>, StartError> {
        let mut verifiers = Vec::new();
        let identities = keyring.signers.iter().map(|signer| signer.identity.clone()).chain([None]);
        let clients =
            policy.upstreams.iter().chain(&policy.approvals.way).zip(identities).map(|(upstream, identity)| {
                let outbound = policy.outbound.as_ref().filter(|_| !upstream.direct);
                let anonymous = tls(upstream, outbound, &mut verifiers)
                    .map_err(|error| StartError::Tls(Arc::clone(&upstream.name), error))?;
                let mut tls = anonymous.clone();
                if let Some(identity) = identity {
                    tls.client_auth_cert_resolver = identity;
                }
                let login: Login = Arc::new(keyring.outbound_login());
                let outbound = outbound.and_then(|outbound| Some((outbound.proxy.join("").ok()?, anonymous, login)));
                Ok(Self::new(upstream, &tls, outbound))
            });
        clients.collect()
    }

    /// Whether a call goes to an outbound proxy as it is, with no tunnel.
    pub(super) fn is_relayed(&self, uri: &Uri) -> bool {
        self.outbound_login.is_some() && uri.scheme() == Some(&Scheme::HTTP)
    }

    /// A call inside a tunnel gets no login, since there the far end would read it.
    pub(super) fn add_login(&self, uri: &Uri, headers: &mut HeaderMap) {
        if let Some(login) = self.outbound_login.as_ref().filter(|_| self.is_relayed(uri)).and_then(|login| login()) {
            headers.insert(PROXY_AUTHORIZATION, login);
        }
    }

    fn new(upstream: &Upstream, tls: &ClientConfig, outbound: Option<(Uri, ClientConfig, Login)>) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let https =
            |tls: ClientConfig| HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let outbound_login = outbound.as_ref().map(|(.., login)| Arc::clone(login));
        let way = match outbound {
            Some((proxy, tls, login)) => Way::Through { proxy, connector: https(tls).wrap_connector(tcp), login },
            None => Way::Direct(tcp),
        };
        let timeout = upstream.timeouts.connect.0;
        let (any, http1) =
            (https(tls.clone()).enable_http2().wrap_connector(way.clone()), https(tls.clone()).wrap_connector(way));

        let mut builder = legacy::Client::builder(TokioExecutor::new());
        builder.pool_timer(TokioTimer::new()).pool_idle_timeout(Duration::from_secs(50));
        // A few stalled downloads must not use up the window of the connection that all calls share.
        builder.http2_initial_stream_window_size(1 << 20).http2_initial_connection_window_size(1 << 28);
        let pooled = builder.build(Connector { inner: any.clone(), timeout });
        builder.pool_max_idle_per_host(0);
        Self {
            pooled,
            fresh: builder.build(Connector { inner: any, timeout }),
            upgrading: builder.build(Connector { inner: http1, timeout }),
            outbound_login,
        }
    }
}

type Roots = Vec<rustls::pki_types::CertificateDer<'static>>;

/// Reading the system's roots takes milliseconds and a megabyte, so `verifiers` keeps what was made.
fn tls(
    upstream: &Upstream,
    outbound: Option<&Outbound>,
    verifiers: &mut Vec<(Roots, Arc<Verifier>)>,
) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(credential::crypto()).with_safe_default_protocol_versions()?;
    if !upstream.uses_tls() && !outbound.is_some_and(|outbound| outbound.proxy.is_tls()) {
        return Ok(builder.with_root_certificates(RootCertStore::empty()).with_no_client_auth());
    }
    let roots: Roots = upstream.ca.iter().chain(outbound.iter().flat_map(|outbound| &outbound.ca)).cloned().collect();
    let verifier = match verifiers.iter().find(|(known, _)| *known == roots) {
        Some((_, verifier)) => Arc::clone(verifier),
        None => Arc::new(Verifier::new_with_extra_roots(roots.clone(), credential::crypto())?),
    };
    verifiers.push((roots, Arc::clone(&verifier)));
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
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
    let answered = |cause: &(dyn Error + 'static)| {
        let reset = cause
            .downcast_ref::<h2::Error>()
            .is_some_and(|error| error.is_reset() && error.reason() != Some(h2::Reason::REFUSED_STREAM));
        reset || cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse)
    };
    let was_answered = std::iter::successors(error.source(), |cause| Error::source(*cause)).any(answered);
    !was_answered && extras.get::<Answered>().is_some_and(|answered| answered.0.load(Relaxed))
}

pub(super) fn timed_out(error: &legacy::Error) -> bool {
    error.source().is_some_and(|source| source.is::<Elapsed>())
}

pub(super) const LOGIN_REFUSED: &str =
    "the outbound proxy answered 407; check `username` and `password` in `[outbound]`";

/// Why no connection could be made, with the cure where there is a likely one.
pub(super) fn explain(error: &legacy::Error) -> String {
    match root_cause(error) {
        cause if cause.contains("CaUsedAsEndEntity") => {
            "TLS failed: the server presents a CA's certificate as its own; give it one that the CA signed".into()
        }
        cause if cause.contains("UnknownIssuer") => {
            format!("TLS failed: {cause}; name the issuer's certificate in the upstream's or `[outbound]`'s `ca`")
        }
        cause if cause.contains("certificate") || cause.contains("alert") => format!("TLS failed: {cause}"),
        cause => cause,
    }
}

type Connecting = Pin<Box<dyn Future<Output = Result<Socket, BoxError>> + Send>>;

/// Makes a connection, TLS included, within the `connect` timeout.
#[derive(Clone)]
pub(super) struct Connector {
    inner: HttpsConnector<Way>,
    timeout: Duration,
}

impl Service<Uri> for Connector {
    type Response = Socket;
    type Error = BoxError;
    type Future = Connecting;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, uri: Uri) -> Connecting {
        let connecting = tokio::time::timeout(self.timeout, self.inner.call(uri));
        Box::pin(async {
            let stream = connecting.await??;
            Ok(Socket { facts: stream.connected(), stream: Box::new(stream) })
        })
    }
}

/// Makes the connection that TLS to the upstream then runs over.
#[derive(Clone)]
enum Way {
    Direct(HttpConnector),
    Through { proxy: Uri, connector: HttpsConnector<HttpConnector>, login: Login },
}

impl Service<Uri> for Way {
    type Response = Socket;
    type Error = BoxError;
    type Future = Connecting;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Connecting {
        let way = self.clone();
        let at_proxy = |error: &(dyn Error + 'static)| match root_cause(error) {
            cause if cause.ends_with("proxy authorization required") => LOGIN_REFUSED.to_owned(),
            cause => format!("at the outbound proxy: {cause}"),
        };
        Box::pin(async move {
            let (stream, proxied): (Box<dyn Stream>, _) = match way {
                Self::Direct(tcp) => (Box::new(tcp.oneshot(uri).await?), false),
                // Proxies commonly allow CONNECT to port 443 alone.
                Self::Through { proxy, connector, .. } if uri.scheme() == Some(&Scheme::HTTP) => {
                    (Box::new(connector.oneshot(proxy).await.map_err(|error| at_proxy(&*error))?), true)
                }
                Self::Through { proxy, connector, login } => {
                    let tunnel = login().into_iter().fold(Tunnel::new(proxy, connector), Tunnel::with_auth);
                    (Box::new(tunnel.oneshot(uri).await.map_err(|error| at_proxy(&error))?), false)
                }
            };
            Ok(Socket { stream, facts: Connected::new().proxy(proxied) })
        })
    }
}

trait Stream: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Stream for T {}

/// Any connection, with what the pool is to know of it.
pub(super) struct Socket {
    stream: Box<dyn Stream>,
    facts: Connected,
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        let facts = Connected::new().proxy(self.facts.is_proxied()).extra(Answered::default());
        if self.facts.is_negotiated_h2() { facts.negotiated_h2() } else { facts }
    }
}

impl Read for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl Write for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
