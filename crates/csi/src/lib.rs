//! The CSI client that every sidecar shares.
//!
//! A [`Connection`] is one connection to a driver. A [`Monitor`] keeps one alive across driver restarts, and hands
//! out a [`Driver`] for the calls of one term of leadership. Every call ends as an [`Outcome`].

mod address;
mod connection;
mod driver;
mod fence;
mod info;
mod layers;
mod monitor;
mod offers;
mod outcome;
mod pages;
mod redact;
mod rpc;
#[cfg(feature = "traces")]
mod trace;
mod transport;
mod unimplemented;

pub use address::{Address, BadAddress};
pub use connection::{CallOptions, Connection};
pub use driver::Driver;
pub use fence::Fence;
pub use info::Info;
pub use monitor::{Monitor, wait_for_driver};
pub use outcome::{Failure, Outcome, code_name};
pub use pages::Paged;
pub use prost_types::Timestamp;
pub use rpc::Rpc;
pub use tonic::Code;
pub use v1::controller_service_capability::rpc::Type as Capability;
pub use v1::node_service_capability::rpc::Type as NodeCapability;
pub use v1::plugin_capability::service::Type as Service;

/// CSI messages and servers. Their `Debug` output holds no secrets and no mount flags.
#[allow(clippy::all, clippy::pedantic, clippy::unwrap_used, unused_qualifications, reason = "generated")]
pub mod v1 {
    tonic::include_proto!("csi.v1");
}

/// The kubelet's plugin registration protocol.
#[allow(clippy::all, clippy::pedantic, clippy::unwrap_used, unused_qualifications, reason = "generated")]
pub mod registration {
    tonic::include_proto!("pluginregistration");
}
