//! What an attachment remembers for its detach, in annotations that upstream ignores. See `docs/attacher.md`.

use cluster::view::{CsiSource, Meta, SecretRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Upstream's: the node ID of the latest publish.
const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
const EARLIER_NODE_IDS: &str = "attacher.outrigger/earlier-node-ids";
const VOLUME: &str = "attacher.outrigger/volume";
const VERSION: u32 = 1;

/// The volume as the driver knows it.
#[derive(Clone, Debug, Deserialize, Serialize, PartialEq)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    pub handle: Box<str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<Box<SecretRef>>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_tree: bool,
}

#[derive(Deserialize, Serialize)]
struct Versioned {
    version: u32,
    volume: Record,
}

impl Record {
    pub fn new(source: &CsiSource, in_tree: bool) -> Self {
        let secret = source.controller_publish_secret_ref.clone().map(Box::new);
        Self { handle: source.volume_handle.as_str().into(), secret, in_tree }
    }

    /// One that cannot be read counts as absent, which leaves the PersistentVolume to go by.
    pub fn read(meta: &Meta) -> Option<Self> {
        let stored: Versioned = serde_json::from_str(meta.annotation(VOLUME)?).ok()?;
        (stored.version == VERSION && !stored.volume.handle.is_empty()).then_some(stored.volume)
    }

    pub fn annotations(&self) -> Value {
        json!({VOLUME: serde_json::to_string(&Versioned { version: VERSION, volume: self.clone() }).ok()})
    }
}

/// Every node ID that the volume may have been published to, the latest last.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeIds(pub Box<[Box<str>]>);

impl NodeIds {
    pub fn read(meta: &Meta) -> Self {
        let earlier = meta.annotation(EARLIER_NODE_IDS).and_then(|list| serde_json::from_str(list).ok());
        let earlier: Vec<Box<str>> = earlier.unwrap_or_default();
        // To a driver, an empty node ID means every node.
        let earlier = Self(earlier.into_iter().filter(|id| !id.is_empty()).collect());
        meta.annotation(NODE_ID).filter(|id| !id.is_empty()).map_or(earlier.clone(), |latest| earlier.with(latest))
    }

    pub fn with(&self, latest: &str) -> Self {
        Self(self.0.iter().filter(|id| ***id != *latest).cloned().chain([latest.into()]).collect())
    }

    pub fn latest(&self) -> Option<&str> {
        self.0.last().map(AsRef::as_ref)
    }

    pub fn write(&self, annotations: &mut Value) {
        let Some((latest, earlier)) = self.0.split_last() else { return };
        annotations[NODE_ID] = json!(latest);
        if !earlier.is_empty() {
            annotations[EARLIER_NODE_IDS] = json!(earlier).to_string().into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(annotations: &Value) -> Meta {
        serde_json::from_value(json!({"annotations": annotations})).unwrap()
    }

    /// Clusters hold this text. It must open in every later release.
    #[test]
    fn format_version_1() {
        let stored = json!({
            "attacher.outrigger/volume": r#"{"version":1,"volume":{"handle":"vol-1","secret":{"name":"key","namespace":"ns"},"inTree":true}}"#,
            "attacher.outrigger/earlier-node-ids": r#"["a","b"]"#,
            "csi.alpha.kubernetes.io/node-id": "c",
        });
        let (record, ids) = (Record::read(&meta(&stored)).unwrap(), NodeIds::read(&meta(&stored)));
        assert_eq!((&*record.handle, ids.latest(), ids.0.len()), ("vol-1", Some("c"), 3));
        let mut written = record.annotations();
        ids.write(&mut written);
        assert_eq!(written, stored);
    }

    #[test]
    fn a_node_id_that_comes_back_is_listed_once() {
        assert_eq!(NodeIds::default().with("a").with("b").with("a"), NodeIds(["b".into(), "a".into()].into()));
    }

    #[test]
    fn a_damaged_or_later_record_is_absent() {
        for text in ["{", r#"{"version":2,"volume":{"handle":"x"}}"#] {
            assert_eq!(Record::read(&meta(&json!({VOLUME: text}))), None);
        }
    }

    #[test]
    fn whatever_is_read_is_written_back_whole_and_names_a_volume() {
        let samples = [
            r#"{"version":1,"volume":{"handle":"vol-1","secret":{"name":"key","namespace":"ns"},"inTree":true}}"#,
            r#"{"version":1,"volume":{"handle":"v"}}"#,
            r#"["a","node-b","c"]"#,
        ];
        fuzz::assert_both_outcomes(fuzz::texts(&samples, 5000).map(|text| {
            let stored = meta(&json!({VOLUME: *text, EARLIER_NODE_IDS: *text, NODE_ID: "c"}));
            let (record, ids) = (Record::read(&stored), NodeIds::read(&stored));
            assert!(ids.latest() == Some("c") && ids.0.iter().all(|id| !id.is_empty()), "{ids:?}");
            assert!(record.iter().all(|record| !record.handle.is_empty()));
            let mut written = record.as_ref().map_or(json!({}), Record::annotations);
            ids.write(&mut written);
            assert_eq!((&Record::read(&meta(&written)), NodeIds::read(&meta(&written))), (&record, ids));
            record.is_some()
        }));
    }
}
