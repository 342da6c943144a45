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

use super::link::Link;

/// A connection is closed within `SWEEP_EVERY * SWEEPS` of its last call, before most servers would.
const SWEEP_EVERY: Duration = Duration::from_secs(5);
const SWEEPS: u8 = 10;

/// How far back a lane looks for a connection of its own.
const NEAR: usize = 64;

/// Holds only connections that have brought an answer.
pub(super) struct Pool {
    /// Made with its first connection, on a runtime that can sweep it.
    kept: OnceLock<Arc<Kept>>,
    most: usize,
}

struct Kept {
    /// The latest last, each with the sweeps since its last call.
    links: Mutex<Vec<(Link, u8)>>,
    most: usize,
}

impl Pool {
    pub(super) fn new(most: usize) -> Self {
        Self { kept: OnceLock::new(), most }
    }

    /// The latest one, so that those which a burst left over expire; and if possible one of this lane's.
    /// Should the server have closed it meanwhile, [`Link::send`] returns the request unsent.
    pub(super) fn take(&self) -> Option<Link> {
        let here = std::thread::current().id();
        let mut links = self.kept.get()?.links.lock();
        let free = || {
            links.iter().enumerate().rev().filter_map(|(place, (link, _))| match link {
                Link::Http1(link) => Some((place, link.home == here)),
                Link::Http2(shared) => shared.has_room().then_some((place, true)),
            })
        };
        let (place, _) = free().take(NEAR).find(|(_, is_near)| *is_near).or_else(|| free().next())?;
        let (link, _) = links.remove(place);
        if let Link::Http2(shared) = &link {
            links.push((Link::Http2(shared.clone()), 0));
        }
        Some(link)
    }

    /// Keeps an HTTP/2 connection that is new, unless another has room.
    pub(super) fn offer(&self, link: &Link) {
        let Link::Http2(new) = link else { return };
        let has_room = |(link, _): &(Link, u8)| matches!(link, Link::Http2(shared) if shared.has_room());
        if !self.kept().links.lock().iter().any(has_room) {
            self.kept().put(Link::Http2(new.clone()));
        }
    }

    fn kept(&self) -> &Arc<Kept> {
        self.kept.get_or_init(|| {
            let kept = Arc::new(Kept { links: Mutex::default(), most: self.most });
            tokio::spawn(sweep(Arc::downgrade(&kept)));
            kept
        })
    }
}

impl Kept {
    /// Where there is no room, the oldest goes.
    fn put(&self, link: Link) {
        let mut links = self.links.lock();
        links.push((link, 0));
        let oldest = (links.len() > self.most).then(|| links.remove(0));
        drop((links, oldest));
    }
}

async fn sweep(kept: Weak<Kept>) {
    loop {
        tokio::time::sleep(SWEEP_EVERY).await;
        let Some(kept) = kept.upgrade() else { return };
        let is_over = |(link, sweeps): &mut (Link, u8)| {
            *sweeps += 1;
            *sweeps >= SWEEPS || link.is_closed()
        };
        let over: Vec<_> = kept.links.lock().extract_if(.., is_over).collect();
        // A burst leaves thousands, and closing each takes system calls.
        for link in over {
            drop(link);
            tokio::task::coop::consume_budget().await;
        }
    }
}

/// The body of an upstream's answer, with the connection that brings it.
pub(super) struct Download {
    // Dropped first, so that the connection sees that nobody wants the rest.
    body: Incoming,
    loan: Loan,
}

/// The connection that a call has, and the pool that one in HTTP/1 goes back to, if any.
struct Loan {
    link: Option<Link>,
    pool: Option<Arc<Kept>>,
}

impl Download {
    pub(super) fn new(body: Incoming, link: Link, pool: Option<&Pool>) -> Self {
        Self { body, loan: Loan { link: Some(link), pool: pool.map(|pool| Arc::clone(pool.kept())) } }
    }

    /// Gives the connection a task of its own, for work that goes on whether or not the body is read.
    pub(super) fn detach(&mut self) {
        self.loan.give_back();
    }
}

impl Loan {
    /// A connection that is still busy first finishes in a task, or ends there.
    fn give_back(&mut self) {
        let Some(Link::Http1(mut link)) = self.link.take_if(|link| matches!(link, Link::Http1(_))) else { return };
        let pool = self.pool.take();
        let keep = move |link| {
            if let Some(pool) = pool {
                pool.put(Link::Http1(link));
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
        let Some(Link::Http1(link)) = &mut loan.link else { return frame(cx) };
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

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;

    use super::*;
    use crate::proxy::multiplexed::Multiplexed;

    #[tokio::test]
    async fn a_full_pool_keeps_no_more() {
        let (pool, mut far_ends) = (Pool::new(2), Vec::new());
        for _ in 0..5 {
            let (near, far) = tokio::io::duplex(1 << 16);
            far_ends.push(far);
            pool.kept().put(Link::Http2(Multiplexed::open(TokioIo::new(near)).await.unwrap()));
        }
        assert_eq!(pool.kept().links.lock().len(), 2);
    }
}
