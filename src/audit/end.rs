//! The end of the journal: takes the lines that the [`Tip`] has linked to the current file, while more are linked.
//!
//! A line that is linked is written sooner or later, in order, even if the disk is full for a while.
//! The one exception is a line that asks leave, which is taken back before another can build on it.

use std::fs::File;
use std::io::{self, Write};
use std::mem::swap;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use parking_lot::Mutex;

use super::event::Upkeep;
use super::store::if_present;
use super::tip::{Link, Tip};
use super::{Event, Store};
use crate::clock::{self, Time};
use crate::files;

/// The most that waits in memory for a disk to come back.
const HELD: usize = 16 << 20;
/// Refusals come without limit, and must leave room for the answers to calls that were made.
const HELD_REFUSALS: usize = HELD / 2;

pub(super) struct End {
    store: Store,
    pub(super) tip: Arc<Mutex<Tip>>,
    /// The last line that the system has in full.
    pub(super) written: Link,
    /// The `seq` that the current file begins with.
    pub(super) first: u64,
    /// Made when its first line is written.
    pub(super) file: Option<Arc<File>>,
    pub(super) length: u64,
    /// Taken from the tip, and not yet written.
    pending: Vec<u8>,
    /// The file ends in a piece of a line that was taken back.
    overhang: bool,
    /// It bars the tip for as long as it lasts.
    outage: Option<Outage>,
}

struct Outage {
    since: Time,
    lost: u64,
}

impl End {
    /// Goes on after `last`, in the file that begins with `first`.
    pub(super) fn open(store: Store, last: Link, first: u64, time: Time) -> io::Result<Self> {
        let file = if_present(files::private().append(true).open(store.path(first)))?;
        Ok(Self {
            store,
            tip: Arc::new(Mutex::new(Tip::after(last, first, time))),
            written: last,
            first,
            length: file.as_ref().map(File::metadata).transpose()?.map_or(0, |file| file.len()),
            file: file.map(Arc::new),
            pending: Vec::new(),
            overhang: false,
            outage: None,
        })
    }

    /// Links a line that the tip did not take. Gives a `seq` up to which to [flush](Self::flush).
    pub(super) fn push(&mut self, event: &Event<'_>) -> io::Result<u64> {
        match self.outage {
            Some(_) => self.append(event).map(|()| self.written.seq),
            None => self.link(event, clock::calendar),
        }
    }

    /// Writes a line now. If that fails, only a fact stays in the chain.
    pub(super) fn append(&mut self, event: &Event<'_>) -> io::Result<()> {
        if event.is_fact() {
            let room = if matches!(event, Event::Refusal { .. }) { HELD_REFUSALS } else { HELD };
            let full = if self.pending.len() > room { self.flush() } else { Ok(()) };
            self.outage.iter_mut().for_each(|outage| outage.lost += u64::from(full.is_err()));
            return full.and_then(|()| self.link(event, clock::calendar)).and_then(|_| self.flush());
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
            self.tip.lock().bars -= 1;
            tracing::info!("the journal can be written again");
        }
        Ok(())
    }

    /// Writes the lines that wait, and then this one in full or not at all.
    fn write_alone(&mut self, event: &Event<'_>) -> io::Result<()> {
        self.barring(|end| {
            end.write()?;
            let signed = end.tip.lock().signed;
            end.link(event, clock::calendar)?;
            let length = end.length;
            end.write().inspect_err(|_| {
                end.pending.clear();
                (end.overhang, end.length) = (true, length);
                {
                    let mut tip = end.tip.lock();
                    (tip.linked, tip.signed) = (end.written, signed);
                }
                let _ = end.write();
            })
        })
    }

    /// Makes the next line begin a new file. The old one goes to disk first, or a power cut could leave a hole.
    pub(super) fn rotate(&mut self) -> io::Result<()> {
        self.barring(|end| {
            end.write()?;
            end.file.as_deref().map(File::sync_data).transpose()?;
            end.leave_file();
            Ok(())
        })
    }

    /// Notices if someone else has changed the current file or taken it away, and goes on in a new one.
    pub(super) fn watch(&mut self) -> io::Result<()> {
        self.barring(Self::check_file)
    }

    fn check_file(&mut self) -> io::Result<()> {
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

    /// All lines must be written, and the tip barred.
    fn leave_file(&mut self) {
        (self.first, self.file, self.length) = (self.written.seq + 1, None, 0);
        self.tip.lock().first = self.first;
    }

    /// The clock is read once no other line can come between.
    pub(super) fn link(&mut self, event: &Event<'_>, clock: impl FnOnce() -> Time) -> io::Result<u64> {
        self.barring(|end| {
            let (last, now) = (end.tip.lock().time, clock());
            // Readers count on time never going back within a file.
            let time = if now >= last || end.rotate().is_ok() { now } else { last };
            end.tip.lock().link(event, time)
        })
    }

    /// During `work` the tip declines every offer, so other lines wait for the end's lock.
    fn barring<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.tip.lock().bars += 1;
        let result = work(self);
        self.tip.lock().bars -= 1;
        result
    }

    fn write(&mut self) -> io::Result<()> {
        self.try_write().inspect_err(|error| {
            crate::telemetry::journal_failed();
            if self.outage.is_none() {
                self.outage = Some(Outage { since: clock::calendar(), lost: 0 });
                self.tip.lock().bars += 1;
                tracing::error!("cannot write the journal, so calls are refused until it can be: {error}");
            }
        })
    }

    fn try_write(&mut self) -> io::Result<()> {
        let last = {
            let mut tip = self.tip.lock();
            if self.pending.is_empty() {
                swap(&mut self.pending, &mut tip.lines)
            } else {
                self.pending.append(&mut tip.lines)
            }
            tip.linked
        };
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
        self.written = last;
        Ok(())
    }
}
