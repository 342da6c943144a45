//! A connection to the proxy that is built in layers: TCP or a Unix socket, a tunnel, TLS.

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::{block_on, tls};

pub(crate) struct Line(pub(super) Box<dyn Socket>);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl Line {
    pub(crate) fn tcp(address: SocketAddr) -> Self {
        block_on(TcpStream::connect(address)).unwrap().into()
    }

    pub(crate) fn unix(path: &Path) -> Self {
        Self(Box::new(block_on(UnixStream::connect(path)).unwrap()))
    }

    /// Sends CONNECT with these header lines. The error is the head of any answer but 200.
    pub(crate) fn tunnel(mut self, authority: &str, headers: &[&str]) -> Result<Self, String> {
        let more: String = headers.iter().flat_map(|line| [line, "\r\n"]).collect();
        let request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{more}\r\n");
        block_on(self.0.write_all(request.as_bytes())).unwrap();
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head.push(block_on(self.0.read_u8()).unwrap().into());
        }
        if head.starts_with("HTTP/1.1 200 ") { Ok(self) } else { Err(head) }
    }

    /// Starts TLS with `host`, trusting only the CA in `pem`.
    pub(crate) fn tls(self, pem: &str, host: &str) -> io::Result<Self> {
        let builder = ClientConfig::builder_with_provider(tls::crypto()).with_safe_default_protocol_versions();
        let config = builder.unwrap().with_root_certificates(tls::roots(pem)).with_no_client_auth();
        let handshake = TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into().unwrap(), self.0);
        Ok(Self(Box::new(block_on(handshake)?)))
    }
}

impl From<TcpStream> for Line {
    fn from(socket: TcpStream) -> Self {
        let _ = socket.set_nodelay(true);
        Self(Box::new(socket))
    }
}
