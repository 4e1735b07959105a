use csi::v1::DeleteSnapshotRequest as Delete;

use super::*;

const CLASS: &str = "VolumeSnapshotClass";

#[test]
fn a_snapshot_takes_three_writes_and_its_deletion_a_read_and_a_write() {
    let w = world();
    let (proxy, key) = (w.proxy(), "snapshot.storage.kubernetes.io/deletion-secret");
    let sidecar = w.start_behind(
        &proxy,
        &format!("{QUICK_RETRIES} -v=5 --extra-create-metadata --snapshot-name-prefix=s --snapshot-name-uuid-length=2"),
    );
    w.secret("key", "open-sesame");
    let name = content(
        &w,
        "a-bc",
        json!({"metadata": {"annotations": {format!("{key}-name"): "key", format!("{key}-namespace"): w.namespace}}}),
    );
    let status = w.wait(CONTENT, &name, READY, true)["status"].take();
    assert_eq!(
        status,
        json!({"snapshotHandle": "id-s-ab", "creationTime": 1_714_979_289_000_000_000_i64, "readyToUse": true})
    );
    w.wait(CONTENT, &name, MARK, Value::Null);
    let [call] = &w.driver.calls::<Create>()[..] else { panic!("not one call") };
    assert_eq!(
        [&call.parameters["kind"], &call.parameters["csi.storage.k8s.io/volumesnapshot/namespace"]],
        ["full", "shop"]
    );
    give_up(&w, CONTENT, &name);
    w.wait_gone(CONTENT, &name);
    assert!(w.driver.snapshot_ids().is_empty() && !sidecar.output().contains("open-sesame"));
    assert_eq!([&call.secrets["token"], &w.driver.calls::<Delete>()[0].secrets["token"]], ["open-sesame"; 2]);
    assert_eq!(["PATCH", "GET"].map(|method| proxy.count(&format!("{method} volumesnapshotcontents/{name}"))), [4, 1]);
}

#[test]
fn a_kill_at_any_point_leaks_nothing() {
    for point in ["before CreateSnapshot", "after CreateSnapshot", "after DeleteSnapshot"] {
        let w = world();
        let (gate, first) = (w.driver.faults.hold(point), w.start(""));
        let name = content(&w, "a", json!({}));
        w.driver.wait_for_calls::<Create>(1);
        give_up(&w, CONTENT, &name);
        gate.wait_for_arrival();
        first.kill();
        gate.open();
        eventually("the call has ended", || point.contains("Delete") || !w.driver.snapshot_ids().is_empty());
        let _second = w.start("");
        w.wait_gone(CONTENT, &name);
        assert!(w.driver.snapshot_ids().is_empty(), "{point}");
    }
}

#[test]
fn an_erased_mark_and_a_deleted_class_do_not_end_a_doubt() {
    let w = world();
    w.driver.faults.fail("after CreateSnapshot", Code::DeadlineExceeded);
    let _sidecar = w.start(QUICK_RETRIES);
    let name = content(&w, "a", json!({}));
    w.wait_for_error(CONTENT, &name, "DeadlineExceeded");
    w.remove(CLASS, &w.namespace);
    w.patch(CONTENT, &name, json!({"metadata": {"annotations": null}}));
    give_up(&w, CONTENT, &name);
    w.wait(CONTENT, &name, MARK, "yes");
    w.driver.faults.clear();
    w.wait_gone(CONTENT, &name);
    assert!(w.driver.snapshot_ids().is_empty());
}

#[test]
fn refusals_after_a_doubt_hold_the_mark_and_end_in_a_warning() {
    let w = world();
    w.driver.faults.fail_times("before CreateSnapshot", Code::Aborted, 1);
    w.driver.faults.fail("before CreateSnapshot", Code::Internal);
    let _sidecar = w.start(QUICK_RETRIES);
    let name = content(&w, "a", json!({}));
    w.driver.wait_for_calls::<Create>(5);
    assert_eq!(w.get(CONTENT, &name).pointer(MARK).unwrap(), "yes");
    give_up(&w, CONTENT, &name);
    w.wait_gone(CONTENT, &name);
    w.wait_for_event(&name, "SnapshotCreationFailed", "may hold a snapshot named snapshot-a");
}

