//! Every program that serves metrics, and work that moves each kind of series.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use csi::{Capability, Code};
use serde_json::json;
use testkit::{ControlPlane, PV, PVC, Process, Proxy, QUICK_RETRIES, SNAPSHOT, VA, World};
use testkit::{eventually, free_port, http_get};

pub struct Target {
    pub program: &'static str,
    pub port: u16,
}

pub struct Scene {
    pub targets: Vec<Target>,
    processes: Vec<Process>,
    proxy: Proxy,
    world: World,
}

impl Scene {
    pub fn start(programs: &Path) -> Result<Self> {
        let world = World::new(programs.join("csi-provisioner"));
        let more = [Capability::GetCapacity, Capability::GetVolume, Capability::VolumeCondition];
        world.driver.backend().capabilities.extend(more);
        world.class(json!({}));
        world.snapshot_classes(json!({}));
        let capacity = format!("--enable-capacity --capacity-ownerref-level=-1 NAMESPACE={}", world.namespace);
        let mut scene = Self { targets: Vec::new(), processes: Vec::new(), proxy: world.proxy(), world };
        for (program, flags) in [
            ("csi-provisioner", capacity.as_str()),
            ("csi-attacher", ""),
            ("csi-resizer", ""),
            ("csi-snapshotter", ""),
            ("snapshot-controller", ""),
            ("csi-external-health-monitor-controller", ""),
            // It competes for the Leases of those above.
            ("outrigger", "--controllers=attacher,resizer"),
        ] {
            let flags = format!("{flags} {QUICK_RETRIES} --leader-election {}", scene.endpoint_for(program));
            scene.processes.push(scene.world.launch(&programs.join(program), Some(&scene.proxy), &flags));
        }
        let mut probe = Command::new(programs.join("livenessprobe"));
        probe.arg(scene.endpoint_for("livenessprobe")).arg("--csi-address").arg(&scene.world.driver.socket);
        scene.processes.push(ControlPlane::shared().sandbox.spawn(&mut probe)?);
        for Target { program, port } in &scene.targets {
            eventually(&format!("{program} serves"), || http_get(*port, "/healthz").is_some());
        }
        Ok(scene)
    }

    fn endpoint_for(&mut self, program: &'static str) -> String {
        let port = free_port();
        self.targets.push(Target { program, port });
        format!("--http-endpoint=127.0.0.1:{port}")
    }

    pub fn play(&self, name: &str) {
        let w = &self.world;
        w.driver.faults.fail_times("before CreateVolume", Code::Internal, 1);
        w.driver.faults.fail_times("before DeleteVolume", Code::Internal, 1);
        self.proxy.faults.fail_times("before POST persistentvolumes", 500, 1);
        let volume = w.claim(name, json!({}));
        w.bound(name);
        let attachment = w.attach(&volume, &w.node(name));
        w.wait(VA, &attachment, "/status/attached", true);
        w.resize(name, "2Gi");
        w.wait(PVC, name, "/status/capacity/storage", "2Gi");
        w.snapshot(name, name, json!({}));
        w.wait(SNAPSHOT, name, "/status/readyToUse", true);
        w.remove(SNAPSHOT, name);
        w.remove(VA, &attachment);
        w.delete(PVC, name);
        w.wait_gone(PV, &volume);
    }
}
