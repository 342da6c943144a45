//! Upstreams that are reached through another proxy.

use std::thread;

use crate::rig::*;

/// `corp:Pw7rT2xk`, as a header.
const LOGIN: &str = "Basic Y29ycDpQdzdyVDJ4aw==";

fn through(setup: Setup, proxy: &str) -> Setup {
    setup
        .env("PASSWORD", "Pw7rT2xk")
        .policy(&format!("outbound = {{ proxy = '{proxy}', username = 'corp', password.env = 'PASSWORD' }}"))
}

/// Makes a call to a TLS shop, while the test plays the outbound proxy and answers CONNECT with `status`.
fn tunnelled(status: u16, trusted: bool) -> (Rig, Reply) {
    let (authority, corporate) = (Authority::new(), ManualApi::new());
    let setup = through(Setup::behind(Api::tls(&authority, "h2", cursor_pages(1))), &corporate.url("http"));
    let rig =
        setup.file("ca.pem", &authority.pem()).policy(if trusted { "outbound.ca = 'ca.pem'" } else { "" }).start();
    let reply = thread::scope(|scope| {
        let reply = scope.spawn(|| rig.orders(""));
        let (mut wire, address) = (corporate.accept(), rig.api.url().trim_start_matches("https://"));
        let head = wire.head();
        assert_mentions(&head, &[&format!("connect {address} "), &LOGIN.to_lowercase()]);
        assert_omits(&head, &[&SECRET.to_lowercase()]);
        wire.send(&format!("HTTP/1.1 {status} Whatever\r\n\r\n"));
        if status == 200 {
            wire.splice(address);
        }
        reply.join().unwrap()
    });
    (rig, reply)
}

#[test]
fn a_plain_call_and_its_token_request_go_to_the_outbound_proxy_with_its_login() {
    let corporate = Api::new(|call| match (call.header("proxy-authorization") == [LOGIN], call.uri.path()) {
        (false, _) => Answer::empty(407),
        (_, "/token") => oauth2_token(call, 3600),
        _ => Answer::empty(200),
    });
    let shop = ManualApi::new();
    let url = shop.url("http");
    let setup =
        Setup::at(&url).env("CLIENT_SECRET", CLIENT_SECRET).upstream(&format!("credential = {}", oauth2(&url, "")));
    through(setup, corporate.url()).start().get("/shop/me").assert_relayed(200);
    let targets: Vec<_> = corporate.calls().iter().map(|call| call.uri.to_string()).collect();
    assert_eq!(targets, [format!("{url}/token"), format!("{url}/me")]);
    shop.assert_untouched();
}

#[test]
fn a_tls_call_is_tunnelled_and_the_api_never_sees_the_login() {
    let (rig, reply) = tunnelled(200, true);
    reply.assert_verdict(COMPLETE);
    assert_eq!(rig.api.last().header("authorization"), [format!("Bearer {SECRET}")]);
    assert!(rig.api.last().header("proxy-authorization").is_empty());
}

#[test]
fn a_407_says_that_the_outbound_login_was_refused() {
    let corporate = Api::new(|_| Answer::empty(407));
    let plain = through(Setup::new(cursor_pages(1)), corporate.url()).start().orders("");
    for reply in [plain, tunnelled(407, true).1] {
        assert_mentions(&reply.assert_refused(502, "upstream_error").text(), &["407", "[outbound]"]);
    }
}

#[test]
fn a_tls_failure_behind_the_outbound_proxy_says_so() {
    let (rig, reply) = tunnelled(200, false);
    assert_mentions(&reply.assert_refused(502, "upstream_error").text(), &["TLS failed", "`ca`"]);
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn an_outbound_proxy_that_speaks_tls_needs_its_ca() {
    let authority = Authority::new();
    let corporate = Api::tls(&authority, "http/1.1", |_| Answer::empty(200));
    let setup = || through(Setup::new(cursor_pages(1)), corporate.url()).file("ca.pem", &authority.pem());
    assert_mentions(&setup().start().get("/shop/me").text(), &["TLS failed", "at the outbound proxy"]);
    setup().policy("outbound.ca = 'ca.pem'").start().get("/shop/me").assert_relayed(200);
    assert_eq!(corporate.count(), 1);
}

#[test]
fn a_direct_upstream_goes_round_the_outbound_proxy() {
    let corporate = ManualApi::new();
    let rig = through(Setup::new(cursor_pages(1)), &corporate.url("http")).upstream("direct = true").start();
    rig.orders("").assert_verdict(COMPLETE);
    assert!(rig.api.last().header("proxy-authorization").is_empty());
    corporate.assert_untouched();
}
