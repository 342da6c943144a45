//! Content codings: which ones an upstream is offered, and how their bodies are read.

mod decoder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;

pub(crate) use decoder::Decoder;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING};
use http::{HeaderMap, HeaderValue};

use crate::text::items;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Gzip,
    Deflate,
    Brotli,
    Zstd,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Undecodable {
    /// Not one of the codings, or more than one at once.
    Unknown,
    Damaged,
    TooLarge,
}

impl Coding {
    fn named(name: &[u8]) -> Option<Self> {
        let known = [
            ("gzip", Self::Gzip),
            ("x-gzip", Self::Gzip),
            ("deflate", Self::Deflate),
            ("br", Self::Brotli),
            ("zstd", Self::Zstd),
        ];
        known.into_iter().find(|(known, _)| known.as_bytes().eq_ignore_ascii_case(name)).map(|(_, coding)| coding)
    }

    /// The coding of a response's body, if it has one.
    pub(crate) fn of(headers: &HeaderMap) -> Result<Option<Self>, Undecodable> {
        let mut names = items(headers.get_all(CONTENT_ENCODING))
            .filter(|name| !name.is_empty() && !name.eq_ignore_ascii_case(b"identity"));
        match (names.next(), names.next()) {
            (None, _) => Ok(None),
            (Some(name), None) => Self::named(name).map(Some).ok_or(Undecodable::Unknown),
            _ => Err(Undecodable::Unknown),
        }
    }

    /// Those of a client's accepted codings that the proxy can read too.
    pub(crate) fn offer(request: &HeaderMap) -> HeaderValue {
        let readable = |item: &&[u8]| {
            item.split(|&byte| byte == b';').next().and_then(|name| Self::named(name.trim_ascii())).is_some()
        };
        let offered: Vec<_> = items(request.get_all(ACCEPT_ENCODING)).filter(readable).collect();
        // Without the header a server may choose any coding (RFC 9110, section 12.5.3).
        let offer = (!offered.is_empty()).then(|| offered.join(&b", "[..]).try_into().ok());
        offer.flatten().unwrap_or(const { HeaderValue::from_static("identity") })
    }
}

#[cfg(test)]
mod tests {
    use super::fuzz::{check, encodings, in_pieces, seeds};
    use super::*;

    #[test]
    fn every_coding_is_read_whole_or_not_at_all() {
        for length in [1, 4096, 300_000] {
            let text: Vec<u8> = (0..length).map(|n: usize| (n * n % 7) as u8).collect();
            for (coding, bytes) in encodings(&text) {
                for _ in 0..2 {
                    assert_eq!(coding.decode(&bytes, |_| true).as_ref(), Ok(&text), "{coding:?}");
                }
                assert_eq!(coding.decode(&bytes[..bytes.len() - 1], |_| true), Err(Undecodable::Damaged), "{coding:?}");
                assert_eq!(coding.decode(&bytes, |size| size < length), Err(Undecodable::TooLarge), "{coding:?}");
            }
        }
    }

    #[test]
    fn members_after_the_first_are_read_too() {
        for (coding, member) in encodings(b"ab") {
            assert_eq!(coding.decode(&member.repeat(3), |_| true).unwrap(), b"ababab");
            let cut = &member.repeat(2)[..2 * member.len() - 1];
            assert!(coding.decode(cut, |_| true).is_err(), "{coding:?}");
        }
    }

    #[test]
    fn a_stream_reads_the_same_wherever_its_members_and_turns_end() {
        let text: Vec<u8> = (0..200_000_u64).map(|n| (n * n % 20_011 % 251) as u8).collect();
        for first in [1, 40_000, (64 << 10) - 1, 64 << 10, 128 << 10] {
            for ((coding, one), (_, other)) in encodings(&text[..first]).into_iter().zip(encodings(&text[first..])) {
                let wire = [one, other].concat();
                for size in [999, wire.len()] {
                    assert!(in_pieces(coding, wire.chunks(size)) == (text.clone(), true), "{coding:?} {first} {size}");
                }
            }
        }
    }

    #[test]
    fn no_start_of_a_stream_gives_less_text_than_it_gives_zlib() {
        for seed in seeds().iter().filter(|seed| seed[0] == 1) {
            (0..seed.len().min(700)).for_each(|length| check(&seed[..length]));
        }
    }

    #[test]
    fn only_readable_codings_are_offered() {
        let offer =
            |accepted| Coding::offer(&HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(accepted))]));
        assert_eq!(offer("compress, GZIP;q=0.5, *, br"), "GZIP;q=0.5, br");
        assert_eq!(offer("snappy"), "identity");
    }
}
