//! What is not a page flows through, and a body that breaks off never looks whole.

use crate::rig::*;

fn over(http2: bool, request: Request) -> Request {
    if http2 { request.http2() } else { request }
}

#[test]
fn each_event_arrives_before_the_next_is_sent() {
    for http2 in [false, true] {
        let gate = Gate::closed();
        let events = Answer::stream([Part::text("data: 1\n\n"), Part::Wait(gate.clone()), Part::text("data: 2\n\n")]);
        let rig = Setup::new(in_turn([events.header("content-type", "text/event-stream")])).start();
        let mut download = over(http2, rig.request("GET", "/shop/events")).open();
        assert_eq!(download.next().unwrap().unwrap(), "data: 1\n\n");
        gate.open();
        assert_eq!(download.flat_map(Result::unwrap).collect::<Vec<_>>(), b"data: 2\n\n");
    }
}

#[test]
fn a_download_that_breaks_off_is_aborted() {
    let file = || Answer::bytes("most of a file").interrupted(Part::Break);
    for answer in [file(), file().chunked()] {
        let rig = Setup::new(in_turn([answer])).start();
        for http2 in [false, true] {
            let result = over(http2, rig.request("GET", "/shop/file")).try_send();
            assert!(result.as_ref().map_or(true, |reply| reply.status == 502), "{result:?}");
        }
    }
}

#[test]
fn a_download_that_stalls_is_aborted() {
    let stalled = Answer::stream([Part::text("some"), Part::Wait(Gate::closed())]);
    let mut rig = Setup::new(in_turn([stalled])).upstream("timeouts.idle = '100ms'").start();
    assert!(rig.request("GET", "/shop/file").try_send().is_err());
    rig.proxy.wait_for("`idle` timeout");
}

#[test]
fn an_agent_that_leaves_a_stream_frees_the_apis_connection() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).start();
    let mut agent = rig.wire();
    agent.request("GET /shop/events", &[]);
    let mut upstream = api.accept();
    upstream.head();
    upstream.send("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n");
    agent.expect_status(200);
    drop(agent);
    assert_eq!(upstream.rest(), "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_large_download_takes_little_memory() {
    const SIZE: usize = 256 << 20;
    let block = Part::Data(vec![b'x'; 1 << 20].into());
    let file = Answer::stream(vec![block; SIZE >> 20]).header("content-type", "application/octet-stream");
    let rig = Setup::new(in_turn([Answer::empty(204), file])).start();
    rig.get("/shop/status");
    let before = rig.proxy.peak_memory();

    let download = rig.request("GET", "/shop/backup").open();
    assert_eq!(download.head.status, 200);
    assert_eq!(download.map(|piece| piece.unwrap().len()).sum::<usize>(), SIZE);
    let growth = rig.proxy.peak_memory() - before;
    assert!(growth < 20_000_000, "the proxy grew by {growth} bytes");
}

#[test]
fn a_slow_page_of_a_tentative_rule_is_no_stream() {
    let text = r#"{"orders": [{"id": 1}], "next_cursor": "b"}"#;
    for (cut, pause) in [(9, 1300), (text.len(), 200)] {
        let gate = Gate::closed();
        let slow = Answer::stream([Part::text(&text[..cut]), Part::Wait(gate.clone()), Part::text(&text[cut..])]);
        let pages = [slow.header("content-type", "application/json"), last_page([2])];
        let rig = Setup::new(in_turn(pages)).rule("tentative = true").start();
        std::thread::scope(|threads| {
            threads.spawn(|| rig.orders("").assert_verdict(MORE).status);
            rig.api.wait_for_calls(1);
            std::thread::sleep(std::time::Duration::from_millis(pause));
            gate.open();
        });
        rig.orders("cursor=b").assert_verdict(COMPLETE);
    }
}
