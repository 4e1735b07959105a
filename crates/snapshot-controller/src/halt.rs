//! Why a pass over a snapshot stopped, and how the user hears of it.

use std::time::Duration;

use anyhow::Error;
use cluster::{ApiError, Part, Setback, Stale};
use snapshots::api::Problem;
use snapshots::{Both, Flavour, Snapshot};

use crate::side::Turn;

pub(crate) const BIND_FAILED: Both = Both("SnapshotBindFailed", "GroupSnapshotBindFailed");
pub(crate) const CLASS_MISSING: Both = Both("GetSnapshotClassFailed", "GetGroupSnapshotClassFailed");
pub(crate) const CONTENT_DELETE_FAILED: Both =
    Both("SnapshotContentObjectDeleteError", "GroupSnapshotContentObjectDeleteError");
pub(crate) const CONTENT_MISBOUND: Both = Both("SnapshotContentMisbound", "GroupSnapshotContentMisbound");
pub(crate) const CONTENT_MISMATCH: Both = Both("SnapshotContentMismatch", "GroupSnapshotContentMismatch");
pub(crate) const CONTENT_MISSING: Both = Both("SnapshotContentMissing", "GroupSnapshotContentMissing");
pub(crate) const CREATION_FAILED: Both = Both("SnapshotContentCreationFailed", "GroupSnapshotContentCreationFailed");
pub(crate) const DELETE_PENDING: Both = Both("SnapshotDeletePending", "SnapshotDeletePending");
pub(crate) const FINALIZER_FAILED: Both = Both("SnapshotFinalizerError", "GroupSnapshotFinalizerError");
pub(crate) const INVALID: Both = Both("SnapshotValidationError", "GroupSnapshotValidationError");
pub(crate) const MEMBER_DELETE_FAILED: Both = Both("SnapshotDeleteError", "SnapshotDeleteError");
pub(crate) const MISBOUND: Both = Both("SnapshotMisbound", "GroupSnapshotMisbound");
pub(crate) const NO_DEFAULT_CLASS: Both = Both("SetDefaultSnapshotClassFailed", "SetDefaultGroupSnapshotClassFailed");
pub(crate) const STATUS_FAILED: Both = Both("SnapshotStatusUpdateFailed", "GroupSnapshotStatusUpdateFailed");

#[derive(Debug)]
pub(crate) enum Halt {
    Wait(Duration),
    /// The snapshot cannot be used, which its status and an Event say.
    Fault(Both, Error),
    /// Only an Event says so.
    Delay(Both, Error),
}

pub(crate) trait OrHalt<T> {
    fn or_fault(self, reason: Both) -> Result<T, Halt>;
    fn or_delay(self, reason: Both) -> Result<T, Halt>;
}

impl<T, E: Into<Error>> OrHalt<T> for Result<T, E> {
    fn or_fault(self, reason: Both) -> Result<T, Halt> {
        self.map_err(|error| Halt::Fault(reason, error.into()))
    }

    fn or_delay(self, reason: Both) -> Result<T, Halt> {
        self.map_err(|error| Halt::Delay(reason, error.into()))
    }
}

impl<F: Flavour> Turn<'_, F> {
    pub async fn report(&self, halt: Halt) -> Setback {
        let (reason, error) = match halt {
            Halt::Wait(delay) => return Setback::wait(delay),
            Halt::Fault(_, error) | Halt::Delay(_, error) if is_conflict(&error) => return Stale.into(),
            Halt::Fault(_, error) if !is_passing(&error) && !self.show(&error).await => return error.into(),
            Halt::Fault(reason, error) | Halt::Delay(reason, error) => (reason, error),
        };
        Setback::from(error).warn(self.subject(), F::pick(reason))
    }

    /// Returns false if the status says so already.
    async fn show(&self, error: &Error) -> bool {
        let problem = Problem::now(&format!("{error:#}"));
        let show =
            |now: &Snapshot| (now.ready || problem.differs_from(now.problem.as_deref())).then(|| problem.as_patch());
        self.side.snapshots.patch_with(&self.id, Part::Status, &show).await.unwrap_or(true)
    }
}

fn is_conflict(error: &Error) -> bool {
    error.is::<Stale>() || error.downcast_ref().is_some_and(ApiError::is_conflict)
}

/// Backup tools give up on a snapshot that shows an error, so a hiccup of the API server stays out of the status.
fn is_passing(error: &Error) -> bool {
    error.downcast_ref().is_some_and(ApiError::is_passing)
}
