//! `outrigger check` on a live namespace.

use serde_json::json;
use testkit::ControlPlane;

use crate::command::{finish, outrigger, report};
use crate::world;

#[test]
fn a_live_workload_is_compared_with_the_roles_in_force() {
    let w = world();
    let pod =
        json!({"serviceAccountName": "sidecars", "containers": [{"name": "attacher", "image": "csi-attacher:v4"}]});
    let template = json!({"metadata": {"labels": {"app": "a"}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
    let uid = w.create("Deployment", "driver", json!({"spec": spec}))["metadata"]["uid"].take();
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "driver", "uid": uid, "controller": true});
    w.create("ReplicaSet", "driver-1", json!({"metadata": {"ownerReferences": [owner]}, "spec": spec}));
    let (status, found) = report(&mut outrigger(&w, "check"));
    assert_eq!((status, found["sidecars"].as_array().unwrap().len(), &found["images"]), (1, 1, &json!([])), "{found}");

    let subject = json!({"kind": "ServiceAccount", "name": "sidecars", "namespace": w.namespace});
    let role = json!({"kind": "ClusterRole", "name": "cluster-admin"});
    w.create("ClusterRoleBinding", &w.namespace, json!({"subjects": [subject], "roleRef": role}));
    let (status, found) = report(&mut outrigger(&w, "check"));
    assert_eq!((status, &found["sidecars"][0]["findings"]), (0, &json!([])), "{found}");
}

#[test]
fn what_may_not_be_read_is_not_taken_to_be_absent() {
    let w = world();
    w.create("Pod", "driver", json!({"spec": {"containers": [{"name": "attacher", "image": "csi-attacher"}]}}));
    let reads_pods = ControlPlane::shared().kubeconfig_for("csi-resizer");
    let (status, text) = finish(outrigger(&w, "check --kubeconfig").arg(reads_pods));
    let told = ["not permitted to list deployments.apps", "Permissions: you may not list", "1 sidecar: 0 blocked"];
    assert!(status == 2 && told.iter().all(|part| text.contains(part)), "{text}");
}
