//! Whether our program would start in a container, and with which options.

use sidecar::flags::{Exit, FeatureGates};

use super::environment::Environment;
use super::identify::{Identity, split_image};
use super::report::{Finding, Level};
use super::workload::{Container, Workload};
use crate::program::Options;
use crate::run::Plan;

/// What the container expects of its image. Ours holds one Linux program and nothing else.
pub fn obstacles(identity: Identity, workload: &Workload, container: &Container) -> Vec<Finding> {
    let is_exe = |path: &String| path.rsplit_once('.').is_some_and(|(_, extension)| extension == "exe");
    if workload.pod.is_for_windows() || container.command.first().is_some_and(is_exe) {
        return vec![Level::Blocker.says("This is a Windows container, and our images are for Linux only")];
    }
    let file = identity.file_name();
    let starts_at_root = matches!(&*container.working_dir, "" | "/");
    let is_ours = |path: &str| path == format!("/{file}") || (starts_at_root && path == format!("./{file}"));
    let commands = [
        (Level::Blocker, "command", &container.command),
        (Level::Blocker, "liveness probe", &container.liveness_probe.exec.command),
        (Level::Blocker, "readiness probe", &container.readiness_probe.exec.command),
        (Level::Blocker, "startup probe", &container.startup_probe.exec.command),
        (Level::Blocker, "postStart hook", &container.lifecycle.post_start.exec.command),
        (Level::Warning, "preStop hook", &container.lifecycle.pre_stop.exec.command),
    ];
    let foreign = commands.into_iter().filter_map(|(level, what, command)| {
        let path = command.first().filter(|path| !is_ours(path))?;
        Some(level.says(format!("The {what} runs {path}, but our image holds only /{file}")))
    });
    let owner = workload.metadata.controller().map(|owner| {
        Level::Warning.says(format!("{} {} manages this workload, so make the swap there", owner.kind, owner.name))
    });
    foreign.chain(owner).collect()
}

/// One set for each program in the container, or none if its flags are refused.
pub fn options(
    identity: Identity,
    container: &Container,
    environment: &Environment,
    findings: &mut Vec<Finding>,
) -> Vec<Options> {
    let (words, is_whole) = arguments(container, environment, findings);
    let (all, warnings) = match parse(identity, &words) {
        Ok(parsed) => parsed,
        Err(Exit::Answered(_)) => {
            findings.push(Level::Blocker.says("The flags make the program print its help or version, and exit"));
            return Vec::new();
        }
        Err(Exit::Refused(cause)) => {
            findings
                .push(Level::Blocker.says(format!("The flags are refused: {}", cause.trim_start_matches("error: "))));
            return Vec::new();
        }
    };
    findings.extend(warnings.into_iter().map(|warning| Level::Note.says(warning)));
    for options in &all {
        // A flag that was left out as unknown may be just what seems to be missing.
        let level = if is_whole { Level::Blocker } else { Level::Warning };
        let refusals = options.refusals(&|variable| environment.lacks(variable));
        findings.extend(refusals.into_iter().map(|cause| level.says(cause)));
        findings.extend(surprises(options, container, environment));
    }
    all
}

/// Leaves out each flag whose value is unknown, and says whether all are there.
fn arguments(container: &Container, environment: &Environment, findings: &mut Vec<Finding>) -> (Vec<String>, bool) {
    let (mut words, mut is_whole) = (Vec::<String>::new(), true);
    for word in container.command.iter().skip(1).chain(&container.args) {
        match environment.expand(word) {
            Ok(word) => words.push(word),
            Err(variable) => {
                let flag = words.pop_if(|last| !word.starts_with('-') && last.starts_with('-') && !last.contains('='));
                let name = flag.as_deref().or(word.split('=').next()).unwrap_or(word);
                findings
                    .push(Level::Unchecked.says(format!("{name}: the manifest does not tell what {variable} holds")));
                is_whole = false;
            }
        }
    }
    (words, is_whole)
}

fn parse(identity: Identity, words: &[String]) -> Result<(Vec<Options>, Vec<String>), Exit> {
    match identity {
        Identity::Sidecar(program) => program.parse(words).map(|parsed| (vec![parsed.options], parsed.warnings)),
        Identity::AllInOne => {
            let Plan { process, programs } = Plan::read(words.get(1..).unwrap_or_default())?;
            Ok((programs.into_iter().map(|(_, options)| options).collect(), process.warnings))
        }
    }
}

/// Where the program would run, but not as the one before it did.
fn surprises(options: &Options, container: &Container, environment: &Environment) -> Vec<Finding> {
    let mut findings = Vec::new();
    if options.controller().is_some() && ["HTTPS_PROXY", "https_proxy"].iter().any(|name| environment.sets(name)) {
        findings.push(Level::Warning.says("HTTPS_PROXY is ignored: the API server must be reachable directly"));
    }
    let tag = split_image(&container.image).1;
    let major = tag.strip_prefix('v').and_then(|version| version.split('.').next()?.parse::<u32>().ok());
    if let Options::Provisioner(flags) = options
        && major.is_some_and(|major| (1..5).contains(&major))
        && !FeatureGates::merge(&flags.feature_gates).is_set(provisioner::TOPOLOGY)
    {
        let text =
            format!("Topology is off by default in {tag} and on here; --feature-gates=Topology=false keeps it off");
        findings.push(Level::Warning.says(text));
    }
    findings
}
