//! The kinds of object that the sidecars use, and how to address one.

use kube::Resource;
use kube::core::{ApiResource, DynamicObject};

use crate::Id;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

const STORAGE: &str = "storage.k8s.io/v1";
const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";
const GROUPS: &str = "groupsnapshot.storage.k8s.io/v1";

pub(crate) const ACCESS_REVIEW: &Kind =
    &Kind::new("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews");
pub const ATTACHMENT: &Kind = &Kind::new(STORAGE, "VolumeAttachment", "volumeattachments");
pub const ATTRIBUTES_CLASS: &Kind = &Kind::new(STORAGE, "VolumeAttributesClass", "volumeattributesclasses");
pub const CAPACITY: &Kind = &Kind::new(STORAGE, "CSIStorageCapacity", "csistoragecapacities");
pub const CLAIM: &Kind = &Kind::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
pub const CLASS: &Kind = &Kind::new(STORAGE, "StorageClass", "storageclasses");
pub const CSI_NODE: &Kind = &Kind::new(STORAGE, "CSINode", "csinodes");
pub const EVENT: &Kind = &Kind::new("v1", "Event", "events");
pub const GRANT: &Kind = &Kind::new("gateway.networking.k8s.io/v1beta1", "ReferenceGrant", "referencegrants");
pub const GROUP_SNAPSHOT: &Kind = &Kind::new(GROUPS, "VolumeGroupSnapshot", "volumegroupsnapshots");
pub const GROUP_SNAPSHOT_CLASS: &Kind = &Kind::new(GROUPS, "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses");
pub const GROUP_SNAPSHOT_CONTENT: &Kind =
    &Kind::new(GROUPS, "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents");
pub const LEASE: &Kind = &Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const NODE: &Kind = &Kind::new("v1", "Node", "nodes");
pub const POD: &Kind = &Kind::new("v1", "Pod", "pods");
pub const SECRET: &Kind = &Kind::new("v1", "Secret", "secrets");
pub const SNAPSHOT: &Kind = &Kind::new(SNAPSHOTS, "VolumeSnapshot", "volumesnapshots");
pub const SNAPSHOT_CLASS: &Kind = &Kind::new(SNAPSHOTS, "VolumeSnapshotClass", "volumesnapshotclasses");
pub const SNAPSHOT_CONTENT: &Kind = &Kind::new(SNAPSHOTS, "VolumeSnapshotContent", "volumesnapshotcontents");
pub const VOLUME: &Kind = &Kind::new("v1", "PersistentVolume", "persistentvolumes");

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self { api_version, name, plural }
    }

    /// Empty for the core group.
    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.api_version, SNAPSHOTS | GROUPS)
    }

    /// An object of a namespaced kind.
    pub fn at<'a>(&'a self, namespace: &'a str, name: &'a str) -> Target<'a> {
        Target { api_version: self.api_version, plural: self.plural, namespace, name }
    }

    /// An object of a cluster-wide kind.
    pub fn named<'a>(&'a self, name: &'a str) -> Target<'a> {
        self.at("", name)
    }

    pub fn of<'a>(&'a self, id: &'a Id) -> Target<'a> {
        self.at(id.namespace(), id.name())
    }

    /// The collection in a namespace, or in the whole cluster if that is empty.
    pub fn within<'a>(&'a self, namespace: &'a str) -> Target<'a> {
        self.at(namespace, "")
    }
}

/// The address of an object or a collection.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    pub api_version: &'a str,
    pub plural: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl Target<'_> {
    pub(crate) fn resource(&self) -> ApiResource {
        let (group, version) = self.api_version.split_once('/').unwrap_or(("", self.api_version));
        ApiResource {
            group: group.into(),
            version: version.into(),
            api_version: self.api_version.into(),
            kind: String::new(),
            plural: self.plural.into(),
        }
    }

    pub(crate) fn requests(&self) -> kube::core::Request {
        let namespace = Some(self.namespace).filter(|namespace| !namespace.is_empty());
        kube::core::Request::new(DynamicObject::url_path(&self.resource(), namespace))
    }

    /// The resource as RBAC rules and `kubectl auth can-i` spell it.
    pub(crate) fn rbac_name(&self) -> String {
        match self.api_version.split_once('/') {
            Some((group, _)) => format!("{}.{group}", self.plural),
            None => self.plural.into(),
        }
    }
}
