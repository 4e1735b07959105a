//! Writes that hold only for the object as the cache has it.

use serde_json::{Value, json};

use super::Cache;
use crate::view::View;
use crate::{Id, Part};

const ATTEMPTS: usize = 5;

/// The object has changed since a decision was made on it. This is no fault: the pass is quietly run again.
#[derive(Debug, thiserror::Error)]
#[error("the object has changed meanwhile")]
pub struct Stale;

impl<V: View, T: PartialEq + 'static> Cache<V, T> {
    /// Patches the object, unless what is kept of it is no longer `seen`.
    pub async fn patch(&self, id: &Id, seen: &T, part: Part, patch: Value) -> anyhow::Result<()> {
        anyhow::ensure!(self.patch_with(id, part, &|now| (now == seen).then(|| patch.clone())).await?, Stale);
        Ok(())
    }

    /// Applies the patch that `change` makes from the cached object. After a conflict, the object is read and `change`
    /// asked again. Returns false if it made none, or the object is no longer kept.
    pub async fn patch_with(&self, id: &Id, part: Part, change: &dyn Fn(&T) -> Option<Value>) -> anyhow::Result<bool> {
        for _ in 0..ATTEMPTS {
            let Some((current, version)) = self.shared.store.borrow().versioned(id) else { return Ok(false) };
            let Some(mut patch) = change(&current) else { return Ok(false) };
            patch["metadata"]["resourceVersion"] = version.to_string().into();
            match self.api.merge::<V>(V::KIND, id, part, &patch).await {
                Ok(written) => {
                    self.record(written);
                    return Ok(true);
                }
                Err(error) if error.is_conflict() => self.refresh(id).await?,
                Err(error) if error.is_not_found() => {
                    self.refresh(id).await?;
                    // The object is there, so it is the subresource that is missing.
                    anyhow::ensure!(self.get(id).is_none(), error);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Err(Stale.into())
    }

    /// Deletes the object as the cache has it.
    pub async fn delete(&self, id: &Id) -> anyhow::Result<()> {
        let Some((_, version)) = self.shared.store.borrow().versioned(id) else { return Ok(()) };
        match self.api.delete_version::<Value>(V::KIND, id, Some(version.to_string())).await {
            Ok(reply) => match V::deserialize(&reply) {
                Ok(held) if held.meta().is_deleting() => self.record(held),
                _ => self.shared.change(|store| store.remove(id.clone())),
            },
            Err(error) if error.is_conflict() || error.is_not_found() => {
                return self.refresh(id).await.and(Err(Stale.into()));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    /// If an object of that name exists already, the cache learns of it, and the error is [`Stale`].
    pub async fn create(&self, namespace: &str, name: &str, mut object: Value) -> anyhow::Result<()> {
        let identity = json!({"apiVersion": V::KIND.api_version, "kind": V::KIND.name, "metadata": {"name": name}});
        json_patch::merge(&mut object, &identity);
        match self.api.create::<V>(V::KIND.within(namespace), &object).await {
            Err(error) if error.is_conflict() => {
                self.refresh(&Id::new(namespace, name, "")).await.and(Err(Stale.into()))
            }
            created => Ok(created.map(|created| self.record(created))?),
        }
    }

    /// Brings the cache up to a live read of whichever object has this name.
    pub async fn refresh(&self, id: &Id) -> anyhow::Result<()> {
        let known = self.named(id.namespace(), id.name()).map(|(known, _)| known);
        match (self.api.get::<V>(V::KIND.of(id)).await?, known) {
            (None, Some(known)) => self.shared.change(|store| store.remove(known)),
            (live, _) => self.record(live),
        }
        Ok(())
    }
}
