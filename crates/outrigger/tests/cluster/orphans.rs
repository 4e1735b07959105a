//! `outrigger orphans`.

use std::process::Command;

use csi::v1::{CreateVolumeRequest, DeleteSnapshotRequest, DeleteVolumeRequest, Snapshot, Volume};
use csi::{Capability, Code};
use serde_json::{Value, json};
use testkit::{CONTENT, GI, GROUP_CONTENT, PV, QUICK_RETRIES, VA, World, wait_for};

use crate::command::{finish, outrigger, report};

fn world() -> World {
    let w = crate::world();
    w.driver.backend().capabilities.extend([Capability::ListVolumes, Capability::ListSnapshots]);
    w
}

fn orphans(w: &World) -> Command {
    let mut command = outrigger(w, "orphans --csi-address");
    command.arg(&w.driver.socket);
    command
}

fn leak(w: &World, id: &str, capacity_bytes: i64) {
    w.driver.backend().volumes.insert(id.into(), Volume { volume_id: id.into(), capacity_bytes, ..Default::default() });
}

fn ids(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|orphan| orphan["id"].as_str().unwrap()).collect()
}

#[test]
fn only_what_nothing_refers_to_is_listed_and_nothing_is_deleted() {
    let w = world();
    w.volume("kept", json!({}));
    assert_eq!(report(&mut orphans(&w)).0, 0);
    let foreign = w.volume("foreign", json!({"spec": {"csi": {"driver": "other.example.com"}}}));
    leak(&w, "inline", GI);
    let inline =
        json!({"accessModes": ["ReadWriteOnce"], "csi": {"driver": w.driver_name(), "volumeHandle": "inline"}});
    w.create(
        VA,
        &w.namespace,
        json!({"spec": {"attacher": w.driver_name(), "nodeName": "n", "source": {"inlineVolumeSpec": inline}}}),
    );
    for (id, group) in [("imported", ""), ("leaked", ""), ("member", ""), ("of-group", "group")] {
        let snapshot = Snapshot { snapshot_id: id.into(), group_snapshot_id: group.into(), ..Default::default() };
        w.driver.backend().snapshots.insert(id.into(), snapshot);
    }
    let group =
        json!({"groupSnapshotHandles": {"volumeGroupSnapshotHandle": "group", "volumeSnapshotHandles": ["member"]}});
    for (kind, reference, source) in [
        (CONTENT, "volumeSnapshotRef", json!({"snapshotHandle": "imported"})),
        (GROUP_CONTENT, "volumeGroupSnapshotRef", group),
    ] {
        let owner = json!({"name": "s", "namespace": w.namespace});
        let spec = json!({"driver": w.driver_name(), "deletionPolicy": "Retain", "source": source, reference: owner});
        w.create(kind, &w.namespace, json!({"spec": spec}));
    }
    let (status, found) = report(&mut orphans(&w));
    assert_eq!((status, ids(&found["volumes"]), ids(&found["snapshots"])), (1, vec![&*foreign], vec!["leaked"]));
    assert_eq!(found["volumes"][0]["doubt"], Value::Null);
    assert!(w.driver.calls::<DeleteVolumeRequest>().is_empty() && w.driver.calls::<DeleteSnapshotRequest>().is_empty());
}

#[test]
fn a_create_in_flight_is_not_reported_as_certain() {
    let w = world();
    leak(&w, "a-small-one", 1);
    let reply = w.driver.faults.hold("after CreateVolume");
    let _provisioner = w.start("--controllers=provisioner --timeout=1h");
    w.claim("data", json!({}));
    reply.wait_for_arrival();
    let volumes = report(&mut orphans(&w)).1["volumes"].take();
    assert!(volumes[0]["doubt"].is_null() && volumes[1]["doubt"].as_str().unwrap().contains("/data"), "{volumes}");
    reply.open();
    w.bound("data");
    assert_eq!(ids(&report(&mut orphans(&w)).1["volumes"]), ["a-small-one"]);
}

#[test]
fn a_delete_in_flight_is_not_reported() {
    let w = world();
    let name = w.volume("leaving", json!({}));
    let listed = w.driver.faults.hold("after ListVolumes");
    std::thread::scope(|scope| {
        let command = scope.spawn(|| report(&mut orphans(&w)));
        listed.wait_for_arrival();
        w.driver.backend().volumes.clear();
        w.remove(PV, &name);
        listed.open();
        let (status, found) = command.join().unwrap();
        assert_eq!((status, &found["volumes"]), (0, &json!([])));
    });
}

#[test]
fn a_parked_create_is_listed() {
    let w = world();
    w.driver.faults.fail_times("before CreateVolume", Code::DeadlineExceeded, 1);
    w.driver.faults.fail("before CreateVolume", Code::InvalidArgument);
    let _provisioner = w.start(&format!("--controllers=provisioner {QUICK_RETRIES}"));
    let name = w.claim("data", json!({}));
    w.driver.wait_for_calls::<CreateVolumeRequest>(4);
    let parked = wait_for("a parked entry", || report(&mut orphans(&w)).1["parked"].get(0).cloned());
    assert_eq!((&parked["volume"], &parked["claim"]), (&json!(name), &json!(format!("{}/data", w.namespace))));
}

#[test]
fn a_driver_that_gives_no_list_is_not_taken_to_be_empty() {
    let w = world();
    let assert_fails_with = |expected: &str| {
        let (status, text) = finish(&mut orphans(&w));
        assert!(status == 2 && text.contains(expected), "{text}");
    };
    w.driver.faults.fail("before ListSnapshots", Code::Internal);
    assert_fails_with("failed to list its snapshots");
    w.driver.backend().capabilities.clear();
    assert_fails_with("cannot list its volumes");
    w.driver.backend().ready = false;
    assert_fails_with("not ready");
    w.driver.stop();
    assert_fails_with("cannot connect");
}
