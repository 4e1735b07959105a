//! Leader election, with `get`, `create` and `update` on one Lease.

mod identity;
#[cfg(test)]
mod properties;
mod record;

use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use csi::Fence;
pub(crate) use identity::identity;
pub use identity::sanitise;
use jiff::Timestamp;
use prometheus::{IntCounterVec, IntGaugeVec, Opts};
use serde::Deserialize;
use serde_json::{Value, json};
use sidecar::metrics::register;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::flags::ElectionFlags;
use crate::kind::{self, Target};
use crate::view::Meta;
use crate::{Api, ApiError, Cache, Host, Id, Recorder, Selection, Subject, Watch, impl_view};

const RELEASE_LIMIT: Duration = Duration::from_secs(3);

static LEADING: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    register(IntGaugeVec::new(Opts::new("leader_election_master_status", "1 while this process leads."), &["name"]))
});
static SLOW_RENEWALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let opts = Opts::new("leader_election_slowpath_total", "Renewals that had to read the Lease first.");
    register(IntCounterVec::new(opts, &["name"]))
});

#[derive(Deserialize)]
struct Lease {
    metadata: Meta,
    #[serde(default)]
    spec: Value,
}

impl_view!(Lease, kind::LEASE);

pub(crate) struct Elector {
    api: Api,
    events: Recorder,
    flags: ElectionFlags,
    namespace: String,
    name: String,
    /// For metrics. Upstream, with one Lease in a process, leaves it empty.
    label: String,
    me: String,
    /// The Lease as last read or written; null if there is none.
    lease: Value,
    /// When we saw its spec change.
    changed_at: Instant,
    /// The end of our right to work.
    deadline: Instant,
}

enum Attempt {
    Won,
    HeldByAnother { expires_in: Duration },
}

impl Elector {
    pub fn new(host: &Host, events: Recorder, flags: &ElectionFlags, name: String) -> Result<Self> {
        let (api, me) = (host.lease_api()?, host.identity.clone());
        let label = if host.is_shared { name.clone() } else { String::new() };
        LEADING.with_label_values(&[&label]).set(0);
        let (namespace, flags, now) = (flags.namespace(), flags.clone(), Instant::now());
        Ok(Self { api, events, flags, namespace, name, label, me, lease: Value::Null, changed_at: now, deadline: now })
    }

    /// Waits until we hold the Lease.
    pub async fn campaign(&mut self) -> Fence {
        let (changed, mut watch) = (Rc::new(Notify::new()), None);
        loop {
            let poll = self.flags.retry_period.mul_f64(1.0 + fastrand::f64() / 5.0);
            let pause = match timeout(self.flags.renew_deadline, self.attempt()).await {
                Ok(Ok(Attempt::Won)) => break,
                Ok(Ok(Attempt::HeldByAnother { expires_in })) => poll.min(expires_in),
                Ok(Err(error)) if error.is_conflict() => poll,
                Ok(Err(error)) => {
                    log::warn!(err:% = error; "Cannot campaign for the Lease");
                    poll
                }
                Err(_) => Duration::ZERO,
            };
            watch.get_or_insert_with(|| self.watch(changed.clone()));
            let _ = timeout(pause, changed.notified()).await;
        }
        self.announce(true);
        Fence::open_until(self.deadline)
    }

    /// Renews the Lease and moves the fence on. Returns when the Lease is lost or the renew deadline passes.
    pub async fn hold(&mut self, fence: &Fence) {
        while timeout_at(self.deadline, self.renew()).await == Ok(true) {
            fence.extend(self.deadline);
        }
    }

    /// Stops leading. Without `release` the Lease is left to expire, which gives calls in the driver time to end.
    pub async fn step_down(&mut self, release: bool) {
        self.announce(false);
        if release && let Err(error) = self.release().await {
            log::warn!(err:% = error; "Cannot release the Lease; it will expire");
        }
    }

    async fn release(&mut self) -> Result<()> {
        timeout(RELEASE_LIMIT, async {
            self.read().await?;
            if record::holder(&self.lease["spec"]) == self.me {
                let mut lease = self.lease.clone();
                record::release(&mut lease["spec"], Timestamp::now());
                self.api.replace::<Value>(self.target(), &lease).await?;
            }
            Ok(())
        })
        .await?
    }

    /// False if someone else has the Lease.
    async fn renew(&mut self) -> bool {
        sleep(self.flags.retry_period).await;
        if self.write().await.is_ok() {
            return true;
        }
        loop {
            SLOW_RENEWALS.with_label_values(&[&self.label]).inc();
            match self.attempt().await {
                Ok(attempt) => return matches!(attempt, Attempt::Won),
                Err(error) => log::warn!(err:% = error; "Cannot renew the Lease"),
            }
            sleep(self.flags.retry_period / 5).await;
        }
    }

    async fn attempt(&mut self) -> Result<Attempt, ApiError> {
        self.read().await?;
        let expires_in = record::grace(&self.lease["spec"], &self.me).saturating_sub(self.changed_at.elapsed());
        if !expires_in.is_zero() {
            return Ok(Attempt::HeldByAnother { expires_in });
        }
        self.write().await.map(|()| Attempt::Won)
    }

    async fn read(&mut self) -> Result<(), ApiError> {
        let lease: Value = self.api.get(self.target()).await?.unwrap_or_default();
        if lease["spec"] != self.lease["spec"] {
            self.changed_at = Instant::now();
        }
        self.lease = lease;
        Ok(())
    }

    async fn write(&mut self) -> Result<(), ApiError> {
        // A standby counts from when it sees this write, which is later than when it was sent.
        let sent = Instant::now();
        let mut lease = self.lease.clone();
        lease["metadata"]["name"] = self.name.as_str().into();
        for (key, value) in self.flags.labels.iter().flatten() {
            lease["metadata"]["labels"][key] = json!(value);
        }
        record::hold(&mut lease["spec"], &self.me, self.flags.lease_duration, Timestamp::now());
        self.lease = if self.lease.is_null() {
            self.api.create(self.target(), &lease).await?
        } else {
            self.api.replace(self.target(), &lease).await?
        };
        self.deadline = sent + self.flags.renew_deadline;
        Ok(())
    }

    fn watch(&self, changed: Rc<Notify>) -> Cache<Lease, Value> {
        let fields = format!("metadata.name={}", self.name);
        let watch = Watch::of(Selection::fields(&self.namespace, fields)).optional();
        Cache::open(&self.api, watch, |lease: Lease| Some(lease.spec), move |_| changed.notify_one())
    }

    fn announce(&self, leading: bool) {
        LEADING.with_label_values(&[&self.label]).set(leading.into());
        let message = format!("{} {}", self.me, if leading { "became leader" } else { "stopped leading" });
        log::info!(lease = self.name.as_str(); "{message}");
        let id = Id::new(&self.namespace, &self.name, self.lease["metadata"]["uid"].as_str().unwrap_or_default());
        self.events.normal(Subject(kind::LEASE, id), "LeaderElection", message);
    }

    fn target(&self) -> Target<'_> {
        kind::LEASE.at(&self.namespace, &self.name)
    }
}
