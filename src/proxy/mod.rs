//! The listener, and the one stack that every request passes through.

mod answer;
mod authorise;
mod body;
mod call;
mod classify;
mod connect;
mod control;
mod credential;
mod digest;
mod driver;
mod entrance;
mod headers;
mod hold;
mod identify;
mod inspect;
mod lanes;
mod link;
mod listen;
mod live;
mod mask;
mod meter;
mod missed;
mod multiplexed;
mod observe;
mod own;
mod pieces;
mod pool;
mod quota;
mod ration;
mod record;
mod refusal;
mod refused;
mod revoke;
mod rewrite;
mod room;
mod seats;
mod server;
mod share;
mod stage;
mod stamp;
mod tunnel;
mod upstream;
mod webhook;
mod websocket;

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

pub(crate) use control::{Order, Overview, RunView};
pub(crate) use lanes::Worker;
pub(crate) use live::Live;
pub(crate) use server::Server;
use stage::{Next, boxed, stage, stage_for};
use tower::ServiceBuilder;

use crate::audit::{Event, Journal};
use crate::credential::{Keyring, random, run_named_by};
use crate::ledger::{Ledger, RunId, Unavailable};
use crate::paging::Digest;
use crate::policy::{Listen, Mistake, Policy};
use crate::traversal::RequestId;

/// A request goes down this list, and its response comes back up. The order is a security property.
static STACK: LazyLock<Next<call::Visit, http::Response<body::Outgoing>, Infallible>> = LazyLock::new(|| {
    ServiceBuilder::new()
        // Outermost, so every refusal below is worded, stamped and recorded in one place.
        .layer(stage(answer::answer))
        .layer(stage_for(tunnel::is_connect, tunnel::connect))
        .layer(stage(identify::identify))
        .layer(stage(revoke::guard))
        .layer(stage_for(own::is_ours, own::serve))
        // The agent's token goes no further.
        .layer(stage(classify::classify))
        // Above all that can refuse a list once it is known to be one.
        .layer(stage_for(missed::is_watched, missed::note))
        // Before the meter: a refused write spends nothing.
        .layer(stage_for(authorise::has_terms, authorise::authorise))
        .layer(stage(meter::meter))
        .layer(stage_for(quota::has_floor, quota::keep_floor))
        // After the meter: the line names the traversal, and precedes the call.
        .layer(stage(record::record))
        .layer(stage_for(websocket::is_asked_for, websocket::relay))
        // Above all that changes an answer, so it sees what the agent will see.
        .layer(stage(mask::mask))
        // Above `inspect`: a page is judged by the upstream's own links.
        .layer(stage(rewrite::rewrite))
        .layer(stage(inspect::inspect))
        // Innermost: a refused request never comes near a secret.
        .layer(stage(credential::sign))
        .service(Next::new(|call| boxed(|| upstream::send(call))))
});

/// What all requests under one policy share.
pub(crate) struct Proxy {
    pub(crate) policy: Policy,
    keyring: Arc<Keyring>,
    certificates: tunnel::Certificates,
    ledger: Arc<Ledger>,
    journal: Arc<Journal>,
    /// In the order of the policy's upstreams, and then the webhook's.
    clients: Vec<connect::Clients>,
    quotas: Vec<Arc<quota::Quota>>,
    room: Arc<room::Room>,
    /// The proxy has been told to stop, and serves on only for those who still call.
    stopping: Arc<AtomicBool>,
    next_request: AtomicU64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error(transparent)]
    Policy(#[from] Mistake),
    #[error("cannot use the state folder {0}: {1}")]
    State(String, std::io::Error),
    #[error(transparent)]
    Ledger(#[from] Unavailable),
    #[error("cannot set up TLS for `{0}`: {1}; install the system's CA certificates, or give the upstream a `ca`")]
    Tls(Arc<str>, rustls::Error),
    #[error("cannot listen on {0}: {1}; choose another address with `listen`")]
    Listen(Listen, std::io::Error),
}

impl StartError {
    fn state(policy: &Policy, error: std::io::Error) -> Self {
        Self::State(policy.state_dir.display().to_string(), error)
    }
}

impl Proxy {
    async fn open(policy: Policy) -> Result<Self, StartError> {
        let keyring = Arc::new(Keyring::open(&policy)?);
        let room = Arc::new(room::Room::new(&policy.limits));
        let clients = connect::Clients::for_all(&policy, &keyring, &room)?;
        let journal = Journal::open(&policy.state_dir, &policy.audit, keyring.audit_key());
        let journal = Arc::new(journal.map_err(|error| StartError::state(&policy, error))?);
        let ledger = Arc::new(Ledger::open(&policy, &keyring, &journal).await?);
        let start = Event::Start { version: env!("CARGO_PKG_VERSION"), policy: Digest::of(&policy.text.content) };
        journal.append(&start).map_err(|error| StartError::state(&policy, error))?;
        Ok(Self {
            keyring,
            certificates: tunnel::Certificates::default(),
            ledger,
            journal,
            clients,
            quotas: policy.upstreams.iter().map(|_| Arc::default()).collect(),
            room,
            stopping: Arc::default(),
            next_request: first_request_id(),
            policy,
        })
    }

    /// The same state under another policy.
    fn under(&self, policy: Policy) -> Result<Self, StartError> {
        let keyring = Arc::new(Keyring::open(&policy)?);
        let before = |name: &str| Some(self.policy.mounted(&format!("/{name}"))?.0);
        let quota = |name: &str| Some(Arc::clone(&self.quotas[before(name)?]));
        for (upstream, signer) in policy.upstreams.iter().zip(&keyring.signers) {
            if let Some(number) = before(&upstream.name) {
                signer.succeed(&self.keyring.signers[number]);
            }
        }
        Ok(Self {
            clients: connect::Clients::for_all(&policy, &keyring, &self.room)?,
            keyring,
            certificates: tunnel::Certificates::default(),
            ledger: Arc::clone(&self.ledger),
            journal: Arc::clone(&self.journal),
            quotas: policy.upstreams.iter().map(|upstream| quota(&upstream.name).unwrap_or_default()).collect(),
            room: Arc::clone(&self.room),
            stopping: Arc::clone(&self.stopping),
            next_request: first_request_id(),
            policy,
        })
    }

    /// The run that a token is for. Whether an issued one really opens it, only the ledger knows.
    fn bearer(&self, token: &[u8]) -> Option<RunId> {
        let own = self.keyring.agent(token).map(|agent| RunId::of_agent(&self.policy, agent));
        own.or_else(|| RunId::named(&self.policy, run_named_by(token)?))
    }

    pub(crate) fn admin_token(&self) -> Option<Arc<secrecy::SecretString>> {
        self.keyring.admin_token()
    }

    fn request_id(&self) -> RequestId {
        RequestId(self.next_request.fetch_add(1, Ordering::Relaxed))
    }
}

/// A random start keeps ids apart across restarts, reloads and replicas.
fn first_request_id() -> AtomicU64 {
    AtomicU64::new(u64::from_le_bytes(random()))
}
