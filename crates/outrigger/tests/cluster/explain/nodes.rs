use csi::Code;
use serde_json::json;
use testkit::{QUICK_RETRIES, VA};

use super::{assert_waits, assert_well};
use crate::world;

#[test]
fn a_pod_waits_at_each_step_on_the_way_to_its_node() {
    let w = world();
    let node = w.unique("a");
    w.pod("user", "data", json!({"spec": {"nodeName": node}}));
    assert_waits(&w, "pod/user", "no-such-object", "PersistentVolumeClaim data");
    let secret = json!({"name": "key", "namespace": w.namespace});
    let volume = w.bound_by_hand("data", json!({"spec": {"csi": {"controllerPublishSecretRef": secret}}}));
    assert_waits(&w, "pod/user", "not-registered", &node);
    w.node("a");
    assert_waits(&w, "pod/user", "in-progress", "yet to ask for it");
    let attachment = w.attach(&volume, &node);
    assert_waits(&w, "pod/user", "missing-secret", "/key");
    w.secret("key", "hunter2");
    assert_waits(&w, &format!("volumeattachment/{attachment}"), "not-running", "csi-attacher");
    w.driver.faults.fail("before ControllerPublishVolume", Code::Internal);
    let _attacher = w.start(&format!("--controllers=attacher {QUICK_RETRIES}"));
    assert_waits(&w, &format!("pv/{volume}"), "driver-error", "scripted failure");
    w.driver.faults.clear();
    assert_waits(&w, "pod/user", "in-progress", "kubelet");
    let pod = json!({"kind": "Pod", "namespace": w.namespace, "name": "user", "uid": w.get("Pod", "user")["metadata"]["uid"]});
    w.create("Event", "mount", json!({"involvedObject": pod, "reason": "FailedMount", "message": "bad superblock"}));
    assert_waits(&w, "pod/user", "mount-failed", "bad superblock");
    w.patch("Event", "mount", json!({"message": r#"failed to find the secret: secrets "stage" not found"#}));
    assert_waits(&w, "pod/user", "missing-secret", "stage");
    w.patch("Pod", "user/status", json!({"status": {"phase": "Running"}}));
    assert_well(&w, "pod/user");
}

#[test]
fn a_volume_is_still_attached_elsewhere() {
    let w = world();
    let (volume, old, new) = (w.bound_by_hand("data", json!({})), w.node("a"), w.node("b"));
    let _attacher = w.start("--controllers=attacher");
    let attachment = w.attach(&volume, &old);
    w.wait(VA, &attachment, "/status/attached", true);
    w.pod("user", "data", json!({"spec": {"nodeName": new}}));
    assert_waits(&w, "pod/user", "attached-elsewhere", &old);
    w.driver.faults.fail("before ControllerUnpublishVolume", Code::Internal);
    w.delete(VA, &attachment);
    assert_waits(&w, "pvc/data", "driver-error", "failed to detach");
    assert_waits(&w, "pvc/data", "finalizer", "csi-attacher holds it");
}

#[test]
fn a_driver_that_does_not_attach_is_not_waited_for() {
    let w = world();
    w.create("CSIDriver", &w.driver_name(), json!({"spec": {"attachRequired": false}}));
    w.bound_by_hand("data", json!({}));
    w.pod("user", "data", json!({"spec": {"nodeName": w.node("a")}}));
    assert_waits(&w, "pod/user", "in-progress", "kubelet");
}
