//! The policy file as it is spelled. `docs/policy.md` gives the meaning of each key.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::secret::{CredentialTable, Origin};
use crate::budget::{RunTable, Span, TraversalTable};
use crate::paging::{BaseUrl, Route, Rule};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub(super) listen: Listen,
    #[serde(default = "state_dir")]
    pub(super) state_dir: PathBuf,
    #[serde(default)]
    pub(super) budget: Budgets,
    #[serde(default)]
    pub(super) limits: Limits,
    #[serde(default)]
    pub(super) shutdown: Shutdown,
    #[serde(default)]
    pub(super) agents: BTreeMap<Name, Agent>,
    #[serde(default)]
    pub(super) upstreams: BTreeMap<Name, Upstream>,
}

fn state_dir() -> PathBuf {
    "state".into()
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `traversal` and `run`")]
pub(super) struct Budgets {
    pub(super) traversal: TraversalTable,
    pub(super) run: RunTable,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[agents.NAME]`")]
pub(super) struct Agent {
    pub(super) token: Spanned<Origin>,
    #[serde(default)]
    pub(super) budget: Budgets,
    pub(super) writes: Option<Writes>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[upstreams.NAME]`")]
pub(super) struct Upstream {
    pub(super) url: BaseUrl,
    pub(super) ca: Option<Spanned<PathBuf>>,
    pub(super) credential: Option<CredentialTable>,
    #[serde(default)]
    pub(super) writes: Writes,
    #[serde(default)]
    pub(super) reads: Vec<Route>,
    #[serde(default)]
    pub(super) timeouts: Timeouts,
    #[serde(default)]
    pub(super) lists: Vec<Spanned<Rule>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Writes {
    #[default]
    Deny,
    Allow,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `connect`, `header` and `idle`")]
pub(crate) struct Timeouts {
    /// For a connection, with its TLS handshake.
    pub(crate) connect: Span,
    /// From the last byte sent to the head of the answer.
    pub(crate) header: Span,
    /// Between two pieces of a body.
    pub(crate) idle: Span,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Span(Duration::from_secs(10)),
            header: Span(Duration::from_mins(10)),
            idle: Span(Duration::from_mins(10)),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    /// One page, after decoding.
    pub(crate) page: ByteSize,
    /// The body of a read.
    pub(crate) request: ByteSize,
    /// All bodies that are held at one time.
    pub(crate) buffers: ByteSize,
    pub(crate) traversals_per_run: NonZeroUsize,
    pub(crate) traversals: NonZeroUsize,
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            page: ByteSize::mib(64),
            request: ByteSize::mib(16),
            buffers: ByteSize::mib(512),
            traversals_per_run: count(10_000),
            traversals: count(200_000),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table with `delay` and `drain`")]
pub(crate) struct Shutdown {
    /// How long new connections are still served after SIGTERM.
    pub(crate) delay: Span,
    /// How long calls in flight may then take.
    pub(crate) drain: Span,
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { delay: Span(Duration::ZERO), drain: Span(Duration::from_secs(25)) }
    }
}

/// The name of an agent or an upstream. It stands in URLs and logs as it is.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Name(pub(super) Arc<str>);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        if plain && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
            return Ok(Self(name.into()));
        }
        Err(format!("`{name}` cannot be a name\nstart with a letter or digit, and use only those, `-`, `_` and `.`"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Listen(pub(super) SocketAddr);

impl Default for Listen {
    fn default() -> Self {
        Self((Ipv4Addr::LOCALHOST, 8787).into())
    }
}

impl TryFrom<String> for Listen {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let address = text.trim().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map(Self).map_err(|_| format!("`{text}` is not an address and a port\nwrite it like `127.0.0.1:8787`"))
    }
}
