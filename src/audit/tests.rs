//! The journal against everything that can be done to its files, and the reader against a plain search.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use bytesize::ByteSize;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::Value;
use tempfile::TempDir;

use super::end::End;
use super::tip::Link;
use super::verify::Flaw;
use super::*;
use crate::budget::Span;
use crate::clock::Time;
use crate::policy::Audit;
use crate::testing::seeded;
use crate::traversal::{RequestId, TraversalId};

const RUNS: [&str; 4] = ["ada", "ada~01", "adam", "bob"];
const HEAD: &str = "audit.head";

/// A state folder in memory: each file by its path there.
#[derive(Clone, Debug, PartialEq)]
struct Copy(BTreeMap<PathBuf, Vec<u8>>);

impl Copy {
    fn of(folder: &Path) -> Self {
        let entries = [folder.to_owned(), folder.join("audit")].into_iter().flat_map(|it| fs::read_dir(it).unwrap());
        let files = entries.map(|entry| entry.unwrap().path());
        let read = |path: PathBuf| Some((path.strip_prefix(folder).unwrap().to_owned(), fs::read(&path).ok()?));
        Self(files.filter_map(read).collect())
    }

    fn restore(&self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("audit")).unwrap();
        self.0.iter().for_each(|(path, bytes)| fs::write(folder.path().join(path), bytes).unwrap());
        folder
    }

    fn files(&self) -> Vec<PathBuf> {
        self.0.keys().filter(|path| path.starts_with("audit")).cloned().collect()
    }

    fn file(&mut self, path: impl AsRef<Path>) -> &mut Vec<u8> {
        self.0.entry(path.as_ref().to_owned()).or_default()
    }

    fn last(&mut self) -> &mut Vec<u8> {
        self.file(self.files().pop().unwrap())
    }

    /// Each line with its line break, and with its file.
    fn lines(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let of = |path: PathBuf| {
            self.0[&path].split_inclusive(|&byte| byte == b'\n').map(move |line| (path.clone(), line.to_vec()))
        };
        self.files().into_iter().flat_map(of).collect()
    }

    fn set_lines(&mut self, lines: Vec<(PathBuf, Vec<u8>)>) {
        self.files().iter().for_each(|path| self.file(path).clear());
        lines.into_iter().for_each(|(path, line)| self.file(path).extend(line));
    }

    /// Does what a forger can do without the key: makes every hash fit again.
    fn rehash(&mut self) {
        let (mut lines, mut hash) = (self.lines(), Hash::ORIGIN);
        for (_, text) in &mut lines {
            let line = Line::parse(text.trim_ascii_end()).unwrap();
            let mut body = String::from_utf8(line.body.to_vec()).unwrap();
            body = line.prev.map(|prev| body.replace(&prev.to_string(), &hash.to_string())).unwrap_or(body);
            (hash, *text) = (hash.link(body.as_bytes(), &mut Vec::new()), body.into_bytes());
            hash.close(text);
        }
        self.set_lines(lines);
    }

    /// Adds a line that is right in every way but that the proxy did not write it.
    fn forge(&mut self) {
        let seq = self.lines().len() + 1;
        let body = format!(r#"{{"v":1,"seq":{seq},"time":"2999-01-01T00:00:00.000Z","event":"approve""#);
        self.last().extend(format!("{body},\"hash\":\"{}\"}}\n", Hash::ORIGIN).bytes());
        self.rehash();
    }

    fn verify(&self) -> Verification {
        verify(self.restore().path())
    }

    /// As it is after a proxy has served from it and shut down.
    fn restarted(&self) -> Self {
        let folder = self.restore();
        write(&open(folder.path(), Audit::default()), 0..1);
        Self::of(folder.path())
    }
}

fn open(folder: &Path, settings: Audit) -> Journal {
    Journal::open(folder, &settings, None).unwrap()
}

fn small_files() -> Audit {
    Audit { file_size: ByteSize::b(1), ..Audit::default() }
}

fn event(number: u64, finding: &str) -> Event<'_> {
    let (request, run, traversal) = (RequestId(number), RUNS[number as usize % 4], TraversalId(number / 5));
    if number.is_multiple_of(3) {
        Event::Cut { request, run, traversal }
    } else {
        Event::Stop { request, run, traversal, finding: Some(finding) }
    }
}

fn write(journal: &Journal, numbers: std::ops::Range<u64>) {
    numbers.for_each(|number| journal.append(&event(number, "found")).unwrap());
}

