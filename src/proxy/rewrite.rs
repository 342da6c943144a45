//! Points the upstream's URLs at the proxy, so that page two cannot go round it.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use http::HeaderValue;
use http::header::{CONTENT_LOCATION, LINK, LOCATION};

use super::body;
use super::call::{Call, Destination, Exchange, Payload, Reply, Whole};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::paging::{Located, Parameter, is_absolute, link};

/// A relative link of a few bytes becomes as long as the request's URL.
const MOST_LINKS: usize = 256;

pub(super) async fn rewrite(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let mut reply = next.run(call).await?;
    let urls = Urls::new(&call.known, &call.route);

    let mut links = 0;
    for (name, value) in &mut reply.headers {
        let rewritten = match *name {
            LINK => {
                links += memchr::memchr_iter(b'<', value.as_bytes()).count();
                if links > MOST_LINKS {
                    return Err(
                        Fault::Broken(format!("its `Link` header is past the limit of {MOST_LINKS} links")).into()
                    );
                }
                Some(urls.in_links(value.as_bytes()))
            }
            LOCATION | CONTENT_LOCATION => {
                str::from_utf8(value.as_bytes()).ok().map(|url| urls.for_agent(url).into_bytes())
            }
            _ => None,
        };
        if let Some(rewritten) = rewritten.and_then(|text| HeaderValue::try_from(text).ok()) {
            *value = rewritten;
        }
    }
    let size = match &reply.body {
        Payload::Whole(whole) if !whole.urls.is_empty() => whole.text.len(),
        _ => return Ok(reply),
    };
    let (exchange, route) = (Arc::clone(&call.known.exchange), Arc::clone(&call.route));
    let in_body = move || {
        if let Payload::Whole(whole) = &mut reply.body
            && let Some(text) = Urls::new(&exchange, &route).in_body(whole)
        {
            reply.change_body(text, exchange.memory())?;
        }
        Ok(reply)
    };
    body::aside(size, in_body).await?
}

struct Urls<'a> {
    exchange: &'a Exchange,
    route: &'a Destination,
    /// What stands for the upstream's base URL to the agent.
    mount: OnceCell<String>,
}

impl<'a> Urls<'a> {
    fn new(exchange: &'a Exchange, route: &'a Destination) -> Self {
        Self { exchange, route, mount: OnceCell::new() }
    }

    /// Always absolute: clients resolve a relative link in four different ways.
    fn for_agent(&self, url: &str) -> String {
        let Exchange { proxy, forwarded, entrance, head, .. } = self.exchange;
        let upstream = &proxy.policy.upstreams[self.route.upstream];
        let mount = || match forwarded {
            Some(origin) => format!("{origin}{}", upstream.lists.base.path()),
            None => format!("{}/{}", entrance.own(head), upstream.name),
        };
        self.without_credential(&match upstream.lists.base.locate(url, &self.route.target) {
            Located::Inside(rest) => [&**self.mount.get_or_init(mount), &rest].concat(),
            Located::Outside(url) => url,
        })
    }

    fn without_credential(&self, url: &str) -> String {
        let (url, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        Parameter::remove(url, |field| self.exchange.signer(self.route).is_credential(field)).into_owned() + fragment
    }

    fn in_links(&self, line: &[u8]) -> Vec<u8> {
        match link::parse(line) {
            Some(links) => spliced(line, links.into_iter().map(|link| (link.span, self.for_agent(link.target)))),
            // A lenient client may still follow a malformed line, so whatever has brackets is rewritten.
            None => spliced(line, link::bracketed(line).map(|(span, target)| (span, self.for_agent(target)))),
        }
    }

    /// `None` if nothing changes.
    fn in_body(&self, whole: &mut Whole) -> Option<Vec<u8>> {
        let mut spans = std::mem::take(&mut whole.urls);
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup();
        // A page can hold thousands of URLs, and in most only the start changes.
        let base = self.exchange.proxy.policy.upstreams[self.route.upstream].lists.base.to_string() + "/";
        let own = serde_json::Value::from(self.for_agent(&base)).to_string();
        let changed = spans.into_iter().filter_map(|span| {
            let raw = &whole.text[span.clone()];
            if raw[1..].starts_with(base.as_bytes()) && memchr::memchr(b'?', raw).is_none() {
                return Some((span.start..span.start + 1 + base.len(), Cow::from(&own[..own.len() - 1])));
            }
            let url: String = serde_json::from_slice(raw).ok()?;
            // A client puts a relative URL in a body after its own base URL.
            let rewritten = if is_absolute(&url) { self.for_agent(&url) } else { self.without_credential(&url) };
            (rewritten != url).then(|| (span, serde_json::Value::from(rewritten).to_string().into()))
        });
        Some(spliced(&whole.text, changed)).filter(|text| *text != whole.text)
    }
}

/// `text` with each span replaced. The spans are in order and do not overlap.
fn spliced(text: &[u8], replacements: impl IntoIterator<Item = (Range<usize>, impl AsRef<str>)>) -> Vec<u8> {
    let (mut out, mut from) = (Vec::with_capacity(text.len() + text.len() / 8), 0);
    for (span, replacement) in replacements {
        out.extend_from_slice(&text[from..span.start]);
        out.extend_from_slice(replacement.as_ref().as_bytes());
        from = span.end;
    }
    out.extend_from_slice(&text[from..]);
    out
}
