//! The project's commands. Each does all its own set-up.

mod bench;
mod build;
mod chaos;
mod crds;
mod demo;
mod e2e;
mod flags;
mod form;
mod images;
mod layout;
mod monitoring;
mod pack;
mod release;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Take a volume through its life on a throwaway control plane
    Demo {
        /// Leave everything running until Ctrl-C
        #[arg(long)]
        keep: bool,
    },
    /// Run all tests; further arguments go to `cargo test`
    Test {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Build static programs into target/dist
    Dist,
    /// Build an OCI archive of each program into target/images
    Images,
    /// Pack the static programs into target/archives
    Release {
        /// Pack the programs in this folder, and build nothing
        #[arg(long)]
        from: Option<PathBuf>,
    },
    /// Write docs/flags.md from the programs' own help
    Flags,
    /// Check the metrics, alerts and dashboard with promtool and a real Prometheus
    Monitoring,
    /// Record anew which functions run, for the linker to keep together (needs valgrind)
    Layout,
    /// Measure speed and memory
    Bench(bench::Options),
    /// Check the guarantees under a random workload and faults
    Chaos(chaos::Options),
    /// Check that memory and descriptors stay flat under a long workload
    Soak(chaos::soak::Options),
    /// Write the snapshot CRDs into deploy/crds
    Crds,
    /// Run Pods on our images, on a real node in private namespaces (Linux, root)
    E2e {
        /// Leave the node running until Ctrl-C
        #[arg(long)]
        keep: bool,
        #[arg(long, hide = true)]
        inside: bool,
    },
}

fn main() -> Result<()> {
    let origin = std::env::current_dir()?;
    std::env::set_current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(".."))?;
    match Task::parse() {
        Task::Demo { keep } => demo::run(keep),
        Task::Test { arguments } => test(&arguments),
        Task::Dist => build::dist(),
        Task::Images => images::build_all(),
        Task::Release { from } => release::pack(from.map(|folder| origin.join(folder))),
        Task::Flags => flags::write(),
        Task::Monitoring => monitoring::check(),
        Task::Layout => layout::record(),
        Task::Bench(options) => bench::run(&options, &origin),
        Task::Chaos(options) => chaos::run(&options, &origin),
        Task::Soak(options) => chaos::soak::run(&options, &origin),
        Task::Crds => crds::write(),
        Task::E2e { keep, inside: false } => e2e::run(keep),
        Task::E2e { keep, inside: true } => e2e::run_inside(keep),
    }
}

fn test(arguments: &[String]) -> Result<()> {
    testkit::binaries::CONTROL_PLANE.into_iter().try_for_each(|name| testkit::binaries::find(name).map(drop))?;
    // Most tests wait for other processes, so more of them can run than there are cores.
    let threads = std::env::var("RUST_TEST_THREADS").unwrap_or_else(|_| "4".into());
    let test = |selection: &[&str]| {
        let mut command = build::cargo();
        command
            .args(["test", "--workspace", "--locked"])
            .args(selection)
            .args(arguments)
            .env("RUST_TEST_THREADS", &threads);
        command
    };
    run(&mut test(&[]))?;
    println!("The controllers' tests again, each through `outrigger run`:");
    run(test(&["--test", "cluster"]).env(testkit::ALL_IN_ONE, "1"))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}

/// Prints a line for a step once it is done, with its time.
fn step<T>(description: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    let result = work().context(description.to_owned())?;
    println!("{:>7.2} s  {description}", began.elapsed().as_secs_f64());
    Ok(result)
}

fn wait_for_interrupt() -> ! {
    println!("Ctrl-C ends it all.");
    loop {
        std::thread::park();
    }
}
