use std::time::Duration;

use super::*;

#[derive(clap::Parser, Clone, Debug, Default, PartialEq)]
struct Sample {
    #[arg(long)]
    elect: bool,
    #[arg(long, default_value = "0", value_parser = integer::<i32>)]
    level: i32,
    #[arg(long, default_value = "0", value_parser = duration)]
    wait: Duration,
    #[arg(long, default_value = "")]
    name: String,
}

impl Options for Sample {
    const RETIRED: &'static [Retired] = &[Retired::Renamed("old-name", "name")];
}

fn read(words: impl IntoIterator<Item = String>) -> Result<Sample, Exit> {
    parse(&std::iter::once("sample".into()).chain(words).collect::<Vec<_>>()).map(|parsed| parsed.options)
}

/// Sets one field at random, and returns one of the ways in which Go lets a user say so.
fn set_one(random: &mut fuzz::Rng, sample: &mut Sample) -> Vec<String> {
    let dashes = fuzz::pick(random, &["-", "--"]);
    let (flag, value) = match random.u8(..5) {
        0 => {
            sample.elect = random.bool();
            let values = if sample.elect { ["", "=true", "=1"] } else { ["=F", "=false", "=0"] };
            return vec![format!("{dashes}elect{}", fuzz::pick(random, &values))];
        }
        1 => {
            sample.level = random.i32(..);
            let (sign, size) = (if sample.level < 0 { "-" } else { "" }, sample.level.unsigned_abs());
            let forms = [format!("{size}"), format!("{size:#X}"), format!("0{size:o}"), format!("{size:#b}")];
            ("level", format!("{sign}{}", fuzz::pick(random, &forms)))
        }
        2 => {
            let (hours, millis, nanos) = (random.u64(..100), random.u64(..100_000), random.u64(..2000));
            sample.wait = Duration::from_hours(hours) + Duration::from_millis(millis) + Duration::from_nanos(nanos);
            ("wait", format!("{hours}h{}.{:03}s{nanos}ns", millis / 1000, millis % 1000))
        }
        3 => ("log_dir", "--level=1".into()),
        _ => {
            sample.name = (*fuzz::pick(random, &["", "a=b", "--elect", "-h", "--", "é x"])).into();
            (*fuzz::pick(random, &["name", "old-name"]), sample.name.clone())
        }
    };
    if random.bool() { vec![format!("{dashes}{flag}={value}")] } else { vec![format!("{dashes}{flag}"), value] }
}

#[test]
fn every_spelling_means_the_same_and_the_last_one_counts() {
    for mut random in fuzz::cases(500) {
        let mut expected = Sample::default();
        let words: Vec<_> = (0..random.u8(..8)).flat_map(|_| set_one(&mut random, &mut expected)).collect();
        assert_eq!(read(words.clone()), Ok(expected), "{words:?}");
    }
}

#[test]
fn a_damaged_command_line_is_understood_or_refused_in_one_line() {
    let samples = ["-elect --level -0x1F --wait=1h2.5s", "--old-name x -v=2 --logtostderr=true --logging-format json"];
    fuzz::assert_both_outcomes(fuzz::texts(&samples, 2000).map(|line| match read(line.split(' ').map(String::from)) {
        Err(Exit::Refused(text)) => {
            assert!(text.starts_with("error: ") && !text.contains('\n'), "{text}");
            false
        }
        _ => true,
    }));
}

#[test]
fn any_accepted_duration_fits_gos_and_reads_back() {
    fuzz::assert_both_outcomes(fuzz::texts(&["1h2m3.5s", "2562047h", "300ms", "+.5µs", "-1s"], 5000).map(|text| {
        let Ok(length) = duration(&text) else { return false };
        assert!(i64::try_from(length.as_nanos()).is_ok() && (length.is_zero() || !text.starts_with('-')));
        assert_eq!(duration(&format!("{}s{}ns", length.as_secs(), length.subsec_nanos())), Ok(length));
        true
    }));
}

#[test]
fn accepted_gates_are_the_last_value_given() {
    const GATE: Gate = Gate::Stable("Old");
    fuzz::assert_both_outcomes(fuzz::texts(&["Old=false", "Old=0, WatchList=t,Old = true,"], 3000).map(|text| {
        let Ok(gates) = FeatureGates::parse(&text, &[GATE]) else { return false };
        let last = text.rsplit(',').find(|item| item.contains("Old"));
        assert_eq!(gates.enabled(GATE), last.is_none_or(|item| item.contains(['1', 't', 'T'])));
        true
    }));
}
