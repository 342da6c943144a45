//! `pagewarden audit`: reads the journal. It needs no running proxy and no secret.

mod report;
mod rows;
mod show;
mod verify;
mod why;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand, ValueEnum};

use super::{Common, Outcome};
use crate::audit::{Filter, PublicKey, Store};
use crate::budget::Span;
use crate::clock::{self, Time};
use crate::policy::Policy;
use crate::traversal::{Reason, TraversalId};

#[derive(Args)]
pub(super) struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// A state folder, or a copy of its `audit`, `audit.head` and `audit.pub` [default: the policy's]
    #[arg(long, global = true, value_name = "FOLDER", display_order = 90)]
    state: Option<PathBuf>,
    /// The public key to verify with, as PEM [default: `audit.pub` in that folder]
    #[arg(long, global = true, value_name = "FILE", display_order = 91)]
    key: Option<PathBuf>,
    /// How to print
    #[arg(long, global = true, value_enum, default_value_t, display_order = 92)]
    format: Format,
}

#[derive(Subcommand)]
enum Command {
    /// Check that the journal is as the proxy wrote it; if not, name the first bad line and exit with 1
    Verify(verify::Arguments),
    /// Print the lines that meet every filter
    Show(show::Arguments),
    /// Rebuild boundary reports from the journal alone
    Report(report::Arguments),
    /// Show the evidence behind a write or a refusal
    Why(why::Arguments),
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    Csv,
}

/// The filters that lines and reports share.
#[derive(Args)]
struct Selection {
    /// Only this run, such as `triage` or `triage~3f9a1c07b2de`
    #[arg(long)]
    run: Option<String>,
    /// Only this agent's runs
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Only this traversal
    #[arg(long, value_name = "ID", value_parser = traversal)]
    traversal: Option<TraversalId>,
    /// Only this reason, such as `page_budget`
    #[arg(long, value_name = "CODE", value_parser = reason)]
    reason: Option<Reason>,
    /// From this time on: `2027-01-05T09:14:00Z`, a date or time in UTC, or an age such as `2h`
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
}

/// What a command works on.
struct Audit {
    store: Store,
    key: Option<PublicKey>,
    format: Format,
}

type Status = Outcome<ExitCode>;

pub(super) fn run(common: &Common, arguments: Arguments) -> Status {
    let state_dir = match arguments.state {
        Some(folder) => folder,
        None => Policy::load(&common.policy)?.state_dir,
    };
    let store = Store::new(&state_dir);
    if !store.exists().map_err(|error| format!("cannot read {}: {error}", state_dir.display()))? {
        let cure = "start the proxy once, or name the folder that holds `audit` with --state";
        return Err(format!("there is no journal in {}; {cure}", state_dir.display()).into());
    }
    let key = arguments.key.as_deref().map(PublicKey::read).transpose()?;
    let audit = Audit { store, key, format: if common.json { Format::Json } else { arguments.format } };
    match arguments.command {
        Command::Verify(arguments) => verify::run(&audit, &arguments),
        Command::Show(arguments) => show::run(&audit, arguments),
        Command::Report(arguments) => report::run(&audit, arguments),
        Command::Why(arguments) => why::run(&audit, &arguments),
    }
}

impl Audit {
    /// Ends a command whose output is a conclusion, which is worth no more than the lines behind it.
    fn vouch(&self) -> Status {
        let verification = self.store.verify(self.key.as_ref(), None)?;
        let doubt = match verification.problem {
            Some(problem) => format!("does not verify: {problem}"),
            None if verification.torn_lines => {
                "has lines after a torn one, as a power cut leaves them; starting the proxy clears them".to_owned()
            }
            None => return Ok(ExitCode::SUCCESS),
        };
        Err(format!("do not rely on this output, as the journal {doubt}").into())
    }
}

impl From<Selection> for Filter {
    fn from(Selection { run, agent, traversal, reason, since, until }: Selection) -> Self {
        let (traversal, reason) = (traversal.map(|id| id.to_string()), reason.map(|reason| reason.code().to_owned()));
        Self { run, agent, traversal, reason, since, until, ..Self::default() }
    }
}

fn traversal(text: &str) -> Result<TraversalId, &'static str> {
    text.parse().map_err(|()| "give the value of a `Pagewarden-Traversal` header, such as t7f3a09c2e41b8d65")
}

fn request(text: &str) -> Result<crate::traversal::RequestId, &'static str> {
    text.parse().map_err(|()| "give the value of a `Pagewarden-Request` header, such as r7f3a09c2e41b8d65")
}

fn reason(code: &str) -> Result<Reason, serde_json::Error> {
    serde_json::from_value(code.into())
}

fn time(text: &str) -> Result<Time, &'static str> {
    let in_utc = || jiff::tz::TimeZone::UTC.to_timestamp(text.parse().ok()?).ok().map(Time::from);
    let ago = || Some(Time::default() + clock::calendar().since(Time::default() + text.parse::<Span>().ok()?.0));
    Time::parse(text).or_else(in_utc).or_else(ago).ok_or("write it like 2027-01-05T09:14:00Z, 2027-01-05 or 2h")
}
