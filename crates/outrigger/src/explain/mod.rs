//! `outrigger explain`: walks the chain from a claim to a node, and says which step waits, and for what.

mod attachment;
mod cause;
mod claim;
mod finalizers;
mod object;
mod pod;
mod report;
mod sidecar;
mod snapshot;
mod volume;
mod walk;

use anyhow::{Context, Result, bail, ensure};
use cluster::kind::{self, Kind};
use object::{KINDS, Object};
use report::Explanation;
use walk::Walk;

use crate::cli::Access;

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// pvc, pod, pv, volumeattachment or volumesnapshot, then a slash or a space, and the name
    #[arg(value_name = "KIND/NAME")]
    object: String,
    #[arg(hide = true)]
    name: Option<String>,
}

impl Args {
    fn target(&self) -> Result<(&'static Kind, &str)> {
        let (word, name) = match (self.object.split_once('/'), &self.name) {
            (Some(both), None) => both,
            (None, Some(name)) => (&*self.object, &**name),
            _ => bail!("expected KIND/NAME, such as pvc/data"),
        };
        ensure!(!name.is_empty(), "expected a name after {word}/");
        let word = word.split('.').next().unwrap_or(word).to_lowercase();
        let is_meant = |(kind, short): &&(&Kind, &[&str])| {
            short.contains(&&*word) || word == kind.plural || word.eq_ignore_ascii_case(kind.name)
        };
        let known = "pvc, pod, pv, volumeattachment or volumesnapshot";
        Ok((KINDS.iter().find(is_meant).with_context(|| format!("cannot explain a {word}; try {known}"))?.0, name))
    }
}

pub async fn run(args: &Args, access: &Access) -> Result<Explanation> {
    let (kind, name) = args.target()?;
    let (api, namespace) = access.connect().await?;
    let is_global = [kind::VOLUME, kind::ATTACHMENT].contains(&kind);
    let (namespace, place) =
        if is_global { ("", String::new()) } else { (&*namespace, format!(" in namespace {namespace}")) };
    let walk = Walk::new(api);
    let object = walk.find(kind, namespace, name).await?;
    let object = object.with_context(|| format!("there is no {} {name}{place}", kind.name))?;
    walk.or_unchecked(&object, Box::pin(walk.start_at(&object)).await);
    Ok(walk.finish())
}

impl Walk {
    async fn start_at(&self, object: &Object) -> Result<()> {
        match object.kind {
            found if found == kind::CLAIM => self.claim_and_its_pods(object).await,
            found if found == kind::POD => self.pod(object).await,
            found if found == kind::VOLUME => self.volume(object).await,
            found if found == kind::ATTACHMENT => self.attachment(object).await.map(drop),
            _ => self.snapshot(object).await,
        }
    }
}
