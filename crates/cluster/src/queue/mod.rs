//! The reconcile loop: workers, back-off, wake-ups, pausing and draining, written once.

mod backoff;
mod metrics;
#[cfg(test)]
mod properties;
mod schedule;
mod setback;
#[cfg(test)]
mod tests;
#[cfg(feature = "traces")]
mod trace;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

pub use backoff::Backoff;
use futures::future::{FutureExt, LocalBoxFuture};
use futures::stream::{FuturesUnordered, StreamExt};
use schedule::Schedule;
pub use schedule::{Topic, Urgency};
pub use setback::Setback;
use sidecar::metrics::{Sampled, sample_at_each_scrape};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::term::Backend;
use crate::{Id, Subject, Term};

const AFTER_CONFLICT: Backoff = Backoff { start: Duration::from_millis(10), max: Duration::from_secs(2) };

/// What the loop needs of a [`Term`].
pub(crate) trait Conditions {
    fn backoff(&self) -> Backoff;
    fn is_stopping(&self) -> bool;
    fn may_work(&self) -> bool;
    /// Resolves when one of the two answers above may have become true.
    fn changed(&self) -> LocalBoxFuture<'_, ()>;
    fn warn(&self, subject: Subject, reason: &'static str, message: String);
}

#[derive(Clone)]
pub struct Queue(Rc<Inner>);

struct Inner {
    name: Box<str>,
    schedule: RefCell<Schedule>,
    changed: Notify,
}

impl Sampled for Inner {
    fn sample(&self) {
        self.schedule.borrow().update_gauges();
    }
}

/// One attempt at one key.
pub struct Pass {
    queue: Queue,
    pub key: Id,
}

impl Pass {
    /// Should this pass end in a setback, a change to `topic` ends the wait. Call this before reading the object, so
    /// that no change can slip in between.
    pub fn depends_on(&self, topic: impl Into<Topic>) {
        self.queue.0.schedule.borrow_mut().subscribe(&self.key, topic.into());
    }

    /// What was read so far has served, so changes to it must not cut a later back-off short.
    pub fn drop_dependencies(&self) {
        self.queue.0.schedule.borrow_mut().unsubscribe(&self.key);
    }
}

type Reconcile<'a> = dyn Fn(Pass) -> LocalBoxFuture<'a, Result<(), Setback>> + 'a;

impl Queue {
    /// `name` labels the metrics.
    pub fn new(name: &str) -> Self {
        let inner =
            Rc::new(Inner { name: name.into(), schedule: RefCell::new(Schedule::new(name)), changed: Notify::new() });
        sample_at_each_scrape(&inner);
        Self(inner)
    }

    /// Cuts short any back-off of this key.
    pub fn add(&self, key: &Id, urgency: Urgency) {
        self.0.schedule.borrow_mut().add(key, urgency);
        self.0.changed.notify_one();
    }

    /// Leaves any back-off of this key alone.
    pub fn add_unless_waiting(&self, key: &Id, urgency: Urgency) {
        if !self.0.schedule.borrow().is_sleeping(key) {
            self.add(key, urgency);
        }
    }

    /// Whether the key is queued, being worked on, or waiting for a retry.
    pub fn contains(&self, key: &Id) -> bool {
        self.0.schedule.borrow().contains(key)
    }

    /// Runs again the work that depends on `topic`.
    pub fn wake(&self, topic: impl Into<Topic>) {
        self.0.schedule.borrow_mut().wake(topic.into());
        self.0.changed.notify_one();
    }

    /// Works on up to `workers` keys at once, while the driver is there. Returns when the term is stopping and the
    /// passes in progress have ended.
    pub async fn run(
        &self,
        term: &Term<impl Backend>,
        workers: usize,
        reconcile: impl AsyncFn(&Pass) -> Result<(), Setback>,
    ) {
        let reconcile = &reconcile;
        self.dispatch(term, workers, &|pass| async move { reconcile(&pass).await }.boxed_local()).await;
    }

    async fn dispatch(&self, conditions: &dyn Conditions, workers: usize, reconcile: &Reconcile<'_>) {
        let mut running = FuturesUnordered::new();
        while !conditions.is_stopping() {
            let now = Instant::now();
            let next_retry = self.0.schedule.borrow_mut().tick(now);
            while running.len() < workers && conditions.may_work() {
                let Some(key) = self.0.schedule.borrow_mut().start_next() else { break };
                let pass = reconcile(Pass { queue: self.clone(), key: key.clone() });
                #[cfg(feature = "traces")]
                let pass = trace::in_span(&self.0.name, key.clone(), pass);
                running.push(pass.map(|result| (key, result)));
            }
            tokio::select! {
                Some((key, result)) = running.next() => self.settle(conditions, &key, result),
                () = self.0.changed.notified() => {}
                () = conditions.changed() => {}
                () = sleep_until(next_retry.unwrap_or(now)), if next_retry.is_some() => {}
            }
        }
        while let Some((key, result)) = running.next().await {
            self.settle(conditions, &key, result);
        }
    }

    fn settle(&self, conditions: &dyn Conditions, key: &Id, result: Result<(), Setback>) {
        let delay = result.err().map(|setback| {
            let is_stale = setback.is_stale();
            let Some(error) = setback.error else {
                self.0.schedule.borrow_mut().excuse(key);
                return setback.not_before;
            };
            let failures = self.0.schedule.borrow_mut().fail(key);
            if is_stale {
                return AFTER_CONFLICT.delay(failures);
            }
            let delay = conditions.backoff().delay(failures).max(setback.not_before);
            log::warn!(queue = &*self.0.name, object:% = key, retry_in:? = delay, err:% = error; "Work failed");
            if let Some((subject, reason)) = setback.event {
                conditions.warn(subject, reason, format!("{error:#}"));
            }
            delay
        });
        self.0.schedule.borrow_mut().finish(key, delay.map(|delay| Instant::now() + delay));
    }
}
