//! Servers' checks of credentials, written from the published protocols and sharing no code with the proxy.

use std::sync::LazyLock;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use aws_lc_rs::{digest, hmac, rsa};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Answer, Call};

/// Both need escaping in a form.
pub(crate) const CLIENT_ID: &str = "shop:client";
pub(crate) const CLIENT_SECRET: &str = "Kd93+hs/Qw7 x%Lp02Vb";

pub(crate) const APP_TOKENS: &str = "/app/installations/67/access_tokens";

static APP_KEY: LazyLock<rsa::KeyPair> = LazyLock::new(|| rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap());

/// The token that an issuer gives in answer to its call number `index`.
pub(crate) fn minted(index: usize) -> String {
    format!("mint_{index}_Hc7Tq2Wm9Zr4Ls")
}

/// An `oauth2` credential, in TOML. Its secret is the variable `CLIENT_SECRET`.
pub(crate) fn oauth2(issuer: &str, more: &str) -> String {
    format!(
        "{{ kind = 'oauth2', token_url = '{issuer}/token', client_id = '{CLIENT_ID}', secret.env = 'CLIENT_SECRET'{more} }}"
    )
}

/// A token endpoint for client credentials (RFC 6749, sections 2.3.1 and 4.4), whose tokens live `seconds`.
pub(crate) fn oauth2_token(call: &Call, seconds: u64) -> Answer {
    let field =
        |form: &[u8], name| form_urlencoded::parse(form).find(|pair| pair.0 == name).map(|pair| pair.1.into_owned());
    let is_grant = call.method == "POST"
        && call.header("content-type") == ["application/x-www-form-urlencoded"]
        && field(&call.body, "grant_type").as_deref() == Some("client_credentials");
    let login = match call.header("authorization")[..] {
        [] => call.body.to_vec(),
        [basic] if field(&call.body, "client_secret").is_none() => {
            let login = String::from_utf8(BASE64_STANDARD.decode(basic.strip_prefix("Basic ").unwrap()).unwrap());
            format!("client_id={}", login.unwrap().replacen(':', "&client_secret=", 1)).into()
        }
        _ => Vec::new(),
    };
    let client = [field(&login, "client_id"), field(&login, "client_secret")].map(Option::unwrap_or_default);
    match (is_grant, client == [CLIENT_ID, CLIENT_SECRET]) {
        (false, _) => Answer::json(json!({"error": "invalid_request"})).status(400),
        (_, false) => Answer::json(json!({"error": "invalid_client", "error_description": client[1]})).status(401),
        _ => Answer::json(json!({"access_token": minted(call.index), "token_type": "Bearer", "expires_in": seconds})),
    }
}

/// A `github_app` credential, in TOML. Its secret is the variable `APP_KEY`.
pub(crate) const GITHUB_APP: &str =
    "{ kind = 'github_app', app_id = 45, installation_id = 67, secret.env = 'APP_KEY' }";

/// The app's key in PKCS #1, as GitHub hands it out, and in PKCS #8.
pub(crate) fn app_keys() -> [String; 2] {
    /// What PKCS #8 puts before a key of this size.
    const WRAPPER: usize = 26;
    let der = APP_KEY.as_der().unwrap();
    [("RSA PRIVATE KEY", &der.as_ref()[WRAPPER..]), ("PRIVATE KEY", der.as_ref())].map(|(label, der)| {
        let lines: String = der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
    })
}

/// Takes a JWT of app 45 that is signed with RS256, already issued, and good for ten more minutes at most.
pub(crate) fn app_token(call: &Call, seconds: i64) -> Answer {
    let now = jiff::Timestamp::now().as_second();
    let verify = || {
        let (signed, signature) = call.header("authorization").pop()?.strip_prefix("Bearer ")?.rsplit_once('.')?;
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, APP_KEY.public_key().as_ref());
        key.verify(signed.as_bytes(), &BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
        let read = |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let (head, claims) = signed.split_once('.').and_then(|(head, claims)| read(head).zip(read(claims)))?;
        let timely = claims["iat"].as_i64()? <= now && (now + 1..=now + 600).contains(&claims["exp"].as_i64()?);
        Some(timely && head["alg"] == "RS256" && claims["iss"] == 45)
    };
    if call.method != "POST" || call.header("user-agent").is_empty() || verify() != Some(true) {
        return Answer::empty(401);
    }
    let expiry = jiff::Timestamp::from_second(now + seconds).unwrap().to_string();
    Answer::json(json!({"token": minted(call.index), "expires_at": expiry})).status(201)
}

/// An `aws_sigv4` credential, in TOML. Its secrets are the variables `SHOP_KEY` and `SESSION`.
pub(crate) fn aws(service: &str) -> String {
    format!(
        "{{ kind = 'aws_sigv4', access_key_id = 'AKIDSHOP', secret.env = 'SHOP_KEY', session_token.env = 'SESSION', \
         region = 'eu-west-1', service = '{service}' }}"
    )
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

/// Checks a call's Signature Version 4, given the canonical forms of its path and query.
#[track_caller]
pub(crate) fn assert_signed(call: &Call, secret: &str, service: &str, path: &str, query: &str) {
    let (authorization, time) = (call.header("authorization").concat(), call.header("x-amz-date").concat());
    let names = authorization.split_once("SignedHeaders=").unwrap().1.split(',').next().unwrap();
    for name in
        call.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-") || *name == "host")
    {
        assert!(names.split(';').any(|signed| signed == name), "{name} is not signed");
    }
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", call.header(name).join(","))).collect();
    let payload = call.header("x-amz-content-sha256").pop().map_or_else(|| sha256(&call.body), str::to_owned);
    let request = [&call.method, path, query, &headers, names, &payload].join("\n");
    let scope = format!("{}/eu-west-1/{service}/aws4_request", &time[..8]);
    let text = ["AWS4-HMAC-SHA256", &time, &scope, &sha256(request.as_bytes())].join("\n");
    let signature = scope.split('/').chain([&*text]).fold(format!("AWS4{secret}").into_bytes(), |key, part| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), part.as_bytes()).as_ref().to_vec()
    });
    let expected = format!("Credential=AKIDSHOP/{scope}, SignedHeaders={names}, Signature={}", hex(&signature));
    assert_eq!(authorization, format!("AWS4-HMAC-SHA256 {expected}"));
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
