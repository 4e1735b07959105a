use super::*;

#[test]
fn a_claim_is_held_until_its_snapshots_are_ready_or_gone() {
    let w = stage(json!({}));
    w.driver.backend().snapshots_are_ready = false;
    let _controller = w.start(NO_RETRIES);
    for name in ["a", "b", "c"] {
        w.snapshot(name, "data", json!({}));
        w.wait_for_event(name, "SnapshotCreated", "taken");
    }
    w.delete(PVC, "data");
    w.delete(SNAPSHOT, "a");
    w.delete(SNAPSHOT, "b");
    never("the claim went", || w.get(PVC, "data").is_null());
    w.driver.backend().snapshots_are_ready = true;
    w.wait_gone(PVC, "data");
}

#[test]
fn a_snapshot_deleted_in_mid_create_holds_its_claim_and_ends_as_its_policy_says() {
    for (policy, left) in [("Delete", 0), ("Retain", 1)] {
        let w = stage(json!({"deletionPolicy": policy}));
        let (reply, _controller) = (w.driver.faults.hold("after CreateSnapshot"), w.start(NO_RETRIES));
        let uid = w.snapshot("s", "data", json!({}));
        reply.wait_for_arrival();
        w.delete(SNAPSHOT, "s");
        w.delete(PVC, "data");
        never("the claim went during the call", || w.get(PVC, "data").is_null());
        reply.open();
        w.wait_gone(SNAPSHOT, "s");
        w.wait_gone(PVC, "data");
        w.remove(CONTENT, &format!("snapcontent-{uid}"));
        assert_eq!(w.driver.snapshot_ids().len(), left, "{policy}");
    }
}

#[test]
fn a_failing_snapshot_keeps_its_claim_and_says_so() {
    let w = stage(json!({}));
    w.driver.faults.fail("before CreateSnapshot", Code::Internal);
    let _controller = w.start(NO_RETRIES);
    w.snapshot("s", "data", json!({}));
    w.wait_for_error(SNAPSHOT, "s", "scripted failure");
    w.delete(PVC, "data");
    w.wait_for_event("data", "SnapshotDeletePending", "kept for snapshot s");
    w.remove(SNAPSHOT, "s");
    w.wait_gone(PVC, "data");
}

#[test]
fn a_content_whose_creation_was_never_confirmed_is_found_and_deleted() {
    let w = stage(json!({}));
    let proxy = w.proxy();
    let controller = w.start_behind(&proxy, NO_RETRIES);
    controller.wait_for_output("Serving snapshots");
    proxy.faults.hold("during WATCH volumesnapshotcontents");
    proxy.faults.fail("after POST volumesnapshotcontents", 500);
    let uid = w.snapshot("s", "data", json!({}));
    w.wait(CONTENT, &format!("snapcontent-{uid}"), READY, true);
    w.delete(SNAPSHOT, "s");
    eventually("the backend is empty", || w.driver.snapshot_ids().is_empty());
}

#[test]
fn a_content_that_a_dead_leader_asked_for_is_waited_for() {
    let w = stage(json!({}));
    let proxy = w.proxy();
    let (request, first) = (proxy.faults.hold("before POST volumesnapshotcontents"), w.start_behind(&proxy, ""));
    let uid = w.snapshot("s", "data", json!({}));
    request.wait_for_arrival();
    first.kill();
    w.delete(SNAPSHOT, "s");
    let _second = w.start(NO_RETRIES);
    never("it was let go too early", || w.get(SNAPSHOT, "s").is_null());
    request.open();
    w.wait_gone(SNAPSHOT, "s");
    assert!(w.get(CONTENT, &format!("snapcontent-{uid}")).is_null() && w.driver.snapshot_ids().is_empty());
}

#[test]
fn a_finalizer_left_on_a_claim_is_swept_at_the_start() {
    let w = stage(json!({}));
    w.patch(
        PVC,
        "data",
        json!({"metadata": {"finalizers": ["snapshot.storage.kubernetes.io/pvc-as-source-protection"]}}),
    );
    let _controller = w.start(NO_RETRIES);
    eventually("the claim is let go", || !is_held(&w, "data"));
}

#[test]
fn a_restore_from_any_namespace_holds_off_the_deletion_of_snapshot_and_content() {
    let w = stage(json!({}));
    let _controller = w.start(NO_RETRIES);
    let (name, elsewhere) = (take(&w, "s"), w.within("default"));
    restore(&w, "near", "s");
    let source =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": SNAPSHOT, "name": "s", "namespace": w.namespace});
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}, "dataSourceRef": source});
    elsewhere.create(PVC, &w.namespace, json!({"spec": spec}));
    w.delete(CONTENT, &name);
    w.delete(SNAPSHOT, "s");
    w.wait_for_event("s", "SnapshotDeletePending", "yet to be restored");
    w.remove(PVC, "near");
    never("it was deleted in mid-restore", || w.driver.snapshot_ids().is_empty());
    elsewhere.delete(PVC, &w.namespace);
    w.wait_gone(SNAPSHOT, "s");
    assert!(w.driver.snapshot_ids().is_empty());
}

#[test]
fn a_content_outlives_a_snapshot_that_was_forced_away() {
    let w = stage(json!({}));
    let first = w.start("");
    let name = take(&w, "s");
    first.kill();
    w.force_away(SNAPSHOT, "s");
    let _second = w.start("");
    w.wait_for_event(&name, "SnapshotContentOrphaned", "are kept");
    take(&w, "s");
    w.remove(SNAPSHOT, "s");
    assert!(!w.get(CONTENT, &name).is_null() && w.driver.snapshot_ids().len() == 1);
}
