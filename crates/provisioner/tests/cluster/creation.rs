use csi::Code;
use csi::v1::CapacityRange;
use csi::v1::volume_capability::access_mode::Mode;
use testkit::{GI, PV, PVC, eventually, free_port, http_get, never, over};

use super::*;

#[test]
fn a_claim_becomes_a_volume_in_upstreams_shape_and_is_reclaimed() {
    let w = world_with_class(
        json!({"parameters": {"tier": "gold", "csi.storage.k8s.io/fstype": "xfs"}, "mountOptions": ["noatime"]}),
    );
    let _provisioner = w.start("--extra-create-metadata");
    let name = w.claim("data", json!({"spec": {"resources": {"requests": {"storage": "1.5Gi"}}}}));
    let volume = w.bound("data");
    let parameters = json!({
        "tier": "gold", "csi.storage.k8s.io/pv/name": name,
        "csi.storage.k8s.io/pvc/name": "data", "csi.storage.k8s.io/pvc/namespace": w.namespace,
    });
    let expected = CreateVolumeRequest {
        name: name.clone(),
        capacity_range: Some(CapacityRange { required_bytes: 3 * GI / 2, limit_bytes: 0 }),
        volume_capabilities: vec![cluster::access::capability(
            Mode::SingleNodeMultiWriter,
            false,
            "xfs",
            &["noatime".into()],
        )],
        parameters: serde_json::from_value(parameters).unwrap(),
        ..Default::default()
    };
    assert_eq!(creates(&w), [expected]);
    let shape = json!({
        "metadata": {"name": name, "annotations": {
            "pv.kubernetes.io/provisioned-by": w.driver_name(), "volume.kubernetes.io/provisioner-deletion-secret-name": "",
        }},
        "spec": {
            "capacity": {"storage": "1536Mi"}, "mountOptions": ["noatime"], "storageClassName": w.namespace,
            "csi": {"driver": w.driver_name(), "volumeHandle": format!("id-{name}"), "fsType": "xfs", "volumeAttributes": {"pool": "blue"}},
        },
    });
    assert_eq!(over(volume.clone(), shape), volume);
    assert!(has_finalizer(&volume, FINALIZER));
    w.wait_for_event("data", "ProvisioningSucceeded", &name);
    w.delete(PVC, "data");
    w.wait_gone(PV, &name);
    assert_eq!((w.driver.volume_ids().len(), deletes(&w).len()), (0, 1));
}

#[test]
fn every_access_mode_and_block_mode_reach_the_driver() {
    let w = world_with_class(json!({}));
    let _provisioner = w.start("--default-fstype=ext4 --controller-publish-readonly");
    for (name, mode, block) in [
        ("ReadWriteOnce", Mode::SingleNodeMultiWriter, true),
        ("ReadWriteOncePod", Mode::SingleNodeSingleWriter, false),
        ("ReadOnlyMany", Mode::MultiNodeReaderOnly, false),
        ("ReadWriteMany", Mode::MultiNodeMultiWriter, false),
    ] {
        w.claim(
            &name.to_lowercase(),
            json!({"spec": {"accessModes": [name], "volumeMode": if block { "Block" } else { "Filesystem" }}}),
        );
        let csi = w.bound(&name.to_lowercase())["spec"]["csi"].take();
        assert_eq!(
            creates(&w).pop().unwrap().volume_capabilities,
            [cluster::access::capability(mode, block, "ext4", &[])]
        );
        assert_eq!((csi["fsType"].is_null(), csi["readOnly"] == true), (block, name == "ReadOnlyMany"));
    }
}

