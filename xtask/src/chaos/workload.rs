//! What users do, in any order.

use csi::Capability;
use serde_json::{Value, json};
use testkit::{CONTENT, Client, GROUP, PV, PVC, SNAPSHOT, VA, World};

use super::ledger::Ledger;
use crate::demo::from_snapshot;

pub const SECRET: &str = "correct-horse-battery";
const NAMESPACES: usize = 4;
/// Beyond this many of a kind, one is deleted in place of each new one.
const CROWD: usize = 80;

/// An object that we made and have not deleted.
#[derive(Clone)]
pub struct Thing {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    /// What it stands for in the backend.
    backend_id: String,
    is_retained: bool,
    /// The name of the object that it is made from, which may have been deleted since.
    pub source: Option<String>,
}

pub struct Workload<'a> {
    w: &'a World,
    ledger: &'a Ledger,
    random: fastrand::Rng,
    namespaces: Vec<String>,
    nodes: [String; 2],
    pub things: Vec<Thing>,
    pub operations: usize,
}

impl<'a> Workload<'a> {
    pub fn new(w: &'a World, ledger: &'a Ledger, seed: u64) -> Self {
        w.driver.backend().capabilities.extend([Capability::GetVolume, Capability::VolumeCondition]);
        w.secret("key", SECRET);
        let secrets = |uses: &[&str]| -> Value {
            let halves = |purpose| {
                [("name", "key"), ("namespace", &w.namespace)]
                    .map(|(half, value)| (format!("csi.storage.k8s.io/{purpose}-secret-{half}"), value))
            };
            uses.iter().flat_map(halves).collect()
        };
        w.class(json!({"parameters": secrets(&["provisioner", "controller-publish", "controller-expand"])}));
        w.snapshot_classes(json!({"parameters": secrets(&["snapshotter", "group-snapshotter"])}));
        let (random, nodes) = (fastrand::Rng::with_seed(seed), ["a", "b"].map(|name| w.node(name)));
        let mut workload = Self { w, ledger, random, namespaces: Vec::new(), nodes, things: Vec::new(), operations: 0 };
        (0..NAMESPACES).for_each(|n| workload.add_namespace(&format!("first-{n}")));
        workload
    }

    /// Does one operation. Those that find nothing to work on are not counted.
    pub fn step(&mut self) {
        while self.attempt().is_none() {}
        self.operations += 1;
    }

    fn attempt(&mut self) -> Option<()> {
        match self.random.u16(..1000) {
            0..200 => self.claim(None),
            200..250 => self.pick(PVC).and_then(|source| self.claim(Some(&source))),
            250..300 => self.pick(SNAPSHOT).and_then(|source| self.claim(Some(&source))),
            300..420 => self.attach(),
            420..500 => self.resize(),
            500..620 => self.snapshot(),
            620..640 => self.group_snapshot(),
            640..650 => self.retain(),
            650..800 => self.delete_one(PVC),
            800..900 => self.delete_one(VA),
            900..985 => self.delete_one(SNAPSHOT),
            985..998 => self.delete_one(GROUP),
            _ => self.replace_namespace(),
        }
    }

    pub fn api(&self, thing: &Thing) -> Client {
        self.w.within(&thing.namespace)
    }

    /// The newest are likelier, as their work may still be in flight.
    fn pick(&mut self, kind: &str) -> Option<Thing> {
        let mut all: Vec<_> = self.things.iter().filter(|thing| thing.kind == kind).collect();
        all.drain(..if self.random.bool() { all.len().saturating_sub(4) } else { 0 });
        self.random.choice(all).cloned()
    }

    /// A claim, and the object itself.
    fn pick_bound(&mut self) -> Option<(Thing, Value)> {
        let claim = self.pick(PVC)?;
        let object = self.api(&claim).get(PVC, &claim.name);
        (object["status"]["phase"] == "Bound").then_some((claim, object))
    }

    fn create(&mut self, kind: &'static str, namespace: &str, source: Option<&Thing>, object: Value) -> Option<()> {
        if self.things.iter().filter(|thing| thing.kind == kind).count() >= CROWD {
            return self.delete_one(kind);
        }
        let name = format!("o{}", self.operations);
        let created = self.w.within(namespace).create(kind, &name, object);
        let prefix = [(PVC, "pvc"), (SNAPSHOT, "snapshot"), (GROUP, "groupsnapshot")]
            .into_iter()
            .find(|(other, _)| *other == kind);
        let backend_id =
            format!("id-{}-{}", prefix.map_or("", |(_, prefix)| prefix), created["metadata"]["uid"].as_str()?);
        self.ledger.book().protected.insert(backend_id.clone());
        let source = source.map(|source| source.name.clone());
        self.things.push(Thing { kind, namespace: namespace.into(), name, backend_id, is_retained: false, source });
        Some(())
    }

