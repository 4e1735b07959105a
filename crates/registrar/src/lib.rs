//! `csi-node-driver-registrar`: tells the kubelet where a driver listens.
//!
//! The kubelet watches a directory. For each new socket in it, it asks who is there, and reports whether it could
//! register that plugin. So making the socket anew is how to ask for another try.

mod authority;
mod health;
mod options;
mod server;
mod socket;
mod standing;

use std::time::Duration;

use anyhow::{Result, ensure};
use csi::{CallOptions, Connection};
use health::Health;
pub use options::Options;
use server::Plugin;
use sidecar::Shutdown;
use sidecar::http::Routes;
use socket::{Occupant, Socket};
use standing::Standing;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

const CHECK_PERIOD: Duration = Duration::from_millis(500);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    serve(options, shutdown, Routes::default(), "/healthz").await
}

/// Adds its health checks to `routes` once the driver is known, and serves those if the options name an address.
pub async fn serve(options: Options, shutdown: Shutdown, routes: Routes, health_path: &str) -> Result<()> {
    if options.is_probe() {
        return Ok(());
    }
    let directory = &options.plugin_registration_path;
    ensure!(directory.is_dir(), "--plugin-registration-path: {} is not a directory", directory.display());
    let http_endpoint = options.http_endpoint();
    let calls = CallOptions::new(options.timeout);
    let ask_name = || async { Connection::open(&options.csi_address).await?.driver_name(&calls).await };
    let Some(name) = shutdown.unless_requested(csi::wait_for_driver(ask_name)).await else { return Ok(()) };
    ensure!(!name.contains('/') && !name.starts_with('.'), "the driver's name {name:?} cannot be a socket's name");

    let path = directory.join(format!("{name}-reg.sock"));
    let standing = watch::Sender::new(Standing::new(Instant::now()));
    let socket = Socket::bind(&path)?;
    let routes = Health { path, name: name.clone(), calls, standing: standing.subscribe() }.add_to(routes, health_path);
    if let Some(endpoint) = http_endpoint {
        routes.serve(&endpoint).await?;
    }
    let plugin = Plugin { name, endpoint: options.kubelet_registration_path, standing };
    shutdown.unless_requested(stay_registered(socket, plugin)).await;
    Ok(())
}

async fn stay_registered(mut socket: Socket, plugin: Plugin) {
    let mut checks = interval(CHECK_PERIOD);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut failing = false;
    loop {
        tokio::select! {
            accepted = socket.accept() => match accepted {
                Ok(stream) => drop(tokio::spawn(plugin.clone().serve(stream))),
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            _ = checks.tick() => {
                let result = check(&mut socket, &plugin.standing).await;
                if let (false, Err(error)) = (std::mem::replace(&mut failing, result.is_err()), result) {
                    log::error!(err:% = error; "Cannot restore the registration socket; trying again");
                }
            }
        }
    }
}

async fn check(socket: &mut Socket, standing: &watch::Sender<Standing>) -> Result<()> {
    let occupant = socket.occupant().await;
    let reason = match occupant {
        Occupant::Nobody => "it is gone",
        Occupant::Us if standing.borrow().is_due_for_retry(Instant::now()) => "the driver is not registered",
        Occupant::Us | Occupant::Successor => return Ok(()),
    };
    socket.renew()?;
    log::warn!("Made the registration socket anew, because {reason}");
    standing.send_modify(|standing| standing.offered(Instant::now()));
    Ok(())
}
