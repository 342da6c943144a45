//! A GraphQL request as the fields that it selects, with fragments, variables and directives resolved.

use apollo_parser::cst::{self, CstNode};
use foldhash::HashMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

use super::parsed::{MAX_DEPTH, parsed};
use crate::paging::scope::letters;
use crate::paging::selector::InRequest;
use crate::paging::{Malformed, Request};

/// Fragments and variables can multiply a short text. This bounds the fields and bytes that they make.
pub(super) const MAX_WORK: usize = 4 << 20;
const FIELD_WORK: usize = 64;
/// Names, in lower case and without punctuation, under which a URL may say what to run.
const IN_URL: [&str; 9] =
    ["query", "variables", "operationname", "extensions", "id", "docid", "documentid", "queryid", "hash"];

/// By their keys, in the order of the query.
pub(super) type Fields = indexmap::IndexMap<String, Field, foldhash::fast::RandomState>;

#[derive(Debug, Default)]
pub(super) struct Field {
    /// Its name in the response.
    pub(super) key: String,
    pub(super) name: String,
    /// Without those that are null.
    pub(super) arguments: Map<String, Value>,
    /// For each argument that is a variable, its name and the variable's.
    pub(super) variables: Vec<(String, String)>,
    pub(super) children: Fields,
    /// Selected under one key with different arguments, so the answer could be to either.
    pub(super) is_ambiguous: bool,
}

