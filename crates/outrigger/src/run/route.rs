//! Shares out the flags of `outrigger run`, so that each program's own parser reads its part.

use std::collections::BTreeMap;
use std::fmt::Write;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sidecar::flags::{self, Exit, OrEmpty, Parsed, Retired};
use sidecar::http::ListenAddress;

use crate::program::{Options, Program};

/// The programs share one driver and one cluster, so these take no prefix.
const CONNECTIONS: [&str; 3] = ["csi-address", "kubeconfig", "master"];
const GATES: &str = "feature-gates";
const LIVENESS_PORT: u16 = 9808;

/// Runs several sidecars in one process.
#[derive(clap::Parser, Debug)]
#[command(name = "run", override_usage = "outrigger run --controllers=NAME,... [FLAGS]")]
pub struct ProcessFlags {
    /// The programs to run
    #[arg(long, value_delimiter = ',', value_name = "NAME", value_parser = program())]
    controllers: Vec<Program>,
    /// Where to serve metrics and all health checks [default: nowhere, or :9808 with livenessprobe]
    #[arg(long, default_value = "", hide_default_value = true)]
    http_endpoint: OrEmpty<ListenAddress>,
    /// The path of the metrics page
    #[arg(long, default_value = "/metrics")]
    pub metrics_path: String,
}

impl flags::Options for ProcessFlags {
    const RETIRED: &'static [Retired] = &[Retired::Renamed("metrics-address", "http-endpoint")];
}

impl ProcessFlags {
    pub fn http_address(&self) -> Option<ListenAddress> {
        let probes = self.controllers.contains(&Program::Livenessprobe);
        self.http_endpoint.0.clone().or(probes.then(|| ListenAddress::everywhere(LIVENESS_PORT)))
    }
}

fn program() -> impl TypedValueParser<Value = Program> {
    let find = |name: String| Program::ALL.iter().copied().find(|program| program.name() == name).ok_or("unknown");
    PossibleValuesParser::new(Program::ALL.iter().map(|program| program.name())).try_map(find)
}

pub struct Plan {
    pub process: Parsed<ProcessFlags>,
    pub programs: Vec<(Program, Options)>,
}

enum Owner {
    Process,
    /// Every chosen program that knows it.
    Any,
    One(Program),
}

/// Without its prefix. A switch may have no value.
struct Flag {
    owner: Owner,
    name: String,
    value: Option<String>,
}

impl Plan {
    pub fn read(words: &[String]) -> Result<Self, Exit> {
        let flags = split(words)?;
        let own = flags.iter().filter(|flag| matches!(flag.owner, Owner::Process)).map(Flag::word);
        let mut process =
            flags::parse::<ProcessFlags>(&["outrigger".into()].into_iter().chain(own).collect::<Vec<_>>())?;
        let mut programs = Vec::new();
        for (program, words) in share_out(&flags, &process.options.controllers)? {
            let parsed = program.parse(&words).map_err(|exit| match exit {
                Exit::Refused(line) => Exit::Refused(format!("{line} ({})", program.name())),
                answered @ Exit::Answered(_) => answered,
            })?;
            process.warnings.extend(parsed.warnings.iter().map(|warning| format!("{}: {warning}", program.name())));
            programs.push((program, parsed.options));
        }
        Ok(Self { process, programs })
    }
}

impl Flag {
    fn word(&self) -> String {
        format!("--{}{}", self.name, self.value.as_ref().map(|value| format!("={value}")).unwrap_or_default())
    }
}

fn refuse(cause: impl std::fmt::Display) -> Exit {
    Exit::Refused(format!("error: {cause}; see outrigger run --help"))
}

fn split(words: &[String]) -> Result<Vec<Flag>, Exit> {
    let (mut flags, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        let flag = word
            .strip_prefix("--")
            .or(word.strip_prefix('-'))
            .ok_or_else(|| refuse(format_args!("{word:?} is not a flag")))?;
        let (given, inline) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value.to_owned())));
        if matches!(given, "h" | "help") {
            return Err(Exit::Answered(help()));
        }
        let (owner, name, takes_value) = identify(given)?;
        flags.push(Flag {
            owner,
            name: name.into(),
            value: inline.or_else(|| takes_value.then(|| words.next().cloned())?),
        });
    }
    Ok(flags)
}

fn identify(given: &str) -> Result<(Owner, &str, bool), Exit> {
    let is_for_process = |name: &str| flags::takes_value::<ProcessFlags>(name).is_some() || name == "health-port";
    for &program in Program::ALL {
        let Some(name) = given.strip_prefix(program.name()).and_then(|rest| rest.strip_prefix('-')) else { continue };
        if is_for_process(name) || CONNECTIONS.contains(&name) {
            return Err(refuse(format_args!("--{name} is for the whole process, and takes no prefix")));
        }
        let takes_value = program.takes_value(name).ok_or_else(|| refuse(format_args!("unknown flag --{given}")))?;
        return Ok((Owner::One(program), name, takes_value));
    }
    if given == "health-port" {
        return Err(refuse("use --http-endpoint in place of --health-port"));
    }
    if let Some(takes_value) = flags::takes_value::<ProcessFlags>(given) {
        return Ok((Owner::Process, given, takes_value));
    }
    let takes_value = Program::ALL.iter().find_map(|program| program.takes_value(given));
    Ok((Owner::Any, given, takes_value.ok_or_else(|| refuse(format_args!("unknown flag --{given}")))?))
}

