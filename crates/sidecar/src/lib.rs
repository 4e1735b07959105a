//! What every Outrigger program has: Go-style flags, logging, the metrics and health server, and shutdown.
//!
//! Programs run on one thread. Their work is waiting for the API server and the driver, and one thread lets them
//! share state without locks.

pub mod flags;
pub mod http;
mod logging;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory;
pub mod metrics;
mod shutdown;
#[cfg(feature = "traces")]
mod traces;
pub mod upstream;

use std::process::ExitCode;

use anyhow::Result;
pub use shutdown::Shutdown;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Parses the command line, sets up logging and signals, and runs a program to its end.
pub fn main<O: flags::Options>(run: impl AsyncFnOnce(O, Shutdown) -> Result<()>) -> ExitCode {
    flags::parse::<O>(&words()).map_or_else(flags::Exit::print, |parsed| start(parsed, run))
}

/// The command line.
pub fn words() -> Vec<String> {
    std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect()
}

/// The rest of [`main`], for a program that has parsed its flags.
pub fn start<O: flags::Options>(
    parsed: flags::Parsed<O>,
    run: impl AsyncFnOnce(O, Shutdown) -> Result<()>,
) -> ExitCode {
    logging::init(parsed.common.logging_format, parsed.common.v);
    log::info!(version = VERSION; "Starting Outrigger {}", O::command().get_name());
    for warning in &parsed.warnings {
        log::warn!("{warning}");
    }
    let program = || {
        flags::ensure_usable(&parsed.options)?;
        block_on(async { run(parsed.options, Shutdown::on_signals()?).await })
    };
    #[cfg(feature = "traces")]
    let program = || traces::export_during(program);
    match program() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

/// Runs `program` on this thread, where it can spawn local tasks.
pub fn block_on<T>(program: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    runtime.spawn(memory::return_regularly());
    let result = tokio::task::LocalSet::new().block_on(&runtime, Box::pin(program));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}
