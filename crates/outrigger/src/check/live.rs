//! The workloads and roles of a cluster.

use anyhow::Result;
use cluster::kind::{self, Kind};
use cluster::{Api, ApiError, Selection};
use serde_json::Value;

use super::inventory::Inventory;
use super::rbac::{self, Coverage};
use crate::cli::Progress;

static WORKLOADS: [&Kind; 5] = [
    &Kind::new("apps/v1", "Deployment", "deployments"),
    &Kind::new("apps/v1", "StatefulSet", "statefulsets"),
    &Kind::new("apps/v1", "DaemonSet", "daemonsets"),
    &Kind::new("apps/v1", "ReplicaSet", "replicasets"),
    kind::POD,
];

/// An empty namespace stands for all. Roles are read from all in any case, since Leases and Secrets can be anywhere.
pub async fn read(api: &Api, namespace: &str) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    inventory.rbac.coverage = Coverage::Whole;
    for kind in WORKLOADS {
        match add_all(api, kind, namespace, &mut inventory).await {
            Err(error) if error.is_forbidden() => inventory.complain("the cluster", error),
            result => result?,
        }
    }
    for kind in rbac::KINDS {
        match add_all(api, kind, "", &mut inventory).await {
            Err(error) if error.is_forbidden() => inventory.rbac.coverage = Coverage::Hidden(kind.plural),
            result => result?,
        }
    }
    Ok(inventory)
}

async fn add_all(api: &Api, kind: &'static Kind, namespace: &str, inventory: &mut Inventory) -> Result<(), ApiError> {
    let _progress = Progress::start(format_args!("Listing {}", kind.plural));
    let add = |mut object: Value| {
        object["kind"] = kind.name.into();
        inventory.add("the cluster", object);
    };
    api.list_as(kind, Selection::fields(namespace, String::new()), add).await
}
