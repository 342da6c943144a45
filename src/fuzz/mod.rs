//! The fuzz targets. `fuzz/run` gives each to libFuzzer, and `cargo test` runs each on seeded changes to its seeds.
//!
//! A check takes any bytes, and panics if they break a promise. Most stand beside the code that they check.

mod exchange;
mod seeds;
#[cfg(test)]
mod tests;

use crate::{audit, credential, paging, policy, traversal};

/// A check, and the inputs from which a search starts.
#[cfg_attr(test, allow(unreachable_pub, reason = "it is exported to the fuzzer alone"))]
pub struct Target {
    /// Panics if the input breaks a promise.
    pub check: fn(&[u8]),
    /// Inputs that reach deep into the code.
    pub seeds: Vec<Vec<u8>>,
}

impl Target {
    /// The target of this name, if there is one.
    #[cfg_attr(test, allow(unreachable_pub, reason = "it is exported to the fuzzer alone"))]
    pub fn named(name: &str) -> Option<Self> {
        let (check, mut seeds): (fn(&[u8]), _) = match name {
            "codings" => (paging::coding::fuzz::check, paging::coding::fuzz::seeds()),
            "exchange" => (exchange::check, seeds::exchanges()),
            "formats" => (paging::fuzz::check, Vec::new()),
            "journal" => (audit::fuzz::check, audit::fuzz::seeds()),
            "ledger" => (traversal::properties::check, Vec::new()),
            "mask" => (credential::fuzz::check, Vec::new()),
            "policy" => (policy::fuzz::check, seeds::policies()),
            _ => return None,
        };
        seeds.extend(seeds::written(name));
        Some(Self { check, seeds })
    }
}
