//! A running proxy, the API behind it, and ways to talk to both.
//!
//! Tests are plain blocking functions; servers and connections run on one shared runtime. Nothing leaves
//! loopback, every wait has a limit, and all that a test starts ends with it.

mod answer;
mod api;
mod client;
mod codings;
mod collector;
mod issuers;
mod line;
mod lists;
mod process;
mod reply;
mod setup;
mod tls;
mod wire;

use std::net::SocketAddr;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub(crate) use answer::{Answer, Gate, Part};
pub(crate) use api::{Api, Call};
pub(crate) use client::Request;
pub(crate) use codings::{CODINGS, compress};
pub(crate) use collector::Collector;
pub(crate) use issuers::*;
pub(crate) use line::Line;
pub(crate) use lists::*;
pub(crate) use process::{Home, Process};
pub(crate) use reply::{COMPLETE, MORE, Reply, story};
use serde_json::Value;
pub(crate) use serde_json::json;
pub(crate) use setup::Setup;
pub(crate) use tls::Authority;
use tokio::runtime::{Builder, Runtime};
pub(crate) use wire::{ManualApi, Wire};

/// The API's credential.
pub(crate) const SECRET: &str = "shop_live_Zq81vTn5Ke0w";
/// The token of the agent `ada`, who makes every request unless a test says otherwise.
pub(crate) const ADA: &str = "ada-3e9b71c4d08f52a6";
/// The token of the agent `bob`.
pub(crate) const BOB: &str = "bob-c57a20e6f1b9d384";

/// How long any wait may take. Only a failing test gets there.
const PATIENCE: Duration = Duration::from_secs(60);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

/// A proxy that serves one upstream, `shop`. [`Setup`] makes it.
pub(crate) struct Rig {
    pub(crate) proxy: Process,
    pub(crate) address: SocketAddr,
    pub(crate) api: Api,
    pub(crate) home: Home,
}

impl Rig {
    /// The proxy's absolute URL for `target`.
    pub(crate) fn url(&self, target: &str) -> String {
        format!("http://{}{target}", self.address)
    }

    /// `target` is a path and query, or an absolute URL at the proxy.
    pub(crate) fn request(&self, method: &str, target: &str) -> Request {
        Request::new(self.address, method, target.strip_prefix(&self.url("")).unwrap_or(target))
    }

    pub(crate) fn get(&self, target: &str) -> Reply {
        self.request("GET", target).send()
    }

    /// Reads the orders with this query string.
    pub(crate) fn orders(&self, query: &str) -> Reply {
        self.get(&orders(query))
    }

    /// Follows the orders' `next_cursor` and heeds no verdict, until there is none or a call fails.
    pub(crate) fn walk(&self, query: &str) -> Vec<Reply> {
        self.walk_with(query, |request| request)
    }

    /// As [`Self::walk`], with a change to each request.
    pub(crate) fn walk_with(&self, query: &str, change: impl Fn(Request) -> Request) -> Vec<Reply> {
        let send = |query: &str| change(self.request("GET", &orders(query))).send();
        let mut replies = vec![send(query)];
        while let Some(cursor) = replies.last().and_then(Reply::next_cursor) {
            assert!(replies.len() < 100, "nothing stops this walk: {}", story(&replies));
            let mut fields = form_urlencoded::Serializer::new(query.to_owned());
            replies.push(send(&fields.append_pair("cursor", &cursor).finish()));
        }
        replies
    }

    /// The last reply of a [`Self::walk`].
    pub(crate) fn walk_to_end(&self, query: &str) -> Reply {
        self.walk(query).pop().unwrap()
    }

    /// The boundary report of a reply's traversal, as JSON.
    pub(crate) fn report(&self, reply: &Reply) -> Value {
        self.request("GET", &reply.report_path()).header("accept", "application/json").send().json()
    }

    /// The journal's lines of one kind, once there are `count` of them or more.
    pub(crate) fn events(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} `{kind}` lines in the journal"), || {
            let lines: Vec<_> = self.home.journal().into_iter().filter(|line| line["event"] == kind).collect();
            (lines.len() >= count).then_some(lines)
        })
    }

    /// Stops the proxy in order, and starts another on the same policy and state.
    pub(crate) fn restart(&mut self) {
        self.stop();
        (self.proxy, self.address) = self.home.serve();
    }

    pub(crate) fn stop(&mut self) {
        self.proxy.signal("TERM");
        self.proxy.wait().success();
    }

    /// Kills the proxy, and starts another on the same policy and state.
    pub(crate) fn crash_and_restart(&mut self) {
        self.proxy.kill();
        (self.proxy, self.address) = self.home.serve();
    }
}

/// Asks until there is a value. `what` names it if there never is.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(1));
    loop {
        if let Some(value) = look() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(pause);
        pause = (pause * 3 / 2).min(Duration::from_millis(50));
    }
}

/// Fails unless `text` holds every one of `parts`.
#[track_caller]
pub(crate) fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is missing from:\n{text}");
    }
}

/// Fails if `text` holds any of `parts`.
#[track_caller]
pub(crate) fn assert_omits(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(!text.contains(part), "{part:?} shows in:\n{text}");
    }
}

/// Fails unless the object `actual` has every member of `expected`.
#[track_caller]
pub(crate) fn assert_members(actual: &Value, expected: Value) {
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&actual[name], value, "`{name}` of {actual}");
    }
}

pub(crate) fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await }).expect("an answer in time")
}
