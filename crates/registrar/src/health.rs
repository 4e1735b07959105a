//! `/healthz` says whether the socket answers. `/readyz` says whether the kubelet has registered the driver.

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Result, ensure};
use csi::registration::InfoRequest;
use csi::{Address, CallOptions, Connection};
use sidecar::http::{self, Answer, Routes, StatusCode};
use tokio::sync::watch;

use crate::standing::Standing;

pub(crate) struct Health {
    pub path: PathBuf,
    pub name: Arc<str>,
    pub calls: CallOptions,
    pub standing: watch::Receiver<Standing>,
}

impl Health {
    pub fn add_to(self, routes: Routes, health_path: &str) -> Routes {
        let (standing, health) = (self.standing.clone(), Rc::new(self));
        let ready =
            move || std::future::ready(standing.borrow().why_unregistered().map_or_else(http::ok, http::failed));
        routes.route(health_path, move || health.clone().answer()).route("/readyz", ready)
    }

    async fn answer(self: Rc<Self>) -> Answer {
        if !self.path.exists() {
            return (StatusCode::NOT_FOUND, "the registration socket does not exist".into());
        }
        match self.ask_socket().await {
            Ok(()) => self.standing.borrow().why_unhealthy().map_or_else(http::ok, http::failed),
            Err(error) => http::failed(error),
        }
    }

    async fn ask_socket(&self) -> Result<()> {
        let connection = Connection::open(&Address::Unix(self.path.clone())).await?;
        let name = connection.call(InfoRequest {}, &self.calls).await.done()?.name;
        ensure!(name == *self.name, "the registration socket answers for {name:?}");
        Ok(())
    }
}
