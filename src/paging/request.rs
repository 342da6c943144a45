//! A request as rules see it: decoded, and with its spelling set aside.

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, Method};
use percent_encoding::percent_decode;

use super::json::Document;
use super::route::{Captures, Path};
use super::selector::{Ambiguous, Found, InRequest, Value};

/// Each field takes far more memory than its text.
const MAX_FIELDS: usize = 50_000;

/// Why a request cannot be placed in a list. The text names the cause and the cure.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("The path has a `.` or `..` segment. Send the path that it stands for.")]
    DotSegment,
    #[error("The request has two different values for `{0}`. Send one.")]
    TwoValues(InRequest),
    #[error("The request seems to carry `{0}` in another place or letter case. Send it exactly there.")]
    Misplaced(InRequest),
    #[error(
        "`{0}` must be a whole number, {1} or more. If the API counts from lower, the policy's rule must say so in `first_page` or `first_offset`."
    )]
    NotANumber(InRequest, u64),
    #[error("The cursor is longer than {} KiB. Send the cursor that the API gave.", super::MAX_CURSOR >> 10)]
    LongCursor,
    #[error("The form has more than {MAX_FIELDS} fields. Send fewer.")]
    ManyFields,
    #[error("The GraphQL query {0}. Send a simpler one.")]
    Graphql(&'static str),
    #[error(
        "The body of this list request cannot be read. Send it uncompressed, as the JSON or form that the API takes, and at most {} levels deep.",
        super::json::MAX_DEPTH
    )]
    Body,
}

/// A request, from the path after the upstream's base on.
#[derive(Debug)]
pub(crate) struct Request<'a> {
    pub(crate) method: &'a Method,
    pub(super) target: &'a str,
    pub(super) raw_path: &'a str,
    pub(crate) path: Path<'a>,
    pub(super) query: Vec<Parameter<'a>>,
    pub(super) headers: &'a HeaderMap,
    pub(super) body: &'a [u8],
    /// The body's fields, if it is declared to be a form.
    pub(super) form: Vec<Parameter<'a>>,
    /// The body, if it is JSON. Clients such as `curl -d` send JSON under the type of a form.
    pub(super) json: Option<Document<'a>>,
}

/// One decoded field of a query or a form. A bare flag has no value.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Parameter<'a> {
    pub(crate) name: Cow<'a, [u8]>,
    pub(crate) value: Option<Cow<'a, [u8]>>,
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        method: &'a Method,
        target: &'a str,
        headers: &'a HeaderMap,
        body: &'a [u8],
    ) -> Result<Self, Malformed> {
        let (raw_path, query) = split(target).unwrap_or((target, ""));
        let form = if !body.is_empty() && is_form(headers) { body } else { b"" };
        if form.len() >= MAX_FIELDS && memchr::memchr_iter(b'&', form).count() >= MAX_FIELDS {
            return Err(Malformed::ManyFields);
        }
        Ok(Self {
            method,
            target,
            raw_path,
            path: Path::parse(raw_path).ok_or(Malformed::DotSegment)?,
            query: Parameter::all(query.as_bytes()),
            headers,
            body,
            form: Parameter::all(form),
            json: Document::parse(body),
        })
    }

    /// The methods that the request asks a server to act on in place of its own.
    pub(crate) fn overrides(&self) -> impl Iterator<Item = Cow<'_, [u8]>> {
        let in_headers =
            (self.headers.iter()).filter(|(name, _)| Self::is_override(name)).map(|(_, value)| value.as_bytes().into());
        let in_fields = (self.query.iter().chain(&self.form))
            .filter(|field| matches!(&*field.name, b"_method" | b"_HttpMethod"))
            .filter_map(|field| field.value.as_deref().map(Cow::from));
        let in_json = (self.json.iter().flat_map(|json| json.root().members()))
            .filter(|(name, _)| &**name == b"_method")
            .map(|(_, value)| value.text());
        // Parts are not read, so it could ask for any method.
        let names_method = || {
            [r#"="_method""#, "=_method"].iter().any(|name| memchr::memmem::find(self.body, name.as_bytes()).is_some())
        };
        let in_part = (self.is_multipart() && names_method()).then(|| b"?".into());
        in_headers.chain(in_fields).chain(in_json).chain(in_part)
    }

    /// Some servers take the parts of such a body for parameters.
    pub(super) fn is_multipart(&self) -> bool {
        !self.body.is_empty() && has_type(self.headers, b"multipart/form-data")
    }

    pub(crate) fn is_override(header: &http::HeaderName) -> bool {
        matches!(header.as_str(), "x-http-method-override" | "x-http-method" | "x-method-override")
    }

    /// Whether every method that the request asks to be taken as is `acceptable`.
    pub(crate) fn is_overridden_only_by(&self, acceptable: impl Fn(&Method) -> bool) -> bool {
        self.overrides()
            .all(|name| Method::from_bytes(&name.to_ascii_uppercase()).is_ok_and(|method| acceptable(&method)))
    }

    /// HEAD asks about the same list as GET.
    pub(super) fn list_method(&self) -> &Method {
        if self.method == Method::HEAD { &Method::GET } else { self.method }
    }

    /// Like `look`, but a field must agree with its namesake in the other of query and form: a server
    /// that merges the two would otherwise run one operation while the policy judged another.
    pub(super) fn look_warily<'v>(&'v self, selector: &InRequest, captures: &'v Captures<'_>) -> Found<'v> {
        let found = self.look(selector, captures)?;
        if let (InRequest::Query(name) | InRequest::Form(name), Some(value)) = (selector, &found) {
            let mut namesakes =
                self.query.iter().chain(&self.form).filter(|field| field.name.eq_ignore_ascii_case(name.as_bytes()));
            if namesakes.any(|field| field.value.as_deref().unwrap_or_default() != &*value.text()) {
                return Err(Ambiguous);
            }
        }
        Ok(found)
    }

    pub(super) fn look<'v>(&'v self, selector: &InRequest, captures: &'v Captures<'_>) -> Found<'v> {
        let field = |fields: &'v [Parameter<'_>], name: &str| {
            let named = fields.iter().filter(|field| &*field.name == name.as_bytes());
            Value::agreed(named.map(|field| field.value.as_deref().unwrap_or_default()))
        };
        match selector {
            InRequest::Path(name) => {
                Value::agreed(captures.iter().filter(|(own, _)| own == name).map(|(_, text)| &**text))
            }
            InRequest::Query(name) => field(&self.query, name),
            InRequest::Form(name) => field(&self.form, name),
            InRequest::Header(name) => Value::agreed(self.headers.get_all(name).iter().map(|value| value.as_bytes())),
            InRequest::Body(pointer) => {
                self.json.as_ref().map_or(Ok(None), |json| pointer.only(json.root()).map(Value::json))
            }
        }
    }
}

