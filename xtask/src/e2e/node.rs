//! A kubelet, containerd and the scheduler, in namespaces that keep them away from the host.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::json;
use testkit::{ControlPlane, Network, Process, binaries, eventually, eventually_within};

use crate::build::PROGRAMS;
use crate::{images, run};

pub const NAME: &str = "node";
/// The local driver's directory, as `deploy/` mounts it.
pub const VOLUMES: &str = "/var/lib/local-driver";
/// The first service address. With the API server on it, Pods reach it without kube-proxy.
const API: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 1);
const CNI_PLUGINS: &str = "/usr/lib/cni";
const RUNC_STATE: &str = "/run/containerd/runc/k8s.io";

pub fn check_tools() -> Result<()> {
    const ADVICE: &str = "install containerd, runc, containernetworking-plugins, busybox-static and iproute2";
    for tool in ["unshare", "ip", "losetup", "containerd", "ctr", "runc", "busybox", &format!("{CNI_PLUGINS}/bridge")] {
        which::which(tool).with_context(|| format!("{tool} is missing; {ADVICE}"))?;
    }
    let programs = binaries::CONTROL_PLANE.into_iter().chain(["kubelet", "kube-scheduler", "kubectl"]);
    programs.map(binaries::find).try_for_each(|found| found.map(drop))
}

/// Shared with the thread that cleans up after Ctrl-C, which must stop it from restarting containers.
static KUBELET: Mutex<Option<Process>> = Mutex::new(None);

pub fn stop_kubelet() {
    KUBELET.lock().unwrap_or_else(PoisonError::into_inner).take();
}

/// Undoes what the namespaces do not cover: the containers' control groups, and loop devices.
pub fn restore_host() {
    stop_kubelet();
    for container in names(RUNC_STATE) {
        let _ = run(Command::new("runc").args(["--root", RUNC_STATE, "delete", "--force", &container]));
    }
    for device in loop_devices() {
        let _ = run(Command::new("losetup").arg("--detach").arg(device));
    }
}

fn names(dir: &str) -> impl Iterator<Item = String> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned())
}

/// The loop devices on our driver's volumes, and those that our kubelet puts on top to hold them open.
pub fn loop_devices() -> Vec<PathBuf> {
    let is_ours = |device: &String| {
        let backing = fs::read_to_string(format!("/sys/block/{device}/loop/backing_file")).unwrap_or_default();
        // Our kubelet's folder is private, so a file that exists in it is not the host's.
        let file = Path::new(backing.trim_end());
        (file.starts_with("/var/lib/kubelet") && file.exists())
            || names(VOLUMES).any(|volume| backing.contains(&volume))
    };
    names("/sys/block").filter(is_ours).map(|device| Path::new("/dev").join(device)).collect()
}

