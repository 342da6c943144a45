//! `pagewarden explain`.

use std::fmt::Write;

use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use serde_json::json;

use super::{Common, Outcome};
use crate::budget::Span;
use crate::credential::random;
use crate::paging::{Key, Listed, Numbering, Position, Request, Route};
use crate::policy::{Policy, Writes};
use crate::text::Visible;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// GET, POST and so on
    method: String,
    /// /NAME/PATH?QUERY, or the whole URL at the proxy or at the API
    url: String,
    /// Show the budgets and rights of this agent [default: the only one]
    #[arg(long)]
    agent: Option<String>,
    /// A header of the request, as `Name: value`
    #[arg(short = 'H', long, value_parser = super::header)]
    header: Vec<(String, String)>,
    /// The body of the request: JSON or a form
    #[arg(short, long, visible_alias = "body", default_value = "", hide_default_value = true)]
    data: String,
}

pub(super) fn run(common: &Common, arguments: &Arguments) -> Outcome {
    let policy = Policy::load(&common.policy)?;
    let names = |names: Vec<&str>| names.join(", ");
    let agent = match (&arguments.agent, &policy.agents[..]) {
        (None, [only]) => Some(only),
        (None, _) => None,
        (Some(name), agents) => Some(agents.iter().find(|agent| *agent.name == *name).ok_or_else(|| {
            format!(
                "the policy has no agent `{}`; it has: {}",
                Visible(name),
                names(agents.iter().map(|agent| &*agent.name).collect())
            )
        })?),
    };
    let (upstream, target) = destination(&policy, &arguments.url).ok_or_else(|| {
        let known = names(policy.upstreams.iter().map(|upstream| &*upstream.name).collect());
        format!("this URL leads to no upstream; write /NAME/PATH, where NAME is one of: {known}")
    })?;
    let upstream = &policy.upstreams[upstream];
    let method: Method = arguments
        .method
        .to_ascii_uppercase()
        .parse()
        .map_err(|_| "the method comes first, as in `explain GET /api/items`")?;
    let headers = headers(arguments);
    let request = Request::new(&method, &target, &headers, arguments.data.as_bytes())?;
    let understood = upstream.lists.understand(&request, &Key::new(random()), &())?;

    let is_read = upstream.is_read(&request, understood.is_read);
    let mounted = format!("/{}{target}", upstream.name);
    let mounted = Request::new(&method, &mounted, &headers, arguments.data.as_bytes())?;
    let is_action = !upstream.lists.intents(&request, &Key::new(random())).is_empty();
    let (allowed, call) = match (agent.map(|agent| &agent.contract), upstream.writes(agent)) {
        (Some(contract), _) if !contract.allows(&mounted) => (false, "refused (route_refused)"),
        (Some(contract), _) if contract.unmet(&mounted).is_some() => (false, "refused (filter_required)"),
        _ if is_read => (true, "a read"),
        (_, Writes::Allow) => (true, "a write, allowed"),
        (_, Writes::AfterDiscovery) if upstream.is_targeted(&request) => (true, "a write, allowed as targeted"),
        (_, Writes::AfterDiscovery) if is_action => {
            (true, "a write, allowed once its record was seen in a complete list")
        }
        (_, Writes::Approve) => (true, "a write, allowed once a person approves it"),
        (_, Writes::Deny | Writes::AfterDiscovery) => (false, "a write, refused (write_refused)"),
    };
    let mut data = json!({"upstream": upstream.name, "agent": agent.map(|agent| &agent.name), "write": !is_read, "allowed": allowed, "rule": null});
    let mut text = format!("Upstream: {} ({})\n", upstream.name, upstream.lists.base);
    writeln!(text, "Call: {call}")?;

    if understood.tentative.is_some() {
        writeln!(text, "A list only if the answer has records where the rule says.")?;
    }
    let lists: Vec<_> = understood.lists.into_iter().chain(understood.tentative).collect();
    // In JSON the first list speaks for a query that reads several.
    for Listed { rule, ask, scope, .. } in lists.iter().rev() {
        let route = rule
            .route
            .iter()
            .find(|route| route.matches(&method, &request.path).is_some())
            .or(rule.route.first())
            .map(Route::to_string)
            .unwrap_or_default();
        let position = match (ask.position, rule.habits().numbering) {
            (Position::First, _) => "page one".to_owned(),
            (Position::Number(number), Some(Numbering::Pages)) => format!("page {}", number.saturating_add(1)),
            (Position::Number(number), _) => format!("after {number} records"),
            (Position::Cursor(_), _) => "a cursor".to_owned(),
        };
        let budget = policy.traversal_budget(agent, rule);
        let deadline = Span(budget.deadline);
        writeln!(text, "Rule: {}\nScope: {scope}\nFingerprint: {}\nPosition: {position}", route, ask.query)?;
        writeln!(text, "Page size: {}", ask.size.map_or("the API's default".to_owned(), |size| size.to_string()))?;
        writeln!(text, "End: {}", rule.end_signal)?;
        writeln!(
            text,
            "Traversal budget: {} pages, {} records, {deadline}, {} retries for each page",
            budget.pages, budget.records, budget.retries
        )?;
        data["rule"] = json!(route);
        data["scope"] = json!(scope.to_string());
        data["fingerprint"] = json!(ask.query);
        data["position"] = json!(position);
        data["page_size"] = json!(ask.size);
        data["end"] = json!(rule.end_signal);
        data["budget"] = json!({"pages": budget.pages, "records": budget.records, "deadline": deadline.to_string(), "retries": budget.retries});
    }
    if lists.is_empty() {
        let otherwise = if is_read && upstream.guesses() { ", unless its answer is guessed to be a page" } else { "" };
        writeln!(text, "Rule: none, so the call costs one request and gets no verdict{otherwise}")?;
    }

    let run = agent.map_or(policy.run_budget, |agent| agent.run_budget);
    let window = Span(run.window);
    writeln!(text, "Run budget: {} requests, {} pages, {} records in {window}", run.requests, run.pages, run.records)?;
    data["run_budget"] =
        json!({"requests": run.requests, "pages": run.pages, "records": run.records, "window": window.to_string()});
    common.print(&data, &text)
}

/// The upstream's number, and the target after its base URL.
fn destination(policy: &Policy, url: &str) -> Option<(usize, String)> {
    let absolute = url.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
    let target = absolute.as_ref().and_then(Uri::path_and_query).map_or(url, |target| target.as_str());
    let target = format!("/{}", target.trim_start_matches('/'));
    let at_api = absolute.as_ref().and_then(|uri| policy.behind(uri.host()?, uri.port_u16().unwrap_or(443), &target));
    at_api.or_else(|| policy.mounted(&target)).map(|(number, rest)| (number, rest.to_owned()))
}

/// As with curl, a body is a form unless a header says otherwise.
fn headers(arguments: &Arguments) -> HeaderMap {
    let mut headers: HeaderMap = arguments
        .header
        .iter()
        .filter_map(|(name, value)| name.parse::<HeaderName>().ok().zip(value.parse().ok()))
        .collect();
    headers.entry(http::header::CONTENT_TYPE).or_insert(HeaderValue::from_static("application/x-www-form-urlencoded"));
    headers
}
