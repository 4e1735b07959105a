//! A new PersistentVolume in the in-tree form that its class asked for.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use cluster::view::{NodeRequirement, NodeTerm};
use serde_json::{Value, json};

use crate::Plugin::{self, AwsEbs, AzureDisk, AzureFile, Cinder, GcePd, Portworx, Vsphere};
use crate::zones::{self, BETA_REGION, BETA_ZONE, REGION, ZONE};
use crate::{AZURE_RESOURCE_GROUP, AZURE_SECRET_AFFIXES, text};

const TERMS: &str = "/spec/nodeAffinity/required/nodeSelectorTerms";
const VSPHERE_REGION: &str = "topology.csi.vmware.com/region";

impl Plugin {
    /// Rewrites the JSON of a PersistentVolume that has a CSI source.
    pub fn volume_to_in_tree(self, volume: &mut Value) -> Result<()> {
        let csi = volume["spec"].as_object_mut().and_then(|spec| spec.remove("csi")).unwrap_or_default();
        let handle = text(&csi["volumeHandle"]);
        let unusable = || format!("the driver's volume {handle:?} cannot be written as {}", self.in_tree_name());
        let mut source = self.identify(&csi, &mut volume["metadata"]).with_context(unusable)?;
        if self != AzureFile && source.get("fsType").is_none() {
            source["fsType"] = text(&csi["fsType"]).into();
        }
        if self != Vsphere {
            source["readOnly"] = (csi["readOnly"] == true).into();
        }
        volume["spec"][self.names().field] = source;
        self.place(volume)
    }

    fn identify(self, csi: &Value, metadata: &mut Value) -> Option<Value> {
        let handle = text(&csi["volumeHandle"]);
        let partition = || attribute(csi, "partition").map_or(Some(0), |text| text.parse::<i32>().ok());
        Some(match self {
            AwsEbs => json!({"volumeID": handle, "partition": partition()?}),
            AzureDisk => azure_disk(csi)?,
            AzureFile => azure_share(csi, metadata)?,
            Cinder | Portworx => json!({"volumeID": handle}),
            GcePd => json!({"pdName": handle.split('/').nth(5)?, "partition": partition()?}),
            Vsphere => json!({"volumePath": attribute(csi, "initialvolumefilepath")?}),
        })
    }

    /// Renames the driver's topology keys to Kubernetes' own, and labels the volume with its zone and region.
    fn place(self, volume: &mut Value) -> Result<()> {
        let driver_key = self.names().zone_key.filter(|_| self != AzureDisk);
        let (Some(driver_key), Some(stored)) = (driver_key, volume.pointer_mut(TERMS)) else { return Ok(()) };
        let mut terms: Vec<NodeTerm> = serde_json::from_value(stored.take())?;
        let beta = values(&terms, ZONE).is_empty() && !values(&terms, BETA_ZONE).is_empty();
        let (zone_key, region_key) = if beta { (BETA_ZONE, BETA_REGION) } else { (ZONE, REGION) };
        for term in &mut terms {
            for requirement in &mut term.match_expressions {
                if requirement.key == driver_key {
                    requirement.key = zone_key.into();
                } else if self == Vsphere && requirement.key == VSPHERE_REGION {
                    requirement.key = region_key.into();
                }
            }
            self.add_region(term, zone_key, region_key)?;
        }
        *stored = json!(terms);
        let (zones, regions) = (values(&terms, zone_key), values(&terms, region_key));
        let (zones, regions) = match self {
            Vsphere => (&zones[..zones.len().min(1)], &regions[..regions.len().min(1)]),
            AwsEbs | GcePd if regions.len() == 1 => (&zones[..], &regions[..]),
            _ => (&zones[..], &[][..]),
        };
        for (key, found) in
            [(zone_key, zones), (region_key, regions)].into_iter().filter(|(_, found)| !found.is_empty())
        {
            volume["metadata"]["labels"][key] = found.join(zones::SEPARATOR).into();
        }
        Ok(())
    }

    fn add_region(self, term: &mut NodeTerm, zone_key: &str, region_key: &str) -> Result<()> {
        let region_of = match self {
            AwsEbs => zones::aws_region,
            GcePd => zones::gce_region,
            _ => return Ok(()),
        };
        let alone = std::slice::from_ref(term);
        if values(alone, region_key).is_empty() {
            let values = vec![zones::common_region(&values(alone, zone_key), region_of)?.into()];
            term.match_expressions.push(NodeRequirement { key: region_key.into(), operator: "In".into(), values });
        }
        Ok(())
    }
}

/// Sorted, without repeats.
fn values<'a>(terms: &'a [NodeTerm], key: &str) -> Vec<&'a str> {
    let requirements = terms.iter().flat_map(|term| &term.match_expressions).filter(|found| found.key == key);
    let values: BTreeSet<_> = requirements.flat_map(|found| &found.values).map(String::as_str).collect();
    values.into_iter().collect()
}

