//! Content codings: which ones an upstream is offered, and how their bodies are read.

use std::io;

use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::{BrotliDecoder, DecodeV2, DecodedSize, DeflateDecoder, GzipDecoder, ZlibDecoder, ZstdDecoder};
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

    /// What a whole body says that it decodes to. It may lie.
    fn claimed_size(self, wire: &[u8]) -> Option<usize> {
        match self {
            Self::Gzip => u32::from_le_bytes(*wire.last_chunk()?).try_into().ok(),
            Self::Zstd => ZstdDecoder::decoded_size(wire).ok()?.try_into().ok(),
            Self::Deflate | Self::Brotli => None,
        }
    }

    /// Decodes a whole body. `room` is asked before the output grows to a size.
    pub(crate) fn decode(self, mut input: &[u8], mut room: impl FnMut(usize) -> bool) -> Result<Vec<u8>, Undecodable> {
        const STEP: usize = 1 << 20;
        let mut decoder = Decoder::new(self);
        let (mut output, mut filled) = (Vec::new(), 0);
        // A byte to spare shows that the text has ended.
        let expected = self.claimed_size(input).map_or(input.len() * 6, |size| size.min(input.len() * 64) + 1);
        loop {
            let size = filled + filled.max(expected).clamp(4096, STEP);
            output.resize(size, 0);
            filled += decoder.read(&mut input, &mut output[filled..]).map_err(|_| Undecodable::Damaged)?;
            if !room(filled) {
                return Err(Undecodable::TooLarge);
            }
            if filled < size {
                output.truncate(filled);
                return if decoder.is_whole() { Ok(output) } else { Err(Undecodable::Damaged) };
            }
        }
    }
}

/// Decodes a body piece by piece, so that no input can demand more memory than the caller gives.
pub(crate) struct Decoder {
    coding: Coding,
    /// It serves each member in turn: to make one costs more than a small member does.
    member: Option<Box<dyn DecodeV2 + Send + Sync>>,
    is_whole: bool,
}

impl Decoder {
    pub(crate) fn new(coding: Coding) -> Self {
        Self { coding, member: None, is_whole: true }
    }

    /// Consumes `input` until it is spent or `output` is full, and returns the bytes written.
    pub(crate) fn read(&mut self, input: &mut &[u8], output: &mut [u8]) -> io::Result<usize> {
        let mut output = WriteBuffer::new_initialized(output);
        while !output.has_no_spare_space() {
            let member = match (&mut self.member, input.first()) {
                (Some(member), _) if !self.is_whole => member,
                (_, None) => break,
                (Some(member), _) => member.reinit().map(|()| member)?,
                (none, Some(&first)) => none.insert(Self::member(self.coding, first)),
            };
            self.is_whole = false;
            let (mut source, before) = (PartialBuffer::new(*input), output.written_len());
            let ended = match member.decode(&mut source, &mut output) {
                // With no input a decoder hands over what it holds, and zlib calls having nothing an error.
                Err(_) if input.is_empty() => false,
                result => result?,
            };
            *input = &input[source.written_len()..];
            if ended {
                self.is_whole = true;
            } else if source.written_len() == 0 && output.written_len() == before {
                return if input.is_empty() { Ok(before) } else { Err(io::ErrorKind::InvalidData.into()) };
            }
        }
        Ok(output.written_len())
    }

    /// Whether the input so far ends where a stream ends.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_whole
    }

    fn member(coding: Coding, first_byte: u8) -> Box<dyn DecodeV2 + Send + Sync> {
        match coding {
            Coding::Gzip => Box::new(GzipDecoder::new()),
            // Some servers leave out the zlib wrapper (RFC 9110, section 8.4.1.2).
            Coding::Deflate if first_byte & 0x0f == 8 => Box::new(ZlibDecoder::new()),
            Coding::Deflate => Box::new(DeflateDecoder::new()),
            Coding::Brotli => Box::new(BrotliDecoder::new()),
            Coding::Zstd => Box::new(ZstdDecoder::new()),
        }
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use compression_codecs::brotli::params::EncoderParams;
    use compression_codecs::core::Level;
    use compression_codecs::{BrotliEncoder, DeflateEncoder, EncodeV2, GzipEncoder, ZlibEncoder, ZstdEncoder};

    use super::*;

    /// `text` in each coding that is read.
    pub(crate) fn encodings(text: &[u8]) -> Vec<(Coding, Vec<u8>)> {
        let encoders: [(Coding, Box<dyn EncodeV2>); 5] = [
            (Coding::Gzip, Box::new(GzipEncoder::new(Level::Fastest.into()))),
            (Coding::Deflate, Box::new(ZlibEncoder::new(Level::Fastest.into()))),
            (Coding::Deflate, Box::new(DeflateEncoder::new(Level::Fastest.into()))),
            (Coding::Brotli, Box::new(BrotliEncoder::new(EncoderParams::default().quality(Level::Fastest)))),
            (Coding::Zstd, Box::new(ZstdEncoder::new(1))),
        ];
        let encode = |(coding, mut encoder): (Coding, Box<dyn EncodeV2>)| {
            let mut bytes = vec![0; text.len() + 1024];
            let (mut input, mut output) = (PartialBuffer::new(text), WriteBuffer::new_initialized(&mut bytes));
            while !input.unwritten().is_empty() {
                encoder.encode(&mut input, &mut output).unwrap();
            }
            while !encoder.finish(&mut output).unwrap() {}
            (coding, output.written().to_vec())
        };
        encoders.map(encode).into()
    }

    #[test]
    fn every_coding_is_read_whole_or_not_at_all() {
        for length in [1, 4096, 300_000] {
            let text: Vec<u8> = (0..length).map(|n: usize| (n * n % 7) as u8).collect();
            for (coding, bytes) in encodings(&text) {
                assert_eq!(coding.decode(&bytes, |_| true).as_ref(), Ok(&text), "{coding:?}");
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
    fn only_readable_codings_are_offered() {
        let offer =
            |accepted| Coding::offer(&HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(accepted))]));
        assert_eq!(offer("compress, GZIP;q=0.5, *, br"), "GZIP;q=0.5, br");
        assert_eq!(offer("snappy"), "identity");
    }
}
