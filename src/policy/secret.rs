//! Where secrets come from, and how an upstream wants its credential. No value is read here.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de};
use toml::Spanned;

use super::Text;

/// A secret's origin, and the place in the policy that names it.
#[derive(Clone, Debug)]
pub(crate) struct Source {
    pub(crate) origin: Origin,
    pub(crate) span: Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    Env(String),
    File(PathBuf),
}

impl Source {
    pub(super) fn new(origin: Spanned<Origin>, text: &Text) -> Self {
        let span = origin.span();
        match origin.into_inner() {
            Origin::File(path) => Self { origin: Origin::File(text.resolve(&path)), span },
            origin @ Origin::Env(_) => Self { origin, span },
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => write!(f, "the environment variable {name}"),
            Self::File(path) => write!(f, "the file {}", path.display()),
        }
    }
}

impl<'de> Deserialize<'de> for Origin {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const CURE: &str = r#"write `{ env = "NAME" }` or `{ file = "PATH" }`"#;
        struct Table;

        impl<'de> de::Visitor<'de> for Table {
            type Value = Origin;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "a secret's source\n{CURE}")
            }

            fn visit_str<E: de::Error>(self, _: &str) -> Result<Origin, E> {
                Err(E::custom(format!("a secret is never written in the policy\n{CURE}")))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut table: A) -> Result<Origin, A::Error> {
                let not_one = || de::Error::custom(format!("a secret has exactly one source\n{CURE}"));
                let origin = match table.next_key::<String>()?.ok_or_else(not_one)?.as_str() {
                    "env" => Origin::Env(table.next_value()?),
                    "file" => Origin::File(table.next_value()?),
                    other => return Err(de::Error::unknown_field(other, &["env", "file"])),
                };
                table.next_key::<de::IgnoredAny>()?.map_or(Ok(origin), |_| Err(not_one()))
            }
        }

        deserializer.deserialize_any(Table)
    }
}

/// How an upstream is told who calls.
#[derive(Clone, Debug)]
pub(crate) enum Credential {
    Bearer(Source),
}

impl Credential {
    pub(super) fn new(table: CredentialTable, text: &Text) -> Self {
        match table.kind {
            Kind::Bearer => Self::Bearer(Source::new(table.secret, text)),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a table, such as { kind = "bearer", secret = { env = "API_TOKEN" } }"#)]
pub(super) struct CredentialTable {
    kind: Kind,
    secret: Spanned<Origin>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Bearer,
}
