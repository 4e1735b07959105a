//! Reading the journal, and the writes that nobody waits for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use cluster::view::Strings;
use cluster::{Backoff, Queue, Term, Urgency, kind};
use futures::future::join_all;
use jiff::Timestamp;
use prometheus::{IntCounter, IntGauge};
use sidecar::metrics::register;
use tokio::time::sleep;

use super::notes::{ENTRY, Edit, TERMS};
use super::{Entry, Journal, Open, PAGES, Page, entry};
use crate::topology::Terms;

/// A predecessor may write until it ends, which is usually soon after we start.
const REREAD: Backoff = Backoff { start: Duration::from_secs(2), max: Duration::from_mins(2) };
const TOUCH_PERIOD: Duration = Duration::from_secs(20);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);

pub(super) struct Metrics {
    durable: IntGauge,
    open: IntGauge,
    parked: IntGauge,
    pub evicted: IntCounter,
}

pub(super) static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let gauge = |name, help| register(IntGauge::new(name, help));
    Metrics {
        durable: gauge(
            "outrigger_journal_durable",
            "0 while a crash can leak volumes, for want of get, create and update on leases.",
        ),
        open: gauge("outrigger_journal_open_entries", "Creates in flight."),
        parked: gauge("outrigger_journal_parked_entries", "Volumes that may exist without a PersistentVolume."),
        evicted: register(IntCounter::new(
            "outrigger_journal_evicted_total",
            "Parked entries that were moved to the log.",
        )),
    }
});

impl Journal {
    /// Reads every page. No work may start before this, or it could contradict an entry.
    pub async fn load(&self, term: &Term) {
        let read = async || match self.read(term, true).await {
            Err(error) if error.downcast_ref().is_some_and(cluster::ApiError::is_forbidden) => Ok(()),
            result => result,
        };
        tokio::join!(term.insist("read the journal", read), self.check_permissions(term));
        self.update_metrics();
    }

    /// Runs until the term stops. Sees to it that the claim of every open entry is in the queue.
    pub async fn maintain(&self, term: &Term, claims: &Queue) {
        let reread = async {
            for round in 0.. {
                self.enqueue(claims);
                sleep(REREAD.delay(round)).await;
                if !self.durable.get() {
                    self.check_permissions(term).await;
                }
                if let Err(error) = self.read(term, false).await {
                    log::debug!(err:% = error; "Cannot read the journal");
                }
            }
        };
        let touch = term.repeat(TOUCH_PERIOD, async || self.touch_all());
        term.unless_stopping(async { tokio::join!(reread, touch, self.save_lazily(term)) }).await;
    }

    /// Returns whether everything is stored.
    pub async fn flush(&self, term: &Term) -> bool {
        if !self.durable.get() {
            self.pages.iter().for_each(Page::forget_moot_edits);
            return true;
        }
        let results = join_all(self.pages.iter().map(|page| page.commit(term, 0))).await;
        match results.into_iter().find_map(Result::err) {
            Some(error) if error.is_forbidden() => self.work_from_memory(term, &error.to_string()),
            Some(error) => log::warn!(err:% = error; "Cannot write the journal"),
            None => return true,
        }
        false
    }

    async fn save_lazily(&self, term: &Term) {
        loop {
            self.unsaved.notified().await;
            self.update_metrics();
            // Most edits leave with the next group of new entries in this time.
            sleep(self.pages.iter().map(Page::pace).max().unwrap_or_default() * 4).await;
            while !self.flush(term).await {
                sleep(PAUSE_AFTER_FAILURE).await;
            }
            self.update_metrics();
        }
    }

    fn enqueue(&self, claims: &Queue) {
        for claim in
            self.open.borrow().values().map(|open| open.entry.claim_id()).filter(|claim| !claims.contains(claim))
        {
            claims.add(&claim, Urgency::Fresh);
        }
    }

    fn touch_all(&self) {
        let now = Timestamp::now();
        for open in self.open.borrow().values().filter(|open| open.is_due_for_touch(now)) {
            self.edit(open.page, &open.key, Edit::Update(open.touch(now).text()));
        }
    }

