//! Which cluster and namespace a command looks at.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cluster::Api;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Access {
    /// Credentials [default: $KUBECONFIG, ~/.kube/config, or the Pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = namespace)]
    pub namespace: Option<String>,
}

impl Access {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some() || self.namespace.is_some()
    }

    /// Also returns the namespace.
    pub async fn connect(&self) -> Result<(Api, String)> {
        let (api, usual) = Api::for_user(self.kubeconfig.as_deref(), self.context.as_deref()).await?;
        let chosen = self.namespace.clone().map_or_else(|| namespace(&usual), Ok);
        Ok((api, chosen.context("the context's namespace is not usable")?))
    }
}

fn namespace(text: &str) -> Result<String> {
    ensure!(cluster::names::is_subdomain(text), "expected lower-case letters, digits and dashes");
    Ok(text.into())
}
