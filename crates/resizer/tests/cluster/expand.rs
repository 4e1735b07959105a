use csi::v1::ControllerExpandVolumeRequest as Expand;

use super::*;

const FAILED: &str = "VolumeResizeFailed";
const STATE: &str = "/status/allocatedResourceStatuses/storage";

fn asked_gibibytes(w: &World) -> Vec<i64> {
    w.driver.calls::<Expand>().iter().map(|call| call.capacity_range.unwrap().required_bytes / GI).collect()
}

fn volume_size(w: &World, volume: &str) -> Value {
    w.get(PV, volume)["spec"]["capacity"]["storage"].take()
}

#[track_caller]
fn grown(w: &World, size: &str) -> Value {
    w.wait(PVC, "data", "/status/capacity/storage", size)
}

#[test]
fn an_expansion_takes_one_call_and_five_requests_and_reads_no_pod() {
    let (w, volume) = world(json!({"spec": {"mountOptions": ["password=hunter2"], "csi": {"fsType": "xfs"}}}));
    let proxy = w.proxy();
    let resizer = w.start_behind(&proxy, "-v=5");
    w.resize("data", "3Gi");
    let claim = grown(&w, "3Gi");
    w.wait_for_event("data", "VolumeResizeSuccessful", "3Gi");
    assert_eq!(claim["metadata"]["annotations"]["volume.kubernetes.io/node-expansion-not-required"], "true");
    assert_eq!(claim["status"]["allocatedResources"]["storage"], "3Gi");
    assert!(conditions(&w).is_empty() && claim.pointer(STATE).is_none());
    assert_eq!((volume_size(&w, &volume), asked_gibibytes(&w)), ("3Gi".into(), vec![3]));
    assert!(format!("{:?}", w.driver.calls::<Expand>()).contains("xfs") && !resizer.output().contains("hunter2"));
    let requests = [
        "PATCH persistentvolumeclaims/data",
        &format!("GET persistentvolumes/{volume}"),
        &format!("PATCH persistentvolumes/{volume}"),
        "GET pods",
        "WATCH pods",
    ];
    assert_eq!(requests.map(|request| proxy.count(request)), [2, 1, 1, 0, 0]);
}

#[test]
fn the_node_gets_its_turn_with_or_without_a_controller_call() {
    for in_controller in [true, false] {
        let (w, volume) = world(json!({}));
        w.driver.backend().expands_on_node = true;
        w.driver.backend().capabilities.retain(|capability| in_controller || *capability != Capability::ExpandVolume);
        let _resizer = w.start("--feature-gates=AnnotateFsResize=true");
        w.resize("data", "3Gi");
        assert_eq!(w.wait(PVC, "data", STATE, "NodeResizePending")["status"]["capacity"]["storage"], "1Gi");
        assert_eq!(conditions(&w), ["FileSystemResizePending", "Resizing"]);
        assert_eq!((volume_size(&w, &volume), asked_gibibytes(&w).len()), ("3Gi".into(), in_controller.into()));
        let annotation = "/metadata/annotations/volume.alpha.kubernetes.io~1pre-resize-capacity";
        w.wait(PV, &volume, annotation, "1Gi");
        let as_the_kubelet_does =
            json!({"capacity": {"storage": "3Gi"}, "allocatedResourceStatuses": null, "conditions": null});
        w.patch(PVC, "data/status", json!({"status": as_the_kubelet_does}));
        w.wait(PV, &volume, annotation, Value::Null);
    }
}

#[test]
fn without_the_recovery_gate_only_conditions_are_written() {
    let (w, _) = world(json!({}));
    w.driver.backend().expands_on_node = true;
    w.driver.faults.fail_times("before ControllerExpandVolume", Code::OutOfRange, 1);
    let _resizer = w.start("--feature-gates=RecoverVolumeExpansionFailure=false --retry-interval-start=10ms");
    w.resize("data", "3Gi");
    eventually("the node is to go on", || conditions(&w) == ["FileSystemResizePending"]);
    assert!(status(&w)["allocatedResources"].is_null() && status(&w)["allocatedResourceStatuses"].is_null());
    never("it called again", || asked_gibibytes(&w).len() > 2);
}

#[test]
fn an_infeasible_size_is_held_even_across_a_restart_until_it_is_lowered() {
    let (w, _) = world(json!({}));
    w.driver.faults.fail("before ControllerExpandVolume", Code::OutOfRange);
    let flags = "--retry-interval-start=10ms --retry-interval-max=1h";
    let first = w.start(flags);
    w.resize("data", "900Gi");
    w.wait(PVC, "data", STATE, "ControllerResizeInfeasible");
    wait_for_condition(&w, "ControllerResizeError", "OutOfRange");
    first.kill();
    let _second = w.start(flags);
    never("the doomed call was repeated", || asked_gibibytes(&w).len() > 1);
    w.driver.faults.clear();
    w.resize("data", "2Gi");
    grown(&w, "2Gi");
    assert!(conditions(&w).is_empty());
}

#[test]
fn a_size_that_may_still_come_about_is_not_given_up() {
    let (w, _) = world(json!({}));
    w.driver.faults.fail_times("before ControllerExpandVolume", Code::OutOfRange, 1);
    w.driver.faults.fail("before ControllerExpandVolume", Code::ResourceExhausted);
    let _resizer = w.start(QUICK_RETRIES);
    w.resize("data", "9Gi");
    wait_for_condition(&w, "ControllerResizeError", "ResourceExhausted");
    w.wait(PVC, "data", STATE, "ControllerResizeInProgress");
    w.resize("data", "2Gi");
    w.driver.faults.clear();
    grown(&w, "9Gi");
    assert!(!asked_gibibytes(&w).contains(&2));
}

