//! The patches of a claim's status at each stage of an expansion. `recovers` is `RecoverVolumeExpansionFailure`.

use cluster::quantity;
use cluster::view::Claim;
use serde_json::{Value, json};

use super::plan::{FOR_NODE, Facts, IN_PROGRESS, INFEASIBLE, State};
use crate::conditions::{self, NODE_ERROR, NODE_PENDING, RESIZE_ERROR, RESIZING, shortened};

const NO_NODE_EXPANSION: &str = "volume.kubernetes.io/node-expansion-not-required";
pub(super) const NODE_HINT: &str = "The node grows the file system when a Pod uses the volume";

/// Sets one of the resize conditions, or none, and removes the others.
fn only(kept: Option<Value>) -> Value {
    let others = [RESIZING, NODE_PENDING, RESIZE_ERROR, NODE_ERROR].into_iter();
    let others: Vec<_> = others.filter(|name| kept.as_ref().is_none_or(|kept| kept["type"] != *name)).collect();
    others.into_iter().map(conditions::unset).chain(kept).collect()
}

/// Nothing if the claim says it already.
pub(super) fn begin(claim: &Claim, facts: Facts, target: i64, recovers: bool) -> Option<Value> {
    let (resizing, has) = (conditions::set(RESIZING, ""), |name| claim.status.condition(name).is_some());
    if !recovers {
        return (!has(RESIZING) || has(NODE_PENDING)).then(|| json!({"status": {"conditions": only(Some(resizing))}}));
    }
    let mut patch =
        json!({"metadata": {"annotations": {NO_NODE_EXPANSION: null}}, "status": {"conditions": [resizing]}});
    let is_new_size = facts.allocated != Some(target);
    if is_new_size {
        let size = claim.spec.resources.requests.storage.clone().filter(|_| target == facts.request);
        patch["status"]["allocatedResources"]["storage"] = size.unwrap_or_else(|| quantity::format(target)).into();
        patch["status"]["conditions"] = only(Some(resizing));
    }
    // While the state is infeasible the target may shrink, which it must not once a call may be running.
    if is_new_size || matches!(facts.state, State::None | State::Infeasible) {
        patch["status"]["allocatedResourceStatuses"]["storage"] = IN_PROGRESS.into();
    } else if has(RESIZING) {
        return None;
    }
    Some(patch)
}

pub(super) fn hand_to_node(recovers: bool) -> Value {
    let pending = conditions::set(NODE_PENDING, NODE_HINT);
    if recovers {
        json!({"status": {"conditions": [pending], "allocatedResourceStatuses": {"storage": FOR_NODE}}})
    } else {
        json!({"status": {"conditions": only(Some(pending))}})
    }
}

pub(super) fn finish(size: i64, recovers: bool) -> Value {
    let mut patch = json!({"status": {"conditions": only(None), "capacity": {"storage": quantity::format(size)}}});
    if recovers {
        patch["status"]["allocatedResourceStatuses"]["storage"] = Value::Null;
        patch["metadata"]["annotations"][NO_NODE_EXPANSION] = "true".into();
    }
    patch
}

/// Nothing if only the time would change.
pub(super) fn fail(claim: &Claim, message: &str, is_infeasible: bool) -> Option<Value> {
    let mut patch = json!({"status": {"conditions": [conditions::set(RESIZE_ERROR, message)]}});
    if is_infeasible {
        patch["status"]["allocatedResourceStatuses"]["storage"] = INFEASIBLE.into();
    }
    let is_shown = claim.status.condition(RESIZE_ERROR).is_some_and(|shown| shown.message == shortened(message));
    (is_infeasible || !is_shown).then_some(patch)
}
