//! A seeded workload on two replicas of every controller, under faults. `docs/guarantees.md` has the method.

mod checker;
mod faults;
mod ledger;
mod replica;
pub mod soak;
mod workload;

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use checker::Checker;
use faults::Mischief;
use ledger::Ledger;
use replica::Replica;
use serde_json::json;
use testkit::{ControlPlane, World};
use workload::Workload;

use crate::build::{self, DIST};
use crate::form::CONTROLLERS;

const PACE: Duration = Duration::from_millis(30);
/// Whose programs are started in place of those that exit changes this often.
const TURN: Duration = Duration::from_secs(30);
const OPERATIONS_PER_FAULT: usize = 19;
const OPERATIONS_PER_LOOK: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    /// Fixes the operations and the faults, though not their timing
    #[arg(long, default_value = "1")]
    seed: u64,
    /// How long the faults go on
    #[arg(long, default_value = "1")]
    minutes: f64,
    /// A folder of upstream's programs, which then take turns with ours
    #[arg(long)]
    with: Option<PathBuf>,
    /// Keep the provisioner from storing its journal, which the checker should notice
    #[arg(long)]
    without_journal: bool,
    /// Aim the faults at this program alone
    #[arg(long, value_parser = CONTROLLERS.map(|(program, _)| program))]
    only: Option<String>,
    /// The folder of our programs [default: a fresh build]
    #[arg(long)]
    programs: Option<PathBuf>,
}

fn our_programs(given: Option<&PathBuf>, origin: &Path) -> Result<PathBuf> {
    match given {
        Some(folder) => Ok(origin.join(folder).canonicalize()?),
        None => build::dist().and_then(|()| Ok(Path::new(DIST).canonicalize()?)),
    }
}

/// `origin` is the folder that the user's paths start from.
pub fn run(options: &Options, origin: &Path) -> Result<()> {
    let (ours, theirs) =
        (our_programs(options.programs.as_ref(), origin)?, options.with.as_ref().map(|with| origin.join(with)));
    let (w, ledger) = (World::new(ours.join("csi-provisioner")), Ledger::new(options.seed));
    let _collector = ControlPlane::shared().start_controllers("namespace,garbagecollector")?;
    let mut workload = Workload::new(&w, &ledger, options.seed);
    // Upstream would pass on what the driver says, so the driver gives the secret away only to ours.
    w.driver.backend().complaint =
        if theirs.is_none() { format!("rejected key {}", workload::SECRET) } else { "no".into() };
    if options.without_journal {
        w.create("Lease", &w.driver_name().replace('.', "-"), json!({}));
        w.allow("leases.coordination.k8s.io", "get list watch update");
    }
    // Upstream's replicas would share this machine's name, and so their place in the election.
    let pair = |(program, _)| [theirs.clone(), None].map(|theirs| Replica::new(&w, &ledger, program, &ours, theirs));
    let mut replicas: Vec<_> = CONTROLLERS.into_iter().flat_map(pair).collect();
    let mut checker = Checker::new(&w, &ledger);
    work_under_faults(options, &mut workload, &mut replicas, &mut checker)?;
    replicas.iter_mut().for_each(Replica::calm);
    checker.conclude(&mut workload);
    drop(replicas);
    let book = ledger.book();
    println!("{} driver calls: {} disturbed, {} by upstream", book.calls, book.disturbed, book.upstreams_calls);
    ensure!(theirs.is_none() || book.upstreams_calls > 0, "upstream's programs never called the driver");
    drop(book);
    report(&ledger)
}

fn work_under_faults(
    options: &Options,
    workload: &mut Workload,
    replicas: &mut [Replica],
    checker: &mut Checker,
) -> Result<()> {
    let mut mischief = Mischief::new(options.seed);
    let only = CONTROLLERS.iter().position(|(program, _)| options.only.as_deref() == Some(program));
    let targets = only.map_or(0..replicas.len(), |index| 2 * index..2 * index + 2);

    let (began, length) = (Instant::now(), Duration::try_from_secs_f64(options.minutes * 60.0)?);
    while began.elapsed() < length {
        let next = Instant::now() + PACE;
        let is_upstreams_turn =
            options.with.is_some() && (began.elapsed().as_secs() / TURN.as_secs()).is_multiple_of(2);
        for replica in replicas.iter_mut() {
            replica.tend(is_upstreams_turn);
        }
        workload.step();
        if workload.operations.is_multiple_of(OPERATIONS_PER_FAULT) {
            mischief.strike(&mut replicas[targets.clone()]);
        }
        if workload.operations.is_multiple_of(OPERATIONS_PER_LOOK) {
            checker.look();
        }
        sleep(next.saturating_duration_since(Instant::now()));
    }
    println!("{} operations, {} faults: {:?}", workload.operations, mischief.total(), mischief.counts);
    Ok(())
}

fn report(ledger: &Ledger) -> Result<()> {
    let book = ledger.book();
    for remark in &book.remarks {
        println!("note: {remark}");
    }
    for violation in &book.violations {
        println!("VIOLATION: {violation}");
        for call in violation.split(' ').next().and_then(|subject| book.history.get(subject)).into_iter().flatten() {
            println!("    {call}");
        }
    }
    ensure!(book.violations.is_empty(), "{} violations", book.violations.len());
    println!("No violation.");
    Ok(())
}
