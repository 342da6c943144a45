//! A tool's result. Clients show a model the text or the structured content, so each holds everything.

use std::collections::HashSet;

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Map, Value, json};

use crate::walker::Verdict;

pub(super) struct Answer {
    statement: String,
    members: Map<String, Value>,
    /// What follows the statement in the text.
    data: String,
    pub(super) is_error: bool,
}

impl Answer {
    pub(super) fn new(statement: String) -> Self {
        Self { statement, members: Map::new(), data: String::new(), is_error: false }
    }

    pub(super) fn failure(cause: &str) -> Self {
        Self { is_error: true, ..Self::new(format!("Nothing was read: {cause}")) }.with("complete", false)
    }

    pub(super) fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.members.insert(name.to_owned(), value.into());
        self
    }

    pub(super) fn verdict(self, verdict: &Verdict) -> Self {
        self.with("complete", verdict.is_complete())
            .with("completion", &*verdict.completion)
            .with("reason", &*verdict.reason)
            .with("traversal", &*verdict.traversal)
    }

    pub(super) fn data(self, name: &str, value: impl Into<Value>, text: String) -> Self {
        Self { data: text, ..self.with(name, value) }
    }

    pub(super) fn records(self, lines: &[String]) -> Self {
        self.data("records", lines.iter().map(|line| exact(line)).collect::<Vec<_>>(), lines.join("\n"))
    }
}

impl From<Answer> for CallToolResult {
    fn from(Answer { statement, members, data, is_error }: Answer) -> Self {
        let text = if data.is_empty() { statement.clone() } else { format!("{statement}\n\n{data}") };
        let mut result = Self::success(vec![ContentBlock::text(text)]);
        let members = [("statement".to_owned(), json!(statement))].into_iter().chain(members);
        (result.structured_content, result.is_error) = (Some(members.collect()), Some(is_error));
        result
    }
}

/// A record as JSON or, if parsing would round one of its numbers, as the string that spells it.
fn exact(line: &str) -> Value {
    fn long(text: &str) -> HashSet<&str> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').filter(|digits| digits.len() > 16).collect()
    }

    let given = long(line);
    let parsed = serde_json::from_str::<Value>(line)
        .ok()
        .filter(|value| given.is_empty() || given.is_subset(&long(&value.to_string())));
    parsed.unwrap_or_else(|| line.into())
}
