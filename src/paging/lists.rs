//! The list rules of one upstream, and which of them a request falls under.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;

use super::ask::{Listing, Way};
use super::request::{Malformed, Request};
use super::selector::{Ambiguous, InRequest};
use super::{BaseUrl, Digest, Path, Rule};

#[derive(Debug)]
pub(crate) struct Lists {
    pub(crate) base: BaseUrl,
    /// In the order they are tried.
    pub(crate) rules: Vec<Arc<Rule>>,
    cursor_names: BTreeSet<String>,
}

/// A path that no route matches, but to which a page has linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LinkedPath {
    pub(crate) path: Digest,
    pub(super) rule: Digest,
    /// The link carried no position that the rule can read, so the path may be one.
    pub(super) is_position: bool,
}

impl Lists {
    pub(crate) fn new(base: BaseUrl, rules: Vec<Arc<Rule>>) -> Self {
        let names = rules.iter().flat_map(|rule| &*rule.cursor).filter_map(|at| match at {
            InRequest::Query(name) | InRequest::Form(name) => Some(name),
            InRequest::Body(pointer) => pointer.steps().last(),
            InRequest::Path(_) | InRequest::Header(_) => None,
        });
        Self { base, cursor_names: names.cloned().collect(), rules }
    }

    /// The first rule whose route and `when` fit.
    pub(crate) fn find<'a>(&'a self, request: &'a Request<'a>) -> Result<Option<Listing<'a>>, Malformed> {
        let overrides: Vec<_> = request.overrides().filter_map(|name| Method::from_bytes(&name).ok()).collect();
        for rule in &self.rules {
            let mut methods = [request.method].into_iter().chain(&overrides);
            let Some(captures) = methods.find_map(|method| rule.route.matches(method, &request.path)) else { continue };
            if let Some(when) = &rule.when {
                let look = |at: &InRequest| request.look(at, &captures);
                match when.holds(&look) {
                    Ok(true) => {}
                    Ok(false) => continue,
                    Err(Ambiguous) => {
                        let doubled = when.selectors().into_iter().find(|at| look(at).is_err());
                        return Err(doubled.map_or(Malformed::Body, |at| Malformed::TwoValues(at.clone())));
                    }
                }
            }
            return Ok(Some(Listing { rule, request, captures, way: Way::Route }));
        }
        Ok(None)
    }

    /// Whether a rule could fit once the body is known. `request` has none yet.
    pub(crate) fn may_fit(&self, request: &Request<'_>) -> bool {
        let in_body = |at: &&InRequest| matches!(at, InRequest::Body(_) | InRequest::Form(_));
        let depends_on_body = |rule: &Arc<Rule>| {
            rule.route.matches(request.method, &request.path).is_some()
                && rule.when.as_ref().is_some_and(|when| when.selectors().iter().any(in_body))
        };
        !matches!(self.find(request), Ok(None)) || self.rules.iter().any(depends_on_body)
    }

    /// Puts a request under the rule of the page that linked to its path.
    pub(crate) fn follow<'a>(&'a self, request: &'a Request<'a>, linked: LinkedPath) -> Option<Listing<'a>> {
        let rule = self.rules.iter().find(|rule| rule.identity == linked.rule)?;
        Some(Listing { rule, request, captures: Vec::new(), way: Way::Link { is_position: linked.is_position } })
    }

    /// What to show in place of a path that may hold a cursor.
    pub(crate) fn route_hiding_cursor(&self, path: &Path<'_>) -> Option<&str> {
        self.rules
            .iter()
            .find(|rule| rule.has_cursor_in_path() && rule.route.has_path(path))
            .map(|rule| rule.route.path())
    }

    /// Whether some rule takes a cursor under this name, in any letter case.
    pub(super) fn names_cursor(&self, name: &[u8]) -> bool {
        self.cursor_names.iter().any(|known| {
            known.as_bytes().eq_ignore_ascii_case(name.split(|&byte| byte == b'[').next().unwrap_or(name))
                || known.as_bytes().eq_ignore_ascii_case(name)
        })
    }

    /// The fingerprint of a request's path, by which a [`LinkedPath`] is looked up.
    pub(crate) fn path_of(&self, request: &Request<'_>) -> Digest {
        let segments: Vec<_> = request.path.segments().iter().map(|segment| segment.to_ascii_lowercase()).collect();
        Digest::of(&(self.rules.first().map(|rule| rule.identity), segments))
    }
}
