//! A request and its answer, read under a shipped profile or by guessing.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::clock::Time;
use crate::paging::json::Document;
use crate::paging::{
    Ask, Digest, Extras, Heading, Key, Learned, LinkedPath, Listed, Outcome, Page, Reader, Request, Step,
    Understanding, find_urls,
};
use crate::policy::fuzz::{AGENT, compile};
use crate::policy::{SHIPPED, Upstream};

/// By profile. The one with the empty name has none.
static UPSTREAMS: LazyLock<BTreeMap<&[u8], Upstream>> = LazyLock::new(|| {
    let profiles = SHIPPED.iter().map(|(name, _)| (*name, format!("profile = '{name}'"))).chain([("", String::new())]);
    let upstream =
        |line| compile(format!("{AGENT}[upstreams.api]\nurl = 'https://api.test'\n{line}")).unwrap().upstreams;
    profiles.map(|(name, line)| (name.as_bytes(), upstream(line).remove(0))).collect()
});
static KEY: LazyLock<Key> = LazyLock::new(|| Key::new([7; 16]));

struct Exchange<'a> {
    upstream: &'a Upstream,
    method: Method,
    target: &'a str,
    headers: HeaderMap,
    body: &'a [u8],
    status: StatusCode,
    answer_headers: HeaderMap,
    answer: &'a [u8],
}

/// The input is a profile's name; a request's method and target, headers and body; and an answer's status, headers
/// and body. A zero byte stands between them.
pub(super) fn check(input: &[u8]) {
    let Some(exchange) = Exchange::parse(input) else { return };
    exchange.check_spellings();
    exchange.check_mutations();
    let Ok(request) = Request::new(&exchange.method, exchange.target, &exchange.headers, exchange.body) else { return };
    let Ok(understood) = exchange.upstream.lists.understand(&request, &KEY, &()) else { return };
    if understood.lists.is_empty() {
        exchange.check_guess(&request);
    }
    understood.lists.iter().chain(&understood.tentative).take(3).for_each(|list| exchange.check_page(&request, list));
}

/// All that decides what a request is charged to and whether it may pass.
#[derive(Debug, PartialEq)]
struct Meaning {
    asks: Vec<Ask>,
    is_read: bool,
    actions: usize,
}

impl<'a> Exchange<'a> {
    fn parse(input: &'a [u8]) -> Option<Self> {
        let mut parts = input.splitn(7, |&byte| byte == 0);
        let [profile, line, sent, body, status, received, answer] = [(); 7].map(|()| parts.next().unwrap_or_default());
        let (method, target) = str::from_utf8(line).ok()?.split_once(' ')?;
        Some(Self {
            upstream: UPSTREAMS.get(profile)?,
            method: method.parse().ok()?,
            target: Some(target).filter(|target| target.starts_with('/') && !target.contains('#'))?,
            headers: headers(sent),
            body,
            status: StatusCode::from_bytes(status).unwrap_or_default(),
            answer_headers: headers(received),
            answer,
        })
    }

    /// `None` if it is refused as malformed.
    fn meaning(&self, target: &str, body: &[u8]) -> Option<Meaning> {
        let request = Request::new(&self.method, target, &self.headers, body).ok()?;
        let Understanding { lists, tentative, is_read } = self.upstream.lists.understand(&request, &KEY, &()).ok()?;
        Some(Meaning {
            asks: lists.iter().chain(&tentative).map(|list| list.ask).collect(),
            is_read: self.upstream.is_read(&request, is_read),
            actions: self.upstream.lists.intents(&request, &KEY).len(),
        })
    }

    /// Escapes, doubled slashes and the order of parameters are no way round a budget.
    fn check_spellings(&self) {
        let escaped = |text: &str| percent_decode_str(text).map(|byte| format!("%{byte:02X}")).collect::<String>();
        let (path, query) = self.target.split_once('?').unwrap_or((self.target, ""));
        let path: Vec<_> = path.split('/').map(escaped).collect();
        let field = |field: &str| field.splitn(2, '=').map(|part| escaped(&part.replace('+', " "))).collect();
        let mut fields: Vec<Vec<_>> = query.split('&').map(field).collect();
        fields.sort_by(|a, b| b[0].cmp(&a[0]));
        let fields: Vec<_> = fields.iter().map(|field| field.join("=")).collect();
        let respelled = format!("{}/?{}", path.join("//"), fields.join("&"));
        assert_eq!(self.meaning(&respelled, self.body), self.meaning(self.target, self.body), "{respelled}");
    }

    /// A GraphQL document with a mutation in it is never taken for a read.
    fn check_mutations(&self) {
        let Ok(Value::Object(mut envelope)) = serde_json::from_slice(self.body) else { return };
        let Some(query) = envelope.get("query").and_then(Value::as_str).map(str::to_owned) else { return };
        if self.upstream.lists.graphql.is_empty() || self.method != Method::POST || self.target != "/graphql" {
            return;
        }
        for query in [format!("{query}\nmutation M {{ a }}"), format!("mutation M {{ a }}\n{query}")] {
            envelope.insert("query".into(), query.into());
            let meaning = self.meaning(self.target, &serde_json::to_vec(&envelope).unwrap());
            assert!(meaning.is_none_or(|meaning| !meaning.is_read));
        }
    }

