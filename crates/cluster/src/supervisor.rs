//! Runs a controller for as long as the process lives, one term after another.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use csi::{CallOptions, Driver, Fence, Info, Monitor};
use sidecar::Shutdown;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::lease::{Elector, identity};
use crate::{Api, ControllerFlags, Recorder, Term, client};

/// Together with the Lease's release and the last Events, this fits a Pod's default 30 seconds to end.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const EVENT_FLUSH_LIMIT: Duration = Duration::from_secs(2);
const ABSENCE_TO_END_CAMPAIGN: Duration = Duration::ZERO;

/// The work for one driver. The value outlives a term, so it can remember what the next one must know.
pub trait Controller {
    /// Upstream's program name.
    const PROGRAM: &'static str;

    fn lease_name(driver: &str) -> String;

    /// Works until the term is stopping, then finishes what it has begun. An error ends the process.
    /// The future is dropped when the Lease is lost.
    fn lead(&self, term: &Term) -> impl Future<Output = Result<()>>;
}

/// Returns on shutdown, or for bad configuration. `build` is given the driver's name.
pub async fn run<C: Controller>(
    flags: &ControllerFlags,
    calls: CallOptions,
    shutdown: Shutdown,
    build: impl Fn(&str) -> C,
) -> Result<()> {
    flags.election.check()?;
    let config = client::config::load(&flags.kubeconfig, &flags.master).await?;
    let api = Api::connect(&config, C::PROGRAM, flags.rate())?;
    // Renewals get a connection and a budget of their own, so that no amount of work can delay them.
    let lease_api = flags.election.enabled.then(|| Api::connect(&config, C::PROGRAM, None)).transpose()?;
    flags.serve_http().await?;
    let monitor = Monitor::start(flags.csi_address.clone(), calls);
    let me = identity();
    while let Some(info) = shutdown.unless_requested(monitor.ready()).await {
        let events = Recorder::start(&api, format!("{}_{me}", info.name));
        let elector = lease_api
            .clone()
            .map(|api| Elector::new(api, events.clone(), &flags.election, C::lease_name(&info.name), me.clone()));
        let mut supervisor = Supervisor { flags, api: &api, monitor: &monitor, shutdown: &shutdown, events, elector };
        supervisor.serve(&info.name, &build(&info.name)).await?;
    }
    Ok(())
}

struct Supervisor<'a> {
    flags: &'a ControllerFlags,
    api: &'a Api,
    monitor: &'a Monitor,
    shutdown: &'a Shutdown,
    events: Recorder,
    elector: Option<Elector>,
}

impl Supervisor<'_> {
    /// Returns on shutdown, or when the driver comes back under another name.
    async fn serve(&mut self, driver: &str, controller: &impl Controller) -> Result<()> {
        let (shutdown, monitor) = (self.shutdown, self.monitor);
        while let Some(info) = shutdown.unless_requested(monitor.ready()).await.filter(|info| *info.name == *driver) {
            if let Some(fence) = self.campaign(&info).await {
                self.lead(controller, info, fence).await?;
            }
        }
        let _ = timeout(EVENT_FLUSH_LIMIT, self.events.flushed()).await;
        Ok(())
    }

    /// A replica without its driver does not campaign.
    async fn campaign(&mut self, info: &Info) -> Option<Fence> {
        let Some(elector) = &mut self.elector else { return Some(Fence::always_open()) };
        tokio::select! {
            fence = elector.campaign() => Some(fence),
            () = self.monitor.away_for(ABSENCE_TO_END_CAMPAIGN) => None,
            () = self.monitor.changed_from(info) => None,
            () = self.shutdown.requested() => None,
        }
    }

    async fn lead(&mut self, controller: &impl Controller, info: Arc<Info>, fence: Fence) -> Result<()> {
        let term = Term {
            api: self.api.clone(),
            driver: Driver::new(self.monitor, info, fence.clone()),
            events: self.events.clone(),
            namespace: self.flags.election.namespace(),
            backoff: self.flags.backoff(),
            stopping: CancellationToken::new(),
        };
        let reason = reason_to_stop(self.flags, self.monitor, self.shutdown, term.driver.info());
        let work = async {
            term.unless_stopping(term.api.dial()).await;
            controller.lead(&term).await
        };
        let work = Box::pin(work_then_drain(work, reason, &term));
        let Some(elector) = &mut self.elector else { return work.await };
        let finished = tokio::select! {
            biased;
            () = elector.hold(&fence) => None,
            result = work => Some(result),
        };
        if finished.is_none() {
            log::warn!("Lost the Lease; work has stopped");
        }
        elector.step_down(finished.is_some() && !term.driver.has_unresolved_calls()).await;
        finished.unwrap_or(Ok(()))
    }
}

async fn reason_to_stop(flags: &ControllerFlags, monitor: &Monitor, shutdown: &Shutdown, info: &Info) -> &'static str {
    // Another replica may have a working driver. Without election there is nobody to make way for.
    let driver_stays_away = async {
        if flags.election.enabled { monitor.away_for(flags.election.lease_duration).await } else { pending().await }
    };
    tokio::select! {
        () = shutdown.requested() => "the process is shutting down",
        () = monitor.changed_from(info) => "the driver has a new name or new capabilities",
        () = driver_stays_away => "the driver stays away",
    }
}

async fn work_then_drain(
    work: impl Future<Output = Result<()>>,
    reason_to_stop: impl Future<Output = &'static str>,
    term: &Term,
) -> Result<()> {
    let mut work = pin!(work);
    tokio::select! {
        result = &mut work => return result,
        reason = reason_to_stop => log::info!("Finishing the work in progress: {reason}"),
    }
    term.stopping.cancel();
    timeout(DRAIN_LIMIT, work).await.unwrap_or_else(|_| {
        log::warn!("Leaving unfinished work to the next leader");
        Ok(())
    })
}
