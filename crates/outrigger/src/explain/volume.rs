//! A PersistentVolume, from its creation to its deletion.

use anyhow::Result;
use cluster::kind;
use cluster::view::{CsiSource, Volume};
use provisioner::inspect::PROVISIONED_BY;

use super::cause::Cause;
use super::object::Object;
use super::sidecar::{Sidecar, Trace};
use super::walk::Walk;

/// Nothing for a volume that no CSI driver serves.
pub fn source_of(volume: &Object) -> Option<CsiSource> {
    let Volume { metadata, spec, .. } = volume.view().ok()?;
    migration::as_csi(&metadata, &spec).ok().map(|found| found.source)
}

impl Walk {
    pub async fn volume(&self, volume: &Object) -> Result<()> {
        if volume.meta.is_deleting() {
            self.finalizers(volume).await;
        }
        if volume.is("/status/phase", "Released") || volume.is("/status/phase", "Failed") {
            return self.released(volume).await;
        }
        let [namespace, name] = ["/spec/claimRef/namespace", "/spec/claimRef/name"].map(|at| volume.text(at));
        let Some((namespace, name)) = namespace.zip(name) else {
            self.done(volume, "Free for a claim");
            return Ok(());
        };
        match self.follow(volume, kind::CLAIM, namespace, name).await? {
            Some(claim) => self.claim_and_its_pods(&claim).await,
            None => Ok(()),
        }
    }

    async fn released(&self, volume: &Object) -> Result<()> {
        if volume.is("/spec/persistentVolumeReclaimPolicy", "Retain") {
            if !volume.meta.is_deleting() {
                self.waiting(volume, Cause::Retained, "Its claim is gone, and its reclaim policy keeps the data");
            }
            return self.detachments(volume).await.map(drop);
        }
        self.done(volume, "Its claim is gone");
        if self.detachments(volume).await? {
            return Ok(());
        }
        let creator = volume.meta.annotation(PROVISIONED_BY).filter(|name| !name.is_empty());
        let Some(creator) = creator else {
            self.waiting(volume, Cause::Retained, "No provisioner created it, so none will delete it");
            return Ok(());
        };
        let driver = source_of(volume).map_or_else(|| creator.into(), |source| source.driver);
        let trace = Trace::new(self.complaint(volume, "VolumeFailedDelete").await, false);
        self.wait_for(volume, Sidecar::Provisioner(&driver), "delete the volume", trace).await;
        Ok(())
    }

    /// Returns whether the volume is still attached.
    async fn detachments(&self, volume: &Object) -> Result<bool> {
        let attachments = self.attachments_of(volume).await.unwrap_or_default();
        for attachment in &attachments {
            let node = attachment.text("/spec/nodeName").unwrap_or_default();
            self.waiting(volume, Cause::AttachedElsewhere, format_args!("Still attached to node {node}"));
            self.attachment(attachment).await?;
        }
        Ok(!attachments.is_empty())
    }
}
