//! To what size a volume is to be expanded, if at all.

use anyhow::Result;
use cluster::view::{Claim, Volume};

use crate::conditions::NODE_PENDING;

/// `status.allocatedResourceStatuses`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum State {
    None,
    InProgress,
    Infeasible,
    WithNode,
    NodeInfeasible,
    Unknown,
}

pub(super) const IN_PROGRESS: &str = "ControllerResizeInProgress";
pub(super) const INFEASIBLE: &str = "ControllerResizeInfeasible";
pub(super) const FOR_NODE: &str = "NodeResizePending";

impl State {
    pub fn of(claim: &Claim) -> Self {
        match claim.status.allocated_resource_statuses.storage.as_deref() {
            None | Some("") => Self::None,
            Some(IN_PROGRESS) => Self::InProgress,
            Some(INFEASIBLE) => Self::Infeasible,
            Some(FOR_NODE | "NodeResizeInProgress") => Self::WithNode,
            Some("NodeResizeInfeasible") => Self::NodeInfeasible,
            Some(_) => Self::Unknown,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Facts {
    pub state: State,
    pub request: i64,
    pub allocated: Option<i64>,
    pub volume: i64,
    pub waits_for_node: bool,
}

impl Facts {
    pub fn read(claim: &Claim, volume: &Volume) -> Result<Self> {
        Ok(Self {
            state: State::of(claim),
            request: claim.requested_bytes()?,
            allocated: claim.status.allocated_resources.bytes()?,
            volume: volume.spec.capacity.bytes()?.unwrap_or(0),
            waits_for_node: claim.status.condition(NODE_PENDING).is_some_and(|pending| pending.status == "True"),
        })
    }

    /// A size that the driver may still be working towards is kept until it has refused.
    pub fn target(self, was_refused: bool, on_node_only: bool) -> Option<i64> {
        let (request, allocated) = (self.request, self.allocated.unwrap_or(self.request));
        match (self.state, self.volume < request) {
            (State::None | State::Infeasible | State::Unknown, true) => Some(request),
            (State::InProgress, true) if was_refused => Some(request),
            (State::WithNode, is_short) => (is_short && self.volume < allocated).then_some(allocated),
            (State::NodeInfeasible, false) if on_node_only => Some(request),
            // An old allocation says nothing of a volume that has been grown by other means since.
            (State::None, false) if self.allocated.is_some_and(|allocated| allocated >= request) => Some(allocated),
            (State::None | State::Unknown, false) => (!self.waits_for_node).then_some(request),
            (State::InProgress | State::Infeasible | State::NodeInfeasible, _) => Some(allocated),
        }
    }

    /// Without `RecoverVolumeExpansionFailure`.
    pub fn legacy_target(self) -> Option<i64> {
        (self.volume < self.request || !self.waits_for_node).then_some(self.request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets() {
        // The request is 5, and the allocation, where there is one, 9.
        for (state, volume, facts, expected) in [
            (State::None, 1, "allocated", Some(5)),
            (State::None, 9, "allocated", Some(9)),
            (State::None, 5, "", Some(5)),
            (State::None, 5, "waits", None),
            (State::InProgress, 1, "allocated", Some(9)),
            (State::InProgress, 1, "allocated refused", Some(5)),
            (State::InProgress, 9, "allocated refused", Some(9)),
            (State::InProgress, 1, "", Some(5)),
            (State::Infeasible, 1, "allocated", Some(5)),
            (State::Infeasible, 5, "allocated", Some(9)),
            (State::WithNode, 1, "allocated", Some(9)),
            (State::WithNode, 9, "allocated", None),
            (State::NodeInfeasible, 1, "allocated", Some(9)),
            (State::NodeInfeasible, 9, "allocated", Some(9)),
            (State::NodeInfeasible, 9, "allocated node-only", Some(5)),
            (State::Unknown, 1, "allocated waits", Some(5)),
            (State::Unknown, 5, "allocated waits", None),
        ] {
            let is = |fact| facts.split(' ').any(|word| word == fact);
            let all = Facts {
                state,
                request: 5,
                allocated: is("allocated").then_some(9),
                volume,
                waits_for_node: is("waits"),
            };
            assert_eq!(all.target(is("refused"), is("node-only")), expected, "{state:?} {volume} {facts}");
        }
    }

    #[test]
    fn a_node_finishes_one_expansion_before_the_next_begins() {
        let facts = Facts { state: State::WithNode, request: 9, allocated: Some(5), volume: 5, waits_for_node: true };
        assert_eq!((facts.target(false, false), facts.legacy_target()), (None, Some(9)));
        assert_eq!(Facts { volume: 9, ..facts }.legacy_target(), None);
    }
}
