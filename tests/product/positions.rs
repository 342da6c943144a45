//! Where a request carries its position, and which positions a run may use.

use crate::rig::*;

#[test]
fn a_cursor_is_read_from_a_query_header_form_body_or_path() {
    type Ask = fn(&Rig, &str) -> Request;
    let carriers: [(&str, &str, Ask); 5] = [
        ("GET /orders", "query:from", |rig, cursor| rig.request("GET", &orders(&format!("from={cursor}")))),
        ("GET /orders", "header:X-From", |rig, cursor| rig.request("GET", ORDERS).header("x-from", cursor)),
        ("POST /orders", "form:from", |rig, cursor| rig.request("POST", ORDERS).form(&format!("q=1&from={cursor}"))),
        ("POST /orders", "body:/paging/from", |rig, cursor| {
            rig.request("POST", ORDERS).json(json!({"q": 1, "paging": {"from": cursor}}))
        }),
        ("GET /orders/{from}", "path:from", |rig, cursor| rig.request("GET", &format!("{ORDERS}/{cursor}"))),
    ];
    for (route, at, ask) in carriers {
        // A path has no way to leave its cursor out, so that walk cannot start at page one.
        let in_path = at.starts_with("path");
        let rule = format!("route = '{route}'\ncursor = '{at}'\nresume = {in_path}");
        let rig = Setup::new(in_turn([page([1], "b"), last_page([2])])).rule(&rule).start();
        let first = ask(&rig, if in_path { "a" } else { "" }).send();
        first.assert_verdict(MORE);
        if !in_path {
            ask(&rig, "invented").send().assert_refused(403, "unknown_cursor");
        }
        let last = ask(&rig, "b").send();
        last.assert_verdict(if in_path { "partial gap stop" } else { COMPLETE });
        assert_eq!((last.stamp("traversal"), rig.api.count()), (first.stamp("traversal"), 2), "{at}");
    }
}

#[test]
fn a_page_number_is_read_from_the_path() {
    let pages = [records([1]).with("has_more", true), records([2]).with("has_more", false)];
    let rig = Setup::new(in_turn(pages)).list(BY_PAGE).rule("route = 'GET /orders/{n}'\npage = 'path:n'").start();
    rig.get("/shop/orders/1").assert_verdict(MORE);
    rig.get("/shop/orders/11").assert_refused(403, "page_budget");
    rig.get("/shop/orders/2").assert_verdict(COMPLETE);
}

#[test]
fn numbering_starts_where_the_rule_says() {
    for (list, rule, queries) in [
        (BY_PAGE, "", ["page=", "page=2"]),
        (BY_PAGE, "first_page = 0", ["page=0", "page=1"]),
        (BY_OFFSET, "", ["offset=0", "offset=2"]),
        (BY_OFFSET, "first_offset = 1", ["offset=1", "offset=3"]),
    ] {
        let pages = [records([1, 2]).with("has_more", true), records([3]).with("has_more", false)];
        let rig = Setup::new(in_turn(pages)).list(list).rule(rule).start();
        assert_eq!(story(&queries.map(|query| rig.orders(query))), "more_available, end_reached", "{queries:?}");
    }
}

#[test]
fn a_position_that_is_unclear_is_a_bad_request() {
    let rig = Setup::new(numbered(ENDLESS)).list(BY_PAGE).start();
    for query in ["page=1&page=7", "page=0", "page=-2", "page=two", "page=2x", "PAGE=7", "page[]=7", "limit=all"] {
        rig.orders(query).assert_refused(400, "bad_request");
    }
    rig.request("GET", ORDERS).form("page=7").send().assert_refused(400, "bad_request");
    assert!(rig.orders("page=99999999999999999999999999").is_refusal());
    assert_eq!(rig.api.count(), 0);
    rig.orders("page=1&page=1").assert_verdict(MORE);
}

