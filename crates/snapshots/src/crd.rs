//! The CustomResourceDefinitions, derived from [`api`](crate::api).

use cluster::view::View;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};

use crate::api;

const RULES: &str = "x-kubernetes-validations";
const AGE: Column = ("Age", ".metadata.creationTimestamp", "date");
const READY: Column = ("ReadyToUse", ".status.readyToUse", "boolean");
const TAKEN: Column = ("CreationTime", ".status.creationTime", "date");
const POLICY: Column = ("DeletionPolicy", ".spec.deletionPolicy", "string");
const DRIVER: Column = ("Driver", ".spec.driver", "string");
const CLASS_COLUMNS: &[Column] =
    &[("Driver", ".driver", "string"), ("DeletionPolicy", ".deletionPolicy", "string"), AGE];

/// A heading, a path and a type.
type Column = (&'static str, &'static str, &'static str);

struct Definition {
    short_names: &'static [&'static str],
    columns: &'static [Column],
    /// The number of the review that admitted the kind to a `k8s.io` group. The API server asks for a link to it.
    approval: u32,
    /// Turns the `v1` schema into that of `v1beta1`.
    as_beta: fn(&mut Value),
}

pub fn all() -> [Value; 6] {
    let class =
        |short_names, approval| Definition { short_names, approval, columns: CLASS_COLUMNS, as_beta: strip_rules };
    [
        SNAPSHOT.of::<api::VolumeSnapshot>(),
        CONTENT.of::<api::VolumeSnapshotContent>(),
        class(&["vsclass", "vsclasses"], 814).of::<api::VolumeSnapshotClass>(),
        GROUP.of::<api::VolumeGroupSnapshot>(),
        GROUP_CONTENT.of::<api::VolumeGroupSnapshotContent>(),
        class(&["vgsclass", "vgsclasses"], 1337).of::<api::VolumeGroupSnapshotClass>(),
    ]
}

const SNAPSHOT: Definition = Definition {
    short_names: &["vs"],
    columns: &[
        READY,
        ("SourcePVC", ".spec.source.persistentVolumeClaimName", "string"),
        ("SourceSnapshotContent", ".spec.source.volumeSnapshotContentName", "string"),
        ("RestoreSize", ".status.restoreSize", "string"),
        ("SnapshotClass", ".spec.volumeSnapshotClassName", "string"),
        ("SnapshotContent", ".status.boundVolumeSnapshotContentName", "string"),
        TAKEN,
        AGE,
    ],
    approval: 814,
    as_beta: |schema| {
        strip_rules(schema);
        remove(&mut field(schema, "status")["properties"], "volumeGroupSnapshotName");
    },
};

const CONTENT: Definition = Definition {
    short_names: &["vsc", "vscs"],
    columns: &[
        READY,
        ("RestoreSize", ".status.restoreSize", "integer"),
        POLICY,
        DRIVER,
        ("VolumeSnapshotClass", ".spec.volumeSnapshotClassName", "string"),
        ("VolumeSnapshot", ".spec.volumeSnapshotRef.name", "string"),
        ("VolumeSnapshotNamespace", ".spec.volumeSnapshotRef.namespace", "string"),
        AGE,
    ],
    approval: 955,
    as_beta: |schema| {
        strip_rules(schema);
        remove(field(schema, "spec.volumeSnapshotRef"), "x-kubernetes-map-type");
        remove(&mut field(schema, "spec")["properties"], "sourceVolumeMode");
        remove(&mut field(schema, "status")["properties"], "volumeGroupSnapshotHandle");
    },
};

const GROUP: Definition = Definition {
    short_names: &["vgs"],
    columns: &[
        READY,
        ("VolumeGroupSnapshotClass", ".spec.volumeGroupSnapshotClassName", "string"),
        ("VolumeGroupSnapshotContent", ".status.boundVolumeGroupSnapshotContentName", "string"),
        TAKEN,
        AGE,
    ],
    approval: 1337,
    as_beta: |schema| strip_rules(field(schema, "status")),
};

