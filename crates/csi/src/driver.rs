//! The handle through which controllers call their driver.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tonic::Code;

use crate::{CallOptions, Failure, Fence, Info, Monitor, Outcome, Rpc};

/// A call that nobody repeats is taken to have ended this long after its deadline.
const FORGET_AFTER: Duration = Duration::from_mins(10);

/// Calls one driver, with fixed capabilities, for as long as a fence is open.
#[derive(Clone)]
pub struct Driver {
    monitor: Monitor,
    info: Arc<Info>,
    fence: Fence,
    options: CallOptions,
    /// Requests that may be running in the driver, by fingerprint, each with the time to forget it.
    unresolved: Rc<RefCell<HashMap<u64, Instant>>>,
}

impl Driver {
    pub fn new(monitor: &Monitor, info: Arc<Info>, fence: Fence, mut options: CallOptions) -> Self {
        options.driver_name = Some(info.name.clone());
        Self { monitor: monitor.clone(), info, fence, options, unresolved: Rc::default() }
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The same driver, with calls labelled in the metrics as being for an in-tree volume or not.
    pub fn migrated(&self, migrated: Option<bool>) -> Self {
        Self { options: CallOptions { migrated, ..self.options.clone() }, ..self.clone() }
    }

    pub fn is_connected(&self) -> bool {
        self.monitor.connection_to(&self.info).is_some()
    }

    /// Never waits for an absent driver: what the caller read before the call would go stale meanwhile.
    pub async fn call<R: Rpc>(&self, request: R) -> Outcome<R::Reply> {
        if !self.fence.is_open() {
            return Outcome::Unknown(Failure::local(Code::Cancelled, "this process is no longer the leader"));
        }
        let Some(connection) = self.monitor.connection_to(&self.info) else {
            return Outcome::Unknown(Failure::local(Code::Unavailable, "the driver is not connected"));
        };
        let fingerprint = R::MUTATES.then(|| self.note_start(R::PATH, &request.encode_to_vec()));
        let outcome = connection.call(request, &self.options).await;
        if let (Some(fingerprint), Outcome::Done(_) | Outcome::Refused(_)) = (fingerprint, &outcome) {
            self.unresolved.borrow_mut().remove(&fingerprint);
        }
        outcome
    }

    fn note_start(&self, path: &str, request: &[u8]) -> u64 {
        let mut hasher = DefaultHasher::new();
        (path, request).hash(&mut hasher);
        let (mut unresolved, now) = (self.unresolved.borrow_mut(), Instant::now());
        if unresolved.len() == unresolved.capacity() {
            unresolved.retain(|_, forget_at| *forget_at > now);
        }
        unresolved.insert(hasher.finish(), now + self.options.timeout + FORGET_AFTER);
        hasher.finish()
    }

    /// Whether a call that changes the backend is in flight, or ended as unknown and has had no answer since.
    pub fn has_unresolved_calls(&self) -> bool {
        self.unresolved.borrow().values().any(|forget_at| *forget_at > Instant::now())
    }

    /// Waits until calls can be made.
    pub async fn connected(&self) {
        if self.monitor.ready().await != self.info {
            // This handle is about to be replaced by one for the changed driver.
            std::future::pending::<()>().await;
        }
    }
}
