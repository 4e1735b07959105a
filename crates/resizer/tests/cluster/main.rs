//! The program against a real API server.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod expand;
mod modify;

use csi::{Capability, Code};
use serde_json::{Value, json};
use testkit::{GI, NO_RETRIES, PV, PVC, QUICK_RETRIES, World, eventually, never};

/// With a bound claim `data`, whose volume's name is returned.
fn world(volume: Value) -> (World, String) {
    let w = World::new(env!("CARGO_BIN_EXE_csi-resizer"));
    w.class(json!({}));
    let volume = w.bound_by_hand("data", volume);
    (w, volume)
}

fn status(w: &World) -> Value {
    w.get(PVC, "data")["status"].take()
}

fn conditions(w: &World) -> Vec<String> {
    let all = status(w)["conditions"].as_array().cloned().unwrap_or_default();
    let mut names: Vec<_> = all.iter().map(|condition| condition["type"].as_str().unwrap().to_owned()).collect();
    names.sort();
    names
}

#[track_caller]
fn wait_for_condition(w: &World, name: &str, text: &str) {
    let says = |condition: &Value| condition["type"] == name && condition.to_string().contains(text);
    eventually(&format!("{name} says {text:?}"), || {
        status(w)["conditions"].as_array().is_some_and(|all| all.iter().any(says))
    });
}
