//! What runs share in one process: connections, calls in flight, memory and the journal's disk.
//!
//! Each is divided so that one run at its worst leaves the others enough.

use std::sync::Arc;

use dashmap::DashMap;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::ration::Ration;
use super::refusal::Fault;
use super::seats::{Busy, Seat, Seats};
use super::share::{Claim, Share, Stock};
use crate::policy::Limits;

/// An agent's connection, one to its upstream, and one that waits in a pool.
const DESCRIPTORS_EACH: u64 = 3;
/// For listeners, the journal, secrets and the operator.
const DESCRIPTORS_KEPT: u64 = 64;
/// Below this, a run's share would be no call at all.
const FEWEST: u64 = 2;

pub(super) struct Room {
    pub(super) seats: Arc<Seats>,
    calls: Arc<Stock>,
    memory: Arc<Stock>,
    tenants: DashMap<Arc<str>, Arc<Tenant>, foldhash::fast::RandomState>,
    /// For callers without a valid token, and for the proxy's own calls.
    pub(super) nobody: Tenant,
    /// The most connections that the limit on open files allows.
    affordable: u64,
}

/// One run's part of the room.
pub(super) struct Tenant {
    calls: Arc<Share>,
    pub(super) memory: Arc<Share>,
    pub(super) ration: Ration,
}

/// A call in flight. It lasts until its answer has ended.
pub(super) struct Stay(#[expect(dead_code, reason = "held for its `Drop`")] (Claim, Busy));

impl Room {
    pub(super) fn new(limits: &Limits) -> Self {
        // The usual soft limit of 1,024 is there for `select`, which nothing here uses. macOS caps what may be asked.
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum.or(current.max(Some(24_576))), maximum });
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let affordable = descriptors.saturating_sub(DESCRIPTORS_KEPT) / DESCRIPTORS_EACH;
        if affordable < limits.connections.get() {
            tracing::warn!("{descriptors} open files allow only {affordable} connections; raise `ulimit -n` for more");
        }
        let (calls, memory) = (Arc::default(), Arc::default());
        let nobody = Tenant::new(&calls, &memory);
        let room = Self { seats: Arc::default(), calls, memory, tenants: DashMap::default(), nobody, affordable };
        room.tend(limits);
        room
    }

    pub(super) fn seat(&self, limits: &Limits) -> Arc<Seat> {
        self.seats.take(self.connections(limits).try_into().unwrap_or(usize::MAX))
    }

    /// How many connections each of so many pools may keep.
    pub(super) fn for_each_pool(&self, pools: usize) -> usize {
        (usize::try_from(self.affordable).unwrap_or(usize::MAX) / pools.max(1)).max(1)
    }

    pub(super) fn tenant(&self, run: &Arc<str>) -> Arc<Tenant> {
        let enter = || Arc::new(Tenant::new(&self.calls, &self.memory));
        let known = self.tenants.get(run).map(|tenant| Arc::clone(&tenant));
        known.unwrap_or_else(|| Arc::clone(&self.tenants.entry(Arc::clone(run)).or_insert_with(enter)))
    }

    /// Follows the policy's limits, and lets go of what nobody uses.
    pub(super) fn tend(&self, limits: &Limits) {
        self.calls.set_limit(self.connections(limits));
        self.memory.set_limit(limits.buffers.as_u64());
        self.seats.evict_stalled(limits.stall.0);
        self.tenants.retain(|_, tenant| {
            Arc::strong_count(tenant) > 1 || !tenant.memory.is_unused() || !tenant.ration.is_whole()
        });
    }

    fn connections(&self, limits: &Limits) -> u64 {
        limits.connections.get().min(self.affordable).max(FEWEST)
    }
}

impl Tenant {
    fn new(calls: &Arc<Stock>, memory: &Arc<Stock>) -> Self {
        Self { calls: calls.share(), memory: memory.share(), ration: Ration::default() }
    }

    pub(super) fn stay(&self, seat: Busy) -> Result<Stay, Fault> {
        let mut claim = self.calls.claim();
        claim.grow_to(1).map_err(|_| Fault::Crowded("calls in flight"))?;
        Ok(Stay((claim, seat)))
    }
}
