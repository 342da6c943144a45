//! One agent at its worst, or a caller with no token, leaves the others enough.

use std::thread;

use crate::rig::*;

/// Larger than what two sockets take in, so it stays in the proxy until it is read.
fn large_page() -> Answer {
    last_page([1]).with("padding", " ".repeat(12 << 20))
}

fn bob(rig: &Rig) -> Reply {
    rig.request("GET", ORDERS).token(BOB).send()
}

#[test]
fn a_run_that_reads_no_page_cannot_take_all_the_memory() {
    let rig = Setup::new(in_turn([large_page()])).policy("limits.buffers = '60 MiB'").start();
    let unread: Vec<_> = (0..5).map(|case| rig.request("GET", &orders(&format!("case={case}"))).open()).collect();
    assert_eq!(unread.iter().map(|page| page.head.status.as_u16()).collect::<Vec<_>>(), [200, 200, 200, 403, 403]);
    bob(&rig).assert_verdict(COMPLETE);
}

#[test]
fn a_page_that_is_never_read_loses_its_connection_and_its_verdict() {
    for http2 in [false, true] {
        let rig = Setup::new(in_turn([large_page()])).policy("limits = { stall = '1s', buffers = '20 MiB' }").start();
        let request = rig.request("GET", ORDERS);
        let mut unread = if http2 { request.http2() } else { request }.open();
        rig.events("undelivered", 1);
        assert!(unread.any(|piece| piece.is_err()));
        assert_omits(&rig.home.run(&["audit", "report"]).success(), &["Completion: complete"]);
        rig.orders("").assert_verdict(COMPLETE);
    }
}

#[test]
fn a_quiet_stream_is_not_taken_for_one_that_is_not_read() {
    let gate = Gate::closed();
    let events = Answer::stream([Part::text("one"), Part::Wait(gate.clone()), Part::text("two")]);
    let rig = Setup::new(in_turn([events, large_page()])).policy("limits.stall = '1s'").start();
    let stream = rig.request("GET", "/shop/events").open();
    let _unread = rig.request("GET", ORDERS).open();
    rig.events("undelivered", 1);
    gate.open();
    assert_eq!(stream.map(Result::unwrap).collect::<Vec<_>>().concat(), b"onetwo");
}

