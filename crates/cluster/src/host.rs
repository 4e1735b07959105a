//! What the controllers of one process share: the API server's connections and watches, and the driver's connection.

use std::cell::OnceCell;

use anyhow::Result;
use csi::{Address, CallOptions, Monitor};
use sidecar::Shutdown;

use crate::lease::identity;
use crate::{Api, ControllerFlags, client};

pub struct Host {
    pub api: Api,
    config: kube::Config,
    program: &'static str,
    lease_api: OnceCell<Api>,
    monitor: OnceCell<Monitor>,
    pub(crate) shutdown: Shutdown,
    pub(crate) identity: String,
    /// Whether several controllers report into one set of metrics.
    pub(crate) is_shared: bool,
}

impl Host {
    /// For a program that is one controller.
    pub async fn start(program: &'static str, flags: &ControllerFlags, shutdown: Shutdown) -> Result<Self> {
        let host = Self::connect(program, flags, shutdown, false).await?;
        flags.serve_http().await?;
        Ok(host)
    }

    /// Serving HTTP is left to the caller. `is_shared` says that there will be several controllers.
    pub async fn connect(
        program: &'static str,
        flags: &ControllerFlags,
        shutdown: Shutdown,
        is_shared: bool,
    ) -> Result<Self> {
        let config = client::config::load(&flags.kubeconfig, &flags.master).await?;
        let (api, (lease_api, monitor)) = (Api::connect(&config, program)?, Default::default());
        Ok(Self { api, config, program, lease_api, monitor, shutdown, identity: identity(), is_shared })
    }

    /// Renewals get a connection and a budget of their own, so that no amount of work can delay them.
    pub(crate) fn lease_api(&self) -> Result<Api> {
        let api = self.lease_api.get().cloned().map_or_else(|| Api::connect(&self.config, self.program), Ok)?;
        Ok(self.lease_api.get_or_init(|| api).clone())
    }

    pub(crate) fn monitor(&self, address: &Address, calls: &CallOptions) -> &Monitor {
        self.monitor.get_or_init(|| Monitor::start(address.clone(), calls.clone()))
    }
}
