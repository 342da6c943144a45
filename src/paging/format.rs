//! The formats in which pages come. Each is brought to JSON, so that one set of selectors reads them all.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;

use super::json::Document;
use super::{Request, xml};

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Format {
    #[default]
    Json,
    Xml,
    /// JSON, alone or as one message of an event stream.
    JsonRpc,
}

impl Format {
    /// Whether a `Content-Type` says that its body is a document of this format.
    pub(crate) fn is_named_by(self, content_type: &str) -> bool {
        let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let suffix = if self == Self::Xml { "xml" } else { "json" };
        kind.strip_suffix(suffix).is_some_and(|start| start.ends_with(['/', '+']))
            || kind.starts_with("application/x-amz-json")
    }

    /// Borrowed if the body is JSON as it stands. Empty if it cannot be read.
    pub(crate) fn to_json<'a>(self, body: &'a [u8], request: &Request<'_>) -> Cow<'a, [u8]> {
        match self {
            Self::Xml => xml::to_json(body).unwrap_or_default().into(),
            Self::JsonRpc if !body.trim_ascii_start().starts_with(b"{") => {
                from_events(body, request).unwrap_or_default().into()
            }
            Self::Json | Self::JsonRpc => body.into(),
        }
    }
}

/// The message that answers the request. Notifications and the server's own requests may come before it.
fn from_events(body: &[u8], request: &Request<'_>) -> Option<Vec<u8>> {
    let wanted = request.json.as_ref()?.root().member("id")?.text();
    let mut data = Vec::new();
    for line in body.split_inclusive(|&byte| byte == b'\n') {
        if let Some(part) = line.strip_prefix(b"data:") {
            data.extend_from_slice(part);
        } else if line.trim_ascii().is_empty() {
            let message = Document::parse(&data);
            let root = message.as_ref().map(Document::root);
            if root.is_some_and(|root| {
                root.member("method").is_none() && root.member("id").is_some_and(|id| id.text() == wanted)
            }) {
                return Some(data);
            }
            data.clear();
        }
    }
    None
}
