//! Finds the runs of letters and digits that give a needle away.
//!
//! A long run cannot slip between samples that are taken closely enough, so most bytes of a page are never read.

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, MatchKind};

use super::needle::{Needle, WINDOW};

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

/// All the samples that could be taken from anchors of one length.
struct Sieve {
    /// From one sample to the next, so that each anchor holds one whole.
    stride: usize,
    samples: foldhash::HashSet<[u8; SAMPLE]>,
    /// By a hash that is faster than the set's, whether any sample has it.
    slots: Box<[bool; 1 << SLOT_BITS]>,
}

impl Anchors {
    /// `None` if a needle has too few letters and digits.
    pub(super) fn new(needles: &[Needle]) -> Option<Self> {
        let sure = needles.iter().map(Needle::sure_runs).collect::<Option<Vec<_>>>()?.concat();
        let sampled = sure.iter().map(String::len).min().filter(|shortest| *shortest >= WORTH_SAMPLING);
        let runs: Vec<_> = needles.iter().flat_map(Needle::runs).collect();
        let mut anchors: Vec<_> = match sampled {
            // Every stretch of that length, so that one is whole even in narrow lines of Base64.
            Some(length) => runs.iter().flat_map(|run| run.as_bytes().windows(length)).collect(),
            // The end of a run is less likely than its start to be a vendor's common prefix.
            None => sure.iter().map(|run| &run.as_bytes()[run.len().saturating_sub(UNSAMPLED)..]).collect(),
        };
        anchors.sort_unstable();
        anchors.dedup();
        // Behind a sieve it seldom runs, so it is made small and not fast.
        let kind = sampled.map(|_| AhoCorasickKind::ContiguousNFA);
        let exact = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).kind(kind).build(&anchors).ok()?;
        Some(Self { exact, sieve: sampled.map(|length| Sieve::new(&anchors, length)) })
    }

    /// Where the first one starts.
    pub(super) fn find(&self, text: &[u8]) -> Option<usize> {
        let within = |range| self.exact.find(Input::new(text).range(range)).map(|found| found.start());
        let Some(sieve) = &self.sieve else { return within(0..text.len()) };
        let mut from = 0;
        while let Some(at) = sieve.first_passed(text.get(from..)?).map(|at| from + at) {
            // These are the anchors that no earlier sample has touched.
            if let Some(found) =
                within(at.saturating_sub(sieve.stride - 1)..text.len().min(at + sieve.stride + SAMPLE - 1))
            {
                return Some(found);
            }
            from = at + sieve.stride;
        }
        None
    }
}

impl Sieve {
    fn new(anchors: &[&[u8]], length: usize) -> Self {
        let samples: foldhash::HashSet<_> = anchors.iter().flat_map(|anchor| anchor.array_windows()).copied().collect();
        let mut slots = Box::new([false; _]);
        samples.iter().for_each(|sample| slots[slot(sample)] = true);
        Self { stride: length - SAMPLE + 1, samples, slots }
    }

    /// Where the first sample stands that could be an anchor's.
    #[inline(never)]
    fn first_passed(&self, text: &[u8]) -> Option<usize> {
        // Bounds that always hold, and that spare each sample a check.
        let stride = self.stride.clamp(SAMPLE, WINDOW);
        let may_pass = |text: &[u8]| text.first_chunk().is_some_and(|sample| self.slots[slot(sample)]);
        let passes = |text: &[u8]| may_pass(text) && self.samples.contains(&text[..SAMPLE]);
        // One branch for eight samples.
        let is_clear = |block: &&[u8]| {
            !((0..8).fold(false, |any, at| any | may_pass(&block[at * stride..]))
                && (0..8).any(|at| passes(&block[at * stride..])))
        };
        let clear = text.chunks_exact(8 * stride).take_while(is_clear).count() * 8 * stride;
        (clear..text.len()).step_by(stride).find(|at| passes(&text[*at..]))
    }
}

fn slot(sample: &[u8; SAMPLE]) -> usize {
    (u32::from_le_bytes(*sample).wrapping_mul(0x9e37_79b1) >> (32 - SLOT_BITS)) as usize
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
            secret in "[ab]{18,50}",
            before in "[ab ]{0,90}z{0,300}[ab ]{0,9}",
            after in "[ab ]{0,5}(z{250})?",
        ) {
            let anchors = Anchors::new(&Needle::all(&secret)).unwrap();
            prop_assert!(anchors.sieve.is_some());
            for text in [format!("{before}{secret}{after}"), before] {
                prop_assert_eq!(anchors.find(text.as_bytes()), anchors.exact.find(&text).map(|found| found.start()));
            }
        }
    }
}
