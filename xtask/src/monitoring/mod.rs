//! Checks `deploy/monitoring` against real programs and a real Prometheus.

mod prometheus;
mod scene;

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use prometheus::Prometheus;
use scene::{Scene, Target};
use serde_json::Value;
use testkit::{Sandbox, eventually, http_get};

use crate::{build, run, step};

pub fn check() -> Result<()> {
    which::which("promtool").context("this needs Debian's package prometheus")?;
    let (programs, sandbox) = (build::programs(|command| command)?, Sandbox::new()?);
    let rules = read("alerts.yaml")?["spec"].take();
    step("The alert rules passed their tests", || test_rules(sandbox.dir(), &rules))?;
    let scene = step("Started the programs on a control plane", || Scene::start(&programs))?;
    // A rate needs a series to be seen before it grows.
    scene.play("first");
    let prometheus = step("Prometheus scraped each program, by the PodMonitor's rules", || {
        Prometheus::start(&sandbox, &scene.targets, &read("podmonitor.yaml")?)
    })?;
    scene.play("second");
    step("Each page passed promtool, and its series are in the manual", || {
        scene.targets.iter().try_for_each(|target| check_page(sandbox.dir(), target).context(target.program))
    })?;
    let queries = [alert_series(&rules)?, dashboard_queries(&read("dashboard.json")?)?].concat();
    step(&format!("All {} dashboard queries and alert series gave data", queries.len()), || {
        for query in &queries {
            eventually(&format!("{query} gives data"), || prometheus.values(query).iter().any(|value| !value.is_nan()));
        }
        Ok(())
    })
}

fn read(name: &str) -> Result<Value> {
    serde_saphyr::from_str(&fs::read_to_string(Path::new("deploy/monitoring").join(name))?).context(name.to_owned())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn alerts(rules: &Value) -> impl Iterator<Item = &Value> {
    items(&rules["groups"]).flat_map(|group| items(&group["rules"]))
}

fn test_rules(dir: &Path, rules: &Value) -> Result<()> {
    let tests = read("alerts.test.yaml")?;
    let cases: Vec<_> = items(&tests["tests"]).flat_map(|test| items(&test["alert_rule_test"])).collect();
    for name in alerts(rules).map(|alert| &alert["alert"]) {
        let has_case = |fires| {
            cases.iter().any(|case| case["alertname"] == *name && items(&case["exp_alerts"]).next().is_some() == fires)
        };
        ensure!(has_case(true) && has_case(false), "{name} needs a test where it fires, and one where it does not");
    }
    fs::write(dir.join("rules.yaml"), rules.to_string())?;
    fs::write(dir.join("tests.yaml"), tests.to_string())?;
    run(Command::new("promtool").args(["test", "rules", "tests.yaml"]).current_dir(dir).stdout(Stdio::null()))
}

fn check_page(dir: &Path, target: &Target) -> Result<()> {
    let (_, page) = http_get(target.port, "/metrics").context("no answer")?;
    let manual = fs::read_to_string("docs/metrics.md")?;
    for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()) {
        ensure!(manual.contains(&format!("`{name}`")), "docs/metrics.md lacks {name}");
    }
    fs::write(dir.join("page"), page)?;
    run(Command::new("promtool").args(["check", "metrics"]).stdin(File::open(dir.join("page"))?))
}

/// Each `name{labels}` in an expression.
fn selectors(expression: &str) -> Vec<String> {
    let selector = |piece: &str| {
        let name = piece[..piece.find('{')?].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        Some(piece[name.len()..].to_owned())
    };
    expression.split_inclusive('}').filter_map(selector).collect()
}

fn alert_series(rules: &Value) -> Result<Vec<String>> {
    let mut series = Vec::new();
    for alert in alerts(rules) {
        let found = selectors(alert["expr"].as_str().unwrap_or_default());
        ensure!(!found.is_empty(), "{} selects no series by label", alert["alert"]);
        series.extend(found);
    }
    Ok(series)
}

fn dashboard_queries(dashboard: &Value) -> Result<Vec<String>> {
    let variables = items(&dashboard["templating"]["list"]).filter_map(|variable| variable["query"].as_str());
    let mut queries: Vec<_> = variables.flat_map(selectors).collect();
    for panel in items(&dashboard["panels"]).filter(|panel| panel["type"] != "row") {
        let found: Vec<_> = items(&panel["targets"]).filter_map(|target| target["expr"].as_str()).collect();
        ensure!(!found.is_empty(), "the panel {} has no query", panel["title"]);
        queries.extend(found.into_iter().map(String::from));
    }
    let values =
        [("$namespace", prometheus::NAMESPACE), ("$workload", prometheus::WORKLOAD), ("$__rate_interval", "5m")];
    let fill = |query| values.iter().fold(query, |query: String, (name, value)| query.replace(name, value));
    Ok(queries.into_iter().map(fill).collect())
}

#[test]
fn selectors_are_found_inside_an_expression() {
    let found = selectors(r#"sum by (a) (rate(x_total{code=~"5..|none"}[5m])) / up{job="b"} > 0.1"#);
    assert_eq!(found, [r#"x_total{code=~"5..|none"}"#, r#"up{job="b"}"#]);
}
