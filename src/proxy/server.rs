//! Accepts connections, does the chores between them, and drains at the end.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tower::Service;

use super::answer::Arrival;
use super::{Proxy, StartError, stack};
use crate::policy::Policy;

/// How long a connection may take to bring the head of its next request.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
const CHORES_EVERY: Duration = Duration::from_millis(500);

/// A proxy that is bound to its address.
pub(crate) struct Server {
    proxy: Arc<Proxy>,
    listener: TcpListener,
    pub(crate) address: SocketAddr,
}

impl Server {
    pub(crate) async fn bind(policy: Policy) -> Result<Self, StartError> {
        let wanted = policy.listen;
        let proxy = Arc::new(Proxy::new(policy)?);
        let bound = TcpListener::bind(wanted).await.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|error| StartError::Listen(wanted, error))?;
        Ok(Self { proxy, listener, address })
    }

    /// Serves until `stop` and the policy's delay are over, and then lets calls in flight finish.
    pub(crate) async fn run(self, stop: impl Future<Output = ()>) {
        let Self { proxy, listener, address } = self;
        let shutdown = proxy.policy.shutdown;
        let mut stop = pin!(async {
            stop.await;
            tracing::info!(
                "stopping: new connections are served for {}, then calls drain for up to {}",
                shutdown.delay,
                shutdown.drain
            );
            sleep(shutdown.delay.0).await;
        });
        let chores = tokio::spawn(chores(Arc::clone(&proxy)));
        let mut http = auto::Builder::new(TokioExecutor::new());
        // Queued writes are what lets a page's buffer see that it was sent.
        http.http1().timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).writev(true).title_case_headers(true);
        let connections = GracefulShutdown::new();

        loop {
            let accepted = tokio::select! {
                accepted = listener.accept() => accepted,
                () = &mut stop => break,
            };
            let Ok((socket, _)) = accepted.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
            else {
                // Out of descriptors, most likely, and another try at once would only spin.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let _ = socket.set_nodelay(true);
            let (proxy, local) = (Arc::clone(&proxy), socket.local_addr().unwrap_or(address));
            let service =
                service_fn(move |request| stack().call(Arrival { proxy: Arc::clone(&proxy), local, request }));
            tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(socket), service).into_owned()));
        }

        drop(listener);
        if timeout(shutdown.drain.0, connections.shutdown()).await.is_err() {
            tracing::warn!("calls that are still in flight are cut off");
        }
        chores.abort();
        if let Err(error) = proxy.journal.sync() {
            tracing::error!("cannot flush the journal: {error}");
        }
    }
}

async fn chores(proxy: Arc<Proxy>) {
    loop {
        sleep(CHORES_EVERY).await;
        let proxy = Arc::clone(&proxy);
        let _ = tokio::task::spawn_blocking(move || {
            proxy.keyring.refresh();
            proxy.ledger.sweep();
        })
        .await;
    }
}
