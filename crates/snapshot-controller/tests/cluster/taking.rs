use testkit::{free_port, http_get};

use super::*;

#[test]
fn a_snapshot_gets_a_complete_content_and_costs_few_requests() {
    let key = "csi.storage.k8s.io/snapshotter-secret";
    let w = stage(
        json!({"parameters": {format!("{key}-name"): "${volumesnapshot.name}", format!("{key}-namespace"): "${volumesnapshot.namespace}"}}),
    );
    w.secret("counted", "open-sesame");
    let (proxy, port) = (w.proxy(), free_port());
    let _controller = w.start_behind(&proxy, &format!("--http-endpoint=127.0.0.1:{port}"));
    let name = take(&w, "counted");
    let expected = json!({"boundVolumeSnapshotContentName": name, "readyToUse": true, "restoreSize": "1Gi", "creationTime": "2024-05-06T07:08:09Z"});
    assert_eq!(w.get(SNAPSHOT, "counted")["status"], expected);
    assert_eq!(w.get(CONTENT, &name)["spec"]["sourceVolumeMode"], "Filesystem");
    assert_eq!(w.driver.calls::<Create>()[0].secrets["token"], "open-sesame");
    w.wait_for_event("counted", "SnapshotReady", "ready");
    eventually("the claim is let go", || !is_held(&w, "data"));
    w.remove(SNAPSHOT, "counted");
    assert!(w.driver.snapshot_ids().is_empty() && w.get(CONTENT, &name).is_null());
    // A slow machine can add a write of the status, and a lagging watch a conflict.
    assert!((3..=4).contains(&proxy.count("PATCH volumesnapshots/counted")));
    assert_eq!(proxy.count("GET volumesnapshots/counted"), 0);
    for operation in ["CreateSnapshot", "CreateSnapshotAndReady", "DeleteSnapshot"] {
        let labels = format!(
            r#"driver_name="{}",operation_name="{operation}",operation_status="success",snapshot_type="dynamic""#,
            w.driver_name()
        );
        eventually(operation, || http_get(port, "/metrics").unwrap().1.contains(&format!("_count{{{labels}}} 1")));
    }
}

#[test]
fn each_mistake_is_named_pins_nothing_and_clears_when_mended() {
    let w = stage(json!({}));
    let (_controller, class) = (w.start(NO_RETRIES), w.unique("late"));
    w.snapshot("s", "late", json!({"spec": {"volumeSnapshotClassName": class}}));
    w.wait_for_event("s", "GetSnapshotClassFailed", "does not exist");
    w.create(CLASS, &class, json!({"driver": "other.example.com", "deletionPolicy": "Delete"}));
    w.wait_for_error(SNAPSHOT, "s", "claim late does not exist");
    w.bound_by_hand("late", json!({}));
    w.wait_for_error(SNAPSHOT, "s", "is for driver other.example.com");
    w.patch(
        CLASS,
        &class,
        json!({"driver": w.driver_name(), "parameters": {"csi.storage.k8s.io/snapshotter-secret-name": "half"}}),
    );
    w.wait_for_error(SNAPSHOT, "s", "needs both");
    assert!(!is_held(&w, "late"));
    w.patch(CLASS, &class, json!({"parameters": null}));
    ready(&w, "s");
    w.remove(CLASS, &class);
    never("a ready snapshot needs its class", || !w.get(SNAPSHOT, "s")["status"]["error"].is_null());
}

#[test]
fn the_default_class_is_the_one_of_the_volumes_driver() {
    let w = stage(json!({}));
    let _controller = w.start(NO_RETRIES);
    w.snapshot("s", "data", json!({"spec": {"volumeSnapshotClassName": null}}));
    w.wait_for_event("s", "SetDefaultSnapshotClassFailed", "has 0 default");
    let default = json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/is-default-class": "true"}}});
    w.create(
        CLASS,
        &w.unique("other"),
        testkit::over(default.clone(), json!({"driver": "other", "deletionPolicy": "Delete"})),
    );
    w.patch(CLASS, &w.namespace, default);
    ready(&w, "s");
    assert_eq!(w.get(SNAPSHOT, "s")["spec"]["volumeSnapshotClassName"], w.namespace);
}

