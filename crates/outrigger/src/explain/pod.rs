//! A Pod, and the way of each of its volumes to it.

use anyhow::Result;
use cluster::kind;
use cluster::view::Pod;

use super::cause::Cause;
use super::object::Object;
use super::volume::source_of;
use super::walk::Walk;

fn has_ended(pod: &Object) -> bool {
    pod.is("/status/phase", "Succeeded") || pod.is("/status/phase", "Failed")
}

/// The kubelet makes a Pod's sandbox only after all its volumes are mounted.
fn has_its_volumes(pod: &Object) -> bool {
    pod.is("/status/phase", "Running") || pod.condition("PodReadyToStartContainers")["status"] == "True"
}

impl Walk {
    /// Those that have ended too.
    pub async fn pods_naming(&self, claim: &Object) -> Result<Vec<Object>> {
        let names_it =
            |pod: &Object| pod.view::<Pod>().is_ok_and(|pod| pod.claims().any(|name| name == claim.meta.name));
        self.beside(claim, kind::POD, names_it).await
    }

    pub async fn pods_using(&self, claim: &Object) -> Result<Vec<Object>> {
        Ok(self.pods_naming(claim).await?.into_iter().filter(|pod| !has_ended(pod)).collect())
    }

    pub async fn pod(&self, pod: &Object) -> Result<()> {
        if pod.meta.is_deleting() {
            self.waiting(pod, Cause::InProgress, "The kubelet has yet to stop it and unmount its volumes");
            self.finalizers(pod).await;
            return Ok(());
        }
        let claims: Vec<_> = pod.view::<Pod>()?.claims().collect();
        if has_ended(pod) {
            self.done(pod, "It has ended, and needs no volumes");
        } else if claims.is_empty() {
            self.mounts(pod).await;
        } else {
            for claim in claims {
                self.or_unchecked(pod, self.claim_of(pod, &claim).await);
            }
        }
        Ok(())
    }

    async fn claim_of(&self, pod: &Object, name: &str) -> Result<()> {
        let Some(claim) = self.follow(pod, kind::CLAIM, &pod.meta.namespace, name).await? else { return Ok(()) };
        let Some(volume) = self.claim(&claim).await? else { return Ok(()) };
        let attachments = if source_of(&volume).is_some() { self.attachments_of(&volume).await } else { None };
        self.way_to_pod(&volume, attachments.as_deref(), pod).await
    }

    pub async fn way_to_pod(&self, volume: &Object, attachments: Option<&[Object]>, pod: &Object) -> Result<()> {
        if let Some(node) = pod.text("/spec/nodeName").filter(|_| !has_its_volumes(pod))
            && !self.way_to_node(volume, attachments, node).await?
        {
            return Ok(());
        }
        self.mounts(pod).await;
        Ok(())
    }

    async fn mounts(&self, pod: &Object) {
        let Some(node) = pod.text("/spec/nodeName") else { return self.unscheduled(pod) };
        if has_its_volumes(pod) {
            return self.done(pod, format_args!("Its volumes are mounted on node {node}"));
        }
        match self
            .event(pod, &["FailedMount", "FailedMapVolume"])
            .await
            .as_ref()
            .and_then(|event| event.text("/message"))
        {
            Some(text) => {
                let lacks_secret = Cause::of_complaint(text) == Cause::MissingSecret;
                let cause = if lacks_secret { Cause::MissingSecret } else { Cause::MountFailed };
                self.waiting(pod, cause, format_args!("The kubelet on node {node} says: {text}"));
            }
            None => {
                self.waiting(pod, Cause::InProgress, format_args!("The kubelet on node {node} has yet to set it up"));
            }
        }
    }

    pub fn unscheduled(&self, pod: &Object) {
        let said = pod.condition("PodScheduled")["message"].as_str().unwrap_or("the scheduler has said nothing");
        self.waiting(pod, Cause::NotScheduled, format_args!("It has no node: {said}"));
    }
}
