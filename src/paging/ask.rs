//! From a request and its rule to what it asks for: a query, a position and a page size.

use std::borrow::Cow;
use std::sync::Arc;

use http::header::RANGE;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::json::Document;
use super::places::Places;
use super::request::{Malformed, Parameter, Request};
use super::route::Captures;
use super::rule::{Numbering, Rule};
use super::scope::Scope;
use super::selector::{InRequest, Value};
use super::{Digest, Key, Lists, MAX_CURSOR, Route};

/// Which part of a list is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub(crate) enum Position {
    #[default]
    First,
    /// Pages or records after the first number, so never zero.
    Number(u64),
    Cursor(Digest),
}

impl Position {
    pub(crate) fn numbered(after_first: u64) -> Self {
        if after_first == 0 { Self::First } else { Self::Number(after_first) }
    }
}

/// What a request asks of a list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ask {
    /// The same for every spelling, page and page size of one query.
    pub(crate) query: Digest,
    pub(crate) position: Position,
    pub(crate) size: Option<u64>,
    /// Query and position together, by which an issued link is known again.
    pub(crate) link: Digest,
    /// The request may have removed the end signal from its answer.
    pub(crate) hides_end: bool,
    /// A filter that the rule does not mention has the name of a position, so this may not be page one.
    pub(crate) may_start_late: bool,
    /// The order of a repeated filter's values. It is no part of the query, but a server may heed it.
    pub(crate) order: Option<Digest>,
}

/// A request and the rule that it falls under.
#[derive(Debug)]
pub(crate) struct Listing<'a> {
    pub(super) rule: Arc<Rule>,
    pub(super) route: Option<&'a Route>,
    pub(super) request: &'a Request<'a>,
    pub(super) captures: Captures<'a>,
    pub(super) way: Way,
}

/// How a request came to fall under its rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Way {
    Route,
    /// On a route that takes the cursor alone.
    Continued,
    /// A page linked to this path, which no route matches.
    Link {
        is_position: bool,
    },
}