    /// Pages are begun in order, so unless someone deleted one, the first that is missing ends the search.
    async fn read(&self, term: &Term, thorough: bool) -> Result<()> {
        let known = if thorough {
            PAGES
        } else {
            self.pages[..PAGES].iter().rposition(Page::exists).map_or(1, |last| last + 2)
        };
        let pages = self.pages[..known.min(PAGES)].iter().chain([&self.pages[PAGES]]);
        join_all(pages.map(|page| page.refresh(term))).await.into_iter().collect::<Result<(), _>>()?;
        for (page, key, text) in self.take_stock() {
            if let Err(error) = self.park_unreadable(term, page, &key, text).await {
                log::warn!(err:% = error, key = key.as_str(); "A journal entry cannot be read");
            }
        }
        self.unsaved.notify_one();
        Ok(())
    }

    /// Opens the entries that others have written, and forgets those that they have finished or taken over.
    /// Returns the page, key and text of each that should be parked as unreadable.
    pub(super) fn take_stock(&self) -> Vec<(usize, String, String)> {
        let (mut open, mut unreadable) = (self.open.borrow_mut(), Vec::new());
        open.retain(|key, open| self.pages[open.page].notes().get(key).is_some());
        for (index, page) in self.pages.iter().enumerate() {
            let (notes, unpacked) = (page.notes().merged(), RefCell::default());
            for (key, text) in notes.iter().filter(|(key, _)| key.starts_with(ENTRY)) {
                match (!open.contains_key(key)).then(|| inherit(index, key, &notes, &unpacked)) {
                    Some(Ok(found)) if found.entry.parked.is_none() => drop(open.insert(key.clone(), Rc::new(found))),
                    Some(_) if index < PAGES => unreadable.push((index, key.clone(), text.clone())),
                    _ => {}
                }
            }
        }
        unreadable
    }

    async fn check_permissions(&self, term: &Term) {
        const VERBS: [&str; 3] = ["get", "create", "update"];
        let denied = join_all(VERBS.map(|verb| term.api.is_denied(verb, kind::LEASE.within(&term.namespace)))).await;
        if let Some((verb, _)) = VERBS.iter().zip(denied).find(|(_, denied)| *denied) {
            self.work_from_memory(term, &format!("not permitted to {verb} leases"));
        } else if !self.durable.replace(true) {
            log::info!("Leases may be written now; storing the journal");
            self.unsaved.notify_one();
        }
    }

    pub(super) fn work_from_memory(&self, term: &Term, cause: &str) {
        if self.durable.replace(false) {
            log::warn!(
                cause, namespace = term.namespace.as_str();
                "The journal is kept in memory only, so a crash can leak volumes. Add this rule to a Role in the \
                 namespace: {{apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}}"
            );
        }
        self.update_metrics();
    }

    pub(super) fn update_metrics(&self) {
        let count = |count: usize| i64::try_from(count).unwrap_or(i64::MAX);
        METRICS.durable.set(self.durable.get().into());
        METRICS.open.set(count(self.open.borrow().len()));
        METRICS.parked.set(count(self.parked_count()));
    }
}

fn inherit(page: usize, key: &str, notes: &Strings, unpacked: &RefCell<BTreeMap<String, Rc<Terms>>>) -> Result<Open> {
    let entry = Entry::parse(&notes[key])?;
    ensure!(key.starts_with(&format!("{ENTRY}{}.", entry.claim.uid)), "its key names another claim");
    let terms_at = |hash: &str| {
        if let Some(terms) = unpacked.borrow().get(hash) {
            return Ok(terms.clone());
        }
        let terms =
            entry::unpack(hash, notes.get(&format!("{TERMS}{hash}")).context("its topology terms are missing")?)?;
        unpacked.borrow_mut().insert(hash.into(), terms.clone());
        Ok(terms)
    };
    let placement = entry.request.topology.as_ref().map(|topology| topology.placement(terms_at)).transpose()?;
    Ok(Open::new(key.into(), page, entry, placement, true))
}
