//! ReferenceGrants, with which a namespace lets others copy from it.

use cluster::view::{DataSource, Meta};
use cluster::{Cache, Change, Queue, Term, Watch, impl_view, kind};
use serde::Deserialize;

#[derive(Deserialize)]
struct Grant {
    metadata: Meta,
    #[serde(default)]
    spec: Spec,
}

impl_view!(Grant, kind::GRANT);

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Spec {
    from: Vec<Party>,
    to: Vec<Party>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(default)]
struct Party {
    group: String,
    kind: String,
    namespace: String,
    name: String,
}

impl Spec {
    fn allows(&self, claim_namespace: &str, source: &DataSource) -> bool {
        let group = source.api_group.as_deref().unwrap_or_default();
        let is_claim =
            |from: &Party| from.group.is_empty() && from.kind == kind::CLAIM.name && from.namespace == claim_namespace;
        let is_source =
            |to: &Party| to.group == group && to.kind == source.kind && (to.name.is_empty() || to.name == source.name);
        self.from.iter().any(is_claim) && self.to.iter().any(is_source)
    }
}

/// Each grant with its namespace.
pub(super) struct Grants(Cache<Grant, (String, Spec)>);

impl Grants {
    pub fn open(term: &Term, claims: Queue) -> Self {
        let keep = |grant: Grant| Some((grant.metadata.namespace, grant.spec));
        let wake = move |change: Change<_>| claims.wake(kind::GRANT.within(change.id.namespace()));
        Self(Cache::open_indexed(&term.api, Watch::default(), keep, |(namespace, _)| vec![namespace], wake))
    }

    pub async fn synced(&self) {
        self.0.synced().await;
    }

    pub fn allow(&self, claim_namespace: &str, source_namespace: &str, source: &DataSource) -> bool {
        self.0.indexed(source_namespace).iter().any(|(_, grant)| grant.1.allows(claim_namespace, source))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn both_ends_must_match() {
        let source = from_value(json!({"apiGroup": "g", "kind": "K", "name": "src"})).unwrap();
        let claims_in = |namespace| json!({"kind": "PersistentVolumeClaim", "namespace": namespace});
        for (from, to, allowed) in [
            (claims_in("ns"), json!({"group": "g", "kind": "K"}), true),
            (claims_in("ns"), json!({"group": "g", "kind": "K", "name": "src"}), true),
            (claims_in("ns"), json!({"group": "g", "kind": "K", "name": "other"}), false),
            (claims_in("ns"), json!({"kind": "K"}), false),
            (claims_in("other"), json!({"group": "g", "kind": "K"}), false),
            (json!({"kind": "Pod", "namespace": "ns"}), json!({"group": "g", "kind": "K"}), false),
        ] {
            let spec: Spec = from_value(json!({"from": [from], "to": [to]})).unwrap();
            assert_eq!(spec.allows("ns", &source), allowed, "{from} {to}");
        }
    }
}
