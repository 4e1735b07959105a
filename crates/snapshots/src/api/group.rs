//! `groupsnapshot.storage.k8s.io`.

use cluster::view::{Meta, Strings};
use cluster::{impl_view, kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::rules::{fixed, names_one_object_for_good, not_empty, one_of};
use super::{LabelSelector, Policy, Problem, Reference};

/// A user's request for copies of several volumes at one and the same moment.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct VolumeGroupSnapshot {
    #[schemars(skip)]
    pub metadata: Meta,
    /// What is asked for.
    pub spec: Spec,
    /// How far it has come. Trust it only if the content that it names refers back to this group.
    pub status: Status,
}

impl_view!(VolumeGroupSnapshot, kind::GROUP_SNAPSHOT);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["source"]))]
pub struct Spec {
    /// Where the data comes from.
    pub source: Source,
    /// The class to take it with. Without one, the default class of the volumes' driver is filled in.
    #[schemars(extend("x-kubernetes-validations" = not_empty("volumeGroupSnapshotClassName")))]
    pub volume_group_snapshot_class_name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_of("selector", "volumeGroupSnapshotContentName")))]
pub struct Source {
    /// To take a new group snapshot: which claims of the same namespace. It is read once, at the start.
    #[schemars(extend("x-kubernetes-validations" = fixed("selector")))]
    pub selector: Option<LabelSelector>,
    /// To import a group snapshot: the VolumeGroupSnapshotContent that stands for it.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeGroupSnapshotContentName")))]
    pub volume_group_snapshot_content_name: Option<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    /// The VolumeGroupSnapshotContent that holds it.
    #[schemars(extend("x-kubernetes-validations" = fixed("boundVolumeGroupSnapshotContentName")))]
    pub bound_volume_group_snapshot_content_name: Option<String>,
    /// The moment whose data it holds.
    #[schemars(extend("format" = "date-time"))]
    pub creation_time: Option<String>,
    /// Why it is not getting on. This is cleared when the cause is mended.
    pub error: Option<Problem>,
    /// Whether claims can be restored from all its members.
    pub ready_to_use: Option<bool>,
}

/// One group snapshot in a storage backend.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["spec"]))]
pub struct VolumeGroupSnapshotContent {
    #[schemars(skip)]
    pub metadata: Meta,
    /// Which group snapshot this is, and whose.
    pub spec: ContentSpec,
    /// What the driver reports.
    pub status: ContentStatus,
}

impl_view!(VolumeGroupSnapshotContent, kind::GROUP_SNAPSHOT_CONTENT);

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["deletionPolicy", "driver", "source", "volumeGroupSnapshotRef"]))]
pub struct ContentSpec {
    /// Whether the backend's snapshots are deleted along with their VolumeGroupSnapshot.
    pub deletion_policy: Policy,
    /// The CSI driver that keeps it.
    #[schemars(extend("x-kubernetes-validations" = fixed("driver")))]
    pub driver: String,
    /// Where the data comes from.
    pub source: ContentSource,
    /// The class that it is taken with.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeGroupSnapshotClassName")))]
    pub volume_group_snapshot_class_name: Option<String>,
    /// The VolumeGroupSnapshot that it belongs to.
    #[schemars(extend("x-kubernetes-validations" = names_one_object_for_good()))]
    pub volume_group_snapshot_ref: Reference,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = one_of("volumeHandles", "groupSnapshotHandles")))]
pub struct ContentSource {
    /// To import a group snapshot: the driver's IDs for it.
    #[schemars(extend("x-kubernetes-validations" = fixed("groupSnapshotHandles")))]
    pub group_snapshot_handles: Option<Handles>,
    /// To take a new group snapshot: the driver's IDs for the volumes.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeHandles")))]
    pub volume_handles: Option<Vec<String>>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["volumeGroupSnapshotHandle", "volumeSnapshotHandles"]))]
pub struct Handles {
    /// The ID of the group.
    pub volume_group_snapshot_handle: String,
    /// The IDs of its members.
    pub volume_snapshot_handles: Vec<String>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContentStatus {
    /// The moment whose data it holds.
    #[schemars(extend("format" = "date-time"))]
    pub creation_time: Option<String>,
    /// Why it is not getting on.
    pub error: Option<Problem>,
    /// Whether volumes can be restored from all its members.
    pub ready_to_use: Option<bool>,
    /// The driver's ID for it.
    #[schemars(extend("x-kubernetes-validations" = fixed("volumeGroupSnapshotHandle")))]
    pub volume_group_snapshot_handle: Option<String>,
    /// Its members, unless it was imported.
    pub volume_snapshot_info_list: Vec<MemberInfo>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberInfo {
    /// The moment whose data it holds, in nanoseconds of Unix time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_time: Option<i64>,
    /// Whether a volume can be restored from it.
    pub ready_to_use: bool,
    /// The size in bytes of the smallest volume that it can be restored into.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_size: Option<i64>,
    /// The driver's ID for the snapshot.
    pub snapshot_handle: String,
    /// The driver's ID for the volume that it was taken of.
    pub volume_handle: String,
}

/// How one driver is to take group snapshots.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("required" = ["deletionPolicy", "driver"]))]
pub struct VolumeGroupSnapshotClass {
    #[schemars(skip)]
    pub metadata: Meta,
    /// The deletion policy that new contents get.
    #[schemars(extend("x-kubernetes-validations" = fixed("deletionPolicy")))]
    pub deletion_policy: Policy,
    /// The CSI driver that it is for.
    #[schemars(extend("x-kubernetes-validations" = fixed("driver")))]
    pub driver: String,
    /// Settings for the driver. Keys that begin with `csi.storage.k8s.io/` name Secrets.
    #[schemars(extend("x-kubernetes-validations" = fixed("parameters")))]
    pub parameters: Strings,
}

impl_view!(VolumeGroupSnapshotClass, kind::GROUP_SNAPSHOT_CLASS);