#[test]
fn a_snapshot_that_lost_its_content_is_not_taken_again() {
    let w = stage(json!({}));
    let first = w.start(QUICK_RETRIES);
    let name = take(&w, "s");
    w.force_away(CONTENT, &name);
    w.wait_for_event("s", "SnapshotContentMissing", "does not exist");
    first.kill();
    let _second = w.start(QUICK_RETRIES);
    never("it was taken again", || {
        !w.get(CONTENT, &name).is_null() || w.get(SNAPSHOT, "s")["status"]["readyToUse"] == true
    });
    w.remove(SNAPSHOT, "s");
}

#[test]
fn conflicts_and_hiccups_never_show_in_the_status() {
    let w = stage(json!({}));
    let proxy = w.proxy();
    for point in ["before PATCH volumesnapshots/bumpy", "before PUT persistentvolumeclaims/data"] {
        proxy.faults.fail_times(point, 409, 12);
    }
    proxy.faults.fail_times("after POST volumesnapshotcontents", 500, 1);
    let _controller = w.start_behind(&proxy, QUICK_RETRIES);
    w.snapshot("bumpy", "data", json!({}));
    eventually("it is ready", || {
        let status = w.get(SNAPSHOT, "bumpy")["status"].take();
        assert!(status["error"].is_null(), "{status}");
        status["readyToUse"] == true
    });
    let warnings = ["SnapshotFinalizerError", "SnapshotContentCreationFailed"].map(|reason| w.events("bumpy", reason));
    assert!(warnings.concat().iter().all(|event| event["message"].to_string().contains("volumesnapshotcontents")));
    assert_eq!(w.driver.snapshot_ids().len(), 1);
}

#[test]
fn an_import_binds_only_to_a_content_that_names_it() {
    let w = stage(json!({}));
    let _controller = w.start(NO_RETRIES);
    for name in ["rightful", "thief"] {
        w.create(SNAPSHOT, name, json!({"spec": {"source": {"volumeSnapshotContentName": w.namespace}}}));
        w.wait_for_error(SNAPSHOT, name, "does not exist");
    }
    let spec = json!({
        "driver": w.driver_name(), "deletionPolicy": "Delete", "source": {"snapshotHandle": "old"},
        "volumeSnapshotRef": {"namespace": w.namespace, "name": "rightful"},
    });
    w.create(CONTENT, &w.namespace, json!({"spec": spec}));
    assert_eq!(ready(&w, "rightful"), w.namespace);
    w.wait_for_event("thief", "SnapshotContentMisbound", "another snapshot");
    w.remove(SNAPSHOT, "thief");
    assert!(w.get(CONTENT, &w.namespace)["metadata"]["deletionTimestamp"].is_null());
    w.remove(SNAPSHOT, "rightful");
    assert!(w.get(CONTENT, &w.namespace).is_null());
}

#[test]
fn in_distributed_mode_a_content_waits_for_a_node_that_reaches_its_volume() {
    let w = stage(json!({}));
    let term = json!({"matchExpressions": [{"key": w.zone_key(), "operator": "In", "values": ["b"]}]});
    w.bound_by_hand("local", json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}));
    w.node("a");
    let _controller =
        w.start(&format!("{NO_RETRIES} --enable-distributed-snapshotting --prevent-volume-mode-conversion=false"));
    w.snapshot("s", "local", json!({}));
    w.wait_for_error(SNAPSHOT, "s", "no node matches");
    let node = w.node("b");
    let content = w.get(CONTENT, &ready(&w, "s"));
    assert_eq!(content["metadata"]["labels"]["snapshot.storage.kubernetes.io/managed-by"], node);
    assert!(content["spec"]["sourceVolumeMode"].is_null());
}

#[test]
fn absent_crds_end_the_program() {
    let w = stage(json!({}));
    let proxy = w.proxy();
    proxy.faults.fail("before GET volumegroupsnapshots", 404);
    let mut controller = w.start_behind(&proxy, &format!("{GROUPS} --retry-crd-interval-max=1s"));
    assert!(!controller.wait().success() && controller.output().contains("has no VolumeGroupSnapshot"));
}
