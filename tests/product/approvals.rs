//! A person's approval covers one exact request, once.

use std::sync::Barrier;

use crate::rig::*;

fn setup() -> Setup {
    Setup::new(|_| Answer::empty(204)).upstream("writes = 'approve'")
}

fn refund(rig: &Rig) -> Request {
    rig.request("POST", "/shop/refunds?order=1").json(json!({"amount": 5}))
}

/// The id under which a request now waits.
#[track_caller]
fn ask(request: Request) -> String {
    request.send().assert_refused(403, "approval_required").json()["error"]["approval"].as_str().unwrap().to_owned()
}

#[test]
fn an_approval_covers_that_very_request_once() {
    let rig = setup().env("USER", "olga").start();
    let id = ask(refund(&rig));
    assert_eq!(ask(refund(&rig)), id);
    rig.home.run(&["approve", &id]).success();
    for other in [
        refund(&rig).json(json!({"amount": 500})),
        refund(&rig).token(BOB),
        refund(&rig).header("x-http-method-override", "DELETE"),
        refund(&rig).header("content-type", "text/plain"),
        rig.request("PUT", "/shop/refunds?order=1").json(json!({"amount": 5})),
        rig.request("POST", "/shop/refunds?order=2").json(json!({"amount": 5})),
    ] {
        assert_ne!(ask(other), id);
    }
    refund(&rig).send().assert_relayed(204);
    assert_ne!(ask(refund(&rig)), id);
    rig.home.run(&["approve", &id]).failure();
    assert_eq!((rig.api.count(), rig.api.last().json()), (1, json!({"amount": 5})));
    assert_members(&rig.events("approve", 1)[0], json!({"approval": id, "run": "ada", "by": "olga"}));
    assert_eq!(rig.events("request", 1)[0]["approval"], id);
}

#[test]
fn identical_approved_writes_at_once_make_one_call() {
    let rig = setup().start();
    for round in 1..=5 {
        rig.home.run(&["approve", &ask(refund(&rig))]).success();
        let start = &Barrier::new(4);
        std::thread::scope(|scope| {
            for request in [(); 4].map(|()| refund(&rig).over(Line::tcp(rig.address))) {
                scope.spawn(move || (start.wait(), request.send()));
            }
        });
        assert_eq!(rig.api.count(), round);
    }
}

#[test]
fn an_approval_is_not_spent_on_a_write_that_never_left() {
    let floor = "writes = 'approve'\nquota_floor = { at = 'header:x-left', keep = 10 }";
    let rig = Setup::new(|_| Answer::empty(204).header("x-left", "10")).upstream(floor).start();
    rig.get("/shop/status");
    rig.home.run(&["approve", &ask(refund(&rig))]).success();
    for _ in 0..2 {
        refund(&rig).send().assert_refused(403, "quota_floor");
    }
    assert_eq!(rig.api.count(), 1);
}

#[test]
fn a_denied_write_stays_refused() {
    let rig = setup().env("USER", "olga").start();
    let id = ask(refund(&rig));
    rig.home.run(&["deny", &id]).success();
    rig.home.run(&["approve", &id]).failure();
    refund(&rig).send().assert_refused(403, "write_refused");
    assert_eq!(rig.api.count(), 0);
    assert_members(&rig.events("deny", 1)[0], json!({"approval": id, "by": "olga"}));
}

#[test]
fn an_approval_expires_whether_or_not_it_was_given() {
    let rig = setup().policy("approvals.ttl = '1s'").start();
    let undecided = ask(refund(&rig).token(BOB));
    eventually("an approval in time", || {
        (rig.home.run(&["approve", &ask(refund(&rig))]).code == Some(0)).then_some(())
    });
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_mentions(&rig.home.run(&["approve", &undecided]).failure(), &["expired"]);
    ask(refund(&rig));
    assert_eq!(rig.api.count(), 0);
}

#[test]
fn only_so_many_writes_of_a_run_wait() {
    let rig = setup().start();
    let ids: Vec<_> = (0..20).map(|amount| ask(refund(&rig).json(json!(amount)))).collect();
    refund(&rig).send().assert_refused(403, "write_refused");
    ask(refund(&rig).token(BOB));
    rig.home.run(&["deny", &ids[0]]).success();
    ask(refund(&rig));
}

#[test]
fn a_waiting_write_cannot_steer_the_terminal() {
    let rig = setup().start();
    let id = ask(refund(&rig).body("pay\x1b[2K\rall\u{202e}\nApproved."));
    let shown = rig.home.run(&["runs"]).success();
    assert_mentions(&shown, &[&id, "| POST /refunds?order=1", r"| pay\u{1b}[2K\rall\u{202e}", "| Approved."]);
}

#[test]
fn the_webhook_hears_of_each_waiting_write_without_its_body() {
    let hook = Api::new(|_| Answer::empty(500));
    let setup = setup().env("HOOK", &format!("{}/hook-key-51c0", hook.url()));
    let mut rig = setup.policy("approvals.webhook = { env = 'HOOK' }").start();
    let id = ask(refund(&rig));
    ask(refund(&rig));
    rig.proxy.wait_for("webhook answered 500");
    assert_eq!(hook.targets(), ["/hook-key-51c0"]);
    assert_members(&hook.last().json(), json!({"approval": id, "agent": "ada", "method": "POST", "path": "/refunds"}));
    assert_omits(&format!("{:?}", hook.last()), &["amount", SECRET, ADA]);
    assert_omits(&(rig.proxy.stderr() + &rig.home.contents()), &["hook-key-51c0"]);
}
