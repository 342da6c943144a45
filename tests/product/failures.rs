//! A call that brings no page: what the agent is told, what it costs, and what may be tried again.

use crate::rig::*;

/// A walk whose second page first fails like this, and then comes.
fn failing_once(failure: Answer, rule: &str) -> Rig {
    // Closing keeps the failure off a pooled connection, where the proxy might send the call again.
    let first = page([1], "b").with("ok", true).header("connection", "close");
    let rig = Setup::new(in_turn([first, failure, last_page([2]).with("ok", true)])).rule(rule).start();
    rig.orders("").assert_verdict(MORE);
    rig
}

#[test]
fn a_failure_is_relayed_costs_no_page_and_leaves_the_position_unused() {
    let error = || last_page([]).with("ok", false);
    for (status, rule, verdict) in [
        (500, "", "partial upstream_error retry"),
        (200, "valid = { at = 'body:/ok', is = true }", "partial upstream_error retry"),
        (429, "", "partial throttled retry"),
        (403, "throttled = { at = 'body:/ok', is = false }", "partial throttled retry"),
        (404, "", "partial upstream_error stop"),
        (302, "", "unknown not_a_page stop"),
    ] {
        let rig = failing_once(error().status(status), rule);
        let failed = rig.orders("cursor=b");
        failed.assert_relayed(status).assert_verdict(verdict);
        assert_eq!((&failed.body, failed.count("run-remaining", "pages")), (&error().content(), 199));
        let seen = rig.orders("cursor=b").assert_verdict(COMPLETE).stamp("seen");
        assert_eq!(seen, "pages=2, records=2, unique=2, calls=3", "{status}");
    }
}

#[test]
fn no_whole_answer_is_a_502_that_may_be_retried() {
    let cut = || last_page([2]).interrupted(Part::Break);
    // The last one is good JSON by the time it breaks off.
    for failure in [Answer::hang_up(), cut(), Answer::stream([Part::Data(last_page([2]).content()), Part::Break])] {
        let rig = failing_once(failure, "");
        assert_eq!(rig.orders("cursor=b").assert_refused(502, "upstream_error").stamp("next"), "retry");
        assert_eq!(rig.orders("cursor=b").assert_verdict(COMPLETE).count("seen", "pages"), 2);
    }
}

#[test]
fn a_success_that_cannot_be_read_is_unknown_and_costs_a_page() {
    for body in [
        "",
        "<!doctype html><title>Log in</title>",
        r#"{"problem": "come back tomorrow"}"#,
        r#"{"orders": {"id": 2}, "next_cursor": null}"#,
        r#"{"orders": [{"id": 2}], "next_cursor": null"#,
        r#"{"orders": [], "next_cursor": null}{"orders": [{"id": 2}]}"#,
        r#"{"orders": [{"id": 2}], "next_cursor": null, "next_cursor": "c"}"#,
    ] {
        let rig = failing_once(Answer::bytes(body), "");
        assert_eq!(rig.orders("cursor=b").assert_verdict("unknown unreadable_page retry").body, body);
        assert_eq!(rig.orders("cursor=b").assert_verdict(COMPLETE).count("remaining", "pages"), 7);
    }
}

#[test]
fn a_304_or_a_head_is_not_a_page_and_does_not_disturb_the_walk() {
    for (method, answer) in [("GET", Answer::empty(304)), ("HEAD", last_page([2]))] {
        let rig = failing_once(answer, "");
        rig.request(method, &orders("cursor=b")).send().assert_verdict("unknown not_a_page stop");
        rig.orders("cursor=b").assert_verdict(COMPLETE);
    }
}

#[test]
fn a_page_is_tried_once_and_then_as_often_as_retries_says() {
    for (rule, status, expected) in [
        ("", 503, "upstream_error, upstream_error, retry_budget, refused retry_budget"),
        ("", 429, "throttled, throttled, retry_budget, refused retry_budget"),
        ("budget.retries = 0", 500, "retry_budget, refused retry_budget, refused retry_budget, refused retry_budget"),
    ] {
        let rig = Setup::new(move |_| Answer::empty(status)).rule(rule).start();
        let replies = [(); 4].map(|()| rig.orders(""));
        assert_eq!(story(&replies), expected);
        assert_eq!(rig.api.count(), replies.iter().filter(|reply| !reply.is_refusal()).count());
    }
}

#[test]
fn unreadable_pages_and_rejections_use_up_retries_too() {
    for failure in [Answer::bytes("not JSON"), Answer::empty(422)] {
        let rig = Setup::new(in_turn([page([1], "b"), failure])).start();
        rig.orders("");
        let [.., last] = [(); 4].map(|()| rig.orders("cursor=b"));
        last.assert_refused(403, "retry_budget");
        assert_eq!(rig.api.count(), 4);
    }
}

#[test]
fn each_page_has_retries_of_its_own() {
    let busy = || Answer::empty(503);
    let rig = Setup::new(in_turn([busy(), busy(), page([1], "b"), busy(), busy(), last_page([2])])).start();
    let [first, .., last] = ["", "", "", "cursor=b", "cursor=b", "cursor=b"].map(|query| rig.orders(query));
    assert_eq!(last.assert_verdict(COMPLETE).stamp("traversal"), first.stamp("traversal"));
}

