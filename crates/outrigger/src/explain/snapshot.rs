//! From a VolumeSnapshot to the backend.

use anyhow::Result;
use cluster::{Selection, kind};
use snapshots::api::{VolumeSnapshotClass, VolumeSnapshotContent};
use snapshots::{Class, Content};

use super::cause::Cause;
use super::object::Object;
use super::sidecar::{Sidecar, Trace};
use super::volume::source_of;
use super::walk::Walk;

const ERROR: &str = "/status/error/message";
const CONTENT: &str = "/status/boundVolumeSnapshotContentName";

impl Walk {
    pub async fn snapshot(&self, snapshot: &Object) -> Result<()> {
        if snapshot.meta.is_deleting() {
            self.finalizers(snapshot).await;
            return self.snapshot_deletion(snapshot).await;
        }
        let Some(name) = snapshot.text(CONTENT).or(snapshot.text("/spec/source/volumeSnapshotContentName")) else {
            if self.has_source_and_class(snapshot).await? {
                self.controller_has_yet_to(snapshot, "make its VolumeSnapshotContent").await;
            }
            return Ok(());
        };
        let Some(content) = self.follow(snapshot, kind::SNAPSHOT_CONTENT, "", name).await? else { return Ok(()) };
        if snapshot.json["status"]["readyToUse"] == true {
            self.done(snapshot, format_args!("Ready, and held by {content}"));
        } else if content.json["status"]["readyToUse"] == true {
            self.controller_has_yet_to(snapshot, "mark it as ready").await;
        } else {
            self.cut(&content).await?;
        }
        Ok(())
    }

    async fn controller_has_yet_to(&self, snapshot: &Object, task: &str) {
        self.wait_for(snapshot, Sidecar::SnapshotController, task, Trace::new(snapshot.text(ERROR), false)).await;
    }

    async fn has_source_and_class(&self, snapshot: &Object) -> Result<bool> {
        let Some(name) = snapshot.text("/spec/source/persistentVolumeClaimName") else { return Ok(true) };
        let Some(claim) = self.follow(snapshot, kind::CLAIM, &snapshot.meta.namespace, name).await? else {
            return Ok(false);
        };
        let Some(volume) = self.claim(&claim).await? else { return Ok(false) };
        if let Some(class) = snapshot.text("/spec/volumeSnapshotClassName") {
            return Ok(self.follow(snapshot, kind::SNAPSHOT_CLASS, "", class).await?.is_some());
        }
        let Some(source) = source_of(&volume) else { return Ok(true) };
        let is_default =
            |class: &Object| class_of(class).is_some_and(|class| class.is_default && class.driver == source.driver);
        let defaults = self.select(kind::SNAPSHOT_CLASS, Selection::default(), is_default).await?.len();
        if defaults != 1 {
            let text = format!("It names no class, and driver {} has {defaults} default ones", source.driver);
            self.waiting(snapshot, Cause::NoClass, text);
        }
        Ok(defaults == 1)
    }

    async fn cut(&self, object: &Object) -> Result<()> {
        let content = Content::from(object.view::<VolumeSnapshotContent>()?);
        if self.lacks_secret(object, content.secret.as_deref()).await {
            return Ok(());
        }
        let is_taken = content.cut.handle.is_some();
        let task = if is_taken { "hear from the driver that the snapshot is ready" } else { "take the snapshot" };
        let trace = Trace::new(object.text(ERROR), is_taken || content.being_created);
        self.wait_for(object, Sidecar::Snapshotter(&content.driver), task, trace).await;
        Ok(())
    }

    async fn snapshot_deletion(&self, snapshot: &Object) -> Result<()> {
        let content = match snapshot.text(CONTENT) {
            Some(name) => self.find(kind::SNAPSHOT_CONTENT, "", name).await?,
            None => None,
        };
        match content.filter(|content| content.meta.is_deleting()) {
            Some(content) => {
                let sidecar = Sidecar::Snapshotter(content.text("/spec/driver").unwrap_or_default());
                let trace = Trace::new(self.complaint(&content, "SnapshotDeleteError").await, false);
                self.wait_for(&content, sidecar, "delete the snapshot", trace).await;
            }
            None => self.wait_for(snapshot, Sidecar::SnapshotController, "release it", Trace::None).await,
        }
        Ok(())
    }
}

fn class_of(object: &Object) -> Option<Class> {
    object.view::<VolumeSnapshotClass>().ok().map(Into::into)
}
