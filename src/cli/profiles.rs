//! `pagewarden profiles`.

use std::fmt::Write;

use serde_json::json;

use super::{Common, Outcome};
use crate::policy::{Profile, SHIPPED, Tested};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Print this profile, to read or to copy and change
    name: Option<String>,
}

/// The table is Markdown, and is the one in `docs/profiles.md`.
pub(super) fn run(common: &Common, arguments: &Arguments) -> Outcome {
    if let Some(name) = &arguments.name {
        let text = Profile::shipped(name).map_err(|mistake| mistake.replace('\n', "; "))?;
        return common.print(&json!(text.content.parse::<toml::Table>()?), &text.content);
    }
    let mut rows = vec![["Profile", "API", "Rules", "Tested"].map(str::to_owned)];
    let mut data = Vec::new();
    for (name, _) in SHIPPED {
        let profile = Profile::parse(Profile::shipped(name)?)?;
        let (about, (rules, unconfirmed)) = (profile.about(), profile.rules());
        let tested = match about.tested {
            Tested::Server => "on a real server",
            Tested::Client => "with a real client, against a model",
            Tested::Documents => "from documents alone",
        };
        let count = if unconfirmed == 0 { rules.to_string() } else { format!("{rules} ({unconfirmed} unconfirmed)") };
        rows.push([(*name).to_owned(), about.title.clone(), count, tested.to_owned()]);
        data.push(json!({"name": name, "rules": rules, "unconfirmed": unconfirmed, "about": about}));
    }
    let widths = [0, 1, 2, 3].map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    rows.insert(1, widths.map(|width| "-".repeat(width)));
    let mut text = String::new();
    for row in rows {
        row.iter().zip(widths).try_for_each(|(cell, width)| write!(text, "| {cell:width$} "))?;
        text.push_str("|\n");
    }
    common.print(&json!(data), &text)
}
