//! What lets a walk go on, and bars it from being `complete`.

use crate::rig::*;

#[test]
fn a_repeated_record_is_flagged_stopped_or_allowed_as_the_rule_says() {
    for (rule, expected, caveats) in [
        ("", "more_available, more_available, duplicates", "duplicates"),
        ("duplicates = 'stop'", "more_available, duplicates, refused duplicates", "duplicates"),
        ("duplicates = 'allow'", "more_available, more_available, end_reached", ""),
    ] {
        let rig = Setup::new(in_turn([page([1, 2], "b"), page([2, 3], "c"), last_page([4])])).rule(rule).start();
        let replies = rig.walk("");
        assert_eq!(story(&replies), expected);
        assert_eq!([replies[0].stamp("caveats"), replies[1].stamp("caveats")], ["", caveats]);
        assert_eq!(replies[1].stamp("seen"), "pages=2, records=4, unique=3, calls=2");
    }
}

#[test]
fn an_id_may_be_the_record_itself_or_have_several_parts() {
    for (id, orders, unique) in [
        ("id = ''", json!(["a", "b", "a"]), 2),
        ("id = ''", json!([{"x": 1, "y": 2}, {"y": 1, "x": 2}]), 2),
        (
            "id = ['/shop', '/n']",
            json!([{"shop": "a", "n": "bc"}, {"shop": "ab", "n": "c"}, {"shop": "a", "n": "c"}]),
            3,
        ),
        ("id = ['/shop', '/n']", json!([{"shop": "a", "n": 1, "seen": 1}, {"shop": "a", "n": 1, "seen": 2}]), 1),
    ] {
        let rig = Setup::new(in_turn([records([]).with("orders", orders)])).rule(id).start();
        assert_eq!(rig.orders("").count("seen", "unique"), unique, "{id}");
    }
}

#[test]
fn a_total_that_is_not_reached_or_does_not_hold_bars_complete() {
    for (totals, verdict) in
        [([3, 3], COMPLETE), ([8, 8], "partial total_mismatch stop"), ([4, 3], "partial total_mismatch stop")]
    {
        let pages = [page([1, 2], "b").with("count", totals[0]), last_page([3]).with("count", totals[1])];
        Setup::new(in_turn(pages)).rule("total = 'body:/count'").start().walk_to_end("").assert_verdict(verdict);
    }
}

#[test]
fn caveats_stick_and_the_first_in_order_is_the_reason() {
    let rule = "truncated = { at = 'body:/capped', is = true }";
    for (last, reason, caveats) in
        [(2, "upstream_truncated", "upstream_truncated"), (1, "duplicates", "duplicates, upstream_truncated")]
    {
        let rig = Setup::new(in_turn([page([1], "b").with("capped", true), last_page([last, 9])])).rule(rule).start();
        let replies = rig.walk("");
        assert_eq!(replies[0].assert_verdict(MORE).stamp("caveats"), "upstream_truncated");
        assert_eq!(replies[1].assert_verdict(&format!("partial {reason} stop")).stamp("caveats"), caveats);
    }
}

#[test]
fn a_gap_lasts_until_the_missing_page_arrives() {
    for (list, queries) in [
        (BY_PAGE, ["page=1", "page=3", "page=2"]),
        (BY_PAGE, ["page=2", "page=3", "page=1"]),
        (BY_OFFSET, ["offset=0", "offset=6", "offset=3"]),
    ] {
        let rig = Setup::new(numbered(9)).list(list).start();
        let [_, end, missing] = queries.map(|query| rig.orders(query));
        end.assert_verdict("partial gap stop");
        assert_eq!(missing.assert_verdict(COMPLETE).stamp("caveats"), "");
    }
}

#[test]
fn offsets_advance_by_the_records_received() {
    // The API serves five of the eight that are asked for.
    for (second, verdict) in [("offset=8", "partial gap stop"), ("offset=5", COMPLETE)] {
        let rig = Setup::new(numbered(10)).list(BY_OFFSET).start();
        rig.orders("limit=8").assert_verdict(MORE);
        rig.orders(&format!("limit=8&{second}")).assert_verdict(verdict);
    }
}

#[test]
fn a_new_page_size_is_a_gap_only_where_pages_are_numbered() {
    for (list, second, verdict) in [(BY_PAGE, "page=2", "partial gap stop"), (BY_OFFSET, "offset=2", COMPLETE)] {
        let rig = Setup::new(numbered(7)).list(list).start();
        rig.orders("limit=2").assert_verdict(MORE);
        rig.orders(&format!("limit=5&{second}")).assert_verdict(verdict);
    }
}

/// A connection on which a page has begun to arrive, and is not read.
fn stalled_on(rig: &Rig, query: &str) -> Wire {
    let mut wire = rig.wire();
    wire.request(&format!("GET {}", orders(query)), &[]).expect_status(200);
    wire
}

