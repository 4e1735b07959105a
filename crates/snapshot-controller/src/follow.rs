//! A living snapshot: binding it to its content, and keeping its status in step.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use cluster::view::View;
use cluster::{Id, Part, Stale, kind};
use serde_json::{Value, json};
use snapshots::api::Policy;
use snapshots::markers::{CLASS_FIELD, CONTENT_FINALIZER, REFERENCE_FIELD};
use snapshots::{Both, Content, Flavour, Snapshot};
use tokio::time::Instant;

use crate::halt::{BIND_FAILED, CONTENT_MISSING, FINALIZER_FAILED, Halt, INVALID, OrHalt, STATUS_FAILED};
use crate::plan::{self, News};
use crate::side::{Turn, group_with_handle};

const STARTED: Both = Both("CreatingSnapshot", "CreatingGroupSnapshot");
const TAKEN: Both = Both("SnapshotCreated", "GroupSnapshotCreated");
const READY: Both = Both("SnapshotReady", "GroupSnapshotReady");

/// A quick driver answers within this, and one write of the status then does for two. Ages have whole seconds.
const FIRST_NEWS: Duration = Duration::from_secs(2);
/// While other snapshots become ready at this pace, a sidecar is working through a backlog, and its news will come.
const LINE_PACE: Duration = Duration::from_secs(1);
const LONGEST_LINE: Duration = Duration::from_secs(30);
/// A wake-up is what ends this wait.
const LONG_WAIT: Duration = Duration::from_hours(1);

