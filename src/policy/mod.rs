//! From a TOML file to a checked, compiled, immutable policy.

mod file;
mod mistake;
mod secret;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use file::{Limits, Shutdown, Timeouts, Writes};
use http::Method;
pub(crate) use mistake::{Mistake, Text};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
pub(crate) use secret::{Credential, Origin, Source};
use toml::Spanned;

use crate::budget::{RunBudget, TraversalBudget, TraversalTable};
use crate::paging::{Listing, Lists, Request, Route, Rule};

#[derive(Debug)]
pub(crate) struct Policy {
    pub(crate) text: Text,
    pub(crate) listen: SocketAddr,
    pub(crate) state_dir: PathBuf,
    pub(crate) limits: Limits,
    pub(crate) shutdown: Shutdown,
    traversal_budget: TraversalBudget,
    pub(crate) run_budget: RunBudget,
    /// Sorted by name.
    pub(crate) agents: Vec<Agent>,
    /// Sorted by name.
    pub(crate) upstreams: Vec<Upstream>,
}

/// A named caller, and the contract of its task.
#[derive(Debug)]
pub(crate) struct Agent {
    pub(crate) name: Arc<str>,
    pub(crate) token: Source,
    traversal_budget: TraversalTable,
    pub(crate) run_budget: RunBudget,
    writes: Option<Writes>,
}

/// One API, mounted at `/NAME/`.
#[derive(Debug)]
pub(crate) struct Upstream {
    pub(crate) name: Arc<str>,
    pub(crate) lists: Lists,
    /// Trusted besides the system's roots.
    pub(crate) ca: Vec<CertificateDer<'static>>,
    pub(crate) credential: Option<Credential>,
    pub(crate) timeouts: Timeouts,
    writes: Writes,
    reads: Vec<Route>,
}

impl Policy {
    pub(crate) fn load(path: &Path) -> Result<Self, Mistake> {
        Self::compile(Text::read(path)?)
    }

    pub(crate) fn compile(text: Text) -> Result<Self, Mistake> {
        let file: file::File = text.parse()?;
        if file.agents.is_empty() {
            return Err(
                text.lacks("the policy has no agent", "add `[agents.NAME]` with `token = { env = \"AGENT_TOKEN\" }`")
            );
        }
        if file.upstreams.is_empty() {
            return Err(text.lacks(
                "the policy has no upstream",
                "add `[upstreams.NAME]` with `url = \"https://api.example.com\"`",
            ));
        }
        let run_budget = RunBudget::default().with(&file.budget.run);
        let agents = file.agents.into_iter().map(|(name, agent)| Agent {
            name: name.0,
            token: Source::new(agent.token, &text),
            traversal_budget: agent.budget.traversal,
            run_budget: run_budget.with(&agent.budget.run),
            writes: agent.writes,
        });
        let upstreams = file.upstreams.into_iter().map(|(name, upstream)| Upstream::compile(name.0, upstream, &text));
        Ok(Self {
            listen: file.listen.0,
            state_dir: text.resolve(&file.state_dir),
            limits: file.limits,
            shutdown: file.shutdown,
            traversal_budget: TraversalBudget::default().with(&file.budget.traversal),
            run_budget,
            agents: agents.collect(),
            upstreams: upstreams.collect::<Result<_, _>>()?,
            text,
        })
    }

    /// Splits `/NAME/rest?query` into the upstream's number and what follows its base URL.
    pub(crate) fn mounted<'t>(&self, target: &'t str) -> Option<(usize, &'t str)> {
        let target = target.strip_prefix('/')?;
        let (name, rest) = target.split_at(target.find(['/', '?']).unwrap_or(target.len()));
        Some((self.upstreams.binary_search_by(|upstream| (*upstream.name).cmp(name)).ok()?, rest))
    }

    /// An agent's value beats a list's, which beats the default.
    pub(crate) fn traversal_budget(&self, agent: Option<&Agent>, rule: &Rule) -> TraversalBudget {
        let of_list = self.traversal_budget.with(&rule.budget);
        agent.map_or(of_list, |agent| of_list.with(&agent.traversal_budget))
    }
}

impl Upstream {
    fn compile(name: Arc<str>, file: file::Upstream, text: &Text) -> Result<Self, Mistake> {
        let compile = |rule: Spanned<Rule>| {
            let span = rule.span();
            rule.into_inner().compile(&name, &file.url).map_err(|mistake| text.mistake(span, &mistake))
        };
        Ok(Self {
            lists: Lists { rules: file.lists.into_iter().map(compile).collect::<Result<_, _>>()?, base: file.url },
            ca: file.ca.map_or(Ok(Vec::new()), |path| certificates(path.get_ref(), path.span(), text))?,
            credential: file.credential.map(|credential| Credential::new(credential, text)),
            timeouts: file.timeouts,
            writes: file.writes,
            reads: file.reads,
            name,
        })
    }

    /// Whether a request only reads. One that asks to be taken as another method must be a read as both.
    pub(crate) fn is_read(&self, request: &Request<'_>, listing: Option<&Listing<'_>>) -> bool {
        // A list rule for `*` meters every method, and vouches for none.
        let declared =
            self.reads.iter().chain(listing.map(|listing| &listing.rule.route).filter(|route| route.names_method()));
        let reads = |method: &Method| {
            matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
                || declared.clone().any(|route| route.fits(method, &request.path))
        };
        reads(request.method)
            && request
                .overrides()
                .all(|name| Method::from_bytes(&name.to_ascii_uppercase()).is_ok_and(|method| reads(&method)))
    }

    /// An agent's `writes` beats the upstream's.
    pub(crate) fn writes(&self, agent: Option<&Agent>) -> Writes {
        agent.and_then(|agent| agent.writes).unwrap_or(self.writes)
    }
}

fn certificates(path: &Path, span: Range<usize>, text: &Text) -> Result<Vec<CertificateDer<'static>>, Mistake> {
    let path = text.resolve(path);
    let mistake = |cause: &dyn std::fmt::Display| {
        text.mistake(
            span.clone(),
            &format!("cannot use {}: {cause}\nname a file of certificates in PEM form", path.display()),
        )
    };
    let pem = crate::files::read_text(&path, 4 << 20).map_err(|error| mistake(&error))?;
    let found: Vec<_> =
        CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().map_err(|error| mistake(&error))?;
    let (usable, unusable) = rustls::RootCertStore::empty().add_parsable_certificates(found.iter().cloned());
    if usable == 0 || unusable > 0 { Err(mistake(&"it holds no certificate, or a damaged one")) } else { Ok(found) }
}
