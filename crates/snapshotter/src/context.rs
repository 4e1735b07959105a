//! One term's caches and queue for one flavour, and the pass over one content.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Error, Result, ensure};
use cluster::view::{Strings, View};
use cluster::{Cache, Change, Id, Part, Pass, Queue, Selection, Setback, Stale, Subject, Term, Topic, Urgency, Watch};
use snapshots::api::{Problem, VolumeGroupSnapshotContent};
use snapshots::markers::NODE_LABEL;
use snapshots::{Both, Class, Content, Cut};

use crate::calls::Calls;
use crate::options::Settings;
use crate::plan::{self, Step};
use crate::take::Attempts;

const QUEUE: Both = Both("csi-snapshotter-content", "csi-snapshotter-groupsnapshotcontent");
const MARKED_QUEUE: Both = Both("csi-snapshotter-content-marker", "csi-snapshotter-groupsnapshotcontent-marker");
const LAZY_WORKERS: usize = 4;
pub(crate) const CREATE_FAILED: Both = Both("SnapshotCreationFailed", "GroupSnapshotCreationFailed");
const CHECK_FAILED: Both = Both("SnapshotContentCheckandUpdateFailed", "GroupSnapshotContentCheckandUpdateFailed");
pub(crate) const DELETE_FAILED: Both = Both("SnapshotDeleteError", "GroupSnapshotDeleteError");

pub(crate) struct Context<'a, F: Calls> {
    pub term: &'a Term,
    pub settings: &'a Settings,
    pub attempts: &'a Attempts,
    pub queue: Queue,
    /// Ready contents that are still marked as being created.
    marked: Queue,
    /// Those that call for a step, and all groups, whose members look to them.
    pub contents: Cache<F::Content, Content>,
    classes: Cache<F::Class, Class>,
    /// For single snapshots, if groups are served.
    pub groups: Option<&'a Cache<VolumeGroupSnapshotContent, Content>>,
}

impl<'a, F: Calls> Context<'a, F> {
    /// `members` is the queue to wake when a group changes.
    pub fn open(term: &'a Term, settings: &'a Settings, attempts: &'a Attempts, members: Option<Queue>) -> Self {
        let (queue, driver) = (Queue::new(F::pick(QUEUE)), term.driver.info().name.clone());
        let labels = settings.node.as_ref().map(|node| format!("{NODE_LABEL}={node}")).unwrap_or_default();
        let keep = move |content: F::Content| {
            let is_settled = |content: &Content| content.cut.ready && plan::step::<F>(content, false) == Step::Nothing;
            Some(content.into())
                .filter(|content: &Content| *content.driver == *driver && (F::IS_GROUP || !is_settled(content)))
        };
        let contents = Cache::open_indexed(
            &term.api,
            Watch::of(Selection { labels, ..Selection::default() }),
            keep,
            |content| content.cut.handle.as_deref().filter(|_| F::IS_GROUP).into_iter().collect(),
            on_content::<F>(queue.clone(), members),
        );
        let waiting = queue.clone();
        let wake = move |change: Change<Class>| waiting.wake(F::Class::KIND.of(&change.id));
        let classes = Cache::open(&term.api, Watch::default(), |class: F::Class| Some(class.into()), wake);
        Self {
            term,
            settings,
            attempts,
            queue,
            marked: Queue::new(F::pick(MARKED_QUEUE)),
            contents,
            classes,
            groups: None,
        }
    }

    /// Each content is decided on by itself, so work begins while the rest are still being listed.
    pub async fn run(&self) {
        if self.term.unless_stopping(self.classes.synced()).await.is_some() {
            log::info!("Serving {}", F::Content::KIND.plural);
            tokio::join!(
                self.queue.run(self.term, self.settings.flags.worker_threads, async |pass| self.serve(pass).await),
                self.marked.run(self.term, LAZY_WORKERS, async |pass| self.unmark_ready(&pass.key).await),
            );
        }
    }

    async fn serve(&self, pass: &Pass) -> Result<(), Setback> {
        let id = &pass.key;
        let Some(content) = self.contents.get(id) else {
            self.forget(id);
            return Ok(());
        };
        let result = match self.step(id, &content) {
            Step::Nothing => {
                self.attempts.end(id);
                return Ok(());
            }
            Step::Unmark if content.cut.ready => {
                self.marked.add_unless_waiting(id, Urgency::Backlog);
                return Ok(());
            }
            Step::Unmark => self.unmark(id).await,
            Step::Release => return Ok(self.release_untouched(id, &content).await?),
            Step::Delete => {
                return self.delete(pass, &content).await.map_err(|error| Self::warn(id, DELETE_FAILED, error));
            }
            Step::Take => self.take(pass, &content).await,
            Step::Query => self.query(pass, &content).await,
        };
        match result {
            Ok(()) => self.next_look(id),
            Err(error) if error.is::<Stale>() => Err(error.into()),
            // A refusal can be what a deletion was waiting for.
            Err(_) if self.contents.get(id).is_some_and(|now| self.step(id, &now) == Step::Release) => {
                self.next_look(id)
            }
            Err(error) => Err(self.show_error(id, &content, error).await),
        }
    }

