//! Expansion: note the target on the claim, call the driver, record the size on the volume, then on the claim.

mod plan;
mod status;

use std::time::Duration;

use anyhow::{Context as _, Error, Result, anyhow, ensure};
use cluster::view::{Claim, Volume};
use cluster::{Change, Id, Part, Pass, Setback, Stale, access, quantity};
use csi::v1::{CapacityRange, ControllerExpandVolumeRequest, ControllerExpandVolumeResponse as Grown};
use csi::{Capability, Code, Failure, Outcome};
use migration::Plugin;
use plan::{Facts, State};
use serde_json::json;

use crate::conditions::{NODE_ERROR, RESIZE_ERROR, rest_of_hold};
use crate::context::{Context, subject};
use crate::options::{ANNOTATE, RECOVERY};
use crate::pre_resize;

/// Kubernetes names the driver here when an in-tree volume is to be expanded by it.
pub(crate) const RESIZER: &str = "volume.kubernetes.io/storage-resizer";
const FAILED: &str = "VolumeResizeFailed";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Expansion {
    InController,
    OnNodeOnly,
}

pub(crate) fn is_open(claim: &Claim) -> bool {
    let capacity = claim.status.capacity.bytes().map(Option::unwrap_or_default);
    // A size that cannot be read is reported by the pass.
    claim.requested_bytes().ok().zip(capacity.ok()).is_none_or(|(request, capacity)| request > capacity)
}

/// Our own writes must not cut a back-off short, so of the states only a move by the node counts.
pub(crate) fn is_due(change: &Change<Claim>) -> bool {
    let Some(new) = change.new.as_deref().filter(|claim| is_open(claim)) else { return false };
    let node_has_moved = change.old.as_deref().map(State::of).is_some_and(|old| match State::of(new) {
        State::NodeInfeasible | State::None | State::Unknown => old != State::of(new),
        State::InProgress | State::Infeasible | State::WithNode => false,
    });
    node_has_moved
        || change.touches(|claim| (&claim.spec.resources, &claim.status.capacity, &claim.metadata.annotations))
}

