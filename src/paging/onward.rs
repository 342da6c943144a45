//! A page as the walker takes it: the request for the next page, and then one record on each line.
//!
//! The walker so needs no rule of its own, and works with any proxy that it has a token for.

use std::collections::BTreeMap;
use std::mem::discriminant;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::json::{Document, Kind};
use super::page::Reader;
use super::response::Response;
use super::rule::{End, Numbering};
use super::scope::letters;
use super::selector::{InRequest, Value};
use super::{Format, Parameter, Position, Route};

/// A request. Its target follows the upstream's base URL.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(crate) struct Step {
    pub(crate) method: String,
    pub(crate) target: String,
    /// Beside those of the request before.
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: String,
}

/// The first line.
#[derive(Debug, Default, Deserialize, Serialize)]
pub(crate) struct Heading {
    /// `None` also where the way on cannot be written down, as in the text of a GraphQL query.
    pub(crate) next: Option<Step>,
    /// Of the records that have one, if they were asked for.
    pub(crate) ids: Vec<String>,
}

impl Reader<'_> {
    pub(super) fn lines(&self, response: &Response<'_>, with_ids: bool) -> Vec<u8> {
        let (mut ids, mut records) =
            (Vec::new(), Vec::with_capacity(response.body.map_or(0, |body| body.span().len())));
        let _ = self.records(response.body, |record| {
            match self.rule.format {
                Format::Xml => record.write_grouped_line(&mut records),
                Format::Json | Format::JsonRpc => record.write_line(&mut records),
            }
            if with_ids {
                let parts = self.rule.id.iter().filter_map(|pointer| Some(text(&Value::json(pointer.first(record))?)));
                let parts: Vec<_> = parts.take(if self.rule.id.is_whole(true) { usize::MAX } else { 1 }).collect();
                ids.extend((!parts.is_empty()).then(|| parts.join(" ")));
            }
        });
        let heading = json!(Heading { next: self.next_step(response), ids }).to_string();
        [heading.as_bytes(), b"\n", &records].concat()
    }

    fn next_step(&self, response: &Response<'_>) -> Option<Step> {
        let (rule, request) = (self.rule, self.request);
        if let Some(url) = response.first_filled(&rule.next_url).ok()? {
            return Some(Step { method: "GET".into(), target: self.target_of(&text(&url))?, ..Step::default() });
        }
        let body = String::from_utf8(request.body.to_vec()).ok()?;
        let mut step =
            Step { method: request.method.to_string(), target: request.target.to_owned(), body, ..Step::default() };
        let cursor = response.first_filled(&rule.next).ok()?;
        let is_variable = |at: &InRequest| at.name().is_some() && request.json.is_some();
        match (cursor, rule.numbering()) {
            _ if rule.connection.is_some() && !rule.cursor.iter().all(is_variable) => return None,
            (cursor, _) if rule.guessed => self.continue_guess(&mut step, cursor, response)?,
            (Some(_), _) if rule.cursor.is_whole(false) => {
                for (at, from) in rule.cursor.iter().zip(&*rule.next) {
                    step.set(
                        at,
                        response
                            .look(from)
                            .ok()?
                            .map_or(Some(json!("").to_string()), |part| self.value(&part, response))?,
                    )?;
                }
            }
            (Some(cursor), _) if !rule.cursor.is_empty() => {
                step = self.on_continuing_route().unwrap_or(step);
                // Alternatives of one kind go with those of `next`, in order.
                let source =
                    rule.next.iter().position(|at| matches!(response.look(at), Ok(Some(own)) if !own.is_blank()));
                let usual = step.choose(&rule.cursor)?;
                let paired = rule.cursor.get(source?).filter(|at| discriminant(*at) == discriminant(usual));
                step.set(paired.unwrap_or(usual), self.value(&cursor, response)?)?;
            }
            (named, Some(numbering)) => {
                let here = if let Position::Number(number) = self.ask.position { number } else { 0 };
                let (places, stride) =
                    if numbering == Numbering::Pages { (&rule.page, 1) } else { (&rule.offset, response.count) };
                let number = named
                    .and_then(|number| number.count())
                    .unwrap_or(rule.first(numbering).saturating_add(here).saturating_add(stride));
                step.set(step.choose(places)?, number.to_string())?;
            }
            (_, None) => return None,
        }
        Some(step)
    }

    /// A request that lacks only the cursor, where that goes to a route of its own and leaves the filters behind.
    fn on_continuing_route(&self) -> Option<Step> {
        let (rule, request) = (self.rule, self.request);
        let place =
            |routes: &[Route]| routes.iter().position(|route| route.matches(request.method, &request.path).is_some());
        let paired = place(&rule.continues).or(place(&rule.route).filter(|_| rule.route.len() == rule.continues.len()));
        let route = paired.map(|place| &rule.continues[place]).filter(|route| route.placeholders().next().is_none());
        let route =
            route.or(rule.continues.first()).filter(|route| rule.route.iter().all(|own| own.path() != route.path()))?;
        // What the rule ignores is no filter, and may have to be said again, such as how long to keep the cursor.
        let is_ignored = |field: &Parameter<'_>| {
            rule.ignore.iter().any(|at| matches!(at, InRequest::Query(name) if *name.as_bytes() == *field.name))
        };
        let kept = Parameter::remove(request.target, |field| !is_ignored(field));
        let target = [route.path(), kept.find('?').map_or("", |mark| &kept[mark..])].concat();
        Some(Step { method: route.method().unwrap_or(request.method).to_string(), target, ..Step::default() })
    }

    /// A guess knows where the position goes only once a request has shown it, so until then it is named by custom.
    fn continue_guess(&self, step: &mut Step, cursor: Option<Value<'_>>, response: &Response<'_>) -> Option<()> {
        let seen = self.rule.cursor.first().or(self.rule.ignore.first());
        let Some(cursor) = cursor else {
            let at = seen.cloned().unwrap_or(InRequest::Query("page".into()));
            let by_page = letters(at.name()?.as_bytes()).starts_with("page");
            let here = self
                .request
                .look(&at, (response.captures)())
                .ok()?
                .map_or(Some(u64::from(by_page)), |number| number.count())?;
            return (!matches!(self.rule.end, End::NoNext))
                .then(|| step.set(&at, here.saturating_add(if by_page { 1 } else { response.count }).to_string()))?;
        };
        let source = self.rule.next.first()?.to_string();
        let name = source.rsplit(['/', ':']).next()?;
        let name = name
            .strip_prefix("next")
            .map(|rest| rest.trim_start_matches(['_', '-']))
            .filter(|rest| !rest.is_empty())
            .unwrap_or(name);
        let name = name.get(..1)?.to_lowercase() + name.get(1..)?;
        let customary =
            if step.body.is_empty() { InRequest::Query(name) } else { InRequest::Body(super::Pointer::new(&[name])) };
        step.set(seen.unwrap_or(&customary), self.value(&cursor, response)?)
    }

    /// As JSON, with its numbers as they were spelled. `None` if it is not UTF-8: repaired, it would be another
    /// cursor, which may lie further on.
    fn value(&self, value: &Value<'_>, response: &Response<'_>) -> Option<String> {
        let quoted = |bytes: &[u8]| Some(json!(str::from_utf8(bytes).ok()?).to_string());
        match value {
            _ if self.is_escaped(response) == Ok(true) => quoted(&Parameter::decode(&value.text())),
            Value::Json(node) => String::from_utf8(node.canonical(&[])).ok(),
            Value::Text(text) => quoted(text),
        }
    }
}

