//! From a claim to a PersistentVolume.
//!
//! [`prepare`] freezes a request, the journal stores it, [`call`] sends it, and [`save`] records the reply.
//! Whatever interrupts that, [`replay`] picks the entry up again.

mod call;
mod compete;
mod manifest;
mod prepare;
mod replay;
mod save;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use cluster::view::{AnyObject, Claim, Class};
use cluster::{Id, Pass, Setback, Subject, kind};
pub(crate) use compete::Contests;
pub(crate) use save::HandleScan;
use serde_json::Value;
use tokio::time::Instant;

use crate::claim::{SELECTED_NODE, selected_node};
use crate::context::Context;
use crate::journal::{self, Open};
use crate::metrics::PROVISION;
use crate::source::Source;
use crate::topology::WrongNode;

const STARTED: &str = "Provisioning";
const FAILED: &str = "ProvisioningFailed";
const INFEASIBLE_HOLD: Duration = Duration::from_mins(5);

/// The error for which asking again soon is pointless.
#[derive(Debug, thiserror::Error)]
#[error("the driver rejects the request, so it is not repeated for five minutes unless the class is replaced")]
struct Infeasible;

/// How an attempt ended, short of an error.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Saved,
    /// The entry needed no volume to be saved, or has been parked.
    Closed,
}

impl Context<'_> {
    pub async fn serve_claim(&self, pass: &Pass) -> Result<(), Setback> {
        if !self.volumes.is_synced() && !self.is_plainly_new(&pass.key).await? {
            self.synced().await;
        }
        while let Some(open) = self.journal.open_for(&pass.key) {
            self.synced().await;
            let labels = [
                &*open.entry.class.name,
                open.entry.request.copy.as_ref().map_or("", |copy| copy.source.kind.kind().name),
            ];
            self.attempt(pass, labels, self.replay(pass, open.clone())).await?;
        }
        let tracked = self.claims.get(&pass.key);
        let Some(claim) = tracked.as_ref().and_then(|tracked| tracked.waiting.as_deref()) else {
            self.contests.forget(&pass.key);
            return Ok(());
        };
        let Some(class) = self.class_to_serve(pass, claim).await? else { return Ok(()) };
        let source = claim.spec.data_source.as_ref().map_or("", |source| &source.kind);
        let labels = [claim.spec.storage_class_name.as_deref().unwrap_or_default(), source];
        self.attempt(pass, labels, self.begin(pass, claim, class)).await
    }

    /// Whether a claim can be served before all volumes are known: it copies nothing, and a live read shows that no
    /// volume has the name that only its own can have.
    async fn is_plainly_new(&self, id: &Id) -> Result<bool> {
        let (name, tracked) = (self.settings.volume_name(id.uid()), self.claims.get(id));
        let claim = tracked.as_ref().and_then(|tracked| tracked.waiting.as_deref());
        let is_plain = claim.is_some_and(|claim| claim.data_source().is_none()) && name.ends_with(id.uid());
        Ok(is_plain && self.term.api.get::<AnyObject>(kind::VOLUME.named(&name)).await?.is_none())
    }

    /// The claim's class, if the claim is ours to serve now.
    async fn class_to_serve(&self, pass: &Pass, claim: &Claim) -> Result<Option<Rc<Class>>, Setback> {
        let (node, our_node) = (selected_node(claim), self.settings.node.as_deref());
        let elsewhere = node.zip(our_node).is_some_and(|(node, ours)| node != ours);
        if elsewhere || !self.volumes.indexed(&claim.metadata.uid).is_empty() {
            return Ok(None);
        }
        pass.depends_on(kind::CLASS.named(claim.class_name()));
        let class = self
            .class(claim.class_name())
            .ok_or_else(|| anyhow!("StorageClass {:?} does not exist", claim.class_name()))?;
        if !migration::stands_for(&class.provisioner, self.term.driver.name())
            || (class.waits_for_consumer() && node.is_none())
        {
            return Ok(None);
        }
        if let (Some(ours), None) = (our_node, node) {
            return self.compete(pass, claim, class, ours).await.map(|()| None);
        }
        Ok(Some(class))
    }

    async fn begin(&self, pass: &Pass, claim: &Claim, class: Rc<Class>) -> Result<Ending> {
        self.check_source_access(pass, claim).await?;
        if let Some(source) = claim.data_source().filter(|_| Source::of(claim).is_none()) {
            let message = format!("Leaving this claim to the volume populator for {}", source.kind);
            self.term.events.normal(subject(&pass.key), STARTED, message);
            return Ok(Ending::Closed);
        }
        let open = self.prepare(pass, claim, class).await?;
        if let Err(error) = self.journal.store(self.term, &open).await {
            self.close(&open);
            return Err(error);
        }
        self.call(pass, &open, replay::Fate::Wanted).await
    }

    /// Runs one attempt, and tells the user and the metrics how it went.
    async fn attempt(
        &self,
        pass: &Pass,
        labels: [&str; 2],
        work: impl Future<Output = Result<Ending>>,
    ) -> Result<(), Setback> {
        let (began, subject) = (Instant::now(), subject(&pass.key));
        let result = self
            .term
            .events
            .if_slow(subject.clone(), STARTED, "Creating a volume for this claim", Box::pin(work))
            .await;
        if !matches!(result, Ok(Ending::Closed)) {
            PROVISION.count(&labels, began, result.is_ok());
        }
        let Err(error) = result else { return Ok(()) };
        if error.is::<WrongNode>() && self.unselect_node(&pass.key).await {
            self.term.events.warning(subject, FAILED, format!("{error:#}"));
            return Ok(());
        }
        let hold = if error.is::<Infeasible>() { INFEASIBLE_HOLD } else { Duration::ZERO };
        Err(Setback::from(error).warn(subject, FAILED).hold(hold))
    }

    /// Hands the claim back to the scheduler. Returns whether that worked.
    async fn unselect_node(&self, claim: &Id) -> bool {
        let unselect = |claim: &mut Value| {
            claim["metadata"]["annotations"].as_object_mut().and_then(|all| all.remove(SELECTED_NODE)).is_some()
        };
        let edited = self.term.api.edit(kind::CLAIM, claim, &unselect).await;
        let edited = edited
            .inspect_err(|error| log::warn!(claim:%, err:% = error; "Cannot hand the claim back to the scheduler"));
        let edited = edited.ok().flatten().and_then(|claim| serde_json::from_value::<Claim>(claim).ok());
        edited.is_some_and(|claim| {
            let unselected = selected_node(&claim).is_none();
            self.claims.record(claim);
            unselected
        })
    }

    /// Ends a journal entry.
    pub fn close(&self, open: &Open) {
        self.journal.close(open);
        self.after_entry(open);
    }

    async fn park(&self, open: &Open, why: &str) -> Result<Ending> {
        self.journal.park(self.term, open, why).await?;
        self.after_entry(open);
        Ok(Ending::Closed)
    }

    fn after_entry(&self, open: &Open) {
        self.queues.claims.wake(journal::room());
        if let Some(copy) = &open.entry.request.copy {
            copy.source.review(&self.queues.sources);
        }
    }
}

fn subject(claim: &Id) -> Subject {
    Subject(kind::CLAIM, claim.clone())
}

/// One step has passed, so only a change of class is a reason to cut a later back-off short.
fn step_done(pass: &Pass, class: &str) {
    pass.drop_dependencies();
    pass.depends_on(kind::CLASS.named(class));
}
