//! Etcd, the API server and the controller manager, with RBAC on.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::roles::Account;
use crate::{Client, Process, Sandbox, binaries, free_port};

const START_LIMIT: Duration = Duration::from_mins(2);
const STORAGE_CONTROLLERS: &str = "persistentvolume-binder,pvc-protection,pv-protection";
const GATES: [&str; 3] = ["CrossNamespaceVolumeDataSource", "MutableCSINodeAllocatableCount", "ReadWriteOncePod"];

#[derive(Clone, Copy, PartialEq)]
pub enum Network {
    /// A free port, and only the controllers that bind and protect volumes.
    Loopback,
    /// Port 443 on the first service address, and all controllers. Only for a private network namespace.
    Private(Ipv4Addr),
}

pub struct ControlPlane {
    pub admin: Client,
    pub admin_kubeconfig: PathBuf,
    server: Mutex<Process>,
    server_flags: String,
    _others: [Process; 2],
    pub sandbox: Sandbox,
}

impl ControlPlane {
    /// The one that all tests of this process use. It also serves the snapshot and ReferenceGrant kinds.
    pub fn shared() -> &'static Self {
        static SHARED: OnceLock<Result<ControlPlane>> = OnceLock::new();
        let start = || Self::start(Network::Loopback).inspect(Self::define_custom_kinds);
        SHARED.get_or_init(start).as_ref().unwrap_or_else(|error| panic!("no control plane: {error:#}"))
    }

    pub fn start(network: Network) -> Result<Self> {
        let sandbox = Sandbox::new()?;
        let (address, port) = match network {
            Network::Loopback => (Ipv4Addr::LOCALHOST, free_port()),
            Network::Private(address) => (address, 443),
        };
        let (server, token) = (format!("https://{address}:{port}"), write_credentials(sandbox.dir(), address)?);
        let admin = Client::new(server.clone(), &fs::read(sandbox.dir().join("ca.crt"))?, token.clone())?;
        let admin_kubeconfig = write_kubeconfig(sandbox.dir(), "admin", &server, &json!({"token": token}))?;
        // Sockets in the sandbox, because etcd asks for no credentials. It wants them named like addresses.
        let etcd = "--data-dir=etcd --quota-backend-bytes=8000000000 \
                    --listen-client-urls=unix://etcd:1 --advertise-client-urls=unix://etcd:1 \
                    --listen-peer-urls=unix://etcd:2 --initial-advertise-peer-urls=unix://etcd:2 --initial-cluster=default=unix://etcd:2";
        let server_flags = server_flags(network, address, port)?;
        let (mut etcd, mut server) = (run(&sandbox, "etcd", etcd)?, run(&sandbox, "kube-apiserver", &server_flags)?);
        wait_until_ready(&admin, &mut [&mut etcd, &mut server])?;
        let controllers = if network == Network::Loopback { STORAGE_CONTROLLERS } else { "*" };
        let manager = start_controllers(&sandbox, controllers)?;
        Ok(Self { admin, admin_kubeconfig, server: server.into(), server_flags, _others: [etcd, manager], sandbox })
    }

    /// More of Kubernetes' own controllers, for as long as the process is kept.
    pub fn start_controllers(&self, names: &str) -> Result<Process> {
        start_controllers(&self.sandbox, names)
    }

    /// Kills the API server, and returns when another is ready.
    pub fn restart_server(&self) {
        let mut server = self.server.lock().unwrap();
        server.signal(crate::Signal::KILL);
        server.wait();
        *server = run(&self.sandbox, "kube-apiserver", &self.server_flags).unwrap();
        wait_until_ready(&self.admin, &mut [&mut server]).unwrap();
    }

    pub fn server_cpu_seconds(&self) -> f64 {
        self.server.lock().unwrap().cpu_seconds()
    }

    /// How many requests, other than watches, have come from service accounts.
    pub fn requests_by_programs(&self) -> usize {
        fs::read_to_string(self.sandbox.dir().join("audit.log")).unwrap_or_default().lines().count()
    }

    pub fn define_snapshot_kinds(&self) {
        for definition in snapshots::crd::all() {
            self.define(definition);
        }
    }

    fn define_custom_kinds(&self) {
        self.define_snapshot_kinds();
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        self.define(json!({
            "metadata": {
                "name": "referencegrants.gateway.networking.k8s.io",
                "annotations": {"api-approved.kubernetes.io": "unapproved, for tests"},
            },
            "spec": {
                "group": "gateway.networking.k8s.io", "scope": "Namespaced",
                "names": {"kind": "ReferenceGrant", "plural": "referencegrants"},
                "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}],
            },
        }));
    }

    fn define(&self, definition: Value) {
        let name = definition["metadata"]["name"].as_str().unwrap().to_owned();
        let created = self.admin.create("CustomResourceDefinition", &name, definition);
        let kind = created["spec"]["names"]["kind"].as_str().unwrap();
        crate::eventually("a custom kind is served", || !self.admin.get(kind, "").is_null());
    }

    /// Credentials for one program, such as `csi-attacher`, with the permissions of upstream's example.
    pub fn kubeconfig_for(&self, program: &str) -> PathBuf {
        Account::create(self, "default", program).kubeconfig(self, &self.admin.server)
    }

    pub(crate) fn kubeconfig(&self, name: &str, server: &str, token_file: &Path) -> PathBuf {
        write_kubeconfig(self.sandbox.dir(), name, server, &json!({"tokenFile": token_file})).unwrap()
    }
}

