//! `outrigger check` on files, and the habits that all commands share.
#![allow(clippy::unwrap_used, reason = "tests")]

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

const PROGRAM: &str = env!("CARGO_BIN_EXE_outrigger");
const DRIVER: &str = include_str!("fixtures/driver.yaml");

/// The exit status, and all that was printed.
fn outrigger(words: &str, input: impl AsRef<[u8]>) -> (i32, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    let output = Command::new(PROGRAM).args(words.split(' ')).stdin(file.reopen().unwrap()).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn edited(old: &str, new: &str) -> String {
    assert!(DRIVER.contains(old), "{old}");
    DRIVER.replacen(old, new, 1)
}

/// As `container level: text`.
fn findings(manifests: &str) -> Vec<String> {
    let report: Value = serde_json::from_str(&outrigger("check -o json", manifests).1).unwrap();
    assert_eq!(report["problems"], json!([]));
    let of = |sidecar: &Value| {
        let line = |found: &Value| format!("{} {}: {}", sidecar["container"], found["level"], found["text"]);
        sidecar["findings"].as_array().unwrap().iter().map(|found| line(found).replace('"', "")).collect::<Vec<_>>()
    };
    report["sidecars"].as_array().unwrap().iter().flat_map(of).collect()
}

#[track_caller]
fn assert_findings(table: &[(&str, &str, &[&str])]) {
    for (old, new, expected) in table {
        let found = findings(&edited(old, new));
        let agree = found.len() == expected.len() && found.iter().zip(*expected).all(|(a, b)| a.starts_with(b));
        assert!(agree, "{new}: {found:#?}");
    }
}

#[test]
fn yaml_is_read_however_it_was_saved() {
    let (status, plain) = outrigger("check", DRIVER);
    assert!(status == 0 && plain.contains("2 sidecars: 0 blocked, 0 with warnings, 0 not fully checked"), "{plain}");
    assert_eq!(
        outrigger("check", edited("kind: Deployment", "kind: Rollout")).1,
        plain.replace("Deployment", "Rollout")
    );
    let wide = format!("\u{feff}{DRIVER}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        DRIVER.replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{DRIVER}").into(),
        format!("{DRIVER}---\n# nothing\n---\nreplicas: 2\n---\ntext\n").into(),
        edited("      nodeSelector: {kubernetes.io/os: linux}", "      nodeSelector:").into(),
        wide,
    ] {
        assert_eq!(outrigger("check -f -", saved), (0, plain.clone()));
    }
}

#[test]
fn what_would_not_start_is_a_blocker() {
    let (timeout, command) = ("--timeout=1m", "command: [/csi-attacher]");
    let probe = "livenessProbe: {exec: {command: [sh, -c, ls]}}";
    assert_findings(&[
        ("os: linux", "os: windows", &["provisioner blocker: This is a Windows", "attacher blocker: This is a Win"]),
        (command, "command: [/bin/sh, -c]", &["attacher blocker: The command runs /bin/sh"]),
        (command, "command: [/usr/bin/csi-attacher]", &["attacher blocker: The command runs /usr/bin/"]),
        (command, probe, &["attacher blocker: The liveness probe runs sh"]),
        (command, "lifecycle: {preStop: {exec: {command: [rm]}}}", &["attacher warning: The preStop hook"]),
        (timeout, "--nope", &["provisioner blocker: The flags are refused: unknown flag --nope"]),
        (timeout, "--timeout=$(UNSET)", &["provisioner blocker: The flags are refused: invalid value '$(UNSET)'"]),
        (timeout, "--node-deployment", &["provisioner blocker: --node-deployment needs the environment variable"]),
        (timeout, "--metrics-address=:1", &["provisioner blocker: --http-endpoint and --metrics-address"]),
        (timeout, "--logtostderr", &["provisioner note: --logtostderr has no effect"]),
        (timeout, "--feature-gates=HonorPVReclaimPolicy=true", &["provisioner note: The feature gate HonorPV"]),
        ("v5.2.0", "v3.6.0", &["provisioner warning: Topology is off by default in v3.6.0"]),
        ("env: [*address]", "env: [*address, {name: HTTPS_PROXY, value: p}]", &["attacher warning: HTTPS_PROXY"]),
        ("env: [*address]", "envFrom: [{}]", &["attacher unchecked: -csi-address: the manifest does not tell"]),
    ]);
}

