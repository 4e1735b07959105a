use super::*;

fn replace_node(w: &World, id: &str) {
    w.remove("CSINode", &w.unique("a"));
    w.register(&w.unique("a"), id);
}

#[test]
fn a_failed_detach_keeps_the_attachment() {
    let w = world();
    let (name, _attacher) = (request_attach(&w, json!({})), w.start(QUICK_RETRIES));
    attached(&w, &name);
    w.driver.faults.fail("before ControllerUnpublishVolume", Code::NotFound);
    w.remove("CSINode", &w.unique("a"));
    w.delete(VA, &name);
    assert!(wait_for_error(&w, &name, "detachError", "NotFound")["errorCode"].is_null());
    w.driver.faults.clear();
    w.wait_gone(VA, &name);
    assert!(!is_published(&w));
}

#[test]
fn every_machine_that_had_the_nodes_name_is_detached() {
    let w = world();
    w.driver.faults.fail("after ControllerPublishVolume", Code::Internal);
    let (name, first) = (request_attach(&w, json!({})), w.start(NO_RETRIES));
    wait_for_error(&w, &name, "attachError", "Internal");
    w.remove("CSINode", &w.unique("a"));
    wait_for_error(&w, &name, "attachError", "has not registered");
    w.driver.faults.clear();
    w.register(&w.unique("a"), "id-b");
    attached(&w, &name);
    first.kill();
    replace_node(&w, "id-c");
    w.delete(VA, &name);
    let _successor = w.start("");
    w.wait_gone(VA, &name);
    assert_eq!(unpublished_from(&w), ["id-a", "id-b", "id-c"]);
}

#[test]
fn a_publish_that_lands_after_its_detach_is_undone() {
    for crash in [false, true] {
        let w = world();
        let late = w.driver.faults.hold("before ControllerPublishVolume");
        let flags = format!("--timeout=1s {NO_RETRIES}");
        let (name, mut attacher) = (request_attach(&w, json!({})), Some(w.start(&flags)));
        late.wait_for_arrival();
        attacher.take_if(|_| crash);
        w.delete(VA, &name);
        attacher.get_or_insert_with(|| w.start(&flags));
        w.driver.wait_for_calls::<Unpublish>(1);
        late.open();
        eventually("the publish has landed", || is_published(&w));
        w.wait_gone(VA, &name);
        assert!(!is_published(&w));
    }
}

#[test]
fn the_volume_that_was_attached_is_detached_whatever_became_of_its_object() {
    for recreate in [false, true] {
        let w = world();
        let (name, first) = (request_attach(&w, with_secret(&w)), w.start(""));
        attached(&w, &name);
        first.kill();
        w.force_away(PV, &w.unique("data"));
        if recreate {
            w.volume("data", json!({"spec": {"csi": {"volumeHandle": "another"}}}));
        }
        w.delete(VA, &name);
        let _successor = w.start("");
        w.wait_gone(VA, &name);
        assert!(!is_published(&w));
        assert_eq!(w.driver.calls::<Unpublish>()[0].secrets["token"], "open-sesame");
    }
}

#[test]
fn an_attachment_that_upstream_made_gets_its_record() {
    let w = world();
    let (volume, name) = (w.unique("data"), request_attach(&w, json!({})));
    w.patch(VA, &name, json!({"metadata": {"finalizers": [finalizer(&w)], "annotations": {"csi.alpha.kubernetes.io/node-id": "id-a"}}}));
    w.patch(VA, &format!("{name}/status"), json!({"status": {"attached": true}}));
    w.driver.backend().published.insert((volume.clone(), "id-a".into()));
    let first = w.start("");
    eventually("the record is added", || {
        w.get(VA, &name)["metadata"]["annotations"]["attacher.outrigger/volume"].is_string()
    });
    first.kill();
    w.force_away(PV, &volume);
    let _successor = w.start("");
    w.remove(VA, &name);
    assert!(!is_published(&w) && publishes(&w).is_empty());
}

#[test]
fn a_missing_secret_is_named_and_holds_the_attachment() {
    let w = world();
    let (name, _attacher) = (request_attach(&w, with_secret(&w)), w.start(QUICK_RETRIES));
    attached(&w, &name);
    w.remove("Secret", "key");
    w.delete(VA, &name);
    wait_for_error(&w, &name, "detachError", "stays attached until its publish Secret can be read");
    w.secret("key", "new");
    w.wait_gone(VA, &name);
}

#[test]
fn a_slow_release_does_not_repeat_the_detach() {
    let w = world();
    let proxy = w.proxy();
    let (name, _attacher) = (request_attach(&w, json!({})), w.start_behind(&proxy, "--timeout=1s"));
    attached(&w, &name);
    let release = proxy.faults.hold("before PATCH volumeattachments");
    w.delete(VA, &name);
    release.wait_for_arrival();
    never("gave up on the write", || release.arrivals() > 1);
    release.open();
    w.wait_gone(VA, &name);
    assert_eq!(unpublished_from(&w).len(), 1);
}

#[test]
fn an_attachment_that_the_driver_can_no_longer_detach_is_released_only_on_request() {
    let w = world();
    let (name, attacher) = (request_attach(&w, json!({})), w.start(""));
    attached(&w, &name);
    w.driver.stop();
    w.driver.backend().capabilities.clear();
    w.driver.start();
    w.delete(VA, &name);
    wait_for_error(&w, &name, "detachError", "--release-stale-attachments");
    attacher.kill();
    let _willing = w.start("--release-stale-attachments");
    w.wait_gone(VA, &name);
    w.remove(PV, &w.unique("data"));
}
