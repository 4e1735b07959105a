//! A watched collection, reduced to what one controller needs of it.

mod feed;
#[cfg(test)]
mod properties;
mod store;
mod write;

use std::cell::RefCell;
use std::rc::Rc;

pub(crate) use feed::Feeds;
use feed::{Feed, Follower};
pub use store::Change;
use store::{IndexKeys, Sighting, Store};
use tokio::sync::watch::Sender;
use tokio_util::sync::CancellationToken;
pub use write::Stale;

use crate::client::{Collection, Seen};
use crate::view::{AnyObject, View};
use crate::{Api, Id, Selection};

/// Which objects to follow. The default is all of them.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    selection: Selection,
    optional: bool,
    after: Option<CancellationToken>,
}

impl Watch {
    pub fn of(selection: Selection) -> Self {
        Self { selection, ..Self::default() }
    }

    /// For a watch that only saves time, and is often not permitted: its failures are not worth a warning.
    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }

    /// Leaves the server to a more urgent cache until that has its first list.
    pub fn after<V, T>(urgent: &Cache<V, T>) -> Self {
        Self { after: Some(urgent.shared.synced.clone()), ..Self::default() }
    }
}

/// Keeps a `T` for some of the objects `V`. Caches of one collection share a watch, which ends with the last.
pub struct Cache<V, T> {
    shared: Rc<Shared<V, T>>,
    api: Api,
    feed: Rc<Feed>,
}

struct Shared<V, T> {
    store: RefCell<Store<T>>,
    keep: Box<dyn Fn(V) -> Option<T>>,
    on_change: Box<dyn Fn(Change<T>)>,
    synced: CancellationToken,
    is_behind: Sender<bool>,
    optional: bool,
}

impl<V: View, T: PartialEq + 'static> Cache<V, T> {
    /// `keep` reduces each object as it arrives, or drops it.
    pub fn open(
        api: &Api,
        watch: Watch,
        keep: impl Fn(V) -> Option<T> + 'static,
        on_change: impl Fn(Change<T>) + 'static,
    ) -> Self {
        Self::open_indexed(api, watch, keep, |_| Vec::new(), on_change)
    }

    /// Entries can also be found by each of their `index_keys`.
    pub fn open_indexed(
        api: &Api,
        watch: Watch,
        keep: impl Fn(V) -> Option<T> + 'static,
        index_keys: IndexKeys<T>,
        on_change: impl Fn(Change<T>) + 'static,
    ) -> Self {
        let shared = Rc::new(Shared {
            store: RefCell::new(Store::new(index_keys)),
            keep: Box::new(keep),
            on_change: Box::new(on_change),
            synced: CancellationToken::new(),
            is_behind: Sender::new(false),
            optional: watch.optional,
        });
        let follower: Rc<dyn Follower> = shared.clone();
        let feed = api.feeds.join(api, Collection::of::<V>(watch.selection), Rc::downgrade(&follower), watch.after);
        Self { shared, api: api.clone(), feed }
    }

    /// The same cache, writing through another handle, such as one that has given way.
    pub fn via(&self, api: Api) -> Self {
        Self { shared: self.shared.clone(), api, feed: self.feed.clone() }
    }

    /// Waits for the end of the first list.
    pub async fn synced(&self) {
        self.shared.synced.cancelled().await;
    }

    /// Waits while the watch is broken, for a step that counts on an object being absent.
    pub async fn caught_up(&self) {
        let _ = self.shared.is_behind.subscribe().wait_for(|is_behind| !is_behind).await;
    }

    pub fn is_synced(&self) -> bool {
        self.shared.synced.is_cancelled()
    }

    pub fn get(&self, id: &Id) -> Option<Rc<T>> {
        self.shared.store.borrow().get(id)
    }

    pub fn named(&self, namespace: &str, name: &str) -> Option<(Id, Rc<T>)> {
        self.shared.store.borrow().named(namespace, name)
    }

    pub fn indexed(&self, key: &str) -> Vec<(Id, Rc<T>)> {
        self.shared.store.borrow().indexed(key)
    }

    pub fn all(&self) -> Vec<(Id, Rc<T>)> {
        self.shared.store.borrow().all()
    }

    /// Takes in the reply to a write or a live read, so that a lagging watch cannot cause the work to be repeated.
    pub fn record(&self, object: impl Into<Option<V>>) {
        let Some(object) = object.into() else { return };
        let is_gone = object.meta().is_deleting() && object.meta().finalizers.is_empty();
        let sighting = self.shared.sight(object, is_gone);
        self.shared.change(|store| store.written(sighting, is_gone));
    }
}

impl<V: View, T: PartialEq> Follower for Shared<V, T> {
    fn list_begins(&self) {
        self.store.borrow_mut().begin_list();
    }

    fn list_ended(&self, listed: &str) {
        self.change(|store| store.end_list(version(listed)));
        self.synced.cancel();
    }

    fn take(&self, seen: &Seen) -> Option<String> {
        let (Seen::Present(json) | Seen::Deleted(json)) = seen;
        let object = serde_json::from_str::<V>(json);
        let version = object.as_ref().ok().map(|object| object.meta().resource_version.clone());
        let sighting = match object {
            Ok(object) => self.sight(object, matches!(seen, Seen::Deleted(_))),
            Err(error) => unreadable(V::KIND.name, json, &error),
        };
        self.change(|store| store.watched(sighting));
        version
    }

    fn set_behind(&self, is_behind: bool) {
        self.is_behind.send_replace(is_behind);
    }

    fn is_optional(&self) -> bool {
        self.optional
    }
}

impl<V: View, T: PartialEq> Shared<V, T> {
    fn sight(&self, object: V, is_gone: bool) -> Sighting<T> {
        let (id, version) = (object.meta().id(), version(&object.meta().resource_version));
        Sighting { id, version, kept: if is_gone { None } else { (self.keep)(object) } }
    }

    fn change(&self, edit: impl FnOnce(&mut Store<T>) -> Vec<Change<T>>) {
        let changes = edit(&mut self.store.borrow_mut());
        changes.into_iter().for_each(&self.on_change);
    }
}

/// Versions of one resource are decimal numbers that grow. Should one not be, only the watch is believed.
fn version(text: &str) -> u64 {
    text.parse().unwrap_or(0)
}

/// The error's own text is left out, as it can quote the object.
fn unreadable<T>(kind: &str, json: &str, error: &serde_json::Error) -> Sighting<T> {
    let meta = serde_json::from_str::<AnyObject>(json).unwrap_or_default().metadata;
    log::warn!(object:% = meta.id(), column = error.column(); "Ignoring a {kind} with a field of an unexpected type");
    Sighting { id: meta.id(), version: version(&meta.resource_version), kept: None }
}
