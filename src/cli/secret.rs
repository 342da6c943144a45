//! `pagewarden secret`.

use std::io::{self, IsTerminal};

use secrecy::zeroize::Zeroizing;
use serde_json::json;

use super::{Common, Outcome};
use crate::credential::Vault;
use crate::policy::Policy;
use crate::text::Visible;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Store a secret, read from a prompt or standard input
    Set {
        name: String,
        /// Caught here so that the refusal does not print it.
        #[arg(hide = true, allow_hyphen_values = true)]
        value: Vec<String>,
    },
    /// Show the names of the stored secrets
    List,
    /// Remove a secret
    Rm { name: String },
}

pub(super) fn run(common: &Common, command: &Command) -> Outcome {
    let vault = Vault::of(&Policy::load(&common.policy)?);
    let path = vault.path.display();
    match command {
        Command::Set { name, value } if !value.is_empty() || name.contains('=') => {
            Err("a value is never taken from an argument, where other processes can see it; type it at the prompt, or pipe it in".into())
        }
        Command::Set { name, .. } => {
            if io::stdin().is_terminal() {
                vault.set(name, Zeroizing::new(rpassword::prompt_password(format!("Value of {}: ", Visible(name)))?).as_bytes())?;
            } else {
                vault.set(name, io::stdin())?;
            }
            let source = format!("{{ vault = {} }}", toml::Value::from(name.as_str()));
            common.print(&json!({"stored": name}), &format!("Stored in {path}. A policy names it as {source}.\nThe vault opens only with {}.", vault.key))
        }
        Command::List => {
            let names = vault.names()?;
            common.print(&json!(names), &names.iter().map(|name| format!("{}\n", Visible(name))).collect::<String>())
        }
        Command::Rm { name } => {
            vault.remove(name)?;
            common.print(&json!({"removed": name}), &format!("Removed from {path}."))
        }
    }
}
