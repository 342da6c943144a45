//! The journal's chores, done off the request path: sync, sign, rotate and delete.
//!
//! Lines reach the disk before the head that covers them, and a head before the deletions that it
//! allows. So whenever the proxy dies or the power fails, what is left verifies.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;

use super::echo::Echo;
use super::end::End;
use super::event::Upkeep;
use super::head::{Head, Key};
use super::line::FORMAT;
use super::segment::Segment;
use super::store::if_present;
use super::{Event, Store};
use crate::clock::{self, Clock, Time};
use crate::policy::Audit;

pub(super) struct Keeper {
    pub(super) store: Store,
    pub(super) end: Arc<Mutex<End>>,
    pub(super) key: Key,
    pub(super) settings: Audit,
    pub(super) echo: Option<Echo>,
    pub(super) clock: Clock,
    /// The head on disk.
    pub(super) stored: Option<Head>,
    /// The newest file whose name is known to be on disk.
    pub(super) listed: u64,
    /// What that was at the last look for files to delete, and the minute of that look.
    pub(super) retained: (u64, i64),
}

impl Keeper {
    pub(super) fn tend(&mut self) -> io::Result<()> {
        self.echo.iter_mut().for_each(Echo::watch);
        // One chore's failure must not keep the others from being done.
        let watched = self.end.lock().watch();
        let sealed = self.seal(false);
        let rotated = self.rotate();
        self.retain().and(watched).and(sealed).and(rotated)
    }

    /// Ends the journal so that nothing can be added to it unnoticed.
    pub(super) fn close(&mut self) -> io::Result<()> {
        self.end.lock().watch()?;
        // The last line then tells of a head, which no earlier one can stand in for.
        self.seal(false)?;
        let last = {
            let mut end = self.end.lock();
            end.append(&Event::Upkeep(Upkeep::Shutdown)).map(|()| end.written.seq)?
        };
        self.echo.iter_mut().for_each(|echo| echo.finish(last));
        self.seal(true)
    }

    /// Syncs the lines so far and signs them, unless the head already says as much.
    pub(super) fn seal(&mut self, closed: bool) -> io::Result<()> {
        self.seal_from(self.stored.map_or(1, |head| head.first), closed)
    }

    fn seal_from(&mut self, first: u64, closed: bool) -> io::Result<()> {
        let (last, file, name) = {
            let end = self.end.lock();
            (end.written, end.file.clone(), end.first)
        };
        let printed = self.echo.as_ref().map(Echo::printed).or(self.stored.and_then(|head| head.printed));
        let time = clock::calendar();
        let head = Head { v: FORMAT, first, seq: last.seq, hash: last.hash, time, closed, printed };
        if self.stored.is_some_and(|stored| Head { time, ..stored } == head) {
            return Ok(());
        }
        file.as_deref().map(File::sync_data).transpose()?;
        if self.listed != name {
            File::open(self.store.folder())?.sync_all()?;
            self.listed = if file.is_some() { name } else { self.listed };
        }
        self.store.store_head(&head, &self.key)?;
        (self.stored, self.end.lock().tip.lock().signed) = (Some(head), Some(head.seq));
        Ok(())
    }

    /// A file ends at its size, and with its day, so that retention by age can take it.
    fn rotate(&self) -> io::Result<()> {
        let (first, length) = {
            let end = self.end.lock();
            (end.first, end.length)
        };
        let day = |time: Time| time.timestamp().as_second() / (24 * 3600);
        let begun = Segment::open(&self.store, first)?.map(|mut file| file.look(0, |line| line.time())).transpose()?;
        let is_old = begun.flatten().and_then(|(time, _)| time).is_some_and(|time| day(time) != day(clock::calendar()));
        if is_old || length >= self.settings.file_size.as_u64() { self.end.lock().rotate() } else { Ok(()) }
    }

    fn retain(&mut self) -> io::Result<()> {
        let Some(stored) = self.stored.filter(|_| self.settings.keep.is_some() || self.settings.keep_size.is_some())
        else {
            return Ok(());
        };
        let look = (self.listed, clock::calendar().timestamp().as_second() / 60);
        if std::mem::replace(&mut self.retained, look) == look {
            return Ok(());
        }
        let files = self.store.files()?;
        if let Some(first) = self.releasable(&files, stored.seq)?.filter(|first| *first > stored.first) {
            self.end.lock().append(&Event::Upkeep(Upkeep::Retention { first }))?;
            self.seal_from(first, false)?;
        }
        // Oldest first, so that what is left is one chain.
        let first = self.stored.map_or(0, |head| head.first);
        let mut released = files.windows(2).take_while(|pair| pair[1] <= first);
        released.try_for_each(|pair| if_present(fs::remove_file(self.store.path(pair[0]))).map(drop))
    }

    /// The first line after the files that are too old or too many. The file with the line `signed` stays.
    fn releasable(&self, files: &[u64], signed: u64) -> io::Result<Option<u64>> {
        let Audit { keep, keep_size, .. } = self.settings;
        let size = |first: &u64| self.store.path(*first).metadata().map_or(0, |file| file.len());
        let mut excess =
            keep_size.map_or(0, |limit| files.iter().map(size).sum::<u64>().saturating_sub(limit.as_u64()));
        // Setting the system's clock forward must not make lines old.
        let (mut released, now) = (None, clock::calendar().min(self.clock.now()));
        for pair in files.windows(2).take_while(|pair| pair[1] <= signed) {
            let Some(mut file) = Segment::open(&self.store, pair[0])? else { break };
            let Some((seq, Some(time))) = file.last(|line| (line.seq, line.time()))? else { break };
            if excess == 0 && keep.is_none_or(|keep| now.since(time) < keep.0) {
                break;
            }
            // Not the next file's name, which would vouch for any lines that have gone missing between the two.
            // And no more than that, whatever a forged line says.
            (released, excess) = (Some(pair[1].min(seq + 1)), excess.saturating_sub(file.length));
        }
        Ok(released)
    }
}
