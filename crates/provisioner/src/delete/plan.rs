//! What is to be done about a PersistentVolume.

use cluster::view::{MIGRATED_TO, NodeTerm, ObjectRef, SecretRef, Strings, Volume};

pub(crate) const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub(crate) const DELETION_SECRET: [&str; 2] = [
    "volume.kubernetes.io/provisioner-deletion-secret-name",
    "volume.kubernetes.io/provisioner-deletion-secret-namespace",
];

/// What is kept of a volume of our driver.
#[derive(Debug, PartialEq)]
pub(crate) struct Owned {
    pub claim_uid: Box<str>,
    /// Empty if an in-tree source cannot be translated.
    pub handle: Box<str>,
    pub has_finalizer: bool,
    pub duty: Duty,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Duty {
    None,
    AddFinalizer,
    RemoveFinalizer,
    /// It is being deleted without having been released. Whether its data may go is not for us to guess.
    ReportStuck,
    Reclaim(Box<Reclaim>),
}

#[derive(Debug, PartialEq)]
pub(crate) struct Reclaim {
    pub class: String,
    pub secret: DeletionSecret,
    pub node_terms: Vec<NodeTerm>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum DeletionSecret {
    None,
    Named(SecretRef),
    /// The volume predates the annotations, so the class's templates are resolved for this claim.
    FromClass(ObjectRef),
}

impl Owned {
    /// `local` is this node's topology, where each node has a provisioner.
    pub fn of(volume: &Volume, driver: &str, local: Option<&Strings>) -> Option<Self> {
        let terms = volume.spec.node_terms();
        let is_local =
            local.is_none_or(|here| here.is_empty() || terms.is_empty() || terms.iter().any(|term| term.matches(here)));
        (is_ours(volume, driver) && is_local).then(|| Self {
            claim_uid: volume.spec.claim_ref.as_ref().map_or("", |claim| &claim.uid).into(),
            handle: migration::as_csi(&volume.metadata, &volume.spec)
                .map(|csi| csi.source.volume_handle)
                .unwrap_or_default()
                .into(),
            has_finalizer: volume.metadata.has_finalizer(FINALIZER),
            duty: duty(volume),
        })
    }

    pub fn is_due_for_deletion(&self) -> bool {
        matches!(self.duty, Duty::Reclaim(_))
    }
}

fn is_ours(volume: &Volume, driver: &str) -> bool {
    let names_us = |name: Option<&str>| name.is_some_and(|name| migration::stands_for(name, driver));
    let (provisioner, migrated) = (volume.metadata.annotation(PROVISIONED_BY), volume.metadata.annotation(MIGRATED_TO));
    match (provisioner, &volume.spec.csi) {
        (None, Some(csi)) => csi.driver == driver,
        _ => names_us(provisioner) || names_us(migrated),
    }
}

pub(super) fn duty(volume: &Volume) -> Duty {
    let (held, deleting) = (volume.metadata.has_finalizer(FINALIZER), volume.metadata.is_deleting());
    match (volume.spec.persistent_volume_reclaim_policy.as_str(), volume.status.phase.as_str()) {
        ("Delete", "Released") if held || !deleting => Duty::Reclaim(Box::new(reclaim(volume))),
        ("Delete", "Bound") if !held && !deleting => Duty::AddFinalizer,
        ("Delete", "Available" | "Failed") if held && deleting => Duty::ReportStuck,
        ("Retain" | "Recycle", _) if held => Duty::RemoveFinalizer,
        _ => Duty::None,
    }
}

fn reclaim(volume: &Volume) -> Reclaim {
    let secret = match DELETION_SECRET.map(|key| volume.metadata.annotation(key)) {
        [Some(""), Some(_)] | [Some(_), Some("")] => DeletionSecret::None,
        [Some(name), Some(namespace)] => {
            DeletionSecret::Named(SecretRef { name: name.into(), namespace: namespace.into() })
        }
        _ => volume.spec.claim_ref.clone().map_or(DeletionSecret::None, DeletionSecret::FromClass),
    };
    Reclaim { class: volume.class_name().into(), secret, node_terms: volume.spec.node_terms().into() }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn duties() {
        for (policy, phase, held, deleting, expected) in [
            ("Delete", "Bound", true, false, "None"),
            ("Delete", "Bound", true, true, "None"),
            ("Delete", "Bound", false, false, "AddFinalizer"),
            ("Delete", "Bound", false, true, "None"),
            ("Delete", "Released", true, false, "Reclaim"),
            ("Delete", "Released", true, true, "Reclaim"),
            ("Delete", "Released", false, false, "Reclaim"),
            ("Delete", "Released", false, true, "None"),
            ("Delete", "Available", true, true, "ReportStuck"),
            ("Delete", "Failed", true, false, "None"),
            ("Retain", "Released", true, true, "RemoveFinalizer"),
            ("Retain", "Released", false, false, "None"),
            ("Recycle", "Bound", true, false, "RemoveFinalizer"),
        ] {
            let metadata = json!({"finalizers": held.then_some(FINALIZER).as_slice(), "deletionTimestamp": deleting.then_some("now")});
            let volume = json!({"metadata": metadata, "spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": phase}});
            assert!(format!("{:?}", duty(&from_value(volume.clone()).unwrap())).starts_with(expected), "{volume}");
        }
    }

    #[test]
    fn whose_volume_it_is() {
        const EBS: &str = "ebs.csi.aws.com";
        for (annotations, csi_driver, ours) in [
            (json!({PROVISIONED_BY: EBS}), Some(EBS), true),
            (json!({PROVISIONED_BY: "kubernetes.io/aws-ebs"}), None, true),
            (json!({PROVISIONED_BY: "other"}), Some(EBS), false),
            (json!({}), Some(EBS), true),
            (json!({MIGRATED_TO: EBS}), Some("other"), false),
            (json!({MIGRATED_TO: EBS}), None, true),
            (json!({}), None, false),
        ] {
            let volume = json!({"metadata": {"annotations": annotations}, "spec": {"csi": csi_driver.map(|name| json!({"driver": name}))}});
            assert_eq!(is_ours(&from_value(volume.clone()).unwrap(), EBS), ours, "{volume}");
        }
    }
}