#[test]
fn a_held_body_that_stalls_is_refused() {
    let rig = Setup::new(cursor_pages(1)).upstream("reads = ['POST /quote']").policy("limits.stall = '200ms'").start();
    let head = rig.wire().request("POST /shop/quote", &["Content-Length: 9"]).send("half").expect_status(400);
    assert_mentions(&head, &["stalled"]);
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn slow_heads_make_way_and_close_no_connection_of_an_agents() {
    let rig = Setup::new(cursor_pages(1)).start_by(r#"ulimit -n 124; exec "$0" serve"#);
    assert_mentions(&rig.proxy.stderr(), &["only 20 connections", "ulimit -n"]);
    let mut kept = rig.wire();
    kept.request("HEAD /shop/status", &[]).expect_status(200);
    let _slow: Vec<_> = (0..200)
        .map(|_| {
            let mut slow = rig.wire();
            slow.send("GET /shop/orders HTTP/1.1\r\nHo");
            slow
        })
        .collect();
    bob(&rig).assert_verdict(COMPLETE);
    kept.request("HEAD /shop/status", &[]).expect_status(200);
    assert_omits(&rig.proxy.stderr(), &["cannot accept"]);
}

#[test]
fn the_run_with_the_most_connections_loses_its_oldest_idle_one() {
    let gate = Gate::closed();
    let script = in_turn([last_page([1]).after(&gate), last_page([1])]);
    let rig = Setup::new(script).policy("limits.connections = 8").start();
    let (mut busy, bobs) = (rig.wire(), Line::tcp(rig.address));
    busy.request("GET /shop/orders", &[]);
    rig.api.wait_for_calls(1);
    let mut idle = Vec::new();
    for _ in 0..20 {
        idle.push_mut(rig.wire()).request("HEAD /shop/status", &[]).expect_status(200);
    }
    assert_eq!(idle[0].rest(), "");
    idle[19].request("HEAD /shop/status", &[]).expect_status(200);
    rig.request("GET", ORDERS).token(BOB).over(bobs).send().assert_verdict(COMPLETE);
    gate.open();
    busy.expect_status(200);
}

#[test]
fn a_run_cannot_have_all_the_calls_in_flight() {
    let gate = Gate::closed();
    let stream = Answer::stream([Part::text("one"), Part::Wait(gate.clone())]);
    let script = move |call: &Call| if call.index < 6 { stream.clone() } else { last_page([1]) };
    let rig = Setup::new(script).policy("limits.connections = 8").start();
    let streams: Vec<_> = (0..6).map(|_| rig.request("GET", "/shop/events").open()).collect();
    assert_eq!(rig.orders("").assert_refused(429, "throttled").header("retry-after"), "1");
    bob(&rig).assert_verdict(COMPLETE);
    gate.open();
    streams.into_iter().flatten().for_each(drop);
    eventually("room for a call", || Some(()).filter(|()| !rig.orders("").is_refusal()));
}

fn stop(rig: &Rig, path: &str) -> Reply {
    rig.request("POST", &format!("{path}/stop")).json(json!({"finding": "x".repeat(16_000)})).send()
}

/// Stops a list that has ended, again and again, until the run has no free lines left.
fn use_up_the_ration(rig: &Rig, ended: &str) {
    (0..2000).map(|_| stop(rig, ended)).find(Reply::is_refusal).unwrap().assert_refused(429, "throttled");
}

#[test]
fn a_flood_of_refusals_is_counted_in_few_lines() {
    let rig = Setup::new(cursor_pages(1)).env("RUST_LOG", "info").start();
    use_up_the_ration(&rig, &rig.orders("").report_path());
    let refuse = |token| rig.request("DELETE", "/shop/orders/1").token(token).send().stamp("request");
    let ids: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..100).map(|_| scope.spawn(|| [ADA; 3].map(refuse))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let lines: Vec<_> = rig.events("refusal", 0).into_iter().filter(|line| line["method"] == "DELETE").collect();
    assert!(lines.len() < 200, "{} lines", lines.len());
    let count = |line: &serde_json::Value| line["count"].as_u64().unwrap_or(1) as usize;
    for line in &lines {
        assert_eq!(ids.iter().filter(|id| line["request"] == **id).count(), count(line));
    }
    assert_eq!(lines.iter().map(count).sum::<usize>(), 300);
    refuse(BOB);
    assert_members(rig.events("refusal", 0).last().unwrap(), json!({"run": "bob", "count": null}));
    rig.orders("").assert_verdict(COMPLETE);
}

#[test]
fn a_refusal_past_the_ration_is_on_the_record_though_its_agent_hung_up() {
    let rig = Setup::new(cursor_pages(1)).start();
    use_up_the_ration(&rig, &rig.orders("").report_path());
    let mut agents = [(); 50].map(|()| rig.wire());
    agents.iter_mut().for_each(|agent| _ = agent.request("DELETE /shop/orders/1", &[]));
    // Answered after them, so they have been read.
    rig.get("/_pagewarden/report");
    drop(agents);
    eventually("a shared line", || {
        rig.events("refusal", 0).into_iter().find(|line| line["method"] == "DELETE" && line["count"].is_u64())
    });
}

#[test]
fn stops_and_cuts_cannot_fill_the_journal() {
    let rig = Setup::new(cursor_pages(2)).env("RUST_LOG", "info").start();
    let (ended, open) = (rig.walk_to_end("").report_path(), rig.orders("state=open").report_path());
    use_up_the_ration(&rig, &ended);
    assert!(!stop(&rig, &open).is_refusal());
    for _ in 0..3 {
        assert_mentions(&rig.request("POST", &format!("{ended}/cut")).send().text(), &["Completion: partial"]);
    }
    assert_eq!(rig.events("cut", 1).len(), 1);
}
