//! A class, and what its parameters say.

use anyhow::{Context, Result, bail, ensure};
use cluster::Id;
use cluster::names::{RESERVED, secret_from_templates};
use cluster::view::{SecretRef, Strings};

use crate::api::{Policy, VolumeGroupSnapshotClass, VolumeSnapshotClass};
use crate::markers::{DEFAULT_CLASS, TOKEN};
use crate::{Both, Flavour};

const CHANGE_KEY: Both = Both("snapshotter-secret", "group-snapshotter-secret");
const QUERY_KEY: Both = Both("snapshotter-list-secret", "group-snapshotter-get-secret");

#[derive(Debug, Default, PartialEq)]
pub struct Class {
    pub driver: String,
    pub policy: Policy,
    pub is_default: bool,
    parameters: Strings,
}

#[derive(Clone, Copy)]
pub enum SecretUse<'a> {
    /// For creating and deleting this snapshot.
    Change(&'a Id),
    /// For asking about an imported one.
    Query,
}

impl From<VolumeSnapshotClass> for Class {
    fn from(VolumeSnapshotClass { metadata, deletion_policy, driver, parameters }: VolumeSnapshotClass) -> Self {
        let is_default = metadata.annotation(DEFAULT_CLASS.0) == Some("true");
        Self { driver, policy: deletion_policy, is_default, parameters }
    }
}

impl From<VolumeGroupSnapshotClass> for Class {
    fn from(class: VolumeGroupSnapshotClass) -> Self {
        let is_default = class.metadata.annotation(DEFAULT_CLASS.1) == Some("true");
        Self { driver: class.driver, policy: class.deletion_policy, is_default, parameters: class.parameters }
    }
}

impl Class {
    pub fn parameters_for_driver(&self) -> Result<Strings> {
        for key in self.parameters.keys().filter_map(|key| key.strip_prefix(RESERVED)) {
            let secret = key.strip_suffix("-name").or(key.strip_suffix("-namespace")).unwrap_or_default();
            let known = [CHANGE_KEY.0, CHANGE_KEY.1, QUERY_KEY.0, QUERY_KEY.1];
            ensure!(known.contains(&secret), "the class has an unknown parameter {RESERVED}{key}");
        }
        Ok(self.parameters.clone().into_iter().filter(|(key, _)| !key.starts_with(RESERVED)).collect())
    }

    pub fn secret<F: Flavour>(&self, usage: SecretUse, content: &str) -> Result<Option<SecretRef>> {
        let (key, snapshot) = match usage {
            SecretUse::Change(snapshot) => (F::pick(CHANGE_KEY), Some(snapshot)),
            SecretUse::Query => (F::pick(QUERY_KEY), None),
        };
        let half = |half| self.parameters.get(&format!("{RESERVED}{key}-{half}"));
        let (name, namespace) = match (half("name"), half("namespace")) {
            (None, None) => return Ok(None),
            (Some(name), Some(namespace)) => (name, namespace),
            _ => bail!("the class's {key} needs both a name and a namespace"),
        };
        // A snapshot's author must not be able to choose the namespace.
        let in_namespace = |token: &str| match token.strip_prefix(F::pick(TOKEN))? {
            "content.name" => Some(content),
            ".namespace" => snapshot.map(Id::namespace),
            _ => None,
        };
        let in_name = |token: &str| match token.strip_prefix(F::pick(TOKEN))? {
            ".name" => snapshot.map(Id::name),
            _ => in_namespace(token),
        };
        let secret = secret_from_templates((name, &in_name), (namespace, &in_namespace));
        secret.map(Some).with_context(|| format!("the class's {key} is not usable"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Group, Single};

    fn class(key: &str, name: &str, namespace: &str) -> Class {
        let halves = [("name", name), ("namespace", namespace)].into_iter().filter(|(_, value)| *value != "absent");
        let parameters = halves.map(|(half, value)| (format!("{RESERVED}{key}-{half}"), value.into())).collect();
        Class { parameters, ..Class::default() }
    }

    fn verdict(secret: Result<Option<SecretRef>>) -> String {
        secret.map_or_else(|error| format!("{error:#}"), |found| format!("{found:?}"))
    }

    #[test]
    fn templates_use_only_their_own_tokens() {
        let snapshot = Id::new("shop", "backup", "1");
        for (name, namespace, expected) in [
            ("absent", "absent", "None"),
            ("${volumesnapshot.name}", "${volumesnapshot.namespace}", r#"name: "backup", namespace: "shop""#),
            ("k-${volumesnapshotcontent.name}", "n", r#"name: "k-content""#),
            ("a", "${volumesnapshot.name}", "has no value"),
            ("${volumegroupsnapshot.name}", "n", "has no value"),
            ("a", "absent", "needs both"),
            ("", "n", "not a valid name"),
        ] {
            let found = class(CHANGE_KEY.0, name, namespace).secret::<Single>(SecretUse::Change(&snapshot), "content");
            assert!(verdict(found).contains(expected), "{name} {namespace}");
        }
        let query = |name| verdict(class(QUERY_KEY.1, name, "n").secret::<Group>(SecretUse::Query, "content"));
        assert!(query("${volumegroupsnapshotcontent.name}").contains(r#""content""#));
        assert!(query("${volumegroupsnapshot.name}").contains("has no value"));
    }

    #[test]
    fn reserved_keys_are_kept_back_and_checked() {
        assert!(class(QUERY_KEY.0, "a", "b").parameters_for_driver().unwrap().is_empty());
        let error = class("snapshoter-secret", "a", "b").parameters_for_driver().unwrap_err();
        assert!(error.to_string().contains("snapshoter-secret-name"));
    }
}
