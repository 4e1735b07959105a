//! An in-tree StorageClass as its CSI driver expects it.

use anyhow::{Result, ensure};
use cluster::view::{Class, LabelRequirement, TopologyTerm};

use crate::Plugin::{self, AwsEbs, AzureDisk, Cinder, GcePd, Portworx, Vsphere};
use crate::{PORTWORX_SECRET, zones};

const PORTWORX_SECRET_USES: [&str; 6] =
    ["provisioner", "controller-publish", "controller-expand", "node-stage", "node-publish", "node-expand"];
const VSPHERE_PARAMETERS: [&str; 8] = [
    "cachereservation",
    "datastore",
    "diskformat",
    "diskstripes",
    "forceprovisioning",
    "hostfailurestotolerate",
    "iopslimit",
    "objectspacereservation",
];

impl Plugin {
    pub fn class_to_csi(self, class: &Class) -> Result<Class> {
        let mut translated = Class { parameters: [].into(), ..class.clone() };
        for (key, value) in &class.parameters {
            let Some(zones) = self.zones_in(key, value) else {
                translated.parameters.extend(self.parameter(key, value));
                continue;
            };
            ensure!(class.allowed_topologies.is_empty(), "a class cannot have both {key} and allowedTopologies");
            let requirement = LabelRequirement { key: zones::ZONE.into(), values: zones };
            translated.allowed_topologies = vec![TopologyTerm { match_label_expressions: vec![requirement] }];
        }
        for term in &mut translated.allowed_topologies {
            term.match_label_expressions.iter_mut().for_each(|requirement| self.rename_zone(requirement));
        }
        match self {
            Vsphere => drop(translated.parameters.insert("csimigration".into(), "true".into())),
            Portworx => translated.provisioner = self.driver().into(),
            _ => {}
        }
        Ok(translated)
    }

    fn zones_in(self, key: &str, value: &str) -> Option<Vec<String>> {
        match (self, key.to_lowercase().as_str()) {
            (AwsEbs | AzureDisk | GcePd, "zone") => Some(vec![value.into()]),
            (AwsEbs | AzureDisk | GcePd, "zones") => Some(value.split(',').map(|zone| zone.trim().into()).collect()),
            _ => None,
        }
    }

    /// What one parameter becomes: nothing, one, or several.
    fn parameter(self, key: &str, value: &str) -> Vec<(String, String)> {
        let named = |key: &str| (key.to_owned(), value.to_owned());
        let lower = key.to_lowercase();
        match (self, lower.as_str(), lower.strip_prefix(PORTWORX_SECRET)) {
            (AwsEbs | Cinder | GcePd | Vsphere, "fstype", _) => vec![named("csi.storage.k8s.io/fstype")],
            (AwsEbs, "iopspergb", _) => vec![named(key), ("allowautoiopspergbincrease".into(), "true".into())],
            (Vsphere, "storagepolicyname", _) => vec![named(&lower)],
            (Vsphere, known, _) if VSPHERE_PARAMETERS.contains(&known) => {
                vec![named(&format!("{known}-migrationparam"))]
            }
            (Vsphere, ..) => Vec::new(),
            (Portworx, _, Some(half @ ("name" | "namespace"))) => {
                PORTWORX_SECRET_USES.map(|purpose| named(&format!("csi.storage.k8s.io/{purpose}-secret-{half}"))).into()
            }
            _ => vec![named(key)],
        }
    }

    fn rename_zone(self, requirement: &mut LabelRequirement) {
        let Some(key) = self.names().zone_key else { return };
        if [zones::ZONE, zones::BETA_ZONE].contains(&requirement.key.as_str()) {
            requirement.key = key.into();
        }
        // Where Azure has no zones, nodes are labelled with a fault domain's number. To the driver that is no zone.
        if self == AzureDisk && requirement.key == key {
            let fault_domains = requirement.values.iter_mut().filter(|zone| zone.bytes().all(|b| b.is_ascii_digit()));
            fault_domains.for_each(String::clear);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn translate(plugin: Plugin, class: Value) -> Result<Class> {
        plugin.class_to_csi(&from_value(class).unwrap())
    }

    #[test]
    fn parameters() {
        const FS: &str = "csi.storage.k8s.io/fstype";
        for (plugin, given, expected) in [
            (
                AwsEbs,
                json!({"fsType": "xfs", "iopsPerGB": "9", "zone": "a"}),
                json!({FS: "xfs", "iopsPerGB": "9", "allowautoiopspergbincrease": "true"}),
            ),
            (GcePd, json!({"fstype": "xfs", "type": "ssd"}), json!({FS: "xfs", "type": "ssd"})),
            (Cinder, json!({"fstype": "xfs", "zone": "a"}), json!({FS: "xfs", "zone": "a"})),
            (AzureDisk, json!({"fsType": "xfs", "zones": "a"}), json!({"fsType": "xfs"})),
            (Plugin::AzureFile, json!({"skuName": "x"}), json!({"skuName": "x"})),
            (
                Vsphere,
                json!({"dataStore": "d", "storagePolicyName": "p", "odd": "x"}),
                json!({"datastore-migrationparam": "d", "storagepolicyname": "p", "csimigration": "true"}),
            ),
        ] {
            assert_eq!(json!(translate(plugin, json!({"parameters": given})).unwrap().parameters), expected);
        }
        let portworx = translate(Portworx, json!({"parameters": {"openstorage.io/auth-secret-name": "s"}})).unwrap();
        assert_eq!(portworx.parameters["csi.storage.k8s.io/node-expand-secret-name"], "s");
        assert_eq!((portworx.parameters.len(), portworx.provisioner.as_str()), (6, "pxd.portworx.com"));
    }

    #[test]
    fn zones_become_the_drivers_topology() {
        let allowed =
            |key: &str, values: [&str; 2]| json!([{"matchLabelExpressions": [{"key": key, "values": values}]}]);
        for (plugin, class, expected) in [
            (GcePd, json!({"parameters": {"zones": "a, b"}}), allowed("topology.gke.io/zone", ["a", "b"])),
            (
                AzureDisk,
                json!({"allowedTopologies": allowed(zones::BETA_ZONE, ["0", "east-1"])}),
                allowed("topology.disk.csi.azure.com/zone", ["", "east-1"]),
            ),
            (Cinder, json!({"allowedTopologies": allowed("rack", ["a", "b"])}), allowed("rack", ["a", "b"])),
        ] {
            assert_eq!(
                translate(plugin, class).unwrap().allowed_topologies,
                from_value::<Vec<TopologyTerm>>(expected).unwrap()
            );
        }
        let both = json!({"parameters": {"zone": "a"}, "allowedTopologies": allowed(zones::ZONE, ["a", "b"])});
        assert!(translate(AwsEbs, both).is_err());
    }
}
