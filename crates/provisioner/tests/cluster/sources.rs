use csi::Code;
use csi::v1::volume_content_source::Type;
use testkit::{CONTENT, PV, PVC, SNAPSHOT, eventually, never, over};

use super::*;

const PROTECTION: &str = "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

/// Returns the claim fields that restore it.
pub fn snapshot(w: &World, name: &str, ready: bool) -> Value {
    let (uid, content) = (w.snapshot(name, "origin", json!({})), w.unique(name));
    let status = json!({"boundVolumeSnapshotContentName": content, "readyToUse": ready, "restoreSize": "1Gi"});
    w.patch(SNAPSHOT, &format!("{name}/status"), json!({"status": status}));
    let spec = json!({
        "driver": w.driver_name(), "deletionPolicy": "Delete", "source": {"volumeHandle": "origin"},
        "sourceVolumeMode": "Filesystem", "volumeSnapshotRef": {"namespace": w.namespace, "name": name, "uid": uid},
    });
    w.create(CONTENT, &content, json!({"spec": spec}));
    w.patch(CONTENT, &format!("{content}/status"), json!({"status": {"snapshotHandle": format!("snap-{name}")}}));
    json!({"spec": {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": SNAPSHOT, "name": name}}})
}

fn clone_of(name: &str) -> Value {
    json!({"spec": {"dataSource": {"kind": PVC, "name": name}}})
}

fn last_source(w: &World) -> String {
    match creates(w).pop().unwrap().volume_content_source.unwrap().r#type.unwrap() {
        Type::Snapshot(source) => source.snapshot_id,
        Type::Volume(source) => source.volume_id,
    }
}

fn is_protected(w: &World, snapshot: &str) -> bool {
    has_finalizer(&w.get(SNAPSHOT, snapshot), PROTECTION)
}

#[test]
fn a_clone_waits_for_its_source_and_then_lets_it_go() {
    let w = world_with_class(json!({}));
    let _provisioner = w.start(NO_RETRIES);
    w.claim("copy", clone_of("source"));
    w.wait_for_event("copy", FAILED, "it does not exist");
    let source = w.claim("source", json!({}));
    w.bound("copy");
    assert_eq!(last_source(&w), format!("id-{source}"));
    assert!(has_finalizer(&w.get(PVC, "source"), "cloning-protection"));
    w.remove(PVC, "source");
}

#[test]
fn a_deleted_source_outlasts_a_clone_in_flight_even_one_whose_claim_is_gone() {
    for delete_copy in [false, true] {
        let w = world_with_class(json!({}));
        let _provisioner = w.start(QUICK_RETRIES);
        w.claim("source", json!({}));
        w.bound("source");
        w.driver.faults.fail("after CreateVolume", Code::Aborted);
        w.claim("copy", clone_of("source"));
        w.wait_for_event("copy", FAILED, "Aborted");
        w.delete(PVC, "source");
        if delete_copy {
            w.remove(PVC, "copy");
        }
        never("the source went during the copy", || w.get(PVC, "source").is_null());
        w.driver.faults.clear();
        w.wait_gone(PVC, "source");
        eventually("only a wanted copy is left", || w.driver.volume_ids().len() == usize::from(!delete_copy));
    }
}

#[test]
fn a_restore_wakes_when_its_snapshot_is_ready() {
    let w = world_with_class(json!({}));
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", snapshot(&w, "backup", false));
    w.wait_for_event("data", FAILED, "it is not ready");
    w.patch(SNAPSHOT, "backup/status", json!({"status": {"readyToUse": true}}));
    w.bound("data");
    assert_eq!(last_source(&w), "snap-backup");
}

#[test]
fn a_snapshot_is_protected_until_its_last_restore_ends() {
    let w = world_with_class(json!({}));
    let (slow, _provisioner) = (w.driver.faults.hold("after CreateVolume"), w.start("--timeout=5m"));
    let restore = snapshot(&w, "backup", true);
    w.claim("slow", restore.clone());
    slow.wait_for_arrival();
    w.driver.faults.clear();
    w.claim("quick", restore);
    w.bound("quick");
    never("the first to finish removed the finalizer", || !is_protected(&w, "backup"));
    slow.open();
    eventually("the finalizer is removed", || !is_protected(&w, "backup"));
}

#[test]
fn the_sweep_releases_only_our_drivers_snapshots() {
    let w = world();
    for name in ["ours", "theirs"] {
        snapshot(&w, name, true);
        w.patch(SNAPSHOT, name, json!({"metadata": {"finalizers": [PROTECTION]}}));
    }
    w.patch(CONTENT, &w.unique("theirs"), json!({"spec": {"driver": "other"}}));
    let _provisioner = w.start("");
    eventually("ours is released", || !is_protected(&w, "ours"));
    never("released another driver's snapshot", || !is_protected(&w, "theirs"));
}

#[test]
fn a_restore_needs_only_get_and_checks_the_volume_mode() {
    let w = world_with_class(json!({}));
    w.allow("volumesnapshots.snapshot.storage.k8s.io", "get");
    let _provisioner = w.start(QUICK_RETRIES);
    w.claim("data", over(snapshot(&w, "backup", true), json!({"spec": {"volumeMode": "Block"}})));
    w.wait_for_event("data", FAILED, "from Filesystem to Block");
    let consent =
        json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    w.patch(CONTENT, &w.unique("backup"), consent);
    w.bound("data");
}

#[test]
fn a_volume_that_the_driver_left_empty_is_never_handed_over() {
    let w = world_with_class(json!({}));
    w.driver.backend().spoil = |volume| volume.content_source = None;
    let _provisioner = w.start(NO_RETRIES);
    let volume = w.claim("data", snapshot(&w, "backup", true));
    w.wait_for_event("data", FAILED, "did not copy");
    assert!(w.driver.volume_ids().is_empty() && w.get(PV, &volume).is_null());
}

#[test]
fn another_namespaces_source_needs_the_gate_and_a_grant() {
    let (w, there) = (world_with_class(json!({})), world());
    there.driver.backend().name = w.driver_name();
    let mut source = snapshot(&there, "backup", true)["spec"]["dataSource"].take();
    source["namespace"] = there.namespace.clone().into();
    w.claim("data", json!({"spec": {"dataSourceRef": source}}));
    let without_gate = w.start("");
    w.wait_for_event("data", FAILED, "feature gate");
    without_gate.kill();
    w.allow("referencegrants.gateway.networking.k8s.io", "list watch");
    let _provisioner = w.start(&format!("--feature-gates=CrossNamespaceVolumeDataSource=true {NO_RETRIES}"));
    w.wait_for_event("data", FAILED, "no ReferenceGrant");
    let from = json!({"group": "", "kind": PVC, "namespace": w.namespace});
    there.create(
        "ReferenceGrant",
        "share",
        json!({"spec": {"from": [from], "to": [{"group": "snapshot.storage.k8s.io", "kind": SNAPSHOT}]}}),
    );
    w.bound("data");
    assert_eq!(last_source(&w), "snap-backup");
}

#[test]
fn a_populator_hands_its_prime_claims_volume_to_the_original() {
    let w = world_with_class(json!({}));
    let _provisioner = w.start("");
    let original = w.claim(
        "data",
        json!({"spec": {"dataSourceRef": {"apiGroup": "hello.example.com", "kind": "Hello", "name": "hi"}}}),
    );
    w.wait_for_event("data", "Provisioning", "populator");
    let (volume, _) = (w.claim("prime", json!({})), w.bound("prime"));
    w.patch(
        PV,
        &volume,
        json!({"spec": {"claimRef": {"name": "data", "uid": original[4..], "resourceVersion": null}}}),
    );
    assert_eq!(w.bound("data")["metadata"]["name"], volume);
    w.remove(PVC, "prime");
    never("the volume was deleted or made twice", || !deletes(&w).is_empty() || creates(&w).len() > 1);
    w.delete(PVC, "data");
    w.wait_gone(PV, &volume);
    assert!(w.driver.volume_ids().is_empty());
}

#[test]
fn a_source_is_held_for_a_pending_clone_in_another_namespace() {
    let (w, there) = (world_with_class(json!({})), world());
    let _provisioner = w.start("");
    w.claim("source", json!({"metadata": {"finalizers": ["provisioner.storage.kubernetes.io/cloning-protection"]}}));
    there.claim("copy", json!({"spec": {"dataSourceRef": {"kind": PVC, "name": "source", "namespace": w.namespace}}}));
    w.bound("source");
    w.delete(PVC, "source");
    never("the source went before its clone", || w.get(PVC, "source").is_null());
    there.delete(PVC, "copy");
    w.wait_gone(PVC, "source");
}