#[test]
fn a_plain_refusal_backs_off_and_holds_up_no_deletion() {
    let w = world();
    w.driver.faults.fail("before CreateSnapshot", Code::InvalidArgument);
    let _sidecar = w.start(NO_RETRIES);
    let name = content(&w, "a", json!({}));
    w.wait_for_event(&name, "SnapshotCreationFailed", "InvalidArgument");
    never("its own writes cut the back-off short", || w.driver.calls::<Create>().len() > 1);
    give_up(&w, CONTENT, &name);
    w.wait_gone(CONTENT, &name);
    assert!(w.driver.calls::<Delete>().is_empty());
}

#[test]
fn a_bad_class_is_reported_before_anything_is_marked_and_clears_when_mended() {
    let w = world();
    let (_sidecar, class) = (w.start(NO_RETRIES), w.unique("late"));
    let name = content(&w, "a", json!({"spec": {"volumeSnapshotClassName": class}}));
    w.wait_for_error(CONTENT, &name, "does not exist");
    w.create(CLASS, &class, json!({"driver": "other.example.com", "deletionPolicy": "Delete", "parameters": {"csi.storage.k8s.io/typo": ""}}));
    w.wait_for_error(CONTENT, &name, "is for driver other.example.com");
    w.patch(CLASS, &class, json!({"driver": w.driver_name()}));
    w.wait_for_error(CONTENT, &name, "csi.storage.k8s.io/typo");
    assert!(w.get(CONTENT, &name).pointer(MARK).is_none());
    w.patch(CLASS, &class, json!({"parameters": null}));
    assert!(w.wait(CONTENT, &name, READY, true)["status"]["error"].is_null());
}

#[test]
fn readiness_is_polled_for_without_writes_and_without_the_watch() {
    let w = world();
    w.driver.backend().snapshots_are_ready = false;
    let proxy = w.proxy();
    let _sidecar = w.start_behind(&proxy, NO_RETRIES);
    let name = content(&w, "a", json!({}));
    w.driver.wait_for_calls::<Create>(1);
    proxy.faults.hold("during WATCH volumesnapshotcontents");
    w.driver.wait_for_calls::<Create>(3);
    assert_eq!(proxy.count("PATCH volumesnapshotcontents"), 3);
    w.driver.backend().snapshots_are_ready = true;
    w.wait(CONTENT, &name, READY, true);
}

#[test]
fn a_malformed_or_retaken_snapshot_is_an_error() {
    let w = world();
    w.driver.backend().snapshots_are_ready = false;
    w.driver.backend().spoil_snapshot = |snapshot| snapshot.snapshot_id.clear();
    let _sidecar = w.start(QUICK_RETRIES);
    let name = content(&w, "a", json!({}));
    w.wait_for_error(CONTENT, &name, "named no snapshot");
    w.driver.backend().spoil_snapshot = |snapshot| snapshot.size_bytes = -1;
    w.wait(CONTENT, &name, "/status/snapshotHandle", "id-snapshot-a");
    w.driver.backend().spoil_snapshot =
        |snapshot| (snapshot.snapshot_id, snapshot.ready_to_use) = ("later".into(), true);
    w.wait_for_error(CONTENT, &name, "a new snapshot later in place of id-snapshot-a");
    assert_eq!(w.get(CONTENT, &name)["status"]["readyToUse"], false);
}

