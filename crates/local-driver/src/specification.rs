//! The answers that the CSI specification prescribes for repeated and conflicting requests.

use std::path::Path;

use csi::v1::controller_server::Controller;
use csi::v1::group_controller_server::GroupController;
use csi::v1::node_server::Node;
use csi::v1::volume_capability::{AccessMode, AccessType, BlockVolume, access_mode::Mode};
use csi::v1::{self, CapacityRange};
use tonic::{Code, Request};

use super::*;

fn driver(root: &tempfile::TempDir) -> Driver {
    Driver { store: Store::open(root.path()).unwrap(), node: "here".into() }
}

fn code<T>(result: Result<T, Status>) -> Code {
    result.map_or_else(|status| status.code(), |_| Code::Ok)
}

fn block() -> VolumeCapability {
    let access_mode = Some(AccessMode { mode: Mode::SingleNodeWriter.into() });
    VolumeCapability { access_type: Some(AccessType::Block(BlockVolume {})), access_mode }
}

async fn create(driver: &Driver, name: &str, node: &str) -> Result<String, Status> {
    let requisite = vec![Topology { segments: [(TOPOLOGY_KEY.into(), node.into())].into() }];
    let request = v1::CreateVolumeRequest {
        name: name.into(),
        capacity_range: Some(CapacityRange { required_bytes: 512, limit_bytes: 0 }),
        volume_capabilities: vec![block()],
        accessibility_requirements: Some(v1::TopologyRequirement { requisite, preferred: Vec::new() }),
        ..Default::default()
    };
    Ok(driver.create_volume(Request::new(request)).await?.into_inner().volume.unwrap().volume_id)
}

#[test]
fn a_size_lies_within_its_range() {
    for (required_bytes, limit_bytes, expected) in [
        (0, 0, Ok(1 << 30)),
        (1, 0, Ok(512)),
        (0, 1000, Ok(512)),
        (0, 100, Err(Code::OutOfRange)),
        (513, 1000, Err(Code::OutOfRange)),
        (i64::MAX, 0, Err(Code::OutOfRange)),
        (-1, 0, Err(Code::InvalidArgument)),
        (1, -1, Err(Code::InvalidArgument)),
    ] {
        let found = volumes::size(CapacityRange { required_bytes, limit_bytes });
        assert_eq!(found.map_err(|status| status.code()), expected, "{required_bytes} to {limit_bytes}");
    }
}

#[tokio::test]
async fn incomplete_or_conflicting_requests_for_a_volume_are_refused() {
    let root = tempfile::tempdir().unwrap();
    let driver = &driver(&root);
    assert_eq!(code(create(driver, "a", "there").await), Code::ResourceExhausted);
    let volume_id = create(driver, "a", "here").await.unwrap();
    assert_eq!(code(create(driver, "a", "there").await), Code::AlreadyExists);
    let (capacity_range, volume_capability) = (Some(CapacityRange::default()), Some(block()));
    let expand =
        v1::ControllerExpandVolumeRequest { volume_id: volume_id.clone(), capacity_range, ..Default::default() };
    assert_eq!(code(driver.controller_expand_volume(Request::new(expand)).await), Code::InvalidArgument);
    let target_path = root.path().join("missing/target").display().to_string();
    let publish = v1::NodePublishVolumeRequest { volume_id, target_path, volume_capability, ..Default::default() };
    assert_eq!(code(driver.node_publish_volume(Request::new(publish)).await), Code::FailedPrecondition);
}

/// Admitting only takes note, so any mount point can stand for a target in use.
#[tokio::test]
async fn a_second_publish_follows_the_specifications_table() {
    let root = tempfile::tempdir().unwrap();
    let driver = &driver(&root);
    let id = create(driver, "a", "here").await.unwrap();
    let admit = |target, mode, read_only| {
        code(driver.admit(driver.store.get(&id).unwrap(), Path::new(target), mode, read_only))
    };
    for (target, mode, read_only, expected) in [
        ("/proc", Mode::SingleNodeSingleWriter, true, Code::Ok),
        ("/proc", Mode::SingleNodeSingleWriter, true, Code::Ok),
        ("/proc", Mode::SingleNodeSingleWriter, false, Code::AlreadyExists),
        ("other", Mode::SingleNodeSingleWriter, true, Code::FailedPrecondition),
        ("other", Mode::SingleNodeWriter, true, Code::FailedPrecondition),
        ("other", Mode::SingleNodeMultiWriter, false, Code::Ok),
    ] {
        assert_eq!(admit(target, mode, read_only), expected, "{target} {mode:?} {read_only}");
    }
}

#[tokio::test]
async fn a_group_keeps_the_members_that_it_was_made_with() {
    let root = tempfile::tempdir().unwrap();
    let driver = &driver(&root);
    let mut volumes = Vec::new();
    for name in ["a", "b", "c"] {
        volumes.push(create(driver, name, "here").await.unwrap());
    }
    let take = async |count: usize| {
        let (name, source_volume_ids) = ("group".into(), volumes[..count].to_vec());
        let request = v1::CreateVolumeGroupSnapshotRequest { name, source_volume_ids, ..Default::default() };
        driver.create_volume_group_snapshot(Request::new(request)).await
    };
    let group = take(2).await.unwrap().into_inner().group_snapshot.unwrap();
    assert_eq!([code(take(1).await), code(take(3).await)], [Code::AlreadyExists; 2]);
    driver.store.delete(&group.snapshots[0].snapshot_id).unwrap();
    assert_eq!(code(take(2).await), Code::Ok, "a create that was cut short is finished");
    let members = group.snapshots.iter().map(|member| member.snapshot_id.clone());
    let named: Vec<_> = members.chain(["stranger".into()]).collect();
    for (count, expected) in [(1, Code::InvalidArgument), (3, Code::InvalidArgument), (2, Code::Ok), (2, Code::Ok)] {
        let (group_snapshot_id, snapshot_ids) = (group.group_snapshot_id.clone(), named[..count].to_vec());
        let request = v1::DeleteVolumeGroupSnapshotRequest { group_snapshot_id, snapshot_ids, ..Default::default() };
        assert_eq!(code(driver.delete_volume_group_snapshot(Request::new(request)).await), expected, "{count}");
    }
    assert_eq!(driver.snapshots().unwrap().count(), 0);
}
