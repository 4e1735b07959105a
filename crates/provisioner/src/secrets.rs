//! The Secrets that a class names, through templates such as `${pvc.namespace}`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use cluster::names::{RESERVED, secret_from_templates};
use cluster::view::{SecretRef, Strings};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Purpose {
    Provisioner,
    ControllerPublish,
    NodeStage,
    NodePublish,
    ControllerExpand,
    NodeExpand,
    ControllerModify,
}

/// Each purpose with its name in parameter keys, and the start of its deprecated keys.
const KEYS: [(Purpose, &str, Option<&str>); 7] = [
    (Purpose::Provisioner, "provisioner", Some("csiProvisionerSecret")),
    (Purpose::ControllerPublish, "controller-publish", Some("csiControllerPublishSecret")),
    (Purpose::NodeStage, "node-stage", Some("csiNodeStageSecret")),
    (Purpose::NodePublish, "node-publish", Some("csiNodePublishSecret")),
    (Purpose::ControllerExpand, "controller-expand", None),
    (Purpose::NodeExpand, "node-expand", None),
    (Purpose::ControllerModify, "controller-modify", None),
];

pub(crate) type SecretRefs = BTreeMap<Purpose, SecretRef>;

/// What templates can refer to.
pub(crate) struct Tokens<'a> {
    pub volume: &'a str,
    pub claim_namespace: &'a str,
    pub claim_name: &'a str,
    pub annotations: &'a Strings,
}

/// Whether a parameter key, without its prefix, names half of a Secret.
pub(crate) fn is_key(key: &str) -> bool {
    let purpose = key.strip_suffix("secret-name").or(key.strip_suffix("secret-namespace"));
    purpose.is_some_and(|purpose| {
        purpose.is_empty() || KEYS.iter().any(|known| purpose.strip_suffix('-') == Some(known.1))
    })
}

/// The claim's annotations that the class's templates read.
pub(crate) fn annotations_used(parameters: &Strings, annotations: &Strings) -> Strings {
    let is_used =
        |key: &str| parameters.values().any(|template| template.contains(&format!("${{pvc.annotations['{key}']}}")));
    let used = annotations.iter().filter(|(key, _)| is_used(key));
    used.map(|(key, value)| (key.clone(), value.clone())).collect()
}

pub(crate) fn resolve_all(parameters: &Strings, tokens: &Tokens) -> Result<SecretRefs> {
    let each =
        KEYS.iter().map(|(purpose, ..)| Ok(resolve(*purpose, parameters, tokens)?.map(|found| (*purpose, found))));
    each.filter_map(Result::transpose).collect()
}

pub(crate) fn resolve(purpose: Purpose, parameters: &Strings, tokens: &Tokens) -> Result<Option<SecretRef>> {
    let (_, label, deprecated) = KEYS[purpose as usize];
    let resolve = || {
        let own = templates(parameters, &format!("{label}-"), deprecated)?;
        let Some((name, namespace)) = own.map_or_else(|| templates(parameters, "", None), |own| Ok(Some(own)))? else {
            return Ok(None);
        };
        secret_from_templates((name, &|token| tokens.in_name(token)), (namespace, &|token| tokens.in_namespace(token)))
            .map(Some)
    };
    resolve().with_context(|| format!("the class's {label} secret is not usable"))
}

/// The templates of the name and the namespace.
fn templates<'a>(
    parameters: &'a Strings,
    prefix: &str,
    deprecated: Option<&str>,
) -> Result<Option<(&'a str, &'a str)>> {
    let half = |half: &str, deprecated_half: &str| {
        let current = parameters.get(&format!("{RESERVED}{prefix}secret-{half}"));
        let old = deprecated.and_then(|start| parameters.get(&format!("{start}{deprecated_half}")));
        ensure!(current.is_none() || old.is_none(), "its {half} is given in two spellings");
        Ok(current.or(old).map(String::as_str))
    };
    match (half("name", "Name")?, half("namespace", "Namespace")?) {
        (None, None) => Ok(None),
        (Some(name), Some(namespace)) => Ok(Some((name, namespace))),
        _ => bail!("it needs both a name and a namespace"),
    }
}

