//! The `Pagewarden-*` headers, as structured fields (RFC 9651).

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use sfv::{BareItem, Dictionary, ListEntry, Parser};

use super::refusal::Fault;
use crate::budget::Lowering;
use crate::clock::seconds;
use crate::traversal::{Reason, RequestId, RunRemaining, Stamp};

pub(super) const PREFIX: &str = "pagewarden-";

/// On a request, forbids a write and, unless it is `none`, asks for a page as the walker takes it.
/// On a response, says that it is one.
pub(super) const WALK: HeaderName = HeaderName::from_static("pagewarden-walk");

/// The largest integer that a structured field can hold.
const LARGEST: u64 = 999_999_999_999_999;

/// What the walker wants of the page, if the request is its own and is for one.
pub(super) fn walk(headers: &HeaderMap) -> Option<&HeaderValue> {
    headers.get(WALK).filter(|wanted| *wanted != "none")
}

pub(super) fn apply(
    headers: &mut HeaderMap,
    request: RequestId,
    run: Option<RunRemaining>,
    stamp: Option<&Stamp>,
    refused: Option<Reason>,
) {
    headers.reserve(12);
    let mut fields = Fields { headers, buffer: Vec::with_capacity(128) };
    macro_rules! name {
        ($name:literal) => {
            const { HeaderName::from_static(concat!("pagewarden-", $name)) }
        };
    }

    fields.text(name!("request"), &[&request.spelled()]);
    if let Some(RunRemaining { requests, pages, records, time }) = run {
        fields.count("requests=", requests).count(", pages=", pages).count(", records=", records);
        fields.count(", seconds=", seconds(time)).finish(name!("run-remaining"));
    }
    if let Some(reason) = refused {
        fields.token(name!("refused"), "?1");
        fields.token(name!("reason"), reason.code());
    }
    let Some(Stamp { traversal, completion, reason, next, seen, remaining, cursor, caveats, view, .. }) = stamp else {
        return;
    };
    fields.text(name!("traversal"), &[&traversal.spelled()]);
    fields.token(name!("completion"), completion.code());
    fields.token(name!("reason"), reason.code());
    fields.token(name!("next"), next.code());
    fields.count("pages=", seen.pages).count(", records=", seen.records);
    if let Some(unique) = seen.unique {
        fields.count(", unique=", unique);
    }
    fields.count(", calls=", seen.calls).finish(name!("seen"));
    fields.count("pages=", remaining.pages).count(", records=", remaining.records);
    fields.count(", seconds=", seconds(remaining.time)).finish(name!("remaining"));
    if let Some(cursor) = cursor {
        fields.text(name!("cursor"), &[b"\"", &cursor.spelled(), b"\""]);
    }
    if !caveats.is_empty() {
        fields.text(name!("caveats"), &[caveats.iter().map(Reason::code).collect::<Vec<_>>().join(", ").as_bytes()]);
    }
    if let Some(view) = view {
        fields.token(name!("view"), view.code());
    }
}

struct Fields<'a> {
    headers: &'a mut HeaderMap,
    buffer: Vec<u8>,
}

impl Fields<'_> {
    #[inline]
    fn token(&mut self, name: HeaderName, token: &'static str) {
        self.headers.insert(name, HeaderValue::from_static(token));
    }

    #[inline]
    fn text(&mut self, name: HeaderName, parts: &[&[u8]]) {
        parts.iter().for_each(|part| self.buffer.extend_from_slice(part));
        self.finish(name);
    }

    #[inline]
    fn count(&mut self, key: &'static str, count: u64) -> &mut Self {
        self.buffer.extend_from_slice(key.as_bytes());
        self.buffer.extend_from_slice(itoa::Buffer::new().format(count.min(LARGEST)).as_bytes());
        self
    }

    fn finish(&mut self, name: HeaderName) {
        if let Ok(value) = HeaderValue::from_bytes(&self.buffer) {
            self.headers.insert(name, value);
        }
        self.buffer.clear();
    }
}

/// Reads `Pagewarden-Budget`. A mistake in it is refused: to ignore it would spend more than was meant.
pub(super) fn lowering(headers: &HeaderMap) -> Result<Lowering, Fault> {
    const MISTAKE: Fault =
        Fault::BadRequest("Pagewarden-Budget cannot be read. Write it like `pages=2, records=50, seconds=30`.");
    let mut lowering = Lowering::default();
    for line in headers.get_all(const { HeaderName::from_static("pagewarden-budget") }) {
        for (key, entry) in Parser::new(line.as_bytes()).parse::<Dictionary>().map_err(|_| MISTAKE)? {
            let ListEntry::Item(sfv::Item { bare_item: BareItem::Integer(count), .. }) = entry else {
                return Err(MISTAKE);
            };
            let count = u64::try_from(i64::from(count)).map_err(|_| MISTAKE)?;
            match key.as_str() {
                "pages" => lowering.pages = Some(count),
                "records" => lowering.records = Some(count),
                "seconds" => lowering.deadline = Some(Duration::from_secs(count)),
                _ => return Err(MISTAKE),
            }
        }
    }
    Ok(lowering)
}
