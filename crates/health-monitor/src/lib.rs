//! `csi-external-health-monitor-controller`: tells claims, through Events, when the driver finds their volume
//! unhealthy, or when the node of their Pod fails. It changes nothing else.

mod checks;
mod nodes;
mod reports;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use cluster::view::Volume;
use cluster::{Cache, Change, Controller, Host, Id, Queue, RETIRED_ELECTION_FLAGS, SidecarFlags, Term, Watch};
use csi::{CallOptions, Capability};
use futures::future::OptionFuture;
use reports::Reports;
use sidecar::Shutdown;
use sidecar::flags::{self, Check, Retired, positive_duration};

/// Reports the unhealthy volumes of a CSI driver, as Events on their claims.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-external-health-monitor-controller")]
pub struct Options {
    #[command(flatten)]
    pub sidecar: SidecarFlags,
    /// The deadline of each call to the driver
    #[arg(long, default_value = "15s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// The time between listings, for a driver that lists its volumes
    #[arg(long, default_value = "5m", value_parser = positive_duration)]
    pub list_volumes_interval: Duration,
    /// The time between checks of one volume, for a driver that does not
    #[arg(long, default_value = "1m", value_parser = positive_duration)]
    pub monitor_interval: Duration,
    /// How many such checks may run at once
    #[arg(long, default_value = "10", value_parser = flags::workers)]
    pub worker_threads: usize,
    /// Also report failed nodes to the claims of their Pods
    #[arg(long)]
    pub enable_node_watcher: bool,
}

impl flags::Options for Options {
    /// What these sweeps would find is followed as it happens.
    const RETIRED: &'static [Retired] = &[
        RETIRED_ELECTION_FLAGS[0],
        Retired::Valued("node-list-add-interval"),
        Retired::Valued("resync"),
        Retired::Valued("volume-list-add-interval"),
    ];

    fn check(&self, check: &mut Check) {
        self.sidecar.controller.check(check);
    }
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let host = Host::start("csi-external-health-monitor-controller", &options.sidecar.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let build = |driver: &str| Monitor { options: &options, driver: driver.into() };
    host.run(&options.sidecar, CallOptions::new(options.timeout), build).await
}

struct Monitor<'a> {
    options: &'a Options,
    driver: String,
}

/// A bound volume of our driver.
#[derive(PartialEq)]
struct Watched {
    handle: Box<str>,
    claim: Id,
}

impl Watched {
    fn of(Volume { metadata, spec, status }: Volume, driver: &str) -> Option<Self> {
        let source = spec.csi.filter(|source| source.driver == driver)?;
        let claim = spec.claim_ref.filter(|_| status.phase == "Bound" && !metadata.is_deleting())?;
        Some(Self { handle: source.volume_handle.into(), claim: claim.id() })
    }

    /// The claim as a Pod names it.
    fn claim_name(&self) -> &str {
        self.claim.as_str().strip_suffix(self.claim.uid()).unwrap_or_default()
    }
}

struct Context<'a> {
    term: &'a Term,
    options: &'a Options,
    /// Indexed by handle, and by the claim's name.
    volumes: Cache<Volume, Watched>,
    reports: Rc<Reports>,
}

impl Controller for Monitor<'_> {
    fn lease_name(&self) -> String {
        cluster::sanitise(&format!("external-health-monitor-leader-{}", self.driver))
    }

    fn event_source(&self, _: &str) -> String {
        format!("csi-pv-monitor-controller-{}", self.driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        let can = |capability| term.driver.info().can(capability);
        ensure!(
            can(Capability::VolumeCondition) && (can(Capability::ListVolumes) || can(Capability::GetVolume)),
            "the driver needs the VOLUME_CONDITION capability, and LIST_VOLUMES or GET_VOLUME"
        );
        let queue = (!can(Capability::ListVolumes)).then(|| Queue::new("csi-monitor-pv-queue"));
        let Some(context) = term.unless_stopping(self.open(term, queue.clone())).await else { return Ok(()) };
        log::info!("Serving health checks");
        let checks = async {
            match &queue {
                Some(queue) => context.check_each(queue).await,
                None => context.check_by_listing().await,
            }
        };
        tokio::join!(checks, OptionFuture::from(self.options.enable_node_watcher.then(|| context.watch_nodes())));
        Ok(())
    }
}

impl<'a> Monitor<'a> {
    async fn open(&self, term: &'a Term, queue: Option<Queue>) -> Context<'a> {
        let (driver, reports) = (self.driver.clone(), Rc::new(Reports::new(term.events.clone())));
        let known = reports.clone();
        let on_change = move |change: Change<Watched>| {
            change.old.iter().for_each(|old| known.forget(&old.claim));
            if let Some(queue) = &queue {
                queue.add(&change.id, change.urgency);
            }
        };
        let keep = move |volume| Watched::of(volume, &driver);
        let volumes = Cache::open_indexed(
            &term.api,
            Watch::default(),
            keep,
            |volume| vec![&volume.handle, volume.claim_name()],
            on_change,
        );
        volumes.synced().await;
        let is_ours = |claim: &Id| !volumes.indexed(claim.without_uid().as_str()).is_empty();
        reports.recall(&term.api, is_ours).await;
        Context { term, options: self.options, volumes, reports }
    }
}
