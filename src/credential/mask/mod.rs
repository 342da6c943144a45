//! Hides secrets in what an upstream sends back.
//!
//! A secret is overwritten with as many bytes as it took, so a length that is already promised holds.
//! Letters and digits are never escaped, so a search for a run of them, an *anchor*, finds
//! the few places that need a closer look.

mod anchors;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod needle;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anchors::Anchors;
use bytes::Bytes;
use needle::{Fit, Needle};
use secrecy::ExposeSecret;

use super::SOUND_TOKEN;
use super::secret::Value;

/// How many generations of secrets a mask covers: the current one, and those rotated out before it.
const GENERATIONS: usize = 3;
/// From before a reload: each generation of a few credentials, and of the forms in which they were sent.
const MOST_INHERITED: usize = 4 * GENERATIONS;

#[derive(Default)]
pub(crate) struct Mask {
    /// Newest first.
    secrets: Vec<Value>,
    needles: Vec<Needle>,
    /// `None` makes every byte a candidate.
    anchors: Option<Anchors>,
    /// No shorter text can hold a needle, and most header values are shorter.
    shortest: usize,
}

impl Mask {
    /// A mask for `current`, and for the latest secrets of this one.
    pub(super) fn renewed(&self, current: &[Value]) -> Self {
        let earlier = self.secrets.iter().filter(|old| !is_among(old, current));
        Self::hiding(current.iter().chain(earlier).take(current.len() * GENERATIONS).cloned().collect())
    }

    /// A mask for the secrets of both. Those of `earlier` are the first to go.
    pub(super) fn beside(&self, earlier: &Self) -> Self {
        let earlier = earlier.secrets.iter().filter(|old| !self.covers(old)).take(MOST_INHERITED);
        Self::hiding(self.secrets.iter().chain(earlier).cloned().collect())
    }

    fn hiding(secrets: Vec<Value>) -> Self {
        let needles: Vec<_> = secrets.iter().flat_map(|secret| Needle::all(secret.expose_secret())).collect();
        let anchors = Anchors::new(&needles);
        let shortest = needles.iter().map(Needle::shortest).min().unwrap_or_default();
        Self { secrets, needles, anchors, shortest }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    pub(super) fn covers(&self, value: &Value) -> bool {
        is_among(value, &self.secrets)
    }

    /// Whether a decoded value is a secret, and too long to be a word that only equals one.
    /// A `+` that was not escaped decodes as a blank.
    pub(super) fn is_secret(&self, value: &[u8]) -> bool {
        let same = |secret: &[u8]| {
            secret.len() == value.len()
                && secret.iter().zip(value).all(|pair| pair.0 == pair.1 || pair == (&b'+', &b' '))
        };
        value.len() >= SOUND_TOKEN && self.secrets.iter().any(|secret| same(secret.expose_secret().as_bytes()))
    }

    /// Header names may lose their letter case on the way, so a secret in one is compared without it.
    pub(crate) fn is_in_name(&self, name: &str) -> bool {
        let holds = |secret: &[u8]| {
            secret.len() >= 8 && name.as_bytes().windows(secret.len()).any(|part| part.eq_ignore_ascii_case(secret))
        };
        self.secrets.iter().any(|secret| holds(secret.expose_secret().as_bytes()))
    }

    /// `text` with every secret overwritten, or `None` if it holds none.
    #[inline]
    pub(crate) fn apply(&self, text: &[u8]) -> Option<Vec<u8>> {
        if self.is_empty() || text.len() < self.shortest { None } else { self.search(text) }
    }

    fn search(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut masked, mut from) = (None, 0);
        while let Some(anchor) = self.anchor(text, from) {
            for needle in &self.needles {
                for start in from.max(anchor.saturating_sub(needle.lead))..=anchor {
                    if let Fit::Whole(length) | Fit::AtLeast(length) = needle.fit(&text[start..]) {
                        masked.get_or_insert_with(|| text.to_vec())[start..start + length].fill(needle.filler());
                    }
                }
            }
            from = anchor + 1;
        }
        masked
    }

    /// The first at or after `from`.
    fn anchor(&self, text: &[u8], from: usize) -> Option<usize> {
        let rest = text.get(from..).filter(|rest| !rest.is_empty())?;
        self.anchors.as_ref().map_or(Some(0), |anchors| anchors.find(rest)).map(|found| from + found)
    }

    /// Where the end of `text` might be the start of a secret, and from where it has to wait for that reason.
    /// Each is its length, if nowhere.
    fn undecided(&self, text: &[u8]) -> (usize, usize) {
        let (mut open, mut waiting) = (text.len(), text.len());
        let longest = self.needles.iter().map(|needle| needle.longest).max().unwrap_or_default();
        // What has got past its window has shown an anchor.
        let anchor = self.anchor(text, text.len().saturating_sub(longest)).unwrap_or(text.len());
        for needle in &self.needles {
            for start in text.len().saturating_sub(needle.longest).max(anchor.saturating_sub(needle.lead))..waiting {
                match needle.fit(&text[start..]) {
                    Fit::SoFar | Fit::AtLeast(_) => {
                        waiting = start;
                        break;
                    }
                    Fit::Paused => open = open.min(start),
                    Fit::Whole(_) | Fit::No => {}
                }
            }
        }
        (open.min(waiting), waiting)
    }
}

fn is_among(value: &Value, secrets: &[Value]) -> bool {
    secrets.iter().any(|secret| secret.expose_secret() == value.expose_secret())
}

/// Masks a stream. It holds back only bytes that begin a secret, so a finished event never waits.
pub(crate) struct Masker {
    mask: Arc<Mask>,
    /// As they came.
    held: Vec<u8>,
    /// The same bytes, with any secret that ended among them overwritten.
    held_masked: Vec<u8>,
    /// This many of them have been passed on, and are kept only to know the rest of a secret by.
    passed: usize,
    /// A secret has been overwritten.
    pub(crate) found: bool,
}

impl Masker {
    pub(crate) fn new(mask: Arc<Mask>) -> Self {
        Self { mask, held: Vec::new(), held_masked: Vec::new(), passed: 0, found: false }
    }

    /// Takes the next piece, and returns what is now safe to pass on.
    pub(crate) fn push(&mut self, piece: Bytes) -> Bytes {
        let text = if self.held.is_empty() { piece } else { [&self.held[..], &piece].concat().into() };
        let mut masked = self.mask.apply(&text);
        self.found |= masked.is_some();
        for (at, byte) in self.held_masked.iter().enumerate().filter(|(at, byte)| **byte != text[*at]) {
            masked.get_or_insert_with(|| text.to_vec())[at] = *byte;
        }
        let (open, waiting) = self.mask.undecided(&text);
        let safe = self.passed..waiting.max(self.passed);
        (self.held, self.passed) = (text[open..].to_vec(), safe.end - open);
        let masked = masked.map_or(text, Bytes::from);
        self.held_masked = masked[open..].to_vec();
        masked.slice(safe)
    }

    /// How many bytes are held back.
    pub(crate) fn held(&self) -> usize {
        self.held.len() - self.passed
    }

    /// Ends the stream, and returns what was held back.
    pub(crate) fn finish(&mut self) -> Bytes {
        self.held.clear();
        Bytes::from(std::mem::take(&mut self.held_masked)).slice(std::mem::take(&mut self.passed)..)
    }
}
