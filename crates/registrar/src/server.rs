//! The gRPC service that the kubelet calls.

use std::sync::Arc;

use csi::registration::registration_server::{Registration, RegistrationServer};
use csi::registration::{InfoRequest, PluginInfo, RegistrationStatus, RegistrationStatusResponse};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::net::UnixStream;
use tokio::sync::watch;
use tokio::time::Instant;
use tonic::{Request, Response, Status};

use crate::authority;
use crate::standing::Standing;

const PIPE_BYTES: usize = 4096;

#[derive(Clone)]
pub(crate) struct Plugin {
    pub name: Arc<str>,
    pub endpoint: String,
    pub standing: watch::Sender<Standing>,
}

impl Plugin {
    /// Requests pass through the adapter, and replies go straight out.
    pub async fn serve(self, stream: UnixStream) {
        let (from_kubelet, to_kubelet) = stream.into_split();
        let (to_server, from_adapter) = tokio::io::duplex(PIPE_BYTES);
        let io = TokioIo::new(tokio::io::join(from_adapter, to_kubelet));
        let service = TowerToHyperService::new(RegistrationServer::new(self));
        let error = tokio::select! {
            result = authority::relay(from_kubelet, to_server) => result.err().map(|error| error.to_string()),
            result = http2::Builder::new(TokioExecutor::new()).serve_connection(io, service) => result.err().map(|error| error.to_string()),
        };
        if let Some(error) = error {
            log::trace!(err = error.as_str(); "A registration connection ended");
        }
    }
}

#[tonic::async_trait]
impl Registration for Plugin {
    async fn get_info(&self, _: Request<InfoRequest>) -> Result<Response<PluginInfo>, Status> {
        Ok(Response::new(PluginInfo {
            r#type: "CSIPlugin".into(),
            name: self.name.to_string(),
            endpoint: self.endpoint.clone(),
            supported_versions: vec!["1.0.0".into()],
        }))
    }

    async fn notify_registration_status(
        &self,
        request: Request<RegistrationStatus>,
    ) -> Result<Response<RegistrationStatusResponse>, Status> {
        let RegistrationStatus { plugin_registered, error } = request.into_inner();
        if plugin_registered {
            log::info!(driver:% = self.name; "The kubelet registered the driver");
            self.standing.send_modify(Standing::accepted);
        } else {
            log::error!(err = error.as_str(); "The kubelet refused the driver; it will be offered again");
            self.standing.send_modify(|standing| standing.refused(error, Instant::now()));
        }
        Ok(Response::new(RegistrationStatusResponse {}))
    }
}
