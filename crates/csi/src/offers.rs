//! Capabilities in the nested form in which a driver offers them.

use crate::v1::{
    ControllerServiceCapability, GroupControllerGetCapabilitiesResponse, GroupControllerServiceCapability,
    NodeServiceCapability, PluginCapability, controller_service_capability as controller,
    group_controller_service_capability as group, node_service_capability as node, plugin_capability as plugin,
};
use crate::{Capability, NodeCapability, Service};

impl From<Service> for PluginCapability {
    fn from(service: Service) -> Self {
        Self { r#type: Some(plugin::Type::Service(plugin::Service { r#type: service.into() })) }
    }
}

impl From<Capability> for ControllerServiceCapability {
    fn from(capability: Capability) -> Self {
        Self { r#type: Some(controller::Type::Rpc(controller::Rpc { r#type: capability.into() })) }
    }
}

impl From<NodeCapability> for NodeServiceCapability {
    fn from(capability: NodeCapability) -> Self {
        Self { r#type: Some(node::Type::Rpc(node::Rpc { r#type: capability.into() })) }
    }
}

impl GroupControllerGetCapabilitiesResponse {
    pub fn for_group_snapshots() -> Self {
        let offer = group::Rpc { r#type: group::rpc::Type::CreateDeleteGetVolumeGroupSnapshot.into() };
        Self { capabilities: vec![GroupControllerServiceCapability { r#type: Some(group::Type::Rpc(offer)) }] }
    }
}
