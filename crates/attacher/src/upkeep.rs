//! Work that no Pod waits for.

use std::time::Duration;

use cluster::{Pass, Setback};
use serde_json::json;

use crate::context::{Context, detach_of};

/// A wake-up is what ends this wait.
const LONG_WAIT: Duration = Duration::from_hours(1);
/// Spreads the writes after a swap from upstream, when every attachment needs one.
const RECORD_SPACING: Duration = Duration::from_millis(50);

impl Context<'_> {
    /// Removes our finalizer from a volume that is leaving, once it has no attachments.
    pub async fn release_volume(&self, pass: &Pass) -> Result<(), Setback> {
        if !self.volumes.get(&pass.key).is_some_and(|volume| volume.leaving) {
            return Ok(());
        }
        if !self.attachments.indexed(pass.key.name()).is_empty() {
            pass.depends_on(detach_of(pass.key.name()));
            return Err(Setback::wait(LONG_WAIT));
        }
        self.volumes.record(self.term.api.remove_finalizers(&pass.key, &[&self.names.finalizer]).await?);
        Ok(())
    }

    /// Notes the volume on an attachment that upstream made, while the PersistentVolume is still there to ask.
    pub async fn add_record(&self, pass: &Pass) -> Result<(), Setback> {
        let tracked = self.attachments.get(&pass.key);
        let tracked = tracked.filter(|tracked| tracked.ours.as_ref().is_some_and(|ours| ours.lacks_record()));
        if let Some(record) = tracked.and_then(|tracked| self.known_record(&tracked)) {
            let metadata = json!({"annotations": record.annotations()});
            self.attachments.record(self.term.api.background().patch_metadata(&pass.key, metadata).await?);
            tokio::time::sleep(RECORD_SPACING).await;
        }
        Ok(())
    }
}
