//! Which key is due next. A key is never worked on twice at once, and a trigger during work causes one more pass.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::metrics::Metrics;
use crate::kind::Target;
use crate::{Id, fingerprint};

/// Work that a user has just asked for goes ahead of what was found at start-up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Fresh,
    Backlog,
}

/// Something that work can wait for, usually an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic(u64);

impl Topic {
    pub fn new(name: impl std::hash::Hash) -> Self {
        Self(fingerprint(name))
    }
}

impl From<Target<'_>> for Topic {
    fn from(target: Target) -> Self {
        Self::new((target.plural, target.namespace, target.name))
    }
}

#[derive(Clone, Copy)]
enum Stage {
    Ready { place: (Urgency, u64), since: Instant },
    Running { again: bool },
    Sleeping { until: Instant },
}

struct Item {
    stage: Stage,
    failures: u32,
    /// Since when its work has been due. Failures do not reset this.
    due_since: Option<Instant>,
    topics: Vec<Topic>,
}

pub(super) struct Schedule {
    items: BTreeMap<Id, Item>,
    ready: BTreeMap<(Urgency, u64), Id>,
    sleeping: BTreeSet<(Instant, Id)>,
    waiting: BTreeSet<(Topic, Id)>,
    running: BTreeMap<Id, Instant>,
    tickets: u64,
    metrics: Metrics,
}

impl Schedule {
    pub fn new(name: &str) -> Self {
        let (items, ready, sleeping, waiting, running) = Default::default();
        Self { items, ready, sleeping, waiting, running, tickets: 0, metrics: Metrics::new(name) }
    }

    pub fn add(&mut self, key: &Id, urgency: Urgency) {
        match self.items.get(key).map(|item| item.stage) {
            Some(Stage::Running { .. }) => return self.set_stage(key, Stage::Running { again: true }),
            Some(Stage::Ready { place, .. }) if place.0 <= urgency => return,
            Some(Stage::Ready { place, .. }) => drop(self.ready.remove(&place)),
            Some(Stage::Sleeping { until }) => drop(self.sleeping.remove(&(until, key.clone()))),
            None => {}
        }
        self.make_ready(key, urgency);
    }

    pub fn contains(&self, key: &Id) -> bool {
        self.items.contains_key(key)
    }

    pub fn is_sleeping(&self, key: &Id) -> bool {
        matches!(self.items.get(key), Some(Item { stage: Stage::Sleeping { .. }, .. }))
    }

    pub fn wake(&mut self, topic: Topic) {
        let waiters = self.waiting.range((topic, Id::first())..).take_while(|(found, _)| *found == topic);
        for key in waiters.map(|(_, key)| key.clone()).collect::<Vec<_>>() {
            self.add(&key, Urgency::Fresh);
        }
    }

    pub fn subscribe(&mut self, key: &Id, topic: Topic) {
        if let Some(item) = self.items.get_mut(key)
            && self.waiting.insert((topic, key.clone()))
        {
            item.topics.push(topic);
        }
    }

    pub fn unsubscribe(&mut self, key: &Id) {
        for topic in self.items.get_mut(key).map(|item| std::mem::take(&mut item.topics)).unwrap_or_default() {
            self.waiting.remove(&(topic, key.clone()));
        }
    }

    /// Makes ready the keys whose wait is over, and returns the end of the next wait.
    pub fn tick(&mut self, now: Instant) -> Option<Instant> {
        while let Some((_, key)) = self.sleeping.first().filter(|(until, _)| *until <= now).cloned() {
            self.add(&key, Urgency::Fresh);
        }
        self.sleeping.first().map(|(until, _)| *until)
    }

    pub fn start_next(&mut self) -> Option<Id> {
        let (_, key) = self.ready.pop_first()?;
        if let Some(Item { stage: Stage::Ready { since, .. }, .. }) = self.items.get(&key) {
            self.metrics.waited.observe(since.elapsed().as_secs_f64());
        }
        self.unsubscribe(&key);
        self.set_stage(&key, Stage::Running { again: false });
        self.running.insert(key.clone(), Instant::now());
        Some(key)
    }

    /// Counts a failure, and returns the number of earlier ones.
    pub fn fail(&mut self, key: &Id) -> u32 {
        self.metrics.retries.inc();
        self.items.get_mut(key).map_or(0, |item| {
            item.failures += 1;
            item.failures - 1
        })
    }

    /// The key waits on purpose, so it is not late.
    pub fn excuse(&mut self, key: &Id) {
        if let Some(item) = self.items.get_mut(key) {
            item.due_since = None;
        }
    }

    /// Ends a pass. Without `retry_at` the work is done, and nothing of the key is remembered.
    pub fn finish(&mut self, key: &Id, retry_at: Option<Instant>) {
        if let Some(began) = self.running.remove(key) {
            self.metrics.worked.observe(began.elapsed().as_secs_f64());
        }
        let again = matches!(self.items.get(key), Some(Item { stage: Stage::Running { again: true }, .. }));
        if retry_at.is_none() {
            self.unsubscribe(key);
            self.items.remove(key);
        }
        if again {
            self.make_ready(key, Urgency::Fresh);
        } else if let Some(until) = retry_at {
            self.sleeping.insert((until, key.clone()));
            self.set_stage(key, Stage::Sleeping { until });
        }
    }

    #[expect(clippy::cast_precision_loss, reason = "a queue is far shorter than 2^52")]
    pub fn update_gauges(&self) {
        let ages = self.running.values().map(|began| began.elapsed().as_secs_f64());
        self.metrics.depth.set(self.ready.len() as f64);
        self.metrics.unfinished.set(ages.clone().fold(0.0, |sum, age| sum + age));
        self.metrics.longest.set(ages.fold(0.0, f64::max));
        let oldest = self.items.values().filter_map(|item| item.due_since).min();
        self.metrics.oldest.set(oldest.map_or(0.0, |since| since.elapsed().as_secs_f64()));
    }

    fn make_ready(&mut self, key: &Id, urgency: Urgency) {
        self.tickets += 1;
        self.metrics.adds.inc();
        let place = (urgency, self.tickets);
        self.ready.insert(place, key.clone());
        self.set_stage(key, Stage::Ready { place, since: Instant::now() });
    }

    fn set_stage(&mut self, key: &Id, stage: Stage) {
        let new = Item { stage, failures: 0, due_since: None, topics: Vec::new() };
        let item = self.items.entry(key.clone()).or_insert(new);
        item.stage = stage;
        if let Stage::Ready { since, .. } = stage {
            item.due_since.get_or_insert(since);
        }
    }
}
