//! The command line: arguments and output for each command.

mod audit;
mod check;
mod console;
mod control;
mod describe;
mod env;
mod explain;
mod import;
mod init;
mod lease;
mod list;
mod operator;
mod profiles;
mod run;
mod runtime;
mod secret;
mod serve;
mod suggest;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor;
use clap::{Parser, Subcommand};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::{Targets, filter_fn};
use tracing_subscriber::prelude::*;

use crate::policy::Mistake;
use crate::proxy::StartError;

/// The exit status for a list that was not seen to its end.
const INCOMPLETE: u8 = 3;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Keeps an agent's paginated API calls within a budget, and tells it what it did not see.
#[derive(Parser)]
#[command(version, after_help = "Start with `pagewarden demo`.")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
struct Common {
    /// The policy file
    #[arg(long, global = true, value_name = "FILE", default_value = "pagewarden.toml", display_order = 100)]
    policy: PathBuf,
    /// Print data as JSON
    #[arg(long, global = true, display_order = 101)]
    json: bool,
    /// The admin listener of a proxy elsewhere; its token goes in PAGEWARDEN_ADMIN_TOKEN
    #[arg(long, global = true, value_name = "URL", display_order = 102)]
    admin: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch the proxy deal with a built-in, misbehaving API
    Demo {
        /// Keep running afterwards, with a link to the console and curl lines to try
        #[arg(long, visible_alias = "keep-running")]
        serve: bool,
    },
    /// Write a starter policy, and a token for its agent
    Init(init::Arguments),
    /// Check a policy and the secrets that it names
    Check(check::Arguments),
    /// Show the rule, fingerprint and budget for a request, without sending it
    Explain(explain::Arguments),
    /// List the shipped profiles, or print one
    Profiles(profiles::Arguments),
    /// Print list rules for the lists that the proxy has had to guess at
    Suggest,
    /// Draft list rules from a description of an API
    #[command(subcommand)]
    Import(import::Command),
    /// Run the proxy until SIGTERM or SIGINT
    Serve {
        /// Serve only the commands of `run`, on a free port, until the last has ended
        #[arg(long, hide = true)]
        while_needed: bool,
    },
    /// Run a command with a token in place of the secrets, and report what it saw
    Run(run::Arguments),
    /// Walk a list: records to standard output as JSON Lines, the report to standard error
    List(list::Arguments),
    /// Offer `list`, `find`, `fetch` and `report` to an MCP client, on standard input and output
    Mcp {
        /// Whose contract to work under [default: the run in PAGEWARDEN_TOKEN, else the only agent's]
        #[arg(long)]
        agent: Option<String>,
    },
    #[command(flatten)]
    Control(control::Command),
    /// Print a link that signs in to the console, once
    Console(console::Arguments),
    /// Verify and search the journal, and rebuild reports from it
    Audit(audit::Arguments),
    /// Keep secrets in the encrypted vault
    #[command(subcommand)]
    Secret(secret::Command),
    /// Print the variables that send a client through the proxy, for `eval`
    Env,
    /// Print the certificate of the local CA, which clients of HTTPS_PROXY must trust
    Ca,
    /// Print the JSON Schema of a policy, for an editor
    Schema {
        /// Describe a profile's file instead
        #[arg(long)]
        profile: bool,
    },
    /// Print the script that completes these commands in a shell
    Completions { shell: clap_complete::Shell },
    /// Write a manual page for each command
    Manual {
        /// Where to put them, such as ~/.local/share/man/man1
        folder: PathBuf,
    },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Arguments { command, common } = Arguments::parse();
    start_log(if matches!(command, Command::Serve { .. }) { LevelFilter::INFO } else { LevelFilter::ERROR });
    let mut status = ExitCode::SUCCESS;
    let outcome = match command {
        _ if common.admin.is_some() && !matches!(command, Command::Control(_) | Command::Console(_)) => {
            Err("only the operator's commands, such as `runs` and `approve`, take --admin; leave it out".into())
        }
        Command::Demo { serve } => crate::demo::folder().map_err(Into::into).and_then(|folder| {
            runtime::block_on(crate::demo::run(folder.path(), common.json, serve.then_some(runtime::stop_signal)))
        }),
        Command::Init(arguments) => init::run(&common, &arguments),
        Command::Check(arguments) => check::run(&common, &arguments),
        Command::Explain(arguments) => explain::run(&common, &arguments),
        Command::Profiles(arguments) => profiles::run(&common, &arguments),
        Command::Suggest => suggest::run(&common),
        Command::Import(command) => import::run(&common, &command),
        Command::Serve { while_needed } => serve::run(&common, while_needed),
        Command::Run(arguments) => runtime::block_on(run::run(&common, arguments)).map(|code| status = code),
        Command::List(arguments) => runtime::block_on(list::run(&common, arguments)).map(|code| status = code),
        Command::Mcp { agent } => runtime::block_on(lease::as_agent(&common.policy, agent, crate::mcp::serve)),
        Command::Control(command) => runtime::block_on(control::run(&common, command)),
        Command::Console(arguments) => runtime::block_on(console::run(&common, &arguments)),
        Command::Audit(arguments) => audit::run(&common, arguments).map(|code| status = code),
        Command::Secret(command) => secret::run(&common, &command),
        Command::Env => env::print_variables(&common),
        Command::Ca => env::print_ca(&common),
        Command::Schema { profile } => describe::schema(profile),
        Command::Completions { shell } => describe::completions(shell),
        Command::Manual { folder } => describe::manual(&folder),
    };
    let Err(error) = outcome else { return status };
    let red = AnsiColor::BrightRed.on_default().bold();
    let _ = match (error.downcast_ref::<io::Error>(), error.downcast_ref::<StartError>()) {
        (Some(error), _) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        (_, Some(StartError::Policy(_))) => writeln!(anstream::stderr(), "{error}"),
        _ if error.is::<Mistake>() => writeln!(anstream::stderr(), "{error}"),
        _ => writeln!(anstream::stderr(), "{red}error{red:#}: {error}"),
    };
    ExitCode::FAILURE
}

