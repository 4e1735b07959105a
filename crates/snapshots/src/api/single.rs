//! `snapshot.storage.k8s.io`.

use cluster::view::{Meta, Strings};
use cluster::{impl_view, kind};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;

use super::rules::{fixed, names_an_object, not_empty, one_of, stays};
use super::{Policy, Problem, Reference};

/// A user's request for a copy of one volume at one moment.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct VolumeSnapshot {
    #[schemars(skip)]
    pub metadata: Meta,
    /// What is asked for.
    pub spec: Spec,
    /// How far it has come. Trust it only if the content that it names refers back to this snapshot.
    pub status: Status,
}

impl_view!(VolumeSnapshot, kind::SNAPSHOT);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["source"]))]
pub struct Spec {
    /// Where the data comes from.
    pub source: Source,
    /// The class to take it with. Without one, the default class of the volume's driver is filled in.
    #[schemars(extend("x-kubernetes-validations" = not_empty("volumeSnapshotClassName")))]
    pub volume_snapshot_class_name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_of("volumeSnapshotContentName", "persistentVolumeClaimName")))]
pub struct Source {
    /// To take a new snapshot: a bound claim in the same namespace.
    #[schemars(extend("x-kubernetes-validations" = fixed("persistentVolumeClaimName")))]
    pub persistent_volume_claim_name: Option<String>,
    /// To import a snapshot: the VolumeSnapshotContent that stands for it.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeSnapshotContentName")))]
    pub volume_snapshot_content_name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The VolumeSnapshotContent that holds it.
    pub bound_volume_snapshot_content_name: Option<String>,
    /// The moment whose data it holds.
    #[schemars(extend("format" = "date-time"))]
    pub creation_time: Option<String>,
    /// Why it is not getting on. This is cleared when the cause is mended.
    pub error: Option<Problem>,
    /// Whether a claim can be restored from it.
    pub ready_to_use: Option<bool>,
    /// The smallest claim that it can be restored into.
    #[schemars(schema_with = "quantity")]
    restore_size: Value,
    /// The VolumeGroupSnapshot that it is part of.
    pub volume_group_snapshot_name: Option<String>,
}

impl Status {
    /// In a custom resource, a quantity may also be a bare number.
    pub fn restore_bytes(&self) -> anyhow::Result<i64> {
        self.restore_size.as_str().map_or(Ok(self.restore_size.as_i64().unwrap_or(0)), cluster::quantity::parse)
    }
}

fn quantity(_: &mut SchemaGenerator) -> Schema {
    let number = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))";
    let pattern = format!("^{number}(([KMGTPE]i)|[numkMGTPE]|([eE]{number}))?$");
    json_schema!({"type": "string", "pattern": pattern, "x-kubernetes-int-or-string": true})
}

/// One snapshot in a storage backend.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct VolumeSnapshotContent {
    #[schemars(skip)]
    pub metadata: Meta,
    /// Which snapshot this is, and whose.
    pub spec: ContentSpec,
    /// What the driver reports.
    pub status: ContentStatus,
}

impl_view!(VolumeSnapshotContent, kind::SNAPSHOT_CONTENT);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["deletionPolicy", "driver", "source", "volumeSnapshotRef"]))]
#[schemars(extend("x-kubernetes-validations" = [stays("sourceVolumeMode")]))]
pub struct ContentSpec {
    /// Whether the backend's snapshot is deleted along with its VolumeSnapshot.
    pub deletion_policy: Policy,
    /// The CSI driver that keeps it.
    pub driver: String,
    /// Where the data comes from.
    pub source: ContentSource,
    /// `Filesystem` or `Block`, as the volume was. Restoring into the other mode needs consent.
    #[schemars(extend("x-kubernetes-validations" = fixed("sourceVolumeMode")))]
    pub source_volume_mode: Option<String>,
    /// The class that it is taken with.
    pub volume_snapshot_class_name: Option<String>,
    /// The VolumeSnapshot that it belongs to.
    #[schemars(extend("x-kubernetes-validations" = [names_an_object()]))]
    pub volume_snapshot_ref: Reference,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_of("volumeHandle", "snapshotHandle")))]
pub struct ContentSource {
    /// To import a snapshot: the driver's ID for it.
    #[schemars(extend("x-kubernetes-validations" = fixed("snapshotHandle")))]
    pub snapshot_handle: Option<String>,
    /// To take a new snapshot: the driver's ID for the volume.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeHandle")))]
    pub volume_handle: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentStatus {
    /// The moment whose data it holds, in nanoseconds of Unix time.
    pub creation_time: Option<i64>,
    /// Why it is not getting on.
    pub error: Option<Problem>,
    /// Whether a volume can be restored from it.
    pub ready_to_use: Option<bool>,
    /// The size in bytes of the smallest volume that it can be restored into.
    #[schemars(range(min = 0))]
    pub restore_size: Option<i64>,
    /// The driver's ID for it.
    pub snapshot_handle: Option<String>,
    /// The driver's ID for the group that it is part of. Such a snapshot is deleted only with its group.
    pub volume_group_snapshot_handle: Option<String>,
}

/// How one driver is to take snapshots.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["deletionPolicy", "driver"]))]
pub struct VolumeSnapshotClass {
    #[schemars(skip)]
    pub metadata: Meta,
    /// The deletion policy that new contents get.
    pub deletion_policy: Policy,
    /// The CSI driver that it is for.
    pub driver: String,
    /// Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name Secrets.
    pub parameters: Strings,
}

impl_view!(VolumeSnapshotClass, kind::SNAPSHOT_CLASS);
