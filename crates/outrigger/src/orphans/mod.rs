//! `outrigger orphans`: what a driver holds that no object refers to. It makes no call that changes anything.
//!
//! The backend is listed before and after the objects. A delete in flight is gone from the second listing, and a create
//! in flight is either missing from the first or shows in the objects as a request.

mod backend;
mod references;
mod report;

use std::time::Duration;

use anyhow::Result;
use backend::{Backend, Holdings};
use references::References;
use report::{Orphan, Orphans};
use sidecar::flags::positive_duration;

use crate::cli::{Access, count};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// The driver's socket
    #[arg(long, default_value = "/run/csi/socket", value_name = "PATH", value_parser = csi::Address::unix)]
    csi_address: csi::Address,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = positive_duration)]
    timeout: Duration,
}

pub async fn run(args: &Args, access: &Access) -> Result<Orphans> {
    let backend = Backend::connect(&args.csi_address, args.timeout).await?;
    let (api, _) = access.connect().await?;
    let before = backend.list().await;
    let references = References::read(&api, backend.name(), !before.snapshots.is_empty()).await?;
    let lasting = backend.list().await.also_in(&before);
    Ok(compare(backend.name(), lasting, references))
}

fn compare(driver: &str, holdings: Holdings, references: References) -> Orphans {
    let Holdings { volumes, snapshots, mut notes, failures } = holdings;
    let unlisted = references.volumes_missing_from(volumes.keys());
    let volumes = volumes.into_iter().filter(|(id, _)| !references.has_volume(id));
    let volumes: Vec<_> =
        volumes.map(|(id, bytes)| Orphan { id, bytes, doubt: references.doubt_about_volume(bytes) }).collect();
    if unlisted > 0 && !volumes.is_empty() {
        let handles = count(unlisted, "handle");
        notes.push(format!(
            "The driver did not list {handles} in use. If it spells IDs in two ways, these are no orphans"
        ));
    }
    let snapshots =
        snapshots.into_values().filter(|snapshot| !references.has_snapshot(snapshot)).map(|snapshot| Orphan {
            doubt: references.doubt_about_snapshot(&snapshot),
            bytes: snapshot.size_bytes,
            id: snapshot.snapshot_id,
        });
    let snapshots = snapshots.collect();
    let failures = [failures, references.failures].concat();
    Orphans { driver: driver.into(), volumes, snapshots, parked: references.parked, notes, failures }
}
