//! Holds the cluster and the driver's ledger against the promises.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cluster::quantity;
use serde_json::{Value, json};
use snapshots::markers::BEING_DELETED;
use testkit::{CONTENT, GROUP, GROUP_CONTENT, PV, PVC, SNAPSHOT, VA, World};

use super::ledger::{Ledger, attachment_key};
use super::workload::{SECRET, Thing, Workload};

const PATIENCE: Duration = Duration::from_mins(2);
const KINDS: [&str; 7] = [PVC, PV, VA, SNAPSHOT, CONTENT, GROUP, GROUP_CONTENT];

pub struct Checker<'a> {
    w: &'a World,
    ledger: &'a Ledger,
    /// The largest size seen on each volume and claim, by UID.
    sizes: BTreeMap<String, i64>,
}

impl<'a> Checker<'a> {
    pub fn new(w: &'a World, ledger: &'a Ledger) -> Self {
        Self { w, ledger, sizes: BTreeMap::new() }
    }

    fn all(&self, kind: &str) -> Vec<Value> {
        self.w.within("").list(kind)
    }

    /// What must hold at every moment.
    pub fn look(&mut self) {
        for (kind, object) in KINDS
            .iter()
            .flat_map(|kind| self.all(kind).into_iter().map(move |object| (kind, object)))
            .collect::<Vec<_>>()
        {
            self.check_for_secret(kind, &object);
            let size = object[if *kind == PV { "spec" } else { "status" }]["capacity"]["storage"].as_str();
            let Some(size) = size.and_then(|size| quantity::parse(size).ok()) else { continue };
            if self.sizes.insert(object["metadata"]["uid"].to_string(), size).is_some_and(|before| before > size) {
                self.ledger.blame(false, &format!("{kind} {} has shrunk", object["metadata"]["name"]));
            }
        }
    }

    fn check_for_secret(&self, kind: &str, object: &Value) {
        if object.to_string().contains(SECRET) {
            self.ledger.blame(false, &format!("{kind} {} holds a secret", object["metadata"]["name"]));
        }
    }

    /// What must hold once the faults have stopped.
    pub fn conclude(&mut self, workload: &mut Workload) {
        let unserved = |thing: &&Thing| !Self::is_served(workload, thing);
        self.wait("is not served", || {
            workload.things.iter().filter(unserved).map(|thing| format!("{} {}", thing.kind, thing.name)).collect()
        });
        self.look();
        // Warnings go with their namespace.
        let mut reports = self.reports();
        workload.delete_all();
        self.wait("is still there", || {
            self.follow_advice();
            self.clear_upstreams_strays();
            self.delete_namespaces_again();
            self.left_over(|object| !object["spec"].to_string().contains("\"Retain\""))
        });
        self.wait("is still open in the journal", || self.open_entries());
        reports += &self.reports();
        self.check_orphans(&reports);
        for kind in [PV, CONTENT] {
            self.w.delete(kind, "");
        }
        self.wait("keeps a finalizer", || self.left_over(|_| true));
    }

    /// A thing whose source has gone, or was never ready, may rightly wait for ever.
    fn is_served(workload: &Workload, thing: &Thing) -> bool {
        let object = workload.api(thing).get(thing.kind, &thing.name);
        let source = workload.things.iter().find(|other| Some(&other.name) == thing.source.as_ref());
        if thing.source.is_some() && source.is_none_or(|source| source.source.is_some() || thing.kind == GROUP) {
            return true;
        }
        match thing.kind {
            PVC => object["status"]["capacity"] == object["spec"]["resources"]["requests"],
            VA => object["status"]["attached"] == true,
            _ => object["status"]["readyToUse"] == true,
        }
    }