const GROUP_CONTENT: Definition = Definition {
    short_names: &["vgsc", "vgscs"],
    columns: &[
        READY,
        POLICY,
        DRIVER,
        ("VolumeGroupSnapshotClass", ".spec.volumeGroupSnapshotClassName", "string"),
        ("VolumeGroupSnapshotNamespace", ".spec.volumeGroupSnapshotRef.namespace", "string"),
        ("VolumeGroupSnapshot", ".spec.volumeGroupSnapshotRef.name", "string"),
        AGE,
    ],
    approval: 1337,
    as_beta: |schema| {
        for path in ["spec.driver", "spec.volumeGroupSnapshotClassName", "status"] {
            strip_rules(field(schema, path));
        }
        let reference_rules = &mut field(schema, "spec.volumeGroupSnapshotRef")[RULES];
        *reference_rules = json!([reference_rules[0]]);
        let mut members = remove(&mut field(schema, "status")["properties"], "volumeSnapshotInfoList");
        for newer in ["creationTime", "readyToUse", "restoreSize"] {
            remove(&mut members["items"]["properties"], newer);
        }
        members["items"]["required"] = json!(["snapshotHandle", "volumeHandle"]);
        *field(schema, "status.volumeSnapshotHandlePairList") = members;
    },
};

impl Definition {
    fn of<V: View + JsonSchema>(&self) -> Value {
        let (kind, current) = (V::KIND, schema::<V>());
        let mut beta = current.clone();
        (self.as_beta)(&mut beta);
        let version = |name, schema: &Value, served, storage| self.version(name, schema, served, storage);
        let versions = if kind.name.contains("Group") {
            let stored = version("v1beta2", &current, true, true);
            vec![version("v1", &current, true, false), version("v1beta1", &beta, true, false), stored]
        } else {
            vec![version("v1", &current, true, true), version("v1beta1", &beta, false, false)]
        };
        let approval = format!("https://github.com/kubernetes-csi/external-snapshotter/pull/{}", self.approval);
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {
                "name": format!("{}.{}", kind.plural, kind.group()),
                "annotations": {"api-approved.kubernetes.io": approval},
            },
            "spec": {
                "group": kind.group(),
                "scope": if kind.name.ends_with("Snapshot") { "Namespaced" } else { "Cluster" },
                "names": {
                    "kind": kind.name, "listKind": format!("{}List", kind.name), "plural": kind.plural,
                    "singular": kind.name.to_lowercase(), "shortNames": self.short_names,
                },
                "versions": versions,
            },
        })
    }

    fn version(&self, name: &str, schema: &Value, served: bool, storage: bool) -> Value {
        let column = |(name, path, kind): &Column| json!({"name": name, "jsonPath": path, "type": kind});
        let has_status = !schema["properties"]["status"].is_null();
        let mut version = json!({
            "name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": schema},
            "subresources": if has_status { json!({"status": {}}) } else { json!({}) },
            "additionalPrinterColumns": self.columns.iter().map(column).collect::<Value>(),
        });
        if name == "v1beta1" {
            version["deprecated"] = true.into();
        }
        version
    }
}

fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let generator = settings.with_transform(RecursiveTransform(as_kubernetes_has_it)).into_generator();
    let mut schema = generator.into_root_schema_for::<T>().to_value();
    for (name, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        *field(&mut schema, name) = json!({"type": kind});
    }
    schema
}

/// A field is present or absent, never null, and the defaults are only for decoding.
fn as_kubernetes_has_it(schema: &mut Schema) {
    for key in ["nullable", "default", "title"] {
        schema.remove(key);
    }
}

fn field<'a>(schema: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(schema, |schema, name| &mut schema["properties"][name])
}

fn remove(object: &mut Value, key: &str) -> Value {
    object.as_object_mut().and_then(|fields| fields.remove(key)).unwrap_or_default()
}

fn strip_rules(schema: &mut Value) {
    remove(schema, RULES);
    schema.as_object_mut().into_iter().flat_map(|fields| fields.values_mut()).for_each(strip_rules);
}
