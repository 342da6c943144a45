//! Nothing past a budget reaches the API, and nothing within one is disturbed.

use std::thread;
use std::time::Duration;

use crate::rig::*;

#[test]
fn the_default_budget_is_ten_pages() {
    let rig = Setup::new(cursor_pages(ENDLESS)).start();
    let replies = rig.walk("");
    assert_eq!([replies[0].count("remaining", "pages"), replies[0].count("remaining", "records")], [9, 997]);
    replies[9].assert_verdict("partial page_budget stop");
    replies[10].assert_refused(403, "page_budget");
    assert_eq!(rig.api.count(), 10);
}

#[test]
fn the_page_that_passes_the_record_budget_is_delivered_whole() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.records = 5").start();
    let replies = rig.walk("");
    assert_eq!(story(&replies), "more_available, record_budget, refused record_budget");
    assert_eq!(replies[1].body, page(4..=6, "to-3").content());
    assert_eq!((replies[1].count("remaining", "records"), rig.api.count()), (0, 2));
}

#[test]
fn a_page_that_spends_a_budget_and_ends_the_list_is_complete() {
    for limit in ["traversal.pages = 2", "traversal.records = 6", "run.pages = 2", "run.requests = 2"] {
        let rig = Setup::new(cursor_pages(2)).policy(&format!("budget.{limit}")).start();
        assert_eq!(story(&rig.walk("")), "more_available, end_reached", "{limit}");
    }
}

#[test]
fn the_deadline_ends_a_walk_and_not_the_query() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.deadline = '300ms'").start();
    let first = rig.orders("");
    thread::sleep(Duration::from_millis(350));
    rig.orders("cursor=to-2").assert_refused(403, "deadline");
    assert_ne!(rig.orders("").assert_relayed(200).stamp("traversal"), first.stamp("traversal"));
    assert_eq!(rig.api.targets(), ["/orders", "/orders"]);
}

#[test]
fn an_agents_value_beats_a_lists_which_beats_the_default() {
    let rig = Setup::new(cursor_pages(ENDLESS))
        .policy("budget.traversal = { pages = 2, records = 500 }\nagents.ada.budget.traversal.pages = 6")
        .rule("budget = { pages = 4, records = 300 }")
        .another_list(BY_CURSOR)
        .rule("route = 'GET /refunds'")
        .start();
    for (token, path, left) in [
        (ADA, ORDERS, [5, 297]),
        (BOB, ORDERS, [3, 297]),
        (ADA, "/shop/refunds", [5, 497]),
        (BOB, "/shop/refunds", [1, 497]),
    ] {
        let reply = rig.request("GET", path).token(token).send();
        assert_eq!(["pages", "records"].map(|key| reply.count("remaining", key)), left, "{token} {path}");
    }
}

#[test]
fn a_request_lowers_its_budget_and_never_raises_it() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 4").start();
    for (case, wish, pages, reason) in [
        (1, "pages=2", 2, "page_budget"),
        (2, "pages=9, records=7", 3, "record_budget"),
        (3, "pages=99", 4, "page_budget"),
    ] {
        let before = rig.api.count();
        let replies = rig.walk_with(&format!("case={case}"), |request| request.header("pagewarden-budget", wish));
        replies.last().unwrap().assert_refused(403, reason);
        assert_eq!(rig.api.count() - before, pages, "{wish}");
    }
}

#[test]
fn a_lowered_budget_stays_lowered() {
    let rig = Setup::new(cursor_pages(ENDLESS)).start();
    let ask = |query, wish| rig.request("GET", &orders(query)).header("pagewarden-budget", wish).send();
    let replies = [ask("", "pages=2"), ask("cursor=to-2", "pages=8"), rig.orders("cursor=to-3")];
    assert_eq!(story(&replies), "more_available, page_budget, refused page_budget");
}

