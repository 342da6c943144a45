//! The journal holds up as evidence: through kills, a full disk and a stalled log shipper.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use serde_json::Value;

use crate::rig::*;

const UNLIMITED: &str = "budget.run = { requests = 1000000, pages = 1000000, records = 10000000 }";

fn verify(home: &Home) -> Value {
    home.run(&["audit", "verify", "--json"]).json()
}

#[test]
fn fifty_kills_leave_a_journal_that_verifies_and_has_every_call() {
    let setup = Setup::new(cursor_pages(1)).policy(UNLIMITED).policy("audit.file_size = '8 KiB'");
    let (mut rig, mut random) = (setup.env("RUST_LOG", "info").start(), 1_u64);
    for round in 0..50 {
        random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let (address, pause) = (rig.address, Duration::from_micros(random >> 48));
        let is_alive = &AtomicBool::new(true);
        std::thread::scope(|scope| {
            for client in 0..3 {
                let call = move |n| {
                    let mut socket = TcpStream::connect(address)?;
                    let head = format!("Host: {address}\r\nPagewarden-Token: {ADA}\r\nConnection: close");
                    socket.write_all(
                        format!("GET {ORDERS}?n={round}-{client}-{n} HTTP/1.1\r\n{head}\r\n\r\n").as_bytes(),
                    )?;
                    socket.read_to_end(&mut Vec::new())
                };
                scope.spawn(move || (0..).take_while(|n| is_alive.load(Relaxed) && call(*n).is_ok()).count());
            }
            std::thread::sleep(pause);
            // Another test may get the port as soon as it is free.
            is_alive.store(false, Relaxed);
            rig.proxy.kill();
        });
        if round % 5 == 0 {
            assert_members(&verify(&rig.home), json!({"intact": true}));
            // And once more, somewhere in the recovery.
            let _starting = rig.home.spawn(&["serve"]);
            std::thread::sleep(pause / 2);
        }
        rig.crash_and_restart();
    }
    rig.stop();
    let found = verify(&rig.home);
    assert_members(&found, json!({"intact": true, "unsigned": 0, "torn": 0}));
    assert!(found["notes"].as_array().unwrap().len() >= 50 && found["files"].as_u64() > Some(1), "{found}");
    let recorded: Vec<_> = rig.events("request", 1).iter().map(|line| line["filters"].clone()).collect();
    for call in rig.api.calls() {
        assert!(recorded.contains(&format!("?n={}", call.query("n").unwrap()).into()), "a call has no line");
    }
}

#[test]
fn it_verifies_while_the_proxy_writes_rotates_and_deletes() {
    let setup = Setup::new(cursor_pages(1)).policy("audit = { file_size = '2 KiB', keep_size = '20 KiB' }");
    let (rig, done) = (setup.policy(UNLIMITED).env("RUST_LOG", "info").start(), AtomicBool::new(false));
    let found = std::thread::scope(|scope| {
        scope.spawn(|| (0..20_000).take_while(|_| !done.load(Relaxed)).for_each(|_| drop(rig.orders(""))));
        let mut found = Vec::new();
        eventually("retention to delete files", || {
            found.push(rig.home.run(&["audit", "verify", "--json"]));
            (found.len() >= 25 && !rig.home.path("state/audit/0000000000000001.jsonl").exists()).then_some(())
        });
        done.store(true, Relaxed);
        found
    });
    found.into_iter().for_each(|output| assert_members(&output.json(), json!({"intact": true})));
    assert_mentions(&rig.home.run(&["audit", "verify"]).success(), &["Retention has released"]);
}

#[test]
fn a_cut_tail_shows_also_after_a_restart() {
    let mut rig = Setup::new(cursor_pages(3)).start();
    rig.walk("");
    rig.stop();
    let text = rig.home.read("state/audit/0000000000000001.jsonl");
    rig.home.write("state/audit/0000000000000001.jsonl", &text.split_inclusive('\n').take(3).collect::<String>());
    for _ in 0..2 {
        let output = rig.home.run(&["audit", "verify"]);
        assert_eq!(output.code, Some(1));
        assert_mentions(&output.stdout, &["does not verify", "seq 4 to", "missing"]);
        assert_mentions(&rig.home.run(&["audit", "report"]).failure(), &["do not rely on this output"]);
        rig.crash_and_restart();
        rig.orders("").assert_verdict(MORE);
    }
    assert_eq!(rig.events("break", 1).len(), 1);
}