#[test]
fn a_short_reply_is_an_error_and_is_never_recorded() {
    for spoil in [(|size| *size = 0) as fn(&mut i64), |size| *size -= 1] {
        let (w, volume) = world(json!({}));
        w.driver.backend().spoil_size = spoil;
        let _resizer = w.start(QUICK_RETRIES);
        w.resize("data", "3Gi");
        w.wait_for_event("data", FAILED, "less than");
        assert_eq!([volume_size(&w, &volume), status(&w)["capacity"]["storage"].take()], ["1Gi"; 2]);
        w.driver.backend().spoil_size = |size| *size += GI;
        grown(&w, "4Gi");
    }
}

#[test]
fn an_edit_during_the_call_costs_no_second_call_and_no_warning() {
    let (w, _) = world(json!({}));
    let (proxy, reply) = (w.proxy(), w.driver.faults.hold("after ControllerExpandVolume"));
    let _resizer = w.start_behind(&proxy, NO_RETRIES);
    w.resize("data", "3Gi");
    w.wait_for_event("data", "Resizing", "3Gi");
    proxy.faults.hold("during WATCH persistentvolumeclaims");
    w.patch(PVC, "data", json!({"metadata": {"labels": {"edited": "yes"}}}));
    reply.open();
    w.wait_for_event("data", "VolumeResizeSuccessful", "3Gi");
    assert_eq!((asked_gibibytes(&w), w.events("data", FAILED).len()), (vec![3], 0));
}

#[test]
fn an_offline_expansion_starts_when_the_pod_has_gone() {
    let (w, _) = world(json!({}));
    w.pod("user", "data", json!({}));
    w.driver.faults.fail("before ControllerExpandVolume", Code::FailedPrecondition);
    let _resizer = w.start(NO_RETRIES);
    w.resize("data", "2Gi");
    w.wait_for_event("data", FAILED, "FailedPrecondition");
    w.resize("data", "3Gi");
    w.wait_for_event("data", FAILED, "Pod user uses");
    w.driver.faults.clear();
    w.delete("Pod", "user");
    grown(&w, "3Gi");
    assert_eq!(asked_gibibytes(&w), [2, 3]);
}

#[test]
fn it_works_without_any_right_to_pods_or_attributes_classes() {
    let (w, _) = world(json!({}));
    w.allow("pods", "");
    w.allow("volumeattributesclasses.storage.k8s.io", "");
    w.driver.faults.fail_times("before ControllerExpandVolume", Code::FailedPrecondition, 1);
    let _resizer = w.start(QUICK_RETRIES);
    w.resize("data", "2Gi");
    grown(&w, "2Gi");
}

#[test]
fn a_missing_secret_is_reported_until_it_is_there() {
    let (w, volume) = world(json!({}));
    w.patch(
        PV,
        &volume,
        json!({"spec": {"csi": {"controllerExpandSecretRef": {"name": "key", "namespace": w.namespace}}}}),
    );
    let _resizer = w.start(QUICK_RETRIES);
    w.resize("data", "2Gi");
    wait_for_condition(&w, "ControllerResizeError", "not found");
    w.secret("key", "open-sesame");
    grown(&w, "2Gi");
    assert_eq!(w.driver.calls::<Expand>()[0].secrets["token"], "open-sesame");
}

#[test]
fn the_annotation_hands_over_in_tree_volumes_and_no_others() {
    let (w, _) = world(json!({"spec": {"csi": {"driver": "other.example.com"}}}));
    w.driver.backend().name = "ebs.csi.aws.com".into();
    let in_tree = w.bound_by_hand("old", json!({"spec": {"csi": null, "awsElasticBlockStore": {"volumeID": "vol-1"}}}));
    w.driver.backend().volumes.insert("vol-1".into(), csi::v1::Volume::default());
    let _resizer = w.start("");
    for claim in ["data", "old"] {
        w.patch(
            PVC,
            claim,
            json!({"metadata": {"annotations": {"volume.kubernetes.io/storage-resizer": "ebs.csi.aws.com"}}}),
        );
        w.resize(claim, "2Gi");
    }
    w.wait(PV, &in_tree, "/spec/capacity/storage", "2Gi");
    never("another driver's volume was expanded", || {
        w.driver.calls::<Expand>().iter().any(|call| call.volume_id != "vol-1")
    });
}

#[test]
fn a_driver_that_can_do_neither_job_ends_the_program() {
    let (w, _) = world(json!({}));
    w.driver.backend().capabilities.clear();
    let mut resizer = w.start("");
    assert!(!resizer.wait().success() && resizer.output().contains("neither EXPAND_VOLUME nor MODIFY_VOLUME"));
}

#[test]
fn expansions_end_on_a_server_that_drops_the_allocation() {
    let (w, volume) = world(json!({}));
    let _resizer = w.start(NO_RETRIES);
    let expand = |size| {
        let call = w.driver.faults.hold("before ControllerExpandVolume");
        w.resize("data", size);
        call.wait_for_arrival();
        let dropped = json!({"allocatedResources": null, "allocatedResourceStatuses": null});
        w.patch(PVC, "data/status", json!({"status": dropped}));
        call.open();
    };
    expand("2Gi");
    grown(&w, "2Gi");
    w.driver.backend().expands_on_node = true;
    expand("3Gi");
    wait_for_condition(&w, "FileSystemResizePending", "");
    never("it called again", || asked_gibibytes(&w) != [2, 3]);
    assert_eq!(volume_size(&w, &volume), "3Gi");
}
