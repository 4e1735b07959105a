use csi::v1::volume_capability::access_mode::Mode;
use testkit::over;

use super::*;

#[test]
fn attach_and_detach_take_one_call_each_and_four_writes() {
    let w = world();
    let proxy = w.proxy();
    let extra = json!({"spec": {"mountOptions": ["password=hunter2"], "csi": {"readOnly": true, "volumeAttributes": {"pool": "blue"}}}});
    let name = request_attach(&w, over(with_secret(&w), extra));
    let _lag = proxy.faults.hold("during WATCH persistentvolumes");
    let attacher = w.start_behind(&proxy, "-v=5 --default-fstype=xfs");
    let attachment = attached(&w, &name);
    let expected = Publish {
        volume_id: w.unique("data"),
        node_id: "id-a".into(),
        volume_capability: Some(cluster::access::capability(
            Mode::SingleNodeMultiWriter,
            false,
            "xfs",
            &["password=hunter2".into()],
        )),
        readonly: false,
        secrets: [("token".into(), "open-sesame".into())].into(),
        volume_context: [("pool".into(), "blue".into())].into(),
    };
    assert_eq!(attachment["status"]["attachmentMetadata"], json!({"device": "/dev/xvdf"}));
    assert_eq!(attachment["metadata"]["finalizers"], json!([finalizer(&w)]));
    assert_eq!(attachment["metadata"]["annotations"]["csi.alpha.kubernetes.io/node-id"], "id-a");
    w.remove(VA, &name);
    assert_eq!((publishes(&w), unpublished_from(&w), proxy.count("PATCH")), (vec![expected], vec!["id-a".into()], 4));
    for text in [attacher.output(), attachment.to_string()] {
        assert!(!text.contains("sesame") && !text.contains("hunter2"), "{text}");
    }
}

#[test]
fn an_inline_volume_is_attached_read_only() {
    let w = world();
    w.driver.backend().capabilities.push(Capability::PublishReadonly);
    let (name, _attacher) = (w.unique("inline"), w.start(""));
    let volume = json!({"accessModes": ["ReadOnlyMany"], "csi": {"driver": w.driver_name(), "volumeHandle": "h", "readOnly": true}});
    w.create(
        VA,
        &name,
        json!({"spec": {"attacher": w.driver_name(), "nodeName": w.node("a"), "source": {"inlineVolumeSpec": volume}}}),
    );
    attached(&w, &name);
    assert!(matches!(&publishes(&w)[..], [call] if call.readonly && call.volume_id == "h"));
    w.remove(VA, &name);
    assert!(!is_published(&w));
}

#[test]
fn an_in_tree_volume_is_translated() {
    let w = world();
    w.driver.backend().name = "pd.csi.storage.gke.io".into();
    let volume = json!({"metadata": {"labels": {"topology.kubernetes.io/zone": "us-east1-b"}}, "spec": {"csi": null, "gcePersistentDisk": {"pdName": "disk"}}});
    let (name, _attacher) = (request_attach(&w, volume), w.start(""));
    attached(&w, &name);
    assert_eq!(publishes(&w)[0].volume_id, "projects/UNSPECIFIED/zones/us-east1-b/disks/disk");
    w.remove(VA, &name);
    assert!(!is_published(&w));
}

#[test]
fn a_long_error_is_shown_with_its_code_and_cleared_on_success() {
    let w = world();
    w.driver.backend().complaint = "größe ".repeat(400);
    w.driver.faults.fail("before ControllerPublishVolume", Code::ResourceExhausted);
    let (name, _attacher) = (request_attach(&w, json!({})), w.start(QUICK_RETRIES));
    assert_eq!(wait_for_error(&w, &name, "attachError", "größe")["errorCode"], 8);
    w.driver.faults.clear();
    assert!(attached(&w, &name)["status"]["attachError"].is_null());
}

#[test]
fn no_write_cuts_a_back_off_short_and_a_new_attachment_does_not_inherit_it() {
    let w = world();
    w.driver.faults.fail_times("before ControllerPublishVolume", Code::Internal, 1);
    let flags = format!("{NO_RETRIES} --feature-gates=MutableCSINodeAllocatableCount=false");
    let (name, _attacher) = (request_attach(&w, json!({})), w.start(&flags));
    assert!(wait_for_error(&w, &name, "attachError", "Internal")["errorCode"].is_null());
    for (kind, object) in [(VA, name.clone()), (PV, w.unique("data")), ("CSINode", w.unique("a"))] {
        w.patch(kind, &object, json!({"metadata": {"labels": {"edited": "yes"}}}));
    }
    never("tried again", || publishes(&w).len() > 1);
    w.remove(VA, &name);
    assert_eq!(unpublished_from(&w).len(), 1, "a refused publish needs no second unpublish");
    attached(&w, &w.attach(&w.unique("data"), &w.unique("a")));
}

