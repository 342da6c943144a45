//! Fingerprints: all that is kept of a query, a cursor or a record id.

use std::fmt;
use std::hash::{Hash, Hasher};

use aws_lc_rs::digest::{SHA256, digest};
use siphasher::{sip, sip128};

use crate::text::hex;

/// A 128-bit fingerprint, shown as its first 16 hexadecimal digits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Digest([u8; 16]);

impl Digest {
    /// A fingerprint that is the same in every process, for what is no secret.
    pub(crate) fn of(value: &impl Hash) -> Self {
        let mut bytes = Collect(Vec::with_capacity(256));
        value.hash(&mut bytes);
        let sum = digest(&SHA256, &bytes.0);
        Self(sum.as_ref().first_chunk().copied().unwrap_or_default())
    }

    /// The part that is shown.
    pub(crate) fn shown(self) -> u64 {
        (u128::from_be_bytes(self.0) >> 64) as u64
    }

    pub(crate) fn spelled(self) -> [u8; 16] {
        let mut digits = [0; 16];
        hex(&self.shown().to_be_bytes(), &mut digits);
        digits
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spelled().escape_ascii().fmt(f)
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl serde::Serialize for Digest {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

/// From text comes only the part that is shown.
impl<'de> serde::Deserialize<'de> for Digest {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return serde::Deserialize::deserialize(deserializer).map(Self);
        }
        let shown = u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(serde::de::Error::custom)?;
        Ok(Self((u128::from(shown) << 64).to_be_bytes()))
    }
}

/// The secret behind the fingerprints of cursors, ids and tokens.
///
/// Without it, a reader of the journal could test guesses of a cursor, and an API could choose ids
/// that collide.
#[derive(Clone, Copy, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
pub(crate) struct Key([u8; 16]);

impl Key {
    pub(crate) fn new(secret: [u8; 16]) -> Self {
        Self(secret)
    }

    pub(crate) fn digest(&self, value: &(impl Hash + ?Sized)) -> Digest {
        let mut hasher = sip128::SipHasher24::new_with_key(&self.0);
        value.hash(&mut hasher);
        Digest(sip128::Hasher128::finish128(&hasher).as_bytes())
    }

    /// Extends the fingerprint of an id by one of its parts.
    #[inline]
    pub(super) fn id(&self, so_far: u64, part: &[u8]) -> u64 {
        let key = u128::from_le_bytes(self.0) ^ u128::from(so_far);
        sip::SipHasher13::hash(&sip::SipHasher13::new_with_key(&key.to_le_bytes()), part)
    }
}

/// Gathers what `Hash` writes, which is free of ambiguity because lengths come first.
struct Collect(Vec<u8>);

impl Hasher for Collect {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}
