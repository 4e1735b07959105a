use serde::Deserialize;

use super::{Meta, View};
use crate::impl_view;
use crate::kind::{self, Kind};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
}

impl View for Node {
    const KIND: &'static Kind = kind::NODE;
    const METADATA_ONLY: bool = true;

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct CsiNode {
    pub metadata: Meta,
    spec: CsiNodeSpec,
}

impl_view!(CsiNode, kind::CSI_NODE);

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct CsiNodeSpec {
    drivers: Option<Vec<Registration>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registration {
    name: String,
    #[serde(rename = "nodeID")]
    pub node_id: String,
    pub topology_keys: Option<Vec<String>>,
}

impl CsiNode {
    pub fn into_registration(self, driver: &str) -> Option<Registration> {
        self.spec.drivers?.into_iter().find(|registration| registration.name == driver)
    }
}
