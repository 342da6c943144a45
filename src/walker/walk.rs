//! One walk of a list, a page at a time.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use serde_json::json;

use super::verdict::{ELSEWHERE, remaining};
use super::{Client, Error, Match, Verdict, WALK, header, refusal, seen};
use crate::paging::{Heading, Step};

const NO_WAY_ON: &str = "The list has more pages, but the request for the next cannot be worked out. A GraphQL query \
    must be posted as JSON and take its cursor from a variable, as in `query($c: String) { items(after: $c) ... }`.";
const READ_ELSEWHERE: &str = "These records are not the whole list: some pages went to other calls of this run. \
    Walk the list again from page one.";
const NO_SUCH_FIELD: &str = "No record has that field at all; check its name.";

pub(crate) struct Walk<'a> {
    client: &'a Client,
    /// `/NAME`.
    mount: String,
    next: Option<Step>,
    pub(crate) verdict: Verdict,
    /// What this walk was handed, which may be less than its traversal has seen.
    pub(crate) pages: u64,
    pub(crate) records: u64,
    /// What the traversal's budget still allows.
    pub(crate) pages_left: u64,
    /// Sentences on what the verdict does not tell.
    pub(crate) notes: Vec<String>,
}

pub(crate) struct Page {
    /// One record on each line.
    lines: Bytes,
    /// Empty unless they were asked for.
    pub(crate) ids: Vec<String>,
}

impl<'a> Walk<'a> {
    /// `first.target` starts with the upstream's name.
    pub(crate) fn new(client: &'a Client, mut first: Step, with_ids: bool) -> Self {
        let target = format!("/{}", first.target.trim_start_matches('/'));
        let (mount, rest) = target.split_at(target[1..].find(['/', '?']).map_or(target.len(), |length| length + 1));
        first.headers.insert(WALK.into(), if with_ids { "ids" } else { "records" }.into());
        Self {
            client,
            mount: mount.to_owned(),
            next: Some(Step { target: rest.to_owned(), ..first }),
            verdict: Verdict::default(),
            pages: 0,
            records: 0,
            pages_left: 0,
            notes: Vec::new(),
        }
    }

    /// `None` once the proxy has said to stop.
    pub(crate) async fn page(&mut self) -> Result<Option<Page>, Error> {
        let Some(step) = self.next.take() else { return Ok(None) };
        let response = self.ask(&step).await?;
        let Some(end) = header(&response, WALK).and_then(|_| memchr::memchr(b'\n', response.body())) else {
            return self.end_without_records(&response).map(|()| None);
        };
        let Heading { next, ids } = serde_json::from_slice(&response.body()[..end]).map_err(|_| Error::Broken)?;
        let page = Page { lines: response.body().slice(end + 1..), ids };
        self.pages += 1;
        self.records += page.records().count() as u64;
        self.pages_left = remaining(&response, "pages");
        if self.verdict.next == "continue" {
            self.next =
                next.map(|next| Step { headers: step.headers.into_iter().chain(next.headers).collect(), ..next });
            self.notes.extend(self.next.is_none().then(|| NO_WAY_ON.into()));
        }
        // The verdict is the run's, whose other calls may have read some of the pages.
        if self.is_complete() && seen(&response, "records") > Some(self.records) {
            self.verdict.doubt(ELSEWHERE);
            self.notes.push(READ_ELSEWHERE.into());
        }
        Ok(Some(page))
    }

    /// Goes on as far as the first record that fits. The caller must then [`Self::hold_back`] the others.
    pub(crate) async fn find(&mut self, wanted: &Match, progress: impl Fn(&Self)) -> Result<Option<Bytes>, Error> {
        let mut has_field = false;
        while let Some(page) = self.page().await? {
            if let Some(record) = page.records().find(|record| wanted.fits(record)) {
                return Ok(Some(page.lines.slice_ref(record)));
            }
            has_field = has_field || page.records().any(|record| wanted.applies_to(record));
            progress(self);
        }
        self.notes.extend((!has_field && self.records > 0).then(|| NO_SUCH_FIELD.into()));
        Ok(None)
    }

    /// Ends a walk whose reader has not had all its records, so that no report calls it complete.
    pub(crate) async fn hold_back(&mut self, finding: &str) -> Result<(), Error> {
        self.next = None;
        self.client.cut(&mut self.verdict).await?;
        self.client.tell(&self.verdict.traversal, "stop", json!({"finding": finding}).to_string()).await
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.verdict.is_complete()
    }

    /// Sends a request, and again for as long as the proxy says to retry.
    async fn ask(&mut self, step: &Step) -> Result<Response<Bytes>, Error> {
        let step = Step { target: format!("{}{}", self.mount, step.target), ..step.clone() };
        let mut pause = Duration::from_millis(250);
        loop {
            let response = self.client.send(&step).await?;
            self.verdict = Verdict::of(&response).ok_or_else(|| no_page(&response))?;
            let asked = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok());
            let is_in_time = asked <= Some(remaining(&response, "seconds"));
            // The proxy's own trouble spends no retry, so it would never say to stop.
            if self.verdict.next != "retry" || !is_in_time || pause >= Duration::from_mins(1) {
                return Ok(response);
            }
            tokio::time::sleep(asked.map_or(pause, Duration::from_secs)).await;
            pause *= 2;
        }
    }

    fn end_without_records(&mut self, response: &Response<Bytes>) -> Result<(), Error> {
        if self.is_complete() || self.verdict.next == "continue" {
            self.verdict.doubt("unreadable_page");
            return Err(Error::Broken);
        }
        // Without a page, there may be no traversal to report on.
        if seen(response, "pages") == Some(0) {
            return Err(no_page(response));
        }
        let last_answer = || format!("The API's last answer, {}, was not a page.", response.status());
        self.notes.push(refusal(response).unwrap_or_else(last_answer));
        Ok(())
    }
}

impl Page {
    pub(crate) fn records(&self) -> impl Iterator<Item = &[u8]> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', &self.lines).map(move |end| &self.lines[std::mem::replace(&mut start, end + 1)..end])
    }
}

fn no_page(response: &Response<Bytes>) -> Error {
    match (refusal(response), response.status()) {
        (Some(refusal), _) => Error::Refused(refusal),
        (None, status) if status.is_success() => Error::NotAList(status),
        (None, status) => Error::Failed(status),
    }
}
