//! `pagewarden list`: every record or an honest exit status, however the API pages.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::rig::*;

const BINARY: &str = env!("CARGO_BIN_EXE_pagewarden");
const TWO: &str = "{\"id\":1}\n{\"id\":2}\n";

/// Lists the orders on a proxy started for the purpose. Returns the records, the report and the API.
#[track_caller]
fn list(setup: Setup, options: &[&str], status: i32) -> (String, String, Api) {
    let (home, api) = setup.prepare();
    let output = home.run(&[&["list", ORDERS, "--agent", "ada"], options].concat());
    assert_eq!(output.code, Some(status), "{output:?} after {:?}", api.targets());
    (output.stdout, output.stderr, api)
}

fn two_pages() -> Setup {
    Setup::new(in_turn([page([1], "a+b/="), last_page([2])]))
}

#[test]
fn a_cursor_goes_into_a_query_header_form_or_body() {
    let (out, report, api) = list(two_pages(), &[], 0);
    assert_eq!((&*out, api.last().query("cursor")), (TWO, Some("a+b/=".into())));
    assert_mentions(&report, &["Completion: complete", "Pages fetched: 2"]);
    assert!(api.last().header("pagewarden-walk").is_empty());

    let call = list(two_pages().rule("cursor = 'header:X-From'"), &["-H", "X-Team: red"], 0).2.last();
    assert_eq!((call.header("x-from"), call.header("x-team")), (vec!["a+b/="], vec!["red"]));
    let posted = |at: &str| two_pages().rule(&format!("route = 'POST /orders'\ncursor = '{at}'"));
    assert_eq!(list(posted("form:from"), &["-d", "q=1"], 0).2.last().body, "q=1&from=a%2Bb%2F%3D");
    let call = list(posted("body:/paging/from"), &["-d", r#"{"q": 1}"#], 0).2.last();
    assert_eq!(call.json(), json!({"q": 1, "paging": {"from": "a+b/="}}));
}

#[test]
fn listing_never_writes_even_where_writes_are_allowed() {
    let (_, report, api) = list(two_pages().upstream("writes = 'allow'"), &["-d", "amount=5"], 1);
    assert_mentions(&report, &["listing only reads"]);
    assert_eq!(api.count(), 0);
}

#[test]
fn a_cursor_goes_to_the_route_that_continues() {
    let rule = "route = 'POST /orders'\ncontinues = 'POST /orders/more'\ncursor = 'body:/from'";
    let (out, _, api) = list(two_pages().rule(rule), &["-d", r#"{"q": 1}"#], 0);
    assert_eq!((&*out, api.last().uri.path(), api.last().json()), (TWO, "/orders/more", json!({"from": "a+b/="})));
}

#[test]
fn each_route_goes_on_at_its_own_continuation_with_what_the_rule_ignores() {
    let rule = "route = ['POST /teams', 'POST /orders']\ncontinues = ['POST /teams/more', 'POST /orders/more']";
    let setup = two_pages().rule(rule).rule("cursor = 'body:/from'\nignore = 'query:keep'");
    let (home, api) = setup.prepare();
    assert_eq!(home.run(&["list", &orders("keep=1m&paid=1"), "--agent", "ada", "-d", "{}"]).success(), TWO);
    assert_eq!(api.targets()[1], "/orders/more?keep=1m");
}

#[test]
fn a_cursor_goes_to_the_place_that_is_paired_with_its_source() {
    let setup =
        two_pages().rule("cursor = ['query:before', 'query:after']\nnext = ['body:/previous', 'body:/next_cursor']");
    assert_eq!(list(setup, &[], 0).2.last().query("after"), Some("a+b/=".into()));
}

#[test]
fn the_rest_of_a_body_keeps_its_spelling() {
    let setup = two_pages().rule("route = 'POST /orders'\ncursor = 'body:/from'");
    let (out, _, api) = list(setup, &["-d", r#"{"least": 1.50, "id": 123456789012345678901234567890}"#], 0);
    assert_eq!(out, TWO);
    assert_eq!(api.last().body, r#"{"least": 1.50, "id": 123456789012345678901234567890,"from":"a+b/="}"#);
}

#[test]
fn fields_and_matches_reach_into_arrays() {
    let order = |id, tags: [&str; 2]| json!({"id": id, "tags": tags.map(|name| json!({"name": name})), "all": tags});
    let setup = || Setup::new(in_turn([last_page([]).with("orders", [order(1, ["a", "b"]), order(2, ["c", "d"])])]));
    for wanted in ["tags.name=d", "all=d"] {
        let out = list(setup(), &["--first", wanted, "--fields", "id,tags.name,tags.0.name"], 0).0;
        assert_eq!(out.trim_end(), r#"{"id":2,"tags.name":["c","d"],"tags.0.name":"c"}"#);
    }
}

#[test]
fn links_and_next_urls_are_followed_below_a_base_path() {
    for at in ["link:next", "body:/next"] {
        let script = |call: &Call| match format!("{}/v1/orders?page=2", call.origin) {
            url if call.index == 0 => records([1]).header("link", &format!("<{url}>; rel=\"next\"")).with("next", url),
            _ => records([2]),
        };
        let setup = Setup::new(script).base_path("/v1").list(BY_LINK).rule(&format!("next_url = '{at}'"));
        let (out, _, api) = list(setup, &[], 0);
        assert_eq!((&*out, &*api.targets()[1]), (TWO, "/v1/orders?page=2"));
    }
}

#[test]
fn pages_and_offsets_are_counted() {
    for (rule, last) in [(BY_PAGE, "/orders?page=3"), (BY_OFFSET, "/orders?offset=6")] {
        let (out, _, api) = list(Setup::new(numbered(8)).list(rule), &[], 0);
        assert_eq!((out.lines().count(), &*api.targets()[2]), (8, last));
    }
}

#[test]
fn a_last_page_may_have_no_content() {
    let setup = Setup::new(in_turn([page([1, 2], "b"), Answer::empty(204)])).rule("records_optional = true");
    assert_eq!(list(setup, &[], 0).0, TWO);
}

#[test]
fn xml_records_come_as_json() {
    let pages =
        ["<R><N>1</N><O><Id>1</Id></O><Next>a&amp;b</Next></R>", "<R><N>1</N><O><T>x</T><Id>2</Id><T>y</T></O></R>"];
    let setup = Setup::new(in_turn(pages.map(|text| Answer::bytes(text).header("content-type", "text/xml"))));
    let setup = setup.rule("format = 'xml'\nrecords = 'body:/O'\nid = '/Id'\nnext = 'body:/Next'");
    let (out, _, api) = list(setup.rule("valid = { at = 'body:/N', present = true }"), &[], 0);
    assert_eq!(Vec::from_iter(out.lines()), [r#"{"Id":"1"}"#, r#"{"T":["x","y"],"Id":"2"}"#]);
    assert_eq!(api.last().query("cursor"), Some("a&b".into()));
}

#[test]
fn a_tentative_rule_of_a_profile_is_walked() {
    let script = |call: &Call| {
        let next = (call.index == 0).then(|| format!("{}/orders?page=2", call.origin));
        Answer::json(json!({"count": 2, "next": next, "results": [{"id": call.index + 1}]}))
    };
    assert_eq!(list(Setup::new(script).no_lists().upstream("profile = 'drf'"), &[], 0).0, TWO);
}

#[test]
fn a_guessed_list_is_walked_and_never_complete() {
    for setup in [Setup::new(cursor_pages(3)), Setup::new(numbered(9))] {
        let (out, report, _) = list(setup.no_lists(), &[], 3);
        assert_eq!(out.lines().count(), 9, "{report}");
        assert_mentions(&report, &["Completion: unknown"]);
    }
}

#[test]
fn a_graphql_query_with_no_variable_for_its_cursor_ends_partial_and_says_why() {
    let graphql = |data| Setup::new(in_turn([Answer::json(json!({"data": data}))])).no_lists();
    let graphql = |data| graphql(data).upstream("graphql = [{ route = 'POST /orders' }]");
    let connection = |more| json!({"nodes": [{"id": 1}], "pageInfo": {"hasNextPage": more, "endCursor": "c"}});
    let ask = |names: &[&str]| {
        let fields = names
            .iter()
            .map(|name| format!("{name}(first: 1) {{ nodes {{ id }} pageInfo {{ hasNextPage endCursor }} }}"));
        json!({"query": format!("{{ {} }}", fields.collect::<String>())}).to_string()
    };
    let (out, report, _) = list(graphql(json!({"a": connection(true)})), &["-d", &ask(&["a"])], 3);
    assert_eq!(out, "{\"id\":1}\n");
    assert_mentions(&report, &["Completion: partial", "GraphQL"]);
    let both = graphql(json!({"a": connection(false), "b": connection(false)}));
    let bare = json!({"query": "{ a(first: 1) { pageInfo { hasNextPage endCursor } } }"}).to_string();
    for (setup, query, cause) in [(both, ask(&["a", "b"]), "several lists"), (graphql(json!({})), bare, "no records")] {
        let (_, report, api) = list(setup, &["-d", &query], 1);
        assert_mentions(&report, &[cause]);
        assert_eq!(api.count(), 0);
    }
}

#[test]
fn a_graphql_query_goes_on_through_the_variable_of_its_cursor() {
    let script = |call: &Call| {
        let info = json!({"hasNextPage": call.index == 0, "endCursor": "c1"});
        Answer::json(json!({"data": {"orders": {"nodes": [{"id": call.index + 1}], "pageInfo": info}}}))
    };
    let query = "query($n: Int, $from: String) {
        orders(first: $n, after: $from) { nodes { id } pageInfo { hasNextPage endCursor } } }";
    let setup = Setup::new(script).no_lists().upstream("graphql = [{ route = 'POST /orders' }]");
    let (out, _, api) = list(setup, &["-d", &json!({"query": query, "variables": {"n": 1}}).to_string()], 0);
    assert_eq!((&*out, api.last().json()), (TWO, json!({"query": query, "variables": {"n": 1, "from": "c1"}})));
}

#[test]
fn failures_are_retried_after_the_time_that_the_api_asks_for() {
    let answers = [page([1], "b"), Answer::empty(429).header("retry-after", "1"), Answer::empty(503), last_page([2])];
    let start = Instant::now();
    let (out, _, api) = list(Setup::new(in_turn(answers)), &[], 0);
    assert_eq!((&*out, api.count()), (TWO, 4));
    assert!(start.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_partial_list_exits_with_3_and_an_error_with_1() {
    let (out, report, api) = list(Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 2"), &[], 3);
    assert_eq!((out.lines().count(), api.count()), (6, 2));
    assert_mentions(&report, &["page budget"]);
    let failing = Setup::new(in_turn([page([1], "b"), Answer::empty(500)])).policy("budget.traversal.retries = 1");
    assert_mentions(&list(failing, &[], 3).1, &["Completion: partial", "500"]);
    assert_mentions(&list(Setup::new(|_| Answer::empty(401)), &[], 1).1, &["401"]);
    assert_mentions(&list(Setup::new(|_| Answer::json(json!({"a": 1}))).no_lists(), &[], 1).1, &["not a list"]);
}

#[test]
fn a_page_one_that_leaves_no_traversal_is_an_error_that_names_its_cause() {
    assert_mentions(&list(two_pages().policy("limits.page = 8"), &[], 1).1, &["The page is larger than"]);
    let failing = Setup::new(|_| Answer::empty(503)).rule("tentative = true");
    assert_mentions(&list(failing, &[], 1).1, &["503", "in place of page one"]);
}

#[test]
fn a_wait_that_ends_after_the_deadline_is_not_begun() {
    let answers = [page([1], "b"), Answer::empty(503).header("retry-after", "86400")];
    assert_mentions(&list(Setup::new(in_turn(answers)), &[], 3).1, &["Completion: partial", "503"]);
}

#[test]
fn pages_that_other_calls_read_do_not_make_this_output_complete() {
    let rig = Setup::new(numbered(6)).list(BY_PAGE).start();
    rig.orders("page=2");
    let home = Home::new().env("PAGEWARDEN_URL", &rig.url("")).env("PAGEWARDEN_TOKEN", ADA);
    let output = home.run(&["list", ORDERS]);
    assert_eq!((output.code, output.stdout.lines().count()), (Some(3), 3));
    assert_mentions(&output.stderr, &["not the whole list"]);
}

#[test]
fn first_stops_at_the_match_and_a_miss_says_how_far_it_looked() {
    let (out, report, api) = list(Setup::new(cursor_pages(9)), &["--first", "id=5"], 0);
    assert_eq!((&*out, api.count()), ("{\"id\":5}\n", 2));
    assert_mentions(&report, &["Completion: partial", "id=5"]);
    assert_mentions(&list(two_pages(), &["--first", "ib=2"], 0).1, &["the whole list", "No record has that field"]);
    assert_mentions(&list(Setup::new(cursor_pages(ENDLESS)), &["--first", "id=0"], 3).1, &["the part that was seen"]);
}

#[test]
fn a_match_on_the_last_page_does_not_make_the_list_complete() {
    assert_mentions(&list(two_pages(), &["--first", "id=2"], 0).1, &["Completion: partial", "held back"]);
}

#[test]
fn confirm_prints_the_ids_that_differ_and_needs_ids() {
    let (out, report, _) = list(Setup::new(numbered(5)).list(BY_PAGE), &["--confirm"], 0);
    assert_eq!(out.lines().count(), 5);
    assert_mentions(&report, &["View: confirmed"]);
    let changing = || Setup::new(in_turn([last_page([1, 2]), last_page([2, 3])]));
    assert_mentions(&list(changing(), &["--confirm"], 3).1, &["first scan: 1", "second scan: 3"]);
    assert_mentions(&list(changing().rule_without("id"), &["--confirm"], 3).1, &["Not confirmed"]);
}

#[test]
fn records_are_single_lines_with_exact_numbers_and_no_credential() {
    const BIG: &str = "123456789012345678901234567890";
    let first = format!(
        "{{\"orders\": [{{\n \"id\": {BIG},\r\n \"by\": {{\"name\": \"a b\\n\"}},\n \"key\": \"{SECRET}\"\n}}], \"next_cursor\": {BIG}}}"
    );
    let setup = || Setup::new(in_turn([Answer::bytes(first.clone()).compressed("gzip"), last_page([])]));
    let (out, _, api) = list(setup(), &[], 0);
    assert!(out.starts_with(&format!(r#"{{"id":{BIG},"by":{{"name":"a b\n"}},"key":""#)), "{out}");
    assert_eq!((out.lines().count(), api.last().query("cursor")), (1, Some(BIG.into())));
    assert_omits(&out, &[SECRET]);
    let out = list(setup(), &["--fields", "by.name,id,none"], 0).0;
    assert_eq!(out.trim_end(), format!(r#"{{"by.name":"a b\n","id":{BIG},"none":null}}"#));
}

#[test]
fn a_closed_pipe_ends_the_walk_quietly_and_is_no_success() {
    for pages in [5, 1] {
        let rig = Setup::new(cursor_pages(pages)).start();
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(BINARY);
        command.args(["list", ORDERS]).env_clear().env("PAGEWARDEN_URL", rig.url("")).env("PAGEWARDEN_TOKEN", ADA);
        let output = command.stdin(Stdio::null()).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr, rig.api.count()), (Some(1), &b""[..], 1));
        assert_mentions(&rig.get("/_pagewarden/report").text(), &["Completion: partial"]);
    }
}

#[test]
fn inside_run_the_walk_belongs_to_that_run_and_is_reported_once() {
    let (home, _api) = two_pages().prepare();
    let output = home.run(&["run", "--agent", "ada", "--require-complete", "--", BINARY, "list", ORDERS]);
    assert_eq!(output.stderr.matches("Completion: complete").count(), 1, "{output:?}");
    assert_mentions(&output.stderr, &["2 records from 2 pages; the list is complete."]);
    assert_eq!(output.success(), TWO);
}
