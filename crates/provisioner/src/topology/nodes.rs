//! The topology of the cluster's nodes, or of the one node that this process serves.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use anyhow::{Context, Result};
use cluster::view::{CsiNode, Node, Strings};
use cluster::{Cache, Id, Term, Topic, Watch, kind};
use csi::v1::NodeGetInfoRequest;

use super::Terms;
use crate::capacity;
use crate::context::Queues;

type Keys = Vec<String>;

pub(crate) enum Nodes {
    Unused,
    Local { name: String, term: Strings },
    Watched(Box<Watched>),
}

pub(crate) struct Watched {
    labels: Cache<Node, Labels>,
    /// The driver's topology keys on each node; none where it has not registered.
    keys: Cache<CsiNode, Option<Keys>>,
    /// Saves a pass over all nodes for each claim. Emptied when any node changes.
    terms_by_keys: Rc<RefCell<BTreeMap<Keys, Rc<Terms>>>>,
}

/// `key=value` lines in one string, which is several times smaller than a map.
#[derive(PartialEq)]
struct Labels(Box<str>);

impl Labels {
    fn new(labels: &Strings) -> Self {
        Self(labels.iter().flat_map(|(key, value)| [key.as_str(), "=", value, "\n"]).collect::<String>().into())
    }

    fn term(&self, keys: &[String]) -> Option<Strings> {
        let value = |key: &str| self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        keys.iter().map(|key| Some((key.clone(), value(key)?.into()))).collect()
    }
}

/// Any node's labels or registration.
pub(crate) fn any_node() -> Topic {
    Topic::new("nodes")
}

impl Nodes {
    pub async fn open(term: &Term, local: Option<&str>, needed: bool, queues: &Queues) -> Self {
        if let Some(name) = local {
            let ask = async || Ok(term.driver.call(NodeGetInfoRequest {}).await.done()?);
            let topology = term.insist("ask the driver about this node", ask).await.accessible_topology;
            Self::Local { name: name.into(), term: topology.unwrap_or_default().segments }
        } else if needed {
            Self::Watched(Watched::open(term, queues).into())
        } else {
            Self::Unused
        }
    }

    pub async fn synced(&self) {
        if let Self::Watched(watched) = self {
            watched.labels.synced().await;
            watched.keys.synced().await;
        }
    }

    pub fn local_term(&self) -> Option<&Strings> {
        match self {
            Self::Local { term, .. } => Some(term),
            _ => None,
        }
    }

    /// Nothing if the node is gone.
    pub fn term_of(&self, node: &str) -> Result<Option<Strings>> {
        let term = match self {
            Self::Unused => return Ok(None),
            Self::Local { name, term } => (name == node).then(|| term.clone()),
            Self::Watched(watched) => watched.term_of(node)?,
        };
        anyhow::ensure!(
            term.as_ref().is_none_or(|term| !term.is_empty()),
            "the driver reports no topology on node {node}"
        );
        Ok(term)
    }

    /// One term for each node that has the keys of `like`, or else those of the first node with the driver.
    pub fn cluster_terms(&self, like: Option<&Strings>) -> Rc<Terms> {
        match self {
            Self::Watched(watched) => watched.cluster_terms(like),
            _ => Terms::new(self.local_term().filter(|term| !term.is_empty()).cloned().into_iter().collect()),
        }
    }

    /// The distinct topologies of the nodes on which the driver runs.
    pub fn segments(&self) -> BTreeSet<Strings> {
        match self {
            Self::Watched(watched) => {
                let segment =
                    |(id, keys): (Id, Rc<Option<Keys>>)| watched.labels.named("", id.name())?.1.term((*keys).as_ref()?);
                watched.keys.all().into_iter().filter_map(segment).collect()
            }
            _ => self.local_term().cloned().into_iter().collect(),
        }
    }
}

impl Watched {
    fn open(term: &Term, queues: &Queues) -> Self {
        let terms_by_keys = Rc::<RefCell<BTreeMap<_, _>>>::default();
        let (queues, remembered) = (queues.clone(), terms_by_keys.clone());
        let changed = Rc::new(move |node: &Id| {
            remembered.borrow_mut().clear();
            queues.claims.wake(kind::NODE.of(node));
            queues.claims.wake(any_node());
            capacity::replan(&queues.segments);
        });
        let (driver, also_changed) = (term.driver.info().name.clone(), changed.clone());
        let keys_of = move |node: CsiNode| {
            Some(node.into_registration(&driver).map(|found| found.topology_keys.unwrap_or_default()))
        };
        let labels_of = |node: Node| Some(Labels::new(&node.metadata.labels));
        Self {
            labels: Cache::open(&term.api, Watch::default(), labels_of, move |change| changed(&change.id)),
            keys: Cache::open(&term.api, Watch::default(), keys_of, move |change| also_changed(&change.id)),
            terms_by_keys,
        }
    }

    fn term_of(&self, node: &str) -> Result<Option<Strings>> {
        let (Some((_, keys)), Some((_, labels))) = (self.keys.named("", node), self.labels.named("", node)) else {
            return Ok(None);
        };
        let keys = (*keys).as_ref().with_context(|| format!("the driver has not registered on node {node}"))?;
        labels.term(keys).map(Some).with_context(|| format!("node {node} lacks one of the labels {keys:?}"))
    }

    fn cluster_terms(&self, like: Option<&Strings>) -> Rc<Terms> {
        let wanted: Keys = like.into_iter().flat_map(Strings::keys).cloned().collect();
        if let Some(terms) = self.terms_by_keys.borrow().get(&wanted) {
            return terms.clone();
        }
        let keys = if like.is_some() { Some(wanted.clone()) } else { self.first_keys() };
        let nodes = self.labels.all();
        let terms = Terms::new(nodes.iter().filter_map(|(_, labels)| labels.term(keys.as_ref()?)).collect());
        self.terms_by_keys.borrow_mut().insert(wanted, terms.clone());
        terms
    }

    fn first_keys(&self) -> Option<Keys> {
        let usable =
            |(id, _): &(Id, _)| self.term_of(id.name()).is_ok_and(|term| term.is_some_and(|term| !term.is_empty()));
        self.keys.all().into_iter().find(usable).and_then(|(_, keys)| (*keys).clone())
    }
}
