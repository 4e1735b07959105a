//! Claims, and Pods that run a script on one.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testkit::{Client, PVC, eventually_within, wait_for};

use crate::images;

pub const PATIENCE: Duration = Duration::from_mins(3);

pub fn claim(api: &Client, name: &str, extra: Value) {
    let spec = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "16Mi"}}});
    api.create(PVC, name, json!({"spec": testkit::over(spec, extra)}));
}

/// `usage` is added to the container's mount, unless it names a device.
pub fn create_pod(api: &Client, name: &str, claim: &str, script: &str, usage: Value) {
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

pub fn finish_pod(api: &Client, name: &str) -> Result<()> {
    let phase = || api.get("Pod", name)["status"]["phase"].take();
    eventually_within(PATIENCE, &format!("Pod {name} has run"), || phase() != "Pending");
    let end = wait_for("the Pod ends", || Some(phase()).filter(|phase| phase != "Running"));
    ensure!(end == "Succeeded", "Pod {name} ended as {end}");
    api.remove("Pod", name);
    Ok(())
}

pub fn run_pod(api: &Client, name: &str, claim: &str, script: &str, usage: Value) -> Result<()> {
    create_pod(api, name, claim, script, usage);
    finish_pod(api, name)
}
