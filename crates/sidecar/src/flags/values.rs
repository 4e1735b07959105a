//! Flag values in Go's notation.

use std::str::FromStr;
use std::time::Duration;

pub fn boolean(text: &str) -> Result<bool, &'static str> {
    match text {
        "1" | "t" | "T" | "true" | "TRUE" | "True" => Ok(true),
        "0" | "f" | "F" | "false" | "FALSE" | "False" => Ok(false),
        _ => Err("expected true or false"),
    }
}

/// Decimal, or with a prefix: `0x`, `0b`, `0o`, or `0` for octal.
pub fn integer<T: TryFrom<i64>>(text: &str) -> Result<T, &'static str> {
    let (negative, text) = split_sign(text);
    let lower = text.to_ascii_lowercase();
    let (digits, radix) = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8)]
        .into_iter()
        .find_map(|(prefix, radix)| Some((lower.strip_prefix(prefix).filter(|rest| !rest.is_empty())?, radix)))
        .unwrap_or((&lower, 10));
    let size = i64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with(['+', '-']));
    let size = size.ok_or("expected a whole number")?;
    T::try_from(if negative { -size } else { size }).map_err(|_| "the number is out of range")
}

/// A number of workers.
pub fn workers(text: &str) -> Result<usize, &'static str> {
    Some(integer(text)?).filter(|count| *count > 0).ok_or("at least one worker is needed")
}

/// Such as `300ms`, `1.5h` or `2h45m`. A negative duration counts as zero, which is how flags that allow it read it.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a duration with a unit, such as 500ms or 1m30s";
    let is_number = |c: char| c.is_ascii_digit() || c == '.';
    let (negative, mut rest) = split_sign(text);
    let mut total = Duration::ZERO;
    if rest == "0" {
        return Ok(total);
    }
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_number(c)).ok_or(EXPECTED)?);
        let (unit, tail) = tail.split_at(tail.find(is_number).unwrap_or(tail.len()));
        let seconds = number.parse::<f64>().map_err(|_| EXPECTED)? * seconds_in(unit).ok_or(EXPECTED)?;
        total = total.saturating_add(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        if i64::try_from(total.as_nanos()).is_err() {
            return Err("the duration is too long");
        }
        if tail.is_empty() {
            return Ok(if negative { Duration::ZERO } else { total });
        }
        rest = tail;
    }
}

pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|length| !length.is_zero()).ok_or("the duration must be above zero")
}

fn seconds_in(unit: &str) -> Option<f64> {
    Some(match unit {
        "ns" => 1e-9,
        "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
        "ms" => 1e-3,
        "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        _ => return None,
    })
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// A value for which the empty string means "not set", as Helm charts often render it.
#[derive(Clone, Debug)]
pub struct OrEmpty<T>(pub Option<T>);

impl<T: FromStr> FromStr for OrEmpty<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.is_empty()).then(|| text.parse()).transpose().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, millis) in
            [("0", 0), ("300ms", 300), ("1.5h", 5_400_000), ("+1m50s", 110_000), ("-5m", 0), (".5s", 500)]
        {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for bad in ["", "5", "s", "1d", "1m30", "1..2s", "1 s", "9999999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
        assert!(positive_duration("0s").is_err());
    }

    #[test]
    fn integers() {
        for (text, number) in [("0", 0), ("-1", -1), ("+12", 12), ("0x1F", 31), ("0b11", 3), ("0o17", 15), ("010", 8)] {
            assert_eq!(integer::<i32>(text), Ok(number), "{text}");
        }
        for bad in ["", "-1", "08", "1.0", "--1", "0x", "0x+1", "4294967296"] {
            assert!(integer::<u32>(bad).is_err(), "{bad}");
        }
    }
}
