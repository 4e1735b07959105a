//! SIGTERM and SIGINT. A container's first process does not die of either unless it handles them.

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

/// The first signal asks the program to finish what it has begun. A second one ends the process at once.
#[derive(Clone, Debug)]
pub struct Shutdown(CancellationToken);

impl Shutdown {
    pub(crate) fn on_signals() -> std::io::Result<Self> {
        let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let token = CancellationToken::new();
        let shutdown = Self(token.clone());
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                if token.is_cancelled() {
                    log::error!("A second signal: exiting at once");
                    std::process::exit(1);
                }
                log::info!("Shutting down");
                token.cancel();
            }
        });
        Ok(shutdown)
    }

    pub fn request(&self) {
        self.0.cancel();
    }

    pub async fn requested(&self) {
        self.0.cancelled().await;
    }

    /// The result of `work`, unless shutdown is requested first.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.0.run_until_cancelled(work).await
    }
}