#[test]
fn secrets_and_mount_options_reach_the_driver_and_nothing_else() {
    let templates = json!({"mountOptions": ["password=hunter2"], "parameters": {
        "csi.storage.k8s.io/node-stage-secret-name": "${pvc.annotations['team/key']}",
        "csi.storage.k8s.io/node-stage-secret-namespace": "${pvc.namespace}",
    }});
    let w = world_with_class(over(with_secret(), templates));
    w.secret("key", "open-sesame");
    w.driver.backend().complaint = "open-sesame does not work with password=hunter2".into();
    w.driver.faults.fail("before CreateVolume", Code::Unavailable);
    let provisioner = w.start(&format!("-v=10 --logging-format=json {QUICK_RETRIES}"));
    let name = w.claim("data", json!({"metadata": {"annotations": {"team/key": "staging"}}}));
    w.wait_for_event("data", FAILED, "*** does not work with password=***");
    let journal = format!("{:?}", stored_entries(&w));
    w.driver.faults.clear();
    assert_eq!(
        w.bound("data")["spec"]["csi"]["nodeStageSecretRef"],
        json!({"name": "staging", "namespace": w.namespace})
    );
    w.delete("StorageClass", &w.namespace);
    w.delete(PVC, "data");
    w.wait_gone(PV, &name);
    assert_eq!([&creates(&w)[0].secrets["token"], &deletes(&w)[0].secrets["token"]], ["open-sesame"; 2]);
    for text in [provisioner.output(), journal] {
        assert!(text.contains(&name) && !text.contains("sesame") && !text.contains("hunter2"), "{text}");
    }
    assert!(provisioner.output().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
}

#[test]
fn a_bad_class_fails_only_its_claims_and_mending_it_wakes_them() {
    let w = world_with_class(json!({}));
    let (bad, _provisioner) = (w.unique("bad"), w.start(NO_RETRIES));
    w.claim("unlucky", json!({"spec": {"storageClassName": bad}}));
    w.create(
        "StorageClass",
        &bad,
        json!({"provisioner": w.driver_name(), "parameters": {"csi.storage.k8s.io/fs-typo": "xfs"}}),
    );
    w.wait_for_event("unlucky", FAILED, "fs-typo");
    w.claim("data", json!({}));
    w.bound("data");
    assert_eq!(creates(&w).len(), 1);
    w.remove("StorageClass", &bad);
    w.create("StorageClass", &bad, json!({"provisioner": w.driver_name()}));
    w.bound("unlucky");
}

#[test]
fn unrelated_edits_leave_a_back_off_alone() {
    let w = world_with_class(json!({}));
    w.driver.faults.fail("before CreateVolume", Code::Internal);
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "rpc error: code = Internal desc = scripted failure");
    let edit = json!({"metadata": {"labels": {"edited": "yes"}, "annotations": {"edited": "yes"}}});
    w.patch(PVC, "data", edit.clone());
    w.patch("StorageClass", &w.namespace, edit);
    never("tried again", || creates(&w).len() > 1);
}

#[test]
fn a_rejected_request_waits_for_a_new_class() {
    let w = world_with_class(json!({"parameters": {"tier": "tin"}}));
    w.driver.faults.fail_times("before CreateVolume", Code::InvalidArgument, 1);
    let _provisioner = w.start(QUICK_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "five minutes");
    never("asked again", || creates(&w).len() > 1);
    w.remove("StorageClass", &w.namespace);
    w.class(json!({"parameters": {"tier": "gold"}}));
    w.bound("data");
    assert_eq!(creates(&w)[1].parameters["tier"], "gold");
}

#[test]
fn an_undersized_volume_is_deleted_and_the_retries_end_with_the_claim() {
    let w = world_with_class(json!({}));
    w.driver.backend().spoil = |volume| volume.capacity_bytes = 5;
    w.driver.faults.fail_times("before DeleteVolume", Code::Internal, 1);
    let _provisioner = w.start(QUICK_RETRIES);
    let name = w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "deleting it failed");
    eventually("a repeated Event is counted", || w.events("data", FAILED).iter().any(|event| event["count"] != 1));
    w.remove(PVC, "data");
    eventually("nothing is left", || w.driver.volume_ids().is_empty() && stored_entries(&w).is_empty());
    let calls = creates(&w).len();
    never("went on creating", || creates(&w).len() > calls + 1 || !w.get(PV, &name).is_null());
}

#[test]
fn an_undersized_volume_that_a_live_read_shows_in_use_is_not_deleted() {
    let w = world_with_class(json!({}));
    w.driver.backend().spoil = |volume| (volume.capacity_bytes, volume.volume_id) = (5, "precious".into());
    let proxy = w.proxy();
    let _lag = proxy.faults.hold("during WATCH persistentvolumes");
    let _provisioner = serving(w.start_behind(&proxy, NO_RETRIES));
    w.volume("precious", json!({"spec": {"csi": {"volumeHandle": "precious"}}}));
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "a volume of 5 bytes");
    assert!(deletes(&w).is_empty());
}

#[test]
fn a_reply_without_a_volume_is_a_warning_and_is_parked_once() {
    let w = world_with_class(json!({}));
    w.driver.backend().spoil = |volume| volume.volume_id.clear();
    let _provisioner = w.start(QUICK_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "named no volume");
    w.driver.wait_for_calls::<CreateVolumeRequest>(8);
    w.driver.backend().spoil = |_| {};
    w.bound("data");
    assert_eq!(stored_entries(&w).iter().filter(|(lease, ..)| lease.ends_with("parked")).count(), 1);
}

#[test]
fn a_lagging_watch_and_custom_names_cause_no_second_create() {
    let w = world_with_class(json!({}));
    let (proxy, reply) = (w.proxy(), w.driver.faults.hold("after CreateVolume"));
    let _lag = proxy.faults.hold("during WATCH persistentvolumes");
    let _provisioner = w.start_behind(&proxy, "--volume-name-prefix=disk --volume-name-uuid-length=12");
    let uid = w.claim("data", json!({}))[4..].replace('-', "");
    w.wait_for_event("data", "Provisioning", "Creating");
    w.patch(PVC, "data", on_node("anywhere"));
    reply.open();
    assert_eq!(w.bound("data")["metadata"]["name"], format!("disk-{}", &uid[..12]));
    never("created again", || creates(&w).len() > 1);
}

