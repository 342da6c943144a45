//! Who may call, what they may call, and whose credential the API sees.

use base64::prelude::*;

use crate::rig::*;

const KEY_IN_FILE: &str = "credential = { kind = 'bearer', secret = { file = 'keys/shop' } }";

#[test]
fn the_token_is_taken_from_wherever_a_client_puts_it_and_goes_no_further() {
    let rig = Setup::new(cursor_pages(1)).start();
    let basic = |login: String| format!("Basic {}", BASE64_STANDARD.encode(login));
    for (name, value) in [
        ("authorization", format!("Bearer {ADA}")),
        ("authorization", format!("bearer {ADA}")),
        ("authorization", format!("token {ADA}")),
        ("authorization", basic(format!("someone:{ADA}"))),
        ("authorization", basic(format!("{ADA}:"))),
        ("proxy-authorization", basic(format!("ada:{ADA}"))),
        ("pagewarden-token", ADA.to_owned()),
    ] {
        rig.request("GET", ORDERS).without("authorization").header(name, &value).send().assert_verdict(COMPLETE);
        let call = rig.api.last();
        assert_eq!(call.header("authorization"), [format!("Bearer {SECRET}")]);
        assert_omits(&format!("{call:?}"), &[ADA, &value]);
    }
}

#[test]
fn a_credential_of_the_agents_choosing_does_not_travel_beside_the_real_one() {
    let rig = Setup::new(cursor_pages(1)).start();
    rig.request("GET", ORDERS).token("mine").also("authorization", "Bearer too").header("pagewarden-token", ADA).send();
    assert_eq!(rig.api.last().header("authorization"), [format!("Bearer {SECRET}")]);
}

#[test]
fn copies_of_the_token_elsewhere_in_a_request_are_dropped() {
    let rig = Setup::new(cursor_pages(1)).start();
    rig.request("GET", &orders(&format!("a=1&api_key={ADA}&b=2")))
        .header("x-api-key", ADA)
        .also("cookie", &format!("key={ADA}"))
        .also("cookie", "lang=en")
        .send();
    assert_eq!(rig.api.targets(), ["/orders?a=1&b=2"]);
    assert_eq!(rig.api.last().header("cookie"), ["lang=en"]);
    assert_omits(&format!("{:?}", rig.api.last()), &[ADA]);
}

#[test]
fn without_a_valid_token_nothing_is_forwarded_or_revealed() {
    let rig = Setup::new(cursor_pages(1)).start();
    for target in [ORDERS, "/nowhere/orders", "/_pagewarden/report"] {
        let request = || rig.request("GET", target);
        let near_misses =
            ["", &ADA[1..], &format!("{ADA}0"), &ADA.to_uppercase(), SECRET].map(|token| request().token(token));
        for request in near_misses.into_iter().chain([request().without("authorization")]) {
            assert_eq!(request.send().assert_refused(401, "unknown_agent").stamp("run-remaining"), "");
        }
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn writes_are_refused_unless_the_policy_allows_them() {
    let rig = Setup::new(|_| Answer::empty(204)).upstream("reads = ['POST /quote']").start();
    for method in ["POST", "PUT", "PATCH", "DELETE", "PURGE"] {
        rig.request(method, ORDERS).send().assert_refused(403, "write_refused");
    }
    for name in ["x-http-method-override", "x-http-method", "x-method-override"] {
        for (method, target) in [("GET", "/shop/orders/1"), ("GET", ORDERS), ("POST", "/shop/quote")] {
            rig.request(method, target).header(name, "DELETE").send().assert_refused(403, "write_refused");
        }
    }
    rig.get("/shop/orders/1?_method=delete").assert_refused(403, "write_refused");
    rig.request("POST", ORDERS).header("x-http-method-override", "GET").send().assert_refused(403, "write_refused");
    assert_eq!(rig.api.count(), 0);

    for method in ["GET", "HEAD", "OPTIONS", "POST"] {
        rig.request(method, "/shop/quote").send().assert_relayed(204);
        assert_eq!(rig.api.last().method, method);
    }
}

#[test]
fn an_agents_writes_beats_the_upstreams() {
    for (upstream, agent, statuses) in [("deny", "allow", [204, 403]), ("allow", "deny", [403, 204])] {
        let policy = format!("upstreams.shop.writes = '{upstream}'\nagents.ada.writes = '{agent}'");
        let rig = Setup::new(|_| Answer::empty(204)).policy(&policy).start();
        assert_eq!(
            [ADA, BOB].map(|token| rig.request("DELETE", "/shop/orders/1").token(token).send().status),
            statuses
        );
        assert_eq!(rig.api.count(), 1);
    }
}

#[test]
fn a_secret_behind_a_swapped_symlink_is_picked_up_in_mid_walk() {
    let (home, api) = Setup::new(cursor_pages(2)).upstream(KEY_IN_FILE).prepare();
    home.write("monday/shop", "monday-key\r\n");
    home.write("tuesday/shop", "tuesday-key\n");
    std::os::unix::fs::symlink("monday", home.path("keys")).unwrap();
    let rig = Rig::start(home, api);
    rig.orders("");
    assert_eq!(rig.api.last().header("authorization"), ["Bearer monday-key"]);

    std::os::unix::fs::symlink("tuesday", rig.home.path("next")).unwrap();
    std::fs::rename(rig.home.path("next"), rig.home.path("keys")).unwrap();
    eventually("the new key", || {
        rig.get("/shop/status");
        (rig.api.last().header("authorization") == ["Bearer tuesday-key"]).then_some(())
    });
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
    assert_omits(&rig.proxy.stderr(), &["monday-key", "tuesday-key"]);
}

#[test]
fn while_a_secret_is_missing_calls_get_503_and_the_walk_survives() {
    let rig =
        Setup::new(cursor_pages(2)).upstream("guess = false").upstream(KEY_IN_FILE).file("keys/shop", SECRET).start();
    rig.orders("");
    rig.home.write("keys/shop", "");
    eventually("a refusal", || rig.get("/shop/status").is_refusal().then_some(()));
    let before = rig.api.count();
    for _ in 0..4 {
        assert_eq!(rig.orders("cursor=to-2").assert_refused(503, "unavailable").stamp("next"), "retry");
    }
    assert_eq!(rig.api.count(), before);
    rig.home.write("keys/shop", SECRET);
    eventually("the key", || Some(rig.orders("cursor=to-2")).filter(|reply| reply.status != 503))
        .assert_verdict(COMPLETE);
}

#[test]
fn a_replaced_token_stops_working() {
    let rig = Setup::new(|_| Answer::empty(204))
        .policy("agents.cy.token.file = 'cy.token'")
        .file("cy.token", "cy-before\n")
        .start();
    let call = |token| rig.request("GET", "/shop/status").token(token).send();
    call("cy-before").assert_relayed(204);
    rig.home.write("cy.token", "cy-after\n");
    eventually("the new token", || (call("cy-after").status == 204).then_some(()));
    call("cy-before").assert_refused(401, "unknown_agent");
}
