//! Puts one upstream's credentials into a call, and keeps the mask that hides them in its answers.

use std::borrow::Cow;
use std::sync::Arc;

use arc_swap::ArcSwap;
use base64::prelude::*;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use secrecy::ExposeSecret;
use smallvec::SmallVec;

use super::mint::{self, Fetch, Mint};
use super::secret::{Missing, Secret, Shape, Value};
use super::sigv4::Sigv4;
use super::{Identity, Mask, Opener};
use crate::paging::Parameter;
use crate::policy::{Grant, Issuer, Kind, Mistake, Upstream};

pub(super) const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(crate) struct Signer {
    parts: Vec<(Arc<Secret>, Part)>,
    mask: ArcSwap<Mask>,
    /// For mutual TLS.
    pub(crate) identity: Option<Arc<Identity>>,
}

enum Part {
    Header { name: HeaderName, prefix: String },
    Query { name: String },
    Basic { username: String },
    Minted { mint: Box<Mint>, sends_secret: bool },
    Sigv4(Box<Sigv4>),
}

/// A call, as far as a credential reads or changes it.
pub(crate) struct Outgoing<'a> {
    pub(crate) method: &'a Method,
    /// The path and query after the base URL.
    pub(crate) target: &'a mut String,
    pub(crate) headers: &'a mut HeaderMap,
    /// `None` if it flows.
    pub(crate) body: Option<&'a [u8]>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Unsigned {
    #[error(transparent)]
    Missing(#[from] Missing),
    #[error("no token could be had: {0}")]
    Mint(String),
    #[error("the upload's chunks are signed one by one")]
    SignedChunks,
    #[error("the request cannot carry the credential")]
    Unsignable,
}

impl Signer {
    pub(super) fn open(upstream: &Upstream, opener: &mut Opener<'_>) -> Result<Self, Mistake> {
        let mut parts = Vec::<(_, Part)>::new();
        for credential in &upstream.credentials {
            let is_key = matches!(credential.kind, Kind::Minted(Issuer { grant: Grant::GithubApp { .. }, .. }));
            let secret = opener.open(&credential.secret, if is_key { Shape::Lines } else { Shape::Line })?;
            if let Some(Err(cause)) =
                secret.current().ok().filter(|_| is_key).map(|key| mint::app_key(key.expose_secret()))
            {
                return Err(
                    opener.mistake(&credential.secret, &format!("{cause}\nuse the .pem file from the app's settings"))
                );
            }
            let part = match credential.kind.clone() {
                Kind::Header { name, prefix } => Part::Header { name, prefix },
                Kind::Query { name } => Part::Query { name },
                Kind::Basic { username } => Part::Basic { username },
                Kind::Minted(issuer) => {
                    Part::Minted { mint: Box::new(Mint::new(issuer, opener.clock)), sends_secret: !is_key }
                }
                Kind::AwsSigv4(aws) => Part::Sigv4(Box::new(Sigv4::open(&aws, &upstream.lists.base, opener)?)),
            };
            if let Some(name) =
                part.header().filter(|name| parts.iter().any(|(_, other)| other.header().as_ref() == Some(name)))
            {
                let message =
                    format!("this credential and another both go in the header `{name}`\nremove one of the two");
                return Err(opener.mistake(&credential.secret, &message));
            }
            parts.push((secret, part));
        }
        let identity =
            upstream.client_cert.as_ref().map(|certificate| Identity::open(certificate, opener)).transpose()?;
        let signer = Self { parts, mask: ArcSwap::default(), identity };
        signer.mask_with(&signer.secrets().flat_map(|secret| secret.current()).collect::<Vec<_>>());
        Ok(signer)
    }

