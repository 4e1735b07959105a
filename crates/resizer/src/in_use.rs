//! For drivers that expand only volumes that are not in use.
//!
//! Pods are watched only while such a driver has refused some claim, and only those that name a claim with work open
//! are kept.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use cluster::view::Pod;
use cluster::{Cache, Change, Id, Pass, Queue, Selection, Topic, Watch};
use tokio::time::timeout;

use crate::context::Context;

/// Roles often grant nothing on Pods. The driver then gets asked again, and guards itself.
const LIST_WAIT: Duration = Duration::from_secs(5);
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

pub(crate) struct InUse {
    queue: Queue,
    suspects: RefCell<BTreeSet<Id>>,
    pods: RefCell<Option<Rc<Pods>>>,
}

struct Pods {
    /// The claims, without UIDs, whose Pods are kept.
    covered: Rc<BTreeSet<Id>>,
    cache: Cache<Pod, Vec<Id>>,
}

fn use_of(claim: &Id) -> Topic {
    Topic::new(("use", claim.namespace(), claim.name()))
}

impl InUse {
    pub fn new(queue: Queue) -> Self {
        Self { queue, suspects: RefCell::default(), pods: RefCell::default() }
    }

    pub fn suspect(&self, claim: &Id) {
        self.suspects.borrow_mut().insert(claim.clone());
    }

    pub fn clear(&self, claim: &Id) {
        if self.suspects.borrow_mut().remove(claim) && self.suspects.borrow().is_empty() {
            self.pods.take();
        }
    }

    /// The name of a Pod that uses a suspect claim. When that Pod ends, the claim's wait does too.
    pub async fn user(&self, context: &Context<'_>, pass: &Pass) -> Option<String> {
        if !self.suspects.borrow().contains(&pass.key) {
            return None;
        }
        let claim = pass.key.without_uid();
        pass.depends_on(use_of(&claim));
        let open = self.pods.borrow().clone().filter(|pods| pods.covered.contains(&claim));
        let pods = open.unwrap_or_else(|| self.watch(context));
        timeout(LIST_WAIT, pods.cache.synced()).await.ok()?;
        pods.cache.indexed(claim.as_str()).first().map(|(pod, _)| pod.name().into())
    }

    /// Covers all claims with work open, so that a batch of refusals costs one list.
    fn watch(&self, context: &Context) -> Rc<Pods> {
        let namespaces: BTreeSet<_> = self.suspects.borrow().iter().map(|claim| claim.namespace().to_owned()).collect();
        let namespace = namespaces.first().filter(|_| namespaces.len() == 1).map_or("", String::as_str);
        let open = context.claims.all().into_iter().map(|(claim, _)| claim.without_uid());
        let covered: Rc<BTreeSet<_>> =
            Rc::new(open.filter(|claim| ["", claim.namespace()].contains(&namespace)).collect());
        let (wanted, queue) = (covered.clone(), self.queue.clone());
        let keep = move |pod: Pod| {
            let claims = pod.claims().map(|claim| Id::new(&pod.metadata.namespace, &claim, ""));
            Some(claims.filter(|claim| wanted.contains(claim)).collect::<Vec<_>>()).filter(|claims| !claims.is_empty())
        };
        let wake = move |change: Change<Vec<Id>>| {
            change.old.iter().flat_map(|claims| claims.iter()).for_each(|claim| queue.wake(use_of(claim)));
        };
        let watch = Watch::of(Selection::fields(namespace, UNFINISHED.into())).optional();
        let cache =
            Cache::open_indexed(&context.term.api, watch, keep, |claims| claims.iter().map(Id::as_str).collect(), wake);
        let pods = Rc::new(Pods { covered, cache });
        // A Pod that ends between the old watch and the new one would wake nobody.
        if self.pods.replace(Some(pods.clone())).is_some() {
            self.suspects.borrow().iter().for_each(|claim| self.queue.wake(use_of(claim)));
        }
        pods
    }
}
