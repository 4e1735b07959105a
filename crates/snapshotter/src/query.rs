//! Asking about a snapshot that was imported, or taken as part of a group.

use anyhow::{Context as _, Result};
use cluster::Pass;
use cluster::view::Strings;
use snapshots::{Content, Cut, Origin, SecretUse};

use crate::calls::{Calls, Existing};
use crate::context::{Context, group_topic};

impl<F: Calls> Context<'_, F> {
    pub async fn query(&self, pass: &Pass, content: &Content) -> Result<()> {
        let cut = if F::can_query(&self.term.driver) {
            F::query(&self.term.driver, existing(content, self.query_secrets(pass, content).await?)).await?
        } else {
            self.assume(pass, content)?
        };
        self.record(&pass.key, &cut).await.map(drop)
    }

    async fn query_secrets(&self, pass: &Pass, content: &Content) -> Result<Strings> {
        if content.cut.group.is_some() {
            return self.secrets(content).await;
        }
        let class = content.class.as_ref().map(|_| self.required_class(pass, content)).transpose()?;
        let secret = class.map(|class| class.secret::<F>(SecretUse::Query, pass.key.name())).transpose()?.flatten();
        self.term.api.secret(secret.as_ref()).await
    }

    /// For a driver that cannot be asked: an imported snapshot is taken on trust, and a member is as its group says.
    fn assume(&self, pass: &Pass, content: &Content) -> Result<Cut> {
        let handle = existing(content, Strings::new()).handle;
        let (false, Some(groups), Some(group)) = (content.is_imported(), self.groups, &content.cut.group) else {
            return Ok(Cut { handle: Some(handle.into()), ready: true, ..Cut::default() });
        };
        pass.depends_on(group_topic(group));
        let (_, group) = groups.indexed(group).pop().context("the content of its group is not known")?;
        let member = group.cut.members.iter().find(|member| member.snapshot_handle == handle);
        Ok(group.cut_of(member.context("its group does not list it")?))
    }
}

/// The status outranks the source.
pub(crate) fn existing(content: &Content, secrets: Strings) -> Existing {
    let (handle, members) = match &content.origin {
        Origin::Imported { handle, members } => (&**handle, members.to_vec()),
        _ => ("", content.cut.members.iter().map(|member| member.snapshot_handle.clone()).collect()),
    };
    Existing { handle: content.cut.handle.as_deref().unwrap_or(handle).into(), members, secrets }
}
