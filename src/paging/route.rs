//! Routes, and the normalised view of a path that they match.
//!
//! A server may read many spellings as one path. Each of them has to meet the same rule, or it
//! would be a way round that rule's budget.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use http::Method;
use percent_encoding::{percent_decode, percent_decode_str};

const METHODS: [&str; 12] =
    ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "QUERY", "SEARCH", "REPORT", "PROPFIND", "LIST"];

/// A path as its decoded segments, without the empty ones.
#[derive(Debug)]
pub(crate) struct Path<'a> {
    segments: Vec<Cow<'a, [u8]>>,
    /// As the most lenient server reads it, if that differs: `%2F` and `\` divide, and `;x` is dropped.
    lenient: Option<Vec<Cow<'a, [u8]>>>,
}

impl<'a> Path<'a> {
    /// `None` if the path has a dot segment, with which it could name any other path.
    pub(crate) fn parse(raw: &'a str) -> Option<Self> {
        let is_plain = memchr::memchr3(b'%', b'\\', b';', raw.as_bytes()).is_none();
        let segments: Vec<Cow<'_, [u8]>> = (raw.as_bytes().split(|&byte| byte == b'/'))
            .filter(|segment| !segment.is_empty())
            .map(|segment| if is_plain { segment.into() } else { percent_decode(segment).into() })
            .collect();
        let odd = !is_plain && segments.iter().any(|segment| segment.iter().any(|byte| b"/\\;".contains(byte)));
        let lenient = odd.then(|| {
            (segments.iter().flat_map(|segment| segment.split(|byte| b"/\\".contains(byte))))
                .filter_map(|part| part.split(|&byte| byte == b';').next().filter(|part| !part.is_empty()))
                .map(|part| Cow::Owned(part.to_vec()))
                .collect::<Vec<_>>()
        });
        let dotted = lenient.as_ref().unwrap_or(&segments).iter().any(|segment| matches!(&**segment, b"." | b".."));
        (!dotted).then_some(Self { segments, lenient })
    }

    /// Whether any server could take this for `other`, or for something below it.
    pub(crate) fn is_under(&self, other: &Path<'_>) -> bool {
        let (own, other) =
            (self.lenient.as_ref().unwrap_or(&self.segments), other.lenient.as_ref().unwrap_or(&other.segments));
        own.len() >= other.len() && own.iter().zip(other).all(|(own, other)| own.eq_ignore_ascii_case(other))
    }

    pub(super) fn segments(&self) -> &[Cow<'a, [u8]>] {
        &self.segments
    }
}

/// A method and a path pattern: `GET /repos/{owner}/{*rest}`.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Route {
    text: String,
    /// `None` for `*`.
    method: Option<Method>,
    parts: Vec<Part>,
}

#[derive(Clone, Debug, Hash)]
enum Part {
    Literal(String),
    /// One segment, or its middle: `{id}`, `{id}.json`.
    One {
        prefix: String,
        name: String,
        suffix: String,
    },
    /// Any number of segments.
    Rest(String),
}

/// What each placeholder of a route matched, in its own letter case.
pub(crate) type Captures<'a> = Vec<(&'a str, Cow<'a, [u8]>)>;

