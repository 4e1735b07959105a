//! The program against a real API server, with the tests in the controller's place.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod groups;
mod imports;
mod take;

use csi::v1::CreateSnapshotRequest as Create;
use csi::{Capability, Code};
use serde_json::{Value, json};
use testkit::{CONTENT, NO_RETRIES, QUICK_RETRIES, World, eventually, never, over};

const MARK: &str = "/metadata/annotations/snapshot.storage.kubernetes.io~1volumesnapshot-being-created";
const READY: &str = "/status/readyToUse";

fn world() -> World {
    let w = World::new(env!("CARGO_BIN_EXE_csi-snapshotter"));
    w.snapshot_classes(json!({"parameters": {"kind": "full"}}));
    w
}

/// Without a finalizer, as upstream's controller makes them. Returns its name.
fn content(w: &World, name: &str, extra: Value) -> String {
    let spec = json!({
        "driver": w.driver_name(), "deletionPolicy": "Delete", "volumeSnapshotClassName": w.namespace,
        "source": {"volumeHandle": "v"}, "volumeSnapshotRef": {"namespace": "shop", "name": name, "uid": name},
    });
    w.create(CONTENT, &w.unique(name), over(json!({"spec": spec}), extra));
    w.unique(name)
}

fn give_up(w: &World, kind: &str, name: &str) {
    let key = if kind == CONTENT {
        "snapshot.storage.kubernetes.io/volumesnapshot"
    } else {
        "groupsnapshot.storage.kubernetes.io/volumegroupsnapshot"
    };
    w.patch(kind, name, json!({"metadata": {"annotations": {format!("{key}-being-deleted"): "yes"}}}));
    w.delete(kind, name);
}
