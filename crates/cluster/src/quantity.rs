//! Kubernetes quantities as exact byte counts. Floating point would turn `1.1Gi` into the wrong size.

use anyhow::{Context, Result};

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Rounds up to a whole byte.
pub fn parse(text: &str) -> Result<i64> {
    exact(text).with_context(|| format!("{text:?} is not a size between 0 and 8Ei"))
}

fn exact(text: &str) -> Option<i64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (twos, tens) = scale(suffix)?;
    let digits = format!("{whole}{fraction}").parse::<u128>().ok()?.checked_mul(1 << twos)?;
    let tens = tens.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let bytes = match 10_u128.checked_pow(tens.unsigned_abs()) {
        Some(factor) if tens >= 0 => digits.checked_mul(factor)?,
        Some(divisor) => digits.div_ceil(divisor),
        None if tens < 0 => digits.min(1),
        None => return None,
    };
    bytes.try_into().ok()
}

/// The powers of two and of ten that a suffix stands for.
fn scale(suffix: &str) -> Option<(i32, i32)> {
    let place = |table: &[&str]| table.iter().zip(0..).find_map(|(known, at)| (*known == suffix).then_some(at));
    place(&BINARY)
        .map(|at| (10 * at, 0))
        .or_else(|| place(&DECIMAL).map(|at| (0, 3 * at - 9)))
        .or_else(|| Some((0, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

/// With the largest binary suffix that loses nothing.
pub fn format(bytes: i64) -> String {
    let steps = if bytes == 0 { 0 } else { bytes.trailing_zeros() / 10 };
    format!("{}{}", bytes >> (10 * steps), BINARY[steps as usize])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_as_people_write_them() {
        for (text, bytes) in [
            ("0", 0),
            ("1Gi", 1 << 30),
            ("1.5Gi", 3 << 29),
            ("1.1Gi", 1_181_116_007),
            ("1181116006400m", 1_181_116_007),
            ("500M", 500_000_000),
            ("1e9", 1_000_000_000),
            ("1E3", 1000),
            ("1E", 1_000_000_000_000_000_000),
            ("+.5Ki", 512),
            ("1n", 1),
            ("1e-99", 1),
            ("9223372036854775807", i64::MAX),
        ] {
            assert_eq!(parse(text).unwrap(), bytes, "{text}");
        }
        for bad in ["", "Gi", "-1", "1GB", "1 Gi", "1.2.3", "8Ei", "1e99"] {
            assert!(parse(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn formatting_loses_nothing() {
        assert_eq!([0, 1000, 1 << 30, 3 << 29].map(format), ["0", "1000", "1Gi", "1536Mi"]);
        for mut random in fuzz::cases(1000) {
            let bytes = random.i64(0..1 << 20) << random.u32(0..43);
            assert_eq!(parse(&format(bytes)).unwrap(), bytes);
        }
    }

    #[test]
    fn a_size_is_the_least_whole_number_of_bytes_that_covers_it() {
        let units =
            [("m", 1), ("", 1000), ("Ki", 1000 << 10), ("G", 10_u128.pow(12)), ("Ti", 1000 << 40), ("e2", 100_000)];
        for mut random in fuzz::cases(2000) {
            let (millionths, (suffix, millibytes)) = (random.u128(..1 << 44), fuzz::pick(&mut random, &units));
            let text = format!("{}.{:06}{suffix}", millionths / 1_000_000, millionths % 1_000_000);
            let expected = (millionths * millibytes).div_ceil(1_000_000_000);
            assert_eq!(parse(&text).ok(), expected.try_into().ok(), "{text}");
        }
    }

    #[test]
    fn whatever_is_accepted_agrees_with_floating_point() {
        fuzz::assert_both_outcomes(fuzz::texts(&["1.5e9", "+12345678.9", "7E-3", "100Mi", "5n"], 5000).map(|text| {
            let Ok(bytes) = parse(&text) else { return false };
            assert_eq!(parse(&format(bytes)).unwrap(), bytes);
            if let Ok(rough) = text.parse::<f64>() {
                let exact: f64 = bytes.to_string().parse().unwrap();
                assert!((exact - rough).abs() <= 1.0 + rough * 1e-15, "{bytes}");
            }
            true
        }));
    }
}
