//! Ties each request type to its method and reply.

use std::fmt::Debug;

use crate::redact::{Hidden, Sensitive};

/// A request of a unary method. The build implements it for every method in `proto/`.
pub trait Rpc: prost::Message + Debug {
    type Reply: prost::Message + Default + Debug;
    /// The gRPC path, such as `/csi.v1.Identity/Probe`.
    const PATH: &'static str;
    /// Whether the call can change anything in the backend.
    const MUTATES: bool;

    /// The values in this request that must not come back in an error or a log line.
    fn sensitive(&self) -> Sensitive;
}

include!(concat!(env!("OUT_DIR"), "/derived.rs"));