impl Listing<'_> {
    pub(crate) fn ask(&self, key: &Key) -> Result<Ask, Malformed> {
        if !self.rule.guessed {
            self.check_placement()?;
        }
        let mut fields: SmallVec<[_; 8]> = self.fields().collect();
        fields.sort_by_key(|field| &field.name);
        let order = (!fields.is_sorted()).then(|| Digest::of(&fields));
        fields.sort_unstable();
        let (query, position) = (self.fingerprint(&fields), self.position(key)?);
        let link = key.digest(&(query, position));
        let ranged = self.request.headers.contains_key(RANGE)
            && !self.rule.positions().any(|at| *at == InRequest::Header(RANGE));
        let masked = self
            .rule
            .hidden
            .as_ref()
            .is_some_and(|hidden| hidden.holds(&|at| self.request.look(at, &self.captures)) != Ok(false));
        Ok(Ask {
            query,
            position: match (position, self.way) {
                (Position::First, Way::Link { is_position: true }) => Position::Cursor(link),
                _ => position,
            },
            size: self.size()?,
            link,
            hides_end: ranged || masked,
            may_start_late: position == Position::First && !self.rule.guessed && self.has_stray_position(),
            order,
        })
    }

    /// The query in words, with no position in it.
    pub(crate) fn scope(&self, lists: &Lists) -> Scope {
        let route = match self.way {
            Way::Link { is_position: true } => self.rule.route.first(),
            _ => self.route.filter(|route| self.rule.has_cursor_in(route)),
        };
        let path = route.map_or(self.request.raw_path, Route::path);
        Scope::new(
            lists,
            self.request.method,
            path,
            self.fields(),
            self.scoped_headers(),
            self.json_filters().as_deref(),
        )
    }

    fn position(&self, key: &Key) -> Result<Position, Malformed> {
        let number = |selectors: &[InRequest], numbering| {
            let Some((at, value)) = self.value(selectors)? else { return Ok(0) };
            let first = self.rule.first(numbering);
            value
                .count()
                .and_then(|number| number.checked_sub(first))
                .ok_or_else(|| Malformed::NotANumber(at.clone(), first))
        };
        let (page, offset) =
            (number(&self.rule.page, Numbering::Pages)?, number(&self.rule.offset, Numbering::Offsets)?);
        match self.cursor()? {
            None if self.rule.page.is_empty() || offset == 0 => Ok(Position::numbered(page.max(offset))),
            // A number beside a cursor may skip records, so together they are another cursor.
            cursor => self.rule.cursor_at(key, &cursor.unwrap_or_default(), [page, offset]),
        }
    }

    pub(super) fn has_cursor(&self) -> Result<bool, Malformed> {
        Ok(self.cursor()?.is_some())
    }

    fn cursor(&self) -> Result<Option<Cow<'_, [u8]>>, Malformed> {
        let places = &self.rule.cursor;
        // Alternatives must agree.
        if places.len() > 1 && !places.is_whole(false) {
            self.value(places)?;
        }
        let parts =
            places.iter().map(|at| self.request.look(at, &self.captures).map_err(|_| Malformed::TwoValues(at.clone())));
        Ok(self
            .rule
            .cursor_of(places, parts.collect::<Result<_, _>>()?)
            .filter(|cursor| !self.rule.means_first(cursor)))
    }

    fn size(&self) -> Result<Option<u64>, Malformed> {
        let Some((at, value)) = self.value(&self.rule.size)? else { return Ok(None) };
        // To many APIs a negative size means "all".
        let unbounded =
            || value.text().strip_prefix(b"-").and_then(|digits| Value::Text(digits.into()).count()).map(|_| u64::MAX);
        match value.count().or_else(unbounded) {
            // What may be no list is not refused for it, and does not get out of the list's budget by it.
            None if self.rule.tentative => Ok(None),
            size => size.map(Some).ok_or_else(|| Malformed::NotANumber(at.clone(), 0)),
        }
    }

    /// The value that the request has at any of `selectors`, unless it is blank.
    fn value<'s>(&self, selectors: &'s [InRequest]) -> Result<Option<(&'s InRequest, Value<'_>)>, Malformed> {
        let mut found: Option<(_, Value<'_>)> = None;
        for at in selectors {
            let conflict = || Malformed::TwoValues(at.clone());
            let Some(value) = self.request.look(at, &self.captures).map_err(|_| conflict())? else { continue };
            if !value.is_blank() && found.get_or_insert((at, value.clone())).1.text() != value.text() {
                return Err(conflict());
            }
        }
        Ok(found)
    }

    /// `fields` are the filters, sorted.
    fn fingerprint(&self, fields: &[&Parameter<'_>]) -> Digest {
        let path: SmallVec<[&[u8]; 8]> = match self.way {
            Way::Route => (self.captures.iter())
                .filter(|(name, _)| !self.rule.unfiltered().any(|at| matches!(at, InRequest::Path(own) if own == name)))
                .map(|(_, text)| &**text)
                .collect(),
            Way::Continued => return self.rule.continued_query(&self.captures),
            Way::Link { .. } => self.request.path.segments().iter().map(|segment| &**segment).collect(),
        };
        let opaque = self.request.json.is_none() && !self.reads_form();
        let body = if opaque { Some(self.request.body.into()) } else { self.json_filters().map(Cow::from) };
        let headers: Vec<_> = self.scoped_headers().collect();
        Digest::of(&(
            self.rule.identity,
            self.route.map(Route::path),
            // Some clients send a long GET as a POST that overrides its method, and a cursor can make it long.
            self.route.and_then(Route::method).unwrap_or(self.request.list_method()).as_str(),
            path,
            fields,
            headers,
            body.unwrap_or_default(),
        ))
    }

    /// Whether the body is taken as a form. One that is also JSON is, only if it has a field that the rule reads.
    pub(super) fn reads_form(&self) -> bool {
        let form = &self.request.form;
        let is_there = |at: &InRequest| matches!(at, InRequest::Form(name) if form.iter().any(|field| *field.name == *name.as_bytes()));
        !form.is_empty() && (self.request.json.is_none() || self.rule.request_selectors().any(is_there))
    }

    /// The filters in the query and the form. Clients drop blank ones when they follow a link.
    pub(super) fn fields(&self) -> impl Iterator<Item = &Parameter<'_>> {
        let is_filter = |field: &Parameter<'_>, in_form: bool| {
            let names_it = |at: &InRequest| match at {
                InRequest::Query(name) => !in_form && *name.as_bytes() == *field.name,
                InRequest::Form(name) => in_form && *name.as_bytes() == *field.name,
                _ => false,
            };
            field.value.as_ref().is_none_or(|value| !value.is_empty()) && !self.rule.unfiltered().any(names_it)
        };
        let form = if self.reads_form() { &self.request.form[..] } else { &[] };
        (self.request.query.iter().filter(move |field| is_filter(field, false)))
            .chain(form.iter().filter(move |field| is_filter(field, true)))
    }

    fn scoped_headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let named =
            self.rule.scope.iter().filter_map(|at| if let InRequest::Header(name) = at { Some(name) } else { None });
        named.flat_map(|name| self.request.headers.get_all(name).iter().map(|value| (name.as_str(), value.as_bytes())))
    }

    fn json_filters(&self) -> Option<Vec<u8>> {
        let json = self.request.json.as_ref().filter(|_| !self.reads_form())?;
        let pointers = self
            .rule
            .unfiltered()
            .filter_map(|at| if let InRequest::Body(pointer) = at { Some(pointer.steps()) } else { None });
        Some(json.root().canonical(&pointers.collect::<Vec<_>>())).filter(|filters| filters != b"{}")
    }
}

