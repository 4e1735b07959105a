//! `csi-provisioner`: creates a volume for each claim, and deletes it when the claim is gone.
//!
//! The promise: every volume that we asked the driver for ends up with a PersistentVolume, is deleted, or is reported
//! as in doubt. [`journal`] and [`create`] keep it; [`delete`] removes data only on a live read.

mod capacity;
mod claim;
mod context;
mod create;
mod delete;
pub mod inspect;
mod journal;
mod metrics;
mod options;
mod parameters;
mod secrets;
mod source;
mod topology;

use anyhow::Result;
use cluster::{Controller, Host, Term};
use context::Context;
use journal::Journal;
use options::Settings;
pub use options::{ATTRIBUTES_CLASSES, CROSS_NAMESPACE, Options, TOPOLOGY};
use sidecar::Shutdown;

/// The Lease of its leader election.
pub fn lease_name(driver: &str) -> String {
    cluster::sanitise(driver)
}

pub async fn run(mut options: Options, shutdown: Shutdown) -> Result<()> {
    // Unlike the other sidecars, upstream's provisioner lets the variable outrank the flag.
    if let Some(path) = std::env::var_os("KUBECONFIG").filter(|path| !path.is_empty()) {
        options.sidecar.controller.kubeconfig = path;
    }
    let host = Host::start("csi-provisioner", &options.sidecar.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let settings = &Settings::new(options);
    let build = |driver: &str| Provisioner {
        settings,
        driver: driver.into(),
        journal: Journal::new(driver, settings.node.as_deref(), settings.flags.worker_threads),
        identity: identity(driver, settings.node.as_deref()),
    };
    host.run(&settings.flags.sidecar, csi::CallOptions::new(settings.flags.timeout), build).await
}

/// What outlives a term.
struct Provisioner<'a> {
    settings: &'a Settings,
    driver: String,
    journal: Journal,
    /// Stamped on each volume, in upstream's format.
    identity: String,
}

fn identity(driver: &str, node: Option<&str>) -> String {
    let node = node.map(|node| format!("-{node}")).unwrap_or_default();
    format!("{}-{}-{driver}{node}", jiff::Timestamp::now().as_millisecond(), fastrand::u32(..10_000))
}

impl Controller for Provisioner<'_> {
    fn lease_name(&self) -> String {
        lease_name(&self.driver)
    }

    fn event_source(&self, replica: &str) -> String {
        format!("{}_{replica}", self.driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        match term.unless_stopping(Context::open(self, term)).await {
            Some(context) => context.run().await,
            None => Ok(()),
        }
    }
}
