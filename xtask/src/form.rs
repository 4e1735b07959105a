//! The two ways to run a driver's controllers.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use testkit::{ControlPlane, Process};

/// Each controller's file name, and its name in `outrigger run`.
pub const CONTROLLERS: [(&str, &str); 6] = [
    ("csi-provisioner", "provisioner"),
    ("csi-attacher", "attacher"),
    ("csi-resizer", "resizer"),
    ("csi-snapshotter", "snapshotter"),
    ("snapshot-controller", "snapshot-controller"),
    ("csi-external-health-monitor-controller", "health-monitor"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Separate,
    AllInOne,
}

impl Form {
    /// Each program to start for these controllers, with its flags. `own_flags` is given a controller's file name.
    pub fn commands(
        self,
        controllers: &[(&'static str, &str)],
        own_flags: impl Fn(&str) -> String,
    ) -> Vec<(&'static str, String)> {
        if self == Self::Separate {
            return controllers.iter().map(|(program, _)| (*program, own_flags(program))).collect();
        }
        let names: Vec<_> = controllers.iter().map(|(_, name)| *name).collect();
        let flags = controllers.iter().map(|(program, name)| own_flags(program).replace("--", &format!("--{name}-")));
        vec![("outrigger", format!("--controllers={} {}", names.join(","), flags.collect::<Vec<_>>().join(" ")))]
    }
}

/// The registrar or livenessprobe, healthy on the port returned.
pub fn start_node_program(plane: &ControlPlane, program: &Path, socket: &Path) -> Result<(Process, u16)> {
    let (port, mut command) = (testkit::free_port(), Command::new(program));
    command.arg("--csi-address").arg(socket).arg(format!("--http-endpoint=127.0.0.1:{port}"));
    if program.ends_with("csi-node-driver-registrar") {
        command.args(["--kubelet-registration-path=/x", "--plugin-registration-path=."]);
    }
    Ok((plane.sandbox.spawn(command.current_dir(plane.sandbox.dir()))?, port))
}
