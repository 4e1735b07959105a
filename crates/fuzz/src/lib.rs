//! Seeded cases for property tests, and mutated inputs for parsers.
//!
//! Every run tries the same cases. `OUTRIGGER_FUZZ=100` tries a hundred times as many. A case that fails prints its
//! seed or its input.
#![allow(clippy::expect_used, reason = "a panic is how a test fails")]

use std::ops::{Deref, DerefMut};

pub use fastrand::Rng;

/// Pieces that parsers tend to trip over.
const AWKWARD: &str = "\0 \n \" \\ { } [ ] , : . - + = / $ ${ e 0 -1 é 𝄞 null 2147483648 9223372036854775807 1e999";

/// A value that is shown if the test fails while it is in use.
pub struct Case<T> {
    value: T,
    label: String,
}

/// One generator for each case.
pub fn cases(count: u64) -> impl Iterator<Item = Case<Rng>> {
    let factor = std::env::var("OUTRIGGER_FUZZ").map_or(1, |text| text.parse().expect("OUTRIGGER_FUZZ is a number"));
    (0..count * factor).map(|seed| Case { value: Rng::with_seed(seed), label: format!("seed {seed}") })
}

/// Copies of valid inputs, each with a few random changes.
pub fn mutants(samples: &[impl AsRef<[u8]>], count: u64) -> impl Iterator<Item = Case<Vec<u8>>> {
    cases(count).map(|mut random| {
        let mut bytes = pick(&mut random, samples).as_ref().to_vec();
        for _ in 0..1 << random.u8(..3) {
            let donor = pick(&mut random, samples).as_ref();
            mutate(&mut random, &mut bytes, donor);
        }
        Case { label: format!("input b\"{}\"", bytes.escape_ascii()), value: bytes }
    })
}

/// Like [`mutants`], for parsers of text.
pub fn texts(samples: &[impl AsRef<[u8]>], count: u64) -> impl Iterator<Item = Case<String>> {
    mutants(samples, count).map(|mut bytes| Case {
        value: String::from_utf8_lossy(&bytes).into_owned(),
        label: std::mem::take(&mut bytes.label),
    })
}

pub fn pick<'a, T>(random: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[random.usize(..choices.len())]
}

/// A fuzzer whose inputs are all refused, or all accepted, tests half of its parser at most.
#[track_caller]
pub fn assert_both_outcomes(accepted: impl Iterator<Item = bool>) {
    let (yes, no) = accepted.fold((0, 0), |(yes, no), accepted| (yes + u64::from(accepted), no + u64::from(!accepted)));
    println!("{yes} inputs were accepted and {no} refused");
    assert!(yes.min(no) * 100 > yes + no, "under 1% of the inputs had one of the outcomes");
}

fn mutate(random: &mut Rng, bytes: &mut Vec<u8>, donor: &[u8]) {
    let span = |random: &mut Rng, length: usize| {
        let start = random.usize(..=length);
        start..length.min(start + (1 << random.u8(..5)) - 1)
    };
    let place = span(random, bytes.len());
    let replacement = match random.u8(..7) {
        0 => return bytes.truncate(place.start),
        1 | 2 if place.start < bytes.len() => return bytes[place.start] ^= 1 << random.u8(..8),
        3 => bytes[place.clone()].repeat(random.usize(..5)),
        4 => donor[span(random, donor.len())].to_vec(),
        5 => vec![0xff; place.len()],
        _ => pick(random, &AWKWARD.split(' ').collect::<Vec<_>>()).as_bytes().to_vec(),
    };
    bytes.splice(place, replacement);
}

impl<T> Deref for Case<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for Case<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for Case<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The failing case has the {}", self.label);
        }
    }
}