fn verify(folder: &Path) -> Verification {
    Store::new(folder).verify(None, None).unwrap()
}

fn flaw(copy: &Copy) -> Option<Flaw> {
    copy.verify().problem.map(|problem| problem.flaw)
}

/// One journal of several files and two starts: early on, as a crash would leave it, and shut down.
static SAMPLES: LazyLock<[Copy; 3]> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    write(&open(folder.path(), Audit::default()), 0..4);
    let early = Copy::of(folder.path());
    let journal = open(folder.path(), small_files());
    for round in 1..5 {
        write(&journal, round * 4..round * 4 + 4);
        journal.sync().unwrap();
    }
    let crashed = journal.paused(|| {
        write(&journal, 20..23);
        Copy::of(folder.path())
    });
    drop(journal);
    [early, crashed, Copy::of(folder.path())]
});

#[derive(Clone, Debug)]
enum Attack {
    EditByte(Index, Index, u8),
    DeleteLine(Index),
    RepeatLine(Index),
    SwapLines(Index, Index),
    CutFile(Index, Index),
    CutJournal(Index),
    DeleteFile(Index),
    SwapFiles(Index, Index),
    RenameFile(Index, u8),
    EditAndRehash(Index),
    Forge,
    EditHead(Index, u8),
    DeleteHead,
    EarlierHead(bool),
    DeleteJournal,
}

fn attacks() -> impl Strategy<Value = Attack> {
    use Attack::*;
    (0..15, any::<Index>(), any::<Index>(), 1..=255_u8).prop_map(|(kind, a, b, byte)| {
        let all = [
            EditByte(a, b, byte),
            DeleteLine(a),
            RepeatLine(a),
            SwapLines(a, b),
            CutFile(a, b),
            CutJournal(a),
            DeleteFile(a),
            SwapFiles(a, b),
            RenameFile(a, byte),
            EditAndRehash(a),
            Forge,
            EditHead(a, byte),
            DeleteHead,
            EarlierHead(byte % 2 == 0),
            DeleteJournal,
        ];
        all.into_iter().nth(kind as usize).unwrap()
    })
}

