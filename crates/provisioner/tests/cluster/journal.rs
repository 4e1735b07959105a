//! The rules of `docs/journal.md`, row by row.

use csi::Code;
use testkit::{PV, PVC, eventually, free_port, http_get, never, over};

use super::*;

const IN_DOUBT: &str = "VolumeInDoubt";

fn edit_entry(w: &World, edit: Value) {
    let (lease, key, text) = stored_entries(w).pop().unwrap();
    let text = over(serde_json::from_str(&text).unwrap(), edit).to_string();
    w.patch("Lease", &lease, json!({"metadata": {"annotations": {key: text}}}));
}

fn long_ago() -> Value {
    json!({"touched": "2020-01-01T00:00:00Z"})
}

fn assert_retained(w: &World, volume: &str) {
    w.wait_for_event(volume, "VolumeRetained", "is retained");
    w.wait(PV, volume, "/status/phase", "Released");
    w.wait(PV, volume, "/spec/persistentVolumeReclaimPolicy", "Retain");
    wait_for_empty_journal(w);
    assert!(deletes(w).is_empty());
}

fn assert_parked(w: &World, why: &str) {
    w.wait_for_event("data", IN_DOUBT, why);
    let only_parked =
        || matches!(&stored_entries(w)[..], [(lease, _, text)] if lease.ends_with("parked") && text.contains(why));
    eventually("only the parked entry is left", only_parked);
    assert!(deletes(w).is_empty());
}

#[test]
fn a_successor_sends_the_frozen_request_though_claim_class_and_node_are_gone() {
    let w = world_with_class(json!({"parameters": {"tier": "gold"}}));
    w.driver.backend().has_topology = true;
    let nodes = ["a", "b"].map(|zone| w.node(zone));
    interrupt_create(&w, on_node(&nodes[1]));
    for (kind, name) in [(PVC, "data"), ("StorageClass", &w.namespace), ("Node", &nodes[1])] {
        w.remove(kind, name);
    }
    let _successor = w.start("--volume-name-prefix=other --extra-create-metadata");
    eventually("the volume is deleted", || w.driver.volume_ids().is_empty());
    assert!(matches!(&creates(&w)[..], [first, second] if first == second));
}

#[test]
fn a_stale_entry_whose_claim_still_waits_is_finished_as_usual() {
    let w = world_with_class(over(with_secret(), json!({"mountOptions": ["hard"]})));
    w.secret("key", "abc");
    interrupt_create(&w, json!({}));
    edit_entry(&w, long_ago());
    let _successor = w.start("");
    let spec = w.bound("data")["spec"].take();
    assert_eq!((&spec["persistentVolumeReclaimPolicy"], &spec["mountOptions"]), (&json!("Delete"), &json!(["hard"])));
    assert_eq!(creates(&w)[0], creates(&w)[1]);
}

#[test]
fn a_volume_finished_without_its_class_says_what_it_lacks() {
    let w = world_with_class(json!({"mountOptions": ["hard"]}));
    interrupt_create(&w, json!({}));
    w.remove("StorageClass", &w.namespace);
    let _successor = w.start("");
    w.bound("data");
    w.wait_for_event("data", "StorageClassGone", "mount options");
}

#[test]
fn a_stale_entry_without_its_claim_is_retained() {
    let w = world_with_class(json!({}));
    let volume = interrupt_create(&w, json!({}));
    w.remove(PVC, "data");
    edit_entry(&w, long_ago());
    // A successor that touches the entry and dies must not make it look fresh.
    w.driver.faults.fail("before CreateVolume", Code::Unavailable);
    let short_lived = w.start("");
    w.driver.wait_for_calls::<CreateVolumeRequest>(2);
    short_lived.kill();
    w.driver.faults.clear();
    let _successor = w.start("");
    assert_retained(&w, &volume);
}

#[test]
fn a_volume_that_someone_else_announced_is_retained() {
    let w = world_with_class(json!({}));
    let volume = interrupt_create(&w, json!({}));
    let claim = json!({"kind": PVC, "namespace": w.namespace, "name": "data", "uid": volume[4..]});
    w.create(
        "Event",
        "announced",
        json!({"involvedObject": claim, "reason": "ProvisioningSucceeded", "message": "done"}),
    );
    w.remove(PVC, "data");
    let _successor = w.start("");
    assert_retained(&w, &volume);
}

#[test]
fn a_fresh_entry_is_reclaimed_where_events_cannot_be_listed() {
    let w = world_with_class(json!({}));
    w.allow("events", "create");
    interrupt_create(&w, json!({}));
    w.remove(PVC, "data");
    let _successor = w.start("");
    eventually("the volume is deleted", || w.driver.volume_ids().is_empty());
}

