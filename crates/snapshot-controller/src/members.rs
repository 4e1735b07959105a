//! Gives each member of a group snapshot a VolumeSnapshot and a content of its own.

use anyhow::{Context as _, Result, ensure};
use cluster::view::Volume;
use cluster::{Api, Cache, Id, Part, Watch};
use futures::future::join_all;
use serde_json::json;
use snapshots::api::MemberInfo;
use snapshots::markers::{GROUP_HANDLE, MEMBER_FINALIZER, SOURCE_FINALIZER};
use snapshots::{Content, Cut, Single};

use crate::context::Context;
use crate::follow::owner_reference;
use crate::halt::{CREATION_FAILED, Halt, OrHalt};
use crate::plan::{CONTENT_PREFIX, MEMBER_PREFIX};
use crate::start::{Blueprint, volume_mode};

/// A group knows its members only by volume handle.
pub(crate) struct Volumes(Cache<Volume, KnownVolume>);

#[derive(PartialEq)]
struct KnownVolume {
    /// The driver and the handle.
    key: Box<str>,
    claim: Option<Id>,
    is_block: bool,
}

fn key(driver: &str, handle: &str) -> String {
    format!("{driver}/{handle}")
}

impl Volumes {
    pub fn open(api: &Api) -> Self {
        let keep = |Volume { spec, .. }| {
            let key = spec.csi.as_ref().map(|source| key(&source.driver, &source.volume_handle).into())?;
            Some(KnownVolume { key, is_block: spec.is_block(), claim: spec.claim_ref.map(|claim| claim.id()) })
        };
        Self(Cache::open_indexed(api, Watch::default(), keep, |volume| vec![&volume.key], drop))
    }

    /// The claim's name, which is empty if it cannot be told, and the mode.
    async fn describe(&self, namespace: &str, driver: &str, handle: &str) -> (String, Option<bool>) {
        self.0.synced().await;
        let [(_, volume)] = &self.0.indexed(&key(driver, handle))[..] else { return (String::new(), None) };
        let claim = volume.claim.as_ref().filter(|claim| claim.namespace() == namespace);
        (claim.map(Id::name).unwrap_or_default().into(), Some(volume.is_block))
    }
}

impl Context<'_> {
    /// Writes only what is missing. Returns whether all members are ready.
    pub async fn make_members(&self, group: &Id, content: &Content) -> Result<bool, Halt> {
        let members = content.cut.members.iter().filter(|_| !content.is_imported() && content.cut.handle.is_some());
        let results = join_all(members.map(|member| self.make_member(group, content, member))).await;
        results.into_iter().try_fold(true, |all, ready| Ok(ready.or_fault(CREATION_FAILED)? && all))
    }

    /// The snapshot comes first, so that no content is ever without one that will remove it.
    async fn make_member(&self, group: &Id, of: &Content, member: &MemberInfo) -> Result<bool> {
        let (singles, namespace) = (&self.singles, group.namespace());
        let hash =
            ring::digest::digest(&ring::digest::SHA256, format!("{}{}", group.uid(), member.volume_handle).as_bytes());
        let [name, content_name] =
            [MEMBER_PREFIX, CONTENT_PREFIX.0].map(|prefix| prefix.to_owned() + &hex::encode(hash));
        let volumes = &self.groups.as_ref().context("groups are not served")?.volumes;
        let (claim, is_block) = volumes.describe(namespace, &of.driver, &member.volume_handle).await;
        if singles.snapshots.named(namespace, &name).is_none() {
            let metadata = json!({"ownerReferences": [owner_reference(group)], "finalizers": [MEMBER_FINALIZER, SOURCE_FINALIZER]});
            let object = json!({"metadata": metadata, "spec": {"source": {"persistentVolumeClaimName": claim}}});
            singles.snapshots.create(namespace, &name, object).await?;
        }
        let (id, snapshot) = singles.snapshots.named(namespace, &name).ok_or(cluster::Stale)?;
        ensure!(snapshot.owner.as_deref() == Some(group.uid()), "snapshot {name} exists, and is not of this group");
        if singles.contents.named("", &content_name).is_none() {
            let (secret, node) = (of.secret.as_deref(), of.node.as_deref());
            let mut object =
                Blueprint { snapshot: &id, driver: &of.driver, policy: of.policy, secret, node }.content::<Single>();
            object["metadata"]["annotations"][GROUP_HANDLE] = json!(of.cut.handle);
            object["spec"]["source"]["volumeHandle"] = json!(member.volume_handle);
            object["spec"]["sourceVolumeMode"] = is_block.map(volume_mode).into();
            singles.contents.create("", &content_name, object).await?;
        }
        let (content_id, content) = singles.contents.named("", &content_name).ok_or(cluster::Stale)?;
        ensure!(content.made_for_group, "content {content_name} exists, and is not of this group");
        let fill = |content: &Content| {
            let news = of.cut_of(member);
            let cut = content.cut.updated_by(&Cut { ready: news.ready || content.cut.ready, ..news });
            (cut != content.cut).then(|| cut.as_patch::<Single>())
        };
        singles.contents.patch_with(&content_id, Part::Status, &fill).await?;
        Ok(snapshot.ready || snapshot.deleting)
    }
}
