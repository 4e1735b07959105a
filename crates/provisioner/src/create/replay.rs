//! Picks up an unfinished journal entry. A careless replay can destroy data, so in doubt the data is kept.

use std::rc::Rc;

use anyhow::{Error, Result};
use cluster::view::{Claim, Meta, Volume};
use cluster::{ApiError, Pass, impl_view, kind};
use jiff::Timestamp;
use serde::Deserialize;

use super::Ending;
use crate::claim::is_unserved;
use crate::context::Context;
use crate::journal::{Entry, Extras, Open};
use crate::secrets::{self, Purpose};

/// What a live read says of the entry's claim.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Waiting,
    /// Deleted, being deleted, or bound to some other volume.
    Gone,
    /// Another claim has its name now.
    Replaced,
    /// Bound to this very volume, whose PersistentVolume has been removed.
    Lost,
}

/// What is to become of the volume.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fate {
    Wanted,
    /// Nobody has used it or will. It is saved, and its reclaim policy decides.
    Unwanted,
    /// It may hold someone's data, for this reason, and must never be deleted by us.
    Kept(&'static str),
}

fn standing(claim: Option<&Claim>, entry: &Entry) -> Standing {
    match claim {
        Some(claim) if claim.metadata.uid != entry.claim.uid => Standing::Replaced,
        Some(claim) if is_unserved(claim) => Standing::Waiting,
        Some(claim) if claim.spec.volume_name == entry.request.name => Standing::Lost,
        _ => Standing::Gone,
    }
}

fn fate(standing: Standing, maybe_finished_by_another: bool) -> Fate {
    match standing {
        Standing::Waiting => Fate::Wanted,
        Standing::Replaced => {
            Fate::Kept("a new claim has the same name, and the driver may give both the same storage")
        }
        Standing::Gone if !maybe_finished_by_another => Fate::Unwanted,
        Standing::Gone | Standing::Lost => {
            Fate::Kept("another provisioner may have finished it, and it may have been used")
        }
    }
}

#[derive(Deserialize)]
struct Event {
    metadata: Meta,
}

impl_view!(Event, kind::EVENT);

impl Context<'_> {
    pub(super) async fn replay(&self, pass: &Pass, open: Rc<Open>) -> Result<Ending> {
        // The claim is read first. The other way round, a volume saved in between would look like a lost one.
        let fate = self.fate(&open).await?;
        if self.is_settled(&open).await? {
            return Ok(Ending::Closed);
        }
        let created = open.progress.borrow().created.clone();
        if let Some(volume) = created {
            return self.save(&open, &volume, fate).await;
        }
        // Some drivers copy the source again on every call, over whatever is there.
        if let (Fate::Kept(why), Some(_)) = (fate, &open.entry.request.copy) {
            return self.park(&open, why).await;
        }
        match self.extras(&open, fate).await? {
            Ok(extras) => open.progress.borrow_mut().extras = Some(extras),
            Err(why) => return self.park(&open, why).await,
        }
        if !self.journal.is_open(&open) {
            return Ok(Ending::Closed);
        }
        let open = self.journal.take_over(open);
        self.journal.store(self.term, &open).await?;
        self.call(pass, &open, fate).await
    }

    /// Closes the entry if its PersistentVolume exists.
    async fn is_settled(&self, open: &Open) -> Result<bool> {
        if let Some(volume) = self.term.api.get::<Volume>(kind::VOLUME.named(&open.entry.request.name)).await? {
            self.volumes.record(volume);
            self.close(open);
        }
        Ok(!self.journal.is_open(open))
    }

    pub(super) async fn fate(&self, open: &Open) -> Result<Fate> {
        let entry = &open.entry;
        let claim = self.term.api.get(kind::CLAIM.at(&entry.claim.namespace, &entry.claim.name)).await?;
        let standing = standing(claim.as_ref(), entry);
        if standing == Standing::Waiting {
            open.clear_lapse(Timestamp::now());
        }
        let suspect =
            standing == Standing::Gone && (open.has_lapsed(Timestamp::now()) || self.was_announced(entry).await?);
        Ok(fate(standing, suspect))
    }

    /// Whether an Event says that the claim got a volume.
    async fn was_announced(&self, entry: &Entry) -> Result<bool> {
        let (fields, mut found) =
            (format!("involvedObject.uid={},reason={}", entry.claim.uid, super::save::SUCCEEDED), false);
        match self
            .term
            .api
            .list(cluster::Selection::fields(&entry.claim.namespace, fields), |_: Event| found = true)
            .await
        {
            Err(error) if !error.is_forbidden() => Err(error.into()),
            _ => Ok(found),
        }
    }

    /// What the journal does not hold, or the reason why it cannot be had.
    async fn extras(&self, open: &Open, fate: Fate) -> Result<Result<Extras, &'static str>> {
        let sent = open.progress.borrow().extras.clone();
        let (was_sent, wanted) = (sent.is_some(), open.entry.request.secret.as_ref());
        let mut extras = sent.unwrap_or_else(|| self.extras_from_class(&open.entry, fate));
        // An entry could be forged, so it alone never makes us read a Secret.
        if wanted.is_some() && wanted != extras.secret_refs.get(&Purpose::Provisioner) {
            return Ok(Err("its class no longer names the Secret that the request needs"));
        }
        let is = |error: &Error, check: fn(&ApiError) -> bool| error.downcast_ref().is_some_and(check);
        match self.term.api.secret(wanted).await {
            Ok(secrets) => extras.secrets = secrets,
            Err(error) if was_sent && (is(&error, ApiError::is_not_found) || is(&error, ApiError::is_forbidden)) => {}
            Err(error) if is(&error, ApiError::is_not_found) => {
                return Ok(Err("the Secret that the request needs is gone"));
            }
            Err(error) => return Err(error),
        }
        Ok(Ok(extras))
    }

    fn extras_from_class(&self, entry: &Entry, fate: Fate) -> Extras {
        let class = self
            .class(&entry.class.name)
            .filter(|class| migration::stands_for(&class.provisioner, self.term.driver.name()));
        let extras = class.and_then(|class| {
            let (class, _) = self.class_for_driver(class).ok()?;
            let secret_refs = secrets::resolve_all(&class.parameters, &entry.tokens()).ok()?;
            let mount_flags =
                if class.metadata.uid == entry.class.uid { class.mount_options.clone() } else { Vec::new() };
            Some(Extras { secret_refs, mount_flags, mount_options: class.mount_options.clone(), ..Extras::default() })
        });
        if extras.is_none() && entry.class.has_extras && entry.request.secret.is_none() && fate == Fate::Wanted {
            let message =
                format!("StorageClass {} is gone, so the volume lacks its mount options and Secrets", entry.class.name);
            self.term.events.warning(entry.subject(), "StorageClassGone", message);
        }
        extras.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_volume_that_nobody_can_have_used_may_be_reclaimed() {
        let kept = |fate| matches!(fate, Fate::Kept(_));
        assert_eq!([false, true].map(|suspect| fate(Standing::Waiting, suspect)), [Fate::Wanted; 2]);
        assert_eq!(fate(Standing::Gone, false), Fate::Unwanted);
        for (standing, suspect) in [(Standing::Gone, true), (Standing::Replaced, false), (Standing::Lost, false)] {
            assert!(kept(fate(standing, suspect)), "{standing:?}");
        }
    }
}
