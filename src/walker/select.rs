//! Choosing among records, and among their fields. Numbers stay exactly as the API wrote them.

use std::borrow::Cow;
use std::str::FromStr;

use crate::paging::Pointer;
use crate::paging::json::{Document, Node};

/// A field, named as `state`, `user.login` or `/user/login`.
fn field(name: &str) -> Result<Pointer, String> {
    let pointer = if name.starts_with('/') { name.parse() } else { format!("/{}", name.replace('.', "/")).parse() };
    pointer.map_err(|mistake: String| mistake.replace('\n', "; "))
}

/// The fields to keep, separated by commas. By default all are kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct Fields(Vec<(String, Pointer)>);

impl FromStr for Fields {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let fields =
            text.split(',').map(str::trim).map(|name| Ok((serde_json::Value::from(name).to_string(), field(name)?)));
        fields.collect::<Result<_, _>>().map(Self)
    }
}

impl Fields {
    /// An object of those fields, under the names that they were asked by. One that is missing is null, and one
    /// that is in the elements of an array is an array.
    pub(crate) fn of<'r>(&self, record: &'r [u8]) -> Cow<'r, [u8]> {
        if self.0.is_empty() {
            return record.into();
        }
        let document = Document::parse(record);
        let members = self.0.iter().map(|(name, pointer)| {
            let value = document.as_ref().and_then(|document| value_at(record, document.root(), pointer));
            [name.as_bytes(), b":", value.as_deref().unwrap_or(b"null")].concat()
        });
        [b"{", &members.collect::<Vec<_>>().join(&b',')[..], b"}"].concat().into()
    }
}

/// The text of the value at `pointer`, or of an array of those in the elements on the way.
fn value_at<'r>(record: &'r [u8], root: Node<'_>, pointer: &Pointer) -> Option<Cow<'r, [u8]>> {
    if let Some(value) = pointer.first(root) {
        return Some(record[value.span()].into());
    }
    let values: Vec<_> = pointer.across(root).iter().map(|value| &record[value.span()]).collect();
    (!values.is_empty()).then(|| [b"[", &values.join(&b',')[..], b"]"].concat().into())
}

/// `FIELD=VALUE`, compared as text. In an array, any element may match.
#[derive(Clone, Debug)]
pub(crate) struct Match {
    /// For the report of a walk that finds one.
    pub(crate) finding: String,
    field: Pointer,
    value: String,
}

impl FromStr for Match {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("write it like `state=open` or `user.login=ada`")?;
        Self::new(name, value)
    }
}

impl Match {
    pub(crate) fn new(name: &str, value: &str) -> Result<Self, String> {
        Ok(Self { finding: format!("a record has {name}={value}"), field: field(name)?, value: value.to_owned() })
    }

    /// Whether the record has the field at all. A misspelt name must not pass for a search that found nothing.
    pub(super) fn applies_to(&self, record: &[u8]) -> bool {
        Document::parse(record).is_some_and(|document| !self.field.across(document.root()).is_empty())
    }

    pub(super) fn fits(&self, record: &[u8]) -> bool {
        Document::parse(record).is_some_and(|document| {
            let mut values =
                self.field.across(document.root()).into_iter().flat_map(|found| found.elements().chain([found]));
            values.any(|value| *value.text() == *self.value.as_bytes())
        })
    }
}
