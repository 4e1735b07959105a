//! The driver's side: what was asked of it and by whom, what must not be deleted, and its misbehaviour.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::Duration;

use csi::{Code, v1};
use testkit::Backend;

/// The sidecars' deadline for a call.
pub const TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Ledger(Arc<Mutex<Book>>);

pub struct Book {
    /// The IDs of volumes and snapshots that are in use or retained.
    pub protected: BTreeSet<String>,
    /// For each volume, snapshot, group and attachment, whether upstream ever asked for it to be made.
    pub by_upstream: BTreeMap<String, bool>,
    /// The calls about each thing, to explain a violation.
    pub history: BTreeMap<String, Vec<String>>,
    pub calls: usize,
    pub upstreams_calls: usize,
    pub disturbed: usize,
    pub violations: BTreeSet<String>,
    pub remarks: BTreeSet<String>,
    /// Like a real driver, this one runs one operation at a time on each thing.
    busy: BTreeSet<String>,
    random: fastrand::Rng,
}

/// A call that changes the backend.
#[derive(Debug)]
pub enum Change {
    Make(String),
    Remove(String),
    Publish { volume: String, node: String },
    Other(String),
}

impl Change {
    pub fn of(request: &dyn Any) -> Option<Self> {
        let made = |name: &str| Self::Make(format!("id-{name}"));
        let publish = |r: &v1::ControllerPublishVolumeRequest| Self::Publish {
            volume: r.volume_id.clone(),
            node: r.node_id.clone(),
        };
        None.or(request.downcast_ref().map(|r: &v1::CreateVolumeRequest| made(&r.name)))
            .or(request.downcast_ref().map(|r: &v1::CreateSnapshotRequest| made(&r.name)))
            .or(request.downcast_ref().map(|r: &v1::CreateVolumeGroupSnapshotRequest| made(&r.name)))
            .or(request.downcast_ref().map(|r: &v1::DeleteVolumeRequest| Self::Remove(r.volume_id.clone())))
            .or(request.downcast_ref().map(|r: &v1::DeleteSnapshotRequest| Self::Remove(r.snapshot_id.clone())))
            .or(request
                .downcast_ref()
                .map(|r: &v1::DeleteVolumeGroupSnapshotRequest| Self::Remove(r.group_snapshot_id.clone())))
            .or(request.downcast_ref().map(publish))
            .or(request.downcast_ref().map(|r: &v1::ControllerUnpublishVolumeRequest| Self::Other(r.volume_id.clone())))
            .or(request.downcast_ref().map(|r: &v1::ControllerExpandVolumeRequest| Self::Other(r.volume_id.clone())))
    }

    pub fn subject(&self) -> &str {
        let (Self::Make(id) | Self::Remove(id) | Self::Other(id) | Self::Publish { volume: id, .. }) = self;
        id
    }
}

pub fn attachment_key(volume: &str, node: &str) -> String {
    format!("{volume} on {node}")
}

/// What goes wrong with one call: a delay and a failure before its effect, and the same after it.
#[derive(Default)]
struct Mishap {
    before: (Duration, Option<Code>),
    after: (Duration, Option<Code>),
}

impl Mishap {
    /// After its effect a call never fails with a final code, as that would be a driver that lies.
    fn pick(random: &mut fastrand::Rng) -> Self {
        let (none, slow, lost) = (Duration::ZERO, Duration::from_millis(random.u64(100..1500)), TIMEOUT.mul_f64(1.25));
        let unclear = random.choice([Code::Aborted, Code::DeadlineExceeded, Code::Unavailable]);
        let (before, after) = match random.u8(..7) {
            0 => ((slow, None), (none, None)),
            1 => ((none, None), (slow, None)),
            2 => ((lost, None), (none, None)),
            3 => ((none, None), (lost, None)),
            4 => ((none, Some(Code::Internal)), (none, None)),
            5 => ((none, unclear), (none, None)),
            _ => ((none, None), (none, unclear)),
        };
        Self { before, after }
    }
}

impl Ledger {
    pub fn new(seed: u64) -> Self {
        let (protected, by_upstream, history, violations, remarks, busy) = Default::default();
        let random = fastrand::Rng::with_seed(seed);
        Self(Arc::new(Mutex::new(Book {
            protected,
            by_upstream,
            history,
            calls: 0,
            upstreams_calls: 0,
            disturbed: 0,
            violations,
            remarks,
            busy,
            random,
        })))
    }

    pub fn book(&self) -> MutexGuard<'_, Book> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Upstream's faults are noted, and fail nothing.
    pub fn blame(&self, is_upstream: bool, fault: &str) {
        let mut book = self.book();
        if is_upstream {
            book.remarks.insert(format!("upstream: {fault}"))
        } else {
            book.violations.insert(fault.into())
        };
    }

    pub fn carry_out(
        &self,
        change: &Change,
        (is_upstream, is_disturbed): (bool, bool),
        backend: &Mutex<Backend>,
        effect: &mut dyn FnMut() -> Result<(), Code>,
    ) -> Result<(), Code> {
        let Some(Mishap { before, after }) = self.begin(change, is_upstream, is_disturbed) else {
            return Err(Code::Aborted);
        };
        let suffer = |(delay, failure): (Duration, Option<Code>)| {
            sleep(delay);
            failure.map_or(Ok(()), Err)
        };
        let result = suffer(before).and_then(|()| {
            self.check(change, is_upstream, &backend.lock().unwrap_or_else(PoisonError::into_inner));
            effect()
        });
        self.book().busy.remove(change.subject());
        result.and_then(|()| suffer(after))
    }

    /// Nothing if another operation on the same thing is running.
    fn begin(&self, change: &Change, is_upstream: bool, is_disturbed: bool) -> Option<Mishap> {
        let mut book = self.book();
        let made = match change {
            Change::Make(id) => Some(id.clone()),
            Change::Publish { volume, node } => Some(attachment_key(volume, node)),
            Change::Remove(_) | Change::Other(_) => None,
        };
        if let Some(made) = made {
            *book.by_upstream.entry(made).or_default() |= is_upstream;
        }
        book.calls += 1;
        book.upstreams_calls += usize::from(is_upstream);
        // Most calls take a moment, so that a kill often finds one in flight.
        let usual = Mishap { after: (Duration::from_millis(book.random.u64(..300)), None), ..Mishap::default() };
        let is_hit = is_disturbed && book.random.bool();
        book.disturbed += usize::from(is_hit);
        book.busy.insert(change.subject().into()).then(|| if is_hit { Mishap::pick(&mut book.random) } else { usual })
    }

    fn check(&self, change: &Change, is_upstream: bool, backend: &Backend) {
        let Change::Remove(id) = change else { return };
        if self.book().protected.contains(id) {
            self.blame(is_upstream, &format!("{id} was deleted while in use or retained"));
        }
        let nodes = backend.published.iter().filter(|(volume, _)| volume == id);
        for key in nodes.map(|(volume, node)| attachment_key(volume, node)) {
            let was_upstreams = self.book().by_upstream.get(&key) == Some(&true);
            self.blame(is_upstream || was_upstreams, &format!("{key} was deleted while attached"));
        }
    }
}
