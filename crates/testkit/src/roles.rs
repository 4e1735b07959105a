//! Each program runs with the permissions of upstream's example manifests, and no more.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use crate::ControlPlane;

const LEASES: (&str, &str) = ("leases.coordination.k8s.io", "get list watch create update delete");
const EVENTS: (&str, &str) = ("events", "list watch create update patch");
const READ: &str = "get list watch";
const ALL: &str = "get list watch create update patch delete";
/// Upstream leaves this for drivers to add.
const SECRETS: (&str, &str) = ("secrets", "get");

const PROVISIONER: &[(&str, &str)] = &[
    LEASES,
    SECRETS,
    ("csinodes.storage.k8s.io", "get list watch"),
    ("csistoragecapacities.storage.k8s.io", "get list watch create update patch delete"),
    EVENTS,
    ("nodes", "get list watch"),
    ("persistentvolumeclaims", "get list watch update"),
    ("persistentvolumes", "get list watch create patch delete"),
    ("pods", "get"),
    ("replicasets.apps", "get"),
    ("storageclasses.storage.k8s.io", "get list watch"),
    ("volumeattachments.storage.k8s.io", "get list watch"),
    ("volumesnapshotcontents.snapshot.storage.k8s.io", "get list"),
    ("volumesnapshots.snapshot.storage.k8s.io", "get list watch update"),
];

const ATTACHER: &[(&str, &str)] = &[
    LEASES,
    SECRETS,
    ("csinodes.storage.k8s.io", "get list watch"),
    ("persistentvolumes", "get list watch patch"),
    ("volumeattachments.storage.k8s.io", "get list watch patch"),
    ("volumeattachments/status.storage.k8s.io", "patch"),
];

const RESIZER: &[(&str, &str)] = &[
    LEASES,
    SECRETS,
    EVENTS,
    ("persistentvolumeclaims", READ),
    ("persistentvolumeclaims/status", "patch"),
    ("persistentvolumes", "get list watch patch"),
    ("pods", READ),
    ("volumeattributesclasses.storage.k8s.io", READ),
];

const SNAPSHOTTER: &[(&str, &str)] = &[
    LEASES,
    SECRETS,
    EVENTS,
    ("volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io", READ),
    ("volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io", "get list watch update patch"),
    ("volumegroupsnapshotcontents/status.groupsnapshot.storage.k8s.io", "update patch"),
    ("volumesnapshotclasses.snapshot.storage.k8s.io", READ),
    ("volumesnapshotcontents.snapshot.storage.k8s.io", "get list watch update patch"),
    ("volumesnapshotcontents/status.snapshot.storage.k8s.io", "update patch"),
];

const SNAPSHOT_CONTROLLER: &[(&str, &str)] = &[
    LEASES,
    EVENTS,
    ("nodes", READ),
    ("persistentvolumeclaims", "get list watch update"),
    ("persistentvolumes", READ),
    ("volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io", READ),
    ("volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io", ALL),
    ("volumegroupsnapshotcontents/status.groupsnapshot.storage.k8s.io", "patch"),
    ("volumegroupsnapshots.groupsnapshot.storage.k8s.io", "get list watch update patch"),
    ("volumegroupsnapshots/status.groupsnapshot.storage.k8s.io", "update patch"),
    ("volumesnapshotclasses.snapshot.storage.k8s.io", READ),
    ("volumesnapshotcontents.snapshot.storage.k8s.io", ALL),
    ("volumesnapshotcontents/status.snapshot.storage.k8s.io", "patch"),
    ("volumesnapshots.snapshot.storage.k8s.io", ALL),
    ("volumesnapshots/status.snapshot.storage.k8s.io", "update patch"),
];

const HEALTH_MONITOR: &[(&str, &str)] = &[
    LEASES,
    ("events", "get list watch create patch"),
    ("nodes", READ),
    ("persistentvolumeclaims", READ),
    ("persistentvolumes", READ),
    ("pods", READ),
];

/// A service account with a role of its own.
pub(crate) struct Account {
    name: String,
    rules: Vec<(String, String)>,
    token_file: PathBuf,
}

impl Account {
    pub fn create(plane: &ControlPlane, namespace: &str, program: &str) -> Self {
        let rules = match program {
            "csi-provisioner" => PROVISIONER,
            "csi-attacher" => ATTACHER,
            "csi-resizer" => RESIZER,
            "csi-snapshotter" => SNAPSHOTTER,
            "snapshot-controller" => SNAPSHOT_CONTROLLER,
            "csi-external-health-monitor-controller" => HEALTH_MONITOR,
            "outrigger" => &[PROVISIONER, ATTACHER, RESIZER, SNAPSHOTTER, SNAPSHOT_CONTROLLER, HEALTH_MONITOR].concat(),
            _ => panic!("{program} has no role"),
        };
        let (name, admin) = (format!("{namespace}-{program}"), &plane.admin);
        admin.create("ServiceAccount", &name, json!({}));
        admin.create("ClusterRole", &name, json!({}));
        let subject = json!({"kind": "ServiceAccount", "name": name, "namespace": "default"});
        admin.create(
            "ClusterRoleBinding",
            &name,
            json!({"subjects": [subject], "roleRef": {"kind": "ClusterRole", "name": name}}),
        );
        let rules = rules.iter().map(|(resource, verbs)| ((*resource).into(), (*verbs).into())).collect();
        let mut account = Self { token_file: plane.sandbox.dir().join(format!("{name}.token")), name, rules };
        account.renew_token(plane, Duration::from_hours(24));
        account.allow(plane, LEASES.0, LEASES.1);
        account
    }

    /// Replaces the file in one step, as a kubelet does.
    pub fn renew_token(&self, plane: &ControlPlane, life: Duration) {
        let request = json!({"spec": {"expirationSeconds": life.as_secs()}});
        let reply = plane.admin.call("POST", "ServiceAccount", &format!("{}/token", self.name), &request);
        let draft = self.token_file.with_extension("new");
        std::fs::write(&draft, reply["status"]["token"].as_str().unwrap()).unwrap();
        std::fs::rename(draft, &self.token_file).unwrap();
    }

    /// Sets the verbs for one resource, and returns once the API server applies them.
    pub fn allow(&mut self, plane: &ControlPlane, resource: &str, verbs: &str) {
        self.rules.retain(|(other, _)| other != resource);
        self.rules.extend((!verbs.is_empty()).then(|| (resource.into(), verbs.into())));
        let marker = format!("marker{}", fastrand::u64(..));
        let rules = self.rules.iter().map(|(resource, verbs)| rule(resource, verbs)).chain([rule(&marker, "get")]);
        plane.admin.patch("ClusterRole", &self.name, json!({"rules": rules.collect::<Value>()}));
        let user = format!("system:serviceaccount:default:{}", self.name);
        let review = json!({"spec": {"user": user, "resourceAttributes": {"verb": "get", "resource": marker}}});
        crate::eventually("the role applies", || {
            plane.admin.call("POST", "SubjectAccessReview", "", &review)["status"]["allowed"] == true
        });
    }

    pub fn kubeconfig(&self, plane: &ControlPlane, server: &str) -> PathBuf {
        plane.kubeconfig(&format!("{}-{}", self.name, fastrand::u32(..)), server, &self.token_file)
    }
}

fn rule(resource: &str, verbs: &str) -> Value {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs.split(' ').collect::<Vec<_>>()})
}