impl Route {
    /// Whether any server could take the request for this route. This decides what is metered.
    #[inline]
    pub(crate) fn matches<'a>(&'a self, method: &Method, path: &'a Path<'_>) -> Option<Captures<'a>> {
        // A profile has dozens of routes, and most are told apart by their ends.
        let agrees = |part: Option<&Part>, segment: Option<&Cow<'_, [u8]>>| match part {
            Some(Part::Literal(text)) => segment.is_some_and(|own| own.eq_ignore_ascii_case(text.as_bytes())),
            _ => true,
        };
        let (parts, segments) = (&self.parts, &path.segments);
        let may_match = agrees(parts.last(), segments.last()) && agrees(parts.first(), segments.first());
        (may_match || path.lenient.is_some()).then(|| self.match_in_full(method, path))?
    }

    fn match_in_full<'a>(&'a self, method: &Method, path: &'a Path<'_>) -> Option<Captures<'a>> {
        let method = if method == Method::HEAD && self.method == Some(Method::GET) { &Method::GET } else { method };
        if self.method.as_ref().is_some_and(|own| own != method && !own.as_str().eq_ignore_ascii_case(method.as_str()))
        {
            return None;
        }
        self.capture(&path.segments).or_else(|| self.capture(path.lenient.as_ref()?))
    }

    /// Whether the request is for this route as it stands. This decides what is permitted.
    pub(crate) fn fits(&self, method: &Method, path: &Path<'_>) -> bool {
        self.method.as_ref().is_none_or(|own| own == method) && self.capture(&path.segments).is_some()
    }

    /// The same, for a path that is known to match. Only one that can be read in two ways needs a second look.
    pub(super) fn match_fits(&self, method: &Method, path: &Path<'_>) -> bool {
        self.method.as_ref() == Some(method) && path.lenient.is_none() || self.fits(method, path)
    }

    /// Gives a closing `{*name}` back its doubled and trailing slashes: to a store, the key `a/b/` is not `a/b`.
    pub(super) fn verbatim<'a>(&self, mut captures: Captures<'a>, raw_path: &'a str) -> Captures<'a> {
        if let (Some((Part::Rest(_), before)), Some((_, text))) = (self.parts.split_last(), captures.last_mut()) {
            let after_segment = |rest: &'a str| rest.trim_start_matches('/').trim_start_matches(|c| c != '/');
            let rest = before.iter().fold(raw_path, |rest, _| after_segment(rest));
            *text = percent_decode_str(rest.strip_prefix('/').unwrap_or(rest)).into();
        }
        captures
    }

    fn capture<'a>(&'a self, mut segments: &'a [Cow<'_, [u8]>]) -> Option<Captures<'a>> {
        let mut captures = Vec::new();
        for (index, part) in self.parts.iter().enumerate() {
            match part {
                Part::Literal(text) => {
                    segments.split_off_first()?.eq_ignore_ascii_case(text.as_bytes()).then_some(())?
                }
                Part::One { prefix, name, suffix } => {
                    let (start, rest) = segments.split_off_first()?.split_at_checked(prefix.len())?;
                    let (middle, end) = rest.split_at(rest.len().checked_sub(suffix.len())?);
                    let fits =
                        start.eq_ignore_ascii_case(prefix.as_bytes()) && end.eq_ignore_ascii_case(suffix.as_bytes());
                    (fits && !middle.is_empty()).then(|| captures.push((name.as_str(), middle.into())))?;
                }
                Part::Rest(name) => {
                    let count = segments.len().checked_sub(self.parts.len() - index - 1)?;
                    captures.push((name.as_str(), segments.split_off(..count)?.join(&b'/').into()));
                }
            }
        }
        segments.is_empty().then_some(captures)
    }

    pub(super) fn placeholders(&self) -> impl Iterator<Item = &str> {
        self.parts
            .iter()
            .filter_map(|part| if let Part::One { name, .. } | Part::Rest(name) = part { Some(&**name) } else { None })
    }

    /// The one in the last segment, which is where a path names its list.
    pub(super) fn closing_placeholder(&self) -> Option<&str> {
        if let Part::One { name, .. } = self.parts.last()? { Some(name) } else { None }
    }

    pub(super) fn has_placeholder(&self, wanted: &str) -> bool {
        self.placeholders().any(|name| name == wanted)
    }

    /// The pattern, as it was written.
    pub(crate) fn path(&self) -> &str {
        &self.text[self.text.bytes().position(|byte| byte == b'/').unwrap_or_default()..]
    }

    /// Like [`Self::matches`], under any method.
    pub(super) fn has_path(&self, path: &Path<'_>) -> bool {
        [&path.segments].into_iter().chain(&path.lenient).any(|segments| self.capture(segments).is_some())
    }

    /// `None` for `*`.
    pub(super) fn method(&self) -> Option<&Method> {
        self.method.as_ref()
    }
}

