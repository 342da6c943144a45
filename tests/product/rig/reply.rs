//! A response as the agent saw it, and what can be asserted of it.

use std::fmt;

use bytes::Bytes;
use http::response;
use serde_json::Value;

/// The verdict on the page that closes a chain.
pub(crate) const COMPLETE: &str = "complete end_reached stop";
/// The verdict on a page in the middle of a healthy walk.
pub(crate) const MORE: &str = "partial more_available continue";

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: response::Parts,
    pub(crate) body: Bytes,
}

impl Reply {
    pub(super) fn new(head: response::Parts, body: Bytes) -> Self {
        Self { status: head.status.as_u16(), head, body }
    }

    /// All lines of a header as one value, which is empty if there are none.
    pub(crate) fn header(&self, name: &str) -> String {
        self.head.headers.get_all(name).iter().map(|value| value.to_str().unwrap()).collect::<Vec<_>>().join(", ")
    }

    /// The header `Pagewarden-NAME`.
    pub(crate) fn stamp(&self, name: &str) -> String {
        self.header(&format!("pagewarden-{name}"))
    }

    /// One number of a header such as `Pagewarden-Seen`.
    #[track_caller]
    pub(crate) fn count(&self, name: &str, key: &str) -> u64 {
        let counts = self.stamp(name);
        let count = counts.split(", ").find_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')?.parse().ok());
        count.unwrap_or_else(|| panic!("no `{key}` in the `{name}` of {self:?}"))
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("no JSON in {self:?}"))
    }

    pub(crate) fn next_cursor(&self) -> Option<String> {
        let body: Value = serde_json::from_slice(&self.body).ok().filter(|_| self.status == 200)?;
        match &body["next_cursor"] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        }
    }

    /// The target of the `Link` whose relation is `next`.
    #[track_caller]
    pub(crate) fn next_link(&self) -> String {
        let links = self.header("link");
        let next = links.split('<').filter_map(|link| link.split_once('>')).find(|(_, rest)| rest.contains("next"));
        next.unwrap_or_else(|| panic!("no next link in {self:?}")).0.to_owned()
    }

    pub(crate) fn report_path(&self) -> String {
        format!("/_pagewarden/traversals/{}", self.stamp("traversal"))
    }

    /// Whether the proxy answered in place of the API.
    pub(crate) fn is_refusal(&self) -> bool {
        self.stamp("refused") == "?1"
    }

    /// Completion, reason and next step, with blanks between them.
    pub(crate) fn verdict(&self) -> String {
        ["completion", "reason", "next"].map(|name| self.stamp(name)).join(" ")
    }

    /// The API's own answer came through, with this [`Self::verdict`].
    #[track_caller]
    pub(crate) fn assert_verdict(&self, expected: &str) -> &Self {
        assert!(!self.is_refusal() && self.verdict() == expected, "expected `{expected}`, got {self:?}");
        self
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, status: u16, reason: &str) -> &Self {
        let fits = self.is_refusal() && self.status == status && self.stamp("reason") == reason;
        assert!(fits && self.stamp("completion") != "complete", "expected a {status} for `{reason}`, got {self:?}");
        self
    }

    /// The API's own answer came through, with this status.
    #[track_caller]
    pub(crate) fn assert_relayed(&self, status: u16) -> &Self {
        assert!(!self.is_refusal() && self.status == status, "expected the API's {status}, got {self:?}");
        self
    }
}

impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = String::from_utf8_lossy(&self.body[..self.body.len().min(400)]);
        write!(f, "{} `{}` {start}\n{:?}", self.status, self.verdict(), self.head.headers)
    }
}

/// The reason of each reply, as in `more_available, page_budget, refused page_budget`.
pub(crate) fn story(replies: &[Reply]) -> String {
    let tell = |reply: &Reply| format!("{}{}", if reply.is_refusal() { "refused " } else { "" }, reply.stamp("reason"));
    replies.iter().map(tell).collect::<Vec<_>>().join(", ")
}
