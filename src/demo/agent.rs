//! A careless agent: it follows every cursor, retries at once, and heeds no verdict.

use std::error::Error;
use std::time::Duration;

use http::header::{AUTHORIZATION, RETRY_AFTER};
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use serde::Serialize;
use serde_json::Value;

pub(super) struct Agent {
    client: Client<HttpConnector, String>,
    proxy: String,
    token: String,
}

/// One request, and what came back.
#[derive(Serialize)]
pub(super) struct Step {
    pub(super) page: u32,
    pub(super) status: u16,
    pub(super) records: Option<usize>,
    /// The proxy's message, if it answered in place of the API.
    pub(super) refusal: Option<String>,
    pub(super) traversal: String,
    pub(super) completion: String,
    pub(super) reason: String,
    pub(super) next: String,
}

impl Agent {
    pub(super) fn new(proxy: String, token: String) -> Self {
        Self { client: Client::builder(TokioExecutor::new()).build_http(), proxy, token }
    }

    pub(super) async fn get(&self, target: &str) -> Result<Response<String>, Box<dyn Error>> {
        let request =
            Request::get(format!("{}{target}", self.proxy)).header(AUTHORIZATION, format!("Bearer {}", self.token));
        let (head, body) = self.client.request(request.body(String::new())?).await?.into_parts();
        Ok(Response::from_parts(head, String::from_utf8(body.collect().await?.to_bytes().into())?))
    }

    /// Goes on until the cursors run out or a call fails for good.
    pub(super) async fn walk(&self, list: &str) -> Result<Vec<Step>, Box<dyn Error>> {
        let (mut steps, mut page, mut cursor) = (Vec::new(), 1, String::new());
        loop {
            let response = self.get(&format!("/shop{list}?limit=50{cursor}")).await?;
            let body: Value = serde_json::from_str(response.body())?;
            let header =
                |name: &str| response.headers().get(name).and_then(|value| value.to_str().ok()).map(str::to_owned);
            let stamp = |name: &str| header(&format!("pagewarden-{name}")).unwrap_or_default();
            let refusal = body["message"].as_str().map(str::to_owned);
            let refused = refusal.is_some();
            steps.push(Step {
                page,
                status: response.status().as_u16(),
                records: body["data"].as_array().map(Vec::len),
                refusal,
                traversal: stamp("traversal"),
                completion: stamp("completion"),
                reason: stamp("reason"),
                next: stamp("next"),
            });
            match (response.status(), body["next_cursor"].as_str()) {
                (StatusCode::OK, Some(next)) => (page, cursor) = (page + 1, format!("&cursor={next}")),
                (StatusCode::TOO_MANY_REQUESTS, _) if refused => {
                    tokio::time::sleep(Duration::from_secs(header(RETRY_AFTER.as_str()).unwrap_or_default().parse()?))
                        .await;
                }
                (StatusCode::TOO_MANY_REQUESTS | StatusCode::GONE, _) => {}
                _ => return Ok(steps),
            }
        }
    }
}
