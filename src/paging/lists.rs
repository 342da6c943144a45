//! The list rules of one upstream, and which of them a request falls under.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::{HeaderName, Method};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ask::{Listing, Way};
use super::condition::Condition;
use super::graphql::Endpoint;
use super::guess::Remembered;
use super::request::{Malformed, Request};
use super::route::Captures;
use super::selector::{Ambiguous, InRequest};
use super::{Ask, BaseUrl, Digest, Key, Path, Position, Route, Rule, Scope};
use crate::several::Several;

#[derive(Debug)]
pub(crate) struct Lists {
    pub(crate) base: BaseUrl,
    /// In the order they are tried.
    pub(crate) rules: Vec<Arc<Rule>>,
    pub(crate) graphql: Vec<Endpoint>,
    /// Of the rules that are derived from this upstream's traffic.
    pub(super) identity: Digest,
    cursor_names: BTreeSet<String>,
}

/// A path that is known to be a list's only from the traffic: a page linked to it, or it answered with one.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct LinkedPath {
    pub(crate) path: Digest,
    pub(super) rule: Remembered,
    /// A link to it carried no position that the rule can read, so the path may be one.
    pub(super) is_position: bool,
}

/// What a run has learned, as far as the reading of a request depends on it.
pub(crate) trait Learned {
    fn path(&self, path: &dyn Fn() -> Digest) -> Option<LinkedPath>;
    fn was_issued(&self, cursor: Digest) -> bool;
}

/// A request that no run has come before.
impl Learned for () {
    fn path(&self, _: &dyn Fn() -> Digest) -> Option<LinkedPath> {
        None
    }

    fn was_issued(&self, _: Digest) -> bool {
        false
    }
}

/// One list that a request reads.
#[derive(Debug)]
pub(crate) struct Listed {
    pub(crate) rule: Arc<Rule>,
    pub(crate) ask: Ask,
    pub(crate) scope: Scope,
    /// On page one: the cursors that its filters would be.
    pub(crate) strays: Vec<Digest>,
    /// Ties the list to the writes that act on it.
    pub(crate) bindings: Vec<Digest>,
    /// For the run to remember, where no route says for sure that the path is a list's.
    pub(crate) path: Option<LinkedPath>,
}

/// What the rules make of a request.
#[derive(Debug, Default)]
pub(crate) struct Understanding {
    /// Several, for a GraphQL query with several connections.
    pub(crate) lists: Vec<Listed>,
    /// A list, if the answer bears that out.
    pub(crate) tentative: Option<Listed>,
    /// Whether a rule or a GraphQL query shows it to be a read, or to be a write.
    pub(crate) is_read: Option<bool>,
}

impl Lists {
    pub(crate) fn new(upstream: &str, base: BaseUrl, rules: Vec<Arc<Rule>>, graphql: Vec<Endpoint>) -> Self {
        let cursor_names = rules
            .iter()
            .flat_map(|rule| &*rule.cursor)
            .filter_map(InRequest::name)
            .map(str::to_ascii_lowercase)
            .collect();
        Self { identity: Digest::of(&(upstream, base.to_string(), &graphql)), base, cursor_names, rules, graphql }
    }

    pub(crate) fn understand(
        &self,
        request: &Request<'_>,
        key: &Key,
        learned: &impl Learned,
    ) -> Result<Understanding, Malformed> {
        if let Some(endpoint) = self.endpoint(request) {
            let lists = endpoint.read(self, request, key)?;
            let is_query =
                lists.is_some() && endpoint.route.iter().any(|route| route.fits(request.method, &request.path));
            return Ok(Understanding { is_read: Some(is_query), lists: lists.unwrap_or_default(), tentative: None });
        }
        let routed = self.find(request)?;
        let linked = routed
            .as_ref()
            .is_none_or(|routed| routed.rule.tentative)
            .then(|| learned.path(&|| self.path_of(request)))
            .flatten();
        let is_known = linked.is_some();
        // A guess has seen the path's own answer, which a tentative rule did not fit.
        let linked = linked.and_then(|linked| {
            let rule = linked.rule.recall(self).filter(|rule| routed.is_none() || rule.guessed)?;
            Some(rule.on_linked_path(linked.is_position, request, key, &|cursor| learned.was_issued(cursor)))
        });
        let Some(listing) = linked.or(routed) else {
            return Ok(Understanding::default());
        };
        // A rule for `*` meters every method, and vouches for none.
        let is_read = listing
            .route
            .is_some_and(|route| route.method().is_some() && route.match_fits(request.method, &request.path))
            .then_some(true);
        Ok(match self.listed(&listing, key) {
            // What may be no list at all is not held to a list's manners.
            Err(Malformed::NotANumber(..)) if listing.rule.guessed || (listing.rule.tentative && !is_known) => {
                Understanding { is_read, ..Understanding::default() }
            }
            Ok(listed) if listed.rule.tentative && listed.ask.position == Position::First && !is_known => {
                Understanding { is_read, tentative: Some(listed), lists: Vec::new() }
            }
            listed => Understanding { is_read, lists: vec![listed?], tentative: None },
        })
    }

