//! The threads that serve agents: one for each core, each with a runtime of its own.
//!
//! A connection stays on its lane. A runtime that steals work would wake a second thread for every call, and
//! move the call's memory between the cores' caches.

use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

/// Each connection holds a reference to its own, so their number is its load.
pub(super) type Lane = Arc<Handle>;

pub(super) struct Lanes {
    /// The runtime that made this.
    first: Lane,
    others: Vec<Worker>,
    cores: usize,
}

impl Lanes {
    pub(super) fn new() -> Self {
        Self { first: Arc::new(Handle::current()), others: Vec::new(), cores: cores() }
    }

    /// The one with the fewest connections. Another is started only when each has one.
    pub(super) fn for_newcomer(&mut self) -> Lane {
        if Arc::strong_count(self.freest()) > 1 && self.others.len() + 1 < self.cores {
            match Worker::start("lane") {
                Ok(worker) => self.others.push(worker),
                Err(error) => tracing::debug!("cannot start a thread for another core: {error}"),
            }
        }
        Arc::clone(self.freest())
    }

    fn freest(&self) -> &Lane {
        let others = self.others.iter().map(|worker| &worker.runtime);
        others.fold(&self.first, |best, lane| std::cmp::min_by_key(best, lane, |lane| Arc::strong_count(lane)))
    }
}

pub(super) fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// A thread with a runtime. Dropping it drops its tasks, and waits for that: a call that is cut off has a line to write.
pub(crate) struct Worker {
    pub(crate) runtime: Arc<Handle>,
    /// The thread ends when the sender is dropped.
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Worker {
    pub(crate) fn start(name: &str) -> io::Result<Self> {
        let ((leash, let_go), (report, built)) = (oneshot::channel(), mpsc::channel());
        // The runtime is made on its thread, since one may not be dropped inside another.
        let work = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = report.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(let_go);
            }
            Err(error) => drop(report.send(Err(error))),
        };
        let thread = thread::Builder::new().name(name.into()).spawn(work)?;
        Ok(Self { runtime: Arc::new(built.recv().map_err(io::Error::other)??), thread: Some((leash, thread)) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some((leash, thread)) = self.thread.take() {
            drop(leash);
            let _ = thread.join();
        }
    }
}
