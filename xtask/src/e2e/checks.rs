//! What must work on the node.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{Client, PV, PVC, eventually, eventually_within};

use super::node::{self, Node, VOLUMES};
use super::pods::{PATIENCE, claim, create_pod, finish_pod, run_pod};
use crate::build::PROGRAMS;
use crate::demo::{self, DRIVER};
use crate::step;

pub fn run(node: &Node) -> Result<()> {
    for (manifests, containers) in [("deploy", 8), ("deploy/all-in-one", 3)] {
        step(&format!("{manifests} is applied, and the driver is registered"), || deploy(node, manifests, containers))?;
        exercise(node)?;
    }
    Ok(())
}

fn exercise(node: &Node) -> Result<()> {
    let api = &node.plane.admin;
    step("The sidecars run as non-root on a read-only root", || unprivileged(api))?;
    step("A Pod writes, and a second Pod reads it back read-only", || write_and_read(api))?;
    step("A subPath is mounted", || run_pod(api, "sub", "data", "grep inner /data/file", json!({"subPath": "sub"})))?;
    step("A clone holds the same data", || clone(api))?;
    step("A snapshot restores the same bytes after the original has changed", || snapshot(api))?;
    step("A raw block volume keeps what was written", || raw_block(api))?;
    step("A group snapshot of two claims restores both", || group_snapshot(api))?;
    step("A volume grows while a Pod uses it", || grow_in_use(api))?;
    step("ReadWriteOncePod keeps a second Pod out until the first is gone", || one_pod_only(api))?;
    step("The driver is registered again after a kubelet restart", || restart_kubelet(node))?;
    step("A static PersistentVolume is mounted", || static_volume(api))?;
    step("Nothing is left in the backend after deletion, and no container has restarted", || clean_up(api))
}

fn deploy(node: &Node, manifests: &str, count: usize) -> Result<()> {
    let kubectl = |arguments: &str| crate::run(node.kubectl(arguments)?.stdout(std::process::Stdio::null()));
    kubectl(&format!("apply --kustomize {manifests}"))?;
    kubectl("wait --for=condition=Established customresourcedefinitions --all")?;
    kubectl("apply --filename deploy/snapshot-classes.yaml")?;
    eventually_within(PATIENCE, "the driver's Pod is ready", || {
        let all = containers(&node.plane.admin);
        all.len() == count && all.iter().all(|status| status["ready"] == true)
    });
    wait_until_registered(&node.plane.admin);
    Ok(())
}

fn wait_until_registered(api: &Client) {
    eventually_within(PATIENCE, "the driver is registered", || {
        api.get("CSINode", node::NAME)["spec"]["drivers"][0]["name"] == DRIVER
    });
}

fn containers(api: &Client) -> Vec<Value> {
    api.within("outrigger").get("Pod", "local-driver-0")["status"]["containerStatuses"]
        .as_array()
        .cloned()
        .unwrap_or_default()
}

/// Asks the kernel, not the manifest.
fn unprivileged(api: &Client) -> Result<()> {
    let is_sidecar = |process: &PathBuf| {
        let line = fs::read(process.join("cmdline")).unwrap_or_default();
        PROGRAMS.iter().any(|(name, _)| *name != "local-driver" && line.starts_with(format!("/{name}\0").as_bytes()))
    };
    let sidecars: Vec<_> = fs::read_dir("/proc")?.flatten().map(|entry| entry.path()).filter(is_sidecar).collect();
    ensure!(sidecars.len() >= containers(api).len() - 1, "only {} sidecars are running", sidecars.len());
    for process in sidecars {
        let read = |file| fs::read_to_string(process.join(file));
        let (name, status, mounts) = (read("comm")?, read("status")?, read("mounts")?);
        ensure!(
            status.contains("Uid:\t65532\t") && status.contains("CapEff:\t0000000000000000"),
            "{name} has privileges"
        );
        ensure!(mounts.lines().any(|mount| mount.contains(" / overlay ro,")), "{name} can write to its root");
    }
    Ok(())
}

fn write_and_read(api: &Client) -> Result<()> {
    claim(api, "data", json!({}));
    run_pod(
        api,
        "writer",
        "data",
        "echo hello >/data/file && mkdir /data/sub && echo inner >/data/sub/file",
        json!({}),
    )?;
    run_pod(api, "reader", "data", "grep hello /data/file && ! touch /data/other", json!({"readOnly": true}))
}