fn run(sandbox: &Sandbox, name: &str, flags: &str) -> Result<Process> {
    sandbox.spawn(Command::new(binaries::find(name)?).args(flags.split_whitespace()).current_dir(sandbox.dir()))
}

fn start_controllers(sandbox: &Sandbox, controllers: &str) -> Result<Process> {
    let flags = format!(
        "--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=1000 --kube-api-burst=1000 \
         --root-ca-file=ca.crt --service-account-private-key-file=accounts.key --flex-volume-plugin-dir=flex \
         --controllers={controllers}"
    );
    run(sandbox, "kube-controller-manager", &flags)
}

fn server_flags(network: Network, address: Ipv4Addr, port: u16) -> Result<String> {
    let placement = match network {
        Network::Loopback => "--endpoint-reconciler-type=none --disable-admission-plugins=ServiceAccount".into(),
        Network::Private(first) => {
            format!("--allow-privileged --service-cluster-ip-range={}/24", Ipv4Addr::from(first.to_bits() - 1))
        }
    };
    let gates = known_gates()?;
    Ok(format!(
        "--etcd-servers=unix://etcd:1 --bind-address={address} --advertise-address={address} --secure-port={port} \
         --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv --anonymous-auth=false \
         --authorization-mode=RBAC --service-account-issuer=outrigger --service-account-key-file=accounts.pub \
         --service-account-signing-key-file=accounts.key {placement} \
         --audit-policy-file=audit.json --audit-log-path=audit.log --audit-log-maxsize=4000 \
         --feature-gates={gates}"
    ))
}

/// An older server refuses to start with a gate that it does not know.
fn known_gates() -> Result<String> {
    let help = Command::new(binaries::find("kube-apiserver")?).arg("--help").output()?.stdout;
    let words = || help.split(|byte| !byte.is_ascii_alphabetic());
    let known = GATES.into_iter().filter(|gate| words().any(|word| word == gate.as_bytes()));
    Ok(known.map(|gate| format!("{gate}=true")).collect::<Vec<_>>().join(","))
}

fn wait_until_ready(admin: &Client, processes: &mut [&mut Process]) -> Result<()> {
    let deadline = Instant::now() + START_LIMIT;
    while !matches!(admin.request("GET", "/readyz", &Value::Null), Ok((200, _))) {
        for process in &mut *processes {
            if let Some(status) = process.exit_status() {
                bail!("the control plane ended with {status}:\n{}", process.output());
            }
        }
        ensure!(Instant::now() < deadline, "the API server is not ready after {START_LIMIT:?}");
        sleep(Duration::from_millis(100));
    }
    Ok(())
}

/// Returns the administrator's token.
fn write_credentials(dir: &Path, address: Ipv4Addr) -> Result<String> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let (server_key, accounts) = (KeyPair::generate()?, KeyPair::generate()?);
    let server =
        CertificateParams::new([address.to_string(), "localhost".into()])?.signed_by(&server_key, &authority)?;
    let token = crate::sha256(KeyPair::generate()?.serialized_der());
    let audit = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
        {"level": "None", "verbs": ["watch"]},
        {"level": "Metadata", "userGroups": ["system:serviceaccounts"]},
    ]});
    for (name, text) in [
        ("audit.json", audit.to_string()),
        ("ca.crt", authority.pem()),
        ("server.crt", server.pem()),
        ("server.key", server_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
    ] {
        fs::write(dir.join(name), text)?;
    }
    Ok(token)
}

fn write_kubeconfig(dir: &Path, name: &str, server: &str, user: &Value) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server, "certificate-authority": dir.join("ca.crt")}}],
        "users": [{"name": name, "user": user}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
    });
    let path = dir.join(format!("{name}.kubeconfig"));
    fs::write(&path, config.to_string())?;
    Ok(path)
}
