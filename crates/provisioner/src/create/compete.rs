//! With one provisioner on each node, the nodes race for a claim that binds immediately.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use cluster::view::{Claim, Class};
use cluster::{Id, Pass, Setback, kind};
use csi::v1::{GetCapacityRequest, Topology};
use serde_json::Value;
use tokio::time::Instant;

use crate::claim::SELECTED_NODE;
use crate::context::Context;
use crate::topology::Terms;

const CAPACITY_RECHECK: Duration = Duration::from_mins(1);

/// For each claim, when this node will bid for it, and how many of its bids have failed.
#[derive(Default)]
pub(crate) struct Contests(RefCell<BTreeMap<Id, (Instant, u32)>>);

impl Contests {
    pub fn forget(&self, claim: &Id) {
        self.0.borrow_mut().remove(claim);
    }
}

impl Context<'_> {
    /// Provisioning follows when the watch shows that this node has won.
    pub(super) async fn compete(
        &self,
        pass: &Pass,
        claim: &Claim,
        class: Rc<Class>,
        node: &str,
    ) -> Result<(), Setback> {
        let (class, _) = self.class_for_driver(class)?;
        let here = self.nodes.local_term().cloned().unwrap_or_default();
        let restricted = self.uses_topology() && !class.allowed_topologies.is_empty();
        let allowed = !restricted || Terms::allowed_by(&class.allowed_topologies)?.admit(&here).is_some();
        if !allowed || !self.settings.flags.node_deployment_immediate_binding {
            return Ok(());
        }
        let contest = self.contests.0.borrow().get(&pass.key).copied();
        let (due, failures) = contest.unwrap_or_else(|| (self.next_bid(0), 0));
        self.contests.0.borrow_mut().insert(pass.key.clone(), (due, failures));
        if due > Instant::now() {
            return Err(Setback::wait(due - Instant::now()));
        }
        self.contests.forget(&pass.key);
        if !self.has_room(claim, &class, Topology { segments: here }).await {
            return Err(Setback::wait(CAPACITY_RECHECK));
        }
        let bid = |claim: &mut Value| {
            let selected = &mut claim["metadata"]["annotations"][SELECTED_NODE];
            let is_free = selected.as_str().is_none_or(str::is_empty);
            *selected = node.into();
            is_free
        };
        self.term.api.edit(kind::CLAIM, &pass.key, &bid).await.map(drop).map_err(|error| {
            self.contests.0.borrow_mut().insert(pass.key.clone(), (self.next_bid(failures + 1), failures + 1));
            error.into()
        })
    }

    /// Random, so that the first bid is usually the only one.
    fn next_bid(&self, failures: u32) -> Instant {
        let (base, max) =
            (self.settings.flags.node_deployment_base_delay, self.settings.flags.node_deployment_max_delay);
        let latest = base.saturating_mul(2_u32.saturating_pow(failures)).min(max);
        Instant::now() + latest.saturating_sub(base.mul_f64(fastrand::f64()))
    }

    /// In doubt, yes: the winner's attempt then reports what is wrong.
    async fn has_room(&self, claim: &Claim, class: &Class, here: Topology) -> bool {
        let Ok(request) = self.basic_request(claim, class) else { return true };
        let question = GetCapacityRequest {
            volume_capabilities: request.capabilities(&class.mount_options).unwrap_or_default(),
            parameters: request.parameters,
            accessible_topology: Some(here).filter(|here| !here.segments.is_empty()),
        };
        let answer = self.term.driver.call(question).await.done();
        answer.map_or(true, |answer| answer.available_capacity >= request.bytes)
    }
}
