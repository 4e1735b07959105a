//! Resident memory, in an empty cluster and among many finished snapshots.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use csi::Capability;
use serde_json::json;
use testkit::{CONTENT, ControlPlane, SNAPSHOT, World, eventually_within};

use super::{Figures, PATIENCE, Set, changes_things, in_parallel, total};
use crate::form::{Form, start_node_program};

const SETTLE: Duration = Duration::from_secs(15);

pub fn idle(set: &Set) -> Result<Figures> {
    let w = set.world();
    w.driver.backend().capabilities.extend([Capability::GetVolume, Capability::VolumeCondition]);
    let mut running = set.start(&w, false, |_| true);
    let controllers = running.len();
    for name in ["csi-node-driver-registrar", "livenessprobe"].into_iter().filter(|_| set.form == Form::Separate) {
        running.push((name, start_node_program(ControlPlane::shared(), &set.folder.join(name), &w.driver.socket)?.0));
    }
    sleep(SETTLE);
    let mut figures = Figures::new();
    for (name, process) in &running {
        let kibibytes = u32::try_from(set.folder.join(name).metadata()?.len() >> 10)?;
        figures.push((format!("{name}: file MiB"), f64::from(kibibytes) / 1024.0));
        figures.push((format!("{name}: resident MiB"), process.mebibytes("VmRSS")));
    }
    figures
        .push(("six controllers: resident MiB".into(), total(&running[..controllers], |one| one.mebibytes("VmRSS"))));
    Ok(figures)
}

pub fn among_snapshots(set: &Set, count: usize) -> Figures {
    let w = set.world();
    w.class(json!({}));
    w.snapshot_classes(json!({}));
    in_parallel(count, |n| finished_snapshot(&w, &format!("s{n}")));
    let running = set.start(&w, true, changes_things);
    let serve = |name: &str| {
        let began = Instant::now();
        w.claim(name, json!({}));
        w.bound(name);
        let bound = began.elapsed().as_secs_f64();
        w.snapshot(name, name, json!({}));
        eventually_within(PATIENCE, "the snapshot is ready", || w.get(SNAPSHOT, name)["status"]["readyToUse"] == true);
        (bound, began.elapsed().as_secs_f64() - bound)
    };
    serve("first");
    sleep(SETTLE);
    let ((bound, ready), peak) = (serve("timed"), total(&running, |process| process.mebibytes("VmHWM")));
    // A new API server knows no earlier version, so every watch has to list again.
    ControlPlane::shared().restart_server();
    serve("after");
    sleep(SETTLE);
    vec![
        ("seconds to a bound claim".into(), bound),
        ("seconds to a ready snapshot".into(), ready),
        ("peak resident MiB".into(), peak),
        ("peak resident MiB after a relist".into(), total(&running, |process| process.mebibytes("VmHWM"))),
    ]
}

fn finished_snapshot(w: &World, name: &str) {
    let held = |kind: &str| format!("snapshot.storage.kubernetes.io/volumesnapshot{kind}-protection");
    let uid = w.snapshot(name, "gone", json!({"metadata": {"finalizers": [held("-as-source"), held("-bound")]}}));
    let content = format!("snapcontent-{uid}");
    let spec = json!({
        "driver": w.driver_name(), "deletionPolicy": "Delete", "volumeSnapshotClassName": w.namespace,
        "source": {"volumeHandle": "gone"}, "volumeSnapshotRef": {"namespace": w.namespace, "name": name, "uid": uid},
    });
    w.create(CONTENT, &content, json!({"metadata": {"finalizers": [held("content-bound")]}, "spec": spec}));
    w.patch(CONTENT, &format!("{content}/status"), json!({"status": {"snapshotHandle": uid, "readyToUse": true}}));
    w.patch(
        SNAPSHOT,
        &format!("{name}/status"),
        json!({"status": {"boundVolumeSnapshotContentName": content, "readyToUse": true}}),
    );
}
