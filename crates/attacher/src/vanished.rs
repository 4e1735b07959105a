//! Attachments that go in spite of their finalizer.
//!
//! The API server looks for finalizers when a delete begins, and not again. So a delete that is under way when ours is
//! added still removes the attachment, and with it all that says where the volume was published.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use cluster::Id;
use csi::v1::ControllerUnpublishVolumeRequest;
use tokio::time::{Instant, sleep};

use crate::context::Context;
use crate::record::Record;
use crate::state::{Ours, Tracked};

/// The API server's default limit on a request.
const LONGEST_DELETE: Duration = Duration::from_mins(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// What it takes to undo a publish without its attachment.
pub(crate) struct Publish {
    pub volume: Box<str>,
    pub node: Box<str>,
    pub node_id: String,
    pub record: Record,
    pub began: Instant,
}

/// The publishes whose attachment may yet vanish, or has.
#[derive(Clone, Default)]
pub(crate) struct RecentPublishes(Rc<RefCell<BTreeMap<Id, Rc<Publish>>>>);

impl RecentPublishes {
    pub fn add(&self, id: &Id, publish: Publish) {
        self.0.borrow_mut().insert(id.clone(), publish.into());
    }

    pub fn remove(&self, id: &Id) {
        self.0.borrow_mut().remove(id);
    }

    /// Takes note that an attachment has gone, and returns whether there is a publish to undo.
    pub fn has_vanished(&self, id: &Id, last_seen: &Ours) -> bool {
        if was_let_go_by_hand(last_seen) {
            self.remove(id);
        }
        self.0.borrow().contains_key(id)
    }
}

/// A Pod may be using the volume then. None is if the status never said that it was attached.
fn was_let_go_by_hand(last_seen: &Ours) -> bool {
    last_seen.attached && (last_seen.deleting || !last_seen.held)
}

impl Context<'_> {
    /// Gives a delete that raced with our finalizer the time to show, so that there is seldom anything to undo, or to
    /// lose in a crash. It has about as much left to do as our own write had.
    pub async fn survives_its_finalizer(&self, id: &Id, write_time: Duration) -> bool {
        sleep((write_time * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
        self.attachments.get(id).is_some()
    }

    /// For an attachment that is gone.
    pub async fn undo_publish(&self, id: &Id) -> Result<()> {
        let Some(publish) = self.recent.0.borrow().get(id).cloned() else { return Ok(()) };
        self.attachments.synced().await;
        let is_successor = |(other, tracked): &(Id, Rc<Tracked>)| {
            other != id && tracked.ours.as_ref().is_some_and(|ours| ours.node == publish.node && ours.held)
        };
        if !self.attachments.indexed(&publish.volume).iter().any(is_successor) {
            let secrets = self.term.api.secret(publish.record.secret.as_deref()).await?;
            let (volume_id, node_id) = ((*publish.record.handle).into(), publish.node_id.clone());
            let request = ControllerUnpublishVolumeRequest { volume_id, node_id, secrets };
            migration::labelled(&self.term.driver, publish.record.in_tree).call(request).await.done()?;
            log::warn!(attachment:% = id; "An attachment vanished while its volume was being attached; detached it again");
        }
        self.recent.remove(id);
        Ok(())
    }

    pub async fn forget_old_publishes(&self) {
        let is_settled = |id: &Id, publish: &Publish| {
            let is_attached = |tracked: Rc<Tracked>| tracked.ours.as_ref().is_some_and(|ours| ours.attached);
            publish.began.elapsed() > LONGEST_DELETE && self.attachments.get(id).is_some_and(is_attached)
        };
        let sweep = async || self.recent.0.borrow_mut().retain(|id, publish| !is_settled(id, publish));
        self.term.repeat(LONGEST_DELETE / 4, sweep).await;
    }
}
