//! The time until which driver calls may start.

use std::cell::Cell;
use std::rc::Rc;

use tokio::time::Instant;

/// Checked at the moment a call starts, so that it also holds for a process that was frozen past its Lease.
#[derive(Clone, Debug)]
pub struct Fence(Rc<Cell<Option<Instant>>>);

impl Fence {
    /// For a process that shares its work with nobody.
    pub fn always_open() -> Self {
        Self(Rc::new(Cell::new(None)))
    }

    pub fn open_until(deadline: Instant) -> Self {
        Self(Rc::new(Cell::new(Some(deadline))))
    }

    pub fn extend(&self, deadline: Instant) {
        self.0.set(Some(deadline));
    }

    pub fn is_open(&self) -> bool {
        self.0.get().is_none_or(|deadline| Instant::now() < deadline)
    }
}
