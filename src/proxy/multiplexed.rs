//! An HTTP/2 connection to an upstream. Calls share it, so it runs as a task.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use hyper::client::conn::http2;
use hyper::rt::{Read, Write};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::body::Upload;

/// The connection's window holds all of theirs, so downloads that stall never keep another call waiting.
const MOST_STREAMS: u32 = 256;
const STREAM_WINDOW: u32 = 1 << 20;
/// While calls wait, a connection that has been silent this long gets a ping, and as long again for the answer.
const SILENCE: Duration = Duration::from_secs(30);

/// The pool has one clone, and each call another for as long as its stream lasts.
#[derive(Clone)]
pub(super) struct Multiplexed {
    pub(super) sender: http2::SendRequest<Upload>,
    /// Tells how many streams the server allows now.
    allowed: Weak<dyn Fn() -> usize + Send + Sync>,
}

impl Multiplexed {
    pub(super) async fn open(socket: impl Read + Write + Send + Unpin + 'static) -> hyper::Result<Self> {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(MOST_STREAMS * STREAM_WINDOW);
        builder.timer(TokioTimer::new()).keep_alive_interval(SILENCE).keep_alive_timeout(SILENCE);
        let (sender, connection) = builder.handshake(socket).await?;

        let connection = Arc::new(Mutex::new(connection));
        let asked = Arc::clone(&connection);
        let allowed = Arc::new(move || asked.lock().current_max_send_streams());
        let link = Self { sender, allowed: Arc::downgrade(&allowed) as _ };
        tokio::spawn(async move {
            let _ = poll_fn(|cx| Pin::new(&mut *connection.lock()).poll(cx)).await;
            drop(allowed);
        });
        Ok(link)
    }

    /// Asked of the pool's clone. A call beyond the limit would wait for another to end, and an event stream may never.
    pub(super) fn has_room(&self) -> bool {
        let calls = self.allowed.weak_count().saturating_sub(1);
        let allowed = self.allowed.upgrade().map_or(0, |allowed| allowed());
        calls < allowed.min(MOST_STREAMS as usize) && !self.sender.is_closed()
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_has_gone_silent_fails_its_calls_and_takes_no_more() {
        let (near, _unheard) = tokio::io::duplex(1 << 16);
        let mut link = Multiplexed::open(TokioIo::new(near)).await.unwrap();
        assert!(link.has_room());
        let request = http::Request::get("https://api.test/").body(Upload::default()).unwrap();
        assert!(timeout(3 * SILENCE, link.sender.send_request(request)).await.expect("an end").is_err());
        tokio::time::sleep(Duration::from_secs(1)).await;
        assert!(!link.has_room());
    }
}
