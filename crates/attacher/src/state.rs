//! What is kept of attachments and volumes, and the step that each calls for.

use cluster::view::{Attachment, MIGRATED_TO, Volume, VolumeSpec};
use migration::Plugin;

use crate::record::{NodeIds, Record};

/// The driver's name, and the finalizer that it puts on attachments and volumes.
pub(crate) struct Names {
    pub driver: String,
    pub finalizer: String,
}

impl Names {
    pub fn new(driver: &str) -> Self {
        Self { driver: driver.into(), finalizer: Attachment::finalizer(driver) }
    }
}

/// Of another attacher's attachment only the volume is kept, because any attachment holds a volume's finalizer.
#[derive(PartialEq)]
pub(crate) struct Tracked {
    /// Empty for an inline volume.
    pub volume: Box<str>,
    pub ours: Option<Box<Ours>>,
}

#[derive(Default, PartialEq)]
pub(crate) struct Ours {
    pub node: Box<str>,
    pub inline: Option<Box<VolumeSpec>>,
    pub record: Option<Record>,
    pub node_ids: NodeIds,
    pub held: bool,
    pub deleting: bool,
    pub attached: bool,
    pub has_attach_error: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Nothing,
    Attach,
    Detach,
    /// The driver needs no attach.
    MarkAttached,
    /// It was attached, and the driver can no longer detach it.
    Stranded,
}

impl Tracked {
    pub fn of(Attachment { metadata, spec, status }: Attachment, names: &Names) -> Self {
        let ours = (spec.attacher == names.driver).then(|| Ours {
            node: spec.node_name.into(),
            inline: spec.source.inline_volume_spec,
            record: Record::read(&metadata),
            node_ids: NodeIds::read(&metadata),
            held: metadata.has_finalizer(&names.finalizer),
            deleting: metadata.is_deleting(),
            attached: status.attached,
            has_attach_error: status.attach_error.is_some(),
        });
        Self { volume: spec.source.persistent_volume_name.unwrap_or_default().into(), ours: ours.map(Box::new) }
    }
}

impl Ours {
    /// `drifted` means that the backend's own list disagrees with the status.
    pub fn step(&self, driver_attaches: bool, drifted: bool) -> Step {
        match (driver_attaches, self.deleting) {
            (true, true) if self.held || drifted => Step::Detach,
            (true, false) if !self.attached || drifted => Step::Attach,
            (false, true) if self.held => Step::Stranded,
            (false, _) if !self.attached => Step::MarkAttached,
            _ => Step::Nothing,
        }
    }

    /// Upstream attached it, so nothing on it says which volume that was.
    pub fn lacks_record(&self) -> bool {
        self.record.is_none() && self.inline.is_none() && self.held && self.attached && !self.deleting
    }
}

#[derive(PartialEq)]
pub(crate) struct KnownVolume {
    /// Absent if an in-tree source cannot be translated.
    pub record: Option<Record>,
    pub held: bool,
    pub deleting: bool,
    /// Our finalizer is to go once no attachment is left.
    pub leaving: bool,
}

impl KnownVolume {
    pub fn of(Volume { metadata, spec, .. }: &Volume, names: &Names) -> Option<Self> {
        let (held, plugin) = (metadata.has_finalizer(&names.finalizer), Plugin::of(spec));
        let driver = spec.csi.as_ref().map(|csi| csi.driver.as_str()).or(plugin.map(Plugin::driver));
        let migration_undone = plugin.is_some() && metadata.annotation(MIGRATED_TO) != Some(&names.driver);
        (held || driver == Some(&names.driver)).then(|| Self {
            record: migration::as_csi(metadata, spec).ok().map(|volume| Record::new(&volume.source, volume.in_tree)),
            held,
            deleting: metadata.is_deleting(),
            leaving: held && (metadata.is_deleting() || migration_undone),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn steps() {
        for (facts, expected) in [
            ("attaches", Step::Attach),
            ("attaches attached held", Step::Nothing),
            ("attaches attached held drifted", Step::Attach),
            ("attaches deleting held", Step::Detach),
            ("attaches deleting attached", Step::Nothing),
            ("attaches deleting drifted", Step::Detach),
            ("", Step::MarkAttached),
            ("deleting", Step::MarkAttached),
            ("attached held", Step::Nothing),
            ("attached held deleting", Step::Stranded),
        ] {
            let is = |fact| facts.split(' ').any(|word| word == fact);
            let ours = Ours { held: is("held"), deleting: is("deleting"), attached: is("attached"), ..Ours::default() };
            assert_eq!(ours.step(is("attaches"), is("drifted")), expected, "{facts}");
        }
    }

    #[test]
    fn a_volume_is_let_go_when_deleted_or_no_longer_migrated() {
        let names = Names::new("ebs.csi.aws.com");
        let (csi, in_tree) =
            (json!({"csi": {"driver": names.driver}}), json!({"awsElasticBlockStore": {"volumeID": "v"}}));
        for (mut metadata, spec, leaving) in [
            (json!({}), &csi, false),
            (json!({"deletionTimestamp": "now"}), &csi, true),
            (json!({"annotations": {MIGRATED_TO: names.driver}}), &in_tree, false),
            (json!({}), &in_tree, true),
        ] {
            metadata["finalizers"] = json!(["external-attacher/ebs-csi-aws-com"]);
            let volume = from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
            assert_eq!(KnownVolume::of(&volume, &names).unwrap().leaving, leaving, "{metadata}");
        }
    }
}
