//! Changes to part of an object.

use kube::api::{Patch, PatchParams, PostParams};
use serde_json::{Value, json};

use super::{Api, Result, found};
use crate::Id;
use crate::kind::Kind;
use crate::view::View;

const EDIT_ATTEMPTS: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// All but the status.
    Main,
    Status,
}

impl Api {
    /// Reads an object, lets `change` edit its JSON, and writes it back if `change` returns true. This is for kinds
    /// that we may update but not patch. An object that is gone, or has another UID, is left alone.
    pub async fn edit(&self, kind: &Kind, id: &Id, change: &dyn Fn(&mut Value) -> bool) -> Result<Option<Value>> {
        self.edit_from(None, kind, id, change).await
    }

    /// Like [`edit`](Self::edit), but tries a copy from an earlier reply first, which saves the read.
    pub async fn edit_from(
        &self,
        mut copy: Option<Value>,
        kind: &Kind,
        id: &Id,
        change: &dyn Fn(&mut Value) -> bool,
    ) -> Result<Option<Value>> {
        let mut attempts = 0;
        loop {
            let object = if copy.is_some() { copy.take() } else { self.get::<Value>(kind.of(id)).await? };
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

    /// A merge patch: a strategic one for a built-in kind. For custom kinds, some roles grant only `update`.
    pub(crate) async fn merge<V: View>(&self, kind: &'static Kind, id: &Id, part: Part, patch: &Value) -> Result<V> {
        let resource = (kind.plural, part);
        if !self.update_only.borrow().contains(&resource) {
            match self.merge_by_patch(kind, id, part, patch).await {
                Err(error) if error.is_forbidden() && kind.is_custom() => {
                    self.update_only.borrow_mut().insert(resource)
                }
                result => return result,
            };
        }
        let result = self.merge_by_update(kind, id, part, patch).await;
        if result.as_ref().is_err_and(super::ApiError::is_forbidden) {
            self.update_only.borrow_mut().remove(&resource);
        }
        result
    }

    async fn merge_by_patch<V: View>(&self, kind: &Kind, id: &Id, part: Part, patch: &Value) -> Result<V> {
        let (target, patch) = (kind.of(id), patch.clone());
        let patch = if kind.is_custom() { Patch::Merge(patch) } else { Patch::Strategic(patch) };
        if part == Part::Main {
            return self.patch(target, &patch).await;
        }
        let request = target.requests().patch_subresource("status", id.name(), &PatchParams::default(), &patch);
        self.send("patch the status of", target, request).await
    }

    async fn merge_by_update<V: View>(&self, kind: &Kind, id: &Id, part: Part, patch: &Value) -> Result<V> {
        let target = kind.of(id);
        let mut object: Value = self.require(target).await?;
        json_patch::merge(&mut object, patch);
        if part == Part::Main {
            return self.replace(target, &object).await;
        }
        let body = object.to_string().into();
        let request = target.requests().replace_subresource("status", id.name(), &PostParams::default(), body);
        self.send("update the status of", target, request).await
    }

    /// A strategic merge patch, which the server refuses for another object of the same name.
    pub async fn patch_object<V: View>(&self, id: &Id, mut patch: Value) -> Result<Option<V>> {
        patch["metadata"]["uid"] = id.uid().into();
        found(self.patch(V::KIND.of(id), &Patch::Strategic(patch)).await)
    }

    /// Finalizers are merged with those of other controllers.
    pub async fn patch_metadata<V: View>(&self, id: &Id, metadata: Value) -> Result<Option<V>> {
        self.patch_object(id, json!({"metadata": metadata})).await
    }

    pub async fn add_finalizer<V: View>(&self, id: &Id, finalizer: &str) -> Result<Option<V>> {
        self.patch_metadata(id, json!({"finalizers": [finalizer]})).await
    }

    pub async fn remove_finalizers<V: View>(&self, id: &Id, finalizers: &[&str]) -> Result<Option<V>> {
        self.patch_metadata(id, json!({"$deleteFromPrimitiveList/finalizers": finalizers})).await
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
}

/// For [`Api::edit`]. Returns whether that changed anything.
pub fn set_finalizer(object: &mut Value, finalizer: &str, present: bool) -> bool {
    let mut finalizers = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
    let was_present = finalizers.contains(&finalizer.into());
    finalizers.retain(|other| other != finalizer);
    finalizers.extend(present.then(|| finalizer.into()));
    object["metadata"]["finalizers"] = finalizers.into();
    was_present != present
}
