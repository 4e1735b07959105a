//! The permissions that each program uses, and what happens without them.

use sidecar::flags::FeatureGates;

use super::report::Level::{self, Blocker, Note, Warning};
use crate::program::Options;

const ATTACHMENTS: &str = "volumeattachments.storage.k8s.io";
const CLAIMS: &str = "persistentvolumeclaims";
const CONTENTS: &str = "volumesnapshotcontents.snapshot.storage.k8s.io";
const CONTENT_STATUS: &str = "volumesnapshotcontents/status.snapshot.storage.k8s.io";
const CSI_NODES: &str = "csinodes.storage.k8s.io";
const GROUP_CLASSES: &str = "volumegroupsnapshotclasses.groupsnapshot.storage.k8s.io";
const GROUP_CONTENTS: &str = "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io";
const LEASES: &str = "leases.coordination.k8s.io";
const SNAPSHOTS: &str = "volumesnapshots.snapshot.storage.k8s.io";
const SNAPSHOT_CLASSES: &str = "volumesnapshotclasses.snapshot.storage.k8s.io";
const VOLUMES: &str = "persistentvolumes";
const VOLUME_ATTRIBUTES: &str = "volumeattributesclasses.storage.k8s.io";

#[derive(Clone, Copy)]
pub struct Need {
    pub level: Level,
    /// Separated by spaces. Of `patch|update`, one is enough.
    pub verbs: &'static str,
    /// As `kubectl auth can-i` spells it.
    pub resource: &'static str,
    pub scope: Scope,
    pub without: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    /// Whichever objects the classes name.
    Secrets,
    Election,
    Journal,
    /// The namespace of the capacity objects.
    Capacity,
}

const fn need(level: Level, verbs: &'static str, resource: &'static str, without: &'static str) -> Need {
    Need { level, verbs, resource, scope: Scope::Cluster, without }
}

const fn vital(verbs: &'static str, resource: &'static str) -> Need {
    need(Blocker, verbs, resource, "the program cannot do its work")
}

impl Need {
    const fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }
}

const EVENTS: Need = need(Warning, "create", "events", "failures show in the log, but not as Events");
const SECRETS: Need = need(Note, "get", "secrets", "a class that names a Secret cannot be used").within(Scope::Secrets);

const ELECTION: &[Need] = &[
    need(Blocker, "get create update", LEASES, "no replica becomes the leader").within(Scope::Election),
    need(Note, "list watch", LEASES, "a standby polls, and takes over a few seconds later").within(Scope::Election),
];

const PROVISIONER: &[Need] = &[
    vital("get list watch", CLAIMS),
    vital("get list watch create delete", VOLUMES),
    vital("list watch", "storageclasses.storage.k8s.io"),
    need(Warning, "get create update", LEASES, "the journal is kept in memory, so a crash can leak volumes")
        .within(Scope::Journal),
    need(Warning, "patch", VOLUMES, "a volume that is deleted before its claim leaves its storage behind"),
    need(Warning, "update", CLAIMS, "clones fail, and a claim cannot move on from a node that is full"),
    need(Note, "list watch", ATTACHMENTS, "the program would not start with a driver that attaches volumes"),
    need(Note, "list", "events", "crash recovery goes by the age of a journal entry alone"),
    need(Note, "get", SNAPSHOTS, "snapshots cannot be restored"),
    need(Note, "get", CONTENTS, "snapshots cannot be restored"),
    need(Note, "update", SNAPSHOTS, "a snapshot is not protected during a restore"),
    need(Note, "list watch", SNAPSHOTS, "a restore finds its snapshot ready at its next retry, not at once"),
    EVENTS,
    SECRETS,
];
const NO_TOPOLOGY: &str = "the program would not start with a driver that has topology";
const WITH_TOPOLOGY: &[Need] =
    &[need(Warning, "list watch", "nodes", NO_TOPOLOGY), need(Warning, "list watch", CSI_NODES, NO_TOPOLOGY)];
const WITH_ATTRIBUTES: &[Need] = &[need(Note, "get", VOLUME_ATTRIBUTES, "a claim with an attributes class fails")];
const WITH_GRANTS: &[Need] =
    &[need(Warning, "list watch", "referencegrants.gateway.networking.k8s.io", "sources in other namespaces fail")];
const CAPACITY: &[Need] =
    &[vital("get list watch create update delete", "csistoragecapacities.storage.k8s.io").within(Scope::Capacity)];

const ATTACHER: &[Need] = &[
    vital("list watch patch", ATTACHMENTS),
    vital("patch", "volumeattachments/status.storage.k8s.io"),
    vital("get list watch patch", VOLUMES),
    vital("list watch", CSI_NODES),
    SECRETS,
];

const RESIZER: &[Need] = &[
    vital("get list watch", CLAIMS),
    vital("patch", "persistentvolumeclaims/status"),
    vital("get patch", VOLUMES),
    EVENTS,
    SECRETS,
];
const IN_USE: &[Need] =
    &[need(Note, "list watch", "pods", "an expansion that is refused while in use is retried, not held back")];