#[test]
fn a_late_registration_and_a_late_volume_wake_the_attachment() {
    let w = world();
    let (name, _attacher) = (w.attach(&w.unique("data"), &w.unique("a")), w.start(NO_RETRIES));
    wait_for_error(&w, &name, "attachError", "has not registered");
    w.node("a");
    wait_for_error(&w, &name, "attachError", "does not exist");
    w.volume("data", json!({}));
    attached(&w, &name);
}

#[test]
fn no_error_is_written_before_the_nodes_are_known() {
    let w = world();
    let proxy = w.proxy();
    let nodes = proxy.faults.hold("before GET csinodes");
    let (name, _attacher) = (request_attach(&w, json!({})), w.start_behind(&proxy, NO_RETRIES));
    nodes.wait_for_arrival();
    never("wrote something", || proxy.count("PATCH") > 0);
    nodes.open();
    attached(&w, &name);
}

#[test]
fn other_controllers_finalizers_survive_and_a_late_write_misses_a_new_attachment() {
    let w = world();
    let proxy = w.proxy();
    let (name, intent) = (request_attach(&w, json!({})), proxy.faults.hold("before PATCH volumeattachments"));
    let _attacher = w.start_behind(&proxy, NO_RETRIES);
    intent.wait_for_arrival();
    w.patch(VA, &name, json!({"metadata": {"finalizers": ["example.com/other"]}}));
    intent.open();
    attached(&w, &name);
    w.delete(VA, &name);
    assert_eq!(w.wait(VA, &name, "/status/attached", false)["metadata"]["finalizers"], json!(["example.com/other"]));
    w.force_away(VA, &name);

    let status = proxy.faults.hold(&format!("before PATCH volumeattachments/{name}/status"));
    w.attach(&w.unique("data"), &w.unique("a"));
    status.wait_for_arrival();
    w.force_away(VA, &name);
    w.create(
        VA,
        &name,
        json!({"spec": {"attacher": "other", "nodeName": "n", "source": {"persistentVolumeName": "v"}}}),
    );
    status.open();
    never("wrote to another attachment", || w.get(VA, &name)["status"] != json!({"attached": false}));
}

#[test]
fn a_volume_is_held_once_and_until_its_last_attachment_of_any_driver_is_gone() {
    let w = world();
    let volume = w.volume("data", json!({"spec": {"accessModes": ["ReadWriteMany"]}}));
    let ([first, second], foreign) = (["a", "b"].map(|node| w.attach(&volume, &w.node(node))), w.unique("foreign"));
    w.create(
        VA,
        &foreign,
        json!({"spec": {"attacher": "other", "nodeName": "n", "source": {"persistentVolumeName": volume}}}),
    );
    let _attacher = w.start(NO_RETRIES);
    for name in [&first, &second] {
        attached(&w, name);
    }
    assert_eq!(w.get(PV, &volume)["metadata"]["finalizers"].to_string().matches("external-attacher").count(), 1);
    w.delete(PV, &volume);
    wait_for_error(&w, &w.attach(&volume, &w.node("late")), "attachError", "is being deleted");
    for name in [first, second, format!("{volume}-{}", w.unique("late"))] {
        w.remove(VA, &name);
    }
    never("let go of an attached volume", || w.get(PV, &volume).is_null());
    w.delete(VA, &foreign);
    w.wait_gone(PV, &volume);
}

#[test]
fn a_driver_that_does_not_attach_gets_no_calls_and_no_finalizers() {
    let w = world();
    w.driver.backend().capabilities.clear();
    w.allow("csinodes.storage.k8s.io", "");
    let (name, _attacher) = (request_attach(&w, json!({})), w.start("--leader-election"));
    assert!(attached(&w, &name)["metadata"]["finalizers"].is_null() && publishes(&w).is_empty());
    assert!(!w.get("Lease", &format!("external-attacher-leader-{}-example-com", w.namespace)).is_null());
}

#[test]
fn what_is_unimplemented_is_not_asked_again_until_the_driver_restarts() {
    let w = world();
    w.driver.faults.fail_times("before ControllerPublishVolume", Code::Unimplemented, 1);
    let (name, _attacher) = (request_attach(&w, json!({})), w.start(QUICK_RETRIES));
    wait_for_error(&w, &name, "attachError", "until the driver restarts");
    attached(&w, &w.attach(&w.volume("other", json!({})), &w.unique("a")));
    never("asked again", || publishes(&w).len() > 2);
    w.driver.stop();
    w.driver.start();
    attached(&w, &name);
}
