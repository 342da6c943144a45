//! Secrets from variables, files and commands.

use std::fs;
use std::os::unix::fs::symlink;

use crate::rig::*;

const NEWER: &str = "shop_live_Bn47cXe2Ju9d";

fn shop(source: &str) -> Setup {
    Setup::new(|_| Answer::bytes(format!("{SECRET} {NEWER}")))
        .upstream(&format!("credential = {{ kind = 'bearer', secret = {source} }}"))
}

fn wait_until_sent(rig: &Rig, secret: &str) -> Reply {
    eventually("the secret to be sent", || {
        let reply = rig.get("/shop/me");
        (reply.status == 200 && rig.api.last().header("authorization") == [format!("Bearer {secret}")]).then_some(reply)
    })
}

#[test]
fn a_secret_that_was_rotated_out_stays_masked() {
    let (home, api) =
        shop("{ file = 'data/key' }").file("one/key", &format!("{SECRET}\n")).file("two/key", NEWER).prepare();
    symlink("one", home.path("data")).unwrap();
    let mut rig = Rig::start(home, api);
    wait_until_sent(&rig, SECRET);
    symlink("two", rig.home.path("next")).unwrap();
    fs::rename(rig.home.path("next"), rig.home.path("data")).unwrap();
    assert_omits(&wait_until_sent(&rig, NEWER).text(), &[SECRET, NEWER]);
    rig.proxy.signal("HUP");
    rig.proxy.wait_for("was reloaded");
    assert_omits(&wait_until_sent(&rig, NEWER).text(), &[SECRET, NEWER]);
}

#[test]
fn a_command_runs_once_while_its_output_is_cached() {
    let rig = shop("{ command = ['/bin/sh', '-c', 'echo >> runs; echo $SHOP_KEY'] }").start();
    wait_until_sent(&rig, SECRET);
    // Long enough for the proxy to look at its secrets twice.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    wait_until_sent(&rig, SECRET);
    assert_eq!(rig.home.read("runs"), "\n");
}

#[test]
fn a_command_runs_again_after_its_cache_and_calls_get_503_while_it_fails() {
    let rig = shop("{ command = ['/bin/cat', 'key'], cache = '1s' }").file("key", SECRET).start();
    wait_until_sent(&rig, SECRET);
    fs::remove_file(rig.home.path("key")).unwrap();
    eventually("a 503", || (rig.get("/shop/me").status == 503).then_some(()));
    let calls = rig.api.count();
    rig.get("/shop/me").assert_refused(503, "unavailable");
    assert_eq!(rig.api.count(), calls);
    rig.home.write("key", NEWER);
    wait_until_sent(&rig, NEWER);
}

#[test]
fn a_command_gets_its_arguments_with_no_shell_between() {
    wait_until_sent(&shop("{ command = ['/bin/echo', '$SHOP_KEY;*'] }").start(), "$SHOP_KEY;*");
}

#[test]
fn a_commands_output_and_its_end_share_one_time_limit() {
    let source =
        "{ command = ['/bin/sh', '-c', '/bin/sleep 0.7; echo key; exec >&-; /bin/sleep 0.7'], timeout = '1s' }";
    assert_mentions(&shop(source).prepare().0.run(&["check"]).failure(), &["did not finish within 1s"]);
}

#[test]
fn a_bad_secret_is_an_error_that_names_its_source_and_not_its_value() {
    let two_lines = format!("{SECRET}\n{NEWER}\n");
    for (source, said) in [
        ("{ env = 'NONE' }", "variable NONE is not set"),
        ("{ env = 'EMPTY' }", "variable EMPTY is empty"),
        ("{ env = 'TWO' }", "variable TWO holds a line break"),
        ("{ file = 'none' }", "none cannot be read"),
        ("{ file = 'empty' }", "empty is empty"),
        ("{ file = '/dev/zero' }", "zero is larger than 64 KiB"),
        ("{ file = 'two' }", "two holds a line break"),
        ("{ vault = 'none' }", "secret `none` is not set"),
        ("{ command = ['./none'] }", "none cannot be read"),
        ("{ command = ['/bin/cat', 'two'] }", "/bin/cat holds a line break"),
        ("{ command = ['/bin/sh', '-c', 'echo $TWO; echo $TWO >&2; exit 3'] }", "exit status: 3"),
        ("{ command = ['/bin/sleep', '600'], timeout = '1s' }", "did not finish within 1s"),
    ] {
        let setup = shop(source).env("EMPTY", "").env("TWO", &two_lines).file("empty", "\n").file("two", &two_lines);
        let error = setup.prepare().0.run(&["serve"]).failure();
        assert_mentions(&error, &[said, "pagewarden.toml"]);
        assert_omits(&error, &[SECRET, NEWER]);
    }
}
