//! What roles and their bindings let a service account do.

use std::collections::HashMap;

use cluster::kind::Kind;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::workload::Metadata;

const VERSION: &str = "rbac.authorization.k8s.io/v1";
pub static KINDS: [&Kind; 4] = [
    &Kind::new(VERSION, "ClusterRole", "clusterroles"),
    &Kind::new(VERSION, "ClusterRoleBinding", "clusterrolebindings"),
    &Kind::new(VERSION, "Role", "roles"),
    &Kind::new(VERSION, "RoleBinding", "rolebindings"),
];

/// How much of a cluster's roles is known.
#[derive(Default)]
pub enum Coverage {
    /// Manifests may refer to roles that come from elsewhere.
    #[default]
    Manifests,
    Whole,
    /// We may not list this resource.
    Hidden(&'static str),
}

#[derive(Default)]
pub struct Rbac {
    pub coverage: Coverage,
    /// By kind and name.
    roles: HashMap<(String, String), Vec<Role>>,
    /// By the name of the user or group, or the bare name of the service account.
    bindings: HashMap<String, Vec<Binding>>,
}

/// The fields of a role or of a binding.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Body {
    rules: Vec<Rule>,
    aggregation_rule: Option<IgnoredAny>,
    subjects: Vec<Reference>,
    role_ref: Reference,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    verbs: Vec<String>,
    resource_names: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
    namespace: Option<String>,
}

/// With its namespace.
type Role = (Option<String>, Body);

struct Binding {
    subject: Reference,
    role: Reference,
    is_cluster_wide: bool,
    namespace: Option<String>,
}

/// Where a permission is needed.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Everywhere,
    /// Nothing stands for a namespace that is not known.
    In(Option<&'a str>),
}

pub struct Request<'a> {
    pub verb: &'a str,
    /// Such as `volumeattachments/status.storage.k8s.io`.
    pub resource: &'a str,
    pub reach: Reach<'a>,
    /// Whether a rule that is limited to this name will do.
    pub accepts_name: fn(&str) -> bool,
}

/// One account's permissions.
pub struct Rights<'a> {
    grants: Vec<(&'a Binding, &'a [Rule])>,
    /// Why there may be more.
    pub gap: Option<String>,
}

/// A namespace that is decided later may turn out to be any.
fn may_be_same(a: Option<&str>, b: Option<&str>) -> bool {
    a.zip(b).is_none_or(|(a, b)| a == b)
}

impl Rbac {
    pub fn add(&mut self, kind: &str, Metadata { name, namespace, .. }: Metadata, body: Body) {
        let is_cluster_wide = kind.starts_with("Cluster");
        let namespace = namespace.filter(|_| !is_cluster_wide);
        if kind.ends_with("Role") {
            return self.roles.entry((kind.into(), name)).or_default().push((namespace, body));
        }
        for mut subject in body.subjects {
            subject.namespace = subject.namespace.filter(|name| !name.is_empty()).or(namespace.clone());
            let binding =
                Binding { subject, role: body.role_ref.clone(), is_cluster_wide, namespace: namespace.clone() };
            self.bindings.entry(binding.subject.name.clone()).or_default().push(binding);
        }
    }

    pub fn rights_of(&self, account: &str, namespace: Option<&str>) -> Rights<'_> {
        let (mut grants, mut absent) = (Vec::new(), None);
        for binding in self.bindings_of(account, namespace) {
            match self.rules_of(binding) {
                Some(rules) => grants.push((binding, rules)),
                None => absent = Some(&binding.role),
            }
        }
        let gap = match (&self.coverage, absent) {
            (Coverage::Hidden(resource), _) => Some(format!("you may not list {resource} in the whole cluster")),
            (Coverage::Manifests, Some(role)) => {
                Some(format!("the rules of {} {} are not in the input", role.kind, role.name))
            }
            (Coverage::Manifests, None) if grants.is_empty() => {
                Some(format!("the input binds no role to ServiceAccount {account}"))
            }
            _ => None,
        };
        Rights { grants, gap }
    }

    fn bindings_of(&self, account: &str, namespace: Option<&str>) -> impl Iterator<Item = &Binding> {
        let home = namespace.unwrap_or("default");
        let aliases = [
            ("ServiceAccount", account.to_owned()),
            ("User", format!("system:serviceaccount:{home}:{account}")),
            ("Group", format!("system:serviceaccounts:{home}")),
            ("Group", "system:serviceaccounts".into()),
            ("Group", "system:authenticated".into()),
        ];
        aliases.into_iter().flat_map(move |(kind, name)| {
            self.bindings.get(&name).into_iter().flatten().filter(move |Binding { subject, .. }| {
                subject.kind == kind
                    && (kind != "ServiceAccount" || may_be_same(subject.namespace.as_deref(), namespace))
            })
        })
    }

    /// Of two roles with one name, the later counts, as when they are applied.
    fn rules_of(&self, binding: &Binding) -> Option<&[Rule]> {
        let namesakes = self.roles.get(&(binding.role.kind.clone(), binding.role.name.clone()))?;
        let (_, role) =
            namesakes.iter().rfind(|(home, _)| may_be_same(home.as_deref(), binding.namespace.as_deref()))?;
        (role.aggregation_rule.is_none() || !role.rules.is_empty()).then_some(&role.rules)
    }
}

impl Rights<'_> {
    pub fn allow(&self, request: &Request) -> bool {
        let reaches = |binding: &Binding| {
            binding.is_cluster_wide
                || matches!(request.reach, Reach::In(wanted) if may_be_same(wanted, binding.namespace.as_deref()))
        };
        self.grants.iter().any(|(binding, rules)| reaches(binding) && rules.iter().any(|rule| rule.allows(request)))
    }
}

impl Rule {
    fn allows(&self, request: &Request) -> bool {
        let (resource, group) = request.resource.split_once('.').unwrap_or((request.resource, ""));
        let has = |listed: &[String], wanted: &str| listed.iter().any(|item| item == "*" || item == wanted);
        let has_subresource = |(_, part)| has(&self.resources, &format!("*/{part}"));
        // A create has no name yet when it is authorised.
        let has_name = request.verb != "create" && self.resource_names.iter().any(|name| (request.accepts_name)(name));
        has(&self.verbs, request.verb)
            && has(&self.api_groups, group)
            && (has(&self.resources, resource) || resource.split_once('/').is_some_and(has_subresource))
            && (self.resource_names.is_empty() || has_name)
    }
}
