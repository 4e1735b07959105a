//! The journal of creates in flight, kept in annotations on Leases of our own. See `docs/journal.md`.

mod entry;
mod notes;
mod open;
mod page;
mod park;
#[cfg(test)]
mod properties;
pub(crate) mod survey;
#[cfg(test)]
mod tests;
mod upkeep;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cluster::{Id, Term, Topic};
pub(crate) use entry::{ClaimRef, ClassRef, CopyOf, Entry, Request, TopologyRef, VERSION};
use jiff::Timestamp;
use notes::{ENTRY, Edit, TERMS};
pub(crate) use open::{Extras, Open};
use page::Page;
use tokio::sync::Notify;

use crate::source::Source;
use crate::topology::Placement;

/// Pages for creates in flight. One more holds parked entries.
const PAGES: usize = 8;
/// Three quarters of what the API server allows, which leaves room for a second writer.
const PAGE_BYTES: usize = 192 << 10;
/// Each write sends a whole page, so beyond this size another page is begun.
const COMFORTABLE_BYTES: usize = 64 << 10;
const LARGEST_GROUP: usize = 32;

pub(crate) struct Journal {
    pages: [Page; PAGES + 1],
    /// By annotation key, which begins with the claim's UID.
    open: RefCell<BTreeMap<String, Rc<Open>>>,
    /// False while we may not write Leases, and so work from memory.
    durable: Cell<bool>,
    /// How many new entries make it pointless to wait for more.
    group: usize,
    unsaved: Notify,
}

/// There is room for more entries again.
pub(crate) fn room() -> Topic {
    Topic::new("journal")
}

impl Journal {
    pub fn new(driver: &str, node: Option<&str>, workers: usize) -> Self {
        let owner = node.map_or_else(|| driver.to_owned(), |node| format!("{driver}/{node}"));
        let page = |index| {
            let suffix = if index == PAGES { "parked".into() } else { format!("{index}") };
            Page::new(
                format!("outrigger-journal-{}-{suffix}", entry::digest(owner.as_bytes())),
                owner.clone(),
                index < PAGES,
            )
        };
        let group = (workers / 2).clamp(1, LARGEST_GROUP);
        Self {
            pages: std::array::from_fn(page),
            open: RefCell::default(),
            durable: Cell::new(true),
            group,
            unsaved: Notify::new(),
        }
    }

    /// An unfinished entry of this claim. Two writers can each have made one.
    pub fn open_for(&self, claim: &Id) -> Option<Rc<Open>> {
        let (open, prefix) = (self.open.borrow(), format!("{ENTRY}{}.", claim.uid()));
        let mut of_uid = open.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
        of_uid.find(|(_, open)| open.entry.claim_id() == *claim).map(|(_, open)| open.clone())
    }

    pub fn is_open(&self, open: &Open) -> bool {
        self.open.borrow().contains_key(&open.key)
    }

    pub fn copies_from(&self, source: &Source) -> bool {
        !self.find(|entry| entry.request.copy.as_ref().is_some_and(|copy| copy.source == *source)).is_empty()
    }

    pub fn for_volume(&self, name: &str) -> Vec<Rc<Open>> {
        self.find(|entry| entry.request.name == name)
    }

    fn find(&self, wanted: impl Fn(&Entry) -> bool) -> Vec<Rc<Open>> {
        self.open.borrow().values().filter(|open| wanted(&open.entry)).cloned().collect()
    }

    /// Adds an entry, which is not safe to act on until it has been [stored](Self::store).
    pub fn add(&self, entry: Entry, placement: Option<Placement>) -> Result<Rc<Open>> {
        let terms = placement.as_ref().and_then(entry::packed);
        let size = entry.text().len() + terms.map_or(0, |(_, text)| text.len());
        ensure!(size < PAGE_BYTES, "the request takes {size} bytes, and the journal's limit is {PAGE_BYTES}");
        let page =
            self.page_with_room(size).context("the journal is full of creates in flight; waiting for one to end")?;
        Ok(self.insert(page, entry, placement))
    }

    /// Joins the group that is gathering, or else takes the emptiest page in use.
    fn page_with_room(&self, size: usize) -> Option<usize> {
        let rank = |(index, page): (usize, &Page)| {
            let notes = page.notes();
            let (used, gathering) = (notes.size(), notes.unsaved_entries() > 0);
            let crowding = if used < COMFORTABLE_BYTES { 0 } else { used };
            (used + size < PAGE_BYTES).then_some((!gathering, crowding, index))
        };
        self.pages[..PAGES].iter().enumerate().filter_map(rank).min().map(|(.., index)| index)
    }

    fn insert(&self, page: usize, entry: Entry, placement: Option<Placement>) -> Rc<Open> {
        let key = format!("{ENTRY}{}.{:08x}", entry.claim.uid, fastrand::u32(..));
        if let Some((hash, text)) = placement.as_ref().and_then(entry::packed) {
            self.pages[page].edit(&format!("{TERMS}{hash}"), Edit::Insert(text.clone()));
        }
        self.edit(page, &key, Edit::Insert(entry.text()));
        let open = Rc::new(Open::new(key.clone(), page, entry, placement, false));
        self.open.borrow_mut().insert(key, open.clone());
        open
    }

    /// Returns once the entry would survive a crash, or at once while we work from memory.
    pub async fn store(&self, term: &Term, open: &Open) -> Result<()> {
        let page = &self.pages[open.page];
        if !self.durable.get() || page.notes().stored.contains_key(&open.key) {
            return Ok(());
        }
        match page.commit(term, self.group).await {
            // A namespace that does not exist can no more be written to than a forbidden one.
            Err(error) if error.is_forbidden() || error.is_not_found() => {
                self.work_from_memory(term, &error.to_string());
            }
            result => result.context("cannot write the journal")?,
        }
        Ok(())
    }

    /// Moves another writer's entry to a key of our own. That writer may be alive, and drop its entry after a
    /// refusal that says nothing about our call.
    pub fn take_over(&self, open: Rc<Open>) -> Rc<Open> {
        if !open.inherited {
            return open;
        }
        self.close(&open);
        let own = self.insert(open.page, open.touch(Timestamp::now()), open.placement.clone());
        own.progress.swap(&open.progress);
        own
    }

    /// Ends an entry. The write follows shortly, with others.
    pub fn close(&self, open: &Open) {
        self.open.borrow_mut().remove(&open.key);
        self.edit(open.page, &open.key, Edit::Remove);
    }

    /// Returns once no stored entry could make a successor create this volume again.
    pub async fn erase(&self, term: &Term, volume: &str) -> Result<()> {
        let quoted = format!("\"{volume}\"");
        for page in &self.pages[..PAGES] {
            if page.may_hold(&quoted) {
                page.commit(term, 0).await.context("cannot drop the volume's journal entry")?;
            }
        }
        Ok(())
    }

    fn edit(&self, page: usize, key: &str, edit: Edit) {
        self.pages[page].edit(key, edit);
        self.unsaved.notify_one();
    }
}