    pub(crate) fn listed(&self, listing: &Listing<'_>, key: &Key) -> Result<Listed, Malformed> {
        let (rule, ask) = (Arc::clone(&listing.rule), listing.ask(key)?);
        let path = rule.is_unsure().then(|| LinkedPath {
            path: self.path_of(listing.request),
            rule: Remembered::of(&rule),
            is_position: false,
        });
        let strays = if ask.position == Position::First { listing.strays(key) } else { Vec::new() };
        Ok(Listed { rule, ask, scope: listing.scope(self), strays, path, bindings: listing.bindings() })
    }

    fn endpoint(&self, request: &Request<'_>) -> Option<&Endpoint> {
        self.graphql.iter().find(|endpoint| {
            endpoint.route.iter().any(|route| route.has_path(&request.path)) && request.method != Method::OPTIONS
        })
    }

    /// The first rule whose route and `when` fit, or that takes a cursor alone on this route.
    pub(super) fn find<'a>(&'a self, request: &'a Request<'a>) -> Result<Option<Listing<'a>>, Malformed> {
        let overrides: Vec<_> = request.overrides().filter_map(|name| Method::from_bytes(&name).ok()).collect();
        let matching = |routes: &'a [Route]| {
            let methods = || [request.method].into_iter().chain(&overrides);
            routes
                .iter()
                .find_map(|route| Some((route, methods().find_map(|method| route.matches(method, &request.path))?)))
        };
        for rule in &self.rules {
            let listing =
                |(route, captures), way| Listing { rule: Arc::clone(rule), route: Some(route), request, captures, way };
            if let Some(listing) = matching(&rule.continues).map(|found| listing(found, Way::Continued))
                && listing.has_cursor()?
            {
                return Ok(Some(listing));
            }
            if let Some(found) = matching(&rule.route)
                && holds(rule.when.as_ref(), request, &found.1)?
            {
                return Ok(Some(listing(found, Way::Route)));
            }
        }
        Ok(None)
    }

    /// Whether a rule could fit once the body is known. `request` has none yet.
    pub(crate) fn may_fit(&self, request: &Request<'_>) -> bool {
        let matches =
            |routes: &[Route]| routes.iter().any(|route| route.matches(request.method, &request.path).is_some());
        let depends_on_body =
            |rule: &Arc<Rule>| matches(&rule.continues) || (matches(&rule.route) && reads_body(rule.when.as_ref()));
        self.endpoint(request).is_some()
            || !matches!(self.find(request), Ok(None))
            || self.rules.iter().any(depends_on_body)
    }

    /// Whether an action needs the body of this write, to know what it is or what it acts on.
    pub(crate) fn acts_by_body(&self, request: &Request<'_>) -> bool {
        let mut actions = self
            .rules
            .iter()
            .flat_map(|rule| &rule.actions)
            .filter(|action| action.route.matches(request.method, &request.path).is_some());
        // A body with fields of its own could contradict the query.
        let is_json =
            |kind: &http::HeaderValue| memchr::memmem::find(&kind.as_bytes().to_ascii_lowercase(), b"json").is_some();
        let has_fields =
            super::is_form(request.headers) || request.headers.get(http::header::CONTENT_TYPE).is_some_and(is_json);
        actions.any(|action| {
            reads_body(action.when.as_ref())
                || action.fields().any(|at| match at {
                    InRequest::Body(_) | InRequest::Form(_) => true,
                    InRequest::Query(_) => has_fields,
                    InRequest::Path(_) | InRequest::Header(_) => false,
                })
        })
    }

    pub(crate) fn read_header(&self, name: &HeaderName) -> bool {
        self.rules
            .iter()
            .flat_map(|rule| rule.request_selectors())
            .any(|at| matches!(at, InRequest::Header(own) if own == name))
    }

    /// What to show in place of a path that may hold a cursor.
    pub(crate) fn route_hiding_cursor(&self, path: &Path<'_>) -> Option<&str> {
        let mut routes = self.rules.iter().flat_map(|rule| rule.routes().filter(|route| rule.has_cursor_in(route)));
        routes.find(|route| route.has_path(path)).map(Route::path)
    }

    /// Whether some rule takes a cursor under this name, in any letter case.
    pub(super) fn names_cursor(&self, name: &[u8]) -> bool {
        let stem = name.split(|&byte| byte == b'[').next().unwrap_or(name);
        self.cursor_names.iter().any(|own| [name, stem].iter().any(|name| name.eq_ignore_ascii_case(own.as_bytes())))
    }

    /// The fingerprint by which a [`LinkedPath`] is looked up.
    pub(super) fn path_of(&self, request: &Request<'_>) -> Digest {
        let segments: Vec<_> = request.path.segments().iter().map(|segment| segment.to_ascii_lowercase()).collect();
        Digest::of(&(self.identity, request.list_method().as_str(), segments))
    }
}