#[test]
fn roles_are_compared_with_what_is_used() {
    let (leases, journal) = ("[get, list, watch, create, update]", "provisioner warning: May not create leases");
    let (account, lease_role) = ("ServiceAccount, name: controller, namespace: storage", "{kind: Role, name: leases}");
    assert_findings(&[
        (leases, "[get, list, watch, update]", &[journal, "attacher blocker: May not create leases"]),
        (leases, "[get, create, update]", &["attacher note: May not list, watch leases"]),
        (
            "resources: [leases]",
            "resources: [leases], resourceNames: [x]",
            &["provisioner warning: May not get, create, update", "attacher blocker: May not create l"],
        ),
        (
            "--timeout=1m",
            "--leader-election-namespace=other",
            &["provisioner warning: May not get, create, update leases.coordination.k8s.io in other"],
        ),
        (
            "[nodes, secrets], verbs: [get, list, watch]",
            "[nodes, secrets], verbs: [get, list]",
            &["provisioner warning: May not watch nodes: changes are found late"],
        ),
        (account, "Group, name: 'system:serviceaccounts:storage'", &[]),
        (account, "User, name: 'system:serviceaccount:storage:controller'", &[]),
        (
            lease_role,
            "{kind: ClusterRole, name: elsewhere}",
            &["provisioner unchecked: Permissions: the rules of ClusterRole elsewhere", "attacher unchecked"],
        ),
        (
            "serviceAccountName: controller",
            "serviceAccountName: other",
            &["provisioner unchecked: Permissions: the input binds no role", "attacher unchecked"],
        ),
    ]);
    let elsewhere = findings(&edited(account, "ServiceAccount, name: controller, namespace: other"));
    assert!(
        elsewhere.iter().any(|found| found.starts_with("attacher blocker: May not patch volumeattachments/status"))
    );
}

#[test]
fn several_programs_in_one_container_are_each_checked() {
    let command = "command: [/outrigger, run, '--controllers=attacher,health-monitor', --enable-node-watcher]";
    assert_findings(&[("command: [/csi-attacher]", command, &["attacher warning: May not list pods"])]);
}

#[test]
fn the_images_block_leaves_out_what_a_blocked_container_needs() {
    let windows = "---\nkind: Pod\nspec: {os: {name: windows}, containers: [{image: registry.k8s.io/sig-storage/csi-attacher:v4}]}";
    let (status, block) = outrigger("check --images --registry mirror:5000/ours/", format!("{DRIVER}{windows}"));
    let name = "registry.k8s.io/sig-storage/csi-provisioner";
    let expected =
        json!({"images": [{"name": name, "newName": "mirror:5000/ours/csi-provisioner", "newTag": "v6.3.0"}]});
    assert_eq!((status, serde_saphyr::from_str::<Value>(&block).unwrap()), (1, expected));
    assert!(block.contains("# Left out: registry.k8s.io/sig-storage/csi-attacher"), "{block}");
}

#[test]
fn bad_input_gets_its_line_and_cause_and_never_its_content() {
    let laughs = (1..12).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
    });
    for (input, expected) in [
        ("kind: Secret\nstringData:\n  key: hunter2\n bad: [".into(), "input:4: not valid YAML"),
        ("kind: Pod\n{{- if .Values.on }}\nspec: {}\n{{- end }}".into(), "input:2: an unrendered template"),
        (edited("example.com/driver:1.0", "'{{ .Values.image }}'"), "input:2: Deployment controller: an unrendered"),
        (edited("[*address]", "[PASSWORD=hunter2]"), "spec.template.spec.containers[2].env[0] should be a map"),
        ("[".repeat(100_000), "nested deeper than the limit of 64 levels"),
        (laughs, "aliases expand beyond the limit"),
        (edited("kind: Deployment", "Kind: Deployment"), "input:2: an object has no kind"),
        (edited("-leader-election", &"word,".repeat(1000)), "more than the limit of 1000 arguments"),
        (" ".repeat((16 << 20) + 1), "larger than the limit of 16 MiB"),
        (String::new(), "no CSI sidecar among the 0 objects"),
    ] {
        let (status, text) = outrigger("check", input);
        assert!(status == 2 && text.contains(expected) && !text.contains("hunter2"), "{expected}: {text}");
    }
}

#[test]
fn one_bad_file_stops_no_other() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("old")).unwrap();
    for (name, text) in [("a.yaml", "a: ["), ("b.YML", DRIVER), ("notes.txt", "["), ("old/c.yaml", DRIVER)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (flag, found) in [("-f", "2 sidecars"), ("-R", "4 sidecars")] {
        let (status, text) = outrigger(&format!("check {flag} {0} {0}/absent", folder.path().display()), "");
        let told = [found, "a.yaml:1: not valid YAML", "absent: No such file"].iter().all(|part| text.contains(part));
        assert!(status == 2 && told && !text.contains("notes.txt"), "{text}");
    }
}

#[test]
fn a_pipe_gets_no_control_characters_and_may_close() {
    let (_, text) = outrigger("check", edited("name: attacher", r#"name: "a\e[2J""#));
    assert!(text.contains(r"a\u001b[2J") && !text.contains('\u{1b}'), "{text}");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let output = Command::new(PROGRAM).arg("check").arg(fixture).stdin(Stdio::null()).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
}

#[test]
fn it_is_a_kubectl_plugin_with_completions() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-outrigger");
    std::os::unix::fs::symlink(PROGRAM, &plugin).unwrap();
    let help = String::from_utf8(Command::new(plugin).arg("--help").output().unwrap().stdout).unwrap();
    assert!(help.contains("Usage: kubectl outrigger") && help.contains("\n  run "), "{help}");
    let (status, script) = outrigger("completion bash", "");
    assert!(status == 0 && script.contains("--csi-address"));
}
