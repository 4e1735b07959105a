//! Waiting for what other processes do.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long, because it only bounds a failure: a test that depends on promptness makes the slow way take hours.
const PATIENCE: Duration = Duration::from_secs(45);
const POLL: Duration = Duration::from_millis(40);

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(PATIENCE, probe).unwrap_or_else(|| panic!("timed out waiting until {what}"))
}

#[track_caller]
pub fn eventually(what: &str, check: impl FnMut() -> bool) {
    eventually_within(PATIENCE, what, check);
}

#[track_caller]
pub fn eventually_within(patience: Duration, what: &str, mut check: impl FnMut() -> bool) {
    assert!(poll(patience, || check().then_some(())).is_some(), "timed out waiting until {what}");
}

/// Watches for a second and a half, which is many times what any reaction takes.
#[track_caller]
pub fn never(what: &str, mut check: impl FnMut() -> bool) {
    assert!(poll(Duration::from_millis(1500), || check().then_some(())).is_none(), "{what}");
}

fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + patience;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() >= deadline {
            return found;
        }
        sleep(POLL);
    }
}
