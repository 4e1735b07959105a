//! The administrator's view of the cluster, in plain JSON.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::Request;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

/// Each API version with its kinds. A star marks those that are namespaced.
const KINDS: [(&str, &str); 11] = [
    ("v1", "Namespace Node PersistentVolume PersistentVolumeClaim* Pod* Secret* ServiceAccount* Event*"),
    ("apps/v1", "ReplicaSet* Deployment*"),
    ("storage.k8s.io/v1", "StorageClass VolumeAttachment CSIDriver CSINode VolumeAttributesClass CSIStorageCapacity*"),
    ("snapshot.storage.k8s.io/v1", "VolumeSnapshot* VolumeSnapshotContent VolumeSnapshotClass"),
    ("groupsnapshot.storage.k8s.io/v1", "VolumeGroupSnapshot* VolumeGroupSnapshotContent VolumeGroupSnapshotClass"),
    ("gateway.networking.k8s.io/v1beta1", "ReferenceGrant*"),
    ("coordination.k8s.io/v1", "Lease*"),
    ("rbac.authorization.k8s.io/v1", "ClusterRole ClusterRoleBinding"),
    ("authorization.k8s.io/v1", "SubjectAccessReview"),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
];

pub(crate) struct Kind {
    pub api_version: &'static str,
    pub plural: String,
    pub namespaced: bool,
}

impl Kind {
    pub fn named(name: &str) -> Self {
        let all = KINDS.iter().flat_map(|(version, kinds)| kinds.split(' ').map(move |kind| (*version, kind)));
        let (api_version, kind) = { all }.find(|(_, kind)| kind.trim_end_matches('*') == name).expect("a known kind");
        let plural = match name.to_lowercase() {
            name if name.ends_with('s') => name + "es",
            name => name.replace("capacity", "capacitie") + "s",
        };
        Self { api_version, plural, namespaced: kind.ends_with('*') }
    }
}

/// Namespaced kinds are looked for in the client's namespace, or listed in all if that is empty.
#[derive(Clone)]
pub struct Client {
    pub(crate) agent: Agent,
    pub(crate) server: String,
    token: String,
    pub namespace: String,
}

#[expect(deprecated, reason = "kube uses ring, and a second provider in the build would make it ambiguous")]
pub(crate) fn install_crypto() {
    // It fails only if another thread was first.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn agent(tls: TlsConfig) -> Agent {
    install_crypto();
    let config = Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false);
    config
        .max_idle_connections(32)
        .max_idle_connections_per_host(32)
        .timeout_recv_response(Some(Duration::from_mins(1)))
        .build()
        .into()
}

/// The status and text of a page on loopback, or nothing while nobody listens.
pub fn http_get(port: u16, path: &str) -> Option<(u16, String)> {
    let mut response = agent(TlsConfig::default()).get(format!("http://127.0.0.1:{port}{path}")).call().ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
}

impl Client {
    pub(crate) fn new(server: String, authority: &[u8], token: String) -> Result<Self> {
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(authority)?]);
        Ok(Self {
            agent: agent(TlsConfig::builder().root_certs(roots).build()),
            server,
            token,
            namespace: "default".into(),
        })
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str, body: &Value) -> Result<(u16, String)> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("authorization", format!("Bearer {}", self.token))
            .header(
                "content-type",
                if method == "PATCH" { "application/merge-patch+json" } else { "application/json" },
            );
        let mut response =
            self.agent.run(request.body(if body.is_null() { String::new() } else { body.to_string() })?)?;
        Ok((response.status().as_u16(), response.body_mut().with_config().read_to_string()?))
    }

    pub(crate) fn path(&self, kind: &str, name: &str) -> String {
        let Kind { api_version, plural, namespaced } = Kind::named(kind);
        let scope = if namespaced && !self.namespace.is_empty() {
            format!("/namespaces/{}", self.namespace)
        } else {
            String::new()
        };
        format!("/api{}/{api_version}{scope}/{plural}/{name}", if api_version == "v1" { "" } else { "s" })
    }

    /// Null for an object that does not exist.
    #[track_caller]
    pub(crate) fn call(&self, method: &str, kind: &str, name: &str, body: &Value) -> Value {
        match self.request(method, self.path(kind, name).trim_end_matches('/'), body).unwrap() {
            (200..300, text) => serde_json::from_str(&text).unwrap(),
            (404, _) if matches!(method, "GET" | "DELETE") => Value::Null,
            (status, text) => panic!("{method} {kind} {name}: {status} {text}"),
        }
    }

    #[track_caller]
    pub fn create(&self, kind: &str, name: &str, mut object: Value) -> Value {
        merge(
            &mut object,
            json!({"apiVersion": Kind::named(kind).api_version, "kind": kind, "metadata": {"name": name}}),
        );
        self.call("POST", kind, "", &object)
    }

    /// Null if it does not exist.
    pub fn get(&self, kind: &str, name: &str) -> Value {
        self.call("GET", kind, name, &Value::Null)
    }

    pub fn list(&self, kind: &str) -> Vec<Value> {
        match self.get(kind, "")["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        }
    }

    /// A merge patch. `name` may end in `/status`.
    #[track_caller]
    pub fn patch(&self, kind: &str, name: &str, patch: Value) -> Value {
        self.call("PATCH", kind, name, &patch)
    }

    pub fn delete(&self, kind: &str, name: &str) {
        self.call("DELETE", kind, name, &Value::Null);
    }

    /// Deletes an object and waits until it is gone.
    #[track_caller]
    pub fn remove(&self, kind: &str, name: &str) {
        self.delete(kind, name);
        self.wait_gone(kind, name);
    }

    /// Deletes an object, whatever finalizers it has.
    #[track_caller]
    pub fn force_away(&self, kind: &str, name: &str) {
        self.delete(kind, name);
        self.request("PATCH", &self.path(kind, name), &json!({"metadata": {"finalizers": null}})).unwrap();
        self.wait_gone(kind, name);
    }

    /// The object, once the field at `pointer` has this value.
    #[track_caller]
    pub fn wait(&self, kind: &str, name: &str, pointer: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        let probe = || {
            Some(self.get(kind, name))
                .filter(|object| !object.is_null() && *object.pointer(pointer).unwrap_or(&Value::Null) == value)
        };
        crate::wait_for(&format!("{kind} {name} has {pointer} = {value}"), probe)
    }

    /// For a snapshot or a content.
    #[track_caller]
    pub fn wait_for_error(&self, kind: &str, name: &str, text: &str) {
        let says =
            || self.get(kind, name)["status"]["error"]["message"].as_str().is_some_and(|shown| shown.contains(text));
        crate::eventually(&format!("{kind} {name} shows the error {text:?}"), says);
    }

    #[track_caller]
    pub fn wait_gone(&self, kind: &str, name: &str) {
        crate::eventually(&format!("{kind} {name} is gone"), || self.get(kind, name).is_null());
    }
}

pub(crate) fn merge(into: &mut Value, from: Value) {
    match from {
        Value::Object(fields) if into.is_object() => {
            fields.into_iter().for_each(|(key, value)| merge(&mut into[key], value));
        }
        other => *into = other,
    }
}
