//! The same workload without faults, for long enough to show whether memory or descriptors leak.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use testkit::{ControlPlane, GROUPS, World};

use super::checker::Checker;
use super::ledger::Ledger;
use super::workload::Workload;
use super::{our_programs, report};
use crate::form::CONTROLLERS;

const PACE: Duration = Duration::from_millis(200);
const SAMPLE_EVERY: Duration = Duration::from_secs(10);
/// The shortest that the API server grants.
const TOKEN_LIFE: Duration = Duration::from_mins(10);
const ALLOWED_GROWTH_MIB: f64 = 0.5;

#[derive(clap::Args)]
pub struct Options {
    /// How long it runs
    #[arg(long, default_value = "30", value_parser = clap::value_parser!(u64).range(1..100_000))]
    minutes: u64,
    /// The folder of our programs [default: a fresh build]
    #[arg(long)]
    programs: Option<PathBuf>,
}

pub fn run(options: &Options, origin: &Path) -> Result<()> {
    let (w, ledger) =
        (World::new(our_programs(options.programs.as_ref(), origin)?.join("csi-provisioner")), Ledger::new(1));
    let _collector = ControlPlane::shared().start_controllers("namespace,garbagecollector")?;
    let mut workload = Workload::new(&w, &ledger, 1);
    let flags = |program: &str| {
        format!("--leader-election --retry-interval-max=10s {}", if program.contains("snapshot") { GROUPS } else { "" })
    };
    let renew_tokens = || CONTROLLERS.iter().for_each(|(program, _)| w.renew_token(program, TOKEN_LIFE));
    renew_tokens();
    let running = CONTROLLERS.map(|(program, _)| w.start_beside(program, &flags(program)));
    let (began, mut renewed, mut samples) = (Instant::now(), Instant::now(), Vec::new());
    while began.elapsed() < Duration::from_mins(options.minutes) {
        let sample_at = Instant::now() + SAMPLE_EVERY;
        while Instant::now() < sample_at {
            workload.step();
            sleep(PACE);
        }
        samples.push(running.each_ref().map(|process| (process.mebibytes("RssAnon"), process.open_files())));
        if renewed.elapsed() > TOKEN_LIFE / 2 {
            renew_tokens();
            renewed = Instant::now();
        }
    }
    println!("{} operations. Private MiB and descriptors, in the second quarter and the last:", workload.operations);
    for (index, (program, _)) in CONTROLLERS.into_iter().enumerate() {
        let [early, late] =
            [1, 3].map(|quarter| medians(samples.chunks(samples.len() / 4).nth(quarter).unwrap_or_default(), index));
        println!("{program:40}{:6.2}{:4}{:8.2}{:4}", early.0, early.1, late.0, late.1);
        if late.0 > early.0 + ALLOWED_GROWTH_MIB || late.1 > early.1 || running[index].output().contains("Unauthorized")
        {
            ledger.blame(false, &format!("{program} has grown, or used an expired token"));
        }
    }
    renew_tokens();
    Checker::new(&w, &ledger).conclude(&mut workload);
    report(&ledger)
}

fn medians(samples: &[[(f64, usize); CONTROLLERS.len()]], program: usize) -> (f64, usize) {
    let (mut memory, mut files): (Vec<_>, Vec<_>) = samples.iter().map(|sample| sample[program]).unzip();
    memory.sort_by(f64::total_cmp);
    files.sort_unstable();
    (memory[memory.len() / 2], files[files.len() / 2])
}
