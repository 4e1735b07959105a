//! What our programs stand in for.

/// A sidecar's file name, and the tag of the upstream release whose flags and behaviour it has.
pub type Release = (&'static str, &'static str);

pub const ATTACHER: Release = ("csi-attacher", "v4.12.0");
pub const HEALTH_MONITOR: Release = ("csi-external-health-monitor-controller", "v0.18.0");
pub const REGISTRAR: Release = ("csi-node-driver-registrar", "v2.17.0");
pub const PROVISIONER: Release = ("csi-provisioner", "v6.3.0");
pub const RESIZER: Release = ("csi-resizer", "v2.2.1");
pub const SNAPSHOTTER: Release = ("csi-snapshotter", "v8.6.0");
pub const LIVENESSPROBE: Release = ("livenessprobe", "v2.19.0");
pub const SNAPSHOT_CONTROLLER: Release = ("snapshot-controller", "v8.6.0");

pub const ALL: [Release; 8] =
    [ATTACHER, HEALTH_MONITOR, REGISTRAR, PROVISIONER, RESIZER, SNAPSHOTTER, LIVENESSPROBE, SNAPSHOT_CONTROLLER];
