//! What each claim is told about its volume.

use std::cell::RefCell;
use std::collections::BTreeMap;

use cluster::view::{Meta, ObjectRef};
use cluster::{Api, Id, Recorder, Selection, Subject, impl_view, kind};
use csi::v1::VolumeCondition;
use serde::Deserialize;

const ABNORMAL: &str = "VolumeConditionAbnormal";
const NORMAL: &str = "VolumeConditionNormal";
/// A volume can slip between two pages of a listing, so one absence proves nothing.
const ABSENCES_TO_REPORT: u32 = 2;

pub(crate) enum Finding {
    Present(Option<VolumeCondition>),
    Absent,
}

pub(crate) struct Reports {
    events: Recorder,
    /// By claim. A healthy volume has none.
    standings: RefCell<BTreeMap<Id, Standing>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Standing {
    was_warned: bool,
    absences: u32,
}

#[derive(Debug, PartialEq)]
enum Report {
    Abnormal(String),
    Recovered,
}

impl Standing {
    /// A warning is repeated, which keeps its Event from expiring. A recovery is told once.
    fn after(self, finding: Finding) -> (Self, Option<Report>) {
        let warn = |absences, message| (Self { was_warned: true, absences }, Some(Report::Abnormal(message)));
        match finding {
            Finding::Present(Some(VolumeCondition { abnormal: true, message })) => warn(0, message),
            Finding::Present(_) => (Self::default(), self.was_warned.then_some(Report::Recovered)),
            Finding::Absent if self.absences + 1 < ABSENCES_TO_REPORT => {
                (Self { absences: self.absences + 1, ..self }, None)
            }
            Finding::Absent => warn(self.absences, "The driver no longer knows this volume".into()),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    metadata: Meta,
    involved_object: ObjectRef,
    last_timestamp: Option<jiff::Timestamp>,
}

impl_view!(Event, kind::EVENT);

impl Reports {
    pub fn new(events: Recorder) -> Self {
        Self { events, standings: RefCell::default() }
    }

    /// Learns from their Events which claims an earlier process left warned.
    pub async fn recall(&self, api: &Api, is_ours: impl Fn(&Id) -> bool) {
        let mut latest = BTreeMap::new();
        for (reason, is_warning) in [(ABNORMAL, true), (NORMAL, false)] {
            let note = |event: Event| {
                if is_ours(&event.involved_object.id()) {
                    let known = latest.entry(event.involved_object.id()).or_insert((event.last_timestamp, is_warning));
                    *known = (event.last_timestamp, is_warning).max(*known);
                }
            };
            let fields = format!("reason={reason},involvedObject.kind={}", kind::CLAIM.name);
            if let Err(error) = api.list(Selection::fields("", fields), note).await {
                return log::warn!(err:% = error; "Cannot read earlier warnings, so their recovery will go untold");
            }
        }
        let warned = latest.into_iter().filter(|(_, (_, is_warning))| *is_warning);
        self.standings
            .borrow_mut()
            .extend(warned.map(|(claim, _)| (claim, Standing { was_warned: true, absences: 0 })));
    }

    pub fn take(&self, claim: &Id, finding: Finding) {
        let before = self.standings.borrow_mut().remove(claim).unwrap_or_default();
        let (standing, report) = before.after(finding);
        if standing != Standing::default() {
            self.standings.borrow_mut().insert(claim.clone(), standing);
        }
        let subject = Subject(kind::CLAIM, claim.clone());
        match report {
            Some(Report::Abnormal(message)) => self.events.warning(subject, ABNORMAL, message),
            Some(Report::Recovered) => self.events.normal(subject, NORMAL, "The volume is healthy again".into()),
            None => {}
        }
    }

    pub fn forget(&self, claim: &Id) {
        self.standings.borrow_mut().remove(claim);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_run_of_findings_tells() {
        // Findings are healthy, sick, absent, or without a condition. Reports are a warning, a recovery, or nothing.
        for (findings, expected) in
            [("hh?", "..."), ("sshh", "wwr."), ("s?", "wr"), ("ahah", "...."), ("aaah", ".wwr"), ("sah", "w.r")]
        {
            let mut standing = Standing::default();
            let tell = |letter| {
                let condition =
                    (letter != '?').then(|| VolumeCondition { abnormal: letter == 's', message: String::new() });
                let report;
                (standing, report) =
                    standing.after(if letter == 'a' { Finding::Absent } else { Finding::Present(condition) });
                report.map_or('.', |report| if report == Report::Recovered { 'r' } else { 'w' })
            };
            assert_eq!(findings.chars().map(tell).collect::<String>(), expected, "{findings}");
        }
    }
}