impl Rule {
    /// Puts a request under the rule that its path is known by.
    pub(super) fn on_linked_path<'a>(
        self: &Arc<Self>,
        is_position: bool,
        request: &'a Request<'a>,
        key: &Key,
        is_issued: &dyn Fn(Digest) -> bool,
    ) -> Listing<'a> {
        if self.guessed {
            return self.fit_to(request, key, is_issued);
        }
        Listing { rule: Arc::clone(self), route: None, request, captures: Vec::new(), way: Way::Link { is_position } }
    }
}

/// Some routes, and perhaps a condition: `"POST /search"`, or `{ route = "POST /", when = ... }`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Calls {
    route: Several<Route>,
    when: Option<Condition<InRequest>>,
}

impl Calls {
    /// Whether the request, under `method`, is surely one of these.
    pub(crate) fn include(&self, method: &Method, request: &Request<'_>) -> bool {
        let mut fitting = self
            .route
            .iter()
            .filter(|route| route.fits(method, &request.path))
            .filter_map(|route| route.matches(method, &request.path));
        fitting.any(|captures| holds(self.when.as_ref(), request, &captures) == Ok(true))
    }

    /// Whether any server could take the request for one of these.
    pub(crate) fn may_include(&self, request: &Request<'_>) -> bool {
        let mut matching = self.route.iter().filter_map(|route| route.matches(request.method, &request.path));
        matching.any(|captures| holds(self.when.as_ref(), request, &captures) != Ok(false))
    }

    /// The condition in words, if the request is on one of the routes under `method` and does not meet it.
    pub(crate) fn unmet_by(&self, method: &Method, request: &Request<'_>) -> Option<String> {
        let mut matching = self.route.iter().filter_map(|route| route.matches(method, &request.path));
        matching
            .any(|captures| holds(self.when.as_ref(), request, &captures) != Ok(true))
            .then(|| self.when.iter().map(Condition::to_string).collect())
    }

    /// The first segment of each route's path.
    pub(crate) fn mounts(&self) -> impl Iterator<Item = &str> {
        self.route.iter().map(|route| route.path().split('/').nth(1).unwrap_or_default())
    }

    pub(crate) fn has_condition(&self) -> bool {
        self.when.is_some()
    }

    pub(crate) fn read_header(&self, name: &HeaderName) -> bool {
        self.when.iter().flat_map(Condition::selectors).any(|at| matches!(at, InRequest::Header(own) if own == name))
    }

    pub(crate) fn depend_on_body(&self, request: &Request<'_>) -> bool {
        reads_body(self.when.as_ref())
            && self.route.iter().any(|route| route.matches(request.method, &request.path).is_some())
    }
}

impl std::str::FromStr for Calls {
    type Err = String;

    fn from_str(route: &str) -> Result<Self, String> {
        Ok(Self { route: Several(vec![route.parse()?]), when: None })
    }
}

fn holds(
    when: Option<&Condition<InRequest>>,
    request: &Request<'_>,
    captures: &Captures<'_>,
) -> Result<bool, Malformed> {
    let Some(when) = when else { return Ok(true) };
    let look = |at: &InRequest| request.look_warily(at, captures);
    when.holds(&look).map_err(|Ambiguous| {
        when.selectors()
            .into_iter()
            .find(|at| look(at).is_err())
            .map_or(Malformed::Body, |at| Malformed::TwoValues(at.clone()))
    })
}

fn reads_body(when: Option<&Condition<InRequest>>) -> bool {
    when.is_some_and(|when| when.selectors().iter().any(|at| matches!(at, InRequest::Body(_) | InRequest::Form(_))))
}
