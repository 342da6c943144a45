//! What travels down the stack, and what comes back up.

use std::ops::{Deref, Range};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Request, StatusCode, request};
use http_body::Body;
use hyper::body::Incoming;
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::Proxy;
use super::body::{Stream, Upload};
use super::entrance::{Entrance, Origin};
use super::headers;
use super::identify::Caller;
use super::meter::Delivery;
use super::refusal::Fault;
use super::room::{Stay, Tenant};
use super::share::Share;
use crate::audit;
use crate::credential::{Mask, SOUND_TOKEN, Signer};
use crate::ledger::Handle;
use crate::paging::{Digest, Learned, LinkedPath, Outcome, Parameter, Rule, Scope, WITHHELD};
use crate::policy::{Agent, Upstream};
use crate::traversal::{About, Permit, RequestId, Run, Spending, Stamp, TraversalId, Wish, Write};
use hyper::upgrade::OnUpgrade;

/// One request as it arrived, and what the stages find out about it that the journal needs.
pub(super) struct Exchange {
    pub(super) proxy: Arc<Proxy>,
    pub(super) id: RequestId,
    pub(super) entrance: Arc<Entrance>,
    /// The API's own address, if the client used that and not the proxy's.
    pub(super) forwarded: Option<Origin>,
    pub(super) head: request::Parts,
    pub(super) caller: OnceLock<Caller>,
    pub(super) stay: OnceLock<Stay>,
    pub(super) about: Mutex<Option<Arc<About>>>,
    /// Set once the `request` line is written, to the traversal and page that the line names.
    pub(super) recorded: OnceLock<Option<(TraversalId, u64)>>,
    /// Set if the call was made a second time.
    pub(super) resent: OnceLock<()>,
}

impl Exchange {
    pub(super) fn agent(&self) -> Option<&Agent> {
        self.caller.get().map(|caller| &self.proxy.policy.agents[caller.run.agent])
    }

    pub(super) fn tenant(&self) -> &Tenant {
        self.caller.get().map_or(&self.proxy.room.nobody, |caller| &caller.tenant)
    }

    /// What this run may hold of bodies.
    pub(super) fn memory(&self) -> &Arc<Share> {
        &self.tenant().memory
    }

    pub(super) fn spending(&self) -> Option<Spending> {
        self.caller.get()?.run.peek(Run::spending)
    }

    pub(super) fn run(&self) -> Option<&str> {
        self.caller.get().map(|caller| &*caller.run.name)
    }

    pub(super) fn target(&self) -> &str {
        self.head.uri.path_and_query().map_or("", |target| target.as_str())
    }

    pub(super) fn signer(&self, route: &Destination) -> &Signer {
        &self.proxy.keyring.signers[route.upstream]
    }

    /// The upstream's number, and what follows its base URL in `target`.
    pub(super) fn destination<'t>(&self, target: &'t str) -> Result<(usize, &'t str), Fault> {
        match &self.forwarded {
            Some(origin) => self.proxy.policy.behind(origin.host(), origin.port(), target).ok_or(Fault::UnknownHost),
            None => self.proxy.policy.mounted(target).ok_or(Fault::UnknownUpstream),
        }
    }

    /// Keeps every agent's token, and the secrets of `signers`, out of the journal.
    pub(super) fn withhold<'a>(&self, scope: &mut Scope, signers: impl IntoIterator<Item = &'a Signer>) {
        scope.withhold(|text| self.without_tokens(text));
        for mask in signers.into_iter().map(Signer::mask) {
            scope.withhold(|text| String::from_utf8(mask.apply(text.as_bytes())?).ok());
        }
    }

    /// `None` if `text` holds none.
    pub(super) fn without_tokens(&self, text: &str) -> Option<String> {
        (text.len() >= SOUND_TOKEN).then_some(())?;
        let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !"-_.~".contains(character));
        let anyones = words.filter(|word| word.len() >= SOUND_TOKEN && self.proxy.bearer(word.as_bytes()).is_some());
        let own = self
            .caller
            .get()
            .and_then(Caller::searchable)
            .filter(|token| text.len() >= token.len() && text.contains(token));
        anyones.chain(own).fold(None, |cleaned: Option<String>, token| {
            Some(cleaned.as_deref().unwrap_or(text).replace(token, WITHHELD))
        })
    }

    pub(super) fn describe<'a>(&'a self, upstream: Option<&'a str>, scope: &'a Scope) -> audit::Call<'a> {
        let agent = self.agent().map(|agent| &*agent.name);
        audit::Call { request: self.id, run: self.run(), agent, upstream, scope }
    }
}

/// A request from someone not yet known.
pub(super) struct Visit {
    pub(super) exchange: Arc<Exchange>,
    /// `None` if it is empty, or a later stage has it.
    pub(super) body: Option<Incoming>,
}

impl Visit {
    pub(super) fn new(proxy: Arc<Proxy>, entrance: Arc<Entrance>, request: Request<Incoming>) -> Self {
        let (mut head, body) = request.into_parts();
        // A call is judged by the headers that the API will see.
        headers::remove_listed(&mut head.headers);
        let exchange = Arc::new(Exchange {
            id: proxy.request_id(),
            forwarded: entrance.forwarded(&head, &proxy.policy),
            proxy,
            entrance,
            head,
            caller: OnceLock::new(),
            stay: OnceLock::new(),
            about: Mutex::default(),
            recorded: OnceLock::new(),
            resent: OnceLock::new(),
        });
        Self { exchange, body: Some(body).filter(|body| !body.is_end_stream()) }
    }
}

/// An exchange whose agent is known.
#[derive(Clone)]
pub(super) struct Known {
    pub(super) exchange: Arc<Exchange>,
    pub(super) run: Arc<Handle>,
}

