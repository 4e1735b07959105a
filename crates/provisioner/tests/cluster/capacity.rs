use csi::Code;
use csi::v1::GetCapacityRequest;
use testkit::{GI, eventually, never, over};

use super::*;

const CAPACITY: &str = "CSIStorageCapacity";

fn start(w: &World, flags: &str) -> Process {
    w.start(&format!("--enable-capacity --capacity-ownerref-level=-1 NAMESPACE={} {flags}", w.namespace))
}

fn waiting_world() -> World {
    world_with_class(json!({"volumeBindingMode": "WaitForFirstConsumer"}))
}

/// Such as `a=1Gi b=1Gi`.
#[track_caller]
pub fn wait_for_capacity(w: &World, expected: &str) {
    let describe = |object: &Value| {
        let zone = object["nodeTopology"]["matchLabels"][w.zone_key()].as_str().unwrap_or_default();
        format!("{zone}={}", object["capacity"].as_str().unwrap())
    };
    eventually(&format!("the capacity is {expected:?}"), || {
        let mut found: Vec<_> = w.list(CAPACITY).iter().map(describe).collect();
        found.sort();
        found.join(" ") == expected
    });
}

#[test]
fn objects_follow_classes_nodes_and_volumes() {
    let w = waiting_world();
    w.driver.backend().has_topology = true;
    let [a, _, twin] = ["a", "b", "twin"].map(|zone| w.node(zone));
    w.patch("Node", &twin, json!({"metadata": {"labels": {w.zone_key(): "a"}}}));
    w.create("StorageClass", &w.unique("immediate"), json!({"provisioner": w.driver_name()}));
    let _provisioner = start(&w, "--capacity-poll-interval=1h");
    wait_for_capacity(&w, "a=100Gi b=100Gi");
    assert_eq!(w.driver.calls::<GetCapacityRequest>().len(), 2);
    w.driver.backend().free_bytes = 0;
    w.claim("data", on_node(&a));
    wait_for_capacity(&w, "a=0 b=100Gi");
    w.remove("CSINode", &w.unique("b"));
    wait_for_capacity(&w, "a=0");
    w.driver.backend().free_bytes = GI;
    w.delete(CAPACITY, w.list(CAPACITY)[0]["metadata"]["name"].as_str().unwrap());
    wait_for_capacity(&w, "a=1Gi");
    w.delete("StorageClass", &w.namespace);
    wait_for_capacity(&w, "");
}

#[test]
fn existing_objects_are_adopted_without_churn_and_get_the_new_owner() {
    let w = waiting_world();
    w.node("a");
    let controller = |kind: &str, uid: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": "it", "uid": uid, "controller": true}]}});
    let template =
        json!({"metadata": {"labels": {"app": "it"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    w.create("Pod", "pod", over(template.clone(), controller("ReplicaSet", "set")));
    w.create(
        "ReplicaSet",
        "it",
        over(
            json!({"spec": {"selector": {"matchLabels": {"app": "it"}}, "template": template}}),
            controller("Deployment", "new"),
        ),
    );
    let labels = json!({"csi.storage.k8s.io/drivername": w.driver_name(), "csi.storage.k8s.io/managed-by": "external-provisioner"});
    for name in ["first", "duplicate"] {
        let object = json!({"metadata": {"labels": labels}, "storageClassName": w.namespace, "nodeTopology": {}, "capacity": "1Gi"});
        w.create(CAPACITY, name, over(object, controller("StatefulSet", "old")));
    }
    let _provisioner = start(&w, "--capacity-poll-interval=100ms --capacity-ownerref-level=2 POD_NAME=pod");
    wait_for_capacity(&w, "=100Gi");
    let settled = w.list(CAPACITY);
    assert_eq!(
        settled[0]["metadata"]["ownerReferences"],
        controller("Deployment", "new")["metadata"]["ownerReferences"]
    );
    assert!(settled[0]["metadata"]["generateName"].is_null());
    never("rewrote an unchanged object", || w.list(CAPACITY) != settled);
    w.driver.backend().free_bytes = GI;
    wait_for_capacity(&w, "=1Gi");
}

#[test]
fn polls_do_not_pile_up_behind_a_failing_driver() {
    let w = waiting_world();
    w.node("a");
    w.driver.faults.fail("before GetCapacity", Code::Internal);
    let _provisioner = start(&w, &format!("--capacity-poll-interval=50ms {NO_RETRIES}"));
    w.driver.wait_for_calls::<GetCapacityRequest>(1);
    never("ignored the back-off", || w.driver.calls::<GetCapacityRequest>().len() > 2);
}

#[test]
fn an_owner_that_does_not_exist_ends_the_process() {
    let w = waiting_world();
    let mut provisioner = start(&w, "--capacity-ownerref-level=1 POD_NAME=nobody");
    assert_eq!(provisioner.wait().code(), Some(1));
    assert!(provisioner.output().contains("/nobody does not exist"));
}
