//! The sockets on which agents are heard.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::ResolvesServerCert;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};

use super::Live;
use crate::policy::{Listen, SocketAccess};
use crate::{credential, files};

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct Listener {
    socket: Bound,
    /// With the port that the system chose, if the policy left that to it.
    pub(super) address: Listen,
    pub(super) tls: Option<Arc<ServerConfig>>,
}

enum Bound {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl Listener {
    pub(super) async fn bind(wanted: &Listen, live: &Arc<Live>) -> io::Result<Self> {
        let (socket, address) = match wanted {
            Listen::Unix(path) => (Bound::Unix(bind_unix(path, live.current().policy.socket_access)?), wanted.clone()),
            Listen::Plain(address) | Listen::Tls(address) => {
                let socket = TcpListener::bind(address).await?;
                let kind = if let Listen::Tls(_) = wanted { Listen::Tls } else { Listen::Plain };
                let address = kind(socket.local_addr()?);
                (Bound::Tcp(socket), address)
            }
        };
        let tls = matches!(wanted, Listen::Tls(_)).then(|| tls_config(live.clone()));
        Ok(Self { socket, address, tls: tls.transpose()? })
    }

    /// A connection, and the TCP address at which it arrived.
    pub(super) async fn accept(&self) -> io::Result<(Accepted, Option<SocketAddr>)> {
        match &self.socket {
            Bound::Unix(listener) => Ok((Accepted::Unix(listener.accept().await?.0.into_std()?), None)),
            Bound::Tcp(listener) => {
                let (socket, _) = listener.accept().await?;
                let _ = socket.set_nodelay(true);
                let local = socket.local_addr()?;
                Ok((Accepted::Tcp(socket.into_std()?), Some(local)))
            }
        }
    }
}

/// A connection that no runtime watches yet.
pub(super) enum Accepted {
    Tcp(std::net::TcpStream),
    Unix(std::os::unix::net::UnixStream),
}

impl Accepted {
    /// On the runtime that calls this.
    pub(super) fn open(self) -> io::Result<Box<dyn Socket>> {
        Ok(match self {
            Self::Tcp(socket) => Box::new(TcpStream::from_std(socket)?),
            Self::Unix(socket) => Box::new(UnixStream::from_std(socket)?),
        })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Listen::Unix(path) = &self.address {
            let _ = fs::remove_file(path);
        }
    }
}

/// The socket is made in a private folder and moved, so that it is never open to more than `access`.
fn bind_unix(path: &Path, access: SocketAccess) -> io::Result<UnixListener> {
    let left_by_a_crash = |found: fs::Metadata| {
        found.file_type().is_socket()
            && std::os::unix::net::UnixStream::connect(path)
                .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
    };
    if fs::symlink_metadata(path).is_ok_and(|found| !left_by_a_crash(found)) {
        return Err(ErrorKind::AddrInUse.into());
    }
    let folder = tempfile::Builder::new()
        .prefix(".")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(files::folder_of(path))?;
    let hidden = folder.path().join("s");
    let listener = UnixListener::bind(&hidden)?;
    fs::set_permissions(&hidden, Permissions::from_mode(access as u32))?;
    fs::rename(hidden, path).map(|()| listener)
}

pub(super) fn tls_config(certificate: Arc<dyn ResolvesServerCert>) -> io::Result<Arc<ServerConfig>> {
    let builder = ServerConfig::builder_with_provider(credential::crypto()).with_safe_default_protocol_versions();
    let mut config = builder.map_err(io::Error::other)?.with_no_client_auth().with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}
