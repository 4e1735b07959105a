//! Flags and environment.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser as NonEmpty;
use cluster::names::UidLength;
use cluster::{RETIRED_ELECTION_FLAGS, SidecarFlags};
use sidecar::flags::{self, Check, Retired, positive_duration, variable};
use snapshots::{Flavour, GroupFlags};

/// Takes and deletes the snapshots of a CSI driver.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-snapshotter")]
#[expect(clippy::doc_markdown, reason = "this is help text")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarFlags,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "1m", value_parser = positive_duration)]
    pub timeout: Duration,
    /// How many snapshots, and how many groups, may be worked on at once
    #[arg(long, default_value = "10", value_parser = flags::workers)]
    pub worker_threads: usize,
    #[command(flatten)]
    pub groups: GroupFlags,
    /// The start of each snapshot's name
    #[arg(long, default_value = "snapshot", value_parser = NonEmpty::new())]
    pub snapshot_name_prefix: String,
    /// How many characters of the snapshot's UID go into its name; -1 keeps it whole
    #[arg(long, default_value = "-1")]
    pub snapshot_name_uuid_length: UidLength,
    /// The start of each group snapshot's name
    #[arg(long, default_value = "groupsnapshot")]
    pub groupsnapshot_name_prefix: String,
    /// How many characters of the group snapshot's UID go into its name; -1 keeps it whole
    #[arg(long, default_value = "-1")]
    pub groupsnapshot_name_uuid_length: UidLength,
    /// Tell the driver the snapshot's name and namespace, and its content's name
    #[arg(long)]
    pub extra_create_metadata: bool,
    /// Serve only the contents of the node named by the NODE_NAME variable
    #[arg(long)]
    pub node_deployment: bool,
}

impl flags::Options for Options {
    const RETIRED: &'static [Retired] = {
        let [enable, kind, identity] = RETIRED_ELECTION_FLAGS;
        &[enable, kind, identity, Retired::Valued("resync-period"), Retired::Valued("snapshotter")]
    };

    fn check(&self, check: &mut Check) {
        self.sidecar.controller.check(check);
        check.refuse_if(
            self.groups.enabled() && self.groupsnapshot_name_prefix.is_empty(),
            "--groupsnapshot-name-prefix is empty",
        );
        check.refuse_if(
            self.node_deployment && self.sidecar.controller.elects(),
            "--node-deployment and --leader-election cannot both be set",
        );
        check.need_variable_if(self.node_deployment, "--node-deployment", "NODE_NAME");
    }
}

/// The flags, with the gates merged and the environment read.
pub(crate) struct Settings {
    pub flags: Options,
    pub groups: bool,
    pub node: Option<String>,
}

impl Settings {
    pub fn new(flags: Options) -> Self {
        let (groups, node) = (flags.groups.enabled(), variable("NODE_NAME").filter(|_| flags.node_deployment));
        Self { flags, groups, node }
    }

    /// What the backend is to call the snapshot with this UID.
    pub fn backend_name<F: Flavour>(&self, uid: &str) -> String {
        if F::IS_GROUP {
            self.flags.groupsnapshot_name_uuid_length.name(&self.flags.groupsnapshot_name_prefix, uid)
        } else {
            self.flags.snapshot_name_uuid_length.name(&self.flags.snapshot_name_prefix, uid)
        }
    }
}
