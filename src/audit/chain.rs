//! Follows the chain through the files. `verify` starts at its beginning, and a starting proxy at the head.

use std::collections::VecDeque;
use std::io;

use serde::{Deserialize, Serialize};

use super::Store;
use super::head::Head;
use super::line::{Hash, Line};
use super::segment::Segment;
use super::verify::{Flaw, Problem, Witness};
use crate::clock::Time;

const NOTES: usize = 100;

pub(super) struct Chain {
    head: Head,
    witness: Option<Witness>,
    /// Of the last line that holds.
    pub(super) seq: u64,
    /// Where retention has deleted that line, the next one's `prev` stands for it.
    pub(super) hash: Option<Hash>,
    /// The bytes that a crash, or a write under way, has left after it.
    pub(super) torn: u64,
    /// A line break is among them, so a search may find lines there.
    pub(super) torn_lines: bool,
    pub(super) crlf: bool,
    pub(super) notes: VecDeque<Note>,
    buffer: Vec<u8>,
}

/// A `recovery` or an `outage` line.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Note {
    pub(crate) seq: u64,
    pub(crate) time: Time,
    pub(crate) event: String,
    #[serde(default)]
    pub(crate) unsigned: u64,
    #[serde(default)]
    pub(crate) torn_bytes: u64,
    #[serde(default)]
    pub(crate) lost: u64,
}

impl Chain {
    pub(super) fn new(head: Head, seq: u64, hash: Option<Hash>, witness: Option<Witness>) -> Self {
        Self {
            head,
            witness,
            seq,
            hash,
            torn: 0,
            torn_lines: false,
            crlf: false,
            notes: VecDeque::new(),
            buffer: Vec::new(),
        }
    }

    /// From `offset` in the first of `files` to `length` in the last. `None` if one of them is gone.
    pub(super) fn follow(
        &mut self,
        store: &Store,
        files: &[u64],
        mut offset: u64,
        length: Option<u64>,
    ) -> io::Result<Option<Result<(), Problem>>> {
        for &first in files {
            let Some(mut segment) = Segment::open(store, first)? else { return Ok(None) };
            let is_last = files.last() == Some(&first);
            let end = length.filter(|_| is_last).unwrap_or(segment.length);
            if offset == 0 && first != self.seq + 1 {
                let (expected, found) = (self.seq + 1, first);
                let missing = (found > expected).then(|| Flaw::Missing { from: expected, to: found - 1 });
                return Ok(Some(Err(Problem::at(first, 1, missing.unwrap_or(Flaw::OutOfOrder { expected, found })))));
            }
            let mut range = std::mem::take(&mut offset)..end;
            while let Some(block) = segment.front(&mut range)? {
                let Err((flaw, rest)) = self.take_block(block, first) else { continue };
                // A crash leaves the start of a line. A power cut can also leave zeros where lines were to be.
                let line = rest.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
                let is_torn = line.contains(&0) || (range.is_empty() && !line.ends_with(b"\n"));
                if !(is_torn && is_last && self.seq >= self.head.seq && !self.head.closed) {
                    return Ok(Some(Err(Problem::at(first, self.seq + 2 - first, flaw))));
                }
                self.torn = end - range.start + rest.len() as u64;
                self.torn_lines = line.ends_with(b"\n") || !range.is_empty();
                break;
            }
        }
        Ok(Some(match self.witness {
            _ if self.seq < self.head.seq => Err(Flaw::Missing { from: self.seq + 1, to: self.head.seq }.into()),
            Some(witness) => Err(Flaw::NotFound(witness.seq).into()),
            None => Ok(()),
        }))
    }

    /// A flaw comes with the bytes from its line on.
    fn take_block<'b>(&mut self, block: &'b [u8], first: u64) -> Result<(), (Flaw, &'b [u8])> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', block) {
            self.take(&block[start..end], first).map_err(|flaw| (flaw, &block[start..]))?;
            start = end + 1;
        }
        if start == block.len() { Ok(()) } else { Err((Flaw::Malformed, &block[start..])) }
    }

    fn take(&mut self, text: &[u8], first: u64) -> Result<(), Flaw> {
        let (head, seq) = (&self.head, self.seq + 1);
        if head.closed && seq > head.seq {
            return Err(Flaw::Appended);
        }
        let line = Line::parse(text).ok_or(Flaw::Malformed)?;
        if line.seq != seq {
            return Err(Flaw::OutOfOrder { expected: seq, found: line.seq });
        }
        let prev = self.hash.or(line.prev).filter(|prev| line.prev == (seq == first).then_some(*prev));
        if prev.map(|prev| prev.link(line.body, &mut self.buffer)) != Some(line.hash) {
            return Err(Flaw::Edited(seq));
        }
        if seq == head.seq && line.hash != head.hash {
            return Err(Flaw::Rewritten(seq));
        }
        if let Some(later) = line.signed.filter(|signed| *signed > head.seq) {
            return Err(Flaw::RolledBack { head: head.seq, later });
        }
        if self.witness.take_if(|witness| witness.seq == seq).is_some_and(|witness| witness.hash != line.hash) {
            return Err(Flaw::Unexpected(seq));
        }
        match line.event {
            b"break" => return Err(Flaw::Break(line.read().map(|Break { problem }| problem).unwrap_or_default())),
            b"recovery" | b"outage" => {
                self.notes.extend(line.read());
                self.notes.drain(..self.notes.len().saturating_sub(NOTES));
            }
            _ => {}
        }
        (self.seq, self.hash) = (seq, Some(line.hash));
        self.crlf |= line.text.len() < text.len();
        Ok(())
    }
}

#[derive(Deserialize)]
struct Break {
    problem: String,
}
