//! Selectors: `place:name`, the way a rule points at one value of a request or a response.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use http::HeaderName;

use super::json::{Kind, Node};

/// A place in a request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InRequest {
    Path(String),
    Query(String),
    Form(String),
    Header(HeaderName),
    Body(Pointer),
}

/// A place in a response.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum InResponse {
    Status,
    Header(HeaderName),
    /// A link by its relation: its target, or the named parameter.
    Link(String, Option<String>),
    Body(Pointer),
    FirstRecord(Pointer),
    LastRecord(Pointer),
    /// The number of records on the page.
    Count,
    Request(InRequest),
}

impl InRequest {
    /// The name of the field or member.
    pub(super) fn name(&self) -> Option<&str> {
        match self {
            Self::Query(name) | Self::Form(name) => Some(name),
            Self::Body(pointer) => pointer.0.last().map(String::as_str),
            Self::Path(_) | Self::Header(_) => None,
        }
    }
}

impl InResponse {
    pub(super) fn is_in_record(&self) -> bool {
        matches!(self, Self::FirstRecord(_) | Self::LastRecord(_))
    }
}

impl FromStr for InRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once(':') {
            Some(("body", pointer)) => Self::Body(pointer.parse()?),
            Some(("header", name)) => Self::Header(header_name(name)?),
            Some(("path", name)) => Self::Path(parameter(name)?),
            Some(("query", name)) => Self::Query(parameter(name)?),
            Some(("form", name)) => Self::Form(parameter(name)?),
            _ => {
                return Err(format!(
                    "`{text}` is not a place in a request\n\
                     write `query:NAME`, `form:NAME`, `header:NAME`, `path:NAME` or `body:/POINTER`"
                ));
            }
        })
    }
}

impl FromStr for InResponse {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.split_once(':') {
            None if text == "status" => Self::Status,
            Some(("body", pointer)) => Self::Body(pointer.parse()?),
            Some(("first", pointer)) => Self::FirstRecord(pointer.parse()?),
            Some(("last", pointer)) => Self::LastRecord(pointer.parse()?),
            Some(("header", name)) => Self::Header(header_name(name)?),
            None if text == "count" => Self::Count,
            Some(("request", selector)) => Self::Request(selector.parse()?),
            Some(("link", link)) => {
                let (relation, name) =
                    link.split_once(';').map_or((link, None), |(relation, name)| (relation, Some(name)));
                Self::Link(parameter(relation)?.to_ascii_lowercase(), name.map(parameter).transpose()?)
            }
            _ => {
                return Err(format!(
                    "`{text}` is not a place in a response\n\
                     write `body:/POINTER`, `header:NAME`, `link:RELATION`, `last:/POINTER`, `first:/POINTER`, `request:SELECTOR`, `count` or `status`"
                ));
            }
        })
    }
}

fn parameter(name: &str) -> Result<String, String> {
    if name.is_empty() || name.trim() != name {
        return Err("the name after the colon is empty or has a blank at its edge\nwrite it like `query:cursor`".into());
    }
    Ok(name.to_owned())
}

fn header_name(name: &str) -> Result<HeaderName, String> {
    name.parse().map_err(|_| format!("`{name}` is not a header name\nwrite it like `header:X-Next-Page`"))
}

impl fmt::Display for InRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(name) => write!(f, "path:{name}"),
            Self::Query(name) => write!(f, "query:{name}"),
            Self::Form(name) => write!(f, "form:{name}"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Body(pointer) => write!(f, "body:{pointer}"),
        }
    }
}

impl fmt::Display for InResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status => f.write_str("status"),
            Self::Header(name) => write!(f, "header:{name}"),
            Self::Link(relation, None) => write!(f, "link:{relation}"),
            Self::Link(relation, Some(name)) => write!(f, "link:{relation};{name}"),
            Self::Count => f.write_str("count"),
            Self::Request(at) => write!(f, "request:{at}"),
            Self::Body(pointer) => write!(f, "body:{pointer}"),
            Self::FirstRecord(pointer) => write!(f, "first:{pointer}"),
            Self::LastRecord(pointer) => write!(f, "last:{pointer}"),
        }
    }
}

/// A JSON Pointer (RFC 6901), in which a step `*` is the first member under which the rest is found,
/// and not null if it can be.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pointer(Vec<String>);

impl Pointer {
    pub(super) fn new(steps: &[String]) -> Self {
        Self(steps.to_vec())
    }

    pub(super) fn steps(&self) -> &[String] {
        &self.0
    }

    /// Follows the pointer, refusing a name that stands twice: parsers disagree on which one counts.
    pub(super) fn only<'a>(&self, root: Node<'a>) -> Result<Option<Node<'a>>, Ambiguous> {
        only(root, &self.0)
    }

    /// The same, but a last step `*` is the longest array there.
    pub(super) fn array<'a>(&self, root: Node<'a>) -> Result<Option<Node<'a>>, Ambiguous> {
        let Some((_, above)) = self.0.split_last().filter(|(last, _)| *last == "*") else { return self.only(root) };
        let members = only(root, above)?.into_iter().flat_map(Node::members).map(|(_, value)| value);
        Ok(members.filter(|value| value.kind() == Kind::Array).max_by_key(|array| array.span().len()))
    }

    /// Visits every match, as XML repeats a name. Returns whether there was any.
    pub(super) fn each<'a>(&self, root: Node<'a>, visit: &mut impl FnMut(Node<'a>)) -> bool {
        fn each<'a>(node: Node<'a>, steps: &[String], visit: &mut impl FnMut(Node<'a>)) -> bool {
            match steps {
                [] => false,
                [last] => children(node, last).map(visit).count() > 0,
                [step, rest @ ..] => children(node, step).filter(|child| each(*child, rest, visit)).count() > 0,
            }
        }
        each(root, &self.0, visit)
    }

    /// All matches, where a name is looked for in each element of an array on the way.
    pub(crate) fn across<'a>(&self, root: Node<'a>) -> Vec<Node<'a>> {
        self.0.iter().fold(vec![root], |nodes, step| {
            let is_name = step.parse::<usize>().is_err();
            let spread = nodes.iter().flat_map(|node| node.elements().filter(|_| is_name).chain([*node]));
            spread.flat_map(|node| children(node, step)).collect()
        })
    }

    /// Follows the pointer to the first match, without looking further.
    #[inline]
    pub(crate) fn first<'a>(&self, node: Node<'a>) -> Option<Node<'a>> {
        first(node, &self.0)
    }
}

