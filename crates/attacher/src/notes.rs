//! What only this process knows about an attachment. Most have no note.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::rc::Rc;

use cluster::Id;
use tokio::time::Instant;

#[derive(Clone, Copy, Default)]
pub(crate) struct Note {
    /// Until then, a publish whose outcome is unknown may still take effect.
    pub settles_at: Option<Instant>,
    pub drifted: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Notes(Rc<RefCell<BTreeMap<Id, Note>>>);

impl Notes {
    pub fn get(&self, id: &Id) -> Option<Note> {
        self.0.borrow().get(id).copied()
    }

    pub fn has_drifted(&self, id: &Id) -> bool {
        self.get(id).is_some_and(|note| note.drifted)
    }

    pub fn edit(&self, id: &Id) -> RefMut<'_, Note> {
        RefMut::map(self.0.borrow_mut(), |notes| notes.entry(id.clone()).or_default())
    }

    pub fn remove(&self, id: &Id) {
        self.0.borrow_mut().remove(id);
    }
}