    fn left_over(&self, counts: impl Fn(&Value) -> bool) -> Vec<String> {
        let of_kind = |kind: &'static str| {
            let describe = move |object: Value| {
                format!(
                    "{kind} {} {} {}",
                    object["metadata"]["name"], object["metadata"]["finalizers"], object["status"]
                )
            };
            self.all(kind).into_iter().filter(&counts).map(describe)
        };
        KINDS.into_iter().flat_map(of_kind).collect()
    }

    /// Does what the Warning on an orphaned content says.
    fn follow_advice(&self) {
        for event in self
            .w
            .within("default")
            .list("Event")
            .iter()
            .filter(|event| event["reason"].to_string().contains("Orphaned"))
        {
            let [kind, name] =
                ["kind", "name"].map(|field| event["involvedObject"][field].as_str().unwrap_or_default());
            let annotation = if kind == CONTENT { BEING_DELETED.0 } else { BEING_DELETED.1 };
            if !self.w.get(kind, name).is_null()
                && self.ledger.book().remarks.insert(format!("{kind} {name} was reported as orphaned"))
            {
                self.w.patch(kind, name, json!({"metadata": {"annotations": {annotation: "yes"}}}));
                self.w.delete(kind, name);
            }
        }
    }

    /// Upstream makes a group member's content bare, and can end before it binds it. Ours are born bound and held.
    fn clear_upstreams_strays(&self) {
        let is_bare = |content: &&Value| {
            content["metadata"]["finalizers"].is_null() && content["spec"]["volumeSnapshotRef"]["uid"].is_null()
        };
        let upstream_has_run = self.ledger.book().upstreams_calls > 0;
        for content in self.all(CONTENT).iter().filter(is_bare).filter(|_| upstream_has_run) {
            let name = content["metadata"]["name"].as_str().unwrap_or_default();
            self.ledger.blame(true, &format!("{CONTENT} {name} was never bound"));
            self.w.delete(CONTENT, name);
        }
    }

    /// Around a restart of the API server, Kubernetes can remove a namespace that still has objects of a custom kind.
    /// Those then refuse all writes, until the namespace is back.
    fn delete_namespaces_again(&self) {
        for object in [SNAPSHOT, GROUP].into_iter().flat_map(|kind| self.all(kind)) {
            let name = object["metadata"]["namespace"].as_str().unwrap_or_default();
            let is_stranded = self.w.get("Namespace", name).is_null()
                && !self.w.within(name).list(object["kind"].as_str().unwrap_or(SNAPSHOT)).is_empty();
            if is_stranded {
                self.ledger.book().remarks.insert(format!("Kubernetes removed namespace {name} before its snapshots"));
                self.w.create("Namespace", name, json!({}));
                self.w.delete("Namespace", name);
            }
        }
    }

    fn open_entries(&self) -> Vec<String> {
        let pages =
            self.w.list("Lease").into_iter().filter(|lease| !lease["metadata"]["name"].to_string().contains("parked"));
        let keys = pages.flat_map(|page| page["metadata"]["annotations"].as_object().cloned().unwrap_or_default());
        keys.map(|(key, _)| key).filter(|key| key.starts_with("entry.journal")).collect()
    }

    fn wait(&self, complaint: &str, offenders: impl Fn() -> Vec<String>) {
        let deadline = Instant::now() + PATIENCE;
        while !offenders().is_empty() && Instant::now() < deadline {
            sleep(Duration::from_secs(1));
        }
        for offender in offenders() {
            self.ledger.blame(false, &format!("{offender} {complaint}"));
        }
    }

    /// All that tells an operator of something in doubt.
    fn reports(&self) -> String {
        let (events, leases) = (self.all("Event"), self.w.list("Lease"));
        for object in events.iter().chain(&leases) {
            self.check_for_secret("Event or Lease", object);
        }
        let warnings = events.iter().map(|event| event["message"].to_string()).filter(|text| text.contains("may hold"));
        let parked = leases.iter().filter(|lease| lease["metadata"]["name"].to_string().contains("parked"));
        warnings.chain(parked.map(Value::to_string)).collect()
    }

    fn check_orphans(&self, reports: &str) {
        let referred: String =
            [PV, CONTENT].into_iter().flat_map(|kind| self.all(kind)).map(|object| object.to_string()).collect();
        let backend = self.w.driver.backend();
        let group_or_own = |snapshot: &csi::v1::Snapshot| {
            [&snapshot.group_snapshot_id, &snapshot.snapshot_id].into_iter().find(|id| !id.is_empty()).cloned()
        };
        let attachments = backend.published.iter().map(|(volume, node)| attachment_key(volume, node));
        for id in backend
            .volumes
            .keys()
            .cloned()
            .chain(backend.snapshots.values().filter_map(group_or_own))
            .chain(attachments)
        {
            let by_upstream = self.ledger.book().by_upstream.get(&id) == Some(&true);
            if referred.contains(&id) {
                continue;
            }
            if reports.contains(id.trim_start_matches("id-")) {
                self.ledger.book().remarks.insert(format!("{id} is left, and reported as in doubt"));
            } else {
                self.ledger.blame(by_upstream, &format!("{id} has leaked"));
            }
        }
    }
}
