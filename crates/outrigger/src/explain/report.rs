//! The steps of a walk, and how they are shown.

use serde::Serialize;

use super::cause::Cause;
use crate::cli::{Page, Report, Tone, Verdict};

#[derive(PartialEq, Serialize)]
pub struct Step {
    pub object: String,
    #[serde(flatten)]
    pub state: State,
    pub text: String,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum State {
    Done,
    Waiting { cause: Cause, advice: &'static str },
    Unchecked,
}

#[derive(Serialize)]
pub struct Explanation {
    pub steps: Vec<Step>,
}

impl Report for Explanation {
    /// A cause is an answer, even if something else could not be read.
    fn verdict(&self) -> Verdict {
        if self.steps.iter().any(|step| matches!(step.state, State::Waiting { .. })) {
            Verdict::NeedsAttention
        } else if self.steps.iter().any(|step| step.state == State::Unchecked) {
            Verdict::Incomplete
        } else {
            Verdict::Well
        }
    }

    fn write(&self, page: &mut Page) {
        for steps in self.steps.chunk_by(|a, b| a.object == b.object) {
            page.heading(&steps[0].object);
            for Step { state, text, .. } in steps {
                match state {
                    State::Done => page.item(Tone::Good, "ok", text),
                    State::Unchecked => page.item(Tone::Doubtful, "unchecked", text),
                    State::Waiting { advice, .. } => {
                        page.item(Tone::Bad, "waiting", text);
                        page.item(Tone::Plain, "to do", advice);
                    }
                }
            }
        }
        if self.verdict() == Verdict::Well {
            page.line("Nothing is waiting.");
        }
    }
}
