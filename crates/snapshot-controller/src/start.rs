//! Makes the content of a new snapshot. All that can be wrong with the request is found before anything is held.

use std::rc::Rc;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use cluster::view::{Claim, SecretRef, View};
use cluster::{Id, kind};
use serde::Deserialize;
use serde_json::{Value, json};
use snapshots::api::Policy;
use snapshots::markers::{
    CLAIM_FINALIZER, CLASS_FIELD, CONTENT_FINALIZER, NODE_LABEL, REFERENCE_FIELD, SECRET_NAME, SECRET_NAMESPACE,
};
use snapshots::{Class, Flavour, SecretUse, Source};

use crate::claims::claims_in;
use crate::context::any_node;
use crate::halt::{CLASS_MISSING, CREATION_FAILED, FINALIZER_FAILED, Halt, INVALID, NO_DEFAULT_CLASS, OrHalt};
use crate::side::{Turn, any_class};
use crate::sources::{self, SourceVolume};

/// What all new contents have, members' too.
pub(crate) struct Blueprint<'a> {
    pub snapshot: &'a Id,
    pub driver: &'a str,
    pub policy: Policy,
    pub secret: Option<&'a SecretRef>,
    pub node: Option<&'a str>,
}

impl Blueprint<'_> {
    /// The sidecar acts on first sight, so nothing may be left for a later write.
    pub fn content<F: Flavour>(&self) -> Value {
        let (kind, id) = (F::Snapshot::KIND, self.snapshot);
        let reference = json!({
            "apiVersion": kind.api_version, "kind": kind.name,
            "namespace": id.namespace(), "name": id.name(), "uid": id.uid(),
        });
        let secret = |secret: &SecretRef| json!({F::pick(SECRET_NAME): secret.name, F::pick(SECRET_NAMESPACE): secret.namespace});
        json!({
            "metadata": {
                "finalizers": [F::pick(CONTENT_FINALIZER)],
                "annotations": self.secret.map(secret),
                "labels": self.node.map(|node| json!({NODE_LABEL: node})),
            },
            "spec": {"driver": self.driver, "deletionPolicy": self.policy, F::pick(REFERENCE_FIELD): reference},
        })
    }
}

pub(crate) fn volume_mode(is_block: bool) -> Value {
    if is_block { "Block" } else { "Filesystem" }.into()
}

impl<F: Flavour> Turn<'_, F> {
    pub async fn start(&self, name: &str) -> Result<(), Halt> {
        self.pass.depends_on(any_class::<F>());
        self.pass.depends_on(any_node());
        let named =
            self.snapshot.class.as_deref().map(|class| self.class_named(class)).transpose().or_fault(CLASS_MISSING)?;
        match &self.snapshot.source {
            Source::Claim(claim) => self.start_from_claim(name, named, claim).await,
            Source::Claims(selector) => {
                self.pass.depends_on(claims_in(self.id.namespace()));
                let volumes = sources::selected_volumes(&self.context.term.api, &self.id, selector).await;
                let content = self.prepare(name, named, &volumes.or_fault(CREATION_FAILED)?).await?;
                self.side.contents.create("", name, content).await.or_fault(CREATION_FAILED)
            }
            Source::Content(_) | Source::Invalid => {
                Err(Halt::Fault(INVALID, anyhow!("a snapshot needs exactly one source")))
            }
        }
    }

    async fn start_from_claim(&self, name: &str, class: Option<(Id, Rc<Class>)>, claim: &Id) -> Result<(), Halt> {
        // Until the content is in the cache, nothing else shows that the claim's finalizer is needed.
        let _lock = self.context.claims.locks.lock(claim).await;
        let (json, volume) = self.read_claim(claim).await.or_fault(CREATION_FAILED)?;
        let content = self.prepare(name, class, &[volume]).await?;
        self.context.hold_claim(json).await.or_fault(CREATION_FAILED)?;
        self.side.contents.create("", name, content).await.or_fault(CREATION_FAILED)
    }

    async fn read_claim(&self, id: &Id) -> Result<(Value, SourceVolume)> {
        let api = &self.context.term.api;
        self.pass.depends_on(kind::CLAIM.of(id));
        ensure!(
            cluster::names::is_subdomain(id.name()) && id.uid().is_empty(),
            "the source is not the name of a claim"
        );
        let json: Value =
            api.get(kind::CLAIM.of(id)).await?.with_context(|| format!("claim {} does not exist", id.name()))?;
        let claim = Claim::deserialize(&json)?;
        let is_leaving = claim.metadata.is_deleting() && !claim.metadata.has_finalizer(CLAIM_FINALIZER);
        ensure!(!is_leaving, "claim {} is being deleted", id.name());
        let volume = sources::volume_of(api, &claim).await?;
        Ok((json, volume))
    }

    /// Holds the snapshot, and returns the content to create.
    async fn prepare(
        &self,
        name: &str,
        named: Option<(Id, Rc<Class>)>,
        volumes: &[SourceVolume],
    ) -> Result<Value, Halt> {
        let is_default = named.is_none();
        let driver = volumes.first().map_or("", |volume| &volume.driver);
        let (class_id, class) = named.map_or_else(|| self.default_class(driver), Ok).or_fault(NO_DEFAULT_CLASS)?;
        let content = self.describe(name, class_id.name(), &class, volumes).or_fault(CREATION_FAILED)?;
        // From here on, our own writes to the claim must not cut a back-off short.
        self.pass.drop_dependencies();
        self.hold(class.policy, is_default.then(|| class_id.name())).await.or_delay(FINALIZER_FAILED)?;
        Ok(content)
    }

    fn describe(&self, name: &str, class_name: &str, class: &Class, volumes: &[SourceVolume]) -> Result<Value> {
        if let Some(foreign) = volumes.iter().find(|volume| volume.driver != class.driver) {
            bail!("class {class_name} is for driver {}, but a volume belongs to {}", class.driver, foreign.driver);
        }
        class.parameters_for_driver()?;
        let (secret, node) = (class.secret::<F>(SecretUse::Change(&self.id), name)?, self.context.node_for(volumes)?);
        let (driver, policy) = (&class.driver, class.policy);
        let blueprint =
            Blueprint { snapshot: &self.id, driver, policy, secret: secret.as_ref(), node: node.as_deref() };
        let mut content = blueprint.content::<F>();
        let spec = &mut content["spec"];
        spec[F::pick(CLASS_FIELD)] = class_name.into();
        match volumes {
            [volume] if !F::IS_GROUP => {
                spec["source"]["volumeHandle"] = volume.handle.as_str().into();
                if self.context.options.prevent_volume_mode_conversion {
                    spec["sourceVolumeMode"] = volume_mode(volume.is_block);
                }
            }
            _ => spec["source"]["volumeHandles"] = volumes.iter().map(|volume| volume.handle.as_str()).collect(),
        }
        Ok(content)
    }

    fn class_named(&self, name: &str) -> Result<(Id, Rc<Class>)> {
        self.side.classes.named("", name).with_context(|| format!("{} {name} does not exist", F::Class::KIND.name))
    }

    fn default_class(&self, driver: &str) -> Result<(Id, Rc<Class>)> {
        let mut defaults = self.side.classes.all();
        defaults.retain(|(_, class)| class.is_default && class.driver == driver);
        let (count, kind) = (defaults.len(), F::Class::KIND.name);
        let only = defaults.pop().filter(|_| count == 1);
        only.with_context(|| format!("no class is named, and driver {driver} has {count} default {kind}es, not one"))
    }
}
