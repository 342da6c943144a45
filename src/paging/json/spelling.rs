//! Values written out again.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::{Kind, Node};
use crate::text::hex;

impl Node<'_> {
    /// Writes the value as it came, but for the blanks between its tokens, and a line break.
    pub(crate) fn write_line(self, out: &mut Vec<u8>) {
        let mut raw = &self.document.text[self.start()..self.end()];
        if memchr::memchr2(b'\n', b'\r', raw).is_some() {
            while let Some(quote) = memchr::memchr(b'"', raw) {
                let end = string_end(raw, quote).unwrap_or(raw.len());
                out.extend(raw[..quote].iter().filter(|byte| !byte.is_ascii_whitespace()));
                out.extend_from_slice(&raw[quote..end]);
                raw = &raw[end..];
            }
            out.extend(raw.iter().filter(|byte| !byte.is_ascii_whitespace()));
        } else {
            out.extend_from_slice(raw);
        }
        out.push(b'\n');
    }

    /// The same, with the members of one name as an array, since most readers would keep only one of them.
    pub(crate) fn write_grouped_line(self, out: &mut Vec<u8>) {
        self.write_grouped(out);
        out.push(b'\n');
    }

    fn write_grouped(self, out: &mut Vec<u8>) {
        if self.kind() != Kind::Object {
            return out.extend_from_slice(&self.document.text[self.span()]);
        }
        let mut groups = IndexMap::<_, SmallVec<[_; 1]>, RandomState>::default();
        self.members().for_each(|(name, value)| groups.entry(name).or_default().push(value));
        out.push(b'{');
        for (number, (name, values)) in groups.iter().enumerate() {
            out.extend((number > 0).then_some(b','));
            quote(name, out);
            let is_array = values.len() > 1;
            out.push(b':');
            out.extend(is_array.then_some(b'['));
            for (number, value) in values.iter().enumerate() {
                out.extend((number > 0).then_some(b','));
                value.write_grouped(out);
            }
            out.extend(is_array.then_some(b']'));
        }
        out.push(b'}');
    }

    /// Spells the value without blanks, with sorted keys and uniform escapes.
    ///
    /// The members at `omit` are left out, and so is an object on the way to one that holds nothing else.
    pub(crate) fn canonical(self, omit: &[&[String]]) -> Vec<u8> {
        let mut out = Vec::new();
        self.spell(omit, &mut out);
        out
    }

    fn spell(self, omit: &[&[String]], out: &mut Vec<u8>) {
        match self.kind() {
            Kind::String => quote(&self.text(), out),
            Kind::Null | Kind::Literal => out.extend_from_slice(&self.text()),
            Kind::Array => {
                out.push(b'[');
                for (number, element) in self.elements().enumerate() {
                    element.spell_child(itoa::Buffer::new().format(number).as_bytes(), false, omit, out);
                }
                out.push(b']');
            }
            Kind::Object => {
                let mut members: Vec<_> = self.members().collect();
                members.sort_by(|(a, _), (b, _)| a.cmp(b));
                out.push(b'{');
                members.into_iter().for_each(|(name, value)| value.spell_child(&name, true, omit, out));
                out.push(b'}');
            }
        }
    }

    /// `step` leads here from the container that is open in `out`, and `omit` starts there.
    fn spell_child(self, step: &[u8], is_member: bool, omit: &[&[String]], out: &mut Vec<u8>) {
        let steps = omit.iter().filter_map(|path| path.split_first());
        let below: Vec<_> = steps.filter(|(own, _)| own.as_bytes() == step).map(|(_, rest)| rest).collect();
        if below.iter().any(|rest| rest.is_empty()) {
            return;
        }
        let before = out.len();
        if !matches!(out.last(), Some(b'{' | b'[')) {
            out.push(b',');
        }
        if is_member {
            quote(step, out);
            out.push(b':');
        }
        let value = out.len();
        self.spell(&below, out);
        if !below.is_empty() && matches!(&out[value..], b"{}" | b"null") {
            out.truncate(before);
        }
    }
}

pub(in crate::paging) fn quote(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let mut rest = text;
    let is_special = |&byte: &u8| (byte == b'"') | (byte == b'\\') | (byte < 0x20);
    // Few texts need an escape, and a search that never stops early is one that the compiler can vectorise.
    let any = text.iter().fold(false, |any, byte| any | is_special(byte));
    while any && let Some(at) = rest.iter().position(is_special) {
        out.extend_from_slice(&rest[..at]);
        escape(rest[at], out);
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
    out.push(b'"');
}

/// Writes a byte as it stands in a string.
#[inline]
pub(in crate::paging) fn escape(byte: u8, out: &mut Vec<u8>) {
    match byte {
        b'"' | b'\\' => out.extend([b'\\', byte]),
        ..0x20 => {
            let mut escape = *br"\u0000";
            hex(&[byte], &mut escape[4..]);
            out.extend(escape);
        }
        _ => out.push(byte),
    }
}

fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += memchr::memchr2(b'"', b'\\', text.get(at..)?)?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}
