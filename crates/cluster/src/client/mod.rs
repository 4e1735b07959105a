//! Requests to the API server.

pub(crate) mod config;
mod error;
mod stack;
mod throttle;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use error::ApiError;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
pub use throttle::Rate;
use throttle::{Priority, Throttle};

use crate::Id;
use crate::kind::{self, Kind, Target};
use crate::view::{SecretRef, Strings, View};

type Result<T, E = ApiError> = std::result::Result<T, E>;
type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

const DEADLINE: Duration = Duration::from_secs(30);
/// The size of a page sets the peak memory of a list.
pub(crate) const PAGE_SIZE: u32 = 100;
const EDIT_ATTEMPTS: usize = 5;

#[derive(Clone)]
pub struct Api {
    pub(crate) client: kube::Client,
    throttle: Rc<Throttle>,
    priority: Priority,
}

impl Api {
    pub fn connect(config: &kube::Config, program: &str, rate: Option<Rate>) -> anyhow::Result<Self> {
        let client = stack::client(config, &format!("{program}/{} (outrigger)", sidecar::VERSION))
            .map_err(|error| anyhow!("unusable credentials for the API server: {error}"))?;
        Ok(Self { client, throttle: Rc::new(Throttle::new(rate)), priority: Priority::Foreground })
    }

    /// The same connection, with a request budget of its own.
    pub fn with_rate(&self, rate: Option<Rate>) -> Self {
        Self { throttle: Rc::new(Throttle::new(rate)), ..self.clone() }
    }

    /// For requests that nobody waits for. They give way to all others.
    pub fn background(&self) -> Self {
        Self { priority: Priority::Background, ..self.clone() }
    }

    /// Whether the server says that we lack a permission. No answer is not a no.
    pub async fn is_denied(&self, verb: &str, target: Target<'_>) -> bool {
        let Target { plural, namespace, name, .. } = target;
        let group = target.resource().group;
        let asked = json!({"verb": verb, "group": group, "resource": plural, "namespace": namespace, "name": name});
        let review = json!({"spec": {"resourceAttributes": asked}});
        let answer = self.create::<Value>(kind::ACCESS_REVIEW.within(""), &review).await;
        answer.is_ok_and(|answer| answer["status"]["allowed"] == false)
    }

    /// Opens the connection. Until it is known to speak HTTP/2, each concurrent request would open one of its own.
    pub(crate) async fn dial(&self) {
        let request = http::Request::get("/version").body(Vec::new()).map_err(kube::core::request::Error::BuildRequest);
        // Whatever is wrong, the requests that follow will report it.
        let _ = self.exchange(request).await;
    }

    /// A live read.
    pub async fn get<T: DeserializeOwned>(&self, target: Target<'_>) -> Result<Option<T>> {
        found(self.send("get", target, target.requests().get(target.name, &GetParams::default())).await)
    }

