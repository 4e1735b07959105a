//! Reads objects, and notes each step.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::Display;

use anyhow::Result;
use cluster::kind::{self, Kind};
use cluster::view::SecretRef;
use cluster::{Api, Selection};
use serde::de::IgnoredAny;

use super::cause::Cause;
use super::object::Object;
use super::report::{Explanation, State, Step};
use crate::cli::Progress;

pub struct Walk {
    api: Api,
    steps: RefCell<Vec<Step>>,
    progress: Progress,
}

impl Walk {
    pub fn new(api: Api) -> Self {
        Self { api, steps: RefCell::default(), progress: Progress::start("Connecting") }
    }

    /// A step that several Pods or volumes lead to is told once.
    pub fn finish(self) -> Explanation {
        let (mut steps, mut told) = (self.steps.into_inner(), HashSet::new());
        steps.retain(|step| told.insert((step.object.clone(), step.text.clone())));
        Explanation { steps }
    }

    pub fn done(&self, object: &Object, text: impl Display) {
        self.note(object, State::Done, text);
    }

    pub fn waiting(&self, object: &Object, cause: Cause, text: impl Display) {
        self.note(object, State::Waiting { cause, advice: cause.advice() }, text);
    }

    /// What cannot be read is noted, and the walk goes on without it.
    pub fn or_unchecked<T>(&self, object: &Object, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.note(object, State::Unchecked, format_args!("{error:#}"))).ok()
    }

    fn note(&self, object: &Object, state: State, text: impl Display) {
        self.steps.borrow_mut().push(Step { object: object.to_string(), state, text: text.to_string() });
    }

    pub async fn find(&self, kind: &'static Kind, namespace: &str, name: &str) -> Result<Option<Object>> {
        self.progress.show(format_args!("Reading {} {name}", kind.name));
        Ok(self.api.get(kind.at(namespace, name)).await?.map(|json| Object::new(kind, json)))
    }

    /// Like [`find`](Self::find), but an object that is absent is what `from` waits for.
    pub async fn follow(
        &self,
        from: &Object,
        kind: &'static Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Object>> {
        let found = self.find(kind, namespace, name).await?;
        if found.is_none() {
            let is_class = [kind::CLASS, kind::SNAPSHOT_CLASS, kind::ATTRIBUTES_CLASS].contains(&kind);
            let cause = if is_class { Cause::NoSuchClass } else { Cause::NoSuchObject };
            self.waiting(from, cause, format_args!("{} {name} does not exist", kind.name));
        }
        Ok(found)
    }

    pub async fn select(
        &self,
        kind: &'static Kind,
        among: Selection,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>> {
        self.progress.show(format_args!("Listing {}", kind.plural));
        let mut kept = Vec::new();
        self.api.list_as(kind, among, |json| kept.extend(Some(Object::new(kind, json)).filter(&keep))).await?;
        Ok(kept)
    }

    /// The objects of a kind in the namespace of `object`.
    pub async fn beside(
        &self,
        object: &Object,
        kind: &'static Kind,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>> {
        self.select(kind, Selection::fields(&object.meta.namespace, String::new()), keep).await
    }

    /// The latest Event with one of these reasons.
    pub async fn event(&self, object: &Object, reasons: &[&str]) -> Option<Object> {
        let namespace = Some(&*object.meta.namespace).filter(|name| !name.is_empty()).unwrap_or("default");
        let about = Selection::fields(namespace, format!("involvedObject.uid={}", object.meta.uid));
        let events = self.select(kind::EVENT, about, |event| reasons.iter().any(|reason| event.is("/reason", reason)));
        let time = |event: &Object| {
            let text =
                ["/series/lastObservedTime", "/lastTimestamp", "/eventTime"].iter().find_map(|at| event.text(at));
            text.and_then(|text| text.parse::<jiff::Timestamp>().ok())
        };
        self.or_unchecked(object, events.await)?.into_iter().max_by_key(time)
    }

    pub async fn complaint(&self, object: &Object, reason: &str) -> Option<String> {
        self.event(object, &[reason]).await?.text("/message").map(Into::into)
    }

    /// Notes it if so. The Secret's content is not looked at.
    pub async fn lacks_secret(&self, object: &Object, secret: Option<&SecretRef>) -> bool {
        let Some(SecretRef { name, namespace }) = secret else { return false };
        let found = self.api.get::<IgnoredAny>(kind::SECRET.at(namespace, name)).await;
        let is_absent = matches!(self.or_unchecked(object, found.map_err(Into::into)), Some(None));
        if is_absent {
            self.waiting(object, Cause::MissingSecret, format_args!("Secret {namespace}/{name} does not exist"));
        }
        is_absent
    }
}
