//! An entry that is still being worked on, with what only this process knows about it.

use std::cell::{Cell, RefCell};

use cluster::view::Strings;
use jiff::{SignedDuration, Timestamp};

use super::Entry;
use crate::secrets::SecretRefs;
use crate::topology::Placement;

/// Long enough for someone else to finish a volume, and for a user to fill it and set it aside.
const LAPSE: SignedDuration = SignedDuration::from_mins(10);
const HEARTBEAT: SignedDuration = SignedDuration::from_mins(3);

/// What a create needs that must never be stored.
#[derive(Clone, Default)]
pub(crate) struct Extras {
    pub secrets: Strings,
    pub secret_refs: SecretRefs,
    /// For the request.
    pub mount_flags: Vec<String>,
    /// For the PersistentVolume. They differ from the above if the class was replaced after the first call.
    pub mount_options: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// Some call may have created the volume.
    pub in_doubt: bool,
    /// Refusals since then.
    pub refusals: u32,
    /// What this process has sent.
    pub extras: Option<Extras>,
    /// The driver's answer, kept so that a failure to save it does not repeat the call.
    pub created: Option<csi::v1::Volume>,
}

pub(crate) struct Open {
    pub entry: Entry,
    pub placement: Option<Placement>,
    pub progress: RefCell<Progress>,
    pub(super) key: String,
    pub(super) page: usize,
    /// Written by another process, which may still be running.
    pub(super) inherited: bool,
    touched: Cell<Timestamp>,
    lapsed: Cell<bool>,
}

impl Open {
    pub(super) fn new(key: String, page: usize, entry: Entry, placement: Option<Placement>, inherited: bool) -> Self {
        let progress = RefCell::new(Progress { in_doubt: inherited, ..Progress::default() });
        let (touched, lapsed) = (Cell::new(entry.touched), Cell::new(entry.lapsed));
        Self { entry, placement, progress, key, page, inherited, touched, lapsed }
    }

    /// A time in the future counts too: the clocks cannot be trusted then.
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.lapsed.get() || now.duration_since(self.touched.get()).abs() > LAPSE
    }

    /// The claim still waits and has no volume, so nobody has used one.
    pub fn clear_lapse(&self, now: Timestamp) {
        if self.has_lapsed(now) {
            self.lapsed.set(false);
            self.touched.set(now - HEARTBEAT);
        }
    }

    pub(super) fn is_due_for_touch(&self, now: Timestamp) -> bool {
        now.duration_since(self.touched.get()).abs() >= HEARTBEAT
    }

    /// The entry as it should be stored now. Touching it never hides that it had lapsed.
    pub(super) fn touch(&self, now: Timestamp) -> Entry {
        self.lapsed.set(self.has_lapsed(now));
        self.touched.set(now);
        Entry { touched: now, lapsed: self.lapsed.get(), ..self.entry.clone() }
    }
}
