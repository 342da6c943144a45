//! A walk that goes nowhere is stopped, and one that only looks like it is not.

use crate::rig::*;

#[test]
fn the_page_that_shows_a_loop_is_delivered_and_going_on_is_refused() {
    let revision = |page: Answer, number: u64| page.with("revision", number);
    for (reason, rule, pages) in [
        ("cursor_loop", "", vec![page([1], "b"), page([2], "b")]),
        ("cursor_loop", "", vec![page([1], "b"), page([2], "c"), page([3], "d"), page([4], "b")]),
        ("no_progress", "", vec![page([1, 2], "b"), page([2, 1], "c"), page([1], "d")]),
        ("empty_page", "", vec![page([], "b")]),
        ("empty_page", "", vec![page([1], "b"), page([], "c")]),
        (
            "snapshot_changed",
            "snapshot = 'body:/revision'",
            vec![revision(page([1], "b"), 7), revision(page([2], "c"), 8)],
        ),
    ] {
        let rig = Setup::new(in_turn(pages.clone())).rule(rule).start();
        let replies = rig.walk("");
        let [.., shown, refused] = &replies[..] else { panic!("{replies:?}") };
        shown.assert_verdict(&format!("partial {reason} stop"));
        refused.assert_refused(403, reason);
        assert_eq!((&shown.body, rig.api.count()), (&pages.last().unwrap().content(), pages.len()));
    }
}

#[test]
fn a_changed_snapshot_outranks_the_end() {
    let pages = [page([1], "b").header("x-revision", "7"), last_page([2]).header("x-revision", "8")];
    let rig = Setup::new(in_turn(pages)).rule("snapshot = 'header:x-revision'").start();
    rig.walk_to_end("").assert_verdict("partial snapshot_changed stop");
}

#[test]
fn a_promise_of_more_with_no_way_to_it_stops_the_walk() {
    let rig = Setup::new(|_| last_page([1]).with("has_more", true))
        .rule("end = { at = 'body:/has_more', is = false }")
        .start();
    rig.orders("").assert_verdict("partial more_without_cursor stop");
}

#[test]
fn an_api_that_ignores_the_page_number_makes_no_progress() {
    let rig = Setup::new(|_| records([1, 2]).with("has_more", true)).list(BY_PAGE).start();
    let replies = [1, 2, 3, 4].map(|number| rig.orders(&format!("page={number}")));
    assert_eq!(story(&replies), "more_available, more_available, no_progress, refused no_progress");
    assert_eq!(rig.api.count(), 3);
}

#[test]
fn records_without_an_id_are_always_new() {
    let anonymous = |next: Option<&str>| Answer::json(json!({"orders": [{"note": "same"}], "next_cursor": next}));
    let rig = Setup::new(in_turn([Some("b"), Some("c"), Some("d"), None].map(anonymous))).start();
    rig.walk_to_end("").assert_verdict(COMPLETE);
}

#[test]
fn page_one_over_and_over_is_a_restart_loop_only_while_it_offers_more() {
    for (pages, calls, last) in [(2, 10, "restart_loop"), (1, 12, "end_reached")] {
        let rig = Setup::new(cursor_pages(pages)).start();
        let replies = [(); 12].map(|()| rig.orders(""));
        assert_eq!((rig.api.count(), &*replies[11].stamp("reason")), (calls, last));
    }
}

#[test]
fn two_walks_into_a_loop_bar_a_third() {
    let rig = Setup::new(|call| page([call.index as u64], "stuck")).start();
    let stuck = "more_available, cursor_loop, refused cursor_loop";
    assert_eq!([(); 3].map(|()| story(&rig.walk(""))), [stuck, stuck, "refused restart_loop"]);
    assert_eq!(rig.api.count(), 4);
}

#[test]
fn reading_a_page_again_is_charged_and_is_neither_loop_nor_duplicate() {
    let rig = Setup::new(cursor_pages(3)).start();
    let replies = ["", "cursor=to-2", "cursor=to-2", "cursor=to-3", "cursor=to-3"].map(|query| rig.orders(query));
    assert_eq!(story(&replies), "more_available, more_available, more_available, end_reached, end_reached");
    assert_eq!(["pages", "unique"].map(|key| replies[4].count("seen", key)), [5, 9]);
    assert_ne!(rig.orders("cursor=to-2").stamp("completion"), "complete");
}

#[test]
fn either_cursor_of_a_page_read_twice_carries_the_walk_on() {
    for chosen in ["cursor=old", "cursor=new"] {
        let rig = Setup::new(in_turn([page([1], "b"), page([2], "old"), page([2], "new"), last_page([3])])).start();
        let replies = ["", "cursor=b", "cursor=b", chosen].map(|query| rig.orders(query));
        replies[3].assert_verdict(COMPLETE);
    }
}

#[test]
fn a_stateful_list_may_repeat_its_cursor() {
    let pages = [page([1], "scroll"), page([2], "scroll"), page([3], "scroll"), page([], "scroll")];
    let rig = Setup::new(in_turn(pages)).rule("stateful = true\nend = 'empty_page'").start();
    let replies = ["", "cursor=scroll", "cursor=scroll", "cursor=scroll"].map(|query| rig.orders(query));
    assert_eq!(story(&replies), "more_available, more_available, more_available, end_reached");
    assert_eq!(replies[3].count("seen", "unique"), 3);
}
