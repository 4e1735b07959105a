//! Keeps each PersistentVolume's finalizer in step with its reclaim policy, and deletes released volumes.

mod plan;

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use cluster::view::{Attachment, ObjectRef, SecretRef, Strings, Volume};
use cluster::{ApiError, Id, Pass, Setback, Subject, kind};
use csi::Capability;
use csi::v1::DeleteVolumeRequest;
pub(crate) use plan::{DELETION_SECRET, Duty, FINALIZER, Owned, PROVISIONED_BY};
use plan::{DeletionSecret, Reclaim};
use tokio::time::{Instant, timeout};

use crate::context::{Context, detach_of};
use crate::metrics::DELETE;
use crate::secrets::{self, Purpose, Tokens};

const FAILED: &str = "VolumeFailedDelete";
const ATTACHMENTS_WAIT: Duration = Duration::from_secs(15);

impl Context<'_> {
    pub async fn tend_volume(&self, pass: &Pass) -> Result<(), Setback> {
        let (id, subject) = (&pass.key, Subject(kind::VOLUME, pass.key.clone()));
        let Some(volume) = self.volumes.get(id) else { return Ok(()) };
        match &volume.duty {
            Duty::None => {}
            Duty::AddFinalizer => self.add_finalizer(id).await?,
            Duty::RemoveFinalizer => self.release_retained(id).await?,
            Duty::ReportStuck => {
                let message = "This volume was never released by a claim, so its storage is not deleted. \
                               Set its reclaim policy to Retain to let the object go and keep the storage";
                self.term.events.warning(subject, FAILED, message.into());
            }
            Duty::Reclaim(reclaim) => {
                let (began, result) = (Instant::now(), Box::pin(self.reclaim(pass, &volume, reclaim)).await);
                if !matches!(result, Ok(false)) {
                    DELETE.count(&[&reclaim.class], began, result.is_ok());
                }
                result.map_err(|error| Setback::from(error).warn(subject, FAILED))?;
            }
        }
        Ok(())
    }

    /// Returns false if a live read shows that the volume is not to be deleted after all.
    async fn reclaim(&self, pass: &Pass, cached: &Owned, reclaim: &Reclaim) -> Result<bool> {
        let (api, id) = (&self.term.api, &pass.key);
        self.require(Capability::CreateDeleteVolume, "CREATE_DELETE_VOLUME")?;
        if !cached.has_finalizer {
            self.add_finalizer(id).await?;
        }
        if let Some(attachments) = &self.attachments {
            let caught_up = timeout(ATTACHMENTS_WAIT, attachments.caught_up()).await;
            caught_up.ok().context("attachments cannot be followed, so the volume may still be attached")?;
        }
        self.check_unused(pass, cached)?;
        let secrets = self.deletion_secrets(pass, reclaim).await?;
        pass.drop_dependencies();
        self.forget_create(id).await?;

        // Nothing may come between this read and the call: the policy can be changed to Retain at any moment.
        let live = api.get::<Volume>(kind::VOLUME.of(id)).await?;
        let Some(live) = live.filter(|live| live.metadata.uid == id.uid()) else { return Ok(false) };
        if plan::duty(&live) != cached.duty {
            self.volumes.record(live);
            return Ok(false);
        }
        let volume = migration::as_csi(&live.metadata, &live.spec)?;
        let request = DeleteVolumeRequest { volume_id: volume.source.volume_handle, secrets };
        migration::labelled(&self.term.driver, volume.in_tree).call(request).await.done()?;
        log::debug!(volume:% = id; "Deleted a volume");
        self.capacity.refresh(&reclaim.class, &reclaim.node_terms);

        // In the other order, this patch races with Kubernetes removing its own finalizer, and its retries are slow.
        if live.metadata.has_finalizer(FINALIZER) {
            self.release_deleted(id).await?;
        }
        api.delete(kind::VOLUME, id).await?;
        Ok(true)
    }

    fn check_unused(&self, pass: &Pass, volume: &Owned) -> Result<()> {
        let attachments = self.attachments.as_ref().map(|cache| cache.indexed(pass.key.name())).unwrap_or_default();
        if let Some((attachment, _)) = attachments.first() {
            pass.depends_on(detach_of(pass.key.name()));
            bail!("the volume is still attached, by VolumeAttachment {attachment}");
        }
        let in_use = |other: &Id| self.volumes.get(other).is_some_and(|other| !other.is_due_for_deletion());
        if let Some(other) = self.holders(&volume.handle).into_iter().find(|other| *other != pass.key && in_use(other))
        {
            pass.depends_on(kind::VOLUME.of(&other));
            bail!("PersistentVolume {other} stands for the same storage, and is not released for deletion");
        }
        Ok(())
    }

    /// The PersistentVolumes that have this handle.
    pub fn holders(&self, handle: &str) -> Vec<Id> {
        let found = if handle.is_empty() { Vec::new() } else { self.volumes.indexed(handle) };
        found.into_iter().filter(|(_, volume)| *volume.handle == *handle).map(|(id, _)| id).collect()
    }

    async fn deletion_secrets(&self, pass: &Pass, reclaim: &Reclaim) -> Result<Strings> {
        let secret = match &reclaim.secret {
            DeletionSecret::None => None,
            DeletionSecret::Named(secret) => Some(secret.clone()),
            DeletionSecret::FromClass(claim) => self.secret_from_class(pass, &reclaim.class, claim)?,
        };
        // A Secret often goes with its claim's namespace, and many drivers can delete without it.
        let is_final = |error: &ApiError| error.is_not_found() || error.is_forbidden();
        match self.term.api.secret(secret.as_ref()).await {
            Err(error) if error.downcast_ref().is_some_and(is_final) => {
                log::warn!(volume:% = pass.key, err:% = error; "Deleting without the Secret");
                Ok(Strings::new())
            }
            result => result,
        }
    }

    fn secret_from_class(&self, pass: &Pass, class: &str, claim: &ObjectRef) -> Result<Option<SecretRef>> {
        pass.depends_on(kind::CLASS.named(class));
        let Some(class) = self.class(class) else { return Ok(None) };
        let annotations = &Strings::new();
        let tokens =
            Tokens { volume: pass.key.name(), claim_namespace: &claim.namespace, claim_name: &claim.name, annotations };
        secrets::resolve(Purpose::Provisioner, &self.class_for_driver(class)?.0.parameters, &tokens)
    }

    /// Once the PersistentVolume is gone, an entry left in the journal would look like an unfinished create.
    async fn forget_create(&self, volume: &Id) -> Result<()> {
        for open in self.journal.for_volume(volume.name()) {
            self.close(&open);
        }
        self.journal.erase(self.term, volume.name()).await
    }

    async fn release_retained(&self, id: &Id) -> Result<()> {
        self.forget_create(id).await?;
        self.remove_finalizers(id, &[FINALIZER]).await
    }

    /// With neither storage nor attachments left, the attacher would only remove its finalizer in a write of its own.
    async fn release_deleted(&self, id: &Id) -> Result<()> {
        let is_detached = self.attachments.as_ref().is_some_and(|cache| cache.indexed(id.name()).is_empty());
        let attachers = is_detached.then(|| Attachment::finalizer(self.term.driver.name()));
        self.remove_finalizers(id, &[FINALIZER].into_iter().chain(attachers.as_deref()).collect::<Vec<_>>()).await
    }

    async fn add_finalizer(&self, id: &Id) -> Result<()> {
        if self.may_patch_volumes.get() {
            self.volumes.record(self.term.api.add_finalizer(id, FINALIZER).await.context("cannot protect the volume")?);
        }
        Ok(())
    }

    async fn remove_finalizers(&self, id: &Id, finalizers: &[&str]) -> Result<()> {
        self.volumes.record(self.term.api.remove_finalizers(id, finalizers).await?);
        Ok(())
    }
}
