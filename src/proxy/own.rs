//! The agent's own endpoints, under `/_pagewarden/`. They cost nothing, so they work when a budget is spent.

use bytes::Bytes;
use futures_util::future::OptionFuture;
use http::header::ACCEPT;
use http::{Method, StatusCode};
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};

use super::body;
use super::call::{Answer, Identified, Known, Payload, Reply, Whole};
use super::refusal::{Fault, Refusal};
use super::stage::Next;
use crate::audit::Event;
use crate::traversal::{Reason, Report, TraversalId};

const LARGEST_FINDING: bytesize::ByteSize = bytesize::ByteSize::kib(16);

pub(super) fn is_ours(request: &Identified) -> bool {
    request.known.target().starts_with("/_pagewarden/") && request.known.forwarded.is_none()
}

pub(super) async fn serve(request: &mut Identified, _: Next<Identified>) -> Result<Reply, Refusal> {
    let Identified { known, body, .. } = request;
    known.run.delivered().await?;
    let segments: Vec<_> = known.head.uri.path().split('/').skip(2).filter(|segment| !segment.is_empty()).collect();
    let id = |text: &str| text.parse::<TraversalId>().map_err(|()| Fault::NotFound);
    let id = match (&known.head.method, &segments[..]) {
        (&Method::GET | &Method::HEAD, ["report"]) => return Ok(all_reports(known)?),
        (&Method::GET | &Method::HEAD, ["traversals", text]) => id(text)?,
        (&Method::POST, ["traversals", text, "stop"]) => stop(known, id(text)?, body.take()).await?,
        (&Method::POST, ["traversals", text, "cut"]) => cut(known, id(text)?).await?,
        _ => return Err(Fault::NotFound.into()),
    };
    let report = report(known, id)?;
    Ok(negotiated(known, &report, || report.to_string())?)
}

fn report(known: &Known, id: TraversalId) -> Result<Report, Fault> {
    known.run.read(|run, _, now| run.report(id, now)).ok_or(Fault::NotFound)
}

fn all_reports(known: &Known) -> Result<Reply, Fault> {
    #[derive(Serialize)]
    struct All<'a> {
        run: &'a str,
        traversals: &'a [Report],
        unreported: u64,
    }

    let (reports, unreported) = known.run.read(|run, _, now| (run.reports(now), run.unreported(now)));
    // In an agent's own run, which never ends, most would be from earlier tasks.
    let unreported = if known.run.is_issued() { unreported } else { 0 };
    let json = All { run: &known.run.name, traversals: &reports, unreported };
    negotiated(known, &json, || Report::all(&reports, unreported))
}

async fn stop(known: &Known, traversal: TraversalId, body: Option<Incoming>) -> Result<TraversalId, Fault> {
    #[derive(Default, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Stop {
        finding: Option<String>,
    }

    let is_open = report(known, traversal)?.reason == Reason::MoreAvailable;
    let body = OptionFuture::from(body.map(|body| body::read_request(body, LARGEST_FINDING, known))).await;
    let body = body.unwrap_or(Ok(Bytes::new())).map_err(|fault| match fault {
        Fault::RequestTooLarge(_) => Fault::BadRequest("The finding is larger than 16 KiB. Shorten it."),
        fault => fault,
    })?;
    let stop = if body.is_empty() { Ok(Stop::default()) } else { serde_json::from_slice(&body) };
    let Stop { finding } =
        stop.map_err(|_| Fault::BadRequest(r#"The body must be empty, or JSON like {"finding": "text"}."#))?;
    let finding = finding.map(|text| known.without_tokens(&text).unwrap_or(text));
    // An open walk was paid for, and can be stopped only once. A line has about 512 bytes.
    if !is_open && !known.tenant().ration.take(2 + body.len() as u32 / 512) {
        return Err(Fault::Crowded("stops of lists that have ended"));
    }

    let event = Event::Stop { request: known.id, run: &known.run.name, traversal, finding: finding.as_deref() };
    known.proxy.journal.append(&event).map_err(|_| Fault::JOURNAL)?;
    known.amend(traversal, |run, now| run.stop(traversal, finding.clone(), now)).await?;
    Ok(traversal)
}

async fn cut(known: &Known, traversal: TraversalId) -> Result<TraversalId, Fault> {
    report(known, traversal)?;
    let standing = known.run.read(|run, _, now| run.standing(traversal, now));
    if standing.is_some_and(|(standing, _)| standing.caveats.iter().any(|caveat| caveat == Reason::ResultCut)) {
        return Ok(traversal);
    }
    // Even if the journal fails, the list must not stay complete.
    known.amend(traversal, |run, _| run.cut(traversal)).await?;
    let event = Event::Cut { request: known.id, run: &known.run.name, traversal };
    known.proxy.journal.append(&event).map_err(|_| Fault::JOURNAL)?;
    Ok(traversal)
}

fn negotiated(known: &Known, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<Reply, Fault> {
    let accepted = known.head.headers.get_all(ACCEPT);
    let mut reply =
        if accepted.iter().any(|line| line.to_str().is_ok_and(|line| line.to_ascii_lowercase().contains("json"))) {
            Answer::json(StatusCode::OK, json)
        } else {
            Answer::own(StatusCode::OK, "text/plain; charset=utf-8", text())
        };
    // A long report that nobody reads takes memory as a page does.
    if let Payload::Whole(whole) = &mut reply.body {
        let mut claim = known.memory().claim();
        claim.grow_to(whole.wire.len())?;
        *whole = Whole::plain(claim.hold(std::mem::take(&mut whole.wire)));
    }
    Ok(reply)
}
