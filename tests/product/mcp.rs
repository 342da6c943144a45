//! `pagewarden mcp`: what a model is told never goes beyond what it was shown.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use serde_json::Value;

use crate::rig::*;

struct Session {
    server: Child,
    lines: Receiver<String>,
    rig: Rig,
}

impl Session {
    fn new(setup: Setup) -> Self {
        let rig = setup.start();
        let mut command = Command::new(env!("CARGO_BIN_EXE_pagewarden"));
        command.args(["mcp", "--agent", "ada"]).current_dir(rig.home.path("")).env_clear();
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (out, (sender, lines)) = (BufReader::new(server.stdout.take().unwrap()), channel());
        std::thread::spawn(move || out.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut session = Self { server, lines, rig };
        let client = json!({"name": "test", "version": "1"});
        session.ask("initialize", json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}));
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        serde_json::from_str(&self.lines.recv_timeout(Duration::from_mins(1)).unwrap()).unwrap()
    }

    /// The text and the structured content, which must open with the same statement.
    fn call(&mut self, name: &str, arguments: Value) -> (String, Value) {
        let result = self.ask("tools/call", json!({"name": name, "arguments": arguments}))["result"].take();
        let (text, data) = (result["content"][0]["text"].as_str().unwrap(), &result["structuredContent"]);
        assert_eq!(text.lines().next(), data["statement"].as_str());
        (text.to_owned(), data.clone())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

#[track_caller]
fn assert_never_complete((text, data): &(String, Value)) {
    assert_omits(&text.replace("incomplete", ""), &["complete"]);
    assert_omits(&data.to_string(), &[":\"complete\"", "\"complete\":true"]);
}

#[test]
fn a_cut_list_is_not_complete_even_in_a_later_report() {
    let mut session = Session::new(Setup::new(cursor_pages(1)));
    let result = session.call("list", json!({"path": ORDERS, "max_bytes": 20}));
    assert_members(&result.1, json!({"cut": true, "reason": "result_cut", "records": [{"id": 1}, {"id": 2}]}));
    assert_never_complete(&result);
    assert_never_complete(&session.call("report", json!({})));
    assert_members(&session.rig.home.run(&["runs", "--json"]).json()["runs"][0], json!({"incomplete": 1}));
    assert_never_complete(&session.call("report", json!({"traversal": result.1["traversal"]})));
    let (text, _) = session.call("list", json!({"path": ORDERS, "max_bytes": 27}));
    assert!(text.starts_with("3 records from 1 page; the list is complete."), "{text}");
    assert_members(&session.call("report", json!({})).1, json!({"complete": true}));
}

#[test]
fn a_fetched_page_says_so_and_a_cut_one_bars_complete_for_good() {
    let mut session = Session::new(Setup::new(cursor_pages(2)));
    let result = session.call("fetch", json!({"path": ORDERS, "max_bytes": 5}));
    assert_members(&result.1, json!({"is_page": true, "cut": true, "body": "{\"ord"}));
    assert_never_complete(&session.call("fetch", json!({"path": orders("cursor=to-2")})));
}

#[test]
fn a_number_too_large_to_parse_is_never_rounded() {
    const RECORD: &str = r#"{"id":123456789012345678901234567890}"#;
    let mut session =
        Session::new(Setup::new(|_| Answer::bytes(format!(r#"{{"orders":[{RECORD}],"next_cursor":null}}"#))));
    let (text, data) = session.call("list", json!({"path": ORDERS}));
    assert_eq!((text.lines().last(), &data["records"]), (Some(RECORD), &json!([RECORD])));
}

#[test]
fn a_body_meets_the_write_gate_like_any_call() {
    let mut session = Session::new(posted_list());
    assert_members(&session.call("list", json!({"path": ORDERS, "body": {"q": 1}})).1, json!({"complete": true}));
    let (text, _) = session.call("list", json!({"path": "/shop/refunds", "body": {"q": 1}}));
    assert_mentions(&text, &["Nothing was read"]);
    assert_eq!(session.rig.api.targets(), ["/orders", "/orders"]);
}

#[test]
fn fetch_keeps_its_read_only_hint_where_writes_are_allowed() {
    let mut session = Session::new(posted_list().allow_writes().upstream("not_reads = ['GET /purge']"));
    let overridden = json!({"path": "/shop/me", "headers": {"X-HTTP-Method-Override": "DELETE"}});
    for arguments in [json!({"path": "/shop/purge"}), overridden] {
        assert_mentions(&session.call("fetch", arguments).0, &["This call is a write"]);
    }
    assert_eq!(session.rig.api.count(), 0);
}

#[test]
fn a_report_is_not_complete_while_a_list_is_missing_from_it() {
    let mut session = Session::new(Setup::new(cursor_pages(1)));
    session.call("list", json!({"path": ORDERS}));
    session.call("list", json!({"path": orders("state=open&limit=5000")}));
    let (text, data) = session.call("report", json!({}));
    assert_members(&data, json!({"complete": false}));
    assert_mentions(&text, &["No report tells of 1 list"]);
}

#[test]
fn find_takes_the_arguments_of_list_and_no_others() {
    let mut session = Session::new(posted_list());
    let mut arguments = json!({"path": ORDERS, "body": {"q": 1}, "fields": ["id"], "field": "id", "value": 2});
    let found = session.call("find", arguments.clone());
    assert_members(&found.1, json!({"found": true, "records": [{"id": 2}]}));
    assert_never_complete(&found);

    arguments["filter"] = json!("open");
    let refused = session.ask("tools/call", json!({"name": "find", "arguments": arguments}));
    assert_mentions(&refused.to_string(), &["unknown field `filter`"]);
    let tools = session.ask("tools/list", json!({}))["result"]["tools"].take();
    let schema = &tools.as_array().unwrap().iter().find(|tool| tool["name"] == "find").unwrap()["inputSchema"];
    assert_members(schema, json!({"additionalProperties": false}));
    assert_eq!(schema["properties"].as_object().unwrap().len(), 7, "{schema}");
}

fn posted_list() -> Setup {
    Setup::new(in_turn([page([1], "b"), last_page([2])])).rule("route = 'POST /orders'\ncursor = 'body:/from'")
}

#[test]
fn closing_standard_input_ends_the_server() {
    let mut session = Session::new(Setup::new(cursor_pages(1)));
    drop(session.server.stdin.take());
    assert!(eventually("the server to end", || session.server.try_wait().unwrap()).success());
    assert!(session.lines.recv().is_err());
}

#[test]
fn a_call_with_too_many_headers_is_an_error() {
    let mut session = Session::new(Setup::new(cursor_pages(1)));
    let headers: serde_json::Map<_, _> = (0..24_573).map(|number| (format!("x-{number}"), json!("a"))).collect();
    assert_mentions(&session.call("fetch", json!({"path": ORDERS, "headers": headers})).0, &["send fewer"]);
}
