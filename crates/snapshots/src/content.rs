//! A VolumeSnapshotContent or a VolumeGroupSnapshotContent.

use cluster::Id;
use cluster::view::{Meta, SecretRef};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::api::{MemberInfo, Policy, Problem, VolumeGroupSnapshotContent, VolumeSnapshotContent};
use crate::markers::{BEING_CREATED, BEING_DELETED, GROUP_HANDLE, NODE_LABEL, SECRET_NAME, SECRET_NAMESPACE};
use crate::{Finalizers, Flavour, Group, Single};

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub deleting: bool,
    pub finalizers: Finalizers,
    /// When the object was made.
    pub since: Option<Timestamp>,
    pub being_created: bool,
    pub being_deleted: bool,
    pub made_for_group: bool,
    pub secret: Option<Box<SecretRef>>,
    pub node: Option<Box<str>>,
    pub driver: Box<str>,
    pub class: Option<Box<str>>,
    pub policy: Policy,
    /// The snapshot that it refers to. The UID is empty until an imported one is bound.
    pub snapshot: Id,
    pub origin: Origin,
    pub cut: Cut,
    pub problem: Option<Box<Problem>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Origin {
    /// To be taken of these volumes.
    Volumes(Box<[String]>),
    Imported {
        handle: Box<str>,
        members: Box<[String]>,
    },
    /// Not exactly one. Only an object from before the CRDs had rules can be so.
    #[default]
    Invalid,
}

/// What is known of the snapshot in the backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cut {
    pub handle: Option<Box<str>>,
    /// In nanoseconds of Unix time.
    pub time: Option<i64>,
    pub size: Option<i64>,
    pub ready: bool,
    /// The handle of the group that a single snapshot is part of.
    pub group: Option<Box<str>>,
    pub members: Box<[MemberInfo]>,
}

impl Content {
    pub fn is_imported(&self) -> bool {
        matches!(self.origin, Origin::Imported { .. })
    }

    pub fn is_member(&self) -> bool {
        self.made_for_group || self.cut.group.is_some()
    }

    pub fn is_bound(&self) -> bool {
        !self.snapshot.uid().is_empty()
    }

    /// What this group says of one of its members. A group is ready only if all of them are.
    pub fn cut_of(&self, member: &MemberInfo) -> Cut {
        Cut {
            handle: Some(member.snapshot_handle.as_str().into()),
            time: member.creation_time.or(self.cut.time),
            size: member.restore_size.filter(|size| *size > 0),
            ready: member.ready_to_use || self.cut.ready,
            group: self.cut.handle.clone(),
            members: Box::default(),
        }
    }

    fn new<F: Flavour>(metadata: Meta, snapshot: Id, driver: String, class: Option<String>) -> Self {
        let annotation = |key| metadata.annotation(F::pick(key));
        let secret = annotation(SECRET_NAME).zip(annotation(SECRET_NAMESPACE));
        Self {
            deleting: metadata.is_deleting(),
            since: metadata.creation_timestamp,
            being_created: annotation(BEING_CREATED).is_some(),
            being_deleted: annotation(BEING_DELETED).is_some(),
            made_for_group: metadata.annotation(GROUP_HANDLE).is_some(),
            secret: secret.map(|(name, namespace)| SecretRef { name: name.into(), namespace: namespace.into() }.into()),
            node: metadata.labels.get(NODE_LABEL).map(|node| node.as_str().into()),
            finalizers: metadata.finalizers.into(),
            driver: driver.into(),
            class: present(class),
            snapshot,
            policy: Policy::default(),
            origin: Origin::default(),
            cut: Cut::default(),
            problem: None,
        }
    }
}

impl Cut {
    /// What is written once stays, readiness follows the news, and a group's members add up.
    pub fn updated_by(&self, news: &Self) -> Self {
        let mut members = self.members.to_vec();
        for member in &news.members {
            match members.iter_mut().find(|known| known.snapshot_handle == member.snapshot_handle) {
                Some(known) => {
                    known.ready_to_use = member.ready_to_use;
                    known.creation_time = known.creation_time.or(member.creation_time);
                    known.restore_size = known.restore_size.or(member.restore_size);
                }
                None => members.push(member.clone()),
            }
        }
        Self {
            handle: self.handle.clone().or(news.handle.clone()),
            time: self.time.or(news.time),
            size: self.size.or(news.size),
            ready: news.ready,
            group: self.group.clone().or(news.group.clone()),
            members: members.into(),
        }
    }

