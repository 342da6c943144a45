//! Finds the agent by its token, and knows that token wherever else a request has it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::*;
use http::header::{ORIGIN, REFERER};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use smallvec::{SmallVec, smallvec};

use super::call::{Answer, Exchange, Identified, Known, Reply, Visit};
use super::refusal::{Fault, Refusal};
use super::room::Tenant;
use super::stage::Next;
use crate::credential::{KEY_HEADERS, KEY_PARAMETERS, SOUND_TOKEN, token_hash};
use crate::ledger::{Handle, RunId};
use crate::paging::Parameter;
use crate::policy::{Kind, Policy};

pub(super) async fn identify(Visit { exchange, body }: &mut Visit, next: Next<Identified>) -> Result<Reply, Refusal> {
    let head = &exchange.head;
    if let Some(reply) = probe(exchange) {
        return Ok(reply);
    }
    let caller = caller(exchange).await?;
    let caller = exchange.caller.get_or_init(|| caller);
    let stay = caller.tenant.stay(exchange.entrance.seat.busy(&caller.run.name))?;
    exchange.stay.get_or_init(|| stay);

    if caller.searchable().is_some_and(|token| head.uri.path().len() >= token.len() && head.uri.path().contains(token))
    {
        return Err(Fault::BadRequest(
            "The path holds the agent's token, which would reach the API. Send it in a header.",
        )
        .into());
    }
    let known = Known { exchange: Arc::clone(exchange), run: Arc::clone(&caller.run) };
    next.run(&mut Identified { known, body: body.take() }).await
}

/// Probes need no token, and do not depend on the store: without it, agents are better off with a refusal than with silence.
fn probe(exchange: &Exchange) -> Option<Reply> {
    let is_ours = exchange.forwarded.is_none() && matches!(exchange.head.method, Method::GET | Method::HEAD);
    let (status, text) = match exchange.head.uri.path().strip_prefix("/_pagewarden/").filter(|_| is_ours)? {
        "ready" if exchange.proxy.stopping.load(Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "stopping\n"),
        "ready" | "health" => (StatusCode::OK, "ok\n"),
        _ => return None,
    };
    Some(Answer::own(status, "text/plain; charset=utf-8", text.into()))
}

async fn caller(exchange: &Exchange) -> Result<Caller, Fault> {
    let (ledger, policy) = (&exchange.proxy.ledger, &exchange.proxy.policy);
    let caller = |run: Arc<Handle>, token| Caller { tenant: exchange.proxy.room.tenant(&run.name), run, token };
    let (id, token) = match by_token(exchange) {
        Some((id, token)) if id.is_issued() => {
            let hash = token_hash(token.expose_secret());
            match ledger.find(policy, id).await?.filter(|run| run.read(|run, _, now| run.is_opened_by(hash, now))) {
                Some(run) => return Ok(caller(run, Some(token))),
                // It gets no run of another agent's, as it would by passing for anonymous.
                None => return Err(Fault::UnknownAgent),
            }
        }
        Some((id, token)) => (id, Some(token)),
        None => (RunId::of_agent(policy, anonymous(exchange)?), None),
    };
    Ok(caller(ledger.enter(policy, id).await?, token))
}

pub(super) struct Caller {
    pub(super) run: Arc<Handle>,
    pub(super) tenant: Arc<Tenant>,
    token: Option<SecretString>,
}

impl Caller {
    /// A short token is looked for only where tokens go.
    pub(super) fn searchable(&self) -> Option<&str> {
        self.token.as_ref().map(ExposeSecret::expose_secret).filter(|token| token.len() >= SOUND_TOKEN)
    }

    fn is(&self, text: &[u8]) -> bool {
        self.token.as_ref().is_some_and(|token| token.expose_secret().as_bytes() == text)
    }

    fn is_within(&self, text: &[u8]) -> bool {
        self.searchable()
            .is_some_and(|token| text.len() >= token.len() && memchr::memmem::find(text, token.as_bytes()).is_some())
    }

