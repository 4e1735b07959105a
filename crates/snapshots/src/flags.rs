//! The switch for group snapshots, which both programs have.

use sidecar::flags::{FeatureGates, Gate};

const GROUPS: Gate = Gate::Beta("CSIVolumeGroupSnapshot");

#[derive(clap::Args, Debug)]
#[command(about = None, long_about = None)]
pub struct GroupFlags {
    /// `CSIVolumeGroupSnapshot=true` turns on group snapshots
    #[arg(long, value_parser = |text: &str| FeatureGates::parse(text, &[GROUPS]))]
    feature_gates: Vec<FeatureGates>,
    /// Deprecated form of that gate
    #[arg(long)]
    enable_volume_group_snapshots: bool,
}

impl GroupFlags {
    /// Also warns of retired forms, so ask once.
    pub fn enabled(&self) -> bool {
        if self.enable_volume_group_snapshots {
            log::warn!("--enable-volume-group-snapshots is now --feature-gates=CSIVolumeGroupSnapshot=true");
        }
        FeatureGates::merge(&self.feature_gates).enabled(GROUPS) || self.enable_volume_group_snapshots
    }
}