    fn claim(&mut self, source: Option<&Thing>) -> Option<()> {
        let namespace = source.map(|source| &source.namespace).or(self.random.choice(&self.namespaces))?.clone();
        let from = source.map(|source| {
            if source.kind == PVC { json!({"kind": PVC, "name": source.name}) } else { from_snapshot(&source.name) }
        });
        let size = if source.is_some() { "1Ti" } else { "1Gi" };
        let spec = json!({"storageClassName": self.w.namespace, "accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}, "dataSource": from});
        let metadata = json!({
            "labels": {"batch": format!("b{}", self.operations / 15)},
            "annotations": {"volume.kubernetes.io/storage-provisioner": self.w.driver_name()},
        });
        self.create(PVC, &namespace, source, json!({"metadata": metadata, "spec": spec}))
    }

    fn attach(&mut self) -> Option<()> {
        let ((claim, object), node) = (self.pick_bound()?, self.random.choice(&self.nodes)?.clone());
        // Kubernetes makes one attachment for each volume and node, and one more only after that has gone.
        let volume = &object["spec"]["volumeName"];
        let is_same = |other: &Value| {
            other["spec"]["nodeName"] == node && other["spec"]["source"]["persistentVolumeName"] == *volume
        };
        let spec =
            json!({"attacher": self.w.driver_name(), "nodeName": node, "source": {"persistentVolumeName": volume}});
        (!self.w.list(VA).iter().any(is_same)).then(|| self.create(VA, "", Some(&claim), json!({"spec": spec})))?
    }

    fn resize(&mut self) -> Option<()> {
        let (claim, _) = self.pick_bound().filter(|(claim, _)| claim.source.is_none())?;
        let size = format!("{}Mi", 1025 + self.operations);
        self.api(&claim).patch(PVC, &claim.name, json!({"spec": {"resources": {"requests": {"storage": size}}}}));
        Some(())
    }

    fn snapshot(&mut self) -> Option<()> {
        let claim = self.pick(PVC)?;
        let spec =
            json!({"volumeSnapshotClassName": self.w.namespace, "source": {"persistentVolumeClaimName": claim.name}});
        self.create(SNAPSHOT, &claim.namespace, Some(&claim), json!({"spec": spec}))
    }

    fn group_snapshot(&mut self) -> Option<()> {
        let (claim, mut object) = self.pick_bound()?;
        let source = json!({"selector": {"matchLabels": object["metadata"]["labels"].take()}});
        let spec = json!({"volumeGroupSnapshotClassName": self.w.namespace, "source": source});
        self.create(GROUP, &claim.namespace, Some(&claim), json!({"spec": spec}))
    }

    fn retain(&mut self) -> Option<()> {
        let thing = if self.random.bool() {
            let (claim, object) = self.pick_bound()?;
            self.w.patch(
                PV,
                object["spec"]["volumeName"].as_str()?,
                json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}),
            );
            claim
        } else {
            let snapshot = self.pick(SNAPSHOT)?;
            let status = self.api(&snapshot).get(SNAPSHOT, &snapshot.name)["status"].take();
            self.w.patch(
                CONTENT,
                status["boundVolumeSnapshotContentName"].as_str()?,
                json!({"spec": {"deletionPolicy": "Retain"}}),
            );
            snapshot
        };
        self.things.iter_mut().find(|other| other.name == thing.name).map(|thing| thing.is_retained = true)
    }

    fn delete_one(&mut self, kind: &str) -> Option<()> {
        let thing = self.pick(kind)?;
        self.give_up(|other| other.name == thing.name);
        self.api(&thing).delete(thing.kind, &thing.name);
        Some(())
    }

    fn give_up(&mut self, is_meant: impl Fn(&Thing) -> bool) {
        for thing in self.things.extract_if(.., |thing| is_meant(thing)).filter(|thing| !thing.is_retained) {
            self.ledger.book().protected.remove(&thing.backend_id);
        }
    }

    fn add_namespace(&mut self, suffix: &str) {
        let name = self.w.unique(suffix);
        self.w.create("Namespace", &name, json!({}));
        self.namespaces.push(name);
    }

    fn replace_namespace(&mut self) -> Option<()> {
        let doomed = self.random.choice(&self.namespaces)?.clone();
        self.delete_namespace(&doomed);
        self.add_namespace(&self.operations.to_string());
        Some(())
    }

    fn delete_namespace(&mut self, name: &str) {
        self.give_up(|thing| thing.namespace == name);
        self.namespaces.retain(|other| other != name);
        self.w.delete("Namespace", name);
    }

    pub fn delete_all(&mut self) {
        while self.delete_one(VA).is_some() {}
        while let Some(name) = self.namespaces.pop() {
            self.delete_namespace(&name);
        }
    }
}