/// `RUST_LOG` sets the level. Libraries are never heard: at their lower levels they print headers and URLs.
fn start_log(default: LevelFilter) {
    let wanted =
        std::env::var("RUST_LOG").ok().filter(|wanted| !wanted.is_empty()).and_then(|wanted| wanted.parse().ok());
    let colour = anstream::AutoStream::choice(&io::stderr()) != anstream::ColorChoice::Never;
    tracing_subscriber::registry()
        .with(wanted.unwrap_or_else(|| Targets::new().with_default(default)))
        .with(filter_fn(|event| event.target().starts_with("pagewarden")))
        .with(
            tracing_subscriber::fmt::layer()
                .with_writer(io::stderr)
                .with_ansi(colour)
                .with_target(false)
                .log_internal_errors(false),
        )
        .init();
}

/// Reads `Name: value`.
fn header(line: &str) -> Result<(String, String), &'static str> {
    let parts = line.split_once(':').map(|(name, value)| (name.trim().to_ascii_lowercase(), value.trim().to_owned()));
    let is_valid = |(name, value): &(String, String)| {
        name.parse::<http::HeaderName>().is_ok() && value.parse::<http::HeaderValue>().is_ok()
    };
    parts.filter(is_valid).ok_or("write a header like `-H 'Name: value'`")
}

impl Common {
    /// Prints `data` if JSON was asked for, and `text` if not.
    fn print(&self, data: &serde_json::Value, text: &str) -> Outcome {
        let mut out = anstream::stdout();
        let text = if self.json { &format!("{data:#}") } else { text };
        Ok(text.lines().try_for_each(|line| writeln!(out, "{line}"))?)
    }
}
