//! Measures our programs, and optionally another set, on one control plane. `docs/performance.md` has the method.

mod bulk;
mod memory;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::build::{self, DIST};

/// How many clients prepare a workload at once.
const CLIENTS: usize = 8;
const TUNED: &str = "--kube-api-qps=5000 --kube-api-burst=5000 --worker-threads=100";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    /// Memory in an empty cluster
    Idle,
    /// A backlog of 40 volumes, on default flags
    Default,
    /// A backlog of 500 volumes, on generous flags
    Tuned,
    /// A cold start among 10,000 volumes
    Large,
}

/// Names and values. Less is better in all of them.
type Figures = Vec<(String, f64)>;

pub fn run(suite: Suite, other: Option<PathBuf>, count: Option<usize>) -> Result<()> {
    build::dist()?;
    let ours = Path::new(DIST).canonicalize()?;
    let folders: Vec<_> = [ours].into_iter().chain(other).collect();
    let each = |measure: &dyn Fn(&Path) -> Result<Figures>| {
        folders.iter().map(|folder| measure(folder)).collect::<Result<Vec<_>>>()
    };
    let results = match suite {
        Suite::Idle => each(&memory::idle)?,
        Suite::Default => each(&|folder| Ok(bulk::backlog(folder, count.unwrap_or(40), "")))?,
        Suite::Tuned => each(&|folder| Ok(bulk::backlog(folder, count.unwrap_or(500), TUNED)))?,
        Suite::Large => {
            let driver = memory::crowd(&folders[0], count.unwrap_or(10_000));
            each(&|folder| Ok(memory::cold_start(folder, &driver)))?
        }
    };
    for (name, ours) in &results[0] {
        let theirs = results.get(1).and_then(|figures| figures.iter().find(|(other, _)| other == name));
        let comparison = theirs.map(|(_, theirs)| format!("{theirs:10.2}{:8.1}x", theirs / ours));
        println!("{name:50}{ours:10.2}{}", comparison.unwrap_or_default());
    }
    Ok(())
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
