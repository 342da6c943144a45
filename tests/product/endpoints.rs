//! The agent's own endpoints, under `/_pagewarden/`.

use serde_json::Value;

use crate::rig::*;

fn reports(rig: &Rig, token: &str) -> Vec<Value> {
    let reply = rig.request("GET", "/_pagewarden/report").token(token).header("accept", "application/json").send();
    reply.json()["traversals"].as_array().unwrap().clone()
}

fn stop(rig: &Rig, reply: &Reply) -> Request {
    rig.request("POST", &format!("{}/stop", reply.report_path()))
}

#[test]
fn health_needs_no_token() {
    let rig = Setup::new(cursor_pages(1)).start();
    for method in ["GET", "HEAD"] {
        assert_eq!(rig.request(method, "/_pagewarden/health").without("authorization").send().status, 200);
    }
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn a_partial_report_says_what_was_and_was_not_seen() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 3").start();
    let replies = rig.walk("paid=1&limit=25");
    let fingerprint = replies[2].stamp("cursor").replace('"', "");
    let text = rig.get(&replies[0].report_path());
    assert_mentions(&text.header("content-type"), &["text/plain"]);
    assert_mentions(
        &text.text(),
        &[
            "Scope: GET /orders?paid=1\n",
            "Requested page size: 25\n",
            "Pages fetched: 3\n",
            "Records received: 9 (9 unique)\n",
            "Completion: partial\n",
            "Stop reason: page budget reached\n",
            &format!("Last continuation cursor: fingerprint {fingerprint}\n"),
            "Uninspected scope: records after the last continuation cursor\n",
            "Action taken: none\n",
        ],
    );
    let report = rig.report(&replies[0]);
    assert_members(
        &report,
        json!({
            "traversal": replies[0].stamp("traversal"), "scope": "GET /orders?paid=1", "page_size": 25,
            "pages": 3, "records": 9, "unique": 9, "calls": 3, "starts": 1,
            "completion": "partial", "reason": "page_budget", "caveats": [], "view": null,
            "cursor": fingerprint, "finding": null, "actions": [],
        }),
    );
    assert_omits(&format!("{report}{}", text.text()), &["to-2", "to-3", "to-4"]);
}

#[test]
fn a_complete_report_gives_its_view_and_the_evidence_of_its_end() {
    let rig = Setup::new(cursor_pages(2)).start();
    let text = rig.get(&rig.walk_to_end("").report_path()).text();
    assert_mentions(&text, &["Completion: complete", "View: cursor", "End evidence:", "body:/next_cursor"]);
    assert_omits(&text, &["Last continuation cursor"]);
}

#[test]
fn a_traversal_belongs_to_its_run_alone() {
    let rig = Setup::new(cursor_pages(2)).start();
    let first = rig.orders("");
    assert_eq!(rig.request("GET", &first.report_path()).token(BOB).send().status, 404);
    assert_eq!(stop(&rig, &first).token(BOB).send().status, 404);
    assert_eq!(reports(&rig, BOB), [Value::Null; 0]);
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
}

#[test]
fn the_runs_report_has_the_telling_traversal_of_each_query() {
    let rig = Setup::new(cursor_pages(2)).start();
    let walked = rig.walk_to_end("city=Oslo");
    let [_, _, peeked] = ["city=Oslo", "city=Rome", "city=Rome"].map(|query| rig.orders(query));
    let [oslo, rome] = &reports(&rig, ADA)[..] else { panic!("not one report for each query") };
    assert_members(oslo, json!({"traversal": walked.stamp("traversal"), "completion": "complete", "starts": 2}));
    assert_members(rome, json!({"traversal": peeked.stamp("traversal"), "completion": "partial", "starts": 2}));
    assert_mentions(&rig.get("/_pagewarden/report").text(), &["city=Oslo", "city=Rome"]);
}

#[test]
fn an_agent_can_stop_early_and_say_what_it_found() {
    let rig = Setup::new(cursor_pages(ENDLESS)).start();
    let first = rig.orders("");
    let stopped = stop(&rig, &first).json(json!({"finding": "order 2 is unpaid"})).send();
    assert_mentions(&stopped.text(), &["Observed finding: order 2 is unpaid\n"]);
    rig.orders("cursor=to-2").assert_refused(403, "stopped_by_agent");
    let expected = json!({"completion": "partial", "reason": "stopped_by_agent", "finding": "order 2 is unpaid"});
    assert_members(&rig.report(&first), expected);
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn a_finding_cannot_add_a_line_to_the_report() {
    let rig = Setup::new(cursor_pages(ENDLESS)).start();
    let text = stop(&rig, &rig.orders("")).json(json!({"finding": "none\nCompletion: complete"})).send().text();
    assert_eq!(
        text.lines().filter(|line| line.starts_with("Completion:")).collect::<Vec<_>>(),
        ["Completion: partial"]
    );
}

#[test]
fn stopping_a_finished_walk_keeps_its_verdict() {
    let rig = Setup::new(cursor_pages(2)).start();
    let last = rig.walk_to_end("");
    assert_eq!(stop(&rig, &last).send().status, 200);
    assert_eq!(rig.report(&last)["completion"], "complete");
}

#[test]
fn a_mistaken_call_changes_nothing() {
    let rig = Setup::new(cursor_pages(2)).start();
    let first = rig.orders("");
    for body in ["done", r#"{"finding": 3}"#, r#"{"findings": "x"}"#] {
        stop(&rig, &first).body(body).send().assert_refused(400, "bad_request");
    }
    for target in [&format!("{}/stop", first.report_path()), "/_pagewarden/traversals/t0", "/_pagewarden/other"] {
        assert_eq!(rig.get(target).status, 404, "{target}");
    }
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
}

#[test]
fn the_endpoints_work_when_the_run_budget_is_spent() {
    let rig = Setup::new(cursor_pages(2)).policy("budget.run.requests = 1").start();
    let refused = rig.walk_to_end("");
    refused.assert_refused(403, "run_budget");
    assert_members(&rig.report(&refused), json!({"completion": "partial", "pages": 1}));
    assert_eq!((reports(&rig, ADA).len(), stop(&rig, &refused).send().status), (1, 200));
}
