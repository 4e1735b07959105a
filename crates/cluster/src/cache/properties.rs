//! The store against a model server, whose watch events, list items and replies all arrive late.

use std::collections::{BTreeMap, VecDeque};

use fuzz::Rng;

use super::store::{Change, Sighting, Store};
use crate::Id;

type Kept = Option<&'static str>;

#[derive(Clone)]
struct Object {
    id: Id,
    version: u64,
    kept: Kept,
}

impl Object {
    fn sighting(&self) -> Sighting<&'static str> {
        Sighting { id: self.id.clone(), version: self.version, kept: self.kept }
    }
}

struct Rig {
    store: Store<&'static str>,
    /// The server's objects, by name.
    objects: BTreeMap<&'static str, Object>,
    version: u64,
    events: VecDeque<Object>,
    /// The items still to come of a list, and its version.
    list: Option<(Vec<Object>, u64)>,
    /// To our own writes, and whether each removed its object.
    replies: Vec<(Object, bool)>,
    /// For each name, the version of the newest reply.
    acknowledged: BTreeMap<Id, u64>,
    /// What a listener makes of the reported changes.
    reported: BTreeMap<Id, &'static str>,
}

impl Rig {
    fn new() -> Self {
        let (objects, events, replies, acknowledged, reported) = Default::default();
        let store = Store::<&str>::new(|value| vec![value]);
        Self { store, objects, version: 0, events, list: None, replies, acknowledged, reported }
    }

    fn write(&mut self, random: &mut Rng) {
        self.version += 1;
        let (name, version) = (*fuzz::pick(random, &["a", "a-b", "b"]), self.version);
        let reply = match self.objects.remove(name) {
            Some(last) if random.u8(..3) == 0 => {
                self.events.push_back(Object { version, kept: None, ..last.clone() });
                (Object { kept: None, ..last }, true)
            }
            last => {
                let id = last.map_or_else(|| Id::new("ns", name, &version.to_string()), |last| last.id);
                let object = Object { id, version, kept: *fuzz::pick(random, &[None, Some("x"), Some("y")]) };
                self.objects.insert(name, object.clone());
                self.events.push_back(object.clone());
                (object, false)
            }
        };
        self.replies.extend(random.bool().then_some(reply));
    }

    fn relist(&mut self) {
        self.store.begin_list();
        self.events.clear();
        self.list = Some((self.objects.values().cloned().collect(), self.version));
    }

    /// Delivers the next item of the list or event of the watch. False if there is none.
    fn follow(&mut self) -> bool {
        let changes = match self.list.as_mut().map(|(items, version)| (items.pop(), *version)) {
            Some((Some(item), _)) => self.store.watched(item.sighting()),
            Some((None, version)) => {
                self.list = None;
                self.store.end_list(version)
            }
            None => match self.events.pop_front() {
                Some(event) => self.store.watched(event.sighting()),
                None => return false,
            },
        };
        self.report(changes);
        true
    }

    fn reply(&mut self, random: &mut Rng) {
        let (object, is_gone) = self.replies.swap_remove(random.usize(..self.replies.len()));
        let newest = self.acknowledged.entry(object.id.without_uid()).or_default();
        // The reply does not say when the object went, so a list under way may show it until the watch catches up.
        *newest = (object.version + u64::from(is_gone && self.list.is_none())).max(*newest);
        let changes = self.store.written(object.sighting(), is_gone);
        self.report(changes);
    }

    fn report(&mut self, changes: Vec<Change<&'static str>>) {
        for Change { id, old, new, .. } in changes {
            assert_ne!(old, new);
            assert_eq!(self.reported.remove(&id), old.as_deref().copied());
            self.reported.extend(new.map(|new| (id, *new)));
        }
    }

    fn check(&self) {
        let held: BTreeMap<_, _> = self.store.all().into_iter().map(|(id, value)| (id, *value)).collect();
        assert_eq!(held, self.reported);
        let indexed = ["x", "y"].into_iter().flat_map(|key| self.store.indexed(key));
        assert_eq!(held, indexed.map(|(id, value)| (id, *value)).collect());
        if self.list.is_some() {
            return;
        }
        for id in held.keys() {
            let written = self.acknowledged.get(&id.without_uid()).copied().unwrap_or(0);
            assert!(self.store.versioned(id).unwrap().1 >= written, "{id} is older than our own write");
        }
        if self.events.is_empty() {
            let live = self.objects.values().filter_map(|object| Some((object.id.clone(), object.kept?)));
            assert_eq!(held, live.collect(), "the watch has caught up");
        }
    }
}

#[test]
fn it_never_undoes_our_writes_and_ends_as_the_server_is() {
    for mut random in fuzz::cases(500) {
        let mut rig = Rig::new();
        rig.relist();
        for _ in 0..60 {
            match random.u8(..12) {
                0 => rig.relist(),
                1..=4 => rig.write(&mut random),
                5 if !rig.replies.is_empty() => rig.reply(&mut random),
                _ => drop(rig.follow()),
            }
            rig.check();
        }
        while rig.follow() {
            rig.check();
        }
    }
}
