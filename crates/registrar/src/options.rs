//! Flags.

use std::path::PathBuf;
use std::time::Duration;

use csi::Address;
use sidecar::flags::{self, Check, OrEmpty, integer, positive_duration};
use sidecar::http::ListenAddress;

/// Registers a CSI driver with the kubelet.
#[derive(clap::Parser, Debug)]
#[command(name = "csi-node-driver-registrar")]
pub struct Options {
    /// The driver's socket, as seen from this container
    #[arg(long, default_value = "/run/csi/socket", value_parser = Address::unix_or_tcp)]
    pub csi_address: Address,
    /// The driver's socket, as seen from the host (required)
    #[arg(long, default_value = "")]
    pub kubelet_registration_path: String,
    /// The kubelet's plugin registry, as seen from this container
    #[arg(long, default_value = "/registration")]
    pub plugin_registration_path: PathBuf,
    /// The deadline for asking the driver's name, and for a health check
    #[arg(long, default_value = "1s", value_parser = positive_duration)]
    pub timeout: Duration,
    /// Where to serve /healthz and /readyz, such as :9809
    #[arg(long, default_value = "")]
    http_endpoint: OrEmpty<ListenAddress>,
    /// Deprecated form of --http-endpoint
    #[arg(long, default_value = "0", value_parser = integer::<u16>)]
    health_port: u16,
    /// Deprecated: kubelet-registration-probe exits at once with success, for old exec probes
    #[arg(long, default_value = "")]
    mode: String,
}

impl flags::Options for Options {
    fn check(&self, check: &mut Check) {
        check.refuse_if(
            self.kubelet_registration_path.is_empty() && !self.is_probe(),
            "--kubelet-registration-path is required",
        );
        check.refuse_if(
            self.http_endpoint.0.is_some() && self.health_port != 0,
            "--http-endpoint and --health-port cannot both be set",
        );
    }
}

impl Options {
    pub(crate) fn is_probe(&self) -> bool {
        self.mode == "kubelet-registration-probe"
    }

    pub(crate) fn http_endpoint(&self) -> Option<ListenAddress> {
        if self.health_port == 0 {
            return self.http_endpoint.0.clone();
        }
        log::warn!("--health-port is deprecated; use --http-endpoint=:{}", self.health_port);
        Some(ListenAddress::everywhere(self.health_port))
    }
}
