//! Finds or installs etcd and the Kubernetes programs.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::download::Releases;

pub(crate) const KUBERNETES: &str = "1.34.3";
pub const CONTROL_PLANE: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];

/// From `KUBE_BIN` if that is set. Otherwise from `PATH`, or else installed once into the user's cache.
pub fn find(name: &str) -> Result<PathBuf> {
    if let Some(dir) = env::var_os("KUBE_BIN").filter(|dir| !dir.is_empty()) {
        return which::which_in(name, Some(&dir), env::current_dir()?)
            .with_context(|| format!("KUBE_BIN has no {name}"));
    }
    which::which(name).or_else(|_| {
        install(name).with_context(|| format!("cannot install {name}; set KUBE_BIN to a folder that has it"))
    })
}

fn install(name: &str) -> Result<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("there is no home directory")?.join(format!("outrigger/kubernetes-{KUBERNETES}"));
    fs::create_dir_all(&cache)?;
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let (conda, downloaded) = (cache.join("conda"), cache.join(name));
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(|tool| which::which(tool).ok());
    if let Some(installer) = installer.filter(|_| !conda.join("complete").exists() && !downloaded.exists())
        && let Err(error) = install_with(&installer, &conda)
    {
        eprintln!("{error:#}");
    }
    if conda.join("complete").exists() {
        return Ok(conda.join("bin").join(name));
    }
    if !downloaded.exists() {
        eprintln!("Downloading {name}");
        Releases::official().download(name, &downloaded)?;
    }
    Ok(downloaded)
}

fn install_with(installer: &Path, prefix: &Path) -> Result<()> {
    eprintln!("Installing Kubernetes {KUBERNETES} and etcd into {}", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix)?;
    }
    let packages = ["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    let status = command.arg(prefix).args(packages).arg("etcd=3.4.16").status()?;
    ensure!(status.success(), "{} failed", installer.display());
    Ok(fs::write(prefix.join("complete"), "")?)
}
