//! Keeps two queues from working on one object at once.

use std::cell::RefCell;
use std::collections::BTreeSet;

use tokio::sync::Notify;

use crate::Id;

#[derive(Default)]
pub struct Locks {
    held: RefCell<BTreeSet<Id>>,
    released: Notify,
}

#[must_use]
pub struct Lock<'a>(&'a Locks, Id);

impl Locks {
    pub async fn lock(&self, id: &Id) -> Lock<'_> {
        while !self.held.borrow_mut().insert(id.clone()) {
            self.released.notified().await;
        }
        Lock(self, id.clone())
    }
}

impl Drop for Lock<'_> {
    fn drop(&mut self) {
        self.0.held.borrow_mut().remove(&self.1);
        self.0.released.notify_waiters();
    }
}
