//! Conditions on a request or a response, in three-valued logic.
//!
//! `is` on a missing value is unknown, also under `not`, and unknown satisfies nothing. An error
//! body that lacks `has_more` therefore never passes for a last page.

use std::fmt;

use serde::Deserialize;

use super::selector::{Ambiguous, Found, Value};

#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(try_from = "Table<S>")]
pub(crate) enum Condition<S> {
    Is(S, Literal),
    Present(S, bool),
    Any(Vec<Self>),
    All(Vec<Self>),
    Not(Box<Self>),
}

impl<S> Condition<S> {
    pub(super) fn holds<'a>(&self, look: &impl Fn(&S) -> Found<'a>) -> Result<bool, Ambiguous> {
        Ok(self.truth(look)? == Some(true))
    }

    fn truth<'a>(&self, look: &impl Fn(&S) -> Found<'a>) -> Result<Option<bool>, Ambiguous> {
        // One part that equals `decisive` settles the whole; failing that, an unknown part leaves it unknown.
        let combine = |parts: &[Self], decisive: bool| {
            let mut whole = Some(!decisive);
            for part in parts {
                match part.truth(look)? {
                    Some(truth) if truth == decisive => return Ok(Some(decisive)),
                    Some(_) => {}
                    None => whole = None,
                }
            }
            Ok(whole)
        };
        Ok(match self {
            Self::Is(at, literal) => look(at)?.and_then(|value| literal.matches(&value)),
            Self::Present(at, wanted) => Some(look(at)?.is_some() == *wanted),
            Self::Any(parts) => combine(parts, true)?,
            Self::All(parts) => combine(parts, false)?,
            Self::Not(inner) => inner.truth(look)?.map(|truth| !truth),
        })
    }

    /// Every selector that the condition reads.
    pub(super) fn selectors(&self) -> Vec<&S> {
        match self {
            Self::Is(at, _) | Self::Present(at, _) => vec![at],
            Self::Any(parts) | Self::All(parts) => parts.iter().flat_map(Self::selectors).collect(),
            Self::Not(inner) => inner.selectors(),
        }
    }
}

impl<S: fmt::Display> fmt::Display for Condition<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let joined = |parts: &[Self], word| parts.iter().map(Self::to_string).collect::<Vec<_>>().join(word);
        match self {
            Self::Is(at, Literal::Flag(flag)) => write!(f, "{at} is {flag}"),
            Self::Is(at, Literal::Text(text)) => write!(f, "{at} is {text}"),
            Self::Present(at, true) => write!(f, "{at} is present"),
            Self::Present(at, false) => write!(f, "{at} is absent"),
            Self::Any(parts) => write!(f, "({})", joined(parts, " or ")),
            Self::All(parts) => write!(f, "({})", joined(parts, " and ")),
            Self::Not(inner) => write!(f, "not ({inner})"),
        }
    }
}

/// The right side of `is`. Values are compared as text, since headers have no other type.
#[derive(Clone, Debug, Hash, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(crate) enum Literal {
    Flag(bool),
    Text(String),
}

impl Literal {
    fn matches(&self, value: &Value<'_>) -> Option<bool> {
        let text = value.text();
        match self {
            Self::Text(wanted) => Some(*text == *wanted.as_bytes()),
            Self::Flag(wanted) if text.eq_ignore_ascii_case(b"true") => Some(*wanted),
            Self::Flag(wanted) if text.eq_ignore_ascii_case(b"false") => Some(!*wanted),
            // `1` or `"yes"` is neither, so `not` cannot turn it into an end.
            Self::Flag(_) => None,
        }
    }
}

impl TryFrom<toml::Value> for Literal {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value {
            toml::Value::Boolean(flag) => Ok(Self::Flag(flag)),
            toml::Value::Integer(number) => Ok(Self::Text(number.to_string())),
            toml::Value::String(text) => Ok(Self::Text(text)),
            _ => Err("`is` takes a string, a whole number, `true` or `false`\nfor several values, use `any = [...]`"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a condition, such as { at = "body:/has_more", is = false }"#)]
struct Table<S> {
    at: Option<S>,
    is: Option<Literal>,
    present: Option<bool>,
    any: Option<Vec<Condition<S>>>,
    all: Option<Vec<Condition<S>>>,
    not: Option<Box<Condition<S>>>,
}

impl<S> TryFrom<Table<S>> for Condition<S> {
    type Error = &'static str;

    fn try_from(Table { at, is, present, any, all, not }: Table<S>) -> Result<Self, Self::Error> {
        match (at, is, present, any, all, not) {
            (Some(at), Some(literal), None, None, None, None) => Ok(Self::Is(at, literal)),
            (Some(at), None, Some(wanted), None, None, None) => Ok(Self::Present(at, wanted)),
            (None, None, None, Some(parts), None, None) if !parts.is_empty() => Ok(Self::Any(parts)),
            (None, None, None, None, Some(parts), None) if !parts.is_empty() => Ok(Self::All(parts)),
            (None, None, None, None, None, Some(inner)) => Ok(Self::Not(inner)),
            _ => Err("this is not a condition\n\
                      write `at` with `is` or `present`, or else one of `any`, `all` and `not` with something in it"),
        }
    }
}
