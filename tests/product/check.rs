//! `pagewarden check`: a mistake in a policy is shown with its place and its cure.

use crate::rig::*;

const POLICY: &str = r#"listen = "127.0.0.1:0"

[budget.traversal]
pages = 10
deadline = "5m"

[agents.ada]
token = { env = "ADA_TOKEN" }

[upstreams.shop]
url = "http://127.0.0.1:1"
credential = { kind = "bearer", secret = { file = "shop.key" } }

[[upstreams.shop.lists]]
route = "GET /orders"
cursor = "query:cursor"
records = "body:/orders"
next = "body:/next_cursor"
end = "no_next"
"#;

fn home_with(policy: &str) -> Home {
    let home = Home::new().env("ADA_TOKEN", ADA);
    home.write("pagewarden.toml", policy);
    home.write("shop.key", SECRET);
    home
}

/// The policy with one line, counted from 1, replaced.
fn with_line(number: usize, text: &str) -> String {
    POLICY.lines().zip(1..).flat_map(|(line, at)| [if at == number { text } else { line }, "\n"]).collect()
}

#[test]
fn a_good_policy_passes_and_leaves_no_state() {
    let home = home_with(POLICY);
    assert_mentions(&home.run(&["check"]).success(), &["pagewarden.toml is valid", "ada", "1 list rule"]);
    assert_members(&home.run(&["check", "--json"]).json(), json!({"valid": true, "agents": ["ada"]}));
    assert!(!home.path("state").exists());
}

