//! A VolumeSnapshot or a VolumeGroupSnapshot.

use cluster::view::{Meta, Owner};
use cluster::{Id, kind};

use crate::Finalizers;
use crate::api::{LabelSelector, Problem, VolumeGroupSnapshot, VolumeSnapshot};

#[derive(Debug, Default, PartialEq)]
pub struct Snapshot {
    pub deleting: bool,
    pub finalizers: Finalizers,
    pub class: Option<Box<str>>,
    pub source: Source,
    /// The name of its content.
    pub bound: Option<Box<str>>,
    /// Whether it has a creation time.
    pub taken: bool,
    pub ready: bool,
    pub has_size: bool,
    pub problem: Option<Box<Problem>>,
    /// The group that owns it or that its status names, without a UID.
    pub group: Option<Id>,
    /// The UID of the group that owns it.
    pub owner: Option<Box<str>>,
    pub status_names_group: bool,
}

#[derive(Debug, Default, PartialEq)]
pub enum Source {
    /// Without a UID.
    Claim(Id),
    Claims(Box<LabelSelector>),
    Content(Box<str>),
    /// Not exactly one. Only an object from before the CRDs had rules can be so.
    #[default]
    Invalid,
}

impl Source {
    fn new(dynamic: Option<Self>, content: Option<String>) -> Self {
        dynamic.xor(content.map(|name| Self::Content(name.into()))).unwrap_or_default()
    }
}

impl Snapshot {
    pub fn claim(&self) -> Option<&Id> {
        if let Source::Claim(claim) = &self.source { Some(claim) } else { None }
    }

    pub fn is_imported(&self) -> bool {
        matches!(self.source, Source::Content(_))
    }

    /// Whether it was made for a group, and so must never be taken by itself.
    pub fn is_member(&self) -> bool {
        self.group.is_some() && !self.is_imported()
    }

    fn new(metadata: Meta, class: Option<String>, bound: Option<String>, problem: Option<Problem>) -> Self {
        Self {
            deleting: metadata.is_deleting(),
            finalizers: metadata.finalizers.into(),
            class: class.map(Into::into),
            bound: bound.filter(|name| !name.is_empty()).map(Into::into),
            problem: problem.map(Box::new),
            ..Self::default()
        }
    }
}

/// Each release of upstream has written another version of the API here.
fn is_group(owner: &Owner) -> bool {
    owner.kind == kind::GROUP_SNAPSHOT.name && owner.api_version.split('/').next() == Some(kind::GROUP_SNAPSHOT.group())
}

impl From<VolumeSnapshot> for Snapshot {
    fn from(VolumeSnapshot { metadata, spec, status }: VolumeSnapshot) -> Self {
        let beside = |name: &str| Id::new(&metadata.namespace, name, "");
        let claim = spec.source.persistent_volume_claim_name.map(|name| Source::Claim(beside(&name)));
        let owner = metadata.owner_references.iter().find(|owner| is_group(owner));
        let named_group = status.volume_group_snapshot_name.as_deref().filter(|name| !name.is_empty());
        Self {
            source: Source::new(claim, spec.source.volume_snapshot_content_name),
            taken: status.creation_time.is_some(),
            ready: status.ready_to_use == Some(true),
            has_size: status.restore_bytes().is_ok_and(|bytes| bytes > 0),
            group: owner.map(|owner| owner.name.as_str()).or(named_group).map(beside),
            owner: owner.map(|owner| owner.uid.as_str().into()),
            status_names_group: named_group.is_some(),
            ..Self::new(
                metadata,
                spec.volume_snapshot_class_name,
                status.bound_volume_snapshot_content_name,
                status.error,
            )
        }
    }
}

impl From<VolumeGroupSnapshot> for Snapshot {
    fn from(VolumeGroupSnapshot { metadata, spec, status }: VolumeGroupSnapshot) -> Self {
        let claims = spec.source.selector.map(|selector| Source::Claims(selector.into()));
        let (class, bound) = (spec.volume_group_snapshot_class_name, status.bound_volume_group_snapshot_content_name);
        Self {
            source: Source::new(claims, spec.source.volume_group_snapshot_content_name),
            taken: status.creation_time.is_some(),
            ready: status.ready_to_use == Some(true),
            ..Self::new(metadata, class, bound, status.error)
        }
    }
}
