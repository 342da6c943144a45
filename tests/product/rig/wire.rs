//! HTTP/1.1 by hand, on either side of the proxy, for tests about framing and order.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use tokio_tungstenite::tungstenite::protocol::{Role, WebSocket};

use super::{ADA, PATIENCE, Rig, eventually};

/// One connection. Dropping it hangs up.
pub(crate) struct Wire(BufReader<TcpStream>);

/// An API that the test plays itself.
pub(crate) struct ManualApi(TcpListener);

impl Rig {
    pub(crate) fn wire(&self) -> Wire {
        Wire::new(TcpStream::connect(self.address).unwrap())
    }
}

impl Wire {
    fn new(socket: TcpStream) -> Self {
        socket.set_nonblocking(false).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::new(socket))
    }

    pub(crate) fn send(&mut self, text: &str) -> &mut Self {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    /// Sends the head of a request by `ada`. `start` is its method and target.
    pub(crate) fn request(&mut self, start: &str, headers: &[&str]) -> &mut Self {
        let more: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
        self.send(&format!("{start} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {ADA}\r\n{more}\r\n"))
    }

    /// The next message's head, in lower case.
    #[track_caller]
    pub(crate) fn head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "the connection ended after {head:?}");
        }
        head.to_ascii_lowercase()
    }

    /// The next head, which must be that of a response with this status.
    #[track_caller]
    pub(crate) fn expect_status(&mut self, status: u16) -> String {
        let head = self.head();
        assert!(head.starts_with(&format!("http/1.1 {status} ")), "expected {status}, got {head}");
        head
    }

    pub(crate) fn take(&mut self, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    /// Goes on as a WebSocket, once the upgrade is done.
    pub(crate) fn websocket(self, role: Role) -> WebSocket<TcpStream> {
        let early = self.0.buffer().to_vec();
        WebSocket::from_partially_read(self.0.into_inner(), early, role, None)
    }

    /// Joins this connection to a new one to `address`, as a tunnel does, until either side closes.
    pub(crate) fn splice(self, address: &str) {
        let (near, far) = (self.0.into_inner(), TcpStream::connect(address).unwrap());
        for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
            std::thread::spawn(move || std::io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both)));
        }
    }

    /// All that comes until the other side closes or resets the connection.
    pub(crate) fn rest(&mut self) -> String {
        let mut bytes = Vec::new();
        if let Err(error) = self.0.read_to_end(&mut bytes) {
            assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
        }
        String::from_utf8(bytes).unwrap()
    }
}

impl ManualApi {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub(crate) fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.0.local_addr().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_untouched(&self) {
        assert!(self.0.accept().is_err(), "a connection was made");
    }

    #[track_caller]
    pub(crate) fn accept(&self) -> Wire {
        Wire::new(eventually("the proxy to connect", || self.0.accept().ok()).0)
    }
}