#[test]
fn a_budget_header_that_cannot_be_read_is_refused() {
    let rig = Setup::new(cursor_pages(1)).start();
    for wish in ["two", "pages=two", "pages=-1", "pages=1.5", "page=2", "pages=2,,"] {
        rig.request("GET", ORDERS).header("pagewarden-budget", wish).send().assert_refused(400, "bad_request");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn a_page_size_above_the_record_budget_or_the_rules_maximum_is_refused() {
    for rule in ["max_size = 40", "budget.records = 40"] {
        let rig = Setup::new(cursor_pages(1)).rule(rule).start();
        rig.orders("limit=41").assert_refused(403, "page_size");
        rig.orders("limit=40").assert_verdict(COMPLETE);
        assert_eq!(rig.api.targets(), ["/orders?limit=40"]);
    }
}

#[test]
fn jumping_ahead_gets_no_further() {
    for (list, limit, within, beyond, reason) in [
        (BY_PAGE, "budget.pages = 4", "page=4", "page=5", "page_budget"),
        (BY_PAGE, "budget.records = 12", "page=4", "page=5", "record_budget"),
        (BY_OFFSET, "budget.records = 12", "offset=9", "offset=12", "record_budget"),
    ] {
        let rig = Setup::new(numbered(ENDLESS)).list(list).rule(limit).start();
        rig.orders("").assert_verdict(MORE);
        rig.orders(beyond).assert_refused(403, reason);
        rig.orders(within).assert_relayed(200);
        // Issued by now, but the walk has a gap.
        rig.orders(beyond).assert_refused(403, reason);
        assert_eq!(rig.api.count(), 2);
    }
}

#[test]
fn starting_over_gets_no_further_and_then_is_refused() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 2").start();
    let spent = "more_available, page_budget, refused page_budget";
    assert_eq!(story(&rig.walk("")), spent);
    rig.orders("").assert_verdict(MORE);
    rig.orders("cursor=to-3").assert_refused(403, "page_budget");
    assert_eq!(story(&rig.walk("")), spent);
    rig.orders("").assert_refused(403, "restart_loop");
    assert_omits(&rig.api.targets().concat(), &["to-3"]);
}

#[test]
fn walks_that_lowered_their_own_budget_are_no_restart_loop() {
    let rig = Setup::new(cursor_pages(5)).start();
    for _ in 0..3 {
        let replies = rig.walk_with("", |request| request.header("pagewarden-budget", "pages=2"));
        assert_eq!(story(&replies), "more_available, page_budget, refused page_budget");
    }
    rig.walk_to_end("").assert_verdict(COMPLETE);
}

#[test]
fn parallel_requests_cannot_share_the_last_pages() {
    for limit in ["traversal.pages = 4", "run.pages = 4", "run.requests = 4"] {
        let gate = Gate::closed();
        let script = in_turn([page([1], "b"), page([2], "c").after(&gate)]);
        let rig = Setup::new(script).policy(&format!("budget.{limit}")).start();
        rig.orders("");
        let delivered = thread::scope(|scope| {
            let racers = [(); 20].map(|()| scope.spawn(|| rig.orders("cursor=b")));
            // No page is settled before every request has been admitted or refused.
            let decided = || rig.api.count() - 1 + racers.iter().filter(|racer| racer.is_finished()).count();
            eventually("a decision on each request", || (decided() == racers.len()).then_some(()));
            gate.open();
            racers.map(|racer| racer.join().unwrap()).iter().filter(|reply| reply.status == 200).count()
        });
        assert_eq!((delivered, rig.api.count()), (3, 4), "{limit}");
    }
}

#[test]
fn each_limit_of_a_run_stops_that_run_alone() {
    for limit in ["requests = 2", "pages = 2", "records = 6"] {
        let rig = Setup::new(cursor_pages(ENDLESS)).policy(&format!("budget.run.{limit}")).start();
        assert_eq!(story(&rig.walk("")), "more_available, run_budget, refused run_budget", "{limit}");
        rig.orders("another=query").assert_refused(403, "run_budget");
        assert_eq!(rig.api.count(), 2);
        rig.request("GET", ORDERS).token(BOB).send().assert_verdict(MORE);
    }
}

#[test]
fn new_queries_draw_on_the_run_budget() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("agents.ada.budget.run.pages = 5").start();
    let statuses: Vec<_> = (0..7).map(|number| rig.orders(&format!("noise={number}")).status).collect();
    assert_eq!((statuses, rig.api.count()), (vec![200, 200, 200, 200, 200, 403, 403], 5));
}

#[test]
fn a_call_that_is_no_list_costs_one_request() {
    let rig = Setup::new(|_| Answer::bytes("open")).policy("budget.run.requests = 1").start();
    let reply = rig.get("/shop/status");
    assert_eq!(["requests", "pages", "records"].map(|key| reply.count("run-remaining", key)), [0, 200, 20_000]);
    rig.get("/shop/status").assert_refused(403, "run_budget");
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn the_run_budget_refills_when_its_window_ends() {
    let rig = Setup::new(|_| Answer::empty(204)).policy("budget.run = { requests = 1, window = '1s' }").start();
    let answered_with = |status| Some(rig.get("/shop/status")).filter(|reply| reply.status == status);
    eventually("a refusal", || answered_with(403)).assert_refused(403, "run_budget");
    let before = rig.api.count();
    eventually("a new window", || answered_with(204));
    assert_eq!(rig.api.count(), before + 1);
}

#[test]
fn polling_page_one_costs_the_run_requests_only() {
    let rig = Setup::new(cursor_pages(2)).policy("budget.run.pages = 3").start();
    for spent in 1..=6 {
        let reply = rig.orders("");
        let left = ["requests", "pages", "records"].map(|key| reply.count("run-remaining", key));
        assert_eq!(left, [5000 - spent, 2, 19_997]);
    }
    for _ in 0..2 {
        rig.walk_to_end("").assert_verdict(COMPLETE);
    }
}

#[test]
fn a_forgotten_traversal_refills_nothing_and_cannot_complete() {
    let rig = Setup::new(cursor_pages(2)).policy("limits.traversals_per_run = 2").start();
    let [oldest, .., newest] = [1, 2, 3, 4].map(|case| rig.orders(&format!("case={case}")));
    assert_eq!(newest.count("run-remaining", "pages"), 196);
    assert_eq!(rig.get(&oldest.report_path()).status, 404);
    assert!(rig.orders("case=1&cursor=to-2").is_refusal());
    rig.orders("case=4&cursor=to-2").assert_verdict(COMPLETE);
}
