use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use serde_json::Value;

fn packages() -> Vec<Value> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version", "1", "--no-deps", "--offline"])
        .output()
        .unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["packages"].as_array().unwrap().clone()
}

fn uses(package: &Value) -> impl Iterator<Item = &str> {
    package["dependencies"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|used| used["kind"].is_null())
        .map(|used| used["name"].as_str().unwrap())
}

fn short(package: &Value) -> &str {
    shortened(package["name"].as_str().unwrap())
}

fn shortened(name: &str) -> &str {
    name.trim_start_matches("agent-reach-")
}

#[test]
fn crates_depend_on_just_those_that_architecture_md_lists() {
    let rows = include_str!("../../../../ARCHITECTURE.md").lines().filter(|line| line.starts_with("| `"));
    let documented: BTreeMap<&str, BTreeSet<&str>> = rows
        .map(|row| row.split('|').map(str::trim).collect::<Vec<_>>())
        .map(|cells| (cells[1].trim_matches('`'), cells[4].split(", ").filter(|name| !name.is_empty()).collect()))
        .collect();
    let packages = packages();
    let actual = packages.iter().map(|package| {
        (short(package), uses(package).filter(|name| name.starts_with("agent-reach")).map(shortened).collect())
    });
    assert_eq!(actual.collect::<BTreeMap<&str, BTreeSet<&str>>>(), documented);
}

#[test]
fn libraries_that_do_io_stay_in_their_crates() {
    let packages = packages();
    let users = |library| {
        packages.iter().filter(|package| uses(package).any(|name| name == library)).map(short).collect::<BTreeSet<_>>()
    };
    assert_eq!(users("rusqlite"), ["links", "store"].into());
    assert_eq!(users("reqwest"), ["agent-reach", "fuzz", "links", "models", "observe", "outbound", "server"].into());
    assert_eq!(users("axum"), ["agent-reach", "server"].into());
    assert!(users("tokio").is_disjoint(&["core", "arguments", "openapi", "catalog", "policy", "insight"].into()));
}

#[test]
fn a_plain_cargo_run_starts_reach() {
    let packages = packages();
    let defaults: Vec<&str> = packages.iter().filter_map(|package| package["default_run"].as_str()).collect();
    assert_eq!(defaults, ["reach"]);
}
