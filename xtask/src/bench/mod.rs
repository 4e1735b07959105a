//! Measures our programs in both forms, and optionally another set. `docs/performance.md` has the method.

mod bulk;
mod large;
mod memory;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use testkit::{ControlPlane, Process, World, eventually_within};

use crate::build::{self, DIST};
use crate::form::{CONTROLLERS, Form};

/// How many clients prepare a workload at once.
const CLIENTS: usize = 8;
const PATIENCE: Duration = Duration::from_mins(30);
const QUIET: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Options {
    /// The suites to run [default: all]
    suites: Vec<Suite>,
    /// A folder of programs with upstream's names, to compare with
    #[arg(long)]
    against: Option<PathBuf>,
    /// The number of volumes
    #[arg(long)]
    count: Option<usize>,
    /// Measure only this folder, and print the figures as JSON
    #[arg(long, hide = true)]
    only: Option<PathBuf>,
    #[arg(long, hide = true)]
    all_in_one: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Suite {
    /// Size, and memory in an empty cluster
    Idle,
    /// One claim at a time, on default flags
    Latency,
    /// 40 volumes through every step, on default flags
    Default,
    /// 500 volumes through every step, on generous flags
    Tuned,
    /// The same with a driver that takes 200 ms a call
    SlowDriver,
    /// A cold start among 10,000 volumes
    Large,
    /// A new claim, and a relist, among 15,000 finished snapshots
    Crowded,
}

/// Names and values. Less is better in all of them.
type Figures = Vec<(String, f64)>;

/// The programs under measurement.
#[derive(Clone)]
struct Set {
    folder: PathBuf,
    form: Form,
}

/// `origin` is the folder that the user's paths start from.
pub fn run(options: &Options, origin: &Path) -> Result<()> {
    let suites = if options.suites.is_empty() { Suite::value_variants() } else { &options.suites };
    if let (Some(folder), [suite]) = (&options.only, suites) {
        let set =
            Set { folder: folder.clone(), form: if options.all_in_one { Form::AllInOne } else { Form::Separate } };
        println!("{}", serde_json::to_string(&measure(*suite, &set, options.count)?)?);
        return Ok(());
    }
    let other = options.against.as_ref().map(|folder| origin.join(folder));
    if let Some(missing) =
        other.iter().flat_map(|folder| CONTROLLERS.map(|(name, _)| folder.join(name))).find(|path| !path.exists())
    {
        bail!("{} does not exist", missing.display());
    }
    build::dist()?;
    let ours = Path::new(DIST).canonicalize()?;
    let mut sets = [Form::Separate, Form::AllInOne].map(|form| Set { folder: ours.clone(), form }).to_vec();
    sets.extend(other.map(|folder| Set { folder, form: Form::Separate }));
    for suite in suites {
        // Filling a large cluster takes minutes, so there the sets take turns in one.
        let results = match suite {
            Suite::Large => large::cold_starts(&sets, options.count.unwrap_or(10_000)),
            _ => sets.iter().map(|set| measure_apart(*suite, set, options.count)).collect::<Result<_>>()?,
        };
        print(*suite, &results);
    }
    Ok(())
}

/// A process has one control plane, and each set deserves a fresh one.
fn measure_apart(suite: Suite, set: &Set, count: Option<usize>) -> Result<Figures> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench", suite.to_possible_value().context("a hidden suite")?.get_name(), "--only"]).arg(&set.folder);
    command
        .args((set.form == Form::AllInOne).then_some("--all-in-one"))
        .args(count.map(|count| format!("--count={count}")));
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the measurement of {} failed", set.folder.display());
    Ok(serde_json::from_slice(&output.stdout)?)
}

fn measure(suite: Suite, set: &Set, count: Option<usize>) -> Result<Figures> {
    let slow = Duration::from_millis(200);
    Ok(match suite {
        Suite::Idle => memory::idle(set)?,
        Suite::Latency => bulk::latency(set, count.unwrap_or(30)),
        Suite::Default => bulk::backlog(set, count.unwrap_or(40), false, None),
        Suite::Tuned => bulk::backlog(set, count.unwrap_or(500), true, None),
        Suite::SlowDriver => bulk::backlog(set, count.unwrap_or(500), true, Some(slow)),
        Suite::Large => large::cold_starts(std::slice::from_ref(set), count.unwrap_or(10_000)).concat(),
        Suite::Crowded => memory::among_snapshots(set, count.unwrap_or(15_000)),
    })
}

fn print(suite: Suite, results: &[Figures]) {
    let compared =
        if results.len() > 2 { format!("{:>12}{:>9}{:>12}", "other", "ratio", "all in one") } else { String::new() };
    println!("\n{:58}{:>10}{:>12}{compared}", format!("{suite:?}"), "separate", "all in one");
    let columns: Vec<BTreeMap<_, _>> = results.iter().map(|figures| figures.iter().cloned().collect()).collect();
    for (name, separate) in &results[0] {
        let (together, other) = (columns[1].get(name), columns.get(2).and_then(|column| column.get(name)));
        let together_text = together.map(|value| format!("{value:.2}")).unwrap_or_default();
        let ratio = |ours: Option<&f64>| {
            other.zip(ours).map(|(other, ours)| format!("{:.1}x", other / ours)).unwrap_or_default()
        };
        let other_text = other.map(|value| format!("{value:.2}")).unwrap_or_default();
        println!(
            "{name:58}{separate:10.2}{together_text:>12}{other_text:>12}{:>9}{:>12}",
            ratio(Some(separate)),
            ratio(together)
        );
    }
}

impl Set {
    fn world(&self) -> World {
        World::new(self.folder.join("csi-provisioner"))
    }

    /// Starts the controllers that `wanted` picks by file name.
    fn start(&self, w: &World, tuned: bool, wanted: impl Fn(&str) -> bool) -> Vec<(&'static str, Process)> {
        let flags = |program: &str| {
            let workers = if program == "csi-resizer" { "workers" } else { "worker-threads" };
            if tuned { format!("--kube-api-qps=5000 --kube-api-burst=5000 --{workers}=100") } else { String::new() }
        };
        let controllers: Vec<_> = CONTROLLERS.into_iter().filter(|(program, _)| wanted(program)).collect();
        let commands = self.form.commands(&controllers, flags).into_iter();
        commands.map(|(program, flags)| (program, w.launch(&self.folder.join(program), None, &flags))).collect()
    }
}

fn changes_things(program: &str) -> bool {
    !program.contains("health")
}

fn total(running: &[(&str, Process)], measure: impl Fn(&Process) -> f64) -> f64 {
    running.iter().map(|(_, process)| measure(process)).sum()
}

fn until_steady<T: PartialEq>(read: impl Fn() -> T) {
    eventually_within(PATIENCE, "things settle", || {
        let before = read();
        sleep(QUIET);
        read() == before
    });
}

fn until_server_rests() {
    until_steady(|| format!("{:.1}", ControlPlane::shared().server_cpu_seconds() / 2.0));
}

fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    let work = &work;
    std::thread::scope(|scope| {
        let share = |client| scope.spawn(move || (client..count).step_by(CLIENTS).map(work).collect::<Vec<_>>());
        let clients: Vec<_> = (0..CLIENTS).map(share).collect();
        clients
            .into_iter()
            .flat_map(|client| client.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
fn number(count: usize) -> f64 {
    count as f64
}
