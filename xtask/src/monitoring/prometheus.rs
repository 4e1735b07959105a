//! A Prometheus on loopback that is told of the programs what Kubernetes would tell it of containers.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testkit::{Process, Sandbox, eventually, free_port, http_get};

use super::{Target, items};
use crate::images;

pub const NAMESPACE: &str = "storage";
pub const WORKLOAD: &str = "driver-controller";

pub struct Prometheus {
    port: u16,
    _process: Process,
}

impl Prometheus {
    /// Returns once it has scraped every target.
    pub fn start(sandbox: &Sandbox, targets: &[Target], monitor: &Value) -> Result<Self> {
        let (port, file) = (free_port(), sandbox.dir().join("prometheus.yaml"));
        fs::write(&file, configuration(targets, monitor)?.to_string())?;
        let mut command = Command::new("prometheus");
        command.arg(format!("--web.listen-address=127.0.0.1:{port}")).arg("--config.file").arg(file);
        command.arg("--storage.tsdb.path").arg(sandbox.dir().join("data"));
        let prometheus = Self { port, _process: sandbox.spawn(&mut command)? };
        let all_up = || prometheus.values("up == 1").len() >= targets.len();
        eventually("every program has been scraped", all_up);
        let kept = http_get(port, "/api/v1/targets?state=active").context("Prometheus has gone")?.1.parse::<Value>()?;
        ensure!(items(&kept["data"]["activeTargets"]).count() == targets.len(), "the driver is scraped too");
        Ok(prometheus)
    }

    pub fn values(&self, query: &str) -> Vec<f64> {
        let query: String = form_urlencoded::byte_serialize(query.as_bytes()).collect();
        let text = http_get(self.port, &format!("/api/v1/query?query={query}")).unwrap_or_default().1;
        let reply: Value = serde_json::from_str(&text).unwrap_or_default();
        items(&reply["data"]["result"]).filter_map(|sample| sample["value"][1].as_str()?.parse().ok()).collect()
    }
}

fn configuration(targets: &[Target], monitor: &Value) -> Result<Value> {
    // A container that the PodMonitor must pass over.
    let driver = targets.first().map(|target| Target { program: "local-driver", port: target.port });
    let rules = monitor["spec"]["podMetricsEndpoints"][0]["relabelings"].to_string();
    let rules = rules.replace("sourceLabels", "source_labels").replace("targetLabel", "target_label");
    Ok(json!({"scrape_configs": [{
        "job_name": "pods",
        "scrape_interval": "1s",
        "static_configs": targets.iter().chain(&driver).map(discovered).collect::<Value>(),
        "relabel_configs": rules.parse::<Value>()?,
    }]}))
}

fn discovered(target: &Target) -> Value {
    json!({"targets": [format!("127.0.0.1:{}", target.port)], "labels": {
        "namespace": NAMESPACE,
        "container": target.program,
        "__meta_kubernetes_pod_container_image": images::reference(target.program),
        "__meta_kubernetes_pod_container_port_name": "metrics",
        "__meta_kubernetes_pod_controller_kind": "ReplicaSet",
        "__meta_kubernetes_pod_controller_name": format!("{WORKLOAD}-5d9c7b6f4"),
    }})
}
