//! Claims: the finalizer that keeps one while its snapshot is taken, and those that wait to be restored.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context as _, Result, ensure};
use cluster::view::Claim;
use cluster::{Api, Cache, Change, Id, Locks, Pass, Queue, Setback, Subject, Topic, Urgency, Watch};
use cluster::{fingerprint, kind, set_finalizer};
use serde::Deserialize;
use serde_json::Value;
use snapshots::Snapshot;
use snapshots::markers::CLAIM_FINALIZER;

use crate::context::{Context, Queues};
use crate::plan;

const FAILED: &str = "ErrorPVCFinalizer";
const HELD_BACK: &str = "SnapshotDeletePending";
const LAZY_WORKERS: usize = 4;

pub(crate) struct Claims {
    /// Indexed by the snapshot that they wait for.
    pub cache: Cache<Claim, Watched>,
    /// By name.
    pub locks: Locks,
    queues: Queues,
    /// Each claim that we hold, as our write left it. A claim allows no patch, and this saves reading it again.
    copies: Rc<RefCell<BTreeMap<Id, Box<str>>>>,
}

/// Most bound claims take no memory.
#[derive(PartialEq)]
pub(crate) struct Watched {
    held: bool,
    deleting: bool,
    bound: bool,
    /// The snapshot that it is yet to be restored from, without a UID.
    restores: Option<Id>,
    /// A fingerprint, if selectors matter.
    labels: Option<u64>,
}

impl Watched {
    fn of(claim: &Claim, labels_matter: bool) -> Option<Self> {
        let (meta, bound) = (&claim.metadata, claim.status.phase == "Bound");
        let source = claim.data_source().filter(|source| {
            let is_snapshot =
                source.kind == kind::SNAPSHOT.name && source.api_group.as_deref() == Some(kind::SNAPSHOT.group());
            is_snapshot && claim.status.phase == "Pending"
        });
        let restores =
            source.map(|source| Id::new(source.namespace.as_ref().unwrap_or(&meta.namespace), &source.name, ""));
        let labels = (labels_matter && !meta.labels.is_empty()).then(|| fingerprint(&meta.labels));
        let held = meta.has_finalizer(CLAIM_FINALIZER);
        (held || !bound || labels.is_some()).then_some(Self {
            held,
            deleting: meta.is_deleting(),
            bound,
            restores,
            labels,
        })
    }
}

pub(crate) fn claims_in(namespace: &str) -> Topic {
    kind::CLAIM.within(namespace).into()
}

pub(crate) fn restore_of(snapshot: &Id) -> Topic {
    Topic::new(("restore", snapshot.namespace(), snapshot.name()))
}

pub(crate) fn review(queue: &Queue, claim: &Id) {
    queue.add_unless_waiting(&claim.without_uid(), Urgency::Fresh);
}

impl Claims {
    pub fn open(api: &Api, queues: Queues) -> Self {
        let (labels_matter, copies) = (queues.groups.is_some(), Rc::<RefCell<BTreeMap<_, _>>>::default());
        let cache = Cache::open_indexed(
            api,
            Watch::default(),
            move |claim| Watched::of(&claim, labels_matter),
            |claim| claim.restores.iter().map(Id::as_str).collect(),
            on_claim(queues.clone(), copies.clone()),
        );
        Self { cache, locks: Locks::default(), queues, copies }
    }

    fn named(&self, claim: &Id) -> Option<(Id, Rc<Watched>)> {
        self.cache.named(claim.namespace(), claim.name())
    }

    fn review(&self, claim: &Id, is_urgent: bool) {
        review(if is_urgent { &self.queues.urgent_claims } else { &self.queues.claims }, claim);
    }
}

fn on_claim(queues: Queues, copies: Rc<RefCell<BTreeMap<Id, Box<str>>>>) -> impl Fn(Change<Watched>) {
    move |change| {
        queues.singles.wake(kind::CLAIM.of(&change.id));
        queues.groups.iter().for_each(|groups| groups.wake(claims_in(change.id.namespace())));
        if let Some(snapshot) = change.old.as_ref().and_then(|old| old.restores.as_ref()) {
            queues.wake(restore_of(snapshot));
        }
        match change.new.filter(|claim| claim.held) {
            Some(claim) if claim.deleting => review(&queues.urgent_claims, &change.id),
            Some(_) => review(&queues.claims, &change.id),
            None => drop(copies.borrow_mut().remove(&change.id)),
        }
    }
}

