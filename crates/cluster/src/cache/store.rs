//! What a cache holds, and how watch events and our own writes are reconciled in it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use crate::{Id, Urgency, fingerprint};

/// An object that appeared, changed or went. Changes to what the cache does not keep are not reported.
pub struct Change<T> {
    pub id: Id,
    pub old: Option<Rc<T>>,
    pub new: Option<Rc<T>>,
    /// `Backlog` for what the first list found.
    pub urgency: Urgency,
}

impl<T> Change<T> {
    /// Whether the object appeared or went, or `aspect` of it changed.
    pub fn touches<'a, A: PartialEq>(&'a self, aspect: impl Fn(&'a T) -> A) -> bool {
        self.old.as_deref().map(&aspect) != self.new.as_deref().map(&aspect)
    }
}

/// One version of an object: what is kept of it, or nothing if it is gone or of no interest.
pub(super) struct Sighting<T> {
    pub id: Id,
    pub version: u64,
    pub kept: Option<T>,
}

struct Entry<T> {
    value: Rc<T>,
    version: u64,
    /// The last list that it was known to be part of.
    list: u32,
}

pub(super) type IndexKeys<T> = fn(&T) -> Vec<&str>;

pub(super) struct Store<T> {
    entries: BTreeMap<Id, Entry<T>>,
    index: BTreeSet<(u64, Id)>,
    index_keys: IndexKeys<T>,
    /// The versions of our own writes that the watch has yet to reach, by name.
    ahead: HashMap<Id, u64>,
    /// The newest version that the watch has delivered.
    watched: u64,
    list: u32,
    urgency: Urgency,
}

impl<T: PartialEq> Store<T> {
    pub fn new(index_keys: IndexKeys<T>) -> Self {
        let (entries, index, ahead) = Default::default();
        Self { entries, index, index_keys, ahead, watched: 0, list: 0, urgency: Urgency::Backlog }
    }

    pub fn get(&self, id: &Id) -> Option<Rc<T>> {
        self.entries.get(id).map(|entry| entry.value.clone())
    }

