//! Builds and freezes the request for a claim.

use std::rc::Rc;

use anyhow::{Context as _, Result, bail, ensure};
use cluster::Pass;
use cluster::kind::{self, Target};
use cluster::names::RESERVED;
use cluster::view::{AttributesClass, Claim, Class, Strings};
use csi::Capability;
use jiff::Timestamp;

use super::step_done;
use crate::context::Context;
use crate::journal::{self, ClaimRef, ClassRef, CopyOf, Entry, Extras, Open, Request, TopologyRef};
use crate::options::ATTRIBUTES_CLASSES;
use crate::parameters;
use crate::secrets::{self, Purpose};
use crate::source::Source;
use crate::topology::Placement;

impl Context<'_> {
    /// Adds an entry to the journal, or changes nothing but the source's finalizer.
    pub(super) async fn prepare(&self, pass: &Pass, claim: &Claim, class: Rc<Class>) -> Result<Rc<Open>> {
        self.require(Capability::CreateDeleteVolume, "CREATE_DELETE_VOLUME")?;
        let (class, in_tree) = self.class_for_driver(class)?;
        let mut entry = draft(claim, &class, in_tree, self.basic_request(claim, &class)?);
        pass.depends_on(kind::CLAIM.of(&pass.key));
        let secret_refs = secrets::resolve_all(&class.parameters, &entry.tokens())?;
        entry.request.secret = secret_refs.get(&Purpose::Provisioner).cloned();
        entry.class.has_extras = !secret_refs.is_empty() || !class.mount_options.is_empty();
        step_done(pass, claim.class_name());

        let placement = self.placement(pass, claim, &class)?;
        entry.request.topology = placement.as_ref().map(TopologyRef::to);
        step_done(pass, claim.class_name());

        if let Some(source) = Source::of(claim) {
            entry.request.copy =
                Some(CopyOf { handle: self.secure_source(pass, &source, claim, &class).await?, source });
            step_done(pass, claim.class_name());
        }
        if let Some(name) = &entry.request.attributes_class {
            entry.request.mutable_parameters = self.attributes(name).await?;
        }
        let secrets = self.term.api.secret(entry.request.secret.as_ref()).await?;
        let open = self.enter(pass, entry, placement)?;
        let (mount_flags, mount_options) = (class.mount_options.clone(), class.mount_options.clone());
        open.progress.borrow_mut().extras = Some(Extras { secrets, secret_refs, mount_flags, mount_options });
        Ok(open)
    }

    /// The part of the request that needs nothing but the claim and its class.
    pub(super) fn basic_request(&self, claim: &Claim, class: &Class) -> Result<Request> {
        ensure!(claim.spec.selector.is_none(), "a claim with a selector cannot be provisioned");
        let (flags, name) = (&self.settings.flags, self.settings.volume_name(&claim.metadata.uid));
        let mut parameters = parameters::for_driver(&class.parameters)?;
        if flags.extra_create_metadata {
            let names =
                [("pvc/name", &claim.metadata.name), ("pvc/namespace", &claim.metadata.namespace), ("pv/name", &name)];
            parameters.extend(names.map(|(key, value)| (format!("{RESERVED}{key}"), value.clone())));
        }
        let attributes_class = claim.spec.volume_attributes_class_name.clone();
        let request = Request {
            name,
            bytes: claim.requested_bytes()?,
            access_modes: claim.spec.access_modes.clone(),
            single_node_multi_writer: self.term.driver.info().can(Capability::SingleNodeMultiWriter),
            block: claim.is_block(),
            fs_type: parameters::fs_type(&class.parameters, &flags.default_fstype)?.into(),
            parameters,
            attributes_class: attributes_class
                .filter(|name| !name.is_empty() && self.settings.gates.enabled(ATTRIBUTES_CLASSES)),
            ..Request::default()
        };
        request.capabilities(&[])?;
        Ok(request)
    }

    async fn attributes(&self, name: &str) -> Result<Strings> {
        self.require(Capability::ModifyVolume, "MODIFY_VOLUME")?;
        let current = kind::ATTRIBUTES_CLASS.named(name);
        // Before Kubernetes 1.34 the kind is in beta.
        for target in [current, Target { api_version: "storage.k8s.io/v1beta1", ..current }] {
            if let Some(class) = self.term.api.get::<AttributesClass>(target).await? {
                ensure!(
                    class.driver_name == self.term.driver.name(),
                    "VolumeAttributesClass {name} is for {}",
                    class.driver_name
                );
                return Ok(class.parameters);
            }
        }
        bail!("VolumeAttributesClass {name} does not exist")
    }

    /// With shortened UIDs two claims can get one name, and the driver would hand both the same volume.
    fn enter(&self, pass: &Pass, entry: Entry, placement: Option<Placement>) -> Result<Rc<Open>> {
        let name = &entry.request.name;
        let taken = self.volumes.named("", name).is_some() || !self.journal.for_volume(name).is_empty();
        ensure!(!taken, "the volume name {name} is already in use; a longer --volume-name-uuid-length avoids this");
        self.journal.add(entry, placement).inspect_err(|_| pass.depends_on(journal::room())).context("cannot begin")
    }
}

fn draft(claim: &Claim, class: &Class, in_tree: bool, request: Request) -> Entry {
    let meta = &claim.metadata;
    Entry {
        version: journal::VERSION,
        touched: Timestamp::now(),
        lapsed: false,
        parked: None,
        claim: ClaimRef {
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            resource_version: meta.resource_version.clone(),
            annotations: secrets::annotations_used(&class.parameters, &meta.annotations),
        },
        class: ClassRef {
            name: class.metadata.name.clone(),
            uid: class.metadata.uid.clone(),
            reclaim_policy: class.reclaim_policy.clone().unwrap_or_else(|| "Delete".into()),
            in_tree,
            has_extras: false,
        },
        request,
    }
}
