//! What was found, and how it is shown.

use indicatif::HumanBytes;
use serde::Serialize;

use crate::cli::{Page, Report, Tone, Verdict, count};

#[derive(Serialize)]
pub struct Orphan {
    pub id: String,
    /// Zero if the driver does not say.
    pub bytes: i64,
    /// Why it may be no orphan after all.
    pub doubt: Option<String>,
}

#[derive(Serialize)]
pub struct Parked {
    pub volume: Option<String>,
    pub claim: Option<String>,
    pub reason: String,
    pub lease: String,
    pub annotation: String,
}

#[derive(Serialize)]
pub struct Orphans {
    pub driver: String,
    pub volumes: Vec<Orphan>,
    pub snapshots: Vec<Orphan>,
    pub parked: Vec<Parked>,
    pub notes: Vec<String>,
    /// What could not be looked at.
    pub failures: Vec<String>,
}

impl Report for Orphans {
    fn verdict(&self) -> Verdict {
        if !self.failures.is_empty() {
            Verdict::Incomplete
        } else if self.volumes.is_empty() && self.snapshots.is_empty() && self.parked.is_empty() {
            Verdict::Well
        } else {
            Verdict::NeedsAttention
        }
    }

    fn write(&self, page: &mut Page) {
        for (noun, orphans) in [("volume", &self.volumes), ("snapshot", &self.snapshots)] {
            page.heading(format_args!(
                "Found {} of {} that no object refers to",
                count(orphans.len(), noun),
                self.driver
            ));
            for orphan in orphans {
                orphan.write(page);
            }
        }
        page.heading(format_args!("Found {} in the journal", count(self.parked.len(), "parked create")));
        for Parked { volume, claim, reason, lease, annotation } in &self.parked {
            let [volume, claim] = [volume, claim].map(|name| name.as_deref().unwrap_or("?"));
            page.item(Tone::Doubtful, "parked", format_args!("{volume}, for claim {claim}: {reason}"));
            page.item(Tone::Plain, "", format_args!("Lease {lease}, annotation {annotation}"));
        }
        if !self.notes.is_empty() || !self.failures.is_empty() {
            page.heading("Limits of this report");
        }
        self.notes.iter().for_each(|note| page.item(Tone::Plain, "note", note));
        self.failures.iter().for_each(|failure| page.item(Tone::Bad, "unchecked", failure));
        if !self.volumes.is_empty() || !self.snapshots.is_empty() {
            page.line("A backend may also serve other clusters and machines. Make sure before you delete anything.");
        }
    }
}

impl Orphan {
    fn write(&self, page: &mut Page) {
        let size = u64::try_from(self.bytes).ok().filter(|bytes| *bytes > 0).map(HumanBytes);
        let text = size.map_or_else(|| self.id.clone(), |size| format!("{} ({size})", self.id));
        match &self.doubt {
            None => page.item(Tone::Bad, "orphan", text),
            Some(doubt) => page.item(Tone::Doubtful, "unsure", format_args!("{text}: {doubt}")),
        }
    }
}