    /// In the form that a snapshot's status, and a group content's, has it.
    pub fn time_text(&self) -> Option<String> {
        Some(cluster::time::format(Timestamp::from_nanosecond(self.time?.into()).ok()?))
    }

    /// A merge patch that makes a content's status say this, and no error.
    pub fn as_patch<F: Flavour>(&self) -> Value {
        let status = if F::IS_GROUP {
            json!({
                "volumeGroupSnapshotHandle": self.handle, "creationTime": self.time_text(),
                "volumeSnapshotInfoList": Some(&self.members).filter(|members| !members.is_empty()),
                "readyToUse": self.ready, "error": null,
            })
        } else {
            json!({
                "snapshotHandle": self.handle, "creationTime": self.time, "restoreSize": self.size,
                "volumeGroupSnapshotHandle": self.group, "readyToUse": self.ready, "error": null,
            })
        };
        json!({"status": status})
    }
}

fn present(text: Option<String>) -> Option<Box<str>> {
    text.filter(|text| !text.is_empty()).map(Into::into)
}

impl From<VolumeSnapshotContent> for Content {
    fn from(VolumeSnapshotContent { metadata, spec, status }: VolumeSnapshotContent) -> Self {
        let dynamic = spec.source.volume_handle.map(|volume| Origin::Volumes([volume].into()));
        let imported =
            spec.source.snapshot_handle.map(|handle| Origin::Imported { handle: handle.into(), members: [].into() });
        let cut = Cut {
            handle: present(status.snapshot_handle),
            time: status.creation_time,
            size: status.restore_size.filter(|size| *size > 0),
            ready: status.ready_to_use == Some(true),
            group: present(status.volume_group_snapshot_handle),
            members: Box::default(),
        };
        Self {
            policy: spec.deletion_policy,
            origin: dynamic.xor(imported).unwrap_or_default(),
            cut,
            problem: status.error.map(Box::new),
            ..Self::new::<Single>(metadata, spec.volume_snapshot_ref.id(), spec.driver, spec.volume_snapshot_class_name)
        }
    }
}

impl From<VolumeGroupSnapshotContent> for Content {
    fn from(VolumeGroupSnapshotContent { metadata, spec, status }: VolumeGroupSnapshotContent) -> Self {
        let dynamic = spec.source.volume_handles.map(|volumes| Origin::Volumes(volumes.into()));
        let imported = spec.source.group_snapshot_handles.map(|handles| Origin::Imported {
            handle: handles.volume_group_snapshot_handle.into(),
            members: handles.volume_snapshot_handles.into(),
        });
        let time = status.creation_time.and_then(|text| text.parse::<Timestamp>().ok());
        let cut = Cut {
            handle: present(status.volume_group_snapshot_handle),
            time: time.and_then(|time| time.as_nanosecond().try_into().ok()),
            ready: status.ready_to_use == Some(true),
            members: status.volume_snapshot_info_list.into(),
            ..Cut::default()
        };
        let (snapshot, class) = (spec.volume_group_snapshot_ref.id(), spec.volume_group_snapshot_class_name);
        Self {
            policy: spec.deletion_policy,
            origin: dynamic.xor(imported).unwrap_or_default(),
            cut,
            problem: status.error.map(Box::new),
            ..Self::new::<Group>(metadata, snapshot, spec.driver, class)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_members_add_up_and_ripen() {
        let member = |handle: &str, restore_size, ready_to_use| MemberInfo {
            snapshot_handle: handle.into(),
            restore_size,
            ready_to_use,
            ..MemberInfo::default()
        };
        let first = Cut { time: Some(1), members: [member("a", None, false)].into(), ..Cut::default() };
        let members: Box<[_]> = [member("a", Some(5), true), member("b", None, true)].into();
        let second = Cut { time: Some(2), ready: true, members: members.clone(), ..Cut::default() };
        assert_eq!(first.updated_by(&second), Cut { time: Some(1), ready: true, members, ..Cut::default() });
        assert_eq!(second.updated_by(&Cut::default()).members.len(), 2);
    }
}
