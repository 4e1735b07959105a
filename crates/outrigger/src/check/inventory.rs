//! The objects that a check rests on, wherever they came from.

use std::collections::HashSet;
use std::fmt::Display;

use anyhow::{Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::identify::Identity;
use super::rbac::{self, Rbac};
use super::report::Problem;
use super::workload::{Container, Metadata, Workload};

pub const UNRENDERED: &str = "an unrendered template; pipe in the output of `helm template` instead";
const MOST_ARGUMENTS: usize = 1000;

#[derive(Default)]
pub struct Inventory {
    pub objects: usize,
    pub rbac: Rbac,
    pub problems: Vec<Problem>,
    workloads: Vec<Workload>,
    /// For objects that name none.
    namespace: Option<String>,
}

impl Inventory {
    pub fn for_files(namespace: Option<String>) -> Self {
        Self { namespace, ..Self::default() }
    }

    /// Without those that only carry out another workload here, such as its Pods.
    pub fn workloads(&self) -> impl Iterator<Item = &Workload> {
        let uids: HashSet<_> = self.workloads.iter().map(|workload| &workload.metadata.uid).collect();
        self.workloads.iter().filter(move |one| !one.metadata.controller().is_some_and(|by| uids.contains(&by.uid)))
    }

    pub fn complain(&mut self, place: impl Display, cause: impl Display) {
        self.problems.push(Problem { place: place.to_string(), cause: cause.to_string() });
    }

    /// Takes an object or a list of them. Other documents, such as a chart's values, are passed over.
    pub fn add(&mut self, place: &str, mut document: Value) {
        let kind = document["kind"].as_str().unwrap_or_default().to_owned();
        if let Some(item_kind) = kind.strip_suffix("List")
            && let Value::Array(items) = document["items"].take()
        {
            for mut item in items.into_iter().filter(Value::is_object) {
                // The API server leaves it out of its own lists.
                item["kind"] = item["kind"].as_str().unwrap_or(item_kind).into();
                self.add(place, item);
            }
        } else if let Value::Array(items) = document {
            for item in items {
                self.add(place, item);
            }
        } else if !kind.is_empty() {
            self.objects += 1;
            drop_nulls(&mut document);
            if let Err(error) = self.keep(place, &kind, &document) {
                let name = document["metadata"]["name"].as_str().unwrap_or("without a name");
                self.complain(place, format_args!("{kind} {name}: {error}"));
            }
        } else if document["apiVersion"].is_string() && document["metadata"].is_object() {
            self.complain(place, "an object has no kind");
        }
    }

    fn keep(&mut self, place: &str, kind: &str, object: &Value) -> Result<()> {
        let pod_at = match kind {
            // Deployments and their like, custom kinds among them.
            _ if object.pointer("/spec/template/spec/containers").is_some() => "/spec/template/spec",
            "Pod" => "/spec",
            _ if rbac::KINDS.iter().any(|known| known.name == kind) => {
                self.rbac.add(kind, self.metadata(object)?, decode(object, "")?);
                return Ok(());
            }
            _ => return Ok(()),
        };
        let (metadata, pod) = (self.metadata(object)?, decode(object, pod_at)?);
        let workload = Workload { place: place.into(), kind: kind.into(), metadata, pod };
        ensure!(!workload.pod.all_containers().any(is_template), UNRENDERED);
        let is_short = |container: &Container| container.command.len() + container.args.len() <= MOST_ARGUMENTS;
        let is_in_bounds = workload.pod.all_containers().all(|one| is_short(one) || Identity::of(one).is_none());
        ensure!(is_in_bounds, "a sidecar has more than the limit of {MOST_ARGUMENTS} arguments");
        self.workloads.push(workload);
        Ok(())
    }

    fn metadata(&self, object: &Value) -> Result<Metadata> {
        let mut metadata: Metadata = decode(object, "/metadata")?;
        metadata.namespace = metadata.namespace.filter(|name| !name.is_empty()).or(self.namespace.clone());
        Ok(metadata)
    }
}

/// Within quotes, a template's actions are valid YAML. A driver's own arguments may rightly hold some.
fn is_template(container: &Container) -> bool {
    let has_action = |text: &String| text.contains("{{");
    has_action(&container.image) || (container.args.iter().any(has_action) && Identity::of(container).is_some())
}

/// Kubernetes reads a key without a value as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

/// The error names the field but not its value, which could be a password.
fn decode<T: DeserializeOwned + Default>(object: &Value, pointer: &str) -> Result<T> {
    let Some(part) = object.pointer(pointer) else { return Ok(T::default()) };
    serde_path_to_error::deserialize(part).map_err(|error| {
        let path = format!("{}.{}", pointer.replace('/', "."), error.path());
        let cause = error.inner().to_string();
        let expected = cause.rsplit_once("expected ").map_or("something else", |(_, expected)| expected);
        anyhow!(
            "{} should be {}",
            path.trim_matches('.'),
            if expected.starts_with("struct") { "a map" } else { expected }
        )
    })
}
