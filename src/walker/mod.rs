//! A client that follows the proxy's verdicts. `list`, `mcp` and `demo` share it.
//!
//! It knows no API. Asked with `Pagewarden-Walk`, the proxy sends a page as lines of records, under
//! a line that spells out the next request. It lets no write through under that header.

mod select;
mod verdict;
mod walk;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, USER_AGENT};
use http::{Request, Response};
use http_body_util::{BodyExt, Limited};
use hyper_util::client::legacy;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
pub(crate) use select::{Fields, Match};
pub(crate) use verdict::{Verdict, header, refusal, seen};
pub(crate) use walk::Walk;

use crate::paging::Step;

/// Above the proxy's own default limit for a page.
const LARGEST: usize = 256 << 20;
const WALK: &str = "pagewarden-walk";
/// With the walker's own, they stay within what the proxy takes.
const MOST_HEADERS: usize = 90;

/// Calls a proxy under one token.
#[derive(Clone)]
pub(crate) struct Client {
    http: legacy::Client<HttpConnector, String>,
    url: String,
    token: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("this cannot be sent; write the path like /NAME/PATH?QUERY, with blanks and other odd characters escaped")]
    Unsendable,
    #[error("no answer from the proxy at {0}; is it running, and is that a plain HTTP address?")]
    Unreachable(String),
    #[error("the answer broke off, or is larger than 256 MiB")]
    Broken,
    #[error("{0}")]
    Refused(String),
    #[error(
        "this is not a list that the proxy knows how to page (the API answered {0}); `pagewarden explain` shows what it makes of the path"
    )]
    NotAList(http::StatusCode),
    #[error("the API answered {0} in place of page one")]
    Failed(http::StatusCode),
}

impl Client {
    pub(crate) fn new(url: &str, token: String) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self {
            http: legacy::Client::builder(TokioExecutor::new()).build(connector),
            url: url.trim_end_matches('/').to_owned(),
            token,
        }
    }

    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// Says that not all of a traversal's records were passed on, so that no report calls it complete.
    pub(crate) async fn cut(&self, verdict: &mut Verdict) -> Result<(), Error> {
        verdict.doubt("result_cut");
        self.tell(&verdict.traversal, "cut", String::new()).await
    }

    async fn tell(&self, traversal: &str, what: &str, body: String) -> Result<(), Error> {
        let target = format!("/_pagewarden/traversals/{traversal}/{what}");
        text_of(self.send(&Step { method: "POST".into(), target, body, ..Step::default() }).await?).map(drop)
    }

    /// `step.target` starts with the upstream's name.
    pub(crate) async fn send(&self, step: &Step) -> Result<Response<Bytes>, Error> {
        // Without the slash, a target could run on into the proxy's host name.
        let uri = format!("{}/{}", self.url, step.target.trim_start_matches('/'));
        if step.headers.len() > MOST_HEADERS {
            return Err(Error::Refused(format!("a request can have {MOST_HEADERS} headers; send fewer")));
        }
        let mut request = Request::builder().method(&*step.method).uri(uri);
        let kind = if step.body.trim_start().starts_with(['{', '[']) {
            "application/json"
        } else {
            "application/x-www-form-urlencoded"
        };
        let defaults = [(USER_AGENT, concat!("pagewarden/", env!("CARGO_PKG_VERSION")))]
            .into_iter()
            .chain((!step.body.is_empty()).then_some((CONTENT_TYPE, kind)));
        for (name, value) in defaults.filter(|(name, _)| !step.headers.keys().any(|own| name == own.as_str())) {
            request = request.header(name, value);
        }
        let request = step
            .headers
            .iter()
            .filter(|(name, _)| AUTHORIZATION != name.as_str())
            .fold(request, |request, (name, value)| request.header(name, value));
        let request = request
            .header(AUTHORIZATION, format!("Bearer {}", self.token))
            .body(step.body.clone())
            .map_err(|_| Error::Unsendable)?;
        let (head, body) =
            self.http.request(request).await.map_err(|_| Error::Unreachable(self.url.clone()))?.into_parts();
        Ok(Response::from_parts(
            head,
            Limited::new(body, LARGEST).collect().await.map_err(|_| Error::Broken)?.to_bytes(),
        ))
    }

    /// Sends a request that the proxy refuses if it is a write, whatever the policy allows.
    pub(crate) async fn read(&self, mut step: Step) -> Result<Response<Bytes>, Error> {
        step.headers.insert(WALK.into(), "none".into());
        self.send(&step).await
    }

    /// The boundary report of one traversal, or those of the run.
    pub(crate) async fn report(&self, traversal: Option<&str>, as_json: bool) -> Result<String, Error> {
        let target = traversal.map_or("/_pagewarden/report".to_owned(), |id| format!("/_pagewarden/traversals/{id}"));
        let accept = (ACCEPT.to_string(), if as_json { "application/json" } else { "text/plain" }.to_owned());
        text_of(self.send(&Step { method: "GET".into(), target, headers: [accept].into(), ..Step::default() }).await?)
    }
}

fn text_of(response: Response<Bytes>) -> Result<String, Error> {
    refusal(&response).map_or_else(
        || Ok(String::from_utf8_lossy(response.body()).into_owned()),
        |message| Err(Error::Refused(message)),
    )
}
