//! Who holds each finalizer of an object that is being deleted, and until when.

use anyhow::Result;
use cluster::kind;
use cluster::view::Claim;
use provisioner::inspect::{CLONE_FINALIZER, VOLUME_FINALIZER};
use snapshots::markers::{BOUND_FINALIZER, CLAIM_FINALIZER, MEMBER_FINALIZER, RESTORE_FINALIZER, SOURCE_FINALIZER};

use super::cause::Cause;
use super::object::{Object, listed};
use super::walk::Walk;

const ATTACHER: &str = "external-attacher/";

impl Walk {
    pub async fn finalizers(&self, object: &Object) {
        for finalizer in &object.meta.finalizers {
            let holder = self.or_unchecked(object, self.holder(object, finalizer).await);
            let holder = holder.unwrap_or_else(|| "it is not known what for".into());
            self.waiting(object, Cause::Finalizer, format_args!("Its deletion waits for {finalizer}: {holder}"));
        }
    }

    async fn holder(&self, object: &Object, finalizer: &str) -> Result<String> {
        Ok(match finalizer {
            "kubernetes.io/pvc-protection" => {
                format!("Kubernetes holds it while Pods name the claim ({})", listed(&self.pods_naming(object).await?))
            }
            "kubernetes.io/pv-protection" => {
                let [namespace, name] =
                    ["/spec/claimRef/namespace", "/spec/claimRef/name"].map(|at| object.text(at).unwrap_or_default());
                format!("Kubernetes holds it while the volume is bound to claim {namespace}/{name}")
            }
            VOLUME_FINALIZER => "csi-provisioner holds it until the claim is gone and the storage deleted".into(),
            CLONE_FINALIZER | RESTORE_FINALIZER => {
                format!("csi-provisioner holds it while claims are made from it ({})", self.copies(object).await?)
            }
            SOURCE_FINALIZER => {
                format!("snapshot-controller holds it while claims are made from it ({})", self.copies(object).await?)
            }
            CLAIM_FINALIZER => {
                format!("snapshot-controller holds it while snapshots are taken ({})", self.cuts(object).await?)
            }
            MEMBER_FINALIZER => "snapshot-controller holds it until the group is deleted".into(),
            _ if finalizer == BOUND_FINALIZER.0 => "snapshot-controller holds it until the content is deleted".into(),
            _ if finalizer.starts_with(ATTACHER) => "csi-attacher holds it until the volume is detached".into(),
            _ => match manager(object, finalizer) {
                Some(manager) => format!("no CSI sidecar holds it; it was added by {manager}"),
                None => "no CSI sidecar holds it, and the object does not say who added it".into(),
            },
        })
    }

    /// The claims that wait for a copy of this.
    async fn copies(&self, source: &Object) -> Result<String> {
        let awaits_it = |claim: Claim| {
            claim.status.phase == "Pending"
                && claim
                    .data_source()
                    .is_some_and(|from| from.kind == source.kind.name && from.name == source.meta.name)
        };
        Ok(listed(&self.beside(source, kind::CLAIM, |claim| claim.view().is_ok_and(awaits_it)).await?))
    }

    /// The snapshots of this claim that are not ready.
    async fn cuts(&self, claim: &Object) -> Result<String> {
        let is_being_taken = |snapshot: &Object| {
            snapshot.is("/spec/source/persistentVolumeClaimName", &claim.meta.name)
                && snapshot.json["status"]["readyToUse"] != true
        };
        Ok(listed(&self.beside(claim, kind::SNAPSHOT, is_being_taken).await?))
    }
}

/// The API server records who set each field.
fn manager<'a>(object: &'a Object, finalizer: &str) -> Option<&'a str> {
    let (key, records) = (format!("v:\"{finalizer}\""), object.json["metadata"]["managedFields"].as_array()?);
    records.iter().find(|record| record["fieldsV1"]["f:metadata"]["f:finalizers"][&key].is_object())?["manager"]
        .as_str()
}
