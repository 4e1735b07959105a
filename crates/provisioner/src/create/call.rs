//! Sends a frozen request, and keeps account of what may have happened.

use anyhow::{Error, Result, anyhow};
use cluster::Pass;
use csi::{Code, Failure, Outcome};

use super::replay::Fate;
use super::{Ending, Infeasible, step_done};
use crate::claim::selected_node;
use crate::context::Context;
use crate::journal::Open;
use crate::topology::WrongNode;

/// A refusal does not prove that an earlier call came to nothing, but after this many it is no use asking.
const REFUSALS_BEFORE_PARKING: u32 = 3;

impl Context<'_> {
    pub(super) async fn call(&self, pass: &Pass, open: &Open, fate: Fate) -> Result<Ending> {
        let (entry, extras) = (&open.entry, open.progress.borrow().extras.clone().unwrap_or_default());
        let request = entry.request.thaw(open.placement.as_ref(), &extras.secrets, &extras.mount_flags)?;
        step_done(pass, &entry.class.name);
        // Set first, because this future may be dropped at any point.
        let was_in_doubt = std::mem::replace(&mut open.progress.borrow_mut().in_doubt, true);
        match migration::labelled(&self.term.driver, entry.class.in_tree).call(request).await {
            Outcome::Done(reply) => match reply.volume.filter(|volume| !volume.volume_id.is_empty()) {
                Some(volume) => {
                    open.progress.borrow_mut().created = Some(volume.clone());
                    self.save(open, &volume, fate).await
                }
                None => {
                    Err(self.refused_in_doubt(open, anyhow!("the driver reported success but named no volume")).await)
                }
            },
            Outcome::Unknown(failure) => Err(failure.into()),
            Outcome::Refused(failure) if was_in_doubt => Err(self.refused_in_doubt(open, failure.into()).await),
            Outcome::Refused(failure) => Err(self.refused(pass, open, failure)),
        }
    }

    /// Nothing exists, so the next attempt starts afresh, and sees a mended class.
    fn refused(&self, pass: &Pass, open: &Open, failure: Failure) -> Error {
        self.close(open);
        self.capacity.refresh(&open.entry.class.name, &[]);
        let claim = self.claims.get(&pass.key);
        let has_node = claim.is_some_and(|claim| claim.waiting.as_deref().and_then(selected_node).is_some());
        match failure.code {
            Code::ResourceExhausted if has_node && self.uses_topology() => Error::from(failure).context(WrongNode),
            Code::InvalidArgument => Error::from(failure).context(Infeasible),
            _ => failure.into(),
        }
    }

    async fn refused_in_doubt(&self, open: &Open, error: Error) -> Error {
        open.progress.borrow_mut().refusals += 1;
        if open.progress.borrow().refusals < REFUSALS_BEFORE_PARKING {
            return error;
        }
        let why = "a call may have created it, and the driver has since refused to say";
        self.park(open, why).await.err().unwrap_or(error)
    }
}
