//! The decoders, held against themselves in pieces, and deflate against zlib.

use compression_codecs::brotli::params::EncoderParams;
use compression_codecs::core::Level;
use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::{BrotliEncoder, DeflateEncoder, EncodeV2, GzipEncoder, ZlibEncoder, ZstdEncoder};
use flate2::{Decompress, FlushDecompress, Status};

use super::{Coding, Decoder, Undecodable};

const CODINGS: [Coding; 4] = [Coding::Gzip, Coding::Deflate, Coding::Brotli, Coding::Zstd];
const LONGEST: usize = 1 << 20;

/// The first byte names the coding, and the second the size of the pieces.
pub(crate) fn check(input: &[u8]) {
    let [coding, size, wire @ ..] = input else { return };
    let coding = CODINGS[usize::from(*coding) % CODINGS.len()];
    let whole = coding.decode(wire, |size| size <= LONGEST);
    if whole == Err(Undecodable::TooLarge) {
        return;
    }
    let (text, is_whole) = in_pieces(coding, wire.chunks(usize::from(*size) + 1));
    // Only a stream is held to the window that its zstd frame declares.
    if is_whole || coding != Coding::Zstd {
        assert_eq!(whole.as_ref().ok(), is_whole.then_some(&text));
    }
    // A piece that is passed on as it came must give a client no text that the mask has not seen.
    if let Some((expected, has_ended)) = by_zlib(wire).filter(|_| coding == Coding::Deflate) {
        assert!(text.starts_with(&expected));
        assert!(!has_ended || is_whole && text == expected);
    }
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let numbers: String = (0..300).map(|number| format!(r#"{{"id":{}}},"#, number * number)).collect();
    let texts = [b"ab".to_vec(), numbers.clone().into_bytes(), numbers.repeat(50).into_bytes()];
    let seed = |(coding, wire): (Coding, Vec<u8>)| {
        let number = CODINGS.iter().position(|known| *known == coding).unwrap();
        [&[number as u8, 6], &wire[..]].concat()
    };
    texts.iter().flat_map(|text| encodings(text)).map(seed).collect()
}

/// The text up to any damage, and whether the body is whole.
pub(crate) fn in_pieces<'a>(coding: Coding, pieces: impl IntoIterator<Item = &'a [u8]>) -> (Vec<u8>, bool) {
    let (mut decoder, mut text) = (Decoder::new(coding), Vec::new());
    for mut piece in pieces {
        loop {
            let Ok(more) = decoder.read(&mut piece) else { return (text, false) };
            text.extend_from_slice(more);
            if !decoder.may_have_more() {
                break;
            }
        }
    }
    (text, decoder.is_whole())
}

/// The text so far, and whether the stream ends with `wire`. `None` if it is damaged or ends before.
fn by_zlib(wire: &[u8]) -> Option<(Vec<u8>, bool)> {
    let (mut zlib, mut text) = (Decompress::new(wire.first()? & 0x0f == 8), Vec::with_capacity(LONGEST));
    let status = zlib.decompress_vec(wire, &mut text, FlushDecompress::Sync).ok()?;
    (zlib.total_in() == wire.len() as u64).then_some((text, status == Status::StreamEnd))
}

/// `text` in each coding that is read.
pub(crate) fn encodings(text: &[u8]) -> Vec<(Coding, Vec<u8>)> {
    let encoders: [(Coding, Box<dyn EncodeV2>); 5] = [
        (Coding::Gzip, Box::new(GzipEncoder::new(Level::Fastest.into()))),
        (Coding::Deflate, Box::new(ZlibEncoder::new(Level::Default.into()))),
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
