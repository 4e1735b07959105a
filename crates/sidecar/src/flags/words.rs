//! Rewrites the words of a Go command line as `--name=value`.

use clap::Command;

use super::Retired::{self, Renamed, Switch, Valued};
use super::boolean;

/// Flags of the Go runtime and of klog, which every upstream program has or had.
const GO_FLAGS: &[Retired] = &[
    Switch("add_dir_header"),
    Switch("alsologtostderr"),
    Switch("automaxprocs"),
    Switch("enable-pprof"),
    Switch("log-json-split-stream"),
    Switch("log-text-split-stream"),
    Switch("logtostderr"),
    Switch("one_output"),
    Switch("skip_headers"),
    Switch("skip_log_headers"),
    Valued("connection-timeout"),
    Valued("log-flush-frequency"),
    Valued("log-json-info-buffer-size"),
    Valued("log-text-info-buffer-size"),
    Valued("log_backtrace_at"),
    Valued("log_dir"),
    Valued("log_file"),
    Valued("log_file_max_size"),
    Valued("stderrthreshold"),
    Valued("vmodule"),
];

pub(super) struct Syntax<'a> {
    pub command: &'a Command,
    pub retired: &'a [Retired],
    pub reads_past_stray_words: bool,
}

impl Syntax<'_> {
    /// Returns the flags for clap, and the warnings.
    pub fn normalise(&self, words: &[String]) -> Result<(Vec<String>, Vec<String>), String> {
        let (mut flags, mut warnings, mut words) = (Vec::new(), Vec::new(), words.iter());
        while let Some(word) = words.next() {
            let flag = word.strip_prefix("--").or(word.strip_prefix('-')).filter(|flag| !flag.is_empty());
            let warning = match flag {
                Some("h" | "help") => return Ok((vec!["--help".into()], warnings)),
                Some(flag) => self.read_flag(flag, &mut words, &mut flags)?,
                None if self.reads_past_stray_words && word != "--" => {
                    Some(format!("Ignoring {word:?}, which is not a flag"))
                }
                None => {
                    Some(format!("Ignoring {word:?}, which is not a flag, and {} after it", words.by_ref().count()))
                }
            };
            warnings.extend(warning.filter(|warning| !warnings.contains(warning)));
        }
        Ok((flags, warnings))
    }

    fn read_flag<'w>(
        &self,
        flag: &'w str,
        rest: &mut impl Iterator<Item = &'w String>,
        flags: &mut Vec<String>,
    ) -> Result<Option<String>, String> {
        let (given, inline) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
        let mut value = |is_switch: bool| match inline {
            Some(value) => Ok(value),
            None if is_switch => Ok("true"),
            None => rest.next().map(String::as_str).ok_or_else(|| format!("--{given} needs a value")),
        };
        let no_effect = || Some(format!("--{given} has no effect here"));
        let (name, warning) = match self.retirement(given) {
            Some(Renamed(_, name)) => (name, Some(format!("--{given} is now called --{name}"))),
            Some(Valued(_)) => return value(false).map(|_| no_effect()),
            Some(Switch(_)) => {
                return match value(true)? {
                    "" => Ok(no_effect()),
                    text => boolean(text).map(|_| no_effect()).map_err(|cause| format!("--{given}: {cause}")),
                };
            }
            None => (given, None),
        };
        let takes_value =
            self.takes_value(name).ok_or_else(|| format!("unknown flag --{}; see --help", given.escape_debug()))?;
        flags.push(format!("--{name}={}", value(!takes_value)?));
        Ok(warning)
    }

    pub fn takes_value(&self, name: &str) -> Option<bool> {
        match self.retirement(name) {
            Some(Renamed(_, name)) => self.takes_value(name),
            Some(retired) => Some(matches!(retired, Valued(_))),
            None => self
                .command
                .get_arguments()
                .find(|arg| arg.get_long() == Some(name))
                .map(|arg| !arg.is_require_equals_set()),
        }
    }

    fn retirement(&self, given: &str) -> Option<Retired> {
        self.retired
            .iter()
            .chain(GO_FLAGS)
            .copied()
            .find(|(Renamed(name, _) | Switch(name) | Valued(name))| *name == given)
    }
}
