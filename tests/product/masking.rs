//! Whatever the API echoes, the agent does not see the credential.

use std::io::{Read, Write};

use base64::prelude::*;

use crate::rig::*;

fn stars() -> String {
    "*".repeat(SECRET.len())
}

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let states =
        std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1)));
    states.map(|state| (state >> 56) as u8).take(length).collect()
}

#[test]
fn the_credential_is_masked_in_headers_and_taken_out_of_redirects() {
    let rig = Setup::new(|call| {
        let answer = Answer::empty(302).header("location", &format!("{}/next?k={SECRET}&a=1", call.origin));
        answer.header("set-cookie", &format!("key={SECRET}; Secure")).header(&format!("x-{SECRET}"), "1")
    })
    .start();
    let reply = rig.get("/shop/me");
    assert_eq!(reply.header("location"), rig.url("/shop/next?a=1"));
    assert_eq!(reply.header("set-cookie"), format!("key={}; Secure", stars()));
    assert_omits(&format!("{:?}", reply.head).to_lowercase(), &[&SECRET.to_lowercase()]);
}

#[test]
fn the_credential_is_masked_in_the_status_line_and_in_trailers() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).start();
    let mut agent = rig.wire();
    agent.request("GET /shop/me", &["TE: trailers", "Connection: close"]);
    let mut upstream = api.accept();
    upstream.head();
    upstream.send(&format!("HTTP/1.1 200 {SECRET}\r\nTransfer-Encoding: chunked\r\nTrailer: X-Echo\r\n\r\n"));
    upstream.send(&format!("2\r\nok\r\n0\r\nX-Echo: {SECRET}\r\n\r\n"));
    let all = agent.rest();
    assert_mentions(&all, &[&format!("X-Echo: {}", stars())]);
    assert_omits(&all, &[SECRET]);
}

#[test]
fn the_credential_is_masked_in_its_common_escapes() {
    let secret = "Zq81/vTn5+Ke0w&Hs62";
    let escapes = [r"Zq81\/vTn5\u002bKe0w\u0026Hs62", "Zq81%2FvTn5%2BKe0w%26Hs62", "Zq81/vTn5+Ke0w&amp;Hs62"];
    let body = format!("{} {}", escapes.join(" "), BASE64_STANDARD.encode(format!("Bearer {secret}")));
    let rig = Setup::new(move |_| Answer::bytes(body.clone())).env("SHOP_KEY", secret).start();
    let text = rig.get("/shop/me").text();
    let (plain, encoded) = text.rsplit_once(' ').unwrap();
    assert_eq!(plain, escapes.map(|escape| "*".repeat(escape.len())).join(" "));
    assert_omits(&String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap()), &["vTn5", "Ke0w"]);
}

#[test]
fn the_credential_is_masked_in_pages_and_other_bodies_in_every_coding() {
    let rig = Setup::new(|call| {
        let answer = last_page([1]).with("key", SECRET);
        let answer = CODINGS
            .get(call.number("coding").unwrap() as usize)
            .map_or(answer.clone(), |coding| answer.compressed(coding));
        if call.query("chunked").is_some() { answer.chunked() } else { answer }
    })
    .start();
    for path in [ORDERS, "/shop/me"] {
        for query in
            (0..=CODINGS.len()).flat_map(|coding| [format!("coding={coding}"), format!("coding={coding}&chunked")])
        {
            let reply = rig
                .request("GET", &format!("{path}?{query}"))
                .header("accept-encoding", "gzip, deflate, br, zstd")
                .send();
            assert_eq!(reply.assert_relayed(200).json()["key"], stars(), "{path}?{query}");
            assert_eq!(reply.header("content-encoding"), "");
        }
    }
}

#[test]
fn an_event_arrives_at_once_and_a_credential_split_over_chunks_is_masked() {
    let gate = Gate::closed();
    let parts = [
        Part::text("data: yes\n\n"),
        Part::text(&SECRET[..9]),
        Part::Wait(gate.clone()),
        Part::text(&SECRET[9..]),
        Part::text("\n\nshop"),
    ];
    let rig = Setup::new(move |_| Answer::stream(parts.clone()).header("content-type", "text/event-stream")).start();
    let mut events = rig.request("GET", "/shop/events").open();
    assert_eq!(events.next().unwrap().unwrap(), "data: yes\n\n");
    gate.open();
    assert_eq!(events.flat_map(Result::unwrap).collect::<Vec<_>>(), format!("{}\n\nshop", stars()).as_bytes());
}

#[test]
fn a_clean_compressed_file_arrives_byte_for_byte() {
    for (coding, length) in [("gzip", 1000), ("gzip", 3 << 19), ("zstd", 3 << 19), ("br", 3 << 19)] {
        let file = Answer::bytes(noise(length)).compressed(coding).header("etag", "\"v1\"");
        let sent = file.content();
        let reply = Setup::new(move |_| file.clone()).start().get("/shop/file");
        assert!(reply.body == sent, "{coding}, {length} bytes");
        assert_eq!([reply.header("content-encoding"), reply.header("etag")], [coding, "\"v1\""]);
    }
}

