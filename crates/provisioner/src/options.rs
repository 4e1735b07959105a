//! Flags and environment.

use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::names::{UidLength, is_subdomain};
use cluster::{RETIRED_ELECTION_FLAGS, SidecarFlags};
use sidecar::flags::{self, Check, FeatureGates, Gate, Retired, duration, integer, positive_duration, variable};

pub const TOPOLOGY: Gate = Gate::Stable("Topology");
pub const ATTRIBUTES_CLASSES: Gate = Gate::Stable("VolumeAttributesClass");
pub const CROSS_NAMESPACE: Gate = Gate::Alpha("CrossNamespaceVolumeDataSource");

/// Creates and deletes the volumes of a CSI driver for PersistentVolumeClaims.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-provisioner")]
#[expect(clippy::doc_markdown, reason = "this is help text")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarFlags,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// How many creates, and how many deletes, may run at once
    #[arg(long, default_value = "100", value_parser = flags::workers)]
    pub worker_threads: usize,
    /// Topology, VolumeAttributesClass and CrossNamespaceVolumeDataSource, as Name=true,Name=false
    #[arg(long, value_parser = |text: &str| FeatureGates::parse(text, &[TOPOLOGY, ATTRIBUTES_CLASSES, CROSS_NAMESPACE]))]
    pub feature_gates: Vec<FeatureGates>,

    /// The start of each volume's name
    #[arg(long, default_value = "pvc", value_parser = name_prefix)]
    pub volume_name_prefix: String,
    /// How many characters of the claim's UID go into a volume's name; -1 keeps it whole
    #[arg(long, default_value = "-1")]
    pub volume_name_uuid_length: UidLength,
    /// The file system type where a class names none
    #[arg(long, default_value = "")]
    pub default_fstype: String,
    /// Tell the driver the claim's name and namespace, and the volume's name
    #[arg(long)]
    pub extra_create_metadata: bool,
    /// Mark a volume read-only if ReadOnlyMany is its only access mode
    #[arg(long)]
    pub controller_publish_readonly: bool,

    /// Offer the driver only the selected node's topology
    #[arg(long)]
    pub strict_topology: bool,
    /// Offer the driver the whole cluster's topology when neither a node nor allowedTopologies is given
    #[arg(long, default_value_t = true)]
    pub immediate_topology: bool,

    /// Refuse to restore a snapshot into another volume mode, unless its content allows that
    #[arg(long, default_value_t = true)]
    pub prevent_volume_mode_conversion: bool,
    /// How many sources of finished clones and restores may be released at once
    #[arg(long, default_value = "1", value_parser = flags::workers)]
    pub cloning_protection_threads: usize,
    /// The time between searches for snapshots that are protected for no reason; 0 turns them off [default: one search]
    #[arg(long, value_parser = duration)]
    pub snapshot_orphan_sweep_interval: Option<Duration>,

    /// Publish CSIStorageCapacity objects; needs the NAMESPACE variable
    #[arg(long)]
    pub enable_capacity: bool,
    /// Also publish them for classes that bind immediately
    #[arg(long)]
    pub capacity_for_immediate_binding: bool,
    /// How many capacity objects may be refreshed at once
    #[arg(long, default_value = "1", value_parser = flags::workers)]
    pub capacity_threads: usize,
    /// The time between refreshes of all capacity objects
    #[arg(long, default_value = "1m", value_parser = positive_duration)]
    pub capacity_poll_interval: Duration,
    /// Who owns capacity objects: 0 is the Pod named by POD_NAME, 1 its controller, and so on; -1 is nobody
    #[arg(long, default_value = "1", value_parser = integer::<i32>)]
    pub capacity_ownerref_level: i32,
    /// API requests per second for capacity objects [default: no limit]
    #[arg(long)]
    pub kube_api_capacity_qps: Option<f64>,
    /// API requests allowed in a burst, with --kube-api-capacity-qps
    #[arg(long, default_value = "5", value_parser = integer::<u32>)]
    pub kube_api_capacity_burst: u32,

    /// Serve only the node named by the NODE_NAME variable
    #[arg(long)]
    pub node_deployment: bool,
    /// Compete with the other nodes for claims that bind immediately
    #[arg(long, default_value_t = true)]
    pub node_deployment_immediate_binding: bool,
    /// The span within which nodes pick a random moment to compete
    #[arg(long, default_value = "20s", value_parser = duration)]
    pub node_deployment_base_delay: Duration,
    /// The longest wait before competing
    #[arg(long, default_value = "60s", value_parser = duration)]
    pub node_deployment_max_delay: Duration,
}

impl flags::Options for Options {
    const RETIRED: &'static [Retired] = {
        let [enable, kind, identity] = RETIRED_ELECTION_FLAGS;
        &[enable, kind, identity, Retired::Valued("provisioner")]
    };
    const READS_PAST_STRAY_WORDS: bool = true;

    fn check(&self, check: &mut Check) {
        self.sidecar.controller.check(check);
        check.need_variable_if(self.node_deployment, "--node-deployment", "NODE_NAME");
        check.need_variable_if(self.enable_capacity, "--enable-capacity", "NAMESPACE");
        let has_owner = self.enable_capacity && self.capacity_ownerref_level >= 0;
        check.need_variable_if(has_owner, "--capacity-ownerref-level", "POD_NAME");
    }
}

fn name_prefix(text: &str) -> Result<String> {
    ensure!(is_subdomain(&format!("{text}-0")), "expected lower-case letters, digits, dashes and dots");
    Ok(text.into())
}

/// The flags, with the gates merged and the environment read.
pub(crate) struct Settings {
    pub flags: Options,
    pub gates: FeatureGates,
    /// The one node that this process serves.
    pub node: Option<String>,
    pub capacity: Option<CapacitySettings>,
}

pub(crate) struct CapacitySettings {
    pub namespace: String,
    /// Our Pod's name, and how many controllers above it the owner is.
    pub owner: Option<(String, u32)>,
}

impl Settings {
    pub fn new(flags: Options) -> Self {
        let checked = |name| variable(name).unwrap_or_default();
        let node = flags.node_deployment.then(|| checked("NODE_NAME"));
        let owner = u32::try_from(flags.capacity_ownerref_level).ok().map(|level| (checked("POD_NAME"), level));
        let capacity = flags.enable_capacity.then(|| CapacitySettings { namespace: checked("NAMESPACE"), owner });
        Self { gates: FeatureGates::merge(&flags.feature_gates), flags, node, capacity }
    }

    pub fn volume_name(&self, claim_uid: &str) -> String {
        self.flags.volume_name_uuid_length.name(&self.flags.volume_name_prefix, claim_uid)
    }
}
