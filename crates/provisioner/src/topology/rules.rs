//! Which topologies the driver is offered, and in what order.

use std::cell::OnceCell;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cluster::view::{Strings, TopologyTerm};
use csi::v1::{Topology, TopologyRequirement};

/// Several times the number of nodes that Kubernetes supports.
const MOST_TERMS: usize = 20_000;

/// Sets of labels, sorted as upstream sorts them and without repeats.
#[derive(Debug)]
pub(crate) struct Terms {
    pub list: Vec<Strings>,
    /// The journal's key and text for this set, worked out once for all the claims that share it.
    pub packed: OnceCell<(String, String)>,
}

impl Terms {
    pub fn new(mut list: Vec<Strings>) -> Rc<Self> {
        list.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        list.dedup();
        Rc::new(Self { list, packed: OnceCell::new() })
    }

    /// Every combination of values that `allowedTopologies` admits.
    pub fn allowed_by(allowed: &[TopologyTerm]) -> Result<Rc<Self>> {
        let mut list = Vec::new();
        for term in allowed.iter().filter(|term| !term.match_label_expressions.is_empty()) {
            let mut combinations = vec![Strings::new()];
            for expression in &term.match_label_expressions {
                let count = combinations.len().saturating_mul(expression.values.len());
                ensure!(list.len() + count <= MOST_TERMS, "allowedTopologies has over {MOST_TERMS} combinations");
                let with = |labels: &Strings, value: &String| {
                    labels.clone().into_iter().chain([(expression.key.clone(), value.clone())]).collect()
                };
                combinations =
                    expression.values.iter().flat_map(|value| combinations.iter().map(|c| with(c, value))).collect();
            }
            list.append(&mut combinations);
        }
        Ok(Self::new(list))
    }

    pub fn admit(&self, node: &Strings) -> Option<usize> {
        self.list.iter().position(|term| term.iter().all(|(key, value)| node.get(key) == Some(value)))
    }
}

/// The requisite terms, which are preferred in the same order but starting from `first`.
#[derive(Clone, Debug)]
pub(crate) struct Placement {
    pub terms: Rc<Terms>,
    pub first: usize,
}

impl Placement {
    pub fn only(term: Strings) -> Self {
        Self { terms: Terms::new(vec![term]), first: 0 }
    }

    pub fn near(node: &Strings, terms: Rc<Terms>) -> Result<Self> {
        let first = terms
            .admit(node)
            .with_context(|| format!("the class does not allow the selected node's topology {node:?}"))?;
        Ok(Self { terms, first })
    }

    /// The claims of one StatefulSet Pod land together, and those of consecutive Pods in consecutive terms.
    pub fn spread(claim_name: &str, terms: Rc<Terms>) -> Option<Self> {
        let ordinal = |text: &str| text.parse::<u32>().ok().filter(|_| !text.starts_with('+'));
        let numbered =
            claim_name.rsplit_once('-').and_then(|(stem, last)| Some((stem.rsplit('-').next()?, ordinal(last)?)));
        let (set, ordinal) = numbered.unwrap_or((claim_name, 0));
        let fnv1 = set.bytes().fold(0x811c_9dc5_u32, |hash, byte| hash.wrapping_mul(0x0100_0193) ^ u32::from(byte));
        let first = (fnv1.wrapping_add(ordinal) as usize).checked_rem(terms.list.len())?;
        Some(Self { terms, first })
    }

    pub fn preferred(&self) -> &Strings {
        &self.terms.list[self.first]
    }

    pub fn requirement(&self) -> TopologyRequirement {
        let requisite: Vec<_> = self.terms.list.iter().map(|term| Topology { segments: term.clone() }).collect();
        let mut preferred = requisite.clone();
        preferred.rotate_left(self.first);
        TopologyRequirement { requisite, preferred }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn allowed(terms: &[Value]) -> Result<Rc<Terms>> {
        let term = |term: &Value| {
            let expressions =
                term.as_object().unwrap().iter().map(|(key, values)| json!({"key": key, "values": values}));
            from_value(json!({"matchLabelExpressions": expressions.collect::<Value>()})).unwrap()
        };
        Terms::allowed_by(&terms.iter().map(term).collect::<Vec<_>>())
    }

    #[test]
    fn stateful_sets_spread_as_upstream_spreads_them() {
        let zones = allowed(&[json!({"zone": ["c", "a", "b"]})]).unwrap();
        for (name, first) in
            [("data-web-0", 0), ("data-web-1", 1), ("logs-my-web-2", 2), ("cache-7", 2), ("scratch", 1)]
        {
            assert_eq!(Placement::spread(name, zones.clone()).unwrap().first, first, "{name}");
        }
        assert!(Placement::spread("data", allowed(&[json!({"zone": []}), json!({})]).unwrap()).is_none());
    }

    #[test]
    fn allowed_terms_are_crossed_sorted_and_rotated_to_the_node() {
        let terms = allowed(&[json!({"rack": ["2", "1"], "zone": ["a"]}), json!({"zone": ["z", "z"]})]).unwrap();
        assert_eq!(json!(terms.list), json!([{"zone": "z"}, {"rack": "1", "zone": "a"}, {"rack": "2", "zone": "a"}]));
        let node = |rack: &str| from_value(json!({"rack": rack, "zone": "a", "host": "h"})).unwrap();
        let TopologyRequirement { requisite, preferred } =
            Placement::near(&node("2"), terms.clone()).unwrap().requirement();
        assert_eq!(preferred, [2, 0, 1].map(|at| requisite[at].clone()));
        assert!(Placement::near(&node("3"), terms).is_err());
    }

    #[test]
    fn an_explosive_class_is_refused() {
        let values: Vec<_> = (0..100).map(|value| value.to_string()).collect();
        assert!(allowed(&[json!({"a": values, "b": values, "c": values, "d": values, "e": values})]).is_err());
    }
}
