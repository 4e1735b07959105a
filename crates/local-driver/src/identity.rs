//! The Identity service.

use csi::Service;
use csi::v1::identity_server::Identity;
use csi::v1::plugin_capability::{Type, VolumeExpansion, volume_expansion};
use csi::v1::{
    GetPluginCapabilitiesRequest, GetPluginCapabilitiesResponse, GetPluginInfoRequest, GetPluginInfoResponse,
    PluginCapability, ProbeRequest, ProbeResponse,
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
        let services =
            [Service::ControllerService, Service::GroupControllerService, Service::VolumeAccessibilityConstraints];
        let online = VolumeExpansion { r#type: volume_expansion::Type::Online.into() };
        let expansion = PluginCapability { r#type: Some(Type::VolumeExpansion(online)) };
        let capabilities = services.into_iter().map(Into::into).chain([expansion]).collect();
        Ok(GetPluginCapabilitiesResponse { capabilities }.into())
    }

    async fn probe(&self, _: Request<ProbeRequest>) -> Reply<ProbeResponse> {
        Ok(ProbeResponse { ready: Some(self.store.free_bytes().is_ok()) }.into())
    }
}