impl Field {
    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.values().find(|child| child.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Envelope {
    query: String,
    variables: Option<Box<RawValue>>,
    operation_name: Option<String>,
    extensions: Option<HashMap<String, IgnoredAny>>,
}

/// The operation's own fields; `None` if the request is not surely a query.
pub(super) fn read(request: &Request<'_>) -> Result<Option<Fields>, Malformed> {
    let Some(envelope) = envelope(request) else { return Ok(None) };
    let Some(tree) = parsed(&envelope.query)? else { return Ok(None) };
    let (mut operations, mut expander) = (Vec::new(), Expander::default());
    for definition in tree.document().definitions() {
        match definition {
            cst::Definition::OperationDefinition(operation)
                if operation.operation_type().is_none_or(|kind| kind.query_token().is_some()) =>
            {
                operations.push(operation)
            }
            cst::Definition::FragmentDefinition(fragment) => {
                drop(expander.fragments.insert(text(fragment.fragment_name().and_then(|name| name.name())), fragment))
            }
            _ => return Ok(None),
        }
    }
    operations.retain(|operation| {
        envelope.operation_name.as_ref().is_none_or(|wanted| wanted.is_empty() || text(operation.name()) == *wanted)
    });
    let [operation] = &operations[..] else { return Ok(None) };

    expander.variables = envelope.variables.map_or(Ok(HashMap::default()), |json| named_values(json.get()))?;
    for definition in operation.variable_definitions().iter().flat_map(cst::VariableDefinitions::variable_definitions) {
        let default = expander.value(definition.default_value().and_then(|default| default.value()))?;
        expander.defaults.entry(text(definition.variable().and_then(|variable| variable.name()))).or_insert(default);
    }
    let mut fields = Fields::default();
    expander.select(operation.selection_set(), &mut fields, &mut Vec::new(), 0)?;
    Ok(Some(fields))
}

/// Servers differ on whether the URL or the body counts, so a request may use only one.
fn envelope(request: &Request<'_>) -> Option<Envelope> {
    let captures = Vec::new();
    let field = |name: &str| {
        request
            .look(&InRequest::Query(name.into()), &captures)
            .map(|value| value.map(|value| String::from_utf8_lossy(&value.text()).into_owned()))
    };
    let in_url = || request.query.iter().filter(|field| IN_URL.contains(&&*letters(&field.name)));
    let is_plain = in_url().all(|field| [&b"query"[..], b"variables", b"operationName"].contains(&&*field.name));
    let envelope = match (in_url().next().is_some(), request.body, &request.json) {
        (true, [], _) if is_plain => Envelope {
            query: field("query").ok()??,
            variables: field("variables").ok()?.map(|text| to_raw_value(&text)).transpose().ok()?,
            operation_name: field("operationName").ok()?,
            extensions: None,
        },
        (false, _, Some(_)) if !request.form.iter().any(|field| field.name.eq_ignore_ascii_case(b"query")) => {
            serde_json::from_slice(request.body).ok()?
        }
        (false, body, None) if request.form.is_empty() => {
            Envelope { query: str::from_utf8(body).ok()?.to_owned(), ..Envelope::default() }
        }
        _ => return None,
    };
    // The server may run the stored document in place of the one beside it.
    envelope.extensions.as_ref().is_none_or(|extensions| !extensions.contains_key("persistedQuery")).then_some(envelope)
}

/// The members of an object, which may also come as JSON in a string.
fn named_values(json: &str) -> Result<HashMap<String, Box<RawValue>>, Malformed> {
    let object = match json.as_bytes() {
        [b'{', ..] => serde_json::from_str(json),
        [b'"', _, _, ..] => serde_json::from_str(json).and_then(|text: String| serde_json::from_str(&text)),
        _ => return Ok(HashMap::default()),
    };
    object.map_err(|_| Malformed::Body)
}

fn text(name: Option<cst::Name>) -> String {
    name.and_then(|name| name.ident_token()).map(|token| token.text().to_owned()).unwrap_or_default()
}

fn variables(arguments: Option<cst::Arguments>) -> Vec<(String, String)> {
    let named = |argument: cst::Argument| match argument.value()? {
        cst::Value::Variable(variable) => Some((text(argument.name()), text(variable.name()))),
        _ => None,
    };
    arguments.iter().flat_map(cst::Arguments::arguments).filter_map(named).collect()
}

#[derive(Default)]
struct Expander {
    fragments: HashMap<String, cst::FragmentDefinition>,
    /// Still as text, since a value takes many times that room.
    variables: HashMap<String, Box<RawValue>>,
    defaults: Map<String, Value>,
    work: usize,
}

impl Expander {
    fn spend(&mut self, work: usize) -> Result<(), Malformed> {
        self.work += work;
        if self.work > MAX_WORK { Err(Malformed::Graphql("expands to too many fields")) } else { Ok(()) }
    }

    /// Merges a selection into `fields`. `within` names the fragments that are being expanded.
    fn select(
        &mut self,
        set: Option<cst::SelectionSet>,
        fields: &mut Fields,
        within: &mut Vec<String>,
        depth: usize,
    ) -> Result<(), Malformed> {
        if depth > MAX_DEPTH {
            return Err(Malformed::Graphql("is too long or too deeply nested"));
        }
        for selection in set.iter().flat_map(cst::SelectionSet::selections) {
            self.spend(FIELD_WORK)?;
            match selection {
                cst::Selection::Field(field) if self.is_included(field.directives())? => {
                    let name = text(field.name());
                    let key = field.alias().map_or_else(|| name.clone(), |alias| text(alias.name()));
                    let arguments = self.arguments(field.arguments())?;
                    let known = fields.entry(key.clone()).or_insert_with(|| Field {
                        key,
                        name: name.clone(),
                        arguments: arguments.clone(),
                        variables: variables(field.arguments()),
                        ..Field::default()
                    });
                    known.is_ambiguous |= known.name != name || known.arguments != arguments;
                    self.select(field.selection_set(), &mut known.children, within, depth + 1)?;
                }
                cst::Selection::InlineFragment(inline) if self.is_included(inline.directives())? => {
                    self.select(inline.selection_set(), fields, within, depth + 1)?
                }
                cst::Selection::FragmentSpread(spread) if self.is_included(spread.directives())? => {
                    let name = text(spread.fragment_name().and_then(|name| name.name()));
                    if within.contains(&name) {
                        return Err(Malformed::Graphql("has a fragment that includes itself"));
                    }
                    let fragment = self.fragments.get(&name).cloned();
                    // Its commas and comments are stepped over each time, too.
                    self.spend(fragment.as_ref().map_or(0, |fragment| fragment.syntax().text_range().len().into()))?;
                    let set = fragment.and_then(|fragment| fragment.selection_set());
                    within.push(name);
                    self.select(set, fields, within, depth + 1)?;
                    within.pop();
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn is_included(&mut self, directives: Option<cst::Directives>) -> Result<bool, Malformed> {
        for directive in directives.iter().flat_map(cst::Directives::directives) {
            self.spend(FIELD_WORK)?;
            let condition = self.arguments(directive.arguments())?.get("if").and_then(Value::as_bool);
            if matches!((&*text(directive.name()), condition), ("skip", Some(true)) | ("include", Some(false))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn arguments(&mut self, arguments: Option<cst::Arguments>) -> Result<Map<String, Value>, Malformed> {
        let arguments = arguments
            .iter()
            .flat_map(cst::Arguments::arguments)
            .map(|argument| Ok((text(argument.name()), self.value(argument.value())?)));
        arguments.filter(|argument| !matches!(argument, Ok((_, Value::Null)))).collect()
    }

    /// The same whether it was written inline or passed as a variable.
    fn value(&mut self, value: Option<cst::Value>) -> Result<Value, Malformed> {
        self.spend(FIELD_WORK / 4)?;
        let value = match value {
            None => Value::Null,
            Some(cst::Value::Variable(variable)) => {
                let name = text(variable.name());
                if let Some(json) = self.variables.get(&name).cloned() {
                    return self.parse(json.get());
                }
                self.defaults.get(&name).cloned().unwrap_or_default()
            }
            Some(cst::Value::ListValue(list)) => return list.values().map(|item| self.value(Some(item))).collect(),
            Some(cst::Value::ObjectValue(object)) => {
                return object
                    .object_fields()
                    .map(|field| Ok((text(field.name()), self.value(field.value())?)))
                    .collect();
            }
            // Strings, numbers, booleans and null are spelled as in JSON, and an enum's value is its name.
            Some(literal) => {
                let token = literal.syntax().descendants_with_tokens().find_map(|part| part.into_token());
                let token = token.as_ref().map_or("", |token| token.text());
                serde_json::from_str(token).unwrap_or_else(|_| token.trim_matches('"').into())
            }
        };
        self.spend(value.to_string().len())?;
        Ok(value)
    }

    /// Pays for all values before any is built.
    fn parse(&mut self, json: &str) -> Result<Value, Malformed> {
        // Each value inside another follows one of these bytes.
        let inner =
            if json.starts_with('"') { 0 } else { memchr::memchr3_iter(b',', b'[', b'{', json.as_bytes()).count() };
        self.spend(json.len() + inner * FIELD_WORK)?;
        serde_json::from_str(json).map_err(|_| Malformed::Body)
    }
}
