//! The rules, apart from any request.

use anyhow::anyhow;
use cluster::{Id, quantity};
use serde_json::{Map, Value, json};
use snapshots::api::Policy;
use snapshots::markers::{BOUND_FIELD, BOUND_FINALIZER, CONTENT_FINALIZER, SOURCE_FINALIZER};
use snapshots::{Both, Content, Flavour, Origin, Snapshot, Source};

use crate::halt::{CONTENT_MISBOUND, CONTENT_MISMATCH, Halt, MISBOUND};

pub(crate) const CONTENT_PREFIX: Both = Both("snapcontent-", "groupsnapcontent-");
pub(crate) const MEMBER_PREFIX: &str = "snapshot-";

/// The content that a snapshot has, or is to have.
pub(crate) fn content_name<F: Flavour>(id: &Id, snapshot: &Snapshot) -> Option<String> {
    let derived = |suffix| format!("{}{suffix}", F::pick(CONTENT_PREFIX));
    match (&snapshot.bound, &snapshot.source) {
        (Some(name), _) | (None, Source::Content(name)) => Some(name.to_string()),
        (None, Source::Invalid) => None,
        (None, _) if snapshot.is_member() => id.name().strip_prefix(MEMBER_PREFIX).map(derived),
        (None, _) => Some(derived(id.uid())),
    }
}

/// Whether the content is, or may become, this snapshot's.
pub(crate) fn check_pair(id: &Id, snapshot: &Snapshot, name: &Id, content: &Content) -> Result<(), Halt> {
    if !snapshot.ready && (content.origin == Origin::Invalid || content.is_imported() != snapshot.is_imported()) {
        let expected = if snapshot.is_imported() { "an existing snapshot" } else { "a volume" };
        return Err(Halt::Fault(CONTENT_MISMATCH, anyhow!("the source of content {name} is not {expected}")));
    }
    let may_bind = (snapshot.is_imported() || snapshot.is_member()) && content.snapshot == id.without_uid();
    if content.snapshot != *id && !may_bind {
        let reason = if snapshot.ready { MISBOUND } else { CONTENT_MISBOUND };
        return Err(Halt::Fault(reason, anyhow!("content {name} belongs to another snapshot")));
    }
    Ok(())
}

pub(crate) fn wanted_finalizers<F: Flavour>(snapshot: &Snapshot, policy: Policy) -> Vec<&'static str> {
    let outlasts_content = F::IS_GROUP || (policy == Policy::Delete && !snapshot.is_member());
    let wanted = [(!F::IS_GROUP, SOURCE_FINALIZER), (outlasts_content, F::pick(BOUND_FINALIZER))];
    wanted.into_iter().filter_map(|(is_wanted, finalizer)| is_wanted.then_some(finalizer)).collect()
}

pub(crate) fn lacks_finalizer<F: Flavour>(content: &Content) -> bool {
    content.is_bound() && !content.deleting && !content.finalizers.has(F::pick(CONTENT_FINALIZER))
}

/// A create may be running in the driver.
pub(crate) fn is_being_cut(content: &Content) -> bool {
    content.being_created && content.cut.handle.is_none()
}

/// Whether a snapshot with this content still needs the volume that it is taken of.
pub(crate) fn needs_source(snapshot: &Snapshot, content: &Content) -> bool {
    let is_awaited = !content.cut.ready && !snapshot.ready && !snapshot.deleting;
    !snapshot.is_member() && (is_awaited || is_being_cut(content))
}

/// What a snapshot's status is to take from its content.
pub(crate) struct News<'a> {
    pub name: &'a str,
    pub content: &'a Content,
    pub ready: bool,
    pub group: Option<&'a str>,
}

impl News<'_> {
    /// Nothing if the status says it all. A ready snapshot stays ready, and loses any old error.
    pub fn patch_for<F: Flavour>(&self, snapshot: &Snapshot) -> Option<Value> {
        let (cut, ready) = (&self.content.cut, snapshot.ready || self.ready);
        let problem = self.content.problem.as_ref().filter(|_| !ready);
        let is_other_problem = problem.map(|new| &new.message) != snapshot.problem.as_ref().map(|old| &old.message);
        let changes = [
            (F::pick(BOUND_FIELD), snapshot.bound.is_none().then(|| json!(self.name))),
            ("creationTime", cut.time_text().filter(|_| !snapshot.taken).map(Value::from)),
            ("restoreSize", cut.size.filter(|_| !snapshot.has_size).map(|size| quantity::format(size).into())),
            ("volumeGroupSnapshotName", self.group.filter(|_| !snapshot.status_names_group).map(Value::from)),
            ("error", is_other_problem.then(|| json!(problem))),
        ];
        let mut status: Map<_, _> = changes.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
        (ready != snapshot.ready || !status.is_empty()).then(|| {
            status.insert("readyToUse".into(), ready.into());
            json!({"status": status})
        })
    }
}

