//! Gives each line its place in the chain. Every call comes by here twice, so no file is touched under its lock.

use std::io;

use super::Event;
use super::fields::{Fields, Value, Word};
use super::line::{FORMAT, Hash, LONGEST};
use crate::clock::{self, Time};

pub(super) struct Tip {
    /// The last line that was linked.
    pub(super) linked: Link,
    /// The `seq` of the line that begins a file, and so names the hash before it.
    pub(super) first: u64,
    /// The `seq` of a head that no line tells of yet.
    pub(super) signed: Option<u64>,
    /// Those that the [`End`](super::end::End) has not taken yet.
    pub(super) lines: Vec<u8>,
    /// One for an outage, and one for each step that no line may come between. While there is any, only the end links.
    pub(super) bars: u32,
    /// That of the last line.
    pub(super) time: Time,
    /// The same as JSON.
    spelled: Vec<u8>,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) seq: u64,
    pub(super) hash: Hash,
}

impl Tip {
    pub(super) fn after(linked: Link, first: u64, time: Time) -> Self {
        let mut spelled = Vec::new();
        time.write(&mut spelled);
        Self { linked, first, signed: None, lines: Vec::new(), bars: 0, time, spelled, buffer: Vec::new() }
    }

    /// Links a line and gives its `seq`, unless the end must have a say.
    pub(super) fn offer(&mut self, event: &Event<'_>) -> Option<io::Result<u64>> {
        let now = clock::calendar();
        (self.bars == 0 && now >= self.time).then(|| self.link(event, now))
    }

    pub(super) fn link(&mut self, event: &Event<'_>, time: Time) -> io::Result<u64> {
        if std::mem::replace(&mut self.time, time) != time {
            self.spelled.clear();
            time.write(&mut self.spelled);
        }
        let (start, seq) = (self.lines.len(), self.linked.seq + 1);
        self.lines.push(b'{');
        let mut line = Fields(&mut self.lines);
        line.put("v", FORMAT).put("seq", seq).put("time", Spelled(&self.spelled)).put("event", Word(event.name()));
        line.some("prev", (seq == self.first).then_some(self.linked.hash)).some("signed", self.signed);
        event.write(&mut line);
        let hash = self.linked.hash.link(&self.lines[start..], &mut self.buffer);
        hash.close(&mut self.lines);
        if self.lines.len() - start >= LONGEST {
            self.lines.truncate(start);
            return Err(io::Error::other("the line would be too long"));
        }
        (self.linked, self.signed) = (Link { seq, hash }, None);
        Ok(seq)
    }
}

/// JSON that is ready.
struct Spelled<'a>(&'a [u8]);

impl Value for Spelled<'_> {
    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}
