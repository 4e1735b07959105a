//! Command lines as Go programs read them. Options are clap structs; the words are put into clap's form first.

mod check;
mod gates;
#[cfg(test)]
mod properties;
mod values;
mod words;

use std::io::Write;
use std::process::ExitCode;

pub use check::{Check, ensure_usable, refusals, variable};
use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
pub use gates::{FeatureGates, Gate};
pub use values::{OrEmpty, boolean, duration, integer, positive_duration, workers};

use crate::logging::Format;

/// The options of one program.
pub trait Options: clap::Parser {
    /// Flags that upstream has dropped or renamed, or that mean nothing here.
    const RETIRED: &'static [Retired] = &[];
    /// Go's `flag` package stops at the first word that is not a flag; `pflag` reads on.
    const READS_PAST_STRAY_WORDS: bool = false;

    /// Refuses flags that contradict each other, or need a variable that is absent. This runs before the program.
    fn check(&self, _: &mut Check) {}
}

/// A flag that is accepted with a warning.
#[derive(Clone, Copy, Debug)]
pub enum Retired {
    /// An old name, and the flag that it now stands for.
    Renamed(&'static str, &'static str),
    /// A boolean flag without effect.
    Switch(&'static str),
    /// A flag with a value, without effect.
    Valued(&'static str),
}

#[derive(Args, Debug)]
#[command(about = None, long_about = None)]
pub(crate) struct Common {
    /// Verbosity: 2 logs each piece of work, 5 each CSI message
    #[arg(long, default_value = "0")]
    pub v: u32,
    /// Layout of log lines
    #[arg(long, default_value = "text")]
    pub logging_format: Format,
    /// Print the version and exit
    #[arg(long)]
    version: bool,
}

pub struct Parsed<O> {
    pub options: O,
    pub(crate) common: Common,
    pub warnings: Vec<String>,
}

impl<O> Parsed<O> {
    pub fn map<P>(self, change: impl FnOnce(O) -> P) -> Parsed<P> {
        Parsed { options: change(self.options), common: self.common, warnings: self.warnings }
    }
}

/// A command line that ends the program before it starts.
#[derive(Debug, PartialEq, Eq)]
pub enum Exit {
    Answered(String),
    Refused(String),
}

impl Exit {
    pub fn print(self) -> ExitCode {
        match self {
            Self::Answered(text) => {
                // The reader may have seen enough, as `head` does.
                let _ = writeln!(std::io::stdout(), "{text}");
                ExitCode::SUCCESS
            }
            Self::Refused(line) => {
                eprintln!("{line}");
                ExitCode::from(2)
            }
        }
    }
}

impl From<clap::Error> for Exit {
    fn from(error: clap::Error) -> Self {
        let text = error.to_string();
        if !error.use_stderr() {
            return Self::Answered(text);
        }
        let cause: Vec<_> = text.lines().map(str::trim).take_while(|line| !line.is_empty()).collect();
        Self::Refused(cause.join(" "))
    }
}

/// A program's flags, with those that all programs have.
pub fn command<O: Options>() -> Command {
    let about = O::command().get_about().cloned().unwrap_or_default();
    Common::augment_args(O::command()).about(about).args_override_self(true).mut_args(go_boolean)
}

/// Whether a flag takes the next word as its value. Nothing if the program does not know it.
pub fn takes_value<O: Options>(name: &str) -> Option<bool> {
    syntax::<O>(&command::<O>()).takes_value(name)
}

/// The first word is the program's name.
pub fn parse<O: Options>(words: &[String]) -> Result<Parsed<O>, Exit> {
    let command = command::<O>();
    let (program, words) = words.split_first().map_or(("", words), |(program, rest)| (program, rest));
    let normalised = syntax::<O>(&command).normalise(words);
    let (flags, warnings) = normalised.map_err(|cause| Exit::Refused(format!("error: {cause}")))?;
    let matches = command.no_binary_name(true).try_get_matches_from(flags)?;
    let common = Common::from_arg_matches(&matches)?;
    if common.version {
        return Err(Exit::Answered(format!("{program} v{} (Outrigger)", crate::VERSION)));
    }
    Ok(Parsed { options: O::from_arg_matches(&matches)?, common, warnings })
}

fn syntax<O: Options>(command: &Command) -> words::Syntax<'_> {
    words::Syntax { command, retired: O::RETIRED, reads_past_stray_words: O::READS_PAST_STRAY_WORDS }
}

/// Lets a switch be given as `--flag=false`.
fn go_boolean(arg: Arg) -> Arg {
    if !matches!(arg.get_action(), ArgAction::SetTrue) {
        return arg;
    }
    let arg = if arg.get_default_values().is_empty() { arg.default_value("false") } else { arg };
    arg.action(ArgAction::Set).value_parser(boolean).value_name("BOOL").num_args(0..=1).require_equals(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(clap::Parser, Debug, PartialEq)]
    struct Sample {
        #[arg(long)]
        elect: bool,
        #[arg(long, default_value_t = true)]
        eager: bool,
        #[arg(long, default_value = "1", value_parser = integer::<i32>)]
        level: i32,
    }

    impl Options for Sample {
        const RETIRED: &'static [Retired] = &[Retired::Renamed("enable-elect", "elect"), Retired::Valued("kind")];
    }

    fn read(line: &str) -> Result<Parsed<Sample>, Exit> {
        parse(&format!("sample {line}").split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn go_forms_are_understood() {
        for (line, (elect, eager, level), warnings) in [
            ("", (false, true, 1), 0),
            ("-elect --eager=F -level -1", (true, false, -1), 0),
            ("--level=2 --level 0x10 --elect --elect=0", (false, true, 16), 0),
            ("--elect false --level=5", (true, true, 1), 1),
            ("--level=2 -- --level=3", (false, true, 2), 1),
            ("--enable-elect --kind leases --kind=x -logtostderr --level=7", (true, true, 7), 3),
        ] {
            let parsed = read(line).unwrap();
            assert_eq!((parsed.options, parsed.warnings.len()), (Sample { elect, eager, level }, warnings), "{line}");
        }
    }

    #[test]
    fn mistakes_get_one_line_that_names_the_flag() {
        for (line, flag) in [
            ("--nope --version", "--nope"),
            ("--ele", "--ele"),
            ("---elect", "---elect"),
            ("--elect=maybe", "--elect"),
            ("--level", "--level"),
            ("--v=loud --version", "--v"),
            ("--logging-format=xml", "--logging-format"),
            ("--logtostderr=maybe", "--logtostderr"),
        ] {
            let Err(Exit::Refused(text)) = read(line) else { panic!("accepted {line}") };
            assert!(text.contains(flag) && !text.contains('\n'), "{text}");
        }
    }

    #[test]
    fn help_and_version_answer() {
        for (line, part) in [("-h", "--level"), ("-help", "--elect"), ("-version", "sample v")] {
            assert!(matches!(read(line), Err(Exit::Answered(text)) if text.contains(part)), "{line}");
        }
    }
}
