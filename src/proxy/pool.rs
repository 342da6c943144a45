//! Open connections to one upstream, kept for the next call.
//!
//! hyper-util has a pool, but it hashes the origin and copies its whole configuration for each call.

use std::pin::Pin;
use std::sync::{Arc, OnceLock, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use parking_lot::Mutex;

use super::link::{Http1, Link};

/// A connection is closed within `SWEEP_EVERY * SWEEPS` of its last call, before most servers would.
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const SWEEPS: u8 = 10;

/// Holds only connections that have brought an answer.
#[derive(Default)]
pub(super) struct Pool(OnceLock<Arc<Kept>>);

/// The latest last, each with the sweeps since its last call.
type Kept = Mutex<Vec<(Link, u8)>>;

impl Pool {
    /// The latest one, so that those which a burst left over expire; and if possible one of this lane's.
    /// Should the server have closed it meanwhile, [`Link::send`] returns the request unsent.
    pub(super) fn take(&self) -> Option<Link> {
        let here = std::thread::current().id();
        let is_near = |(link, _): &(Link, u8)| !matches!(link, Link::Http1(link) if link.home != here);
        let mut kept = self.0.get()?.lock();
        loop {
            let place = kept.iter().rposition(is_near).or(kept.len().checked_sub(1))?;
            match kept.remove(place).0 {
                Link::Http2(shared) if shared.is_closed() => {}
                Link::Http2(shared) => {
                    kept.push((Link::Http2(shared.clone()), 0));
                    return Some(Link::Http2(shared));
                }
                link => return Some(link),
            }
        }
    }

    fn kept(&self) -> &Arc<Kept> {
        self.0.get_or_init(|| {
            let kept = Arc::default();
            tokio::spawn(sweep(Arc::downgrade(&kept)));
            kept
        })
    }
}

async fn sweep(kept: Weak<Kept>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(kept) = kept.upgrade() else { return };
        kept.lock().retain_mut(|(link, sweeps)| {
            *sweeps += 1;
            *sweeps < SWEEPS && !link.is_closed()
        });
    }
}

/// The body of an upstream's answer, with the connection that brings it.
pub(super) struct Download {
    // Dropped first, so that the connection sees that nobody wants the rest.
    body: Incoming,
    loan: Loan,
}

/// An HTTP/1 connection that a call has, and the pool that it goes back to, if any.
struct Loan {
    link: Option<Box<Http1>>,
    pool: Option<Arc<Kept>>,
}

impl Download {
    pub(super) fn new(body: Incoming, link: Link, pool: Option<&Pool>) -> Self {
        let pool = pool.map(|pool| Arc::clone(pool.kept()));
        let link = match link {
            Link::Http1(link) => Some(link),
            Link::Http2(_) => {
                if let Some(mut kept) = pool.as_deref().map(Mutex::lock)
                    // One HTTP/2 connection serves all calls.
                    && !matches!(kept.last(), Some((Link::Http2(shared), _)) if !shared.is_closed())
                {
                    kept.push((link, 0));
                }
                None
            }
        };
        Self { body, loan: Loan { link, pool } }
    }

    /// Gives the connection a task of its own, for work that goes on whether or not the body is read.
    pub(super) fn detach(&mut self) {
        self.loan.give_back();
    }
}

impl Loan {
    /// A connection that is still busy first finishes in a task, or ends there.
    fn give_back(&mut self) {
        let (Some(mut link), pool) = (self.link.take(), self.pool.take()) else { return };
        let keep = move |link| {
            if let Some(pool) = pool {
                pool.lock().push((Link::Http1(link), 0));
            }
        };
        if link.is_ready() {
            return keep(link);
        }
        tokio::spawn(async move { link.ready().await.map(|()| keep(link)) });
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Self { body, loan } = self.get_mut();
        let mut frame = |cx: &mut Context<'_>| Pin::new(&mut *body).poll_frame(cx);
        let Some(link) = &mut loan.link else { return frame(cx) };
        let polled = link.driver.poll(cx, frame);
        // The next call need not wait until this one's agent has read everything.
        if polled.is_ready() && link.is_ready() {
            loan.give_back();
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
