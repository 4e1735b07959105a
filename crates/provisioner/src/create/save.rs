//! Turns a volume that the driver has made into a PersistentVolume, or undoes it.

use std::collections::HashSet;

use anyhow::{Context as _, Error, Result, anyhow};
use cluster::view::Volume;
use cluster::{Api, Selection, Subject, fingerprint, kind};
use csi::v1::DeleteVolumeRequest;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::Ending;
use super::manifest::Manifest;
use super::replay::Fate;
use crate::context::Context;
use crate::journal::Open;

pub(super) const SUCCEEDED: &str = "ProvisioningSucceeded";
const RETAINED: &str = "VolumeRetained";

impl Context<'_> {
    /// `fate` is as it was before the call.
    pub(super) async fn save(&self, open: &Open, volume: &csi::v1::Volume, fate: Fate) -> Result<Ending> {
        let entry = &open.entry;
        let still_waits = self.claims.get(&entry.claim_id()).is_some_and(|claim| claim.waiting.is_some());
        let fate = match fate {
            Fate::Wanted if still_waits => fate,
            Fate::Kept(_) => fate,
            Fate::Wanted | Fate::Unwanted => self.fate(open).await?,
        };
        if fate != Fate::Wanted {
            self.synced().await;
        }
        if fate != Fate::Wanted && !self.holders(&volume.volume_id).is_empty() {
            log::info!(claim:% = entry.claim_id(); "The volume of a deleted claim already has a PersistentVolume");
            self.close(open);
            return Ok(Ending::Closed);
        }
        let extras = open.progress.borrow().extras.clone().unwrap_or_default();
        let manifest = Manifest {
            entry,
            volume,
            extras: &extras,
            driver: self.term.driver.name(),
            identity: self.identity,
            reclaim_policy: if matches!(fate, Fate::Kept(_)) { "Retain" } else { &entry.class.reclaim_policy },
            may_add_finalizer: self.may_patch_volumes.get(),
            mark_read_only: self.settings.flags.controller_publish_readonly,
            uses_topology: self.uses_topology(),
        };
        self.capacity.refresh(&entry.class.name, &manifest.node_terms());
        match (manifest.build(), fate) {
            (Ok(body), _) => self.write(open, &volume.volume_id, &body, fate).await,
            (Err(_), Fate::Kept(why)) => self.park(open, why).await,
            (Err(flaw), _) => Err(self.undo(open, &volume.volume_id, flaw).await),
        }
    }

    async fn write(&self, open: &Open, handle: &str, body: &Value, fate: Fate) -> Result<Ending> {
        let (api, name) = (&self.term.api, &open.entry.request.name);
        let saved: Volume = match api.create(kind::VOLUME.within(""), body).await {
            Err(error) if error.is_conflict() => api.get(kind::VOLUME.named(name)).await?.ok_or(error),
            result => result,
        }
        .context("the volume exists, but its PersistentVolume cannot be saved")?;
        let is_for_claim = saved.spec.claim_ref.as_ref().is_some_and(|claim| claim.uid == open.entry.claim.uid);
        let (id, has_handle) =
            (saved.metadata.id(), saved.spec.csi.as_ref().is_none_or(|csi| csi.volume_handle == handle));
        let is_retained = saved.spec.persistent_volume_reclaim_policy == "Retain";
        self.volumes.record(saved);
        if !has_handle {
            return self.park(open, "a PersistentVolume of that name exists, and stands for another volume").await;
        }
        self.close(open);
        log::debug!(claim:% = open.entry.claim_id(), volume = name.as_str(); "Saved a volume");
        match fate {
            _ if !is_for_claim => return Ok(Ending::Closed),
            Fate::Wanted => self.term.events.normal(open.entry.subject(), SUCCEEDED, format!("Created volume {name}")),
            Fate::Kept(why) if is_retained => {
                let message = format!("The claim is gone, but volume {name} is retained: {why}");
                log::warn!(claim:% = open.entry.claim_id(); "{message}");
                self.term.events.warning(Subject(kind::VOLUME, id), RETAINED, message.clone());
                self.term.events.warning(open.entry.subject(), RETAINED, message);
            }
            Fate::Unwanted | Fate::Kept(_) => {}
        }
        Ok(Ending::Saved)
    }

    /// Deletes a volume that is not what was asked for. The entry stays until that has worked.
    async fn undo(&self, open: &Open, handle: &str, flaw: Error) -> Error {
        let delete = async {
            if !self.handle_scan.is_held(&self.term.api, handle).await? {
                let secrets =
                    open.progress.borrow().extras.as_ref().map(|extras| extras.secrets.clone()).unwrap_or_default();
                // Whatever comes of this, only asking the driver again can tell whether the volume exists.
                open.progress.borrow_mut().created = None;
                let driver = migration::labelled(&self.term.driver, open.entry.class.in_tree);
                driver.call(DeleteVolumeRequest { volume_id: handle.into(), secrets }).await.done()?;
            }
            self.close(open);
            anyhow::Ok(())
        };
        match delete.await {
            Ok(()) => flaw,
            Err(error) => anyhow!("{flaw:#}; deleting it failed: {error:#}"),
        }
    }
}

/// A live read of every PersistentVolume's handle. All who ask during one list share the next.
#[derive(Default)]
pub(crate) struct HandleScan(Mutex<Option<(Instant, HashSet<u64>)>>);

impl HandleScan {
    async fn is_held(&self, api: &Api, handle: &str) -> Result<bool> {
        let asked = Instant::now();
        let mut scan = self.0.lock().await;
        if scan.as_ref().is_none_or(|(began, _)| *began < asked) {
            let (began, mut handles) = (Instant::now(), HashSet::new());
            let note = |volume: Volume| {
                let found = migration::as_csi(&volume.metadata, &volume.spec);
                handles.extend(found.map(|found| fingerprint(found.source.volume_handle.as_str())));
            };
            api.list(Selection::default(), note).await?;
            *scan = Some((began, handles));
        }
        Ok(scan.as_ref().is_some_and(|(_, handles)| handles.contains(&fingerprint(handle))))
    }
}
