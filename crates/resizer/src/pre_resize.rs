//! With `AnnotateFsResize`, a volume remembers its old size until the node has grown its file system.

use std::time::Duration;

use cluster::view::{Claim, Volume};
use cluster::{Api, Cache, Change, Id, Pass, Queue, Setback, Term, Watch, kind};
use serde_json::json;

pub(crate) const ANNOTATION: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
/// A change of the claim usually ends this wait.
const RECHECK: Duration = Duration::from_mins(10);

pub(crate) struct PreResize {
    queue: Queue,
    /// The claim and the size of each volume that has the annotation.
    volumes: Cache<Volume, (Id, i64)>,
}

impl PreResize {
    pub fn open(api: &Api) -> Self {
        let keep = |Volume { metadata, spec, .. }| {
            metadata.annotation(ANNOTATION)?;
            Some((spec.claim_ref?.id(), spec.capacity.bytes().ok()??))
        };
        let queue = Queue::new("pre-resize-annotation");
        let due = queue.clone();
        let on_change = move |change: Change<_>| due.add(&change.id, change.urgency);
        Self { queue, volumes: Cache::open(api, Watch::default(), keep, on_change) }
    }

    pub fn queue(&self) -> Queue {
        self.queue.clone()
    }

    pub async fn run(&self, term: &Term) {
        self.queue.run(term, 1, async |pass| self.remove_if_done(&term.api, pass).await).await;
    }

    async fn remove_if_done(&self, api: &Api, pass: &Pass) -> Result<(), Setback> {
        let Some((claim, size)) = self.volumes.get(&pass.key).as_deref().cloned() else { return Ok(()) };
        pass.depends_on(kind::CLAIM.of(&claim));
        // The annotation is for a volume that outlives its claim, so it stays if that has gone.
        let live = api.get::<Claim>(kind::CLAIM.of(&claim)).await?.filter(|live| live.metadata.id() == claim);
        let Some(live) = live else { return Ok(()) };
        if live.status.capacity.bytes()?.unwrap_or(0) < size {
            return Err(Setback::wait(RECHECK));
        }
        self.volumes.record(api.patch_metadata(&pass.key, json!({"annotations": {ANNOTATION: null}})).await?);
        Ok(())
    }
}
