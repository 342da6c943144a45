//! Which requests are the same query, and which rule they fall under.

use crate::rig::*;

#[test]
fn no_spelling_of_a_query_escapes_its_budget() {
    let rig = Setup::new(numbered(ENDLESS)).list(BY_PAGE).rule("budget.pages = 2").start();
    let first = rig.orders("city=San%20Jos%C3%A9&paid=1");
    rig.orders("city=San%20Jos%C3%A9&paid=1&page=2");
    for target in [
        "/shop/orders?page=3&paid=1&city=San+Jos%c3%a9",
        "/shop/orders?%63ity=San%20Jos%C3%A9&paid=%31&p%61ge=%33",
        "/shop/orders?city=San+Jos%C3%A9&&paid=1&page=03&",
        "/shop/orders/?city=San+Jos%C3%A9&paid=1&page=3",
        "/shop//orders?city=San+Jos%C3%A9&paid=1&page=3",
        "/shop/Orders?city=San+Jos%C3%A9&paid=1&page=3",
        "/shop/%6Frders?city=San+Jos%C3%A9&paid=1&page=3",
        "/shop/orders?city=San+Jos%C3%A9&paid=1&page=3&limit=5",
    ] {
        let reply = rig.get(target);
        assert_eq!(reply.assert_refused(403, "page_budget").stamp("traversal"), first.stamp("traversal"), "{target}");
    }
    assert_eq!(rig.api.count(), 2);
}

#[test]
fn a_cursor_with_other_filters_is_refused_and_its_walk_can_go_on() {
    let rig = Setup::new(cursor_pages(2)).start();
    rig.orders("paid=1&limit=3");
    for filters in ["paid=0", "paid=1&city=Oslo", "limit=3"] {
        rig.orders(&format!("{filters}&cursor=to-2")).assert_refused(403, "query_changed");
    }
    rig.orders("cursor=to-2&limit=9&paid=1").assert_verdict(COMPLETE);
    assert_eq!(rig.api.count(), 2);
}

#[test]
fn filters_in_a_path_form_or_body_belong_to_the_query() {
    type Ask = fn(&Rig, &str, &str) -> Request;
    let asks: [(&str, Ask); 3] = [
        ("GET /{city}/orders", |rig, city, query| rig.request("GET", &format!("/shop/{city}/orders?{query}"))),
        ("POST /orders", |rig, city, query| rig.request("POST", &orders(query)).form(&format!("city={city}"))),
        ("POST /orders", |rig, city, query| rig.request("POST", &orders(query)).json(json!({"city": city}))),
    ];
    for (route, ask) in asks {
        let rig = Setup::new(cursor_pages(2)).rule(&format!("route = '{route}'")).start();
        let steps = [("oslo", ""), ("rome", "cursor=to-2"), ("oslo", "cursor=to-2")];
        let replies = steps.map(|(city, query)| ask(&rig, city, query).send());
        assert_eq!(story(&replies), "more_available, refused query_changed, end_reached");
    }
}

#[test]
fn one_cursor_text_issued_for_two_queries_is_two_positions() {
    let rig = Setup::new(cursor_pages(2)).start();
    let [paid, unpaid] = ["paid=1", "paid=0"].map(|filter| rig.orders(filter).stamp("traversal"));
    assert_ne!(paid, unpaid);
    assert_eq!(rig.orders("paid=1&cursor=to-2").assert_verdict(COMPLETE).stamp("traversal"), paid);
    assert_eq!(rig.orders("paid=0&cursor=to-2").assert_verdict(COMPLETE).stamp("traversal"), unpaid);
}

#[test]
fn a_header_is_a_filter_only_if_it_is_in_scope() {
    for (rule, reason) in [("", "end_reached"), ("scope = ['header:X-Account']", "query_changed")] {
        let rig = Setup::new(cursor_pages(2)).rule(rule).start();
        let ask = |query, account| rig.request("GET", &orders(query)).header("x-account", account).send();
        ask("", "north");
        assert_eq!(ask("cursor=to-2", "south").stamp("reason"), reason);
    }
}

