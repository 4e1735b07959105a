//! The pass over one content, for what its snapshot's pass cannot do.

use cluster::view::View;
use cluster::{Id, Part, Recorder, Setback, Subject};
use serde_json::json;
use snapshots::api::Policy;
use snapshots::markers::{BEING_DELETED, CONTENT_FINALIZER};
use snapshots::{Both, Content, Flavour};

use crate::plan;
use crate::side::Side;

const ORPHANED: Both = Both("SnapshotContentOrphaned", "GroupSnapshotContentOrphaned");

/// Whether the content counts on its snapshot to have it deleted.
pub(crate) fn needs_snapshot(content: &Content) -> bool {
    content.is_bound() && content.policy == Policy::Delete && !content.being_deleted
}

impl<F: Flavour> Side<F> {
    pub async fn tend_content(&self, events: &Recorder, name: &Id) -> Result<(), Setback> {
        let Some((id, content)) = self.contents.named("", name.name()) else { return Ok(()) };
        // Ours are born with the finalizer.
        let hold = |content: &Content| {
            let finalizers = content.finalizers.with(&[F::pick(CONTENT_FINALIZER)]);
            plan::lacks_finalizer::<F>(content).then(|| json!({"metadata": {"finalizers": finalizers}}))
        };
        self.contents.patch_with(&id, Part::Main, &hold).await?;
        let is_orphan = || needs_snapshot(&content) && self.snapshots.get(&content.snapshot).is_none();
        if is_orphan() {
            self.snapshots.refresh(&content.snapshot).await?;
        }
        // Its snapshot may have been forced away on purpose, or be about to come back from a backup.
        if is_orphan() {
            let message = format!(
                "Snapshot {} is gone, but this content and its data are kept. To delete them, annotate it with {}=yes and delete it",
                content.snapshot,
                F::pick(BEING_DELETED)
            );
            log::warn!(content:% = id; "{message}");
            events.warning(Subject(F::Content::KIND, id), F::pick(ORPHANED), message);
        }
        Ok(())
    }
}
