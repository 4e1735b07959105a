//! The flags that all controllers share.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, bail};
use sidecar::flags::{Check, OrEmpty, Retired, duration, integer, positive_duration};
use sidecar::http::{ListenAddress, Routes};

use crate::view::Strings;
use crate::{Backoff, Rate};

pub const RETIRED_ELECTION_FLAGS: [Retired; 3] = [
    Retired::Renamed("enable-leader-election", "leader-election"),
    Retired::Valued("leader-election-type"),
    Retired::Valued("leader-election-identity"),
];

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// For a controller that runs beside a driver.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct SidecarFlags {
    /// The driver's socket
    #[arg(long, default_value = "/run/csi/socket", value_parser = csi::Address::unix)]
    pub csi_address: csi::Address,
    #[command(flatten)]
    pub controller: ControllerFlags,
}

#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct ControllerFlags {
    /// Credentials for running outside a cluster
    #[arg(long, default_value = "")]
    pub kubeconfig: OsString,
    /// The API server's address, in place of the kubeconfig's
    #[arg(long, default_value = "")]
    pub master: String,
    /// API requests per second [default: no limit]
    #[arg(long)]
    kube_api_qps: Option<f64>,
    /// API requests allowed in a burst, with --kube-api-qps
    #[arg(long, default_value = "10", value_parser = integer::<u32>)]
    kube_api_burst: u32,
    /// The wait after a first failure; it doubles with each further one
    #[arg(long, default_value = "1s", value_parser = duration)]
    retry_interval_start: Duration,
    /// The longest wait after a failure
    #[arg(long, default_value = "5m", value_parser = duration)]
    retry_interval_max: Duration,
    /// Where to serve metrics and the health check, such as :8080
    #[arg(long, default_value = "")]
    http_endpoint: OrEmpty<ListenAddress>,
    /// Deprecated name of --http-endpoint
    #[arg(long, default_value = "")]
    metrics_address: OrEmpty<ListenAddress>,
    /// The path of the metrics page
    #[arg(long, default_value = "/metrics")]
    metrics_path: String,
    #[command(flatten)]
    pub(crate) election: ElectionFlags,
}

#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub(crate) struct ElectionFlags {
    /// Work only while holding the Lease
    #[arg(long = "leader-election")]
    pub enabled: bool,
    /// Where Leases are kept [default: the Pod's namespace]
    #[arg(long = "leader-election-namespace", default_value = "")]
    namespace: String,
    /// How long a standby waits for a silent leader
    #[arg(long = "leader-election-lease-duration", default_value = "15s", value_parser = positive_duration)]
    pub lease_duration: Duration,
    /// How long a leader works on without a renewal
    #[arg(long = "leader-election-renew-deadline", default_value = "10s", value_parser = positive_duration)]
    pub renew_deadline: Duration,
    /// The time between renewals, and between a standby's looks at the Lease
    #[arg(long = "leader-election-retry-period", default_value = "5s", value_parser = positive_duration)]
    pub retry_period: Duration,
    /// Labels for the Lease, as key:value,key:value
    #[arg(long = "leader-election-labels", value_parser = labels)]
    pub labels: Vec<Strings>,
}

impl ControllerFlags {
    pub fn elects(&self) -> bool {
        self.election.enabled
    }

    /// Nothing if Leases are kept in the Pod's namespace.
    pub fn chosen_lease_namespace(&self) -> Option<&str> {
        Some(self.election.namespace.as_str()).filter(|namespace| !namespace.is_empty())
    }

    pub fn check(&self, check: &mut Check) {
        let listens_twice = self.http_endpoint.0.is_some() && self.metrics_address.0.is_some();
        check.refuse_if(listens_twice, "--http-endpoint and --metrics-address cannot both be set");
        let ElectionFlags { enabled, lease_duration, renew_deadline, retry_period, .. } = self.election;
        check.refuse_if(
            enabled && (lease_duration <= renew_deadline || renew_deadline <= retry_period.mul_f64(1.2)),
            "--leader-election-lease-duration must exceed --leader-election-renew-deadline, \
             which must exceed 1.2 times --leader-election-retry-period",
        );
    }

    pub(crate) fn rate(&self) -> Option<Rate> {
        rate(self.kube_api_qps, self.kube_api_burst)
    }

    pub(crate) fn backoff(&self) -> Backoff {
        Backoff { start: self.retry_interval_start, max: self.retry_interval_max }
    }

    pub(crate) async fn serve_http(&self) -> Result<()> {
        let address = match (&self.http_endpoint.0, &self.metrics_address.0) {
            (Some(address), _) => address,
            (None, Some(address)) => {
                log::warn!("--metrics-address is now called --http-endpoint");
                address
            }
            (None, None) => return Ok(()),
        };
        Routes::default().metrics(&self.metrics_path).leader_election().serve(address).await
    }
}

impl ElectionFlags {
    pub fn namespace(&self) -> String {
        let candidates = [
            Some(self.namespace.clone()),
            std::env::var("POD_NAMESPACE").ok(),
            std::fs::read_to_string(NAMESPACE_FILE).ok().map(|text| text.trim().into()),
        ];
        candidates.into_iter().flatten().find(|namespace| !namespace.is_empty()).unwrap_or_else(|| "default".into())
    }
}

/// As in client-go, a rate below zero is no limit, and zero stands for the default, which here is no limit either.
pub fn rate(per_second: Option<f64>, burst: u32) -> Option<Rate> {
    const SLOWEST: f64 = 1e-3;
    let per_second = per_second.filter(|rate| *rate > 0.0)?.max(SLOWEST);
    Some(Rate { per_second, burst: if burst == 0 { 10 } else { burst } })
}

fn labels(text: &str) -> Result<Strings> {
    let pair = |item: &str| match item.split(':').collect::<Vec<_>>()[..] {
        [key, value] => Ok((key.trim().into(), value.trim().into())),
        _ => bail!("expected key:value, not {item:?}"),
    };
    text.split(',').filter(|item| !item.is_empty()).map(pair).collect()
}