impl Context<'_> {
    pub async fn expand(&self, pass: &Pass) -> Result<(), Setback> {
        let (id, _lock) = (&pass.key, self.locks.lock(&pass.key).await);
        let Some(claim) = self.claims.get(id).filter(|claim| is_open(claim)) else {
            self.in_use.clear(id);
            return Ok(());
        };
        let Some(volume) = self.volume_of(&claim).await?.filter(|volume| self.is_ours(&claim, volume)) else {
            return Ok(());
        };
        let warn = |error: Error| Setback::from(error).warn(subject(id), FAILED);
        let facts = Facts::read(&claim, &volume).map_err(warn)?;
        let on_node_only = self.expansion == Some(Expansion::OnNodeOnly);
        let target = if self.recovers() {
            facts.target(self.note(id).expansion_refused, on_node_only)
        } else {
            facts.legacy_target()
        };
        let Some(target) = target else { return Ok(()) };
        if let Some(rest) = self.rest_of_hold(&claim, facts, target) {
            return Err(Setback::wait(rest));
        }
        if let Some(patch) = status::begin(&claim, facts, target, self.recovers()) {
            self.claims.patch(id, &claim, Part::Status, patch).await?;
        }
        if let Some(pod) = self.in_use.user(self, pass).await {
            return Err(warn(anyhow!(
                "the driver expands only volumes that are not in use, and Pod {pod} uses this one"
            )));
        }
        let message = format!("Expanding volume {} to {}", volume.metadata.name, quantity::format(target));
        let grown = self.term.events.if_slow(subject(id), "Resizing", &message, self.grow(id, &volume, target)).await;
        match grown {
            Ok(grown) => self.record(id, &volume, target, grown).await.map_err(warn),
            Err(error) => Err(self.failed(pass, error).await),
        }
    }

    fn recovers(&self) -> bool {
        self.settings.gates.enabled(RECOVERY)
    }

    /// Anyone who can edit the claim can set the annotation, so it counts only for a volume of the matching plugin.
    fn is_ours(&self, claim: &Claim, volume: &Volume) -> bool {
        let driver = self.term.driver.name();
        match &volume.spec.csi {
            Some(source) => source.driver == driver,
            None => {
                Plugin::of(&volume.spec).map(Plugin::driver) == Some(driver)
                    && claim.metadata.annotation(RESIZER) == Some(driver)
            }
        }
    }

    fn rest_of_hold(&self, claim: &Claim, facts: Facts, target: i64) -> Option<Duration> {
        let error = match facts.state {
            _ if !self.recovers() || facts.allocated != Some(target) => return None,
            State::Infeasible => RESIZE_ERROR,
            State::NodeInfeasible => NODE_ERROR,
            _ => return None,
        };
        rest_of_hold(claim.status.condition(error)?.last_transition_time, self.term.backoff.max)
    }

    async fn grow(&self, id: &Id, volume: &Volume, target: i64) -> Result<Grown> {
        if self.expansion == Some(Expansion::OnNodeOnly) {
            return Ok(Grown { capacity_bytes: target, node_expansion_required: true });
        }
        let (request, in_tree) = self.request(volume, target).await?;
        let outcome = migration::labelled(&self.term.driver, in_tree).call(request).await;
        let is_short = matches!(&outcome, Outcome::Done(grown) if grown.capacity_bytes < target);
        if let Some(mut note) = self.note_mut(id) {
            note.expansion_refused = is_short || matches!(outcome, Outcome::Refused(_));
        }
        let grown = outcome.done()?;
        ensure!(
            !is_short,
            "the driver reports {} bytes, which is less than the {target} asked for",
            grown.capacity_bytes
        );
        Ok(grown)
    }

    async fn request(
        &self,
        Volume { metadata, spec, .. }: &Volume,
        target: i64,
    ) -> Result<(ControllerExpandVolumeRequest, bool)> {
        let migration::CsiVolume { source, access_modes, in_tree } = migration::as_csi(metadata, spec)?;
        ensure!(!source.volume_handle.is_empty(), "the volume has no handle");
        let mode =
            access::combined_mode(&access_modes, self.term.driver.info().can(Capability::SingleNodeMultiWriter))?;
        let request = ControllerExpandVolumeRequest {
            capacity_range: Some(CapacityRange { required_bytes: target, limit_bytes: 0 }),
            volume_capability: Some(access::capability(mode, spec.is_block(), &source.fs_type, &spec.mount_options)),
            secrets: self.term.api.secret(source.controller_expand_secret_ref.as_ref()).await?,
            volume_id: source.volume_handle,
        };
        Ok((request, in_tree))
    }

    async fn failed(&self, pass: &Pass, error: Error) -> Setback {
        let (id, code) = (&pass.key, error.downcast_ref::<Failure>().map(|failure| failure.code));
        let was_refused = self.note(id).expansion_refused;
        let is_infeasible = self.recovers()
            && was_refused
            && matches!(code, Some(Code::InvalidArgument | Code::OutOfRange | Code::NotFound));
        let show =
            |claim: &Claim| status::fail(claim, &format!("{error:#}"), is_infeasible).filter(|_| self.recovers());
        if let Err(error) = self.claims.patch_with(id, Part::Status, &show).await {
            log::warn!(claim:% = id, err:% = error; "Cannot show the error in the status");
        }
        if code == Some(Code::FailedPrecondition) && self.settings.flags.handle_volume_inuse_error {
            self.in_use.suspect(id);
            self.in_use.user(self, pass).await;
        } else {
            self.in_use.clear(id);
        }
        let hold = if is_infeasible { self.term.backoff.max } else { Duration::ZERO };
        Setback::from(error).warn(subject(id), FAILED).hold(hold)
    }

    /// An edit of the claim during the call is no reason to call again, so long as the target is still ours.
    async fn record(&self, id: &Id, volume: &Volume, target: i64, grown: Grown) -> Result<()> {
        let (size, recovers) = (grown.capacity_bytes, self.recovers());
        self.in_use.clear(id);
        self.record_on_volume(id, volume, grown).await?;
        let finish = |claim: &Claim| {
            // Before Kubernetes 1.32, the server drops the allocation unless its own gate is on.
            let is_ours = !recovers || claim.status.allocated_resources.bytes().ok()?.is_none_or(|size| size == target);
            let is_short = claim.status.capacity.bytes().ok()?.unwrap_or(0) < size;
            let patch = if grown.node_expansion_required {
                status::hand_to_node(recovers)
            } else {
                status::finish(size, recovers)
            };
            (is_ours && (is_short || !grown.node_expansion_required)).then_some(patch)
        };
        ensure!(self.claims.patch_with(id, Part::Status, &finish).await?, Stale);
        log::debug!(claim:% = id, bytes = size; "Expanded a volume");
        if grown.node_expansion_required {
            self.term.events.normal(subject(id), "FileSystemResizeRequired", status::NODE_HINT.into());
        } else {
            let message = format!("The volume now has {}", quantity::format(size));
            self.term.events.normal(subject(id), "VolumeResizeSuccessful", message);
        }
        Ok(())
    }

    /// A volume's size never goes down, except that a node-only driver's is no more than a request to the node.
    async fn record_on_volume(&self, id: &Id, volume: &Volume, grown: Grown) -> Result<()> {
        let (before, mut patch) = (volume.spec.capacity.bytes()?.unwrap_or(0), json!({}));
        if grown.capacity_bytes > before
            || (grown.capacity_bytes < before && self.expansion == Some(Expansion::OnNodeOnly))
        {
            patch["spec"]["capacity"]["storage"] = quantity::format(grown.capacity_bytes).into();
        }
        if let Some(claim) = self.claims.get(id)
            && self.settings.gates.enabled(ANNOTATE)
            && grown.node_expansion_required
            && volume.metadata.annotation(pre_resize::ANNOTATION).is_none()
        {
            patch["metadata"]["annotations"][pre_resize::ANNOTATION] = json!(claim.status.capacity.storage);
        }
        if patch != json!({}) {
            let written = self.term.api.patch_object::<Volume>(&volume.metadata.id(), patch).await;
            written.context("the volume has grown, but its size cannot be saved")?.ok_or(Stale)?;
        }
        Ok(())
    }
}