#[test]
fn a_failure_to_tidy_up_leaves_a_snapshot_ready() {
    let w = world();
    let (proxy, name) = (w.proxy(), w.unique("a"));
    let status = proxy.faults.hold(&format!("after PATCH volumesnapshotcontents/{name}/status"));
    let sidecar = w.start_behind(&proxy, QUICK_RETRIES);
    content(&w, "a", json!({}));
    status.wait_for_arrival();
    proxy.faults.fail_times("before PATCH volumesnapshotcontents", 500, 2);
    status.open();
    let object = w.wait(CONTENT, &name, MARK, Value::Null);
    assert!(object["status"]["readyToUse"] == true && object["status"]["error"].is_null());
    assert!(sidecar.output().contains("scripted failure") && w.driver.calls::<Create>().len() == 1);
}

#[test]
fn a_late_switch_to_retain_saves_the_snapshot() {
    let w = world();
    let proxy = w.proxy();
    let _sidecar = w.start_behind(&proxy, QUICK_RETRIES);
    let name = content(&w, "a", json!({}));
    w.wait(CONTENT, &name, READY, true);
    let read = proxy.faults.hold("before GET volumesnapshotcontents/");
    give_up(&w, CONTENT, &name);
    read.wait_for_arrival();
    proxy.faults.hold("during WATCH volumesnapshotcontents");
    w.patch(CONTENT, &name, json!({"spec": {"deletionPolicy": "Retain"}}));
    read.open();
    w.wait_gone(CONTENT, &name);
    assert_eq!(w.driver.snapshot_ids(), ["id-snapshot-a"]);
}

#[test]
fn another_finalizer_stays_and_its_content_no_longer_claims_to_be_ready() {
    let w = world();
    let _sidecar = w.start("");
    let name = content(&w, "a", json!({"metadata": {"finalizers": ["example.com/audit"]}}));
    w.wait(CONTENT, &name, READY, true);
    give_up(&w, CONTENT, &name);
    let left = w.wait(CONTENT, &name, "/metadata/finalizers", json!(["example.com/audit"]));
    assert_eq!((&left["status"], w.driver.snapshot_ids().len()), (&json!({"readyToUse": false}), 0));
    never("it was taken again", || w.driver.calls::<Create>().len() > 1);
}

#[test]
fn either_update_or_patch_is_enough() {
    for verb in ["update", "patch"] {
        let w = world();
        w.allow("volumesnapshotcontents.snapshot.storage.k8s.io", &format!("get list watch {verb}"));
        w.allow("volumesnapshotcontents/status.snapshot.storage.k8s.io", verb);
        let _sidecar = w.start(NO_RETRIES);
        let name = content(&w, "a", json!({}));
        w.wait(CONTENT, &name, READY, true);
        give_up(&w, CONTENT, &name);
        w.wait_gone(CONTENT, &name);
        assert!(w.driver.snapshot_ids().is_empty());
    }
}

#[test]
fn in_per_node_mode_only_that_nodes_contents_are_served() {
    let w = world();
    let _sidecar = w.start("--node-deployment NODE_NAME=here");
    let on =
        |node| content(&w, node, json!({"metadata": {"labels": {"snapshot.storage.kubernetes.io/managed-by": node}}}));
    on("there");
    w.wait(CONTENT, &on("here"), READY, true);
    never("it served another node", || w.driver.snapshot_ids() != ["id-snapshot-here"]);
}

#[test]
fn bad_settings_end_the_program() {
    let w = world();
    w.driver.backend().capabilities.clear();
    for (flags, cause) in [
        ("--snapshot-name-uuid-length=33", "expected -1, or 1 to 32"),
        ("--snapshot-name-prefix=", "snapshot-name-prefix"),
        ("--node-deployment", "NODE_NAME"),
        ("--node-deployment --leader-election NODE_NAME=a", "cannot both be set"),
        ("", "CREATE_DELETE_SNAPSHOT"),
    ] {
        let mut sidecar = w.start(flags);
        assert!(!sidecar.wait().success() && sidecar.output().contains(cause), "{flags}: {}", sidecar.output());
    }
}
