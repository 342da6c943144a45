//! One form of a secret, in which each character may be spelled in any of its common escapes.

use std::collections::BTreeMap;

use base64::prelude::*;
use smallvec::{SmallVec, smallvec};

/// Anchors are taken from this many characters at the start of a needle.
pub(super) const WINDOW: usize = 48;
/// The most bytes that one character and a line break can take.
const WIDEST: usize = 24;
/// Shorter Base64 would turn up in other data by chance.
const SHORTEST_BASE64: usize = 8;
/// Where Base64 is wrapped, also inside a JSON string.
const BREAKS: [&[u8]; 4] = [b"\n", b"\r\n", b"\\n", b"\\r\\n"];

pub(super) struct Needle {
    characters: Vec<char>,
    /// For each of its characters.
    spellings: BTreeMap<char, Vec<Vec<u8>>>,
    /// The bytes with which it can start.
    starts: [bool; 256],
    is_base64: bool,
    /// The most bytes that its window takes, and so how far before an anchor it can start.
    pub(super) lead: usize,
    /// The most bytes that all of it takes, in lines of any usual width.
    pub(super) longest: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fit {
    /// The text starts with the needle, which takes this many bytes.
    Whole(usize),
    /// The same, but the text ends within a longer spelling, as `%2` does within `%25`.
    AtLeast(usize),
    /// The text ends before it differs.
    SoFar,
    /// The same, but in a line break after a character or two, as many a line does by chance.
    Paused,
    No,
}

impl Needle {
    /// The secret itself, and its Base64 at each of the three offsets that it can have in other data.
    pub(super) fn all(secret: &str) -> Vec<Self> {
        let encoded = (0..3).map(|offset| {
            let text = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
            // Characters that share bits with the bytes around the secret are not its own.
            text[(offset * 8).div_ceil(6)..((offset + secret.len()) * 8 / 6).max(offset + 1)].to_owned()
        });
        // Servers strip the padding of a key, or split a field at it.
        let unpadded =
            Some(secret.trim_end_matches('=')).filter(|text| (SHORTEST_BASE64..secret.len()).contains(&text.len()));
        encoded
            .filter(|text| text.len() >= SHORTEST_BASE64)
            .map(|text| Self::new(&text, true))
            .chain(unpadded.into_iter().chain([secret]).map(|text| Self::new(text, false)))
            .collect()
    }

    fn new(text: &str, is_base64: bool) -> Self {
        let spellings: BTreeMap<_, _> =
            text.chars().map(|character| (character, spellings(character, is_base64))).collect();
        let mut starts = [false; 256];
        for spelling in text.chars().take(1).flat_map(|first| &spellings[&first]) {
            starts[usize::from(spelling[0])] = true;
        }
        let width = |count, plain| {
            let characters = text.chars().take(count);
            characters.map(|character| if character.is_ascii_alphanumeric() { plain } else { WIDEST }).sum::<usize>()
        };
        let (lead, longest) =
            (width(WINDOW, if is_base64 { br"A\r\n".len() } else { 1 }), width(text.len(), 2) + WIDEST);
        Self { characters: text.chars().collect(), spellings, starts, is_base64, lead, longest }
    }

    /// Its runs of letters and digits, which are never escaped.
    pub(super) fn runs(&self) -> impl Iterator<Item = String> {
        runs_in(self.window()).map(String::from_iter)
    }

    /// Runs of which one stands unbroken in any spelling. `None` if it has too few.
    pub(super) fn sure_runs(&self) -> Option<Vec<String>> {
        // A line break can split one run, but not two.
        let parts = self.window().chunks(if self.is_base64 { self.window().len().div_ceil(2) } else { WINDOW });
        parts.map(|part| runs_in(part).max_by_key(|run| run.len()).map(String::from_iter)).collect()
    }

    fn window(&self) -> &[char] {
        &self.characters[..self.characters.len().min(WINDOW)]
    }

    pub(super) fn shortest(&self) -> usize {
        self.characters.len()
    }

    /// Base64 stays decodable.
    pub(super) fn filler(&self) -> u8 {
        if self.is_base64 { b'A' } else { b'*' }
    }

