//! The build without any feature: `cargo test -p agent-reach --no-default-features --test smallest`.

#![cfg(test)]
#![cfg(not(any(
    feature = "amqp",
    feature = "graphql",
    feature = "grpc",
    feature = "local-model",
    feature = "mysql",
    feature = "nats"
)))]

use std::fs;
use std::process::Command;

use tempfile::TempDir;

/// A project whose one receptor needs no feature.
fn project() -> TempDir {
    let project = tempfile::tempdir().unwrap();
    let database = rusqlite::Connection::open(project.path().join("shop.db")).unwrap();
    database.execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY)").unwrap();
    let (succeeded, output) = reach(&project, &["init", "--source", "sql", "--name", "shop", "--spec", "shop.db"]);
    assert!(succeeded, "{output}");
    project
}

/// Whether the command succeeded, and all that it printed.
fn reach(project: &TempDir, arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_reach"));
    let ran = command.args(arguments).current_dir(project).env_clear().output().unwrap();
    (ran.status.success(), String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap())
}

fn assert_names(output: &str, feature: &str) {
    assert!(output.contains(&format!("built without the `{feature}` feature")), "{output}");
}

#[test]
fn a_receptor_that_needs_a_feature_names_it() {
    let project = project();
    let cases = [
        ("amqp", "type: queue\nurl: amqp://127.0.0.1:1\noperations: [{ id: a, publish: a }]"),
        ("nats", "type: queue\nurl: nats://127.0.0.1:1\noperations: [{ id: a, publish: a }]"),
        ("mysql", "type: sql\nurl: mysql://127.0.0.1:1/a\noperations: [{ id: a, statement: SELECT 1 }]"),
        ("graphql", "type: graphql\nbase_url: http://127.0.0.1:1\nspec: a\noperations: [{ id: a, field: Query.a }]"),
        ("grpc", "type: grpc\nbase_url: http://127.0.0.1:1\nspec: a\noperations: [{ id: a, method: A/B }]"),
    ];
    for (feature, keys) in cases {
        fs::write(project.path().join("receptors/other.yaml"), format!("id: other\n{keys}\n")).unwrap();
        let (succeeded, output) = reach(&project, &["check"]);
        assert!(!succeeded, "{output}");
        assert_names(&output, feature);
        assert!(!output.contains("unknown key"), "{output}");
    }
}

#[test]
fn an_import_that_needs_a_feature_names_it() {
    let project = project();
    let cases = [
        ("amqp", "queue", "amqp://127.0.0.1:1"),
        ("nats", "queue", "nats://127.0.0.1:1"),
        ("mysql", "sql", "mysql://127.0.0.1:1/a"),
        ("graphql", "graphql", "http://127.0.0.1:1"),
        ("grpc", "grpc", "http://127.0.0.1:1"),
    ];
    for (feature, source, spec) in cases {
        let (succeeded, output) = reach(&project, &["init", "--source", source, "--name", "other", "--spec", spec]);
        assert!(!succeeded, "{output}");
        assert_names(&output, feature);
    }
}

#[test]
fn a_local_model_names_its_feature_and_search_goes_by_keywords() {
    let project = project();
    let path = project.path().join("reach.yaml");
    let settings = fs::read_to_string(&path).unwrap();
    fs::write(path, settings + "search: { embeddings: { folder: model } }\n").unwrap();
    let (succeeded, output) = reach(&project, &["search", "orders"]);
    assert!(succeeded, "{output}");
    assert_names(&output, "local-model");
    assert!(output.contains("shop__get_orders_by_id"), "{output}");
}
