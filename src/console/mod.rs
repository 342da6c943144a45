//! The admin listener: the operator's way to a running proxy, apart from the agents' and under its own token.
//!
//! It takes one request, `POST /v1/control`, whose body is a JSON [`Message`].

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;

use crate::credential::new_token;
use crate::files;
use crate::policy::Listen;
use crate::proxy::{Order, Proxy, Server};

pub(crate) const PATH: &str = "/v1/control";

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Message {
    /// Who gives the order, for the journal.
    pub(crate) by: String,
    pub(crate) order: Order,
}

/// How commands find the proxy that serves a `state_dir`. The file lasts as long as that proxy.
#[derive(Deserialize, Serialize)]
pub(crate) struct Contact {
    pub(crate) admin: String,
    pub(crate) token: String,
    /// Where agents call, if that is a TCP address.
    pub(crate) proxy: Option<String>,
    /// It ends with the last command that needs it.
    pub(crate) while_needed: bool,
}

impl Contact {
    pub(crate) fn path(state_dir: &Path) -> PathBuf {
        state_dir.join("admin.json")
    }
}

/// Serves until it is dropped.
pub(crate) struct Admin {
    contact: PathBuf,
    task: tokio::task::JoinHandle<()>,
}

impl Admin {
    pub(crate) async fn start(server: &Server, while_needed: bool) -> io::Result<Self> {
        let proxy = Arc::clone(&server.proxy);
        let listener = TcpListener::bind(proxy.policy.admin.listen).await?;
        let tcp = server
            .addresses()
            .into_iter()
            .filter(|listen| !matches!(listen, Listen::Unix(_)))
            .min_by_key(|listen| matches!(listen, Listen::Tls(_)));
        let contact = Contact {
            admin: Listen::Plain(listener.local_addr()?).origin(),
            token: new_token(),
            proxy: tcp.map(Listen::origin),
            while_needed,
        };
        let path = Contact::path(&proxy.policy.state_dir);
        files::replace(&path, json!(contact).to_string().as_bytes())?;
        tracing::info!("operator's commands go to {}", contact.admin);

        let token: Arc<str> = contact.token.into();
        let task = tokio::spawn(async move {
            loop {
                let Ok((socket, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let (proxy, token) = (Arc::clone(&proxy), Arc::clone(&token));
                let service = service_fn(move |request| answer(Arc::clone(&proxy), Arc::clone(&token), request));
                tokio::spawn(
                    http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(socket), service),
                );
            }
        });
        Ok(Self { contact: path, task })
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        self.task.abort();
        let _ = std::fs::remove_file(&self.contact);
    }
}

async fn answer(
    proxy: Arc<Proxy>,
    token: Arc<str>,
    request: Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let (status, body) = match obey(&proxy, &token, request).await {
        Ok(overview) => (StatusCode::OK, overview),
        Err((status, error)) => (status, json!({"error": error})),
    };
    let mut response = Response::new(format!("{body}\n"));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn obey(
    proxy: &Proxy,
    own_token: &str,
    request: Request<Incoming>,
) -> Result<serde_json::Value, (StatusCode, String)> {
    let sent = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "))
        .unwrap_or_default();
    let is = |token: &str| aws_lc_rs::constant_time::verify_slices_are_equal(sent, token.as_bytes()).is_ok();
    if !is(own_token) && !proxy.admin_token().is_some_and(|token| is(token.expose_secret())) {
        return Err((
            StatusCode::UNAUTHORIZED,
            "the admin token is missing or wrong; it is the policy's `[admin] token`".into(),
        ));
    }
    if request.method() != Method::POST || request.uri().path() != PATH {
        return Err((StatusCode::NOT_FOUND, format!("this listener takes only POST {PATH}")));
    }
    let body = Limited::new(request.into_body(), 16 << 10).collect().await.map(|body| body.to_bytes());
    let message = body.ok().and_then(|body| serde_json::from_slice::<Message>(&body).ok());
    let Message { by, order } =
        message.ok_or((StatusCode::BAD_REQUEST, "this is not an order; use the same version as the proxy".into()))?;
    proxy
        .obey(order, &by)
        .map(|overview| json!(overview))
        .map_err(|refused| (StatusCode::UNPROCESSABLE_ENTITY, refused.to_string()))
}
