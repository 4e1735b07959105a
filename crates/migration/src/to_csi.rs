//! A volume as its CSI driver knows it.

use anyhow::{Context, Result, ensure};
use cluster::access::{READ_ONLY_MANY, READ_WRITE_ONCE};
use cluster::view::{CsiSource, Meta, SecretRef, Strings, VolumeSpec};
use serde_json::Value;

use crate::Plugin::{self, AwsEbs, AzureDisk, AzureFile, Cinder, GcePd, Portworx, Vsphere};
use crate::{AZURE_RESOURCE_GROUP, AZURE_SECRET_AFFIXES, PORTWORX_SECRET, text, zones};

pub(crate) const UNSPECIFIED: &str = "UNSPECIFIED";

#[derive(Debug)]
pub struct CsiVolume {
    pub source: CsiSource,
    pub access_modes: Vec<String>,
    pub in_tree: bool,
}

/// Translates an in-tree volume, and passes a CSI one through.
pub fn as_csi(meta: &Meta, spec: &VolumeSpec) -> Result<CsiVolume> {
    if let Some(source) = spec.csi.clone() {
        return Ok(CsiVolume { source, access_modes: spec.access_modes.clone(), in_tree: false });
    }
    let found = Plugin::of(spec).and_then(|plugin| Some((plugin, plugin.source(spec)?)));
    let (plugin, source) = found.context("the volume has no CSI source")?;
    let secret = portworx_secret(meta).filter(|_| plugin == Portworx);
    let source = CsiSource {
        driver: plugin.driver().into(),
        volume_handle: handle(plugin, source, meta, spec)?,
        fs_type: text(&source["fsType"]).into(),
        read_only: source["readOnly"] == true && plugin != Portworx,
        volume_attributes: attributes(plugin, source),
        controller_publish_secret_ref: secret.clone(),
        controller_expand_secret_ref: secret,
    };
    // The in-tree GCE plugin took any modes, and attached either read-only or to one node.
    let read_only = spec.access_modes.iter().all(|mode| mode == READ_ONLY_MANY);
    let access_modes = match plugin {
        GcePd => vec![if read_only { READ_ONLY_MANY } else { READ_WRITE_ONCE }.into()],
        _ => spec.access_modes.clone(),
    };
    Ok(CsiVolume { source, access_modes, in_tree: true })
}

fn handle(plugin: Plugin, source: &Value, meta: &Meta, spec: &VolumeSpec) -> Result<String> {
    Ok(match plugin {
        AwsEbs => ebs_id(text(&source["volumeID"]))?.into(),
        AzureDisk => {
            let kind = source["kind"].as_str().unwrap_or("Managed");
            ensure!(kind.eq_ignore_ascii_case("Managed"), "an Azure disk of kind {kind} has no CSI equivalent");
            text(&source["diskURI"]).into()
        }
        AzureFile => azure_share(source, meta, spec)?,
        Cinder | Portworx => text(&source["volumeID"]).into(),
        GcePd => format!("projects/{UNSPECIFIED}/{}/disks/{}", gce_place(meta)?, text(&source["pdName"])),
        Vsphere => text(&source["volumePath"]).into(),
    })
}

fn ebs_id(volume: &str) -> Result<&str> {
    let Some(zone_and_id) = volume.strip_prefix("aws://") else { return Ok(volume) };
    let id = zone_and_id.split_once('/').map(|(_, id)| id.trim_matches('/'));
    id.filter(|id| id.starts_with("vol-") && !id.contains('/')).with_context(|| format!("{volume} names no EBS volume"))
}

fn azure_share(source: &Value, meta: &Meta, spec: &VolumeSpec) -> Result<String> {
    let (secret, (prefix, suffix)) = (text(&source["secretName"]), AZURE_SECRET_AFFIXES);
    let account =
        secret.split_once(prefix).and_then(|(_, rest)| rest.rsplit_once(suffix)).map_or(secret, |found| found.0);
    let namespace =
        source["secretNamespace"].as_str().or(spec.claim_ref.as_ref().map(|claim| claim.namespace.as_str()));
    let namespace = namespace.filter(|name| !name.is_empty()).context("the Azure share's secret has no namespace")?;
    let group = meta.annotation(AZURE_RESOURCE_GROUP).unwrap_or_default();
    Ok([group, account, text(&source["shareName"]), &meta.name, namespace].join("#"))
}

