//! What is read of Deployments, Pods and the like.

use std::fmt;

use cluster::view::{NodeTerm, Strings};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

const OS_LABELS: [&str; 2] = ["kubernetes.io/os", "beta.kubernetes.io/os"];

pub struct Workload {
    /// The file and line.
    pub place: String,
    pub kind: String,
    pub metadata: Metadata,
    pub pod: PodSpec,
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.metadata.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.metadata.name),
            None => write!(f, "{} {}", self.kind, self.metadata.name),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    /// Nothing if that is decided when the object is applied.
    pub namespace: Option<String>,
    pub uid: String,
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Owner {
    pub kind: String,
    pub name: String,
    pub uid: String,
    controller: bool,
}

impl Metadata {
    pub fn controller(&self) -> Option<&Owner> {
        self.owner_references.iter().find(|owner| owner.controller && !owner.uid.is_empty())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    service_account_name: String,
    service_account: String,
    node_selector: Strings,
    affinity: Value,
    os: Value,
    security_context: Value,
}

impl PodSpec {
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn account(&self) -> &str {
        [&self.service_account_name, &self.service_account]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", |name| name)
    }

    pub fn is_for_windows(&self) -> bool {
        self.os["name"] == "windows"
            || self.security_context["windowsOptions"]["hostProcess"] == true
            || OS_LABELS.iter().any(|label| self.node_selector.get(*label).is_some_and(|os| os == "windows"))
            || self.has_affinity_for_windows()
    }

    fn has_affinity_for_windows(&self) -> bool {
        let required = &self.affinity["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let terms = Vec::<NodeTerm>::deserialize(&required["nodeSelectorTerms"]).unwrap_or_default();
        terms.iter().flat_map(|term| &term.match_expressions).any(|wanted| {
            OS_LABELS.contains(&&*wanted.key)
                && wanted.operator == "In"
                && wanted.values.iter().any(|os| os == "windows")
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub image: String,
    pub command: Vec<String>,
    pub args: Vec<String>,
    pub working_dir: String,
    pub env: Vec<Variable>,
    pub env_from: Vec<IgnoredAny>,
    pub liveness_probe: Handler,
    pub readiness_probe: Handler,
    pub startup_probe: Handler,
    pub lifecycle: Lifecycle,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub value_from: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lifecycle {
    pub post_start: Handler,
    pub pre_stop: Handler,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Handler {
    pub exec: Exec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Exec {
    pub command: Vec<String>,
}
