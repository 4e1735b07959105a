//! Keeps a connection to the driver across its restarts.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::{Address, CallOptions, Connection, Failure, Info};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
struct Link {
    connection: Connection,
    info: Arc<Info>,
}

#[derive(Clone)]
pub struct Monitor {
    link: watch::Receiver<Option<Link>>,
    _task: Arc<AbortOnDropHandle<()>>,
}

impl Monitor {
    pub fn start(address: Address, options: CallOptions) -> Self {
        let (publish, link) = watch::channel(None);
        let task = tokio::spawn(stay_connected(address, options, publish));
        Self { link, _task: Arc::new(AbortOnDropHandle::new(task)) }
    }

    /// Waits until the driver is connected and has passed its probe.
    pub async fn ready(&self) -> Arc<Info> {
        self.wait(|info| info.map(Arc::clone)).await
    }

    /// Waits until the driver is back with another name or other capabilities.
    pub async fn changed_from(&self, known: &Info) {
        self.wait(|info| info.filter(|info| ***info != *known).map(drop)).await;
    }

    /// Waits until the driver has been away for `grace` without a break.
    pub async fn away_for(&self, grace: Duration) {
        loop {
            self.wait(|info| info.is_none().then_some(())).await;
            if timeout(grace, self.ready()).await.is_err() {
                return;
            }
        }
    }

    /// The connection, if the driver at its other end is still the one described.
    pub(crate) fn connection_to(&self, info: &Info) -> Option<Connection> {
        self.link.borrow().as_ref().filter(|link| *link.info == *info).map(|link| link.connection.clone())
    }

    async fn wait<T>(&self, pick: impl Fn(Option<&Arc<Info>>) -> Option<T>) -> T {
        let mut link = self.link.clone();
        loop {
            if let Some(found) = pick(link.borrow_and_update().as_ref().map(|link| &link.info)) {
                return found;
            }
            if link.changed().await.is_err() {
                // The task ends only with the runtime.
                return std::future::pending().await;
            }
        }
    }
}

async fn stay_connected(address: Address, options: CallOptions, publish: watch::Sender<Option<Link>>) {
    loop {
        let link = wait_for_driver(|| connect(&address, &options)).await;
        log::info!(driver:% = link.info.name; "Connected to the driver");
        publish.send_replace(Some(link.clone()));
        link.connection.closed().await;
        publish.send_replace(None);
        log::warn!(address:%; "Lost the driver; work is paused until it is back");
        sleep(FIRST_PAUSE).await;
    }
}

async fn connect(address: &Address, options: &CallOptions) -> Result<Link, Failure> {
    let connection = Connection::open(address).await?;
    connection.probe(options).await?;
    let info = Arc::new(Info::read(&connection, options).await?);
    Ok(Link { connection, info })
}

/// Repeats `attempt` until it succeeds, and says from time to time why it has not.
pub async fn wait_for_driver<T, F: Future<Output = Result<T, Failure>>>(attempt: impl Fn() -> F) -> T {
    let (mut pause, mut next_report) = (FIRST_PAUSE, Instant::now());
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(failure) if Instant::now() >= next_report => {
                log::warn!(err:% = failure; "Waiting for the driver");
                next_report = Instant::now() + REPORT_EVERY;
            }
            Err(_) => {}
        }
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
