//! With no rule, a list still has a budget, and `suggest` prints the rule that it lacks.

use serde_json::Value;

use crate::rig::*;

const GUESSED_END: &str = "unknown guessed_end stop";

/// A way to page. Pages are counted from 0, and each has two records.
#[derive(Clone, Copy)]
struct Style {
    name: &'static str,
    /// A query string, or a JSON body to post.
    ask: fn(u64) -> String,
    /// From the page's records, the next page if there is one, the total, and the list's URL.
    answer: fn(Value, Option<u64>, u64, &str) -> Answer,
}

const PATH: &str = "/shops/7/carts/8/orders";

fn token(page: u64) -> String {
    format!("tok-{page}")
}

fn later(page: u64, query: String) -> String {
    if page == 0 { String::new() } else { query }
}

fn by_token(name: &str, page: u64) -> String {
    later(page, format!("{name}={}", token(page)))
}

fn flagged(records: Value, next: Option<u64>, _: u64, _: &str) -> Answer {
    Answer::json(json!({"data": records, "has_more": next.is_some()}))
}

fn with_cursor(records: Value, next: Option<u64>, _: u64, _: &str) -> Answer {
    Answer::json(json!({"orders": records, "meta": {"next_cursor": next.map(token)}}))
}

fn with_url(records: Value, next: Option<u64>, _: u64, url: &str) -> Answer {
    Answer::json(json!({"results": records, "next": next.map(|page| format!("{url}?zork={}", token(page)))}))
}

fn with_header(records: Value, name: &str, value: Option<String>) -> Answer {
    value.iter().fold(Answer::json(records), |answer, value| answer.header(name, value))
}

const STYLES: &[Style] = &[
    Style { name: "cursor", ask: |page| by_token("cursor", page), answer: with_cursor },
    Style { name: "unusual name", ask: |page| by_token("zork", page), answer: with_cursor },
    Style { name: "next URL", ask: |page| by_token("zork", page), answer: with_url },
    Style {
        name: "POST",
        ask: |page| json!({"q": "x", "paging": {"resume": (page > 0).then(|| token(page))}}).to_string(),
        answer: with_cursor,
    },
    Style {
        name: "header",
        ask: |page| by_token("cursor", page),
        answer: |records, next, _, _| with_header(records, "x-next-cursor", next.map(token)),
    },
    Style {
        name: "number in a header",
        ask: |page| format!("page={}", page + 1),
        answer: |records, next, _, _| with_header(records, "x-next-page", next.map(|page| (page + 1).to_string())),
    },
    Style {
        name: "link",
        ask: |page| later(page, format!("page={}", page + 1)),
        answer: |records, next, _, url| {
            with_header(records, "link", next.map(|page| format!("<{url}?page={}>; rel=\"next\"", page + 1)))
        },
    },
    Style { name: "last record", ask: |page| later(page, format!("starting_after={}", page * 2)), answer: flagged },
    Style { name: "since an id", ask: |page| later(page, format!("since_id={}", page * 2)), answer: flagged },
    Style { name: "pages", ask: |page| format!("page={}&per_page=2", page + 1), answer: flagged },
    Style { name: "pages from 0", ask: |page| format!("page={page}"), answer: flagged },
    Style { name: "short name", ask: |page| format!("p={}", page + 1), answer: flagged },
    Style { name: "offsets", ask: |page| format!("start={}&limit=2", page * 2), answer: flagged },
    Style {
        name: "total",
        ask: |page| format!("offset={}", page * 2),
        answer: |records, _, total, _| Answer::json(json!({"items": records, "total": total})),
    },
];

impl Style {
    fn setup(self, pages: u64) -> Setup {
        let script = move |call: &Call| {
            let asked = String::from_utf8_lossy(&call.body) + call.uri.query().unwrap_or_default();
            let page = (0..100).find(|page| (self.ask)(*page) == asked).unwrap();
            let records = json!([{"id": page * 2 + 1}, {"id": page * 2 + 2}]);
            (self.answer)(
                records,
                Some(page + 1).filter(|next| *next < pages),
                pages * 2,
                &(call.origin.clone() + PATH),
            )
        };
        Setup::new(script).no_lists().upstream(&format!("reads = ['POST {PATH}']"))
    }

    fn walk(self, rig: &Rig, pages: u64) -> Vec<Reply> {
        let send = |asked: String| match asked.starts_with('{') {
            true => rig
                .request("POST", &format!("/shop{PATH}"))
                .header("content-type", "application/json")
                .body(asked)
                .send(),
            false => rig.get(format!("/shop{PATH}?{asked}").trim_end_matches('?')),
        };
        (0..pages).map(self.ask).map(send).collect()
    }
}

