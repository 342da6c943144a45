//! Containers that know what was changed in them, so that a store is sent only that.
//!
//! They can be read like what they wrap. Every way to change them leaves a trace, except `restore`.

use std::collections::HashSet;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Map;

#[derive(Debug, Default)]
pub(super) struct TrackedValue<T> {
    value: T,
    touched: bool,
}

impl<T> TrackedValue<T> {
    pub(super) fn restore(&mut self, value: T) {
        self.value = value;
    }

    pub(super) fn take_touched(&mut self) -> bool {
        std::mem::take(&mut self.touched)
    }
}

impl<T> Deref for TrackedValue<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for TrackedValue<T> {
    fn deref_mut(&mut self) -> &mut T {
        self.touched = true;
        &mut self.value
    }
}

/// A step that touches no more than `USUAL` keys allocates nothing for that.
#[derive(Debug)]
pub(super) struct TrackedMap<K, V, const USUAL: usize = 2> {
    map: Map<K, V>,
    /// A key may be here twice.
    touched: SmallVec<[K; USUAL]>,
}

impl<K: Copy + Eq + Hash, V, const USUAL: usize> TrackedMap<K, V, USUAL> {
    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.touch(*key);
        self.map.get_mut(key)
    }

    pub(super) fn entry(&mut self, key: K) -> Entry<'_, K, V> {
        self.touch(key);
        self.map.entry(key)
    }

    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        self.touch(*key);
        self.map.remove(key)
    }

    /// For what a store holds already.
    pub(super) fn restore(&mut self) -> &mut Map<K, V> {
        &mut self.map
    }

    pub(super) fn take_touched(&mut self) -> SmallVec<[K; USUAL]> {
        std::mem::take(&mut self.touched)
    }

    fn touch(&mut self, key: K) {
        if !self.touched.iter().rev().take(2).any(|known| *known == key) {
            self.touched.push(key);
        }
    }
}

impl<K, V, const USUAL: usize> Default for TrackedMap<K, V, USUAL> {
    fn default() -> Self {
        Self { map: Map::default(), touched: SmallVec::new() }
    }
}

impl<K, V, const USUAL: usize> Deref for TrackedMap<K, V, USUAL> {
    type Target = Map<K, V>;

    fn deref(&self) -> &Map<K, V> {
        &self.map
    }
}

/// A set of fingerprints, which a store holds as numbered batches that are never rewritten.
#[derive(Debug, Default)]
pub(super) struct TrackedSet {
    set: Members,
    was_packed: bool,
    /// How many batches there have been, `fresh` included.
    batches: u32,
    fresh: Vec<Batch>,
}

type Table = HashSet<u64, BuildHasherDefault<AsItIs>>;

#[derive(Debug)]
enum Members {
    Table(Table),
    /// Their number, and in less than half the room the members, unless only that number is kept.
    /// A third variant would make each set a word longer.
    Packed(usize, Option<Box<[u64]>>),
}

impl Default for Members {
    fn default() -> Self {
        Self::Table(Table::default())
    }
}

/// Fingerprints that were not in a set and now are, or the reverse.
#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Batch {
    added: bool,
    #[serde(with = "fixed_width")]
    members: Vec<u64>,
}

impl TrackedSet {
    /// Returns those that were new.
    pub(super) fn add(&mut self, members: &[u64]) -> &[u64] {
        let mut members = members.to_vec();
        if !members.is_empty() {
            let set = self.unpacked();
            set.reserve(members.len());
            members.retain(|member| set.insert(*member));
        }
        self.note(Batch { added: true, members })
    }

    /// Returns those that were there.
    pub(super) fn remove(&mut self, members: &[u64]) -> &[u64] {
        let members = members.iter().copied().filter(|member| self.unpacked().remove(member)).collect();
        self.note(Batch { added: false, members })
    }

    /// For a set that is unlikely to be used again. It happens only once, so no order of calls makes it costly.
    /// Returns whether this was that time.
    pub(super) fn pack(&mut self) -> bool {
        let is_first = !std::mem::replace(&mut self.was_packed, true);
        if is_first {
            self.set = Members::Packed(self.len(), Some(self.whole().members.into()));
        }
        is_first
    }

    /// For a set that will never be changed or searched again.
    pub(super) fn keep_only_count(&mut self, count: usize) {
        (self.set, self.was_packed) = (Members::Packed(count, None), true);
    }

    pub(super) fn is_only_counted(&self) -> bool {
        matches!(self.set, Members::Packed(_, None))
    }

    fn unpacked(&mut self) -> &mut Table {
        match self.set {
            Members::Table(ref mut table) => table,
            Members::Packed(..) => {
                self.set = Members::Table(self.whole().members.into_iter().collect());
                self.unpacked()
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        match &self.set {
            Members::Table(table) => table.len(),
            Members::Packed(count, _) => *count,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(super) fn contains(&self, member: &u64) -> bool {
        match &self.set {
            Members::Table(table) => table.contains(member),
            Members::Packed(_, packed) => packed.as_ref().is_some_and(|packed| packed.contains(member)),
        }
    }

    fn note(&mut self, batch: Batch) -> &[u64] {
        if batch.members.is_empty() {
            return &[];
        }
        self.batches += 1;
        &self.fresh.push_mut(batch).members
    }

    pub(super) fn batches(&self) -> u32 {
        self.batches
    }

    pub(super) fn take_fresh(&mut self) -> impl Iterator<Item = (u32, Batch)> + use<> {
        (self.batches - self.fresh.len() as u32..).zip(std::mem::take(&mut self.fresh))
    }

    /// The whole set as one batch.
    pub(super) fn whole(&self) -> Batch {
        let members = match &self.set {
            Members::Table(table) => table.iter().copied().collect(),
            Members::Packed(_, packed) => packed.as_deref().unwrap_or_default().to_vec(),
        };
        Batch { added: true, members }
    }

    /// Batches must come in order. One that has come before is passed over.
    pub(super) fn restore(&mut self, number: u32, batch: &Batch) {
        if number == self.batches {
            self.set_all(&batch.members, batch.added);
            self.batches += 1;
        }
    }

    /// Takes back the latest batch.
    pub(super) fn undo(&mut self, batch: &Batch) {
        self.set_all(&batch.members, !batch.added);
        self.batches -= 1;
    }

    fn set_all(&mut self, members: &[u64], present: bool) {
        let set = self.unpacked();
        if present {
            set.extend(members);
        } else {
            members.iter().for_each(|member| _ = set.remove(member));
        }
    }
}

/// A keyed fingerprint is its own hash.
#[derive(Default)]
struct AsItIs(u64);

impl Hasher for AsItIs {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.first_chunk().map_or(0, |word| u64::from_ne_bytes(*word));
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// Random numbers gain nothing from a variable length.
mod fixed_width {
    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(numbers: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(numbers.iter().map(|number| number.to_le_bytes()))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
        Ok(Vec::<[u8; 8]>::deserialize(deserializer)?.into_iter().map(u64::from_le_bytes).collect())
    }
}
