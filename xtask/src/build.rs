//! Compiling the programs.

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const DIST: &str = "target/dist";
/// Each program's file name, which is upstream's, and its package.
pub const PROGRAMS: [(&str, &str); 10] = [
    ("csi-attacher", "outrigger-attacher"),
    ("csi-external-health-monitor-controller", "outrigger-health-monitor"),
    ("csi-node-driver-registrar", "outrigger-registrar"),
    ("csi-provisioner", "outrigger-provisioner"),
    ("csi-resizer", "outrigger-resizer"),
    ("csi-snapshotter", "outrigger-snapshotter"),
    ("livenessprobe", "outrigger-livenessprobe"),
    ("local-driver", "outrigger-local-driver"),
    ("outrigger", "outrigger"),
    ("snapshot-controller", "outrigger-snapshot-controller"),
];

pub fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    // These describe xtask. Some build scripts watch them, and would run again each time.
    for (name, _) in env::vars_os() {
        if ["CARGO_MANIFEST_", "CARGO_PKG_"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            command.env_remove(name);
        }
    }
    command
}

/// Builds all programs, and returns the folder that they are in.
pub fn programs(configure: impl FnOnce(&mut Command) -> &mut Command) -> Result<PathBuf> {
    let mut command = cargo();
    command.args(["build", "--locked", "--message-format=json-render-diagnostics"]);
    command.args(PROGRAMS.iter().flat_map(|(_, package)| ["--package", package]));
    let output = configure(&mut command).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let messages =
        output.stdout.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str::<Value>(&line).ok());
    let mut folders =
        messages.filter_map(|message| Some(Path::new(message["executable"].as_str()?).parent()?.to_owned()));
    folders.next().context("cargo built no program")
}

/// Builds static programs, and returns the folder that they are in. Unless `finished`, they keep their
/// symbols and the linker's own order.
pub fn release(finished: bool) -> Result<PathBuf> {
    let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut flags = vec![
        "-Ctarget-feature=+crt-static".into(),
        // A position-independent program must rewrite its tables at start, which makes those pages private memory.
        "-Crelocation-model=static".into(),
        // The output must not depend on where it was built.
        format!("--remap-path-prefix={}=/cargo", home.context("there is no home directory")?.display()),
        format!("--remap-path-prefix={}=/outrigger", env::current_dir()?.display()),
    ];
    if finished {
        flags.extend(crate::layout::linker_flags()?);
    }
    // Naming the target keeps these flags away from build scripts and macros.
    programs(|command| {
        command.args(["--release", "--target", "host-tuple"]).env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        command.env("CARGO_PROFILE_RELEASE_STRIP", finished.to_string())
    })
}

pub fn dist() -> Result<()> {
    let folder = release(true)?;
    fs::create_dir_all(DIST)?;
    for (name, _) in PROGRAMS {
        // A program that is running cannot be written to, but it can be replaced.
        let (draft, path) = (Path::new(DIST).join(".draft"), Path::new(DIST).join(name));
        fs::copy(folder.join(name), &draft)?;
        fs::rename(draft, &path)?;
        println!("{}", path.display());
    }
    Ok(())
}
