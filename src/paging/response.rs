//! A response as rules see it.

use std::time::Duration;

use http::header::{LINK, RETRY_AFTER};
use http::{HeaderMap, StatusCode};

use super::condition::Condition;
use super::json::Node;
use super::route::Captures;
use super::selector::{Ambiguous, Found, InResponse, Value};
use super::{Request, link};
use crate::clock::Time;

#[derive(Clone, Copy)]
pub(super) struct Response<'a> {
    pub(super) request: &'a Request<'a>,
    /// Few rules look back at the request, so its route is matched only then.
    pub(super) captures: &'a dyn Fn() -> &'a Captures<'a>,
    /// Records on the page, once they have been read.
    pub(super) count: u64,
    pub(super) status: &'a StatusCode,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: Option<Node<'a>>,
    pub(super) first_record: Option<Node<'a>>,
    pub(super) last_record: Option<Node<'a>>,
}

impl<'a> Response<'a> {
    /// A condition that a rule leaves out never holds.
    pub(super) fn meets(&self, condition: Option<&Condition<InResponse>>) -> Result<bool, Ambiguous> {
        condition.map_or(Ok(false), |condition| condition.holds(&|at| self.look(at)))
    }

    pub(super) fn look(&self, selector: &InResponse) -> Found<'a> {
        let (node, pointer) = match selector {
            InResponse::Status => return Value::agreed([self.status.as_str().as_bytes()]),
            InResponse::Header(name) => {
                return Value::agreed(self.headers.get_all(name).iter().map(|value| value.as_bytes()));
            }
            InResponse::Link(relation, parameter) => return self.link(relation, parameter.as_deref()),
            InResponse::Count => return Ok(Some(Value::Text(self.count.to_string().into_bytes().into()))),
            InResponse::Request(at) => return self.request.look(at, (self.captures)()),
            InResponse::Body(pointer) => (self.body, pointer),
            InResponse::FirstRecord(pointer) => (self.first_record, pointer),
            InResponse::LastRecord(pointer) => (self.last_record, pointer),
        };
        node.map_or(Ok(None), |node| pointer.only(node).map(Value::json))
    }

    /// The first of `selectors` that finds a value which is not blank.
    pub(super) fn first_filled(&self, selectors: &[InResponse]) -> Found<'a> {
        for selector in selectors {
            if let Some(value) = self.look(selector)?.filter(|value| !value.is_blank()) {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    fn link(&self, relation: &str, parameter: Option<&str>) -> Found<'a> {
        let mut targets = Vec::new();
        for line in self.headers.get_all(LINK) {
            let links = link::parse(line.as_bytes()).ok_or(Ambiguous)?;
            // An empty target is a reference to the page itself, and not the absence of a link.
            let target = |link: &link::Link<'a>| if link.target.is_empty() { b"#" } else { link.target.as_bytes() };
            targets.extend(links.iter().filter(|link| link.has_relation(relation)).filter_map(|link| {
                parameter.map_or(Some(target(link)), |name| link.parameter(name).map(str::as_bytes))
            }));
        }
        Value::agreed(targets)
    }

    /// The wait that `Retry-After` asks for, in seconds or until a date.
    pub(super) fn retry_after(&self, now: Time) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
        match text.parse::<f64>() {
            Ok(seconds) if seconds >= 0.0 => Some(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
            _ => Some(Time::from(httpdate::parse_http_date(text).ok()?).since(now)),
        }
    }
}
