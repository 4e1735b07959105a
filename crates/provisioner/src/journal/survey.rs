//! A driver's journal entries, as someone who only looks at them sees them.

use cluster::view::AnyObject;
use cluster::{Api, ApiError, Id, Selection, kind};

use super::Entry;
use super::notes::ENTRY;
use super::page::{LABEL, OWNER};

pub struct JournalEntry {
    pub lease: Id,
    pub annotation: String,
    /// Nothing if the entry cannot be read.
    pub create: Option<Create>,
}

pub struct Create {
    /// The name that the driver was given.
    pub volume: String,
    pub bytes: i64,
    pub claim: Id,
    /// Why the provisioner gave up. Nothing while it is at work.
    pub parked: Option<String>,
}

/// From all namespaces, and from the journals of single nodes too.
pub async fn journal_entries(api: &Api, driver: &str) -> Result<Vec<JournalEntry>, ApiError> {
    let mut entries = Vec::new();
    let read = |AnyObject { metadata }| {
        if metadata.annotation(OWNER).and_then(|owner| owner.split('/').next()) == Some(driver) {
            let stored = metadata.annotations.iter().filter(|(key, _)| key.starts_with(ENTRY));
            entries.extend(stored.map(|(key, text)| JournalEntry {
                lease: metadata.id(),
                annotation: key.clone(),
                create: Entry::parse(text).ok().map(Create::from),
            }));
        }
    };
    api.list_as(kind::LEASE, Selection { labels: LABEL.into(), ..Selection::default() }, read).await?;
    Ok(entries)
}

impl From<Entry> for Create {
    fn from(entry: Entry) -> Self {
        Self { claim: entry.claim_id(), volume: entry.request.name, bytes: entry.request.bytes, parked: entry.parked }
    }
}
