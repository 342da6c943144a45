//! Finds the runs of letters and digits that give a needle away.
//!
//! A long run cannot slip between samples that are taken closely enough, so most bytes of a page are never read.

use aho_corasick::{AhoCorasick, Input, MatchKind};

/// The bytes of a sample.
const SAMPLE: usize = 4;
/// Below this length of a run, samples lie so close that a vector search of all bytes is faster.
const WORTH_SAMPLING: usize = 10;
/// Enough to be rare in other text.
const UNSAMPLED: usize = 8;
const SLOT_BITS: u32 = 14;

pub(super) struct Anchors {
    exact: AhoCorasick,
    sieve: Option<Sieve>,
}

/// A Bloom filter of all the samples that could be taken from anchors of one length.
struct Sieve {
    length: usize,
    slots: Box<[bool; 1 << SLOT_BITS]>,
}

impl Anchors {
    pub(super) fn new(runs: &[String]) -> Option<Self> {
        let sampled = runs.iter().map(String::len).min().filter(|shortest| *shortest >= WORTH_SAMPLING);
        // The end of a run is less likely than its start to be a vendor's common prefix.
        let mut anchors: Vec<_> =
            runs.iter().map(|run| &run.as_bytes()[run.len().saturating_sub(sampled.unwrap_or(UNSAMPLED))..]).collect();
        anchors.sort_unstable();
        anchors.dedup();
        let exact = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(&anchors).ok()?;
        Some(Self { exact, sieve: sampled.map(|length| Sieve::new(&anchors, length)) })
    }

    /// Where the first one starts.
    pub(super) fn find(&self, text: &[u8]) -> Option<usize> {
        let within = |range| self.exact.find(Input::new(text).range(range)).map(|found| found.start());
        let Some(sieve) = &self.sieve else { return within(0..text.len()) };
        let (stride, mut at) = (sieve.length - SAMPLE + 1, 0);
        while let Some(sample) = text.get(at..).and_then(<[u8]>::first_chunk) {
            if slots(*sample).into_iter().all(|slot| sieve.slots[slot])
                && let found @ Some(_) = within(at.saturating_sub(stride - 1)..text.len().min(at + sieve.length))
            {
                return found;
            }
            at += stride;
        }
        None
    }
}

impl Sieve {
    fn new(anchors: &[&[u8]], length: usize) -> Self {
        let mut sieve = Self { length, slots: Box::new([false; _]) };
        let samples = anchors.iter().flat_map(|anchor| anchor.array_windows());
        samples.flat_map(|sample| slots(*sample)).for_each(|slot| sieve.slots[slot] = true);
        sieve
    }
}

#[inline]
fn slots(sample: [u8; SAMPLE]) -> [usize; 2] {
    [0x9e37_79b1, 0x85eb_ca6b].map(|odd| (u32::from_le_bytes(sample).wrapping_mul(odd) >> (32 - SLOT_BITS)) as usize)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn sampling_finds_what_a_search_of_every_byte_finds(
            runs in prop::collection::vec("[ab]{10,30}", 1..4),
            before in "[ab ]{0,90}",
            after in "[ab ]{0,5}",
        ) {
            let anchors = Anchors::new(&runs).unwrap();
            prop_assert!(anchors.sieve.is_some());
            for text in [format!("{before}{}{after}", runs[0]), before] {
                prop_assert_eq!(anchors.find(text.as_bytes()), anchors.exact.find(&text).map(|found| found.start()));
            }
        }
    }
}
