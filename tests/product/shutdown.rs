//! A signal ends the proxy without cutting off work that can still finish.

use std::net::TcpStream;

use crate::rig::*;

#[test]
fn a_signal_ends_an_idle_proxy_cleanly_despite_open_connections() {
    for signal in ["TERM", "INT"] {
        let mut rig = Setup::new(|_| Answer::empty(204)).policy("shutdown.drain = '1h'").start();
        let (_silent, mut used) = (rig.wire(), rig.wire());
        used.request("GET /shop/status", &[]).expect_status(204);
        rig.proxy.signal(signal);
        assert_eq!(rig.proxy.wait().code, Some(0));
    }
}

#[test]
fn new_connections_are_served_during_the_delay() {
    let mut rig = Setup::new(cursor_pages(2)).policy("shutdown.delay = '1h'").start();
    rig.orders("");
    let probes = |rig: &Rig| ["health", "ready"].map(|probe| rig.get(&format!("/_pagewarden/{probe}")).status);
    assert_eq!(probes(&rig), [200, 200]);
    rig.proxy.signal("TERM");
    rig.proxy.wait_for("stopping");
    assert_eq!(probes(&rig), [200, 503]);
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
}

#[test]
fn after_the_delay_a_call_in_flight_finishes_and_the_exit_is_clean() {
    let gate = Gate::closed();
    let mut rig = Setup::new(in_turn([last_page([1]).after(&gate)]))
        .policy("shutdown = { delay = '50ms', drain = '1h' }")
        .start();
    let mut agent = rig.wire();
    agent.request("GET /shop/orders", &[]);
    rig.api.wait_for_calls(1);
    rig.proxy.signal("TERM");
    eventually("the listener to close", || TcpStream::connect(rig.address).err());
    gate.open();
    assert_mentions(&agent.expect_status(200), &["pagewarden-completion: complete"]);
    assert_eq!(agent.rest(), last_page([1]).content());
    assert_eq!(rig.proxy.wait().code, Some(0));
    assert_eq!(rig.events("response", 1)[0]["completion"], "complete");
}

#[test]
fn calls_that_outlast_the_drain_are_cut_off_and_on_record() {
    let never = Gate::closed();
    let mut rig = Setup::new(move |_| last_page([1]).after(&never)).policy("shutdown.drain = '100ms'").start();
    // Each is served on another thread, where there are the cores for that.
    let mut agents = [(); 3].map(|()| rig.wire());
    for agent in &mut agents {
        agent.request("GET /shop/orders", &[]);
    }
    rig.api.wait_for_calls(3);
    rig.proxy.signal("TERM");
    assert_eq!(rig.proxy.wait().code, Some(0));
    agents.iter_mut().for_each(|agent| assert_omits(&agent.rest(), &["200 OK"]));
    assert!(rig.events("response", 3).iter().all(|line| line["status"].is_null()));
    rig.events("shutdown", 1);
}