#[test]
fn a_rejected_page_one_leaves_no_traversal_behind() {
    let rig = Setup::new(|_| Answer::empty(404)).start();
    for _ in 0..5 {
        rig.orders("").assert_relayed(404);
    }
    let reports = rig.request("GET", "/_pagewarden/report").header("accept", "application/json").send();
    assert_eq!(reports.json()["traversals"], json!([]));
}

#[test]
fn the_proxy_answers_429_itself_and_for_free_until_retry_after_has_passed() {
    let date = httpdate::fmt_http_date(std::time::SystemTime::now() + std::time::Duration::from_secs(200));
    for wait in ["200", &date] {
        let rig = failing_once(Answer::empty(429).header("retry-after", wait), "");
        let throttled = rig.orders("cursor=b");
        assert_eq!(throttled.assert_verdict("partial throttled retry").header("retry-after"), wait);
        for _ in 0..5 {
            let early = rig.orders("cursor=b");
            assert_eq!(early.assert_refused(429, "throttled").stamp("next"), "retry");
            assert!((100..=201).contains(&early.header("retry-after").parse::<u64>().unwrap()), "{early:?}");
            assert_eq!(early.count("run-remaining", "requests"), throttled.count("run-remaining", "requests"));
        }
        assert_eq!(rig.api.count(), 2);
    }
}

#[test]
fn the_walk_goes_on_once_retry_after_has_passed() {
    let rig = failing_once(Answer::empty(429).header("retry-after", "1"), "");
    rig.orders("cursor=b").assert_relayed(429);
    let last = eventually("the wait to end", || Some(rig.orders("cursor=b")).filter(|reply| reply.status != 429));
    assert_eq!(last.assert_verdict(COMPLETE).count("seen", "calls"), 3);
}

#[test]
fn a_wait_that_outlasts_the_deadline_is_a_refusal_that_clients_do_not_retry() {
    let rig = failing_once(Answer::empty(429).header("retry-after", "900"), "");
    for _ in 0..2 {
        assert_eq!(rig.orders("cursor=b").assert_refused(403, "deadline").header("retry-after"), "");
    }
    assert_eq!(rig.api.count(), 2);
}

#[test]
fn a_rejected_credential_is_not_tried_again() {
    for status in [401, 403] {
        let rig = failing_once(Answer::empty(status), "");
        rig.orders("cursor=b").assert_relayed(status).assert_verdict("partial auth_failed stop");
        rig.orders("cursor=b").assert_refused(403, "auth_failed");
        assert_eq!(rig.api.count(), 2);
    }
}

#[test]
fn a_new_credential_lifts_auth_failed() {
    for (before, query) in [(vec![], ""), (vec![page([1], "b")], "cursor=b")] {
        let rig = Setup::new(in_turn(before.into_iter().chain([Answer::empty(401), last_page([2])])))
            .upstream("credential = { kind = 'bearer', secret = { file = 'shop.key' } }")
            .file("shop.key", "stale-key\n")
            .start();
        rig.walk_to_end("").assert_relayed(401);
        rig.orders(query).assert_refused(403, "auth_failed");
        rig.home.write("shop.key", "fresh-key\n");
        eventually("the new key", || Some(rig.orders(query)).filter(|reply| !reply.is_refusal()))
            .assert_verdict(COMPLETE);
        assert_eq!(rig.api.last().header("authorization"), ["Bearer fresh-key"]);
    }
}

#[test]
fn an_expired_cursor_ends_the_walk_and_a_new_one_can_complete() {
    let answers = [page([1], "b"), Answer::empty(410), page([1], "c"), last_page([2])];
    let rig = Setup::new(in_turn(answers)).rule("expired = { at = 'status', is = 410 }").start();
    rig.walk_to_end("").assert_relayed(410).assert_verdict("partial cursor_expired stop");
    rig.orders("cursor=b").assert_refused(403, "cursor_expired");
    assert_members(&rig.report(&rig.walk_to_end("")), json!({"completion": "complete", "starts": 2, "pages": 2}));
}

#[test]
fn starting_over_does_not_reach_a_page_that_is_on_hold() {
    let reached = [Answer::empty(429).header("retry-after", "200"), Answer::empty(401)].map(|failure| {
        let rig = Setup::new(move |call| if call.query("cursor").is_some() { failure.clone() } else { page([1], "b") })
            .start();
        rig.walk("");
        rig.walk("");
        rig.api.calls().iter().filter(|call| call.query("cursor").is_some()).count()
    });
    assert_eq!(reached, [1, 1]);
}

#[test]
fn a_429_whose_body_cannot_be_read_still_holds_the_agent_back() {
    let bodies = [Answer::bytes("x".repeat(9000)), Answer::bytes("plain").header("content-encoding", "gzip")];
    let reached = bodies.map(|body| {
        let throttled = body.status(429).header("retry-after", "200");
        let rig = Setup::new(in_turn([throttled])).policy("limits.page = '8 KiB'").start();
        rig.orders("");
        rig.orders("");
        rig.api.count()
    });
    assert_eq!(reached, [1, 1]);
}