impl Attack {
    /// Returns the first bad line by its place in the journal, where the chain alone can show that.
    fn apply(&self, copy: &mut Copy) -> Option<usize> {
        let (files, mut lines) = (copy.files(), copy.lines());
        let place = |index: &Index| index.index(copy.lines().len());
        let bad = match *self {
            Self::EditByte(line, byte, mask) => {
                *byte.get_mut(&mut line.get_mut(&mut lines).1) ^= mask;
                Some(place(&line))
            }
            Self::DeleteLine(line) => {
                let (file, _) = lines.remove(place(&line));
                lines.get(place(&line)).filter(|next| next.0 == file).map(|_| place(&line))
            }
            Self::RepeatLine(line) => {
                lines.insert(place(&line), line.get(&lines).clone());
                None
            }
            Self::SwapLines(a, b) => {
                (a.get_mut(&mut lines).1, b.get_mut(&mut lines).1) = (b.get(&lines).1.clone(), a.get(&lines).1.clone());
                Some(place(&a).min(place(&b)))
            }
            Self::CutJournal(line) => {
                lines.truncate(place(&line));
                None
            }
            Self::EditAndRehash(line) => {
                let text = &mut line.get_mut(&mut lines).1;
                *text = String::from_utf8_lossy(text).replace(r#""time":"2"#, r#""time":"1"#).into_bytes();
                None
            }
            _ => None,
        };
        copy.set_lines(lines);
        match *self {
            Self::CutFile(file, at) => {
                let bytes = copy.file(file.get(&files));
                bytes.truncate(at.index(bytes.len()));
            }
            Self::DeleteFile(file) => drop(copy.0.remove(file.get(&files))),
            Self::SwapFiles(a, b) => {
                let (a, b) = (a.get(&files), b.get(&files));
                (*copy.file(a), *copy.file(b)) = (copy.0[b].clone(), copy.0[a].clone());
            }
            Self::RenameFile(file, to) => {
                let bytes = copy.0.remove(file.get(&files)).unwrap();
                *copy.file(format!("audit/{:016}.jsonl", to % 32)) = bytes;
            }
            Self::EditAndRehash(_) => copy.rehash(),
            Self::Forge => copy.forge(),
            Self::EditHead(byte, mask) => *byte.get_mut(copy.file(HEAD).split_last_mut().unwrap().1) ^= mask,
            Self::DeleteHead => drop(copy.0.remove(Path::new(HEAD))),
            Self::EarlierHead(open) => *copy.file(HEAD) = SAMPLES[usize::from(open)].0[Path::new(HEAD)].clone(),
            Self::DeleteJournal => copy.0.retain(|path, _| !path.starts_with("audit")),
            _ => {}
        }
        bad
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn every_alteration_shows_at_its_line(attack in attacks()) {
        let (original, mut copy) = (&SAMPLES[2], SAMPLES[2].clone());
        let bad = attack.apply(&mut copy);
        let problem = copy.verify().problem;
        prop_assert_eq!(problem.is_some(), copy != *original, "{:?}", problem);
        if let Some((bad, problem)) = bad.zip(problem) {
            let lines = original.lines();
            let within = lines[..=bad].iter().filter(|(file, _)| *file == lines[bad].0).count() as u64;
            prop_assert_eq!((Path::new("audit").join(problem.file.unwrap()), problem.line), (lines[bad].0.clone(), Some(within)));
        }
    }
}

proptest! {
    #![proptest_config(seeded(90))]

    #[test]
    fn no_restart_makes_an_alteration_good(attack in attacks()) {
        let mut copy = SAMPLES[2].clone();
        attack.apply(&mut copy);
        prop_assume!(flaw(&copy) != Some(Flaw::NewerFormat));
        prop_assert_eq!(flaw(&copy.restarted().restarted()).is_some(), copy != SAMPLES[2]);
    }

    #[test]
    fn a_crash_at_any_byte_verifies_and_is_recorded(at: Index, zeros in 0..3_usize) {
        let mut copy = SAMPLES[1].clone();
        let last = copy.last();
        last.truncate(at.index(last.len()));
        last.extend(vec![0; zeros * 300]);
        let (whole, torn) = (last.iter().filter(|byte| **byte == b'\n').count() as u64, last.rsplit(|byte| *byte == b'\n').next().unwrap().len() as u64);

        let before = copy.verify();
        prop_assert_eq!((before.problem.is_none(), before.unsigned, before.torn), (true, whole, torn));
        let after = copy.restarted().verify();
        prop_assert_eq!((after.problem.is_none(), after.unsigned, after.torn), (true, 0, 0));
        prop_assert_eq!(after.notes.iter().map(|note| (note.unsigned, note.torn_bytes)).collect::<Vec<_>>(), [(whole, torn)]);
    }
}

#[test]
fn a_crash_does_not_excuse_the_loss_of_a_signed_line() {
    let mut copy = SAMPLES[1].clone();
    copy.0.remove(&copy.files().pop().unwrap());
    assert_eq!(flaw(&copy), None);
    copy.last().pop();
    assert_eq!([flaw(&copy), flaw(&copy.restarted())], [Some(Flaw::Malformed), Some(Flaw::Malformed)]);
}

#[test]
fn lines_forged_after_a_crash_are_never_passed_off_as_signed_in_time() {
    let mut copy = SAMPLES[1].clone();
    copy.forge();
    assert_eq!((copy.verify().unsigned, copy.restarted().verify().notes[0].unsigned), (4, 4));
}

#[test]
fn only_a_witness_shows_that_journal_and_head_went_back_together() {
    let [early, _, whole] = &*SAMPLES;
    let head = whole.verify().head.unwrap();
    let check = |copy: &Copy, hash| {
        let found = Store::new(copy.restore().path()).verify(None, Some(Witness { seq: head.seq, hash }));
        found.unwrap().problem.map(|problem| problem.flaw)
    };
    assert_eq!((flaw(early), check(early, head.hash)), (None, Some(Flaw::NotFound(head.seq))));
    assert_eq!((check(whole, head.hash), check(whole, Hash::ORIGIN)), (None, Some(Flaw::Unexpected(head.seq))));
}

#[test]
fn removing_journal_and_head_together_is_recorded_at_the_next_start() {
    let mut copy = SAMPLES[2].clone();
    copy.0.retain(|path, _| !path.starts_with("audit") && path != Path::new(HEAD));
    assert_eq!(flaw(&copy.restarted()), Some(Flaw::Break(Flaw::NoHead.to_string())));
}

#[test]
fn a_copy_with_windows_line_ends_verifies_and_says_so() {
    let mut copy = SAMPLES[2].clone();
    copy.0.values_mut().for_each(|bytes| *bytes = String::from_utf8_lossy(bytes).replace('\n', "\r\n").into_bytes());
    let found = copy.verify();
    assert_eq!((found.problem.is_none(), found.crlf, found.lines), (true, true, copy.lines().len() as u64));
}

#[test]
fn a_file_that_is_taken_from_a_running_proxy_is_noticed_and_no_later_line_is_lost() {
    let attacks: [fn(&Path) -> std::io::Result<()>; 3] = [
        |file| fs::remove_dir_all(file.parent().unwrap()),
        |file| fs::write(file, ""),
        |file| fs::copy(file, file.with_extension("new")).and_then(|_| fs::rename(file.with_extension("new"), file)),
    ];
    for attack in attacks {
        let folder = tempfile::tempdir().unwrap();
        let (journal, store) = (open(folder.path(), Audit::default()), Store::new(folder.path()));
        write(&journal, 0..2);
        attack(&store.path(1)).unwrap();
        journal.sync().unwrap();
        write(&journal, 3..4);
        let later: Vec<Value> =
            store.find(&Filter { from: Some(3), ..Filter::default() }, Order::OldestFirst, 9).unwrap();
        assert_eq!(later.iter().map(|line| &line["event"]).collect::<Vec<_>>(), ["break", "cut"]);
        assert!(verify(folder.path()).problem.is_some());
    }
}

#[test]
fn lines_from_several_threads_make_one_chain_while_files_end_and_heads_are_signed() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path(), Audit { file_size: ByteSize::kib(64), ..Audit::default() });
    std::thread::scope(|threads| {
        for first in [0, 1500, 3000] {
            let journal = &journal;
            threads.spawn(move || write(journal, first..first + 1500));
        }
        (4500..6000).for_each(|number| drop(journal.push(&event(number, "found")).unwrap()));
    });
    drop(journal);
    let lines: Vec<Value> = Store::new(folder.path()).find(&Filter::default(), Order::OldestFirst, 9000).unwrap();
    let mut requests: Vec<RequestId> = lines.iter().filter_map(|line| line["request"].as_str()?.parse().ok()).collect();
    requests.sort_unstable();
    assert!(requests.into_iter().eq((0..6000).map(RequestId)));
    let Verification { problem, files, .. } = verify(folder.path());
    assert!(problem.is_none() && files > 1, "{problem:?} in {files} files");
}

