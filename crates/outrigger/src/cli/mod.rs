//! The commands for operators. They only read, and follow kubectl's habits.

mod access;
mod output;

use std::path::Path;
use std::process::ExitCode;

pub use access::Access;
use anyhow::{Result, bail};
use clap::{CommandFactory, FromArgMatches};
use clap_complete::Shell;
use output::Format;
pub use output::{Page, Progress, Report, Tone, Verdict, count};

use crate::{check, explain, orphans};

/// Runs the CSI sidecars, and tells how a driver and its volumes are doing.
#[derive(clap::Parser)]
#[command(
    name = "outrigger",
    version,
    after_help = "Exit status: 0 if all is well, 1 if something needs attention, 2 if the command could not do its job."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    access: Access,
    /// Layout of the report
    #[arg(short, long, global = true, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Say what would differ if a driver's sidecars were swapped for Outrigger's
    Check(check::Args),
    /// Say what a claim, Pod, volume, attachment or snapshot is waiting for
    Explain(explain::Args),
    /// List a driver's volumes and snapshots that no object refers to
    Orphans(orphans::Args),
    /// Run several sidecars in one process; see `run --help`
    Run,
    /// Print a script that completes these commands in a shell
    Completion { shell: Shell },
}

pub fn main() -> ExitCode {
    let is_plugin = sidecar::words().first().is_some_and(|path| Path::new(path).ends_with("kubectl-outrigger"));
    let command = Cli::command().bin_name(if is_plugin { "kubectl outrigger" } else { "outrigger" });
    let cli = Cli::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit());
    sidecar::block_on(cli.run()).unwrap_or_else(|error| output::fail(&error)).into()
}

impl Cli {
    async fn run(self) -> Result<Verdict> {
        let Self { command, access, output } = self;
        match command {
            Command::Check(args) if args.images => output.print(&check::run(&args, &access).await?.into_images()),
            Command::Check(args) => output.print(&check::run(&args, &access).await?),
            Command::Explain(args) => output.print(&explain::run(&args, &access).await?),
            Command::Orphans(args) => output.print(&orphans::run(&args, &access).await?),
            Command::Run => bail!("run must be the first word"),
            Command::Completion { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "outrigger", &mut script);
                output::write(&script).map(|()| Verdict::Well)
            }
        }
    }
}
