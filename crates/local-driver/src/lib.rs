//! A small CSI driver for one machine, for the demo and the tests.
//!
//! A file system volume is a directory, whose size is recorded but not enforced. A block volume is a sparse file on
//! a loop device. Calls run one at a time, so they need no locks.

mod controller;
mod identity;
mod mounts;
mod node;
mod snapshots;
#[cfg(test)]
mod specification;
mod store;
mod volumes;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use csi::Address;
use csi::v1::controller_server::ControllerServer;
use csi::v1::group_controller_server::GroupControllerServer;
use csi::v1::identity_server::IdentityServer;
use csi::v1::node_server::NodeServer;
use csi::v1::{Topology, VolumeCapability, volume_capability};
use sidecar::Shutdown;
use store::Store;
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::{Response, Status};

const NAME: &str = "local.csi.outrigger";
const TOPOLOGY_KEY: &str = "local.csi.outrigger/node";

/// A CSI driver that keeps volumes in a directory of this machine.
#[derive(clap::Parser, Debug)]
#[command(name = "local-driver")]
pub struct Options {
    /// The socket to listen on, which this process's user and group may use
    #[arg(long, default_value = "/run/csi/socket", value_parser = Address::unix)]
    endpoint: Address,
    /// The directory that holds the volumes
    #[arg(long, default_value = "/var/lib/local-driver")]
    root: PathBuf,
    /// This machine's node name
    #[arg(long, default_value = "local")]
    node_id: String,
    /// A directory to make writable for this process's group, so that a sidecar in it need not be root
    #[arg(long)]
    share_with_group: Vec<PathBuf>,
}

impl sidecar::flags::Options for Options {}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let Address::Unix(socket) = &options.endpoint else { bail!("--endpoint must be a socket") };
    let driver = Driver { store: Store::open(&options.root)?, node: options.node_id };
    for directory in &options.share_with_group {
        let share = std::os::unix::fs::chown(directory, None, Some(rustix::process::getegid().as_raw()));
        let share = share.and_then(|()| fs::set_permissions(directory, Permissions::from_mode(0o770)));
        share.with_context(|| format!("cannot share {}", directory.display()))?;
    }
    store::ignore_missing(fs::remove_file(socket))?;
    let listener = UnixListener::bind(socket).with_context(|| format!("cannot listen on {}", socket.display()))?;
    fs::set_permissions(socket, Permissions::from_mode(0o660))?;
    let server = tonic::transport::Server::builder()
        .add_service(IdentityServer::new(driver.clone()))
        .add_service(ControllerServer::new(driver.clone()))
        .add_service(GroupControllerServer::new(driver.clone()))
        .add_service(NodeServer::new(driver))
        .serve_with_incoming(UnixListenerStream::new(listener));
    shutdown.unless_requested(server).await.transpose()?;
    Ok(fs::remove_file(socket)?)
}

#[derive(Clone)]
struct Driver {
    store: Store,
    node: String,
}

impl Driver {
    fn topology(&self) -> Topology {
        Topology { segments: [(TOPOLOGY_KEY.into(), self.node.clone())].into() }
    }
}

type Reply<T> = Result<Response<T>, Status>;

fn required<'a>(field: &str, value: &'a str) -> Result<&'a str, Status> {
    if value.is_empty() { Err(Status::invalid_argument(format!("{field} is required"))) } else { Ok(value) }
}

/// Whether a capability that we support is for a block volume.
fn wants_block(capability: Option<&VolumeCapability>) -> Result<bool, Status> {
    use volume_capability::access_mode::Mode;
    let parts = capability.and_then(|capability| capability.access_type.as_ref().zip(capability.access_mode));
    let (access_type, access) =
        parts.ok_or_else(|| Status::invalid_argument("a complete volume capability is required"))?;
    match access.mode() {
        Mode::SingleNodeWriter
        | Mode::SingleNodeReaderOnly
        | Mode::SingleNodeSingleWriter
        | Mode::SingleNodeMultiWriter => Ok(matches!(access_type, volume_capability::AccessType::Block(_))),
        _ => Err(Status::invalid_argument("a local volume can be used by one node only")),
    }
}
