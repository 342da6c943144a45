//! The shape of what the proxy says: its headers, and the body of a refusal.

use hyper::ext::ReasonPhrase;
use sfv::{BareItem, Dictionary, Item, List, ListEntry, Parser};

use crate::rig::*;

/// The names of a reply's `Pagewarden-*` headers, once each has been parsed as the type it is documented to be.
fn structured_fields(reply: &Reply) -> String {
    let mut names: Vec<_> =
        reply.head.headers.keys().filter_map(|name| name.as_str().strip_prefix("pagewarden-")).collect();
    let bare = |entry: &ListEntry| if let ListEntry::Item(item) = entry { Some(item.bare_item.clone()) } else { None };
    for name in &names {
        let value = reply.stamp(name);
        let item = || Parser::new(&value).parse::<Item>().map(|item| item.bare_item);
        let fits = match *name {
            "seen" | "remaining" | "run-remaining" => Parser::new(&value).parse::<Dictionary>().is_ok_and(|counts| {
                counts.values().all(|count| matches!(bare(count), Some(BareItem::Integer(n)) if i64::from(n) >= 0))
            }),
            "caveats" => Parser::new(&value)
                .parse::<List>()
                .is_ok_and(|list| list.iter().all(|entry| matches!(bare(entry), Some(BareItem::Token(_))))),
            "cursor" => matches!(item(), Ok(BareItem::String(_))),
            "refused" => matches!(item(), Ok(BareItem::Boolean(true))),
            _ => matches!(item(), Ok(BareItem::Token(_))),
        };
        assert!(fits, "Pagewarden-{name}: {value}");
    }
    names.sort_unstable();
    names.join(" ")
}

#[test]
fn each_kind_of_reply_has_its_headers_as_structured_fields() {
    let answers = [page([1, 1], "b").with("capped", true), last_page([1]), Answer::json(json!({"ok": true}))];
    let rig = Setup::new(in_turn(answers)).rule("truncated = { at = 'body:/capped', is = true }").start();
    for (reply, names) in [
        (rig.orders("case=1"), "caveats completion cursor next reason remaining request run-remaining seen traversal"),
        (rig.orders("case=2"), "completion next reason remaining request run-remaining seen traversal view"),
        (rig.get("/shop/status"), "request run-remaining"),
        (rig.get("/_pagewarden/report"), "request run-remaining"),
        (rig.request("DELETE", ORDERS).send(), "reason refused request run-remaining"),
        (rig.request("GET", ORDERS).token("nobody").send(), "reason refused request"),
    ] {
        assert_eq!(structured_fields(&reply), names);
    }
}

#[test]
fn the_largest_budgets_still_make_valid_headers() {
    let most = i64::MAX;
    let policy = format!(
        "budget.traversal = {{ pages = {most}, records = {most}, deadline = '3650d' }}
         budget.run = {{ requests = {most}, pages = {most}, records = {most}, window = '3650d' }}"
    );
    let reply = Setup::new(cursor_pages(3)).policy(&policy).start().walk_to_end("");
    assert_mentions(&structured_fields(reply.assert_verdict(COMPLETE)), &[" remaining", "run-remaining"]);
}

#[test]
fn unique_is_counted_only_where_the_rule_has_an_id() {
    let reply = Setup::new(cursor_pages(1)).rule_without("id").start().orders("");
    assert_eq!(reply.stamp("seen"), "pages=1, records=3, calls=1");
}

#[test]
fn a_cursors_fingerprint_is_keyed() {
    let [one, another] = [(); 2].map(|()| Setup::new(cursor_pages(3)).start());
    let replies = one.walk("");
    assert_eq!(replies[0].stamp("cursor"), one.orders("").stamp("cursor"));
    assert_ne!(replies[0].stamp("cursor"), replies[1].stamp("cursor"));
    assert_ne!(replies[0].stamp("cursor"), another.orders("").stamp("cursor"));
}

#[test]
fn a_refusal_explains_itself_wherever_a_client_may_look() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 2").start();
    for (reply, status, reason) in [
        (rig.walk_to_end(""), 403, "page_budget"),
        (rig.orders("cursor=guess"), 403, "unknown_cursor"),
        (rig.request("DELETE", ORDERS).send(), 403, "write_refused"),
        (rig.orders("limit=x"), 400, "bad_request"),
        (rig.request("GET", ORDERS).token("nobody").send(), 401, "unknown_agent"),
        (rig.get("/nowhere"), 404, "unknown_upstream"),
    ] {
        let body = reply.assert_refused(status, reason).json();
        assert!(body["message"].as_str().unwrap().ends_with('.'), "{body}");
        assert_eq!(body["error"], json!({"type": "pagewarden", "code": reason, "message": body["message"]}));
        assert_mentions(&reply.header("content-type"), &["application/json"]);
        assert_eq!(reply.header("retry-after"), "");
        assert!(reply.head.extensions.get::<ReasonPhrase>().unwrap().as_bytes().starts_with(b"Pagewarden: "));
        assert_omits(&reply.text(), &["guess", "to-3", "nobody"]);
    }
}

#[test]
fn a_refusal_within_a_traversal_gives_its_boundary() {
    let rig = Setup::new(cursor_pages(ENDLESS)).policy("budget.traversal.pages = 2").start();
    let replies = rig.walk("");
    let (traversal, body) = (replies[0].stamp("traversal"), replies[2].json());
    assert_eq!([replies[2].verdict(), replies[2].stamp("traversal")], ["partial page_budget stop", &traversal]);
    assert_eq!(body["boundary"], json!({"traversal": traversal, "completion": "partial", "pages": 2, "records": 6}));
    assert_mentions(body["message"].as_str().unwrap(), &["2 of 2 pages", "6 records", "incomplete"]);
}
