//! A volume's life, on a real control plane.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{CONTENT, Client, ControlPlane, GROUP, GROUPS, Network, PV, PVC, Process, SNAPSHOT, VA, eventually};

use crate::form::{CONTROLLERS, Form};
use crate::{build, step};

pub const DRIVER: &str = "local.csi.outrigger";
const NODE: &str = "local";

pub fn run(keep: bool) -> Result<()> {
    let programs = build::programs(|command| command)?;
    let plane =
        step("Started etcd, the API server and the controller manager", || ControlPlane::start(Network::Loopback))?;
    prepare(&plane);
    let _driver = start_driver(&plane, &programs)?;
    let _running = step("Started the local driver and six controllers", || start(&plane, &programs, Form::Separate))?;
    live(&plane)?;
    if keep {
        println!("\nexport KUBECONFIG={}", plane.admin_kubeconfig.display());
        println!("Claims of the StorageClass \"local\" get a directory in {}.", volumes(&plane).display());
        crate::wait_for_interrupt();
    }
    Ok(())
}

fn volumes(plane: &ControlPlane) -> PathBuf {
    plane.sandbox.dir().join("volumes")
}

pub fn socket(plane: &ControlPlane) -> PathBuf {
    plane.sandbox.dir().join("csi.sock")
}

pub fn prepare(plane: &ControlPlane) {
    // There is no kubelet here, so these stand in for what it would register.
    let (api, key) = (&plane.admin, format!("{DRIVER}/node"));
    api.create("Node", NODE, json!({"metadata": {"labels": {&key: NODE}}}));
    api.create(
        "CSINode",
        NODE,
        json!({"spec": {"drivers": [{"name": DRIVER, "nodeID": NODE, "topologyKeys": [key]}]}}),
    );
    api.create("StorageClass", "local", json!({"provisioner": DRIVER, "allowVolumeExpansion": true}));
    plane.define_snapshot_kinds();
    for kind in ["VolumeSnapshotClass", "VolumeGroupSnapshotClass"] {
        api.create(kind, "local", json!({"driver": DRIVER, "deletionPolicy": "Delete"}));
    }
}

pub fn start_driver(plane: &ControlPlane, programs: &Path) -> Result<Process> {
    let mut driver = Command::new(programs.join("local-driver"));
    plane.sandbox.spawn(driver.arg("--endpoint").arg(socket(plane)).arg("--root").arg(volumes(plane)))
}

pub fn start(plane: &ControlPlane, programs: &Path, form: Form) -> Result<Vec<Process>> {
    let own_flags = |program: &str| if program.contains("snapshot") { GROUPS.into() } else { String::new() };
    let start = |(name, flags): (&str, String)| {
        let mut command = Command::new(programs.join(name));
        command.args((name == "outrigger").then_some("run")).args(flags.split_whitespace());
        if name != "snapshot-controller" {
            command.arg("--csi-address").arg(socket(plane));
        }
        command.args(["--leader-election", "--leader-election-namespace=default", "--http-endpoint=127.0.0.1:0"]);
        let process = plane.sandbox.spawn(command.arg("--kubeconfig").arg(plane.kubeconfig_for(name)))?;
        process.wait_for_output("Serving HTTP");
        eventually("it serves", || process.output().matches("Serving ").count() > 1);
        Ok(process)
    };
    form.commands(&CONTROLLERS, own_flags).into_iter().map(start).collect()
}

