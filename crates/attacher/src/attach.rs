//! Publishing a volume to a node.

use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use cluster::view::{Attachment, Meta, Volume, VolumeSpec};
use cluster::{Id, Pass, access, kind};
use csi::v1::ControllerPublishVolumeRequest;
use csi::{Capability, Outcome};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::context::Context;
use crate::record::Record;
use crate::state::Ours;
use crate::vanished::Publish;

const SHORTEST_GRACE: Duration = Duration::from_secs(5);
const LONGEST_GRACE: Duration = Duration::from_secs(30);

impl Context<'_> {
    pub async fn attach(&self, pass: &Pass, volume_name: &str, ours: &Ours) -> Result<()> {
        let id = &pass.key;
        let settles_at = self.settles_at(id, ours);
        pass.depends_on(kind::CSI_NODE.named(&ours.node));
        let node_id = self
            .current_node_id(ours)
            .with_context(|| format!("the driver has not registered on node {}", ours.node))?;
        let (mut request, record) = self.prepare(pass, volume_name, ours, &node_id).await?;
        request.secrets = self.term.api.secret(record.secret.as_deref()).await?;
        if !self.write_intent(id, ours, &record, &node_id).await? {
            return Ok(());
        }
        let driver = migration::labelled(&self.term.driver, record.in_tree);
        if !ours.attached {
            let (volume, node, node_id) = (volume_name.into(), ours.node.clone(), node_id.to_string());
            self.recent.add(id, Publish { volume, node, node_id, record, began: Instant::now() });
        }
        let outcome = driver.call(request).await;
        if matches!(outcome, Outcome::Unknown(_)) {
            self.notes.edit(id).settles_at = Some(Instant::now() + self.grace());
        }
        let context = outcome.done()?.publish_context;
        log::debug!(attachment:% = id; "Attached");
        if !self.mark_attached(id, json!(context)).await? {
            return self.undo_publish(id).await;
        }
        self.notes.remove(id);
        if settles_at.is_some_and(|time| time > Instant::now()) {
            self.notes.edit(id).settles_at = settles_at;
        }
        Ok(())
    }

    async fn prepare(
        &self,
        pass: &Pass,
        volume_name: &str,
        ours: &Ours,
        node_id: &str,
    ) -> Result<(ControllerPublishVolumeRequest, Record)> {
        let (request, record) = match (volume_name, &ours.inline) {
            ("", Some(spec)) => self.request(&Meta::default(), spec, node_id)?,
            ("", None) | (_, Some(_)) => {
                bail!("an attachment needs exactly one of a volume's name and an inline volume")
            }
            (name, None) => {
                let volume = self.hold_volume(pass, name).await?;
                self.request(&volume.metadata, &volume.spec, node_id)?
            }
        };
        ensure!(
            ours.record.as_ref().is_none_or(|earlier| earlier.handle == record.handle),
            "PersistentVolume {volume_name} now stands for another volume; delete this attachment to detach the first"
        );
        Ok((request, record))
    }

    /// Until when an earlier publish may still take effect. One that another process began may be running now.
    pub fn settles_at(&self, id: &Id, ours: &Ours) -> Option<Instant> {
        if self.notes.get(id).is_none() {
            let unconfirmed = ours.held && (!ours.attached || ours.has_attach_error);
            self.notes.edit(id).settles_at = unconfirmed.then(|| Instant::now() + self.grace());
        }
        self.notes.get(id)?.settles_at
    }

    fn grace(&self) -> Duration {
        self.options.timeout.clamp(SHORTEST_GRACE, LONGEST_GRACE)
    }

    /// Puts our finalizer on the volume. Either reply is the whole object, so the cache need not keep it.
    async fn hold_volume(&self, pass: &Pass, name: &str) -> Result<Volume> {
        pass.depends_on(kind::VOLUME.named(name));
        let (api, finalizer) = (&self.term.api, &self.names.finalizer);
        let unheld = self.volumes.named("", name).filter(|(_, volume)| !volume.held && !volume.deleting);
        let mut volume: Option<Volume> = match unheld {
            Some((id, _)) => api.add_finalizer(&id, finalizer).await?,
            None => api.get(kind::VOLUME.named(name)).await?,
        };
        if let Some(Volume { metadata, .. }) = &volume {
            ensure!(!metadata.is_deleting(), "PersistentVolume {name} is being deleted");
            if !metadata.has_finalizer(finalizer) {
                volume = api.add_finalizer(&metadata.id(), finalizer).await?;
            }
        }
        self.volumes.record(volume.clone());
        volume.with_context(|| format!("PersistentVolume {name} does not exist"))
    }

    fn request(
        &self,
        meta: &Meta,
        spec: &VolumeSpec,
        node_id: &str,
    ) -> Result<(ControllerPublishVolumeRequest, Record)> {
        let (info, volume) = (self.term.driver.info(), migration::as_csi(meta, spec)?);
        let (record, source) = (Record::new(&volume.source, volume.in_tree), volume.source);
        let mode = access::combined_mode(&volume.access_modes, info.can(Capability::SingleNodeMultiWriter))?;
        let fs_type = if source.fs_type.is_empty() { &self.options.default_fstype } else { &source.fs_type };
        let request = ControllerPublishVolumeRequest {
            volume_capability: Some(access::capability(mode, spec.is_block(), fs_type, &spec.mount_options)),
            volume_id: source.volume_handle,
            node_id: node_id.into(),
            readonly: source.read_only && info.can(Capability::PublishReadonly),
            volume_context: source.volume_attributes,
            ..Default::default()
        };
        Ok((request, record))
    }

    /// Stores the finalizer and all that a detach will need. Returns false if the attachment is no longer wanted.
    async fn write_intent(&self, id: &Id, ours: &Ours, record: &Record, node_id: &str) -> Result<bool> {
        if ours.held && ours.record.as_ref() == Some(record) && ours.node_ids.latest() == Some(node_id) {
            return Ok(true);
        }
        let mut annotations = record.annotations();
        ours.node_ids.with(node_id).write(&mut annotations);
        let metadata = json!({"finalizers": [self.names.finalizer], "annotations": annotations});
        let began = Instant::now();
        let written: Option<Attachment> = self.term.api.patch_metadata(id, metadata).await?;
        let wanted = written.as_ref().is_some_and(|attachment| !attachment.metadata.is_deleting());
        self.attachments.record(written);
        Ok(wanted && (ours.held || self.survives_its_finalizer(id, began.elapsed()).await))
    }

    /// Returns false if the attachment is gone.
    pub async fn mark_attached(&self, id: &Id, publish_context: Value) -> Result<bool> {
        let status = [("attached", true.into()), ("attachmentMetadata", publish_context), ("attachError", Value::Null)];
        let written: Option<Attachment> = self.term.api.set_status(id, &status).await?;
        let exists = written.is_some();
        self.attachments.record(written);
        Ok(exists)
    }
}
