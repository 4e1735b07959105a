//! The program against a real API server.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod check;
mod command;
mod explain;
mod orphans;
mod run;

use serde_json::json;
use testkit::World;

const PROGRAM: &str = env!("CARGO_BIN_EXE_outrigger");

fn world() -> World {
    let w = World::new(PROGRAM);
    w.class(json!({}));
    w
}
