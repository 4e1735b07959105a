//! Lists of any kind, for the commands that only look.

use serde::de::DeserializeOwned;

use super::{Api, ApiError, Collection, Result, Selection};
use crate::kind::Kind;

impl Api {
    /// A live read of a collection. An object that cannot be decoded fails it.
    pub async fn list_as<T: DeserializeOwned>(
        &self,
        kind: &'static Kind,
        selection: Selection,
        each: impl FnMut(T),
    ) -> Result<()> {
        self.read_all(Collection { kind, metadata_only: false, selection }, each).await
    }

    pub(super) async fn read_all<T: DeserializeOwned>(
        &self,
        collection: Collection,
        mut each: impl FnMut(T),
    ) -> Result<()> {
        let mut decoded = Ok(());
        let mut decode = |json: &[u8]| match serde_json::from_slice(json) {
            Ok(object) => each(object),
            Err(error) => decoded = Err(kube::Error::SerdeError(error)),
        };
        self.throttle.admit(self.priority, Box::pin(collection.list(self, &mut decode))).await?;
        decoded.map_err(|error| ApiError::new("list", &collection.kind.within(""), &error))
    }
}
