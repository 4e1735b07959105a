//! Telling claims that the node of their Pod has failed. Only a failed node's Pods are ever read.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use cluster::view::{Condition, Meta, Pod};
use cluster::{Cache, Change, Id, Pass, Queue, Selection, Setback, Subject, Watch, impl_view, kind};
use jiff::Timestamp;
use serde::Deserialize;
use tokio::time::Instant;

use crate::Context;

/// How long a node may be unready before it counts as failed, and the time between reports.
const GRACE: Duration = Duration::from_mins(5);

#[derive(Default, Deserialize)]
#[serde(default)]
struct Node {
    metadata: Meta,
    status: NodeStatus,
}

impl_view!(Node, kind::NODE);

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    phase: String,
    conditions: Vec<Condition>,
}

/// Ready nodes take no memory.
#[derive(PartialEq)]
enum Trouble {
    Terminated,
    UnreadySince(Option<Timestamp>),
}

impl Trouble {
    fn of(Node { status, .. }: Node) -> Option<Self> {
        match status.conditions.iter().find(|condition| condition.r#type == "Ready") {
            _ if status.phase == "Terminated" => Some(Self::Terminated),
            Some(ready) if ready.status == "True" => None,
            ready => Some(Self::UnreadySince(ready.and_then(|ready| ready.last_transition_time))),
        }
    }

    fn grace_left(&self, first_seen: Instant) -> Duration {
        let Self::UnreadySince(since) = self else { return Duration::ZERO };
        GRACE.saturating_sub(since.and_then(cluster::time::since).unwrap_or_default().max(first_seen.elapsed()))
    }
}

struct Case {
    first_seen: Instant,
    told: BTreeSet<Id>,
}

impl Context<'_> {
    pub async fn watch_nodes(&self) {
        let (queue, cases) = (Queue::new("csi-monitor-node-queue"), RefCell::default());
        let due = queue.clone();
        let on_change = move |change: Change<Trouble>| due.add(&change.id, change.urgency);
        let nodes = Cache::open(&self.term.api, Watch::default(), Trouble::of, on_change);
        let serve = async |pass: &Pass| match nodes.get(&pass.key) {
            Some(trouble) => self.report_failure(&pass.key, &trouble, &cases).await,
            None => Ok(self.report_recovery(&pass.key, &cases).await?),
        };
        queue.run(self.term, self.options.worker_threads, serve).await;
    }

    async fn report_failure(
        &self,
        node: &Id,
        trouble: &Trouble,
        cases: &RefCell<BTreeMap<Id, Case>>,
    ) -> Result<(), Setback> {
        let new = Case { first_seen: Instant::now(), told: BTreeSet::new() };
        let left = trouble.grace_left(cases.borrow_mut().entry(node.clone()).or_insert(new).first_seen);
        if !left.is_zero() {
            return Err(Setback::wait(left));
        }
        for (claim, pods) in self.claims_on(node).await? {
            let message =
                format!("Node {node} has failed, and with it these Pods of claim {claim}: {}", pods.join(", "));
            self.term.events.warning(Subject(kind::CLAIM, claim.clone()), "NodeFailed", message);
            cases.borrow_mut().get_mut(node).map(|case| case.told.insert(claim));
        }
        Err(Setback::wait(GRACE))
    }

    async fn report_recovery(&self, node: &Id, cases: &RefCell<BTreeMap<Id, Case>>) -> Result<()> {
        // A node also leaves the cache when it is deleted.
        let was_told = cases.borrow().get(node).is_some_and(|case| !case.told.is_empty());
        let live = if was_told { self.term.api.get::<Node>(kind::NODE.of(node)).await? } else { None };
        let is_back = live.is_some_and(|live| live.metadata.id() == *node);
        for claim in cases.borrow_mut().remove(node).filter(|_| is_back).into_iter().flat_map(|case| case.told) {
            // Upstream makes this a Warning, and alerts are written for that.
            self.term.events.warning(
                Subject(kind::CLAIM, claim),
                "NodeRecovered",
                format!("Node {node} is ready again"),
            );
        }
        Ok(())
    }

    /// Our claims that the node's Pods use, each with those Pods.
    async fn claims_on(&self, node: &Id) -> Result<BTreeMap<Id, Vec<String>>> {
        let mut users = BTreeMap::<_, Vec<_>>::new();
        let note = |pod: Pod| {
            for claim in pod.claims() {
                for (_, volume) in self.volumes.indexed(Id::new(&pod.metadata.namespace, &claim, "").as_str()) {
                    users.entry(volume.claim.clone()).or_default().push(pod.metadata.name.clone());
                }
            }
        };
        self.term.api.list(Selection::fields("", format!("spec.nodeName={node}")), note).await?;
        Ok(users)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_node_fails_after_five_minutes_by_its_own_account_or_ours() {
        let (first_seen, hour) = (Instant::now(), Duration::from_hours(1));
        let [long_ago, future] =
            [Timestamp::now() - hour, Timestamp::now() + hour].map(|time| Trouble::UnreadySince(Some(time)));
        let left = || {
            [&Trouble::Terminated, &long_ago, &future, &Trouble::UnreadySince(None)]
                .map(|t| t.grace_left(first_seen).as_secs())
        };
        assert_eq!(left(), [0, 0, 300, 300]);
        tokio::time::advance(GRACE).await;
        assert_eq!(left(), [0; 4]);
    }
}
