//! The warnings that a program logs as it settles its options, such as of a feature gate without effect.

use std::cell::RefCell;

use log::{LevelFilter, Metadata, Record};

thread_local!(static HEARD: RefCell<Vec<String>> = RefCell::default());

struct Listener;

impl log::Log for Listener {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn log(&self, record: &Record) {
        HEARD.with_borrow_mut(|heard| heard.push(record.args().to_string()));
    }

    fn flush(&self) {}
}

pub fn warnings_of<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    // It fails only because an earlier call has set it.
    let _ = log::set_logger(&Listener);
    log::set_max_level(LevelFilter::Warn);
    let result = work();
    log::set_max_level(LevelFilter::Off);
    (result, HEARD.take())
}
