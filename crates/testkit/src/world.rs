//! One test's share of the cluster.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::client::merge;
use crate::roles::Account;
use crate::{Client, ControlPlane, Process, Proxy, ScriptedDriver};

pub const GI: i64 = 1 << 30;
pub const PV: &str = "PersistentVolume";
pub const CONTENT: &str = "VolumeSnapshotContent";
pub const GROUP: &str = "VolumeGroupSnapshot";
pub const GROUP_CONTENT: &str = "VolumeGroupSnapshotContent";
pub const SNAPSHOT: &str = "VolumeSnapshot";
pub const PVC: &str = "PersistentVolumeClaim";
pub const VA: &str = "VolumeAttachment";

/// A namespace, a driver and one program under test. Its class and its cluster-wide objects are named after the
/// namespace. It can be used as the administrator's [`Client`].
pub struct World {
    client: Client,
    pub driver: ScriptedDriver,
    program: PathBuf,
    accounts: Mutex<BTreeMap<String, Account>>,
}

impl Deref for World {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl World {
    pub fn new(program: impl AsRef<Path>) -> Self {
        let (plane, program) = (ControlPlane::shared(), program.as_ref());
        let namespace = format!("t{:08x}", fastrand::u32(..));
        plane.admin.create("Namespace", &namespace, json!({}));
        Self {
            client: plane.admin.within(&namespace),
            driver: ScriptedDriver::new(
                &format!("{namespace}.example.com"),
                plane.sandbox.dir().join(format!("{namespace}.sock")),
            ),
            program: program.into(),
            accounts: Mutex::default(),
        }
    }

    pub fn driver_name(&self) -> String {
        self.driver.backend().name.clone()
    }

    /// A name that no other test uses.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.namespace)
    }

    /// Sets what the program may do with a resource, such as `leases.coordination.k8s.io`.
    pub fn allow(&self, resource: &str, verbs: &str) {
        self.with_account(&self.program, |account| account.allow(ControlPlane::shared(), resource, verbs));
    }

    pub fn renew_token(&self, program: &str, life: Duration) {
        self.with_account(Path::new(program), |account| account.renew_token(ControlPlane::shared(), life));
    }

    /// Starts the program. `flags` are separated by spaces, and those in capitals set environment variables.
    pub fn start(&self, flags: &str) -> Process {
        self.launch(&self.program, None, flags)
    }

    /// Starts another program from the same folder, with its own permissions.
    pub fn start_beside(&self, name: &str, flags: &str) -> Process {
        self.launch(&self.program.with_file_name(name), None, flags)
    }

    pub fn proxy(&self) -> Proxy {
        Proxy::start(&self.client)
    }

    pub fn start_behind(&self, proxy: &Proxy, flags: &str) -> Process {
        self.launch(&self.program, Some(proxy), flags)
    }

    pub fn launch(&self, program: &Path, proxy: Option<&Proxy>, flags: &str) -> Process {
        let (plane, mut command) = (ControlPlane::shared(), command_for(program));
        let server = proxy.map_or(&self.client.server, |proxy| &proxy.url);
        command.arg("--kubeconfig").arg(self.with_account(program, |account| account.kubeconfig(plane, server)));
        if !program.ends_with("snapshot-controller") {
            command.arg("--csi-address").arg(&self.driver.socket);
        }
        command.env("POD_NAMESPACE", &self.namespace);
        for word in flags.split_whitespace() {
            match word.split_once('=').filter(|_| word.starts_with(char::is_uppercase)) {
                Some((variable, value)) => command.env(variable, value),
                None => command.arg(word),
            };
        }
        plane.sandbox.spawn(&mut command).unwrap()
    }

    fn with_account<T>(&self, program: &Path, action: impl FnOnce(&mut Account) -> T) -> T {
        let name = program.file_name().unwrap().to_string_lossy().into_owned();
        let create = |name: &String| Account::create(ControlPlane::shared(), &self.namespace, name);
        action(self.accounts.lock().unwrap().entry(name).or_insert_with_key(create))
    }

    /// Each of these builders lays `extra` over a usual object.
    pub fn class(&self, extra: Value) -> Value {
        self.create(
            "StorageClass",
            &self.namespace,
            over(json!({"provisioner": self.driver_name(), "allowVolumeExpansion": true}), extra),
        )
    }

    /// Returns the name that its volume will have.
    pub fn claim(&self, name: &str, extra: Value) -> String {
        let spec = json!({"storageClassName": self.namespace, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        // The controller manager adds this too, but if it has yet to see the class, only after many seconds.
        let annotations = json!({"volume.kubernetes.io/storage-provisioner": self.driver_name()});
        let claim =
            self.create(PVC, name, over(json!({"metadata": {"annotations": annotations}, "spec": spec}), extra));
        format!("pvc-{}", claim["metadata"]["uid"].as_str().unwrap())
    }

    /// The claim's PersistentVolume, once they are bound.
    #[track_caller]
    pub fn bound(&self, claim: &str) -> Value {
        self.get(PV, self.wait(PVC, claim, "/status/phase", "Bound")["spec"]["volumeName"].as_str().unwrap())
    }

    /// A PersistentVolume made by hand, whose handle is its name. Returns that name.
    pub fn volume(&self, name: &str, extra: Value) -> String {
        let name = self.unique(name);
        self.driver.backend().volumes.insert(
            name.clone(),
            csi::v1::Volume { volume_id: name.clone(), capacity_bytes: GI, ..Default::default() },
        );
        let csi = json!({"driver": self.driver_name(), "volumeHandle": name});
        let spec = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "by-hand", "csi": csi});
        self.create(PV, &name, over(json!({"spec": spec}), extra));
        name
    }

