//! A cold start in a full cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{CONTENT, GI, PVC, Process, SNAPSHOT, VA, World, eventually_within};

use super::{Figures, PATIENCE, Set, in_parallel, total, until_server_rests, until_steady};
use crate::form::Form;

/// The lists may still be coming in when the first request is served.
const SETTLE: Duration = Duration::from_secs(4);
const PROGRAMS: [&str; 4] = ["csi-provisioner", "csi-attacher", "csi-resizer", "snapshot-controller"];

pub fn cold_starts(sets: &[Set], count: usize) -> Vec<Figures> {
    let w = crowd(&sets[0], count);
    sets.iter().enumerate().map(|(round, set)| cold_start(set, &w, &format!("r{round}"))).collect()
}

/// Bound, attached volumes with a Pod each, half of them another driver's, and a node for every ten.
fn crowd(set: &Set, count: usize) -> World {
    let w = set.world();
    w.driver.backend().has_topology = true;
    w.class(json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": w.zone_key(), "values": ["n0"]}]}]}));
    w.snapshot_classes(json!({}));
    let nodes = in_parallel(count.div_ceil(10), |n| w.node(&format!("n{n}")));
    in_parallel(count, |n| {
        let (name, node) = (format!("old-{n}"), &nodes[n % nodes.len()]);
        let driver = if n % 2 == 0 { w.driver_name() } else { "other.example.com".into() };
        let held = format!("external-attacher/{}", driver.replace('.', "-"));
        let uid = w
            .claim(&name, json!({"spec": {"volumeName": w.unique(&name), "storageClassName": "by-hand"}}))
            .split_off(4);
        let metadata = json!({"finalizers": ["external-provisioner.volume.kubernetes.io/finalizer", held]});
        let claim = json!({"namespace": w.namespace, "name": name, "uid": uid});
        let spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": claim, "csi": {"driver": driver}});
        let volume = w.volume(&name, json!({"metadata": metadata, "spec": spec}));
        let spec = json!({"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume}});
        w.create(VA, &volume, json!({"metadata": {"finalizers": [held]}, "spec": spec}));
        w.patch(VA, &format!("{volume}/status"), json!({"status": {"attached": true}}));
        w.pod(&name, &name, json!({"spec": {"nodeName": node}}));
    });
    // A list of them all would be hundreds of megabytes.
    for name in (0..count).rev().step_by(100).map(|n| format!("old-{n}")) {
        eventually_within(PATIENCE, "the claims are bound", || w.get(PVC, &name)["status"]["phase"] == "Bound");
    }
    until_server_rests();
    w
}

/// Starts each controller with one request waiting. Its name sorts after the crowd's, so it is listed last.
fn cold_start(set: &Set, w: &World, name: &str) -> Figures {
    let (volume, new) = (w.bound_by_hand(name, json!({})), w.claim(&format!("{name}-new"), json!({})));
    w.attach(&volume, &w.unique("n0"));
    w.resize(name, "2Gi");
    let content = format!("snapcontent-{}", w.snapshot(name, name, json!({})));
    let has_acted = |program: &str| match program {
        "csi-provisioner" => w.driver.backend().volumes.contains_key(&format!("id-{new}")),
        "csi-attacher" => w.driver.backend().published.iter().any(|(published, _)| *published == volume),
        "csi-resizer" => w.driver.backend().volumes[&volume].capacity_bytes > GI,
        _ => !w.get(CONTENT, &content).is_null(),
    };
    let turns = if set.form == Form::AllInOne { PROGRAMS.chunks(PROGRAMS.len()) } else { PROGRAMS.chunks(1) };
    let (mut figures, mut sums) = (Figures::new(), [0.0; 3]);
    for programs in turns {
        until_server_rests();
        let (began, running) = (Instant::now(), set.start(w, true, |program| programs.contains(&program)));
        eventually_within(PATIENCE, "it acts", || programs.iter().all(|program| has_acted(program)));
        let seconds = began.elapsed().as_secs_f64();
        sleep(SETTLE);
        let cpu = || total(&running, Process::cpu_seconds);
        until_steady(|| format!("{:.1}", cpu()));
        let measured = [seconds, cpu(), total(&running, |process| process.mebibytes("VmHWM"))];
        figures.extend(named(running[0].0, measured));
        sums = std::array::from_fn(|column| sums[column] + measured[column]);
    }
    w.force_away(SNAPSHOT, name);
    figures.extend(named("all four", sums));
    figures
}

fn named(subject: &str, values: [f64; 3]) -> impl Iterator<Item = (String, f64)> {
    let names = ["seconds to first action", "CPU seconds", "peak resident MiB"];
    names.map(|name| format!("{subject}: {name}")).into_iter().zip(values)
}
