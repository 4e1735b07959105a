//! Pods on a real node, with our images and the manifests in `deploy/`.

mod checks;
mod node;
mod pods;

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use node::Node;

use crate::{images, step};

/// Builds the images, and runs this program again as the first process of new namespaces.
pub fn run(keep: bool) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "a node needs root");
    node::check_tools()?;
    images::build_all()?;
    let mut command = Command::new("unshare");
    command.args(["--net", "--mount", "--pid", "--uts", "--ipc", "--fork", "--kill-child", "--mount-proc"]);
    command.arg(std::env::current_exe()?).args(["e2e", "--inside"]).args(keep.then_some("--keep"));
    // Inside, this is a private file system, so no temporary file outlasts the node.
    command.env("TMPDIR", "/run");
    // Ctrl-C reaches only this process. The other sees its input close, and so gets to clean up.
    let mut inside = command.process_group(0).stdin(Stdio::piped()).spawn().context("cannot run unshare")?;
    let _lifeline = inside.stdin.take();
    if keep {
        println!(
            "To enter the node: nsenter --net --mount --target {0} --pid=/proc/{0}/ns/pid_for_children",
            inside.id()
        );
    }
    ensure!(inside.wait()?.success(), "the end-to-end checks failed");
    Ok(())
}

pub fn run_inside(keep: bool) -> Result<()> {
    ensure!(std::process::id() == 1, "--inside is for this program's own use");
    node::isolate()?;
    std::thread::spawn(|| {
        std::io::stdin().lines().for_each(drop);
        node::restore_host();
        std::process::exit(1);
    });
    let result = std::panic::catch_unwind(|| exercise(keep));
    node::restore_host();
    result.ok().context("a check failed")?
}

fn exercise(keep: bool) -> Result<()> {
    let node = step("A node is ready", Node::start)?;
    checks::run(&node).inspect_err(|_| node.describe())?;
    if keep {
        println!("export KUBECONFIG={}", node.plane.admin_kubeconfig.display());
        crate::wait_for_interrupt();
    }
    Ok(())
}
