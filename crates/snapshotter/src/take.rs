//! Creating a snapshot, and keeping account of what may exist.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Error, Result, anyhow, bail, ensure};
use cluster::names::RESERVED;
use cluster::view::Strings;
use cluster::{Id, Part, Pass, Setback, Stale};
use csi::Outcome;
use serde_json::{Value, json};
use snapshots::markers::{BEING_CREATED, CONTENT_FINALIZER, TOKEN};
use snapshots::{Content, Cut, Origin};

use crate::calls::{Calls, Order};
use crate::context::{CREATE_FAILED, Context};
use crate::plan::Step;

/// A refusal does not prove that an earlier call came to nothing, but after this many it is no use asking.
const REFUSALS_BEFORE_GIVING_UP: u32 = 3;

/// The creates that this process has begun and not seen ready.
#[derive(Default)]
pub(crate) struct Attempts(RefCell<BTreeMap<Id, Attempt>>);

#[derive(Clone)]
struct Attempt {
    /// Serves even if the class or the Secret has gone since.
    order: Order,
    /// The backend may hold a snapshot whose handle is not on the content.
    in_doubt: bool,
    refusals: u32,
}

impl Attempts {
    pub fn is_in_doubt(&self, id: &Id) -> bool {
        self.0.borrow().get(id).is_some_and(|attempt| attempt.in_doubt)
    }

    pub fn end(&self, id: &Id) {
        self.0.borrow_mut().remove(id);
    }

    fn get(&self, id: &Id) -> Option<Attempt> {
        self.0.borrow().get(id).cloned()
    }

    fn set(&self, id: &Id, attempt: Attempt) {
        self.0.borrow_mut().insert(id.clone(), attempt);
    }
}

