//! Tells the scheduler how much room each class has in each topology segment.

mod object;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use cluster::view::{Class, NodeTerm, Strings};
use cluster::{Api, Cache, Change, Id, Pass, Queue, Selection, Setback, Urgency, Watch, kind};
use csi::v1::{GetCapacityRequest, Topology};
use object::{Object, Published};
use prometheus::IntGauge;
use serde_json::{Value, json};
use sidecar::metrics::register;

use crate::context::Context;

/// Nodes and objects change in bursts, and each plan looks at all of them.
const PLAN_SPACING: Duration = Duration::from_millis(200);

static GAUGES: LazyLock<[IntGauge; 3]> = LazyLock::new(|| {
    [
        ("csistoragecapacities_desired_goal", "Capacity objects that should exist."),
        ("csistoragecapacities_desired_current", "Capacity objects that should exist, and do."),
        ("csistoragecapacities_obsolete", "Capacity objects that are to be removed."),
    ]
    .map(|(name, help)| register(IntGauge::new(name, help)))
});

/// The objects that should exist. It stays empty unless capacity is published.
pub(crate) struct Capacity {
    wanted: RefCell<BTreeMap<Id, Wanted>>,
    queue: Queue,
}

#[derive(Clone, PartialEq)]
struct Wanted {
    class: Rc<Class>,
    segment: Rc<Strings>,
}

/// The classes, nodes or objects have changed.
pub(crate) fn replan(segments: &Queue) {
    segments.add(&Id::new("", "capacity", ""), Urgency::Fresh);
}

impl Capacity {
    pub fn new() -> Self {
        Self { wanted: RefCell::default(), queue: Queue::new("csistoragecapacity") }
    }

    /// A volume came or went in the segments that `terms` select, or anywhere in the class if there are none.
    pub fn refresh(&self, class: &str, terms: &[NodeTerm]) {
        for (slot, wanted) in self.wanted.borrow().iter() {
            let affected = if terms.is_empty() {
                slot.name() == class
            } else {
                terms.iter().any(|term| term.matches(&wanted.segment))
            };
            if affected {
                self.queue.add_unless_waiting(slot, Urgency::Fresh);
            }
        }
    }
}

struct Publisher<'a> {
    context: &'a Context<'a>,
    api: Api,
    namespace: &'a str,
    labels: Strings,
    owner: Option<Value>,
    objects: Cache<Object, Published>,
}

impl Context<'_> {
    /// Returns when the term stops, or if the owner that the flags describe does not exist.
    pub async fn publish_capacity(&self) -> Result<()> {
        let Some(publisher) = self.term.unless_stopping(Publisher::open(self)).await.transpose()?.flatten() else {
            return Ok(());
        };
        let (term, flags, Capacity { wanted, queue }) = (self.term, &self.settings.flags, &self.capacity);
        let plan = async |_: &Pass| {
            publisher.plan();
            tokio::time::sleep(PLAN_SPACING).await;
            Ok(())
        };
        let poll = async || wanted.borrow().keys().for_each(|slot| queue.add_unless_waiting(slot, Urgency::Backlog));
        replan(&self.queues.segments);
        tokio::join!(
            term.repeat(flags.capacity_poll_interval, poll),
            self.queues.segments.run(term, 1, plan),
            queue.run(term, flags.capacity_threads, async |pass| publisher.publish(&pass.key).await),
        );
        Ok(())
    }
}

