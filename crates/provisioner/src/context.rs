//! One term's caches and queues, and how changes in the first feed the second.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use cluster::view::{Attachment, Claim, Class, Volume};
use cluster::{Cache, Change, Queue, Term, Topic, Urgency, Watch, kind};
use csi::{Capability, Service};
use futures::future::OptionFuture;

use crate::capacity::Capacity;
use crate::claim::Tracked;
use crate::create::{Contests, HandleScan};
use crate::delete::{Duty, Owned};
use crate::journal::Journal;
use crate::options::{Settings, TOPOLOGY};
use crate::source::Sources;
use crate::topology::Nodes;
use crate::{Provisioner, capacity};

const PERMISSION_RECHECK: Duration = Duration::from_secs(30);

pub(crate) struct Context<'a> {
    pub term: &'a Term,
    pub settings: &'a Settings,
    pub journal: &'a Journal,
    pub identity: &'a str,
    pub queues: Queues,
    pub claims: Cache<Claim, Tracked>,
    pub classes: Cache<Class, Class>,
    pub volumes: Cache<Volume, Owned>,
    /// The volume's name for each attachment, if the driver attaches at all.
    pub attachments: Option<Cache<Attachment, Box<str>>>,
    pub nodes: Nodes,
    pub sources: Sources,
    pub capacity: Capacity,
    pub contests: Contests,
    pub handle_scan: HandleScan,
    /// Without this permission we could never remove a finalizer, so we add none.
    pub may_patch_volumes: Cell<bool>,
}

#[derive(Clone)]
pub(crate) struct Queues {
    pub claims: Queue,
    pub volumes: Queue,
    /// Claims and snapshots that may no longer be needed as a source.
    pub sources: Queue,
    /// Has one key, which recomputes the wanted capacity objects.
    pub segments: Queue,
}

impl<'a> Context<'a> {
    /// Returns once a plain new claim can be served. The long lists are still coming in then.
    pub async fn open(provisioner: &'a Provisioner<'a>, term: &'a Term) -> Self {
        let Provisioner { settings, journal, identity, .. } = provisioner;
        let [claims, volumes, sources, segments] = ["claims", "volumes", "sources", "csitopology"].map(Queue::new);
        let queues = Queues { claims, volumes, sources, segments };
        let watch_nodes = uses_topology(term, settings) || settings.capacity.is_some();
        let nodes = Nodes::open(term, settings.node.as_deref(), watch_nodes, &queues).await;
        let claims = open_claims(term, queues.clone());
        let context = Self {
            classes: open_classes(term, queues.clone()),
            volumes: open_volumes(term, Watch::after(&claims), &nodes, queues.volumes.clone()),
            attachments: open_attachments(term, Watch::after(&claims), queues.volumes.clone()),
            sources: Sources::open(term, settings, &queues.claims),
            capacity: Capacity::new(),
            contests: Contests::default(),
            handle_scan: HandleScan::default(),
            may_patch_volumes: Cell::new(true),
            claims,
            term,
            settings,
            journal,
            identity,
            queues,
            nodes,
        };
        tokio::join!(
            context.classes.synced(),
            context.nodes.synced(),
            journal.load(term),
            context.check_patch_permission()
        );
        context
    }

    pub async fn synced(&self) {
        self.claims.synced().await;
        self.volumes.synced().await;
        OptionFuture::from(self.attachments.as_ref().map(Cache::synced)).await;
    }

    pub async fn run(&self) -> Result<()> {
        let (term, flags, queues) = (self.term, &self.settings.flags, &self.queues);
        let upkeep = async {
            term.unless_stopping(self.synced()).await?;
            log::info!("Serving claims");
            Some(tokio::join!(
                queues.volumes.run(term, flags.worker_threads, async |pass| self.tend_volume(pass).await),
                queues
                    .sources
                    .run(term, flags.cloning_protection_threads, async |pass| self.release_source(pass).await),
                self.sweep_snapshots(),
                term.repeat(PERMISSION_RECHECK, async || self.recheck_patch_permission().await),
            ))
        };
        let work = async {
            tokio::join!(
                queues.claims.run(term, flags.worker_threads, async |pass| self.serve_claim(pass).await),
                self.journal.maintain(term, &queues.claims),
                upkeep,
            );
            self.journal.flush(term).await;
            Ok(())
        };
        tokio::try_join!(Box::pin(work), Box::pin(self.publish_capacity())).map(drop)
    }

    pub fn uses_topology(&self) -> bool {
        uses_topology(self.term, self.settings)
    }

    pub fn require(&self, capability: Capability, name: &str) -> Result<()> {
        anyhow::ensure!(self.term.driver.info().can(capability), "the driver lacks the {name} capability");
        Ok(())
    }