#[test]
fn a_mistake_is_shown_with_file_line_text_and_cure() {
    for (line, text, cure) in [
        (1, r#"listen = "8787""#, "127.0.0.1:8787"),
        (2, r#"statedir = "x""#, "did you mean `state_dir`?"),
        (2, r#"limits.page = "1 PiB""#, "smaller"),
        (4, "pages = 0", "1 or more"),
        (4, r#"pages = "10""#, "without quotes"),
        (3, "[budget.traversal", "]"),
        (5, "deadline = 300", r#""5m""#),
        (8, r#"token = { env = "UNSET" }"#, "export it"),
        (11, r#"url = "shop.test""#, "https://"),
        (13, r#"writes = "alow""#, "did you mean `allow`?"),
        (13, r#"ca = "shop.key""#, "PEM"),
        (15, r#"route = "/orders""#, "GET /"),
        (16, r#"cursor = "cursor""#, "query:"),
        (17, r#"records = "body:orders""#, "/"),
        (18, "empty_page = true", "did you mean `empty_pages`?"),
        (19, r#"end = "nonext""#, "did you mean `no_next`?"),
    ] {
        let error = home_with(&with_line(line, text)).run(&["check"]).failure();
        let (shown, help) = error.split_once("help:").unwrap_or_else(|| panic!("no cure in:\n{error}"));
        assert_mentions(shown, &[&format!("pagewarden.toml:{line}:"), text.trim_end()]);
        assert_mentions(help, &[cure]);
    }
}

#[test]
fn an_invisible_character_is_named() {
    for (text, code) in [
        ("deadline =\u{a0}'5m'", "U+00A0"),
        ("deadline\u{a0}= '5m'", "U+00A0"),
        ("\u{a0}\u{a0}deadline = '5m'", "U+00A0"),
        ("\u{a0} deadline = '5m'", "U+00A0"),
        ("deadline = '5m'\u{200b}", "U+200B"),
        ("\u{feff}deadline = '5m'", "U+FEFF"),
    ] {
        assert_mentions(&home_with(&with_line(5, text)).run(&["check"]).failure(), &["pagewarden.toml:5:", code]);
    }
    home_with(&with_line(5, "# five\u{a0}minutes")).run(&["check"]).success();
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace(" = ", "\t=\t").replace('\n', " \r\n"));
    let utf16 = |text: &str| windows(text).encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let expected = home_with(POLICY).run(&["check"]).success();
    for save in [&(|text: &str| windows(text).into_bytes()) as &dyn Fn(&str) -> Vec<u8>, &utf16] {
        let home = Home::new().env("ADA_TOKEN", ADA);
        std::fs::write(home.path("pagewarden.toml"), save(&POLICY.replace("shop.key", "clé du shop"))).unwrap();
        std::fs::write(home.path("clé du shop"), save(&format!("{SECRET}\n"))).unwrap();
        assert_eq!(home.run(&["check"]).success(), expected);
        // Only the very same secret is refused as a token.
        assert_mentions(&home.env("ADA_TOKEN", SECRET).run(&["check"]).failure(), &["of its own"]);
    }
}

#[test]
fn a_rule_that_cannot_work_is_shown_with_what_it_lacks() {
    for (line, text, lacking) in [
        (19, "", "`end`"),
        (16, "", "`cursor`, `page` or `offset`"),
        (18, "", "`next`"),
        (19, r#"end = "total_reached""#, "`total`"),
        (16, r#"cursor = "path:from""#, "{from}"),
    ] {
        assert_mentions(
            &home_with(&with_line(line, text)).run(&["check"]).failure(),
            &["pagewarden.toml:14:", lacking],
        );
    }
}

/// Puts each text on its line, with the secret in place of `PASTED`, and expects an error that does not repeat it.
fn assert_not_echoed(cases: &[(usize, &str)]) {
    for (line, text) in cases {
        let output = home_with(&with_line(*line, &text.replace("PASTED", SECRET))).run(&["check", "--json"]);
        assert_omits(&output.stdout, &[SECRET]);
        let error = output.failure();
        assert_mentions(&error, &[&format!("pagewarden.toml:{line}:")]);
        assert_omits(&error, &[SECRET]);
    }
}

#[test]
fn a_pasted_secret_is_refused_and_not_echoed() {
    assert_not_echoed(&[
        (8, r#"token = "PASTED""#),
        (8, "token = PASTED"),
        (8, r#"token = "PASTED"#),
        (8, r#"token = { value = "PASTED" }"#),
        (11, r#"url = "https://ada:PASTED@shop.test""#),
        (11, r#"url = "https://shop.test/?api_key=PASTED""#),
        (12, r#"credential = "PASTED""#),
        (12, r#"credential = { kind = "bearer", secret = "PASTED" }"#),
        (12, r#"credential = { kind = "baerer", secret = 'PASTED' }"#),
        (13, r#"api_key = "PASTED""#),
    ]);
}

#[test]
fn a_bad_secret_file_is_named_and_not_quoted() {
    for (content, problem) in [("", "empty"), ("\n", "empty"), ("upper-half\nlower-half\n", "line break")] {
        let home = home_with(POLICY);
        home.write("shop.key", content);
        let error = home.run(&["check"]).failure();
        assert_mentions(&error, &["pagewarden.toml:12:", "shop.key", problem]);
        assert_omits(&error, &["-half"]);
    }
}

#[test]
fn a_token_that_is_also_the_credential_is_a_mistake() {
    let error = home_with(POLICY).env("ADA_TOKEN", SECRET).run(&["check"]).failure();
    assert_mentions(&error, &["pagewarden.toml:8:", "of its own"]);
    assert_omits(&error, &[SECRET]);
}

#[test]
fn no_secrets_checks_the_file_alone() {
    let home = Home::new();
    home.write("pagewarden.toml", POLICY);
    home.run(&["check"]).failure();
    home.run(&["check", "--no-secrets"]).success();
    home.write("pagewarden.toml", &with_line(19, ""));
    home.run(&["check", "--no-secrets"]).failure();
}

#[test]
fn paths_are_relative_to_the_policy() {
    let home = Home::new().env("ADA_TOKEN", ADA);
    home.write("etc/proxy.toml", POLICY);
    home.write("etc/shop.key", SECRET);
    home.spawn(&["serve", "--policy", "etc/proxy.toml"]).wait_for("listening on");
    assert!(home.path("etc/state/audit").is_dir() && !home.path("state").exists());
}

#[test]
fn a_mistake_stops_every_command_with_the_same_words() {
    let home = home_with(&with_line(4, "page = 10"));
    let error = home.run(&["check"]).failure();
    assert_eq!(home.run(&["serve"]).failure(), error);
    assert_eq!(home.run(&["explain", "GET", ORDERS]).failure(), error);
    let output = home.run(&["check", "--json"]);
    let data = serde_json::from_str(&output.stdout).unwrap();
    assert_members(&data, json!({"valid": false, "error": error.trim_end_matches('\n')}));
    assert_eq!(output.code, Some(1));
}

#[test]
fn a_missing_policy_points_to_init() {
    assert_mentions(&Home::new().run(&["check"]).failure(), &["pagewarden.toml", "pagewarden init"]);
}

#[test]
fn a_secret_pasted_in_an_unforeseen_shape_is_not_echoed() {
    assert_not_echoed(&[
        (13, r#"headers = { Authorization = "Bearer PASTED" }"#),
        (13, r#"API_KEY = "PASTED""#),
        (13, r#"bearer = "PASTED""#),
        (8, r#""token" = "PASTED""#),
        (8, r#"token = ["PASTED"]"#),
        (8, "token = '''\nPASTED'''"),
        (8, "token: PASTED"),
    ]);
}

#[test]
fn a_missing_number_is_not_cured_with_a_string() {
    let error = home_with(&with_line(4, "pages = ")).run(&["check"]).failure();
    assert_mentions(&error, &["pagewarden.toml:4:"]);
    assert_omits(&error, &["string"]);
}

#[test]
fn a_profile_file_is_found_in_any_letter_case_or_gets_its_own_cure() {
    let home = home_with(&POLICY.replace("url = ", "profile = 'Läden.TOML'\nurl = "));
    assert_mentions(&home.run(&["check"]).failure(), &["cannot read Läden.TOML", "correct `profile`"]);
    home.write("Läden.TOML", &"#".repeat(17 << 20));
    assert_mentions(&home.run(&["check"]).failure(), &["larger than 16.0 MiB", "shorten it"]);
    home.write("Läden.TOML", "\u{feff}reads = ['POST /search']\t\r\n");
    assert_mentions(&home.run(&["explain", "POST", "/shop/search"]).success(), &["Call: a read"]);
}
