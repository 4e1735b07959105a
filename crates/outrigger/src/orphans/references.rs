//! What the cluster's objects refer to, and what they have asked for and not yet got.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use cluster::view::{Attachment, Claim, Meta, View, Volume, VolumeSpec};
use cluster::{Api, ApiError, Selection};
use csi::v1::Snapshot;
use migration::Plugin;
use provisioner::inspect::{self, Create, JournalEntry};
use snapshots::{Content, Flavour, Group, Origin, Single};

use super::report::Parked;
use crate::cli::Progress;

#[derive(Default)]
pub struct References {
    driver: String,
    volumes: HashSet<String>,
    snapshots: HashSet<String>,
    groups: HashSet<String>,
    /// The size and the claim of the smallest create that may be in flight.
    smallest_request: Option<(i64, String)>,
    /// By volume, a content whose snapshot may be in flight.
    cuts: HashMap<String, String>,
    /// An object whose handle cannot be worked out.
    unreadable: Option<String>,
    pub parked: Vec<Parked>,
    pub failures: Vec<String>,
}

impl References {
    /// Requests are read before their results, so that one that is fulfilled meanwhile is seen as one or the other.
    pub async fn read(api: &Api, driver: &str, with_snapshots: bool) -> Result<Self> {
        let mut all = Self { driver: driver.into(), ..Self::default() };
        match inspect::journal_entries(api, driver).await {
            Ok(entries) => entries.into_iter().for_each(|entry| all.add_entry(entry)),
            Err(error) if error.is_forbidden() => all.failures.push(format!("The journal was not read: {error}")),
            Err(error) => return Err(error.into()),
        }
        list(api, |claim| all.add_claim(claim)).await?;
        list(api, |volume: Volume| all.add_volume(&volume.metadata, &volume.spec)).await?;
        match list(api, |attachment| all.add_attachment(&attachment)).await {
            // Only a driver that replaces an in-tree plugin has attachments without a PersistentVolume.
            Err(error) if error.is_forbidden() && Plugin::replaced_by(driver).is_none() => {}
            result => result?,
        }
        if with_snapshots {
            all.add_contents::<Group>(api).await?;
            all.add_contents::<Single>(api).await?;
        }
        Ok(all)
    }

    fn add_entry(&mut self, JournalEntry { lease, annotation, create }: JournalEntry) {
        let (volume, claim, reason) = match create {
            Some(Create { bytes, claim, parked: None, .. }) => return self.add_request(bytes, claim.to_string()),
            Some(Create { volume, claim, parked: Some(reason), .. }) => (Some(volume), Some(claim.to_string()), reason),
            None => (None, None, "the entry cannot be read".into()),
        };
        self.parked.push(Parked { volume, claim, reason, lease: lease.to_string(), annotation });
    }

    fn add_claim(&mut self, claim: Claim) {
        let (bytes, name) = (claim.requested_bytes().unwrap_or(0), claim.metadata.id().to_string());
        if inspect::awaits_volume(claim, &self.driver) {
            self.add_request(bytes, name);
        }
    }

    fn add_request(&mut self, bytes: i64, claim: String) {
        self.smallest_request = self.smallest_request.take().into_iter().chain([(bytes, claim)]).min();
    }

    fn add_attachment(&mut self, attachment: &Attachment) {
        if let Some(spec) = &attachment.spec.source.inline_volume_spec {
            self.add_volume(&attachment.metadata, spec);
        }
    }

    fn add_volume(&mut self, meta: &Meta, spec: &VolumeSpec) {
        match migration::as_csi(meta, spec) {
            Ok(volume) if volume.source.driver == self.driver => {
                self.volumes.insert(key(&self.driver, &volume.source.volume_handle));
            }
            Err(_) if Plugin::of(spec).is_some_and(|plugin| plugin.driver() == self.driver) => {
                self.unreadable = Some(meta.name.clone());
            }
            _ => {}
        }
    }

