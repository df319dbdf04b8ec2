use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use crate::support::*;

#[test]
fn an_edit_comes_into_force_without_dropping_a_call() {
    let project = Project::with_receptor(SHOP);
    let meeting = project.upstream.meet();
    let gateway = project.serve();
    std::thread::scope(|scope| {
        let running = scope.spawn(|| gateway.call("note", json!({})));
        meeting.wait();
        project.edit("receptors/api.yaml", "id: note", "id: memo");
        gateway.await_log("reloaded");
        meeting.wait();
        assert_eq!(running.join().unwrap()["status"], "success");
    });
    assert_says(&gateway.call("note", json!({}))["error"], "TOOL_NOT_AVAILABLE");
    let held = gateway.call("refund", json!({ "amount": 1 }));
    assert_says(&held["approval"]["url"], &gateway.address);
}

#[test]
fn a_broken_edit_leaves_the_old_catalog_in_force_and_says_why() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let count = || gateway.get(AGENT, "/v1/tools").1["tools"].as_array().unwrap().len();
    project.write("receptors/more.yaml", format!("id: more\ntype: http\nbase_ulr: {}\n{SHOP}", project.upstream.url));
    assert_says(gateway.await_log("not in force"), "more.yaml:3: error: unknown key `base_ulr`");
    assert_eq!(count(), 3);
    project.edit("receptors/more.yaml", "base_ulr", "base_url");
    gateway.await_log("reloaded");
    assert_eq!(count(), 6);
    std::fs::remove_file(project.path("receptors/more.yaml")).unwrap();
    gateway.await_log("reloaded");
    assert_eq!(count(), 3);
    project.edit("reach.yaml", "127.0.0.1:0", "127.0.0.1:1");
    assert_says(gateway.await_log("reloaded"), "take a restart");
}

#[test]
fn a_changed_secret_is_used_without_a_restart() {
    let project = Project::with_receptor(&format!(
        "auth: {{ type: bearer, token: {{ secret: token }} }}\nheaders: {{ X-Key: {{ file: key.txt }} }}{SHOP}"
    ));
    project.write("key.txt", "one");
    let gateway = project.serve();
    assert_eq!(gateway.call("note", json!({}))["error"]["code"], "UPSTREAM_AUTH");
    project.set_secret("api", "token", "stored\r\n");
    gateway.await_log("reloaded");
    project.write("key.txt", "two");
    gateway.await_log("reloaded");
    gateway.call("note", json!({}));
    assert_has(
        &json!(project.upstream.take_one().headers),
        json!({ "authorization": "Bearer stored", "x-key": "two" }),
    );
}

#[test]
fn an_agent_on_stdio_loses_a_role_that_is_taken_from_it() {
    let project = Project::with_receptor(SHOP);
    let mut process = project
        .command(&["mcp", "--as", "agent"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut stdin, mut answers) =
        (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
    let mut list = || {
        writeln!(stdin, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" })).unwrap();
        answers.next().unwrap().unwrap()
    };
    assert_says(list(), "api__note");
    project.edit("reach.yaml", "roles: [worker] }", "roles: [] }");
    assert!(BufReader::new(process.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("reloaded")));
    assert!(!list().contains("api__note"));
    drop(stdin);
    assert!(process.wait().unwrap().success());
}