fn hang_up(rig: &Rig, wire: Wire) {
    drop(wire);
    rig.events("undelivered", 1);
    eventually("the page to be taken back", || {
        let text = rig.home.run(&["audit", "show", "--json"]).success();
        text.split_once("undelivered")?.1.contains("standing").then_some(())
    });
}

fn three_numbered_pages(second: Answer) -> Rig {
    let pages = [records([1]).with("has_more", true), second, records([3]).with("has_more", false)];
    Setup::new(in_turn(pages)).list(BY_PAGE).start()
}

#[test]
fn a_page_that_the_agent_did_not_wait_for_is_charged_and_missing() {
    let rig = three_numbered_pages(records([2]).after(&Gate::closed()));
    rig.orders("page=1");
    let mut impatient = rig.wire();
    impatient.request("GET /shop/orders?page=2", &[]);
    rig.api.wait_for_calls(2);
    drop(impatient);
    rig.events("response", 2);
    assert_eq!(rig.orders("page=3").assert_verdict("partial gap stop").count("remaining", "pages"), 7);
}

#[test]
fn a_page_that_the_agent_left_half_read_is_charged_and_missing() {
    let rig = three_numbered_pages(large(2).with("has_more", true));
    rig.orders("page=1");
    hang_up(&rig, stalled_on(&rig, "page=2"));
    assert_eq!(rig.orders("page=3").assert_verdict("partial gap stop").count("remaining", "pages"), 7);
}

#[test]
fn a_page_that_came_on_another_connection_is_not_missing_when_the_first_closes() {
    let (first, last) = (large(1).with("has_more", true), records([2]).with("has_more", false));
    let rig =
        Setup::new(in_turn([records([0]).with("has_more", true), first.clone(), first, last])).list(BY_PAGE).start();
    rig.orders("page=1");
    let stalled = stalled_on(&rig, "page=2");
    rig.orders("page=2").assert_verdict(MORE);
    hang_up(&rig, stalled);
    rig.orders("page=3").assert_verdict(COMPLETE);
}

#[test]
fn a_page_one_that_never_arrived_is_nothing_to_agree_with() {
    let pages = [large(1).with("next_cursor", "b").with("at", 1), last_page([1]).with("at", 2)];
    for rule in ["snapshot = 'body:/at'", "total = 'body:/count'"] {
        let [lost, whole] = pages.clone();
        let rig = Setup::new(in_turn([lost.with("count", 2), whole.with("count", 1)])).rule(rule).start();
        hang_up(&rig, stalled_on(&rig, ""));
        rig.orders("").assert_verdict(COMPLETE);
    }
}

#[test]
fn a_page_that_was_empty_beyond_the_end_must_come_again_when_the_list_has_grown() {
    let numbered = |id: Option<u64>, more: bool| records(id).with("has_more", more);
    let before = [numbered(Some(1), true), numbered(Some(2), false), numbered(None, false)];
    let after = [numbered(Some(2), true), numbered(Some(4), false), numbered(Some(3), true)];
    let rig = Setup::new(in_turn([before, after].concat())).list(BY_PAGE).start();
    let replies = [1, 2, 3, 2, 4, 3].map(|page| rig.orders(&format!("page={page}")));
    assert_eq!(story(&replies), "more_available, end_reached, end_reached, more_available, gap, end_reached");
}

#[test]
fn a_write_after_the_end_counts_when_the_walk_goes_on() {
    let more = |id| records([id]).with("has_more", true);
    for is_delivered in [false, true] {
        let pages = [
            more(1),
            large(2).with("has_more", false),
            Answer::empty(204),
            more(3),
            records([4]).with("has_more", false),
        ];
        let mut rig = Setup::new(in_turn(pages)).list(BY_OFFSET).allow_writes().start();
        rig.orders("");
        let stalled = (!is_delivered).then(|| stalled_on(&rig, "offset=1"));
        if is_delivered {
            rig.orders("offset=1").assert_verdict(COMPLETE);
        }
        rig.request("DELETE", "/shop/orders/1").send().assert_relayed(204);
        match stalled {
            Some(wire) => hang_up(&rig, wire),
            None => rig.restart(),
        }
        rig.orders("offset=1").assert_verdict(MORE);
        rig.orders("offset=2").assert_verdict("partial changed_by_run stop");
    }
}

#[test]
fn a_failed_call_of_a_stateful_list_may_have_lost_a_page() {
    for failure in [Answer::empty(503), Answer::hang_up(), page([2], "scroll").interrupted(Part::Break)] {
        let pages = [page([1], "scroll"), failure, page([3], "scroll"), last_page([4])];
        let rig = Setup::new(in_turn(pages)).rule("stateful = true").start();
        let replies = ["", "cursor=scroll", "cursor=scroll", "cursor=scroll"].map(|query| rig.orders(query));
        assert_eq!(replies[2].assert_verdict(MORE).stamp("caveats"), "lost_page");
        replies[3].assert_verdict("partial lost_page stop");
    }
}
