//! Unpublishing a volume, and letting its attachment go.

use anyhow::{Context as _, Result, ensure};
use cluster::view::{Attachment, Meta, Volume};
use cluster::{Id, Pass, kind};
use csi::v1::ControllerUnpublishVolumeRequest;
use csi::{Code, Outcome};
use serde_json::Value;
use tokio::time::Instant;

use crate::context::Context;
use crate::record::Record;
use crate::state::{Ours, Tracked};

impl Context<'_> {
    /// Returns a time if the volume must be unpublished once more, after a publish that may still be running.
    pub async fn detach(&self, pass: &Pass, tracked: &Tracked, ours: &Ours) -> Result<Option<Instant>> {
        let id = &pass.key;
        let again_at = self.settles_at(id, ours).filter(|time| *time > Instant::now());
        let record = match self.known_record(tracked) {
            Some(record) => record,
            None => self.record_from_volume(pass, &tracked.volume).await?,
        };
        let secrets = self.term.api.secret(record.secret.as_deref()).await;
        let secrets = secrets.context("the volume stays attached until its publish Secret can be read")?;
        let driver = migration::labelled(&self.term.driver, record.in_tree);
        for (node_id, was_published) in self.node_ids_to_clear(pass, ours)? {
            let request = ControllerUnpublishVolumeRequest {
                volume_id: (*record.handle).into(),
                node_id,
                secrets: secrets.clone(),
            };
            match driver.call(request).await {
                Outcome::Refused(failure) if failure.code == Code::NotFound && !was_published => {}
                outcome => drop(outcome.done()?),
            }
        }
        if again_at.is_none() {
            log::debug!(attachment:% = id; "Detached");
            self.release(id).await?;
        }
        Ok(again_at)
    }

    /// The volume that was, or is to be, published.
    pub fn known_record(&self, tracked: &Tracked) -> Option<Record> {
        let ours = tracked.ours.as_ref()?;
        let from_source = || match &ours.inline {
            Some(spec) => {
                migration::as_csi(&Meta::default(), spec).ok().map(|volume| Record::new(&volume.source, volume.in_tree))
            }
            None => self.volumes.named("", &tracked.volume)?.1.record.clone(),
        };
        ours.record.clone().or_else(from_source)
    }

    async fn record_from_volume(&self, pass: &Pass, name: &str) -> Result<Record> {
        pass.depends_on(kind::VOLUME.named(name));
        let volume = self.term.api.get::<Volume>(kind::VOLUME.named(name)).await?;
        let volume =
            volume.with_context(|| format!("PersistentVolume {name} is gone, and nothing else says what to detach"))?;
        migration::as_csi(&volume.metadata, &volume.spec).map(|volume| Record::new(&volume.source, volume.in_tree))
    }

    /// Each ID, and whether the volume was published to it. The node's present ID is cleared too, because a driver
    /// may have given the same machine a new one.
    fn node_ids_to_clear(&self, pass: &Pass, ours: &Ours) -> Result<Vec<(String, bool)>> {
        pass.depends_on(kind::CSI_NODE.named(&ours.node));
        let mut ids: Vec<_> = ours.node_ids.0.iter().map(|id| (id.to_string(), true)).collect();
        let current = self.current_node_id(ours).filter(|current| !ours.node_ids.0.contains(current));
        ids.extend(current.map(|current| (current.to_string(), ours.node_ids.0.is_empty())));
        ensure!(!ids.is_empty(), "the driver's ID for node {} is unknown", ours.node);
        Ok(ids)
    }

    pub async fn release_stranded(&self, id: &Id) -> Result<()> {
        ensure!(
            self.options.release_stale_attachments,
            "the driver no longer offers to detach volumes, and the backend may still hold this one; \
             --release-stale-attachments lets such attachments go"
        );
        self.release(id).await
    }

    async fn release(&self, id: &Id) -> Result<()> {
        let api = &self.term.api;
        let mut attachment: Option<Attachment> = api.remove_finalizers(id, &[&self.names.finalizer]).await?;
        self.notes.remove(id);
        self.recent.remove(id);
        // Usually the object is gone now, and has no status to write.
        if attachment.as_ref().is_some_and(|attachment| !attachment.metadata.finalizers.is_empty()) {
            let status =
                [("attached", false.into()), ("attachmentMetadata", Value::Null), ("detachError", Value::Null)];
            attachment = api.set_status(id, &status).await?;
        }
        self.attachments.record(attachment);
        Ok(())
    }
}
