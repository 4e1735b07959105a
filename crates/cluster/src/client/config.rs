//! Finds the API server and the credentials.

use std::ffi::OsStr;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

use super::Api;

impl Api {
    /// Connects as kubectl would. Also returns the context's namespace.
    pub async fn for_user(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<(Self, String)> {
        let config = match kubeconfig.map_or_else(Kubeconfig::read, Kubeconfig::read_from) {
            Err(absent @ (KubeconfigError::FindPath | KubeconfigError::ReadConfig(..)))
                if kubeconfig.is_none() && context.is_none() =>
            {
                Config::incluster().map_err(|_| anyhow!("no kubeconfig, and not running in a Pod: {absent}"))?
            }
            file => choose(file, context).await.context("bad kubeconfig")?,
        };
        Ok((Self::connect(&config, "outrigger")?, config.default_namespace))
    }
}

/// With neither a kubeconfig nor a server, the Pod's service account is used.
pub(crate) async fn load(kubeconfig: &OsStr, server: &str) -> Result<Config> {
    let server = (!server.is_empty()).then(|| server_url(server)).transpose()?;
    if !kubeconfig.is_empty() {
        let config = choose(Kubeconfig::read_from(kubeconfig), None).await;
        let mut config = config.with_context(|| format!("bad kubeconfig {}", kubeconfig.display()))?;
        config.cluster_url = server.unwrap_or(config.cluster_url);
        return Ok(config);
    }
    match server {
        Some(url) => Ok(Config::new(url)),
        None => {
            Config::incluster().map_err(|error| anyhow!("not running in a Pod, and no --kubeconfig given: {error}"))
        }
    }
}

fn server_url(text: &str) -> Result<http::Uri> {
    let url = if text.contains("://") { text.parse() } else { format!("https://{text}").parse() };
    url.with_context(|| format!("bad --master {text:?}"))
}

async fn choose(file: Result<Kubeconfig, KubeconfigError>, context: Option<&str>) -> Result<Config> {
    let options = KubeConfigOptions { context: context.map(Into::into), ..Default::default() };
    let file = file.map_err(|error| describe(&error))?;
    let names_proxy = file.clusters.iter().any(|named| named.cluster.as_ref().is_some_and(|c| c.proxy_url.is_some()));
    let config = Config::from_custom_kubeconfig(file, &options).await;
    let config = config.map_err(|error| describe(&error))?;
    if names_proxy && config.proxy_url.is_some() {
        bail!("proxy-url is not supported");
    }
    ensure!(config.cluster_url.scheme().is_some(), "the server's address must start with https:// or http://");
    Ok(config)
}

/// The YAML parser quotes the file, which holds credentials, so only the place of the mistake is passed on.
fn describe(error: &KubeconfigError) -> anyhow::Error {
    match error {
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(place) => anyhow!("not valid at line {}, column {}", place.line(), place.column()),
            None => anyhow!("not a kubeconfig in YAML or JSON"),
        },
        other => anyhow!("{other}"),
    }
}
