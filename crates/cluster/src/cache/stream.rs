//! Runs kube's watcher on undecoded objects, so that one bad object cannot fail a list.

use std::borrow::Cow;
use std::sync::OnceLock;
use std::time::Duration;

use futures::StreamExt;
use kube::Resource;
use kube::core::{ApiResource, DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher::{self, Event, watcher};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::Watch;
use crate::client::PAGE_SIZE;
use crate::kind::Target;
use crate::view::AnyObject;
use crate::{ApiError, Backoff};

const BACKOFF: Backoff = Backoff { start: Duration::from_millis(250), max: Duration::from_secs(10) };
/// For a watch that the work can do without.
const OPTIONAL_BACKOFF: Backoff = Backoff { start: Duration::from_secs(5), max: Duration::from_mins(5) };

pub(super) enum Update<'a> {
    ListBegan,
    ListEnded,
    Present(&'a str),
    Deleted(&'a str),
}

#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
struct Raw<const METADATA_ONLY: bool> {
    json: Box<RawValue>,
    #[serde(skip)]
    meta: OnceLock<Box<ObjectMeta>>,
}

impl<const METADATA_ONLY: bool> Resource for Raw<METADATA_ONLY> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn metadata_api() -> bool {
        METADATA_ONLY
    }

    /// The watcher reads only the version, and only of watch events.
    fn meta(&self) -> &ObjectMeta {
        self.meta.get_or_init(|| {
            let object = serde_json::from_str::<AnyObject>(self.json.get()).unwrap_or_default();
            Box::new(ObjectMeta { resource_version: Some(object.metadata.resource_version), ..Default::default() })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().unwrap_or_else(|| unreachable!("set on the line above"))
    }
}

/// Never returns.
pub(super) async fn follow<const METADATA_ONLY: bool>(
    client: kube::Client,
    target: Target<'_>,
    watch: &Watch,
    sink: &dyn Fn(Update),
) {
    let api: kube::Api<Raw<METADATA_ONLY>> = match target.namespace {
        "" => kube::Api::all_with(client, &target.resource()),
        namespace => kube::Api::namespaced_with(client, namespace, &target.resource()),
    };
    let config = watcher::Config::default().page_size(PAGE_SIZE).labels(&watch.labels).fields(&watch.fields);
    let mut failures = 0;
    loop {
        let mut events = watcher(api.clone(), config.clone()).boxed();
        while let Some(event) = events.next().await {
            if matches!(event, Ok(Event::Apply(_) | Event::Delete(_))) {
                failures = 0;
            }
            match event {
                Ok(Event::Init) => sink(Update::ListBegan),
                Ok(Event::InitApply(object) | Event::Apply(object)) => sink(Update::Present(object.json.get())),
                Ok(Event::InitDone) => sink(Update::ListEnded),
                Ok(Event::Delete(object)) => sink(Update::Deleted(object.json.get())),
                Err(error) => {
                    let must_relist = report(error, &target, watch.optional);
                    sleep(if watch.optional { OPTIONAL_BACKOFF } else { BACKOFF }.delay(failures)).await;
                    failures += 1;
                    if must_relist {
                        break;
                    }
                }
            }
        }
    }
}

/// Returns whether resuming the watch is hopeless. Listing afresh each time also serves where only lists are allowed.
fn report(error: watcher::Error, target: &Target, optional: bool) -> bool {
    const GONE: u16 = 410;
    let (verb, cause) = match error {
        watcher::Error::InitialListFailed(cause) => ("list", cause),
        watcher::Error::WatchStartFailed(cause) | watcher::Error::WatchFailed(cause) => ("watch", cause),
        watcher::Error::WatchError(status) if status.code != GONE => ("watch", kube::Error::Api(status)),
        watcher::Error::WatchError(_) | watcher::Error::NoResourceVersion => return true,
    };
    let error = ApiError::new(verb, target, &cause);
    let level = if optional { log::Level::Debug } else { log::Level::Warn };
    log::log!(level, err:% = error; "Cannot follow {}; trying again", target.plural);
    error.was_answered()
}