    async fn add_contents<F: Flavour>(&mut self, api: &Api) -> Result<()> {
        match list(api, |content: F::Content| self.add_content::<F>(content)).await {
            // The members of a group have contents of their own.
            Err(error) if F::IS_GROUP && error.is_forbidden() => {
                self.failures.push(format!("Group snapshots were not read: {error}"));
                Ok(())
            }
            Err(error) if !error.is_not_found() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn add_content<F: Flavour>(&mut self, object: F::Content) {
        let (name, content): (_, Content) = (object.meta().name.clone(), object.into());
        if *content.driver != self.driver {
            return;
        }
        let (mut handles, mut members) = (Vec::from_iter(content.cut.handle.as_deref()), Vec::new());
        members.extend(content.cut.members.iter().map(|member| &member.snapshot_handle));
        match &content.origin {
            Origin::Imported { handle, members: imported } => {
                handles.push(handle);
                members.extend(imported);
            }
            Origin::Volumes(volumes) if handles.is_empty() => {
                self.cuts.extend(volumes.iter().map(|volume| (key(&self.driver, volume), name.clone())));
            }
            _ => {}
        }
        let own = if F::IS_GROUP { &mut self.groups } else { &mut self.snapshots };
        own.extend(handles.into_iter().map(|handle| key(&self.driver, handle)));
        self.snapshots.extend(members.into_iter().map(|handle| key(&self.driver, handle)));
    }

    pub fn has_volume(&self, id: &str) -> bool {
        self.volumes.contains(&key(&self.driver, id))
    }

    pub fn has_snapshot(&self, snapshot: &Snapshot) -> bool {
        self.snapshots.contains(&key(&self.driver, &snapshot.snapshot_id))
            || self.groups.contains(&key(&self.driver, &snapshot.group_snapshot_id))
    }

    pub fn volumes_missing_from<'a>(&self, listed: impl Iterator<Item = &'a String>) -> usize {
        self.volumes.difference(&listed.map(|id| key(&self.driver, id)).collect()).count()
    }

    /// A listing does not tell the name that a volume was asked for by, only its size. Zero is a size unknown.
    pub fn doubt_about_volume(&self, bytes: i64) -> Option<String> {
        let request = self.smallest_request.as_ref().filter(|(wanted, _)| bytes == 0 || bytes >= *wanted);
        let in_flight = request.map(|(_, claim)| format!("it may be the one being created for claim {claim}"));
        in_flight
            .or(self.unreadable.as_ref().map(|name| format!("it may be {name}, whose handle cannot be worked out")))
    }

    pub fn doubt_about_snapshot(&self, snapshot: &Snapshot) -> Option<String> {
        let content = self.cuts.get(&key(&self.driver, &snapshot.source_volume_id))?;
        Some(format!("it may be the one being taken for content {content}"))
    }
}

async fn list<V: View>(api: &Api, each: impl FnMut(V)) -> Result<(), ApiError> {
    let _progress = Progress::start(format_args!("Listing {}", V::KIND.plural));
    api.list(Selection::default(), each).await
}

/// The part of a handle in which a listing and an object must agree. In doubt, two handles count as one.
fn key(driver: &str, handle: &str) -> String {
    match Plugin::replaced_by(driver) {
        // An in-tree volume does not know its project, and may not know its zone.
        Some(Plugin::GcePd) => handle.rsplit('/').next().unwrap_or(handle).into(),
        Some(Plugin::AzureDisk) => handle.to_lowercase(),
        _ => handle.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn in_tree_volumes_refer_to_what_their_driver_lists() {
        let uri = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d";
        for (driver, spec, listed) in [
            ("ebs.csi.aws.com", json!({"awsElasticBlockStore": {"volumeID": "aws://z/vol-1"}}), "vol-1"),
            ("pd.csi.storage.gke.io", json!({"gcePersistentDisk": {"pdName": "d"}}), "projects/p/zones/z/disks/d"),
            ("disk.csi.azure.com", json!({"azureDisk": {"diskName": "d", "diskURI": uri}}), &uri.to_uppercase()),
        ] {
            let mut references = References { driver: driver.into(), ..References::default() };
            references.add_volume(&Meta::default(), &serde_json::from_value(spec).unwrap());
            assert!(references.has_volume(listed) && !references.has_volume("other"), "{driver}");
        }
    }
}
