use std::process::{Command, Stdio};

use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[test]
fn a_signal_lets_a_write_end_and_a_second_one_does_not() {
    for (signals, code) in [(1, 0), (2, 130)] {
        let project = Project::with_receptor(SHOP);
        let (meeting, gateway) = (project.upstream.meet(), project.serve());
        let request =
            gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).json(&json!({ "tool": "api__note" }));
        let call = std::thread::spawn(|| request.send().is_ok());
        meeting.wait();
        gateway.terminate();
        gateway.await_log("stopping");
        if signals == 1 {
            _ = meeting.wait()
        } else {
            gateway.terminate()
        }
        assert_eq!((gateway.exit_code(), call.join().unwrap()), (Some(code), signals == 1));
    }
}

#[test]
fn a_command_that_is_interrupted_still_records_how_its_write_ended() {
    let project = Project::with_receptor(SHOP);
    let meeting = project.upstream.meet();
    let mut call = project.command(&["call", "api__note", "--as", "agent"]).stdout(Stdio::null()).spawn().unwrap();
    meeting.wait();
    Command::new("sh").args(["-c", &format!("kill {}", call.id())]).status().unwrap();
    meeting.wait();
    assert!(call.wait().unwrap().success());
    assert_eq!(project.audit()[1]["status"], "success");
}

#[test]
fn stdio_refuses_a_request_past_a_limit_under_its_id_and_drops_a_poll_at_the_end() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { request: 1 KiB }\n");
    let held = project.run(&["call", "api__refund", "--as", "agent", "--args", r#"{"amount":1}"#, "--json"]).json();
    let call = |id: u32, arguments: String| {
        format!(
            r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"get_call","arguments":{arguments}}},"id":{id}}}"#
        ) + "\n"
    };
    let input = [
        call(1, json!("x".repeat(9000)).to_string()),
        call(2, "[".repeat(200) + &"]".repeat(200)),
        call(3, json!({ "call_id": held["call_id"], "wait_seconds": 50 }).to_string()),
    ];
    let answers = project.run_with_input(&["mcp", "--as", "agent"], input.concat().into()).ok().json_lines();
    assert_has(&answers.into(), json!([{ "id": 1, "error": {} }, { "id": 2, "error": {} }]));
}

#[test]
fn a_gateway_whose_store_was_removed_is_not_ready_and_sends_nothing() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    assert_eq!(gateway.get("", "/readyz").0, 200);
    std::fs::remove_dir_all(project.path(".reach")).unwrap();
    assert_eq!([gateway.get("", "/readyz").0, gateway.get("", "/healthz").0], [503, 200]);
    gateway.post(AGENT, "/v1/calls", &json!({ "tool": "api__note" }));
    assert!(project.upstream.take().is_empty());
}
