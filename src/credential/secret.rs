//! One secret, and its current value.

use std::env::VarError;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use arc_swap::ArcSwap;
use http::HeaderValue;
use secrecy::{ExposeSecret, SecretString};

use crate::policy::{Origin, Source};

const LARGEST: u64 = 64 << 10;

pub(super) struct Secret {
    origin: Origin,
    value: ArcSwap<Result<Arc<SecretString>, Missing>>,
    version: AtomicU32,
}

/// A secret cannot be had. The message names its source and never its value.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{origin} {problem}")]
pub(crate) struct Missing {
    origin: Origin,
    problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Problem {
    #[error("is not set")]
    Unset,
    #[error("cannot be read: {0}")]
    Unreadable(String),
    #[error("is empty")]
    Empty,
    #[error("holds a line break or another control character")]
    NotOneLine,
}

impl Missing {
    pub(super) fn cure(&self) -> &'static str {
        match self.problem {
            Problem::Unset => "export it before the proxy starts; `check --no-secrets` checks a policy without it",
            _ => "put the secret there, alone and on one line",
        }
    }
}

impl Secret {
    pub(super) fn read(source: &Source) -> Result<Self, Missing> {
        let value = ArcSwap::from_pointee(Ok(fetch(&source.origin)?));
        Ok(Self { origin: source.origin.clone(), value, version: AtomicU32::new(0) })
    }

    pub(super) fn current(&self) -> Result<Arc<SecretString>, Missing> {
        Result::clone(&self.value.load())
    }

    pub(super) fn version(&self) -> u32 {
        self.version.load(Ordering::Acquire)
    }

    /// The secret after `prefix`, as a header that is never logged or indexed.
    pub(super) fn header(&self, prefix: &str) -> Result<HeaderValue, Missing> {
        let text = [prefix, self.current()?.expose_secret()].concat();
        let mut value = HeaderValue::try_from(text)
            .map_err(|_| Missing { origin: self.origin.clone(), problem: Problem::NotOneLine })?;
        value.set_sensitive(true);
        Ok(value)
    }

    /// Reads a file again by its path, which follows a swapped symlink. Returns whether it changed.
    pub(super) fn refresh(&self) -> bool {
        let Origin::File(_) = self.origin else { return false };
        let fresh = fetch(&self.origin);
        match (self.current(), &fresh) {
            (Ok(old), Ok(new)) if old.expose_secret() == new.expose_secret() => return false,
            (Err(old), Err(new)) if old.problem == new.problem => return false,
            (_, Ok(_)) => tracing::info!("{} has a new value", self.origin),
            (_, Err(missing)) => tracing::error!("{missing}; calls that need it are refused"),
        }
        self.value.store(Arc::new(fresh));
        self.version.fetch_add(1, Ordering::Release);
        true
    }
}

fn fetch(origin: &Origin) -> Result<Arc<SecretString>, Missing> {
    let text = match origin {
        Origin::Env(name) => std::env::var(name).map_err(|error| match error {
            VarError::NotPresent => Problem::Unset,
            VarError::NotUnicode(_) => Problem::Unreadable("it is not UTF-8".into()),
        }),
        Origin::File(path) => {
            crate::files::read_text(path, LARGEST).map_err(|error| Problem::Unreadable(error.to_string()))
        }
    };
    let value = text.map(SecretString::from).and_then(|text| match text.expose_secret().trim() {
        "" => Err(Problem::Empty),
        value if value.contains(char::is_control) => Err(Problem::NotOneLine),
        value => Ok(Arc::new(value.into())),
    });
    value.map_err(|problem| Missing { origin: origin.clone(), problem })
}
