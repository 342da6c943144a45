//! `pagewarden audit why`.

use std::io::{self, Write};
use std::ops::ControlFlow::Continue;

use serde_json::json;

use super::rows::{self, Rows};
use super::{Audit, Format, Status, report};
use crate::audit::{Filter, Order};
use crate::traversal::RequestId;

/// To read past this many lines costs no more than a new search.
const NEAR: u64 = 256;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// As in the `Pagewarden-Request` header, or in `audit show`
    #[arg(value_parser = super::request)]
    request: RequestId,
}

pub(super) fn run(audit: &Audit, &Arguments { request }: &Arguments) -> Status {
    let missing = || format!("the journal has no call {request}; `pagewarden audit show` lists the calls that it has");
    let Some(evidence) = audit.store.why(request)? else { return audit.vouch().and(Err(missing().into())) };
    let each_line = |visit: &mut dyn FnMut(crate::audit::Line<'_>) -> io::Result<()>| {
        evidence.lines.chunk_by(|seq, next| next - seq <= NEAR).try_for_each(|seqs| {
            let filter = Filter { from: seqs.first().copied(), to: seqs.last().copied(), ..Filter::default() };
            audit.store.scan(&filter, Order::OldestFirst, |line| {
                if seqs.binary_search(&line.seq).is_ok() { visit(line).map(Continue) } else { Ok(Continue(())) }
            })
        })
    };
    if audit.format == Format::Json {
        let mut lines = Vec::<serde_json::Value>::new();
        each_line(&mut |line| line.read().map(|line| lines.push(line)).map_err(io::Error::from))?;
        rows::json(
            &json!({"request": request, "summary": evidence.summary, "lines": lines, "reports": evidence.reports}),
        )?;
        return audit.vouch();
    }

    let is_text = audit.format == Format::Table;
    if is_text {
        writeln!(io::stdout(), "{}\n", evidence.summary.join("\n"))?;
    }
    let mut rows = Rows::start(audit.format)?;
    each_line(&mut |line| rows.print(&line))?;
    rows.flush()?;
    if is_text && !evidence.reports.is_empty() {
        writeln!(io::stdout(), "\nWhat the run had seen by then:\n")?;
        report::print(&evidence.reports)?;
    }
    audit.vouch()
}