const MODIFY: &[Need] = &[
    need(Note, "get", VOLUME_ATTRIBUTES, "volumes cannot be modified"),
    need(Note, "list watch", VOLUME_ATTRIBUTES, "a new attributes class is found at the next retry, not at once"),
];

const SNAPSHOTTER: &[Need] = &[
    vital("get list watch patch|update", CONTENTS),
    vital("patch|update", CONTENT_STATUS),
    vital("list watch", SNAPSHOT_CLASSES),
    EVENTS,
    SECRETS,
];
const SNAPSHOTTER_GROUPS: &[Need] = &[
    vital("get list watch patch|update", GROUP_CONTENTS),
    vital("patch|update", "volumegroupsnapshotcontents/status.groupsnapshot.storage.k8s.io"),
    vital("list watch", GROUP_CLASSES),
];

const SNAPSHOT_CONTROLLER: &[Need] = &[
    vital("get list watch patch|update", SNAPSHOTS),
    vital("patch|update", "volumesnapshots/status.snapshot.storage.k8s.io"),
    vital("get list watch create delete patch|update", CONTENTS),
    vital("list watch", SNAPSHOT_CLASSES),
    vital("get list watch update", CLAIMS),
    vital("get", VOLUMES),
    EVENTS,
];
const NO_GROUPS: &str = "group snapshots fail";
const CONTROLLER_GROUPS: &[Need] = &[
    vital("get list watch patch|update", "volumegroupsnapshots.groupsnapshot.storage.k8s.io"),
    vital("patch|update", "volumegroupsnapshots/status.groupsnapshot.storage.k8s.io"),
    vital("get list watch create delete patch|update", GROUP_CONTENTS),
    vital("list watch", GROUP_CLASSES),
    vital("list watch", VOLUMES),
    need(Warning, "create update delete", SNAPSHOTS, NO_GROUPS),
    need(Warning, "patch|update", CONTENT_STATUS, NO_GROUPS),
];

const HEALTH_MONITOR: &[Need] = &[
    vital("list watch", VOLUMES),
    vital("create", "events"),
    need(Note, "list", "events", "a volume that recovers across a restart is not reported as well again"),
];
const NO_NODES: &str = "failed nodes are not reported";
const NODE_WATCHER: &[Need] =
    &[need(Warning, "get list watch", "nodes", NO_NODES), need(Warning, "list", "pods", NO_NODES)];

pub fn of(options: &Options) -> Vec<Need> {
    let own = match options {
        Options::Provisioner(flags) => provisioner(flags),
        Options::Attacher(_) => ATTACHER.into(),
        Options::Resizer(flags) => {
            let gates = FeatureGates::merge(&flags.feature_gates);
            chosen(&[
                (true, RESIZER),
                (flags.handle_volume_inuse_error, IN_USE),
                (gates.enabled(resizer::ATTRIBUTES_CLASSES), MODIFY),
                (gates.enabled(resizer::ANNOTATE), &[vital("list watch", VOLUMES)]),
            ])
        }
        Options::Snapshotter(flags) => chosen(&[(true, SNAPSHOTTER), (flags.groups.enabled(), SNAPSHOTTER_GROUPS)]),
        Options::SnapshotController(flags) => chosen(&[
            (true, SNAPSHOT_CONTROLLER),
            (flags.groups.enabled(), CONTROLLER_GROUPS),
            (flags.enable_distributed_snapshotting, &[vital("list watch", "nodes")]),
        ]),
        Options::HealthMonitor(flags) => chosen(&[(true, HEALTH_MONITOR), (flags.enable_node_watcher, NODE_WATCHER)]),
        Options::Registrar(_) | Options::Livenessprobe(_) => Vec::new(),
    };
    chosen(&[(true, &own), (options.controller().is_some_and(cluster::ControllerFlags::elects), ELECTION)])
}

fn provisioner(flags: &provisioner::Options) -> Vec<Need> {
    let gates = FeatureGates::merge(&flags.feature_gates);
    let has_owner_above = |level| flags.enable_capacity && flags.capacity_ownerref_level >= level;
    chosen(&[
        (true, PROVISIONER),
        (!flags.node_deployment && (gates.enabled(provisioner::TOPOLOGY) || flags.enable_capacity), WITH_TOPOLOGY),
        (gates.enabled(provisioner::ATTRIBUTES_CLASSES), WITH_ATTRIBUTES),
        (gates.enabled(provisioner::CROSS_NAMESPACE), WITH_GRANTS),
        (flags.enable_capacity, CAPACITY),
        (has_owner_above(0), &[vital("get", "pods").within(Scope::Capacity)]),
        (
            has_owner_above(2),
            &[need(Warning, "get", "replicasets.apps", "a Deployment cannot own capacity objects")
                .within(Scope::Capacity)],
        ),
    ])
}

fn chosen(parts: &[(bool, &[Need])]) -> Vec<Need> {
    parts.iter().filter(|(applies, _)| *applies).flat_map(|(_, needs)| needs.iter().copied()).collect()
}