#[cfg(test)]
mod tests {
    use snapshots::Single;
    use snapshots::api::{VolumeSnapshot, VolumeSnapshotContent};
    use testkit::over;

    use super::*;

    fn snapshot(extra: Value) -> Snapshot {
        let usual = json!({"spec": {"source": {"persistentVolumeClaimName": "data"}}});
        serde_json::from_value::<VolumeSnapshot>(over(usual, extra)).unwrap().into()
    }

    fn content(extra: Value) -> Content {
        let reference = json!({"namespace": "ns", "name": "snapshot-h", "uid": "1"});
        let usual = json!({"spec": {"source": {"volumeHandle": "v"}, "volumeSnapshotRef": reference}});
        serde_json::from_value::<VolumeSnapshotContent>(over(usual, extra)).unwrap().into()
    }

    fn owned(version: &str) -> Value {
        let owner = json!({"apiVersion": version, "kind": "VolumeGroupSnapshot", "name": "g", "uid": "2"});
        json!({"metadata": {"ownerReferences": [owner]}})
    }

    fn imported() -> Value {
        json!({"spec": {"source": {"persistentVolumeClaimName": null, "volumeSnapshotContentName": "old"}}})
    }

    #[test]
    fn which_content_a_snapshot_has() {
        for (extra, expected) in [
            (json!({"metadata": {"name": "x"}}), Some("snapcontent-1")),
            (json!({"status": {"boundVolumeSnapshotContentName": "bound"}}), Some("bound")),
            (imported(), Some("old")),
            (owned("groupsnapshot.storage.k8s.io/v1"), Some("snapcontent-h")),
            (owned("groupsnapshot.storage.k8s.io/v1beta1"), Some("snapcontent-h")),
            (owned("example.com/v1"), Some("snapcontent-1")),
            (json!({"spec": {"source": {"volumeSnapshotContentName": "both"}}}), None),
        ] {
            let name = content_name::<Single>(&Id::new("ns", "snapshot-h", "1"), &snapshot(extra.clone()));
            assert_eq!(name.as_deref(), expected, "{extra}");
        }
    }

    #[test]
    fn only_a_content_that_points_back_is_accepted() {
        let existing = || json!({"spec": {"source": {"volumeHandle": null, "snapshotHandle": "s"}}});
        let uid = |uid: &str| json!({"spec": {"volumeSnapshotRef": {"uid": uid}}});
        for (ours, theirs, expected) in [
            (json!({}), json!({}), None),
            (json!({}), existing(), Some(CONTENT_MISMATCH)),
            (json!({}), uid(""), Some(CONTENT_MISBOUND)),
            (json!({"status": {"readyToUse": true}}), uid("9"), Some(MISBOUND)),
            (imported(), json!({}), Some(CONTENT_MISMATCH)),
            (imported(), over(existing(), uid("")), None),
            (imported(), over(existing(), uid("9")), Some(CONTENT_MISBOUND)),
            (
                imported(),
                over(existing(), json!({"spec": {"volumeSnapshotRef": {"uid": "", "namespace": "x"}}})),
                Some(CONTENT_MISBOUND),
            ),
        ] {
            let id = Id::new("ns", "snapshot-h", "1");
            let reason = match check_pair(&id, &snapshot(ours.clone()), &id, &content(theirs.clone())) {
                Err(Halt::Fault(reason, _)) => Some(reason),
                _ => None,
            };
            assert_eq!(reason, expected, "{ours} {theirs}");
        }
    }

    #[test]
    fn a_status_takes_only_what_is_new() {
        let bound =
            |status| over(json!({"status": {"boundVolumeSnapshotContentName": "c"}}), json!({"status": status}));
        let error = || json!({"error": {"message": "no", "time": null}});
        for (ours, theirs, expected) in [
            (json!({}), json!({}), json!({"boundVolumeSnapshotContentName": "c", "readyToUse": false})),
            (bound(json!({})), json!({}), Value::Null),
            (bound(json!({})), error(), over(error(), json!({"readyToUse": false}))),
            (bound(error()), error(), Value::Null),
            (bound(error()), json!({}), json!({"error": null, "readyToUse": false})),
            (bound(json!({"readyToUse": true})), error(), Value::Null),
            (
                bound(json!({"restoreSize": "0"})),
                json!({"readyToUse": true, "restoreSize": 2048, "creationTime": 1_500_000_000}),
                json!({"readyToUse": true, "restoreSize": "2Ki", "creationTime": "1970-01-01T00:00:01Z"}),
            ),
        ] {
            let content = content(json!({"status": theirs}));
            let news = News { name: "c", content: &content, ready: content.cut.ready, group: None };
            assert_eq!(
                news.patch_for::<Single>(&snapshot(ours.clone())).unwrap_or_default()["status"],
                expected,
                "{ours}"
            );
        }
    }
}
