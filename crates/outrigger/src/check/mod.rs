//! `outrigger check`: what would differ if a driver's sidecars were ours.
//!
//! ```text
//! files or live -> Inventory -> each container: identify, launch, permissions -> Outlook
//! ```

mod environment;
mod files;
mod identify;
mod images;
mod inventory;
mod launch;
mod live;
mod needs;
mod overhear;
mod permissions;
mod rbac;
mod report;
mod workload;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use environment::Environment;
use identify::Identity;
use images::Swaps;
use inventory::Inventory;
use report::{Level, Outlook, Sidecar};
use workload::{Container, Workload};

use crate::cli::{Access, count};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Args {
    /// Manifests: files, folders, or - for standard input [default: what is piped in, else the live namespace]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl spells it
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    /// Also read the folders within folders
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Check every namespace of the cluster
    #[arg(short = 'A', long, conflicts_with_all = ["paths", "filename"])]
    all_namespaces: bool,
    /// Print the kustomize block that makes the swap, in place of the report
    #[arg(long)]
    pub images: bool,
    /// Where your Outrigger images are, for that block
    #[arg(long, default_value = "localhost/outrigger")]
    registry: String,
}

pub async fn run(args: &Args, access: &Access) -> Result<Outlook> {
    let (inventory, origin) = gather(args, access).await?;
    let (mut sidecars, mut swaps) = (Vec::new(), Swaps::default());
    for workload in inventory.workloads() {
        for container in workload.pod.all_containers() {
            let identity = Identity::of(container);
            let sidecar = identity.map(|identity| examine(identity, workload, container, &inventory));
            swaps.note(workload, container, identity.filter(|_| !sidecar.as_ref().is_some_and(Sidecar::is_blocked)));
            sidecars.extend(sidecar);
        }
    }
    let is_empty = sidecars.is_empty() && inventory.problems.is_empty();
    ensure!(!is_empty, "no CSI sidecar among the {} in {origin}", count(inventory.objects, "object"));
    let (images, withheld) = swaps.decide(&args.registry);
    Ok(Outlook { sidecars, problems: inventory.problems, images, withheld })
}

/// Also says where it looked.
async fn gather(args: &Args, access: &Access) -> Result<(Inventory, String)> {
    let mut paths = [&args.paths[..], &args.filename].concat();
    if paths.is_empty() && !args.all_namespaces && !access.is_given() && !std::io::stdin().is_terminal() {
        paths.push(files::STANDARD_INPUT.into());
    }
    if !paths.is_empty() {
        return Ok((files::read(&paths, args.recursive, access.namespace.clone()), "the input".into()));
    }
    let (api, namespace) = access.connect().await?;
    if args.all_namespaces {
        return Ok((live::read(&api, "").await?, "the cluster".into()));
    }
    Ok((live::read(&api, &namespace).await?, format!("namespace {namespace}")))
}

fn examine(identity: Identity, workload: &Workload, container: &Container, inventory: &Inventory) -> Sidecar {
    let environment = Environment::of(workload, container);
    let mut findings = launch::obstacles(identity, workload, container);
    if !findings.iter().any(|finding| finding.level == Level::Blocker) {
        for options in launch::options(identity, container, &environment, &mut findings) {
            let (needs, warnings) = overhear::warnings_of(|| needs::of(&options));
            findings.extend(warnings.into_iter().map(|warning| Level::Note.says(warning)));
            findings.extend(permissions::compare(&options, needs, workload, &environment, &inventory.rbac));
        }
    }
    findings.sort_by(|a, b| (a.level, &a.text).cmp(&(b.level, &b.text)));
    findings.dedup();
    Sidecar {
        workload: workload.to_string(),
        container: container.name.clone(),
        place: workload.place.clone(),
        image: container.image.clone(),
        program: identity.file_name(),
        findings,
    }
}