    #[inline]
    pub(super) fn fit(&self, text: &[u8]) -> Fit {
        if text.first().is_some_and(|first| self.starts[usize::from(*first)]) { self.follow(text) } else { Fit::No }
    }

    #[inline(never)]
    fn follow(&self, text: &[u8]) -> Fit {
        // `%` may be itself or the start of `%25`, so several readings can be alive at once.
        let mut ends: SmallVec<[usize; 4]> = smallvec![0];
        let mut ran_out = false;
        let after = |ends: &[usize], spellings: &mut dyn Iterator<Item = &[u8]>, ran_out: &mut bool| {
            let mut found = SmallVec::<[usize; 4]>::new();
            for spelling in spellings {
                *ran_out |=
                    ends.iter().any(|&end| text.len() - end < spelling.len() && spelling.starts_with(&text[end..]));
                found.extend(
                    ends.iter().filter(|&&end| text[end..].starts_with(spelling)).map(|end| end + spelling.len()),
                );
            }
            found.sort_unstable();
            found.dedup();
            found
        };
        for (count, character) in self.characters.iter().enumerate() {
            // Most steps have one reading, of a byte that can only be itself.
            if let [end] = &mut ends[..]
                && character.is_ascii_alphanumeric()
                && let Some(&byte) = text.get(*end).filter(|byte| !BREAKS.iter().any(|own| own[0] == **byte))
            {
                if char::from(byte) != *character {
                    return if ran_out { Fit::SoFar } else { Fit::No };
                }
                *end += 1;
                continue;
            }
            if self.is_base64 && count > 0 {
                let wrapped = after(&ends, &mut BREAKS.into_iter(), &mut ran_out);
                if count <= 2 && wrapped.contains(&text.len()) {
                    return Fit::Paused;
                }
                ends.extend(wrapped);
            }
            ends = after(&ends, &mut self.spellings[character].iter().map(Vec::as_slice), &mut ran_out);
            if ends.is_empty() {
                return if ran_out { Fit::SoFar } else { Fit::No };
            }
        }
        ends.last().map_or(Fit::No, |&end| if ran_out { Fit::AtLeast(end) } else { Fit::Whole(end) })
    }
}

fn runs_in(characters: &[char]) -> impl Iterator<Item = &[char]> {
    characters.split(|character| !character.is_ascii_alphanumeric()).filter(|run| !run.is_empty())
}

/// How JSON, URLs, XML and HTML write a character, also when one of them is nested in itself.
fn spellings(character: char, is_base64: bool) -> Vec<Vec<u8>> {
    let mut all = vec![character.to_string()];
    if !character.is_ascii_alphanumeric() {
        let (bytes, units, code) =
            (character.to_string().into_bytes(), character.encode_utf16(&mut [0; 2]).to_vec(), u32::from(character));
        for case in [str::to_ascii_lowercase, str::to_ascii_uppercase] {
            for percent in ["%", "%25"] {
                all.push(bytes.iter().map(|byte| percent.to_owned() + &case(&format!("{byte:02x}"))).collect());
            }
            for escape in ["\\u", "\\\\u"] {
                all.push(units.iter().map(|unit| escape.to_owned() + &case(&format!("{unit:04x}"))).collect());
            }
            all.push(format!("&#x{};", case(&format!("{code:x}"))));
        }
        all.extend([format!("&#{code};"), format!("&#{code:03};")]);
        let others: &[&str] = match character {
            '/' if is_base64 => &["\\/", "\\\\/", "\\\\\\/", "_"],
            '+' if is_base64 => &["-"],
            '/' => &["\\/", "\\\\/", "\\\\\\/"],
            '"' => &["\\\"", "\\\\\\\"", "&quot;"],
            '\\' => &["\\\\", "\\\\\\\\"],
            '\'' => &["\\'", "&apos;"],
            '&' => &["&amp;"],
            '<' => &["&lt;"],
            '>' => &["&gt;"],
            // A server may take the one for the other.
            ' ' => &["+"],
            '+' => &[" ", "%20"],
            _ => &[],
        };
        all.extend(others.iter().map(|other| (*other).to_owned()));
    }
    all.sort_unstable();
    all.dedup();
    all.into_iter().map(String::into_bytes).collect()
}
