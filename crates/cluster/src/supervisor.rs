//! Runs a controller for as long as the process lives, one term after another.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use csi::{CallOptions, Driver, Fence, Info, Monitor};
use futures::future::{FutureExt, LocalBoxFuture};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::lease::Elector;
use crate::term::Backend;
use crate::{Api, ControllerFlags, Host, NoDriver, Recorder, SidecarFlags, Term};

/// Together with the Lease's release and the last Events, this fits a Pod's default 30 seconds to end.
const DRAIN_LIMIT: Duration = Duration::from_secs(10);
const EVENT_FLUSH_LIMIT: Duration = Duration::from_secs(2);
const ABSENCE_TO_END_CAMPAIGN: Duration = Duration::ZERO;

/// The value outlives a term, so it can remember what the next one must know.
pub trait Controller<D = Driver> {
    fn lease_name(&self) -> String;

    /// The component that its Events name. `replica` is this process's name in elections.
    fn event_source(&self, replica: &str) -> String;

    /// Works until the term is stopping, then finishes what it has begun. An error ends the process.
    /// The future is dropped when the Lease is lost.
    fn lead(&self, term: &Term<D>) -> impl Future<Output = Result<()>>;
}

impl Host {
    /// Returns on shutdown, or for bad configuration. `build` is given the driver's name.
    pub async fn run<C: Controller>(
        &self,
        flags: &SidecarFlags,
        calls: CallOptions,
        build: impl Fn(&str) -> C,
    ) -> Result<()> {
        let monitor = self.monitor(&flags.csi_address, &calls);
        while let Some(first) = self.shutdown.unless_requested(monitor.ready()).await {
            let controller = build(&first.name);
            let mut seat = Seat::new(self, &flags.controller, &controller)?;
            let same_driver = |info: &std::sync::Arc<Info>| info.name == first.name;
            while let Some(info) = self.shutdown.unless_requested(monitor.ready()).await.filter(same_driver) {
                let Some(fence) = seat.campaign(driver_is_gone(monitor, &info).boxed_local()).await else { continue };
                let term = seat.term(Driver::new(monitor, info.clone(), fence.clone(), calls.clone()));
                let stop = reason_to_stop(&flags.controller, monitor, &info);
                seat.lead(&term, &fence, controller.lead(&term).boxed_local(), stop.boxed_local()).await?;
            }
            seat.flush().await;
        }
        Ok(())
    }

    /// Like [`run`](Self::run), for a controller that serves all drivers and calls none.
    pub async fn run_without_driver(
        &self,
        flags: &ControllerFlags,
        controller: impl Controller<NoDriver>,
    ) -> Result<()> {
        let mut seat = Seat::new(self, flags, &controller)?;
        while let Some(fence) = seat.campaign(pending().boxed_local()).await {
            let term = seat.term(NoDriver);
            seat.lead(&term, &fence, controller.lead(&term).boxed_local(), pending().boxed_local()).await?;
        }
        seat.flush().await;
        Ok(())
    }
}

/// One controller's place in a process.
struct Seat<'a> {
    host: &'a Host,
    flags: &'a ControllerFlags,
    api: Api,
    events: Recorder,
    elector: Option<Elector>,
}

impl<'a> Seat<'a> {
    fn new<D>(host: &'a Host, flags: &'a ControllerFlags, controller: &impl Controller<D>) -> Result<Self> {
        let api = host.api.with_rate(flags.rate());
        let events = Recorder::start(&api, controller.event_source(&host.identity));
        let elect = || Elector::new(host, events.clone(), &flags.election, controller.lease_name());
        let elector = flags.election.enabled.then(elect).transpose()?;
        Ok(Self { host, flags, api, events, elector })
    }

    async fn campaign(&mut self, give_up: LocalBoxFuture<'_, ()>) -> Option<Fence> {
        let win = async {
            let Some(elector) = &mut self.elector else { return Some(Fence::always_open()) };
            tokio::select! {
                fence = elector.campaign() => Some(fence),
                () = give_up => None,
            }
        };
        self.host.shutdown.unless_requested(win).await.flatten()
    }

    fn term<D>(&self, driver: D) -> Term<D> {
        Term {
            api: self.api.clone(),
            driver,
            events: self.events.clone(),
            namespace: self.flags.election.namespace(),
            backoff: self.flags.backoff(),
            stopping: CancellationToken::new(),
        }
    }

    async fn lead(
        &mut self,
        term: &Term<impl Backend>,
        fence: &Fence,
        work: LocalBoxFuture<'_, Result<()>>,
        reason_to_stop: LocalBoxFuture<'_, &'static str>,
    ) -> Result<()> {
        let shutdown = &self.host.shutdown;
        let reason =
            async { shutdown.unless_requested(reason_to_stop).await.unwrap_or("the process is shutting down") };
        let work = async {
            term.unless_stopping(term.api.dial()).await;
            work.await
        };
        let work = Box::pin(work_then_drain(work, reason, &term.stopping));
        let Some(elector) = &mut self.elector else { return work.await };
        let finished = tokio::select! {
            biased;
            () = elector.hold(fence) => None,
            result = work => Some(result),
        };
        if finished.is_none() {
            log::warn!("Lost the Lease; work has stopped");
        }
        elector.step_down(finished.is_some() && !term.driver.has_unresolved_calls()).await;
        finished.unwrap_or(Ok(()))
    }

    async fn flush(self) {
        let _ = timeout(EVENT_FLUSH_LIMIT, self.events.flushed()).await;
    }
}

/// A replica without its driver does not campaign.
async fn driver_is_gone(monitor: &Monitor, info: &Info) {
    tokio::select! {
        () = monitor.away_for(ABSENCE_TO_END_CAMPAIGN) => {}
        () = monitor.changed_from(info) => {}
    }
}

async fn reason_to_stop(flags: &ControllerFlags, monitor: &Monitor, info: &Info) -> &'static str {
    // Another replica may have a working driver. Without election there is nobody to make way for.
    let driver_stays_away = async {
        if flags.election.enabled { monitor.away_for(flags.election.lease_duration).await } else { pending().await }
    };
    tokio::select! {
        () = monitor.changed_from(info) => "the driver has a new name or new capabilities",
        () = driver_stays_away => "the driver stays away",
    }
}

async fn work_then_drain(
    work: impl Future<Output = Result<()>>,
    reason_to_stop: impl Future<Output = &'static str>,
    stopping: &CancellationToken,
) -> Result<()> {
    let mut work = pin!(work);
    tokio::select! {
        result = &mut work => return result,
        reason = reason_to_stop => log::info!("Finishing the work in progress: {reason}"),
    }
    stopping.cancel();
    timeout(DRAIN_LIMIT, work).await.unwrap_or_else(|_| {
        log::warn!("Leaving unfinished work to the next leader");
        Ok(())
    })
}
