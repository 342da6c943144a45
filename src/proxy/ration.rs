//! Bounds the journal lines that cost a run no budget, so that it cannot fill the disk that all runs need.
//!
//! Past its ration, a refusal waits for up to a second and shares a line with the others of its reason. That also
//! slows a client that retries in a tight loop.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tokio::time::{Instant, sleep};

use crate::traversal::{Reason, RequestId};

/// A run may have this many lines at once, and earns another in each `EVERY`.
const LINES: u32 = 20_000;
const EVERY: Duration = Duration::from_millis(100);
/// How long a shared line gathers refusals.
const GATHERING: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Ration {
    whole_again: Mutex<Option<Instant>>,
    batches: Mutex<Vec<Arc<Batch>>>,
}

struct Batch {
    reason: Reason,
    /// `None` once its line is being written.
    count: Mutex<Option<u64>>,
    line: SetOnce<RequestId>,
}

impl Ration {
    pub(super) fn take(&self, lines: u32) -> bool {
        let (mut whole_again, now) = (self.whole_again.lock(), Instant::now());
        let later = Some(whole_again.map_or(now, |time| time.max(now)) + EVERY * lines);
        later.filter(|later| *later <= now + EVERY * LINES).map(|later| *whole_again = Some(later)).is_some()
    }

    pub(super) fn is_whole(&self) -> bool {
        self.whole_again.lock().is_none_or(|time| time <= Instant::now())
    }

    /// Waits for the next shared line, and gives its id. The first to wait has it written, with their count, even
    /// if all have hung up by then.
    pub(super) async fn share_line(
        &self,
        reason: Reason,
        write: impl FnOnce(u64) -> RequestId + Send + 'static,
    ) -> RequestId {
        *self.join(reason, write).line.wait().await
    }

    fn join(&self, reason: Reason, write: impl FnOnce(u64) -> RequestId + Send + 'static) -> Arc<Batch> {
        let mut batches = self.batches.lock();
        let join = |batch: &&Arc<Batch>| {
            batch.reason == reason && batch.count.lock().as_mut().map(|count| *count += 1).is_some()
        };
        if let Some(batch) = batches.iter().find(join) {
            return Arc::clone(batch);
        }
        batches.retain(|closed| closed.reason != reason);
        let batch = Arc::new(Batch { reason, count: Mutex::new(Some(1)), line: SetOnce::new() });
        let gathered = Arc::clone(&batch);
        tokio::spawn(async move {
            sleep(GATHERING).await;
            let count = gathered.count.lock().take().unwrap_or_default();
            let _ = gathered.line.set(write(count));
        });
        Arc::clone(batches.push_mut(batch))
    }
}