#[test]
fn claims_whose_short_names_collide_never_share_a_volume() {
    let w = world_with_class(json!({}));
    let names: Vec<_> = (0..17).map(|number| format!("c{number}")).collect();
    let mut first_digits: Vec<_> = names.iter().map(|name| w.claim(name, json!({})).as_bytes()[4]).collect();
    let _provisioner = w.start(&format!("--volume-name-prefix={} --volume-name-uuid-length=1", w.namespace));
    first_digits.sort_unstable();
    first_digits.dedup();
    let with_event = |reason| names.iter().filter(|name| !w.events(name, reason).is_empty()).count();
    eventually("each claim is told", || with_event(FAILED) + with_event("ProvisioningSucceeded") == names.len());
    assert_eq!([with_event("ProvisioningSucceeded"), creates(&w).len()], [first_digits.len(); 2]);
}

#[test]
fn an_attributes_class_supplies_mutable_parameters_once_it_may_be_read() {
    let w = world_with_class(json!({}));
    w.create(
        "VolumeAttributesClass",
        &w.namespace,
        json!({"driverName": w.driver_name(), "parameters": {"iops": "9000"}}),
    );
    let _provisioner = w.start(QUICK_RETRIES);
    w.claim("data", json!({"spec": {"volumeAttributesClassName": w.namespace}}));
    w.wait_for_event("data", FAILED, "not permitted to get volumeattributesclasses.storage.k8s.io");
    w.allow("volumeattributesclasses.storage.k8s.io", "get");
    assert_eq!(w.bound("data")["spec"]["volumeAttributesClassName"], w.namespace);
    assert_eq!(creates(&w)[0].mutable_parameters["iops"], "9000");
}

#[test]
fn an_in_tree_class_gets_an_in_tree_volume() {
    let (w, port) = (world(), free_port());
    w.driver.backend().name = "ebs.csi.aws.com".into();
    w.driver.backend().has_topology = true;
    w.class(json!({"provisioner": "kubernetes.io/aws-ebs", "parameters": {"fsType": "xfs", "zone": "us-east-1a"}}));
    let _provisioner = w.start(&format!("--http-endpoint=127.0.0.1:{port}"));
    let name = w.claim("data", json!({}));
    let volume = w.bound("data");
    assert_eq!(volume["spec"]["awsElasticBlockStore"], json!({"volumeID": format!("id-{name}"), "fsType": "xfs"}));
    assert_eq!(volume["metadata"]["labels"]["topology.kubernetes.io/region"], "us-east-1");
    w.delete(PVC, "data");
    w.wait_gone(PV, &name);
    assert!(w.driver.volume_ids().is_empty());
    let series = r#"driver_name="ebs.csi.aws.com",grpc_status_code="OK",method_name="/csi.v1.Controller/DeleteVolume",migrated="true"} 1"#;
    assert!(http_get(port, "/metrics").unwrap().1.contains(series));
}

#[test]
fn a_retained_volume_costs_one_write_and_keeps_upstreams_metrics() {
    let (w, port) = (world_with_class(json!({"reclaimPolicy": "Retain"})), free_port());
    let proxy = w.proxy();
    let _events = proxy.faults.hold("before POST events");
    let _provisioner = serving(w.start_behind(&proxy, &format!("--http-endpoint=127.0.0.1:{port}")));
    let name = w.claim("data", json!({}));
    assert!(!has_finalizer(&w.bound("data"), FINALIZER));
    w.delete(PVC, "data");
    w.wait(PV, &name, "/status/phase", "Released");
    w.remove(PV, &name);
    assert_eq!(
        ["POST persistentvolumes", "PATCH persistentvolumes", "GET persistentvolumes/"]
            .map(|request| proxy.count(request)),
        [1, 0, 0]
    );
    assert!(deletes(&w).is_empty());
    let page = http_get(port, "/metrics").unwrap().1;
    let provisioned =
        format!(r#"controller_persistentvolumeclaim_provision_total{{class="{}",source=""}} 1"#, w.namespace);
    for series in [
        &provisioned,
        r#"workqueue_depth{name="claims"} 0"#,
        "process_start_time_seconds",
        "outrigger_journal_durable 1",
    ] {
        assert!(page.contains(series), "{series} is not in {page}");
    }
}

#[test]
fn a_volume_that_cannot_be_written_in_tree_is_deleted_by_its_id() {
    let w = world_with_class(json!({"provisioner": "kubernetes.io/gce-pd"}));
    w.driver.backend().name = "pd.csi.storage.gke.io".into();
    let _provisioner = w.start(NO_RETRIES);
    let name = w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "cannot be written as kubernetes.io/gce-pd");
    assert_eq!(deletes(&w)[0].volume_id, format!("id-{name}"));
}
