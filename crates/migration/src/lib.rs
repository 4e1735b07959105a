//! Translation between the seven in-tree volume plugins and the CSI drivers that replaced them.
//!
//! Classes and volumes keep their in-tree form in the cluster. They are translated in memory on the way to the
//! driver, and a new volume is translated back before it is saved.

mod class;
mod to_csi;
mod to_in_tree;
mod zones;

use cluster::view::VolumeSpec;
use serde_json::Value;
pub use to_csi::{CsiVolume, as_csi};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    AwsEbs,
    AzureDisk,
    AzureFile,
    Cinder,
    GcePd,
    Portworx,
    Vsphere,
}

use Plugin::{AwsEbs, AzureDisk, AzureFile, Cinder, GcePd, Portworx, Vsphere};

const ALL: [Plugin; 7] = [AwsEbs, AzureDisk, AzureFile, Cinder, GcePd, Portworx, Vsphere];

const AZURE_RESOURCE_GROUP: &str = "kubernetes.io/azure-file-resource-group";
const AZURE_SECRET_AFFIXES: (&str, &str) = ("azure-storage-account-", "-secret");
const PORTWORX_SECRET: &str = "openstorage.io/auth-secret-";

struct Names {
    driver: &'static str,
    in_tree: &'static str,
    /// The field of a PersistentVolume's spec.
    field: &'static str,
    /// The driver's topology key for zones.
    zone_key: Option<&'static str>,
}

impl Plugin {
    fn names(self) -> Names {
        let names = |driver, in_tree, field, zone_key| Names { driver, in_tree, field, zone_key };
        match self {
            AwsEbs => names(
                "ebs.csi.aws.com",
                "kubernetes.io/aws-ebs",
                "awsElasticBlockStore",
                Some("topology.ebs.csi.aws.com/zone"),
            ),
            AzureDisk => names(
                "disk.csi.azure.com",
                "kubernetes.io/azure-disk",
                "azureDisk",
                Some("topology.disk.csi.azure.com/zone"),
            ),
            AzureFile => names("file.csi.azure.com", "kubernetes.io/azure-file", "azureFile", None),
            Cinder => names(
                "cinder.csi.openstack.org",
                "kubernetes.io/cinder",
                "cinder",
                Some("topology.cinder.csi.openstack.org/zone"),
            ),
            GcePd => names(
                "pd.csi.storage.gke.io",
                "kubernetes.io/gce-pd",
                "gcePersistentDisk",
                Some("topology.gke.io/zone"),
            ),
            Portworx => names("pxd.portworx.com", "kubernetes.io/portworx-volume", "portworxVolume", None),
            Vsphere => names(
                "csi.vsphere.vmware.com",
                "kubernetes.io/vsphere-volume",
                "vsphereVolume",
                Some("topology.csi.vmware.com/zone"),
            ),
        }
    }

    /// The plugin that a CSI driver replaces.
    pub fn replaced_by(driver: &str) -> Option<Self> {
        ALL.into_iter().find(|plugin| plugin.driver() == driver)
    }

    /// The plugin whose source a volume has.
    pub fn of(spec: &VolumeSpec) -> Option<Self> {
        ALL.into_iter().find(|plugin| plugin.source(spec).is_some())
    }

    pub fn driver(self) -> &'static str {
        self.names().driver
    }

    pub fn in_tree_name(self) -> &'static str {
        self.names().in_tree
    }

    fn source(self, spec: &VolumeSpec) -> Option<&Value> {
        match self {
            AwsEbs => &spec.aws_elastic_block_store,
            AzureDisk => &spec.azure_disk,
            AzureFile => &spec.azure_file,
            Cinder => &spec.cinder,
            GcePd => &spec.gce_persistent_disk,
            Portworx => &spec.portworx_volume,
            Vsphere => &spec.vsphere_volume,
        }
        .as_ref()
    }
}

/// Whether `provisioner` names the driver or the plugin that it replaces.
pub fn stands_for(provisioner: &str, driver: &str) -> bool {
    provisioner == driver || Plugin::replaced_by(driver).is_some_and(|plugin| plugin.in_tree_name() == provisioner)
}

/// The driver, with its calls labelled as upstream labels them: only if it replaces a plugin.
pub fn labelled(driver: &csi::Driver, in_tree: bool) -> csi::Driver {
    driver.migrated(Plugin::replaced_by(driver.name()).map(|_| in_tree))
}

/// A handle as `ListVolumes` reports it. An in-tree GCE volume does not know its project, and may not know its
/// zone, so those come from the node.
pub fn listed_handle(driver: &str, handle: &str, node_id: &str) -> String {
    let (parts, node): (Vec<_>, Vec<_>) = (handle.split('/').collect(), node_id.split('/').collect());
    match (Plugin::replaced_by(driver), &parts[..], &node[..]) {
        (Some(GcePd), [_, to_csi::UNSPECIFIED, scope, place, _, disk, ..], [_, project, _, zone, _, _, ..]) => {
            let place = match (*place, *scope) {
                (to_csi::UNSPECIFIED, "regions") => zones::gce_region(zone).unwrap_or(place),
                (to_csi::UNSPECIFIED, _) => zone,
                (known, _) => known,
            };
            format!("projects/{project}/{scope}/{place}/disks/{disk}")
        }
        _ => handle.into(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gce_handles_are_completed_from_the_node() {
        let node = "projects/p/zones/us-east1-b/instances/n";
        for (handle, listed) in [
            ("projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d", "projects/p/zones/us-east1-b/disks/d"),
            ("projects/UNSPECIFIED/zones/us-east1-c/disks/d", "projects/p/zones/us-east1-c/disks/d"),
            ("projects/UNSPECIFIED/regions/UNSPECIFIED/disks/d", "projects/p/regions/us-east1/disks/d"),
            ("projects/q/zones/z/disks/d", "projects/q/zones/z/disks/d"),
        ] {
            assert_eq!(listed_handle(GcePd.driver(), handle, node), listed);
            assert_eq!(listed_handle("other", handle, node), handle);
        }
    }
}