fn clone(api: &Client) -> Result<()> {
    claim(api, "copy", json!({"dataSource": {"kind": PVC, "name": "data"}}));
    run_pod(api, "copy", "copy", "grep hello /data/file", json!({}))
}

fn raw_block(api: &Client) -> Result<()> {
    claim(api, "block", json!({"volumeMode": "Block"}));
    let device = json!({"devicePath": "/dev/data"});
    run_pod(
        api,
        "block-writer",
        "block",
        "test -b /dev/data && echo raw | dd of=/dev/data conv=fsync",
        device.clone(),
    )?;
    run_pod(api, "block-reader", "block", "test \"$(head -c 3 /dev/data)\" = raw", device)
}

fn snapshot(api: &Client) -> Result<()> {
    run_pod(api, "fill", "data", "cd /data && head -c 100000 /dev/urandom >noise && md5sum noise >sum", json!({}))?;
    demo::snapshot(api, "backup", "data");
    run_pod(api, "spoil", "data", "echo spoilt >/data/noise", json!({}))?;
    claim(api, "restored", json!({"dataSource": demo::from_snapshot("backup")}));
    run_pod(api, "restored", "restored", "cd /data && md5sum -c sum", json!({}))
}

fn group_snapshot(api: &Client) -> Result<()> {
    let members = demo::group_snapshot(api, "pair", ["data", "block"])?;
    claim(api, "data-again", json!({"dataSource": demo::from_snapshot(&members[0])}));
    claim(api, "block-again", json!({"dataSource": demo::from_snapshot(&members[1]), "volumeMode": "Block"}));
    create_pod(api, "data-again", "data-again", "grep spoilt /data/noise", json!({}));
    run_pod(
        api,
        "block-again",
        "block-again",
        "test \"$(head -c 3 /dev/data)\" = raw",
        json!({"devicePath": "/dev/data"}),
    )?;
    finish_pod(api, "data-again")
}

fn grow_in_use(api: &Client) -> Result<()> {
    let script = "until test $(wc -c </dev/data) = 33554432; do sleep 1; done";
    create_pod(api, "growing", "block", script, json!({"devicePath": "/dev/data"}));
    api.wait("Pod", "growing", "/status/phase", "Running");
    demo::grow(api, "block", "32Mi");
    finish_pod(api, "growing")
}

fn one_pod_only(api: &Client) -> Result<()> {
    claim(api, "solo", json!({"accessModes": ["ReadWriteOncePod"]}));
    create_pod(api, "first", "solo", "sleep 1000", json!({}));
    api.wait("Pod", "first", "/status/phase", "Running");
    create_pod(api, "second", "solo", "true", json!({}));
    let held = api.wait("Pod", "second", "/status/conditions/0/reason", "Unschedulable");
    ensure!(
        held["status"]["conditions"][0]["message"].to_string().contains("ReadWriteOncePod"),
        "held back for another reason"
    );
    api.delete("Pod", "first");
    finish_pod(api, "second")
}

fn restart_kubelet(node: &Node) -> Result<()> {
    node::stop_kubelet();
    let api = &node.plane.admin;
    api.patch("CSINode", node::NAME, json!({"spec": {"drivers": []}}));
    node.start_kubelet()?;
    wait_until_registered(api);
    run_pod(api, "after-restart", "data", "grep hello /data/file", json!({}))
}

/// The clone's storage is set aside, and then brought back by hand.
fn static_volume(api: &Client) -> Result<()> {
    let dynamic: String = serde_json::from_value(api.get(PVC, "copy")["spec"]["volumeName"].take())?;
    let handle = api.patch(PV, &dynamic, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))["spec"]["csi"]["volumeHandle"].take();
    api.remove(PVC, "copy");
    api.remove(PV, &dynamic);
    let spec = json!({
        "capacity": {"storage": "16Mi"}, "accessModes": ["ReadWriteOnce"], "persistentVolumeReclaimPolicy": "Delete",
        "csi": {"driver": DRIVER, "volumeHandle": handle},
    });
    api.create(PV, "static", json!({"spec": spec}));
    claim(api, "static", json!({"storageClassName": "", "volumeName": "static"}));
    run_pod(api, "static", "static", "grep hello /data/file", json!({}))
}

fn clean_up(api: &Client) -> Result<()> {
    eventually("the loop devices are released", || node::loop_devices().is_empty());
    demo::delete_everything(api, Path::new(VOLUMES))?;
    ensure!(containers(api).iter().all(|status| status["restartCount"] == 0), "a container has restarted");
    Ok(())
}
