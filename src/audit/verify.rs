//! Says whether a journal is as the proxy wrote it, and where it first is not.

use std::fmt;
use std::io;

use serde::Serialize;

use super::Store;
use super::chain::{Chain, Note};
use super::head::{Head, PublicKey};
use super::line::Hash;
use super::store::{file_name, first_of, if_present};
use crate::text::Visible;

/// How often to look again at a journal that moved on while it was being looked at.
const ATTEMPTS: usize = 10;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Verification {
    /// `None` if the journal is intact.
    pub(crate) problem: Option<Problem>,
    /// The public key, as the line of its PEM file.
    pub(crate) key: Option<String>,
    /// If that key signed it.
    pub(crate) head: Option<Head>,
    pub(crate) files: usize,
    /// The lines that hold, up to the problem if there is one.
    pub(crate) lines: u64,
    /// Those of them that come after the head, which a running proxy has yet to sign or a crashed one never did.
    pub(crate) unsigned: u64,
    /// The bytes at the very end that are not a whole line.
    pub(crate) torn: u64,
    /// They go on past a line break. Nothing vouches for what a search finds there.
    #[serde(skip)]
    pub(crate) torn_lines: bool,
    /// It is a copy whose lines end in CR LF. The hashes do not cover line ends.
    pub(crate) crlf: bool,
    /// The latest crashes and outages that the journal tells of.
    pub(crate) notes: Vec<Note>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Problem {
    pub(crate) file: Option<String>,
    /// Within that file, from 1.
    pub(crate) line: Option<u64>,
    #[serde(rename = "message", serialize_with = "in_words")]
    pub(crate) flaw: Flaw,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("there is no audit.pub; name the public key with --key")]
    NoKey,
    #[error("audit.head is missing, so nothing says where the journal ends")]
    NoHead,
    #[error("audit.head is damaged")]
    DamagedHead,
    #[error("audit.head was altered, or signed with another key")]
    Signature,
    #[error("a newer version of Pagewarden wrote this journal; run that version")]
    NewerFormat,
    #[error("this is not a file of the journal")]
    Stranger,
    #[error("this is not a whole line of the journal")]
    Malformed,
    #[error("seq {expected} should come here, and seq {found} does")]
    OutOfOrder { expected: u64, found: u64 },
    #[error("seq {0} does not match its hash: it was edited, or put here from elsewhere")]
    Edited(u64),
    #[error("seq {0} is not the line that was signed: the chain was rewritten here or earlier")]
    Rewritten(u64),
    #[error("seq {from} to {to} are missing")]
    Missing { from: u64, to: u64 },
    #[error("seq {0}, which the head signs, is missing or altered")]
    NoEnd(u64),
    #[error("this was added after the proxy had shut down")]
    Appended,
    #[error("audit.head was put back: it ends at seq {head}, and this line tells of a head at seq {later}")]
    RolledBack { head: u64, later: u64 },
    #[error("the proxy found the journal altered: {}", Visible(.0))]
    Break(String),
    #[error("seq {0} does not have the expected hash: this is another journal, or it was rewritten")]
    Unexpected(u64),
    #[error("the expected seq {0} is not in this journal: it was cut off, or retention has deleted it")]
    NotFound(u64),
}

/// A line that the journal is known to have had.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Witness {
    pub(crate) seq: u64,
    pub(crate) hash: Hash,
}

impl Store {
    /// Checks every line. Without `key`, it trusts the one beside the journal.
    pub(crate) fn verify(&self, key: Option<&PublicKey>, witness: Option<Witness>) -> io::Result<Verification> {
        let beside = if key.is_none() { if_present(PublicKey::read(&self.public_key_path()))? } else { None };
        let Some(key) = key.or(beside.as_ref()) else {
            return Ok(Verification { problem: Some(Flaw::NoKey.into()), ..Verification::default() });
        };
        for _ in 0..ATTEMPTS {
            if let Some(verification) = self.attempt(key, witness)? {
                return Ok(Verification { key: Some(key.to_string()), ..verification });
            }
        }
        Err(io::Error::other("files keep vanishing from the journal while it is read; verify a copy"))
    }

    /// `None` if a running proxy got in the way.
    fn attempt(&self, key: &PublicKey, witness: Option<Witness>) -> io::Result<Option<Verification>> {
        // The lines are held against the head that stood both before and after their extent was taken.
        let text = self.head_text()?;
        let (names, files) = (self.names()?, self.files()?);
        let length = files.last().map(|last| if_present(self.path(*last).metadata())).transpose()?.flatten();
        if self.head_text()? != text {
            return Ok(None);
        }
        let failed = |problem| Ok(Some(Verification { problem: Some(problem), ..Verification::default() }));
        let head = match Head::parse(text.as_deref(), key) {
            Ok(head) => head,
            Err(flaw) => return failed(flaw.into()),
        };
        if let Some(stranger) = names.into_iter().find(|name| first_of(name).is_none()) {
            return failed(Problem { file: Some(stranger), line: None, flaw: Flaw::Stranger });
        }

        // Files older than `first` are those that retention was about to delete.
        let first = files.first().map_or(head.first, |first| head.first.min(*first));
        let mut chain = Chain::new(head, first - 1, (first == 1).then_some(Hash::ORIGIN), witness);
        let Some(problem) = chain.follow(self, &files, 0, length.map(|file| file.len()))? else { return Ok(None) };
        Ok(Some(Verification {
            problem: problem.err(),
            key: None,
            head: Some(head),
            files: files.len(),
            lines: chain.seq + 1 - first,
            unsigned: chain.seq.saturating_sub(head.seq),
            torn: chain.torn,
            torn_lines: chain.torn_lines,
            crlf: chain.crlf,
            notes: chain.notes.into(),
        }))
    }
}

impl Problem {
    pub(super) fn at(first: u64, line: u64, flaw: Flaw) -> Self {
        Self { file: Some(file_name(first)), line: Some(line), flaw }
    }
}

impl From<Flaw> for Problem {
    fn from(flaw: Flaw) -> Self {
        Self { file: None, line: None, flaw }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "audit/{file}, line {line}: {}", self.flaw),
            (Some(file), None) => write!(f, "audit/{}: {}", Visible(file), self.flaw),
            (None, _) => self.flaw.fmt(f),
        }
    }
}

fn in_words<S: serde::Serializer>(flaw: &Flaw, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(flaw)
}