    /// A claim of this world's class that is bound to a volume made by hand. Returns the volume's name.
    pub fn bound_by_hand(&self, name: &str, extra: Value) -> String {
        let volume = self.volume(name, over(json!({"spec": {"storageClassName": self.namespace}}), extra));
        let mode = self.get(PV, &volume)["spec"]["volumeMode"].take();
        self.claim(name, json!({"spec": {"volumeName": volume, "volumeMode": mode}}));
        // After a conflict with itself, the controller manager waits for an edit or for its next sweep.
        crate::eventually("the claim is bound", || {
            std::thread::sleep(Duration::from_millis(50));
            let is_bound = self.get(PVC, name)["status"]["phase"] == "Bound";
            if !is_bound {
                self.patch(PVC, name, json!({"metadata": {"annotations": {"nudge": fastrand::u32(..).to_string()}}}));
            }
            is_bound
        });
        volume
    }

    pub fn resize(&self, claim: &str, size: &str) {
        self.patch(PVC, claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
    }

    /// A class for single snapshots, and one for groups.
    pub fn snapshot_classes(&self, extra: Value) {
        let class = over(json!({"driver": self.driver_name(), "deletionPolicy": "Delete"}), extra);
        for kind in ["VolumeSnapshotClass", "VolumeGroupSnapshotClass"] {
            self.create(kind, &self.namespace, class.clone());
        }
    }

    /// Returns its UID.
    pub fn snapshot(&self, name: &str, claim: &str, extra: Value) -> String {
        let spec = json!({"volumeSnapshotClassName": self.namespace, "source": {"persistentVolumeClaimName": claim}});
        self.create(SNAPSHOT, name, over(json!({"spec": spec}), extra))["metadata"]["uid"].as_str().unwrap().into()
    }

    pub fn pod(&self, name: &str, claim: &str, extra: Value) {
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": claim}});
        let spec = json!({"containers": [{"name": "main", "image": "none"}], "volumes": [volume], "terminationGracePeriodSeconds": 0});
        self.create("Pod", name, over(json!({"spec": spec}), extra));
    }

    pub fn zone_key(&self) -> String {
        format!("{}/zone", self.namespace)
    }

    /// A node in the zone of the same name, on which the driver has the ID `id-<name>`. Returns its full name.
    pub fn node(&self, name: &str) -> String {
        let node = self.unique(name);
        self.create("Node", &node, json!({"metadata": {"labels": {self.zone_key(): name}}}));
        self.register(&node, &format!("id-{name}"));
        node
    }

    pub fn register(&self, node: &str, id: &str) {
        let keys = self.driver.backend().has_topology.then(|| [self.zone_key()]);
        self.create(
            "CSINode",
            node,
            json!({"spec": {"drivers": [{"name": self.driver_name(), "nodeID": id, "topologyKeys": keys}]}}),
        );
    }

    /// Returns the attachment's name.
    pub fn attach(&self, volume: &str, node: &str) -> String {
        let name = format!("{volume}-{node}");
        let spec =
            json!({"attacher": self.driver_name(), "nodeName": node, "source": {"persistentVolumeName": volume}});
        self.create(VA, &name, json!({"spec": spec}));
        name
    }

    /// A Secret with the key `token`.
    pub fn secret(&self, name: &str, token: &str) {
        self.create("Secret", name, json!({"data": {"token": BASE64_STANDARD.encode(token)}}));
    }

    /// The Events with this reason about an object of this name.
    pub fn events(&self, object: &str, reason: &str) -> Vec<Value> {
        let query = format!("?fieldSelector=involvedObject.name={object},reason={reason}");
        let list = |client: &Client| {
            let (_, text) = client
                .request("GET", &(client.path("Event", "").trim_end_matches('/').to_owned() + &query), &Value::Null)
                .unwrap();
            serde_json::from_str::<Value>(&text).unwrap()["items"].as_array().cloned().unwrap_or_default()
        };
        let mut events = [list(self), list(&self.within("default"))].concat();
        events.retain(|event| event["source"]["component"] != "persistentvolume-controller");
        events
    }

    /// An Event whose message holds `text`.
    #[track_caller]
    pub fn wait_for_event(&self, object: &str, reason: &str, text: &str) -> Value {
        let find =
            || self.events(object, reason).into_iter().find(|event| event["message"].as_str().unwrap().contains(text));
        crate::wait_for(&format!("{object} has a {reason} Event with {text:?}"), find)
    }
}

/// With this variable set, each controller is run through `outrigger run`.
pub const ALL_IN_ONE: &str = "OUTRIGGER_TEST_ALL_IN_ONE";

fn command_for(program: &Path) -> Command {
    let name = program.file_name().unwrap().to_string_lossy();
    let controller = name.trim_start_matches("csi-").replace("external-health-monitor-controller", "health-monitor");
    let is_all_in_one = name == "outrigger";
    if !is_all_in_one && std::env::var_os(ALL_IN_ONE).is_none() {
        return Command::new(program);
    }
    let mut command = Command::new(program.with_file_name("outrigger"));
    command.arg("run").args((!is_all_in_one).then(|| format!("--controllers={controller}")));
    command
}

/// `usual`, with the fields of `extra` laid over it at every depth.
pub fn over(mut usual: Value, extra: Value) -> Value {
    merge(&mut usual, extra);
    usual
}
