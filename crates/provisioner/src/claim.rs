//! Which claims are ours to serve, and what is kept of the others.

use cluster::view::{Claim, MIGRATED_TO};

use crate::source::{self, Source};

pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const ALPHA_SELECTED_NODE: &str = "volume.alpha.kubernetes.io/selected-node";
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";

/// A claim that matters to us. Nearly all bound claims do not, and take no memory.
#[derive(PartialEq)]
pub(crate) struct Tracked {
    /// The whole claim, if it waits for a volume from our driver.
    pub waiting: Option<Box<Claim>>,
    /// What it is yet to be copied from, and the [key](Source::key) of that.
    pub source: Option<Box<(Source, String)>>,
    /// It is being deleted, and is held back as the source of a clone.
    pub held: bool,
}

impl Tracked {
    pub fn of(claim: Claim, driver: &str) -> Option<Self> {
        let pending = matches!(claim.status.phase.as_str(), "" | "Pending");
        let held = claim.metadata.is_deleting()
            && claim.metadata.has_finalizer(source::CLONE_FINALIZER)
            && (provisioner(&claim).is_none() || is_ours(&claim, driver));
        let source = Source::of(&claim).filter(|_| pending).map(|source| Box::new((source.clone(), source.key())));
        let waiting = (is_unserved(&claim) && is_ours(&claim, driver)).then(|| Box::new(claim));
        (pending || held || waiting.is_some()).then_some(Self { waiting, source, held })
    }

    /// What decides the request. An edit to anything else must not cut a back-off short.
    pub fn demand(&self) -> Option<impl PartialEq> {
        self.waiting.as_deref().map(|claim| (&claim.spec, claim.class_name(), selected_node(claim)))
    }
}

pub(crate) fn is_unserved(claim: &Claim) -> bool {
    claim.spec.volume_name.is_empty() && !claim.metadata.is_deleting()
}

fn provisioner(claim: &Claim) -> Option<&str> {
    claim.metadata.annotation(PROVISIONER).or(claim.metadata.annotation(BETA_PROVISIONER))
}

fn is_ours(claim: &Claim, driver: &str) -> bool {
    let migrated = claim.metadata.annotation(MIGRATED_TO) == Some(driver);
    provisioner(claim).is_some_and(|name| name == driver || (migrated && migration::stands_for(name, driver)))
}

pub(crate) fn selected_node(claim: &Claim) -> Option<&str> {
    let meta = &claim.metadata;
    meta.annotation(SELECTED_NODE).or(meta.annotation(ALPHA_SELECTED_NODE)).filter(|node| !node.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const EBS: &str = "ebs.csi.aws.com";

    fn track(metadata: &Value, spec: &Value, phase: &str) -> Option<Tracked> {
        let claim = json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}});
        Tracked::of(serde_json::from_value(claim).unwrap(), EBS)
    }

    #[test]
    fn whose_claim_it_is() {
        for (annotations, ours) in [
            (json!({PROVISIONER: EBS}), true),
            (json!({BETA_PROVISIONER: EBS}), true),
            (json!({PROVISIONER: "other", BETA_PROVISIONER: EBS}), false),
            (json!({PROVISIONER: "kubernetes.io/aws-ebs"}), false),
            (json!({PROVISIONER: "kubernetes.io/aws-ebs", MIGRATED_TO: EBS}), true),
            (json!({PROVISIONER: "other", MIGRATED_TO: EBS}), false),
            (json!({}), false),
        ] {
            let tracked = track(&json!({"annotations": annotations}), &json!({}), "Pending").unwrap();
            assert_eq!(tracked.waiting.is_some(), ours, "{annotations}");
        }
    }

    #[test]
    fn bound_claims_take_no_memory_and_dying_ones_are_not_served() {
        let ours = json!({"annotations": {PROVISIONER: EBS}});
        assert!(track(&ours, &json!({"volumeName": "pv"}), "Bound").is_none());
        let dying = json!({"annotations": {PROVISIONER: EBS}, "deletionTimestamp": "now"});
        assert!(track(&dying, &json!({}), "Pending").unwrap().waiting.is_none());
    }
}
