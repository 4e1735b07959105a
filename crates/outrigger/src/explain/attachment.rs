//! From a volume to a node.

use anyhow::Result;
use cluster::Selection;
use cluster::kind::{self, Kind};
use cluster::view::CsiNode;

use super::cause::Cause;
use super::object::Object;
use super::sidecar::{Sidecar, Trace};
use super::volume::source_of;
use super::walk::Walk;

const CSI_DRIVER: &Kind = &Kind::new("storage.k8s.io/v1", "CSIDriver", "csidrivers");
const VOLUME_NAME: &str = "/spec/source/persistentVolumeName";

impl Walk {
    /// Nothing if they cannot be read.
    pub async fn attachments_of(&self, volume: &Object) -> Option<Vec<Object>> {
        let found =
            self.select(kind::ATTACHMENT, Selection::default(), |found| found.is(VOLUME_NAME, &volume.meta.name));
        self.or_unchecked(volume, found.await)
    }

    /// Returns whether the node can mount the volume.
    pub async fn way_to_node(&self, volume: &Object, attachments: Option<&[Object]>, node: &str) -> Result<bool> {
        let Some(source) = source_of(volume) else { return Ok(true) };
        let is_registered = self.is_registered(volume, &source.driver, node).await;
        let Some(attachments) = attachments else { return Ok(is_registered) };
        if let Some(attachment) = attachments.iter().find(|attachment| attachment.is("/spec/nodeName", node)) {
            return Ok(self.attachment(attachment).await? && is_registered);
        }
        let driver = self.find(CSI_DRIVER, "", &source.driver).await?;
        if !is_registered || driver.is_some_and(|driver| driver.json["spec"]["attachRequired"] == false) {
            return Ok(is_registered);
        }
        let modes = volume.json["spec"]["accessModes"].as_array().into_iter().flatten();
        let is_shared = { modes }.any(|mode| mode.as_str().is_some_and(|mode| mode.ends_with("Many")));
        match attachments.first().filter(|_| !is_shared) {
            Some(other) => {
                let there = other.text("/spec/nodeName").unwrap_or_default();
                let text =
                    format!("Node {node} needs it, but it is for one node at a time and still attached to {there}");
                self.waiting(volume, Cause::AttachedElsewhere, text);
                self.attachment(other).await?;
            }
            None => {
                self.waiting(
                    volume,
                    Cause::InProgress,
                    format_args!("Kubernetes has yet to ask for it on node {node}"),
                );
            }
        }
        Ok(false)
    }

    /// Returns whether it is attached, and is to stay so.
    pub async fn attachment(&self, attachment: &Object) -> Result<bool> {
        let [driver, node] = ["/spec/attacher", "/spec/nodeName"].map(|at| attachment.text(at).unwrap_or_default());
        if attachment.meta.is_deleting() {
            self.finalizers(attachment).await;
            let trace = Trace::new(attachment.text("/status/detachError/message"), false);
            self.wait_for(attachment, Sidecar::Attacher(driver), &format!("detach from node {node}"), trace).await;
            return Ok(false);
        }
        if attachment.json["status"]["attached"] == true {
            self.done(attachment, format_args!("Attached to node {node}"));
            return Ok(true);
        }
        if self.is_registered(attachment, driver, node).await && self.has_volume_and_secret(attachment).await? {
            let trace =
                Trace::new(attachment.text("/status/attachError/message"), !attachment.meta.finalizers.is_empty());
            self.wait_for(attachment, Sidecar::Attacher(driver), &format!("attach to node {node}"), trace).await;
        }
        Ok(false)
    }

    async fn has_volume_and_secret(&self, attachment: &Object) -> Result<bool> {
        let Some(name) = attachment.text(VOLUME_NAME) else { return Ok(true) };
        let Some(volume) = self.follow(attachment, kind::VOLUME, "", name).await? else { return Ok(false) };
        let secret = source_of(&volume).and_then(|source| source.controller_publish_secret_ref);
        Ok(!self.lacks_secret(attachment, secret.as_ref()).await)
    }

    pub async fn is_csi_driver(&self, object: &Object, driver: &str) -> bool {
        cluster::names::is_subdomain(&driver.to_lowercase())
            && self.or_unchecked(object, self.find(CSI_DRIVER, "", driver).await).flatten().is_some()
    }

    /// Notes it if not. What cannot be read gets the benefit of the doubt.
    pub async fn is_registered(&self, object: &Object, driver: &str, node: &str) -> bool {
        let found = self.find(kind::CSI_NODE, "", node).await;
        let found = found.and_then(|found| found.map(|found| found.view::<CsiNode>()).transpose());
        let Some(found) = self.or_unchecked(object, found) else { return true };
        let is_registered = found.and_then(|found| found.into_registration(driver)).is_some();
        if !is_registered {
            self.waiting(
                object,
                Cause::NotRegistered,
                format_args!("Driver {driver} is not registered on node {node}"),
            );
        }
        is_registered
    }
}
