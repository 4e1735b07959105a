//! Asking the driver how its volumes are.

use std::collections::BTreeMap;

use anyhow::Result;
use cluster::{Pass, Queue, Setback};
use csi::v1::list_volumes_response::Entry;
use csi::v1::{ControllerGetVolumeRequest, ListVolumesRequest};
use csi::{Capability, Code, Outcome};
use tokio::time::sleep;

use crate::reports::Finding;
use crate::{Context, Watched};

/// One worker makes at most this many checks in an interval, which bounds the load on the backend.
const CHECKS_PER_WORKER: u32 = 60;

impl Context<'_> {
    pub async fn check_by_listing(&self) {
        let check = async || {
            self.term.driver.connected().await;
            if let Err(error) = self.list().await {
                log::warn!(err:% = error; "Cannot list the driver's volumes");
            }
        };
        self.term.repeat(self.options.list_volumes_interval, check).await;
    }

    async fn list(&self) -> Result<()> {
        let mut unseen: BTreeMap<_, _> = self.volumes.all().into_iter().collect();
        let take = |entry: Entry| {
            let Some(listed) = entry.volume else { return };
            for (id, volume) in self.volumes.indexed(&listed.volume_id) {
                if *volume.handle == listed.volume_id && unseen.remove(&id).is_some() {
                    let condition = entry.status.as_ref().and_then(|status| status.volume_condition.clone());
                    self.reports.take(&volume.claim, Finding::Present(condition));
                }
            }
        };
        self.term.driver.list(ListVolumesRequest::default(), take).await?;
        for (id, volume) in unseen {
            // Some drivers list only the volumes that they made.
            if self.term.driver.info().can(Capability::GetVolume) {
                self.ask(&id, &volume).await;
            } else if self.volumes.get(&id).is_some() {
                self.reports.take(&volume.claim, Finding::Absent);
            }
        }
        Ok(())
    }

    pub async fn check_each(&self, queue: &Queue) {
        let interval = self.options.monitor_interval;
        let check = async |pass: &Pass| {
            let Some(volume) = self.volumes.get(&pass.key) else { return Ok(()) };
            let pause = interval / CHECKS_PER_WORKER;
            self.ask(&pass.key, &volume).await;
            self.term.unless_stopping(sleep(pause)).await;
            Err(Setback::wait(interval.saturating_sub(pause)))
        };
        queue.run(self.term, self.options.worker_threads, check).await;
    }

    async fn ask(&self, id: &cluster::Id, volume: &Watched) {
        let finding =
            match self.term.driver.call(ControllerGetVolumeRequest { volume_id: volume.handle.to_string() }).await {
                Outcome::Done(reply) => Finding::Present(reply.status.and_then(|status| status.volume_condition)),
                Outcome::Refused(failure) if failure.code == Code::NotFound => Finding::Absent,
                Outcome::Refused(failure) | Outcome::Unknown(failure) => {
                    return log::warn!(volume:% = id, err:% = failure; "Cannot check a volume");
                }
            };
        if self.volumes.get(id).is_some() {
            self.reports.take(&volume.claim, finding);
        }
    }
}
