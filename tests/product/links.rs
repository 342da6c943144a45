//! The API's URLs lead back through the proxy, so page two cannot go round it.

use crate::rig::*;

/// Page one links to `next`, in which `ORIGIN` stands for the API's URL. Every later call gets the last page.
fn linking(next: &str) -> Setup {
    let link = format!("<{next}>; rel=\"next\"");
    Setup::new(move |call| match call.index {
        0 => records([1]).header("link", &link.replace("ORIGIN", &call.origin)),
        _ => records([2]),
    })
    .list(BY_LINK)
}

#[test]
fn a_next_link_of_any_form_becomes_an_absolute_link_to_the_proxy() {
    for (link, rest) in [
        ("ORIGIN/v2/orders?tags=a,b&page=2", "/orders?tags=a,b&page=2"),
        ("/v2/orders?tags=a%2Cb&page=2", "/orders?tags=a%2Cb&page=2"),
        ("?tags=a,b&page=2", "/orders?tags=a,b&page=2"),
        ("ORIGIN/v2/accounts/9/orders?sort=id&page=2&limit=30", "/accounts/9/orders?sort=id&page=2&limit=30"),
        ("ORIGIN/v2/continue/opaque", "/continue/opaque"),
    ] {
        let rig = linking(link).base_path("/v2").start();
        let first = rig.orders("tags=a,b");
        assert_eq!(first.assert_verdict(MORE).next_link(), rig.url(&format!("/shop{rest}")));
        assert_eq!(rig.get(&first.next_link()).assert_verdict(COMPLETE).stamp("traversal"), first.stamp("traversal"));
        assert_eq!(rig.api.targets()[1], format!("/v2{rest}"));
    }
}

#[test]
fn links_off_the_route_spend_the_same_budget() {
    let rig =
        Setup::new(|call| records([call.index as u64]).header("link", &format!("</more/{}>; rel=next", call.index)))
            .list(BY_LINK)
            .rule("budget.pages = 3")
            .start();
    let mut replies = vec![rig.orders("")];
    for _ in 0..3 {
        replies.push(rig.get(&replies.last().unwrap().next_link()));
    }
    assert_eq!(story(&replies), "more_available, more_available, page_budget, refused page_budget");
    assert_eq!(rig.api.count(), 3);
}

#[test]
fn every_link_is_rewritten_and_keeps_its_parameters() {
    let rig = Setup::new(|Call { origin, .. }| {
        records([1])
            .header("link", &format!("<{origin}/orders?page=9>; title=\"a, <b>\"; rel=last, <{origin}/>; rel=up"))
            .header("link", &format!("<{origin}/orders?page=2>; REL=\"prefetch next\""))
    })
    .list(BY_LINK)
    .start();
    let reply = rig.request("GET", ORDERS).header("host", "localhost:4000").send();
    let base = "http://localhost:4000/shop";
    assert_eq!(
        reply.assert_verdict(MORE).header("link"),
        format!(
            "<{base}/orders?page=9>; title=\"a, <b>\"; rel=last, <{base}/>; rel=up, \
             <{base}/orders?page=2>; REL=\"prefetch next\""
        )
    );
}

#[test]
fn a_link_with_the_wrong_scheme_is_still_the_apis_own() {
    let rig = Setup::new(|call| {
        records([1]).header("link", &format!("<{}/orders?page=2>; rel=next", call.origin.replace("http", "https")))
    })
    .list(BY_LINK)
    .start();
    assert_eq!(rig.orders("").assert_verdict(MORE).next_link(), rig.url("/shop/orders?page=2"));
}

#[test]
fn a_next_link_to_another_origin_stops_the_walk() {
    let elsewhere = Api::new(|_| records([2]));
    let link = format!("{}/orders?page=2", elsewhere.url());
    let rig = linking(&link).start();
    assert_eq!(rig.orders("").assert_verdict("partial more_without_cursor stop").next_link(), link);
    assert_eq!(elsewhere.count(), 0);
}

