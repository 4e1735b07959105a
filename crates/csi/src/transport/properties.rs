use super::*;

#[test]
fn a_reply_is_accepted_exactly_if_we_would_frame_it_so() {
    let samples = [&b""[..], b"abc", &[7; 300]].map(|message| frame(message).unwrap());
    fuzz::assert_both_outcomes(fuzz::mutants(&samples, 5000).map(|body| {
        let expected = body.get(PREFIX..).filter(|message| frame(message).unwrap() == *body);
        let found = unframe(&Bytes::copy_from_slice(&body));
        assert_eq!(found.as_deref().ok(), expected);
        assert!(found.err().is_none_or(|failure| !failure.from_driver), "a broken reply is no refusal");
        expected.is_some()
    }));
}
