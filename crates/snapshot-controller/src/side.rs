//! The caches and queues of one flavour, and the pass over one snapshot.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use cluster::view::View;
use cluster::{Api, Cache, Change, Id, Pass, Queue, Setback, Subject, Topic, Urgency, Watch};
use snapshots::{Both, Class, Content, Flavour, Snapshot};
use tokio::time::Instant;

use crate::claims::review;
use crate::contents::needs_snapshot;
use crate::context::{Context, Queues};
use crate::metrics::Timers;
use crate::plan;

const CONTENT_QUEUE: Both = Both("snapshot-controller-content", "snapshot-controller-group-content");

pub(crate) struct Side<F: Flavour> {
    /// Indexed by group, and by claim for as long as they may need it.
    pub snapshots: Cache<F::Snapshot, Snapshot>,
    /// Groups are indexed by handle.
    pub contents: Cache<F::Content, Content>,
    pub classes: Cache<F::Class, Class>,
    queue: Queue,
    content_queue: Queue,
    timers: Rc<Timers>,
    /// By name: since when a snapshot that is being deleted has been waiting for a content to show up.
    pub lingering: RefCell<BTreeMap<Id, Instant>>,
    pub last_ready: Cell<Option<Instant>>,
}

/// One pass over one snapshot.
pub(crate) struct Turn<'a, F: Flavour> {
    pub context: &'a Context<'a>,
    pub side: &'a Side<F>,
    pub pass: &'a Pass,
    pub id: Id,
    /// As it was when the pass began.
    pub snapshot: Rc<Snapshot>,
}

pub(crate) fn any_class<F: Flavour>() -> Topic {
    F::Class::KIND.within("").into()
}

pub(crate) fn group_with_handle(handle: &str) -> Topic {
    Topic::new(("group", handle))
}

impl<F: Flavour> Side<F> {
    pub fn open(api: &Api, queues: &Queues, queue: &Queue) -> Self {
        let (content_queue, timers) = (Queue::new(F::pick(CONTENT_QUEUE)), Rc::new(Timers::new::<F>()));
        let snapshots = Cache::open_indexed(
            api,
            Watch::default(),
            |snapshot: F::Snapshot| Some(snapshot.into()),
            |snapshot: &Snapshot| {
                let claim = snapshot.claim().filter(|_| !snapshot.ready || snapshot.deleting);
                claim.into_iter().chain(&snapshot.group).map(Id::as_str).collect()
            },
            on_snapshot::<F>(queues.clone(), queue.clone(), content_queue.clone(), timers.clone()),
        );
        let contents = Cache::open_indexed(
            api,
            Watch::default(),
            |content: F::Content| Some(content.into()),
            |content: &Content| content.cut.handle.as_deref().filter(|_| F::IS_GROUP).into_iter().collect(),
            on_content::<F>(queues.singles.clone(), queue.clone(), content_queue.clone()),
        );
        let waiting = queue.clone();
        let classes = Cache::open(
            api,
            Watch::default(),
            |class: F::Class| Some(class.into()),
            move |_| waiting.wake(any_class::<F>()),
        );
        Self {
            snapshots,
            contents,
            classes,
            queue: queue.clone(),
            content_queue,
            timers,
            lingering: RefCell::default(),
            last_ready: Cell::default(),
        }
    }

    pub async fn synced(&self) {
        tokio::join!(self.snapshots.synced(), self.contents.synced(), self.classes.synced());
    }

    pub async fn run(&self, context: &Context<'_>) {
        let (term, workers) = (context.term, context.options.worker_threads);
        tokio::join!(
            self.queue.run(term, workers, async |pass| self.serve(context, pass).await),
            self.content_queue.run(term, workers, async |pass| self.tend_content(&term.events, &pass.key).await),
        );
    }

    async fn serve(&self, context: &Context<'_>, pass: &Pass) -> Result<(), Setback> {
        let Some((id, snapshot)) = self.snapshots.named(pass.key.namespace(), pass.key.name()) else {
            self.lingering.borrow_mut().remove(&pass.key);
            return Ok(());
        };
        let turn = Turn { context, side: self, pass, id, snapshot };
        turn.time();
        let result =
            if turn.snapshot.deleting { Box::pin(turn.delete()).await } else { Box::pin(turn.advance()).await };
        turn.time();
        context.review_claim_of(&turn.id);
        match result {
            Ok(()) => Ok(()),
            Err(halt) => Err(turn.report(halt).await),
        }
    }

    pub fn content_of(&self, id: &Id, snapshot: &Snapshot) -> Option<(Id, Rc<Content>)> {
        self.contents.named("", &plan::content_name::<F>(id, snapshot)?)
    }
}

impl<F: Flavour> Turn<'_, F> {
    pub fn subject(&self) -> Subject {
        Subject(F::Snapshot::KIND, self.id.clone())
    }

    pub fn content(&self) -> Option<(Id, Rc<Content>)> {
        self.side.content_of(&self.id, &self.snapshot)
    }

    /// For a step that must not mistake a lagging cache for absence.
    pub async fn live_content(&self) -> anyhow::Result<Option<(Id, Rc<Content>)>> {
        if let (None, Some(name)) = (self.content(), plan::content_name::<F>(&self.id, &self.snapshot))
            && cluster::names::is_subdomain(&name)
        {
            self.side.contents.refresh(&Id::new("", &name, "")).await?;
        }
        Ok(self.content())
    }

    fn time(&self) {
        if let Some(now) = self.side.snapshots.get(&self.id) {
            self.side.timers.observe(&self.id, &now, || self.content().map(|(_, content)| content.driver.clone()));
        }
    }
}

/// An error that we show must not cut its own back-off short.
fn on_snapshot<F: Flavour>(
    queues: Queues,
    queue: Queue,
    contents: Queue,
    timers: Rc<Timers>,
) -> impl Fn(Change<Snapshot>) {
    move |change| {
        if change.new.is_some()
            && change.touches(|s| (s.deleting, &s.finalizers, &s.class, &s.bound, s.ready, &s.group))
        {
            queue.add(&change.id.without_uid(), change.urgency);
        }
        let Some(latest) = change.new.as_ref().or(change.old.as_ref()) else { return };
        if let (Some(groups), Some(group)) = (&queues.groups, &latest.group)
            && change.touches(|member| (member.ready, &member.finalizers))
        {
            groups.add(group, change.urgency);
        }
        if change.new.is_none() {
            timers.end(&change.id);
            if let Some(name) = plan::content_name::<F>(&change.id, latest) {
                contents.add(&Id::new("", &name, ""), change.urgency);
            }
            queues.singles.wake(F::Snapshot::KIND.of(&change.id));
            latest.claim().inspect(|claim| review(&queues.urgent_claims, claim));
        }
    }
}

fn on_content<F: Flavour>(singles: Queue, snapshots: Queue, contents: Queue) -> impl Fn(Change<Content>) {
    move |change| {
        // Every snapshot gets a pass at the start anyway.
        for content in [&change.old, &change.new].into_iter().flatten().filter(|_| change.urgency == Urgency::Fresh) {
            snapshots.add(&content.snapshot.without_uid(), change.urgency);
        }
        snapshots.wake(F::Content::KIND.of(&change.id));
        let Some(content) = &change.new else { return };
        if plan::lacks_finalizer::<F>(content) || (change.old.is_none() && needs_snapshot(content)) {
            contents.add_unless_waiting(&change.id.without_uid(), change.urgency);
        }
        if let Some(handle) = content.cut.handle.as_ref().filter(|_| F::IS_GROUP) {
            singles.wake(group_with_handle(handle));
        }
    }
}
