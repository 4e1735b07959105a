//! `csi-attacher`: publishes a volume to a node for each VolumeAttachment, and unpublishes it again.
//!
//! An attachment keeps its finalizer for as long as the backend may hold it. All that a detach needs is written on
//! the attachment before the first call, so that it outlives the PersistentVolume, the node and this process.

mod attach;
mod context;
mod detach;
mod drift;
mod options;
mod record;
mod state;
mod upkeep;

use anyhow::Result;
use cluster::{Controller, Term};
use context::Context;
use csi::CallOptions;
pub use options::Options;
use sidecar::Shutdown;
use sidecar::flags::FeatureGates;

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let log_limit = usize::try_from(options.max_grpc_log_length).ok().filter(|limit| *limit > 0);
    let calls = CallOptions { log_limit, ..CallOptions::new(options.timeout) };
    let writes_error_codes = FeatureGates::merge(&options.feature_gates).enabled(options::ERROR_CODES);
    cluster::run(&options.controller, calls, shutdown, |_| Attacher { options: &options, writes_error_codes }).await
}

struct Attacher<'a> {
    options: &'a Options,
    writes_error_codes: bool,
}

impl Controller for Attacher<'_> {
    const PROGRAM: &'static str = "csi-attacher";

    fn lease_name(driver: &str) -> String {
        cluster::sanitise(&format!("external-attacher-leader-{driver}"))
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        if let Some(context) = term.unless_stopping(Context::open(self, term)).await {
            context.run().await;
        }
        Ok(())
    }
}