#[test]
fn a_link_header_that_cannot_be_parsed_is_no_end() {
    let rig = Setup::new(|_| records([1]).header("link", "</orders?page=2; rel=next")).list(BY_LINK).start();
    rig.orders("").assert_verdict("unknown unreadable_page retry");
}

#[test]
fn a_location_at_the_api_leads_to_the_proxy() {
    let rig = Setup::new(|call| {
        Answer::empty(303).header("location", &call.query("to").unwrap().replace("ORIGIN", &call.origin))
    })
    .start();
    for to in ["ORIGIN/jobs/5", "/jobs/5", "5"] {
        assert_eq!(rig.get(&format!("/shop/jobs/new?to={to}")).header("location"), rig.url("/shop/jobs/5"));
    }
    assert_eq!(rig.api.count(), 3);
}

fn body_with_next(next: &str) -> String {
    format!(r#"{{ "orders": [{{"id": 1, "total": 2.50}}],  "next": "{next}" }}"#)
}

#[test]
fn an_absolute_next_url_in_a_body_is_rewritten_and_the_headers_agree() {
    for coding in CODINGS.map(Some).into_iter().chain([None]) {
        let rig = Setup::new(move |call| {
            let next = format!("{}/orders?page=2", call.origin).replace('/', "\\/");
            let first = Answer::bytes(body_with_next(&next)).header("etag", "\"v1\"").header("content-md5", "c3RhbGU=");
            if call.index == 0 { coding.into_iter().fold(first, Answer::compressed) } else { records([2]) }
        })
        .list(BY_LINK)
        .rule("next_url = 'body:/next'")
        .start();
        let first = rig.request("GET", ORDERS).header("accept-encoding", "gzip, deflate, br, zstd").send();
        let next = rig.url("/shop/orders?page=2");
        assert_eq!(first.assert_verdict(MORE).text(), body_with_next(&next));
        let headers = ["content-length", "content-encoding", "content-md5", "etag"].map(|name| first.header(name));
        assert_eq!(headers, [&first.body.len().to_string(), "", "", "W/\"v1\""]);
        rig.get(&next).assert_verdict(COMPLETE);
    }
}

#[test]
fn a_next_url_that_stands_in_the_request_is_not_looked_for_in_the_answer() {
    let rig = Setup::new(|_| records([1]))
        .list(BY_LINK)
        .rule("route = 'POST /orders'\nnext_url = 'request:body:/next'")
        .start();
    let asked = serde_json::json!({"next": format!("{}/orders?page=2", rig.api.url())});
    assert_eq!(rig.request("POST", ORDERS).json(asked).send().assert_verdict(MORE).body, records([1]).content());
}

#[test]
fn a_relative_next_url_in_a_body_stays_as_it_is() {
    let body = body_with_next("/orders?page=2");
    let rig = Setup::new(in_turn([Answer::bytes(body.clone()), records([2])]))
        .list(BY_LINK)
        .rule("next_url = 'body:/next'")
        .start();
    assert_eq!(rig.orders("").assert_verdict(MORE).text(), body);
    rig.orders("page=2").assert_verdict(COMPLETE);
}

#[test]
fn rewriting_cannot_blow_a_header_up() {
    let links = |call: &Call| vec!["<?page=2>"; call.uri.path()[1..].parse().unwrap()].join(",");
    let rig = Setup::new(move |call| Answer::empty(204).header("link", &links(call))).start();
    assert_eq!(rig.get("/shop/256").header("link").matches(&rig.url("/shop/256?page=2")).count(), 256);
    rig.get("/shop/257").assert_refused(502, "upstream_error");

    let reply = rig.request("GET", "/shop/1").header("host", &"h".repeat(262)).send();
    assert_eq!(reply.header("link"), format!("<{}>", rig.url("/shop/1?page=2")));
}
