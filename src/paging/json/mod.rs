//! JSON read in place: one scan checks the text, and look-ups then jump over what they do not need.
//!
//! No value is built and no number is converted, so a 20-digit id stays exactly as it was sent.

mod bits;
mod literal;
mod nesting;
mod scan;
mod spelling;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::ops::Range;

pub(super) use spelling::{escape, quote};

/// The deepest nesting that is read.
pub(crate) const MAX_DEPTH: usize = 512;

/// A valid JSON object or array.
#[derive(Debug)]
pub(crate) struct Document<'a> {
    text: &'a [u8],
    /// Where `text` starts in the bytes that were given.
    offset: usize,
    outline: Outline,
}

/// What the scan leaves behind.
#[derive(Debug)]
struct Outline {
    /// In the order they open.
    containers: Vec<Container>,
    /// One bit for each byte, set on brackets, on the quotes around strings, and on a literal's first byte and the one after its last.
    edges: Vec<u64>,
}

impl Outline {
    #[inline(always)]
    fn edges_from(&self, from: usize) -> Edges<'_> {
        let word = from / 64;
        Edges { words: &self.edges, word, bits: self.edges.get(word).map_or(0, |bits| bits & !0 << (from % 64)) }
    }

    /// The last edge before `to`.
    fn edge_before(&self, to: usize) -> Option<usize> {
        let mut word = to / 64;
        let mut bits = self.edges.get(word)? & !(!0 << (to % 64));
        while bits == 0 {
            word = word.checked_sub(1)?;
            bits = self.edges[word];
        }
        Some(word * 64 + bits.ilog2() as usize)
    }
}

/// The places of edges, in order. It keeps its word, so that finding one need not wait for the one before.
struct Edges<'a> {
    words: &'a [u64],
    word: usize,
    /// Those of that word that are still to come.
    bits: u64,
}

impl Iterator for Edges<'_> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.word += 1;
            self.bits = *self.words.get(self.word)?;
        }
        let place = self.word * 64 + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(place)
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Container {
    /// Just past the closing bracket.
    end: u32,
    /// The number of the first container that opens after this one closes.
    next: u32,
}

impl<'a> Document<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii_start();
        let offset = bytes.len() - text.len();
        let text = text.trim_ascii_end();
        Some(Self { text, offset, outline: scan::outline(fearless_simd::Level::new(), text)? })
    }

    pub(crate) fn root(&self) -> Node<'_> {
        Node::new(self, 0, 0)
    }

    /// Without the blanks around it.
    pub(crate) fn text(&self) -> &'a [u8] {
        self.text
    }

    /// The member whose value is a string that opens at this place in [`Self::text`], with its name as it is spelled.
    /// The string must begin with a letter, which no closing quote is followed by.
    pub(crate) fn member_at(&self, quote: usize) -> Option<(&'a [u8], Node<'_>)> {
        let Self { text, outline, .. } = self;
        let mut edges = outline.edges_from(quote);
        (edges.next()? == quote && text[..quote].trim_ascii_end().ends_with(b":")).then_some(())?;
        let name_end = outline.edge_before(quote)?;
        let name = text.get(outline.edge_before(name_end)? + 1..name_end)?;
        Some((name, Node::new(self, quote, edges.next()? + 1)))
    }
}

/// One value of a [`Document`]. It is two words, and so travels in registers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Node<'a> {
    document: &'a Document<'a>,
    /// The low half is where it starts. The high half is a container's number, or where any other value ends.
    place: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Object,
    Array,
    String,
    Null,
    /// A number, `true` or `false`.
    Literal,
}

impl<'a> Node<'a> {
    fn new(document: &'a Document<'a>, start: usize, extent: usize) -> Self {
        Self { document, place: (extent as u64) << 32 | start as u64 }
    }

    fn start(self) -> usize {
        self.place as u32 as usize
    }

    fn extent(self) -> usize {
        (self.place >> 32) as usize
    }

    fn end(self) -> usize {
        match self.kind() {
            Kind::Object | Kind::Array => self.document.outline.containers[self.extent()].end as usize,
            _ => self.extent(),
        }
    }

