//! A container's variables, as far as its manifest tells them.

use std::collections::HashMap;

use serde_json::Value;

use super::workload::{Container, Workload};

/// Stands for the namespace of a workload that names none.
pub const SOME_NAMESPACE: &str = "its-own-namespace";
/// Variables can double each other's length, so a longer value counts as unknown.
const LONGEST_VALUE: usize = 1024;

#[derive(Default)]
pub struct Environment {
    /// A value is absent if only the cluster knows it.
    values: HashMap<String, Option<String>>,
    /// With `envFrom`, any variable may be set.
    is_open: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup<'a> {
    Unset,
    Unknown,
    Known(&'a str),
}

impl Environment {
    pub fn of(workload: &Workload, container: &Container) -> Self {
        let mut environment = Self { is_open: !container.env_from.is_empty(), ..Self::default() };
        for variable in &container.env {
            let value = match &variable.value_from {
                Some(source) => stand_in(source, workload).map(Into::into),
                None => environment.expand(&variable.value).ok(),
            };
            environment.values.insert(variable.name.clone(), value.filter(|value| value.len() <= LONGEST_VALUE));
        }
        environment
    }

    pub fn get(&self, name: &str) -> Lookup<'_> {
        match self.values.get(name) {
            Some(Some(value)) => Lookup::Known(value),
            // The kubelet adds variables for Services.
            None if !self.is_open && !name.contains("_SERVICE_") => Lookup::Unset,
            _ => Lookup::Unknown,
        }
    }

    /// Whether the manifest itself gives it a value.
    pub fn sets(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| value.as_deref() != Some(""))
    }

    pub fn lacks(&self, name: &str) -> bool {
        matches!(self.get(name), Lookup::Unset | Lookup::Known(""))
    }

    /// By the kubelet's rules: `$$` is `$`, and a variable that is not set stays as written. The error is the name of a
    /// variable whose value is unknown.
    pub fn expand<'t>(&self, text: &'t str) -> Result<String, &'t str> {
        // Nothing after the last bracket is a reference, so each search for one succeeds or is over at once.
        let (mut expanded, mut rest, tail) = (String::new(), text, text.rfind(')').map(|at| text.len() - at));
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            let reference = after.strip_prefix('(').filter(|open| tail.is_some_and(|tail| open.len() >= tail));
            let Some((name, next)) = reference.and_then(|open| open.split_once(')')) else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
                continue;
            };
            match self.get(name) {
                Lookup::Known(value) if expanded.len() <= LONGEST_VALUE => expanded += value,
                Lookup::Unset => expanded.extend(["$(", name, ")"]),
                _ => return Err(name),
            }
            rest = next;
        }
        Ok(expanded + rest)
    }
}

/// A value of the same form as the one that the kubelet will fill in.
fn stand_in<'a>(source: &Value, workload: &'a Workload) -> Option<&'a str> {
    match source["fieldRef"]["fieldPath"].as_str()? {
        "metadata.namespace" => Some(workload.metadata.namespace.as_deref().unwrap_or(SOME_NAMESPACE)),
        "metadata.name" | "metadata.uid" | "spec.nodeName" | "spec.serviceAccountName" => Some("some-name"),
        "status.podIP" | "status.hostIP" => Some("192.0.2.1"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_as_the_kubelet_does() {
        let values = [("A", Some("$(B)")), ("B", Some("b")), ("SECRET", None)];
        let values = values.map(|(name, value)| (name.into(), value.map(Into::into))).into();
        let environment = Environment { values, is_open: false };
        for (text, expected) in [
            ("--x=$(B)/$(B)", Ok("--x=b/b")),
            ("$(A)", Ok("$(B)")),
            ("$$(B) $$$(B)", Ok("$(B) $b")),
            ("$(UNSET) $B $() $(B $", Ok("$(UNSET) $B $() $(B $")),
            ("$(B)$(SECRET)", Err("SECRET")),
            (&"$(B)".repeat(2 * LONGEST_VALUE), Err("B")),
        ] {
            assert_eq!(environment.expand(text), expected.map(String::from), "{text}");
        }
    }
}
