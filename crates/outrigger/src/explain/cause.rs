//! Why a step waits. `docs/troubleshooting.md` lists these.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    NoSuchObject,
    NoClass,
    NoSuchClass,
    NoMatchingVolume,
    NoConsumer,
    NotScheduled,
    SchedulerBypassed,
    SourceNotReady,
    MissingSecret,
    MissingPermission,
    NotRunning,
    DriverError,
    Failed,
    InProgress,
    NotRegistered,
    AttachedElsewhere,
    MountFailed,
    NodeExpansion,
    Retained,
    Finalizer,
}

impl Cause {
    /// What an error that a controller has recorded comes down to.
    pub fn of_complaint(text: &str) -> Self {
        let has = |part| text.contains(part);
        if has("rpc error: code") {
            Self::DriverError
        } else if has("secrets \"") && has("not found") {
            Self::MissingSecret
        } else if has(" is forbidden: ") {
            Self::MissingPermission
        } else {
            Self::Failed
        }
    }

    pub fn advice(self) -> &'static str {
        match self {
            Self::NoSuchObject => "Create it, or correct the name that refers to it.",
            Self::NoClass => "Name a class, or mark exactly one as the default.",
            Self::NoSuchClass => "Create the class, or create this object again with a class that exists.",
            Self::NoMatchingVolume => "Create a free PersistentVolume of this class, size and access mode.",
            Self::NoConsumer => "Start a Pod that uses the claim.",
            Self::NotScheduled => "Mend what the scheduler names, and see that it is running.",
            Self::SchedulerBypassed => "Replace the Pod's nodeName with a nodeSelector.",
            Self::SourceNotReady => "Run `outrigger explain` on the source.",
            Self::MissingSecret => "Create the Secret. The step is tried again by itself.",
            Self::MissingPermission => "Grant it. `outrigger check -n NAMESPACE` lists all that a driver's roles lack.",
            Self::NotRunning => "See that the driver has such a container, that its Pod runs, and what its log says.",
            Self::DriverError => {
                "Mend what the driver names; its own log says more. The call is tried again by itself."
            }
            Self::Failed => "Mend what the message names. The step is tried again by itself.",
            Self::InProgress => "Wait. If nothing changes, read the log of whatever has the next move.",
            Self::NotRegistered => "See that the driver's node Pod runs on that node, and read its registrar's log.",
            Self::AttachedElsewhere => {
                "Stop the Pod that uses it there. If that node is off for good, taint it node.kubernetes.io/out-of-service."
            }
            Self::MountFailed => "Read the log of the driver's node Pod on that node.",
            Self::NodeExpansion => "Start a Pod that uses the claim, or restart it if the driver cannot expand in use.",
            Self::Retained => "Remove spec.claimRef to use it again, or delete it and then its storage by hand.",
            Self::Finalizer => "Let its holder finish. Removing a finalizer by hand can leak storage or lose data.",
        }
    }
}
