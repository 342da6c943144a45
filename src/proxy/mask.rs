//! Keeps the credential out of every answer: its headers, and its body in whatever form that comes.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderValue};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::body::{self, Stream};
use super::call::{Call, Payload, Reply, Whole};
use super::headers;
use super::refusal::{Fault, Refusal};
use super::share::Share;
use super::stage::Next;
use crate::credential::{Mask, Masker};
use crate::paging::coding::{Coding, Decoder};

/// A compressed body up to this size is held, so that it can go on unchanged or be changed.
const HELD: u64 = 1 << 20;

pub(super) async fn mask(call: &mut Call, next: Next<Call>) -> Result<Reply, Refusal> {
    let mut reply = next.run(call).await?;
    let Some(mask) = reply.mask.clone() else { return Ok(reply) };
    let memory = Arc::clone(call.known.memory());
    in_headers(&mask, &mut reply.headers);

    reply.body = match std::mem::replace(&mut reply.body, Payload::Whole(Whole::default())) {
        Payload::Stream(stream) if !stream.is_end_stream() => {
            Box::pin(screen(&memory, &mask, &mut reply.headers, stream)).await?
        }
        payload => payload,
    };
    let Payload::Whole(whole) = &reply.body else { return Ok(reply) };
    body::aside(whole.text.len().max(whole.wire.len()), move || in_whole(&mask, reply, &memory)).await?
}

fn in_whole(mask: &Mask, mut reply: Reply, memory: &Arc<Share>) -> Result<Reply, Refusal> {
    let Payload::Whole(Whole { wire, text, .. }) = &reply.body else { return Ok(reply) };
    // The headers of a compressed file's members can hold text, too.
    let hidden_beside = || (wire.as_ptr() != text.as_ptr()).then(|| mask.apply(wire))?;
    if let Some(masked) = mask.apply(text).or_else(|| hidden_beside().map(|_| text.to_vec())) {
        reply.change_body(masked, memory)?;
    }
    Ok(reply)
}

async fn screen(
    memory: &Arc<Share>,
    mask: &Arc<Mask>,
    headers: &mut HeaderMap,
    mut stream: Stream,
) -> Result<Payload, Fault> {
    let coding = Coding::of(headers).map_err(|_| Fault::Undecodable)?;
    let length = stream.size_hint().exact();
    if let Some(coding) = coding.filter(|_| length.is_some_and(|length| length <= HELD)) {
        let wire = body::read_page(&mut stream, bytesize::ByteSize(HELD), memory).await?;
        let (packed, memory) = (wire.clone(), Arc::clone(memory));
        let decode = move || body::decode(coding, &packed, bytesize::ByteSize(HELD * 16), &memory);
        match body::aside(coding.likely_size(&wire), decode).await? {
            Ok(text) => return Ok(Payload::Whole(Whole { wire, text, urls: Vec::new() })),
            Err(Fault::Undecodable) => return Err(Fault::Undecodable),
            Err(_) => stream = body::once(wire),
        }
    }
    // A large compressed body of known length is a stored file, whose bytes must not change.
    let verbatim = coding.is_some() && length.is_some_and(|length| length > HELD);
    if coding.is_some() && !verbatim {
        headers::describe_changed_body(headers);
    }
    Ok(Payload::Stream(Screened::new(stream, Arc::clone(mask), coding, verbatim).boxed_unsync()))
}

fn in_headers(mask: &Mask, headers: &mut HeaderMap) {
    headers::remove_all(headers, |name| mask.is_in_name(name.as_str()));
    for value in headers.values_mut() {
        if let Some(masked) = mask.apply(value.as_bytes()) {
            *value = HeaderValue::try_from(masked).unwrap_or(HeaderValue::from_static("*"));
        }
    }
}

/// A body that flows through a [`Masker`].
struct Screened {
    body: Stream,
    mask: Arc<Mask>,
    masker: Masker,
    decoding: Option<Decoding>,
    ready: VecDeque<Frame<Bytes>>,
    ended: bool,
}

struct Decoding {
    decoder: Decoder,
    /// What is left of the latest piece, while the decoder may have more to give from it.
    input: Option<Bytes>,
    /// The bytes decoded from that piece.
    produced: usize,
    /// Pieces that go on as they came, once they are known to be clean. `None` if the text goes on instead.
    verbatim: Option<Vec<Bytes>>,
    /// Reads those pieces undecoded, since a compressed file's own header can hold text.
    beside: Masker,
}

impl Screened {
    fn new(body: Stream, mask: Arc<Mask>, coding: Option<Coding>, verbatim: bool) -> Self {
        let decoding = coding.map(|coding| Decoding {
            decoder: Decoder::new(coding),
            input: None,
            produced: 0,
            verbatim: verbatim.then(Vec::new),
            beside: Masker::new(Arc::clone(&mask)),
        });
        Self { body, masker: Masker::new(Arc::clone(&mask)), mask, decoding, ready: VecDeque::new(), ended: false }
    }

    fn take(&mut self, piece: Bytes) {
        match &mut self.decoding {
            Some(decoding) => {
                if let Some(waiting) = &mut decoding.verbatim {
                    waiting.push(piece.clone());
                    decoding.beside.push(piece.clone());
                }
                (decoding.input, decoding.produced) = (Some(piece), 0);
            }
            None => self.ready.push_back(Frame::data(self.masker.push(piece))),
        }
    }

