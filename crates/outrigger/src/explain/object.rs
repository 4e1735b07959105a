//! An object of any kind, with all its fields.

use std::fmt;

use anyhow::{Context, Result};
use cluster::kind::{self, Kind};
use cluster::view::Meta;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

/// The kinds at which a walk can start, with their short names. The first of those is the one shown.
pub const KINDS: [(&Kind, &[&str]); 5] = [
    (kind::CLAIM, &["pvc"]),
    (kind::POD, &["pod", "po"]),
    (kind::VOLUME, &["pv"]),
    (kind::ATTACHMENT, &["volumeattachment", "va"]),
    (kind::SNAPSHOT, &["volumesnapshot", "vs"]),
];

pub struct Object {
    pub kind: &'static Kind,
    pub meta: Meta,
    pub json: Value,
}

impl Object {
    pub fn new(kind: &'static Kind, json: Value) -> Self {
        Self { kind, meta: Meta::deserialize(&json["metadata"]).unwrap_or_default(), json }
    }

    pub fn view<V: DeserializeOwned>(&self) -> Result<V> {
        V::deserialize(&self.json).with_context(|| format!("cannot read {self}"))
    }

    /// Nothing for a field that is absent or empty.
    pub fn text(&self, pointer: &str) -> Option<&str> {
        self.json.pointer(pointer)?.as_str().filter(|text| !text.is_empty())
    }

    pub fn is(&self, pointer: &str, expected: &str) -> bool {
        self.text(pointer) == Some(expected)
    }

    /// Null if it has no such condition.
    pub fn condition(&self, name: &str) -> &Value {
        let conditions = self.json["status"]["conditions"].as_array().into_iter().flatten();
        { conditions }.find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match KINDS.iter().find(|(kind, _)| *kind == self.kind) {
            Some((_, short)) => write!(f, "{}/{}", short[0], self.meta.name),
            None => write!(f, "{}/{}", self.kind.name.to_lowercase(), self.meta.name),
        }
    }
}

/// A few of them, in a sentence.
pub fn listed(objects: &[Object]) -> String {
    const SHOWN: usize = 5;
    let names = objects.iter().take(SHOWN).map(ToString::to_string).collect::<Vec<_>>().join(", ");
    match objects.len().saturating_sub(SHOWN) {
        0 if names.is_empty() => "none now".into(),
        0 => names,
        more => format!("{names} and {more} more"),
    }
}
