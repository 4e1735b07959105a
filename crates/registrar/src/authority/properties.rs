use fuzz::Rng;

use super::*;

type Headers = Vec<(Vec<u8>, Vec<u8>)>;

/// RFC 7541, C.4.1 and C.4.2: Huffman coding, which our encoder never uses. The second begins with a table size.
const HUFFMAN: [&[u8]; 2] = [
    b"\x82\x86\x84\x41\x8c\xf1\xe3\xc2\xe5\xf2\x3a\x6b\xa0\xab\x90\xf4\xff",
    b"\x3f\xe1\x1f\x82\x86\x84\xbe\x58\x86\xa8\xeb\x10\x64\x9c\xbf",
];

fn random_headers(random: &mut Rng, longest: usize) -> Headers {
    let header = |_| {
        let name = fuzz::pick(random, &[":authority", ":path", "te", "custom", "other"]);
        (name.as_bytes().to_vec(), vec![random.u8(b'a'..b'd'); random.usize(..3) * longest / 2])
    };
    (0..5).map(header).collect()
}

/// One block in one to three frames, with or without padding and priority.
fn framed(random: &mut Rng, block: &[u8]) -> Vec<u8> {
    let mut cuts = [0, random.usize(..=block.len()), random.usize(..=block.len()), block.len()];
    cuts.sort_unstable();
    let pieces = cuts.windows(2).map(|cut| block[cut[0]..cut[1]].to_vec()).filter(|piece| !piece.is_empty());
    let mut frames: Vec<_> = pieces.map(|payload| Frame { kind: CONTINUATION, flags: 0, stream: 1, payload }).collect();
    let first = &mut frames[0];
    (first.kind, first.flags) = (HEADERS, random.u8(..) & (PADDED | PRIORITY | END_STREAM));
    if first.flags & PRIORITY != 0 {
        first.payload.splice(..0, [9; PRIORITY_BYTES]);
    }
    if first.flags & PADDED != 0 {
        let padding = random.u8(..4);
        first.payload = [&[padding], &first.payload[..], &vec![0; padding.into()]].concat();
    }
    frames.last_mut().unwrap().flags |= END_HEADERS;
    frames.iter().flat_map(|frame| frame.bytes().unwrap()).collect()
}

fn connection(random: &mut Rng, requests: &[Headers]) -> Vec<u8> {
    let mut encoder = Encoder::new();
    let request = |headers: &Headers| {
        let block = encoder.encode(headers.iter().map(|(name, value)| (&name[..], &value[..])));
        let data = Frame { kind: 0, flags: END_STREAM, stream: 1, payload: b"body".into() };
        [framed(random, &block), data.bytes().unwrap()].concat()
    };
    requests.iter().flat_map(request).collect()
}

/// The header blocks that the server receives. Each must be one frame that it can decode.
async fn relayed(frames: &[u8]) -> Vec<Headers> {
    let mut received = Vec::new();
    relay(&[&[0; PREFACE_BYTES], frames].concat()[..], &mut received).await.unwrap_err();
    let (mut rest, mut decoder, mut blocks) = (&received[PREFACE_BYTES..], Decoder::new(), Vec::new());
    while !rest.is_empty() {
        let frame = Frame::read(&mut rest).await.unwrap();
        if frame.kind == HEADERS {
            assert_eq!(frame.flags & !END_STREAM, END_HEADERS);
            blocks.push(decoder.decode(&frame.payload).unwrap());
        }
    }
    blocks
}

fn authorities(blocks: &mut [Headers]) -> impl Iterator<Item = &mut Vec<u8>> {
    blocks.iter_mut().flatten().filter(|(name, _)| name == b":authority").map(|(_, value)| value)
}

#[tokio::test]
async fn only_the_authority_changes_while_the_tables_fill_and_evict() {
    for mut random in fuzz::cases(200) {
        let mut requests: Vec<_> = (0..8).map(|_| random_headers(&mut random, 1500)).collect();
        let received = relayed(&connection(&mut random, &requests)).await;
        authorities(&mut requests).for_each(|value| *value = b"localhost".into());
        assert!(received == requests);
    }
}

#[tokio::test]
async fn whatever_comes_out_of_a_damaged_connection_is_well_formed() {
    let random = &mut Rng::with_seed(1);
    let requests = [(); 2].map(|()| random_headers(random, 8));
    let samples = [connection(random, &requests), HUFFMAN.map(|block| framed(random, block)).concat()];
    let mut complete = Vec::new();
    for frames in fuzz::mutants(&samples, 3000) {
        let mut received = relayed(&frames).await;
        assert!(authorities(&mut received).all(|value| value == b"localhost"));
        complete.push(received.len() >= 2);
    }
    fuzz::assert_both_outcomes(complete.into_iter());
}

#[test]
fn a_damaged_block_is_refused_or_keeps_its_meaning() {
    fuzz::assert_both_outcomes(fuzz::mutants(&HUFFMAN, 2000).map(|block| {
        let Ok(rewritten) = rewrite(&block, &mut Decoder::new(), &mut Encoder::new()) else { return false };
        let mut expected = [Decoder::new().decode(&block).unwrap()];
        authorities(&mut expected).for_each(|value| *value = b"localhost".into());
        assert_eq!([Decoder::new().decode(&rewritten).unwrap()], expected);
        true
    }));
}
