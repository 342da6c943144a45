//! The admin listener: the operator's way to a running proxy, apart from the agents' and under its own token.
//!
//! It serves the operator's commands and the console. [`router`] lists all that it answers.

mod access;
mod assets;
mod chain;
mod commands;
mod failure;
mod history;
mod live;
mod mark;
mod picture;
mod reading;
mod site;
mod told;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::routing::{get, post};
use axum::serve::Listener;
use axum::{Router, middleware};
pub(crate) use commands::{CONTROL, LINKS, Link, LinkWanted, Message};
use failure::Failure;
use http::StatusCode;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::audit::Store;
use crate::credential::new_token;
use crate::files;
use crate::policy::Listen;
use crate::proxy::{Live, Order, Overview, Proxy, RunView, Server, Worker};

/// Each handler names who may call it by the argument that it takes from [`access`].
fn router(console: Arc<Console>) -> Router {
    assets::routes()
        .route(CONTROL, post(commands::control))
        .route(LINKS, post(commands::link))
        .route("/v1/session", post(access::sign_in).delete(access::sign_out))
        .route("/v1/runs", get(live::runs))
        .route("/v1/run", get(live::run))
        .route("/v1/orders", post(live::order))
        .route("/v1/journal", get(history::lines))
        .route("/v1/writes", get(history::writes))
        .route("/v1/pictures", get(history::pictures))
        .route("/v1/report", get(history::report))
        .route("/v1/chain", get(chain::status).post(chain::status))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "the admin listener has nothing at this path"))
        .layer(DefaultBodyLimit::max(16 << 10))
        .layer(middleware::from_fn_with_state(Arc::clone(&console), site::guard))
        .with_state(console)
}

/// What all requests to the admin listener share.
struct Console {
    live: Arc<Live>,
    access: access::Access,
    store: Store,
    /// Turns at reading the journal.
    readers: Arc<Semaphore>,
    chain: Arc<Mutex<chain::Chain>>,
}

impl Console {
    /// The proxy under the policy in force.
    fn proxy(&self) -> Arc<Proxy> {
        self.live.current()
    }

    /// The one way from this module to the state of runs.
    async fn obey(&self, order: Order, by: &str) -> Result<Overview, Failure> {
        self.proxy().obey(order, by).await.map_err(|refused| Failure::new(StatusCode::UNPROCESSABLE_ENTITY, refused))
    }

    async fn run_named(&self, name: String) -> Result<Option<RunView>, Failure> {
        Ok(self.obey(Order::Run { name }, "").await?.runs.pop())
    }
}

/// How commands find the proxy that serves a `state_dir`. The file lasts as long as that proxy.
#[derive(Deserialize, Serialize)]
pub(crate) struct Contact {
    pub(crate) admin: String,
    pub(crate) token: String,
    /// Where agents call, if that is a TCP address.
    pub(crate) proxy: Option<String>,
    /// It ends with the last command that needs it.
    pub(crate) while_needed: bool,
}

impl Contact {
    pub(crate) fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("admin.json")
    }
}

/// Serves until it is dropped.
pub(crate) struct Admin {
    console: Arc<Console>,
    url: String,
    contact: PathBuf,
    /// A view of thousands of runs must hold up no agent.
    _worker: Worker,
}

impl Admin {
    pub(crate) async fn start(server: &Server, while_needed: bool) -> io::Result<Self> {
        let (live, proxy) = (Arc::clone(&server.live), server.live.current());
        let worker = Worker::start("console")?;
        let mut listener = worker.runtime.spawn(TcpListener::bind(proxy.policy.admin.listen)).await??;
        let tcp = server
            .addresses()
            .into_iter()
            .filter(|listen| !matches!(listen, Listen::Unix(_)))
            .min_by_key(|listen| matches!(listen, Listen::Tls(_)));
        let contact = Contact {
            admin: Listen::Plain(listener.local_addr()?).origin(),
            token: new_token(),
            proxy: tcp.map(Listen::origin),
            while_needed,
        };
        let path = Contact::path(&proxy.policy.state_dir);
        files::replace(&path, json!(contact).to_string().as_bytes())?;
        tracing::info!("operator's commands go to {}", contact.admin);

        let console = Arc::new(Console {
            access: access::Access::new(&contact.token),
            store: Store::new(&proxy.policy.state_dir),
            readers: Arc::new(Semaphore::new(reading::READERS)),
            chain: Arc::default(),
            live,
        });
        let router = router(Arc::clone(&console));
        worker.runtime.spawn(async move {
            loop {
                let (socket, _) = Listener::accept(&mut listener).await;
                let service = TowerToHyperService::new(router.clone());
                // `axum::serve` sets no timer, without which a silent connection is kept for ever.
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Ok(Self { console, url: contact.admin, contact: path, _worker: worker })
    }

    /// A link that signs `by` in.
    pub(crate) fn link(&self, by: &str) -> Result<Link, Failure> {
        self.console.link(self.console.access.own_token, LinkWanted { by: by.to_owned(), url: self.url.clone() })
    }

    pub(crate) async fn run_named(&self, name: &str) -> Result<Option<RunView>, Failure> {
        self.console.run_named(name.to_owned()).await
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.contact);
    }
}