impl<F: Calls> Context<'_, F> {
    pub async fn take(&self, pass: &Pass, content: &Content) -> Result<()> {
        let (id, is_known) = (&pass.key, content.cut.handle.is_some());
        let order = self.order(pass, content).await?;
        let was_in_doubt = !is_known && (content.being_created || self.attempts.is_in_doubt(id));
        if !is_known {
            self.mark(id, content).await?;
        }
        // Set first, because this future may be dropped at any point.
        let refusals = self.attempts.get(id).map_or(0, |attempt| attempt.refusals);
        self.attempts.set(id, Attempt { order: order.clone(), in_doubt: !is_known, refusals });
        match F::create(&self.term.driver, order).await {
            Outcome::Done(cut) if cut.handle.is_some() => self.accept(id, content, cut).await,
            Outcome::Done(_) => {
                self.refused_in_doubt(id, anyhow!("the driver reported success but named no snapshot")).await
            }
            Outcome::Unknown(failure) => Err(failure.into()),
            Outcome::Refused(failure) if was_in_doubt => self.refused_in_doubt(id, failure.into()).await,
            Outcome::Refused(failure) => {
                self.attempts.end(id);
                self.unmark(id).await.and(Err(failure.into()))
            }
        }
    }

    /// An open create is repeated as it was. Once that keeps being refused, a mended class gets its turn.
    async fn order(&self, pass: &Pass, content: &Content) -> Result<Order> {
        match self.attempts.get(&pass.key) {
            None => self.new_order(pass, content).await,
            Some(Attempt { order, refusals: REFUSALS_BEFORE_GIVING_UP.., .. }) => {
                Ok(self.new_order(pass, content).await.unwrap_or(order))
            }
            Some(Attempt { order, .. }) => {
                Ok(Order { secrets: self.secrets(content).await.unwrap_or(order.secrets), ..order })
            }
        }
    }

    /// Everything that can fail without the driver fails here, before the content is marked.
    async fn new_order(&self, pass: &Pass, content: &Content) -> Result<Order> {
        let Origin::Volumes(volumes) = &content.origin else { bail!("the content names no volume") };
        ensure!(!volumes.is_empty() && !volumes.contains(&String::new()), "the content has an empty volume handle");
        ensure!(content.is_bound(), "the content's reference to its snapshot has no UID");
        let mut parameters = self.required_class(pass, content)?.parameters_for_driver()?;
        if self.settings.flags.extra_create_metadata {
            parameters.extend(metadata(F::pick(TOKEN), &content.snapshot, &pass.key));
        }
        let name = self.settings.backend_name::<F>(content.snapshot.uid());
        Ok(Order { name, volumes: volumes.to_vec(), parameters, secrets: self.secrets(content).await? })
    }

    async fn mark(&self, id: &Id, content: &Content) -> Result<()> {
        let finalizer = F::pick(CONTENT_FINALIZER);
        let is_held = content.finalizers.has(finalizer);
        ensure!(is_held || !content.deleting, "the content is being deleted, and nothing holds it");
        if is_held && content.being_created {
            return Ok(());
        }
        let annotations = json!({F::pick(BEING_CREATED): "yes"});
        let mut patch =
            json!({"metadata": {"annotations": annotations, "finalizers": content.finalizers.with(&[finalizer])}});
        // Tracking who set which field is a third of the server's work for each later write. A content that the
        // controller has only just made has no other owner to track.
        if id.name().ends_with(content.snapshot.uid()) && content.problem.is_none() && !content.being_deleted {
            patch["metadata"]["managedFields"] = json!([{}]);
        }
        self.contents.patch(id, content, Part::Main, patch).await
    }

    pub async fn unmark(&self, id: &Id) -> Result<()> {
        self.contents.patch_with(id, Part::Main, &|now| now.being_created.then(without_mark::<F>)).await.map(drop)
    }

    /// Nobody waits for this, so it gives way to the snapshots that are yet to be taken.
    pub async fn unmark_ready(&self, id: &Id) -> Result<(), Setback> {
        let Some(api) = self.term.unless_stopping(self.term.api.give_way()).await else { return Ok(()) };
        let unmark = |now: &Content| (now.cut.ready && self.step(id, now) == Step::Unmark).then(without_mark::<F>);
        Ok(self.contents.via(api).patch_with(id, Part::Main, &unmark).await.map(drop)?)
    }

    async fn accept(&self, id: &Id, content: &Content, mut cut: Cut) -> Result<()> {
        let handle = cut.handle.clone().unwrap_or_default();
        if let Some(first) = content.cut.handle.as_ref().filter(|first| **first != handle) {
            bail!(
                "the driver has taken a new snapshot {handle} in place of {first}; it holds later data, and is not used"
            );
        }
        let absent = absent_members::<F>(content, &cut);
        let is_incomplete = cut.ready && absent > 0;
        cut.ready &= !is_incomplete;
        if !self.record(id, &cut).await? {
            self.forget(id);
            return Err(Stale.into());
        }
        match self.attempts.get(id).filter(|_| !cut.ready) {
            Some(attempt) => self.attempts.set(id, Attempt { in_doubt: false, ..attempt }),
            None => self.attempts.end(id),
        }
        log::debug!(content:% = id, ready = cut.ready; "Took a snapshot");
        if !cut.ready {
            self.unmark(id).await?;
        }
        ensure!(!is_incomplete, "the driver calls the group ready, but left out {absent} of its volumes");
        Ok(())
    }

    /// The doubt stays for as long as the snapshot is wanted, as that holds up nothing.
    async fn refused_in_doubt(&self, id: &Id, error: Error) -> Result<()> {
        let Some(attempt) = self.attempts.get(id).filter(|attempt| attempt.in_doubt) else { return Err(error) };
        let refusals = attempt.refusals + 1;
        self.attempts.set(id, Attempt { refusals, ..attempt });
        if refusals >= REFUSALS_BEFORE_GIVING_UP && self.contents.get(id).is_some_and(|content| content.being_deleted) {
            self.report_doubt(id, "a call may have created it, and the driver has since refused to say");
            self.unmark(id).await?;
        }
        Err(error)
    }

    /// For a content that is finished or gone.
    pub fn forget(&self, id: &Id) {
        self.report_doubt(id, "its content was removed while it was being created");
    }

    fn report_doubt(&self, id: &Id, why: &str) {
        if let Some(attempt) = self.attempts.get(id).filter(|attempt| attempt.in_doubt) {
            let message = format!("The backend may hold a snapshot named {}: {why}", attempt.order.name);
            log::warn!(content:% = id; "{message}");
            self.term.events.warning(Self::subject(id), F::pick(CREATE_FAILED), message);
        }
        self.attempts.end(id);
    }
}

fn without_mark<F: Calls>() -> Value {
    json!({"metadata": {"annotations": {F::pick(BEING_CREATED): null}}})
}

fn metadata(token: &str, snapshot: &Id, content: &Id) -> Strings {
    let names = [("/name", snapshot.name()), ("/namespace", snapshot.namespace()), ("content/name", content.name())];
    names.into_iter().map(|(key, value)| (format!("{RESERVED}{token}{key}"), value.into())).collect()
}

/// Counted and not matched by handle, as a driver may spell a volume's ID in its own way.
fn absent_members<F: Calls>(content: &Content, news: &Cut) -> usize {
    let (true, Origin::Volumes(volumes)) = (F::IS_GROUP, &content.origin) else { return 0 };
    volumes.iter().collect::<BTreeSet<_>>().len().saturating_sub(content.cut.updated_by(news).members.len())
}
