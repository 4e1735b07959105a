//! Log lines in klog's text and JSON layouts, so that existing log pipelines keep working.

use std::fmt::Write as _;
use std::io::Write as _;

use jiff::{Timestamp, tz::Offset};
use log::kv::{self, Key, VisitSource};
use log::{Level, LevelFilter, Log, Metadata, Record};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The `-v` from which each piece of work is logged, and the one from which each CSI message is.
const DEBUG: u32 = 2;
const TRACE: u32 = 5;

pub(crate) fn init(format: Format, verbosity: u32) {
    if log::set_boxed_logger(Box::new(format)).is_ok() {
        log::set_max_level(match verbosity {
            0..DEBUG => LevelFilter::Info,
            DEBUG..TRACE => LevelFilter::Debug,
            _ => LevelFilter::Trace,
        });
    }
}

impl Log for Format {
    /// Libraries stay silent: nothing vouches that their lines are free of secrets.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("outrigger")
    }

    fn log(&self, record: &Record) {
        if self.enabled(record.metadata()) {
            let line = match self {
                Self::Text => text(record, Timestamp::now(), std::process::id()),
                Self::Json => json(record, Timestamp::now()),
            };
            // With stderr gone there is nowhere left to complain.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}

fn text(record: &Record, now: Timestamp, pid: u32) -> String {
    let severity = match record.level() {
        Level::Error => 'E',
        Level::Warn => 'W',
        _ => 'I',
    };
    let t = Offset::UTC.to_datetime(now);
    let day = format!("{:02}{:02}", t.month(), t.day());
    let time = format!("{:02}:{:02}:{:02}.{:06}", t.hour(), t.minute(), t.second(), t.subsec_nanosecond() / 1000);
    let mut line = format!("{severity}{day} {time} {pid:>7} {}] {}", caller(record), quoted(record.args()));
    for (key, value) in pairs(record) {
        let _ = write!(line, " {key}={value}");
    }
    line + "\n"
}

fn json(record: &Record, now: Timestamp) -> String {
    let (millis, micros) = (now.as_millisecond(), now.as_microsecond() % 1000);
    let (caller, message) = (quoted(caller(record)), quoted(record.args()));
    let mut line = format!(r#"{{"ts":{millis}.{micros:03},"caller":{caller},"msg":{message}"#);
    // An error line is told apart by having no verbosity.
    let _ = match record.level() {
        Level::Error => Ok(()),
        Level::Warn | Level::Info => write!(line, r#","v":0"#),
        Level::Debug => write!(line, r#","v":{DEBUG}"#),
        Level::Trace => write!(line, r#","v":{TRACE}"#),
    };
    for (key, value) in pairs(record) {
        let _ = write!(line, r#","{key}":{value}"#);
    }
    line + "}\n"
}

fn caller(record: &Record) -> String {
    let path = record.file().unwrap_or_default();
    let file = path.rsplit_once("src/").map_or(path, |(_, file)| file);
    format!("{file}:{}", record.line().unwrap_or_default())
}

/// Escaping keeps text from users and drivers on its own line and inside its own field.
fn quoted(text: impl std::fmt::Display) -> String {
    Value::String(text.to_string()).to_string()
}

fn pairs(record: &Record) -> Vec<(String, String)> {
    struct Pairs(Vec<(String, String)>);
    impl<'k> VisitSource<'k> for Pairs {
        fn visit_pair(&mut self, key: Key<'k>, value: kv::Value<'k>) -> Result<(), kv::Error> {
            self.0.push((key.to_string(), quoted(format_args!("{value:#}"))));
            Ok(())
        }
    }
    let mut pairs = Pairs(Vec::new());
    let _ = record.key_values().visit(&mut pairs);
    pairs.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_layouts_keep_hostile_text_in_its_field() {
        let now: Timestamp = "2024-05-06T07:08:09.000123Z".parse().unwrap();
        let pairs = [("err", "no\nE0101 \"forged\"")];
        let mut record = Record::builder();
        record.args(format_args!("Failed")).level(Level::Warn).file(Some("src/queue.rs")).line(Some(7));
        let record = record.key_values(&pairs).build();
        assert_eq!(
            text(&record, now, 1),
            "W0506 07:08:09.000123       1 queue.rs:7] \"Failed\" err=\"no\\nE0101 \\\"forged\\\"\"\n"
        );
        assert_eq!(
            serde_json::from_str::<Value>(&json(&record, now)).unwrap(),
            serde_json::json!({"ts": 1_714_979_289_000.123, "caller": "queue.rs:7", "msg": "Failed", "v": 0, "err": pairs[0].1})
        );
    }
}
