//! Volumes that start as a copy of a claim or a snapshot.

mod check;
mod grant;
mod protect;

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use cluster::kind::{self, Kind};
use cluster::view::{Claim, Class, Volume};
use cluster::{Cache, Pass, Queue, Term, Watch, fingerprint};
use csi::Capability;
use csi::v1::VolumeContentSource;
use csi::v1::volume_content_source::{SnapshotSource, Type, VolumeSource};
use grant::Grants;
pub(crate) use protect::CLONE_FINALIZER;
use serde::{Deserialize, Serialize};
use snapshots::api::{VolumeSnapshot, VolumeSnapshotContent};
use tokio::sync::RwLock;

use crate::context::Context;
use crate::options::{CROSS_NAMESPACE, Settings};

const GRANTS_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) enum SourceKind {
    PersistentVolumeClaim,
    VolumeSnapshot,
}

impl SourceKind {
    pub fn kind(self) -> &'static Kind {
        match self {
            Self::PersistentVolumeClaim => kind::CLAIM,
            Self::VolumeSnapshot => kind::SNAPSHOT,
        }
    }

    fn named(name: &str) -> Option<Self> {
        [Self::PersistentVolumeClaim, Self::VolumeSnapshot].into_iter().find(|known| known.kind().name == name)
    }
}

/// A source that the driver copies. Any other kind is a populator's business.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Source {
    pub kind: SourceKind,
    pub namespace: String,
    pub name: String,
}

impl Source {
    pub fn of(claim: &Claim) -> Option<Self> {
        let named = claim.data_source()?;
        let namespace = named.namespace.as_ref().filter(|name| !name.is_empty()).unwrap_or(&claim.metadata.namespace);
        Some(Self { kind: SourceKind::named(&named.kind)?, namespace: namespace.clone(), name: named.name.clone() })
    }

    pub fn key(&self) -> String {
        format!("{}/{}/{}", self.namespace, self.name, self.kind.kind().name)
    }

    pub fn content(&self, handle: &str) -> VolumeContentSource {
        let source = match self.kind {
            SourceKind::PersistentVolumeClaim => Type::Volume(VolumeSource { volume_id: handle.into() }),
            SourceKind::VolumeSnapshot => Type::Snapshot(SnapshotSource { snapshot_id: handle.into() }),
        };
        VolumeContentSource { r#type: Some(source) }
    }

    fn target(&self) -> kind::Target<'_> {
        self.kind.kind().at(&self.namespace, &self.name)
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind.kind().name, self.namespace, self.name)
    }
}

pub(crate) struct Sources {
    /// Present with the gate that allows other namespaces.
    grants: Option<Grants>,
    /// Only wakes claims, and is opened when the first one has to wait for a snapshot.
    snapshots: OnceCell<Cache<VolumeSnapshot, u64>>,
    /// Held for writing while a finalizer is removed, so that no new copy counts on that finalizer.
    protection: RwLock<()>,
}

impl Sources {
    pub fn open(term: &Term, settings: &Settings, claims: &Queue) -> Self {
        let grants = settings.gates.enabled(CROSS_NAMESPACE).then(|| Grants::open(term, claims.clone()));
        Self { grants, snapshots: OnceCell::new(), protection: RwLock::new(()) }
    }
}

impl Context<'_> {
    /// Checks that the claim may use the source that it names, whoever does the copying.
    pub async fn check_source_access(&self, pass: &Pass, claim: &Claim) -> Result<()> {
        let Some(source) = claim.data_source() else { return Ok(()) };
        ensure!(!source.name.is_empty(), "the data source has no name");
        let Some(namespace) = source.namespace.as_deref().filter(|name| !name.is_empty()) else { return Ok(()) };
        let grants = self.sources.grants.as_ref();
        let grants = grants.context("dataSourceRef.namespace needs the CrossNamespaceVolumeDataSource feature gate")?;
        if namespace != claim.metadata.namespace {
            pass.depends_on(kind::GRANT.within(namespace));
            tokio::time::timeout(GRANTS_WAIT, grants.synced())
                .await
                .ok()
                .context("ReferenceGrants cannot be listed")?;
            let allowed = grants.allow(&claim.metadata.namespace, namespace, source);
            ensure!(
                allowed,
                "no ReferenceGrant in namespace {namespace} lets this claim use {} {}",
                source.kind,
                source.name
            );
        }
        Ok(())
    }

    /// Checks the source, keeps it from being deleted, and returns the driver's handle for it.
    pub async fn secure_source(&self, pass: &Pass, source: &Source, claim: &Claim, class: &Class) -> Result<String> {
        pass.depends_on(source.target());
        let _shared = self.sources.protection.read().await;
        let handle = match source.kind {
            SourceKind::PersistentVolumeClaim => self.secure_claim(source, claim, class).await,
            SourceKind::VolumeSnapshot => {
                self.secure_snapshot(source, claim, class).await.inspect_err(|_| self.watch_snapshots())
            }
        };
        handle.with_context(|| format!("cannot copy {source}"))
    }

    async fn secure_claim(&self, source: &Source, claim: &Claim, class: &Class) -> Result<String> {
        self.require(Capability::CloneVolume, "CLONE_VOLUME")?;
        let api = &self.term.api;
        let original: Claim = api.get(source.target()).await?.context("it does not exist")?;
        check::original(&original, claim)?;
        let volume = api.get::<Volume>(kind::VOLUME.named(&original.spec.volume_name)).await?;
        let handle = check::original_volume(&volume.context("its volume does not exist")?, &original, claim, class)?;
        self.protect(source.kind, &original.metadata).await?;
        Ok(handle)
    }

    async fn secure_snapshot(&self, source: &Source, claim: &Claim, class: &Class) -> Result<String> {
        let group = claim.data_source().and_then(|named| named.api_group.as_deref());
        ensure!(group == Some(kind::SNAPSHOT.group()), "its apiGroup must be {}", kind::SNAPSHOT.group());
        self.require(Capability::CreateDeleteSnapshot, "CREATE_DELETE_SNAPSHOT")?;
        let snapshot: VolumeSnapshot = self.term.api.get(source.target()).await?.context("it does not exist")?;
        let content = self.content_of(&snapshot).await?.context("it has no content yet")?;
        let handle = check::snapshot(&snapshot, &content, claim, class)?;
        if self.settings.flags.prevent_volume_mode_conversion {
            check::volume_mode(&content, claim)?;
        }
        self.protect(source.kind, &snapshot.metadata).await?;
        Ok(handle)
    }

    async fn content_of(&self, snapshot: &VolumeSnapshot) -> Result<Option<VolumeSnapshotContent>> {
        match snapshot.status.bound_volume_snapshot_content_name.as_deref() {
            None | Some("") => Ok(None),
            Some(name) => Ok(self.term.api.get(kind::SNAPSHOT_CONTENT.named(name)).await?),
        }
    }

    fn watch_snapshots(&self) {
        let progress = |VolumeSnapshot { status, .. }| {
            Some(fingerprint((status.ready_to_use, status.bound_volume_snapshot_content_name)))
        };
        let claims = self.queues.claims.clone();
        let wake = move |change: cluster::Change<u64>| claims.wake(kind::SNAPSHOT.of(&change.id));
        self.sources.snapshots.get_or_init(|| Cache::open(&self.term.api, Watch::default().optional(), progress, wake));
    }
}
