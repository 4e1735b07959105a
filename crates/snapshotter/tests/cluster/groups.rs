use csi::v1::CreateVolumeGroupSnapshotRequest as CreateGroup;
use testkit::{GROUP_CONTENT, GROUPS, Signal};

use super::*;

fn group(w: &World, source: Value) -> String {
    let spec = json!({
        "driver": w.driver_name(), "deletionPolicy": "Delete", "volumeGroupSnapshotClassName": w.namespace,
        "source": source, "volumeGroupSnapshotRef": {"namespace": "shop", "name": "g", "uid": "g"},
    });
    w.create(GROUP_CONTENT, &w.namespace, json!({"spec": spec}));
    w.namespace.clone()
}

fn of_two_volumes(w: &World) -> String {
    group(w, json!({"volumeHandles": ["a", "b"]}))
}

#[test]
fn a_group_is_ready_only_with_all_its_members_and_takes_them_all_with_it() {
    let w = world();
    w.driver.backend().spoil_group = |group| group.snapshots.truncate(1);
    let (_sidecar, name) = (w.start(&format!("{GROUPS} {QUICK_RETRIES}")), of_two_volumes(&w));
    w.wait_for_error(GROUP_CONTENT, &name, "left out 1 of its volumes");
    w.driver.backend().spoil_group = |group| drop(group.snapshots.remove(0));
    let status = w.wait(GROUP_CONTENT, &name, READY, true)["status"].take();
    assert_eq!(status["volumeSnapshotInfoList"][1]["snapshotHandle"], "id-groupsnapshot-g-b");
    assert_eq!(status["creationTime"], "2024-05-06T07:08:09Z");
    give_up(&w, GROUP_CONTENT, &name);
    w.wait_gone(GROUP_CONTENT, &name);
    assert!(w.driver.snapshot_ids().is_empty());
}

#[test]
fn a_lost_member_list_is_learnt_again_for_the_delete() {
    let w = world();
    let (_sidecar, name) = (w.start("--enable-volume-group-snapshots"), of_two_volumes(&w));
    w.wait(GROUP_CONTENT, &name, READY, true);
    w.patch(GROUP_CONTENT, &format!("{name}/status"), json!({"status": {"volumeSnapshotInfoList": null}}));
    give_up(&w, GROUP_CONTENT, &name);
    w.wait_gone(GROUP_CONTENT, &name);
    assert!(w.driver.snapshot_ids().is_empty());
}

#[test]
fn a_member_is_no_readier_than_its_group_says() {
    let w = world();
    w.driver.backend().snapshots_are_ready = false;
    let (_sidecar, name) = (w.start(&format!("{GROUPS} {NO_RETRIES}")), of_two_volumes(&w));
    let handle = "id-groupsnapshot-g";
    w.wait(GROUP_CONTENT, &name, "/status/volumeGroupSnapshotHandle", handle);
    let member = content(
        &w,
        "member",
        json!({"metadata": {"annotations": {"groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle": handle}}}),
    );
    let status =
        json!({"snapshotHandle": format!("{handle}-a"), "volumeGroupSnapshotHandle": handle, "readyToUse": false});
    w.patch(CONTENT, &format!("{member}/status"), json!({"status": status}));
    never("the member is ready early", || w.get(CONTENT, &member)["status"]["readyToUse"] == true);
    w.driver.backend().snapshots_are_ready = true;
    w.wait(CONTENT, &member, READY, true);
    assert!(w.driver.calls::<Create>().is_empty());
}

#[test]
fn an_imported_group_is_polled_until_it_is_ready() {
    let w = world();
    w.driver.backend().snapshots_are_ready = false;
    w.driver.backend().cut("member".into(), "a".into(), "old");
    let _sidecar = w.start(&format!("{GROUPS} {NO_RETRIES}"));
    let name = group(
        &w,
        json!({"groupSnapshotHandles": {"volumeGroupSnapshotHandle": "old", "volumeSnapshotHandles": ["member"]}}),
    );
    w.wait(GROUP_CONTENT, &name, READY, false);
    w.driver.backend().snapshots_are_ready = true;
    assert!(w.wait(GROUP_CONTENT, &name, READY, true)["status"]["volumeSnapshotInfoList"].is_null());
}

#[test]
fn a_failing_group_backs_off_and_a_leader_with_groups_ends_on_sigterm() {
    let w = world();
    w.driver.faults.fail("before CreateVolumeGroupSnapshot", Code::Internal);
    let (mut sidecar, name) = (w.start(&format!("{GROUPS} {NO_RETRIES} --leader-election")), of_two_volumes(&w));
    w.wait_for_event(&name, "GroupSnapshotCreationFailed", "Internal");
    never("its own writes cut the back-off short", || w.driver.calls::<CreateGroup>().len() > 1);
    sidecar.signal(Signal::TERM);
    assert!(sidecar.wait().success());
}

#[test]
fn single_snapshots_work_while_groups_cannot_be_listed() {
    let w = world();
    w.allow("volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io", "");
    w.allow("volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io", "");
    let _sidecar = w.start(GROUPS);
    w.wait(CONTENT, &content(&w, "a", json!({})), READY, true);
}
