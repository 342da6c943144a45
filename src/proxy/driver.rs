//! Runs an HTTP/1 connection inside the call that uses it.
//!
//! As a task of its own, a connection hands over each piece of a page through the run queue. Other calls run
//! in between, and the page is out of the cache before it is whole.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::{Context, Poll, Wake, Waker, ready};

use futures_util::future::BoxFuture;
use futures_util::task::AtomicWaker;
use tokio::task::coop;

pub(super) struct Driver {
    /// `None` once it has ended, which fails all that waits on it.
    connection: Option<BoxFuture<'static, hyper::Result<()>>>,
    /// Why it ended, if no call was there to be told.
    pub(super) failure: Option<hyper::Error>,
    relay: Arc<Relay>,
    /// Wakes `relay`.
    waker: Waker,
}

/// The connection and its call wake each other all the time. Only a task that waits is told.
struct Relay {
    is_due: AtomicBool,
    waiting: AtomicWaker,
}

impl Driver {
    pub(super) fn new(connection: impl Future<Output = hyper::Result<()>> + Send + 'static) -> Self {
        let relay = Arc::new(Relay { is_due: AtomicBool::new(true), waiting: AtomicWaker::new() });
        Self { connection: Some(Box::pin(connection)), failure: None, waker: Arc::clone(&relay).into(), relay }
    }

    /// Polls `work`, and the connection for as long as `work` waits for it.
    pub(super) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        mut work: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        loop {
            if let Poll::Ready(done) = work(&mut Context::from_waker(&self.waker)) {
                return Poll::Ready(done);
            }
            if !self.relay.is_due.load(SeqCst) {
                self.relay.waiting.register(cx.waker());
                if !self.relay.is_due.load(SeqCst) {
                    return Poll::Pending;
                }
            }
            // Past the task's budget the socket would pass for silent, and what came while it was idle for the answer.
            drop(ready!(coop::poll_proceed(cx)));
            self.advance();
        }
    }

    /// Lets the connection do what it can now, such as notice that it was closed.
    pub(super) fn advance(&mut self) {
        if self.relay.is_due.swap(false, SeqCst)
            && let Some(connection) = &mut self.connection
            && let Poll::Ready(ended) = connection.as_mut().poll(&mut Context::from_waker(&self.waker))
        {
            (self.connection, self.failure) = (None, ended.err());
        }
    }
}

/// A connection whose sender is gone takes its leave, with TLS's `close_notify`.
impl Drop for Driver {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.advance();
        }
    }
}

impl Wake for Relay {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_due.swap(true, SeqCst) {
            self.waiting.wake();
        }
    }
}
