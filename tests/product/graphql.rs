//! Relay connections: how a query's spelling, and its other connections, bear on the verdict.

use serde_json::Value;

use crate::rig::*;

const PAGE: &str = "nodes { id } pageInfo { hasNextPage endCursor }";
const NESTED: &str = "partial nested_truncated stop";

fn shop(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Setup {
    Setup::new(script).no_lists().upstream("graphql = [{ route = ['POST /graphql', 'GET /graphql'] }]")
}

/// Answers with each of these as `data`.
fn serving(data: impl IntoIterator<Item = Value>) -> Rig {
    shop(in_turn(data.into_iter().map(|data| Answer::json(json!({"data": data}))).collect::<Vec<_>>())).start()
}

/// `PAGE` in the query stands for the usual selection.
fn ask(rig: &Rig, query: &str, variables: Value) -> Reply {
    let query = query.replace("PAGE", PAGE);
    rig.request("POST", "/shop/graphql").json(json!({"query": query, "variables": variables})).send()
}

fn plain(rig: &Rig, query: &str) -> Reply {
    ask(rig, query, json!({}))
}

/// One record, whose cursor is `cursor-ID`.
fn connection(id: u64, more: bool) -> Value {
    json!({"nodes": [{"id": id}], "pageInfo": {"hasNextPage": more, "endCursor": format!("cursor-{id}")}})
}

/// Connections `a` and `b` of so many pages, at the cursors in the variables of those names.
fn two_lists(pages: [u64; 2]) -> impl Fn(&Call) -> Answer {
    move |call| {
        let list = |name: &str, pages: u64| match call.json()["variables"][name].as_str() {
            Some(cursor) if cursor[7..] == pages.to_string() => {
                json!({"nodes": [], "pageInfo": {"hasNextPage": false, "endCursor": null}})
            }
            cursor => {
                let number = cursor.map_or(1, |cursor| cursor[7..].parse::<u64>().unwrap() + 1);
                connection(number, number < pages)
            }
        };
        Answer::json(json!({"data": {"a": list("a", pages[0]), "b": list("b", pages[1])}}))
    }
}

const BOTH: &str = "query($a: String, $b: String) { a(first: 1, after: $a) { PAGE } b(first: 1, after: $b) { PAGE } }";

fn after(page: u64) -> Option<String> {
    (page > 0).then(|| format!("cursor-{page}"))
}

#[test]
fn every_spelling_of_a_query_shares_one_budget_and_no_cursor_is_logged() {
    let spellings = [
        "{ orders(first: 1, state: OPEN) { PAGE } }",
        r#"{ mine: orders(state: OPEN, after: "cursor-1", first: 1) { PAGE } }"#,
        "query Q($c: String, $s: State = OPEN) { orders(first: 1, state: $s, after: $c) { ...F } } fragment F on C { PAGE }",
        r#"query($d: String = "cursor-3") { ... on Query { orders(first: 1, state: OPEN, after: $d) { PAGE } } }"#,
    ];
    let script = |call: &Call| {
        let page = connection(call.index as u64 + 1, true);
        Answer::json(json!({"data": {"orders": page, "mine": page}}))
    };
    let rig = shop(script).policy("budget.traversal.pages = 4").start();
    let replies = spellings.map(|query| ask(&rig, query, json!({"c": "cursor-2"})));
    assert_eq!(story(&replies), "more_available, more_available, more_available, page_budget");
    ask(&rig, spellings[2], json!({"c": "cursor-4"})).assert_refused(403, "page_budget");
    ask(&rig, spellings[2], json!({"c": "cursor-2", "s": "SHUT"})).assert_refused(403, "query_changed");
    ask(&rig, spellings[2], json!({"c": "cursor-9"})).assert_refused(403, "unknown_cursor");
    assert_eq!(rig.api.count(), 4);
    rig.events("refusal", 3);
    assert_omits(
        &(rig.home.contents() + &rig.proxy.stderr()),
        &["cursor-1", "cursor-2", "cursor-3", "cursor-4", "cursor-9"],
    );
}

#[test]
fn edges_give_the_cursor_and_aliases_are_followed() {
    let page = |id: u64| json!({"o": {"e": [{"c": format!("at-{id}"), "n": {"id": id}}], "p": {"m": id < 2}}});
    let rig = serving([page(1), page(2)]);
    let query = "query($c: ID) { o: orders(first: 1, after: $c) { e: edges { c: cursor n: node { id } } p: pageInfo { m: hasNextPage } } }";
    plain(&rig, query).assert_verdict(MORE);
    assert_eq!(ask(&rig, query, json!({"c": "at-1"})).assert_verdict(COMPLETE).count("seen", "unique"), 2);
}

#[test]
fn a_backward_walk_ends_by_its_own_flag() {
    let page = |id: u64| json!({"orders": {"nodes": [{"id": id}], "pageInfo": {"hasNextPage": false, "hasPreviousPage": id > 1, "startCursor": "s"}}});
    let rig = serving([page(2), page(1)]);
    let query = "query($c: ID) { orders(last: 1, before: $c) { nodes { id } pageInfo { hasNextPage hasPreviousPage startCursor } } }";
    plain(&rig, query).assert_verdict(MORE);
    ask(&rig, query, json!({"c": "s"})).assert_verdict(COMPLETE);
}

#[test]
fn a_query_that_leaves_out_the_flag_is_never_complete() {
    let rig = serving([json!({"orders": connection(1, false)})]);
    for query in [
        "{ orders(first: 1, q: 1) { nodes { id } } }",
        "{ orders(first: 1, q: 2) { nodes { id } pageInfo @skip(if: true) { hasNextPage } } }",
        "query($p: Boolean = false) { orders(first: 1, q: 3) { nodes { id } pageInfo { hasNextPage @include(if: $p) } } }",
        "{ orders(first: 1, q: 4) { nodes { id } pageInfo { hasNextPage: hasPreviousPage } } }",
        "{ orders(last: 1, q: 5) { PAGE } }",
    ] {
        plain(&rig, query).assert_verdict("unknown end_hidden stop");
    }
    plain(&rig, "{ orders(first: 1) @include(if: true) { PAGE } other(first: 1) @skip(if: true) { PAGE } }")
        .assert_verdict(COMPLETE);
}

#[test]
fn a_later_page_is_not_taken_for_page_one() {
    let rig = serving([json!({"orders": connection(9, false)})]);
    for arguments in
        ["first: 1, offset: 8", "page: 9", r#"paging: { first: 1, after: "cursor-8" }"#, r#"first: 9, before: "c""#]
    {
        plain(&rig, &format!("{{ orders({arguments}) {{ PAGE }} }}")).assert_verdict("unknown rule_mismatch stop");
    }
    plain(&rig, "{ orders(first: 1, after: 8) { PAGE } }").assert_refused(403, "unknown_cursor");
    plain(&rig, r#"{ orders(first: 1, offset: 0, made: { after: "2020-01-01" }) { PAGE } }"#).assert_verdict(COMPLETE);
}

#[test]
fn errors_beside_data_make_no_page() {
    let good = Answer::json(json!({"data": {"orders": connection(1, false)}}));
    let rig = shop(in_turn([good.clone().with("errors", json!([{"message": "late"}])), good])).start();
    plain(&rig, "{ orders(first: 1) { PAGE } }").assert_verdict("partial upstream_error retry");
    plain(&rig, "{ orders(first: 1) { PAGE } }").assert_verdict(COMPLETE);
}

#[test]
fn one_connection_may_finish_while_another_goes_on() {
    // A client sends the finished one's last cursor again, or the cursor that led to its last page.
    for last in [2, 1] {
        let rig = shop(two_lists([2, 6])).start();
        for page in 0..6 {
            let reply = ask(&rig, BOTH, json!({"a": after(page.min(last)), "b": after(page)}));
            reply.assert_verdict(if page < 5 { MORE } else { COMPLETE });
        }
    }
}

#[test]
fn a_connection_that_ended_with_a_caveat_bars_its_siblings_complete() {
    let lists = two_lists([2, 6]);
    let script = move |call: &Call| {
        let mut body: Value = serde_json::from_slice(&lists(call).content()).unwrap();
        if call.index == 1 {
            body["data"]["a"]["nodes"] = json!([{"id": 1}]);
        }
        Answer::json(body)
    };
    let rig = shop(script).start();
    let replies: Vec<_> =
        (0..6).map(|page| ask(&rig, BOTH, json!({"a": after(page.min(2)), "b": after(page)}))).collect();
    replies[5].assert_verdict(NESTED);
}

#[test]
fn a_sibling_left_at_page_one_costs_nothing_and_bars_complete_if_it_has_more() {
    for (pages, end) in [(1, COMPLETE), (2, NESTED)] {
        let rig = shop(two_lists([pages, 14])).policy("budget.traversal.pages = 14").start();
        for page in 0..14 {
            ask(&rig, BOTH, json!({"b": after(page)})).assert_verdict(if page < 13 { MORE } else { end });
        }
    }
}

#[test]
fn an_inner_connection_with_more_bars_complete_and_can_be_read_on() {
    let orders = |more| json!({"orders": {"nodes": [{"id": 1, "lines": connection(1, more)}], "pageInfo": {"hasNextPage": false}}});
    let rig = serving([orders(false), orders(true), json!({"node": {"lines": connection(2, false)}})]);
    let query = "{ orders(first: 1) { nodes { id lines(first: 1) { PAGE } } pageInfo { hasNextPage } } }";
    plain(&rig, query).assert_verdict(COMPLETE);
    plain(&rig, query).assert_verdict(NESTED);
    let rest = plain(&rig, r#"{ node(id: 1) { ... on Order { lines(first: 1, after: "cursor-1") { PAGE } } } }"#);
    assert_eq!(rest.assert_relayed(200).stamp("completion"), "partial");
}

#[test]
fn a_connection_in_each_element_of_an_array_bars_its_siblings_complete() {
    let rig = serving([json!({"orders": connection(1, false), "shops": [{"staff": connection(1, true)}]})]);
    plain(&rig, "{ orders(first: 1) { PAGE } shops { staff(first: 1) { PAGE } } }").assert_verdict(NESTED);
}

#[test]
fn a_query_in_the_url_is_metered_and_one_with_no_connection_is_not() {
    let rig = serving([json!({"orders": connection(1, false)}), json!({"me": {"tags": ["a"]}})]);
    let fields = form_urlencoded::Serializer::new(String::new())
        .append_pair("query", &format!("{{ orders(first: 1) {{ {PAGE} }} }}"))
        .finish();
    rig.get(&format!("/shop/graphql?{fields}")).assert_verdict(COMPLETE);
    assert_eq!(plain(&rig, "{ me { tags } }").assert_relayed(200).stamp("completion"), "");
}

#[test]
fn what_is_not_surely_a_query_is_a_write() {
    let rig = serving([json!({})]);
    let post = |target: &str| rig.request("POST", &format!("/shop/graphql{target}"));
    for body in [
        json!({"query": "mutation { wipe }"}),
        json!({"query": "subscription { news }"}),
        json!({"query": "query A { me } mutation B { wipe }", "operationName": "A"}),
        json!({"query": "{ me } # note\rmutation B { wipe }"}),
        json!({"query": "{ me"}),
        json!({"query": "{ me }", "Query": "mutation { wipe }"}),
        json!({"query": "{ me }", "extensions": {"persistedQuery": {"sha256Hash": "ab"}}}),
        json!({"query": "{ me }", "documentId": "ab"}),
        json!([{"query": "{ me }"}, {"query": "mutation { wipe }"}]),
    ] {
        post("").json(body).send().assert_refused(403, "write_refused");
    }
    for request in [
        post("?query=mutation%7Bwipe%7D").json(json!({"query": "{ me }"})),
        post("?Query=mutation%7Bwipe%7D").json(json!({"query": "{ me }"})),
        post("?documentId=ab").json(json!({"query": "{ me }"})),
        post("").body(r#"{"query": "{ me }", "query": "mutation { wipe }"}"#),
        post("").form(r#"{"query": "{ me } #&query=mutation{wipe}&"}"#),
        post("").form("{ me } #&query=mutation{wipe}"),
        rig.request("GET", "/shop/graphql?query=mutation%7Bwipe%7D"),
        rig.request("GET", "/shop/graphql?query=%7Bme%7D&query=mutation%7Bwipe%7D"),
        rig.request("GET", "/shop/graphql?query=%7Bme%7D&doc_id=7"),
    ] {
        request.send().assert_refused(403, "write_refused");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn cycles_and_bombs_are_refused_quickly() {
    let rig = serving([json!({})]);
    let doubling = |leaf: &str| {
        let fragments: String = (0..40).map(|n| format!("fragment F{n} on T {{ ...F{0} ...F{0} }} ", n + 1)).collect();
        format!("{{ ...F0 }} {fragments} fragment F40 on T {{ {leaf} }}")
    };
    for query in [
        "{ ...A } fragment A on T { x { ...B } } fragment B on T { ...A }".to_owned(),
        doubling("id"),
        doubling(&"x".repeat(500_000)),
        doubling(&format!("id {}", "@d ".repeat(10_000))),
        doubling(&format!("id(x: [{}])", "[]".repeat(10_000))),
        "{ a ".repeat(20_000) + &"}".repeat(20_000),
        format!("{{ a(x: {}{}) }}", "[".repeat(20_000), "]".repeat(20_000)),
    ] {
        let start = std::time::Instant::now();
        plain(&rig, &query).assert_refused(400, "bad_request");
        assert!(start.elapsed().as_secs() < 15, "{query:.60}");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn what_a_query_expands_to_is_paid_for_before_it_is_built() {
    let rig = serving([json!({"orders": connection(1, false)})]);
    let variables = json!({"large": vec![1; 100_000]});
    ask(&rig, "query($large: [Int]) { orders(first: 1) { PAGE } }", variables.clone()).assert_verdict(COMPLETE);
    ask(&rig, "query($large: [Int]) { orders(first: 1, in: $large) { PAGE } }", variables)
        .assert_refused(400, "bad_request");

    let padded = format!("{{ {} }} fragment F on Query {{ a {} }}", "...F ".repeat(3000), ",".repeat(3000));
    plain(&rig, &padded).assert_refused(400, "bad_request");
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn variables_that_cannot_be_read_never_make_a_later_page_the_first() {
    let rig = serving([json!({"orders": connection(1, false)})]);
    let query = format!("query($a: ID) {{ orders(first: 1, after: $a) {{ {PAGE} }} }}");
    for variables in [r#""{\"a\": \"\ud83d\"}""#, r#"{"a": "\ud83d"}"#, r#"{"a": "late", "\ud83d": 1}"#] {
        let body = format!(r#"{{"query": "{query}", "variables": {variables}}}"#);
        rig.request("POST", "/shop/graphql").body(body).send().assert_refused(400, "bad_request");
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn a_connection_without_its_flag_may_have_more_if_it_is_full_or_short_of_its_total() {
    for (first, count, total, verdict) in
        [(9, 3, 3, COMPLETE), (3, 3, 3, NESTED), (500, 100, 0, NESTED), (9, 3, 4, NESTED)]
    {
        let lines = json!({"nodes": vec![json!({"id": 1}); count], "totalCount": total});
        let rig =
            serving([json!({"orders": {"nodes": [{"id": 1, "lines": lines}], "pageInfo": {"hasNextPage": false}}})]);
        let query = format!(
            "{{ orders(first: 1) {{ PAGE nodes {{ lines(first: {first}) {{ totalCount nodes {{ id }} }} }} }} }}"
        );
        plain(&rig, &query).assert_verdict(verdict);
    }
}

#[test]
fn a_field_at_the_top_with_only_nodes_bars_its_siblings_complete() {
    let rig = serving([json!({"orders": connection(1, false), "shops": {"nodes": [{"id": 1}]}})]);
    plain(&rig, "{ orders(first: 1) { PAGE } shops { nodes { id } } }").assert_verdict(NESTED);
    assert_eq!(plain(&rig, "{ shops { nodes { id } } }").assert_relayed(200).stamp("completion"), "");
}

#[test]
fn a_page_whose_records_were_not_asked_for_is_no_part_of_a_walk() {
    let rig = serving([json!({"orders": connection(1, true)}), json!({"orders": connection(2, false)})]);
    plain(&rig, "{ orders(first: 1) { pageInfo { hasNextPage endCursor } } }").assert_verdict(MORE);
    plain(&rig, r#"{ orders(first: 1, after: "cursor-1") { PAGE } }"#).assert_refused(403, "query_changed");
}

#[test]
fn edges_with_nothing_but_cursors_are_no_part_of_a_walk_for_records() {
    let first = json!({"edges": [{"cursor": "cursor-1"}], "pageInfo": {"hasNextPage": true, "endCursor": "cursor-1"}});
    let rig = serving([json!({"a": first}), json!({"a": connection(2, false)})]);
    plain(&rig, "{ a(first: 1) { edges { cursor } pageInfo { hasNextPage endCursor } } }");
    assert_ne!(plain(&rig, r#"{ a(first: 1, after: "cursor-1") { PAGE } }"#).stamp("completion"), "complete");
}

#[test]
fn records_may_be_selected_as_items() {
    let rig = serving([json!({"a": {"items": [{"id": 1}, {"id": 2}], "pageInfo": {"hasNextPage": false}}})]);
    let reply = plain(&rig, "{ a(first: 5) { items { id } pageInfo { hasNextPage } } }");
    assert_eq!(reply.count("seen", "records"), 2);
}
