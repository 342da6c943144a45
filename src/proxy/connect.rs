//! Makes connections to upstreams: TLS, HTTP/2 where the server offers it, and an outbound proxy.

use std::error::Error;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::header::PROXY_AUTHORIZATION;
use http::uri::Scheme;
use http::{HeaderMap, HeaderValue, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tower::{BoxError, Service, ServiceExt};

use super::StartError;
use super::body::root_cause;
use super::link::Link;
use super::multiplexed::Multiplexed;
use super::pieces::in_pieces;
use super::pool::Pool;
use super::refusal::Fault;
use super::room::Room;
use crate::budget::Span;
use crate::credential::{self, Keyring};
use crate::policy::{Outbound, Policy, Upstream};

type Login = Arc<dyn Fn() -> Option<HeaderValue> + Send + Sync>;

/// The ways to one upstream.
pub(super) struct Clients {
    pub(super) pool: Pool,
    any_version: HttpsConnector<Way>,
    /// A WebSocket needs HTTP/1.1.
    http1: HttpsConnector<Way>,
    timeout: Span,
    /// Whether the names of an answer's headers keep their spelling, which hyper can do only in HTTP/1.
    keeps_case: bool,
    /// Set if calls go through an outbound proxy.
    outbound_login: Option<Login>,
}

impl Clients {
    pub(super) fn for_all(policy: &Policy, keyring: &Keyring, room: &Room) -> Result<Vec<Self>, StartError> {
        let (mut verifiers, kept) = (Vec::new(), room.for_each_pool(policy.upstreams.len()));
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
                Ok(Self::new(upstream, &tls, outbound, Pool::new(kept)))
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

    /// Makes a connection, TLS included, within the `connect` timeout.
    pub(super) async fn connect(&self, uri: &Uri, only_http1: bool) -> Result<Link, Fault> {
        let host = host(uri).ok_or_else(|| Fault::Unreachable("the URL has no host".into()))?;
        let connector = if only_http1 || self.keeps_case { &self.http1 } else { &self.any_version };
        let socket = tokio::time::timeout(self.timeout.0, connector.clone().oneshot(uri.clone()))
            .await
            .map_err(|_| Fault::Timeout("connect", self.timeout))?
            .map_err(|error| Fault::Unreachable(explain(&*error)))?;
        let link = if socket.connected().is_negotiated_h2() {
            Multiplexed::open(socket).await.map(Link::Http2)
        } else {
            Link::http1(socket, host, self.is_relayed(uri), self.keeps_case).await
        };
        link.map_err(|error| Fault::Broken(root_cause(&error)))
    }

    fn new(upstream: &Upstream, tls: &ClientConfig, outbound: Option<(Uri, ClientConfig, Login)>, pool: Pool) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // Each of a host's addresses gets its part of this, so that a dead one leaves time for the next. It is longer
        // than our own limit, which names its cause, and long enough to be divided among many.
        tcp.set_connect_timeout(Some((upstream.timeouts.connect.0 * 9 / 8).max(Duration::from_secs(16))));
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let https =
            |tls: ClientConfig| HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
        let outbound_login = outbound.as_ref().map(|(.., login)| Arc::clone(login));
        let way = match outbound {
            Some((proxy, tls, login)) => Way::Through { proxy, connector: https(tls).wrap_connector(tcp), login },
            None => Way::Direct(tcp),
        };
        Self {
            pool,
            any_version: https(tls.clone()).enable_http2().wrap_connector(way.clone()),
            http1: https(tls.clone()).wrap_connector(way),
            timeout: upstream.timeouts.connect,
            keeps_case: upstream.keeps_header_case(),
            outbound_login,
        }
    }
}

/// The `Host` header, which leaves out the scheme's own port.
fn host(uri: &Uri) -> Option<HeaderValue> {
    let usual = if uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 };
    let port = uri.port_u16().filter(|port| *port != usual).map(|port| format!(":{port}"));
    HeaderValue::try_from(uri.host()?.to_owned() + &port.unwrap_or_default()).ok()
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

pub(super) const LOGIN_REFUSED: &str =
    "the outbound proxy answered 407; check `username` and `password` in `[outbound]`";

/// Why no connection could be made, with the cure where there is a likely one.
fn explain(error: &(dyn Error + 'static)) -> String {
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

/// Makes the connection that TLS to the upstream then runs over.
#[derive(Clone)]
enum Way {
    Direct(HttpConnector),
    Through { proxy: Uri, connector: HttpsConnector<HttpConnector>, login: Login },
}

impl Service<Uri> for Way {
    type Response = Socket;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Socket, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let way = self.clone();
        let at_proxy = |error: &(dyn Error + 'static)| match root_cause(error) {
            cause if cause.ends_with("proxy authorization required") => LOGIN_REFUSED.to_owned(),
            cause => format!("at the outbound proxy: {cause}"),
        };
        Box::pin(async move {
            Ok(Socket(match way {
                Self::Direct(tcp) => Box::new(TokioIo::new(in_pieces(tcp.oneshot(uri).await?.into_inner()))),
                // Proxies commonly allow CONNECT to port 443 alone.
                Self::Through { proxy, connector, .. } if uri.scheme() == Some(&Scheme::HTTP) => {
                    Box::new(connector.oneshot(proxy).await.map_err(|error| at_proxy(&*error))?)
                }
                Self::Through { proxy, connector, login } => {
                    let tunnel = login().into_iter().fold(Tunnel::new(proxy, connector), Tunnel::with_auth);
                    Box::new(tunnel.oneshot(uri).await.map_err(|error| at_proxy(&error))?)
                }
            }))
        })
    }
}

trait Stream: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Stream for T {}

/// Any connection.
struct Socket(Box<dyn Stream>);

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new()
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
        match slices {
            // As most requests are. The kernel takes a shorter way for a `send` than for a `writev`.
            [only] => self.poll_write(cx, only),
            _ => Pin::new(&mut self.0).poll_write_vectored(cx, slices),
        }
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
