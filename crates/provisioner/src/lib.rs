//! `csi-provisioner`: creates a volume for each claim, and deletes it when the claim is gone.
//!
//! The promise: every volume that we asked the driver for ends up with a PersistentVolume, is deleted, or is reported
//! as in doubt. [`journal`] and [`create`] keep it; [`delete`] removes data only on a live read.

mod capacity;
mod claim;
mod context;
mod create;
mod delete;
mod journal;
mod metrics;
mod options;
mod parameters;
mod secrets;
mod source;
mod topology;

use anyhow::Result;
use cluster::{Controller, Term};
use context::Context;
use journal::Journal;
pub use options::Options;
use options::Settings;
use sidecar::Shutdown;

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let settings = Settings::new(options)?;
    let build = |driver: &str| Provisioner {
        settings: &settings,
        journal: Journal::new(driver, settings.node.as_deref(), settings.flags.worker_threads),
        identity: identity(driver, settings.node.as_deref()),
    };
    cluster::run(&settings.flags.controller, csi::CallOptions::new(settings.flags.timeout), shutdown, build).await
}

/// What outlives a term.
struct Provisioner<'a> {
    settings: &'a Settings,
    journal: Journal,
    /// Stamped on each volume, in upstream's format.
    identity: String,
}

fn identity(driver: &str, node: Option<&str>) -> String {
    let node = node.map(|node| format!("-{node}")).unwrap_or_default();
    format!("{}-{}-{driver}{node}", jiff::Timestamp::now().as_millisecond(), fastrand::u32(..10_000))
}

impl Controller for Provisioner<'_> {
    const PROGRAM: &'static str = "csi-provisioner";

    fn lease_name(driver: &str) -> String {
        cluster::sanitise(driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        match term.unless_stopping(Context::open(self, term)).await {
            Some(context) => context.run().await,
            None => Ok(()),
        }
    }
}
