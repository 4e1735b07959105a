//! Single snapshots or groups.

use cluster::view::View;

use crate::{Class, Content, Snapshot, api};

pub trait Flavour: 'static {
    type Snapshot: View + Into<Snapshot>;
    type Content: View + Into<Content>;
    type Class: View + Into<Class>;
    const IS_GROUP: bool;

    fn pick(Both(single, group): Both) -> &'static str {
        if Self::IS_GROUP { group } else { single }
    }
}

/// A name as single snapshots have it, and as groups do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Both(pub &'static str, pub &'static str);

pub struct Single;

impl Flavour for Single {
    type Snapshot = api::VolumeSnapshot;
    type Content = api::VolumeSnapshotContent;
    type Class = api::VolumeSnapshotClass;
    const IS_GROUP: bool = false;
}

pub struct Group;

impl Flavour for Group {
    type Snapshot = api::VolumeGroupSnapshot;
    type Content = api::VolumeGroupSnapshotContent;
    type Class = api::VolumeGroupSnapshotClass;
    const IS_GROUP: bool = true;
}
