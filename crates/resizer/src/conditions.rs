//! A claim's conditions, as entries of a strategic merge patch.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

pub(crate) const RESIZING: &str = "Resizing";
pub(crate) const NODE_PENDING: &str = "FileSystemResizePending";
pub(crate) const RESIZE_ERROR: &str = "ControllerResizeError";
pub(crate) const NODE_ERROR: &str = "NodeResizeError";
pub(crate) const MODIFYING: &str = "ModifyingVolume";
pub(crate) const MODIFY_ERROR: &str = "ModifyVolumeError";

const LONGEST_MESSAGE: usize = 1024;

pub(crate) fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
}

pub(crate) fn set(name: &str, message: &str) -> Value {
    json!({"type": name, "status": "True", "message": shortened(message), "lastTransitionTime": cluster::time::now()})
}

pub(crate) fn unset(name: &str) -> Value {
    json!({"type": name, "$patch": "delete"})
}

/// What is left of the pause after an infeasible request. It is read off the claim, so a restart does not end it.
pub(crate) fn rest_of_hold(began: Option<Timestamp>, hold: Duration) -> Option<Duration> {
    hold.checked_sub(cluster::time::since(began?)?)
}
