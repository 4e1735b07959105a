//! What a check found, and how it is shown.

use serde::Serialize;
use serde_json::json;

use super::images::{Image, Withheld};
use crate::cli::{Page, Report, Tone, Verdict, count};

/// In falling order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Blocker,
    Warning,
    Unchecked,
    Note,
}

impl Level {
    pub fn says(self, text: impl Into<String>) -> Finding {
        Finding { level: self, text: text.into() }
    }
}

#[derive(PartialEq, Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

#[derive(Serialize)]
pub struct Sidecar {
    pub workload: String,
    pub container: String,
    pub place: String,
    pub image: String,
    pub program: &'static str,
    pub findings: Vec<Finding>,
}

impl Sidecar {
    pub fn is_blocked(&self) -> bool {
        self.has(Level::Blocker)
    }

    fn has(&self, level: Level) -> bool {
        self.findings.iter().any(|finding| finding.level == level)
    }

    fn write(&self, page: &mut Page) {
        page.heading(format_args!("{}, container {} ({})", self.workload, self.container, self.place));
        if !self.is_blocked() {
            page.item(
                Tone::Good,
                "ok",
                format_args!("Our {} can run here; the image is now {}", self.program, self.image),
            );
        }
        for Finding { level, text } in &self.findings {
            let (tone, label) = match level {
                Level::Blocker => (Tone::Bad, "blocker"),
                Level::Warning => (Tone::Doubtful, "warning"),
                Level::Unchecked => (Tone::Doubtful, "unchecked"),
                Level::Note => (Tone::Plain, "note"),
            };
            page.item(tone, label, text);
        }
        page.line("");
    }
}

/// Input that could not be read.
#[derive(Serialize)]
pub struct Problem {
    pub place: String,
    pub cause: String,
}

#[derive(Serialize)]
pub struct Outlook {
    pub sidecars: Vec<Sidecar>,
    pub problems: Vec<Problem>,
    pub images: Vec<Image>,
    pub withheld: Vec<Withheld>,
}

impl Outlook {
    pub fn into_images(self) -> ImagesBlock {
        ImagesBlock(self)
    }
}

impl Report for Outlook {
    fn verdict(&self) -> Verdict {
        match (self.problems.is_empty(), self.sidecars.iter().any(Sidecar::is_blocked)) {
            (false, _) => Verdict::Incomplete,
            (true, true) => Verdict::NeedsAttention,
            (true, false) => Verdict::Well,
        }
    }

    fn write(&self, page: &mut Page) {
        self.sidecars.iter().for_each(|sidecar| sidecar.write(page));
        if !self.problems.is_empty() {
            page.heading("Not read");
            for Problem { place, cause } in &self.problems {
                page.item(Tone::Bad, "error", format_args!("{place}: {cause}"));
            }
            page.line("");
        }
        let [blocked, warned, unchecked] = [Level::Blocker, Level::Warning, Level::Unchecked]
            .map(|level| self.sidecars.iter().filter(|sidecar| sidecar.has(level)).count());
        let found = count(self.sidecars.len(), "sidecar");
        page.line(format_args!("{found}: {blocked} blocked, {warned} with warnings, {unchecked} not fully checked."));
        if !self.images.is_empty() {
            page.line("Add --images for the kustomize block that makes the swap.");
        }
    }
}

/// As text, this is YAML to append to a `kustomization.yaml`.
#[derive(Serialize)]
pub struct ImagesBlock(Outlook);

impl Report for ImagesBlock {
    fn verdict(&self) -> Verdict {
        self.0.verdict()
    }

    fn write(&self, page: &mut Page) {
        let Outlook { sidecars, problems, images, withheld } = &self.0;
        for Problem { place, cause } in problems {
            page.line(format_args!("# Not read: {place}: {cause}"));
        }
        for Sidecar { workload, container, .. } in sidecars.iter().filter(|sidecar| sidecar.is_blocked()) {
            page.line(format_args!("# Blocked: {workload}, container {container}"));
        }
        for Withheld { name, needed_by } in withheld {
            page.line(format_args!("# Left out: {name}, which is also the image of {needed_by}"));
        }
        page.line(if images.is_empty() { "images: []" } else { "images:" });
        for Image { name, new_name, new_tag } in images {
            page.line(format_args!("  - name: {}", json!(name)));
            page.line(format_args!("    newName: {}", json!(new_name)));
            page.line(format_args!("    newTag: {new_tag}"));
        }
    }
}
