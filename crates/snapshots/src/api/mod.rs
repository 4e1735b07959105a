//! The kinds as they are on the wire. Their doc comments are the descriptions in the CRDs.

mod group;
mod rules;
mod single;

use cluster::Id;
use cluster::view::Strings;
pub use group::{MemberInfo, VolumeGroupSnapshot, VolumeGroupSnapshotClass, VolumeGroupSnapshotContent};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use single::{VolumeSnapshot, VolumeSnapshotClass, VolumeSnapshotContent};

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
pub enum Policy {
    Delete,
    #[default]
    Retain,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema, PartialEq)]
#[serde(default)]
pub struct Problem {
    /// What went wrong.
    pub message: String,
    /// When it was first seen.
    #[schemars(extend("format" = "date-time"))]
    pub time: Option<String>,
}

impl Problem {
    pub fn now(message: &str) -> Self {
        const LONGEST: usize = 2048;
        Self { message: message[..message.floor_char_boundary(LONGEST)].into(), time: Some(cluster::time::now()) }
    }

    pub fn differs_from(&self, shown: Option<&Self>) -> bool {
        shown.is_none_or(|shown| shown.message != self.message)
    }

    pub fn as_patch(&self) -> serde_json::Value {
        serde_json::json!({"status": {"error": self, "readyToUse": false}})
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct Reference {
    /// The API group and version of the object.
    pub api_version: Option<String>,
    /// Unused.
    pub field_path: Option<String>,
    /// The kind of the object.
    pub kind: Option<String>,
    /// The name of the object.
    pub name: String,
    /// The namespace of the object.
    pub namespace: String,
    /// Unused.
    pub resource_version: Option<String>,
    /// The UID of the object. Leave it out when importing; it is filled in on binding.
    pub uid: String,
}

impl Reference {
    pub fn id(&self) -> Id {
        Id::new(&self.namespace, &self.name, &self.uid)
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-map-type" = "atomic"))]
pub struct LabelSelector {
    /// Conditions that must all hold.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub match_expressions: Vec<LabelCondition>,
    /// Labels that must all be present, with these values.
    pub match_labels: Strings,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(default)]
#[schemars(extend("required" = ["key", "operator"]))]
pub struct LabelCondition {
    /// The label to look at.
    pub key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    pub operator: String,
    /// The values for `In` and `NotIn`. The other operators take none.
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Vec<String>,
}
