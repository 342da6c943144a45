//! When a list is `complete`, and when it only looks so.

use crate::rig::*;

#[test]
fn a_list_of_one_page_is_a_complete_snapshot() {
    for (answer, count) in [(last_page(1..=7), 7), (last_page([]), 0), (Answer::json(json!({"orders": null})), 0)] {
        let reply = Setup::new(in_turn([answer])).start().orders("limit=20");
        reply.assert_verdict(COMPLETE);
        assert_eq!(reply.stamp("view"), "snapshot");
        assert_eq!(reply.stamp("seen"), format!("pages=1, records={count}, unique={count}, calls=1"));
    }
}

#[test]
fn a_short_page_is_no_end_and_only_the_closing_page_is_complete() {
    let rig = Setup::new(cursor_pages(3)).start();
    let replies = rig.walk("limit=20");
    assert_eq!(replies.iter().map(Reply::verdict).collect::<Vec<_>>(), [MORE, MORE, COMPLETE]);
    assert_eq!(replies.iter().map(|reply| reply.stamp("view")).collect::<Vec<_>>(), ["", "", "cursor"]);
    assert!(replies.iter().all(|reply| reply.stamp("traversal") == replies[0].stamp("traversal")));
    assert_eq!(rig.api.targets(), ["/orders?limit=20", "/orders?limit=20&cursor=to-2", "/orders?limit=20&cursor=to-3"]);
}

#[test]
fn an_absent_null_blank_or_empty_cursor_is_no_next() {
    let answers = [records([1]), last_page([1]), page([1], ""), page([1], json!({})), page([1], 0), page([1], "null")];
    let rig = Setup::new(in_turn(answers)).start();
    for (case, verdict) in [COMPLETE, COMPLETE, COMPLETE, COMPLETE, MORE, MORE].into_iter().enumerate() {
        rig.orders(&format!("case={case}")).assert_verdict(verdict);
    }
}

#[test]
fn each_kind_of_end_signal_ends_its_list() {
    let flag = "end = { any = [{ at = 'body:/done', is = true }, { at = 'header:x-last', present = true }] }";
    for (rule, closing) in [
        ("end = 'next_repeats'", page([], "b")),
        ("end = 'empty_page'", page([], "c")),
        (flag, page([3], "c").with("done", true)),
        (flag, page([3], "c").header("x-last", "1")),
        ("end = 'total_reached'\ntotal = 'header:x-total'", page([3], "c").header("x-total", "3")),
    ] {
        let rig = Setup::new(in_turn([page([1, 2], "b").header("x-total", "3"), closing])).rule(rule).start();
        assert_eq!(story(&[rig.orders(""), rig.orders("cursor=b")]), "more_available, end_reached", "{rule}");
    }
}

#[test]
fn repeated_records_do_not_count_towards_the_total() {
    let answers = [records([1, 2]), records([2, 3]), records([4])].map(|answer| answer.with("total", 4));
    let rule = "end = 'total_reached'\ntotal = 'body:/total'\nduplicates = 'allow'";
    let rig = Setup::new(in_turn(answers)).list(BY_PAGE).rule(rule).start();
    let replies = ["page=1", "page=2", "page=3"].map(|query| rig.orders(query));
    assert_eq!(story(&replies), "more_available, more_available, end_reached");
}

#[test]
fn a_documented_empty_page_is_walked_through_and_charged() {
    let pages = || [page([1, 2], "b"), page([], "c"), last_page([3])].map(|page| page.with("revision", 41));
    for (budget, expected) in
        [(3, "more_available, more_available, end_reached"), (2, "more_available, page_budget, refused page_budget")]
    {
        let rule = format!("empty_pages = true\nsnapshot = 'body:/revision'\nbudget.pages = {budget}");
        let rig = Setup::new(in_turn(pages())).rule(&rule).start();
        let replies = rig.walk("");
        assert_eq!((&*story(&replies), rig.api.count()), (expected, budget));
        assert_eq!(replies[2].stamp("view"), if budget == 3 { "snapshot" } else { "" });
    }
}

#[test]
fn a_missing_flag_is_no_end_even_under_not() {
    for end in ["end = { at = 'body:/more', is = false }", "end = { not = { at = 'body:/more', is = true } }"] {
        let rig = Setup::new(|_| last_page([1])).rule(end).start();
        rig.orders("").assert_verdict("partial more_without_cursor stop");
    }
}

#[test]
fn a_sign_of_more_that_the_rule_overlooks_bars_complete() {
    let signs = [
        page([1], "b"),
        records([1]).with("has_more", true),
        records([1]).header("link", "</orders?cursor=b>; rel=\"next\""),
    ];
    let rig = Setup::new(in_turn(signs)).rule("next = 'body:/next_curser'").start();
    for case in 0..3 {
        rig.orders(&format!("case={case}")).assert_verdict("unknown rule_mismatch stop");
    }
}

#[test]
fn a_missing_array_is_an_empty_page_only_where_the_rule_says_so() {
    for (rule, verdict) in [("", "unknown unreadable_page retry"), ("records_optional = true", COMPLETE)] {
        Setup::new(|_| Answer::json(json!({}))).rule(rule).start().orders("").assert_verdict(verdict);
    }
}