impl Step {
    /// The first of several places that suits this request.
    fn choose<'a>(&self, places: &'a [InRequest]) -> Option<&'a InRequest> {
        let suits = |at: &&InRequest| match at {
            InRequest::Path(name) => self.target.contains(&format!("{{{name}}}")),
            InRequest::Body(_) => {
                self.method != "GET" && (self.body.is_empty() || self.body.trim_start().starts_with('{'))
            }
            InRequest::Form(_) => self.method != "GET" && !self.body.trim_start().starts_with('{'),
            InRequest::Query(_) | InRequest::Header(_) => self.body.is_empty(),
        };
        places.iter().find(suits).or(places.first())
    }

    fn set(&mut self, at: &InRequest, json: String) -> Option<()> {
        let text = serde_json::from_str(&json).unwrap_or_else(|_| json.clone());
        let escaped = |text: &str| percent_encode(text.as_bytes(), NON_ALPHANUMERIC).to_string();
        let with_field = |fields: &str, name: &str| {
            let kept = Parameter::remove_fields(fields.as_bytes(), |field| *field.name == *name.as_bytes());
            let kept = kept.map_or_else(|| fields.to_owned(), |kept| String::from_utf8_lossy(&kept).into_owned());
            let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
            format!("{kept}{}{name}={}", if kept.is_empty() { "" } else { "&" }, escaped(&text))
        };
        match at {
            InRequest::Header(name) => drop(self.headers.insert(name.to_string(), text)),
            InRequest::Path(name) => self.target = self.target.replace(&format!("{{{name}}}"), &escaped(&text)),
            InRequest::Form(name) => self.body = with_field(&self.body, name),
            InRequest::Query(name) => {
                let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
                self.target = format!("{path}?{}", with_field(query, name));
            }
            InRequest::Body(pointer) => self.body = with_member(&self.body, pointer.steps(), json)?,
        }
        Some(())
    }
}

/// `object` with `value` at the end of `steps`. All else stays as it was spelled, since a number's spelling is part of
/// the query. `None` if something on the way is no object.
fn with_member(object: &str, steps: &[String], value: String) -> Option<String> {
    let Some((step, rest)) = steps.split_first() else { return Some(value) };
    let object = if matches!(object, "" | "null") { "{}" } else { object };
    let document = Document::parse(object.as_bytes())?;
    let root = Some(document.root()).filter(|root| root.kind() == Kind::Object)?;
    let (span, name) = match root.member(step) {
        Some(old) => (old.span(), String::new()),
        None => {
            let (end, comma) = (root.span().end - 1, if root.members().next().is_some() { "," } else { "" });
            (end..end, format!("{comma}{}:", json!(step)))
        }
    };
    let value = with_member(&object[span.clone()], rest, value)?;
    Some([&object[..span.start], &name, &value, &object[span.end..]].concat())
}

fn text(value: &Value<'_>) -> String {
    String::from_utf8_lossy(&value.text()).into_owned()
}
