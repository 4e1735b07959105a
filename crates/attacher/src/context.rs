//! One term's caches and queues, and the pass over one attachment.

use std::rc::Rc;

use anyhow::{Error, Result};
use cluster::view::{Attachment, CsiNode, Volume};
use cluster::{Cache, Change, Id, Locks, Pass, Queue, Setback, Term, Topic, Urgency, Watch, kind};
use csi::{Capability, Failure};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::notes::Notes;
use crate::state::{KnownVolume, Names, Ours, Step, Tracked};
use crate::vanished::RecentPublishes;
use crate::{Attacher, Options};

/// The API server refuses a status with a longer one.
const LONGEST_MESSAGE: usize = 1024;

pub(crate) struct Context<'a> {
    pub term: &'a Term,
    pub options: &'a Options,
    writes_error_codes: bool,
    pub names: Rc<Names>,
    pub queues: Queues,
    pub attachments: Cache<Attachment, Tracked>,
    pub volumes: Cache<Volume, KnownVolume>,
    /// The driver's ID for each node. Absent if the driver does not attach.
    node_ids: Option<Cache<CsiNode, Box<str>>>,
    pub notes: Notes,
    pub recent: RecentPublishes,
    names_in_use: Locks,
}

#[derive(Clone)]
pub(crate) struct Queues {
    pub attachments: Queue,
    /// Volumes whose finalizer is to go.
    volumes: Queue,
    /// Attachments that lack their record.
    records: Queue,
}

impl<'a> Context<'a> {
    pub async fn open(attacher: &Attacher<'a>, term: &'a Term) -> Self {
        let [attachments, volumes, records] =
            ["csi-attacher-va", "csi-attacher-pv", "csi-attacher-record"].map(Queue::new);
        let (queues, names) = (Queues { attachments, volumes, records }, Rc::new(Names::new(term.driver.name())));
        let (notes, recent) = (Notes::default(), RecentPublishes::default());
        let attaches = term.driver.info().can(Capability::PublishUnpublishVolume);
        let on_attachment = on_attachment(attaches, queues.clone(), notes.clone(), recent.clone());
        let attachments = open_attachments(term, names.clone(), on_attachment);
        let context = Self {
            volumes: open_volumes(term, Watch::after(&attachments), names.clone(), queues.clone()),
            node_ids: attaches.then(|| open_node_ids(term, names.clone(), queues.attachments.clone())),
            options: attacher.options,
            writes_error_codes: attacher.writes_error_codes,
            names_in_use: Locks::default(),
            attachments,
            term,
            names,
            queues,
            notes,
            recent,
        };
        if let Some(node_ids) = &context.node_ids {
            node_ids.synced().await;
        }
        context
    }

    /// An attach reads its volume live, so it can begin while the lists are still coming in.
    pub async fn run(&self) {
        let (term, workers) = (self.term, self.options.worker_threads);
        let upkeep = async {
            term.unless_stopping(async { tokio::join!(self.attachments.synced(), self.volumes.synced()) }).await?;
            log::info!("Serving attachments");
            Some(tokio::join!(
                self.queues.volumes.run(term, workers, async |pass| self.release_volume(pass).await),
                self.queues.records.run(term, 1, async |pass| self.add_record(pass).await),
                self.watch_for_drift(),
                self.forget_old_publishes(),
            ))
        };
        tokio::join!(self.queues.attachments.run(term, workers, async |pass| self.serve(pass).await), upkeep);
    }

    async fn serve(&self, pass: &Pass) -> Result<(), Setback> {
        let id = &pass.key;
        // A successor has the same name, and must not be published while its predecessor is being undone.
        let _lock = self.names_in_use.lock(&id.without_uid()).await;
        let Some(tracked) = self.attachments.get(id) else {
            self.notes.remove(id);
            return Ok(self.undo_publish(id).await?);
        };
        let Some(ours) = &tracked.ours else { return Ok(()) };
        let (result, error_field) = match ours.step(self.node_ids.is_some(), self.notes.has_drifted(id)) {
            Step::Nothing => return Ok(()),
            Step::MarkAttached => return Ok(self.mark_attached(id, Value::Null).await.map(drop)?),
            Step::Attach => (self.attach(pass, &tracked.volume, ours).await.map(|()| None), "attachError"),
            Step::Detach => (self.detach(pass, &tracked, ours).await, "detachError"),
            Step::Stranded => (self.release_stranded(id).await.map(|()| None), "detachError"),
        };
        match result {
            Ok(None) => Ok(()),
            Ok(Some(again_at)) => Err(Setback::wait(again_at - Instant::now())),
            Err(error) => {
                self.show_error(id, error_field, &error).await;
                Err(error.into())
            }
        }
    }