pub fn isolate() -> Result<()> {
    // The kubelet would set these three for the whole machine, so it is shown files that have its values already.
    let script = format!(
        "for dir in /run /var/lib /var/log; do mount -n -t tmpfs tmpfs $dir; done
         for dir in /proc/sys/vm /proc/sys/kernel; do mount -o bind,ro $dir $dir; done
         for setting in vm/overcommit_memory=1 kernel/panic=10 kernel/panic_on_oops=1; do
             file=$(mktemp -p /run); echo ${{setting#*=}} >$file; mount --bind $file /proc/sys/${{setting%=*}}
         done
         mount --make-rshared /
         ip link set lo up
         ip link add api type bridge
         ip address add {API}/24 dev api
         ip link set api up"
    );
    run(Command::new("sh").args(["-ec", &script]))?;
    Ok(rustix::system::sethostname(NAME.as_bytes())?)
}

pub struct Node {
    _daemons: [Process; 2],
    pub plane: ControlPlane,
}

impl Node {
    pub fn start() -> Result<Self> {
        let plane = ControlPlane::start(Network::Private(API))?;
        write_configuration(plane.sandbox.dir())?;
        let containerd = spawn(&plane, "containerd".into(), "--config=containerd.toml")?;
        let scheduler = spawn(
            &plane,
            binaries::find("kube-scheduler")?,
            "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0",
        )?;
        eventually("containerd listens", || Path::new("/run/containerd/containerd.sock").exists());
        let busybox = plane.sandbox.dir().join("busybox.tar");
        fs::write(
            &busybox,
            images::archive("busybox", &fs::read(which::which("busybox")?)?, &["sleep", "2147483647"])?,
        )?;
        for archive in PROGRAMS.iter().map(|(name, _)| images::archive_of(name)).chain([busybox]) {
            run(Command::new("ctr")
                .args(["--namespace=k8s.io", "images", "import"])
                .arg(archive)
                .stdout(Stdio::null()))?;
        }
        let node = Self { _daemons: [containerd, scheduler], plane };
        node.start_kubelet()?;
        eventually_within(Duration::from_mins(2), "the node is ready", || {
            let conditions = node.plane.admin.get("Node", NAME)["status"]["conditions"].take();
            conditions
                .as_array()
                .into_iter()
                .flatten()
                .any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
        });
        Ok(node)
    }

    pub fn start_kubelet(&self) -> Result<()> {
        let flags = format!("--config=kubelet.json --kubeconfig=admin.kubeconfig --node-ip={API}");
        let kubelet = spawn(&self.plane, binaries::find("kubelet")?, &flags)?;
        *KUBELET.lock().unwrap_or_else(PoisonError::into_inner) = Some(kubelet);
        Ok(())
    }

    pub fn kubectl(&self, arguments: &str) -> Result<Command> {
        let mut command = Command::new(binaries::find("kubectl")?);
        command
            .arg("--kubeconfig")
            .arg(&self.plane.admin_kubeconfig)
            .arg("--cache-dir=/run/kubectl")
            .args(arguments.split(' '));
        Ok(command)
    }

    /// Shows what is needed to understand a failure.
    pub fn describe(&self) {
        let _ = self
            .kubectl("get pods,pvc,pv,volumeattachments,events --all-namespaces")
            .and_then(|mut command| run(&mut command));
        let _ = run(Command::new("sh").args(["-c", "tail -n 20 /var/log/pods/*/*/*.log /run/*/kubelet-*.log"]));
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.describe();
        }
    }
}

fn spawn(plane: &ControlPlane, program: PathBuf, flags: &str) -> Result<Process> {
    plane.sandbox.spawn(Command::new(program).args(flags.split(' ')).current_dir(plane.sandbox.dir()))
}

fn write_configuration(dir: &Path) -> Result<()> {
    let containerd = format!(
        r#"version = 2
           disabled_plugins = ["io.containerd.internal.v1.opt"]
           [plugins."io.containerd.grpc.v1.cri"]
           sandbox_image = "{}"
           restrict_oom_score_adj = true
           disable_apparmor = true
           disable_cgroup = true
           cni = {{ bin_dir = "{CNI_PLUGINS}", conf_dir = "/run/cni" }}"#,
        images::reference("busybox")
    );
    let ipam = json!({"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": format!("{API}/32")}]});
    let network = json!({"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true, "ipam": ipam}]});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
        "address": API.to_string(), "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupsPerQOS": false, "enforceNodeAllocatable": [], "cgroupDriver": "cgroupfs", "failSwapOn": false,
        "resolvConf": "", "makeIPTablesUtilChains": false, "imageGCHighThresholdPercent": 100,
        "volumePluginDir": "/run/flex", "syncFrequency": "5s",
    });
    fs::create_dir("/run/cni")?;
    fs::write("/run/cni/pods.conflist", network.to_string())?;
    fs::write(dir.join("containerd.toml"), containerd)?;
    Ok(fs::write(dir.join("kubelet.json"), kubelet.to_string())?)
}
