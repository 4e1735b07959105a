use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Meta, VolumeSpec};
use crate::{impl_view, kind};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub metadata: Meta,
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

impl_view!(Attachment, kind::ATTACHMENT);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub attacher: String,
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<String>,
    pub inline_volume_spec: Option<Box<VolumeSpec>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub attached: bool,
    pub attach_error: Option<IgnoredAny>,
}

impl Attachment {
    /// What a driver's attacher puts on attachments and their volumes.
    pub fn finalizer(driver: &str) -> String {
        format!("external-attacher/{}", crate::sanitise(driver))
    }
}
