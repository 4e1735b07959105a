use csi::Code;
use testkit::{PV, PVC, VA, eventually, never, over};

use super::*;

const FAILED_DELETE: &str = "VolumeFailedDelete";

fn provision(w: &World) -> String {
    (w.claim("data", json!({})), w.bound("data")).0
}

fn policy(name: &str) -> Value {
    json!({"spec": {"persistentVolumeReclaimPolicy": name}})
}

#[test]
fn a_switch_to_retain_saves_the_data_while_the_watch_lags() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    let (_provisioner, volume) = (w.start_behind(&proxy, QUICK_RETRIES), provision(&w));
    let live_read = proxy.faults.hold("before GET persistentvolumes/");
    w.delete(PVC, "data");
    live_read.wait_for_arrival();
    let _lag = proxy.faults.hold("during WATCH persistentvolumes");
    w.patch(PV, &volume, policy("Retain"));
    live_read.open();
    eventually("the finalizer is removed", || !has_finalizer(&w.get(PV, &volume), FINALIZER));
    assert!(deletes(&w).is_empty());
}

#[test]
fn a_volume_switched_to_delete_after_release_is_protected_first() {
    let w = world_with_class(json!({"reclaimPolicy": "Retain"}));
    let (_provisioner, volume) = (w.start(QUICK_RETRIES), provision(&w));
    w.delete(PVC, "data");
    w.wait(PV, &volume, "/status/phase", "Released");
    w.driver.faults.fail("before DeleteVolume", Code::NotFound);
    w.patch(PV, &volume, policy("Delete"));
    w.wait_for_event(&volume, FAILED_DELETE, "NotFound");
    w.delete(PV, &volume);
    w.driver.faults.clear();
    w.wait_gone(PV, &volume);
    assert!(w.driver.volume_ids().is_empty());
}

#[test]
fn a_volume_deleted_without_ever_being_released_is_reported_and_kept() {
    let w = world();
    let (_provisioner, volume) =
        (w.start(""), w.volume("unused", over(policy("Delete"), json!({"metadata": {"finalizers": [FINALIZER]}}))));
    w.delete(PV, &volume);
    w.wait_for_event(&volume, FAILED_DELETE, "never released");
    w.patch(PV, &volume, policy("Retain"));
    w.wait_gone(PV, &volume);
    assert!(deletes(&w).is_empty());
}

#[test]
fn a_detach_wakes_the_delete() {
    let w = world_with_class(json!({}));
    let (_provisioner, volume) = (w.start(NO_RETRIES), provision(&w));
    let attachment = w.attach(&volume, "node");
    w.delete(PVC, "data");
    w.wait_for_event(&volume, FAILED_DELETE, "still attached");
    assert!(deletes(&w).is_empty());
    w.delete(VA, &attachment);
    w.wait_gone(PV, &volume);
}

#[test]
fn storage_that_a_second_volume_object_stands_for_is_kept_until_that_is_gone() {
    let w = world_with_class(json!({}));
    let (_provisioner, volume) = (w.start(NO_RETRIES), provision(&w));
    let twin = w.volume("twin", json!({"spec": {"csi": {"volumeHandle": format!("id-{volume}")}}}));
    w.delete(PVC, "data");
    w.wait_for_event(&volume, FAILED_DELETE, &twin);
    assert!(deletes(&w).is_empty());
    w.delete(PV, &twin);
    w.wait_gone(PV, &volume);
}

#[test]
fn a_passing_error_on_the_secret_delays_the_delete_and_a_missing_secret_does_not() {
    let w = world_with_class(with_secret());
    w.secret("key", "abc");
    let proxy = w.proxy();
    let (_provisioner, volume) = (w.start_behind(&proxy, QUICK_RETRIES), provision(&w));
    proxy.faults.fail("before GET secrets", 500);
    w.delete(PVC, "data");
    w.wait_for_event(&volume, FAILED_DELETE, "cannot get secrets");
    assert!(deletes(&w).is_empty());
    w.remove("Secret", "key");
    proxy.faults.clear();
    w.wait_gone(PV, &volume);
    assert!(deletes(&w)[0].secrets.is_empty());
}

#[test]
fn a_static_volume_gets_the_finalizer_and_is_deleted_with_its_classs_secret() {
    let w = world_with_class(with_secret());
    w.secret("key", "abc");
    let volume = w.volume("old", over(policy("Delete"), json!({"spec": {"storageClassName": w.namespace}})));
    w.claim("data", json!({"spec": {"volumeName": volume}}));
    let _provisioner = w.start("");
    eventually("the finalizer is added", || has_finalizer(&w.get(PV, &volume), FINALIZER));
    w.delete(PV, &volume);
    never("deleted a claimed volume", || !deletes(&w).is_empty());
    w.delete(PVC, "data");
    w.wait_gone(PV, &volume);
    assert_eq!(deletes(&w)[0].secrets["token"], "abc");
}

#[test]
fn a_finalizer_that_could_not_be_removed_is_never_added() {
    let w = world_with_class(json!({}));
    w.allow("persistentvolumes", "get list watch create delete");
    let (provisioner, volume) = (w.start(""), provision(&w));
    provisioner.wait_for_output("Not permitted to patch persistentvolumes");
    w.delete(PVC, "data");
    w.wait_gone(PV, &volume);
    assert!(w.driver.volume_ids().is_empty());
}

#[test]
fn a_volume_is_not_deleted_while_its_attachments_cannot_be_seen() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    let _provisioner = serving(w.start_behind(&proxy, QUICK_RETRIES));
    let volume = w.claim("data", json!({}));
    w.bound("data");
    for point in ["during WATCH", "before WATCH", "before GET"] {
        proxy.faults.fail(&format!("{point} volumeattachments"), 410);
    }
    let attachment = w.attach(&volume, &w.node("a"));
    eventually("it has lost track", || proxy.count("GET volumeattachments") > 1);
    w.remove(PVC, "data");
    never("it deleted an attached volume", || w.driver.volume_ids().is_empty());
    proxy.faults.clear();
    w.remove(VA, &attachment);
    w.wait_gone(PV, &volume);
}

#[test]
fn a_deleted_volume_loses_its_own_attachers_finalizer_and_no_other() {
    let w = world_with_class(json!({}));
    let (_provisioner, volume) = (w.start(""), provision(&w));
    let (own, other) = (format!("external-attacher/{}-example-com", w.namespace), "external-attacher/another");
    w.patch(PV, &volume, json!({"metadata": {"finalizers": [FINALIZER, own, other]}}));
    w.delete(PVC, "data");
    w.wait(PV, &volume, "/metadata/finalizers", json!([other]));
    assert!(w.driver.volume_ids().is_empty());
}
