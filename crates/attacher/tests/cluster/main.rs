//! The program against a real API server.
#![allow(clippy::unwrap_used, clippy::needless_pass_by_value, reason = "tests")]

mod attach;
mod detach;
mod drift;
mod roles;
mod vanished;

use csi::v1::{ControllerPublishVolumeRequest as Publish, ControllerUnpublishVolumeRequest as Unpublish};
use csi::{Capability, Code};
use serde_json::{Value, json};
use testkit::{NO_RETRIES, PV, QUICK_RETRIES, VA, World, eventually, never};

fn world() -> World {
    World::new(env!("CARGO_BIN_EXE_csi-attacher"))
}

fn finalizer(w: &World) -> String {
    format!("external-attacher/{}", w.driver_name().replace('.', "-"))
}

fn with_secret(w: &World) -> Value {
    w.secret("key", "open-sesame");
    json!({"spec": {"csi": {"controllerPublishSecretRef": {"name": "key", "namespace": w.namespace}}}})
}

/// An attachment of a new volume `data` to a new node `a`.
fn request_attach(w: &World, volume: Value) -> String {
    w.attach(&w.volume("data", volume), &w.node("a"))
}

#[track_caller]
fn attached(w: &World, name: &str) -> Value {
    w.wait(VA, name, "/status/attached", true)
}

#[track_caller]
fn wait_for_error(w: &World, name: &str, field: &str, text: &str) -> Value {
    let find =
        || Some(w.get(VA, name)["status"][field].take()).filter(|error| error["message"].to_string().contains(text));
    testkit::wait_for(&format!("{field} says {text:?}"), find)
}

fn publishes(w: &World) -> Vec<Publish> {
    w.driver.calls()
}

fn unpublished_from(w: &World) -> Vec<String> {
    w.driver.calls::<Unpublish>().into_iter().map(|call| call.node_id).collect()
}

fn is_published(w: &World) -> bool {
    !w.driver.backend().published.is_empty()
}