#[test]
fn a_copy_verifies_with_only_the_public_key() {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let setup = Setup::new(cursor_pages(2)).policy("audit.key = { env = 'AUDIT_KEY' }");
    let mut rig = setup.env("AUDIT_KEY", &key.serialize_pem()).start();
    rig.walk("");
    rig.stop();
    assert_omits(&rig.home.contents(), &[key.serialize_pem().lines().nth(1).unwrap()]);

    let reviewer = Home::new();
    for name in ["state/audit.head", "state/audit/0000000000000001.jsonl"] {
        reviewer.write(name, &rig.home.read(name));
    }
    reviewer.write("right.pem", &key.public_key_pem());
    reviewer.write("wrong.pem", &rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap().public_key_pem());
    let verify = |key| reviewer.run(&["audit", "verify", "--state", "state", "--key", key]);
    assert_mentions(&verify("right.pem").success(), &["is intact", "at shutdown"]);
    assert_mentions(&verify("wrong.pem").stdout, &["does not verify", "another key"]);
    assert_mentions(&reviewer.run(&["audit", "show", "--state", "elsewhere"]).failure(), &["no journal", "--state"]);

    // With the policy and none of its secrets.
    reviewer.write("pagewarden.toml", &rig.home.read("pagewarden.toml"));
    assert_mentions(&reviewer.run(&["audit", "report", "--key", "right.pem"]).success(), &["Completion: complete"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_stops_calls_loses_no_line_and_passes_by_itself() {
    let gate = Gate::closed();
    let script = in_turn([last_page([1]), last_page([1]).after(&gate), last_page([1])]);
    let mut rig = Setup::new(script).env("RUST_LOG", "info").start();
    let limit = |size| rig.proxy.limit(rustix::process::Resource::Fsize, size);
    rig.orders("early=1").assert_verdict(COMPLETE);
    rig.events("standing", 1);
    let withheld = std::thread::scope(|scope| {
        let under_way = scope.spawn(|| rig.orders(""));
        eventually("the second call", || (rig.api.calls().len() == 2).then_some(()));
        // Room for a piece of a line.
        limit(Some(rig.home.journal_files()[0].metadata().unwrap().len() + 40));
        gate.open();
        under_way.join().unwrap()
    });
    withheld.assert_refused(503, "unavailable");
    let refused = rig.orders("late=1");
    refused.assert_refused(503, "unavailable");
    assert_mentions(&rig.home.run(&["issue", "ada"]).failure(), &["journal cannot be written"]);
    assert_eq!(rig.api.calls().len(), 2);
    assert_members(&verify(&rig.home), json!({"intact": true, "torn": 40}));

    limit(None);
    assert_members(&rig.events("outage", 1)[0], json!({"lost": 0}));
    rig.orders("late=2").assert_verdict(COMPLETE);
    rig.stop();
    assert_members(&verify(&rig.home), json!({"intact": true, "torn": 0}));
    let events = |reply: &Reply| {
        let own = rig.home.journal().into_iter().filter(|line| line["request"] == reply.stamp("request"));
        own.map(|line| line["event"].as_str().unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!([events(&withheld), events(&refused)], ["request response undelivered standing", "refusal"]);
    assert!(rig.events("issue", 0).is_empty());
    let reports = rig.home.run(&["audit", "report", "--json", "--traversal", &withheld.stamp("traversal")]).json();
    assert_members(&reports[0], json!({"completion": "partial"}));
}

#[test]
fn a_stalled_reader_of_standard_output_holds_up_no_call_and_misses_no_line() {
    let setup = Setup::new(cursor_pages(1)).policy("audit.stdout = true");
    let mut rig = setup.start_by(r#"mkfifo pipe; exec "$0" serve 1<> pipe"#);
    let pipe = BufReader::new(std::fs::File::open(rig.home.path("pipe")).unwrap());
    // Several times what a pipe holds.
    for number in 0..60 {
        rig.orders(&format!("n={number}&padding={}", "x".repeat(1500))).assert_verdict(COMPLETE);
    }
    rig.proxy.wait_for("standard output takes no lines");
    rig.stop();
    let mut shipped: Vec<_> = pipe.lines().map(Result::unwrap).collect();
    assert!((1..rig.home.journal().len()).contains(&shipped.len()));

    rig.crash_and_restart();
    rig.stop();
    shipped.extend(rig.proxy.stdout().lines().map(str::to_owned));
    assert!(shipped.iter().eq(rig.home.read("state/audit/0000000000000001.jsonl").lines()));
}

#[test]
fn bodies_have_digests_only_on_request() {
    let sha256 =
        |bytes: &[u8]| digest(&SHA256, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let script = || in_turn([last_page([1]), Answer::stream([Part::text("one "), Part::text("two")])]);
    let setup = || Setup::new(script()).rule("route = 'POST /orders'").allow_writes();
    let calls = |rig: &Rig| {
        let page = rig.request("POST", ORDERS).json(json!({"paid": true})).send();
        rig.request("PUT", "/shop/files/a").body("an upload").send().assert_relayed(200);
        page
    };

    let rig = setup().policy("audit.digests = true").start();
    let page = calls(&rig);
    assert_eq!(rig.events("request", 1)[0]["sha256"], sha256(br#"{"paid":true}"#));
    assert_eq!(rig.events("response", 1)[0]["sha256"], sha256(page.text().as_bytes()));
    let bodies = rig.events("body", 2);
    for (of, text) in [("request", "an upload"), ("response", "one two")] {
        let expected = json!({"sha256": sha256(text.as_bytes()), "bytes": text.len(), "whole": true});
        assert_members(bodies.iter().find(|line| line["of"] == of).unwrap(), expected);
    }

    let mut rig = setup().start();
    calls(&rig);
    rig.stop();
    assert_omits(&rig.home.read("state/audit/0000000000000001.jsonl"), &["sha256"]);
}
