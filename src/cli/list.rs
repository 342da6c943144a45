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
#[command(after_help = "Exit status: 0 if the list is complete or the match was found, 3 if not, 1 on an error.")]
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
        let (ids, found) =
            scan(&mut walk, &arguments, &mut BufWriter::with_capacity(1 << 16, io::stdout().lock())).await?;
        let mut agrees = true;
        if arguments.confirm && walk.is_complete() {
            walk = client.walk(first, true);
            let (again, _) = scan(&mut walk, &arguments, &mut io::sink()).await?;
            ids.difference(&again)
                .filter(|_| walk.is_complete())
                .for_each(|id| eprintln!("Only in the first scan: {}", Visible(id)));
            again.difference(&ids).for_each(|id| eprintln!("Only in the second scan: {}", Visible(id)));
            agrees = ids == again;
        }
        walk.refusal.iter().for_each(|message| eprintln!("{}", Visible(message)));
        let report = client.report(Some(&walk.verdict.traversal), common.json).await?;
        eprint!("{report}");
        if arguments.first.is_some() && !found {
            eprintln!(
                "No match {}.",
                if walk.is_complete() { "in the whole list" } else { "in the part that was seen" }
            );
        }
        Ok(if found || (walk.is_complete() && agrees) { ExitCode::SUCCESS } else { INCOMPLETE.into() })
    };
    lease::as_agent(&common.policy, arguments.agent.clone(), list).await
}

/// Writes the records as they come. Returns the ids, and whether the match was found.
async fn scan(
    walk: &mut Walk<'_>,
    arguments: &Arguments,
    out: &mut impl Write,
) -> Result<(BTreeSet<String>, bool), Box<dyn Error>> {
    // Nobody knows a list's length beforehand, so the bar shows the budget.
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{bar:30} {pos} of at most {len} pages, {msg}")?);
    let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
    let (mut ids, mut count) = (BTreeSet::new(), 0);
    while let Some(page) = walk.page().await? {
        let found = arguments.first.as_ref().map(|wanted| (wanted, page.records().find(|record| wanted.fits(record))));
        let mut chosen = page
            .records()
            .filter(|record| found.is_none_or(|(_, found)| found.is_some_and(|found| std::ptr::eq(found, *record))));
        bar.suspend(|| {
            chosen.try_for_each(|record| {
                out.write_all(arguments.fields.as_ref().map(|fields| fields.of(record)).as_deref().unwrap_or(record))?;
                out.write_all(b"\n")
            })?;
            out.flush()
        })?;
        if let Some((wanted, Some(_))) = found {
            walk.stop(&format!("a record has {}", wanted.text)).await?;
            return Ok((ids, true));
        }
        count += memchr::memchr_iter(b'\n', &page.lines).count() as u64;
        bar.set_length((bar.position() + 1).saturating_add(page.pages_left));
        bar.set_message(counted(count, "record"));
        bar.inc(1);
        ids.extend(page.ids.iter().cloned());
    }
    Ok((ids, false))
}