    pub(super) fn is_in_header(&self, policy: &Policy, name: &HeaderName, value: &HeaderValue) -> bool {
        (carries_in_header(policy, name) && candidates(value).iter().any(|candidate| self.is(candidate)))
            || self.is_within(value.as_bytes())
    }

    pub(super) fn is_in_field(&self, policy: &Policy, field: &Parameter<'_>) -> bool {
        field
            .value
            .as_deref()
            .is_some_and(|value| self.is_within(value) || (self.is(value) && carries_in_query(policy, &field.name)))
    }
}

/// The token that a request brings counts before the one that its tunnel was opened with.
fn by_token(exchange: &Exchange) -> Option<(RunId, SecretString)> {
    let (proxy, head) = (&exchange.proxy, &exchange.head);
    let known = |token: &[u8]| Some((proxy.bearer(token)?, str::from_utf8(token).ok()?.into()));
    let in_header = |value: &HeaderValue| candidates(value).iter().find_map(|token| known(token));
    let in_query = || {
        let mut fields = Parameter::all(head.uri.query()?.as_bytes())
            .into_iter()
            .filter(|field| carries_in_query(&proxy.policy, &field.name));
        fields.find_map(|field| known(field.value.as_deref()?).or_else(|| known(key_id(field.value.as_deref()?))))
    };
    (head
        .headers
        .iter()
        .filter(|(name, _)| carries_in_header(&proxy.policy, name))
        .find_map(|(_, value)| in_header(value)))
    .or_else(in_query)
    .or_else(|| in_header(exchange.entrance.tunnel.as_ref()?.1.as_ref()?))
}

fn carries_in_header(policy: &Policy, wanted: &HeaderName) -> bool {
    KEY_HEADERS.contains(&wanted.as_str())
        || policy.credentials().any(|kind| matches!(kind, Kind::Header { name, .. } if name == wanted))
}

fn carries_in_query(policy: &Policy, wanted: &[u8]) -> bool {
    KEY_PARAMETERS.iter().any(|name| name.as_bytes() == wanted)
        || policy.credentials().any(|kind| matches!(kind, Kind::Query { name } if name.as_bytes() == wanted))
}

/// What could be a token in a header's value.
fn candidates(value: &HeaderValue) -> SmallVec<[Cow<'_, [u8]>; 4]> {
    let value = value.as_bytes();
    let Some((scheme, rest)) = memchr::memchr(b' ', value).map(|at| (&value[..at], value[at..].trim_ascii())) else {
        return smallvec![value.into()];
    };
    if scheme.eq_ignore_ascii_case(b"basic") {
        // Clients put a token in either half of a login.
        let login = BASE64_STANDARD.decode(rest).unwrap_or_default();
        return login.splitn(2, |&byte| byte == b':').map(|half| half.to_vec().into()).collect();
    }
    // `Token token=X`, and SigV4's `Credential=X/date/...`.
    let mut candidates: SmallVec<_> = smallvec![rest.into(), value.into()];
    candidates.extend(memchr::memchr(b'=', rest).map(|at| key_id(&rest[at + 1..]).into()));
    candidates
}

fn key_id(scope: &[u8]) -> &[u8] {
    scope.split(|&byte| byte == b'/').next().unwrap_or(scope)
}

/// Any web page can make a browser call a local port, directly or by a name that it points there.
fn anonymous(exchange: &Exchange) -> Result<usize, Fault> {
    let agent = exchange.proxy.policy.agents.iter().position(|agent| agent.anonymous).ok_or(Fault::UnknownAgent)?;
    // Not `Sec-Fetch-Mode`, which Node's `fetch` sends too.
    let from_browser = [ORIGIN.as_str(), REFERER.as_str(), "sec-fetch-site", "sec-fetch-dest"]
        .iter()
        .any(|name| exchange.head.headers.contains_key(*name));
    let named_here = exchange.forwarded.is_some()
        || exchange.entrance.named(&exchange.head).is_some_and(|origin| origin.is_loopback());
    if named_here && !from_browser { Ok(agent) } else { Err(Fault::NotAnonymous) }
}