    pub fn versioned(&self, id: &Id) -> Option<(Rc<T>, u64)> {
        self.entries.get(id).map(|entry| (entry.value.clone(), entry.version))
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<(Id, Rc<T>)> {
        let (id, entry) = self.entries.range(Id::new(namespace, name, "")..).next()?;
        (id.namespace() == namespace && id.name() == name).then(|| (id.clone(), entry.value.clone()))
    }

    pub fn indexed(&self, key: &str) -> Vec<(Id, Rc<T>)> {
        let hash = fingerprint(key);
        let from = self.index.range((hash, Id::first())..).take_while(|(found, _)| *found == hash);
        let found = from.filter_map(|(_, id)| Some((id.clone(), self.get(id)?)));
        found.filter(|(_, value)| (self.index_keys)(value).contains(&key)).collect()
    }

    pub fn all(&self) -> Vec<(Id, Rc<T>)> {
        self.entries.iter().map(|(id, entry)| (id.clone(), entry.value.clone())).collect()
    }

    /// A list is a consistent read, so it holds every write made before it.
    pub fn begin_list(&mut self) {
        self.list += 1;
        self.watched = 0;
        self.ahead.clear();
    }

    /// Drops what the list did not mention. Updating in place avoids holding two generations at once.
    pub fn end_list(&mut self, version: u64) -> Vec<Change<T>> {
        self.urgency = Urgency::Fresh;
        self.watched = self.watched.max(version);
        // A late reply can be older than the list, and about an object that was deleted before it.
        let outdated: HashMap<_, _> = self.ahead.extract_if(|_, written| *written <= version).collect();
        let is_outdated = |id: &Id| !outdated.is_empty() && outdated.contains_key(&id.without_uid());
        let missed = self.entries.iter().filter(|(id, entry)| entry.list != self.list || is_outdated(id));
        let missed: Vec<_> = missed.map(|(id, _)| id.clone()).collect();
        missed.into_iter().flat_map(|id| self.remove(id)).collect()
    }

    pub fn remove(&mut self, id: Id) -> Vec<Change<T>> {
        self.set(id, 0, None).into_iter().collect()
    }

    pub fn watched(&mut self, sighting: Sighting<T>) -> Vec<Change<T>> {
        self.watched = self.watched.max(sighting.version);
        if !self.ahead.is_empty() {
            let name = sighting.id.without_uid();
            if self.ahead.get(&name).is_some_and(|written| sighting.version < *written) {
                return Vec::new();
            }
            self.ahead.remove(&name);
        }
        self.apply(sighting)
    }

    /// Takes in the server's reply to one of our requests, unless something newer is known.
    pub fn written(&mut self, sighting: Sighting<T>, is_gone: bool) -> Vec<Change<T>> {
        let name = sighting.id.without_uid();
        // The write that removes an object answers with its last version, which the watch may still deliver.
        let version = sighting.version + u64::from(is_gone && sighting.version > 0);
        if version > self.ahead.get(&name).copied().unwrap_or(0).max(self.watched) {
            self.ahead.insert(name, version);
            self.apply(sighting)
        } else if is_gone {
            self.remove(sighting.id)
        } else {
            Vec::new()
        }
    }

    fn apply(&mut self, Sighting { id, version, kept }: Sighting<T>) -> Vec<Change<T>> {
        let known = self.named(id.namespace(), id.name()).map(|(known, _)| known);
        let replaced = known.clone().filter(|known| *known != id).and_then(|known| self.set(known, 0, None));
        // Reusing the known identity keeps one copy of its text.
        let id = known.filter(|known| *known == id).unwrap_or(id);
        replaced.into_iter().chain(self.set(id, version, kept)).collect()
    }

    fn set(&mut self, id: Id, version: u64, kept: Option<T>) -> Option<Change<T>> {
        let old = self.get(&id);
        let unchanged = old.as_deref() == kept.as_ref();
        let new = if unchanged { old.clone() } else { kept.map(Rc::new) };
        for key in old.as_deref().map(self.index_keys).unwrap_or_default() {
            self.index.remove(&(fingerprint(key), id.clone()));
        }
        for key in new.as_deref().map(self.index_keys).unwrap_or_default() {
            self.index.insert((fingerprint(key), id.clone()));
        }
        match new.clone() {
            Some(value) => self.entries.insert(id.clone(), Entry { value, version, list: self.list }),
            None => self.entries.remove(&id),
        };
        (!unchanged).then_some(Change { id, old, new, urgency: self.urgency })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store() -> Store<&'static str> {
        Store::new(|value| vec![value])
    }

    fn seen(name: &str, uid: &str, version: u64, kept: Option<&'static str>) -> Sighting<&'static str> {
        Sighting { id: Id::new("ns", name, uid), version, kept }
    }

    fn value(store: &Store<&'static str>, name: &str) -> Option<&'static str> {
        store.named("ns", name).map(|(_, value)| *value)
    }

    #[test]
    fn a_lagging_watch_does_not_undo_our_write() {
        let mut store = store();
        store.written(seen("a", "1", 9, Some("ours")), false);
        store.watched(seen("a", "1", 8, Some("older")));
        assert_eq!(value(&store, "a"), Some("ours"));
        assert!(store.watched(seen("a", "1", 9, Some("ours"))).is_empty(), "the echo is no change");
        store.watched(seen("a", "1", 10, Some("newer")));
        assert_eq!(value(&store, "a"), Some("newer"));
        assert!(store.ahead.is_empty());
    }

    #[test]
    fn a_late_reply_does_not_bring_back_a_deleted_object() {
        let mut store = store();
        store.watched(seen("a", "1", 10, None));
        store.written(seen("a", "1", 9, Some("ours")), false);
        assert_eq!(value(&store, "a"), None);
    }

    #[test]
    fn an_object_that_we_finished_stays_gone() {
        for watched_before in [4, 5] {
            let mut store = store();
            store.watched(seen("a", "1", watched_before, Some("held")));
            store.written(seen("a", "1", 5, None), true);
            if watched_before < 5 {
                store.watched(seen("a", "1", 5, Some("held")));
            }
            assert_eq!(value(&store, "a"), None);
            store.watched(seen("a", "1", 6, None));
            assert!(store.ahead.is_empty());
        }
    }

    #[test]
    fn a_relist_reports_what_went_or_was_replaced_meanwhile() {
        let mut store = store();
        for name in ["a", "a-b", "b"] {
            assert_eq!(store.watched(seen(name, "1", 1, Some("x")))[0].urgency, Urgency::Backlog);
        }
        store.end_list(1);
        store.begin_list();
        let replaced = store.watched(seen("a", "2", 2, Some("y")));
        let replaced: Vec<_> = replaced.iter().map(|change| (change.id.uid(), change.new.is_some())).collect();
        assert_eq!(replaced, [("1", false), ("2", true)]);
        assert!(store.watched(seen("b", "1", 1, Some("x"))).is_empty());
        store.written(seen("c", "1", 7, Some("x")), false);
        let swept = store.end_list(2);
        assert_eq!(swept.iter().map(|change| change.id.name()).collect::<Vec<_>>(), ["a-b"]);
        assert_eq!(store.indexed("x").iter().map(|(id, _)| id.name()).collect::<Vec<_>>(), ["b", "c"]);
    }
}
