//! Resident memory, in an empty cluster and in a full one.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use testkit::{ControlPlane, PVC, VA, World, eventually_within};

use super::{Figures, TUNED, in_parallel};

const SETTLE: Duration = Duration::from_secs(10);
const PATIENCE: Duration = Duration::from_mins(15);

pub fn idle(folder: &Path) -> Result<Figures> {
    let (sandbox, controllers) = (&ControlPlane::shared().sandbox, ["csi-provisioner", "csi-attacher"]);
    let worlds = controllers.map(|name| World::new(folder.join(name)));
    let mut running: Vec<_> = controllers.into_iter().zip(worlds.iter().map(|w| w.start(""))).collect();
    let registration = ["--kubelet-registration-path=/x", "--plugin-registration-path=."];
    for (name, flags) in
        [("csi-node-driver-registrar", &registration[..]), ("livenessprobe", &["--http-endpoint=127.0.0.1:0"])]
    {
        let mut command = Command::new(folder.join(name));
        command.arg("--csi-address").arg(&worlds[0].driver.socket).args(flags).current_dir(sandbox.dir());
        running.push((name, sandbox.spawn(&mut command)?));
    }
    sleep(SETTLE);
    let fields = [("resident", "VmRSS"), ("private", "RssAnon")];
    let figures = |(name, process): &(&str, testkit::Process)| {
        fields.map(|(label, field)| (format!("{name}: {label} MiB"), process.mebibytes(field)))
    };
    Ok(running.iter().flat_map(figures).collect())
}

/// Fills the cluster with bound, attached volumes, half of them another driver's, and a node for every ten.
/// Returns the world whose driver owns the rest.
pub fn crowd(folder: &Path, count: usize) -> World {
    let w = World::new(folder.join("csi-provisioner"));
    w.driver.backend().has_topology = true;
    w.class(json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": w.zone_key(), "values": ["n0"]}]}]}));
    let nodes = in_parallel(count.div_ceil(10), |n| w.node(&format!("n{n}")));
    in_parallel(count, |n| {
        let (name, driver) =
            (format!("old-{n}"), if n % 2 == 0 { w.driver_name() } else { "other.example.com".into() });
        let held = format!("external-attacher/{}", driver.replace('.', "-"));
        let uid = w
            .claim(&name, json!({"spec": {"volumeName": w.unique(&name), "storageClassName": "by-hand"}}))
            .split_off(4);
        let metadata = json!({"finalizers": ["external-provisioner.volume.kubernetes.io/finalizer", held]});
        let claim = json!({"namespace": w.namespace, "name": name, "uid": uid});
        let spec = json!({"persistentVolumeReclaimPolicy": "Delete", "claimRef": claim, "csi": {"driver": driver}});
        let volume = w.volume(&name, json!({"metadata": metadata, "spec": spec}));
        let spec =
            json!({"attacher": driver, "nodeName": nodes[n % nodes.len()], "source": {"persistentVolumeName": volume}});
        w.create(VA, &volume, json!({"metadata": {"finalizers": [held]}, "spec": spec}));
        w.patch(VA, &format!("{volume}/status"), json!({"status": {"attached": true}}));
    });
    eventually_within(PATIENCE, "the claims are bound", || {
        sleep(SETTLE);
        w.list(PVC).iter().all(|claim| claim["status"]["phase"] == "Bound")
    });
    w
}

/// Starts each controller with one request waiting.
pub fn cold_start(folder: &Path, crowd: &World) -> Figures {
    let mut figures = Figures::new();
    for name in ["csi-provisioner", "csi-attacher"] {
        let w = World::new(folder.join(name));
        (w.driver.backend().name, w.driver.backend().has_topology) = (crowd.driver_name(), true);
        if name == "csi-provisioner" {
            crowd.claim(&w.namespace, json!({}));
        } else {
            crowd.attach(&crowd.volume(&w.namespace, json!({})), &crowd.unique("n0"));
        }
        let (began, process) = (Instant::now(), w.start(TUNED));
        eventually_within(PATIENCE, "it acts", || {
            !w.driver.volume_ids().is_empty() || !w.driver.backend().published.is_empty()
        });
        figures.push((format!("{name}: seconds to first action"), began.elapsed().as_secs_f64()));
        sleep(SETTLE);
        figures.push((format!("{name}: peak resident MiB"), process.mebibytes("VmHWM")));
    }
    figures
}
