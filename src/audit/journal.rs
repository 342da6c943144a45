//! The journal as the proxy writes it.
//!
//! A call links its line with [`Journal::push`] and then awaits [`Journal::commit`]. The lines of all
//! calls that are ready in one turn of the runtime go out in one `write`.

use std::fs::{File, TryLockError};
use std::future::poll_fn;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::task::Poll;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use super::echo::Echo;
use super::end::End;
use super::event::Upkeep;
use super::head::Key;
use super::keeper::Keeper;
use super::recover::{Found, State, recover};
use super::segment::Segment;
use super::tip::{Link, Tip};
use super::{Event, Store};
use crate::clock::Clock;
use crate::files;
use crate::policy::Audit;

/// A power cut loses, and a crash leaves unsigned, the lines of about this long.
const TEND_EVERY: Duration = Duration::from_secs(1);

/// Dropping it closes the journal, once nothing is left that could add a line.
pub(crate) struct Journal {
    tip: Arc<Mutex<Tip>>,
    /// Locked before the tip, where both are.
    end: Arc<Mutex<End>>,
    keeper: Arc<Mutex<Keeper>>,
    /// The keeper's thread, and the way to wake it early.
    chores: Option<(SyncSender<()>, JoinHandle<()>)>,
    file_size: u64,
    /// So that no second proxy shares the state.
    _lock: File,
}

/// A line that is in the chain, and perhaps not yet in its file.
#[must_use = "nothing may rest on the line before it is committed"]
pub(crate) struct Pushed(u64);

impl Journal {
    /// `key` is the PEM that `settings.key` names.
    pub(crate) fn open(state_dir: &Path, settings: &Audit, key: Option<Arc<SecretString>>) -> io::Result<Self> {
        let store = Store::new(state_dir);
        files::create_private_dir(&store.folder())?;
        let lock = lock(state_dir)?;
        let key = Key::open(&store, key.as_deref().map(SecretString::expose_secret))?;
        let Found { state, head, seq, hash, file } = recover(&store, &key.public())?;
        let time = Segment::open(&store, file)?.map(|mut file| file.last(|line| line.time())).transpose()?;
        let time = time.flatten().flatten().unwrap_or_default();
        let mut end = End::open(store.clone(), Link { seq, hash }, file, time)?;
        match state {
            State::Orderly => {}
            State::Crashed { unsigned, torn } => {
                tracing::warn!("the last proxy here did not shut down; its journal goes on after seq {seq}");
                end.append(&Event::Upkeep(Upkeep::Recovery { unsigned, torn }))?;
            }
            State::Broken(problem) => {
                tracing::error!("the journal was altered, and `audit verify` will go on saying so: {problem}");
                end.append(&Event::Upkeep(Upkeep::Break { problem: &problem.to_string() }))?;
            }
        }

        let (tip, end) = (Arc::clone(&end.tip), Arc::new(Mutex::new(end)));
        let printed = head.and_then(|head| head.printed).unwrap_or(seq);
        let echo = settings.stdout.then(|| Echo::start(store.clone(), Arc::clone(&end), printed)).transpose()?;
        let mut keeper = Keeper {
            store,
            end: Arc::clone(&end),
            key,
            settings: settings.clone(),
            echo,
            clock: Clock::start(),
            stored: head,
            listed: 0,
            retained: (0, 0),
        };
        // A closed head is opened before a line follows it. The public key comes last: it says that there was a head.
        keeper.seal(false)?;
        keeper.key.publish(&keeper.store)?;

        let (keeper, (wake, woken)) = (Arc::new(Mutex::new(keeper)), mpsc::sync_channel(1));
        let tended = Arc::clone(&keeper);
        let thread = thread::Builder::new().name("journal".into()).spawn(move || {
            let mut failing = false;
            while woken.recv_timeout(TEND_EVERY) != Err(RecvTimeoutError::Disconnected) {
                let failure = tended.lock().tend().err();
                if let Some(error) = failure.as_ref().filter(|_| !failing) {
                    tracing::error!("cannot sync, sign or rotate the journal, and will keep trying: {error}");
                }
                failing = failure.is_some();
            }
        })?;
        Ok(Self { tip, end, keeper, chores: Some((wake, thread)), file_size: settings.file_size.as_u64(), _lock: lock })
    }

    /// Gives a line its place in the chain.
    pub(crate) fn push(&self, event: &Event<'_>) -> io::Result<Pushed> {
        let offered = self.tip.lock().offer(event);
        offered.unwrap_or_else(|| self.write(&mut self.end.lock(), |end| end.push(event))).map(Pushed)
    }

    /// When this succeeds, the line survives the death of the process. If it fails or is dropped, the line is
    /// written as soon as it can be.
    pub(crate) async fn commit(&self, line: Pushed) -> io::Result<()> {
        // Every other task that is ready runs first. The first one to come back writes for them all.
        to_the_back_of_the_queue().await;
        self.commit_now(line)
    }

    fn commit_now(&self, Pushed(seq): Pushed) -> io::Result<()> {
        let mut end = self.end.lock();
        if end.written.seq >= seq {
            return Ok(());
        }
        self.write(&mut end, End::flush).or_else(|error| if end.written.seq >= seq { Ok(()) } else { Err(error) })
    }

    /// Pushes and commits at once, for code that cannot wait. If this fails, a line that asks leave for
    /// something is never written, and one that tells what has happened is written as soon as it can be.
    pub(crate) fn append(&self, event: &Event<'_>) -> io::Result<()> {
        if event.is_fact() {
            return self.commit_now(self.push(event)?);
        }
        self.write(&mut self.end.lock(), |end| end.append(event))
    }

    /// Has the file ended at once if this write fills it.
    fn write<T>(&self, end: &mut End, write: impl FnOnce(&mut End) -> T) -> T {
        let (before, written) = (end.length, write(end));
        if let Some((wake, _)) = self.chores.as_ref().filter(|_| (before + 1..=end.length).contains(&self.file_size)) {
            let _ = wake.try_send(());
        }
        written
    }

    /// The `seq` of the last line in the chain. Only a crash can keep that line from its file.
    pub(crate) fn seq(&self) -> u64 {
        // By way of the end, so that it is no line which may yet be taken back.
        self.end.lock().tip.lock().linked.seq
    }

    /// Does now what is otherwise done each second: the lines so far are signed, and survive a power cut.
    pub(crate) fn sync(&self) -> io::Result<()> {
        self.keeper.lock().tend()
    }

    /// Keeps the head where it is while `work` runs.
    #[cfg(test)]
    pub(super) fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _keeper = self.keeper.lock();
        work()
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.chores.take() {
            drop(wake);
            let _ = thread.join();
        }
        if let Err(error) = self.keeper.lock().close() {
            tracing::error!("cannot close the journal, which will look as after a crash: {error}");
        }
    }
}

/// Tokio's `yield_now` would also poll for I/O, which costs a system call and lets more pages go cold in the cache.
fn to_the_back_of_the_queue() -> impl Future<Output = ()> {
    let mut has_queued = false;
    poll_fn(move |cx| {
        if std::mem::replace(&mut has_queued, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
}

fn lock(state_dir: &Path) -> io::Result<File> {
    let lock = files::private().create(true).append(true).open(state_dir.join("lock"))?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::other("another proxy is using it; stop that one, or give this one its own `state_dir`"))
        }
        Err(TryLockError::Error(error)) => Err(error),
    }
}
