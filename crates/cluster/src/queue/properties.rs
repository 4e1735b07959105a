//! The schedule against a model that keeps plain lists.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

#[derive(Default)]
struct Model {
    /// In order of arrival.
    ready: Vec<(Id, Urgency)>,
    /// Whether each was triggered again.
    running: BTreeMap<Id, bool>,
    sleeping: BTreeMap<Id, Instant>,
    topics: BTreeSet<(Id, Topic)>,
    failures: BTreeMap<Id, u32>,
}

impl Model {
    fn add(&mut self, key: &Id, urgency: Urgency) {
        if let Some(again) = self.running.get_mut(key) {
            *again = true;
        } else if !self.ready.iter().any(|(other, rank)| other == key && *rank <= urgency) {
            self.sleeping.remove(key);
            self.ready.retain(|(other, _)| other != key);
            self.ready.push((key.clone(), urgency));
        }
    }

    fn wake(&mut self, topic: Topic) {
        for (key, _) in self.topics.clone().iter().filter(|(_, other)| *other == topic) {
            self.add(key, Urgency::Fresh);
        }
    }

    fn tick(&mut self, now: Instant) -> Option<Instant> {
        let by_time: BTreeSet<_> = self.sleeping.iter().map(|(key, until)| (*until, key.clone())).collect();
        by_time.iter().filter(|(until, _)| *until <= now).for_each(|(_, key)| self.add(key, Urgency::Fresh));
        self.sleeping.values().min().copied()
    }

    fn start_next(&mut self) -> Option<Id> {
        let next = (0..self.ready.len()).min_by_key(|at| self.ready[*at].1)?;
        let (key, _) = self.ready.remove(next);
        self.topics.retain(|(other, _)| *other != key);
        self.running.insert(key.clone(), false);
        Some(key)
    }

    fn finish(&mut self, key: &Id, retry_at: Option<Instant>) {
        if retry_at.is_none() {
            self.failures.remove(key);
            self.topics.retain(|(other, _)| other != key);
        }
        if self.running.remove(key) == Some(true) {
            self.add(key, Urgency::Fresh);
        } else {
            self.sleeping.extend(retry_at.map(|until| (key.clone(), until)));
        }
    }

    fn contains(&self, key: &Id) -> bool {
        self.running.contains_key(key)
            || self.sleeping.contains_key(key)
            || self.ready.iter().any(|item| item.0 == *key)
    }
}

#[test]
fn no_trigger_is_lost_and_no_key_runs_twice_or_out_of_turn() {
    let keys = ["a", "b", "c", "d"].map(|name| Id::new("", name, "uid"));
    for mut random in fuzz::cases(200) {
        let (mut schedule, mut model, mut now) = (Schedule::new("test"), Model::default(), Instant::now());
        for _ in 0..150 {
            let (key, topic) = (fuzz::pick(&mut random, &keys), Topic::new(random.bool()));
            match (random.u8(..8), model.running.contains_key(key)) {
                (0, _) => {
                    let urgency = *fuzz::pick(&mut random, &[Urgency::Fresh, Urgency::Backlog]);
                    schedule.add(key, urgency);
                    model.add(key, urgency);
                }
                (1, _) => {
                    schedule.wake(topic);
                    model.wake(topic);
                }
                (2, _) => {
                    now += Duration::from_secs(1);
                    assert_eq!(schedule.tick(now), model.tick(now));
                }
                (3, _) => assert_eq!(schedule.start_next(), model.start_next()),
                (4 | 5, true) => {
                    schedule.subscribe(key, topic);
                    model.topics.insert((key.clone(), topic));
                }
                (_, true) => {
                    let retry_at = random.bool().then(|| now + Duration::from_secs(random.u64(..4)));
                    if retry_at.is_some() {
                        let failures = model.failures.entry(key.clone()).or_default();
                        assert_eq!(schedule.fail(key), std::mem::replace(failures, *failures + 1));
                    }
                    schedule.finish(key, retry_at);
                    model.finish(key, retry_at);
                }
                (_, false) => {}
            }
            assert_eq!(schedule.contains(key), model.contains(key));
            assert_eq!(schedule.is_sleeping(key), model.sleeping.contains_key(key));
        }
    }
}