#[test]
fn an_ignored_field_may_change_on_the_way_and_still_reaches_the_api() {
    let rig = Setup::new(cursor_pages(2)).rule("ignore = ['query:nonce']").start();
    rig.orders("nonce=1");
    rig.orders("nonce=2&cursor=to-2").assert_verdict(COMPLETE);
    assert_eq!(rig.api.last().number("nonce"), Some(2));
}

#[test]
fn a_rule_with_when_takes_only_the_operation_that_it_names() {
    let rule = "route = 'POST /rpc'\nwhen = { at = 'body:/op', is = 'list' }";
    let rig = Setup::new(cursor_pages(1)).rule(rule).start();
    rig.request("POST", "/shop/rpc").json(json!({"op": "list"})).send().assert_verdict(COMPLETE);
    for body in [r#"{"op": "purge"}"#, "{}", "op"] {
        rig.request("POST", "/shop/rpc").body(body).send().assert_refused(403, "write_refused");
    }
    assert!(rig.request("POST", "/shop/rpc").body(r#"{"op": "list", "op": "purge"}"#).send().is_refusal());
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn the_first_rule_that_fits_decides() {
    let rig = Setup::new(cursor_pages(ENDLESS))
        .rule("budget.pages = 3")
        .another_list(BY_CURSOR)
        .rule("route = 'GET /{*rest}'\nbudget.pages = 7")
        .start();
    assert_eq!([ORDERS, "/shop/a/b"].map(|path| rig.get(path).count("remaining", "pages")), [2, 6]);
}

#[test]
fn upstreams_share_no_cursors_and_no_credentials() {
    let depot = Api::new(cursor_pages(2));
    let policy = format!("[upstreams.depot]\nurl = '{}'\n[[upstreams.depot.lists]]{BY_CURSOR}", depot.url());
    let rig = Setup::new(cursor_pages(2)).policy(&policy).start();
    rig.orders("");
    rig.get("/depot/orders?cursor=to-2").assert_refused(403, "unknown_cursor");
    rig.get("/depot/orders").assert_verdict(MORE);
    assert_eq!((depot.count(), depot.last().header("authorization").len()), (1, 0));
}

#[test]
fn a_cursor_that_needs_no_filters_continues_only_its_own_kind_of_record() {
    let rig = Setup::new(cursor_pages(2)).rule("route = 'GET /{kind}'\ncontinues = 'GET /{kind}'").start();
    rig.orders("paid=1");
    rig.get("/shop/customers?cursor=to-2").assert_refused(403, "query_changed");
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
}

#[test]
fn a_size_that_is_no_number_does_not_free_a_tentative_list_from_its_budget() {
    let rig = Setup::new(cursor_pages(ENDLESS)).rule("tentative = true\nbudget.pages = 2").start();
    let replies = rig.walk("limit=all");
    assert_eq!(story(&replies), "more_available, page_budget, refused page_budget");
}

#[test]
fn json_that_is_sent_as_a_form_is_read_as_json() {
    let rule = "route = 'POST /orders'\ncursor = ['form:cursor', 'body:/cursor']";
    let rig = Setup::new(in_turn([page([1], "b"), last_page([2])])).rule(rule).start();
    let form = "application/x-www-form-urlencoded";
    let post = |body| rig.request("POST", ORDERS).header("content-type", form).body(body).send();
    post(r#"{"paid": 1}"#).assert_verdict(MORE);
    post(r#"{"paid": 1, "cursor": "b"}"#).assert_verdict(COMPLETE);
}

#[test]
fn a_walk_may_go_on_with_a_post_that_stands_for_a_get() {
    let rig = Setup::new(cursor_pages(2)).upstream("reads = ['POST /orders']").start();
    rig.orders("");
    let next = rig.request("POST", &orders("cursor=to-2")).header("x-http-method-override", "GET").send();
    next.assert_verdict(COMPLETE);
}

#[test]
fn a_multipart_body_may_hide_a_position_or_another_method() {
    let rig = Setup::new(in_turn([last_page([9])])).rule("route = 'POST /orders'").start();
    let post = |name: &str| {
        let body = format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\nDELETE\r\n--b--\r\n");
        rig.request("POST", ORDERS).header("content-type", "multipart/form-data; boundary=b").body(body).send()
    };
    assert_eq!(post("cursor").stamp("reason"), "rule_mismatch");
    post("_method").assert_refused(403, "write_refused");
}
