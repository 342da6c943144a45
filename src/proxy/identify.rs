//! Finds the agent by its token, and takes the token out of the request.

use std::borrow::Cow;

use base64::prelude::*;
use http::{HeaderName, HeaderValue, Method, StatusCode};
use secrecy::ExposeSecret;
use smallvec::{SmallVec, smallvec};

use super::call::{Answer, Caller, Exchange, Identified, Known, Reply, Visit};
use super::headers;
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::paging::{Parameter, Scope};

/// A shorter token could stand in innocent text by chance.
const SEARCHABLE: usize = 12;

pub(super) async fn identify(
    Visit { exchange, body }: Visit,
    mut next: impl Next<Identified>,
) -> Result<Reply, Refusal> {
    let head = &exchange.head;
    if head.uri.path() == "/_pagewarden/health" && matches!(head.method, Method::GET | Method::HEAD) {
        return Ok(Answer::own(StatusCode::OK, "text/plain; charset=utf-8", "ok\n".into()));
    }
    let (agent, token) = (head.headers.iter().flat_map(|(name, value)| candidates(name, value)))
        .find_map(|token| Some((exchange.proxy.keyring.agent(&token)?, String::from_utf8(token.into()).ok()?)))
        .ok_or(Fault::UnknownAgent)?;

    let holds_token = |text: &[u8]| {
        text == token.as_bytes()
            || (token.len() >= SEARCHABLE
                && text.len() > token.len()
                && memchr::memmem::find(text, token.as_bytes()).is_some())
    };
    let mut headers = head.headers.clone();
    for (name, value) in &head.headers {
        if holds_token(value.as_bytes())
            || candidates(name, value).iter().any(|candidate| **candidate == *token.as_bytes())
        {
            headers.remove(name);
        }
    }
    headers::strip(&mut headers);
    let target =
        Parameter::remove(exchange.target(), |field| field.value.as_deref().is_some_and(holds_token)).into_owned();

    exchange.caller.get_or_init(|| Caller { agent, token: token.into() });
    next.call(Identified { known: Known { exchange, agent }, target, headers, body }).await
}

/// What could be a token in one header.
fn candidates<'a>(name: &HeaderName, value: &'a HeaderValue) -> SmallVec<[Cow<'a, [u8]>; 2]> {
    let value = value.as_bytes();
    match name.as_str() {
        "pagewarden-token" => smallvec![value.into()],
        "authorization" | "proxy-authorization" => match memchr::memchr(b' ', value).map(|at| value.split_at(at)) {
            // Clients put a token in either half of a login.
            Some((scheme, login)) if scheme.eq_ignore_ascii_case(b"basic") => {
                let login = BASE64_STANDARD.decode(login.trim_ascii()).unwrap_or_default();
                login.splitn(2, |&byte| byte == b':').map(|half| half.to_vec().into()).collect()
            }
            Some((_, token)) => smallvec![token.trim_ascii().into()],
            None => smallvec![value.into()],
        },
        _ => SmallVec::new(),
    }
}

/// Keeps the caller's token out of the journal, wherever else in its request the caller put it.
pub(super) fn withhold_token(exchange: &Exchange, scope: &mut Scope) {
    if let Some(token) = searchable_token(exchange) {
        scope.withhold(token);
    }
}

pub(super) fn searchable_token(exchange: &Exchange) -> Option<&str> {
    exchange.caller.get().map(|caller| caller.token.expose_secret()).filter(|token| token.len() >= SEARCHABLE)
}
