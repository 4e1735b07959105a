//! One create, frozen before the driver is asked. `docs/journal.md` describes this format.

use std::io::{Read, Write};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use cluster::names::is_subdomain;
use cluster::view::{SecretRef, Strings};
use cluster::{Id, Subject, access, kind};
use csi::v1::{CapacityRange, CreateVolumeRequest, VolumeCapability};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::secrets::Tokens;
use crate::source::Source;
use crate::topology::{Placement, Terms};

pub(crate) const VERSION: u32 = 1;
/// Far above any real list, and low enough that a forged one cannot exhaust memory.
const LARGEST_TERM_LIST: u64 = 4 << 20;

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    pub version: u32,
    /// When a provisioner was last known to be looking after it.
    pub touched: Timestamp,
    /// It was once untouched for so long that someone else may have finished the volume and used it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lapsed: bool,
    /// Why we gave up on it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub parked: Option<String>,
    pub claim: ClaimRef,
    pub class: ClassRef,
    pub request: Request,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    /// Only those that the class's secret templates read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: Strings,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClassRef {
    pub name: String,
    pub uid: String,
    pub reclaim_policy: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub in_tree: bool,
    /// It has mount options or Secrets for the volume, which only the class itself can supply.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_extras: bool,
}

/// `CreateVolume` without its secrets and mount options.
#[derive(Clone, Debug, Default, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Request {
    pub name: String,
    pub bytes: i64,
    pub access_modes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub single_node_multi_writer: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub block: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub fs_type: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Strings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub attributes_class: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mutable_parameters: Strings,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret: Option<SecretRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub copy: Option<CopyOf>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub topology: Option<TopologyRef>,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub(crate) struct CopyOf {
    pub source: Source,
    pub handle: String,
}

#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
pub(crate) struct TopologyRef {
    pub preferred: Strings,
    /// The key of the requisite terms, if there are several. They can be large, so entries share them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub terms: Option<String>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Entry {
    /// Accepts only what we could have written, because anyone who can write Leases can write entries.
    pub fn parse(text: &str) -> Result<Self> {
        let entry: Self = serde_json::from_str(text)?;
        let Self { version, claim, class, request, .. } = &entry;
        ensure!(*version == VERSION, "format version {version} is unknown");
        let names = [&claim.namespace, &claim.name, &claim.uid, &request.name];
        ensure!(names.iter().all(|name| is_subdomain(name)), "a name is not valid");
        let short_uid =
            request.name.rsplit_once('-').is_some_and(|(_, end)| claim.uid.replace('-', "").starts_with(end));
        ensure!(
            short_uid || request.name.ends_with(&claim.uid),
            "the volume's name does not come from the claim's UID"
        );
        ensure!(matches!(class.reclaim_policy.as_str(), "Delete" | "Retain"), "the reclaim policy is unknown");
        ensure!(request.bytes >= 0, "the size is negative");
        ensure!(!request.capabilities(&[])?.is_empty(), "it has no access mode");
        Ok(entry)
    }

    pub fn text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub fn claim_id(&self) -> Id {
        Id::new(&self.claim.namespace, &self.claim.name, &self.claim.uid)
    }

    pub fn subject(&self) -> Subject {
        Subject(kind::CLAIM, self.claim_id())
    }

    pub fn tokens(&self) -> Tokens<'_> {
        let ClaimRef { namespace, name, annotations, .. } = &self.claim;
        Tokens { volume: &self.request.name, claim_namespace: namespace, claim_name: name, annotations }
    }
}

impl Request {
    pub fn capabilities(&self, mount_options: &[String]) -> Result<Vec<VolumeCapability>> {
        let modes = self.access_modes.iter().map(|name| access::mode(name, self.single_node_multi_writer));
        modes.map(|mode| Ok(access::capability(mode?, self.block, &self.fs_type, mount_options))).collect()
    }

    pub fn thaw(
        &self,
        placement: Option<&Placement>,
        secrets: &Strings,
        mount_options: &[String],
    ) -> Result<CreateVolumeRequest> {
        Ok(CreateVolumeRequest {
            name: self.name.clone(),
            capacity_range: Some(CapacityRange { required_bytes: self.bytes, limit_bytes: 0 }),
            volume_capabilities: self.capabilities(mount_options)?,
            parameters: self.parameters.clone(),
            secrets: secrets.clone(),
            volume_content_source: self.copy.as_ref().map(|copy| copy.source.content(&copy.handle)),
            accessibility_requirements: placement.map(Placement::requirement),
            mutable_parameters: self.mutable_parameters.clone(),
        })
    }
}

impl TopologyRef {
    pub fn to(placement: &Placement) -> Self {
        Self { preferred: placement.preferred().clone(), terms: packed(placement).map(|(key, _)| key.clone()) }
    }

    pub fn placement(&self, terms_at: impl FnOnce(&str) -> Result<Rc<Terms>>) -> Result<Placement> {
        let Some(key) = &self.terms else { return Ok(Placement::only(self.preferred.clone())) };
        let terms = terms_at(key)?;
        let first =
            terms.list.iter().position(|term| *term == self.preferred).context("its topology terms are damaged")?;
        Ok(Placement { terms, first })
    }
}

/// The key and text under which a placement's terms are stored, unless there is only one.
pub(super) fn packed(placement: &Placement) -> Option<&(String, String)> {
    let terms = &placement.terms;
    let pack = || {
        let (json, mut gzip) =
            (serde_json::to_vec(&terms.list).unwrap_or_default(), GzEncoder::new(Vec::new(), Compression::default()));
        // Writing to memory cannot fail.
        let bytes = gzip.write_all(&json).and_then(|()| gzip.finish()).unwrap_or_default();
        (digest(&json), BASE64_STANDARD.encode(bytes))
    };
    (terms.list.len() > 1).then(|| terms.packed.get_or_init(pack))
}

pub(super) fn unpack(key: &str, text: &str) -> Result<Rc<Terms>> {
    let (bytes, mut json) = (BASE64_STANDARD.decode(text)?, Vec::new());
    GzDecoder::new(&bytes[..]).take(LARGEST_TERM_LIST).read_to_end(&mut json)?;
    let terms = Terms::new(serde_json::from_slice(&json)?);
    terms.packed.get_or_init(|| (key.into(), text.into()));
    Ok(terms)
}

/// The first 8 bytes of SHA-256, in hexadecimal. Names in the cluster depend on it.
pub(super) fn digest(bytes: &[u8]) -> String {
    hex::encode(&ring::digest::digest(&ring::digest::SHA256, bytes).as_ref()[..8])
}
