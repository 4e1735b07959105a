//! Which fault strikes next, and where.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use testkit::{ControlPlane, Signal};

use super::replica::{ApiFault, LEASE, Replica};

/// A restart stops everything for many seconds, so it is rare.
const FAULTS_PER_RESTART: usize = 150;
const FIRST_RESTART: usize = 40;

pub struct Mischief {
    random: fastrand::Rng,
    pub counts: BTreeMap<&'static str, usize>,
}

impl Mischief {
    pub fn new(seed: u64) -> Self {
        Self { random: fastrand::Rng::with_seed(!seed), counts: BTreeMap::new() }
    }

    pub fn total(&self) -> usize {
        self.counts.values().sum()
    }

    /// Half the faults strike both replicas of a controller, so that its leader is surely hit.
    pub fn strike(&mut self, replicas: &mut [Replica]) {
        let (kind, length) = (self.random.u8(..14), LEASE.mul_f64(0.1 + 1.3 * self.random.f64()));
        let first = self.random.usize(..replicas.len());
        let targets = if self.random.bool() { first..=first } else { first & !1..=first | 1 };
        let name = if self.total() % FAULTS_PER_RESTART == FIRST_RESTART {
            ControlPlane::shared().restart_server();
            "API server restart"
        } else {
            replicas[targets].iter_mut().fold("", |_, replica| inflict(kind, length, replica))
        };
        *self.counts.entry(name).or_default() += 1;
    }
}

fn inflict(kind: u8, length: Duration, replica: &mut Replica) -> &'static str {
    let until = Instant::now() + length;
    let (name, api_fault) = match kind {
        0 => ("API stall", ApiFault::Stall),
        1 => ("409s", ApiFault::Refuse(409)),
        2 => ("429s", ApiFault::Refuse(429)),
        3 => ("500s", ApiFault::Refuse(500)),
        4 => ("lost write replies", ApiFault::LoseReplies),
        5 => ("expired watches", ApiFault::ExpireWatches),
        6 | 7 => {
            replica.state().driver_is_disturbed_until = Some(until + LEASE);
            return "bad driver replies";
        }
        8 => {
            replica.driver.stop();
            replica.driver.start();
            return "driver restart";
        }
        9 => {
            replica.pause(length);
            return "pause";
        }
        10 => {
            replica.stop(Signal::TERM);
            return "SIGTERM";
        }
        _ => {
            replica.stop(Signal::KILL);
            return "SIGKILL";
        }
    };
    replica.state().api_fault = Some((api_fault, until));
    name
}
