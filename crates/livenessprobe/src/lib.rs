//! `livenessprobe`: answers `/healthz` by probing the driver.

use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use csi::{Address, CallOptions, Connection, Failure};
use sidecar::Shutdown;
use sidecar::flags::{self, Check, OrEmpty, positive_duration};
use sidecar::http::{self, Answer, ListenAddress, Routes};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout};

const DEFAULT_PORT: u16 = 9808;

/// Serves the health of a CSI driver over HTTP.
#[derive(clap::Parser, Debug)]
#[command(name = "livenessprobe")]
pub struct Options {
    /// The driver's socket
    #[arg(long, default_value = "/run/csi/socket", value_parser = Address::unix_or_tcp)]
    csi_address: Address,
    /// The time allowed for connecting to the driver and probing it
    #[arg(long, default_value = "3s", value_parser = positive_duration)]
    probe_timeout: Duration,
    /// Where to serve /healthz and metrics, such as :9808
    #[arg(long, default_value = "")]
    http_endpoint: OrEmpty<ListenAddress>,
    /// The port of /healthz, without --http-endpoint
    #[arg(long, default_value_t = DEFAULT_PORT)]
    health_port: u16,
    /// Where to serve metrics, without --http-endpoint
    #[arg(long, default_value = "")]
    metrics_address: OrEmpty<ListenAddress>,
    /// The path of the metrics page
    #[arg(long, default_value = "/metrics")]
    metrics_path: String,
}

impl flags::Options for Options {
    fn check(&self, check: &mut Check) {
        let has_old_addresses = self.metrics_address.0.is_some() || self.health_port != DEFAULT_PORT;
        check.refuse_if(
            self.http_endpoint.0.is_some() && has_old_addresses,
            "--http-endpoint cannot be combined with --metrics-address or --health-port",
        );
    }
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let health = add_route(&options, Routes::default());
    if let Some(endpoint) = &options.http_endpoint.0 {
        health.metrics(&options.metrics_path).serve(endpoint).await?;
    } else {
        health.serve(&ListenAddress::everywhere(options.health_port)).await?;
        if let Some(address) = &options.metrics_address.0 {
            Routes::default().metrics(&options.metrics_path).serve(address).await?;
        }
    }
    shutdown.requested().await;
    Ok(())
}

pub fn add_route(options: &Options, routes: Routes) -> Routes {
    let state = Mutex::new(State { calls: CallOptions::new(options.probe_timeout), last: None });
    let prober = Rc::new(Prober { address: options.csi_address.clone(), budget: options.probe_timeout, state });
    routes.route("/healthz", move || prober.clone().answer())
}

struct Prober {
    address: Address,
    budget: Duration,
    /// Locked during a probe, so that there is one connection to the driver at most.
    state: Mutex<State>,
}

struct State {
    calls: CallOptions,
    /// When the last probe ended, and how.
    last: Option<(Instant, Result<(), Failure>)>,
}

impl Prober {
    async fn answer(self: Rc<Self>) -> Answer {
        let cause = match timeout(self.budget, self.shared_probe()).await {
            Ok(Ok(())) => return http::ok(),
            Ok(Err(failure)) => failure.to_string(),
            Err(_) => format!("the driver did not answer within {:?}", self.budget),
        };
        log::warn!(err = cause.as_str(); "The driver is not healthy");
        http::failed(cause)
    }

    /// Requests that arrive during a probe share its result.
    async fn shared_probe(&self) -> Result<(), Failure> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        if let Some((_, result)) = state.last.as_ref().filter(|(ended, _)| *ended > asked) {
            return result.clone();
        }
        let result = self.probe(&mut state.calls).await;
        state.last = Some((Instant::now(), result.clone()));
        result
    }

    /// Connects afresh, since a driver that can take no new connection is of no use to the kubelet.
    async fn probe(&self, calls: &mut CallOptions) -> Result<(), Failure> {
        let connection = Connection::open(&self.address).await?;
        if calls.driver_name.is_none() {
            calls.driver_name = Some(connection.driver_name(calls).await?);
        }
        connection.probe(calls).await
    }
}