    pub(crate) fn kind(self) -> Kind {
        match self.document.text[self.start()] {
            b'{' => Kind::Object,
            b'[' => Kind::Array,
            b'"' => Kind::String,
            b'n' => Kind::Null,
            _ => Kind::Literal,
        }
    }

    /// Whether it is a string, a number or a boolean.
    pub(crate) fn is_plain(self) -> bool {
        matches!(self.kind(), Kind::String | Kind::Literal)
    }

    /// Where the value stands in the bytes that were parsed.
    pub(crate) fn span(self) -> Range<usize> {
        self.document.offset + self.start()..self.document.offset + self.end()
    }

    /// The elements of an array; nothing for any other value.
    pub(crate) fn elements(self) -> impl Iterator<Item = Node<'a>> {
        self.children(Kind::Array)
    }

    /// The members of an object, repeated names included; nothing for any other value.
    pub(crate) fn members(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Node<'a>)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || Some((children.next()?.text(), children.next()?)))
    }

    /// The values of the members of this name, or of any name.
    pub(crate) fn named(self, name: Option<&str>) -> impl Iterator<Item = Node<'a>> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || children.value_of(name))
    }

    /// The first member of this name.
    #[inline]
    pub(crate) fn member(self, name: &str) -> Option<Self> {
        self.children(Kind::Object).value_of(Some(name))
    }

    /// Whether this string is `text`. Most differ before any escape, and so are never decoded.
    #[inline]
    fn spells(self, text: &str) -> bool {
        let raw = &self.document.text[self.start() + 1..self.extent() - 1];
        match raw.iter().zip(text.as_bytes()).find(|&(&own, &other)| own != other || own == b'\\') {
            Some((b'\\', _)) => *self.text() == *text.as_bytes(),
            Some(_) => false,
            None => raw.len() == text.len(),
        }
    }

    /// The value as text: a string's content, a literal as spelled, a container in canonical form.
    #[inline]
    pub(crate) fn text(self) -> Cow<'a, [u8]> {
        let raw = &self.document.text[self.start()..self.end()];
        match self.kind() {
            // Ids are short, and for those a word at a time beats the call to a vector search.
            Kind::String if memchr::arch::all::memchr::One::new(b'\\').find(raw).is_none() => {
                raw[1..raw.len() - 1].into()
            }
            Kind::String => unescaped(raw).into(),
            Kind::Null | Kind::Literal => raw.into(),
            Kind::Object | Kind::Array => self.canonical(&[]).into(),
        }
    }

    #[inline(always)]
    fn children(self, kind: Kind) -> Children<'a> {
        let (at, end) = if self.kind() == kind { (self.start() + 1, self.end() - 1) } else { (0, 0) };
        let edges = self.document.outline.edges_from(at);
        Children { document: self.document, edges, end, container: self.extent() + 1 }
    }
}

/// Half a surrogate pair has no decoded form, so it is compared as it was spelled.
fn unescaped(string: &[u8]) -> Vec<u8> {
    serde_json::from_slice::<String>(string).map_or_else(|_| string.into(), String::into_bytes)
}

/// The keys and values directly inside a container. The text is known to be valid.
struct Children<'a> {
    document: &'a Document<'a>,
    edges: Edges<'a>,
    end: usize,
    container: usize,
}

impl<'a> Children<'a> {
    /// Goes on to the next member of this name, or of any name.
    #[inline(always)]
    fn value_of(&mut self, name: Option<&str>) -> Option<Node<'a>> {
        loop {
            let (key, value) = (self.next()?, self.next()?);
            if name.is_none_or(|name| key.spells(name)) {
                return Some(value);
            }
        }
    }
}

impl<'a> Iterator for Children<'a> {
    type Item = Node<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Node<'a>> {
        let Document { text, outline, .. } = self.document;
        let start = self.edges.next().filter(|&start| start < self.end)?;
        let extent = match text[start] {
            b'{' | b'[' => {
                let found = outline.containers.get(self.container)?;
                self.edges = outline.edges_from(found.end as usize);
                std::mem::replace(&mut self.container, found.next as usize)
            }
            // The edge that ends a literal is the delimiter after it.
            first => self.edges.next()? + usize::from(first == b'"'),
        };
        Some(Node::new(self.document, start, extent))
    }
}
