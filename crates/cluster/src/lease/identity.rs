//! The names that go into a Lease.

use crate::fingerprint;

/// Upstream's rule for making a Lease name, finalizer or holder out of any text.
pub fn sanitise(text: &str) -> String {
    let name = text.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if name.ends_with('-') { name + "X" } else { name }
}

/// The hostname and a suffix, because Pods on the host's network share a hostname.
///
/// A container's first process derives the suffix from its place in its Pod, so that it knows its own Lease after a
/// restart. Any other process draws one at random.
pub(crate) fn identity() -> String {
    let mounts = std::fs::read_to_string("/proc/self/mountinfo").unwrap_or_default();
    let place = container(&mounts).filter(|_| std::process::id() == 1);
    let suffix = place.map_or_else(|| fastrand::u64(..), fingerprint);
    format!("{}_{suffix:016x}", sanitise(&rustix::system::uname().nodename().to_string_lossy()))
}

/// `<pod UID>/containers/<name>`, from the path at which the kubelet keeps the termination log.
fn container(mountinfo: &str) -> Option<&str> {
    let roots = mountinfo.lines().filter_map(|line| line.split(' ').nth(3));
    let mut places = roots.filter_map(|root| Some(root.rsplit_once("/pods/")?.1.rsplit_once('/')?.0));
    places.find(|place| place.split('/').nth(1) == Some("containers"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitising_matches_upstream() {
        assert_eq!(["ebs.csi.aws.com", "My_Driver."].map(sanitise), ["ebs-csi-aws-com", "My-Driver-X"]);
    }

    #[test]
    fn a_restarted_container_keeps_its_place() {
        let mounts = |restart| {
            format!(
                "1 0 8:1 /var/lib/kubelet/pods/u-1/etc-hosts /etc/hosts rw\n\
                 2 0 8:1 /var/lib/kubelet/pods/u-1/volumes/empty/dir /csi rw\n\
                 3 0 8:1 /var/lib/kubelet/pods/u-1/containers/attacher/{restart} /dev/termination-log rw"
            )
        };
        for restart in ["0a", "1b"] {
            assert_eq!(container(&mounts(restart)), Some("u-1/containers/attacher"));
        }
        assert_eq!(container("1 0 8:1 / / rw"), None);
    }

    #[test]
    fn processes_on_one_host_differ() {
        assert_ne!(identity(), identity());
    }
}