impl Known {
    pub(super) fn agent(&self) -> &Agent {
        &self.proxy.policy.agents[self.run.agent]
    }

    /// Neither the agent's token nor what it put where the credential goes is a filter, or may travel on.
    pub(super) fn route(&self) -> Result<Destination, Fault> {
        let (upstream, rest) = self.destination(self.target())?;
        let (caller, signer) = (self.caller.get(), &self.proxy.keyring.signers[upstream]);
        let is_token =
            |field: &Parameter<'_>| caller.is_some_and(|caller| caller.is_in_field(&self.proxy.policy, field));
        let target = Parameter::remove(rest, |field| is_token(field) || signer.is_credential(field)).into_owned();
        Ok(Destination { upstream, target })
    }

    /// The request's headers as its upstream gets them, but for the credential.
    pub(super) fn headers(&self) -> HeaderMap {
        let (caller, policy) = (self.caller.get(), &self.proxy.policy);
        headers::forwarded(&self.head.headers, |name, value| {
            caller.is_some_and(|caller| caller.is_in_header(policy, name, value))
        })
    }
}

impl Learned for Known {
    fn path(&self, path: &dyn Fn() -> Digest) -> Option<LinkedPath> {
        self.run.peek(|run| run.linked_path(path))
    }

    fn was_issued(&self, cursor: Digest) -> bool {
        self.run.peek(|run| run.was_issued(cursor))
    }
}

impl Deref for Known {
    type Target = Exchange;

    fn deref(&self) -> &Exchange {
        &self.exchange
    }
}

/// A known agent's request.
pub(super) struct Identified {
    pub(super) known: Known,
    pub(super) body: Option<Incoming>,
}

/// A request on its way to an upstream.
pub(super) struct Call {
    pub(super) known: Known,
    pub(super) route: Arc<Destination>,
    /// Target and headers as they will be sent.
    pub(super) target: String,
    pub(super) headers: HeaderMap,
    pub(super) body: Upload,
    pub(super) is_read: bool,
    /// A write that has passed the gate.
    pub(super) write: Option<Box<(Write, Permit)>>,
    /// Several, for a GraphQL query with several connections.
    pub(super) lists: Vec<List>,
    /// A list, if the answer bears that out.
    pub(super) tentative: Option<Box<List>>,
}

/// Where a call goes.
pub(super) struct Destination {
    /// Its number in the policy.
    pub(super) upstream: usize,
    /// The path and query after the upstream's base URL.
    pub(super) target: String,
}

/// What a call asks of a list.
pub(super) struct List {
    pub(super) rule: Arc<Rule>,
    pub(super) wish: Wish,
    /// The traversal and page that the meter gave it.
    pub(super) place: Option<(TraversalId, u64)>,
}

impl Call {
    pub(super) fn upstream(&self) -> &Upstream {
        &self.known.proxy.policy.upstreams[self.route.upstream]
    }
}

/// A response on its way to the agent.
pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    pub(super) body: Payload,
    /// What the response shows of each list, until the meter has settled it.
    pub(super) outcomes: SmallVec<[Outcome; 1]>,
    /// The list that the response turned out to be a page of.
    pub(super) discovered: Option<Box<List>>,
    pub(super) stamp: Option<Stamp>,
    pub(super) records: Option<u64>,
    pub(super) delivery: Option<Delivery>,
    /// Hides the credential that the call was made with.
    pub(super) mask: Option<Arc<Mask>>,
    pub(super) upgrade: Option<OnUpgrade>,
    /// The letter case of the headers' names, if the upstream's is kept.
    pub(super) spelling: Extensions,
}

/// Boxed, since every stage passes it on.
pub(super) type Reply = Box<Answer>;

pub(super) enum Payload {
    Stream(Stream),
    Whole(Whole),
}

/// A body that is held in memory.
#[derive(Default)]
pub(super) struct Whole {
    /// As it came, and as it goes on unless something in it must change.
    pub(super) wire: Bytes,
    /// After decoding.
    pub(super) text: Bytes,
    /// The JSON strings in `text` that are URLs and must lead back to the proxy.
    pub(super) urls: Vec<Range<usize>>,
}

impl Answer {
    pub(super) fn new(status: StatusCode, headers: HeaderMap, body: Payload) -> Reply {
        Box::new(Self {
            status,
            headers,
            body,
            outcomes: SmallVec::new(),
            discovered: None,
            stamp: None,
            records: None,
            delivery: None,
            mask: None,
            upgrade: None,
            spelling: Extensions::new(),
        })
    }

    /// Replaces the body with decoded text, and makes the headers agree.
    pub(super) fn change_body(&mut self, text: Vec<u8>, memory: &Arc<Share>) -> Result<(), Fault> {
        self.body = Payload::Whole(Whole::default());
        let mut claim = memory.claim();
        claim.grow_to(text.len())?;
        self.body = Payload::Whole(Whole::plain(claim.hold(text)));
        headers::describe_changed_body(&mut self.headers);
        Ok(())
    }

    /// One of the proxy's own.
    pub(super) fn own(status: StatusCode, content_type: &'static str, text: String) -> Reply {
        use http::header::{CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
        let headers = [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
        let headers = headers.into_iter().map(|(name, value)| (name, http::HeaderValue::from_static(value))).collect();
        Self::new(status, headers, Payload::Whole(Whole::plain(text.into())))
    }

    pub(super) fn json(status: StatusCode, value: &impl serde::Serialize) -> Reply {
        Self::own(status, "application/json; charset=utf-8", serde_json::to_string(value).unwrap_or_default() + "\n")
    }
}

impl Whole {
    pub(super) fn plain(text: Bytes) -> Self {
        Self { wire: text.clone(), text, urls: Vec::new() }
    }
}