    /// This write gives way to those that complete work.
    async fn show_error(&self, id: &Id, field: &str, error: &Error) {
        let mut message = format!("{error:#}");
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let failure = error.downcast_ref::<Failure>().filter(|_| self.writes_error_codes && field == "attachError");
        let mut shown = json!({"time": cluster::time::now(), "message": message});
        if let Some(failure) = failure {
            shown["errorCode"] = (failure.code as i32).into();
        }
        match self.term.api.background().set_status(id, &[(field, shown)]).await {
            Ok(attachment) => self.attachments.record(attachment),
            Err(error) => log::warn!(attachment:% = id, err:% = error; "Cannot show the error in the status"),
        }
    }

    pub fn current_node_id(&self, ours: &Ours) -> Option<Rc<Box<str>>> {
        self.node_ids.as_ref()?.named("", &ours.node).map(|(_, node_id)| node_id)
    }
}

pub(crate) fn detach_of(volume: &str) -> Topic {
    Topic::new(("detach", volume))
}

/// Only a change of step queues an attachment. Our own writes, and anyone's unrelated ones, leave its back-off alone.
fn on_attachment(attaches: bool, queues: Queues, notes: Notes, recent: RecentPublishes) -> impl Fn(Change<Tracked>) {
    move |change| {
        let drifted = notes.has_drifted(&change.id);
        let step = |tracked: Option<&Tracked>| Some(tracked?.ours.as_ref()?.step(attaches, drifted));
        let [before, now] = [&change.old, &change.new].map(|tracked| step(tracked.as_deref()).unwrap_or(Step::Nothing));
        if before != now {
            queues.attachments.add(&change.id, change.urgency);
        }
        match (&change.old, &change.new) {
            (_, Some(new)) if attaches && new.ours.as_ref().is_some_and(|ours| ours.lacks_record()) => {
                queues.records.add_unless_waiting(&change.id, Urgency::Backlog);
            }
            (Some(old), None) => {
                notes.remove(&change.id);
                if old.ours.as_ref().is_some_and(|ours| recent.has_vanished(&change.id, ours)) {
                    queues.attachments.add(&change.id, change.urgency);
                }
                queues.volumes.wake(detach_of(&old.volume));
            }
            _ => {}
        }
    }
}

fn open_attachments(
    term: &Term,
    names: Rc<Names>,
    on_change: impl Fn(Change<Tracked>) + 'static,
) -> Cache<Attachment, Tracked> {
    let keep = move |attachment| Some(Tracked::of(attachment, &names));
    Cache::open_indexed(&term.api, Watch::default(), keep, |tracked| vec![&tracked.volume], on_change)
}

fn open_volumes(term: &Term, watch: Watch, names: Rc<Names>, queues: Queues) -> Cache<Volume, KnownVolume> {
    Cache::open(
        &term.api,
        watch,
        move |volume| KnownVolume::of(&volume, &names),
        move |change| {
            // Attachments are served during the first list, and what that finds is no news to them.
            if change.urgency == Urgency::Fresh && change.touches(|volume| volume.deleting) {
                queues.attachments.wake(kind::VOLUME.of(&change.id));
            }
            if [&change.old, &change.new].into_iter().flatten().any(|volume| volume.leaving) {
                queues.volumes.add(&change.id, change.urgency);
            }
        },
    )
}

fn open_node_ids(term: &Term, names: Rc<Names>, attachments: Queue) -> Cache<CsiNode, Box<str>> {
    let keep = move |node: CsiNode| Some(node.into_registration(&names.driver)?.node_id.into());
    Cache::open(&term.api, Watch::default(), keep, move |change| attachments.wake(kind::CSI_NODE.of(&change.id)))
}
