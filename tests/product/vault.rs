//! The encrypted vault, and `pagewarden secret`.

use std::fs;

use crate::rig::*;

type Harm<'a> = &'a dyn Fn(&Home);

fn shop() -> (Home, Api) {
    Setup::new(|_| Answer::empty(200)).upstream("credential = { kind = 'bearer', secret.vault = 'shop' }").prepare()
}

fn set(home: &Home, name: &str, value: &str) {
    assert_omits(&home.pipe(&format!("{value}\n"), &["secret", "set", name]).success(), &[value]);
}

#[test]
fn secrets_are_stored_listed_and_removed() {
    let (home, _api) = shop();
    assert_eq!(home.run(&["secret", "list"]).success(), "");
    set(&home, "shop", SECRET);
    let stored = home.pipe(&app_keys()[0], &["secret", "set", "app", "--json", "--policy", "pagewarden.toml"]);
    assert_eq!(stored.json(), json!({"stored": "app"}));
    assert_eq!(home.run(&["secret", "list"]).success(), "app\nshop\n");
    home.run(&["secret", "rm", "app"]).success();
    assert_mentions(&home.run(&["secret", "rm", "app"]).failure(), &["no secret of that name"]);
    assert_eq!(home.run(&["secret", "list", "--json"]).json(), json!(["shop"]));
}

#[test]
fn the_vault_is_an_age_file_and_private_to_its_owner() {
    let (home, _api) = shop();
    set(&home, "shop", SECRET);
    assert!(fs::read(home.path("vault.age")).unwrap().starts_with(b"age-encryption.org/v1\n"));
    assert_omits(&home.contents(), &[SECRET]);
    assert_eq!(["vault.age", "state/vault.key", "state"].map(|name| home.mode(name)), [0o600, 0o600, 0o700]);
}

#[test]
fn a_running_proxy_follows_the_vault() {
    let (home, api) = shop();
    set(&home, "shop", SECRET);
    let rig = Rig::start(home, api);
    let sent = || {
        rig.get("/shop/me").assert_relayed(200);
        rig.api.last().header("authorization").concat()
    };
    assert_eq!(sent(), format!("Bearer {SECRET}"));
    set(&rig.home, "shop", "newer-Xe2Ju9d");
    eventually("the new value", || (sent() == "Bearer newer-Xe2Ju9d").then_some(()));
    rig.home.run(&["secret", "rm", "shop"]).success();
    eventually("a 503", || (rig.get("/shop/me").status == 503).then_some(()));
}

#[test]
fn a_value_is_never_taken_from_an_argument() {
    let (home, _api) = shop();
    let (joined, flag) = (format!("shop={SECRET}"), format!("--value={SECRET}"));
    for rest in [&["shop", SECRET][..], &[&joined], &["shop", &flag], &["shop", "--value", SECRET]] {
        let error = home.pipe("other", &[&["secret", "set"], rest].concat()).failure();
        assert_mentions(&error, &["never taken from an argument"]);
        assert_omits(&error, &[SECRET]);
    }
    assert!(!home.path("vault.age").exists());
}

#[test]
fn an_empty_or_broken_value_is_not_stored() {
    let (home, _api) = shop();
    for value in ["\n".to_owned(), format!("{SECRET}\nmore"), SECRET.repeat(10_000)] {
        let error = home.pipe(&value, &["secret", "set", "shop"]).failure();
        assert_mentions(&error, &["was not stored"]);
        assert_omits(&error, &[SECRET]);
    }
    assert!(!home.path("vault.age").exists());
}

#[test]
fn a_wrong_key_or_a_damaged_vault_changes_nothing() {
    let (other, _api) = shop();
    set(&other, "shop", SECRET);
    let cut = |home: &Home| {
        let sealed = fs::read(home.path("vault.age")).unwrap();
        fs::write(home.path("vault.age"), &sealed[..sealed.len() - 1]).unwrap();
    };
    let harms: [(Harm<'_>, _); 5] = [
        (&|home| home.write("state/vault.key", &other.read("state/vault.key")), "is not the key"),
        (&|home| home.write("state/vault.key", "nonsense"), "holds no age key"),
        (&|home| fs::remove_file(home.path("state/vault.key")).unwrap(), "key is missing"),
        (&|home| home.write("vault.age", ""), "is damaged"),
        (&cut, "is damaged"),
    ];
    for (harm, said) in harms {
        let (home, _api) = shop();
        set(&home, "shop", SECRET);
        harm(&home);
        let before = home.contents();
        for command in [&["secret", "set", "new"][..], &["secret", "rm", "shop"], &["secret", "list"], &["serve"]] {
            assert_mentions(&home.pipe("value", command).failure(), &[said]);
        }
        assert_eq!(home.contents(), before);
    }
}
