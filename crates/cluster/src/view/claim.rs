use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{BETA_CLASS, Meta, Strings, is_block};
use crate::{impl_view, kind, quantity};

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
    pub requests: Strings,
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
#[serde(default)]
pub struct ClaimStatus {
    pub phase: String,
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
        self.spec.resources.requests.get("storage").map_or(Ok(0), |size| quantity::parse(size))
    }
}
