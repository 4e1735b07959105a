//! Who a driver is and what it can do.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::v1::{
    ControllerGetCapabilitiesRequest, GetPluginCapabilitiesRequest, controller_service_capability, plugin_capability,
};
use crate::{CallOptions, Capability, Connection, Failure, Service};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Info {
    pub name: Arc<str>,
    services: BTreeSet<Service>,
    capabilities: BTreeSet<Capability>,
}

impl Info {
    pub fn new(name: &str, services: &[Service], capabilities: &[Capability]) -> Self {
        Self {
            name: name.into(),
            services: services.iter().copied().collect(),
            capabilities: capabilities.iter().copied().collect(),
        }
    }

    pub(crate) async fn read(connection: &Connection, options: &CallOptions) -> Result<Self, Failure> {
        let name = connection.driver_name(options).await?;
        let options = CallOptions { driver_name: Some(name.clone()), ..options.clone() };
        let mut info = Self::new(&name, &[], &[]);
        for capability in connection.call(GetPluginCapabilitiesRequest {}, &options).await.done()?.capabilities {
            if let Some(plugin_capability::Type::Service(service)) = capability.r#type {
                info.services.insert(service.r#type());
            }
        }
        if info.offers(Service::ControllerService) {
            let reply = connection.call(ControllerGetCapabilitiesRequest {}, &options).await.done()?;
            for controller_service_capability::Type::Rpc(rpc) in reply.capabilities.iter().filter_map(|c| c.r#type) {
                info.capabilities.insert(rpc.r#type());
            }
        }
        Ok(info)
    }

    pub fn offers(&self, service: Service) -> bool {
        self.services.contains(&service)
    }

    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
