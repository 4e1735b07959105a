//! Entries that we have given up on. They are kept, on a page of their own, for an operator to look into.

use anyhow::{Context, Result};
use cluster::{Subject, Term, kind};
use jiff::Timestamp;
use serde_json::Value;

use super::notes::{ENTRY, Edit, TERMS};
use super::upkeep::METRICS;
use super::{Entry, Journal, Open, PAGE_BYTES, PAGES, entry};

const MOST_PARKED: usize = 256;
const REASON: &str = "VolumeInDoubt";

impl Journal {
    pub async fn park(&self, term: &Term, open: &Open, why: &str) -> Result<()> {
        let mut entry = Entry { parked: Some(why.into()), ..open.touch(Timestamp::now()) };
        entry.request.topology.iter_mut().for_each(|topology| topology.terms = None);
        // A claim that runs into the same trouble again and again takes one place.
        let request = entry::digest(&serde_json::to_vec(&entry.request)?);
        self.shelve(term, &format!("{ENTRY}{}.{request}", entry.claim.uid), entry.text()).await?;
        self.close(open);
        let message = format!(
            "The driver may hold a volume named {} that has no PersistentVolume: {why}. The request is kept in Lease {}",
            entry.request.name,
            self.pages[PAGES].id(term)
        );
        log::warn!(claim:% = entry.claim_id(); "{message}");
        term.events.warning(entry.subject(), REASON, message);
        Ok(())
    }

    /// Moves an entry as it is, with its terms: a later release may have written it, and may come back for it.
    pub(super) async fn park_unreadable(&self, term: &Term, page: usize, key: &str, text: String) -> Result<()> {
        let stored = self.pages[page].notes().stored.clone();
        for (terms_key, terms) in stored {
            if terms_key.strip_prefix(TERMS).is_some_and(|hash| text.contains(hash))
                && terms.len() + text.len() < PAGE_BYTES / 2
            {
                self.pages[PAGES].edit(&terms_key, Edit::Insert(terms));
            }
        }
        self.shelve(term, key, text).await?;
        self.edit(page, key, Edit::Remove);
        let lease = self.pages[PAGES].id(term);
        let message = format!("The journal entry {key} cannot be read, so its volume may have no PersistentVolume");
        log::warn!(lease:%; "{message}");
        term.events.warning(Subject(kind::LEASE, lease), REASON, message);
        Ok(())
    }

    async fn shelve(&self, term: &Term, key: &str, text: String) -> Result<()> {
        self.edit(PAGES, key, Edit::Insert(text));
        self.make_room_beside(key);
        if self.durable.get() {
            self.pages[PAGES].commit(term, 0).await.context("cannot park the journal entry")?;
        }
        self.update_metrics();
        Ok(())
    }

    /// The oldest entries leave for the log, since a full page must not stop other claims.
    pub(super) fn make_room_beside(&self, keep: &str) {
        let page = &self.pages[PAGES];
        while self.parked_count() > MOST_PARKED
            || page.notes().merged().iter().map(|(key, text)| key.len() + text.len()).sum::<usize>() > PAGE_BYTES
        {
            let touched =
                |text: &str| serde_json::from_str::<Value>(text).ok()?["touched"].as_str()?.parse::<Timestamp>().ok();
            let others = page.notes().merged().into_iter().filter(|(key, _)| key.starts_with(ENTRY) && key != keep);
            let Some((key, text)) = others.min_by_key(|(_, text)| touched(text)) else { return };
            log::error!(key = key.as_str(), entry = text.as_str(); "Too many parked journal entries; this one is kept only here");
            METRICS.evicted.inc();
            page.edit(&key, Edit::Remove);
        }
    }

    pub(super) fn parked_count(&self) -> usize {
        self.pages[PAGES].notes().current().filter(|(key, _)| key.starts_with(ENTRY)).count()
    }
}
