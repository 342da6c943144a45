//! Connections to the API: the pool, timeouts, TLS and HTTP/2.

use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

use crate::rig::*;

/// Hangs up on the first call to `/orders` that comes on a used connection.
fn dying_when_reused() -> Setup {
    let used = parking_lot::Mutex::new(Vec::new());
    Setup::new(move |call| {
        let mut used = used.lock();
        let reused = used.contains(&call.connection);
        used.push(call.connection);
        if reused && call.uri.path() == "/orders" { Answer::hang_up() } else { last_page([1]) }
    })
}

/// Sends `request` on a pooled connection, and returns its reply and the calls that it caused.
fn on_a_used_connection(rig: &Rig, request: impl Fn() -> Request) -> (Reply, Vec<Call>) {
    // A connection returns to the pool a moment after its answer, so the next call may open another.
    eventually("a connection to be used again", || {
        rig.get("/shop/status");
        let (before, reply) = (rig.api.calls(), request().send());
        let caused = rig.api.calls().split_off(before.len());
        before.iter().any(|call| call.connection == caused[0].connection).then_some((reply, caused))
    })
}

#[test]
fn a_read_on_a_dead_pooled_connection_is_sent_once_more_and_charged_once() {
    for (method, body) in [("GET", ""), ("POST", r#"{"paid": true}"#)] {
        let rig = dying_when_reused().rule(&format!("route = '{method} /orders'")).start();
        let (reply, calls) = on_a_used_connection(&rig, || rig.request(method, ORDERS).body(body));
        assert_eq!(reply.assert_verdict(COMPLETE).count("remaining", "pages"), 9);
        let [dead, again] = &calls[..] else { panic!("{calls:?}") };
        assert_ne!(dead.connection, again.connection);
        assert_eq!((&dead.headers, &*again.body), (&again.headers, body.as_bytes()));
    }
}

#[test]
fn a_write_or_a_stateful_read_is_never_sent_twice() {
    for method in ["DELETE", "POST", "GET"] {
        let rig = dying_when_reused().rule("stateful = true").allow_writes().start();
        let (reply, calls) = on_a_used_connection(&rig, || rig.request(method, ORDERS));
        reply.assert_refused(502, "upstream_error");
        assert_eq!(calls.len(), 1, "{method}");
    }
}

#[test]
fn a_new_connection_that_dies_gets_no_second_try() {
    let rig = Setup::new(|call| if call.uri.path() == "/status" { Answer::empty(204) } else { Answer::hang_up() })
        .policy("budget.traversal.retries = 50")
        .start();
    rig.orders("").assert_refused(502, "upstream_error");
    assert_eq!(rig.api.count(), 1);
    let (reply, calls) = on_a_used_connection(&rig, || rig.request("GET", ORDERS));
    reply.assert_refused(502, "upstream_error");
    assert_eq!(calls.len(), 2);
}

#[test]
fn an_api_that_is_down_is_a_502_that_costs_no_page() {
    // Bound and not listening, so the port refuses connections and is given to no one else.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let reply = Setup::at(&format!("http://{}", socket.local_addr().unwrap())).start().orders("");
    assert_mentions(&reply.assert_refused(502, "upstream_error").text(), &["could not connect"]);
    assert_eq!((reply.count("remaining", "pages"), &*reply.stamp("next")), (10, "retry"));
}

#[test]
fn a_504_names_the_timeout_that_fired() {
    let (silent, never) = (ManualApi::new(), Gate::closed());
    for (name, setup) in [
        ("connect", Setup::at(&silent.url("https")).upstream("ca = 'ca.pem'").file("ca.pem", &Authority::new().pem())),
        ("header", Setup::new(in_turn([last_page([1]).after(&never)]))),
        ("idle", Setup::new(in_turn([last_page([1]).interrupted(Part::Wait(never.clone()))]))),
    ] {
        let reply = setup.upstream(&format!("timeouts.{name} = '100ms'")).start().orders("");
        assert_mentions(&reply.assert_refused(504, "upstream_error").text(), &[&format!("`{name}`"), "100ms"]);
        assert_eq!((reply.count("remaining", "pages"), &*reply.stamp("next")), (10, "retry"));
    }
}

#[test]
fn a_slow_first_byte_does_not_set_off_the_idle_timeout() {
    let gate = Gate::closed();
    let rig = Setup::new(in_turn([Answer::empty(204).after(&gate)])).upstream("timeouts.idle = '20ms'").start();
    let mut agent = rig.wire();
    agent.request("GET /shop/slow", &[]);
    rig.api.wait_for_calls(1);
    std::thread::sleep(std::time::Duration::from_millis(100));
    gate.open();
    agent.expect_status(204);
}

fn over_tls(protocol: &str, script: impl Fn(&Call) -> Answer + Send + Sync + 'static) -> Setup {
    let authority = Authority::new();
    Setup::behind(Api::tls(&authority, protocol, script)).upstream("ca = 'ca.pem'").file("ca.pem", &authority.pem())
}

#[test]
fn a_walk_completes_with_either_http_version_on_either_side() {
    for (protocol, version) in [("http/1.1", Version::HTTP_11), ("h2", Version::HTTP_2)] {
        let rig = over_tls(protocol, cursor_pages(2)).allow_writes().start();
        rig.walk_to_end("agent=old").assert_verdict(COMPLETE);
        let replies = rig.walk_with("agent=new", Request::http2);
        assert_eq!(replies[1].assert_verdict(COMPLETE).head.version, Version::HTTP_2);
        rig.request("PUT", "/shop/files/1").http2().body(vec![1; 300_000]).send().assert_relayed(200);
        assert_eq!(rig.api.last().body.len(), 300_000);

        for call in rig.api.calls() {
            let authorities: Vec<_> =
                call.uri.authority().map(|named| named.as_str()).into_iter().chain(call.header("host")).collect();
            assert_eq!((call.version, authorities), (version, vec![rig.api.url().trim_start_matches("https://")]));
            assert_eq!(call.header("authorization"), [format!("Bearer {SECRET}")]);
        }
    }
}

#[test]
fn s3_is_called_in_http1_where_the_names_of_headers_keep_their_case() {
    for (service, version) in [("s3", Version::HTTP_11), ("s3express", Version::HTTP_11), ("s3tables", Version::HTTP_2)]
    {
        let signed = format!("kind = 'aws_sigv4', access_key_id = 'id', region = 'eu-west-1', service = '{service}'");
        let rig = over_tls("h2 http/1.1", cursor_pages(1))
            .upstream(&format!("credential = {{ {signed}, secret.command = ['echo', 'dummy-signing-key'] }}"))
            .start();
        rig.get(ORDERS).assert_verdict(COMPLETE);
        assert_eq!(rig.api.last().version, version);
    }
}

#[test]
fn links_and_refusals_reach_an_http2_agent() {
    let script = |call: &Call| records([1]).header("link", &format!("<{}/orders?page=2>; rel=next", call.origin));
    let rig = over_tls("h2", script).list(BY_LINK).rule("budget.pages = 1").start();
    let link = rig.request("GET", ORDERS).http2().send().next_link();
    assert_eq!(link, rig.url("/shop/orders?page=2"));
    rig.request("GET", &link).http2().send().assert_refused(403, "page_budget");
}

#[test]
fn a_page_whose_http2_stream_is_reset_is_not_complete() {
    let reset = Answer::stream([Part::Data(last_page([1]).content()), Part::Break]);
    over_tls("h2", in_turn([reset])).start().orders("").assert_refused(502, "upstream_error");
}

#[test]
fn a_certificate_that_is_not_trusted_gets_no_credential() {
    let (stranger, misnamed) = (Authority::new(), Authority::vouching_for("another.test"));
    for (signer, trusted) in [(&stranger, &Authority::new()), (&misnamed, &misnamed)] {
        let api = Api::tls(signer, "h2", cursor_pages(1));
        let rig = Setup::behind(api).upstream("ca = 'ca.pem'").file("ca.pem", &trusted.pem()).start();
        assert_mentions(&rig.orders("").assert_refused(502, "upstream_error").text(), &["certificate"]);
        assert_eq!(rig.api.count(), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_systems_roots_are_trusted_with_or_without_a_private_ca() {
    let system = Authority::new();
    for upstream in ["", "ca = 'private.pem'"] {
        let rig = Setup::behind(Api::tls(&system, "h2", cursor_pages(1)))
            .env("SSL_CERT_FILE", "system.pem")
            .file("system.pem", &system.pem())
            .file("private.pem", &Authority::vouching_for("another.test").pem())
            .upstream(upstream)
            .start();
        rig.orders("").assert_verdict(COMPLETE);
    }
}

#[test]
fn a_stream_that_is_reset_on_a_live_http2_connection_gets_no_second_try() {
    let rig = over_tls("h2", in_turn([page([1], "b"), Answer::hang_up()])).start();
    rig.walk_to_end("").assert_refused(502, "upstream_error");
    assert_eq!(rig.api.targets(), ["/orders", "/orders?cursor=b"]);
}

#[test]
fn cookies_that_http2_split_are_joined_for_an_http1_api() {
    let rig = Setup::new(cursor_pages(1)).start();
    rig.request("GET", ORDERS).http2().also("cookie", "a=1").also("cookie", "b=2").send();
    // RFC 9113, section 8.2.3.
    assert_eq!(rig.api.last().header("cookie"), ["a=1; b=2"]);
}

#[test]
fn a_connection_that_still_brings_a_body_takes_no_other_call() {
    let gate = Gate::closed();
    let slow = Answer::stream([Part::Data("begun".into()), Part::Wait(gate.clone())]);
    let rig = Setup::new(in_turn([slow, last_page([1])])).start();
    let mut agent = rig.wire();
    agent.request("GET /shop/export", &[]);
    agent.expect_status(200);
    rig.orders("").assert_verdict(COMPLETE);
    gate.open();
}

#[test]
fn calls_share_one_http2_connection() {
    let rig = over_tls("h2", cursor_pages(3)).start();
    rig.walk_to_end("").assert_verdict(COMPLETE);
    let calls = rig.api.calls();
    assert_eq!(calls.iter().map(|call| call.connection).collect::<Vec<_>>(), [calls[0].connection; 3]);
}

#[test]
fn what_an_api_does_to_an_idle_connection_answers_no_call() {
    for farewell in [None, Some("HTTP/1.1 408 Request Timeout\r\ncontent-length: 0\r\n\r\n")] {
        let api = ManualApi::new();
        let rig = Setup::at(&api.url("http")).allow_writes().start();
        let mut agent = rig.wire();
        agent.request("GET /shop/status", &[]);
        let mut idle = api.accept();
        idle.head();
        idle.send("HTTP/1.1 204 No Content\r\n\r\n");
        agent.expect_status(204);
        let idle = farewell.map(move |text| {
            idle.send(text);
            idle
        });

        // A write is never sent twice, so it arrives only if it was not sent on the old connection.
        agent.request("DELETE /shop/orders/1", &[]);
        let mut fresh = api.accept();
        assert_mentions(&fresh.head(), &["delete /orders/1"]);
        fresh.send("HTTP/1.1 204 No Content\r\n\r\n");
        agent.expect_status(204);
        assert_eq!(idle.map(|mut idle| idle.rest()).unwrap_or_default(), "");
    }
}

#[test]
fn agents_on_any_thread_share_the_apis_connections() {
    let rig = Setup::new(|_| Answer::empty(204)).start();
    let mut agents = [(); 4].map(|()| rig.wire());
    for agent in &mut agents {
        agent.request("GET /shop/status", &[]).expect_status(204);
    }
    let calls = rig.api.calls();
    assert_eq!(calls.iter().map(|call| call.connection).collect::<Vec<_>>(), [calls[0].connection; 4]);
}

#[test]
fn streams_that_fill_an_http2_connection_keep_no_page_waiting() {
    let rig = over_tls("h2", |call| match call.uri.path() {
        "/events" => Answer::stream([Part::text("one"), Part::Wait(Gate::closed())]),
        _ => last_page([1]),
    })
    .start();
    // As many as hyper's server allows.
    let streams: Vec<_> = (0..200).map(|_| rig.request("GET", "/shop/events").open()).collect();
    let connections = [(); 2].map(|()| {
        rig.orders("").assert_verdict(COMPLETE);
        rig.api.last().connection
    });
    assert_eq!((rig.api.calls()[streams.len() - 1].connection, connections), (0, [1, 1]));
}

#[test]
fn a_query_too_long_to_sign_is_refused() {
    let signed = "kind = 'aws_sigv4', access_key_id = 'id', region = 'eu-west-1', service = 'sts'";
    let setup = Setup::new(|_| Answer::empty(204));
    let rig = setup.upstream(&format!("credential = {{ {signed}, secret.env = 'SHOP_KEY' }}")).start();
    rig.get(&format!("/shop/?a={}", ",".repeat(21_000))).assert_relayed(204);
    rig.get(&format!("/shop/?a={}", ",".repeat(22_000))).assert_refused(400, "bad_request");
}

#[test]
fn an_upload_that_is_stuck_keeps_no_other_body_of_an_http2_agent_waiting() {
    let deaf = ManualApi::new();
    let setup = Setup::new(cursor_pages(1)).rule("route = 'POST /orders'");
    let rig = setup.policy(&format!("upstreams.deaf = {{ url = '{}', writes = 'allow' }}", deaf.url("http"))).start();
    let post = |target: &str, body: Vec<u8>| {
        let request = http::Request::post(rig.url(target)).header("authorization", format!("Bearer {ADA}"));
        request.body(Full::new(Bytes::from(body))).unwrap()
    };
    let page = block_on(async {
        let socket = TokioIo::new(TcpStream::connect(rig.address).await.unwrap());
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        let _stuck = sender.send_request(post("/deaf/file", vec![0; 32 << 20]));
        // By then it has filled the sockets on its way.
        tokio::time::sleep(Duration::from_millis(500)).await;
        sender.send_request(post(ORDERS, b"{}".into())).await.unwrap()
    });
    assert_eq!(page.headers()["pagewarden-completion"], "complete");
}