#[test]
fn a_large_compressed_file_that_holds_the_credential_breaks_off_before_it() {
    let file = Answer::bytes([noise(3 << 19), SECRET.into(), noise(1000)].concat()).compressed("gzip");
    let rig = Setup::new(move |_| file.clone()).start();
    let pieces: Vec<_> = rig.request("GET", "/shop/file").open().take(10_000).collect();
    assert!(pieces.iter().any(Result::is_err));
    let (wire, mut text) = (pieces.into_iter().flatten().flatten().collect::<Vec<_>>(), Vec::new());
    let _ = flate2::read::GzDecoder::new(&wire[..]).read_to_end(&mut text);
    assert!(text.len() <= 3 << 19);
}

#[test]
fn a_body_in_an_encoding_that_cannot_be_read_is_withheld() {
    for coding in ["compress", "gzip", "gzip, rot13"] {
        let rig = Setup::new(move |_| Answer::bytes(SECRET).header("content-encoding", coding)).start();
        assert_omits(&rig.get("/shop/me").assert_refused(502, "upstream_error").text(), &[SECRET]);
    }
}

#[test]
fn links_lose_a_query_credential_and_still_work() {
    let setup = Setup::new(|call| match call.number("page") {
        None => records([1]).header("link", &format!("<{}{}&page=2>; rel=\"next\"", call.origin, call.uri)),
        Some(_) => records([2]),
    });
    let rig = setup
        .list(BY_LINK)
        .upstream("credential = { kind = 'query', name = 'token', secret.env = 'SHOP_KEY' }")
        .start();
    let link = rig.orders("").assert_verdict(MORE).next_link();
    assert_eq!(link, rig.url("/shop/orders?page=2"));
    rig.request("GET", &format!("{link}&token={ADA}")).without("authorization").send().assert_verdict(COMPLETE);
    assert_eq!(rig.api.targets(), [format!("/orders?token={SECRET}"), format!("/orders?page=2&token={SECRET}")]);
}

#[test]
fn a_compressed_event_arrives_at_once() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(format!("data: {SECRET}\n\n").as_bytes()).and_then(|()| encoder.flush()).unwrap();
    let parts = [Part::Data(encoder.get_ref().clone().into()), Part::Wait(Gate::closed())];
    let rig = Setup::new(move |_| Answer::stream(parts.clone()).header("content-encoding", "gzip")).start();
    let event = rig.request("GET", "/shop/events").open().next().unwrap().unwrap();
    assert_eq!(event, format!("data: {}\n\n", stars()));
}

#[test]
fn a_credential_in_a_compressed_files_own_header_does_not_get_out() {
    let member = |name: &str, length| {
        let mut encoder = flate2::GzBuilder::new().filename(name).write(Vec::new(), flate2::Compression::fast());
        encoder.write_all(&noise(length)).unwrap();
        encoder.finish().unwrap()
    };
    for (length, names) in [1000, 3 << 19].into_iter().flat_map(|n| [(n, [SECRET, "b"]), (n, ["a", SECRET])]) {
        let file = Answer::bytes(names.map(|name| member(name, length)).concat()).header("content-encoding", "gzip");
        let rig = Setup::new(move |_| file.clone()).start();
        let reply = rig.request("GET", "/shop/file").try_send();
        assert!(!reply.is_ok_and(|reply| reply.text().contains(SECRET)), "{length} bytes, {names:?}");
    }
}

#[test]
fn a_key_is_masked_without_its_padding_and_as_a_query_spells_it_in_base64() {
    let rig = Setup::new(|call| {
        Answer::bytes(format!("Zq8x+W3kP/0vLm7RtY2nB5c {}", BASE64_STANDARD.encode(call.uri.query().unwrap())))
    });
    let rig = rig.upstream("credential = { kind = 'query', name = 'key', secret.env = 'SHOP_KEY' }");
    let text = rig.env("SHOP_KEY", "Zq8x+W3kP/0vLm7RtY2nB5c=").start().get("/shop/me").text();
    let (plain, encoded) = text.split_once(' ').unwrap();
    assert_eq!(plain, "*".repeat(23));
    assert_omits(&String::from_utf8_lossy(&BASE64_STANDARD.decode(encoded).unwrap()), &["W3kP", "Lm7R"]);
}

#[test]
fn a_filter_that_only_equals_a_short_password_is_not_dropped() {
    let setup = Setup::new(|_| Answer::empty(204)).env("SHOP_KEY", "guest").allow_writes();
    let rig = setup.upstream("credential = { kind = 'basic', username = 'a', secret.env = 'SHOP_KEY' }").start();
    rig.request("DELETE", "/shop/sessions?user=guest").send().assert_relayed(204);
    assert_eq!(rig.api.targets(), ["/sessions?user=guest"]);
}
