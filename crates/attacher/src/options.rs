//! Flags.

use std::time::Duration;

use cluster::{RETIRED_ELECTION_FLAGS, SidecarFlags};
use sidecar::flags::{self, Check, FeatureGates, Gate, Retired, integer, positive_duration};

pub(crate) const ERROR_CODES: Gate = Gate::Stable("MutableCSINodeAllocatableCount");

/// Attaches the volumes of a CSI driver to nodes, and detaches them.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-attacher")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarFlags,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "15s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// How many attachments may be worked on at once
    #[arg(long, default_value = "10", value_parser = flags::workers)]
    pub worker_threads: usize,
    /// The file system type where a volume names none
    #[arg(long, default_value = "")]
    pub default_fstype: String,
    /// The time between comparisons with the driver's own list of attachments
    #[arg(long, default_value = "1m", value_parser = positive_duration)]
    pub reconcile_sync: Duration,
    /// The size of a page of that list; 0 leaves it to the driver
    #[arg(long, default_value = "0", value_parser = integer::<i32>)]
    pub max_entries: i32,
    /// Cut logged replies to this many bytes; -1 logs them whole
    #[arg(long, default_value = "-1", value_parser = integer::<i64>)]
    pub max_grpc_log_length: i64,
    /// `MutableCSINodeAllocatableCount=false` leaves the error code out of an attachment's status
    #[arg(long, value_parser = |text: &str| FeatureGates::parse(text, &[ERROR_CODES]))]
    pub feature_gates: Vec<FeatureGates>,
    /// If the driver no longer attaches volumes, let its old attachments be deleted without a detach
    #[arg(long)]
    pub release_stale_attachments: bool,
}

impl flags::Options for Options {
    /// Unfinished work is always retried, which leaves a resync nothing to find.
    const RETIRED: &'static [Retired] = {
        let [enable, kind, identity] = RETIRED_ELECTION_FLAGS;
        &[enable, kind, identity, Retired::Valued("resync")]
    };

    fn check(&self, check: &mut Check) {
        self.sidecar.controller.check(check);
    }
}
