//! What must work on the node.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Client, PV, PVC, VA, eventually, eventually_within, wait_for};

use super::node::{self, Node, VOLUMES};
use crate::demo::DRIVER;
use crate::{images, step};

const SIDECARS: [&str; 4] = ["csi-provisioner", "csi-attacher", "csi-node-driver-registrar", "livenessprobe"];
const PATIENCE: Duration = Duration::from_mins(3);

pub fn run(node: &Node) -> Result<()> {
    let api = &node.plane.admin;
    step("deploy/ is applied, and the driver is registered", || deploy(node))?;
    step("The sidecars run as non-root on a read-only root", unprivileged)?;
    step("A Pod writes, and a second Pod reads it back read-only", || write_and_read(api))?;
    step("A subPath is mounted", || run_pod(api, "sub", "data", "grep inner /data/file", json!({"subPath": "sub"})))?;
    step("A clone holds the same data", || clone(api))?;
    step("A raw block volume keeps what was written", || raw_block(api))?;
    step("ReadWriteOncePod keeps a second Pod out until the first is gone", || one_pod_only(api))?;
    step("The driver is registered again after a kubelet restart", || restart_kubelet(node))?;
    step("A static PersistentVolume is mounted", || static_volume(api))?;
    step("Nothing is left in the backend after deletion, and no container has restarted", || clean_up(api))
}

fn deploy(node: &Node) -> Result<()> {
    crate::run(node.kubectl("apply --kustomize deploy")?.stdout(std::process::Stdio::null()))?;
    wait_until_registered(&node.plane.admin);
    eventually("the driver's Pod is ready", || {
        containers(&node.plane.admin).iter().filter(|status| status["ready"] == true).count() == 5
    });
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
fn unprivileged() -> Result<()> {
    for name in SIDECARS {
        let is_it = |process: &Path| {
            fs::read(process.join("cmdline")).is_ok_and(|line| line.starts_with(format!("/{name}\0").as_bytes()))
        };
        let mut processes = fs::read_dir("/proc")?.flatten().map(|entry| entry.path());
        let process = processes.find(|process| is_it(process)).with_context(|| format!("{name} is not running"))?;
        let (status, mounts) =
            (fs::read_to_string(process.join("status"))?, fs::read_to_string(process.join("mounts"))?);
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
    for name in ["data", "block", "solo", "static"] {
        api.delete(PVC, name);
    }
    eventually_within(PATIENCE, "all volumes and attachments are gone", || {
        api.list(PV).is_empty() && api.list(VA).is_empty()
    });
    ensure!(fs::read_dir(VOLUMES)?.next().is_none(), "the driver still holds a volume");
    ensure!(containers(api).iter().all(|status| status["restartCount"] == 0), "a container has restarted");
    Ok(())
}

fn claim(api: &Client, name: &str, extra: Value) {
    let spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "16Mi"}}});
    api.create(PVC, name, json!({"spec": testkit::over(spec, extra)}));
}

/// `usage` is added to the container's mount, unless it names a device.
fn create_pod(api: &Client, name: &str, claim: &str, script: &str, usage: Value) {
    let mut container = json!({"name": "main", "image": images::reference("busybox"), "args": ["sh", "-c", script]});
    let read_only = usage["readOnly"] == true;
    if usage["devicePath"].is_null() {
        container["volumeMounts"] = json!([testkit::over(json!({"name": "data", "mountPath": "/data"}), usage)]);
    } else {
        container["volumeDevices"] = json!([testkit::over(json!({"name": "data"}), usage)]);
    }
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim, "readOnly": read_only}});
    let spec = json!({"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container], "volumes": [volume]});
    api.create("Pod", name, json!({"spec": spec}));
}

fn finish_pod(api: &Client, name: &str) -> Result<()> {
    let phase = || api.get("Pod", name)["status"]["phase"].take();
    eventually_within(PATIENCE, &format!("Pod {name} has run"), || phase() != "Pending");
    let end = wait_for("the Pod ends", || Some(phase()).filter(|phase| phase != "Running"));
    ensure!(end == "Succeeded", "Pod {name} ended as {end}");
    api.remove("Pod", name);
    Ok(())
}

fn run_pod(api: &Client, name: &str, claim: &str, script: &str, usage: Value) -> Result<()> {
    create_pod(api, name, claim, script, usage);
    finish_pod(api, name)
}
