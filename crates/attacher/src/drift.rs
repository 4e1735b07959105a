//! Compares attachments with the backend's own list, to repair what changed behind our back.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use anyhow::Result;
use cluster::{Id, Urgency, fingerprint};
use csi::Capability;
use csi::v1::ListVolumesRequest;
use csi::v1::list_volumes_response::Entry;

use crate::context::Context;
use crate::state::{Ours, Tracked};

/// A volume can slip between two pages, so one omission proves nothing. Some drivers list only attached volumes, so
/// two in a row lead to one repair. If it is still left out after that, the driver just does not list it.
const OMISSIONS_FOR_REPAIR: u32 = 2;

/// Hashes, as the list can be long.
#[derive(Default)]
struct Listing {
    volumes: HashSet<u64>,
    published: HashSet<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Finding {
    Published,
    NotPublished,
    /// For the given number of listings in a row.
    Omitted(u32),
}

fn has_drifted(ours: &Ours, finding: Finding) -> bool {
    match finding {
        Finding::Published => ours.deleting && !ours.held,
        Finding::NotPublished | Finding::Omitted(OMISSIONS_FOR_REPAIR) => ours.attached && !ours.deleting,
        Finding::Omitted(_) => false,
    }
}

impl Context<'_> {
    pub async fn watch_for_drift(&self) {
        let needed =
            [Capability::PublishUnpublishVolume, Capability::ListVolumes, Capability::ListVolumesPublishedNodes];
        if !needed.into_iter().all(|capability| self.term.driver.info().can(capability)) {
            return;
        }
        let omissions = RefCell::default();
        let compare = async || {
            self.term.driver.connected().await;
            let before = self.attachments.all();
            match self.list().await {
                Ok(listing) => drop(omissions.replace_with(|omissions| self.compare(before, &listing, omissions))),
                Err(error) => log::warn!(err:% = error; "Cannot list the driver's volumes"),
            }
        };
        self.term.repeat(self.options.reconcile_sync, compare).await;
    }

    async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::default();
        let note = |entry: Entry| {
            let Some((volume, status)) = entry.volume.zip(entry.status) else { return };
            listing.volumes.insert(fingerprint(&volume.volume_id));
            let places = status.published_node_ids.iter().map(|node| fingerprint((&volume.volume_id, node)));
            listing.published.extend(places);
        };
        let request = ListVolumesRequest { max_entries: self.options.max_entries.max(0), ..Default::default() };
        migration::labelled(&self.term.driver, false).list(request, note).await?;
        Ok(listing)
    }

    /// Returns the new counts of omissions.
    fn compare(
        &self,
        before: Vec<(Id, Rc<Tracked>)>,
        listing: &Listing,
        omissions: &BTreeMap<Id, u32>,
    ) -> BTreeMap<Id, u32> {
        let mut omitted = BTreeMap::new();
        for (id, tracked) in before {
            // The list says nothing reliable about an attachment that changed meanwhile.
            let is_at_rest = !self.queues.attachments.contains(&id)
                && self.attachments.get(&id).is_some_and(|now| Rc::ptr_eq(&now, &tracked));
            let Some(ours) = tracked.ours.as_ref().filter(|_| is_at_rest) else { continue };
            let Some(finding) = self.find(&tracked, listing, omissions.get(&id).copied().unwrap_or(0)) else {
                continue;
            };
            if let Finding::Omitted(count) = finding {
                omitted.insert(id.clone(), count);
            }
            if has_drifted(ours, finding) {
                log::warn!(attachment:% = id; "The backend disagrees with this attachment's status; repairing it");
                self.notes.edit(&id).drifted = true;
                self.queues.attachments.add(&id, Urgency::Fresh);
            }
        }
        omitted
    }

    fn find(&self, tracked: &Tracked, listing: &Listing, earlier_omissions: u32) -> Option<Finding> {
        let ours = tracked.ours.as_ref()?;
        let current = self.current_node_id(ours);
        let node_id = current.as_deref().map(AsRef::as_ref).or(ours.node_ids.latest())?;
        let handle = migration::listed_handle(&self.names.driver, &self.known_record(tracked)?.handle, node_id);
        Some(if listing.published.contains(&fingerprint((&handle, node_id))) {
            Finding::Published
        } else if listing.volumes.contains(&fingerprint(&handle)) {
            Finding::NotPublished
        } else {
            Finding::Omitted(earlier_omissions.saturating_add(1))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_counts_as_drift() {
        let attached = Ours { attached: true, held: true, ..Ours::default() };
        let let_go = Ours { deleting: true, ..Ours::default() };
        for (ours, finding, expected) in [
            (&attached, Finding::Published, false),
            (&attached, Finding::NotPublished, true),
            (&attached, Finding::Omitted(1), false),
            (&attached, Finding::Omitted(2), true),
            (&attached, Finding::Omitted(3), false),
            (&let_go, Finding::Published, true),
            (&let_go, Finding::NotPublished, false),
        ] {
            assert_eq!(has_drifted(ours, finding), expected, "{finding:?}");
        }
    }
}
