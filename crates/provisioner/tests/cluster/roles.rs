//! Roles that public drivers ship, which grant less than upstream's example.

use csi::{Capability, Code};
use testkit::{PV, PVC, SNAPSHOT, eventually};

use super::*;

const SNAPSHOTS: &str = "volumesnapshots.snapshot.storage.k8s.io";
const CONTENTS: &str = "volumesnapshotcontents.snapshot.storage.k8s.io";

#[track_caller]
fn assert_full_life(w: &World) {
    let volume = w.claim("data", json!({}));
    w.bound("data");
    w.remove(PVC, "data");
    eventually("the volume is gone", || w.get(PV, &volume).is_null());
    assert!(!w.driver.volume_ids().contains(&format!("id-{volume}")));
}

#[test]
fn a_plain_driver_needs_rights_only_to_claims_volumes_and_classes() {
    let w = world_with_class(json!({}));
    w.driver.backend().capabilities = vec![Capability::CreateDeleteVolume];
    let unused = ["csinodes", "csistoragecapacities", "volumeattachments"].map(|name| format!("{name}.storage.k8s.io"));
    let others = [LEASES, SNAPSHOTS, CONTENTS, "events", "nodes", "pods", "replicasets.apps", "secrets"];
    unused.iter().map(String::as_str).chain(others).for_each(|resource| w.allow(resource, ""));
    w.allow("persistentvolumeclaims", "get list watch");
    let provisioner = w.start(NO_RETRIES);
    assert_full_life(&w);
    assert!(!provisioner.output().contains("Cannot follow"), "{}", provisioner.output());
}

#[test]
fn a_driver_that_takes_snapshots_and_modifies_starts_without_rights_to_either() {
    let w = world_with_class(json!({}));
    w.driver.backend().capabilities.extend([Capability::CreateDeleteSnapshot, Capability::ModifyVolume]);
    w.allow(SNAPSHOTS, "");
    w.allow(CONTENTS, "");
    let _provisioner = w.start(NO_RETRIES);
    assert_full_life(&w);
}

#[test]
fn without_any_write_to_claims_a_refusal_is_reported_and_other_work_goes_on() {
    let w = world_with_class(json!({}));
    w.allow("persistentvolumeclaims", "get list watch");
    w.driver.backend().has_topology = true;
    let (node, provisioner) = (w.node("a"), w.start(NO_RETRIES));
    w.claim("source", json!({}));
    w.bound("source");
    w.claim("copy", json!({"spec": {"dataSource": {"kind": PVC, "name": "source"}}}));
    w.wait_for_event("copy", FAILED, "not permitted to update persistentvolumeclaims");
    assert_eq!(creates(&w).len(), 1, "a source that cannot be held is not copied");

    w.driver.faults.fail_times("before CreateVolume", Code::ResourceExhausted, 1);
    w.claim("misplaced", on_node(&node));
    provisioner.wait_for_output("Cannot hand the claim back");
    assert_full_life(&w);
}

#[test]
fn a_snapshot_that_cannot_be_watched_is_still_held_and_let_go() {
    let w = world_with_class(json!({}));
    w.allow(SNAPSHOTS, "get update");
    w.allow(CONTENTS, "get");
    let (call, _provisioner) = (w.driver.faults.hold("before CreateVolume"), w.start(NO_RETRIES));
    w.claim("restored", sources::snapshot(&w, "backup", true));
    call.wait_for_arrival();
    let is_held = || has_finalizer(&w.get(SNAPSHOT, "backup"), "as-source-protection");
    assert!(is_held());
    call.open();
    w.bound("restored");
    eventually("the snapshot is let go", || !is_held());
}

#[test]
fn the_largest_tuning_in_use_works_with_three_verbs_on_leases() {
    let w = world_with_class(json!({}));
    w.allow(LEASES, "get create update");
    let tuning = "-worker-threads=1200 -kube-api-qps=1000 -kube-api-burst=2000 -timeout=20m -leader-election";
    let provisioner = w.start(&format!("{NO_RETRIES} {tuning}"));
    assert_full_life(&w);
    assert!(!provisioner.output().contains("memory only"));
}
