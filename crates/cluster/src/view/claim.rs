use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{BETA_CLASS, Meta, Storage, is_block};
use crate::{impl_view, kind};

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
}

impl_view!(Claim, kind::CLAIM);

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<String>,
    pub data_source: Option<DataSource>,
    pub data_source_ref: Option<DataSource>,
    pub resources: Resources,
    pub selector: Option<IgnoredAny>,
    pub storage_class_name: Option<String>,
    pub volume_attributes_class_name: Option<String>,
    pub volume_mode: Option<String>,
    pub volume_name: String,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Resources {
    pub requests: Storage,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct DataSource {
    pub api_group: Option<String>,
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimStatus {
    pub phase: String,
    pub capacity: Storage,
    pub allocated_resources: Storage,
    pub allocated_resource_statuses: Storage,
    pub conditions: Vec<Condition>,
    pub current_volume_attributes_class_name: Option<String>,
    pub modify_volume_status: Option<Modification>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub last_probe_time: Option<Timestamp>,
    pub last_transition_time: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Modification {
    pub status: String,
    pub target_volume_attributes_class_name: String,
}

impl ClaimStatus {
    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == name)
    }
}

impl Claim {
    pub fn class_name(&self) -> &str {
        self.metadata.annotation(BETA_CLASS).or(self.spec.storage_class_name.as_deref()).unwrap_or_default()
    }

    /// `dataSource` outranks `dataSourceRef`.
    pub fn data_source(&self) -> Option<&DataSource> {
        self.spec.data_source.as_ref().or(self.spec.data_source_ref.as_ref())
    }

    pub fn is_block(&self) -> bool {
        is_block(self.spec.volume_mode.as_deref())
    }

    pub fn requested_bytes(&self) -> anyhow::Result<i64> {
        Ok(self.spec.resources.requests.bytes()?.unwrap_or(0))
    }
}