    /// A class as the driver expects it, and whether it names an in-tree plugin.
    pub fn class_for_driver(&self, class: Rc<Class>) -> Result<(Rc<Class>, bool)> {
        match migration::Plugin::replaced_by(self.term.driver.name()) {
            Some(plugin) if plugin.in_tree_name() == class.provisioner => {
                Ok((plugin.class_to_csi(&class)?.into(), true))
            }
            _ => Ok((class, false)),
        }
    }

    pub fn class(&self, name: &str) -> Option<Rc<Class>> {
        self.classes.named("", name).map(|(_, class)| class)
    }

    async fn check_patch_permission(&self) {
        let denied = self.term.api.is_denied("patch", kind::VOLUME.within("")).await;
        if self.may_patch_volumes.replace(!denied) && denied {
            log::warn!(
                "Not permitted to patch persistentvolumes, so volumes get no finalizer: \
                 deleting a PersistentVolume before its claim leaves the storage behind"
            );
        }
    }

    async fn recheck_patch_permission(&self) {
        if self.may_patch_volumes.get() {
            return;
        }
        self.check_patch_permission().await;
        for (id, volume) in self.volumes.all() {
            if self.may_patch_volumes.get() && volume.duty != Duty::None {
                self.queues.volumes.add(&id, Urgency::Backlog);
            }
        }
    }
}

fn uses_topology(term: &Term, settings: &Settings) -> bool {
    settings.gates.enabled(TOPOLOGY) && term.driver.info().offers(Service::VolumeAccessibilityConstraints)
}

fn open_claims(term: &Term, queues: Queues) -> Cache<Claim, Tracked> {
    let driver = term.driver.info().name.clone();
    let keep = move |claim| Tracked::of(claim, &driver);
    let on_change = move |change: Change<Tracked>| {
        let (old, new) = (change.old.as_deref(), change.new.as_deref());
        if old.and_then(Tracked::demand) != new.and_then(Tracked::demand) {
            queues.claims.add(&change.id, change.urgency);
        }
        // Clones wait for their source to bind, and secret templates for an annotation.
        if change.touches(|tracked| tracked.waiting.as_ref().map(|claim| &claim.metadata.annotations)) {
            queues.claims.wake(kind::CLAIM.of(&change.id));
        }
        Sources::note_claim_change(&queues.sources, &change);
    };
    Cache::open_indexed(
        &term.api,
        Watch::default(),
        keep,
        |claim| claim.source.iter().map(|source| &*source.1).collect(),
        on_change,
    )
}

fn open_classes(term: &Term, queues: Queues) -> Cache<Class, Class> {
    let keep = |class: Class| Some(Class { metadata: class.metadata.identity_only(), ..class });
    Cache::open(&term.api, Watch::default(), keep, move |change| {
        queues.claims.wake(kind::CLASS.of(&change.id));
        queues.volumes.wake(kind::CLASS.of(&change.id));
        capacity::replan(&queues.segments);
    })
}

fn open_volumes(term: &Term, watch: Watch, nodes: &Nodes, queue: Queue) -> Cache<Volume, Owned> {
    let (driver, local) = (term.driver.info().name.clone(), nodes.local_term().cloned());
    let keep = move |volume| Owned::of(&volume, &driver, local.as_ref());
    let on_change = move |change: Change<Owned>| {
        let duty = change.new.as_ref().map(|volume| &volume.duty);
        if change.touches(|volume| &volume.duty)
            && (duty.is_some_and(|duty| *duty != Duty::None) || queue.contains(&change.id))
        {
            queue.add(&change.id, change.urgency);
        }
        if change.touches(Owned::is_due_for_deletion) {
            queue.wake(kind::VOLUME.of(&change.id));
        }
    };
    Cache::open_indexed(&term.api, watch, keep, |volume| vec![&volume.claim_uid, &volume.handle], on_change)
}

fn open_attachments(term: &Term, watch: Watch, queue: Queue) -> Option<Cache<Attachment, Box<str>>> {
    let keep = |attachment: Attachment| attachment.spec.source.persistent_volume_name.map(Into::into);
    let on_change = move |change: Change<Box<str>>| {
        if let Some(volume) = change.old {
            queue.wake(detach_of(&volume));
        }
    };
    let attaches = term.driver.info().can(Capability::PublishUnpublishVolume);
    attaches.then(|| Cache::open_indexed(&term.api, watch, keep, |volume| vec![volume], on_change))
}

pub(crate) fn detach_of(volume: &str) -> Topic {
    Topic::new(("detach", volume))
}
