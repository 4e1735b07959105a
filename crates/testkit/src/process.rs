//! Child processes that cannot outlive this one.

use std::fs::{self, File, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

/// A temporary directory and a process group, both removed when this value or this process ends, however it ends.
pub struct Sandbox {
    dir: PathBuf,
    /// Keeps the group's ID from being reused.
    leader: Child,
    /// Waits for its input to close, which the kernel does for us even after SIGKILL.
    janitor: Child,
    started: AtomicUsize,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let dir =
            tempfile::Builder::new().prefix("outrigger-").permissions(Permissions::from_mode(0o700)).tempdir()?.keep();
        let quiet =
            |command: &mut Command| command.stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn();
        let leader = quiet(Command::new("sleep").arg("2147483647").stdin(Stdio::null()))?;
        let script = r#"read -r _; kill -s KILL -- "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
        let janitor =
            quiet(Command::new("sh").args(["-c", script, &leader.id().to_string()]).arg(&dir).stdin(Stdio::piped()))?;
        Ok(Self { dir, leader, janitor, started: AtomicUsize::new(0) })
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Output goes to a file in the sandbox.
    pub fn spawn(&self, command: &mut Command) -> Result<Process> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let log = self.dir.join(format!("{name}-{}.log", self.started.fetch_add(1, Ordering::Relaxed)));
        let file = File::create(&log)?;
        // An inherited KUBECONFIG would outrank the provisioner's flag, and point it at the user's own cluster.
        if command.get_envs().all(|(name, _)| name != "KUBECONFIG") {
            command.env_remove("KUBECONFIG");
        }
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command
            .process_group(self.leader.id().try_into()?)
            .spawn()
            .with_context(|| format!("cannot run {name}"))?;
        Ok(Process { child, log })
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the janitor's input.
        let _ = self.janitor.wait().and_then(|_| self.leader.wait());
    }
}

/// Killed when dropped. If that is because of a panic, the end of its output is shown.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(self) {}

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        crate::wait_for("the process exits", || self.exit_status())
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        crate::eventually(&format!("the log says {text:?}"), || self.output().contains(text));
    }

    /// A size from `/proc/<id>/status`, such as `VmRSS`.
    pub fn mebibytes(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).expect("the process is running");
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id())).unwrap();
        // User and system time, counted from the end of the name, which can hold spaces.
        let ticks = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
        let per_second = u32::try_from(rustix::param::clock_ticks_per_second()).unwrap();
        ticks.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / f64::from(per_second)
    }

    pub fn open_files(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            let output = self.output();
            let end = &output[output.ceil_char_boundary(output.len().saturating_sub(3000))..];
            eprintln!("--- {}\n{end}", self.log.display());
        }
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr()).unwrap().port()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sandbox_takes_its_processes_and_files_with_it() {
        let sandbox = Sandbox::new().unwrap();
        let (mut process, dir) = (sandbox.spawn(Command::new("sleep").arg("1000")).unwrap(), sandbox.dir().to_owned());
        drop(sandbox);
        assert!(!process.wait().success() && !dir.exists());
    }
}
