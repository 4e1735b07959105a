//! `csi-attacher`: publishes a volume to a node for each VolumeAttachment, and unpublishes it again.
//!
//! An attachment keeps its finalizer for as long as the backend may hold it. All that a detach needs is written on
//! the attachment before the first call, so that it outlives the PersistentVolume, the node and this process.

mod attach;
mod context;
mod detach;
mod drift;
mod notes;
mod options;
mod record;
mod state;
mod upkeep;
mod vanished;

use anyhow::Result;
use cluster::{Controller, Host, Term};
use context::Context;
use csi::CallOptions;
pub use options::Options;
use sidecar::Shutdown;
use sidecar::flags::FeatureGates;

/// The Lease of its leader election.
pub fn lease_name(driver: &str) -> String {
    cluster::sanitise(&format!("external-attacher-leader-{driver}"))
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let host = Host::start("csi-attacher", &options.sidecar.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let log_limit = usize::try_from(options.max_grpc_log_length).ok().filter(|limit| *limit > 0);
    let calls = CallOptions { log_limit, ..CallOptions::new(options.timeout) };
    let writes_error_codes = FeatureGates::merge(&options.feature_gates).enabled(options::ERROR_CODES);
    host.run(&options.sidecar, calls, |driver| Attacher {
        options: &options,
        driver: driver.into(),
        writes_error_codes,
    })
    .await
}

struct Attacher<'a> {
    options: &'a Options,
    driver: String,
    writes_error_codes: bool,
}

impl Controller for Attacher<'_> {
    fn lease_name(&self) -> String {
        lease_name(&self.driver)
    }

    fn event_source(&self, replica: &str) -> String {
        format!("{}_{replica}", self.driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        if let Some(context) = term.unless_stopping(Context::open(self, term)).await {
            context.run().await;
        }
        Ok(())
    }
}