pub fn live(plane: &ControlPlane) -> Result<()> {
    let api = &plane.admin;
    let (volume, directory) = step("A claim became a bound volume", || provision(plane, "data", Value::Null))?;
    fs::write(directory.join("greeting"), "hello")?;
    let copy = |claim, source| {
        let (_, directory) = provision(plane, claim, source)?;
        ensure!(fs::read(directory.join("greeting"))? == b"hello", "the copy differs");
        Ok(())
    };
    step("A second claim cloned it, with its file", || copy("clone", json!({"kind": PVC, "name": "data"})))?;
    step("The volume was attached to a node", || Ok(attach(api, &volume)))?;
    step("A snapshot of it became ready", || Ok(snapshot(api, "backup", "data")))?;
    fs::write(directory.join("greeting"), "changed since")?;
    step("A third claim restored the snapshot, with the file as it was", || copy("restored", from_snapshot("backup")))?;
    step("The volume grew while attached", || Ok(grow(api, "data", "2Gi")))?;
    let members =
        step("A group snapshot took two claims at once", || group_snapshot(api, "pair", ["clone", "restored"]))?;
    step("A fourth claim restored one of its members", || copy("member", from_snapshot(&members[0])))?;
    step("Deleting it all left nothing in the backend", || clean_up(plane))
}

/// Returns the name of the claim's volume, and its directory.
fn provision(plane: &ControlPlane, claim: &str, source: Value) -> Result<(String, PathBuf)> {
    let api = &plane.admin;
    let mut spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    spec["dataSource"] = source;
    api.create(PVC, claim, json!({"spec": spec}));
    let name: String =
        serde_json::from_value(api.wait(PVC, claim, "/status/phase", "Bound")["spec"]["volumeName"].take())?;
    let handle: String = serde_json::from_value(api.get(PV, &name)["spec"]["csi"]["volumeHandle"].take())?;
    Ok((name, volumes(plane).join(handle).join("data")))
}

fn attach(api: &Client, volume: &str) -> Value {
    api.create(
        VA,
        "data",
        json!({"spec": {"attacher": DRIVER, "nodeName": NODE, "source": {"persistentVolumeName": volume}}}),
    );
    api.wait(VA, "data", "/status/attached", true)
}

pub fn grow(api: &Client, claim: &str, size: &str) -> Value {
    api.patch(PVC, claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
    api.wait(PVC, claim, "/status/capacity/storage", size)
}

pub fn snapshot(api: &Client, name: &str, claim: &str) -> Value {
    api.create(
        SNAPSHOT,
        name,
        json!({"spec": {"volumeSnapshotClassName": "local", "source": {"persistentVolumeClaimName": claim}}}),
    );
    api.wait(SNAPSHOT, name, "/status/readyToUse", true)
}

pub fn from_snapshot(name: &str) -> Value {
    json!({"apiGroup": "snapshot.storage.k8s.io", "kind": SNAPSHOT, "name": name})
}

/// Returns the name of each claim's member.
pub fn group_snapshot(api: &Client, name: &str, claims: [&str; 2]) -> Result<Vec<String>> {
    let labels = json!({"group": name});
    for claim in claims {
        api.patch(PVC, claim, json!({"metadata": {"labels": labels}}));
    }
    api.create(
        GROUP,
        name,
        json!({"spec": {"volumeGroupSnapshotClassName": "local", "source": {"selector": {"matchLabels": labels}}}}),
    );
    api.wait(GROUP, name, "/status/readyToUse", true);
    let mut members = api.list(SNAPSHOT);
    members.retain(|snapshot| snapshot["status"]["volumeGroupSnapshotName"] == name);
    let member = |claim| {
        let found = members.iter().find(|member| member["spec"]["source"]["persistentVolumeClaimName"] == claim);
        found.and_then(|member| member["metadata"]["name"].as_str()).map(String::from).context("a member is missing")
    };
    claims.into_iter().map(member).collect()
}

/// Deletes all snapshots and claims, and waits until the backend's directory is empty.
pub fn delete_everything(api: &Client, backend: &Path) -> Result<()> {
    for kind in [GROUP, SNAPSHOT, PVC] {
        api.delete(kind, "");
    }
    let is_clear = || [PV, VA, CONTENT].iter().all(|kind| api.list(kind).is_empty());
    testkit::eventually_within(std::time::Duration::from_mins(3), "all volumes and snapshots are gone", is_clear);
    ensure!(backend.read_dir()?.next().is_none(), "the driver still holds something");
    Ok(())
}

fn clean_up(plane: &ControlPlane) -> Result<()> {
    plane.admin.remove(VA, "data");
    delete_everything(&plane.admin, &volumes(plane))
}
