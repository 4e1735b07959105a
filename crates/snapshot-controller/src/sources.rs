//! The claims and volumes that a new snapshot is taken of, read live.

use anyhow::{Context as _, Result, bail, ensure};
use cluster::view::{Claim, NodeTerm, Volume};
use cluster::{Api, Id, Selection, kind};
use futures::future::try_join_all;
use snapshots::api::{LabelCondition, LabelSelector};

use crate::context::Context;

pub(crate) struct SourceVolume {
    pub driver: String,
    pub handle: String,
    pub is_block: bool,
    node_terms: Vec<NodeTerm>,
}

pub(crate) async fn volume_of(api: &Api, claim: &Claim) -> Result<SourceVolume> {
    let (id, name) = (claim.metadata.id(), &claim.spec.volume_name);
    ensure!(claim.status.phase == "Bound" && !name.is_empty(), "claim {} is not bound yet", id.name());
    let volume: Option<Volume> = api.get(kind::VOLUME.named(name)).await?;
    let spec = volume.with_context(|| format!("PersistentVolume {name} does not exist"))?.spec;
    let holder = spec.claim_ref.as_ref().map(cluster::view::ObjectRef::id);
    ensure!(
        holder.is_some_and(|holder| holder == id || holder == id.without_uid()),
        "PersistentVolume {name} is not bound to claim {}",
        id.name()
    );
    let (is_block, node_terms) = (spec.is_block(), spec.node_terms().to_vec());
    let source = spec.csi.with_context(|| format!("PersistentVolume {name} is not a CSI volume"))?;
    Ok(SourceVolume { driver: source.driver, handle: source.volume_handle, is_block, node_terms })
}

pub(crate) async fn selected_volumes(api: &Api, group: &Id, selector: &LabelSelector) -> Result<Vec<SourceVolume>> {
    let selection = Selection { namespace: group.namespace().into(), labels: query(selector)?, ..Selection::default() };
    let mut claims = Vec::new();
    api.list(selection, |claim: Claim| claims.push(claim)).await?;
    ensure!(!claims.is_empty(), "no claim matches the selector");
    try_join_all(claims.iter().map(|claim| volume_of(api, claim))).await
}

/// The selector as a list request has it. The CRD checks none of its text, which must not add terms of its own.
fn query(selector: &LabelSelector) -> Result<String> {
    let plain = |text: &String| {
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/".contains(c));
        ensure!(is_plain, "{text:?} in the selector cannot be part of a label");
        Ok(text.clone())
    };
    let key = |key: &String| {
        plain(key).and_then(|key| Some(key).filter(|key| !key.is_empty()).context("the selector has an empty key"))
    };
    let condition = |LabelCondition { key: name, operator, values }: &LabelCondition| {
        let (name, list) = (key(name)?, values.iter().map(plain).collect::<Result<Vec<_>>>()?.join(","));
        Ok(match (operator.as_str(), values.is_empty()) {
            ("In", false) => format!("{name} in ({list})"),
            ("NotIn", false) => format!("{name} notin ({list})"),
            ("Exists", true) => name,
            ("DoesNotExist", true) => format!("!{name}"),
            _ => bail!("the selector cannot use the operator {operator:?} with {} values", values.len()),
        })
    };
    let labels = selector.match_labels.iter().map(|(name, value)| Ok(format!("{}={}", key(name)?, plain(value)?)));
    Ok(labels.chain(selector.match_expressions.iter().map(condition)).collect::<Result<Vec<_>>>()?.join(","))
}

impl Context<'_> {
    /// In distributed mode, a node that reaches all these volumes, if they are tied to nodes.
    pub fn node_for(&self, volumes: &[SourceVolume]) -> Result<Option<String>> {
        let tied: Vec<_> = volumes.iter().filter(|volume| !volume.node_terms.is_empty()).collect();
        let Some(nodes) = self.nodes.as_ref().filter(|_| !tied.is_empty()) else { return Ok(None) };
        let reaches_all = |node: &Id, labels| {
            tied.iter().all(|volume| volume.node_terms.iter().any(|term| term.selects(node.name(), labels)))
        };
        let nodes = nodes.all();
        let (node, _) = nodes
            .iter()
            .find(|(node, labels)| reaches_all(node, labels))
            .context("no node matches the node affinity of every volume")?;
        Ok(Some(node.name().into()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_whole_selector_counts_and_its_text_stays_text() {
        let condition = |operator, values: &[&str]| json!({"matchExpressions": [{"key": "k", "operator": operator, "values": values}]});
        for (selector, expected) in [
            (json!({}), Some("")),
            (
                testkit::over(condition("In", &["a", "b"]), json!({"matchLabels": {"x.io/y": "z"}})),
                Some("x.io/y=z,k in (a,b)"),
            ),
            (condition("NotIn", &["a"]), Some("k notin (a)")),
            (condition("Exists", &[]), Some("k")),
            (condition("DoesNotExist", &[]), Some("!k")),
            (condition("In", &[]), None),
            (condition("Exists", &["a"]), None),
            (condition("Gt", &["1"]), None),
            (condition("In", &["a),other in (b"]), None),
            (json!({"matchLabels": {"a": "b,c"}}), None),
            (json!({"matchExpressions": [{"key": "", "operator": "Exists"}]}), None),
        ] {
            let found = query(&serde_json::from_value(selector.clone()).unwrap());
            assert_eq!(found.ok().as_deref(), expected, "{selector}");
        }
    }
}
