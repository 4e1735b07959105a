//! `csi-resizer`: grows a volume when its claim asks for more, and applies its VolumeAttributesClass.
//!
//! Only claims that have such work open are kept in memory. Their volumes are read when needed, and Pods are looked
//! at only after a driver has refused to expand a volume in use.

mod conditions;
mod context;
mod expand;
mod in_use;
mod modify;
mod options;
mod pre_resize;

use anyhow::{Result, ensure};
use cluster::{Controller, Host, Term, kind};
use context::Context;
use csi::v1::NodeGetCapabilitiesRequest;
use csi::{CallOptions, Capability, Code, NodeCapability, Outcome};
use expand::Expansion;
use options::Settings;
pub use options::{ANNOTATE, ATTRIBUTES_CLASSES, Options};
use sidecar::Shutdown;

/// The Lease of its leader election.
pub fn lease_name(driver: &str) -> String {
    cluster::sanitise(&format!("external-resizer-{driver}"))
}

pub async fn run(options: Options, shutdown: Shutdown) -> Result<()> {
    let host = Host::start("csi-resizer", &options.sidecar.controller, shutdown).await?;
    serve(options, &host).await
}

pub async fn serve(options: Options, host: &Host) -> Result<()> {
    let settings = Settings::new(options);
    let build = |driver: &str| Resizer { settings: &settings, driver: driver.into() };
    host.run(&settings.flags.sidecar, CallOptions::new(settings.flags.timeout), build).await
}

struct Resizer<'a> {
    settings: &'a Settings,
    driver: String,
}

impl Controller for Resizer<'_> {
    fn lease_name(&self) -> String {
        lease_name(&self.driver)
    }

    fn event_source(&self, _: &str) -> String {
        format!("external-resizer {}", self.driver)
    }

    async fn lead(&self, term: &Term) -> Result<()> {
        let ask = term.insist("read the driver's node capabilities", async || expansion(&term.driver).await);
        let Some(expansion) = term.unless_stopping(ask).await else { return Ok(()) };
        let can_modify = term.driver.info().can(Capability::ModifyVolume);
        ensure!(expansion.is_some() || can_modify, "the driver has neither EXPAND_VOLUME nor MODIFY_VOLUME");
        let modifies = can_modify && self.has_attributes_classes(term).await;
        Context::open(term, self.settings, expansion, modifies).run().await;
        Ok(())
    }
}

impl Resizer<'_> {
    async fn has_attributes_classes(&self, term: &Term) -> bool {
        let gates = &self.settings.gates;
        gates.enabled(ATTRIBUTES_CLASSES)
            && (gates.is_set(ATTRIBUTES_CLASSES) || term.api.serves(kind::ATTRIBUTES_CLASS).await.unwrap_or(true))
    }
}

async fn expansion(driver: &csi::Driver) -> Result<Option<Expansion>> {
    if driver.info().can(Capability::ExpandVolume) {
        return Ok(Some(Expansion::InController));
    }
    let capabilities = match driver.call(NodeGetCapabilitiesRequest {}).await {
        Outcome::Refused(failure) if failure.code == Code::Unimplemented => Vec::new(),
        outcome => outcome.done()?.capabilities,
    };
    Ok(capabilities.contains(&NodeCapability::ExpandVolume.into()).then_some(Expansion::OnNodeOnly))
}
