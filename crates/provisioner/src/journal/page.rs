//! One Lease of the journal, written conditionally and in groups.

use std::cell::{Cell, Ref, RefCell};
use std::time::Duration;

use cluster::{ApiError, Id, Term, kind};
use serde_json::{Value, json};
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout_at};

use super::notes::{Edit, Notes};

pub(super) const LABEL: &str = "journal.outrigger/provisioner";
pub(super) const OWNER: &str = "journal.outrigger/owner";
/// The least time between two writes that carry less than a whole group.
const SPACING: Duration = Duration::from_millis(50);
/// Etcd keeps every version of a page until it compacts, so a larger page is written less often.
const TIME_PER_BYTE: Duration = Duration::from_micros(2);
const CONFLICT_RETRIES: usize = 10;

pub(super) struct Page {
    pub name: String,
    /// Tells an operator whose journal this is.
    owner: String,
    /// Whether deleting the Lease leaves the entries in force, to be stored again.
    outlives_its_lease: bool,
    notes: RefCell<Notes>,
    /// The Lease without its annotations; null if it does not exist.
    lease: RefCell<Value>,
    /// What is stored is unknown, because a write is under way or failed without a plain refusal.
    stale: Cell<bool>,
    /// Holds the last write's failure, so that all who waited behind it fail together.
    turn: Mutex<Option<ApiError>>,
    failures: Cell<u64>,
    next_write: Cell<Instant>,
    wrote_whole_group: Cell<bool>,
    edited: Notify,
}

impl Page {
    pub fn new(name: String, owner: String, outlives_its_lease: bool) -> Self {
        let (notes, lease, stale, turn, failures, wrote_whole_group, edited) = Default::default();
        Self {
            name,
            owner,
            outlives_its_lease,
            notes,
            lease,
            stale,
            turn,
            failures,
            next_write: Cell::new(Instant::now()),
            wrote_whole_group,
            edited,
        }
    }

    pub fn notes(&self) -> Ref<'_, Notes> {
        self.notes.borrow()
    }

    pub fn edit(&self, key: &str, edit: Edit) {
        self.notes.borrow_mut().edit(key, edit);
        self.edited.notify_one();
    }

    pub fn forget_moot_edits(&self) {
        self.notes.borrow_mut().forget_moot_edits();
    }

    /// Whether some stored annotation has, or for all we know may have, this text in it.
    pub fn may_hold(&self, text: &str) -> bool {
        self.stale.get() || self.notes().stored.values().any(|stored| stored.contains(text))
    }

    pub fn exists(&self) -> bool {
        !self.lease.borrow().is_null()
    }

    pub fn id(&self, term: &Term) -> Id {
        Id::new(&term.namespace, &self.name, self.lease.borrow()["metadata"]["uid"].as_str().unwrap_or_default())
    }

    pub fn pace(&self) -> Duration {
        SPACING + TIME_PER_BYTE * u32::try_from(self.notes().size()).unwrap_or(u32::MAX)
    }

    pub async fn refresh(&self, term: &Term) -> Result<(), ApiError> {
        let _turn = self.turn.lock().await;
        self.read(term).await
    }

    /// Returns once the edits made so far are stored. Whoever has the turn writes everyone's edits, after giving a
    /// `group` of new entries a moment to gather.
    pub async fn commit(&self, term: &Term, group: usize) -> Result<(), ApiError> {
        let wanted = self.notes().revision;
        let failures_before = self.failures.get();
        let mut failure = self.turn.lock().await;
        if self.notes().is_saved(wanted) {
            return Ok(());
        }
        if let Some(error) = failure.clone().filter(|_| self.failures.get() > failures_before) {
            return Err(error);
        }
        while self.notes().unsaved_entries() < group
            && timeout_at(self.next_write.get(), self.edited.notified()).await.is_ok()
        {}
        let is_whole_group = group > 0 && self.notes().unsaved_entries() >= group;
        let result = self.write_merging(term).await;
        // A burst has the odd small write too, and its last claims should not have to wait.
        let is_trickle = !self.wrote_whole_group.replace(is_whole_group) && !is_whole_group;
        self.next_write.set(Instant::now() + if is_trickle { self.pace() } else { Duration::ZERO });
        *failure = result.clone().err();
        self.failures.set(self.failures.get() + u64::from(result.is_err()));
        result
    }

    async fn write_merging(&self, term: &Term) -> Result<(), ApiError> {
        let mut conflicts = 0;
        loop {
            if self.stale.get() {
                self.read(term).await?;
            }
            let existed = self.exists();
            match self.write(term).await {
                Err(error)
                    if (error.is_conflict() || (existed && error.is_not_found())) && conflicts < CONFLICT_RETRIES =>
                {
                    conflicts += 1;
                }
                result => return result,
            }
        }
    }

    async fn write(&self, term: &Term) -> Result<(), ApiError> {
        let (annotations, revision) = (self.notes().merged(), self.notes().revision);
        if annotations != self.notes().stored {
            let mut lease = self.lease.borrow().clone();
            lease["metadata"]["name"] = self.name.as_str().into();
            lease["metadata"]["labels"][LABEL] = "".into();
            lease["metadata"]["annotations"] = json!(annotations);
            lease["metadata"]["annotations"][OWNER] = self.owner.as_str().into();
            // This clears the record of who set which annotation, which would otherwise be rewritten each time.
            lease["metadata"]["managedFields"] = json!([{}]);
            let target = kind::LEASE.at(&term.namespace, &self.name);
            self.stale.set(true);
            let written = if self.exists() {
                term.api.replace(target, &lease).await
            } else {
                term.api.create(target, &lease).await
            };
            self.stale.set(
                !written.as_ref().is_err_and(|error| error.is_forbidden() || (error.is_not_found() && !self.exists())),
            );
            self.absorb(written?);
        }
        self.notes.borrow_mut().mark_saved(revision);
        Ok(())
    }

    async fn read(&self, term: &Term) -> Result<(), ApiError> {
        let lease: Value = term.api.get(kind::LEASE.at(&term.namespace, &self.name)).await?.unwrap_or_default();
        if self.outlives_its_lease && lease["metadata"]["uid"] != self.lease.borrow()["metadata"]["uid"] {
            self.notes.borrow_mut().store_again();
        }
        self.absorb(lease);
        Ok(())
    }

    fn absorb(&self, mut lease: Value) {
        let annotations = lease.pointer_mut("/metadata/annotations").map(Value::take).unwrap_or_default();
        self.notes.borrow_mut().stored = serde_json::from_value(annotations).unwrap_or_default();
        self.lease.replace(lease);
        self.stale.set(false);
    }
}
