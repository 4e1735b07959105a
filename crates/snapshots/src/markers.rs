//! The finalizers, annotations and field names through which the programs, ours or upstream's, talk to each other.

use crate::Both;

macro_rules! both {
    ($single:literal, $group:literal) => {
        Both(
            concat!("snapshot.storage.kubernetes.io/", $single),
            concat!("groupsnapshot.storage.kubernetes.io/", $group),
        )
    };
}

/// Keeps a snapshot until its content is dealt with.
pub const BOUND_FINALIZER: Both = both!("volumesnapshot-bound-protection", "volumegroupsnapshot-bound-protection");
/// Keeps a content until the backend is dealt with. Only the sidecar removes it.
pub const CONTENT_FINALIZER: Both =
    both!("volumesnapshotcontent-bound-protection", "volumegroupsnapshotcontent-bound-protection");
/// Keeps a snapshot while a claim is to be restored from it.
pub const SOURCE_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection";
/// Keeps a member for as long as its group.
pub const MEMBER_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-in-group-protection";
/// Keeps a claim while its snapshot is being taken.
pub const CLAIM_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
/// The provisioner's, on a snapshot that it is restoring.
pub const RESTORE_FINALIZER: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

/// On a content: a create may have taken effect, so its deletion must wait.
pub const BEING_CREATED: Both = both!("volumesnapshot-being-created", "volumegroupsnapshot-being-created");
/// On a content: its snapshot no longer needs it.
pub const BEING_DELETED: Both = both!("volumesnapshot-being-deleted", "volumegroupsnapshot-being-deleted");
pub const SECRET_NAME: Both = both!("deletion-secret-name", "deletion-secret-name");
pub const SECRET_NAMESPACE: Both = both!("deletion-secret-namespace", "deletion-secret-namespace");
pub const DEFAULT_CLASS: Both = both!("is-default-class", "is-default-class");
/// On the content of a member, which is never created by itself.
pub const GROUP_HANDLE: &str = "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle";
/// The label that gives a content to one node's sidecar.
pub const NODE_LABEL: &str = "snapshot.storage.kubernetes.io/managed-by";

pub const CLASS_FIELD: Both = Both("volumeSnapshotClassName", "volumeGroupSnapshotClassName");
pub const REFERENCE_FIELD: Both = Both("volumeSnapshotRef", "volumeGroupSnapshotRef");
pub const BOUND_FIELD: Both = Both("boundVolumeSnapshotContentName", "boundVolumeGroupSnapshotContentName");
/// How templates and metadata parameters call a snapshot. A content is this with `content` added.
pub const TOKEN: Both = Both("volumesnapshot", "volumegroupsnapshot");
