//! One term's caches and queues, and how changes in the first feed the second.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context as _, Result};
use cluster::view::{AttributesClass, Claim, Volume};
use cluster::{Cache, Change, Id, Locks, Queue, Subject, Term, Watch, kind};
use futures::future::OptionFuture;

use crate::expand::{self, Expansion};
use crate::in_use::InUse;
use crate::modify::{self, Class};
use crate::options::{ANNOTATE, Settings};
use crate::pre_resize::PreResize;

pub(crate) struct Context<'a> {
    pub term: &'a Term,
    pub settings: &'a Settings,
    pub expansion: Option<Expansion>,
    /// Those with work open, of any driver: only its volume tells whose a claim is.
    pub claims: Cache<Claim, Claim>,
    /// Absent if volumes are not modified. It only saves time: roles often grant no watch on these.
    pub classes: Option<Cache<AttributesClass, Class>>,
    pub in_use: Rc<InUse>,
    /// Many drivers refuse a second operation on a volume.
    pub locks: Locks,
    pre_resize: Option<PreResize>,
    expansions: Queue,
    modifications: Queue,
    notes: Rc<RefCell<BTreeMap<Id, Note>>>,
}

/// What only this process knows about a claim.
#[derive(Clone, Default)]
pub(crate) struct Note {
    /// The last call was refused, so none is running in the driver.
    pub expansion_refused: bool,
    pub modification_refused: bool,
    /// What the last modification asked for.
    pub applied: Option<Rc<Class>>,
}

impl<'a> Context<'a> {
    pub fn open(term: &'a Term, settings: &'a Settings, expansion: Option<Expansion>, modifies: bool) -> Self {
        let (api, driver) = (&term.api, term.driver.name());
        let [expansions, modifications] = ["pvc", "pvc-modify"].map(|name| Queue::new(&format!("{driver}-{name}")));
        let (in_use, notes) = (Rc::new(InUse::new(expansions.clone())), Rc::<RefCell<BTreeMap<_, _>>>::default());
        let pre_resize = settings.gates.enabled(ANNOTATE).then(|| PreResize::open(api));
        let keep = move |claim: Claim| {
            let has_work = (expansion.is_some() && expand::is_open(&claim)) || (modifies && modify::is_open(&claim));
            (has_work && claim.status.phase == "Bound").then(|| slim(claim))
        };
        let (expanding, modifying) = (expansion.map(|_| expansions.clone()), modifies.then(|| modifications.clone()));
        let (blocked, noted, annotated) = (in_use.clone(), notes.clone(), pre_resize.as_ref().map(PreResize::queue));
        let on_claim = move |change: Change<Claim>| {
            for (queue, is_due) in [(&expanding, expand::is_due(&change)), (&modifying, modify::is_due(&change))] {
                queue.iter().filter(|_| is_due).for_each(|queue| queue.add(&change.id, change.urgency));
            }
            if let Some(volumes) = &annotated {
                volumes.wake(kind::CLAIM.of(&change.id));
            }
            if change.new.is_none() {
                noted.borrow_mut().remove(&change.id);
                blocked.clear(&change.id);
            }
        };
        let waiting = modifications.clone();
        let on_class = move |change: Change<Class>| waiting.wake(kind::ATTRIBUTES_CLASS.of(&change.id));
        let classes =
            modifies.then(|| Cache::open(api, Watch::default().optional(), |class| Some(Class::from(class)), on_class));
        let (claims, locks) = (Cache::open(api, Watch::default(), keep, on_claim), Locks::default());
        Self { term, settings, expansion, claims, classes, in_use, locks, pre_resize, expansions, modifications, notes }
    }

    /// Each claim is decided on by itself, so work begins while the rest are still being listed.
    pub async fn run(&self) {
        log::info!("Serving expansions and modifications");
        let (term, workers) = (self.term, self.settings.flags.workers);
        tokio::join!(
            self.expansions.run(term, workers, async |pass| self.expand(pass).await),
            self.modifications.run(term, workers, async |pass| self.modify(pass).await),
            OptionFuture::from(self.pre_resize.as_ref().map(|volumes| volumes.run(term))),
        );
    }

    /// The claim's volume, if they are bound to each other.
    pub async fn volume_of(&self, claim: &Claim) -> Result<Option<Volume>> {
        let name = &claim.spec.volume_name;
        let volume: Option<Volume> = self.term.api.get(kind::VOLUME.named(name)).await?;
        let volume = volume.with_context(|| format!("PersistentVolume {name} does not exist"))?;
        let is_bound = volume.spec.claim_ref.as_ref().is_some_and(|holder| holder.id() == claim.metadata.id());
        Ok(is_bound.then_some(volume))
    }

    pub fn note(&self, id: &Id) -> Note {
        self.notes.borrow().get(id).cloned().unwrap_or_default()
    }

    /// Nothing for a claim that has gone meanwhile, as nothing would remove the note again.
    pub fn note_mut(&self, id: &Id) -> Option<RefMut<'_, Note>> {
        self.claims.get(id).map(|_| RefMut::map(self.notes.borrow_mut(), |notes| notes.entry(id.clone()).or_default()))
    }
}

pub(crate) fn subject(claim: &Id) -> Subject {
    Subject(kind::CLAIM, claim.clone())
}

/// An edit to anything else is no change.
fn slim(mut claim: Claim) -> Claim {
    let resizer = claim.metadata.annotations.remove_entry(expand::RESIZER);
    claim.metadata = claim.metadata.identity_only();
    claim.metadata.annotations.extend(resizer);
    claim
}
