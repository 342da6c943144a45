//! The limit on all bodies that are held in memory at one time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

use super::refusal::Fault;

/// The bytes that are still free.
pub(super) struct Memory(AtomicU64);

/// A share of [`Memory`], given back on drop.
pub(super) struct Claim {
    memory: Arc<Memory>,
    size: u64,
}

impl Memory {
    pub(super) fn new(limit: u64) -> Arc<Self> {
        Arc::new(Self(AtomicU64::new(limit)))
    }

    pub(super) fn claim(self: &Arc<Self>) -> Claim {
        Claim { memory: Arc::clone(self), size: 0 }
    }
}

impl Claim {
    pub(super) fn grow_to(&mut self, size: usize) -> Result<(), Fault> {
        let more = (size as u64).saturating_sub(self.size);
        self.memory.0.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(more)).map_err(|_| Fault::OutOfBuffers)?;
        self.size += more;
        Ok(())
    }

    /// Keeps the claim until the last reader of `bytes`, which may be the agent's connection, is done.
    pub(super) fn hold(self, bytes: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Held<T>(T, #[expect(dead_code, reason = "held for its `Drop`")] Claim);

        impl<T: AsRef<[u8]>> AsRef<[u8]> for Held<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }

        Bytes::from_owner(Held(bytes, self))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.memory.0.fetch_add(self.size, Relaxed);
    }
}
