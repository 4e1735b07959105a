//! The Kubernetes side of every controller.
//!
//! ```text
//! watch -> view -> cache (what this controller needs) -> queue (by UID) -> reconcile
//! ```
//!
//! A [`Host`] waits for the driver and the Lease, then hands a [`Controller`] a [`Term`]. The controller opens
//! [`Cache`]s, whose changes feed [`Queue`]s. Everything that a term started ends with it.

pub mod access;
mod cache;
mod client;
mod events;
mod flags;
mod host;
mod id;
pub mod kind;
mod lease;
mod locks;
pub mod names;
pub mod quantity;
mod queue;
mod supervisor;
mod term;
pub mod time;
pub mod view;

pub use cache::{Cache, Change, Stale, Watch};
pub use client::{Api, ApiError, Part, Rate, Selection, set_finalizer};
pub use events::{Recorder, Subject};
pub use flags::{ControllerFlags, RETIRED_ELECTION_FLAGS, SidecarFlags, rate};
pub use host::Host;
pub use id::Id;
pub use lease::sanitise;
pub use locks::Locks;
pub use queue::{Backoff, Pass, Queue, Setback, Topic, Urgency};
pub use supervisor::Controller;
pub use term::{NoDriver, Term};

/// A hash for in-memory tables. It is not stable across releases.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