#[test]
fn a_list_request_whose_body_is_unclear_is_a_bad_request() {
    let rig = Setup::new(cursor_pages(1)).rule("route = 'POST /orders'\ncursor = 'body:/from'").start();
    for body in [r#"{"from": "b""#, r#"{"from": null, "from": "b"}"#, r#"{"From": "b"}"#] {
        rig.request("POST", ORDERS).body(body).send().assert_refused(400, "bad_request");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn a_continuation_is_read_from_a_header() {
    let rig =
        Setup::new(in_turn([records([1]).header("x-next", "b"), records([2])])).rule("next = 'header:X-Next'").start();
    assert_eq!(story(&[rig.orders(""), rig.orders("cursor=b")]), "more_available, end_reached");
}

#[test]
fn a_cursor_taken_from_a_record_continues_the_walk_and_any_other_is_a_gap() {
    for (next, cursor, verdict) in [
        ("last:/id", 30, COMPLETE),
        ("first:/id", 10, COMPLETE),
        ("last:/id", 35, "partial gap stop"),
        ("first:/id", 30, "partial gap stop"),
    ] {
        let pages = [records([10, 20, 30]).with("has_more", true), records([40]).with("has_more", false)];
        let rule = format!("next = '{next}'\nend = {{ at = 'body:/has_more', is = false }}");
        let rig = Setup::new(in_turn(pages)).rule(&rule).start();
        rig.orders("").assert_verdict(MORE);
        rig.orders(&format!("cursor={cursor}")).assert_verdict(verdict);
    }
}

#[test]
fn only_a_cursor_issued_to_this_run_is_forwarded() {
    let rig = Setup::new(cursor_pages(3)).start();
    rig.orders("cursor=to-2").assert_refused(403, "unknown_cursor");
    rig.orders("");
    rig.orders("cursor=to-3").assert_refused(403, "unknown_cursor");
    rig.request("GET", &orders("cursor=to-2")).token(BOB).send().assert_refused(403, "unknown_cursor");
    assert_eq!(rig.api.count(), 1);
    rig.orders("cursor=to-2").assert_verdict(MORE);
}

#[test]
fn a_resumed_walk_is_let_through_with_a_gap() {
    let rig = Setup::new(cursor_pages(4)).rule("resume = true").start();
    assert_eq!(rig.orders("cursor=to-3").assert_verdict(MORE).stamp("caveats"), "gap");
    rig.orders("cursor=to-4").assert_verdict("partial gap stop");
}

#[test]
fn interleaved_walks_of_one_query_each_complete_on_their_own_budget() {
    let rig = Setup::new(cursor_pages(3)).policy("budget.traversal.pages = 3").start();
    let mut finished = Vec::new();
    for number in [1, 1, 2, 1, 2, 3, 2, 3, 3] {
        let reply = rig.orders(&if number == 1 { String::new() } else { format!("cursor=to-{number}") });
        reply.assert_verdict(if number == 3 { COMPLETE } else { MORE });
        finished.extend((number == 3).then(|| reply.stamp("traversal")));
    }
    finished.sort();
    finished.dedup();
    assert_eq!(finished.len(), 3);
}

#[test]
fn numbered_pages_fetched_at_once_make_one_complete_walk() {
    let rig = Setup::new(numbered(24)).list(BY_PAGE).start();
    let first = rig.orders("page=1");
    std::thread::scope(|scope| {
        for number in 2..=8 {
            let request = rig.request("GET", &orders(&format!("page={number}")));
            scope.spawn(|| assert_eq!(request.send().status, 200));
        }
    });
    assert_members(&rig.report(&first), json!({"completion": "complete", "pages": 8, "unique": 24, "starts": 1}));
}

#[test]
fn numbers_too_large_for_a_float_stay_apart() {
    const BIG: u64 = 1 << 60;
    let rig = Setup::new(in_turn([page([BIG], BIG), page([BIG + 1], BIG + 1), last_page([BIG + 2])])).start();
    assert_eq!(rig.walk_to_end("").assert_verdict(COMPLETE).count("seen", "unique"), 3);
    rig.orders(&format!("cursor={}", BIG + 2)).assert_refused(403, "unknown_cursor");
}

#[test]
fn a_cursor_matches_however_it_is_escaped() {
    for spelling in ["a%2Bb%2F%3D", "a+b/=", "%61%2bb%2f="] {
        let first = Answer::bytes(r#"{"orders": [{"id": 1}], "next_cursor": "\u0061+b\/="}"#);
        let rig = Setup::new(in_turn([first, last_page([2])])).start();
        rig.orders("");
        rig.orders(&format!("cursor={spelling}")).assert_verdict(COMPLETE);
        assert_eq!(rig.api.last().uri.query().unwrap(), format!("cursor={spelling}"));
    }
}

#[test]
fn an_object_is_the_same_cursor_in_any_key_order() {
    let rig = Setup::new(in_turn([page([1], json!({"day": 3, "id": "x"})), last_page([2])]))
        .rule("route = 'POST /orders'\ncursor = 'body:/from'")
        .start();
    let post = |body: &'static str| rig.request("POST", ORDERS).body(body).send();
    post(r#"{"where": {"paid": true, "city": "Oslo"}}"#).assert_verdict(MORE);
    let second = r#"{"from": {"id": "x", "day": 3}, "where": {"city": "Oslo", "paid": true}}"#;
    post(second).assert_verdict(COMPLETE);
    assert_eq!(rig.api.last().body, second);
}

#[test]
fn long_cursors_work_up_to_a_limit() {
    let long = "k".repeat(30_000);
    let rig = Setup::new(in_turn([page([1], &*long), last_page([2])])).start();
    rig.walk_to_end("").assert_verdict(COMPLETE);
    assert_eq!(rig.api.last().query("cursor"), Some(long));

    let (long, absurd) = ("k".repeat(200_000), "k".repeat(300_000));
    let rig = Setup::new(in_turn([page([1], &*long), page([2], &*absurd)]))
        .rule("route = 'POST /orders'\ncursor = 'body:/from'")
        .start();
    let post = |cursor: &str| rig.request("POST", ORDERS).json(json!({"from": cursor})).send();
    post("").assert_verdict(MORE);
    post(&long).assert_verdict("unknown unreadable_page retry");
    post(&absurd).assert_refused(400, "bad_request");
    assert_eq!((rig.api.count(), &rig.api.last().json()["from"]), (2, &json!(long)));
}
