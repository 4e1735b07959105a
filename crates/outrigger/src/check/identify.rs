//! Which of our programs a container's stands for.

use super::workload::Container;
use crate::program::Program;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Identity {
    Sidecar(Program),
    /// `outrigger run`.
    AllInOne,
}

impl Identity {
    /// The command decides, since one image can hold several programs.
    pub fn of(container: &Container) -> Option<Self> {
        let command = container.command.first().and_then(|path| path.rsplit(['/', '\\']).next());
        let command = command.map(|file| file.trim_end_matches(".exe"));
        let image = split_image(&container.image).0.rsplit('/').next().unwrap_or_default();
        if command.unwrap_or(image) == "outrigger" {
            let first = container.command.iter().skip(1).chain(&container.args).next();
            return first.filter(|word| *word == "run").map(|_| Self::AllInOne);
        }
        let programs = || Program::ALL.iter().copied();
        let by_command = programs().find(|program| command == Some(program.upstream().0));
        by_command.or_else(|| programs().find(|program| is_image_of(*program, image))).map(Self::Sidecar)
    }

    pub fn file_name(self) -> &'static str {
        match self {
            Self::Sidecar(program) => program.upstream().0,
            Self::AllInOne => "outrigger",
        }
    }
}

/// Mirrors put a prefix before the name, and some distributions use the repository's name. That one must stand alone:
/// `nfs-subdir-external-provisioner` is no sidecar.
fn is_image_of(program: Program, name: &str) -> bool {
    let (name, file) = (name.split("-rhel").next().unwrap_or(name), program.upstream().0);
    let stem = file.trim_start_matches("csi-");
    let ends_with = |end: &str| name.strip_suffix(end).is_some_and(|start| start.is_empty() || start.ends_with('-'));
    ends_with(file)
        || ends_with(&format!("csi-external-{stem}"))
        || name == format!("external-{stem}")
        || (name == stem && stem.contains('-'))
}

/// The name and the tag, without any digest.
pub fn split_image(image: &str) -> (&str, &str) {
    let image = image.split_once('@').map_or(image, |(start, _)| start);
    image.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((image, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sidecars_are_known_by_command_or_image() {
        for (image, command, expected) in [
            ("registry.k8s.io/sig-storage/csi-provisioner:v5.2.0", "", Some("csi-provisioner")),
            ("mirror:5000/mirrored-sig-storage-csi-resizer@sha256:00", "", Some("csi-resizer")),
            ("eks/external-attacher:v4-eks-1", "", Some("csi-attacher")),
            ("eks/node-driver-registrar", "", Some("csi-node-driver-registrar")),
            ("ose-csi-external-snapshotter-rhel9:v4", "", Some("csi-snapshotter")),
            ("csi-livenessprobe", "/bin/sh -c", Some("livenessprobe")),
            ("vendor/bundle", "/usr/bin/csi-attacher", Some("csi-attacher")),
            ("vendor/bundle", r"C:\livenessprobe.exe", Some("livenessprobe")),
            ("localhost/outrigger/outrigger", "/outrigger run", Some("outrigger")),
            ("localhost/outrigger/outrigger", "/outrigger orphans", None),
            ("nfs-subdir-external-provisioner:v4", "", None),
            ("rancher/provisioner", "", None),
            ("csi-provisioner/driver", "", None),
        ] {
            let command = command.split_whitespace().map(Into::into).collect();
            let container = Container { image: image.into(), command, ..Container::default() };
            assert_eq!(Identity::of(&container).map(Identity::file_name), expected, "{image}");
        }
    }

    #[test]
    fn file_names_are_those_of_the_programs() {
        for program in Program::ALL {
            assert_eq!(program.upstream().0, program.command().get_name());
        }
    }
}
