//! Which attributes class is to be applied, if any.

use cluster::view::Claim;

use crate::conditions::MODIFYING;

pub(super) const IN_PROGRESS: &str = "InProgress";
pub(super) const INFEASIBLE: &str = "Infeasible";
pub(super) const PENDING: &str = "Pending";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step<'a> {
    Nothing,
    /// The class was taken off the claim after a failure.
    Cancel,
    /// The driver may have applied part of this class, so no other can be begun.
    Finish(&'a str),
    Begin(&'a str),
}

pub(super) fn step(claim: &Claim, was_refused: bool) -> Step<'_> {
    let wanted = claim.spec.volume_attributes_class_name.as_deref().unwrap_or_default();
    let current = claim.status.current_volume_attributes_class_name.as_deref().unwrap_or_default();
    match &claim.status.modify_volume_status {
        None if wanted == current => Step::Nothing,
        Some(record) if record.status == IN_PROGRESS && (!was_refused || wanted.is_empty()) => {
            Step::Finish(&record.target_volume_attributes_class_name)
        }
        _ if !wanted.is_empty() => Step::Begin(wanted),
        _ if claim.status.condition(MODIFYING).is_some() => Step::Cancel,
        _ => Step::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn steps() {
        for (wanted, current, status, was_refused, expected) in [
            ("", "", None, false, Step::Nothing),
            ("new", "new", None, false, Step::Nothing),
            ("new", "old", None, false, Step::Begin("new")),
            ("new", "old", Some(IN_PROGRESS), false, Step::Finish("target")),
            ("new", "old", Some(IN_PROGRESS), true, Step::Begin("new")),
            ("", "", Some(IN_PROGRESS), true, Step::Finish("target")),
            ("old", "old", Some(INFEASIBLE), false, Step::Begin("old")),
            ("new", "", Some(PENDING), false, Step::Begin("new")),
            ("", "", Some(INFEASIBLE), false, Step::Cancel),
            ("", "", Some(PENDING), false, Step::Nothing),
        ] {
            let status = json!({
                "currentVolumeAttributesClassName": current,
                "modifyVolumeStatus": status.map(|status| json!({"status": status, "targetVolumeAttributesClassName": "target"})),
                "conditions": if status.is_some_and(|status| status != PENDING) { json!([{"type": MODIFYING}]) } else { json!([]) },
            });
            let claim = json!({"spec": {"volumeAttributesClassName": wanted}, "status": status});
            assert_eq!(step(&serde_json::from_value(claim.clone()).unwrap(), was_refused), expected, "{claim}");
        }
    }
}
