//! Deleting a snapshot, and letting its content go.

use anyhow::Result;
use cluster::{Id, Part, Pass, Stale};
use serde_json::{Value, json};
use snapshots::api::Policy;
use snapshots::markers::{BEING_CREATED, CONTENT_FINALIZER};
use snapshots::{Content, Cut, Origin};

use crate::calls::Calls;
use crate::context::{Context, DELETE_FAILED};
use crate::plan::Step;
use crate::query::existing;

impl<F: Calls> Context<'_, F> {
    pub async fn delete(&self, pass: &Pass, content: &Content) -> Result<()> {
        let id = &pass.key;
        self.class(pass, content)?;
        if lacks_members::<F>(content) {
            // Repeating the create is the only way to learn them. The delete may do without, so it is still tried.
            if let Err(error) = self.take(pass, content).await {
                log::warn!(content:% = id, err:% = error; "Cannot learn the members of the group");
            }
        }
        let secrets = self.secrets(content).await?;

        // Nothing may come between this read and the call: the policy can be changed to Retain at any moment.
        self.contents.refresh(id).await?;
        let live = self.contents.get(id).filter(|live| self.step(id, live) == Step::Delete).ok_or(Stale)?;
        F::delete(&self.term.driver, existing(&live, secrets)).await?;
        log::debug!(content:% = id; "Deleted a snapshot");
        self.attempts.end(id);

        // A content that others still hold must not go on saying that it can be restored.
        let finalizer = F::pick(CONTENT_FINALIZER);
        let clear =
            |now: &Content| (!now.finalizers.without(&[finalizer]).is_empty()).then(|| Cut::default().as_patch::<F>());
        self.contents.patch_with(id, Part::Status, &clear).await?;
        self.contents
            .patch_with(id, Part::Main, &|now| now.finalizers.has(finalizer).then(|| release::<F>(now)))
            .await?;
        Ok(())
    }

    /// The write holds only for the content as it was judged, so a late change of policy is not missed.
    pub async fn release_untouched(&self, id: &Id, content: &Content) -> Result<()> {
        self.contents.patch(id, content, Part::Main, release::<F>(content)).await?;
        self.attempts.end(id);
        if let Origin::Imported { handle, .. } = &content.origin
            && content.policy == Policy::Delete
            && !content.is_member()
        {
            let message = format!("Snapshot {handle} is kept in the backend, because the driver never confirmed it");
            log::warn!(content:% = id; "{message}");
            self.term.events.warning(Self::subject(id), F::pick(DELETE_FAILED), message);
        }
        Ok(())
    }
}

fn release<F: Calls>(content: &Content) -> Value {
    let finalizers = content.finalizers.without(&[F::pick(CONTENT_FINALIZER)]);
    let mut patch = json!({"metadata": {"finalizers": finalizers}});
    if content.being_created {
        patch["metadata"]["annotations"][F::pick(BEING_CREATED)] = Value::Null;
    }
    patch
}

fn lacks_members<F: Calls>(content: &Content) -> bool {
    F::IS_GROUP && matches!(&content.origin, Origin::Volumes(volumes) if content.cut.members.len() < volumes.len())
}