    fn read(&self, request: &Request<'_>, list: &Listed, json: &[u8]) -> (Outcome, Extras) {
        let (document, mut extras) = (Document::parse(json), Extras { walk: Some(true), ..Extras::default() });
        let reader = Reader {
            lists: &self.upstream.lists,
            rule: &list.rule,
            key: &KEY,
            ask: &list.ask,
            request,
            is_credential: &|_| false,
        };
        let root = document.as_ref().map(Document::root);
        (reader.read(self.status, &self.answer_headers, root, Time::default, &mut extras), extras)
    }

    /// A page's facts agree with its lines, its URLs can be replaced, and no page is read from half a body.
    fn check_page(&self, request: &Request<'_>, list: &Listed) {
        let json = list.rule.format.to_json(self.answer, request);
        let (outcome, Extras { mut urls, lines, .. }) = self.read(request, list, &json);
        let Some(document) = Document::parse(&json) else {
            return assert!(!matches!(outcome, Outcome::Page(_)) || self.status == StatusCode::NO_CONTENT);
        };
        urls.extend(find_urls(&document, &self.upstream.lists.base, &self.upstream.urls));
        for url in urls {
            let replaced = [&json[..url.start], br#""u""#, &json[url.end..]].concat();
            assert!(Document::parse(&replaced).is_some(), "{} is no string", json[url].escape_ascii());
        }
        let Outcome::Page(page) = &outcome else { return };
        let lines = lines.unwrap();
        let mut lines = lines.split_inclusive(|&byte| byte == b'\n');
        let heading: Heading = serde_json::from_slice(lines.next().unwrap()).unwrap();
        assert!(lines.count() as u64 == page.records && page.ids.len() as u64 <= page.records);
        assert!(heading.ids.len() >= page.ids.len());
        if let Some(step) = heading.next.filter(|_| !list.rule.is_guessed()) {
            self.check_step(&step, list, page);
        }

        let cut = &self.answer[..self.answer.len() / 2];
        let (cut, _) = self.read(request, list, &list.rule.format.to_json(cut, request));
        if let (Outcome::Page(cut), false) = (cut, self.status == StatusCode::NO_CONTENT) {
            assert_eq!((cut.records, cut.ending), (page.records, page.ending), "half the body is another page");
        }
    }

    /// The walker's next request asks for a position that the page gave.
    fn check_step(&self, step: &Step, list: &Listed, page: &Page) {
        let mut sent = self.headers.clone();
        for (name, value) in &step.headers {
            let (Ok(name), Ok(value)) = (name.parse::<HeaderName>(), value.parse()) else { return };
            sent.insert(name, value);
        }
        let method = step.method.parse().unwrap();
        let Ok(request) = Request::new(&method, &step.target, &sent, step.body.as_bytes()) else { return };
        let Ok(understood) = self.upstream.lists.understand(&request, &KEY, &()) else { return };
        // A profile may hand a walk on to another rule, whose positions are its own.
        let Some(Listed { ask, .. }) = understood.lists.iter().find(|next| Arc::ptr_eq(&next.rule, &list.rule)) else {
            return;
        };
        let is_given = page.continuations.iter().any(|next| next.position == ask.position);
        assert!(is_given || page.continuations.is_empty(), "{step:?} asks for {ask:?}");
    }

    /// A guess never says `complete`, is suggested as TOML, and reads a request the same after it was stored.
    fn check_guess(&self, request: &Request<'_>) {
        let (lists, Some(document)) = (&self.upstream.lists, Document::parse(self.answer)) else { return };
        let Some(listing) = lists.guess(request, &self.answer_headers, document.root(), &KEY) else { return };
        let Ok(list) = lists.listed(&listing, &KEY) else { return };
        assert!(!list.rule.habits().is_confirmed);
        let (suggestion, _) = list.rule.suggestion(self.method.as_str(), self.target.split('?').next().unwrap());
        assert!(suggestion.parse::<toml::Table>().is_ok(), "{suggestion}");
        self.check_page(request, &list);

        let path = list.path.unwrap();
        let stored = postcard::from_bytes(&postcard::to_stdvec(&path).unwrap()).unwrap();
        let [before, after] = [path, stored].map(|path| {
            let understood = lists.understand(request, &KEY, &path).ok()?;
            let list = understood.lists.first()?;
            let Outcome::Page(page) = self.read(request, list, self.answer).0 else { return Some((list.ask, None)) };
            let positions: Vec<_> = page.continuations.iter().map(|next| next.position).collect();
            Some((list.ask, Some((page.ids, page.ending, page.total, positions))))
        });
        assert_eq!(before, after);
    }
}

/// A run that has learned this path and nothing else.
impl Learned for LinkedPath {
    fn path(&self, _: &dyn Fn() -> Digest) -> Option<LinkedPath> {
        Some(self.clone())
    }

    fn was_issued(&self, _: Digest) -> bool {
        false
    }
}

fn headers(text: &[u8]) -> HeaderMap {
    let header = |line: &[u8]| {
        let (name, value) = line.split_at(memchr::memchr(b':', line)?);
        HeaderName::from_bytes(name).ok().zip(HeaderValue::from_bytes(value[1..].trim_ascii()).ok())
    };
    text.split(|&byte| byte == b'\n').filter_map(header).collect()
}