    /// Decodes one step. Returns whether there was anything to decode.
    fn decode(&mut self) -> Result<bool, Fault> {
        let Some(Decoding { decoder, input: pending @ Some(_), produced, verbatim, beside }) = &mut self.decoding
        else {
            return Ok(false);
        };
        let mut input = pending.take().unwrap_or_default();
        let mut rest = &input[..];
        let text = Bytes::copy_from_slice(decoder.read(&mut rest).map_err(|_| Fault::Undecodable)?);
        input.advance(input.len() - rest.len());
        *pending = decoder.may_have_more().then_some(input);
        *produced += text.len();

        let text = self.masker.push(text);
        match verbatim {
            None => self.ready.push_back(Frame::data(text)),
            Some(_) if self.masker.found || beside.found => {
                return Err(Fault::Broken("a compressed file holds the credential".into()));
            }
            Some(waiting) if pending.is_none() && self.masker.held() <= *produced => {
                let (mut kept, doubtful) = (0, beside.held().max(decoder.lag()).max(self.masker.held().min(1)));
                let last_clean = waiting.iter().rposition(|piece| {
                    let is_clean = kept >= doubtful;
                    kept += piece.len();
                    is_clean
                });
                let clean = last_clean.map_or(0, |last| last + 1);
                self.ready.extend(waiting.drain(..clean).map(Frame::data));
            }
            Some(_) => {}
        }
        Ok(true)
    }

    fn end(&mut self, trailers: Option<HeaderMap>) -> Result<(), Fault> {
        self.ended = true;
        match self.decoding.take() {
            Some(decoding) if !decoding.decoder.is_whole() => return Err(Fault::Undecodable),
            Some(Decoding { verbatim: Some(waiting), .. }) => self.ready.extend(waiting.into_iter().map(Frame::data)),
            _ => self.ready.push_back(Frame::data(self.masker.finish())),
        }
        if let Some(mut trailers) = trailers {
            in_headers(&self.mask, &mut trailers);
            self.ready.push_back(Frame::trailers(trailers));
        }
        Ok(())
    }
}

impl Body for Screened {
    type Data = Bytes;
    type Error = Fault;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        loop {
            // A body that expands a thousandfold must leave other calls their turn.
            let turn = ready!(tokio::task::coop::poll_proceed(cx));
            match self.ready.pop_front() {
                Some(frame) if frame.data_ref().is_some_and(Bytes::is_empty) => {}
                Some(frame) => return Poll::Ready(Some(Ok(frame))),
                None if self.ended => return Poll::Ready(None),
                None => {
                    if !self.decode()? {
                        match ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()?.map(Frame::into_data) {
                            Some(Ok(piece)) => self.take(piece),
                            last => self.end(last.and_then(|frame| frame.err()?.into_trailers().ok()))?,
                        }
                    }
                }
            }
            turn.made_progress();
        }
    }

    /// The `Content-Length` header frames the body where its length is kept.
    fn size_hint(&self) -> SizeHint {
        SizeHint::default()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http_body_util::StreamBody;
    use proptest::prelude::*;

    use super::*;
    use crate::paging::coding::fuzz::{encodings, in_pieces};
    use crate::testing::seeded;

    /// All that comes out of a body that arrives in two pieces, and whether it ended well.
    fn screened(mask: &Arc<Mask>, coding: Coding, wire: &[u8], cut: usize, verbatim: bool) -> (Vec<u8>, bool) {
        let pieces =
            [&wire[..cut], &wire[cut..]].map(|piece| Ok::<_, Infallible>(Frame::data(Bytes::copy_from_slice(piece))));
        let body = StreamBody::new(futures_util::stream::iter(pieces)).map_err(|never| match never {}).boxed_unsync();
        let (mut body, mut out) = (Screened::new(body, Arc::clone(mask), Some(coding), verbatim), Vec::new());
        loop {
            match Pin::new(&mut body).poll_frame(&mut Context::from_waker(std::task::Waker::noop())) {
                Poll::Ready(Some(Ok(frame))) => out.extend(frame.into_data().unwrap()),
                end => return (out, matches!(end, Poll::Ready(None))),
            }
        }
    }

    proptest! {
        #![proptest_config(seeded(2))]

        #[test]
        fn no_coding_escape_or_chunk_boundary_lets_a_secret_out(secret in "sk_[a-zA-Z0-9]{6}[/+=][a-zA-Z0-9/+]{12}[a-z]") {
            let mask = Mask::of(&secret);
            for echo in Mask::echoes(&secret) {
                let text = format!("bad key {echo} end");
                for (coding, wire) in encodings(text.as_bytes()) {
                    for cut in 0..wire.len() {
                        prop_assert_eq!(screened(&mask, coding, &wire, cut, false), (mask.apply(text.as_bytes()).unwrap(), true));
                        let (passed, whole) = screened(&mask, coding, &wire, cut, true);
                        let (seen, _) = in_pieces(coding, [&passed[..]]);
                        // The bytes of a block that is not whole give no text, and yet hold it.
                        prop_assert!(coding != Coding::Zstd || passed.is_empty());
                        prop_assert!(!whole && seen.len() <= "bad key \"QmVhcmVyICB".len(), "{}", seen.escape_ascii());
                    }
                }
            }
        }
    }

    #[test]
    fn a_clean_compressed_file_passes_byte_for_byte() {
        for (coding, wire) in encodings(&b"so far, so good: s".repeat(20_000)) {
            assert_eq!(screened(&Mask::of("sk_0123456789"), coding, &wire, wire.len() / 2, true), (wire, true));
        }
    }
}
