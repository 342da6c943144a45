//! `pagewarden run` gives a command a token in place of the secrets, and reports what it saw.

use std::fs::File;

use crate::rig::*;

/// Tells the test where to call, and ends when the file named `$0` appears or its folder is gone.
const WAIT: &str = r#"echo "at $PAGEWARDEN_URL $PAGEWARDEN_TOKEN"
    while [ -e pagewarden.toml ] && [ ! -e "$0" ]; do sleep 0.02; done"#;

fn setup() -> Setup {
    setup_with(cursor_pages(2))
}

fn setup_with(script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Setup {
    Setup::new(script).env("PATH", "/usr/bin:/bin").env("PAGEWARDEN", env!("CARGO_BIN_EXE_pagewarden"))
}

fn shell(home: &Home, script: &str) -> Process {
    home.spawn(&["run", "--agent", "ada", "--", "sh", "-c", script])
}

/// A command under `--require-complete`, whose calls the test makes for it.
struct Agent {
    name: &'static str,
    process: Process,
}

impl Agent {
    fn start(home: &Home, name: &'static str) -> Self {
        Self {
            name,
            process: home.spawn(&["run", "--agent", "ada", "--require-complete", "--", "sh", "-c", WAIT, name]),
        }
    }

    fn orders(&mut self, query: &str) -> Request {
        let contact = self.process.wait_for("at http://");
        let (address, token) = contact.split_once(' ').unwrap();
        Request::new(address.parse().unwrap(), "GET", &orders(query)).token(token)
    }

    fn end(mut self, home: &Home) -> (Option<i32>, String) {
        home.write(self.name, "");
        let output = self.process.wait();
        (output.code, output.stderr)
    }
}

/// A proxy holds this lock for as long as its process lives.
fn wait_until_no_proxy(home: &Home) {
    eventually("the proxy to end", || File::open(home.path("state/lock")).unwrap().try_lock_shared().ok());
}

#[test]
fn the_command_gets_no_secret_under_any_name() {
    for source in ["{ env = 'SHOP_KEY' }", "{ file = 'key' }", "{ command = ['cat', 'key'] }"] {
        let setup = setup().upstream(&format!("credential = {{ kind = 'bearer', secret = {source} }}"));
        let setup = setup.file("key", &format!("{SECRET}\n")).env("DSN", &format!("db://me:{SECRET}@db"));
        let (home, _api) = setup.env("PAGEWARDEN_ADMIN_TOKEN", "admin-7d1e40b2").env("COLOUR", "teal").prepare();
        let variables = shell(&home, "env").wait().success();
        assert_omits(&(home.read("state/run.log") + &variables), &[SECRET, ADA, BOB, "admin-7d1e40b2"]);
        assert_mentions(&variables, &["COLOUR=teal", "PAGEWARDEN_SHOP_URL=http://", "HTTPS_PROXY=", "SSL_CERT_FILE="]);
        wait_until_no_proxy(&home);
    }
}

#[test]
fn the_exit_status_and_signals_pass_through() {
    let (home, _api) = setup().prepare();
    assert_eq!(shell(&home, "exit 42").wait().code, Some(42));
    assert_eq!(shell(&home, "kill -KILL $$").wait().code, Some(137));
    for signal in ["TERM", "INT", "HUP"] {
        let mut command = shell(&home, &format!("trap 'exit 7' {signal}; {WAIT}"));
        command.wait_for("at http://");
        command.signal(signal);
        assert_eq!(command.wait().code, Some(7), "{signal}");
    }
    wait_until_no_proxy(&home);
}

#[test]
fn two_commands_share_a_proxy_that_outlasts_the_first() {
    let (home, api) = setup().prepare();
    let mut first = Agent::start(&home, "first");
    first.orders("").send().assert_verdict(MORE);
    let mut second = Agent::start(&home, "second");
    second.orders("").send().assert_verdict(MORE);
    let late = first.orders("");
    let (code, report) = first.end(&home);
    assert_eq!(code, Some(3));
    assert_mentions(&report, &["Completion: partial", "Not complete: 1 list"]);
    late.send().assert_refused(401, "unknown_agent");

    second.orders("cursor=to-2").send().assert_verdict(COMPLETE);
    let (code, report) = second.end(&home);
    assert_eq!(code, Some(0));
    assert_mentions(&report, &["Completion: complete"]);
    assert_eq!((api.count(), api.last().header("authorization")), (3, vec![&*format!("Bearer {SECRET}")]));
    wait_until_no_proxy(&home);
}

#[test]
fn commands_that_start_together_all_get_a_proxy() {
    let (home, _api) = setup().prepare();
    for _ in 0..3 {
        for mut command in [(); 4].map(|()| shell(&home, "true")) {
            command.wait().success();
        }
    }
    wait_until_no_proxy(&home);
}

#[test]
fn the_state_folder_is_free_when_the_last_command_returns() {
    let (home, _api) = setup().prepare();
    for _ in 0..3 {
        shell(&home, "true").wait().success();
        File::open(home.path("state/lock")).unwrap().try_lock_shared().unwrap();
    }
}

#[test]
fn a_killed_run_leaves_no_proxy() {
    let (home, _api) = setup().prepare();
    let mut agent = Agent::start(&home, "end");
    agent.orders("").send();
    agent.process.kill();
    wait_until_no_proxy(&home);
}

#[test]
fn a_proxy_that_already_serves_is_used_and_left_running() {
    let rig = setup().start();
    rig.orders("");
    let output = shell(&rig.home, "echo $PAGEWARDEN_URL").wait();
    assert_mentions(&output.stderr, &["This run has read no list."]);
    assert_eq!(output.success().trim_end(), rig.url(""));
    rig.orders("cursor=to-2").assert_verdict(COMPLETE);
}

#[test]
fn a_list_that_was_forgotten_still_counts_as_incomplete() {
    for answer in [page([1], "more"), Answer::empty(500)] {
        let setup =
            setup_with(in_turn([answer])).policy("budget.run.window = '1ms'\nbudget.traversal.deadline = '1ms'");
        let (code, report) = after_reading(setup, &[""]);
        assert_eq!(code, Some(3), "{report}");
    }
}

/// The exit status and the report of a command that reads the orders with each query in turn.
fn after_reading(setup: Setup, queries: &[&str]) -> (Option<i32>, String) {
    let (home, _api) = setup.prepare();
    let mut agent = Agent::start(&home, "end");
    for query in queries {
        agent.orders(query).send();
    }
    agent.end(&home)
}

#[test]
fn a_list_that_was_refused_or_failed_at_page_one_counts_as_incomplete() {
    let failing = |status| setup_with(move |_| Answer::empty(status));
    for (setup, query) in [
        (setup(), "limit=5000"),
        (setup(), "cursor=invented"),
        (setup().policy("agents.ada.allow = ['GET /shop/me']"), ""),
        (failing(404), ""),
        (failing(500).rule("tentative = true"), ""),
    ] {
        let (code, report) = after_reading(setup, &[query, query]);
        assert_eq!(code, Some(3), "{query}: {report}");
        assert_mentions(&report, &["Not complete: 1 list", "No report tells of 1 list"]);
    }
}

#[test]
fn a_failure_that_was_made_good_or_was_of_no_list_does_not_count() {
    let tentative = |answers: [Answer; 2]| setup_with(in_turn(answers)).rule("tentative = true");
    for (setup, queries) in [
        (setup(), &["limit=5000", "", "cursor=to-2", "cursor=invented"][..]),
        (tentative([Answer::empty(500), last_page([1])]), &["", ""]),
        (tentative([Answer::empty(500), Answer::json(json!({"name": "no list"}))]), &["", ""]),
        (tentative([Answer::empty(404), Answer::empty(404)]), &[""]),
    ] {
        let (code, report) = after_reading(setup, queries);
        assert_eq!(code, Some(0), "{queries:?}: {report}");
    }
}

#[test]
fn a_walk_that_is_sent_elsewhere_or_finds_nothing_counts_as_incomplete() {
    for answer in [Answer::empty(301).header("location", "https://elsewhere.test/"), Answer::empty(404)] {
        let (home, _api) = setup_with(in_turn([answer])).rule("tentative = true").prepare();
        let script = format!("{} list {ORDERS}; true", env!("CARGO_BIN_EXE_pagewarden"));
        let output = home.run(&["run", "--agent", "ada", "--require-complete", "--", "/bin/sh", "-c", &script]);
        assert_eq!(output.code, Some(3), "{output:?}");
    }
}

#[test]
fn a_revoked_run_is_not_complete() {
    let rig = setup().start();
    let mut agent = Agent::start(&rig.home, "end");
    let request = agent.orders("");
    rig.home.run(&["revoke", "ada"]).success();
    request.send().assert_refused(403, "revoked");
    assert_eq!(agent.end(&rig.home).0, Some(3));
}

#[test]
fn the_exit_status_passes_through_when_nobody_reads_the_report() {
    let (home, _api) = setup().prepare();
    let script = r#"("$0" run --agent ada -- sh -c 'until [ -e closed ]; do sleep 0.02; done; exit 42'; echo $? > status) \
        2>&1 | (exec <&-; touch closed)"#;
    home.spawn_script(script).wait().success();
    assert_eq!(home.read("status"), "42\n");
}

#[test]
fn a_proxy_elsewhere_is_not_silently_replaced_by_a_local_one() {
    let output = setup().prepare().0.run(&["run", "--admin", "http://127.0.0.1:1", "--agent", "ada", "--", "true"]);
    assert_eq!(output.code, Some(1));
    assert_mentions(&output.stderr, &["--admin; leave it out"]);
}

#[test]
fn the_command_cannot_give_orders() {
    let rig = setup().start();
    for order in ["runs", "issue bob", "revoke bob", "run --agent bob -- true"] {
        let error = shell(&rig.home, &format!("\"$PAGEWARDEN\" {order}")).wait().failure();
        assert_mentions(&error, &["does not work inside"]);
    }
}

#[test]
fn nothing_is_started_on_a_bad_policy_or_a_missing_secret() {
    for (change, words) in
        [("colour = 1", "colour"), ("credential = { kind = 'bearer', secret = { env = 'UNSET' } }", "UNSET")]
    {
        let (home, _api) = setup().upstream(change).prepare();
        assert_mentions(&shell(&home, "touch started").wait().failure(), &[words]);
        assert!(!home.path("started").exists());
    }
    let (home, _api) = setup().prepare();
    assert_mentions(&home.run(&["run", "--", "true"]).failure(), &["--agent"]);
    assert_mentions(&home.run(&["run", "--agent", "ada", "--", "./absent"]).failure(), &["cannot start ./absent"]);
    wait_until_no_proxy(&home);
}

#[test]
fn a_command_that_fails_before_any_call_is_told_where_its_key_is() {
    let (home, _api) = setup().prepare();
    assert_mentions(&shell(&home, "exit 1").wait().stderr, &["key is in PAGEWARDEN_TOKEN", "PAGEWARDEN_SHOP_URL"]);
    for script in ["true", "$PAGEWARDEN list /shop/orders; exit 1"] {
        assert_omits(&shell(&home, script).wait().stderr, &["PAGEWARDEN_TOKEN"]);
    }
    wait_until_no_proxy(&home);
}
