//! Compares what a program needs with what its account may do.

use cluster::ControllerFlags;

use super::environment::{Environment, Lookup, SOME_NAMESPACE};
use super::needs::{Need, Scope};
use super::rbac::{Rbac, Reach, Request, Rights};
use super::report::{Finding, Level};
use super::workload::Workload;
use crate::program::Options;

pub fn compare(
    options: &Options,
    needs: Vec<Need>,
    workload: &Workload,
    environment: &Environment,
    rbac: &Rbac,
) -> Vec<Finding> {
    let Some(flags) = options.controller() else { return Vec::new() };
    let unchecked = |why: &str| vec![Level::Unchecked.says(format!("Permissions: {why}"))];
    if !flags.kubeconfig.is_empty() || (matches!(options, Options::Provisioner(_)) && environment.sets("KUBECONFIG")) {
        return unchecked("the program signs in with a kubeconfig");
    }
    let home = workload.metadata.namespace.as_deref();
    let rights = rbac.rights_of(workload.pod.account(), home);
    let lack = |need: Need| shortfall(need, reach(need.scope, flags, environment, home), &rights);
    let findings: Vec<_> = needs.into_iter().filter_map(lack).collect();
    match &rights.gap {
        Some(gap) if !findings.is_empty() => unchecked(gap),
        _ => findings,
    }
}

fn reach<'a>(
    scope: Scope,
    flags: &'a ControllerFlags,
    environment: &'a Environment,
    home: Option<&'a str>,
) -> Reach<'a> {
    let from_variable = |name| match environment.get(name) {
        Lookup::Known(namespace) if !namespace.is_empty() => Some(namespace),
        Lookup::Unknown if environment.sets(name) => None,
        _ => home,
    };
    let namespace = match scope {
        Scope::Cluster => return Reach::Everywhere,
        Scope::Secrets => None,
        Scope::Election | Scope::Journal => flags.chosen_lease_namespace().or(from_variable("POD_NAMESPACE")),
        Scope::Capacity => from_variable("NAMESPACE"),
    };
    Reach::In(namespace.filter(|namespace| *namespace != SOME_NAMESPACE))
}

fn shortfall(need: Need, reach: Reach, rights: &Rights) -> Option<Finding> {
    let accepts_name: fn(&str) -> bool = match need.scope {
        // Only the driver and the classes know these names.
        Scope::Secrets | Scope::Election => |_| true,
        Scope::Journal => |name| name.starts_with("outrigger-journal-"),
        Scope::Cluster | Scope::Capacity => |_| false,
    };
    let is_allowed = |verb| rights.allow(&Request { verb, resource: need.resource, reach, accepts_name });
    let missing: Vec<_> = need.verbs.split(' ').filter(|choice| !choice.split('|').any(is_allowed)).collect();
    let (level, without) = match missing[..] {
        [] => return None,
        ["watch"] if need.level < Level::Note => (Level::Warning, "changes are found late, by listing again"),
        _ => (need.level, need.without),
    };
    let place = if let Reach::In(Some(namespace)) = reach { format!(" in {namespace}") } else { String::new() };
    let verbs = missing.join(", ").replace('|', " or ");
    Some(level.says(format!("May not {verbs} {}{place}: {without}", need.resource)))
}