    pub fn step(&self, id: &Id, content: &Content) -> Step {
        plan::step::<F>(content, self.attempts.is_in_doubt(id))
    }

    /// After a step: one that is still called for is a poll, and any other follows at once.
    fn next_look(&self, id: &Id) -> Result<(), Setback> {
        let Some(content) = self.contents.get(id) else { return Ok(()) };
        let age = content.since.and_then(cluster::time::since).unwrap_or_default();
        match self.step(id, &content) {
            Step::Nothing => Ok(()),
            Step::Take | Step::Query => Err(Setback::wait(plan::poll_delay(age, self.term.backoff.max))),
            Step::Unmark | Step::Delete | Step::Release => Err(Setback::wait(Duration::ZERO)),
        }
    }

    /// A content that is ready stays so: whatever failed after that is only tidying up.
    async fn show_error(&self, id: &Id, before: &Content, error: Error) -> Setback {
        let problem = Problem::now(&format!("{error:#}"));
        let show = |now: &Content| {
            (!now.cut.ready && problem.differs_from(now.problem.as_deref())).then(|| problem.as_patch())
        };
        let is_first = before.problem.is_none() && before.cut == Cut::default() && !before.is_imported();
        match self.contents.patch_with(id, Part::Status, &show).await {
            Ok(false) => error.into(),
            _ => Self::warn(id, if is_first { CREATE_FAILED } else { CHECK_FAILED }, error),
        }
    }

    fn warn(id: &Id, reason: Both, error: Error) -> Setback {
        Setback::from(error).warn(Self::subject(id), F::pick(reason))
    }

    pub fn subject(id: &Id) -> Subject {
        Subject(F::Content::KIND, id.clone())
    }

    /// Adds what the driver said to the status. Returns false if the content is gone.
    pub async fn record(&self, id: &Id, news: &Cut) -> Result<bool> {
        let mut news = news.clone();
        if news.ready {
            // A ready snapshot is never looked at again, and needs some time.
            news.time = news.time.or(jiff::Timestamp::now().as_nanosecond().try_into().ok());
        }
        let update = |content: &Content| {
            let cut = content.cut.updated_by(&news);
            (cut != content.cut || content.problem.is_some()).then(|| cut.as_patch::<F>())
        };
        Ok(self.contents.patch_with(id, Part::Status, &update).await? || self.contents.get(id).is_some())
    }

    /// The class that the content names, if it exists.
    pub fn class(&self, pass: &Pass, content: &Content) -> Result<Option<Rc<Class>>> {
        let Some(name) = content.class.as_deref() else { return Ok(None) };
        pass.depends_on(F::Class::KIND.named(name));
        let class = self.classes.named("", name).map(|(_, class)| class);
        if let Some(class) = &class {
            ensure!(*class.driver == *content.driver, "{} {name} is for driver {}", F::Class::KIND.name, class.driver);
        }
        Ok(class)
    }

    pub fn required_class(&self, pass: &Pass, content: &Content) -> Result<Rc<Class>> {
        let name = content.class.as_deref().context("the content names no class")?;
        self.class(pass, content)?.with_context(|| format!("{} {name} does not exist", F::Class::KIND.name))
    }

    /// For creating and deleting.
    pub async fn secrets(&self, content: &Content) -> Result<Strings> {
        let is_named =
            content.secret.as_ref().is_none_or(|secret| !secret.name.is_empty() && !secret.namespace.is_empty());
        ensure!(is_named, "one of the content's Secret annotations is empty");
        self.term.api.secret(content.secret.as_deref()).await
    }
}

pub(crate) fn group_topic(handle: &str) -> Topic {
    Topic::new(("group", handle))
}

/// Our own writes must not cut a back-off short, so only what others decide queues a content.
fn on_content<F: Calls>(queue: Queue, members: Option<Queue>) -> impl Fn(Change<Content>) {
    move |change| {
        let has_work = change.new.as_ref().is_some_and(|content| plan::step::<F>(content, false) != Step::Nothing);
        let was_edited = change.touches(|content| {
            let member = content.made_for_group.then_some(&content.cut.handle);
            (
                content.deleting,
                content.being_deleted,
                content.policy,
                &content.class,
                &content.secret,
                &content.snapshot,
                member,
            )
        });
        if was_edited && (has_work || queue.contains(&change.id)) || (has_work && !queue.contains(&change.id)) {
            queue.add(&change.id, change.urgency);
        }
        if let (Some(members), Some(handle)) =
            (&members, change.new.as_ref().and_then(|group| group.cut.handle.as_ref()))
        {
            members.wake(group_topic(handle));
        }
    }
}
