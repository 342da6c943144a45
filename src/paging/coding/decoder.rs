//! Decodes a body, whole or piece by piece. No input makes more text at once than the caller allows.

use std::cell::Cell;

use compression_codecs::core::util::{PartialBuffer, WriteBuffer};
use compression_codecs::{BrotliDecoder, DecodeV2, DecodedSize, ZstdDecoder};
use sirocco::{Format, inflate};

use super::{Coding, Undecodable};

/// The most text that one turn of a stream gives.
const TURN: usize = 64 << 10;
/// The most that the text of a whole body grows by before there is known to be room.
const GROWTH: usize = 1 << 20;

pub(crate) struct Decoder {
    coding: Coding,
    /// It serves each member in turn: to make one costs more than a small member does.
    engine: Option<Engine>,
    is_whole: bool,
    text: Vec<u8>,
    /// Where the current member's text starts. Deflate copies from there on.
    start: usize,
    filled: usize,
}

enum Engine {
    Inflate(Box<inflate::Decoder>),
    Other(Box<dyn DecodeV2 + Send + Sync>),
}

thread_local! {
    /// To make an engine for zstd asks the processor what it can do, which a virtual machine is slow to answer.
    static SPARE_ZSTD: Cell<Option<Engine>> = const { Cell::new(None) };
}

impl Coding {
    /// Decodes a whole body. `room` is asked each time that the text has grown.
    pub(crate) fn decode(self, mut input: &[u8], mut room: impl FnMut(usize) -> bool) -> Result<Vec<u8>, Undecodable> {
        let spare = (self == Self::Zstd).then(|| SPARE_ZSTD.take()).flatten();
        let mut decoder = Decoder { engine: spare, ..Decoder::new(self) };
        // A byte to spare shows that the text has ended.
        let expected = self.claimed_size(input).map_or(input.len() * 6, |size| size.min(input.len() * 64) + 1);
        while decoder.may_have_more() {
            decoder.text.resize(decoder.filled + decoder.filled.max(expected).clamp(4096, GROWTH), 0);
            decoder.fill(&mut input)?;
            room(decoder.filled).then_some(()).ok_or(Undecodable::TooLarge)?;
        }
        let Decoder { is_whole: true, engine, mut text, filled, .. } = decoder else {
            return Err(Undecodable::Damaged);
        };
        // An engine keeps its window, of which as much is resident as its longest text took.
        if self == Self::Zstd && filled < GROWTH {
            SPARE_ZSTD.set(engine);
        }
        text.truncate(filled);
        Ok(text)
    }

    /// How long a whole body's text may well be, for choosing the thread that decodes it.
    pub(crate) fn likely_size(self, wire: &[u8]) -> usize {
        self.claimed_size(wire).unwrap_or(wire.len() * 16).max(wire.len() * 4)
    }

    /// What a whole body says that it decodes to. It may lie.
    fn claimed_size(self, wire: &[u8]) -> Option<usize> {
        match self {
            Self::Gzip => u32::from_le_bytes(*wire.last_chunk()?).try_into().ok(),
            Self::Zstd => ZstdDecoder::decoded_size(wire).ok()?.try_into().ok(),
            Self::Deflate | Self::Brotli => None,
        }
    }
}

impl Decoder {
    pub(crate) fn new(coding: Coding) -> Self {
        Self { coding, engine: None, is_whole: true, text: Vec::new(), start: 0, filled: 0 }
    }

    /// Takes one turn at `input`, and returns the text that came of it.
    pub(crate) fn read(&mut self, input: &mut &[u8]) -> Result<&[u8], Undecodable> {
        if self.may_have_more() {
            self.text.drain(..std::mem::take(&mut self.start));
            self.filled = match &mut self.engine {
                Some(Engine::Inflate(engine)) if !self.is_whole => self.text.len() - engine.make_room(&mut self.text),
                _ => 0,
            };
            self.text.resize(self.filled + TURN, 0);
        }
        let before = self.filled;
        self.fill(input)?;
        Ok(&self.text[before..self.filled])
    }

    /// Whether the last turn ended for lack of room, and not of input.
    pub(crate) fn may_have_more(&self) -> bool {
        self.filled == self.text.len()
    }

    /// How many of the last bytes of input may stand for text that has not come out, or came out last.
    pub(crate) fn lag(&self) -> usize {
        // zstd gives a block's text only when it has the whole block, of up to 128 KiB (RFC 8878, section 3.1.1.2.4).
        if self.coding == Coding::Zstd { 2 * (129 << 10) } else { 0 }
    }

    /// Whether the input so far ends where a stream ends.
    pub(crate) fn is_whole(&self) -> bool {
        self.is_whole
    }

    /// Consumes `input` until it is spent or the text is full.
    fn fill(&mut self, input: &mut &[u8]) -> Result<(), Undecodable> {
        while self.filled < self.text.len() {
            let engine = match (&mut self.engine, input.first()) {
                (Some(engine), _) if !self.is_whole => engine,
                (_, None) => break,
                (Some(engine), _) => engine.restart().map(|()| engine).ok_or(Undecodable::Damaged)?,
                (none, Some(&first)) => none.insert(Engine::new(self.coding, first)),
            };
            if self.is_whole {
                self.start = self.filled;
            }
            let step = engine.decode(input, &mut self.text[self.start..], self.filled - self.start);
            let Step { read, written, has_ended } = step.ok_or(Undecodable::Damaged)?;
            (*input, self.filled, self.is_whole) = (&input[read..], self.filled + written, has_ended);
            if read + written == 0 && !has_ended {
                return if input.is_empty() { Ok(()) } else { Err(Undecodable::Damaged) };
            }
        }
        Ok(())
    }
}

struct Step {
    read: usize,
    written: usize,
    /// The member is at its end.
    has_ended: bool,
}

impl Engine {
    fn new(coding: Coding, first_byte: u8) -> Self {
        let inflate = |format| Self::Inflate(Box::new(inflate::Decoder::new(format)));
        match coding {
            Coding::Gzip => inflate(Format::Gzip),
            // Some servers leave out the zlib wrapper (RFC 9110, section 8.4.1.2).
            Coding::Deflate if first_byte & 0x0f == 8 => inflate(Format::Zlib),
            Coding::Deflate => inflate(Format::Deflate),
            Coding::Brotli => Self::Other(Box::new(BrotliDecoder::new())),
            Coding::Zstd => Self::Other(Box::new(ZstdDecoder::new())),
        }
    }

    fn restart(&mut self) -> Option<()> {
        match self {
            // It begins the next member by itself.
            Self::Inflate(_) => Some(()),
            Self::Other(engine) => engine.reinit().ok(),
        }
    }

    /// `text` holds the first `filled` bytes of the member's own, and room for more.
    fn decode(&mut self, input: &[u8], text: &mut [u8], filled: usize) -> Option<Step> {
        match self {
            Self::Inflate(engine) => {
                let progress = engine.decompress(input, text, false).ok()?;
                Some(Step { read: progress.consumed, written: progress.output.len(), has_ended: progress.done })
            }
            Self::Other(engine) => {
                let (mut input, mut room) =
                    (PartialBuffer::new(input), WriteBuffer::new_initialized(&mut text[filled..]));
                let has_ended = engine.decode(&mut input, &mut room).ok()?;
                Some(Step { read: input.written_len(), written: room.written_len(), has_ended })
            }
        }
    }
}