fn first<'a>(mut node: Node<'a>, mut steps: &[String]) -> Option<Node<'a>> {
    while let Some(step) = steps.split_off_first() {
        if step == "*" {
            return preferring(children(node, step).filter_map(|child| first(child, steps)), |node| {
                node.kind() != Kind::Null
            });
        }
        node = if node.kind() == Kind::Object { node.member(step) } else { children(node, step).next() }?;
    }
    Some(node)
}

/// The first that is wanted, or else the first.
fn preferring<T: Copy>(found: impl Iterator<Item = T>, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
    let mut found = found.peekable();
    let first = found.peek().copied();
    found.find(is_wanted).or(first)
}

fn only<'a>(node: Node<'a>, steps: &[String]) -> Result<Option<Node<'a>>, Ambiguous> {
    let Some((step, rest)) = steps.split_first() else { return Ok(Some(node)) };
    let mut found = children(node, step);
    if step == "*" {
        let below = found.filter_map(|child| only(child, rest).transpose());
        return preferring(below, |found| !found.is_ok_and(|node| node.kind() == Kind::Null)).transpose();
    }
    let Some(child) = found.next() else { return Ok(None) };
    if found.any(|other| other.text() != child.text()) { Err(Ambiguous) } else { only(child, rest) }
}

fn children<'a>(node: Node<'a>, step: &str) -> impl Iterator<Item = Node<'a>> {
    let element = (node.kind() == Kind::Array).then(|| node.elements().nth(step.parse().ok()?)).flatten();
    node.named(Some(step).filter(|step| *step != "*")).chain(element)
}

impl FromStr for Pointer {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Ok(Self(Vec::new()));
        }
        let Some(steps) = text.strip_prefix('/') else {
            let name = text.rsplit(':').next().unwrap_or(text).trim().trim_start_matches(['$', '.', '/']);
            return Err(format!(
                "`{text}` is not a JSON Pointer\nstart it with a slash: `/{}`",
                name.replace('.', "/")
            ));
        };
        if text.ends_with(char::is_whitespace) {
            return Err(format!("`{text}` ends in a blank\nremove the blank"));
        }
        if steps.split('~').skip(1).any(|after| !after.starts_with(['0', '1'])) {
            return Err(format!(
                "`{text}` has a `~` that escapes nothing\nwrite `~0` for a tilde and `~1` for a slash"
            ));
        }
        Ok(Self(steps.split('/').map(|step| step.replace("~1", "/").replace("~0", "~")).collect()))
    }
}

impl fmt::Display for Pointer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|step| write!(f, "/{}", step.replace('~', "~0").replace('/', "~1")))
    }
}

/// One place holds two different values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ambiguous;

/// What a selector found. JSON `null` counts as nothing.
pub(super) type Found<'a> = Result<Option<Value<'a>>, Ambiguous>;

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Text(Cow<'a, [u8]>),
    Json(Node<'a>),
}

impl<'a> Value<'a> {
    pub(super) fn json(node: Option<Node<'a>>) -> Option<Self> {
        node.filter(|node| node.kind() != Kind::Null).map(Self::Json)
    }

    /// The one value that all of `values` spell.
    pub(super) fn agreed(values: impl IntoIterator<Item = &'a [u8]>) -> Found<'a> {
        let mut values = values.into_iter();
        let Some(first) = values.next() else { return Ok(None) };
        if values.any(|other| other != first) { Err(Ambiguous) } else { Ok(Some(Self::Text(first.into()))) }
    }

    pub(super) fn text(&self) -> Cow<'a, [u8]> {
        match self {
            Self::Text(text) => text.clone(),
            Self::Json(node) => node.text(),
        }
    }

    /// `""` and `{}` stand for "none" wherever a position or a continuation is expected.
    pub(super) fn is_blank(&self) -> bool {
        match self {
            Self::Json(node) if node.kind() == Kind::Object => node.members().next().is_none(),
            _ => self.text().is_empty(),
        }
    }

    /// Blank, or an empty array.
    pub(super) fn is_empty(&self) -> bool {
        match self {
            Self::Json(node) if node.kind() == Kind::Array => node.elements().next().is_none(),
            _ => self.is_blank(),
        }
    }

    pub(super) fn flag(&self) -> Option<bool> {
        let text = if matches!(self, Self::Json(node) if !node.is_plain()) { return None } else { self.text() };
        [false, true].into_iter().find(|flag| text.eq_ignore_ascii_case(if *flag { b"true" } else { b"false" }))
    }

    /// The value as a count. One too large to hold is still larger than any budget.
    pub(super) fn count(&self) -> Option<u64> {
        let digit = |byte: &u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
        let text = self.text();
        let text = text.strip_suffix(b".0").unwrap_or(&text);
        let count = text.iter().try_fold(0_u64, |sum, byte| Some(sum.saturating_mul(10).saturating_add(digit(byte)?)));
        count.filter(|_| !text.is_empty())
    }
}