fn gce_place(meta: &Meta) -> Result<String> {
    let mut labels = [zones::BETA_ZONE, zones::ZONE].into_iter().filter_map(|key| meta.labels.get(key));
    let label = labels.find(|label| !label.is_empty()).map_or(UNSPECIFIED, String::as_str);
    Ok(match &label.split(zones::SEPARATOR).collect::<Vec<_>>()[..] {
        [zone] => format!("zones/{zone}"),
        several => format!("regions/{}", zones::common_region(several, zones::gce_region)?),
    })
}

fn attributes(plugin: Plugin, source: &Value) -> Strings {
    let copy = |key, field: &str| (key, source[field].as_str().map(String::from));
    let partition = source["partition"].as_i64().unwrap_or(0);
    let pairs = match plugin {
        GcePd if partition == 0 => vec![("partition", Some(String::new()))],
        AwsEbs | GcePd => vec![("partition", Some(partition.to_string()))],
        AzureDisk => {
            vec![("kind", Some("Managed".into())), copy("cachingmode", "cachingMode"), copy("fstype", "fsType")]
        }
        AzureFile => vec![copy("sharename", "shareName")],
        Vsphere => vec![copy("storagepolicyname", "storagePolicyName")],
        Cinder | Portworx => Vec::new(),
    };
    pairs.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn portworx_secret(meta: &Meta) -> Option<SecretRef> {
    let half = |half| meta.annotations.get(&format!("{PORTWORX_SECRET}{half}")).cloned();
    Some(SecretRef { name: half("name")?, namespace: half("namespace")? })
}

#[cfg(test)]
mod tests {
    use cluster::view::Volume;
    use serde_json::json;

    use super::*;

    fn translate(metadata: &Value, spec: &Value) -> Result<CsiVolume> {
        let volume: Volume = serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        as_csi(&volume.metadata, &volume.spec)
    }

    #[test]
    fn handles_and_attributes() {
        let in_zone = |zone: &str| json!({"labels": {zones::ZONE: zone}});
        let gce = json!({"gcePersistentDisk": {"pdName": "d"}});
        let share = json!({"azureFile": {"secretName": "azure-storage-account-acc-secret", "shareName": "s"}, "claimRef": {"namespace": "ns"}});
        for (metadata, spec, handle, attributes) in [
            (
                json!({}),
                &json!({"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}}),
                "vol-1",
                json!({"partition": "0"}),
            ),
            (json!({}), &gce, "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/d", json!({"partition": ""})),
            (in_zone("us-e1-a"), &gce, "projects/UNSPECIFIED/zones/us-e1-a/disks/d", json!({"partition": ""})),
            (in_zone("us-e1-a__us-e1-b"), &gce, "projects/UNSPECIFIED/regions/us-e1/disks/d", json!({"partition": ""})),
            (
                json!({}),
                &json!({"azureDisk": {"diskURI": "/d", "cachingMode": "None"}}),
                "/d",
                json!({"kind": "Managed", "cachingmode": "None"}),
            ),
            (json!({"name": "pv"}), &share, "#acc#s#pv#ns", json!({"sharename": "s"})),
            (json!({}), &json!({"cinder": {"volumeID": "c"}}), "c", json!({})),
            (json!({}), &json!({"portworxVolume": {"volumeID": "p"}}), "p", json!({})),
            (
                json!({}),
                &json!({"vsphereVolume": {"volumePath": "[a] b", "storagePolicyName": "p"}}),
                "[a] b",
                json!({"storagepolicyname": "p"}),
            ),
        ] {
            let source = translate(&metadata, spec).unwrap().source;
            assert_eq!((source.volume_handle.as_str(), json!(source.volume_attributes)), (handle, attributes));
        }
    }

    #[test]
    fn gce_access_modes_collapse() {
        for (modes, expected) in
            [(json!(["ReadOnlyMany"]), READ_ONLY_MANY), (json!(["ReadOnlyMany", "ReadWriteMany"]), READ_WRITE_ONCE)]
        {
            let spec = json!({"gcePersistentDisk": {"pdName": "d"}, "accessModes": modes});
            assert_eq!(translate(&json!({}), &spec).unwrap().access_modes, [expected]);
        }
    }

    #[test]
    fn what_cannot_be_translated_is_an_error() {
        for spec in [
            json!({"awsElasticBlockStore": {"volumeID": "aws://zone/disk-1"}}),
            json!({"azureDisk": {"diskURI": "/d", "kind": "Shared"}}),
            json!({"azureFile": {"secretName": "x", "shareName": "s"}}),
            json!({"hostPath": {"path": "/"}}),
        ] {
            assert!(translate(&json!({}), &spec).is_err(), "{spec}");
        }
    }
}
