use csi::Code;
use csi::v1::Topology;
use testkit::{PVC, never};

use super::*;

fn zoned_world(class: Value) -> World {
    let w = world_with_class(class);
    w.driver.backend().has_topology = true;
    w
}

fn waits() -> Value {
    json!({"volumeBindingMode": "WaitForFirstConsumer"})
}

/// The requisite and the preferred zones of the last request, such as `abc bca`.
fn offered(w: &World) -> String {
    let zones = |terms: &[Topology]| terms.iter().map(|term| &*term.segments[&w.zone_key()]).collect::<String>();
    let wanted = creates(w).pop().unwrap().accessibility_requirements;
    wanted.map(|wanted| format!("{} {}", zones(&wanted.requisite), zones(&wanted.preferred))).unwrap_or_default()
}

fn wait_for_hand_back(w: &World) {
    w.wait(PVC, "data", &format!("/metadata/annotations/{}", SELECTED_NODE.replace('/', "~1")), Value::Null);
}

#[test]
fn each_mode_offers_what_upstream_offers() {
    let (w, restricted) = (zoned_world(json!({})), "restricted");
    for zone in ["c", "a", "b"] {
        w.node(zone);
    }
    let allowed = json!([{"matchLabelExpressions": [{"key": w.zone_key(), "values": ["b", "a"]}]}]);
    w.create(
        "StorageClass",
        &w.unique(restricted),
        json!({"provisioner": w.driver_name(), "allowedTopologies": allowed}),
    );
    for (case, (flags, node, is_restricted, expected)) in [
        ("", Some("b"), false, "abc bca"),
        ("", Some("b"), true, "ab ba"),
        ("--strict-topology", Some("b"), false, "b b"),
        ("--strict-topology", Some("b"), true, "b b"),
        ("", None, false, "abc bca"),
        ("--immediate-topology=false", None, true, "ab ab"),
        ("--immediate-topology=false", None, false, ""),
        ("--feature-gates=Topology=false", Some("b"), true, ""),
    ]
    .into_iter()
    .enumerate()
    {
        let (claim, _provisioner) = (format!("case{case}-web-1"), w.start(flags));
        let mut extra = node.map_or(json!({}), |node| on_node(&w.unique(node)));
        extra["spec"]["storageClassName"] =
            if is_restricted { w.unique(restricted) } else { w.namespace.clone() }.into();
        w.claim(&claim, extra);
        let affinity = w.bound(&claim)["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
        assert_eq!(offered(&w), expected, "case {case}");
        let first = expected.split_once(' ').map(|(_, preferred)| &preferred[..1]);
        assert_eq!(
            affinity,
            json!(first.map(
                |zone| json!([{"matchExpressions": [{"key": w.zone_key(), "operator": "In", "values": [zone]}]}])
            ))
        );
    }
}

#[test]
fn a_claim_waits_for_its_consumer_and_then_for_the_nodes_label() {
    let w = zoned_world(waits());
    let (node, _provisioner) = (w.node("a"), serving(w.start(NO_RETRIES)));
    w.patch("Node", &node, json!({"metadata": {"labels": {w.zone_key(): null}}}));
    w.claim("data", json!({}));
    never("provisioned before a node was selected", || !creates(&w).is_empty());
    w.patch(PVC, "data", on_node(&node));
    w.wait_for_event("data", FAILED, "lacks one of the labels");
    w.patch("Node", &node, json!({"metadata": {"labels": {w.zone_key(): "z"}}}));
    w.bound("data");
    assert_eq!(offered(&w), "z z");
}

#[test]
fn the_first_registration_wakes_an_immediate_claim() {
    let w = zoned_world(json!({}));
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", json!({}));
    w.wait_for_event("data", FAILED, "no node has reported");
    w.node("a");
    w.bound("data");
}

#[test]
fn a_full_node_goes_back_to_the_scheduler_and_the_next_is_not_confused_with_it() {
    let w = zoned_world(waits());
    let [full, roomy] = ["a", "b"].map(|zone| w.node(zone));
    w.driver.faults.fail_times("before CreateVolume", Code::ResourceExhausted, 1);
    let _provisioner = w.start(NO_RETRIES);
    w.claim("data", on_node(&full));
    wait_for_hand_back(&w);
    w.patch(PVC, "data", on_node(&roomy));
    w.bound("data");
    assert_eq!(offered(&w), "ab ba");
}

#[test]
fn a_node_that_is_gone_goes_back_to_the_scheduler() {
    for gone in ["Node", "CSINode"] {
        let w = zoned_world(waits());
        let node = w.node("a");
        w.remove(gone, &node);
        let _provisioner = w.start(NO_RETRIES);
        w.claim("data", on_node(&node));
        wait_for_hand_back(&w);
        w.wait_for_event("data", FAILED, "another will be chosen");
        assert!(creates(&w).is_empty());
    }
}

#[test]
fn a_call_in_doubt_keeps_its_node() {
    let w = zoned_world(waits());
    let node = w.node("a");
    interrupt_create(&w, on_node(&node));
    w.remove("Node", &node);
    w.driver.faults.fail_times("before CreateVolume", Code::ResourceExhausted, 1);
    let _successor = w.start(QUICK_RETRIES);
    w.bound("data");
    assert_eq!(
        (offered(&w), &w.get(PVC, "data")["metadata"]["annotations"][SELECTED_NODE]),
        ("a a".into(), &json!(node))
    );
}
