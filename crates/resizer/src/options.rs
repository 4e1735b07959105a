//! Flags.

use std::time::Duration;

use cluster::{RETIRED_ELECTION_FLAGS, SidecarFlags};
use sidecar::flags::{self, Check, FeatureGates, Gate, Retired, positive_duration};

pub(crate) const RECOVERY: Gate = Gate::Stable("RecoverVolumeExpansionFailure");
pub const ATTRIBUTES_CLASSES: Gate = Gate::Stable("VolumeAttributesClass");
pub const ANNOTATE: Gate = Gate::Alpha("AnnotateFsResize");

/// Expands the volumes of a CSI driver, and changes their attributes.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-resizer")]
#[expect(clippy::doc_markdown, reason = "this is help text")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarFlags,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "10s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// How many expansions, and how many modifications, may run at once
    #[arg(long, default_value = "10", value_parser = flags::workers)]
    pub workers: usize,
    /// After the driver has refused to expand a volume in use, wait until no Pod uses it
    #[arg(long, default_value_t = true)]
    pub handle_volume_inuse_error: bool,
    /// In a modification, tell the driver the claim's name and namespace, and the volume's name
    #[arg(long)]
    pub extra_modify_metadata: bool,
    /// RecoverVolumeExpansionFailure, VolumeAttributesClass and AnnotateFsResize, as Name=true,Name=false
    #[arg(long, value_parser = |text: &str| FeatureGates::parse(text, &[RECOVERY, ATTRIBUTES_CLASSES, ANNOTATE]))]
    pub feature_gates: Vec<FeatureGates>,
}

impl flags::Options for Options {
    const RETIRED: &'static [Retired] =
        &[RETIRED_ELECTION_FLAGS[0], Retired::Renamed("csiTimeout", "timeout"), Retired::Valued("resync-period")];

    fn check(&self, check: &mut Check) {
        self.sidecar.controller.check(check);
    }
}

/// The flags, with the gates merged.
pub(crate) struct Settings {
    pub flags: Options,
    pub gates: FeatureGates,
}

impl Settings {
    pub fn new(flags: Options) -> Self {
        Self { gates: FeatureGates::merge(&flags.feature_gates), flags }
    }
}