impl Tokens<'_> {
    /// A claim's author must not be able to choose the namespace.
    fn in_namespace(&self, token: &str) -> Option<&str> {
        match token {
            "pv.name" => Some(self.volume),
            "pvc.namespace" => Some(self.claim_namespace),
            _ => None,
        }
    }

    fn in_name(&self, token: &str) -> Option<&str> {
        match token.strip_prefix("pvc.annotations['").and_then(|rest| rest.strip_suffix("']")) {
            Some(key) => self.annotations.get(key).map(String::as_str),
            None if token == "pvc.name" => Some(self.claim_name),
            None => self.in_namespace(token),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "P/node-stage-secret-name";
    const NAMESPACE: &str = "P/node-stage-secret-namespace";

    fn node_stage(pairs: &[(&str, &str)]) -> Result<Option<String>> {
        let parameters = pairs.iter().map(|(key, value)| (key.replace("P/", RESERVED), (*value).into())).collect();
        let all = [("team/key".into(), "blue".into()), ("sly".into(), "${pvc.name}".into())].into();
        let annotations = &annotations_used(&parameters, &all);
        let tokens = Tokens { volume: "pvc-1", claim_namespace: "shop", claim_name: "data", annotations };
        let found = resolve_all(&parameters, &tokens)?.remove(&Purpose::NodeStage);
        Ok(found.map(|found| format!("{}/{}", found.namespace, found.name)))
    }

    #[test]
    fn templates_resolve() {
        for (pairs, expected) in [
            (&[][..], None),
            (&[(NAME, "${pvc.name}.${pv.name}"), (NAMESPACE, "${pvc.namespace}")], Some("shop/data.pvc-1")),
            (&[(NAME, "k-${pvc.annotations['team/key']}"), (NAMESPACE, "n")], Some("n/k-blue")),
            (&[("csiNodeStageSecretName", "old"), (NAMESPACE, "n")], Some("n/old")),
            (&[("P/secret-name", "any"), ("P/secret-namespace", "n")], Some("n/any")),
            (&[("P/secret-name", "any"), ("P/secret-namespace", "n"), (NAME, "own"), (NAMESPACE, "m")], Some("m/own")),
        ] {
            assert_eq!(node_stage(pairs).unwrap().as_deref(), expected, "{pairs:?}");
        }
    }

    #[test]
    fn mistakes_name_their_cause() {
        for (pairs, cause) in [
            (&[(NAME, "a")][..], "both a name and a namespace"),
            (&[(NAME, ""), (NAMESPACE, "n")], "not a valid name"),
            (&[(NAME, "a"), ("csiNodeStageSecretName", "a"), (NAMESPACE, "n")], "two spellings"),
            (&[(NAME, "a"), (NAMESPACE, "${pvc.name}")], "${pvc.name} has no value"),
            (&[(NAME, "a"), (NAMESPACE, "a.b")], "not a valid namespace"),
            (&[(NAME, "${pvc.annotations['none']}"), (NAMESPACE, "n")], "has no value"),
            (&[(NAME, "${pvc.annotations['sly']}"), (NAMESPACE, "n")], "not a valid name"),
            (&[(NAME, "$word"), (NAMESPACE, "n")], "not a valid name"),
            (&[(NAME, "${pv.name"), (NAMESPACE, "n")], "closing brace"),
        ] {
            let error = format!("{:#}", node_stage(pairs).unwrap_err());
            assert!(error.contains(cause) && error.contains("node-stage"), "{error}");
        }
    }

    #[test]
    fn a_template_yields_a_plain_name_and_the_claims_author_never_picks_the_namespace() {
        let samples = ["${pvc.name}.${pv.name}", "k-${pvc.annotations['team/key']}", "${pvc.namespace}-x", "n"];
        fuzz::assert_both_outcomes(fuzz::texts(&samples, 3000).map(|template| {
            if let Ok(found) = node_stage(&[(NAME, "a"), (NAMESPACE, &template)]) {
                let expected = template.replace("${pvc.namespace}", "shop").replace("${pv.name}", "pvc-1");
                assert_eq!(found, Some(format!("{expected}/a")));
            }
            let Ok(found) = node_stage(&[(NAME, &template), (NAMESPACE, "n")]) else { return false };
            let name = &found.unwrap()["n/".len()..];
            assert!(name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.')), "{name}");
            assert!(name.split('.').all(|label| !label.is_empty()), "{name}");
            true
        }));
    }
}
