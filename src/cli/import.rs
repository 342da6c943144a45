//! `pagewarden import`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;

use super::{Common, Outcome};
use crate::policy::openapi::Import;
use crate::policy::{Policy, key};
use crate::text::{Visible, counted};

/// How many routes the summary names for each reason. `--json` has them all.
const EXAMPLES: usize = 3;

const CAUTION: &str = "\
# Drafted from an OpenAPI document. Each rule counts and enforces, but never says \"complete\"
# until you check its `end` against the API and remove its `confirmed = false`.
";

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Draft list rules from an OpenAPI 3 or Swagger 2 document, for you to confirm
    #[command(after_help = "Limits: 64 MiB, 20,000 paths, 128 levels of nesting and, in YAML, 4 million nodes. \
                            Only references within the file are followed. Paging fields are looked for among \
                            the first 512 members of a body, to a depth of 3.")]
    Openapi {
        /// The document, in JSON or YAML
        file: PathBuf,
        /// The upstream that the rules are for; if the policy has it, routes are relative to its `url`
        /// [default: the first word of the document's title]
        #[arg(long, value_name = "NAME")]
        upstream: Option<String>,
    },
}

pub(super) fn run(common: &Common, Command::Openapi { file, upstream }: &Command) -> Outcome {
    // There need be no policy yet. The output says which `url` its routes assume.
    let known = Policy::load(&common.policy).map(|policy| policy.upstreams).unwrap_or_default();
    let import = Import::read(file, upstream.as_deref(), &known).map_err(|error| Visible(&error).to_string())?;

    let mut text = CAUTION.to_owned();
    match &*import.url_path {
        "" => writeln!(text, "# The routes assume that the upstream's `url` has no path.")?,
        path => writeln!(text, "# The routes assume that the upstream's `url` ends in {path}.")?,
    }
    for draft in &import.lists {
        text.push('\n');
        draft.notes.iter().try_for_each(|note| writeln!(text, "# {note}"))?;
        write!(text, "[[upstreams.{}.lists]]\n{}", key(&import.upstream), draft.rule)?;
    }
    let text = if import.lists.is_empty() { "# The document shows no list that pages." } else { &text };
    common.print(&serde_json::to_value(&import)?, text)?;
    summarise(&import)
}

fn summarise(import: &Import) -> Outcome {
    let mut out = anstream::stderr();
    let (rules, operations) = (counted(import.lists.len() as u64, "rule"), counted(import.operations, "operation"));
    writeln!(out, "Drafted {rules} for `{}` from {operations} (GET and POST).", import.upstream)?;
    if !import.lists.is_empty() {
        writeln!(out, "No rule says \"complete\" until you remove its `confirmed = false`.")?;
    }
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    import.skipped.iter().for_each(|skipped| by_reason.entry(skipped.reason).or_default().push(&skipped.route));
    for (reason, routes) in by_reason {
        writeln!(out, "Skipped {}: {reason}", routes.len())?;
        routes.iter().take(EXAMPLES).try_for_each(|route| writeln!(out, "  {route}"))?;
        if routes.len() > EXAMPLES {
            writeln!(out, "  and {} more, which `--json` lists", routes.len() - EXAMPLES)?;
        }
    }
    Ok(())
}
