//! The program against a real API server.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod capacity;
mod crashes;
mod creation;
mod deletion;
mod journal;
mod leadership;
mod per_node;
mod roles;
mod sources;
mod start_up;
mod topology;

use csi::v1::{CreateVolumeRequest, DeleteVolumeRequest};
use serde_json::{Value, json};
use testkit::{NO_RETRIES, Process, QUICK_RETRIES, World};

const PROGRAM: &str = env!("CARGO_BIN_EXE_csi-provisioner");
const FAILED: &str = "ProvisioningFailed";
const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
const LEASES: &str = "leases.coordination.k8s.io";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn world() -> World {
    World::new(PROGRAM)
}

fn world_with_class(class: Value) -> World {
    let w = world();
    w.class(class);
    w
}

fn creates(w: &World) -> Vec<CreateVolumeRequest> {
    w.driver.calls()
}

fn deletes(w: &World) -> Vec<DeleteVolumeRequest> {
    w.driver.calls()
}

/// Class fields that name the provisioner Secret `key` in the claim's namespace.
fn with_secret() -> Value {
    json!({"parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "key",
        "csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
    }})
}

fn on_node(node: &str) -> Value {
    json!({"metadata": {"annotations": {SELECTED_NODE: node}}})
}

fn serving(process: Process) -> Process {
    process.wait_for_output("Serving claims");
    process
}

fn has_finalizer(object: &Value, end: &str) -> bool {
    object["metadata"]["finalizers"].as_array().into_iter().flatten().any(|name| name.as_str().unwrap().ends_with(end))
}

/// The Lease, key and text of each stored journal entry.
fn stored_entries(w: &World) -> Vec<(String, String, String)> {
    let mut entries = Vec::new();
    for lease in w.list("Lease") {
        let annotations = lease["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, text) in annotations.filter(|(key, _)| key.starts_with("entry.journal.outrigger/")) {
            entries.push((
                lease["metadata"]["name"].as_str().unwrap().into(),
                key.clone(),
                text.as_str().unwrap().into(),
            ));
        }
    }
    entries
}

fn wait_for_empty_journal(w: &World) {
    testkit::eventually("the journal is empty", || stored_entries(w).is_empty());
}

/// Leaves a volume in the driver and an entry in the journal, and nothing else. Returns the volume's name.
fn interrupt_create(w: &World, claim: Value) -> String {
    let (reply, provisioner) = (w.driver.faults.hold("after CreateVolume"), w.start(""));
    let name = w.claim("data", claim);
    reply.wait_for_arrival();
    provisioner.kill();
    reply.open();
    name
}
