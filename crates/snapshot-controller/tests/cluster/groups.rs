use csi::Capability;
use testkit::{GROUP, GROUP_CONTENT, sha256};

use super::*;

/// Of the claims `data` and `logs`, and not of `cache`. Returns the group's UID.
fn group(w: &World) -> String {
    for claim in ["logs", "cache"] {
        w.bound_by_hand(claim, json!({}));
    }
    w.patch(PVC, "cache", json!({"metadata": {"labels": {"scratch": "yes"}}}));
    let selector = json!({"matchExpressions": [{"key": "scratch", "operator": "DoesNotExist"}]});
    let spec = json!({"volumeGroupSnapshotClassName": w.namespace, "source": {"selector": selector}});
    w.create(GROUP, "g", json!({"spec": spec}))["metadata"]["uid"].as_str().unwrap().into()
}

fn member(w: &World, group: &str, claim: &str) -> String {
    format!("snapshot-{}", sha256(format!("{group}{}", w.unique(claim)).as_bytes()))
}

fn flags() -> String {
    format!("{GROUPS} {NO_RETRIES}")
}

#[test]
fn a_group_is_ready_with_its_members_and_goes_with_them() {
    let key = "csi.storage.k8s.io/group-snapshotter-secret";
    let w = stage(
        json!({"parameters": {format!("{key}-name"): "${volumegroupsnapshot.name}", format!("{key}-namespace"): "${volumegroupsnapshot.namespace}"}}),
    );
    w.secret("g", "open-sesame");
    w.driver.backend().snapshots_are_ready = false;
    let (_controller, uid) = (w.start(&flags()), group(&w));
    let name = member(&w, &uid, "logs");
    w.wait(SNAPSHOT, &name, "/status/volumeGroupSnapshotName", "g");
    w.driver.backend().snapshots_are_ready = true;
    w.wait(GROUP, "g", READY, true);
    let members = w.list(SNAPSHOT);
    assert!(members.len() == 2 && members.iter().all(|member| member["status"]["readyToUse"] == true));
    assert_eq!(w.get(SNAPSHOT, &name)["spec"]["source"]["persistentVolumeClaimName"], "logs");
    let content = ready(&w, &name);
    assert_eq!(
        w.get(CONTENT, &content)["metadata"]["annotations"]["snapshot.storage.kubernetes.io/deletion-secret-name"],
        "g"
    );

    w.delete(SNAPSHOT, &name);
    w.wait_for_event(&name, "SnapshotDeletePending", "part of VolumeGroupSnapshot g");
    restore(&w, "copy", &member(&w, &uid, "data"));
    w.delete(GROUP, "g");
    w.wait_for_event("g", "SnapshotDeletePending", "yet to be restored");
    w.delete(PVC, "copy");
    eventually("the members are gone", || w.list(SNAPSHOT).is_empty());
    assert!(
        w.driver.snapshot_ids().is_empty()
            && w.get(CONTENT, &content).is_null()
            && w.driver.calls::<Create>().is_empty()
    );
}

#[test]
fn a_group_deleted_early_while_the_controller_is_down_leaks_nothing() {
    let w = stage(json!({}));
    let reply = w.driver.faults.hold("after CreateVolumeGroupSnapshot");
    let (first, uid) = (w.start(&flags()), group(&w));
    reply.wait_for_arrival();
    first.kill();
    w.delete(GROUP, "g");
    reply.open();
    let _second = w.start(&flags());
    w.wait_gone(GROUP, "g");
    assert!(w.driver.snapshot_ids().is_empty() && w.get(GROUP_CONTENT, &format!("groupsnapcontent-{uid}")).is_null());
}

#[test]
fn a_retained_group_keeps_its_contents_even_if_the_gate_is_turned_off_on_the_way() {
    let w = stage(json!({"deletionPolicy": "Retain"}));
    let (first, uid) = (w.start(&flags()), group(&w));
    w.wait(GROUP, "g", READY, true);
    let (name, contents) =
        (member(&w, &uid, "data"), ["data", "logs"].map(|claim| ready(&w, &member(&w, &uid, claim))));
    first.kill();
    let without_gate = w.start(NO_RETRIES);
    w.remove(SNAPSHOT, &name);
    without_gate.kill();
    let _third = w.start(&flags());
    w.remove(GROUP, "g");
    eventually("the members are gone", || w.list(SNAPSHOT).is_empty());
    assert!(w.driver.snapshot_ids().len() == 2 && contents.iter().all(|content| !w.get(CONTENT, content).is_null()));
}

#[test]
fn a_group_waits_for_a_claim_to_match() {
    let w = stage(json!({}));
    let _controller = w.start(&flags());
    let spec =
        json!({"volumeGroupSnapshotClassName": w.namespace, "source": {"selector": {"matchLabels": {"app": "db"}}}});
    w.create(GROUP, "g", json!({"spec": spec}));
    w.wait_for_error(GROUP, "g", "no claim matches");
    w.patch(PVC, "data", json!({"metadata": {"labels": {"app": "db"}}}));
    assert!(w.wait(GROUP, "g", READY, true)["status"]["error"].is_null());
}

#[test]
fn an_imported_member_joins_its_group_whichever_comes_first() {
    let w = stage(json!({}));
    w.driver.backend().capabilities.push(Capability::ListSnapshots);
    w.driver.backend().cut("member".into(), "v".into(), "old");
    w.driver.stop();
    w.driver.start();
    let _controller = w.start(&flags());
    let spec = |field: &str, name: &str, source: Value| json!({"spec": {"driver": w.driver_name(), "deletionPolicy": "Delete", "source": source, field: {"namespace": w.namespace, "name": name}}});
    w.create(CONTENT, &w.namespace, spec("volumeSnapshotRef", "s", json!({"snapshotHandle": "member"})));
    w.create(SNAPSHOT, "s", json!({"spec": {"source": {"volumeSnapshotContentName": w.namespace}}}));
    ready(&w, "s");
    let handles =
        json!({"groupSnapshotHandles": {"volumeGroupSnapshotHandle": "old", "volumeSnapshotHandles": ["member"]}});
    w.create(GROUP_CONTENT, &w.namespace, spec("volumeGroupSnapshotRef", "g", handles));
    w.create(GROUP, "g", json!({"spec": {"source": {"volumeGroupSnapshotContentName": w.namespace}}}));
    w.wait(GROUP, "g", READY, true);
    assert_eq!(
        w.wait(SNAPSHOT, "s", "/metadata/ownerReferences/0/name", "g")["status"]["volumeGroupSnapshotName"],
        "g"
    );
    w.remove(GROUP, "g");
    w.wait_gone(SNAPSHOT, "s");
    assert!(w.driver.snapshot_ids().is_empty());
}
