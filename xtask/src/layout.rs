//! Links the functions that really run next to each other.
//!
//! The kernel maps a program 64 KiB at a time. With the code in use scattered among the rest, nearly all of a
//! program becomes resident. `hot-functions.txt` lists that code, without the hashes that change with each build.
//! A list that has gone stale costs memory and nothing else.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use testkit::{ControlPlane, Network, Process, Signal, eventually, http_get, sha256};

use crate::form::{CONTROLLERS, Form, start_node_program};
use crate::{build, demo};

const LIST: &str = "xtask/hot-functions.txt";
const HEADING: &str =
    "# Written by `cargo xtask layout`: what the node programs run, then what else the controllers run.\n";
const NODE_PROGRAMS: [&str; 2] = ["csi-node-driver-registrar", "livenessprobe"];

pub fn linker_flags() -> Result<Vec<String>> {
    let list = fs::read_to_string(LIST)?;
    let sections = |group: &str| {
        let rust = group.lines().filter(|name| name.ends_with('*'));
        format!(
            "*({})\n",
            rust.map(|name| format!(".text.{name} .text.unlikely.{name}")).collect::<Vec<_>>().join("\n")
        )
    };
    let sections: String = list.split("\n\n").map(sections).collect();
    let script = write_for_linker(&format!("SECTIONS {{ .text.hot : {{\n{sections}}} }} INSERT BEFORE .text;\n"))?;
    let mut flags = vec![format!("-Clink-arg=-Wl,-T,{script}")];
    // The C library has no section per function, so it can be ordered only by symbol. That needs LLD, which Rust
    // uses on this processor alone.
    if cfg!(target_arch = "x86_64") {
        let others: Vec<_> = list.lines().filter(|name| !name.ends_with('*')).collect();
        let order = write_for_linker(&others.join("\n"))?;
        flags.push(format!("-Clink-arg=-Wl,--no-warn-symbol-ordering,--symbol-ordering-file={order}"));
    }
    Ok(flags)
}

/// The path changes with the content, which is how cargo knows to link again.
fn write_for_linker(text: &str) -> Result<String> {
    let path = format!("target/layout-{}", &sha256(text.as_bytes())[..8]);
    fs::create_dir_all("target")?;
    fs::write(&path, text)?;
    Ok(path)
}

/// Runs the demo and the node programs under valgrind, and writes the list anew.
pub fn record() -> Result<()> {
    which::which("valgrind").context("valgrind is missing")?;
    let (programs, plane) = (build::release(false)?, ControlPlane::start(Network::Loopback)?);
    let dir = plane.sandbox.dir();
    for (name, _) in build::PROGRAMS {
        let tracer = format!(
            "valgrind --tool=callgrind --demangle=no --compress-strings=no --callgrind-out-file='{}/{name}.calls'",
            dir.display()
        );
        fs::write(dir.join(name), format!("#!/bin/sh\nexec {tracer} '{}/{name}' \"$@\"\n", programs.display()))?;
        fs::set_permissions(dir.join(name), Permissions::from_mode(0o755))?;
    }
    demo::prepare(&plane);
    let _driver = demo::start_driver(&plane, &programs)?;
    for form in [Form::Separate, Form::AllInOne] {
        let running = demo::start(&plane, dir, form)?;
        demo::live(&plane)?;
        running.into_iter().for_each(finish);
    }
    for name in NODE_PROGRAMS {
        let (process, port) = start_node_program(&plane, &dir.join(name), &demo::socket(&plane))?;
        eventually("it is healthy", || matches!(http_get(port, "/healthz"), Some((200, _))));
        finish(process);
    }
    write_list(dir)
}

/// Valgrind writes its record when the program ends by itself.
fn finish(mut process: Process) {
    process.signal(Signal::TERM);
    process.wait();
}

fn write_list(dir: &Path) -> Result<()> {
    let (mut listed, mut groups) = (BTreeSet::new(), Vec::new());
    let controllers: Vec<_> = CONTROLLERS.iter().map(|(name, _)| *name).chain(["outrigger"]).collect();
    // The node programs come first, so that the controllers' functions do not come between theirs.
    for programs in [&NODE_PROGRAMS[..], &controllers] {
        let mut names = BTreeSet::new();
        for program in programs {
            let calls = fs::read_to_string(dir.join(format!("{program}.calls")))?;
            names.extend(calls.lines().filter_map(|line| pattern(line.strip_prefix("fn=")?)));
        }
        groups.push(names.into_iter().filter(|name| listed.insert(name.clone())).collect::<Vec<_>>().join("\n"));
    }
    Ok(fs::write(LIST, format!("{HEADING}{}\n", groups.join("\n\n")))?)
}

/// A symbol with a star for each hash. The standard library comes in the newer of Rust's two spellings.
fn pattern(traced: &str) -> Option<String> {
    // Valgrind marks recursive calls with an apostrophe, and gives code without a symbol an address or a remark.
    let symbol = traced.split('\'').next().filter(|symbol| !symbol.starts_with(['0', '(']))?;
    if symbol.starts_with("_ZN") {
        return Some(format!("{}17h*", symbol.rsplit_once("17h")?.0));
    }
    if !symbol.starts_with("_R") {
        return Some(symbol.into());
    }
    let mut pieces = symbol.split('.').next()?.split("Cs");
    let start = pieces.next()?.to_owned();
    Some(pieces.fold(start, |text, piece| format!("{text}Cs*{}", &piece[piece.find('_').unwrap_or(0)..])) + "*")
}