impl<'a> Publisher<'a> {
    async fn open(context: &'a Context<'a>) -> Result<Option<Self>> {
        let (term, flags) = (context.term, &context.settings.flags);
        let Some(settings) = &context.settings.capacity else { return Ok(None) };
        let namespace = &settings.namespace;
        let owner = match &settings.owner {
            Some((pod, level)) => Some(object::owner(term, namespace, pod, *level).await?),
            None => None,
        };
        let api = term.api.with_rate(cluster::rate(flags.kube_api_capacity_qps, flags.kube_api_capacity_burst));
        let labels = object::labels(term.driver.name(), context.settings.node.as_deref());
        let selector: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let watch =
            Watch::of(Selection { namespace: namespace.clone(), labels: selector.join(","), ..Selection::default() });
        let segments = context.queues.segments.clone();
        let on_change = move |change: Change<Published>| {
            if change.touches(|object| &object.slot) {
                replan(&segments);
            }
        };
        let objects = Cache::open_indexed(
            &api,
            watch,
            |object| Some(Published::of(object)),
            |object| vec![object.slot.uid()],
            on_change,
        );
        objects.synced().await;
        Ok(Some(Self { context, api, namespace, labels, owner, objects }))
    }

    fn plan(&self) {
        let (Capacity { wanted: known, queue }, wanted) = (&self.context.capacity, self.wanted());
        let mut present = 0;
        for (slot, now) in &wanted {
            let count = self.objects.indexed(slot.uid()).len();
            present += usize::from(count > 0);
            if known.borrow().get(slot) != Some(now) {
                queue.add(slot, Urgency::Fresh);
            } else if count != 1 && !queue.contains(slot) {
                queue.add(slot, Urgency::Backlog);
            }
        }
        let objects = self.objects.all();
        for (_, object) in objects.iter().filter(|(_, object)| !wanted.contains_key(&object.slot)) {
            queue.add(&object.slot, Urgency::Fresh);
        }
        for (gauge, count) in GAUGES.iter().zip([wanted.len(), present, objects.len() - present]) {
            gauge.set(count.try_into().unwrap_or(i64::MAX));
        }
        known.replace(wanted);
    }

    fn wanted(&self) -> BTreeMap<Id, Wanted> {
        let context = self.context;
        let segments: Vec<_> = context.nodes.segments().into_iter().map(Rc::new).collect();
        let is_published = |class: &Rc<Class>| {
            class.provisioner == context.term.driver.name()
                && (class.waits_for_consumer() || context.settings.flags.capacity_for_immediate_binding)
        };
        let classes = context.classes.all().into_iter().map(|(_, class)| class).filter(is_published);
        let pairs = classes.flat_map(|class| {
            segments.iter().map(move |segment| Wanted { class: class.clone(), segment: segment.clone() })
        });
        pairs.map(|wanted| (object::slot(&wanted.class.metadata.name, Some(&wanted.segment)), wanted)).collect()
    }

    async fn publish(&self, slot: &Id) -> Result<(), Setback> {
        let wanted = self.context.capacity.wanted.borrow().get(slot).cloned();
        let mut objects = self.objects.indexed(slot.uid());
        let kept = wanted.as_ref().and_then(|_| objects.pop());
        for (surplus, _) in objects {
            self.api.delete(kind::CAPACITY, &surplus).await?;
        }
        let Some(Wanted { class, segment }) = wanted else { return Ok(()) };
        let accessible_topology = Some(Topology { segments: (*segment).clone() });
        let question =
            GetCapacityRequest { parameters: class.parameters.clone(), accessible_topology, ..Default::default() };
        let (answer, owner) = (self.context.term.driver.call(question).await.done()?, self.owner.as_ref());
        let written = match kept {
            Some((_, published)) if published.says(&answer, owner) => None,
            Some((id, _)) => {
                let update = |object: &mut Value| {
                    object::fill(object, &answer, owner);
                    true
                };
                self.api.edit(kind::CAPACITY, &id, &update).await?
            }
            None => {
                let metadata = json!({"generateName": "csisc-", "labels": self.labels});
                let mut object = json!({"metadata": metadata, "storageClassName": class.metadata.name, "nodeTopology": {"matchLabels": segment}});
                object::fill(&mut object, &answer, owner);
                Some(self.api.create(kind::CAPACITY.within(self.namespace), &object).await?)
            }
        };
        if let Some(written) = written {
            self.objects.record(serde_json::from_value::<Object>(written)?);
        }
        Ok(())
    }
}
