//! `outrigger`: any set of the sidecars in one process, and the commands for operators.

mod program;
mod run;

use std::process::ExitCode;

fn main() -> ExitCode {
    match &sidecar::words()[..] {
        // Its flags follow Go's rules, as the sidecars' do.
        [_, command, flags @ ..] if command == "run" => run::main(flags),
        _ => {
            eprintln!("Usage: outrigger run --controllers=NAME,... [FLAGS]");
            ExitCode::from(2)
        }
    }
}
