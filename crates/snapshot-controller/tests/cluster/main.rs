//! The program against a real API server, with `csi-snapshotter` from the same build.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod deletion;
mod groups;
mod taking;

use std::sync::{Mutex, MutexGuard, PoisonError};

use csi::Code;
use csi::v1::CreateSnapshotRequest as Create;
use serde_json::{Value, json};
use testkit::{CONTENT, GROUPS, NO_RETRIES, PVC, Process, QUICK_RETRIES, SNAPSHOT, World, eventually, never};

const CLASS: &str = "VolumeSnapshotClass";
const READY: &str = "/status/readyToUse";

/// A bound claim `data`, classes and a sidecar. The controller serves the whole cluster, so tests take turns.
struct Stage {
    world: World,
    _sidecar: Process,
    _turn: MutexGuard<'static, ()>,
}

impl std::ops::Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn stage(class: Value) -> Stage {
    static TURN: Mutex<()> = Mutex::new(());
    let world = World::new(env!("CARGO_BIN_EXE_snapshot-controller"));
    world.snapshot_classes(class);
    world.bound_by_hand("data", json!({}));
    let sidecar = world.start_beside("csi-snapshotter", &format!("{GROUPS} {QUICK_RETRIES}"));
    Stage { world, _sidecar: sidecar, _turn: TURN.lock().unwrap_or_else(PoisonError::into_inner) }
}

/// Returns the name of its content.
#[track_caller]
fn ready(w: &World, snapshot: &str) -> String {
    w.wait(SNAPSHOT, snapshot, READY, true)["status"]["boundVolumeSnapshotContentName"].as_str().unwrap().into()
}

fn take(w: &World, snapshot: &str) -> String {
    w.snapshot(snapshot, "data", json!({}));
    ready(w, snapshot)
}

fn is_held(w: &World, claim: &str) -> bool {
    w.get(PVC, claim)["metadata"]["finalizers"].to_string().contains("pvc-as-source-protection")
}

/// No provisioner runs, so it stays pending.
fn restore(w: &World, claim: &str, snapshot: &str) {
    w.claim(
        claim,
        json!({"spec": {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": SNAPSHOT, "name": snapshot}}}),
    );
}
