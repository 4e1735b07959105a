//! A cold start in a full cluster.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;
use testkit::{CONTENT, GI, PVC, SNAPSHOT, VA, World, eventually_within};

use super::{Figures, Set, in_parallel, total};
use crate::form::Form;

const SETTLE: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_mins(30);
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
    eventually_within(PATIENCE, "the claims are bound", || {
        sleep(SETTLE);
        w.list(PVC).iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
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
    let (mut figures, mut sums) = (Figures::new(), [0.0; 2]);
    for programs in turns {
        sleep(SETTLE / 2);
        let (began, running) = (Instant::now(), set.start(w, true, |program| programs.contains(&program)));
        eventually_within(PATIENCE, "it acts", || programs.iter().all(|program| has_acted(program)));
        let seconds = began.elapsed().as_secs_f64();
        sleep(SETTLE);
        let peak = total(&running, |process| process.mebibytes("VmHWM"));
        figures.extend(named(running[0].0, [seconds, peak]));
        sums = [sums[0] + seconds, sums[1] + peak];
    }
    w.force_away(SNAPSHOT, name);
    figures.extend(named("all four", sums));
    figures
}

fn named(subject: &str, [seconds, peak]: [f64; 2]) -> [(String, f64); 2] {
    [(format!("{subject}: seconds to first action"), seconds), (format!("{subject}: peak resident MiB"), peak)]
}
