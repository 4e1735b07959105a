//! The PersistentVolume for a driver's reply, in upstream's shape.

use anyhow::{Context, Result, ensure};
use cluster::access::READ_ONLY_MANY;
use cluster::view::{MIGRATED_TO, NodeTerm, SecretRef, Strings};
use cluster::{kind, quantity};
use csi::v1::Volume;
use migration::Plugin;
use serde_json::{Value, json};

use crate::delete::{DELETION_SECRET, FINALIZER, PROVISIONED_BY};
use crate::journal::{Entry, Extras};
use crate::secrets::Purpose;

const IDENTITY: &str = "storage.kubernetes.io/csiProvisionerIdentity";
const MODIFY_SECRET: [&str; 2] =
    ["volume.kubernetes.io/controller-modify-secret-name", "volume.kubernetes.io/controller-modify-secret-namespace"];
const SECRET_FIELDS: [(Purpose, &str); 5] = [
    (Purpose::ControllerPublish, "controllerPublishSecretRef"),
    (Purpose::ControllerExpand, "controllerExpandSecretRef"),
    (Purpose::NodeStage, "nodeStageSecretRef"),
    (Purpose::NodePublish, "nodePublishSecretRef"),
    (Purpose::NodeExpand, "nodeExpandSecretRef"),
];

pub(super) struct Manifest<'a> {
    pub entry: &'a Entry,
    pub extras: &'a Extras,
    pub volume: &'a Volume,
    pub driver: &'a str,
    pub identity: &'a str,
    pub reclaim_policy: &'a str,
    pub may_add_finalizer: bool,
    pub mark_read_only: bool,
    pub uses_topology: bool,
}

impl Manifest<'_> {
    /// An error means that the volume is not what was asked for.
    pub fn build(&self) -> Result<Value> {
        let request = &self.entry.request;
        // A driver that cannot tell reports zero.
        let bytes = if self.volume.capacity_bytes == 0 { request.bytes } else { self.volume.capacity_bytes };
        ensure!(
            bytes >= request.bytes,
            "the driver made a volume of {bytes} bytes, and {} were requested",
            request.bytes
        );
        ensure!(
            request.copy.is_none() || self.volume.content_source.is_some(),
            "the driver did not copy the data source"
        );
        let mut volume = json!({"metadata": self.metadata(), "spec": self.spec(bytes)});
        if self.entry.class.in_tree {
            let plugin = Plugin::replaced_by(self.driver).context("the driver replaces no in-tree plugin")?;
            volume["metadata"]["annotations"][PROVISIONED_BY] = plugin.in_tree_name().into();
            volume["metadata"]["annotations"][MIGRATED_TO] = self.driver.into();
            plugin.volume_to_in_tree(&mut volume)?;
        }
        Ok(volume)
    }

    fn metadata(&self) -> Value {
        let mut annotations = json!({PROVISIONED_BY: self.driver});
        let mut name_secret = |[name, namespace]: [&str; 2], secret: &SecretRef| {
            (annotations[name], annotations[namespace]) = (json!(secret.name), json!(secret.namespace));
        };
        name_secret(DELETION_SECRET, self.entry.request.secret.as_ref().unwrap_or(&SecretRef::default()));
        if let Some(secret) = self.extras.secret_refs.get(&Purpose::ControllerModify) {
            name_secret(MODIFY_SECRET, secret);
        }
        let finalizer = (self.reclaim_policy == "Delete" && self.may_add_finalizer).then_some(FINALIZER);
        json!({"name": self.entry.request.name, "annotations": annotations, "finalizers": finalizer.as_slice()})
    }

    fn spec(&self, bytes: i64) -> Value {
        let Entry { claim, class, request, .. } = self.entry;
        let terms = self.node_terms();
        json!({
            "accessModes": request.access_modes,
            "capacity": {"storage": quantity::format(bytes)},
            "claimRef": {
                "apiVersion": kind::CLAIM.api_version, "kind": kind::CLAIM.name,
                "namespace": claim.namespace, "name": claim.name, "uid": claim.uid, "resourceVersion": claim.resource_version,
            },
            "csi": self.csi(),
            "mountOptions": self.extras.mount_options,
            "nodeAffinity": (!terms.is_empty()).then(|| json!({"required": {"nodeSelectorTerms": terms}})),
            "persistentVolumeReclaimPolicy": self.reclaim_policy,
            "storageClassName": class.name,
            "volumeAttributesClassName": request.attributes_class,
            "volumeMode": if request.block { "Block" } else { "Filesystem" },
        })
    }

    fn csi(&self) -> Value {
        let request = &self.entry.request;
        let mut attributes = Strings::from([(IDENTITY.into(), self.identity.into())]);
        attributes.extend(self.volume.volume_context.clone());
        let mut csi = json!({
            "driver": self.driver,
            "volumeHandle": self.volume.volume_id,
            "volumeAttributes": attributes,
            "fsType": if request.block { "" } else { &request.fs_type },
            "readOnly": self.mark_read_only && request.access_modes == [READ_ONLY_MANY],
        });
        for (purpose, field) in SECRET_FIELDS {
            csi[field] = json!(self.extras.secret_refs.get(&purpose));
        }
        csi
    }

    pub fn node_terms(&self) -> Vec<NodeTerm> {
        let places =
            self.volume.accessible_topology.iter().filter(|place| self.uses_topology && !place.segments.is_empty());
        places.map(|place| NodeTerm::exactly(&place.segments)).collect()
    }
}
