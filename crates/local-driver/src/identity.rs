//! The Identity service.

use csi::Service;
use csi::v1::identity_server::Identity;
use csi::v1::{
    GetPluginCapabilitiesRequest, GetPluginCapabilitiesResponse, GetPluginInfoRequest, GetPluginInfoResponse,
    PluginCapability, ProbeRequest, ProbeResponse, plugin_capability,
};
use tonic::Request;

use crate::{Driver, NAME, Reply};

#[tonic::async_trait]
impl Identity for Driver {
    async fn get_plugin_info(&self, _: Request<GetPluginInfoRequest>) -> Reply<GetPluginInfoResponse> {
        Ok(GetPluginInfoResponse { name: NAME.into(), vendor_version: sidecar::VERSION.into(), ..Default::default() }
            .into())
    }

    async fn get_plugin_capabilities(
        &self,
        _: Request<GetPluginCapabilitiesRequest>,
    ) -> Reply<GetPluginCapabilitiesResponse> {
        let offer = |service: Service| PluginCapability {
            r#type: Some(plugin_capability::Type::Service(plugin_capability::Service { r#type: service.into() })),
        };
        let capabilities = [Service::ControllerService, Service::VolumeAccessibilityConstraints].map(offer).into();
        Ok(GetPluginCapabilitiesResponse { capabilities }.into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Reply<ProbeResponse> {
        Ok(ProbeResponse { ready: Some(self.store.free_bytes().is_ok()) }.into())
    }
}
