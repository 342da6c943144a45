//! A page as the walker takes it: the request for the next page, and then one record on each line.
//!
//! The walker so needs no rule of its own, and works with any proxy that it has a token for.

use std::collections::BTreeMap;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use super::json::Node;
use super::page::Reader;
use super::response::Response;
use super::rule::{End, Numbering};
use super::scope::letters;
use super::selector::{InRequest, Value};
use super::{Parameter, Position};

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
            record.write_line(&mut records);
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
                        response.look(from).ok()?.map_or(Some(json!("")), |part| self.value(&part, response))?,
                    )?;
                }
            }
            (Some(cursor), _) if !rule.cursor.is_empty() => {
                // Filters that page one set are gone on a route that takes the cursor alone.
                if let Some(route) =
                    rule.continues.first().filter(|route| !rule.route.iter().any(|own| own.path() == route.path()))
                {
                    let method = route
                        .to_string()
                        .split(' ')
                        .next()
                        .filter(|method| *method != "*")
                        .map_or(step.method, str::to_owned);
                    step = Step { method, target: route.path().to_owned(), ..Step::default() };
                }
                step.set(step.choose(&rule.cursor)?, self.value(&cursor, response)?)?;
            }
            (named, Some(numbering)) => {
                let here = if let Position::Number(number) = self.ask.position { number } else { 0 };
                let (places, stride) =
                    if numbering == Numbering::Pages { (&rule.page, 1) } else { (&rule.offset, response.count) };
                let number = named
                    .and_then(|number| number.count())
                    .unwrap_or(rule.first(numbering).saturating_add(here).saturating_add(stride));
                step.set(step.choose(places)?, number.into())?;
            }
            (_, None) => return None,
        }
        Some(step)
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
                .then(|| step.set(&at, here.saturating_add(if by_page { 1 } else { response.count }).into()))?;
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

    /// `None` if it is not UTF-8. Repaired, it would be another cursor, which may lie further on.
    fn value(&self, value: &Value<'_>, response: &Response<'_>) -> Option<Json> {
        let exact = |bytes: &[u8]| str::from_utf8(bytes).ok().map(Json::from);
        let as_json = |node: &Node<'_>| serde_json::from_slice(&node.canonical(&[])).ok();
        match value {
            _ if self.is_escaped(response) == Ok(true) => exact(&Parameter::decode(&value.text())),
            // A number that parsing would round goes on as its digits.
            Value::Json(node) => as_json(node)
                .filter(|json: &Json| !json.is_f64() || json.to_string().as_bytes() == &*value.text())
                .or_else(|| exact(&value.text())),
            Value::Text(text) => exact(text),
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

    fn set(&mut self, at: &InRequest, value: Json) -> Option<()> {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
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
            InRequest::Body(pointer) => {
                let mut body = if self.body.is_empty() { json!({}) } else { serde_json::from_str(&self.body).ok()? };
                *pointer.steps().iter().try_fold(&mut body, |node, step| {
                    (node.is_object() || node.is_null()).then(|| &mut node[step])
                })? = value;
                self.body = body.to_string();
            }
        }
        Some(())
    }
}

fn text(value: &Value<'_>) -> String {
    String::from_utf8_lossy(&value.text()).into_owned()
}
