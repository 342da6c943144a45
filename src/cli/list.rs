//! `pagewarden list`.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use indicatif::{ProgressBar, ProgressStyle};

use super::{Common, INCOMPLETE, lease};
use crate::paging::Step;
use crate::text::{Visible, counted};
use crate::walker::{Client, Fields, Match, Walk};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 0 if the list is complete or the match was found; 3 if not, or if --confirm finds a difference; 1 on an error."
)]
pub(super) struct Arguments {
    /// /NAME/PATH?QUERY of page one
    path: String,
    /// Whose contract to work under [default: the run in PAGEWARDEN_TOKEN, else the only agent's]
    #[arg(long)]
    agent: Option<String>,
    /// The method [default: GET, or POST with --data]
    #[arg(short = 'X', long)]
    method: Option<String>,
    /// A header of each request, as `Name: value`
    #[arg(short = 'H', long, value_parser = super::header)]
    header: Vec<(String, String)>,
    /// The body of page one's request: JSON or a form
    #[arg(short, long)]
    data: Option<String>,
    /// Keep only these fields, as in `id,user.login`
    #[arg(long)]
    fields: Option<Fields>,
    /// Print the first record that has this value, and stop
    #[arg(long, value_name = "FIELD=VALUE")]
    first: Option<Match>,
    /// Scan a second time, and print the ids that differ
    #[arg(long, conflicts_with = "first")]
    confirm: bool,
}

pub(super) async fn run(common: &Common, arguments: Arguments) -> Result<ExitCode, Box<dyn Error>> {
    let first = Step {
        method: arguments
            .method
            .as_deref()
            .unwrap_or(if arguments.data.is_some() { "POST" } else { "GET" })
            .to_ascii_uppercase(),
        target: arguments.path.clone(),
        headers: arguments.header.iter().cloned().collect(),
        body: arguments.data.clone().unwrap_or_default(),
    };
    let list = async |client: Client| {
        let mut walk = client.walk(first.clone(), arguments.confirm);
        let seen = scan(&mut walk, &arguments, &mut BufWriter::with_capacity(1 << 16, io::stdout().lock())).await?;
        let mut notes = Vec::new();
        let mut agrees = true;
        if arguments.confirm && walk.is_complete() {
            // Two scans without ids would always agree.
            agrees = seen.ids.len() as u64 == walk.records;
            if agrees {
                walk = client.walk(first, true);
                let again = scan(&mut walk, &arguments, &mut io::sink()).await?.ids;
                let gone = seen.ids.difference(&again).filter(|_| walk.is_complete());
                notes.extend(gone.map(|id| format!("Only in the first scan: {id}")));
                notes.extend(again.difference(&seen.ids).map(|id| format!("Only in the second scan: {id}")));
                agrees = seen.ids == again && again.len() as u64 == walk.records;
            } else {
                notes.push("Not confirmed: that needs an id on every record. Give the list's rule an `id`.".into());
            }
        }
        notes.extend(walk.note.clone());
        if arguments.first.is_some() && !seen.found {
            let place = if walk.is_complete() { "the whole list" } else { "the part that was seen" };
            let hint = if seen.has_field || walk.records == 0 { "" } else { " No record has that field at all." };
            notes.push(format!("No match in {place}.{hint}"));
        }
        let report = client.report(Some(&walk.verdict.traversal), common.json).await?;
        let mut err = io::stderr().lock();
        writeln!(err, "{}", report.trim_end())?;
        notes.iter().try_for_each(|note| writeln!(err, "{}", Visible(note)))?;
        Ok(if seen.found || (walk.is_complete() && agrees) { ExitCode::SUCCESS } else { INCOMPLETE.into() })
    };
    lease::as_agent(&common.policy, arguments.agent.clone(), list).await
}

#[derive(Default)]
struct Scan {
    ids: BTreeSet<String>,
    /// Whether a record fits `--first`, and whether any has its field.
    found: bool,
    has_field: bool,
}

/// Writes the records as they come.
async fn scan(walk: &mut Walk<'_>, arguments: &Arguments, out: &mut impl Write) -> Result<Scan, Box<dyn Error>> {
    // Nobody knows a list's length beforehand, so the bar shows the budget.
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{bar:30} {pos} of at most {len} pages, {msg}")?);
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    let mut seen = Scan::default();
    while let Some(page) = walk.page().await? {
        if let Some(wanted) = &arguments.first {
            if let Some(record) = page.records().find(|record| wanted.fits(record)) {
                bar.suspend(|| print([record], arguments.fields.as_ref(), out))?;
                walk.stop(&format!("a record has {}", wanted.text)).await?;
                return Ok(Scan { found: true, ..seen });
            }
            seen.has_field = seen.has_field || page.records().any(|record| wanted.applies_to(record));
        } else {
            bar.suspend(|| print(page.records(), arguments.fields.as_ref(), out))?;
        }
        bar.set_length((bar.position() + 1).saturating_add(page.pages_left));
        bar.set_message(counted(walk.records, "record"));
        bar.inc(1);
        seen.ids.extend(page.ids);
    }
    Ok(seen)
}

fn print<'a>(
    records: impl IntoIterator<Item = &'a [u8]>,
    fields: Option<&Fields>,
    out: &mut impl Write,
) -> io::Result<()> {
    for record in records {
        out.write_all(fields.map(|fields| fields.of(record)).as_deref().unwrap_or(record))?;
        out.write_all(b"\n")?;
    }
    out.flush()
}
