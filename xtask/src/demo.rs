//! A volume's life, on a real control plane.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;
use testkit::{Client, ControlPlane, Network, PV, PVC, Process, VA};

use crate::{build, step};

pub const DRIVER: &str = "local.csi.outrigger";
const NODE: &str = "local";

pub fn run(keep: bool) -> Result<()> {
    let programs = build::programs(|command| command)?;
    let plane =
        step("Started etcd, the API server and the controller manager", || ControlPlane::start(Network::Loopback))?;
    let volumes = plane.sandbox.dir().join("volumes");
    let _running =
        step("Started the local driver, csi-provisioner and csi-attacher", || start(&plane, &programs, &volumes))?;
    live(&plane.admin, &volumes)?;
    if keep {
        println!("\nexport KUBECONFIG={}", plane.admin_kubeconfig.display());
        println!("Claims of the StorageClass \"local\" get a directory in {}.", volumes.display());
        crate::wait_for_interrupt();
    }
    Ok(())
}

pub fn start(plane: &ControlPlane, programs: &Path, volumes: &Path) -> Result<Vec<Process>> {
    // There is no kubelet here, so these stand in for what it would register.
    let key = format!("{DRIVER}/node");
    plane.admin.create("Node", NODE, json!({"metadata": {"labels": {&key: NODE}}}));
    plane.admin.create(
        "CSINode",
        NODE,
        json!({"spec": {"drivers": [{"name": DRIVER, "nodeID": NODE, "topologyKeys": [key]}]}}),
    );
    plane.admin.create("StorageClass", "local", json!({"provisioner": DRIVER}));

    let socket = plane.sandbox.dir().join("csi.sock");
    let mut driver = Command::new(programs.join("local-driver"));
    let mut running = vec![plane.sandbox.spawn(driver.arg("--endpoint").arg(&socket).arg("--root").arg(volumes))?];
    for (name, ready) in [("csi-provisioner", "Serving claims"), ("csi-attacher", "Serving attachments")] {
        let mut command = Command::new(programs.join(name));
        command.arg("--csi-address").arg(&socket).arg("--kubeconfig").arg(plane.kubeconfig_for(name));
        let sidecar = plane.sandbox.spawn(command.args([
            "--leader-election",
            "--leader-election-namespace=default",
            "--http-endpoint=127.0.0.1:0",
        ]))?;
        sidecar.wait_for_output(ready);
        running.push(sidecar);
    }
    Ok(running)
}

pub fn live(api: &Client, volumes: &Path) -> Result<()> {
    let (volume, directory) = step("A claim became a bound volume", || provision(api, volumes, "data", None))?;
    std::fs::write(directory.join("greeting"), "hello")?;
    let (clone, _) = step("A second claim cloned it, with its file", || {
        let (clone, directory) = provision(api, volumes, "copy", Some("data"))?;
        ensure!(std::fs::read(directory.join("greeting"))? == b"hello", "the clone differs");
        Ok((clone, directory))
    })?;
    step("The volume was attached to a node", || {
        api.create(
            VA,
            "data",
            json!({"spec": {"attacher": DRIVER, "nodeName": NODE, "source": {"persistentVolumeName": volume}}}),
        );
        Ok(api.wait(VA, "data", "/status/attached", true))
    })?;
    step("It was detached", || {
        api.remove(VA, "data");
        Ok(())
    })?;
    step("Deleting the claims removed both volumes and their directories", || {
        for (claim, volume) in [("data", &volume), ("copy", &clone)] {
            api.delete(PVC, claim);
            api.wait_gone(PV, volume);
        }
        ensure!(volumes.read_dir()?.next().is_none(), "a directory is left");
        Ok(())
    })
}

/// Returns the name of the claim's volume, and its directory.
fn provision(api: &Client, volumes: &Path, claim: &str, source: Option<&str>) -> Result<(String, std::path::PathBuf)> {
    let spec = json!({
        "storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}},
        "dataSource": source.map(|name| json!({"kind": PVC, "name": name})),
    });
    api.create(PVC, claim, json!({"spec": spec}));
    let name: String =
        serde_json::from_value(api.wait(PVC, claim, "/status/phase", "Bound")["spec"]["volumeName"].take())?;
    let handle: String = serde_json::from_value(api.get(PV, &name)["spec"]["csi"]["volumeHandle"].take())?;
    Ok((name, volumes.join(handle).join("data")))
}
