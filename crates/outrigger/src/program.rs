//! The programs that `outrigger` contains, and their real flag parsers.

use cluster::ControllerFlags;
use sidecar::flags::{self, Exit, Parsed};
use sidecar::upstream::{self, Release};

macro_rules! programs {
    ($($variant:ident: $library:ident, $name:literal, $release:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Program {
            $($variant,)*
        }

        /// One program's parsed flags.
        pub enum Options {
            $($variant(Box<$library::Options>),)*
        }

        impl Program {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// As `--controllers` and the prefix of its flags have it.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn upstream(self) -> Release {
                match self {
                    $(Self::$variant => upstream::$release,)*
                }
            }

            /// Its flags. The command's name is upstream's file name.
            pub fn command(self) -> clap::Command {
                match self {
                    $(Self::$variant => flags::command::<$library::Options>(),)*
                }
            }

            /// Nothing if it does not know the flag.
            pub fn takes_value(self, flag: &str) -> Option<bool> {
                match self {
                    $(Self::$variant => flags::takes_value::<$library::Options>(flag),)*
                }
            }

            pub fn parse(self, flags: &[String]) -> Result<Parsed<Options>, Exit> {
                let words = [&[self.name().into()], flags].concat();
                match self {
                    $(Self::$variant => Ok(flags::parse(&words)?.map(|options| Options::$variant(Box::new(options)))),)*
                }
            }
        }

        impl Options {
            /// Why the program would not start.
            pub fn refusals(&self, lacks_variable: &dyn Fn(&str) -> bool) -> Vec<String> {
                match self {
                    $(Self::$variant(options) => flags::refusals(&**options, lacks_variable),)*
                }
            }

            pub fn ensure_usable(&self) -> anyhow::Result<()> {
                match self {
                    $(Self::$variant(options) => flags::ensure_usable(&**options),)*
                }
            }
        }
    };
}

programs! {
    Provisioner: provisioner, "provisioner", PROVISIONER;
    Attacher: attacher, "attacher", ATTACHER;
    Resizer: resizer, "resizer", RESIZER;
    Snapshotter: snapshotter, "snapshotter", SNAPSHOTTER;
    SnapshotController: snapshot_controller, "snapshot-controller", SNAPSHOT_CONTROLLER;
    HealthMonitor: health_monitor, "health-monitor", HEALTH_MONITOR;
    Registrar: registrar, "registrar", REGISTRAR;
    Livenessprobe: livenessprobe, "livenessprobe", LIVENESSPROBE;
}

impl Options {
    /// Nothing for the node programs, which never use the API server.
    pub fn controller(&self) -> Option<&ControllerFlags> {
        match self {
            Self::Provisioner(options) => Some(&options.sidecar.controller),
            Self::Attacher(options) => Some(&options.sidecar.controller),
            Self::Resizer(options) => Some(&options.sidecar.controller),
            Self::Snapshotter(options) => Some(&options.sidecar.controller),
            Self::SnapshotController(options) => Some(&options.controller),
            Self::HealthMonitor(options) => Some(&options.sidecar.controller),
            Self::Registrar(_) | Self::Livenessprobe(_) => None,
        }
    }
}
