//! CSIStorageCapacity objects, labelled and owned as upstream's are, so that each adopts the other's.

use anyhow::{Context, Result};
use cluster::kind::{self, Target};
use cluster::view::Strings;
use cluster::{Id, Term, fingerprint, quantity};
use csi::v1::GetCapacityResponse;
use serde::Deserialize;
use serde_json::{Value, json};

const MANAGER: &str = "external-provisioner";
const LONGEST_LABEL: usize = 63;

/// The queue's key for one class in one segment.
pub(super) fn slot(class: &str, segment: Option<&Strings>) -> Id {
    Id::new("", class, &format!("{class}:{:x}", fingerprint(segment)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Object {
    metadata: cluster::view::Meta,
    storage_class_name: String,
    node_topology: Option<Selector>,
    capacity: Option<String>,
    maximum_volume_size: Option<String>,
}

cluster::impl_view!(Object, kind::CAPACITY);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_labels: Strings,
    match_expressions: Vec<Value>,
}

/// What is kept of an object.
#[derive(PartialEq)]
pub(super) struct Published {
    pub slot: Id,
    sizes: [Option<i64>; 2],
    controller: Option<String>,
}

impl Published {
    pub fn of(object: Object) -> Self {
        let segment = object
            .node_topology
            .filter(|selector| selector.match_expressions.is_empty())
            .map(|found| found.match_labels);
        Self {
            slot: slot(&object.storage_class_name, segment.as_ref()),
            sizes: [object.capacity, object.maximum_volume_size].map(|size| quantity::parse(&size?).ok()),
            controller: object.metadata.controller().map(|owner| owner.uid.clone()),
        }
    }

    pub fn says(&self, answer: &GetCapacityResponse, owner: Option<&Value>) -> bool {
        self.sizes == sizes(answer) && owner.is_none_or(|owner| owner["uid"].as_str() == self.controller.as_deref())
    }
}

fn sizes(answer: &GetCapacityResponse) -> [Option<i64>; 2] {
    [Some(answer.available_capacity), answer.maximum_volume_size].map(|size| Some(size?.max(0)))
}

/// An object can have only one controller, so ours takes the place of an earlier one.
pub(super) fn fill(object: &mut Value, answer: &GetCapacityResponse, owner: Option<&Value>) {
    [object["capacity"], object["maximumVolumeSize"]] = sizes(answer).map(|size| json!(size.map(quantity::format)));
    if let Some(owner) = owner {
        let mut owners = object["metadata"]["ownerReferences"].as_array().cloned().unwrap_or_default();
        owners.retain(|other| other["controller"] != true && other["uid"] != owner["uid"]);
        owners.push(owner.clone());
        object["metadata"]["ownerReferences"] = owners.into();
    }
}

pub(super) fn labels(driver: &str, node: Option<&str>) -> Strings {
    let manager = node.map_or_else(|| MANAGER.into(), manager_on);
    [("csi.storage.k8s.io/drivername".into(), driver.into()), ("csi.storage.k8s.io/managed-by".into(), manager)].into()
}

/// Shortened to fit a label: first the fixed part gives way to a hash, then the node's name does.
fn manager_on(node: &str) -> String {
    let hash = |text: &str| {
        text.bytes().fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
    };
    let whole = format!("{MANAGER}-{node}");
    match 53_usize.saturating_sub(node.len()) {
        _ if whole.len() <= LONGEST_LABEL => whole,
        0 => format!("{MANAGER}-{:08x}", hash(&whole)),
        kept => format!("{}-{:08x}-{node}", &MANAGER[..kept], hash(MANAGER)),
    }
}

/// The reference to the object `level` controllers above our Pod. The last one is not read, as that needs a
/// permission of its own.
pub(super) async fn owner(term: &Term, namespace: &str, pod: &str, level: u32) -> Result<Value> {
    let mut owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": true});
    for _ in 0..level.max(1) {
        let [api_version, kind, name] =
            ["apiVersion", "kind", "name"].map(|field| owner[field].as_str().unwrap_or_default());
        let (plural, subject) = (kind.to_lowercase() + "s", format!("{kind} {namespace}/{name}"));
        let read = async || {
            Ok(term
                .api
                .get::<cluster::view::AnyObject>(Target { api_version, plural: &plural, namespace, name })
                .await?)
        };
        let object = term.insist("find the owner of capacity objects", read).await;
        let meta = object.with_context(|| format!("--capacity-ownerref-level: {subject} does not exist"))?.metadata;
        if level == 0 {
            owner["uid"] = meta.uid.into();
        } else {
            owner = json!(
                meta.controller().with_context(|| format!("--capacity-ownerref-level: {subject} has no controller"))?
            );
        }
    }
    Ok(owner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manager_label_fits_any_node_name() {
        assert_eq!(manager_on("n"), "external-provisioner-n");
        for (length, start, size) in [
            (42, "external-provisioner-n", 63),
            (43, "external-p-", 63),
            (52, "e-", 63),
            (53, "external-provisioner-", 29),
        ] {
            let label = manager_on(&"n".repeat(length));
            assert!(label.starts_with(start) && label.len() == size, "{label}");
        }
    }

    #[test]
    fn an_empty_segment_matches_its_object_when_read_back() {
        let read = |topology: Value| {
            let object = json!({"metadata": {}, "storageClassName": "c", "nodeTopology": topology});
            Published::of(serde_json::from_value(object).unwrap()).slot
        };
        assert_eq!(read(json!({})), slot("c", Some(&Strings::new())));
        assert_ne!(read(Value::Null), slot("c", Some(&Strings::new())));
    }

    #[test]
    fn a_new_owner_replaces_the_old_controller() {
        let mut object =
            json!({"metadata": {"ownerReferences": [{"uid": "old", "controller": true}, {"uid": "friend"}]}});
        let answer = GetCapacityResponse { available_capacity: 0, ..Default::default() };
        fill(&mut object, &answer, Some(&json!({"uid": "new", "controller": true})));
        assert_eq!(
            object["metadata"]["ownerReferences"],
            json!([{"uid": "friend"}, {"uid": "new", "controller": true}])
        );
        assert_eq!(object["capacity"], "0");
    }
}
