//! Writes the members of a line's JSON object.
//!
//! Two lines are written for every call, so this goes straight to bytes. The output is printable
//! ASCII, whatever an agent sent: it is safe to `cat`, and no change of encoding breaks its hash.

use std::io::Write;

use super::line::Hash;
use crate::clock::Time;
use crate::paging::Digest;
use crate::traversal::{
    ApprovalId, Basis, Caveats, Completion, Reason, RequestId, Seen, Spending, Standing, TraversalId, View,
};

/// Of a member. Names are constants in `event.rs` and here, and none comes from input.
const LONGEST_NAME: usize = 28;

/// An object that is open.
pub(super) struct Fields<'a>(pub(super) &'a mut Vec<u8>);

impl Fields<'_> {
    /// Inlined, the name and its punctuation are one constant, and the copy is no call.
    #[inline(always)]
    pub(super) fn put(&mut self, name: &'static str, value: impl Value) -> &mut Self {
        let (mut lead, end) = ([b'"'; LONGEST_NAME + 4], name.len() + 3);
        (lead[0], lead[end]) = (b',', b':');
        lead[2..end - 1].copy_from_slice(name.as_bytes());
        match self.0.last() {
            Some(b'{') => self.0.extend_from_slice(&lead[1..=end]),
            _ => self.0.extend_from_slice(&lead[..=end]),
        }
        value.write(self.0);
        self
    }

    /// Leaves the member out if there is no value.
    #[inline(always)]
    pub(super) fn some(&mut self, name: &'static str, value: Option<impl Value>) -> &mut Self {
        match value {
            Some(value) => self.put(name, value),
            None => self,
        }
    }

    /// Leaves the member out if it is false.
    #[inline]
    pub(super) fn flag(&mut self, name: &'static str, value: bool) -> &mut Self {
        self.some(name, value.then_some(true))
    }
}

pub(super) fn object(out: &mut Vec<u8>, members: impl FnOnce(&mut Fields<'_>)) {
    out.push(b'{');
    members(&mut Fields(out));
    out.push(b'}');
}

pub(super) fn array(out: &mut Vec<u8>, elements: impl Iterator<Item = impl Value>) {
    out.push(b'[');
    for (number, element) in elements.enumerate() {
        out.extend((number > 0).then_some(b','));
        element.write(out);
    }
    out.push(b']');
}

#[inline]
fn quoted(out: &mut Vec<u8>, plain: &[u8]) {
    out.push(b'"');
    out.extend_from_slice(plain);
    out.push(b'"');
}

pub(super) trait Value {
    fn write(self, out: &mut Vec<u8>);
}

impl Value for &str {
    fn write(self, out: &mut Vec<u8>) {
        let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
        if self.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
            return quoted(out, self.as_bytes());
        }
        out.push(b'"');
        for unit in self.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte) if is_plain(byte) => out.push(byte),
                Ok(byte @ (b'"' | b'\\')) => out.extend([b'\\', byte]),
                Ok(b'\n') => out.extend(br"\n"),
                _ => drop(write!(out, r"\u{unit:04x}")),
            }
        }
        out.push(b'"');
    }
}

impl<T: Value> Value for Option<T> {
    fn write(self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.write(out),
            None => out.extend_from_slice(b"null"),
        }
    }
}

/// Text of our own, which needs no escape.
pub(super) struct Word(pub(super) &'static str);

/// A traversal as a whole, and the words for the end of its list. Its id, counts and cursor are in the line already.
pub(super) struct Whole<'a>(pub(super) &'a Standing, pub(super) &'a str);

impl Value for Whole<'_> {
    fn write(self, out: &mut Vec<u8>) {
        let Self(whole, end) = self;
        let [last_call, deadline, kept] =
            [whole.last_call, whole.deadline, whole.kept_until].map(|time| time.since(whole.started));
        let times =
            [whole.started.since(Time::default()), last_call, deadline, kept].map(|span| span.as_millis() as u64);
        object(out, |fields| {
            fields.put("query", whole.query).put("state", whole.reason);
            fields.some("caveats", Some(whole.caveats).filter(|caveats| !caveats.is_empty())).some("view", whole.view);
            fields
                .some("page_size", whole.page_size)
                .flag("continued", whole.continued)
                .flag("finished", whole.finished);
            fields.some("end", whole.ended.then_some(end)).some("same_as_previous", whole.same_as_previous);
            fields.put("times", times);
        });
    }
}

/// Says in a line for each type how it is written.
macro_rules! values {
    ($out:ident; $($value:ident: $type:ty => $write:expr;)*) => {$(
        impl Value for $type {
            fn write(self, $out: &mut Vec<u8>) {
                let $value = self;
                $write;
            }
        }
    )*};
}

values! {
    out;
    flag: bool => out.extend_from_slice(if flag { b"true" } else { b"false" });
    number: u64 => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    number: u16 => u64::from(number).write(out);
    time: Time => drop(write!(out, r#""{:.3}""#, time.timestamp()));
    word: Word => quoted(out, word.0.as_bytes());
    hash: Hash => quoted(out, &hash.0);
    digest: Digest => quoted(out, &digest.spelled());
    request: RequestId => quoted(out, &request.spelled());
    traversal: TraversalId => quoted(out, &traversal.spelled());
    approval: ApprovalId => quoted(out, &approval.spelled());
    completion: Completion => quoted(out, completion.code().as_bytes());
    reason: Reason => quoted(out, reason.code().as_bytes());
    view: View => quoted(out, view.code().as_bytes());
    caveats: Caveats => array(out, caveats.iter());
    numbers: [u64; 4] => array(out, numbers.into_iter());
    seen: Seen => object(out, |fields| {
        fields.put("pages", seen.pages).put("records", seen.records);
        fields.put("unique", seen.unique).put("calls", seen.calls);
    });
    spent: Spending => object(out, |fields| {
        fields.put("window", spent.window).put("step", spent.step).put("requests", spent.requests);
        fields.put("pages", spent.pages).put("records", spent.records);
    });
    basis: Basis => object(out, |fields| {
        fields.put("traversal", basis.traversal).put("completion", basis.completion);
        fields.put("reason", basis.reason).put("view", basis.view);
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    fn written(value: impl Value) -> Vec<u8> {
        let mut out = Vec::new();
        value.write(&mut out);
        out
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn any_text_comes_back_from_printable_ascii(text in "(?s).{0,20}") {
            let out = written(&*text);
            prop_assert!(out.iter().all(|byte| (b' '..=b'~').contains(byte)));
            prop_assert_eq!(serde_json::from_slice::<String>(&out).unwrap(), text);
        }

        #[test]
        fn ids_are_spelled_as_in_the_headers(number: u64) {
            prop_assert_eq!(written(RequestId(number)), format!("\"r{number:016x}\"").into_bytes());
            prop_assert_eq!(RequestId(number).to_string(), format!("r{number:016x}"));
            let digest = Digest::of(&number);
            prop_assert_eq!(written(digest), format!("\"{digest}\"").into_bytes());
            prop_assert_eq!(digest.to_string(), format!("{:016x}", digest.shown()));
        }
    }
}
