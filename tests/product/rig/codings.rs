//! Compression, as servers apply it.

use compression_codecs::brotli::params::EncoderParams;
use compression_codecs::core::Level;
use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::{BrotliEncoder, DeflateEncoder, EncodeV2, GzipEncoder, ZlibEncoder, ZstdEncoder};

/// `raw deflate` is what some servers send as `deflate`: the stream without its zlib wrapper.
pub(crate) const CODINGS: [&str; 5] = ["gzip", "deflate", "raw deflate", "br", "zstd"];

pub(crate) fn compress(coding: &str, text: &[u8]) -> Vec<u8> {
    let mut encoder: Box<dyn EncodeV2> = match coding {
        "gzip" => Box::new(GzipEncoder::new(Level::Fastest.into())),
        "deflate" => Box::new(ZlibEncoder::new(Level::Fastest.into())),
        "raw deflate" => Box::new(DeflateEncoder::new(Level::Fastest.into())),
        "br" => Box::new(BrotliEncoder::new(EncoderParams::default().quality(Level::Fastest))),
        "zstd" => Box::new(ZstdEncoder::new(1)),
        _ => panic!("no encoder for {coding}"),
    };
    let mut space = vec![0; 2 * text.len() + 1024];
    let (mut input, mut output) = (PartialBuffer::new(text), WriteBuffer::new_initialized(&mut space));
    while !input.unwritten().is_empty() {
        encoder.encode(&mut input, &mut output).unwrap();
    }
    while !encoder.finish(&mut output).unwrap() {}
    output.written().to_vec()
}
