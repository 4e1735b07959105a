use csi::v1::Topology;
use testkit::{PV, PVC, ScriptedDriver, eventually, never};

use super::*;

/// A node's own driver and provisioner.
fn node(w: &World, name: &str, free_bytes: i64, flags: &str) -> (ScriptedDriver, Process) {
    let driver = ScriptedDriver::new(&w.driver_name(), w.driver.socket.with_extension(format!("{name}.sock")));
    driver.backend().has_topology = true;
    driver.backend().free_bytes = free_bytes;
    driver.backend().node_topology = Some(Topology { segments: [(w.zone_key(), name.into())].into() });
    let process = start(w, &driver, name, flags);
    (driver, process)
}

fn start(w: &World, driver: &ScriptedDriver, name: &str, flags: &str) -> Process {
    let socket = driver.socket.display();
    serving(w.start(&format!(
        "--node-deployment --node-deployment-base-delay=300ms --csi-address={socket} NODE_NAME={name} {flags}"
    )))
}

#[test]
fn each_node_creates_deletes_and_reports_its_own() {
    let w = world_with_class(json!({"volumeBindingMode": "WaitForFirstConsumer"}));
    let flags = format!("--enable-capacity --capacity-ownerref-level=-1 NAMESPACE={}", w.namespace);
    let [(a, _first), (b, _second)] = [("a", 1024), ("b", 2048)].map(|(name, free)| node(&w, name, free, &flags));
    capacity::wait_for_capacity(&w, "a=1Ki b=2Ki");
    let volume = w.claim("data", on_node("b"));
    let attributes = w.bound("data")["spec"]["csi"]["volumeAttributes"].take();
    assert!(attributes["storage.kubernetes.io/csiProvisionerIdentity"].as_str().unwrap().ends_with("-b"));
    w.delete(PVC, "data");
    w.wait_gone(PV, &volume);
    let calls = |driver: &ScriptedDriver| {
        driver.calls::<CreateVolumeRequest>().len() + driver.calls::<DeleteVolumeRequest>().len()
    };
    assert_eq!([calls(&a), calls(&b)], [0, 2]);
}

#[test]
fn exactly_one_node_with_room_wins_an_immediate_claim() {
    let w = world_with_class(json!({}));
    let nodes = [("full", 5), ("a", 1 << 40), ("b", 1 << 40)].map(|(name, free)| node(&w, name, free, ""));
    for number in 0..4 {
        // The class is given only by the old annotation.
        let class = json!({"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": w.namespace}}, "spec": {"storageClassName": null}});
        w.claim(&format!("c{number}"), class);
        w.bound(&format!("c{number}"));
    }
    let [full, a, b] = nodes.each_ref().map(|(driver, _)| driver.volume_ids().len());
    assert_eq!((full, a + b), (0, 4));
}

#[test]
fn a_driver_without_topology_can_compete() {
    let w = world_with_class(json!({}));
    let _provisioner = start(&w, &w.driver, "a", "");
    w.claim("data", json!({}));
    w.bound("data");
    assert_eq!(w.get(PVC, "data")["metadata"]["annotations"][SELECTED_NODE], "a");
}

#[test]
fn one_node_never_replays_anothers_entry() {
    let w = world_with_class(json!({}));
    let (a, first) = node(&w, "a", 0, "");
    let reply = a.faults.hold("after CreateVolume");
    w.claim("data", on_node("a"));
    reply.wait_for_arrival();
    first.kill();
    reply.open();
    w.remove(PVC, "data");
    let (b, _second) = node(&w, "b", 0, "");
    never("node b acted", || !b.calls::<CreateVolumeRequest>().is_empty() || stored_entries(&w).is_empty());
    let _successor = start(&w, &a, "a", "");
    eventually("the volume is deleted", || a.volume_ids().is_empty());
}
