//! From a claim to its volume.

use anyhow::Result;
use cluster::kind;
use cluster::view::{Claim, Class, MIGRATED_TO};
use provisioner::inspect;

use super::cause::Cause;
use super::object::Object;
use super::sidecar::{Sidecar, Trace};
use super::volume::source_of;
use super::walk::Walk;

const BY_HAND: &str = "kubernetes.io/no-provisioner";

impl Walk {
    pub async fn claim_and_its_pods(&self, claim: &Object) -> Result<()> {
        let Some(volume) = self.claim(claim).await? else { return Ok(()) };
        let attachments = self.attachments_of(&volume).await;
        for pod in self.pods_using(claim).await? {
            self.or_unchecked(&pod, self.way_to_pod(&volume, attachments.as_deref(), &pod).await);
        }
        Ok(())
    }

    /// Returns its volume, if it is bound.
    pub async fn claim(&self, object: &Object) -> Result<Option<Object>> {
        let claim: Claim = object.view()?;
        if object.meta.is_deleting() {
            self.finalizers(object).await;
            return Ok(None);
        }
        if claim.spec.volume_name.is_empty() {
            return self.unbound(object, &claim).await.map(|()| None);
        }
        let Some(volume) = self.follow(object, kind::VOLUME, "", &claim.spec.volume_name).await? else {
            return Ok(None);
        };
        if claim.status.phase != "Bound" {
            self.binding(object, &volume).await;
            return Ok(None);
        }
        self.done(object, format_args!("Bound to {volume}"));
        self.expansion(object, &claim, &volume).await?;
        Ok(Some(volume))
    }

    async fn binding(&self, claim: &Object, volume: &Object) {
        let holder = volume.text("/spec/claimRef/uid").filter(|uid| *uid != claim.meta.uid);
        let taken =
            holder.and(volume.text("/spec/claimRef/name")).map(|name| format!("it is for another claim, {name}"));
        match taken.or(self.complaint(claim, "VolumeMismatch").await) {
            Some(why) => {
                self.waiting(claim, Cause::NoMatchingVolume, format_args!("Cannot be bound to {volume}: {why}"));
            }
            None => self.waiting(claim, Cause::InProgress, format_args!("Kubernetes has yet to bind it to {volume}")),
        }
    }

    async fn unbound(&self, object: &Object, claim: &Claim) -> Result<()> {
        let name = claim.class_name();
        if name.is_empty() {
            let cause = if claim.spec.storage_class_name.is_some() { Cause::NoMatchingVolume } else { Cause::NoClass };
            self.waiting(object, cause, "It has no class, and no PersistentVolume without a class fits it");
            return Ok(());
        }
        let Some(class) = self.follow(object, kind::CLASS, "", name).await? else { return Ok(()) };
        let class: Class = class.view()?;
        self.done(object, format_args!("StorageClass {name} is served by {}", class.provisioner));
        if class.waits_for_consumer() && inspect::selected_node(claim).is_none() {
            return self.consumer(object).await;
        }
        if class.provisioner == BY_HAND {
            self.waiting(object, Cause::NoMatchingVolume, "The class creates no volumes, and none that exists fits");
            return Ok(());
        }
        self.creation(object, claim, &class).await
    }

    async fn consumer(&self, claim: &Object) -> Result<()> {
        let pods = self.pods_using(claim).await?;
        if pods.is_empty() {
            self.waiting(claim, Cause::NoConsumer, "The class waits for a first consumer, and no Pod uses the claim");
        }
        for pod in &pods {
            match pod.text("/spec/nodeName") {
                Some(node) => {
                    let text = format!("It names node {node} itself, so the scheduler never chooses one for {claim}");
                    self.waiting(pod, Cause::SchedulerBypassed, text);
                }
                None => self.unscheduled(pod),
            }
        }
        Ok(())
    }

    async fn creation(&self, object: &Object, claim: &Claim, class: &Class) -> Result<()> {
        let driver = claim.metadata.annotation(MIGRATED_TO).unwrap_or(&class.provisioner);
        // The provisioner reports a template that is not usable.
        let secret = inspect::create_secret(class, claim).ok().flatten();
        if self.lacks_secret(object, secret.as_ref()).await || self.lacks_source(object, claim).await? {
            return Ok(());
        }
        if let Some(name) = claim.spec.volume_attributes_class_name.as_deref().filter(|name| !name.is_empty())
            && self.follow(object, kind::ATTRIBUTES_CLASS, "", name).await?.is_none()
        {
            return Ok(());
        }
        // Only a driver with topology needs this before the create, and only a CSI driver has it.
        if let Some(node) = inspect::selected_node(claim)
            && self.is_csi_driver(object, driver).await
        {
            self.is_registered(object, driver, node).await;
        }
        let complaint = self.complaint(object, "ProvisioningFailed").await;
        let trace = Trace::new(complaint, self.event(object, &["Provisioning"]).await.is_some());
        self.wait_for(object, Sidecar::Provisioner(driver), "create the volume", trace).await;
        Ok(())
    }

    /// Notes it if so. Sources of other kinds are a populator's affair.
    async fn lacks_source(&self, object: &Object, claim: &Claim) -> Result<bool> {
        let Some(named) = claim.data_source() else { return Ok(false) };
        let Some(kind) = [kind::CLAIM, kind::SNAPSHOT].into_iter().find(|kind| kind.name == named.kind) else {
            let text = format!("The populator of {} {} has yet to fill a volume for it", named.kind, named.name);
            self.waiting(object, Cause::InProgress, text);
            return Ok(true);
        };
        let namespace = named.namespace.as_deref().filter(|name| !name.is_empty()).unwrap_or(&object.meta.namespace);
        let Some(source) = self.follow(object, kind, namespace, &named.name).await? else { return Ok(true) };
        let is_ready = source.is("/status/phase", "Bound") || source.json["status"]["readyToUse"] == true;
        if !is_ready {
            self.waiting(object, Cause::SourceNotReady, format_args!("Its source, {source}, is not ready"));
        }
        Ok(!is_ready)
    }

    async fn expansion(&self, object: &Object, claim: &Claim, volume: &Object) -> Result<()> {
        let wanted = claim.requested_bytes()?;
        let is_short = claim.status.capacity.bytes()?.is_some_and(|bytes| bytes < wanted);
        let Some(source) = source_of(volume).filter(|_| is_short) else { return Ok(()) };
        if volume.view::<cluster::view::Volume>()?.spec.capacity.bytes()?.is_some_and(|bytes| bytes >= wanted) {
            let said = object.condition("NodeResizeError")["message"].as_str().map(|text| format!(": {text}"));
            let text = format!("The volume has grown, and a node has yet to expand it{}", said.unwrap_or_default());
            self.waiting(object, Cause::NodeExpansion, text);
        } else if !self.lacks_secret(object, source.controller_expand_secret_ref.as_ref()).await {
            let complaint = self.complaint(object, "VolumeResizeFailed").await;
            let trace = Trace::new(complaint, !object.condition("Resizing").is_null());
            self.wait_for(object, Sidecar::Resizer(&source.driver), "expand the volume", trace).await;
        }
        Ok(())
    }
}