    /// Replaces whatever credential the agent chose. Returns a mask that covers all that was sent.
    pub(crate) async fn sign(&self, mut call: Outgoing<'_>, fetch: &impl Fetch) -> Result<Arc<Mask>, Unsigned> {
        let mut sent = SmallVec::<[Value; 2]>::new();
        if !self.parts.is_empty() {
            call.headers.remove(AUTHORIZATION);
        }
        for (secret, part) in &self.parts {
            let value = secret.current()?;
            let text = value.expose_secret();
            match part {
                Part::Header { name, prefix } => drop(call.headers.insert(name, header(prefix, text)?)),
                Part::Query { name } => {
                    let separator = if call.target.contains('?') { "&" } else { "?" };
                    let escaped = Cow::from(utf8_percent_encode(text, RESERVED));
                    let field = utf8_percent_encode(name, RESERVED).chain(["=", &escaped]);
                    call.target.extend([separator].into_iter().chain(field));
                    // A cursor may be the query in Base64.
                    sent.extend((escaped != text).then(|| Arc::new((*escaped).into())));
                }
                Part::Basic { username } => {
                    let login = login(username, text);
                    call.headers.insert(AUTHORIZATION, header("Basic ", &login)?);
                    sent.push(Arc::new(login.into()));
                }
                Part::Minted { mint, sends_secret } => {
                    let token = Box::pin(mint.token(secret, fetch)).await?;
                    call.headers.insert(AUTHORIZATION, header("Bearer ", token.expose_secret())?);
                    sent.push(token);
                    if !sends_secret {
                        continue;
                    }
                }
                Part::Sigv4(sigv4) => sent.extend(sigv4.sign(text, &mut call)?),
            }
            sent.push(value);
        }
        Ok(self.mask_with(&sent))
    }

    /// Whether a query field is this upstream's credential, by its name or by its value.
    pub(crate) fn is_credential(&self, field: &Parameter<'_>) -> bool {
        self.parts.iter().any(|(_, part)| matches!(part, Part::Query { name } if *name.as_bytes() == *field.name))
            || field.value.as_ref().is_some_and(|value| self.mask.load().is_secret(value))
    }

    pub(crate) fn mask(&self) -> Arc<Mask> {
        self.mask.load_full()
    }

    /// Goes on hiding what the same upstream was sent under the policy before.
    pub(crate) fn succeed(&self, earlier: &Self) {
        self.mask.store(Arc::new(self.mask().beside(&earlier.mask())));
    }

    /// Whether a signature covers the body, which then cannot flow.
    pub(crate) fn needs_body(&self) -> bool {
        self.parts.iter().any(|(_, part)| matches!(part, Part::Sigv4(sigv4) if sigv4.needs_body()))
    }

    /// The upstream answered 401.
    pub(crate) fn turned_away(&self) {
        for (_, part) in &self.parts {
            if let Part::Minted { mint, .. } = part {
                mint.discard();
            }
        }
    }

    /// Changes when the credential does.
    pub(crate) fn version(&self) -> u32 {
        let of_part = |part: &Part| match part {
            Part::Minted { mint, .. } => mint.version(),
            Part::Sigv4(sigv4) => sigv4.version(),
            _ => 0,
        };
        self.parts.iter().flat_map(|(secret, part)| [secret.mark(), of_part(part)]).fold(0, u32::wrapping_add)
    }

    /// The lasting secrets that an upstream or its issuer gets to see.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Arc<Secret>> {
        self.parts
            .iter()
            .flat_map(|(secret, part)| match part {
                Part::Minted { sends_secret: false, .. } => [None, None],
                Part::Sigv4(sigv4) => [Some(secret), sigv4.session_token.as_ref()],
                _ => [Some(secret), None],
            })
            .flatten()
    }

    /// A mask for `values` and those just before them, which the upstream may still remember.
    fn mask_with(&self, values: &[Value]) -> Arc<Mask> {
        let current = self.mask.load_full();
        if values.iter().all(|value| current.covers(value)) {
            return current;
        }
        let mut made = current;
        self.mask.rcu(|latest| {
            made = Arc::new(latest.renewed(values));
            Arc::clone(&made)
        });
        made
    }
}

impl Part {
    fn header(&self) -> Option<HeaderName> {
        match self {
            Self::Header { name, .. } => Some(name.clone()),
            Self::Query { .. } => None,
            Self::Basic { .. } | Self::Minted { .. } | Self::Sigv4(_) => Some(AUTHORIZATION),
        }
    }
}

/// A value that is never logged, nor kept in an HTTP/2 compression table.
pub(super) fn header(prefix: &str, secret: &str) -> Result<HeaderValue, Unsigned> {
    let mut value = HeaderValue::try_from([prefix, secret].concat()).map_err(|_| Unsigned::Unsignable)?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn login(username: &str, password: &str) -> String {
    BASE64_STANDARD.encode([username, ":", password].concat())
}
