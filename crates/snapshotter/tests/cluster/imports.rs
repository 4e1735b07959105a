use csi::v1::ListSnapshotsRequest;

use super::*;

fn import(w: &World) -> String {
    let finalizers = ["snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection"];
    let spec = json!({"source": {"volumeHandle": null, "snapshotHandle": "old"}, "volumeSnapshotRef": {"uid": null}});
    content(w, "import", json!({"metadata": {"finalizers": finalizers}, "spec": spec}))
}

#[test]
fn an_import_is_ready_once_the_driver_lists_it() {
    let w = world();
    w.driver.backend().capabilities.push(Capability::ListSnapshots);
    let key = "csi.storage.k8s.io/snapshotter-list-secret";
    let parameters =
        json!({format!("{key}-name"): "${volumesnapshotcontent.name}", format!("{key}-namespace"): w.namespace});
    w.patch("VolumeSnapshotClass", &w.namespace, json!({"parameters": parameters}));
    w.secret(&w.unique("import"), "open-sesame");
    let (_sidecar, name) = (w.start(QUICK_RETRIES), import(&w));
    w.wait_for_error(CONTENT, &name, "does not list");
    w.driver.backend().cut("old".into(), "v".into(), "");
    assert_eq!(w.wait(CONTENT, &name, READY, true)["status"]["snapshotHandle"], "old");
    assert_eq!(w.driver.calls::<ListSnapshotsRequest>()[0].secrets["token"], "open-sesame");
    w.remove(CONTENT, &name);
    assert!(w.driver.snapshot_ids().is_empty() && w.driver.calls::<Create>().is_empty());
}

#[test]
fn an_import_that_was_never_confirmed_is_kept_with_a_warning() {
    let w = world();
    w.driver.backend().capabilities.push(Capability::ListSnapshots);
    w.driver.backend().cut("old".into(), "v".into(), "");
    w.driver.faults.fail("before ListSnapshots", Code::PermissionDenied);
    let (_sidecar, name) = (w.start(NO_RETRIES), import(&w));
    w.wait_for_error(CONTENT, &name, "PermissionDenied");
    w.remove(CONTENT, &name);
    w.wait_for_event(&name, "SnapshotDeleteError", "old is kept");
    assert_eq!(w.driver.snapshot_ids(), ["old"]);
}

#[test]
fn without_listing_an_import_is_taken_on_trust() {
    let w = world();
    let (_sidecar, name) = (w.start(""), import(&w));
    assert!(w.wait(CONTENT, &name, READY, true)["status"]["creationTime"].is_i64());
}
