//! Objects, with only the fields that some controller reads.
//!
//! Decoding is lenient: absent fields take defaults and enumerations stay strings, so that any cluster's objects
//! open. A view is never written back, because that would erase the fields that it leaves out.

mod attachment;
mod claim;
mod class;
mod node;
mod pod;
mod volume;

use std::collections::BTreeMap;

pub use attachment::Attachment;
pub use claim::{Claim, ClaimStatus, Condition, DataSource, Modification};
pub use class::{AttributesClass, Class, LabelRequirement, TopologyTerm};
pub use node::{CsiNode, Node};
pub use pod::Pod;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
pub use volume::{CsiSource, NodeRequirement, NodeTerm, Volume, VolumeSpec};

use crate::Id;
use crate::kind::Kind;

pub type Strings = BTreeMap<String, String>;

/// Set by Kubernetes on claims and volumes of an in-tree plugin whose work has passed to a CSI driver.
pub const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
const BETA_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

pub trait View: DeserializeOwned + 'static {
    const KIND: &'static Kind;
    /// Whether the server may leave out everything but the metadata.
    const METADATA_ONLY: bool = false;

    fn meta(&self) -> &Meta;
}

/// Implements [`View`] for a struct with a `metadata` field.
#[macro_export]
macro_rules! impl_view {
    ($view:ty, $kind:expr) => {
        impl $crate::view::View for $view {
            const KIND: &'static $crate::kind::Kind = $kind;

            fn meta(&self) -> &$crate::view::Meta {
                &self.metadata
            }
        }
    };
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Strings,
    pub annotations: Strings,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<Owner>,
    pub creation_timestamp: Option<jiff::Timestamp>,
    deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default, rename_all = "camelCase")]
pub struct Owner {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: bool,
}

impl Meta {
    /// Without anything that an edit can change.
    pub fn identity_only(self) -> Self {
        Self { name: self.name, namespace: self.namespace, uid: self.uid, ..Self::default() }
    }

    pub fn id(&self) -> Id {
        Id::new(&self.namespace, &self.name, &self.uid)
    }

    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_deleting(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|present| present == finalizer)
    }
}

/// Any object, for a caller that needs only its metadata.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct AnyObject {
    pub metadata: Meta,
}

/// A reference to a claim or a snapshot.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct ObjectRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ObjectRef {
    pub fn id(&self) -> Id {
        Id::new(&self.namespace, &self.name, &self.uid)
    }
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(default)]
pub struct SecretRef {
    pub name: String,
    pub namespace: String,
}

/// A map by resource name, of which only `storage` matters.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct Storage {
    pub storage: Option<String>,
}

impl Storage {
    pub fn bytes(&self) -> anyhow::Result<Option<i64>> {
        self.storage.as_deref().map(crate::quantity::parse).transpose()
    }
}

fn is_block(volume_mode: Option<&str>) -> bool {
    volume_mode == Some("Block")
}
