//! Runs the commands for operators, and tests how they find the cluster.

use std::process::Command;

use serde_json::{Value, json};
use testkit::{ControlPlane, World};

use crate::{PROGRAM, world};

/// The exit status, and all that was printed.
pub fn finish(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

/// As the administrator, in the world's namespace.
pub fn outrigger(w: &World, words: &str) -> Command {
    let mut command = Command::new(PROGRAM);
    command.args(["-n", &w.namespace]).args(words.split(' '));
    command.env("KUBECONFIG", &ControlPlane::shared().admin_kubeconfig);
    command
}

#[track_caller]
pub fn report(command: &mut Command) -> (i32, Value) {
    let (status, text) = finish(command.arg("-ojson"));
    (status, serde_json::from_str(&text).map_err(|_| text).unwrap())
}

#[test]
fn the_cluster_and_namespace_are_found_as_kubectl_finds_them() {
    let (w, home) = (world(), tempfile::tempdir().unwrap());
    w.bound_by_hand("data", json!({}));
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(&ControlPlane::shared().admin_kubeconfig).unwrap()).unwrap();
    let context = json!({"name": "ours", "context": {"cluster": "test", "user": "admin", "namespace": w.namespace}});
    config["contexts"].as_array_mut().unwrap().push(context);
    std::fs::create_dir(home.path().join(".kube")).unwrap();
    std::fs::write(home.path().join(".kube/config"), config.to_string()).unwrap();
    std::fs::write(home.path().join("broken"), "users: [{user: {token: hunter2").unwrap();
    for (words, status, expected) in [
        ("pvc/data --context ours", 0, "Nothing is waiting"),
        ("PersistentVolumeClaims data --context ours", 0, "Nothing is waiting"),
        ("pvc/data", 2, "there is no PersistentVolumeClaim data in namespace default"),
        ("pvc/data --context other", 2, "other"),
        ("pvc/data --kubeconfig broken", 2, "bad kubeconfig: not valid at line 1"),
        ("pvc/../secrets/x", 2, "is not a valid name"),
        ("pvc/data -n a/b", 2, "expected lower-case letters"),
        ("node/a", 2, "cannot explain a node"),
    ] {
        let mut command = Command::new(PROGRAM);
        command.env_clear().env("HOME", home.path()).current_dir(&home).arg("explain").args(words.split(' '));
        let (found, text) = finish(&mut command);
        assert!(found == status && text.contains(expected) && !text.contains("hunter2"), "{words}: {text}");
    }
}
