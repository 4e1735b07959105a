//! The program against a real API server.
#![allow(clippy::unwrap_used, reason = "tests")]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use csi::Capability::{self, GetVolume, ListVolumes, VolumeCondition};
use csi::v1::ListVolumesRequest;
use serde_json::json;
use testkit::{World, never};

const ABNORMAL: &str = "VolumeConditionAbnormal";
const NORMAL: &str = "VolumeConditionNormal";
const OFTEN: &str = "--list-volumes-interval=200ms --monitor-interval=200ms";

fn world(capabilities: &[Capability]) -> World {
    let w = World::new(env!("CARGO_BIN_EXE_csi-external-health-monitor-controller"));
    w.driver.backend().capabilities = [capabilities, &[VolumeCondition]].concat();
    w
}

#[test]
fn sickness_and_absence_are_told_and_recovery_once_even_after_a_restart() {
    for capabilities in [&[ListVolumes][..], &[GetVolume], &[ListVolumes, GetVolume]] {
        let w = world(capabilities);
        let first = w.start(OFTEN);
        let [sick, lost, _] = ["sick", "lost", "well"].map(|claim| w.bound_by_hand(claim, json!({})));
        w.driver.backend().ailments.insert(sick, "the disk is on fire".into());
        w.driver.backend().volumes.remove(&lost);
        w.wait_for_event("sick", ABNORMAL, "the disk is on fire");
        w.wait_for_event("lost", ABNORMAL, "no longer knows");
        first.kill();
        w.driver.backend().ailments.clear();
        let _second = w.start(OFTEN);
        w.wait_for_event("sick", NORMAL, "healthy");
        never("the recovery was told again", || w.events("sick", NORMAL)[0]["count"] != 1);
        assert!(w.events("well", ABNORMAL).is_empty() && w.events("well", NORMAL).is_empty());
    }
}

#[test]
fn a_failed_listing_is_no_absence() {
    let w = world(&[ListVolumes]);
    w.bound_by_hand("data", json!({}));
    w.driver.faults.fail("before ListVolumes", csi::Code::Internal);
    let _monitor = w.start(OFTEN);
    w.driver.wait_for_calls::<ListVolumesRequest>(3);
    never("it warned", || !w.events("data", ABNORMAL).is_empty());
}

#[test]
fn a_claim_hears_of_its_pods_node_failing_and_recovering_but_not_of_its_deletion() {
    let w = world(&[GetVolume]);
    let _monitor = w.start("--enable-node-watcher");
    let set_ready = |node: &str, status: &str| {
        let condition = json!({"type": "Ready", "status": status, "lastTransitionTime": "2020-01-01T00:00:00Z"});
        w.patch("Node", &format!("{node}/status"), json!({"status": {"conditions": [condition]}}));
    };
    let [removed, mended] = ["removed", "mended"].map(|name| {
        let node = w.node(name);
        w.bound_by_hand(name, json!({}));
        w.pod(&format!("{name}-user"), name, json!({"spec": {"nodeName": node}}));
        set_ready(&node, "Unknown");
        w.wait_for_event(name, "NodeFailed", &format!("{name}-user"));
        node
    });
    w.remove("Node", &removed);
    set_ready(&mended, "True");
    assert_eq!(w.wait_for_event("mended", "NodeRecovered", &mended)["type"], "Warning");
    assert!(w.events("removed", "NodeRecovered").is_empty());
}

#[test]
fn a_driver_that_cannot_be_asked_ends_the_program() {
    let w = world(&[]);
    let mut monitor = w.start("");
    assert!(!monitor.wait().success() && monitor.output().contains("LIST_VOLUMES or GET_VOLUME"));
}

#[test]
fn a_listing_whose_token_is_refused_begins_again_but_not_for_ever() {
    for (refusals, expected) in [(1, "1 2 1 2"), (usize::MAX, "1 2 1 2 1 2")] {
        let w = world(&[ListVolumes]);
        w.volume("an-earlier-page", json!({}));
        let last = w.bound_by_hand("b", json!({}));
        w.driver.backend().ailments.insert(last, "the disk is on fire".into());
        let calls = AtomicUsize::new(0);
        w.driver.faults.run("before ListVolumes", move |_| match calls.fetch_add(1, Relaxed) {
            call if call % 2 == 1 && call / 2 < refusals => Err(csi::Code::Aborted),
            _ => Ok(()),
        });
        let monitor = w.start("--list-volumes-interval=1h");
        if refusals == 1 {
            w.wait_for_event("b", ABNORMAL, "on fire");
        } else {
            monitor.wait_for_output("Cannot list the driver's volumes");
        }
        let page = |call: ListVolumesRequest| if call.starting_token.is_empty() { "1" } else { "2" };
        assert_eq!(w.driver.calls().into_iter().map(page).collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn it_needs_only_to_watch_volumes_and_to_create_events() {
    let w = world(&[GetVolume]);
    for resource in ["leases.coordination.k8s.io", "nodes", "persistentvolumeclaims", "pods"] {
        w.allow(resource, "");
    }
    w.allow("events", "create");
    let sick = w.bound_by_hand("sick", json!({}));
    w.driver.backend().ailments.insert(sick, "the disk is on fire".into());
    let _monitor = w.start(&format!("{OFTEN} --enable-node-watcher"));
    testkit::eventually("the warning is repeated", || w.events("sick", ABNORMAL).len() > 1);
}
