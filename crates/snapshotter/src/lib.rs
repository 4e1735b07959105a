//! `csi-snapshotter`: takes and deletes the backend's snapshots for VolumeSnapshotContents and their group kind.
//!
//! A content carries its finalizer and the being-created annotation before the driver is asked. The annotation goes
//! only when the content has the snapshot's handle, or nothing can exist. So no deletion overtakes a create.

mod calls;
mod context;
mod delete;
mod options;
mod plan;
mod query;
mod take;

use anyhow::{Result, ensure};
use cluster::{Controller, Host, Term};
use context::Context;
use csi::{CallOptions, Capability};
use futures::future::OptionFuture;
pub use options::Options;
use options::Settings;
use sidecar::Shutdown;
use snapshots::{Group, Single};
use take::Attempts;

/// The Lease of its leader election.
pub fn lease_name(driver: &str) -> String {
    cluster::sanitise(&format!("external-snapshotter-leader-{driver}"))
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let host = Host::start("csi-snapshotter", &options.sidecar.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let settings = &Settings::new(options);
    let build = |driver: &str| Snapshotter { settings, driver: driver.into(), attempts: Default::default() };
    host.run(&settings.flags.sidecar, CallOptions::new(settings.flags.timeout), build).await
}

struct Snapshotter<'a> {
    settings: &'a Settings,
    driver: String,
    /// For single snapshots, and for groups.
    attempts: [Attempts; 2],
}

impl Controller for Snapshotter<'_> {
    fn lease_name(&self) -> String {
        lease_name(&self.driver)
    }

    fn event_source(&self, _: &str) -> String {
        format!("csi-snapshotter {}", self.driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        let can = term.driver.info().can(Capability::CreateDeleteSnapshot);
        ensure!(can, "the driver lacks the CREATE_DELETE_SNAPSHOT capability");
        let (settings, [for_singles, for_groups]) = (self.settings, &self.attempts);
        let mut singles = Context::<Single>::open(term, settings, for_singles, None);
        let groups =
            settings.groups.then(|| Context::<Group>::open(term, settings, for_groups, Some(singles.queue.clone())));
        singles.groups = groups.as_ref().map(|groups| &groups.contents);
        // Each waits for its own caches, so a cluster without the group kinds still gets single snapshots.
        tokio::join!(singles.run(), OptionFuture::from(groups.as_ref().map(Context::run)));
        Ok(())
    }
}
