use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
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
    assert_eq!(
        users("reqwest"),
        ["agent-reach", "fuzz", "links", "models", "notices", "observe", "outbound", "server"].into()
    );
    assert_eq!(users("axum"), ["agent-reach", "server"].into());
    // `core` has it only to make tasks wait, and to move them between threads.
    assert!(users("tokio").is_disjoint(&["arguments", "openapi", "catalog", "policy", "insight"].into()));
}

#[test]
fn a_plain_cargo_run_starts_reach() {
    let packages = packages();
    let defaults: Vec<&str> = packages.iter().filter_map(|package| package["default_run"].as_str()).collect();
    assert_eq!(defaults, ["reach"]);
}

/// Each source file under `folder`, by its path as a module.
fn modules(folder: &Path, prefix: &str, found: &mut BTreeMap<String, String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = format!("{prefix}{}", path.file_stem().unwrap().to_str().unwrap());
        if path.is_dir() {
            modules(&path, &format!("{name}::"), found);
        } else {
            found.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

/// The modules that `source` names. The engine always names them from its root.
fn imports<'a>(source: &str, all: &'a BTreeMap<String, String>) -> BTreeSet<&'a str> {
    let code = source.split("#[cfg(test)]").next().unwrap();
    assert!(!code.contains("super::") && !code.contains("self::"), "{}", code.lines().next().unwrap());
    let mut paths = Vec::new();
    for rest in code.split("crate::").skip(1) {
        let statement = rest.split(';').next().unwrap();
        match statement.split_once('{') {
            Some((stem, names)) => paths.extend(names.split([',', '}']).map(|name| format!("{stem}{}", name.trim()))),
            None => paths.push(statement.to_owned()),
        }
    }
    let module_of = |path: &String| {
        let within = all.keys().filter(|module| *path == **module || path.starts_with(&format!("{module}::")));
        within.max_by_key(|module| module.len()).map_or("lib", String::as_str)
    };
    paths.iter().filter(|path| !path.is_empty() && !path.ends_with("::")).map(module_of).collect()
}

#[test]
fn no_files_of_the_engine_import_each_other_in_a_circle() {
    let mut all = BTreeMap::new();
    modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../engine/src"), "", &mut all);
    let mut left: BTreeMap<&str, BTreeSet<&str>> =
        all.iter().filter(|(name, _)| *name != "lib").map(|(name, source)| (&**name, imports(source, &all))).collect();
    assert!(left["pipeline"].contains("stages::vet") && left["pipeline"].contains("plans::driver"));
    assert!(left.values().all(|imported| !imported.contains("lib")), "a name is imported from `lib.rs`");
    // A file that imports none of those that are left is in no circle.
    while let Some(leaf) = left.iter().find(|(_, imported)| !imported.iter().any(|name| left.contains_key(name))) {
        let leaf = *leaf.0;
        left.remove(leaf);
    }
    assert!(left.is_empty(), "these are in a circle, or lead into one: {:?}", left.keys());
}