pub(crate) fn is_form(headers: &HeaderMap) -> bool {
    has_type(headers, b"application/x-www-form-urlencoded")
}

fn has_type(headers: &HeaderMap, wanted: &[u8]) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|kind| {
        let essence = kind.as_bytes().split(|&byte| byte == b';').next().unwrap_or_default();
        essence.trim_ascii().eq_ignore_ascii_case(wanted)
    })
}

impl<'a> Parameter<'a> {
    pub(crate) fn all(text: &'a [u8]) -> Vec<Self> {
        if text.is_empty() {
            return Vec::new();
        }
        let is_escaped = is_escaped(text);
        fields(text).filter(|field| !field.is_empty()).map(|field| Self::parse(field, is_escaped)).collect()
    }

    /// `target` without the query fields that are `unwanted`. All other bytes stay as they are.
    pub(crate) fn remove(target: &'a str, unwanted: impl Fn(&Parameter<'_>) -> bool) -> Cow<'a, str> {
        let Some((path, query)) = split(target) else { return target.into() };
        match Self::remove_fields(query.as_bytes(), unwanted).map(|kept| String::from_utf8_lossy(&kept).into_owned()) {
            Some(kept) if kept.is_empty() => path.into(),
            Some(kept) => format!("{path}?{kept}").into(),
            None => target.into(),
        }
    }

    /// A query or form without the fields that are `unwanted`; `None` if it has none.
    pub(crate) fn remove_fields(text: &[u8], unwanted: impl Fn(&Parameter<'_>) -> bool) -> Option<Vec<u8>> {
        let (fields, is_escaped) = (fields(text), is_escaped(text));
        let is_wanted = |field: &&[u8]| !unwanted(&Parameter::parse(field, is_escaped));
        (!fields.clone().all(|field| is_wanted(&field)))
            .then(|| fields.filter(is_wanted).collect::<Vec<_>>().join(&b'&'))
    }

    #[inline]
    fn parse(field: &'a [u8], is_escaped: bool) -> Self {
        let decode = |text: &'a [u8]| if is_escaped { Self::decode(text) } else { text.into() };
        match field.iter().position(|&byte| byte == b'=') {
            Some(at) => Self { name: decode(&field[..at]), value: Some(decode(&field[at + 1..])) },
            None => Self { name: decode(field), value: None },
        }
    }

    /// Decodes to bytes: as text, two values that are not UTF-8 would become equal.
    pub(super) fn decode(text: &'a [u8]) -> Cow<'a, [u8]> {
        if !is_escaped(text) {
            return text.into();
        }
        let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
        percent_decode(&spaced).collect()
    }
}

/// A target's path and query.
fn split(target: &str) -> Option<(&str, &str)> {
    memchr::memchr(b'?', target.as_bytes()).map(|mark| (&target[..mark], &target[mark + 1..]))
}

fn is_escaped(text: &[u8]) -> bool {
    memchr::memchr2(b'%', b'+', text).is_some()
}

/// A cursor can be long, so the search for its end is a vector's.
fn fields(text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'&', text).chain([text.len()]);
    ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end])
}
