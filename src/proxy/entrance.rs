//! The way by which a request came in, and so which address its client meant.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use http::header::HOST;
use http::uri::Authority;
use http::{HeaderValue, Version, request};
use tokio::sync::mpsc::UnboundedSender;

use super::lanes::Lane;
use super::seats::Seat;
use super::tunnel::Tunnel;
use crate::policy::Policy;

/// A name in the DNS, and a port. Each rewritten URL repeats it.
const LONGEST_AUTHORITY: usize = 255 + ":65535".len();

/// What is the same for all requests on one connection.
#[derive(Clone)]
pub(super) struct Entrance {
    pub(super) seat: Arc<Seat>,
    pub(super) lane: Lane,
    pub(super) is_tls: bool,
    /// `None` for a Unix socket.
    pub(super) local: Option<SocketAddr>,
    /// Inside a tunnel: the address that CONNECT named, and its `Proxy-Authorization`.
    pub(super) tunnel: Option<(Origin, Option<HeaderValue>)>,
    /// Takes a tunnel to the server, which serves it like any other connection.
    pub(super) tunnels: UnboundedSender<Tunnel>,
}

/// The scheme and authority of a URL, as a client spelled them.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub(super) is_tls: bool,
    pub(super) authority: Authority,
}

impl Origin {
    pub(super) fn host(&self) -> &str {
        self.authority.host().trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        self.authority.port_u16().unwrap_or(if self.is_tls { 443 } else { 80 })
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.host().eq_ignore_ascii_case("localhost")
            || self.host().parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}://{}", if self.is_tls { "https" } else { "http" }, self.authority)
    }
}

impl Entrance {
    /// The API's own address, if the client used that and not the proxy's.
    pub(super) fn forwarded(&self, head: &request::Parts, policy: &Policy) -> Option<Origin> {
        if let Some((origin, _)) = &self.tunnel {
            return Some(origin.clone());
        }
        // HTTP/2 always names an authority, so only in HTTP/1 does that mark a call for a proxy.
        let is_absolute = head.version < Version::HTTP_2 && head.uri.scheme().is_some();
        if is_absolute {
            let origin = Origin { is_tls: head.uri.scheme_str() == Some("https"), ..self.named(head)? };
            let is_own = |local: SocketAddr| {
                origin.port() == local.port() && (origin.is_loopback() || origin.host().parse() == Ok(local.ip()))
            };
            return (!self.local.is_some_and(is_own)).then_some(origin);
        }
        // A client that is given a Unix socket keeps the API's host and paths.
        let origin = self.local.is_none().then(|| self.named(head))??;
        let is_tls = policy.at_host(origin.host(), origin.port()).next()?.lists.base.is_tls();
        Some(Origin { is_tls, ..origin })
    }

    /// The address that the request names.
    pub(super) fn named(&self, head: &request::Parts) -> Option<Origin> {
        let authority =
            head.uri.authority().cloned().or_else(|| Authority::try_from(head.headers.get(HOST)?.as_bytes()).ok());
        authority
            .filter(|authority| authority.as_str().len() <= LONGEST_AUTHORITY && !authority.as_str().contains('@'))
            .map(|authority| Origin { is_tls: self.is_tls, authority })
    }

    /// The proxy's address as the client spelled it, since some refuse a link whose host differs even by name.
    pub(super) fn own(&self, head: &request::Parts) -> String {
        let unnamed = || {
            format!(
                "{}://{}",
                if self.is_tls { "https" } else { "http" },
                self.local.map_or("localhost".into(), |local| local.to_string())
            )
        };
        self.named(head).map_or_else(unnamed, |origin| origin.to_string())
    }
}
