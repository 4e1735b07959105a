use serde::Deserialize;

use super::{Meta, Strings};
use crate::{impl_view, kind};

/// Not `Debug`: mount options can hold passwords.
#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Class {
    pub metadata: Meta,
    pub allowed_topologies: Vec<TopologyTerm>,
    pub mount_options: Vec<String>,
    pub parameters: Strings,
    pub provisioner: String,
    pub reclaim_policy: Option<String>,
    pub volume_binding_mode: String,
}

impl_view!(Class, kind::CLASS);

impl Class {
    pub fn waits_for_consumer(&self) -> bool {
        self.volume_binding_mode == "WaitForFirstConsumer"
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyTerm {
    pub match_label_expressions: Vec<LabelRequirement>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct LabelRequirement {
    pub key: String,
    pub values: Vec<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttributesClass {
    pub metadata: Meta,
    pub driver_name: String,
    pub parameters: Strings,
}

impl_view!(AttributesClass, kind::ATTRIBUTES_CLASS);
