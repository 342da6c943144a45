//! The journal answers questions: `audit show`, `audit report` and `audit why`.

use serde_json::Value;

use crate::rig::*;

const ACTIONS: &str = "actions = [{ route = 'DELETE /orders/{order}', target = 'path:order' }]";

fn audit(rig: &Rig, arguments: &str) -> String {
    rig.home.run(&Vec::from_iter(["audit"].into_iter().chain(arguments.split(' ')))).success()
}

fn shown(rig: &Rig, filters: &str) -> Vec<Value> {
    audit(rig, &format!("show --json {filters}")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Fails unless the rebuilt reports are the live ones, as text and as JSON. Returns their reasons.
#[track_caller]
fn same_as_live(rig: &Rig) -> String {
    let text = rig.get("/_pagewarden/report").text();
    let live = rig.request("GET", "/_pagewarden/report").header("accept", "application/json").send().json();
    assert_eq!(audit(rig, "report --agent ada"), format!("Run: ada\n\n{text}"));
    let mut rebuilt: Vec<serde_json::Map<_, _>> = serde_json::from_str(&audit(rig, "report --run ada --json")).unwrap();
    rebuilt.iter_mut().for_each(|report| assert_eq!(report.shift_remove("run").unwrap(), "ada"));
    assert_eq!(json!(rebuilt), live["traversals"]);
    rebuilt.iter().map(|report| report["reason"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn tell(rig: &Rig, reply: &Reply, what: &str) -> Request {
    rig.request("POST", &format!("{}/{what}", reply.report_path()))
}

#[test]
fn a_report_follows_a_walk_through_budget_grant_write_and_second_scan() {
    let rig = Setup::new(cursor_pages(3)).rule(ACTIONS).allow_writes().policy("budget.traversal.pages = 2").start();
    rig.request("GET", ORDERS).token(BOB).send();
    let refused = rig.walk_to_end("limit=3&paid=1");
    assert_eq!(same_as_live(&rig), "page_budget");
    rig.home.run(&["grant", &refused.stamp("traversal"), "--pages", "5"]).success();
    assert_eq!(same_as_live(&rig), "more_available");
    rig.orders("limit=3&paid=1&cursor=to-3").assert_verdict(COMPLETE);
    rig.request("DELETE", "/shop/orders/4").send();
    rig.orders("limit=3&paid=1");
    assert_eq!(same_as_live(&rig), "end_reached");
    assert_mentions(&audit(&rig, "report"), &["Action taken: DELETE /orders/4", "Run: bob"]);
    assert_eq!(audit(&rig, "report --all --run ada").matches("Scope:").count(), 2);
    assert_eq!(audit(&rig, "report --reason end_reached --format csv").lines().count(), 2);
}

#[test]
fn a_write_that_no_report_shows_is_counted() {
    let rig = Setup::new(cursor_pages(1)).rule(ACTIONS).allow_writes().start();
    rig.walk_to_end("");
    for order in ["1", "98", "99"] {
        rig.request("DELETE", &format!("/shop/orders/{order}")).send();
    }
    assert_mentions(&rig.home.run(&["audit", "report"]).stderr, &["ada also made 2 writes"]);
    assert_eq!(shown(&rig, r#"--contains "basis":null"#).len(), 2);
}

#[test]
fn a_report_knows_of_stops_cuts_and_the_runs_own_writes() {
    let rig = Setup::new(cursor_pages(2)).rule(ACTIONS).allow_writes().start();
    tell(&rig, &rig.orders("n=1"), "stop").json(json!({"finding": "order 2\u{1b}[2J"})).send();
    tell(&rig, &rig.walk_to_end("n=2"), "cut").send();
    rig.walk("n=3");
    rig.walk("n=3");
    rig.orders("n=4");
    rig.request("DELETE", "/shop/orders/1").send();
    assert_eq!(same_as_live(&rig), "stopped_by_agent result_cut end_reached more_available");
    rig.orders("n=4&cursor=to-2");
    assert_eq!(same_as_live(&rig), "stopped_by_agent result_cut end_reached changed_by_run");
}

#[test]
fn a_report_loses_a_verdict_that_was_withdrawn_and_keeps_one_that_was_not() {
    let more = |ids: &[u64]| records(ids.to_vec()).with("has_more", false);
    let rig =
        Setup::new(in_turn([more(&[1]), Answer::empty(500), more(&[2]), Answer::empty(404)])).list(BY_PAGE).start();
    rig.orders("").assert_verdict(COMPLETE);
    rig.orders("page=2");
    assert_eq!(same_as_live(&rig), "end_reached");
    rig.orders("page=2");
    rig.orders("leaves=nothing");
    assert_eq!(same_as_live(&rig), "rule_mismatch");
}

#[test]
fn a_last_page_counts_only_once_it_is_delivered() {
    let mut rig = Setup::new(in_turn([large(1).with("next_cursor", Value::Null)])).start();
    rig.wire().request("GET /shop/orders", &[]).expect_status(200);
    rig.events("standing", 1);
    assert_eq!(same_as_live(&rig), "gap");

    let mut agent = rig.wire();
    assert_mentions(&agent.request("GET /shop/orders?n=2", &[]).expect_status(200), &["end_reached"]);
    rig.crash_and_restart();
    assert_eq!(audit(&rig, "report").matches("Completion: partial").count(), 2);
}

#[test]
fn a_report_counts_a_page_whose_agent_hung_up_before_it_came() {
    let rig = Setup::new(in_turn([last_page([1]).after(&Gate::closed())])).start();
    let mut agent = rig.wire();
    agent.request("GET /shop/orders", &[]);
    rig.api.wait_for_calls(1);
    drop(agent);
    rig.events("standing", 1);
    assert_eq!(same_as_live(&rig), "gap");
}

#[test]
fn each_list_of_a_graphql_answer_and_a_guessed_one_has_its_report() {
    let list = |more| json!({"nodes": [{"id": 1}], "pageInfo": {"hasNextPage": more, "endCursor": "c"}});
    let script = in_turn([
        Answer::json(json!({"data": {"a": list(false), "b": list(true)}})),
        page([1], "to-2"),
        last_page([2]),
    ]);
    let rig = Setup::new(script).no_lists().upstream("graphql = [{ route = 'POST /graphql' }]").start();
    let page = "(first: 1) { nodes { id } pageInfo { hasNextPage endCursor } }";
    rig.request("POST", "/shop/graphql").json(json!({"query": format!("{{ a{page} b{page} }}")})).send();
    rig.orders("limit=1");
    assert_eq!(same_as_live(&rig), "end_reached more_available more_available");
    rig.orders("limit=1&cursor=to-2");
    assert_eq!(same_as_live(&rig), "end_reached more_available guessed_end");
}

#[test]
fn a_scan_that_the_proxy_has_forgotten_does_not_speak_for_a_later_look() {
    let rig = Setup::new(cursor_pages(2)).policy("budget = { run.window = '1s', traversal.deadline = '1s' }").start();
    let last = rig.walk_to_end("");
    eventually("the traversal to expire", || (rig.get(&last.report_path()).status == 404).then_some(()));
    rig.orders("");
    let reports: Vec<Value> = serde_json::from_str(&audit(&rig, "report --json")).unwrap();
    assert_eq!(reports.iter().map(|report| &report["completion"]).collect::<Vec<_>>(), ["complete", "partial"]);
}

#[test]
fn lines_are_chosen_by_each_filter_and_followed() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 1").start();
    let refused = rig.walk_to_end("tag=Blue");
    std::thread::sleep(std::time::Duration::from_millis(2));
    rig.request("GET", ORDERS).token(BOB).send();
    let time = shown(&rig, "--run bob")[0]["time"].as_str().unwrap().to_owned();
    for (filters, expected) in [
        ("--agent ada".to_owned(), "request response refusal"),
        (format!("--traversal {} --last 2", refused.stamp("traversal")), "response refusal"),
        (format!("--request {}", refused.stamp("request")), "refusal"),
        ("--reason page_budget --run ada".into(), "response refusal"),
        ("--contains tag=blue --event request".into(), "request"),
        (format!("--since {time}"), "request response"),
        (format!("--since 1h --until {time} --from 3"), "response refusal"),
        ("--until 2001-02-03".into(), ""),
    ] {
        let lines = shown(&rig, &filters);
        assert_eq!(
            lines.iter().map(|line| line["event"].as_str().unwrap()).collect::<Vec<_>>().join(" "),
            expected,
            "{filters}"
        );
    }
    assert_mentions(&rig.home.run(&["audit", "show", "--reason", "budget"]).stderr, &["page_budget"]);

    let mut follower = rig.home.spawn(&["audit", "show", "--follow", "--event", "refusal"]);
    follower.wait_for("403 partial page_budget GET /shop/orders?tag=Blue");
    rig.request("GET", ORDERS).token("nobody").send();
    follower.wait_for("401 unknown_agent");
    assert_eq!(follower.stdout().lines().count(), 3);
}

#[test]
fn what_an_agent_wrote_stays_text_in_a_terminal_and_a_spreadsheet() {
    let rig = Setup::new(cursor_pages(2)).start();
    let finding = "=HYPERLINK(\"x\",1)\r\n\u{1b}[2J\u{9b}\u{202e}";
    tell(&rig, &rig.orders(""), "stop").json(json!({"finding": finding})).send();
    let refused = rig.request("+SUM", ORDERS).send();
    for command in ["show".to_owned(), "report".into(), format!("why {}", refused.stamp("request"))] {
        for format in ["table", "json", "csv"] {
            let output = audit(&rig, &format!("{command} --format {format}"));
            assert_omits(&output, &["\u{1b}", "\r", "\u{9b}", "\u{202e}"]);
            if format == "csv" {
                let rows: Vec<_> =
                    csv::Reader::from_reader(output.as_bytes()).into_records().map(Result::unwrap).collect();
                let cells: Vec<_> = rows.iter().flatten().collect();
                assert!(cells.iter().any(|cell| cell.starts_with("'=HYPERLINK") || *cell == "'+SUM"), "{output}");
                assert!(!cells.iter().any(|cell| cell.starts_with(['=', '+', '-', '@'])), "{output}");
            }
        }
    }
    assert_eq!(shown(&rig, "--event stop")[0]["finding"], finding);
}

#[test]
fn why_shows_a_writes_basis_as_it_stood_then() {
    let rig = Setup::new(cursor_pages(2)).rule(ACTIONS).upstream("writes = 'after_discovery'").start();
    let delete = || rig.request("DELETE", "/shop/orders/1").send().stamp("request");
    rig.orders("");
    let early = delete();
    let last = rig.orders("cursor=to-2");
    let (done, basis) = (delete(), last.stamp("traversal"));
    tell(&rig, &last, "cut").send();

    let why = audit(&rig, &format!("why {early}"));
    assert_mentions(&why, &["DELETE /shop/orders/1", "refused with 403", "discovery_unfinished", "Pages fetched: 1"]);
    let why = audit(&rig, &format!("why {done}"));
    assert_mentions(&why, &[&format!("seen in {basis}, which was complete (view cursor)"), "Completion: complete"]);
    let why: Value = serde_json::from_str(&audit(&rig, &format!("why {done} --json"))).unwrap();
    assert_eq!(why["lines"].as_array().unwrap().iter().filter(|line| line["event"] == "request").count(), 3);
    assert_mentions(&rig.home.run(&["audit", "why", "r0"]).failure(), &["no call", "audit show"]);
}

#[test]
fn no_conclusion_rests_on_lines_after_a_torn_one() {
    let mut rig = Setup::new(cursor_pages(1)).start();
    let request = rig.orders("").stamp("request");
    rig.proxy.kill();
    let file = rig.home.journal_files().remove(0);
    let text = std::fs::read_to_string(&file).unwrap();
    std::fs::write(&file, format!("{text}\0\0\0\n{}\n", text.lines().last().unwrap())).unwrap();
    for arguments in [&["audit", "report"][..], &["audit", "why", &request], &["audit", "why", "r0"]] {
        let output = rig.home.run(arguments);
        assert_eq!(output.code, Some(1), "{output:?}");
        assert_mentions(&output.stderr, &["lines after a torn one"]);
    }
}

#[test]
fn why_names_the_person_who_decided() {
    let rig = Setup::new(|_| Answer::empty(204)).upstream("writes = 'approve'").env("USER", "olga").start();
    let refund = || rig.request("POST", "/shop/refunds").send();
    let why = || audit(&rig, &format!("why {}", refund().stamp("request")));
    for (order, expected) in
        [("approve", ["Approved by olga", "Basis: none"]), ("deny", ["Denied by olga", "write_refused"])]
    {
        rig.home.run(&[order, refund().json()["error"]["approval"].as_str().unwrap()]).success();
        assert_mentions(&why(), &expected);
    }
    rig.home.run(&["revoke", "ada"]).success();
    assert_mentions(&why(), &["Revoked by olga"]);
}
