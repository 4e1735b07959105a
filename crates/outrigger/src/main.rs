//! `outrigger`: any set of the sidecars in one process, and the commands for operators.

mod check;
mod cli;
mod explain;
mod orphans;
mod program;
mod run;

use std::process::ExitCode;

fn main() -> ExitCode {
    match &sidecar::words()[..] {
        // Its flags follow Go's rules, as the sidecars' do.
        [_, command, flags @ ..] if command == "run" => run::main(flags),
        _ => cli::main(),
    }
}
