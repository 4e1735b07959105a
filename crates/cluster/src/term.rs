//! One unbroken period in which this process does the work.

use std::time::Duration;

use futures::future::{FutureExt, LocalBoxFuture};
use tokio_util::sync::CancellationToken;

use crate::queue::Conditions;
use crate::{Api, Backoff, Recorder, Subject};

pub struct Term<D = csi::Driver> {
    pub api: Api,
    pub driver: D,
    pub events: Recorder,
    /// Where this program keeps its Leases.
    pub namespace: String,
    pub backoff: Backoff,
    pub(crate) stopping: CancellationToken,
}

/// In the driver's place, for a controller that calls none.
pub struct NoDriver;

/// What a term asks about its driver.
pub trait Backend {
    fn is_connected(&self) -> bool;
    fn connected(&self) -> impl Future<Output = ()>;
    fn has_unresolved_calls(&self) -> bool;
}

impl Backend for csi::Driver {
    fn is_connected(&self) -> bool {
        self.is_connected()
    }

    async fn connected(&self) {
        self.connected().await;
    }

    fn has_unresolved_calls(&self) -> bool {
        self.has_unresolved_calls()
    }
}

impl Backend for NoDriver {
    fn is_connected(&self) -> bool {
        true
    }

    async fn connected(&self) {}

    fn has_unresolved_calls(&self) -> bool {
        false
    }
}

impl<D> Term<D> {
    /// The result of `work`, unless the term begins to stop first.
    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Does `work` now, and again `pause` after each time, until the term stops.
    pub async fn repeat(&self, pause: Duration, work: impl AsyncFn()) {
        self.unless_stopping(async {
            loop {
                work().await;
                tokio::time::sleep(pause).await;
            }
        })
        .await;
    }

    /// Tries a step that the work cannot start without until it succeeds, for instance once it is permitted.
    pub async fn insist<T>(&self, what: &str, step: impl AsyncFn() -> anyhow::Result<T>) -> T {
        const BACKOFF: Backoff = Backoff { start: Duration::from_millis(250), max: Duration::from_secs(10) };
        let mut failures = 0;
        loop {
            match step().await {
                Ok(value) => return value,
                Err(error) => log::warn!(err:% = error; "Cannot {what}; trying again"),
            }
            tokio::time::sleep(BACKOFF.delay(failures)).await;
            failures += 1;
        }
    }
}

impl<D: Backend> Conditions for Term<D> {
    fn backoff(&self) -> Backoff {
        self.backoff
    }

    fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    fn may_work(&self) -> bool {
        self.driver.is_connected()
    }

    fn changed(&self) -> LocalBoxFuture<'_, ()> {
        if self.may_work() {
            self.stopping.cancelled().boxed_local()
        } else {
            self.unless_stopping(self.driver.connected()).map(drop).boxed_local()
        }
    }

    fn warn(&self, subject: Subject, reason: &'static str, message: String) {
        self.events.warning(subject, reason, message);
    }
}
