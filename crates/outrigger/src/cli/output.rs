//! Reports as text or JSON. All text passes through here, so that none from a file or a cluster can steer a terminal.

use std::fmt::{Display, Write as _};
use std::io::{ErrorKind, Write as _};
use std::process::ExitCode;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish};

/// In rising order of gravity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Well,
    NeedsAttention,
    Incomplete,
}

impl From<Verdict> for ExitCode {
    fn from(verdict: Verdict) -> Self {
        Self::from(verdict as u8)
    }
}

pub trait Report: serde::Serialize {
    fn verdict(&self) -> Verdict;

    fn write(&self, page: &mut Page);
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

impl Format {
    pub fn print(self, report: &impl Report) -> Result<Verdict> {
        let mut page = Page::default();
        match self {
            Self::Text => report.write(&mut page),
            Self::Json => serde_json::to_string_pretty(report)?.lines().for_each(|line| page.line(line)),
        }
        write(page.0.as_bytes())?;
        Ok(report.verdict())
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub(super) fn write(text: &[u8]) -> Result<()> {
    match anstream::stdout().write_all(text) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the report"),
    }
}

pub(super) fn fail(error: &anyhow::Error) -> Verdict {
    // There is nowhere left to report a failure of this.
    let _ = writeln!(std::io::stderr(), "error: {}", tame(format_args!("{error:#}")));
    Verdict::Incomplete
}

#[derive(Clone, Copy)]
pub enum Tone {
    Good,
    Plain,
    Doubtful,
    Bad,
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl Display) {
        self.styled(Style::new(), "", text);
    }

    pub fn heading(&mut self, text: impl Display) {
        self.styled(Style::new().bold(), &tame(text), "");
    }

    pub fn item(&mut self, tone: Tone, label: &'static str, text: impl Display) {
        let style = match tone {
            Tone::Good => AnsiColor::Green.on_default(),
            Tone::Plain => Style::new(),
            Tone::Doubtful => AnsiColor::Yellow.on_default(),
            Tone::Bad => AnsiColor::Red.on_default().bold(),
        };
        self.styled(style, &format!("  {label:<10}"), text);
    }

    fn styled(&mut self, style: Style, start: &str, rest: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.0, "{style}{start}{style:#}{}", tame(rest));
    }
}

/// Spells out control characters, and those that reorder text, in a form that is also JSON's.
fn tame(text: impl Display) -> String {
    let mut tamed = String::new();
    for character in text.to_string().chars() {
        if character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            let _ = write!(tamed, "\\u{:04x}", u32::from(character));
        } else {
            tamed.push(character);
        }
    }
    tamed
}

/// Such as "1 volume" or "2 volumes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A line on standard error, if that is a terminal, until this is dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn start(work: impl Display) -> Self {
        let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear).with_message(tame(work));
        bar.enable_steady_tick(Duration::from_millis(200));
        Self(bar)
    }

    pub fn show(&self, work: impl Display) {
        self.0.set_message(tame(work));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tamed_json_keeps_its_meaning() {
        let text = "a\u{1b}[2J\n\u{7f}\u{9b}\u{202e}é";
        assert_eq!(tame(text), r"a\u001b[2J\u000a\u007f\u009b\u202eé");
        let json = tame(serde_json::to_string(text).unwrap());
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
    }
}