#[test]
fn a_volume_is_retained_when_its_claims_name_is_in_use_again() {
    let w = world_with_class(json!({}));
    let volume = interrupt_create(&w, json!({}));
    w.remove(PVC, "data");
    w.claim("data", json!({}));
    let _successor = w.start("");
    assert_ne!(w.bound("data")["metadata"]["name"], volume);
    assert_retained(&w, &volume);
}

#[test]
fn a_volume_that_another_object_holds_is_left_to_it() {
    let w = world_with_class(json!({}));
    let volume = interrupt_create(&w, json!({}));
    w.remove(PVC, "data");
    w.volume("rescued", json!({"spec": {"csi": {"volumeHandle": format!("id-{volume}")}}}));
    let _successor = w.start("");
    wait_for_empty_journal(&w);
    never("deleted or saved it", || !deletes(&w).is_empty() || !w.get(PV, &volume).is_null());
}

#[test]
fn a_stale_copy_is_parked_without_a_call() {
    let (w, port) = (world_with_class(json!({})), free_port());
    interrupt_create(&w, sources::snapshot(&w, "backup", true));
    w.remove(PVC, "data");
    edit_entry(&w, long_ago());
    let _successor = w.start(&format!("--http-endpoint=127.0.0.1:{port}"));
    assert_parked(&w, "may have been used");
    assert_eq!(creates(&w).len(), 1);
    assert!(http_get(port, "/metrics").unwrap().1.contains("outrigger_journal_parked_entries 1"));
}

#[test]
fn refusals_after_an_unknown_outcome_park_the_entry_and_the_claim_goes_on() {
    let w = world_with_class(json!({"parameters": {"tier": "tin"}}));
    interrupt_create(&w, json!({}));
    w.remove("StorageClass", &w.namespace);
    w.class(json!({"parameters": {"tier": "gold"}}));
    w.driver.faults.fail_times("before CreateVolume", Code::Unauthenticated, 3);
    let _successor = w.start(QUICK_RETRIES);
    w.bound("data");
    assert_parked(&w, "refused");
    assert_eq!(
        creates(&w).iter().map(|call| &*call.parameters["tier"]).collect::<Vec<_>>(),
        ["tin", "tin", "tin", "tin", "gold"]
    );
}

#[test]
fn a_plain_refusal_leaves_no_entry() {
    let w = world_with_class(json!({}));
    w.driver.faults.fail("before CreateVolume", Code::Internal);
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "Internal");
    wait_for_empty_journal(&w);
}

#[test]
fn a_driver_that_dies_during_a_call_leaves_the_outcome_unknown() {
    let w = world_with_class(json!({}));
    let (reply, _provisioner) = (w.driver.faults.hold("after CreateVolume"), w.start(QUICK_RETRIES));
    w.claim("data", json!({}));
    reply.wait_for_arrival();
    w.driver.stop();
    w.wait_for_event("data", FAILED, "Unavailable");
    w.remove(PVC, "data");
    w.driver.faults.clear();
    w.driver.start();
    eventually("the volume is deleted", || w.driver.volume_ids().is_empty());
}

#[test]
fn a_call_in_doubt_is_finished_when_its_claim_binds_elsewhere() {
    let w = world_with_class(json!({}));
    let (reply, _provisioner) =
        (w.driver.faults.hold("after CreateVolume"), w.start(&format!("--timeout=500ms {QUICK_RETRIES}")));
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "DeadlineExceeded");
    let other = w.volume("other", json!({"spec": {"storageClassName": w.namespace}}));
    w.patch(PVC, "data", json!({"spec": {"volumeName": other}}));
    w.bound("data");
    reply.open();
    eventually("only the other volume is left", || w.driver.volume_ids() == [other.clone()]);
}

#[test]
fn this_process_resends_a_secret_that_is_gone() {
    let w = world_with_class(with_secret());
    w.secret("key", "abc");
    w.driver.faults.fail("after CreateVolume", Code::Aborted);
    let _provisioner = w.start(QUICK_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "Aborted");
    for (kind, name) in [("Secret", "key"), ("StorageClass", &w.namespace), (PVC, "data")] {
        w.remove(kind, name);
    }
    w.driver.faults.clear();
    eventually("the volume is deleted", || w.driver.volume_ids().is_empty());
    assert!(creates(&w).iter().all(|call| call.secrets["token"] == "abc"));
}

#[test]
fn a_successor_parks_an_entry_whose_secret_is_gone() {
    let w = world_with_class(with_secret());
    w.secret("key", "abc");
    interrupt_create(&w, json!({}));
    w.remove("Secret", "key");
    let _successor = w.start("");
    assert_parked(&w, "is gone");
}

#[test]
fn a_forged_entry_gets_no_secret() {
    let w = world_with_class(json!({}));
    w.secret("crown-jewels", "abc");
    interrupt_create(&w, json!({}));
    edit_entry(&w, json!({"request": {"secret": {"name": "crown-jewels", "namespace": w.namespace}}}));
    let _successor = w.start("");
    w.bound("data");
    assert_parked(&w, "no longer names the Secret");
    assert!(creates(&w).iter().all(|call| call.secrets.is_empty()));
}

