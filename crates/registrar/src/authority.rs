//! Makes the kubelet's requests acceptable to `h2`.
//!
//! The kubelet sends the percent-encoded socket path as `:authority`, and `h2` resets such a stream before any layer
//! sees it. Header compression is stateful, so every header block is decoded and encoded again, with the authority
//! replaced. All other frames pass unchanged.

#[cfg(test)]
mod properties;

use std::io::{Error, Result};

use loona_hpack::{Decoder, Encoder};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const PREFACE_BYTES: usize = 24;
/// The protocol's initial limits, which our server does not raise.
const LARGEST_FRAME: usize = 16_384;
const LARGEST_TABLE: usize = 4096;
/// The kubelet's take a few hundred bytes. This also makes any block that we accept fit one frame.
const LARGEST_HEADERS: usize = 8192;

const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_STREAM: u8 = 0x1;
const END_HEADERS: u8 = 0x4;
const PADDED: u8 = 0x8;
const PRIORITY: u8 = 0x20;
const PRIORITY_BYTES: usize = 5;

#[derive(Clone, Debug, PartialEq)]
struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

/// Copies what a client sends. Ends with an error when the client closes or breaks the protocol.
pub(crate) async fn relay(mut client: impl AsyncRead + Unpin, mut server: impl AsyncWrite + Unpin) -> Result<()> {
    let mut preface = [0; PREFACE_BYTES];
    client.read_exact(&mut preface).await?;
    server.write_all(&preface).await?;
    let (mut decoder, mut encoder) = (Decoder::new(), Encoder::new());
    decoder.set_max_allowed_table_size(LARGEST_TABLE);
    loop {
        let mut frame = Frame::read(&mut client).await?;
        if frame.kind == HEADERS {
            let block = whole_block(&frame, &mut client).await?;
            frame.payload = rewrite(&block, &mut decoder, &mut encoder)?;
            frame.flags = (frame.flags & END_STREAM) | END_HEADERS;
        }
        server.write_all(&frame.bytes()?).await?;
    }
}

/// The header block without padding or priority, with its continuations.
async fn whole_block(first: &Frame, client: &mut (impl AsyncRead + Unpin)) -> Result<Vec<u8>> {
    let padded = first.flags & PADDED != 0;
    let start = usize::from(padded) + if first.flags & PRIORITY == 0 { 0 } else { PRIORITY_BYTES };
    let padding = first.payload.first().filter(|_| padded).map_or(0, |length| usize::from(*length));
    let fragment = first.payload.len().checked_sub(padding).and_then(|end| first.payload.get(start..end));
    let (mut block, mut flags) = (fragment.ok_or_else(|| Error::other("bad padding"))?.to_vec(), first.flags);
    while flags & END_HEADERS == 0 {
        let next = Frame::read(client).await?;
        if next.kind != CONTINUATION || next.stream != first.stream || block.len() > LARGEST_HEADERS {
            return Err(Error::other("a header block is broken off or too large"));
        }
        block.extend(next.payload);
        flags = next.flags;
    }
    Ok(block)
}

fn rewrite(block: &[u8], decoder: &mut Decoder, encoder: &mut Encoder) -> Result<Vec<u8>> {
    /// What HPACK adds to a header's size.
    const OVERHEAD: usize = 32;
    let (mut headers, mut size) = (Vec::new(), 0);
    let decoded = decoder.decode_with_cb(block, |name, value| {
        size += name.len() + value.len() + OVERHEAD;
        if size <= LARGEST_HEADERS {
            let value = if *name == *b":authority" { b"localhost".into() } else { value.into_owned() };
            headers.push((name.into_owned(), value));
        }
    });
    decoded.map_err(Error::other)?;
    if size > LARGEST_HEADERS {
        return Err(Error::other("the headers are too large"));
    }
    Ok(encoder.encode(headers.iter().map(|(name, value)| (&name[..], &value[..]))))
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> Result<Self> {
        let mut head = [0; 9];
        from.read_exact(&mut head).await?;
        let [high, middle, low, kind, flags, stream @ ..] = head;
        let length = u32::from_be_bytes([0, high, middle, low]) as usize;
        if length > LARGEST_FRAME {
            return Err(Error::other("a frame is too large"));
        }
        let mut payload = vec![0; length];
        from.read_exact(&mut payload).await?;
        Ok(Self { kind, flags, stream: u32::from_be_bytes(stream), payload })
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let length = u32::try_from(self.payload.len()).map_err(Error::other)?.to_be_bytes();
        Ok([&length[1..], &[self.kind, self.flags], &self.stream.to_be_bytes(), &self.payload].concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, flags: u8, payload: &[u8]) -> Frame {
        Frame { kind, flags, stream: 1, payload: payload.into() }
    }

    /// What the server receives, and why the relay ended.
    async fn pass(frames: &[Frame]) -> (Vec<Frame>, String) {
        let sent: Vec<_> =
            [0; PREFACE_BYTES].into_iter().chain(frames.iter().flat_map(|frame| frame.bytes().unwrap())).collect();
        let (mut received, mut frames) = (Vec::new(), Vec::new());
        let error = relay(&sent[..], &mut received).await.unwrap_err();
        let mut rest = &received[PREFACE_BYTES..];
        while !rest.is_empty() {
            frames.push(Frame::read(&mut rest).await.unwrap());
        }
        (frames, error.to_string())
    }

    fn headers(authority: &str) -> Vec<(Vec<u8>, Vec<u8>)> {
        [(":authority", authority), ("custom", "indexed")].map(|(name, value)| (name.into(), value.into())).into()
    }

    #[tokio::test]
    async fn the_authority_is_replaced_however_the_block_is_framed() {
        let (mut client, original) = (Encoder::new(), headers("%2Fvar%2Flib%2Fkubelet"));
        let [first, second] =
            [(); 2].map(|()| client.encode(original.iter().map(|(name, value)| (&name[..], &value[..]))));
        let (data, (start, rest)) = (frame(0, END_STREAM, b"body"), first.split_at(3));
        let (received, _) = pass(&[
            frame(HEADERS, PADDED | PRIORITY, &[&[2][..], &[0; PRIORITY_BYTES], start, &[0, 0]].concat()),
            frame(CONTINUATION, END_HEADERS, rest),
            data.clone(),
            frame(HEADERS, END_HEADERS | END_STREAM, &second),
        ])
        .await;
        let mut server = Decoder::new();
        assert_eq!(received[1], data);
        for (frame, flags) in [(&received[0], END_HEADERS), (&received[2], END_HEADERS | END_STREAM)] {
            assert_eq!((frame.flags, server.decode(&frame.payload).unwrap()), (flags, headers("localhost")));
        }
    }

    #[tokio::test]
    async fn malformed_or_huge_blocks_end_the_connection() {
        const STATIC_ENTRY: u8 = 0x82;
        for (frames, cause) in [
            (vec![frame(HEADERS, END_HEADERS | PADDED, &[9, 0])], "bad padding"),
            (vec![frame(HEADERS, 0, &[]), frame(0, 0, &[])], "broken off"),
            (vec![frame(HEADERS, END_HEADERS, &[STATIC_ENTRY; 1000])], "too large"),
            (vec![frame(0, 0, &vec![0; LARGEST_FRAME + 1])], "too large"),
        ] {
            let (received, error) = pass(&frames).await;
            assert!(received.is_empty() && error.contains(cause), "{error}");
        }
    }
}
