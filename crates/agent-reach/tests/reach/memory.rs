//! The limit on JSON values, and the memory that requests and replies in flight share.

use std::io::Write;
use std::sync::{Arc, Barrier};

use reach_core::{Code, Delivery};
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const OVER: &str = "700000 JSON values";

/// A list that is just past 700,000 values in half a megabyte.
fn tiny() -> String {
    format!("[{}[]]", "[],".repeat(233_333))
}

#[test]
fn a_request_of_too_many_values_is_refused_at_every_door() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    for path in ["/v1/calls", "/v1/plans", "/v1/handoffs", "/v1/search", "/mcp", "/a2a"] {
        for value in [tiny(), json!(tiny()).to_string()] {
            let request = gateway.request(Method::POST, path).bearer_auth(AGENT);
            let (status, problem) = Gateway::send(request.body(format!(r#"{{"arguments":{value}}}"#)));
            assert_eq!(status, 413, "{path}");
            assert_says(&problem["detail"], OVER);
        }
    }
    let line = format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{},"id":7}}"#, tiny());
    let answer = project.run_with_input(&["mcp", "--as", "agent"], line.into()).ok().json();
    assert_eq!(answer["id"], 7);
    assert_says(&answer["error"]["message"], OVER);
    assert!(project.upstream.take().is_empty());
}

#[test]
fn a_reply_of_too_many_values_fails_a_read_and_leaves_a_write_in_doubt() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { reply: 4 MiB }\n").sending_every_call();
    let gateway = project.serve();
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    deflated.write_all(tiny().as_bytes()).unwrap();
    let replies = [
        Answer::typed(200, "application/json", tiny()),
        Answer::json(200, json!({ "text": tiny() })),
        Answer::typed(200, "application/json", deflated.finish().unwrap()).with("content-encoding", "deflate"),
    ];
    for reply in replies {
        project.upstream.answer(reply);
        let read = gateway.call("get", json!({ "id": "1" }));
        assert_eq!(gist(&read), "TOO_LARGE");
        assert_says(&read["error"]["message"], OVER);
    }
    assert_eq!(gateway.call("note", json!({}))["status"], "unknown");
}

#[test]
fn the_output_of_a_program_is_counted_too() {
    let project = Project::new().with_settings("limits: { reply: 4 MiB }\n");
    project.write("tiny.json", tiny());
    let keys = "command: [/bin/cat, tiny.json], sandbox: none, operations: [{ id: all, level: read }]";
    project.write("receptors/api.yaml", format!("{{ id: api, type: process, {keys} }}"));
    assert_says(&project.serve().call("all", json!({}))["error"]["message"], OVER);
}

#[test]
fn rows_are_cut_at_the_limit_on_values() {
    let project = Project::new().with_settings("limits: { reply: 4 MiB }\n");
    let database = rusqlite::Connection::open(project.path("shop.db")).unwrap();
    database.execute_batch("CREATE TABLE notes (body JSON); INSERT INTO notes VALUES ('[1]')").unwrap();
    database.execute("INSERT INTO notes VALUES (?)", [tiny()]).unwrap();
    let operations = "[{ id: all, statement: SELECT body FROM notes }]";
    project.write(
        "receptors/api.yaml",
        format!("{{ id: api, type: sql, url: 'sqlite:shop.db', operations: {operations} }}"),
    );
    let result = project.serve().call("all", json!({}));
    assert_eq!(result["data"], json!({ "rows": [{ "body": [1] }], "truncated": true }));
    assert_says(&result["note"], OVER);
}

#[test]
fn a_large_write_keeps_its_memory_after_its_caller_has_gone_and_small_calls_pass_it() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { memory: 2 MiB }\n");
    let gateway = project.serve();
    let large = |letter: &str| json!({ "tool": "api__note", "arguments": { "text": letter.repeat(300_000) } });
    let meeting = Arc::new(Barrier::new(2));
    let other_side = meeting.clone();
    project.upstream.script(move |seen| {
        if seen.text().contains("aaa") {
            other_side.wait();
            other_side.wait();
        }
        Answer::json(200, json!({}))
    });

    let body = large("a").to_string();
    let mut first = std::net::TcpStream::connect(&gateway.address).unwrap();
    let headers = format!("Host: 127.0.0.1\r\nAuthorization: Bearer {AGENT}\r\nContent-Length: {}", body.len());
    write!(first, "POST /v1/calls HTTP/1.1\r\n{headers}\r\n\r\n{body}").unwrap();
    meeting.wait();
    drop(first);

    std::thread::scope(|scope| {
        let second = scope.spawn(|| gateway.submit(AGENT, large("b")));
        let small: Vec<Value> = (0..20).map(|number| gateway.call("note", json!({ "text": number }))).collect();
        let sent = project.upstream.take().len();
        meeting.wait();
        assert!(small.iter().all(|result| result["status"] == "success"));
        assert_eq!(sent, 1 + small.len());
        assert_eq!(gist(&second.join().unwrap()), "success");
    });
}

#[test]
fn large_calls_that_together_exceed_the_memory_all_succeed_in_turn() {
    let project =
        Project::with_receptor(&format!("concurrency: 2\n{SHOP}")).with_settings("limits: { memory: 4 MiB }\n");
    let gateway = project.serve();
    let text = "x".repeat(300_000);
    project.upstream.answer(Answer::json(200, json!({ "text": text })));
    std::thread::scope(|scope| {
        let call = |number| gateway.call("note", json!({ "text": format!("{number}{text}") }));
        let calls: Vec<_> = (0..8).map(|number| scope.spawn(move || call(number))).collect();
        for call in calls {
            assert_eq!(gist(&call.join().unwrap()), "success");
        }
    });
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_found_no_memory_is_not_fetched_again() {
    for (code, attempts) in [(Code::Overloaded, 1), (Code::UpstreamError, 3)] {
        let answer = script(move |_| async move { Err(broken(code, Delivery::MayHaveRun)) });
        let node = Node::with("", &[("api", "operations: [{ id: get, retry: { times: 2 } }]")], answer);
        assert_eq!(gist(&node.call("api__get", 1).await), code.to_string());
        assert_eq!(node.audit().await[0]["attempts"], attempts);
    }
}
