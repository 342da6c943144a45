//! Tells a person that a write waits for approval.

use bytes::Bytes;
use http::Request;
use http::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use serde_json::json;

use super::body::Upload;
use super::call::Known;
use super::upstream;
use crate::traversal::{ApprovalId, Write};

/// Nothing waits for the answer, and the body of the write is not sent.
pub(super) fn announce(known: &Known, write: &Write) {
    let id = ApprovalId(known.id.0);
    tracing::info!(run = &*known.run.name, upstream = &*write.upstream, "a write waits for `pagewarden approve {id}`");
    let Some(url) = known.proxy.keyring.webhook() else { return };
    // Chat tools render `text`, so it holds nothing that the agent wrote.
    let text = format!(
        "Run {} waits for approval of a write to {}. See it with: pagewarden approve {id}",
        known.run.name, write.upstream
    );
    let message = json!({
        "text": text, "approval": id, "agent": known.agent().name, "run": known.run.name,
        "upstream": write.upstream, "method": write.scope.method, "path": write.scope.path,
    });
    let proxy = known.proxy.clone();
    tokio::spawn(async move {
        let request = Request::post(url.expose_secret())
            .header(CONTENT_TYPE, "application/json")
            .body(Upload::Whole(Bytes::from(message.to_string())));
        let (Ok(request), Some((clients, way))) =
            (request, proxy.clients.last().zip(proxy.policy.approvals.way.as_ref()))
        else {
            return tracing::error!("the approval webhook is not a URL");
        };
        match upstream::once(clients, request, way.timeouts).await {
            Ok(response) if response.status().is_success() => {}
            Ok(response) => tracing::error!("the approval webhook answered {}", response.status()),
            Err(fault) => tracing::error!("the approval webhook failed: {fault}"),
        }
    });
}