#[test]
fn a_request_that_masks_the_end_signal_is_never_complete() {
    let rig = Setup::new(|_| records([1])).rule("hidden = { at = 'query:fields', present = true }").start();
    rig.orders("fields=orders").assert_verdict("unknown end_hidden stop");
    rig.orders("").assert_verdict(COMPLETE);
}

#[test]
fn one_probe_past_the_end_is_let_through() {
    let rig = Setup::new(numbered(6)).list(BY_PAGE).start();
    let replies = [1, 2, 3, 4].map(|number| rig.orders(&format!("page={number}")));
    assert_eq!(story(&replies), "more_available, end_reached, end_reached, refused already_complete");
    replies[2].assert_verdict(COMPLETE);
    replies[3].assert_refused(403, "already_complete");
    assert_eq!(rig.api.count(), 3);
    assert_eq!(rig.report(&replies[3])["completion"], "complete");
}

#[test]
fn a_spent_budget_leaves_no_probe() {
    let rig = Setup::new(numbered(6)).list(BY_PAGE).rule("budget.pages = 2").start();
    let replies = [1, 2, 3].map(|number| rig.orders(&format!("page={number}")));
    assert_eq!(story(&replies), "more_available, end_reached, refused already_complete");
    assert_eq!(rig.api.count(), 2);
}

#[test]
fn a_probe_that_finds_new_records_withdraws_complete() {
    let answers = [records([1]), records([2])].map(|answer| answer.with("has_more", false));
    let rig = Setup::new(in_turn(answers)).list(BY_PAGE).start();
    let first = rig.orders("");
    first.assert_verdict(COMPLETE);
    rig.orders("page=2").assert_verdict("unknown rule_mismatch stop");
    assert_members(&rig.report(&first), json!({"completion": "unknown", "reason": "rule_mismatch"}));
}

#[test]
fn a_feed_catches_up_and_may_be_polled_again() {
    let answers = [page([1], "b"), page([], "b"), page([], "b"), page([2], "c"), page([], "c")];
    let rig = Setup::new(in_turn(answers)).rule("end = 'never'").start();
    let replies = ["", "cursor=b", "cursor=b", "cursor=b", "cursor=c"].map(|query| rig.orders(query));
    assert_eq!(story(&replies), "more_available, caught_up, caught_up, more_available, caught_up");
    replies[4].assert_verdict("partial caught_up stop");
}

#[test]
fn a_second_scan_with_the_same_ids_confirms_the_view() {
    for (rule, script, second, view) in [
        (BY_CURSOR, Api::new(cursor_pages(2)), "cursor=to-2", "cursor"),
        (BY_PAGE, Api::new(numbered(6)), "page=2", "offset"),
        (BY_OFFSET, Api::new(numbered(6)), "offset=3", "offset"),
    ] {
        let rig = Setup::behind(script).list(rule).start();
        let scan = || {
            rig.orders("").assert_verdict(MORE);
            rig.orders(second).assert_verdict(COMPLETE).stamp("view")
        };
        assert_eq!([scan(), scan()], [view, "confirmed"]);
    }
}

#[test]
fn a_second_scan_that_differs_is_reported() {
    let rig = Setup::new(in_turn([page([1], "b"), last_page([2]), page([1], "b"), last_page([3])])).start();
    rig.walk("");
    let second = rig.walk_to_end("");
    assert_eq!(second.assert_verdict(COMPLETE).stamp("view"), "cursor");
    assert_mentions(&rig.get(&second.report_path()).text(), &["Second scan", "differ"]);
}

#[test]
fn overlapping_scans_and_scans_without_ids_confirm_nothing() {
    let rig = Setup::new(cursor_pages(2)).start();
    let replies = ["", "", "cursor=to-2", "cursor=to-2"].map(|query| rig.orders(query));
    assert_eq!(replies.map(|reply| reply.stamp("view")), ["", "", "cursor", "cursor"]);

    let rig = Setup::new(cursor_pages(2)).rule_without("id").start();
    assert_eq!([(); 2].map(|()| rig.walk_to_end("").stamp("view")), ["cursor", "cursor"]);
}

#[test]
fn a_star_passes_over_members_under_which_the_rest_is_null_or_missing() {
    let body = json!({"orders": [{"kind": "a", "a": {"id": 1}}], "meta": {"next": null}, "links": {"next": "b"}});
    let rig = Setup::new(in_turn([Answer::json(body)])).rule("next = 'body:/*/next'\nid = '/*/id'").start();
    rig.orders("").assert_verdict(MORE);
    assert_eq!(rig.orders("cursor=b").count("seen", "unique"), 1);
}

#[test]
fn a_body_of_null_is_an_empty_page_where_the_body_is_the_records() {
    let setup = Setup::new(in_turn([Answer::json(json!([{"id": 1}])), Answer::bytes("null\n")])).list(BY_PAGE);
    let rig = setup.rule("records = 'body:'\nend = 'empty_page'").start();
    rig.orders("").assert_verdict(MORE);
    assert_eq!(rig.orders("page=2").assert_verdict(COMPLETE).text(), "null\n");
    Setup::new(|_| Answer::bytes("null")).start().orders("").assert_verdict("unknown unreadable_page retry");
}
