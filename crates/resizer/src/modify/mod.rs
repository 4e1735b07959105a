//! Modification: note the class on the claim, call the driver, record the class on the volume, then on the claim.

mod plan;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Error, Result, ensure};
use cluster::names::RESERVED;
use cluster::view::{AttributesClass, Claim, SecretRef, Strings, Volume};
use cluster::{ApiError, Change, Id, Part, Pass, Setback, kind};
use csi::v1::ControllerModifyVolumeRequest;
use csi::{Code, Failure, Outcome};
use plan::{IN_PROGRESS, INFEASIBLE, PENDING, Step};
use serde_json::{Value, json};

use crate::conditions::{self, MODIFY_ERROR, MODIFYING, rest_of_hold};
use crate::context::{Context, subject};

const FAILED: &str = "VolumeModifyFailed";
const SECRET_ANNOTATION: &str = "volume.kubernetes.io/controller-modify-secret";

#[derive(PartialEq)]
pub(crate) struct Class {
    id: Id,
    driver: String,
    parameters: Strings,
}

impl From<AttributesClass> for Class {
    fn from(class: AttributesClass) -> Self {
        Self { id: class.metadata.id(), driver: class.driver_name, parameters: class.parameters }
    }
}

pub(crate) fn is_open(claim: &Claim) -> bool {
    plan::step(claim, false) != Step::Nothing
}

/// Our own writes must not cut a back-off short. The end of one modification may be the start of the next.
pub(crate) fn is_due(change: &Change<Claim>) -> bool {
    change.new.as_deref().is_some_and(is_open)
        && (change.old.as_deref().is_none_or(|old| !is_open(old))
            || change.touches(|claim| {
                (&claim.spec.volume_attributes_class_name, &claim.status.current_volume_attributes_class_name)
            }))
}