#[test]
fn an_endless_list_stops_at_its_budget_in_every_style() {
    for style in STYLES {
        let rig = style.setup(ENDLESS).policy("budget.traversal.pages = 3").start();
        let story = story(&style.walk(&rig, 4));
        assert_eq!(story, "more_available, more_available, page_budget, refused page_budget", "{}", style.name);
        assert_eq!(rig.api.count(), 3, "{}", style.name);
    }
}

#[test]
fn a_healthy_list_can_be_walked_again_and_again_and_is_never_complete() {
    for style in STYLES {
        let rig = style.setup(4).policy("budget.traversal.pages = 5").start();
        for pages in [4, 4, 1, 1, 2, 4, 4] {
            let replies = style.walk(&rig, pages);
            let is_fine = |reply: &Reply| [MORE, GUESSED_END].contains(&&*reply.verdict()) && !reply.is_refusal();
            assert!(replies.iter().all(is_fine), "{}: {}", style.name, story(&replies));
        }
    }
}

#[test]
fn the_suggested_rule_makes_the_same_walk_complete() {
    for style in STYLES {
        let mut rig = style.setup(3).start();
        style.walk(&rig, 3);
        let rule = rig.home.run(&["suggest"]).success();
        rig.home.write("pagewarden.toml", &(rig.home.read("pagewarden.toml") + &rule));
        rig.home.run(&["check"]).success();
        assert_omits(&rig.home.run(&["suggest"]).success(), &["route"]);
        rig.crash_and_restart();
        let story = story(&style.walk(&rig, 3));
        assert_eq!(story, "more_available, more_available, end_reached", "{}: {rule}", style.name);
        assert_omits(&rig.home.contents(), &["tok-1", "tok-2"]);
    }
}

fn guessing(answers: impl IntoIterator<Item = Answer>) -> Rig {
    Setup::new(in_turn(Vec::from_iter(answers))).no_lists().start()
}

#[test]
fn three_empty_pages_in_a_row_are_allowed_and_four_are_not() {
    let empty = |count: u64| (0..count).map(|number| page([], token(number)));
    guessing(empty(3).chain([last_page([1])])).walk_to_end("").assert_verdict(GUESSED_END);
    let rig = guessing(empty(9));
    rig.walk_to_end("").assert_refused(403, "empty_page");
    assert_eq!(rig.api.count(), 4);
}

#[test]
fn a_repeated_cursor_is_a_loop_only_once_it_brings_nothing_new() {
    let rig = guessing([page([1], "same"), page([2], "same"), page([3], "same")]);
    rig.walk_to_end("").assert_refused(403, "cursor_loop");
    assert_eq!(rig.api.count(), 4);
}

#[test]
fn a_cursor_from_elsewhere_is_not_refused() {
    let rig = Setup::new(cursor_pages(9)).no_lists().start();
    for query in ["", "cursor=to-7", "cursor=to-2&state=shut"] {
        rig.orders(query).assert_verdict(MORE);
    }
}

#[test]
fn polling_a_short_list_is_not_disturbed() {
    let rig = guessing([last_page([1])]);
    for _ in 0..30 {
        rig.orders("").assert_verdict(GUESSED_END);
    }
}

#[test]
fn a_second_list_on_one_path_has_a_budget_too() {
    let script = |call: &Call| match call.query("kind") {
        None => last_page([1]),
        Some(_) => Answer::json(json!({"users": [{"id": call.index}], "next_cursor": token(call.index as u64)})),
    };
    let rig = Setup::new(script).no_lists().policy("budget.traversal.pages = 3").start();
    rig.orders("");
    rig.walk_to_end("kind=users").assert_refused(403, "page_budget");
}

#[test]
fn a_guess_takes_no_overlong_name_and_finds_an_envelope_behind_much_data() {
    let wide = |inner: Value| (0..64).map(|number| (format!("k{number}"), inner.clone())).collect::<Value>();
    let data = wide(wide(json!(0)));
    let script = move |call: &Call| {
        let name = "n".repeat(call.uri.path()[1..].parse().unwrap());
        Answer::json(json!({"users": data, "teams": data, name: [{"id": 1}], "meta": {"has_more": false}}))
    };
    let rig = Setup::new(script).no_lists().start();
    rig.get("/shop/128").assert_verdict(GUESSED_END);
    assert_eq!(rig.get("/shop/129").stamp("traversal"), "");
}

#[test]
fn a_request_full_of_nulls_keeps_its_walk() {
    let nulls = |count| (0..count).map(|number| (format!("f{number}"), Value::Null)).collect::<Value>();
    let filter: Value = (0..8).map(|number| (format!("g{number}"), nulls(60))).collect();
    let script = |call: &Call| Answer::json(json!({"data": [{"id": call.index}], "has_more": true}));
    let rig = Setup::new(script).no_lists().upstream("reads = ['POST /search']").start();
    for page in 1..=3 {
        let reply = rig.request("POST", "/shop/search").json(json!({"filter": filter, "page": page})).send();
        assert_eq!(reply.count("seen", "pages"), page);
    }
}
