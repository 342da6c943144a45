//! `pagewarden init`.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::path::Path;

use serde_json::json;

use super::{Common, Outcome};
use crate::policy::{Policy, Text};
use crate::{credential, files};

const STARTER: &str = include_str!("starter.toml");
const TOKEN_FILE: &str = "agent.token";

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The API's base URL
    #[arg(long, default_value = "https://api.example.com")]
    url: String,
    /// The name under which the proxy mounts it
    #[arg(long, default_value = "api")]
    name: String,
    /// The environment variable that holds the API's bearer token
    #[arg(long, value_name = "VARIABLE")]
    secret_env: Option<String>,
    /// The path of a paginated list, for the first rule
    #[arg(long, value_name = "PATH", default_value = "/v1/items")]
    list: String,
}

pub(super) fn run(common: &Common, arguments: &Arguments) -> Outcome {
    let Arguments { url, name, secret_env, list } = arguments;
    let quoted = |text: &str| toml::Value::from(text).to_string();
    let key = if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        name.clone()
    } else {
        quoted(name)
    };
    let content = STARTER
        .replace("NAME", &key)
        .replace("\"URL\"", &quoted(url))
        .replace("\"ROUTE\"", &quoted(&format!("GET {list}")))
        .replace("# credential", if secret_env.is_some() { "credential" } else { "# credential" })
        .replace("\"API_TOKEN\"", &quoted(secret_env.as_deref().unwrap_or("API_TOKEN")));
    let policy = Policy::compile(Text { path: common.policy.clone(), content })?;

    let (path, token_path) = (common.policy.display(), policy.text.resolve(Path::new(TOKEN_FILE)));
    if !create(OpenOptions::new(), &common.policy, &policy.text.content)? {
        return Err(format!("{path} exists and was left as it is; name another file with `--policy`").into());
    }
    // A token that is already there may be in use.
    create(files::private(), &token_path, &format!("{}\n", credential::new_token()))?;

    let (token_path, base_url) = (token_path.display(), format!("{}/{name}", policy.listen[0].origin()));
    let flag = if common.policy == Path::new("pagewarden.toml") { String::new() } else { format!(" --policy {path}") };
    let text = format!(
        "Wrote {path}. The agent's token is in {token_path}.\n\n\
         Next, make the list rule match your API, and then:\n\n  \
         pagewarden serve{flag}\n  \
         curl -i -H \"Authorization: Bearer $(cat {token_path})\" {base_url}{list}"
    );
    common
        .print(&json!({"policy": path.to_string(), "token_file": token_path.to_string(), "base_url": base_url}), &text)
}

/// Returns `false` if the file exists.
fn create(mut options: OpenOptions, path: &Path, content: &str) -> Result<bool, String> {
    match options.write(true).create_new(true).open(path).and_then(|mut file| file.write_all(content.as_bytes())) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(format!("cannot write {}: {error}", path.display())),
    }
}
