//! CONNECT. A tunnel leads back into the proxy, and never to the host that it names.

use std::sync::Arc;

use http::header::PROXY_AUTHORIZATION;
use http::{HeaderMap, Method, StatusCode};
use hyper::upgrade::OnUpgrade;
use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::sign::SingleCertAndKey;

use super::call::{Answer, Payload, Reply, Visit, Whole};
use super::entrance::{Entrance, Origin};
use super::listen::tls_config;
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::clock::{self, Time};
use crate::credential::Authority;
use crate::policy::Policy;

/// A connection that is about to carry requests for an upstream's own address.
pub(super) struct Tunnel {
    pub(super) upgrade: OnUpgrade,
    pub(super) tls: Option<Arc<ServerConfig>>,
    pub(super) entrance: Entrance,
}

pub(super) fn is_connect(visit: &Visit) -> bool {
    visit.exchange.head.method == Method::CONNECT
}

/// No token is asked for here, as most clients can only send theirs inside. Each request there needs one.
pub(super) async fn connect(visit: &mut Visit, _: Next<Visit>) -> Result<Reply, Refusal> {
    let exchange = &visit.exchange;
    let (proxy, head, entrance) = (&exchange.proxy, &exchange.head, &exchange.entrance);
    let named = Origin {
        is_tls: true,
        ..entrance.named(head).filter(|_| entrance.tunnel.is_none()).ok_or(Fault::UnknownHost)?
    };
    let base = &proxy.policy.at_host(named.host(), named.port()).next().ok_or(Fault::UnknownHost)?.lists.base;
    let (is_tls, authority) = match named.port() {
        port @ (80 | 443) => (port == 443, named.authority.host().parse().map_err(|_| Fault::UnknownHost)?),
        _ => (base.is_tls(), named.authority),
    };
    let tls = is_tls.then(|| proxy.certificates.for_host(&proxy.policy, base.host())).transpose().map_err(|error| {
        tracing::error!("cannot use the local CA: {error}");
        Fault::Unavailable("make a certificate for this host")
    })?;

    let tunnel = Some((Origin { is_tls, authority }, head.headers.get(PROXY_AUTHORIZATION).cloned()));
    let upgrade = head
        .extensions
        .get::<OnUpgrade>()
        .cloned()
        .ok_or(Fault::BadRequest("This connection cannot become a tunnel."))?;
    let entrance = Entrance { tunnel, ..Entrance::clone(entrance) };
    exchange
        .entrance
        .tunnels
        .send(Tunnel { upgrade, tls, entrance })
        .map_err(|_| Fault::Unavailable("open a tunnel while it stops"))?;
    Ok(Answer::new(StatusCode::OK, HeaderMap::new(), Payload::Whole(Whole::default())))
}

/// The local CA, opened on first use, and what it has issued.
#[derive(Default)]
pub(super) struct Certificates(Mutex<Option<(Authority, Issued)>>);

/// For each host: its configuration, and when to replace that.
type Issued = foldhash::HashMap<String, (Arc<ServerConfig>, Time)>;

impl Certificates {
    fn for_host(&self, policy: &Policy, host: &str) -> std::io::Result<Arc<ServerConfig>> {
        let mut opened = self.0.lock();
        let (authority, issued) = match &mut *opened {
            Some(opened) => opened,
            none => none.insert((Authority::open(policy)?, Issued::default())),
        };
        if let Some((config, _)) = issued.get(host).filter(|(_, until)| clock::calendar() < *until) {
            return Ok(Arc::clone(config));
        }
        let (pair, until) = authority.issue(host)?;
        let config = tls_config(Arc::new(SingleCertAndKey::from(pair)))?;
        issued.insert(host.to_owned(), (Arc::clone(&config), until));
        Ok(config)
    }
}
