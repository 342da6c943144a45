//! Serves connections, does the chores between them, and drains at the end.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::select_all;
use http::Request;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use rustls::ServerConfig;
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::call::Visit;
use super::entrance::Entrance;
use super::lanes::Lanes;
use super::listen::{Listener, Socket};
use super::tunnel::Tunnel;
use super::{Live, Proxy, STACK, StartError};
use crate::policy::{Listen, Policy};

/// How long a connection may take to bring the head of its next request.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
/// The same for its first. The timer above starts only once the first bytes have shown HTTP/1.
const FIRST_HEAD_TIMEOUT: Duration = Duration::from_secs(20);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const CHORES_EVERY: Duration = Duration::from_millis(500);

/// A proxy that is bound to its addresses.
pub(crate) struct Server {
    pub(crate) live: Arc<Live>,
    listeners: Vec<Listener>,
}

impl Server {
    pub(crate) async fn bind(policy: Policy) -> Result<Self, StartError> {
        let live = Live::new(Proxy::open(policy).await?);
        let mut listeners = Vec::new();
        for wanted in &live.current().policy.listen {
            listeners
                .push(Listener::bind(wanted, &live).await.map_err(|error| StartError::Listen(wanted.clone(), error))?);
        }
        Ok(Self { live, listeners })
    }

    /// There is at least one.
    pub(crate) fn addresses(&self) -> Vec<&Listen> {
        self.listeners.iter().map(|listener| &listener.address).collect()
    }

    /// Serves until `stop` and the policy's delay are over, and then lets calls in flight finish.
    pub(crate) async fn run(self, stop: impl Future<Output = ()>) -> Result<(), StartError> {
        let Self { live, listeners } = self;
        live.current().ledger.begin()?;
        let mut stop = pin!(async {
            stop.await;
            live.current().stopping.store(true, Ordering::Relaxed);
            let shutdown = live.current().policy.shutdown;
            tracing::info!(
                "stopping: new connections are served for {}, then calls drain for up to {}",
                shutdown.delay,
                shutdown.drain
            );
            sleep(shutdown.delay.0).await;
        });
        let chores = tokio::spawn(chores(Arc::clone(&live)));
        let (connections, (tunnels, mut opened)) = (GracefulShutdown::new(), mpsc::unbounded_channel());
        let mut lanes = Lanes::new();
        let seat = || {
            let proxy = live.current();
            proxy.room.seat(&proxy.policy.limits)
        };

        loop {
            let accepting = select_all(listeners.iter().map(|listener| Box::pin(listener.accept())));
            tokio::select! {
                (accepted, number, _) = accepting => match accepted {
                    Ok((socket, local)) => {
                        let (tls, lane) = (listeners[number].tls.clone(), lanes.for_newcomer());
                        let entrance = Entrance { seat: seat(), lane, is_tls: tls.is_some(), local, tunnel: None, tunnels: tunnels.clone() };
                        serve(Arc::clone(&live), async { socket.open().ok() }, tls, entrance, connections.watcher());
                        live.current().room.seats.clearing().await;
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        // Out of descriptors, most likely, and another try at once would only spin.
                        sleep(Duration::from_millis(100)).await;
                    }
                },
                Some(Tunnel { upgrade, tls, entrance }) = opened.recv() => {
                    let socket = async { Some(Box::new(TokioIo::new(upgrade.await.ok()?)) as Box<dyn Socket>) };
                    serve(Arc::clone(&live), socket, tls, Entrance { seat: seat(), ..entrance }, connections.watcher());
                }
                () = &mut stop => break,
            }
        }

        drop((listeners, opened));
        let proxy = live.current();
        if timeout(proxy.policy.shutdown.drain.0, connections.shutdown()).await.is_err() {
            tracing::warn!("calls that are still in flight are cut off");
        }
        chores.abort();
        if let Err(error) = proxy.journal.sync() {
            tracing::error!("cannot flush the journal: {error}");
        }
        Ok(proxy.ledger.close().await?)
    }
}

fn serve(
    live: Arc<Live>,
    socket: impl Future<Output = Option<Box<dyn Socket>>> + Send + 'static,
    tls: Option<Arc<ServerConfig>>,
    entrance: Entrance,
    watcher: Watcher,
) {
    let (seat, lane) = (Arc::clone(&entrance.seat), Handle::clone(&entrance.lane));
    let mut conversation = lane.spawn(async move { converse(live, socket.await?, tls, entrance, watcher).await });
    // A task of its own, so that a request does not pay for a look at the seat.
    lane.spawn(async move {
        tokio::select! {
            _ = &mut conversation => {}
            () = seat.eviction() => conversation.abort(),
        }
    });
}

async fn converse(
    live: Arc<Live>,
    mut socket: Box<dyn Socket>,
    tls: Option<Arc<ServerConfig>>,
    entrance: Entrance,
    watcher: Watcher,
) -> Option<()> {
    if let Some(tls) = tls {
        let handshake = timeout(HANDSHAKE_TIMEOUT, TlsAcceptor::from(tls).accept(socket)).await.ok()?;
        let distrust = |error: &_| {
            tracing::warn!(
                "a client's TLS handshake failed: {error}; `pagewarden env` shows how clients trust a tunnel"
            )
        };
        socket = Box::new(handshake.inspect_err(distrust).ok()?);
    }
    let (entrance, heard) = (Arc::new(entrance), Notify::new());
    let service = service_fn(|request: Request<Incoming>| {
        heard.notify_one();
        let mut visit = Visit::new(live.current(), Arc::clone(&entrance), request);
        async move { STACK.run(&mut visit).await }
    });
    let mut http = auto::Builder::new(TokioExecutor::new());
    // Queued writes are what lets a page's buffer see that it was sent.
    http.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).writev(true).title_case_headers(true);
    // An upload that its upstream does not take must leave the connection's other requests room for their bodies.
    http.http2().initial_stream_window_size(256 << 10).initial_connection_window_size(4 << 20);
    let mut connection = pin!(watcher.watch(http.serve_connection_with_upgrades(TokioIo::new(socket), service)));
    tokio::select! {
        ended = &mut connection => return ended.ok(),
        first = timeout(FIRST_HEAD_TIMEOUT, heard.notified()) => first.ok()?,
    }
    connection.await.ok()
}

async fn chores(live: Arc<Live>) {
    loop {
        sleep(CHORES_EVERY).await;
        let proxy = live.current();
        let _ = tokio::task::spawn_blocking(move || {
            proxy.room.tend(&proxy.policy.limits);
            proxy.keyring.refresh();
            proxy.ledger.tend(&proxy.policy, &proxy.keyring);
        })
        .await;
    }
}
