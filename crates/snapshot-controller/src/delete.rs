//! A snapshot that is being deleted: handing its content to the sidecar, and letting it go.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use cluster::{Id, Part, kind};
use serde_json::json;
use snapshots::api::Policy;
use snapshots::markers::{
    BEING_DELETED, BOUND_FIELD, BOUND_FINALIZER, CONTENT_FINALIZER, MEMBER_FINALIZER, RESTORE_FINALIZER,
    SOURCE_FINALIZER,
};
use snapshots::{Content, Flavour, Snapshot};
use tokio::time::Instant;

use crate::claims::restore_of;
use crate::halt::{
    CONTENT_DELETE_FAILED, DELETE_PENDING, FINALIZER_FAILED, Halt, MEMBER_DELETE_FAILED, OrHalt, STATUS_FAILED,
};
use crate::plan;
use crate::side::Turn;

/// No request of ours, or of an earlier leader, is kept open for longer.
const LATEST_ARRIVAL: Duration = Duration::from_secs(30);

impl<F: Flavour> Turn<'_, F> {
    pub async fn delete(&self) -> Result<(), Halt> {
        let ours = [SOURCE_FINALIZER, MEMBER_FINALIZER, F::pick(BOUND_FINALIZER)];
        if !ours.iter().any(|finalizer| self.snapshot.finalizers.has(finalizer)) {
            return Ok(());
        }
        self.check_group_is_gone().or_delay(DELETE_PENDING)?;
        if self.snapshot.bound.is_none() {
            self.settle_creation().await?;
        }
        if let Some((name, content)) = self.own_content() {
            if !content.being_deleted || !content.deleting {
                self.check_not_restoring().await.or_delay(DELETE_PENDING)?;
            }
            self.give_up(&name, &content).await.or_delay(CONTENT_DELETE_FAILED)?;
        }
        self.delete_members().await.or_delay(MEMBER_DELETE_FAILED)?;
        // Staying until then keeps the claim held, and lets us restore an annotation that gets erased.
        if self
            .own_content()
            .is_some_and(|(_, content)| content.policy == Policy::Delete || plan::is_being_cut(&content))
        {
            return Ok(());
        }
        let release = |now: &Snapshot| Some(json!({"metadata": {"finalizers": now.finalizers.without(&ours)}}));
        self.side.snapshots.patch_with(&self.id, Part::Main, &release).await.map(drop).or_delay(FINALIZER_FAILED)
    }

    /// Until the status names it, a content may exist whose creation was never confirmed, or be yet to arrive.
    async fn settle_creation(&self) -> Result<(), Halt> {
        self.live_content().await.or_delay(CONTENT_DELETE_FAILED)?;
        if let Some((name, _)) = self.own_content() {
            let note = |_: &Snapshot| Some(json!({"status": {F::pick(BOUND_FIELD): name.name()}}));
            self.side.snapshots.patch_with(&self.id, Part::Status, &note).await.or_delay(STATUS_FAILED)?;
        } else if self.snapshot.finalizers.has(F::pick(BOUND_FINALIZER)) && !self.snapshot.is_imported() {
            let since = *self.side.lingering.borrow_mut().entry(self.pass.key.clone()).or_insert_with(Instant::now);
            if let Some(left) = LATEST_ARRIVAL.checked_sub(since.elapsed()) {
                return Err(Halt::Wait(left));
            }
        }
        self.side.lingering.borrow_mut().remove(&self.pass.key);
        Ok(())
    }

    fn own_content(&self) -> Option<(Id, Rc<Content>)> {
        self.content().filter(|(_, content)| content.snapshot == self.id)
    }

    async fn give_up(&self, name: &Id, content: &Content) -> Result<()> {
        if !content.being_deleted {
            let mut patch = json!({"metadata": {"annotations": {F::pick(BEING_DELETED): "yes"}}});
            if plan::lacks_finalizer::<F>(content) {
                patch["metadata"]["finalizers"] = content.finalizers.with(&[F::pick(CONTENT_FINALIZER)]).into();
            }
            self.side.contents.patch(name, content, Part::Main, patch).await?;
        }
        if self.own_content().is_some_and(|(_, content)| content.policy == Policy::Delete && !content.deleting) {
            self.side.contents.delete(name).await?;
        }
        Ok(())
    }

    fn check_group_is_gone(&self) -> Result<()> {
        let (Some(groups), Some(group)) = (&self.context.groups, &self.snapshot.group) else { return Ok(()) };
        self.pass.depends_on(kind::GROUP_SNAPSHOT.of(group));
        let living = groups.side.snapshots.named(group.namespace(), group.name());
        if living.is_some_and(|(id, _)| self.snapshot.owner.as_deref().is_none_or(|owner| owner == id.uid())) {
            bail!("it is part of VolumeGroupSnapshot {}, and goes when that has gone", group.name());
        }
        Ok(())
    }

    async fn check_not_restoring(&self) -> Result<()> {
        let claims = &self.context.claims.cache;
        claims.synced().await;
        claims.caught_up().await;
        for (id, snapshot) in if F::IS_GROUP { self.members() } else { vec![(self.id.clone(), self.snapshot.clone())] }
        {
            self.pass.depends_on(restore_of(&id));
            if let Some((claim, _)) = claims.indexed(id.without_uid().as_str()).first() {
                bail!("claim {claim} is yet to be restored from snapshot {}", id.name());
            }
            if snapshot.finalizers.has(RESTORE_FINALIZER) {
                bail!("a provisioner is still restoring snapshot {}", id.name());
            }
        }
        Ok(())
    }

    fn members(&self) -> Vec<(Id, Rc<Snapshot>)> {
        let name = self.id.without_uid();
        let mut members = if F::IS_GROUP { self.context.singles.snapshots.indexed(name.as_str()) } else { Vec::new() };
        members.retain(|(_, member)| {
            member.group.as_ref() == Some(&name) && member.owner.as_deref().is_none_or(|owner| owner == self.id.uid())
        });
        members
    }

    async fn delete_members(&self) -> Result<()> {
        for (id, _) in self.members().iter().filter(|(_, member)| member.owner.is_some() && !member.deleting) {
            self.context.singles.snapshots.delete(id).await?;
        }
        Ok(())
    }
}
