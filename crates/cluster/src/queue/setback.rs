//! Why a pass did not finish its work.

use std::time::Duration;

use crate::{Stale, Subject};

/// The key will be tried again: after its back-off, or as soon as something that it depends on changes.
pub struct Setback {
    pub(super) error: Option<anyhow::Error>,
    pub(super) event: Option<(Subject, &'static str)>,
    pub(super) not_before: Duration,
}

impl Setback {
    /// Nothing failed; the work is just not due yet.
    pub fn wait(delay: Duration) -> Self {
        Self { error: None, event: None, not_before: delay }
    }

    /// Also shows the error to the user, as a Warning on `subject`.
    pub fn warn(self, subject: Subject, reason: &'static str) -> Self {
        Self { event: Some((subject, reason)), ..self }
    }

    /// Lengthens the back-off to `delay`.
    pub fn hold(self, delay: Duration) -> Self {
        Self { not_before: delay, ..self }
    }

    /// Nothing failed, but what the pass had read was out of date.
    pub(super) fn is_stale(&self) -> bool {
        self.error.as_ref().is_some_and(anyhow::Error::is::<Stale>)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Setback {
    fn from(error: E) -> Self {
        Self { error: Some(error.into()), event: None, not_before: Duration::ZERO }
    }
}
