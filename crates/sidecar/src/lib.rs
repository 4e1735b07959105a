//! What every Outrigger program has: Go-style flags, logging, the metrics and health server, and shutdown.
//!
//! Programs run on one thread. Their work is waiting for the API server and the driver, and one thread lets them
//! share state without locks.

pub mod flags;
pub mod http;
mod logging;
pub mod metrics;
mod shutdown;

use std::process::ExitCode;

use anyhow::Result;
pub use shutdown::Shutdown;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Parses the command line, sets up logging and signals, and runs a program to its end.
pub fn main<O: flags::Options>(run: impl AsyncFnOnce(O, Shutdown) -> Result<()>) -> ExitCode {
    let words: Vec<_> = std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let parsed = match flags::parse::<O>(&words) {
        Ok(parsed) => parsed,
        Err(exit) => return exit.print(),
    };
    logging::init(parsed.common.logging_format, parsed.common.v);
    metrics::mark_start();
    log::info!(version = VERSION; "Starting Outrigger {}", O::command().get_name());
    for warning in &parsed.warnings {
        log::warn!("{warning}");
    }
    match block_on(async { run(parsed.options, Shutdown::on_signals()?).await }) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

fn block_on(program: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = tokio::task::LocalSet::new().block_on(&runtime, Box::pin(program));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
