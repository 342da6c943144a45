//! Requests and responses cross the proxy unchanged, and go to the configured origin only.

use crate::rig::*;

#[test]
fn path_and_query_arrive_byte_for_byte() {
    let rig = Setup::new(cursor_pages(1)).start();
    let targets = [
        "/files/a%2Fb%2fc/%E2%82%AC;v=2",
        "/files//x/?tag=b&tag=a&verbose&ids=3;4&q=+%20%2B&=&",
        "/files?filter[a]={b}|c&bad=%zz",
        "/Orders/?z=1&%61=2&flag",
        "/files?",
        "/",
    ];
    for target in targets {
        rig.get(&format!("/shop{target}")).assert_relayed(200);
    }
    assert_eq!(rig.api.targets(), targets);
}

#[test]
fn bodies_arrive_byte_for_byte() {
    let odd = "{\"orders\" :[ {\"id\":1.50,\"n\":1e400,\"s\":\"\\u00fc\\/ü\"} ]\t}\r\n";
    let rig = Setup::new(move |_| Answer::bytes(odd)).rule("route = 'POST /orders'").allow_writes().start();
    for target in [ORDERS, "/shop/notes"] {
        assert_eq!(rig.request("POST", target).body(odd).send().assert_relayed(200).body, odd);
        assert_eq!(rig.api.last().body, odd);
    }
}

#[test]
fn the_upstreams_base_path_comes_first() {
    let rig = Setup::new(cursor_pages(1)).base_path("/api/v2/").start();
    rig.orders("a=1").assert_verdict(COMPLETE);
    rig.get("/shop?a=1");
    assert_eq!(rig.api.targets(), ["/api/v2/orders?a=1", "/api/v2?a=1"]);
}

#[test]
fn only_hop_by_hop_headers_and_the_proxys_own_are_dropped() {
    let passing = [("shop-version", "2031-04"), ("x-ratelimit-remaining", "17"), ("cache-control", "no-store")];
    let dropped = [("x-private", "1"), ("keep-alive", "timeout=9"), ("pagewarden-extra", "1")];
    let all = || passing.into_iter().chain(dropped).chain([("connection", "X-Private")]);
    let answer = all().fold(last_page([1]), |answer, (name, value)| answer.header(name, value));
    let rig = Setup::new(in_turn([answer.header("set-cookie", "a=1").header("set-cookie", "b=2")])).start();
    for target in [ORDERS, "/shop/status"] {
        let reply = all().fold(rig.request("GET", target), |request, (name, value)| request.header(name, value)).send();
        let call = rig.api.last();
        for (name, value) in passing.into_iter().chain(dropped.map(|(name, _)| (name, ""))) {
            assert_eq!([reply.header(name), call.header(name).concat()], [value, value], "{name}");
        }
        assert_eq!(reply.head.headers.get_all("set-cookie").iter().count(), 2);
    }
}

#[test]
fn the_api_cannot_forge_a_verdict() {
    let forged = [("completion", "complete"), ("view", "confirmed"), ("refused", "?1"), ("reason", "end_reached")];
    let answer =
        forged.iter().fold(page([1], "b"), |page, (name, value)| page.header(&format!("Pagewarden-{name}"), value));
    let rig = Setup::new(in_turn([answer])).upstream("guess = false").start();
    assert_eq!(rig.orders("").assert_verdict(MORE).stamp("view"), "");
    let other = rig.get("/shop/status");
    assert_eq!(forged.map(|(name, _)| other.stamp(name)), [""; 4]);
}

#[test]
fn the_agents_host_header_does_not_choose_the_destination() {
    let bystander = Api::new(cursor_pages(1));
    let rig = Setup::new(cursor_pages(1)).start();
    let host = bystander.url().trim_start_matches("http://");
    rig.request("GET", ORDERS).header("host", host).send().assert_verdict(COMPLETE);
    rig.get(&format!("/shop//{host}/orders")).assert_relayed(200);
    for call in rig.api.calls() {
        assert_eq!(format!("http://{}", call.header("host").concat()), rig.api.url());
    }
    rig.get(&format!("{}/shop/orders", bystander.url())).assert_refused(404, "unknown_upstream");
    rig.wire().request(&format!("CONNECT {host}"), &[]).expect_status(404);
    assert_eq!((rig.api.count(), bystander.count()), (2, 0));
}

#[test]
fn a_path_that_names_no_upstream_is_not_found() {
    let rig = Setup::new(cursor_pages(1)).start();
    for target in ["/", "/orders", "/shopping/orders", "/sho"] {
        rig.get(target).assert_refused(404, "unknown_upstream");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn dot_segments_are_refused_in_any_spelling() {
    let rig = Setup::new(cursor_pages(1)).base_path("/v2").start();
    for path in ["../admin", "./orders", "x/%2E%2e/orders", "x/.%2e", "x%2F..%2Forders"] {
        rig.get(&format!("/shop/{path}")).assert_refused(400, "bad_request");
    }
    rig.get("/shop/a..b/.well-known?path=../x").assert_relayed(200);
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn a_redirect_to_another_origin_is_relayed_and_not_followed() {
    let storage = Api::new(|_| Answer::empty(200));
    let location = format!("{}/bucket/7?sig=a%2Fb", storage.url());
    let rig = Setup::new(in_turn([Answer::empty(307).header("location", &location)])).allow_writes().start();
    for request in [rig.request("PUT", "/shop/files/7").body("content"), rig.request("GET", ORDERS)] {
        assert_eq!(request.send().assert_relayed(307).header("location"), location);
    }
    assert_eq!((rig.api.count(), storage.count()), (2, 0));
}