/// Drivers echo class parameters in whatever case they were written.
fn attribute<'a>(csi: &'a Value, name: &str) -> Option<&'a str> {
    let (_, value) = csi["volumeAttributes"].as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?;
    value.as_str().filter(|value| !value.is_empty())
}

fn azure_disk(csi: &Value) -> Option<Value> {
    let uri = text(&csi["volumeHandle"]);
    let folder = if uri.to_lowercase().starts_with("http") { "/vhds/" } else { "/providers/Microsoft.Compute/disks/" };
    let mut source = json!({"diskName": uri.rsplit_once(folder)?.1, "diskURI": uri, "kind": "Managed"});
    for field in ["cachingMode", "fsType"] {
        if let Some(value) = attribute(csi, field) {
            source[field] = value.into();
        }
    }
    Some(source)
}

/// What the attributes do not say comes from the handle, `group#account#share#...`.
fn azure_share(csi: &Value, metadata: &mut Value) -> Option<Value> {
    let stage = &csi["nodeStageSecretRef"];
    let (share, secret) = (attribute(csi, "shareName"), stage["name"].as_str().or(attribute(csi, "secretName")));
    let namespace = stage["namespace"].as_str().or(attribute(csi, "secretNamespace")).unwrap_or("default");
    if let (Some(share), Some(secret)) = (share, secret) {
        return Some(json!({"shareName": share, "secretName": secret, "secretNamespace": namespace}));
    }
    let mut parts = text(&csi["volumeHandle"]).split('#');
    let (group, account, share_in_handle) = (parts.next()?, parts.next()?, parts.next()?);
    if !group.is_empty() {
        metadata["annotations"][AZURE_RESOURCE_GROUP] = group.into();
    }
    let (prefix, suffix) = AZURE_SECRET_AFFIXES;
    let secret = secret.map_or_else(|| format!("{prefix}{account}{suffix}"), String::from);
    Some(json!({"shareName": share.unwrap_or(share_in_handle), "secretName": secret, "secretNamespace": namespace}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sources() {
        let disk = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute/disks/d";
        for (plugin, handle, attributes, expected) in [
            (
                AwsEbs,
                "vol-1",
                json!({"partition": "2"}),
                json!({"volumeID": "vol-1", "partition": 2, "fsType": "xfs", "readOnly": false}),
            ),
            (
                GcePd,
                "projects/p/zones/z/disks/d",
                json!({}),
                json!({"pdName": "d", "partition": 0, "fsType": "xfs", "readOnly": false}),
            ),
            (
                AzureDisk,
                disk,
                json!({"FSTYPE": "ext4"}),
                json!({"diskName": "d", "diskURI": disk, "kind": "Managed", "fsType": "ext4", "readOnly": false}),
            ),
            (
                AzureFile,
                "g#acc#s#",
                json!({}),
                json!({"shareName": "s", "secretName": "azure-storage-account-acc-secret", "secretNamespace": "default", "readOnly": false}),
            ),
            (Cinder, "c", json!({}), json!({"volumeID": "c", "fsType": "xfs", "readOnly": false})),
            (Vsphere, "id", json!({"initialvolumefilepath": "[a] b"}), json!({"volumePath": "[a] b", "fsType": "xfs"})),
        ] {
            let mut volume =
                json!({"spec": {"csi": {"volumeHandle": handle, "fsType": "xfs", "volumeAttributes": attributes}}});
            plugin.volume_to_in_tree(&mut volume).unwrap();
            assert_eq!(volume["spec"], json!({plugin.names().field: expected}));
        }
        for plugin in [GcePd, AzureDisk, AzureFile, Vsphere] {
            assert!(plugin.volume_to_in_tree(&mut json!({"spec": {"csi": {"volumeHandle": "odd"}}})).is_err());
        }
    }

    #[test]
    fn a_regional_disk_gets_kubernetes_labels() {
        let term = |labels: Value| NodeTerm::exactly(&serde_json::from_value(labels).unwrap());
        let terms = ["us-e1-b", "us-e1-a"].map(|zone| term(json!({"topology.gke.io/zone": zone})));
        let csi = json!({"volumeHandle": "projects/p/regions/r/disks/d"});
        let mut volume = json!({"spec": {"csi": csi, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}});
        GcePd.volume_to_in_tree(&mut volume).unwrap();
        assert_eq!(volume["metadata"]["labels"], json!({ZONE: "us-e1-a__us-e1-b", REGION: "us-e1"}));
        let first: NodeTerm = serde_json::from_value(volume.pointer(TERMS).unwrap()[0].clone()).unwrap();
        assert!(first.matches(&[(ZONE.into(), "us-e1-b".into()), (REGION.into(), "us-e1".into())].into()));
    }
}
