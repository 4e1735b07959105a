//! Lists and watches. Objects are handed over undecoded and one by one, so that a bad one cannot fail the rest, and
//! memory does not grow with the collection.

use std::pin::pin;
use std::time::Duration;

use futures::AsyncBufReadExt;
use kube::api::{ListParams, WatchParams};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::split::Splitter;
use super::{Api, ApiError, DEADLINE, Request, Result, metrics};
use crate::kind::Kind;
use crate::view::View;

/// A small page brings the first object soon.
const FIRST_PAGE: u32 = 1000;
/// For each page, the server goes over all objects that remain, so pages double. This bounds its memory.
const LARGEST_PAGE: u32 = 16_000;
/// The server ends a watch after 290 s.
const WATCH_SILENCE: Duration = Duration::from_mins(6);

/// Which objects of a kind. The default is all of them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Selection {
    pub namespace: String,
    pub labels: String,
    pub fields: String,
}

impl Selection {
    pub fn fields(namespace: &str, fields: String) -> Self {
        Self { namespace: namespace.into(), fields, labels: String::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Collection {
    pub kind: &'static Kind,
    pub metadata_only: bool,
    pub selection: Selection,
}

pub(crate) enum Seen<'a> {
    Present(&'a str),
    Deleted(&'a str),
}

/// Returns the object's version if it has decoded it, which saves reading the text once more.
type Taker<'a> = dyn Fn(Seen) -> Option<String> + 'a;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Versioned {
    metadata: Position,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Position {
    resource_version: String,
    r#continue: String,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Collection {
    pub fn of<V: View>(selection: Selection) -> Self {
        Self { kind: V::KIND, metadata_only: V::METADATA_ONLY, selection }
    }

    /// A consistent read, which returns its version. The server's cache would answer sooner, but may be behind what
    /// the last leader wrote.
    pub async fn list(&self, api: &Api, each: &mut dyn FnMut(&[u8])) -> Result<String> {
        let mut params =
            ListParams::default().labels(&self.selection.labels).fields(&self.selection.fields).limit(FIRST_PAGE);
        loop {
            let page = self.read_page(api, &params, each).await?;
            if page.r#continue.is_empty() {
                return Ok(page.resource_version);
            }
            params.continue_token = Some(page.r#continue);
            params.limit = params.limit.map(|size| LARGEST_PAGE.min(size * 2));
        }
    }

    async fn read_page(&self, api: &Api, params: &ListParams, each: &mut dyn FnMut(&[u8])) -> Result<Position> {
        let requests = self.kind.within(&self.selection.namespace).requests();
        let request = if self.metadata_only { requests.list_metadata(params) } else { requests.list(params) };
        let read = async {
            let rest = stream(api, request, DEADLINE, Splitter::of_items(), each).await?;
            serde_json::from_slice::<Versioned>(&rest).map_err(kube::Error::SerdeError)
        };
        Ok(read.await.map_err(|error| self.error("list", &error))?.metadata)
    }

    /// Moves `version` on with each event, and returns when the server ends the watch.
    pub async fn watch(&self, api: &Api, version: &mut String, each: &Taker<'_>) -> Result<()> {
        let params = WatchParams::default().labels(&self.selection.labels).fields(&self.selection.fields);
        let requests = self.kind.within(&self.selection.namespace).requests();
        let request = if self.metadata_only {
            requests.watch_metadata(&params, version)
        } else {
            requests.watch(&params, version)
        };
        let mut ending = Ok(());
        let mut take = |json: &[u8]| {
            if ending.is_ok() {
                ending = take_event(json, version, each);
            }
        };
        let streamed = stream(api, request, WATCH_SILENCE, Splitter::of_events(), &mut take).await;
        ending.and(streamed).map(drop).map_err(|error| self.error("watch", &error))
    }

    fn error(&self, verb: &'static str, error: &kube::Error) -> ApiError {
        ApiError::new(verb, &self.kind.within(&self.selection.namespace), error)
    }
}

fn take_event(json: &[u8], version: &mut String, each: &Taker<'_>) -> kube::Result<()> {
    let event: Event = serde_json::from_slice(json).map_err(kube::Error::SerdeError)?;
    let object = event.object.get();
    let decoded = match event.r#type {
        "ERROR" => return Err(serde_json::from_str(object).map_or_else(kube::Error::SerdeError, kube::Error::Api)),
        "ADDED" | "MODIFIED" => each(Seen::Present(object)),
        "DELETED" => each(Seen::Deleted(object)),
        _ => None,
    };
    *version = match decoded {
        Some(version) => version,
        None => serde_json::from_str::<Versioned>(object).map_err(kube::Error::SerdeError)?.metadata.resource_version,
    };
    Ok(())
}

/// Returns what is left of the reply without its objects.
async fn stream(
    api: &Api,
    request: Request,
    silence: Duration,
    mut splitter: Splitter,
    each: &mut dyn FnMut(&[u8]),
) -> kube::Result<Vec<u8>> {
    let too_slow = |elapsed: tokio::time::error::Elapsed| kube::Error::Service(elapsed.into());
    let request = request.map_err(kube::Error::BuildRequest)?;
    let method = request.method().clone();
    let body = timeout(DEADLINE, Box::pin(api.client.request_stream(request))).await.map_err(too_slow).flatten();
    metrics::count(&method, &body);
    let mut body = pin!(body?);
    loop {
        let piece = timeout(silence, body.fill_buf()).await.map_err(too_slow)?.map_err(kube::Error::ReadEvents)?;
        if piece.is_empty() {
            return Ok(splitter.rest);
        }
        splitter.feed(piece, each);
        let length = piece.len();
        body.consume_unpin(length);
    }
}
