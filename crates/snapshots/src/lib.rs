//! The snapshot API, for the programs that use it.
//!
//! [`api`] has the six kinds as they are on the wire, and [`crd`] derives their definitions. The programs work on
//! one model for single and group snapshots, so that their logic is written once; a [`Flavour`] says which is meant.
//!
//! ```text
//! Snapshot (what a user asks for) <-> Content (what exists in the backend) -> Class
//! ```

pub mod api;
mod class;
mod content;
pub mod crd;
mod finalizers;
mod flags;
mod flavour;
pub mod markers;
mod snapshot;

pub use class::{Class, SecretUse};
pub use content::{Content, Cut, Origin};
pub use finalizers::Finalizers;
pub use flags::GroupFlags;
pub use flavour::{Both, Flavour, Group, Single};
pub use markers::RESTORE_FINALIZER;
pub use snapshot::{Snapshot, Source};
