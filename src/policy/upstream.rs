//! One API as the policy and its profile describe it together.

use std::sync::Arc;

use http::Method;
use rustls::pki_types::CertificateDer;

use super::certificate::certificates;
use super::contract::QuotaFloor;
use super::profile::{Profile, RefusalShape};
use super::{Agent, Certificate, Credential, Kind, Mistake, Spanned, Text, Timeouts, Writes, file};
use crate::paging::{Calls, Glob, Lists, Request};

/// One API, mounted at `/NAME/`.
#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) name: Arc<str>,
    pub(crate) lists: Lists,
    /// Trusted besides the system's roots.
    pub(crate) ca: Vec<CertificateDer<'static>>,
    /// In the order in which they are applied.
    pub(crate) credentials: Vec<Credential>,
    pub(crate) client_cert: Option<Certificate>,
    /// Reached without the outbound proxy.
    pub(crate) direct: bool,
    pub(crate) timeouts: Timeouts,
    /// The JSON members whose URLs are rewritten.
    pub(crate) urls: Vec<Glob>,
    pub(crate) refusal: Option<RefusalShape>,
    pub(crate) quota_floor: Option<QuotaFloor>,
    targeted: Vec<Calls>,
    guess: bool,
    writes: Writes,
    get_is_read: bool,
    reads: Vec<Calls>,
    not_reads: Vec<Calls>,
}

impl Upstream {
    /// Where both have a say, the policy's own table comes before the profile's.
    pub(super) fn compile(name: Arc<str>, own: Spanned<file::Upstream>, text: &Text) -> Result<Self, Mistake> {
        let (span, own) = (own.span(), own.into_inner());
        let no_url = "the key `url` is missing\nadd `url = \"https://api.example.com\"`, or correct the upstream's name in `[[upstreams.NAME.lists]]`";
        let base = own.url.ok_or_else(|| text.mistake(span.clone(), no_url))?;
        if own.about.is_some() {
            return Err(text.mistake(span, "`about` belongs in a profile\nremove it"));
        }
        let Profile { table: profile, text: profile_text } =
            own.profile.map(|name| Profile::named(&name, text)).transpose()?.unwrap_or_default();

        let rules = own
            .lists
            .into_iter()
            .map(|rule| (rule, text))
            .chain(profile.lists.into_iter().map(|rule| (rule, &profile_text)));
        let rules = rules.map(|(rule, text)| {
            let span = rule.span();
            rule.into_inner().compile(&name, &base).map_err(|mistake| text.mistake(span, &mistake))
        });
        let rules = rules.collect::<Result<_, _>>()?;
        let mut credentials =
            own.credential.0.into_iter().map(|table| table.compile(&base, text)).collect::<Result<Vec<_>, _>>()?;
        // A signature covers what the others add.
        credentials.sort_by_key(|credential| matches!(credential.kind, Kind::AwsSigv4(_)));
        Ok(Self {
            lists: Lists::new(&name, base, rules, [own.graphql, profile.graphql].concat()),
            ca: certificates(own.ca, text)?,
            credentials,
            client_cert: own.client_cert.map(|table| table.compile(text)),
            direct: own.direct.unwrap_or(false),
            timeouts: own.timeouts.unwrap_or_default(),
            urls: [own.urls, profile.urls].concat(),
            refusal: own.refusal.or(profile.refusal),
            quota_floor: own.quota_floor,
            targeted: own.targeted.into_iter().map(|calls| calls.0).collect(),
            guess: own.guess.or(profile.guess).unwrap_or(true),
            writes: own.writes.unwrap_or_default(),
            get_is_read: own.get_is_read.or(profile.get_is_read).unwrap_or(true),
            reads: own.reads.into_iter().chain(profile.reads).map(|calls| calls.0).collect(),
            not_reads: own.not_reads.into_iter().chain(profile.not_reads).map(|calls| calls.0).collect(),
            name,
        })
    }

    /// Whether a request only reads. `by_rule` is what a list rule or a GraphQL query shows.
    /// One that asks to be taken as another method must be a read as both.
    pub(crate) fn is_read(&self, request: &Request<'_>, by_rule: Option<bool>) -> bool {
        let reads = |method: &Method| {
            let safe = (self.get_is_read && matches!(*method, Method::GET | Method::HEAD)) || method == Method::OPTIONS;
            safe || (by_rule == Some(true) && method == request.method)
                || self.reads.iter().any(|calls| calls.include(method, request))
        };
        by_rule != Some(false)
            && !self.not_reads.iter().any(|calls| calls.may_include(request))
            && reads(request.method)
            && request.is_overridden_only_by(reads)
    }

    /// Whether the body has a say in what kind of call this is, or would have to be sent twice.
    pub(crate) fn needs_body(&self, request: &Request<'_>, agent: &Agent) -> bool {
        let for_gate = match self.writes(Some(agent)) {
            Writes::Approve => true,
            Writes::Deny => false,
            Writes::AfterDiscovery | Writes::Allow => self.lists.acts_by_body(request),
        };
        for_gate
            || self.is_read(request, None)
            || self.lists.may_fit(request)
            || self.conditions().any(|calls| calls.depend_on_body(request))
    }

    /// Whether a write is one that needs no list before it.
    pub(crate) fn is_targeted(&self, request: &Request<'_>) -> bool {
        let includes = |method: &Method| self.targeted.iter().any(|calls| calls.include(method, request));
        includes(request.method) && request.is_overridden_only_by(includes)
    }

    /// Whether the policy tells calls apart by this header.
    pub(crate) fn reads_header(&self, name: &http::HeaderName) -> bool {
        self.lists.read_header(name) || self.conditions().any(|calls| calls.read_header(name))
    }

    fn conditions(&self) -> impl Iterator<Item = &Calls> {
        self.reads.iter().chain(&self.not_reads).chain(&self.targeted)
    }

    pub(crate) fn guesses(&self) -> bool {
        self.guess
    }

    /// S3 clients take an object's metadata from the names of headers, as they are spelled.
    pub(crate) fn keeps_header_case(&self) -> bool {
        self.credentials.iter().any(|credential| matches!(&credential.kind, Kind::AwsSigv4(aws) if aws.is_s3()))
    }

    pub(crate) fn uses_tls(&self) -> bool {
        let issuer_does = |credential: &Credential| matches!(&credential.kind, Kind::Minted(issuer) if issuer.token_url.scheme_str() == Some("https"));
        self.lists.base.is_tls() || self.credentials.iter().any(issuer_does)
    }

    /// An agent's `writes` beats the upstream's.
    pub(crate) fn writes(&self, agent: Option<&Agent>) -> Writes {
        agent.and_then(|agent| agent.writes).unwrap_or(self.writes)
    }
}