impl Context<'_> {
    pub async fn modify(&self, pass: &Pass) -> Result<(), Setback> {
        let (id, _lock) = (&pass.key, self.locks.lock(&pass.key).await);
        let Some(claim) = self.claims.get(id).filter(|claim| is_open(claim)) else { return Ok(()) };
        let is_ours =
            |volume: &Volume| volume.spec.csi.as_ref().is_some_and(|csi| csi.driver == self.term.driver.name());
        let Some(volume) = self.volume_of(&claim).await?.filter(is_ours) else { return Ok(()) };
        let warn = |error: Error| Setback::from(error).warn(subject(id), FAILED);
        let class = match plan::step(&claim, self.note(id).modification_refused) {
            Step::Nothing => return Ok(()),
            Step::Cancel => return Ok(self.cancel(id, &claim).await?),
            Step::Finish(name) => match self.note(id).applied.filter(|applied| applied.id.name() == name) {
                Some(applied) => applied,
                None => self.class(pass, name).await.map_err(warn)?,
            },
            Step::Begin(name) => {
                let class = self.class_or_pend(pass, &claim, name).await.map_err(warn)?;
                if let Some(rest) = self.rest_of_modify_hold(id, &claim, &class) {
                    return Err(Setback::wait(rest));
                }
                self.begin(id, &claim, name).await?;
                class
            }
        };
        let message = format!("Applying VolumeAttributesClass {} to volume {}", class.id, volume.metadata.name);
        match self.term.events.if_slow(subject(id), "VolumeModify", &message, self.apply(id, &volume, &class)).await {
            Ok(()) => self.complete(id, &volume, class.id.name()).await.map_err(warn),
            Err(error) => Err(self.modification_failed(id, &class, error).await),
        }
    }

    async fn class(&self, pass: &Pass, name: &str) -> Result<Rc<Class>> {
        pass.depends_on(kind::ATTRIBUTES_CLASS.named(name));
        let class = if let Some((_, cached)) = self.classes.as_ref().and_then(|classes| classes.named("", name)) {
            cached
        } else {
            let live = self.term.api.get::<AttributesClass>(kind::ATTRIBUTES_CLASS.named(name)).await?;
            Rc::new(live.with_context(|| format!("VolumeAttributesClass {name} does not exist"))?.into())
        };
        ensure!(class.driver == self.term.driver.name(), "VolumeAttributesClass {name} is for driver {}", class.driver);
        Ok(class)
    }

    async fn class_or_pend(&self, pass: &Pass, claim: &Claim, name: &str) -> Result<Rc<Class>> {
        let class = self.class(pass, name).await;
        let is_unusable = class.as_ref().is_err_and(|error| !error.downcast_ref().is_some_and(ApiError::is_passing));
        if is_unusable && claim.status.modify_volume_status.as_ref().is_none_or(|record| record.status != PENDING) {
            let patch = json!({"status": {"modifyVolumeStatus": {"status": PENDING}}});
            self.claims.patch(&pass.key, claim, Part::Status, patch).await?;
        }
        class
    }

    /// A class that was made anew under the same name deserves a try at once.
    fn rest_of_modify_hold(&self, id: &Id, claim: &Claim, class: &Class) -> Option<Duration> {
        let record = claim.status.modify_volume_status.as_ref()?;
        let is_same = record.target_volume_attributes_class_name == class.id.name()
            && self.note(id).applied.is_none_or(|applied| applied.id == class.id);
        let failure = claim.status.condition(MODIFY_ERROR).filter(|_| is_same && record.status == INFEASIBLE)?;
        rest_of_hold(failure.last_probe_time, self.term.backoff.max)
    }

    async fn begin(&self, id: &Id, claim: &Claim, class: &str) -> Result<()> {
        let record = claim.status.modify_volume_status.as_ref();
        if record
            .is_some_and(|record| record.status == IN_PROGRESS && record.target_volume_attributes_class_name == class)
        {
            return Ok(());
        }
        let status = json!({
            "modifyVolumeStatus": {"status": IN_PROGRESS, "targetVolumeAttributesClassName": class},
            "conditions": [condition(claim, MODIFYING, "", &format!("Applying {class}"))],
        });
        self.claims.patch(id, claim, Part::Status, json!({"status": status})).await
    }

    async fn cancel(&self, id: &Id, claim: &Claim) -> Result<()> {
        self.claims
            .patch(id, claim, Part::Status, json!({"status": {"conditions": [conditions::unset(MODIFYING)]}}))
            .await?;
        self.term.events.normal(subject(id), "VolumeModifyCanceled", "The claim no longer names a class".into());
        Ok(())
    }

    async fn apply(&self, id: &Id, volume: &Volume, class: &Rc<Class>) -> Result<()> {
        let source =
            volume.spec.csi.as_ref().filter(|csi| !csi.volume_handle.is_empty()).context("the volume has no handle")?;
        let mut mutable_parameters = class.parameters.clone();
        if self.settings.flags.extra_modify_metadata {
            let names =
                [("pvc/name", id.name()), ("pvc/namespace", id.namespace()), ("pv/name", &volume.metadata.name)];
            mutable_parameters.extend(names.map(|(key, value)| (format!("{RESERVED}{key}"), value.into())));
        }
        let secret = modify_secret(volume).or(source.controller_expand_secret_ref.clone());
        let secrets = self.term.api.secret(secret.as_ref()).await?;
        let request =
            ControllerModifyVolumeRequest { volume_id: source.volume_handle.clone(), secrets, mutable_parameters };
        let outcome = migration::labelled(&self.term.driver, false).call(request).await;
        if let Some(mut note) = self.note_mut(id) {
            (note.applied, note.modification_refused) = (Some(class.clone()), matches!(outcome, Outcome::Refused(_)));
        }
        Ok(outcome.done().map(drop)?)
    }

    async fn complete(&self, id: &Id, volume: &Volume, class: &str) -> Result<()> {
        let patch = json!({"spec": {"volumeAttributesClassName": class}});
        self.term.api.patch_object::<Volume>(&volume.metadata.id(), patch).await?;
        let status = json!({"status": {
            "currentVolumeAttributesClassName": class, "modifyVolumeStatus": null,
            "conditions": [conditions::unset(MODIFYING), conditions::unset(MODIFY_ERROR)],
        }});
        self.claims.patch_with(id, Part::Status, &|_| Some(status.clone())).await?;
        log::debug!(claim:% = id, class; "Modified a volume");
        self.term.events.normal(subject(id), "VolumeModifySuccessful", format!("The volume now has class {class}"));
        if let Some(mut note) = self.note_mut(id) {
            note.applied = None;
        }
        // The claim may have been given another class meanwhile.
        ensure!(self.claims.get(id).is_none_or(|claim| !is_open(&claim)), cluster::Stale);
        Ok(())
    }

    async fn modification_failed(&self, id: &Id, class: &Class, error: Error) -> Setback {
        let (failure, was_refused) = (error.downcast_ref::<Failure>(), self.note(id).modification_refused);
        let is_infeasible = was_refused && failure.is_some_and(|failure| failure.code == Code::InvalidArgument);
        let (reason, message) = failure.map_or_else(
            || (csi::code_name(Code::Unknown), format!("{error:#}")),
            |failure| (csi::code_name(failure.code), failure.message.clone()),
        );
        let progress =
            if was_refused || failure.is_none() { "failed, and will be tried again" } else { "may still be running" };
        let show = |claim: &Claim| {
            let shown = claim.status.condition(MODIFY_ERROR);
            let is_shown =
                shown.is_some_and(|shown| shown.reason == reason && shown.message == conditions::shortened(&message));
            let conditions = [
                condition(claim, MODIFYING, "", &format!("Applying {} {progress}", class.id)),
                condition(claim, MODIFY_ERROR, &reason, &message),
            ];
            let record = json!({"status": if is_infeasible { INFEASIBLE } else { IN_PROGRESS }});
            (is_infeasible || !is_shown)
                .then(|| json!({"status": {"modifyVolumeStatus": record, "conditions": conditions}}))
        };
        if let Err(error) = self.claims.patch_with(id, Part::Status, &show).await {
            log::warn!(claim:% = id, err:% = error; "Cannot show the error in the status");
        }
        let wanted = self.claims.get(id).and_then(|claim| claim.spec.volume_attributes_class_name.clone());
        // A class that has been replaced on the claim must not hold up its successor.
        let holds = is_infeasible && wanted.as_deref() == Some(class.id.name());
        Setback::from(error).warn(subject(id), FAILED).hold(if holds { self.term.backoff.max } else { Duration::ZERO })
    }
}

/// The time of transition moves only when the condition is new or has a new reason.
fn condition(claim: &Claim, name: &str, reason: &str, message: &str) -> Value {
    let mut condition = conditions::set(name, message);
    (condition["reason"], condition["lastProbeTime"]) = (reason.into(), cluster::time::now().into());
    if let Some(since) =
        claim.status.condition(name).filter(|old| old.reason == reason).and_then(|old| old.last_transition_time)
    {
        condition["lastTransitionTime"] = cluster::time::format(since).into();
    }
    condition
}

fn modify_secret(volume: &Volume) -> Option<SecretRef> {
    let half =
        |half| volume.metadata.annotation(&format!("{SECRET_ANNOTATION}-{half}")).filter(|text| !text.is_empty());
    Some(SecretRef { name: half("name")?.into(), namespace: half("namespace")?.into() })
}