#[test]
fn retention_keeps_the_chain_whole_and_hides_no_other_deletion() {
    let by_age = |seconds| Audit { keep: Some(Span(Duration::from_secs(seconds))), ..Audit::default() };
    let by_size = |bytes| Audit { keep_size: Some(ByteSize::b(bytes)), ..Audit::default() };
    let (original, files) = (&SAMPLES[2], SAMPLES[2].files());
    let size: usize = files.iter().map(|file| original.0[file].len()).sum();
    for (settings, deleted) in
        [(Audit::default(), 0), (by_age(3600), 0), (by_age(0), files.len() - 1), (by_size(size as u64 - 1), 1)]
    {
        let folder = original.restore();
        open(folder.path(), settings).sync().unwrap();
        let mut copy = Copy::of(folder.path());
        assert_eq!((&copy.files()[..], flaw(&copy)), (&files[deleted..], None));

        // As if the proxy had died between signing and deleting.
        let mut undeleted = Copy(original.0.clone().into_iter().chain(copy.0.clone()).collect());
        assert_eq!(flaw(&undeleted), None);
        undeleted.file(&files[0])[30] ^= 1;
        assert!(flaw(&undeleted).is_some());

        copy.0.remove(&files[deleted]);
        assert!(matches!(flaw(&copy), Some(Flaw::Missing { .. })));
    }

    let folder = original.restore();
    fs::remove_file(folder.path().join(&files[1])).unwrap();
    open(folder.path(), by_size((size - original.0[&files[1]].len() - 1) as u64)).sync().unwrap();
    assert!(matches!(flaw(&Copy::of(folder.path())), Some(Flaw::Missing { .. })));
}

