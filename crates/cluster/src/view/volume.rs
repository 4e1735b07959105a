use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{BETA_CLASS, Meta, ObjectRef, SecretRef, Storage, Strings, is_block};
use crate::{impl_view, kind};

/// Not `Debug`: mount options can hold passwords.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
}

impl_view!(Volume, kind::VOLUME);

impl Volume {
    pub fn class_name(&self) -> &str {
        self.metadata.annotation(BETA_CLASS).unwrap_or(&self.spec.storage_class_name)
    }
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub access_modes: Vec<String>,
    pub capacity: Storage,
    pub claim_ref: Option<ObjectRef>,
    pub csi: Option<CsiSource>,
    pub mount_options: Vec<String>,
    node_affinity: NodeAffinity,
    pub persistent_volume_reclaim_policy: String,
    pub storage_class_name: String,
    volume_mode: Option<String>,
    // The in-tree sources that have a CSI successor.
    pub aws_elastic_block_store: Option<Value>,
    pub azure_disk: Option<Value>,
    pub azure_file: Option<Value>,
    pub cinder: Option<Value>,
    pub gce_persistent_disk: Option<Value>,
    pub portworx_volume: Option<Value>,
    pub vsphere_volume: Option<Value>,
}

impl VolumeSpec {
    pub fn is_block(&self) -> bool {
        is_block(self.volume_mode.as_deref())
    }

    /// A node must match one of these, unless there are none.
    pub fn node_terms(&self) -> &[NodeTerm] {
        &self.node_affinity.required.node_selector_terms
    }
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct CsiSource {
    pub driver: String,
    pub volume_handle: String,
    pub fs_type: String,
    pub read_only: bool,
    pub volume_attributes: Strings,
    pub controller_publish_secret_ref: Option<SecretRef>,
    pub controller_expand_secret_ref: Option<SecretRef>,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default)]
struct NodeAffinity {
    required: NodeSelector,
}

#[derive(Clone, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<NodeTerm>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    pub match_expressions: Vec<NodeRequirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<NodeRequirement>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct NodeRequirement {
    pub key: String,
    pub operator: String,
    pub values: Vec<String>,
}

impl NodeTerm {
    /// Selects the nodes that have all these labels.
    pub fn exactly(labels: &Strings) -> Self {
        let requirement = |(key, value): (&String, &String)| NodeRequirement {
            key: key.clone(),
            operator: "In".into(),
            values: vec![value.clone()],
        };
        Self { match_expressions: labels.iter().map(requirement).collect(), ..Self::default() }
    }

    /// An empty term selects nothing.
    pub fn matches(&self, labels: &Strings) -> bool {
        !self.match_expressions.is_empty() && self.match_expressions.iter().all(|wanted| wanted.matches(labels))
    }

    /// Like [`matches`](Self::matches), for a node whose name is known.
    pub fn selects(&self, node: &str, labels: &Strings) -> bool {
        if self.match_fields.is_empty() {
            return self.matches(labels);
        }
        let fields = Strings::from([("metadata.name".into(), node.into())]);
        self.match_fields.iter().all(|wanted| wanted.matches(&fields))
            && self.match_expressions.iter().all(|wanted| wanted.matches(labels))
    }
}

impl NodeRequirement {
    fn matches(&self, labels: &Strings) -> bool {
        let label = labels.get(&self.key);
        let listed = label.is_some_and(|value| self.values.contains(value));
        let number = |text: Option<&String>| text?.parse::<i64>().ok();
        let numbers = number(label).zip(number(self.values.first()));
        match self.operator.as_str() {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => label.is_some(),
            "DoesNotExist" => label.is_none(),
            "Gt" => numbers.is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers.is_some_and(|(value, bound)| value < bound),
            _ => false,
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    pub phase: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selector_operators() {
        let labels = Strings::from([("rack".into(), "5".into())]);
        for (key, operator, value, expected) in [
            ("rack", "In", "5", true),
            ("rack", "In", "6", false),
            ("row", "NotIn", "5", true),
            ("rack", "Exists", "", true),
            ("rack", "DoesNotExist", "", false),
            ("rack", "Gt", "4", true),
            ("rack", "Lt", "10", true),
            ("row", "Lt", "10", false),
        ] {
            let wanted = NodeRequirement { key: key.into(), operator: operator.into(), values: vec![value.into()] };
            assert_eq!(wanted.matches(&labels), expected, "{wanted:?}");
        }
        assert!(!NodeTerm::default().matches(&labels));
    }
}
