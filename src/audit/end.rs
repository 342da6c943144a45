//! The end of the chain: lines are linked into a buffer, and the buffer goes to the current file.
//!
//! A line that is linked is written sooner or later, in order, even if the disk is full for a while.
//! The one exception is a line that asks leave, which is taken back before another can build on it.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::event::Upkeep;
use super::fields::{Fields, Value, Word};
use super::line::{FORMAT, Hash, LONGEST};
use super::store::if_present;
use super::{Event, Store};
use crate::clock::{self, Time};
use crate::files;

/// The most that waits in memory for a disk to come back.
const HELD: usize = 16 << 20;
/// Refusals come without limit, and must leave room for the answers to calls that were made.
const HELD_REFUSALS: usize = HELD / 2;

pub(super) struct End {
    store: Store,
    /// The last line that was linked.
    pub(super) linked: Link,
    /// The last line that the system has in full.
    pub(super) written: Link,
    /// The `seq` that the current file begins with.
    pub(super) first: u64,
    /// Made when its first line is written.
    pub(super) file: Option<Arc<File>>,
    pub(super) length: u64,
    pending: Vec<u8>,
    /// The file ends in a piece of a line that was taken back.
    overhang: bool,
    /// The `seq` of a head that no line tells of yet.
    pub(super) signed: Option<u64>,
    outage: Option<Outage>,
    /// The time of the last line, and the same as JSON.
    time: (Time, Vec<u8>),
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub(super) seq: u64,
    pub(super) hash: Hash,
}

struct Outage {
    since: Time,
    lost: u64,
}

impl End {
    /// Goes on after `last`, in the file that begins with `first`.
    pub(super) fn open(store: Store, last: Link, first: u64, time: Time) -> io::Result<Self> {
        let file = if_present(files::private().append(true).open(store.path(first)))?;
        let mut spelled = Vec::new();
        time.write(&mut spelled);
        Ok(Self {
            store,
            linked: last,
            written: last,
            first,
            length: file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len()),
            file: file.map(Arc::new),
            pending: Vec::new(),
            overhang: false,
            signed: None,
            outage: None,
            time: (time, spelled),
            buffer: Vec::new(),
        })
    }

    /// Links a line, to be written by a later [`Self::flush`].
    pub(super) fn push(&mut self, event: &Event<'_>) -> io::Result<()> {
        if self.outage.is_some() { self.append(event) } else { self.link(event, clock::calendar()) }
    }

    /// Writes a line now. If that fails, only a fact stays in the chain.
    pub(super) fn append(&mut self, event: &Event<'_>) -> io::Result<()> {
        if event.is_fact() {
            let room = if matches!(event, Event::Refusal { .. }) { HELD_REFUSALS } else { HELD };
            let full = if self.pending.len() > room { self.flush() } else { Ok(()) };
            self.outage.iter_mut().for_each(|outage| outage.lost += u64::from(full.is_err()));
            return full.and_then(|()| self.link(event, clock::calendar())).and_then(|()| self.flush());
        }
        self.flush()?;
        self.write_alone(event)
    }

    /// Hands all linked lines to the system, in one call if it takes them.
    pub(super) fn flush(&mut self) -> io::Result<()> {
        self.write()?;
        if let Some(Outage { since, lost }) = self.outage {
            self.write_alone(&Event::Upkeep(Upkeep::Outage { since, lost }))?;
            self.outage = None;
            tracing::info!("the journal can be written again");
        }
        Ok(())
    }

    /// Writes a line when no other is pending, in full or not at all.
    fn write_alone(&mut self, event: &Event<'_>) -> io::Result<()> {
        let signed = self.signed;
        self.link(event, clock::calendar())?;
        let length = self.length;
        self.write().inspect_err(|_| {
            self.pending.clear();
            (self.linked, self.signed, self.overhang, self.length) = (self.written, signed, true, length);
            let _ = self.write();
        })
    }

    /// Makes the next line begin a new file. The old one goes to disk first, or a power cut could leave a hole.
    pub(super) fn rotate(&mut self) -> io::Result<()> {
        self.write()?;
        self.file.as_deref().map(File::sync_data).transpose()?;
        self.leave_file();
        Ok(())
    }

    /// Notices if someone else has changed the current file or taken it away, and goes on in a new one.
    pub(super) fn watch(&mut self) -> io::Result<()> {
        self.flush()?;
        let Some(own) = self.file.as_deref().map(File::metadata).transpose()? else { return Ok(()) };
        let problem = match if_present(self.store.path(self.first).metadata())? {
            None => "was removed",
            Some(named) if named.ino() != own.ino() => "was replaced",
            Some(_) if own.len() != self.length => "was changed",
            Some(_) => return Ok(()),
        };
        let problem = format!("{} {problem} while the proxy wrote to it", super::store::file_name(self.first));
        tracing::error!("the journal was altered: {problem}");
        self.leave_file();
        self.append(&Event::Upkeep(Upkeep::Break { problem: &problem }))
    }

    fn leave_file(&mut self) {
        (self.first, self.file, self.length) = (self.linked.seq + 1, None, 0);
    }

    pub(super) fn link(&mut self, event: &Event<'_>, now: Time) -> io::Result<()> {
        // Readers count on time never going back within a file.
        if now > self.time.0 || (now < self.time.0 && self.rotate().is_ok()) {
            self.time.0 = now;
            self.time.1.clear();
            now.write(&mut self.time.1);
        }
        let (start, seq) = (self.pending.len(), self.linked.seq + 1);
        self.pending.push(b'{');
        let mut line = Fields(&mut self.pending);
        line.put("v", FORMAT).put("seq", seq).put("time", Spelled(&self.time.1)).put("event", Word(event.name()));
        line.some("prev", (seq == self.first).then_some(self.linked.hash)).some("signed", self.signed);
        event.write(&mut line);
        let hash = self.linked.hash.link(&self.pending[start..], &mut self.buffer);
        hash.close(&mut self.pending);
        if self.pending.len() - start >= LONGEST {
            self.pending.truncate(start);
            return Err(io::Error::other("the line would be too long"));
        }
        (self.linked, self.signed) = (Link { seq, hash }, None);
        Ok(())
    }

    fn write(&mut self) -> io::Result<()> {
        self.try_write().inspect_err(|error| {
            crate::telemetry::journal_failed();
            if self.outage.is_none() {
                self.outage = Some(Outage { since: clock::calendar(), lost: 0 });
                tracing::error!("cannot write the journal, so calls are refused until it can be: {error}");
            }
        })
    }

    fn try_write(&mut self) -> io::Result<()> {
        if self.overhang {
            self.file.as_ref().map(|file| file.set_len(self.length)).transpose()?;
            self.overhang = false;
        }
        while !self.pending.is_empty() {
            let file = match &self.file {
                Some(file) => file,
                None => {
                    files::create_private_dir(&self.store.folder())?;
                    let file = files::private().create(true).append(true).open(self.store.path(self.first))?;
                    self.file.insert(Arc::new(file))
                }
            };
            let count = Some((&**file).write(&self.pending)?).filter(|count| *count > 0);
            self.length += self.pending.drain(..count.ok_or(io::ErrorKind::WriteZero)?).len() as u64;
        }
        self.written = self.linked;
        Ok(())
    }
}

/// JSON that is ready.
struct Spelled<'a>(&'a [u8]);

impl Value for Spelled<'_> {
    fn write(self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0);
    }
}
