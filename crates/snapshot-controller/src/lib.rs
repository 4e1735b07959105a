//! `snapshot-controller`: gives each VolumeSnapshot and VolumeGroupSnapshot its content, for all drivers.
//!
//! It calls no driver. A snapshot is held before its content is made, and a content is born held, so nothing can be
//! deleted out from under the other. A snapshot that has been taken never gets a second content.

mod claims;
mod contents;
mod context;
mod delete;
mod follow;
mod halt;
mod members;
mod metrics;
mod plan;
mod side;
mod sources;
mod start;

use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::view::View;
use cluster::{Api, Controller, ControllerFlags, Host, NoDriver, RETIRED_ELECTION_FLAGS, Term};
use context::Context;
use sidecar::Shutdown;
use sidecar::flags::{self, Check, Retired, duration};
use snapshots::{Flavour, Group, GroupFlags, Single};
use tokio::time::{Instant, sleep};

/// The Lease of its leader election.
pub const LEASE_NAME: &str = "snapshot-controller-leader";
const CRD_POLL: Duration = Duration::from_millis(500);

/// Binds snapshots to their contents, for all CSI drivers.
#[derive(clap::Parser, Debug)]
#[command(name = "snapshot-controller")]
pub struct Options {
    #[command(flatten)]
    pub controller: ControllerFlags,
    /// How many objects of each kind may be worked on at once
    #[arg(long, default_value = "10", value_parser = flags::workers)]
    pub worker_threads: usize,
    #[command(flatten)]
    pub groups: GroupFlags,
    /// How long the snapshot CRDs may be absent before the program exits
    #[arg(long, default_value = "30s", value_parser = duration)]
    pub retry_crd_interval_max: Duration,
    /// Label each new content with a node that can reach its volume
    #[arg(long)]
    pub enable_distributed_snapshotting: bool,
    /// Note the volume's mode on each new content, which lets provisioners refuse a restore into the other mode
    #[arg(long, default_value_t = true)]
    pub prevent_volume_mode_conversion: bool,
}

impl flags::Options for Options {
    const RETIRED: &'static [Retired] = &[RETIRED_ELECTION_FLAGS[0], Retired::Valued("resync-period")];

    fn check(&self, check: &mut Check) {
        self.controller.check(check);
    }
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let host = Host::start("snapshot-controller", &options.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let (groups, deadline) = (options.groups.enabled(), Instant::now() + options.retry_crd_interval_max);
    let definitions = async {
        require_kinds::<Single>(&host.api, deadline).await?;
        if groups {
            require_kinds::<Group>(&host.api, deadline).await?;
        }
        std::future::pending().await
    };
    tokio::select! {
        result = host.run_without_driver(&options.controller, SnapshotController { options: &options, groups }) => result,
        result = definitions => result,
    }
}

/// Exiting stops a rollout whose CRDs were forgotten, before it replaces a working controller. Other errors are for
/// the watches to report.
async fn require_kinds<F: Flavour>(api: &Api, deadline: Instant) -> Result<()> {
    for kind in [F::Snapshot::KIND, F::Content::KIND, F::Class::KIND] {
        while matches!(api.serves(kind).await, Ok(false)) {
            ensure!(
                Instant::now() < deadline,
                "the cluster has no {} in {}; install the CRDs",
                kind.name,
                kind.api_version
            );
            sleep(CRD_POLL).await;
        }
    }
    Ok(())
}

struct SnapshotController<'a> {
    options: &'a Options,
    groups: bool,
}

impl Controller<NoDriver> for SnapshotController<'_> {
    fn lease_name(&self) -> String {
        LEASE_NAME.into()
    }

    fn event_source(&self, _: &str) -> String {
        "snapshot-controller".into()
    }

    async fn lead(&self, term: &Term<NoDriver>) -> Result<()> {
        if let Some(context) = term.unless_stopping(Context::open(self, term)).await {
            context.run().await;
        }
        Ok(())
    }
}
