//! Times as objects hold them.

use std::time::Duration;

use jiff::Timestamp;

/// To the second, which is all that the API server keeps.
pub fn format(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn now() -> String {
    format(Timestamp::now())
}

/// Nothing for a time that another clock has put in the future.
pub fn since(time: Timestamp) -> Option<Duration> {
    Timestamp::now().duration_since(time).try_into().ok()
}
