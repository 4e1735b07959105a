use std::collections::BTreeSet;

use cluster::view::{Strings, TopologyTerm};
use fuzz::Rng;
use serde_json::{Value, from_value, json};

use super::{Placement, Terms};

const KEYS: [&str; 3] = ["rack", "region", "zone"];
const VALUES: [&str; 3] = ["a", "b", "c"];

/// The API server allows no key twice in a term.
fn random_term(random: &mut Rng) -> TopologyTerm {
    let expression = |key| {
        let values: Value = (0..random.u8(1..4)).map(|_| *fuzz::pick(random, &VALUES)).collect();
        random.bool().then(|| json!({"key": key, "values": values}))
    };
    from_value(json!({"matchLabelExpressions": KEYS.into_iter().filter_map(expression).collect::<Value>()})).unwrap()
}

/// As the scheduler reads a term.
fn selects(term: &TopologyTerm, node: &Strings) -> bool {
    let expressions = &term.match_label_expressions;
    !expressions.is_empty() && expressions.iter().all(|wanted| wanted.values.contains(&node[&wanted.key]))
}

#[test]
fn a_node_is_preferred_exactly_if_the_class_selects_it() {
    fuzz::assert_both_outcomes(fuzz::cases(1000).map(|mut random| {
        let mut allowed: Vec<_> = (0..random.u8(..4)).map(|_| random_term(&mut random)).collect();
        let node: Strings = KEYS.map(|key| (key.into(), (*fuzz::pick(&mut random, &VALUES)).into())).into();
        let terms = Terms::allowed_by(&allowed).unwrap();
        random.shuffle(&mut allowed);
        assert_eq!(terms.list, Terms::allowed_by(&allowed).unwrap().list, "a retry must send the same request");
        let placement = Placement::near(&node, terms);
        assert_eq!(placement.is_ok(), allowed.iter().any(|term| selects(term, &node)));
        let Ok(wanted) = placement.map(|placement| placement.requirement()) else { return false };
        assert!(wanted.preferred[0].segments.iter().all(|(key, value)| node[key] == *value));
        let [requisite, preferred] = [&wanted.requisite, &wanted.preferred]
            .map(|terms| terms.iter().map(|term| &term.segments).collect::<BTreeSet<_>>());
        assert!(requisite == preferred && requisite.len() == wanted.preferred.len());
        true
    }));
}

#[test]
fn a_pods_claims_land_together_and_a_stateful_set_covers_every_term() {
    for mut random in fuzz::cases(300) {
        let count = random.usize(1..9);
        let terms = Terms::new((0..count).map(|zone| [("zone".into(), zone.to_string())].into()).collect());
        let set: String = (0..random.u8(1..9)).map(|_| random.lowercase()).collect();
        let first = |claim, pod| Placement::spread(&format!("{claim}-{set}-{pod}"), terms.clone()).unwrap().first;
        assert!((0..count).all(|pod| first("data", pod) == first("old-logs", pod)));
        assert_eq!((0..count).map(|pod| first("data", pod)).collect::<BTreeSet<_>>().len(), count);
    }
}
