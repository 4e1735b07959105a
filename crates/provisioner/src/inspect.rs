//! What the commands for operators need to know of the provisioner.

use anyhow::Result;
use cluster::view::{Claim, Class, SecretRef};

pub use crate::journal::survey::{Create, JournalEntry, journal_entries};
use crate::secrets::{self, Purpose, Tokens};

pub const CLONE_FINALIZER: &str = crate::source::CLONE_FINALIZER;
pub const PROVISIONED_BY: &str = crate::delete::PROVISIONED_BY;
pub const VOLUME_FINALIZER: &str = crate::delete::FINALIZER;

/// The Secret that a claim's create needs. Nothing if its name depends on the volume's, which flags decide.
pub fn create_secret(class: &Class, claim: &Claim) -> Result<Option<SecretRef>> {
    const ANY_VOLUME: &str = "name-of-the-volume";
    let meta = &claim.metadata;
    let (claim_namespace, claim_name, annotations) = (&*meta.namespace, &*meta.name, &meta.annotations);
    let tokens = Tokens { volume: ANY_VOLUME, claim_namespace, claim_name, annotations };
    let secret = secrets::resolve(Purpose::Provisioner, &class.parameters, &tokens)?;
    Ok(secret.filter(|secret| !secret.name.contains(ANY_VOLUME) && !secret.namespace.contains(ANY_VOLUME)))
}

/// The node that the scheduler has chosen for a claim.
pub fn selected_node(claim: &Claim) -> Option<&str> {
    crate::claim::selected_node(claim)
}

/// Whether Kubernetes has asked this driver for a volume that the claim does not have yet.
pub fn awaits_volume(claim: Claim, driver: &str) -> bool {
    crate::claim::Tracked::of(claim, driver).is_some_and(|tracked| tracked.waiting.is_some())
}