    /// A live read of a collection, a page at a time.
    pub async fn list<V: View>(&self, namespace: &str, fields: &str, mut each: impl FnMut(V)) -> Result<()> {
        let (target, mut params) = (V::KIND.within(namespace), ListParams::default().fields(fields).limit(PAGE_SIZE));
        loop {
            let page: Page<V> = self.send("list", target, target.requests().list(&params)).await?;
            page.items.into_iter().flatten().for_each(&mut each);
            params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, target: Target<'_>, object: &Value) -> Result<T> {
        self.send("create", target, target.requests().create(&PostParams::default(), object.to_string().into())).await
    }

    /// Fails with a conflict unless the object's `resourceVersion` is current.
    pub async fn replace<T: DeserializeOwned>(&self, target: Target<'_>, object: &Value) -> Result<T> {
        let request = target.requests().replace(target.name, &PostParams::default(), object.to_string().into());
        self.send("update", target, request).await
    }

    /// Reads an object, lets `change` edit its JSON, and writes it back if `change` returns true. This is for kinds
    /// that we may update but not patch. An object that is gone, or has another UID, is left alone.
    pub async fn edit(&self, kind: &Kind, id: &Id, change: &dyn Fn(&mut Value) -> bool) -> Result<Option<Value>> {
        let mut attempts = 0;
        loop {
            let object = self.get::<Value>(kind.of(id)).await?;
            let Some(mut object) = object.filter(|object| object["metadata"]["uid"] == id.uid()) else {
                return Ok(None);
            };
            if !change(&mut object) {
                return Ok(Some(object));
            }
            attempts += 1;
            match self.replace(kind.of(id), &object).await {
                Err(error) if error.is_conflict() && attempts < EDIT_ATTEMPTS => {}
                result => return found(result),
            }
        }
    }

    /// A strategic merge patch of `metadata`, which merges finalizers with those of other controllers.
    /// The server refuses it for another object of the same name.
    pub async fn patch_metadata<V: View>(&self, id: &Id, mut metadata: Value) -> Result<Option<V>> {
        metadata["uid"] = id.uid().into();
        found(self.patch(V::KIND.of(id), &Patch::Strategic(json!({"metadata": metadata}))).await)
    }

    pub async fn add_finalizer<V: View>(&self, id: &Id, finalizer: &str) -> Result<Option<V>> {
        self.patch_metadata(id, json!({"finalizers": [finalizer]})).await
    }

    pub async fn remove_finalizer<V: View>(&self, id: &Id, finalizer: &str) -> Result<Option<V>> {
        self.patch_metadata(id, json!({"$deleteFromPrimitiveList/finalizers": [finalizer]})).await
    }

    /// A JSON patch of the status, which applies only to the object with this UID.
    pub async fn set_status<V: View>(&self, id: &Id, fields: &[(&str, Value)]) -> Result<Option<V>> {
        let set =
            |(field, value): &(&str, Value)| json!({"op": "add", "path": format!("/status/{field}"), "value": value});
        let check = json!({"op": "test", "path": "/metadata/uid", "value": id.uid()});
        let steps: Value = std::iter::once(check).chain(fields.iter().map(set)).collect();
        let target = V::KIND.of(id);
        let request =
            target.requests().patch_subresource("status", id.name(), &PatchParams::default(), &Patch::Merge(steps));
        let request = request.map(|mut request| {
            let json_patch = http::HeaderValue::from_static("application/json-patch+json");
            request.headers_mut().insert(http::header::CONTENT_TYPE, json_patch);
            request
        });
        found(self.send("patch the status of", target, request).await)
    }

    pub(crate) async fn patch<T: DeserializeOwned>(&self, target: Target<'_>, patch: &Patch<Value>) -> Result<T> {
        self.send("patch", target, target.requests().patch(target.name, &PatchParams::default(), patch)).await
    }

    /// Deletes the object with this UID. It is no error if that is gone already.
    pub async fn delete(&self, kind: &Kind, id: &Id) -> Result<()> {
        let preconditions = Some(Preconditions { uid: Some(id.uid().into()), resource_version: None });
        let request = kind.of(id).requests().delete(id.name(), &DeleteParams { preconditions, ..Default::default() });
        match self.send::<IgnoredAny>("delete", kind.of(id), request).await {
            Err(error) if !error.is_not_found() && !error.is_conflict() => Err(error),
            _ => Ok(()),
        }
    }

    /// The data of a Secret, or nothing without a reference. Secrets are never cached.
    pub async fn secret(&self, reference: Option<&SecretRef>) -> anyhow::Result<Strings> {
        let Some(SecretRef { name, namespace }) = reference else { return Ok(Strings::new()) };
        let target = kind::SECRET.at(namespace, name);
        let secret: Secret = self.send("get", target, target.requests().get(name, &GetParams::default())).await?;
        let decode = |(key, encoded): (String, String)| {
            let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let text = text.with_context(|| format!("key {key:?} of Secret {namespace}/{name} is not UTF-8 text"))?;
            Ok((key, text))
        };
        secret.data.into_iter().map(decode).collect()
    }

    async fn send<T: DeserializeOwned>(&self, verb: &'static str, target: Target<'_>, request: Request) -> Result<T> {
        let text = Box::pin(self.exchange(request)).await;
        let reply = text.and_then(|text| serde_json::from_str(&text).map_err(kube::Error::SerdeError));
        reply.map_err(|error| ApiError::new(verb, &target, &error))
    }

    async fn exchange(&self, request: Request) -> kube::Result<String> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let reply = async { tokio::time::timeout(DEADLINE, self.client.request_text(request)).await };
        self.throttle.admit(self.priority, reply).await.map_err(|elapsed| kube::Error::Service(elapsed.into()))?
    }
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Deserialize)]
struct Page<V> {
    metadata: PageMeta,
    items: Option<Vec<V>>,
}

#[derive(Deserialize)]
struct PageMeta {
    r#continue: Option<String>,
}

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: Strings,
}
