//! One replica of one controller, with its own way to the driver and to the API server.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::sleep;
use std::time::{Duration, Instant};

use testkit::{GROUPS, Process, Proxy, ScriptedDriver, Signal, World};

use super::ledger::{Change, Ledger, TIMEOUT};
use super::workload::SECRET;

pub const LEASE: Duration = Duration::from_secs(5);
const WORKERS: usize = 10;

pub struct Replica<'a> {
    w: &'a World,
    ledger: Ledger,
    program: &'static str,
    ours: PathBuf,
    theirs: Option<PathBuf>,
    pub driver: ScriptedDriver,
    proxy: Proxy,
    process: Option<Process>,
    /// Whether we ended the process.
    was_stopped: bool,
    resume_at: Option<Instant>,
    state: Shared,
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    is_upstream: bool,
    wrote_lease: Option<Instant>,
    /// A pause can fall between a worker's look at the Lease and its call.
    excused_calls: usize,
    pub driver_is_disturbed_until: Option<Instant>,
    pub api_fault: Option<(ApiFault, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ApiFault {
    Stall,
    Refuse(u16),
    LoseReplies,
    ExpireWatches,
}

impl Shared {
    pub fn get(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Decides the fate of a request at one of the proxy's points.
    fn at(&self, point: &str, lease: &str) -> Result<(), u16> {
        if point.starts_with(&format!("after PUT leases/{lease}")) || point == "after POST leases" {
            self.get().wrote_lease = Some(Instant::now());
        }
        let Some((fault, until)) = self.get().api_fault.filter(|(_, until)| *until > Instant::now()) else {
            return Ok(());
        };
        let (when, method) =
            point.split_once(' ').map_or((point, ""), |(when, rest)| (when, rest.split(' ').next().unwrap_or("")));
        let is_write = !matches!(method, "GET" | "WATCH");
        match (fault, when) {
            (ApiFault::Stall, _) => sleep(until.saturating_duration_since(Instant::now())),
            (ApiFault::Refuse(code), "before") if (is_write || code != 409) && fastrand::bool() => return Err(code),
            (ApiFault::LoseReplies, "after") if is_write && fastrand::bool() => return Err(500),
            (ApiFault::ExpireWatches, "before" | "during") if method == "WATCH" => return Err(410),
            _ => {}
        }
        Ok(())
    }

    fn has_right_to_call(&self) -> bool {
        let mut state = self.get();
        if state.wrote_lease.is_some_and(|time| time.elapsed() < LEASE) {
            return true;
        }
        state.excused_calls.checked_sub(1).map(|left| state.excused_calls = left).is_some()
    }
}

impl<'a> Replica<'a> {
    pub fn new(w: &'a World, ledger: &Ledger, program: &'static str, ours: &Path, theirs: Option<PathBuf>) -> Self {
        let socket = w.driver.socket.with_file_name(format!("{:08x}.sock", fastrand::u32(..)));
        let (driver, proxy, state) = (w.driver.replica(socket), w.proxy(), Shared::default());
        // The provisioner's other Leases are its journal.
        let (shared, lease) =
            (state.clone(), if program == "csi-provisioner" { w.namespace.clone() } else { String::new() });
        proxy.faults.run("", move |point| shared.at(point, &lease));
        let (shared, book, began) = (state.clone(), ledger.clone(), Instant::now());
        driver.wrap(move |request, backend, effect| {
            let Some(change) = Change::of(request) else { return effect() };
            let is_upstream = shared.get().is_upstream;
            if !shared.has_right_to_call() {
                book.blame(is_upstream, &format!("{program} called the driver after its Lease had run out"));
            }
            let is_disturbed = shared.get().driver_is_disturbed_until.is_some_and(|until| until > Instant::now());
            let (arrived, lease_age) = (began.elapsed(), shared.get().wrote_lease.map(|time| time.elapsed()));
            let result = book.carry_out(&change, (is_upstream, is_disturbed), backend, effect);
            let line = format!(
                "{arrived:.2?} to {:.2?}: {change:?} by {program}, Lease age {lease_age:.2?}: {result:?}",
                began.elapsed()
            );
            book.book().history.entry(change.subject().into()).or_default().push(line);
            result
        });
        let (ledger, ours) = (ledger.clone(), ours.into());
        Self {
            w,
            ledger,
            program,
            ours,
            theirs,
            driver,
            proxy,
            process: None,
            was_stopped: false,
            resume_at: None,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.get()
    }

    /// Ends a pause that is over, and starts the program again if it has exited, as a kubelet would. In
    /// upstream's turn ours stay down, or they would win nearly every election.
    pub fn tend(&mut self, is_upstreams_turn: bool) {
        if self.resume_at.take_if(|time| *time <= Instant::now()).is_some() {
            self.signal(Signal::CONT);
        }
        if self.process.as_mut().is_some_and(|process| process.exit_status().is_none()) {
            return;
        }
        if self.process.is_some() && !self.was_stopped && !self.state().is_upstream {
            self.ledger.blame(false, &format!("{} exited by itself", self.program));
        }
        self.retire();
        self.state().is_upstream = is_upstreams_turn && self.theirs.is_some();
        let folder = if is_upstreams_turn { self.theirs.as_ref() } else { Some(&self.ours) };
        self.process = folder.map(|folder| self.w.launch(&folder.join(self.program), Some(&self.proxy), &self.flags()));
    }

    fn flags(&self) -> String {
        let workers = if self.program == "csi-resizer" { "workers" } else { "worker-threads" };
        let mut flags = format!(
            "-v=5 --{workers}={WORKERS} --kube-api-qps=500 --kube-api-burst=500 --leader-election --leader-election-retry-period=500ms \
             --leader-election-renew-deadline=3s --leader-election-lease-duration={LEASE:?}"
        );
        let driver = format!(" --csi-address={} --timeout={TIMEOUT:?}", self.driver.socket.display());
        flags += if self.program == "snapshot-controller" { "" } else { &driver };
        flags += if self.program.contains("health") {
            " --monitor-interval=10s"
        } else {
            " --retry-interval-start=200ms --retry-interval-max=3s"
        };
        if self.program.contains("snapshot") { format!("{flags} {GROUPS}") } else { flags }
    }

    fn signal(&mut self, signal: Signal) {
        if let Some(process) = self.process.as_mut()
            && process.exit_status().is_none()
        {
            process.signal(signal);
        }
    }

    pub fn stop(&mut self, signal: Signal) {
        // A second SIGTERM would be a kill.
        if !std::mem::replace(&mut self.was_stopped, true) || signal == Signal::KILL {
            self.signal(signal);
        }
    }

    pub fn pause(&mut self, length: Duration) {
        self.signal(Signal::STOP);
        self.state().excused_calls = WORKERS;
        self.resume_at = Some(Instant::now() + length);
    }

    /// From now on it is ours, and nothing goes wrong.
    pub fn calm(&mut self) {
        if self.was_stopped || self.state().is_upstream {
            self.retire();
        }
        let mut state = self.state();
        (state.api_fault, state.driver_is_disturbed_until) = (None, None);
        drop(state);
        self.resume_at = Some(Instant::now());
        self.tend(false);
    }

    /// Reads the process's log, and ends it.
    fn retire(&mut self) {
        self.was_stopped = false;
        let Some(log) = self.process.take().map(|process| process.output()).filter(|_| !self.state().is_upstream)
        else {
            return;
        };
        if log.contains(SECRET) || log.contains("panicked") {
            self.ledger.blame(false, &format!("{} logged a secret or a panic", self.program));
        }
    }
}

impl Drop for Replica<'_> {
    fn drop(&mut self) {
        self.retire();
    }
}