#[test]
fn a_forged_number_does_not_make_retention_release_later_files() {
    let (mut copy, files) = (SAMPLES[2].clone(), SAMPLES[2].files());
    let mut lines = copy.lines();
    let place = lines.iter().rposition(|(path, _)| *path == files[0]).unwrap();
    let (number, text) = (format!(r#""seq":{},"#, place + 1), String::from_utf8(lines[place].1.clone()).unwrap());
    lines[place].1 = text.replace(&number, r#""seq":999999,"#).into_bytes();
    copy.set_lines(lines);
    let size: usize = files.iter().map(|file| copy.0[file].len()).sum();
    let folder = copy.restore();
    open(folder.path(), Audit { keep_size: Some(ByteSize::b(size as u64 - 1)), ..Audit::default() }).sync().unwrap();
    assert_eq!(Copy::of(folder.path()).files(), files[1..]);
}

#[test]
fn a_second_proxy_and_a_newer_format_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || Journal::open(folder.path(), &Audit::default(), None).err().unwrap().to_string();
    let journal = open(folder.path(), Audit::default());
    assert!(refusal().contains("another proxy"));
    drop(journal);
    fs::write(folder.path().join(HEAD), r#"{"v":2}"#).unwrap();
    assert!(refusal().contains("newer version"));
}

#[tokio::test]
async fn the_first_call_to_commit_writes_for_all_that_are_ready() {
    let folder = tempfile::tempdir().unwrap();
    let (journal, store) = (open(folder.path(), Audit::default()), Store::new(folder.path()));
    let call = async |number| {
        journal.commit(journal.push(&event(number, "")).unwrap()).await.unwrap();
        store.last_seq().unwrap()
    };
    assert_eq!(tokio::join!(call(1), call(2), call(3)), (3, 3, 3));
}

/// Lines of all lengths over several blocks and files, by a clock that is set back now and then.
static SEARCHED: LazyLock<(Copy, Vec<Value>)> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let mut end = End::open(Store::new(folder.path()), Link { seq: 0, hash: Hash::ORIGIN }, 1, at(0)).unwrap();
    for number in 0..300 {
        let lure = [r#"","run":"bob"#, "Needle \u{e9}", ""][number as usize % 7 % 3];
        let finding = "x".repeat(if number % 16 == 1 { 70_000 } else { number as usize }) + lure;
        end.link(&event(number, &finding), || at(number % 110 / 2)).unwrap();
    }
    end.flush().unwrap();
    let copy = Copy::of(folder.path());
    assert_eq!(copy.files().len(), 3);
    let lines = copy.lines().iter().map(|(_, line)| serde_json::from_slice(line).unwrap()).collect();
    (copy, lines)
});

fn at(second: u64) -> Time {
    Time::default() + Duration::from_secs(1_800_000_000 + second)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn a_search_finds_what_reading_every_line_finds(
        (run, agent) in (prop::option::weighted(0.3, 0..4_usize), prop::option::weighted(0.3, 0..4_usize)),
        (traversal, text) in (prop::option::weighted(0.2, 0..60_u64), prop::bool::weighted(0.2)),
        (since, until) in (prop::option::of(0..30_u64), prop::option::of(20..60_u64)),
        (from, to) in (prop::option::of(0..200_u64), prop::option::of(100..310_u64)),
        (backwards, limit) in (any::<bool>(), 0..200_usize),
    ) {
        #[derive(serde::Deserialize)]
        struct Found {
            seq: u64,
        }

        let name = |number: usize| RUNS[number].to_owned();
        let filter = Filter {
            run: run.map(name), agent: agent.map(name), traversal: traversal.map(|id| TraversalId(id).to_string()),
            text: text.then(|| "nEEDLE \u{e9}".into()), since: since.map(at), until: until.map(at), from, to,
            ..Filter::default()
        };
        let passes = |line: &&Value| {
            let (seq, run) = (line["seq"].as_u64().unwrap(), line["run"].as_str().unwrap());
            let time = Time::parse(line["time"].as_str().unwrap()).unwrap();
            filter.run.as_ref().is_none_or(|wanted| wanted == run)
                && filter.agent.as_ref().is_none_or(|wanted| wanted == run || run.split('~').next() == Some(wanted))
                && filter.traversal.as_ref().is_none_or(|wanted| line["traversal"] == **wanted)
                && (!text || line["finding"].as_str().is_some_and(|finding| finding.ends_with('\u{e9}')))
                && filter.since.is_none_or(|since| time >= since) && filter.until.is_none_or(|until| time < until)
                && (from.unwrap_or(0)..=to.unwrap_or(u64::MAX)).contains(&seq)
        };
        let mut expected: Vec<_> = SEARCHED.1.iter().filter(passes).map(|line| line["seq"].as_u64().unwrap()).collect();
        if backwards {
            expected.reverse();
        }
        expected.truncate(limit);
        let order = if backwards { Order::NewestFirst } else { Order::OldestFirst };
        let found: Vec<Found> = Store::new(SEARCHED.0.restore().path()).find(&filter, order, limit).unwrap();
        prop_assert_eq!(found.iter().map(|line| line.seq).collect::<Vec<_>>(), expected);
    }
}