/// A prefixed flag outranks a shared one, wherever it stands.
fn share_out(flags: &[Flag], chosen: &[Program]) -> Result<BTreeMap<Program, Vec<String>>, Exit> {
    let mut words: BTreeMap<_, _> = chosen.iter().map(|program| (*program, Vec::new())).collect();
    if words.is_empty() {
        return Err(refuse("--controllers is required"));
    }
    for flag in flags.iter().filter(|flag| matches!(flag.owner, Owner::Any)) {
        for word in single_words(flag) {
            let takes = |program: &Program| {
                program.takes_value(&flag.name).is_some()
                    && (flag.name != GATES || program.parse(std::slice::from_ref(&word)).is_ok())
            };
            let takers =
                words.iter_mut().filter(|(program, _)| takes(program)).map(|(_, words)| words.push(word.clone()));
            if takers.count() == 0 {
                return Err(refuse(format_args!("none of the chosen programs takes {word}")));
            }
        }
    }
    for flag in flags {
        if let Owner::One(program) = flag.owner {
            let not_chosen = || {
                refuse(format_args!("--{0}-{1} is given, but {0} is not in --controllers", program.name(), flag.name))
            };
            words.get_mut(&program).ok_or_else(not_chosen)?.push(flag.word());
        }
    }
    Ok(words)
}

/// Each program has gates of its own, so they are shared out one by one.
fn single_words(flag: &Flag) -> Vec<String> {
    match &flag.value {
        Some(gates) if flag.name == GATES => gates.split(',').map(|gate| format!("--{GATES}={gate}")).collect(),
        _ => vec![flag.word()],
    }
}

fn help() -> String {
    let mut text = flags::command::<ProcessFlags>().render_help().to_string();
    text += "\nAny flag of the programs can follow. As it is, it goes to every chosen program that knows it. With a\n\
             program's name in front, as in --attacher-timeout, it goes to that one, and outranks the other form.\n\
             --csi-address, --kubeconfig and --master take no prefix.\n";
    for program in Program::ALL {
        let command = program.command();
        let is_own = |name: &&str| {
            flags::takes_value::<ProcessFlags>(name).is_none() && !CONNECTIONS.contains(name) && *name != "health-port"
        };
        let names: Vec<_> = command.get_arguments().filter_map(clap::Arg::get_long).filter(is_own).collect();
        let _ = writeln!(text, "\n--{}-...", program.name());
        for line in names.chunks(3) {
            let _ = writeln!(text, "    {}", line.join(", "));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Plan, Exit> {
        Plan::read(&line.split_whitespace().map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn a_prefixed_flag_outranks_a_shared_one_and_gates_find_their_program() {
        let line = "--attacher-timeout 7s -controllers attacher,resizer --timeout=3s --resizer-leader-election --workers 4 \
                    --feature-gates=AnnotateFsResize=true,MutableCSINodeAllocatableCount=false --controllers=attacher";
        let Ok(plan) = read(line) else { panic!("refused") };
        let [(_, Options::Attacher(attacher)), (_, Options::Resizer(resizer))] = &plan.programs[..] else {
            panic!("other programs")
        };
        assert_eq!([attacher.timeout, resizer.timeout].map(|timeout| timeout.as_secs()), [7, 3]);
        assert_eq!([&attacher.sidecar, &resizer.sidecar].map(|flags| flags.controller.elects()), [false, true]);
        assert_eq!([attacher.feature_gates.len(), resizer.feature_gates.len(), resizer.workers], [1, 1, 4]);
    }

    #[test]
    fn mistakes_get_one_line_that_names_the_cause() {
        for (line, cause) in [
            ("", "--controllers is required"),
            ("--controllers=attacher,nope", "nope"),
            ("--controllers=attacher stray", "\"stray\" is not a flag"),
            ("--controllers=attacher --nope", "unknown flag --nope"),
            ("--controllers=attacher --attacher-nope", "unknown flag --attacher-nope"),
            ("--controllers=attacher --resizer-workers=1", "resizer is not in --controllers"),
            ("--controllers=attacher --workers=1", "none of the chosen programs takes --workers"),
            ("--controllers=attacher --feature-gates=Topology=true", "Topology"),
            ("--controllers=attacher --attacher-csi-address=/a", "takes no prefix"),
            ("--controllers=attacher --attacher-timeout=5", "(attacher)"),
            ("--controllers=attacher --attacher-timeout", "needs a value"),
            ("--controllers=livenessprobe --health-port=1", "--http-endpoint"),
        ] {
            let Err(Exit::Refused(text)) = read(line) else { panic!("accepted {line}") };
            assert!(text.contains(cause) && !text.contains('\n'), "{line}: {text}");
        }
    }

    #[test]
    fn help_and_version_answer() {
        for (line, part) in [("--help", "--snapshot-controller-..."), ("--version", "outrigger v")] {
            assert!(matches!(read(line), Err(Exit::Answered(text)) if text.contains(part)), "{line}");
        }
    }
}
