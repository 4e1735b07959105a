use serde::Deserialize;

use super::{Meta, ObjectRef};
use crate::{impl_view, kind};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Snapshot {
    pub metadata: Meta,
    pub status: SnapshotStatus,
}

impl_view!(Snapshot, kind::SNAPSHOT);

#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotStatus {
    pub bound_volume_snapshot_content_name: Option<String>,
    pub ready_to_use: Option<bool>,
    /// A quantity, which in a custom resource may also be a bare number.
    restore_size: serde_json::Value,
}

impl SnapshotStatus {
    pub fn restore_bytes(&self) -> anyhow::Result<i64> {
        self.restore_size.as_str().map_or(Ok(self.restore_size.as_i64().unwrap_or(0)), crate::quantity::parse)
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct SnapshotContent {
    pub metadata: Meta,
    pub spec: ContentSpec,
    pub status: ContentStatus,
}

impl_view!(SnapshotContent, kind::SNAPSHOT_CONTENT);

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentSpec {
    pub driver: String,
    pub source_volume_mode: Option<String>,
    pub volume_snapshot_ref: ObjectRef,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentStatus {
    pub snapshot_handle: Option<String>,
}
