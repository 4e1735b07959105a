//! A real Kubernetes control plane on loopback, and a driver that does as it is told.
//!
//! A test makes a [`World`]: its own namespace, driver and permissions in the control plane that all tests of the
//! process share. Everything here blocks, and panics where a test should fail.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, reason = "a panic is how a test fails")]
#![allow(clippy::needless_pass_by_value, reason = "tests pass `json!` literals")]

pub mod binaries;
mod client;
mod control_plane;
mod download;
mod driver;
mod faults;
mod process;
mod proxy;
mod roles;
mod wait;
mod world;

/// With these flags, only a wake-up can explain a second attempt.
pub const NO_RETRIES: &str = "--retry-interval-start=1h --retry-interval-max=1h";
pub const QUICK_RETRIES: &str = "--retry-interval-start=100ms --retry-interval-max=200ms";
pub const GROUPS: &str = "--feature-gates=CSIVolumeGroupSnapshot=true";

pub use client::{Client, http_get};
pub use control_plane::{ControlPlane, Network};
pub use download::{architecture, sha256};
pub use driver::{Backend, ScriptedDriver};
pub use faults::{Faults, Gate};
pub use process::{Process, Sandbox, free_port};
pub use proxy::Proxy;
pub use rustix::process::Signal;
pub use wait::{eventually, eventually_within, never, wait_for};
pub use world::{ALL_IN_ONE, CONTENT, GI, GROUP, GROUP_CONTENT, PV, PVC, SNAPSHOT, VA, World, over};