impl FromStr for Route {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [method, path] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(format!("`{text}` is not a method and a path\nwrite it like `GET /v1/projects/{{id}}`"));
        };
        let unknown =
            || format!("`{method}` is not a method\nwrite one method, such as `GET` or `POST`, or `*` for any");
        let method = match method {
            "*" => None,
            // A mistyped method would match nothing, and leave its list without a budget.
            _ if !METHODS.iter().any(|known| known.eq_ignore_ascii_case(method)) => return Err(unknown()),
            _ => Some(method.to_ascii_uppercase().parse().map_err(|_| unknown())?),
        };
        if !path.starts_with('/') {
            return Err(format!(
                "`{path}` does not start with a slash\nwrite the path that follows the upstream's `url`"
            ));
        }
        if path.contains(['?', '#']) {
            return Err(
                "a route has no query\nto match on a parameter, add `when = { at = \"query:NAME\", is = \"VALUE\" }`"
                    .into(),
            );
        }
        let parts: Vec<Part> =
            path.split('/').filter(|part| !part.is_empty()).map(str::parse).collect::<Result<_, _>>()?;
        if parts.iter().filter(|part| matches!(part, Part::Rest(_))).count() > 1 {
            return Err("a route can have one `{*name}`\nuse `{name}` for single segments".into());
        }
        Ok(Self { text: text.trim().to_owned(), method, parts })
    }
}

impl FromStr for Part {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let named = |name: &str| !name.is_empty() && !name.contains('*');
        let paired = text.find('{') < text.find('}') && text.matches('{').count() == 1;
        match text.split(['{', '}']).collect::<Vec<_>>()[..] {
            // Other routers' wildcards would be taken literally here, and match nothing.
            [literal] if !literal.starts_with(':') && !literal.contains(['*', '<']) => {
                Ok(Self::Literal(decoded(literal)))
            }
            ["", name, ""] if paired && name.strip_prefix('*').is_some_and(named) => {
                Ok(Self::Rest(name[1..].to_owned()))
            }
            [prefix, name, suffix] if paired && named(name) => {
                Ok(Self::One { prefix: decoded(prefix), name: name.to_owned(), suffix: decoded(suffix) })
            }
            _ => Err(format!(
                "`{text}` is not a segment of a route\nwrite `{{name}}` for one segment and `{{*name}}` for the rest"
            )),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(route: &str, path: &str) -> Option<String> {
        let (route, path) = (route.parse::<Route>().unwrap(), Path::parse(path).unwrap());
        let captures = route.matches(&Method::GET, &path)?;
        Some(captures.iter().map(|(name, value)| format!("{name}={};", value.escape_ascii())).collect())
    }

    #[test]
    fn every_spelling_meets_the_route() {
        for path in ["/v1/items", "//v1//items/", "/V1/%69tems", "/v1%2Fitems", "/v1;a=b/items;x", "/v1%5Citems"] {
            assert_eq!(captured("GET /v1/items", path).as_deref(), Some(""), "{path}");
        }
        for path in ["/v1", "/v1/items/7", "/v1/items2"] {
            assert_eq!(captured("GET /v1/items", path), None, "{path}");
        }
    }

    #[test]
    fn placeholders_keep_their_text() {
        assert_eq!(captured("GET /p/{id}/issues", "/p/Group%2Fname/issues").unwrap(), "id=Group/name;");
        assert_eq!(captured("* /v2/{*name}/tags", "/v2/a/b/tags").unwrap(), "name=a/b;");
        assert_eq!(captured("GET /{kind}.json", "/Calls.JSON").unwrap(), "kind=Calls;");
        assert_eq!(captured("GET /a/{*rest}", "/a").unwrap(), "rest=;");
        assert_eq!(captured("POST /a", "/a"), None);
    }

    #[test]
    fn dot_segments_are_refused_however_spelled() {
        for path in ["/a/../b", "/a/.", "/a/%2e%2E/b", "/a/..%2fb", "/a/..;x/b", "/a\\..\\b"] {
            assert!(Path::parse(path).is_none(), "{path}");
        }
        assert!(Path::parse("/compare/a...b/.github").is_some());
    }

    #[test]
    fn malformed_routes_are_refused() {
        for route in
            ["/a", "GET a", "GET /a?b=1", "GET /:id", "GET /a/*", "GET /{a", "GET /}a{", "GET /x{*a}", "GET,POST /a"]
        {
            assert!(route.parse::<Route>().is_err(), "{route}");
        }
    }
}
