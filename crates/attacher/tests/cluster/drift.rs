use csi::v1::ListVolumesRequest;

use super::*;

fn listing_world() -> World {
    let w = world();
    w.driver.backend().capabilities.extend([Capability::ListVolumes, Capability::ListVolumesPublishedNodes]);
    w.volume("an-earlier-page", json!({}));
    w
}

fn wait_for_more_listings(w: &World) {
    w.driver.wait_for_calls::<ListVolumesRequest>(w.driver.calls::<ListVolumesRequest>().len() + 10);
}

#[test]
fn a_repair_is_retried_until_it_works() {
    let w = listing_world();
    let (name, _attacher) =
        (request_attach(&w, json!({})), w.start(&format!("--reconcile-sync=100ms {QUICK_RETRIES}")));
    attached(&w, &name);
    wait_for_more_listings(&w);
    assert_eq!(publishes(&w).len(), 1);
    w.driver.faults.fail("before ControllerPublishVolume", Code::Internal);
    w.driver.backend().published.clear();
    wait_for_error(&w, &name, "attachError", "Internal");
    w.driver.faults.clear();
    w.driver.faults.fail("before ListVolumes", Code::Internal);
    w.wait(VA, &name, "/status/attachError", Value::Null);
    assert!(is_published(&w));
}

#[test]
fn an_attach_during_a_listing_is_not_repeated() {
    let w = listing_world();
    let volume = w.volume("a-first-page", json!({}));
    let (stale_page, _attacher) = (w.driver.faults.hold("after ListVolumes"), w.start("--reconcile-sync=100ms"));
    stale_page.wait_for_arrival();
    attached(&w, &w.attach(&volume, &w.node("a")));
    stale_page.open();
    wait_for_more_listings(&w);
    assert_eq!(publishes(&w).len(), 1);
}

#[test]
fn a_volume_that_is_never_listed_is_published_again_only_once() {
    let w = listing_world();
    let name = request_attach(&w, json!({"spec": {"csi": {"volumeHandle": "unlisted"}}}));
    let _attacher = w.start("--reconcile-sync=100ms --max-entries=7");
    attached(&w, &name);
    w.driver.wait_for_calls::<Publish>(2);
    wait_for_more_listings(&w);
    assert_eq!((publishes(&w).len(), w.driver.calls::<ListVolumesRequest>()[0].max_entries), (2, 7));
}

#[test]
fn a_listing_may_be_larger_than_grpcs_default_and_take_longer_than_one_deadline() {
    let w = listing_world();
    let huge = [("padding".into(), "x".repeat(5 << 20))].into();
    w.driver.backend().volumes.values_mut().next().unwrap().volume_context = huge;
    let (name, first) = (request_attach(&w, json!({})), w.start(""));
    attached(&w, &name);
    first.kill();
    w.driver.backend().published.clear();
    let mut page = w.driver.faults.hold("before ListVolumes");
    let _attacher = w.start("--timeout=2900ms --reconcile-sync=100ms");
    for _ in 0..2 {
        page.wait_for_arrival();
        never("repaired before the listing ended", || is_published(&w));
        w.driver.faults.clear();
        std::mem::replace(&mut page, w.driver.faults.hold("before ListVolumes")).open();
    }
    eventually("the drift is repaired", || is_published(&w));
}