impl<F: Flavour> Turn<'_, F> {
    pub async fn advance(&self) -> Result<(), Halt> {
        let snapshot = &self.snapshot;
        let Some(name) = plan::content_name::<F>(&self.id, snapshot) else {
            return Err(Halt::Fault(INVALID, anyhow!("a snapshot needs exactly one source")));
        };
        self.pass.depends_on(F::Content::KIND.named(&name));
        // Taking it again would pass off today's data as that of its creation time.
        let was_taken = snapshot.taken || snapshot.ready;
        let content = if was_taken { self.live_content().await.or_delay(STATUS_FAILED)? } else { self.content() };
        match content {
            Some((name, content)) => self.follow(&name, &content).await,
            None if was_taken || snapshot.is_imported() => {
                Err(Halt::Fault(CONTENT_MISSING, anyhow!("{} {name} does not exist", F::Content::KIND.name)))
            }
            // The group's pass makes it.
            None if snapshot.is_member() => Ok(()),
            None => self.start(&name).await,
        }
    }

    async fn follow(&self, name: &Id, content: &Content) -> Result<(), Halt> {
        plan::check_pair(&self.id, &self.snapshot, name, content)?;
        self.hold(content.policy, None).await.or_delay(FINALIZER_FAILED)?;
        self.bind(name, content).await.or_fault(BIND_FAILED)?;
        if let Some(wait) = self.wait_for_first_news(content) {
            return Err(Halt::Wait(wait));
        }
        let members_are_ready =
            !F::IS_GROUP || self.snapshot.ready || self.context.make_members(&self.id, content).await?;
        let group = self.group_of(content);
        let ready = content.cut.ready && members_are_ready;
        let news = News { name: name.name(), content, ready, group: group.as_ref().map(Id::name) };
        self.tell(&news).await.or_delay(STATUS_FAILED)?;
        match group {
            Some(group) if ready && self.snapshot.owner.is_none() => self.join(&group).await.or_delay(BIND_FAILED),
            None if content.cut.group.is_some() && self.context.groups.is_some() => Err(Halt::Wait(LONG_WAIT)),
            _ => Ok(()),
        }
    }

    /// Adds the finalizers that this policy calls for, and the class if one was chosen.
    pub async fn hold(&self, policy: Policy, class: Option<&str>) -> Result<()> {
        let wanted = plan::wanted_finalizers::<F>(&self.snapshot, policy);
        if class.is_none() && wanted.iter().all(|finalizer| self.snapshot.finalizers.has(finalizer)) {
            return Ok(());
        }
        let mut patch = json!({"metadata": {"finalizers": self.snapshot.finalizers.with(&wanted)}});
        if let Some(class) = class {
            patch["spec"][F::pick(CLASS_FIELD)] = class.into();
        }
        self.side.snapshots.patch(&self.id, &self.snapshot, Part::Main, patch).await
    }

    async fn bind(&self, name: &Id, content: &Content) -> Result<()> {
        let class = self.snapshot.class.as_ref().filter(|_| content.class.is_none() && !self.snapshot.ready);
        if content.is_bound() && class.is_none() {
            return Ok(());
        }
        // An unbound content that is being deleted is already in its sidecar's hands.
        ensure!(content.is_bound() || !content.deleting, "content {name} is being deleted");
        let mut patch = json!({"spec": {F::pick(REFERENCE_FIELD): {"uid": self.id.uid()}}});
        if let Some(class) = self.snapshot.class.as_ref().filter(|_| content.class.is_none() || !F::IS_GROUP) {
            patch["spec"][F::pick(CLASS_FIELD)] = json!(class);
        }
        if !content.deleting {
            patch["metadata"]["finalizers"] = content.finalizers.with(&[F::pick(CONTENT_FINALIZER)]).into();
        }
        self.side.contents.patch(name, content, Part::Main, patch).await
    }

    fn wait_for_first_news(&self, content: &Content) -> Option<Duration> {
        let is_silent = content.cut.handle.is_none() && content.problem.is_none();
        let is_blank = self.snapshot.bound.is_none() && self.snapshot.problem.is_none();
        let age = cluster::time::since(content.since?).filter(|_| is_silent && is_blank)?;
        let is_in_line =
            age < LONGEST_LINE && self.side.last_ready.get().is_some_and(|time| time.elapsed() < LINE_PACE);
        FIRST_NEWS.checked_sub(age).or(is_in_line.then_some(LINE_PACE))
    }

    /// Of the steps that one write completes, only the last gets an Event.
    async fn tell(&self, news: &News<'_>) -> Result<()> {
        if !self.side.snapshots.patch_with(&self.id, Part::Status, &|now: &Snapshot| news.patch_for::<F>(now)).await? {
            return Ok(());
        }
        let before = &self.snapshot;
        if news.ready {
            self.side.last_ready.set(Some(Instant::now()));
        }
        let (reason, message) = match () {
            () if news.ready && !before.ready => (READY, "is ready to use"),
            () if news.content.cut.time.is_some() && !before.taken => (TAKEN, "has been taken by the driver"),
            () if before.bound.is_none() && !before.is_imported() => (STARTED, "is waiting for the driver"),
            () => return Ok(()),
        };
        log::debug!(snapshot:% = self.id; "A snapshot {message}");
        self.context.term.events.normal(
            self.subject(),
            F::pick(reason),
            format!("{} {} {message}", F::Snapshot::KIND.name, self.id),
        );
        Ok(())
    }

    /// The group that the driver files this snapshot under, if it is bound and in our namespace.
    fn group_of(&self, content: &Content) -> Option<Id> {
        let (groups, handle) = (&self.context.groups.as_ref()?.side, content.cut.group.as_ref()?);
        self.pass.depends_on(group_with_handle(handle));
        let candidates = groups.contents.indexed(handle).into_iter().map(|(_, group)| group);
        let mut ours = candidates.filter(|group| group.driver == content.driver && group.is_bound());
        ours.find(|group| group.snapshot.namespace() == self.id.namespace()).map(|group| group.snapshot.clone())
    }

    /// An owner that does not exist would have the garbage collector delete the snapshot.
    async fn join(&self, group: &Id) -> Result<()> {
        let Some(groups) = &self.context.groups else { return Ok(()) };
        if groups.side.snapshots.get(group).is_none_or(|group| group.deleting) {
            return Ok(());
        }
        let add = |object: &mut Value| {
            let mut owners = object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
            let is_new = owners.iter().all(|owner| owner["uid"] != group.uid());
            owners.push(owner_reference(group));
            if is_new {
                object["metadata"]["ownerReferences"] = owners.into();
            }
            is_new
        };
        let joined = self.context.term.api.edit(kind::SNAPSHOT, &self.id, &add).await?.ok_or(Stale)?;
        self.side.snapshots.record(serde_json::from_value::<F::Snapshot>(joined)?);
        Ok(())
    }
}

pub(crate) fn owner_reference(group: &Id) -> Value {
    let kind = kind::GROUP_SNAPSHOT;
    json!({"apiVersion": kind.api_version, "kind": kind.name, "name": group.name(), "uid": group.uid()})
}
