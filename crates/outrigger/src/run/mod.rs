//! `outrigger run`: several programs in one process. Each controller still holds its own Lease.

mod route;

use std::process::ExitCode;

use anyhow::{Context, Result};
use cluster::Host;
use futures::future::{FutureExt, join_all};
pub use route::{Plan, ProcessFlags};
use sidecar::Shutdown;
use sidecar::http::Routes;

use crate::program::{Options, Program};

pub fn main(flags: &[String]) -> ExitCode {
    match Plan::read(flags) {
        Ok(Plan { process, programs }) => {
            sidecar::start(process, async |flags, shutdown| run(flags, programs, shutdown).await)
        }
        Err(exit) => exit.print(),
    }
}

async fn run(flags: ProcessFlags, programs: Vec<(Program, Options)>, shutdown: Shutdown) -> Result<()> {
    programs.iter().try_for_each(|(program, options)| options.ensure_usable().context(program.name()))?;
    let controllers: Vec<_> = programs.iter().filter_map(|(_, options)| options.controller()).collect();
    let mut routes = Routes::default().metrics(&flags.metrics_path);
    let mut host = None;
    if let Some(first) = controllers.first() {
        host = Some(Host::connect("outrigger", first, shutdown.clone(), controllers.len() > 1).await?);
        routes = routes.leader_election();
    }
    if let Some(address) = flags.http_address() {
        routes.clone().serve(&address).await?;
    }
    // A program that fails ends the process, but the others first finish their work and hand over their Leases.
    let serve = async |(program, options): (Program, Options)| {
        let result = serve(options, host.as_ref(), routes.clone(), shutdown.clone()).await;
        result.with_context(|| program.name()).inspect_err(|_| shutdown.request())
    };
    join_all(programs.into_iter().map(serve)).await.into_iter().collect()
}

async fn serve(options: Options, host: Option<&Host>, routes: Routes, shutdown: Shutdown) -> Result<()> {
    let host = || host.context("a controller needs the API server");
    let work = match options {
        Options::Provisioner(options) => provisioner::serve(*options, host()?).boxed_local(),
        Options::Attacher(options) => attacher::serve(*options, host()?).boxed_local(),
        Options::Resizer(options) => resizer::serve(*options, host()?).boxed_local(),
        Options::Snapshotter(options) => snapshotter::serve(*options, host()?).boxed_local(),
        Options::SnapshotController(options) => snapshot_controller::serve(*options, host()?).boxed_local(),
        Options::HealthMonitor(options) => health_monitor::serve(*options, host()?).boxed_local(),
        Options::Registrar(options) => registrar::serve(*options, shutdown, routes, "/healthz/registrar").boxed_local(),
        Options::Livenessprobe(options) => {
            livenessprobe::add_route(&options, routes);
            shutdown.requested().map(Ok).boxed_local()
        }
    };
    work.await
}
