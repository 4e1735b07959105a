//! Requests to the API server.

mod collection;
pub(crate) mod config;
mod edit;
mod error;
mod listing;
mod metrics;
mod split;
mod stack;
mod throttle;

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
pub use collection::Selection;
pub(crate) use collection::{Collection, Seen};
pub use edit::{Part, set_finalizer};
pub use error::ApiError;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
pub use throttle::Rate;
use throttle::{Priority, Throttle};

use crate::Id;
use crate::cache::Feeds;
use crate::kind::{self, Kind, Target};
use crate::view::{AnyObject, SecretRef, Strings, View};

type Result<T, E = ApiError> = std::result::Result<T, E>;
type Request = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    pub(crate) feeds: Rc<Feeds>,
    /// Set once the connection has been opened.
    dialled: Rc<tokio::sync::OnceCell<()>>,
    /// The resources that we may update but not patch.
    update_only: Rc<RefCell<HashSet<(&'static str, Part)>>>,
    throttle: Rc<Throttle>,
    priority: Priority,
}

impl Api {
    pub fn connect(config: &kube::Config, program: &str) -> anyhow::Result<Self> {
        let mut config = config.clone();
        // As in client-go, credentials never go out unencrypted.
        if config.cluster_url.scheme_str() != Some("https") {
            config.auth_info = kube::config::AuthInfo::default();
        }
        let client = stack::client(&config, &format!("{program}/{} (outrigger)", sidecar::VERSION))
            .map_err(|error| anyhow!("unusable credentials for the API server: {error}"))?;
        Ok(Self::over(client))
    }

    pub(crate) fn over(client: kube::Client) -> Self {
        let (feeds, dialled, update_only) = Default::default();
        let (throttle, priority) = (Rc::new(Throttle::new(None)), Priority::Foreground);
        Self { client, feeds, dialled, update_only, throttle, priority }
    }

    /// The same connection, with a request budget of its own.
    pub fn with_rate(&self, rate: Option<Rate>) -> Self {
        Self { throttle: Rc::new(Throttle::new(rate)), ..self.clone() }
    }

    /// For requests that nobody waits for. They give way to all others.
    pub fn background(&self) -> Self {
        Self { priority: Priority::Background, ..self.clone() }
    }

    /// Waits as a background request would, for work that must not hold a lock while it does. The work's requests
    /// go through the result.
    pub async fn give_way(&self) -> Self {
        self.throttle.wait_for_lull().await;
        Self { priority: Priority::InLull, ..self.clone() }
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
        self.dialled.get_or_init(async || drop(Box::pin(self.exchange(request)).await)).await;
    }

    /// A live read.
    pub async fn get<T: DeserializeOwned>(&self, target: Target<'_>) -> Result<Option<T>> {
        found(self.require(target).await)
    }

    async fn require<T: DeserializeOwned>(&self, target: Target<'_>) -> Result<T> {
        self.send("get", target, target.requests().get(target.name, &GetParams::default())).await
    }

    /// A live read of a collection. An object that cannot be decoded fails it.
    pub async fn list<V: View>(&self, selection: Selection, each: impl FnMut(V)) -> Result<()> {
        self.read_all(Collection::of::<V>(selection), each).await
    }

    /// Whether the cluster has this kind at all.
    pub async fn serves(&self, kind: &Kind) -> Result<bool> {
        let target = kind.within("");
        let page = self.send::<IgnoredAny>("list", target, target.requests().list(&ListParams::default().limit(1)));
        Ok(found(page.await)?.is_some())
    }

    pub async fn create<T: DeserializeOwned>(&self, target: Target<'_>, object: &Value) -> Result<T> {
        self.send("create", target, target.requests().create(&PostParams::default(), object.to_string().into())).await
    }

    /// Fails with a conflict unless the object's `resourceVersion` is current.
    pub async fn replace<T: DeserializeOwned>(&self, target: Target<'_>, object: &Value) -> Result<T> {
        let request = target.requests().replace(target.name, &PostParams::default(), object.to_string().into());
        self.send("update", target, request).await
    }

    pub(crate) async fn patch<T: DeserializeOwned>(&self, target: Target<'_>, patch: &Patch<Value>) -> Result<T> {
        self.send("patch", target, target.requests().patch(target.name, &PatchParams::default(), patch)).await
    }

    /// Deletes the object with this UID. It is no error if that is gone already.
    pub async fn delete(&self, kind: &Kind, id: &Id) -> Result<()> {
        match self.delete_version::<IgnoredAny>(kind, id, None).await {
            // A conflict usually means that another object has the name now.
            Err(error) if error.is_conflict() => match self.get::<AnyObject>(kind.of(id)).await? {
                Some(live) if live.metadata.id() == *id => Err(error),
                _ => Ok(()),
            },
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// The reply is the object, or a `Status` if it has gone at once.
    pub(crate) async fn delete_version<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        id: &Id,
        resource_version: Option<String>,
    ) -> Result<T> {
        let preconditions = Some(Preconditions { uid: Some(id.uid().into()), resource_version });
        let request = kind.of(id).requests().delete(id.name(), &DeleteParams { preconditions, ..Default::default() });
        self.send("delete", kind.of(id), request).await
    }

    /// The data of a Secret, or nothing without a reference. Secrets are never cached.
    pub async fn secret(&self, reference: Option<&SecretRef>) -> anyhow::Result<Strings> {
        let Some(SecretRef { name, namespace }) = reference else { return Ok(Strings::new()) };
        let secret: Secret = self.require(kind::SECRET.at(namespace, name)).await?;
        let decode = |(key, encoded): (String, String)| {
            let text = BASE64_STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
            let text = text.with_context(|| format!("key {key:?} of Secret {namespace}/{name} is not UTF-8 text"))?;
            Ok((key, text))
        };
        secret.data.into_iter().map(decode).collect()
    }

    async fn send<T: DeserializeOwned>(&self, verb: &'static str, target: Target<'_>, request: Request) -> Result<T> {
        // Names come from users' objects, and must not be able to address anything else.
        let stray = [target.namespace, target.name].into_iter().find(|name| !crate::names::is_path_segment(name));
        let invalid = |name| kube::core::request::Error::Validation(format!("{name:?} is not a valid name"));
        let text = Box::pin(self.exchange(stray.map(invalid).map_or(request, Err))).await;
        let reply = text.and_then(|text| serde_json::from_str(&text).map_err(kube::Error::SerdeError));
        reply.map_err(|error| ApiError::new(verb, &target, &error))
    }

    async fn exchange(&self, request: Request) -> kube::Result<String> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        let method = request.method().clone();
        let reply = async { tokio::time::timeout(DEADLINE, self.client.request_text(request)).await };
        let reply = self.throttle.admit(self.priority, reply).await;
        let reply = reply.map_err(|elapsed| kube::Error::Service(elapsed.into())).flatten();
        metrics::count(&method, &reply);
        reply
    }
}

fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        result => result.map(Some),
    }
}

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: Strings,
}
