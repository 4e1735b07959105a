//! Events on core/v1, the only kind that upstream's roles allow. They never hold up work.

mod recent;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::api::Patch;
use recent::Recent;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::kind::{self, Kind};
use crate::{Api, ApiError, Id, fingerprint};

/// Enough for the largest burst of claims that we plan for; beyond it Events are dropped.
const QUEUE_LIMIT: usize = 10_000;
const WRITERS: usize = 4;
const LONGEST_MESSAGE: usize = 1024;
/// One object gets a burst of Events of each type, then one per period.
const BURST: u32 = 25;
const PERIOD: Duration = Duration::from_mins(5);
const QUICK: Duration = Duration::from_secs(1);

/// The object that an Event is about.
#[derive(Clone, Debug, Hash)]
pub struct Subject(pub &'static Kind, pub Id);

struct Event {
    subject: Subject,
    kind: &'static str,
    reason: &'static str,
    message: String,
    at: Timestamp,
}

#[derive(Clone)]
pub struct Recorder {
    shared: Rc<Shared>,
    _writers: Rc<AbortOnDropHandle<()>>,
}

struct Shared {
    api: Api,
    component: String,
    queue: RefCell<VecDeque<Event>>,
    queued: Notify,
    unwritten: watch::Sender<usize>,
    budgets: RefCell<Budgets>,
    /// The first time and the count of recent Events, so that a repeat can update the first.
    written: RefCell<Recent<(Timestamp, u32)>>,
    failing: Cell<bool>,
}

impl Recorder {
    pub fn start(api: &Api, component: String) -> Self {
        let shared = Rc::new(Shared {
            api: api.background(),
            component,
            queue: RefCell::default(),
            queued: Notify::new(),
            unwritten: watch::Sender::new(0),
            budgets: RefCell::new(Budgets(Recent::new())),
            written: RefCell::new(Recent::new()),
            failing: Cell::new(false),
        });
        let writers = join_all((0..WRITERS).map(|_| shared.clone().write_for_ever()));
        Self { shared, _writers: Rc::new(AbortOnDropHandle::new(spawn_local(async { drop(writers.await) }))) }
    }

    pub fn normal(&self, subject: Subject, reason: &'static str, message: String) {
        self.push(subject, "Normal", reason, message);
    }

    pub fn warning(&self, subject: Subject, reason: &'static str, message: String) {
        self.push(subject, "Warning", reason, message);
    }

    /// Says that `work` has begun, but only if its result does not follow within a second.
    pub async fn if_slow<T>(
        &self,
        subject: Subject,
        reason: &'static str,
        message: &str,
        work: impl Future<Output = T>,
    ) -> T {
        let mut work = pin!(work);
        if let Ok(result) = timeout(QUICK, &mut work).await {
            return result;
        }
        self.normal(subject, reason, message.into());
        work.await
    }

    /// Waits until no Event is left to write.
    pub async fn flushed(&self) {
        let _ = self.shared.unwritten.subscribe().wait_for(|count| *count == 0).await;
    }

    fn push(&self, subject: Subject, kind: &'static str, reason: &'static str, mut message: String) {
        let shared = &self.shared;
        if *shared.unwritten.borrow() >= QUEUE_LIMIT
            || !shared.budgets.borrow_mut().spend(fingerprint((&subject, kind)))
        {
            return log::debug!(object:% = subject.1, reason; "Too many Events; dropping one");
        }
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        shared.queue.borrow_mut().push_back(Event { subject, kind, reason, message, at: Timestamp::now() });
        shared.unwritten.send_modify(|count| *count += 1);
        shared.queued.notify_waiters();
    }
}

impl Shared {
    async fn write_for_ever(self: Rc<Self>) {
        loop {
            let Some(event) = self.queue.borrow_mut().pop_front() else {
                self.queue.borrow_mut().shrink_to_fit();
                self.queued.notified().await;
                continue;
            };
            let result = self.write(&event).await;
            if let (false, Err(error)) = (self.failing.replace(result.is_err()), result) {
                log::warn!(err:% = error; "Cannot write Events");
            }
            self.unwritten.send_modify(|count| *count -= 1);
        }
    }

    async fn write(&self, event: &Event) -> Result<(), ApiError> {
        let Subject(kind, id) = &event.subject;
        let namespace = if id.namespace().is_empty() { "default" } else { id.namespace() };
        let time = crate::time::format(event.at);
        let key = fingerprint((&event.subject, event.reason, &event.message));
        let earlier = self.written.borrow().get(key);
        if let Some((first_at, count)) = earlier {
            self.written.borrow_mut().put(key, (first_at, count + 1));
            let (name, patch) =
                (event_name(id.name(), first_at), Patch::Merge(json!({"count": count + 1, "lastTimestamp": time})));
            match self.api.patch::<IgnoredAny>(kind::EVENT.at(namespace, &name), &patch).await {
                // It has expired, or we may only create.
                Err(error) if error.is_not_found() || error.is_forbidden() => {}
                result => return result.map(drop),
            }
        }
        let name = event_name(id.name(), event.at);
        let body = json!({
            "metadata": {"name": name},
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.name,
                "namespace": id.namespace(), "name": id.name(), "uid": id.uid(),
            },
            "type": event.kind, "reason": event.reason, "message": event.message,
            "source": {"component": self.component}, "reportingComponent": self.component,
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        self.api.create::<IgnoredAny>(kind::EVENT.within(namespace), &body).await?;
        self.written.borrow_mut().put(key, (event.at, 1));
        Ok(())
    }
}

/// The object's name is shortened to leave room for the time within the 253 characters of a name.
fn event_name(object: &str, at: Timestamp) -> String {
    let object = object[..object.floor_char_boundary(230)].trim_end_matches(['.', '-']);
    format!("{object}.{:x}", at.as_nanosecond())
}

/// For each object and type, when its allowance will be whole again.
struct Budgets(Recent<Instant>);

impl Budgets {
    fn spend(&mut self, key: u64) -> bool {
        let now = Instant::now();
        let whole_at = self.0.get(key).map_or(now, |whole_at| now.max(whole_at)) + PERIOD;
        let allowed = whole_at <= now + PERIOD * BURST;
        if allowed {
            self.0.put(key, whole_at);
        }
        allowed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_object_gets_a_burst_and_then_a_trickle() {
        let mut budgets = Budgets(Recent::new());
        assert_eq!((0..100).filter(|_| budgets.spend(1)).count(), 25);
        assert!(budgets.spend(2));
        tokio::time::advance(PERIOD).await;
        assert_eq!((0..100).filter(|_| budgets.spend(1)).count(), 1);
    }

    #[test]
    fn the_longest_object_name_gives_a_valid_event_name() {
        let name = event_name(&format!("{}-{}", "a".repeat(229), "b".repeat(23)), Timestamp::now());
        assert!(name.len() <= 253 && !name.contains("-."), "{name}");
    }
}
