//! A step that is a sidecar's to take: is it running, and what has it said?

use anyhow::Result;
use cluster::{Selection, kind};
use jiff::{SignedDuration, Timestamp};

use super::cause::Cause;
use super::object::Object;
use super::walk::Walk;

/// Our clock is not the holder's.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(1);

/// With its driver's name.
#[derive(Clone, Copy)]
pub enum Sidecar<'a> {
    Provisioner(&'a str),
    Attacher(&'a str),
    Resizer(&'a str),
    Snapshotter(&'a str),
    SnapshotController,
}

impl Sidecar<'_> {
    fn title_and_lease(self) -> (String, String) {
        // A Lease's name has only letters, digits and dashes, so it is safe in a selector.
        match self {
            Self::Provisioner(driver) => (format!("csi-provisioner of {driver}"), provisioner::lease_name(driver)),
            Self::Attacher(driver) => (format!("csi-attacher of {driver}"), attacher::lease_name(driver)),
            Self::Resizer(driver) => (format!("csi-resizer of {driver}"), resizer::lease_name(driver)),
            Self::Snapshotter(driver) => (format!("csi-snapshotter of {driver}"), snapshotter::lease_name(driver)),
            Self::SnapshotController => ("snapshot-controller".into(), snapshot_controller::LEASE_NAME.into()),
        }
    }
}

/// What the objects show of a sidecar's work.
pub enum Trace {
    None,
    Begun,
    Complaint(String),
}

impl Trace {
    pub fn new(complaint: Option<impl Into<String>>, has_begun: bool) -> Self {
        complaint.map_or(if has_begun { Self::Begun } else { Self::None }, |text| Self::Complaint(text.into()))
    }
}

enum Election {
    Led,
    Lapsed(cluster::Id),
    /// The sidecar is absent, or runs without leader election.
    NoLease,
}

impl Walk {
    /// `task` completes "has yet to".
    pub async fn wait_for(&self, object: &Object, sidecar: Sidecar<'_>, task: &str, trace: Trace) {
        let (title, lease) = sidecar.title_and_lease();
        let election = self.or_unchecked(object, self.election(&lease).await);
        if let Some(Election::Lapsed(lease)) = &election {
            let text = format!("No {title} is running to {task}: nobody renews Lease {lease}");
            self.waiting(object, Cause::NotRunning, text);
        }
        let (cause, text) = match (election, trace) {
            (_, Trace::Complaint(text)) => {
                (Cause::of_complaint(&text), format!("The {title} failed to {task}: {text}"))
            }
            (Some(Election::NoLease), Trace::None) => {
                (Cause::NotRunning, format!("There is no sign of a {title} to {task}: no answer, and no Lease {lease}"))
            }
            (Some(Election::Lapsed(_)), _) => return,
            _ => (Cause::InProgress, format!("The {title} has yet to {task}")),
        };
        self.waiting(object, cause, text);
    }

    async fn election(&self, name: &str) -> Result<Election> {
        let leases = self.select(kind::LEASE, Selection::fields("", format!("metadata.name={name}")), |_| true).await?;
        Ok(match leases.first() {
            None => Election::NoLease,
            Some(_) if leases.iter().any(is_held) => Election::Led,
            Some(lease) => Election::Lapsed(lease.meta.id()),
        })
    }
}

fn is_held(lease: &Object) -> bool {
    let length = SignedDuration::from_secs(lease.json["spec"]["leaseDurationSeconds"].as_i64().unwrap_or(0));
    let renewed = lease.text("/spec/renewTime").and_then(|time| time.parse().ok());
    lease.text("/spec/holderIdentity").is_some()
        && renewed.is_some_and(|time| Timestamp::now().duration_since(time) < length + CLOCK_SLACK)
}
