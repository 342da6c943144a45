//! WebSocket upgrades.

use std::net::TcpStream;

use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role};
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use crate::rig::*;

const UPGRADE: [&str; 5] = [
    "Connection: Upgrade",
    "Upgrade: websocket",
    "Sec-WebSocket-Version: 13",
    "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==",
    "Sec-WebSocket-Extensions: permessage-deflate",
];
const SWITCHED: &str = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
                        Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";

/// The agent's end, and the API's.
fn opened(rig: &Rig, api: &ManualApi) -> (WebSocket<TcpStream>, WebSocket<TcpStream>) {
    let mut agent = rig.wire();
    agent.request("GET /shop/live", &UPGRADE);
    let mut shop = api.accept();
    shop.head();
    shop.send(SWITCHED);
    agent.expect_status(101);
    (agent.websocket(Role::Client), shop.websocket(Role::Server))
}

#[test]
fn a_websocket_is_opened_with_the_credential_and_its_messages_are_masked() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).allow_writes().start();
    let mut agent = rig.wire();
    agent.request("GET /shop/live", &UPGRADE);
    let mut shop = api.accept();
    let head = shop.head();
    assert_mentions(&head, &["get /live ", "upgrade: websocket", &SECRET.to_lowercase()]);
    assert_omits(&head, &[ADA, "permessage-deflate"]);
    shop.send(SWITCHED);
    assert_mentions(&agent.expect_status(101), &["upgrade: websocket", "sec-websocket-accept: s3pp"]);

    let (mut agent, mut shop) = (agent.websocket(Role::Client), shop.websocket(Role::Server));
    agent.send(Message::text("hello")).unwrap();
    assert_eq!(shop.read().unwrap(), Message::text("hello"));

    let stars = "*".repeat(SECRET.len());
    let close = |reason: &str| Message::Close(Some(CloseFrame { code: CloseCode::Policy, reason: reason.into() }));
    shop.send(Message::Frame(Frame::message(&SECRET[..9], OpCode::Data(Data::Text), false))).unwrap();
    shop.send(Message::Frame(Frame::message(&SECRET[9..], OpCode::Data(Data::Continue), true))).unwrap();
    shop.send(Message::binary(SECRET)).unwrap();
    shop.send(close(SECRET)).unwrap();
    for expected in [Message::text(&*stars), Message::binary(stars.clone()), close(&stars)] {
        assert_eq!(agent.read().unwrap(), expected);
    }
    assert!(shop.read().unwrap().is_close());
}

#[test]
fn an_agent_that_closes_a_websocket_gets_the_closing_handshake() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).allow_writes().start();
    let (mut agent, mut shop) = opened(&rig, &api);
    agent.close(None).unwrap();
    assert!(shop.read().unwrap().is_close());
    let _ = shop.flush();
    assert!(agent.read().unwrap().is_close());
}

#[test]
fn a_websocket_is_refused_unless_writes_are_allowed() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).start();
    assert_mentions(&rig.wire().request("GET /shop/live", &UPGRADE).expect_status(403), &["write_refused"]);
    api.assert_untouched();
}

#[test]
fn an_upgrade_that_was_not_asked_for_is_a_502() {
    let api = ManualApi::new();
    let rig = Setup::at(&api.url("http")).start();
    let mut agent = rig.wire();
    agent.request("GET /shop/live", &["Connection: Upgrade", "Upgrade: h2c"]);
    let mut shop = api.accept();
    assert_omits(&shop.head(), &["upgrade"]);
    shop.send(SWITCHED);
    agent.expect_status(502);
}

#[test]
fn what_websockets_keep_counts_among_the_bodies_in_memory() {
    let api = ManualApi::new();
    let rig =
        Setup::at(&api.url("http")).allow_writes().policy("limits = { page = '64 KiB', buffers = '256 KiB' }").start();
    let message = Message::binary(vec![0; 60_000]);
    let [mut first, mut second] = [(); 2].map(|()| opened(&rig, &api));
    for _ in 0..10 {
        first.1.send(message.clone()).unwrap();
        assert_eq!(first.0.read().unwrap(), message);
    }
    let is_closed = (0..2).any(|_| second.1.send(message.clone()).is_err() || second.0.read().is_err());
    assert!(is_closed);
}
