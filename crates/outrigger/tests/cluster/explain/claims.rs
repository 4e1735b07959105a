use csi::Code;
use serde_json::json;
use testkit::{ControlPlane, PV, PVC, QUICK_RETRIES, World};

use super::{assert_waits, assert_well};
use crate::command::{finish, outrigger};
use crate::{PROGRAM, world};

#[test]
fn a_claim_lacks_a_class_a_volume_or_a_source() {
    let w = world();
    let taken = w.bound_by_hand("first", json!({}));
    let by_hand = w.unique("by-hand");
    w.create("StorageClass", &by_hand, json!({"provisioner": "kubernetes.io/no-provisioner"}));
    for (name, spec, cause, part) in [
        ("a", json!({"storageClassName": "absent"}), "no-such-class", "StorageClass absent"),
        ("b", json!({"storageClassName": null}), "no-class", "It has no class"),
        ("c", json!({"storageClassName": by_hand}), "no-matching-volume", "creates no volumes"),
        ("d", json!({"volumeName": taken}), "no-matching-volume", "another claim, first"),
        ("e", json!({"volumeName": "absent"}), "no-such-object", "PersistentVolume absent"),
        ("f", json!({"dataSource": {"kind": PVC, "name": "a"}}), "source-not-ready", "pvc/a"),
        ("g", json!({"volumeAttributesClassName": "absent"}), "no-such-class", "VolumeAttributesClass absent"),
    ] {
        w.claim(name, json!({"spec": spec}));
        assert_waits(&w, &format!("pvc/{name}"), cause, part);
    }
}

#[test]
fn a_claim_waits_for_a_consumer_that_the_scheduler_places() {
    let w = World::new(PROGRAM);
    w.class(json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    w.claim("data", json!({}));
    assert_waits(&w, "pvc/data", "no-consumer", "no Pod uses");
    w.pod("free", "data", json!({}));
    let condition = json!({"type": "PodScheduled", "status": "False", "message": "0/3 nodes are available"});
    w.patch("Pod", "free/status", json!({"status": {"conditions": [condition]}}));
    assert_waits(&w, "pod/free", "not-scheduled", "0/3 nodes");
    w.pod("pinned", "data", json!({"spec": {"nodeName": "n"}}));
    assert_waits(&w, "pvc/data", "scheduler-bypassed", "node n");
    w.create("CSIDriver", &w.driver_name(), json!({"spec": {}}));
    w.patch(PVC, "data", json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n"}}}));
    assert_waits(&w, "pvc/data", "not-registered", "node n");
}

#[test]
fn a_claim_waits_for_its_provisioner() {
    let w = world();
    w.claim("data", json!({}));
    assert_waits(&w, "pvc/data", "not-running", "no sign of a csi-provisioner");
    let call = w.driver.faults.hold("before CreateVolume");
    w.driver.faults.fail("after CreateVolume", Code::Internal);
    let mut provisioner = w.start("--controllers=provisioner --leader-election --timeout=1h");
    call.wait_for_arrival();
    assert_waits(&w, "pvc/data", "in-progress", "has yet to create");
    call.open();
    assert_waits(&w, "pvc/data", "driver-error", "scripted failure");
    provisioner.signal(testkit::Signal::TERM);
    provisioner.wait();
    assert_waits(&w, "pvc/data", "not-running", "nobody renews Lease");
    assert_waits(&w, "pvc/data", "driver-error", "scripted failure");
}

#[test]
fn a_create_lacks_a_secret_a_permission_or_a_usable_claim() {
    let w = World::new(PROGRAM);
    let key = |half| format!("csi.storage.k8s.io/provisioner-secret-{half}");
    w.class(json!({"parameters": {key("name"): "${pvc.name}-key", key("namespace"): "${pvc.namespace}"}}));
    w.claim("data", json!({}));
    assert_waits(&w, "pvc/data", "missing-secret", "/data-key does not exist");
    w.secret("data-key", "hunter2");
    w.allow("secrets", "");
    let _provisioner = w.start(&format!("--controllers=provisioner {QUICK_RETRIES}"));
    assert_waits(&w, "pvc/data", "missing-permission", "get secrets");
    w.allow("secrets", "get");
    w.bound("data");
    assert_well(&w, "pvc/data");
    w.secret("picky-key", "hunter2");
    w.claim("picky", json!({"spec": {"selector": {"matchLabels": {"a": "b"}}}}));
    assert_waits(&w, "pvc/picky", "failed", "selector");
}

#[test]
fn an_expansion_waits_for_the_resizer_and_then_the_node() {
    let w = world();
    w.bound_by_hand("data", json!({}));
    w.resize("data", "2Gi");
    assert_waits(&w, "pvc/data", "not-running", "csi-resizer");
    w.driver.backend().expands_on_node = true;
    w.driver.faults.fail("before ControllerExpandVolume", Code::Internal);
    let _resizer = w.start(&format!("--controllers=resizer {QUICK_RETRIES}"));
    assert_waits(&w, "pvc/data", "driver-error", "scripted failure");
    w.driver.faults.clear();
    assert_waits(&w, "pvc/data", "node-expansion", "has grown");
}

#[test]
fn a_deletion_waits_for_whoever_holds_a_finalizer() {
    let w = world();
    let volume = w.bound_by_hand("data", json!({}));
    w.pod("user", "data", json!({"spec": {"nodeName": "n"}}));
    let finalizers = json!({"metadata": {"finalizers": ["kubernetes.io/pvc-protection", "example.com/backup"]}});
    w.patch(PVC, "data?fieldManager=backups", finalizers);
    w.delete(PVC, "data");
    assert_waits(&w, "pvc/data", "finalizer", "while Pods name the claim (pod/user)");
    assert_waits(&w, "pvc/data", "finalizer", "example.com/backup: no CSI sidecar holds it; it was added by backups");
    w.force_away(PVC, "data");
    w.wait(PV, &volume, "/status/phase", "Released");
    assert_waits(&w, &format!("pv/{volume}"), "retained", "keeps the data");
}

#[test]
fn a_released_volume_waits_for_its_delete() {
    let w = world();
    w.driver.faults.fail("before DeleteVolume", Code::Internal);
    let _provisioner = w.start("--controllers=provisioner");
    let volume = w.claim("data", json!({}));
    w.bound("data");
    w.remove(PVC, "data");
    assert_waits(&w, &format!("pv/{volume}"), "driver-error", "failed to delete the volume");
}

#[test]
fn a_step_that_may_not_be_read_is_not_called_well() {
    let w = world();
    w.bound_by_hand("data", json!({}));
    let reads_no_attachments = ControlPlane::shared().kubeconfig_for("csi-external-health-monitor-controller");
    let (status, text) = finish(outrigger(&w, "explain pvc/data --kubeconfig").arg(reads_no_attachments));
    assert!(status == 2 && text.contains("Bound to") && text.contains("not permitted to list volumeattach"), "{text}");
}
