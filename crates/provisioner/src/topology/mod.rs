//! Where a new volume may be placed.

mod nodes;
#[cfg(test)]
mod properties;
mod rules;

use anyhow::{Context as _, Result};
use cluster::view::{Claim, Class};
use cluster::{Pass, kind};
pub(crate) use nodes::Nodes;
pub(crate) use rules::{Placement, Terms};

use crate::claim::selected_node;
use crate::context::Context;

/// The error for which a claim goes back to the scheduler.
#[derive(Debug, thiserror::Error)]
#[error("the selected node cannot get this volume, so another will be chosen")]
pub(crate) struct WrongNode;

impl Context<'_> {
    /// Nothing leaves the choice to the driver.
    pub fn placement(&self, pass: &Pass, claim: &Claim, class: &Class) -> Result<Option<Placement>> {
        if !self.uses_topology() {
            return Ok(None);
        }
        let allowed = (!class.allowed_topologies.is_empty()).then(|| Terms::allowed_by(&class.allowed_topologies));
        let (allowed, flags) = (allowed.transpose()?, &self.settings.flags);
        let Some(node) = selected_node(claim) else {
            return match allowed {
                Some(terms) => Ok(Placement::spread(&claim.metadata.name, terms)),
                None if flags.immediate_topology => {
                    pass.depends_on(nodes::any_node());
                    let placement = Placement::spread(&claim.metadata.name, self.nodes.cluster_terms(None));
                    placement.map(Some).context("no node has reported the driver's topology yet")
                }
                None => Ok(None),
            };
        };
        pass.depends_on(kind::NODE.named(node));
        let term = self.nodes.term_of(node)?;
        let term = term.with_context(|| format!("node {node} or its CSINode does not exist")).context(WrongNode)?;
        Ok(Some(match allowed {
            Some(terms) if flags.strict_topology => Placement::near(&term, terms).map(|_| Placement::only(term))?,
            Some(terms) => Placement::near(&term, terms)?,
            None if flags.strict_topology => Placement::only(term),
            None => Placement::near(&term, self.nodes.cluster_terms(Some(&term)))?,
        }))
    }
}
