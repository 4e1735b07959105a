//! All that one term knows.

use cluster::view::{Node, Strings};
use cluster::{Cache, NoDriver, Queue, Term, Watch};
use futures::future::OptionFuture;
use snapshots::{Group, Single};

use crate::claims::Claims;
use crate::members::Volumes;
use crate::side::Side;
use crate::{Options, SnapshotController};

pub(crate) struct Context<'a> {
    pub term: &'a Term<NoDriver>,
    pub options: &'a Options,
    pub singles: Side<Single>,
    pub groups: Option<Groups>,
    pub claims: Claims,
    /// The labels of each node, in distributed mode.
    pub nodes: Option<Cache<Node, Strings>>,
}

pub(crate) struct Groups {
    pub side: Side<Group>,
    pub volumes: Volumes,
}

#[derive(Clone)]
pub(crate) struct Queues {
    /// These two are keyed by name, as a content may know no more of its snapshot.
    pub singles: Queue,
    pub groups: Option<Queue>,
    /// Claims whose finalizer may have to come or go: those that somebody waits for, and the rest.
    pub urgent_claims: Queue,
    pub claims: Queue,
}

impl Queues {
    pub fn wake(&self, topic: impl Into<cluster::Topic> + Copy) {
        self.singles.wake(topic);
        self.groups.iter().for_each(|groups| groups.wake(topic));
    }
}

pub(crate) fn any_node() -> cluster::Topic {
    cluster::Topic::new("any node")
}

impl<'a> Context<'a> {
    /// The claims are not waited for: a new snapshot reads its own, and steps that need them all wait then.
    pub async fn open(
        &SnapshotController { options, groups }: &SnapshotController<'a>,
        term: &'a Term<NoDriver>,
    ) -> Self {
        let [singles, urgent_claims, claims] =
            ["snapshot-controller-snapshot", "snapshot-controller-claim-urgent", "snapshot-controller-claim"]
                .map(Queue::new);
        let groups = groups.then(|| Queue::new("snapshot-controller-group-snapshot"));
        let (api, queues) = (&term.api, Queues { singles, groups, urgent_claims, claims });
        let singles = Side::open(api, &queues, &queues.singles);
        let groups = queues
            .groups
            .as_ref()
            .map(|queue| Groups { side: Side::open(api, &queues, queue), volumes: Volumes::open(api) });
        let nodes = options.enable_distributed_snapshotting.then(|| {
            let queues = queues.clone();
            Cache::open(
                api,
                Watch::default(),
                |node: Node| Some(node.metadata.labels),
                move |_| queues.wake(any_node()),
            )
        });
        let claims = Claims::open(api, queues);
        singles.synced().await;
        OptionFuture::from(groups.as_ref().map(|groups| groups.side.synced())).await;
        OptionFuture::from(nodes.as_ref().map(Cache::synced)).await;
        Self { term, options, singles, groups, claims, nodes }
    }

    pub async fn run(&self) {
        log::info!("Serving snapshots");
        let groups = self.groups.as_ref().map(|groups| groups.side.run(self));
        tokio::join!(self.singles.run(self), OptionFuture::from(groups), self.tend_claims());
    }
}