impl Context<'_> {
    /// Nobody waits for a living claim to be let go, so that gives way to other work.
    pub async fn tend_claims(&self) {
        let (term, queues) = (self.term, &self.claims.queues);
        if term.unless_stopping(self.claims.cache.synced()).await.is_none() {
            return;
        }
        let lazily = async |pass: &Pass| {
            let is_held = self.claims.named(&pass.key).is_some_and(|(_, claim)| claim.held);
            let is_due = is_held && self.needers(&pass.key).is_empty();
            let api = if is_due { term.unless_stopping(term.api.give_way()).await } else { None };
            self.tend_claim(api.as_ref().unwrap_or(&term.api), pass).await
        };
        tokio::join!(
            queues
                .urgent_claims
                .run(term, self.options.worker_threads, async |pass| self.tend_claim(&term.api, pass).await),
            queues.claims.run(term, LAZY_WORKERS, lazily),
        );
    }

    /// After a pass over this snapshot, which may have begun or ceased to need its claim.
    pub fn review_claim_of(&self, id: &Id) {
        let Some(snapshot) = self.singles.snapshots.get(id) else { return };
        let Some(claim) = snapshot.claim() else { return };
        let (known, is_needed) = (self.claims.named(claim), self.needs_claim(id, &snapshot));
        match known.filter(|(_, claim)| claim.held) {
            Some((_, held)) if !is_needed || held.deleting => self.claims.review(claim, held.deleting),
            None if is_needed => self.claims.review(claim, true),
            _ => {}
        }
    }

    fn needs_claim(&self, id: &Id, snapshot: &Snapshot) -> bool {
        let content = self.singles.content_of(id, snapshot);
        content.is_some_and(|(_, content)| content.snapshot == *id && plan::needs_source(snapshot, &content))
    }

    fn needers(&self, claim: &Id) -> Vec<(Id, Rc<Snapshot>)> {
        let mut snapshots = self.singles.snapshots.indexed(claim.as_str());
        snapshots.retain(|(id, snapshot)| snapshot.claim() == Some(claim) && self.needs_claim(id, snapshot));
        snapshots
    }

    async fn tend_claim(&self, api: &Api, pass: &Pass) -> Result<(), Setback> {
        let _lock = self.claims.locks.lock(&pass.key).await;
        let held = self.claims.named(&pass.key).filter(|(_, claim)| claim.held);
        match (held, self.needers(&pass.key).as_slice()) {
            (None, []) => Ok(()),
            (Some((id, _)), []) => {
                let result = self.release_claim(api, &id).await;
                result.map_err(|error| Setback::from(error).warn(Subject(kind::CLAIM, id), FAILED))
            }
            (Some((id, claim)), needers) => {
                if let Some((snapshot, _)) =
                    needers.iter().find(|(_, snapshot)| claim.deleting && snapshot.problem.is_some())
                {
                    let message = format!(
                        "This claim is kept for snapshot {}, which is failing; mend or delete that",
                        snapshot.name()
                    );
                    self.term.events.warning(Subject(kind::CLAIM, id), HELD_BACK, message);
                }
                Ok(())
            }
            (None, _) => match api.get::<Value>(kind::CLAIM.of(&pass.key)).await? {
                Some(json) if json["metadata"]["deletionTimestamp"].is_null() => Ok(self.hold_claim(json).await?),
                _ => Ok(()),
            },
        }
    }

    /// The caller has the claim's lock, and has just read it.
    pub async fn hold_claim(&self, json: Value) -> Result<()> {
        let id = Claim::deserialize(&json)?.metadata.id();
        let hold = |claim: &mut Value| {
            claim["metadata"]["deletionTimestamp"].is_null() && set_finalizer(claim, CLAIM_FINALIZER, true)
        };
        let written = self.term.api.edit_from(Some(json), kind::CLAIM, &id, &hold).await?;
        let written = written.with_context(|| format!("claim {} does not exist", id.name()))?;
        let claim = Claim::deserialize(&written)?;
        ensure!(claim.metadata.has_finalizer(CLAIM_FINALIZER), "claim {} is being deleted", id.name());
        self.claims.cache.record(claim);
        self.claims.copies.borrow_mut().insert(id, written.to_string().into());
        Ok(())
    }

    async fn release_claim(&self, api: &Api, id: &Id) -> Result<()> {
        let copy = self.claims.copies.borrow_mut().remove(id).and_then(|text| serde_json::from_str(&text).ok());
        let release = |claim: &mut Value| set_finalizer(claim, CLAIM_FINALIZER, false);
        let written = api.edit_from(copy, kind::CLAIM, id, &release).await?;
        self.claims.cache.record(written.map(Claim::deserialize).transpose()?);
        Ok(())
    }
}
