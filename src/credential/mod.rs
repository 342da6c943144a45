//! Secrets: the agents' tokens, and the credentials that the proxy adds in their place.
//!
//! A value is held in a type that cannot be printed, and leaves it only as a finished header.

mod secret;

use std::sync::Arc;

use arc_swap::ArcSwap;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use secrecy::ExposeSecret;
pub(crate) use secret::Missing;
use secret::Secret;

use crate::paging::{Digest, Key};
use crate::policy::{Credential, Mistake, Policy, Source};

/// Every secret of one policy.
pub(crate) struct Keyring {
    /// In the order of the policy's agents.
    tokens: Vec<Secret>,
    /// Looked up by keyed fingerprint, so the time that takes says nothing of a token.
    agents: ArcSwap<foldhash::HashMap<Digest, Option<usize>>>,
    key: Key,
    /// In the order of the policy's upstreams.
    credentials: Vec<Option<Secret>>,
}

impl Keyring {
    pub(crate) fn open(policy: &Policy) -> Result<Self, Mistake> {
        let mistake = |source: &Source, message: &str| policy.text.mistake(source.span.clone(), message);
        let read = |source: &Source| {
            Secret::read(source).map_err(|missing| mistake(source, &format!("{missing}\n{}", missing.cure())))
        };
        let credentials = policy
            .upstreams
            .iter()
            .map(|upstream| upstream.credential.as_ref().map(|Credential::Bearer(source)| read(source)).transpose());
        let keyring = Self {
            tokens: policy.agents.iter().map(|agent| read(&agent.token)).collect::<Result<_, _>>()?,
            agents: ArcSwap::default(),
            key: Key::new(random()),
            credentials: credentials.collect::<Result<_, _>>()?,
        };
        keyring.index_tokens();
        for (number, (agent, token)) in policy.agents.iter().zip(&keyring.tokens).enumerate() {
            if token.current().ok().and_then(|token| keyring.agent(token.expose_secret().as_bytes())) != Some(number) {
                let cause =
                    format!("the token of `{}` is also another agent's token or an upstream's secret", agent.name);
                return Err(mistake(&agent.token, &format!("{cause}\ngive each agent a token of its own")));
            }
        }
        Ok(keyring)
    }

    /// The number of the agent whose token this is.
    pub(crate) fn agent(&self, token: &[u8]) -> Option<usize> {
        *self.agents.load().get(&self.key.digest(token))?
    }

    /// Puts an upstream's credential into a request, in place of any that the agent chose.
    pub(crate) fn sign(&self, upstream: usize, headers: &mut HeaderMap) -> Result<(), Missing> {
        if let Some(secret) = &self.credentials[upstream] {
            headers.insert(AUTHORIZATION, secret.header("Bearer ")?);
        }
        Ok(())
    }

    /// Changes when an upstream's credential does.
    pub(crate) fn version(&self, upstream: usize) -> u32 {
        self.credentials[upstream].as_ref().map_or(0, Secret::version)
    }

    /// Reads the secrets that can change. This blocks.
    pub(crate) fn refresh(&self) {
        if self.tokens.iter().chain(self.credentials.iter().flatten()).filter(|secret| secret.refresh()).count() > 0 {
            self.index_tokens();
        }
    }

    /// A value that has two uses names no agent.
    fn index_tokens(&self) {
        let mut agents = foldhash::HashMap::default();
        let tokens = self.tokens.iter().enumerate().map(|(number, token)| (Some(number), token));
        for (agent, secret) in tokens.chain(self.credentials.iter().flatten().map(|secret| (None, secret))) {
            if let Ok(value) = secret.current() {
                agents
                    .entry(self.key.digest(value.expose_secret().as_bytes()))
                    .and_modify(|agent| *agent = None)
                    .or_insert(agent);
            }
        }
        self.agents.store(Arc::new(agents));
    }
}

/// Bytes from the system's secure generator.
pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    #[expect(clippy::expect_used, reason = "the library aborts rather than return an error")]
    aws_lc_rs::rand::fill(&mut bytes).expect("random bytes");
    bytes
}

/// A new token for an agent.
pub(crate) fn new_token() -> String {
    format!("pw_{:032x}", u128::from_le_bytes(random()))
}