#[test]
fn an_unreadable_entry_is_parked_as_it_is_and_the_claim_goes_on() {
    let w = world_with_class(json!({}));
    interrupt_create(&w, json!({}));
    edit_entry(&w, json!({"version": 99}));
    let (lease, key, text) = stored_entries(&w).pop().unwrap();
    let (parked, _successor) = (format!("{}parked", lease.strip_suffix('0').unwrap()), w.start(""));
    w.bound("data");
    w.wait_for_event(&parked, IN_DOUBT, &key);
    eventually("it has moved", || stored_entries(&w) == [(parked.clone(), key.clone(), text.clone())]);
}

#[test]
fn the_entry_stays_until_the_volume_is_saved_and_the_driver_is_asked_once() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    proxy.faults.fail("before POST persistentvolumes", 422);
    let _provisioner = w.start_behind(&proxy, QUICK_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "cannot be saved");
    eventually("saving is retried", || proxy.count("POST persistentvolumes") > 3);
    assert_eq!(stored_entries(&w).len(), 1);
    proxy.faults.clear();
    w.bound("data");
    wait_for_empty_journal(&w);
    assert_eq!(creates(&w).len(), 1);
}

#[test]
fn no_call_goes_out_before_its_entry_is_stored_and_no_delete_before_it_is_dropped() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    proxy.faults.fail("before POST leases", 500);
    let _provisioner = w.start_behind(&proxy, QUICK_RETRIES);
    let volume = w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "cannot write the journal");
    assert!(creates(&w).is_empty());
    proxy.faults.clear();
    proxy.faults.fail("before PUT leases", 500);
    w.bound("data");
    w.delete(PVC, "data");
    w.wait_for_event(&volume, "VolumeFailedDelete", "journal entry");
    assert!(deletes(&w).is_empty());
    proxy.faults.clear();
    w.wait_gone(PV, &volume);
}

#[test]
fn an_entry_whose_lease_is_deleted_is_stored_again() {
    let w = world_with_class(json!({}));
    w.driver.faults.fail("after CreateVolume", Code::Aborted);
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "Aborted");
    let entries = stored_entries(&w);
    w.delete("Lease", &entries[0].0);
    eventually("the entry is back", || stored_entries(&w) == entries);
}

#[test]
fn a_predecessors_late_entry_is_found() {
    let w = world_with_class(json!({}));
    let proxy = w.proxy();
    let _blind = proxy.faults.hold("during WATCH persistentvolumeclaims");
    let _successor = serving(w.start_behind(&proxy, ""));
    let hidden = proxy.faults.hold("before GET leases");
    interrupt_create(&w, json!({}));
    w.remove(PVC, "data");
    hidden.open();
    eventually("the volume is deleted", || w.driver.volume_ids().is_empty());
}

#[test]
fn a_lone_claim_waits_for_one_write_and_a_burst_shares_them() {
    let w = world_with_class(json!({}));
    let (proxy, call) = (w.proxy(), w.driver.faults.hold("before CreateVolume"));
    let writes = || proxy.count("POST leases") + proxy.count("PUT leases");
    let provisioner = w.start_behind(&proxy, "");
    w.claim("lone", json!({}));
    call.wait_for_arrival();
    assert_eq!(writes(), 1);
    provisioner.kill();
    call.open();
    for number in 0..60 {
        w.claim(&format!("c{number}"), json!({}));
    }
    let _provisioner = w.start_behind(&proxy, "");
    w.driver.wait_for_calls::<CreateVolumeRequest>(62);
    wait_for_empty_journal(&w);
    assert!(writes() < 20, "{} writes", writes());
}

#[test]
fn without_lease_permissions_work_goes_on_from_memory_until_they_are_granted() {
    let (w, port) = (world_with_class(json!({})), free_port());
    let has_metric = |line| http_get(port, "/metrics").unwrap().1.contains(line);
    w.allow(LEASES, "");
    let provisioner = serving(w.start(&format!("--http-endpoint=127.0.0.1:{port} {QUICK_RETRIES}")));
    assert!(provisioner.output().contains("resources: [leases], verbs: [get, create, update]"));
    assert!(has_metric("outrigger_journal_durable 0"));
    w.driver.faults.fail_times("after CreateVolume", Code::Aborted, 2);
    let volume = w.claim("first", json!({}));
    w.bound("first");
    w.delete(PVC, "first");
    w.wait_gone(PV, &volume);
    w.driver.faults.fail("after CreateVolume", Code::Aborted);
    w.claim("second", json!({}));
    w.wait_for_event("second", FAILED, "Aborted");
    w.allow(LEASES, "get create update");
    eventually("the entry is stored", || stored_entries(&w).len() == 1 && has_metric("outrigger_journal_durable 1"));
}
