//! `outrigger explain`, with each of its causes.

mod claims;
mod nodes;
mod snapshots;

use serde_json::Value;
use testkit::{World, eventually};

use crate::command::{outrigger, report};

/// Waits until the object is explained by this cause, with a text that holds `part`.
#[track_caller]
fn assert_waits(w: &World, object: &str, cause: &str, part: &str) {
    let mut last = Value::Null;
    eventually(&format!("{object} waits for {cause}, with {part:?}"), || {
        let (status, found) = report(&mut outrigger(w, &format!("explain {object}")));
        if found != last {
            println!("{found}");
            last = found;
        }
        let is_it = |step: &Value| step["cause"] == cause && step["text"].as_str().unwrap().contains(part);
        status == 1 && last["steps"].as_array().unwrap().iter().any(is_it)
    });
}

#[track_caller]
fn assert_well(w: &World, object: &str) {
    let (status, found) = report(&mut outrigger(w, &format!("explain {object}")));
    assert_eq!(status, 0, "{found}");
}