impl Rule {
    /// The text of a cursor from what was found at each of its places; `None` if there is none.
    pub(super) fn cursor_of<'v, T>(
        &self,
        places: &Places<T>,
        found: SmallVec<[Option<Value<'v>>; 2]>,
    ) -> Option<Cow<'v, [u8]>> {
        let filled = found.iter().flatten().find(|value| self.blank_cursor || !value.is_blank())?;
        if !places.is_whole(false) {
            return Some(filled.text());
        }
        Some(
            found
                .iter()
                .map(|part| part.as_ref().map(Value::text).unwrap_or_default())
                .collect::<Vec<_>>()
                .join(&0)
                .into(),
        )
    }

    pub(super) fn means_first(&self, cursor: &[u8]) -> bool {
        self.first_cursor.as_ref().is_some_and(|first| first.as_bytes() == cursor)
    }

    /// Stands for the query of every request that carries a cursor alone, and is for the same kind of record.
    pub(super) fn continued_query(&self, captures: &Captures<'_>) -> Digest {
        let names_kind = |name: &str| {
            self.continues.iter().any(|route| route.closing_placeholder() == Some(name))
                && self.route.iter().any(|route| route.has_placeholder(name))
        };
        match captures.iter().find(|(name, _)| names_kind(name)) {
            Some((_, kind)) => Digest::of(&(self.identity, "continued", kind)),
            None => Digest::of(&(self.identity, "continued")),
        }
    }

    /// The position that a cursor's text stands for, with the page and offset sent beside it.
    pub(super) fn cursor_at(&self, key: &Key, text: &[u8], numbers: [u64; 2]) -> Result<Position, Malformed> {
        if text.len() > MAX_CURSOR {
            return Err(Malformed::LongCursor);
        }
        // An object is the same cursor when it travels as text in a query.
        let mut text = Document::parse(text).map_or(Cow::from(text), |json| json.root().canonical(&[]).into());
        // A `+` that the client did not escape arrives as a blank.
        // Where cursors are the records' own names, the two are different names.
        let is_name = self.next_escaped.is_some() || self.next.iter().any(super::selector::InResponse::is_in_record);
        if text.contains(&b' ')
            && !is_name
            && (self.guessed || self.cursor.iter().any(|at| matches!(at, InRequest::Query(_) | InRequest::Form(_))))
        {
            text.to_mut().iter_mut().filter(|byte| **byte == b' ').for_each(|byte| *byte = b'+');
        }
        Ok(Position::Cursor(key.digest(&(self.identity, text, numbers))))
    }
}
