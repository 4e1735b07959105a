//! The finalizers that keep a source for as long as a claim or a journal entry is to be copied from it.

use anyhow::{Context as _, Result};
use cluster::view::Meta;
use cluster::{ApiError, Change, Id, Pass, Queue, Selection, Setback, Urgency, set_finalizer};
use csi::Capability;
use serde_json::Value;
use snapshots::RESTORE_FINALIZER;
use snapshots::api::VolumeSnapshot;

use super::{Source, SourceKind, Sources};
use crate::claim::Tracked;
use crate::context::Context;

pub(crate) const CLONE_FINALIZER: &str = "provisioner.storage.kubernetes.io/cloning-protection";

impl SourceKind {
    fn finalizer(self) -> &'static str {
        match self {
            Self::PersistentVolumeClaim => CLONE_FINALIZER,
            Self::VolumeSnapshot => RESTORE_FINALIZER,
        }
    }
}

impl Source {
    /// Asks whether this source is still needed. A claim knows its source only by name, so in the queue's key the
    /// kind takes the place of the UID.
    pub fn review(&self, queue: &Queue) {
        queue.add(&Id::new(&self.namespace, &self.name, self.kind.kind().name), Urgency::Fresh);
    }

    fn at(kind: SourceKind, id: &Id) -> Self {
        Self { kind, namespace: id.namespace().into(), name: id.name().into() }
    }
}

impl Sources {
    pub fn note_claim_change(queue: &Queue, change: &Change<Tracked>) {
        if change.new.as_ref().is_some_and(|claim| claim.held) {
            Source::at(SourceKind::PersistentVolumeClaim, &change.id).review(queue);
        }
        if let Some(source) = change.old.as_ref().and_then(|claim| claim.source.as_ref())
            && change.touches(|claim| &claim.source)
        {
            source.0.review(queue);
        }
    }
}

impl Context<'_> {
    pub(super) async fn protect(&self, kind: SourceKind, source: &Meta) -> Result<()> {
        if source.has_finalizer(kind.finalizer()) {
            return Ok(());
        }
        match self
            .term
            .api
            .edit(kind.kind(), &source.id(), &|object| set_finalizer(object, kind.finalizer(), true))
            .await
        {
            // Most drivers grant no more than `get` on snapshots.
            Err(error) if error.is_forbidden() && kind == SourceKind::VolumeSnapshot => {
                log::debug!(err:% = error; "Restoring without protecting the snapshot");
                Ok(())
            }
            result => result?.map(drop).context("it no longer exists"),
        }
    }

    pub async fn release_source(&self, pass: &Pass) -> Result<(), Setback> {
        let Some(kind) = SourceKind::named(pass.key.uid()) else { return Ok(()) };
        let source = Source::at(kind, &pass.key);
        let Some(id) = self.releasable(&source).await? else { return Ok(()) };
        let _exclusive = self.sources.protection.write().await;
        let release = |object: &mut Value| !self.is_needed(&source) && set_finalizer(object, kind.finalizer(), false);
        self.term.api.edit(kind.kind(), &id, &release).await?;
        Ok(())
    }

    fn is_needed(&self, source: &Source) -> bool {
        !self.claims.indexed(&source.key()).is_empty() || self.journal.copies_from(source)
    }

    async fn releasable(&self, source: &Source) -> Result<Option<Id>> {
        if self.is_needed(source) {
            return Ok(None);
        }
        match source.kind {
            // As upstream does, a claim keeps the finalizer until it is deleted, which saves a write for each clone.
            SourceKind::PersistentVolumeClaim => {
                Ok(self.claims.named(&source.namespace, &source.name).filter(|(_, claim)| claim.held).map(|(id, _)| id))
            }
            SourceKind::VolumeSnapshot if self.takes_snapshots() => match self.releasable_snapshot(source).await {
                // Then we cannot have protected it either.
                Err(error) if error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(None),
                result => result,
            },
            SourceKind::VolumeSnapshot => Ok(None),
        }
    }

    /// Another driver's snapshot is left to its own provisioner, whose journal we cannot see.
    async fn releasable_snapshot(&self, source: &Source) -> Result<Option<Id>> {
        let snapshot = self.term.api.get::<VolumeSnapshot>(source.target()).await?;
        let Some(snapshot) = snapshot.filter(|snapshot| snapshot.metadata.has_finalizer(RESTORE_FINALIZER)) else {
            return Ok(None);
        };
        let is_ours =
            self.content_of(&snapshot).await?.is_none_or(|content| content.spec.driver == self.term.driver.name());
        Ok(is_ours.then(|| snapshot.metadata.id()))
    }

    fn takes_snapshots(&self) -> bool {
        self.term.driver.info().can(Capability::CreateDeleteSnapshot)
    }

    /// Finds the snapshots whose restores ended while no provisioner was running.
    pub async fn sweep_snapshots(&self) {
        let interval = self.settings.flags.snapshot_orphan_sweep_interval;
        if interval.is_some_and(|interval| interval.is_zero()) || !self.takes_snapshots() {
            return;
        }
        let review = |VolumeSnapshot { metadata, .. }| {
            if metadata.has_finalizer(RESTORE_FINALIZER) {
                Source::at(SourceKind::VolumeSnapshot, &metadata.id()).review(&self.queues.sources);
            }
        };
        let sweep = async || match self.term.api.background().list(Selection::default(), review).await {
            // Many clusters have no snapshot API, and many drivers may not list.
            Err(error) if error.is_not_found() || error.is_forbidden() => Ok(()),
            result => Ok(result?),
        };
        let sweep = async || self.term.insist("search for protected snapshots", &sweep).await;
        match interval {
            Some(interval) => self.term.repeat(interval, sweep).await,
            None => self.term.unless_stopping(sweep()).await.unwrap_or_default(),
        }
    }
}
