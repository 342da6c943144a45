//! The policy file as it is spelled. `docs/policy.md` gives the meaning of each key.

use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use schemars::{JsonSchema, json_schema};
use serde::{Deserialize, Serialize};

use super::certificate::CertificateTable;
use super::contract::QuotaFloor;
use super::credential::CredentialTable;
use super::profile::{About, RefusalShape};
use super::schema::TextOrNumber;
use super::secret::Identifier;
use super::{Listen, Origin, SocketAccess, Spanned};
use crate::budget::{RunTable, Span, TraversalTable};
use crate::paging::{BaseUrl, Calls, Endpoint, Glob, Rule};
use crate::several::{Several, TextOrTable, spelled};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    pub(super) listen: Option<Spanned<Several<Listen>>>,
    #[serde(default)]
    pub(super) socket_access: SocketAccess,
    pub(super) tls: Option<CertificateTable>,
    pub(super) outbound: Option<Outbound>,
    #[serde(default)]
    pub(super) vault: Vault,
    #[serde(default)]
    pub(super) admin: Admin,
    pub(super) metrics: Option<Metrics>,
    #[serde(default)]
    pub(super) approvals: Approvals,
    #[serde(default)]
    pub(super) audit: super::Audit<Spanned<Origin>>,
    #[serde(default = "state_dir")]
    pub(super) state_dir: PathBuf,
    pub(super) ledger: Option<super::ledger::Table>,
    #[serde(default)]
    pub(super) budget: Budgets,
    #[serde(default)]
    pub(super) limits: Limits,
    #[serde(default)]
    pub(super) shutdown: Shutdown,
    #[serde(default)]
    pub(super) agents: BTreeMap<Name, Spanned<Agent>>,
    #[serde(default)]
    pub(super) upstreams: BTreeMap<Name, Spanned<Upstream>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `proxy`")]
pub(super) struct Outbound {
    pub(super) proxy: BaseUrl,
    pub(super) username: Option<String>,
    pub(super) password: Option<Spanned<Origin>>,
    pub(super) ca: Option<Spanned<PathBuf>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `file` and `key`")]
pub(super) struct Vault {
    pub(super) file: Option<PathBuf>,
    pub(super) key: Option<Spanned<Origin>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `listen`, `token` and `hosts`")]
pub(super) struct Admin {
    pub(super) listen: Option<Spanned<Listen>>,
    pub(super) token: Option<Spanned<Origin>>,
    #[serde(default)]
    pub(super) hosts: Vec<Spanned<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `listen`")]
pub(super) struct Metrics {
    pub(super) listen: Spanned<Listen>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table with `ttl` and `webhook`")]
pub(super) struct Approvals {
    pub(super) ttl: Option<Span>,
    pub(super) webhook: Option<Spanned<Identifier>>,
}

pub(super) fn state_dir() -> PathBuf {
    "state".into()
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table with `traversal` and `run`")]
pub(super) struct Budgets {
    pub(super) traversal: TraversalTable,
    pub(super) run: RunTable,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a table, such as `[agents.NAME]`")]
pub(super) struct Agent {
    pub(super) token: Option<Spanned<Origin>>,
    #[serde(default)]
    pub(super) anonymous: bool,
    pub(super) allow: Option<Vec<Spanned<TextOrTable<Calls>>>>,
    #[serde(default)]
    pub(super) require: Vec<Spanned<Calls>>,
    #[serde(default)]
    pub(super) budget: Budgets,
    pub(super) writes: Option<Writes>,
}

/// An upstream's table, or a profile.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as `[upstreams.NAME]`")]
pub(super) struct Upstream {
    pub(super) url: Option<BaseUrl>,
    pub(super) profile: Option<Spanned<String>>,
    pub(super) ca: Option<Spanned<PathBuf>>,
    pub(super) credential: Several<CredentialTable>,
    pub(super) client_cert: Option<CertificateTable>,
    pub(super) direct: Option<bool>,
    pub(super) writes: Option<Writes>,
    pub(super) timeouts: Option<Timeouts>,
    pub(super) about: Option<About>,
    pub(super) get_is_read: Option<bool>,
    pub(super) reads: Vec<TextOrTable<Calls>>,
    pub(super) not_reads: Vec<TextOrTable<Calls>>,
    pub(super) targeted: Vec<TextOrTable<Calls>>,
    pub(super) quota_floor: Option<QuotaFloor>,
    pub(super) urls: Vec<Glob>,
    pub(super) refusal: Option<RefusalShape>,
    pub(super) guess: Option<bool>,
    pub(super) lists: Vec<Spanned<Rule>>,
    pub(super) graphql: Vec<Endpoint>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Writes {
    #[default]
    Deny,
    AfterDiscovery,
    Approve,
    Allow,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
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

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Limits {
    /// One page, after decoding.
    #[schemars(with = "TextOrNumber")]
    #[serde(deserialize_with = "one_body")]
    pub(crate) page: ByteSize,
    /// The body of a read.
    #[schemars(with = "TextOrNumber")]
    #[serde(deserialize_with = "one_body")]
    pub(crate) request: ByteSize,
    /// All bodies that are held at one time.
    #[schemars(with = "TextOrNumber")]
    pub(crate) buffers: ByteSize,
    /// Of agents, and their calls in flight.
    pub(crate) connections: NonZeroU64,
    /// How long an agent may leave a held body unfinished, or an answer unread.
    pub(crate) stall: Span,
    pub(crate) traversals_per_run: NonZeroUsize,
    pub(crate) traversals: NonZeroUsize,
}

/// Room is set aside for the length that a body claims.
fn one_body<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let too_large = || serde::de::Error::custom("a body that is held can have 2 GiB at most\nwrite a smaller size");
    Some(ByteSize::deserialize(deserializer)?).filter(|size| *size <= ByteSize::gib(2)).ok_or_else(too_large)
}

impl Default for Limits {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        Self {
            page: ByteSize::mib(64),
            request: ByteSize::mib(16),
            buffers: ByteSize::mib(512),
            connections: NonZeroU64::new(4096).unwrap_or(NonZeroU64::MIN),
            stall: Span(Duration::from_mins(5)),
            traversals_per_run: count(10_000),
            traversals: count(200_000),
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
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

spelled!(Name, |_| json_schema!({"type": "string", "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]*$"}));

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
