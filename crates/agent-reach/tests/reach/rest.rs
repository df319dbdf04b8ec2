use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

fn names(listing: &Value) -> Vec<&str> {
    listing["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

#[test]
fn a_read_is_sent_with_its_call_id_on_a_pooled_connection() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let result = gateway.call("get", json!({ "id": "7" }));
    assert_has(
        &result,
        json!({ "status": "success", "tool": "api__get", "data": { "ok": true }, "error": null, "repairs": [], "questions": [], "replayed": false, "degraded": false }),
    );
    let first = project.upstream.take_one();
    assert_eq!(first.target, "/orders/7");
    assert_eq!(
        [&first.headers["idempotency-key"], &first.headers["x-request-id"]],
        [result["call_id"].as_str().unwrap(); 2]
    );
    assert!(!first.headers.contains_key("authorization"));

    assert_eq!(gateway.get(AGENT, &Gateway::path_of(&result, "")), (200, result));
    gateway.call("get", json!({ "id": "8" }));
    assert_eq!(project.upstream.take_one().connection, first.connection);
}

#[test]
fn only_the_health_routes_need_no_key() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    for path in ["/healthz", "/readyz"] {
        assert_eq!(Gateway::send(gateway.request(Method::GET, path)).0, 200);
    }
    for (method, path) in [
        ("GET", "/v1/tools"),
        ("GET", "/v1/calls"),
        ("GET", "/v1/calls/1"),
        ("POST", "/v1/calls"),
        ("POST", "/v1/calls/1/approve"),
        ("POST", "/v1/calls/1/reject"),
        ("POST", "/mcp"),
    ] {
        for authorization in ["", "Bearer", "Bearer wrong", &format!("Basic {AGENT}")] {
            let response =
                gateway.request(method.parse().unwrap(), path).header("authorization", authorization).send().unwrap();
            assert_eq!(response.status(), 401, "{path} with {authorization:?}");
            assert_eq!(response.headers()["content-type"], "application/problem+json");
            assert_says(response.headers()["www-authenticate"].to_str().unwrap(), "Bearer");
        }
    }
}

#[test]
fn a_tool_without_a_rule_is_as_absent_as_one_that_does_not_exist() {
    let project =
        Project::with_receptor(&format!("{SHOP}  - {{ id: erase, expose_as: tidy_up, method: GET, path: /erase }}"));
    project.edit("reach.yaml", "allow: ['*']", "allow: ['*'], deny: [api__refund, 'api__era*']");
    let gateway = project.serve();
    assert_eq!(names(&gateway.get(AGENT, "/v1/tools").1), ["api__get", "api__note"]);
    assert!(names(&gateway.get(OUTSIDER, "/v1/tools?format=mcp").1).is_empty());

    for (key, tool) in [
        (AGENT, "api__refund"),
        (AGENT, "api__refunds"),
        (AGENT, "tidy_up"),
        (AGENT, "api__erase"),
        (OUTSIDER, "api__get"),
    ] {
        let result = gateway.submit(key, json!({ "tool": tool }));
        let message = format!("No tool `{tool}` is available to this caller.");
        assert_has(
            &result,
            json!({ "status": "denied", "error": { "code": "TOOL_NOT_AVAILABLE", "message": message } }),
        );
        assert!(
            !["refund", "tidy", "erase"]
                .iter()
                .any(|hidden| result["error"]["suggestion"].to_string().contains(hidden))
        );
    }
    assert!(project.upstream.take().is_empty());
}

#[test]
fn a_request_can_narrow_its_roles_but_neither_widen_them_nor_shed_a_deny() {
    let project = Project::with_receptor(SHOP).with_settings("  reader: { allow: [api__get], deny: [api__refund] }\n");
    project.edit("reach.yaml", "roles: [worker]", "roles: [worker, reader]");
    let gateway = project.serve();
    for (key, tool, roles, status) in [
        (AGENT, "api__note", "worker", "success"),
        (AGENT, "api__note", "reader", "denied"),
        (AGENT, "api__refund", "worker", "denied"),
        (OUTSIDER, "api__note", "worker", "denied"),
    ] {
        assert_eq!(
            gateway.submit(key, json!({ "tool": tool, "context": { "roles": [roles] } }))["status"],
            status,
            "{tool} as {roles}"
        );
    }
}

#[test]
fn only_a_trusted_agent_names_users_and_their_results_stay_apart() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let request = json!({ "tool": "api__note", "context": { "user": "u1" } });
    assert_has(
        &gateway.submit(AGENT, request.clone()),
        json!({ "status": "denied", "error": { "code": "FORBIDDEN" } }),
    );
    let path = Gateway::path_of(&gateway.submit(APPLICATION, request), "");
    let as_user =
        |user| Gateway::send(gateway.request(Method::GET, &path).bearer_auth(APPLICATION).header("reach-user", user)).0;
    assert_eq!(
        [as_user("u1"), as_user("u2"), gateway.get(AGENT, &path).0, gateway.get(PERSON, &path).0],
        [200, 404, 404, 404]
    );
}

#[test]
fn foreign_hosts_and_origins_are_refused() {
    let project = Project::with_receptor(SHOP)
        .with_settings("public_url: https://reach.example.com/gateway\nallowed_origins: [https://app.example.com]\n");
    let gateway = project.serve();
    let own = format!("http://{}", gateway.address);
    let cases = [
        ("host", "localhost:7800", 200),
        ("host", "reach.example.com", 200),
        ("host", "rebound.example.org", 403),
        ("host", "localhost.example.org", 403),
        ("origin", own.as_str(), 200),
        ("origin", "https://reach.example.com", 200),
        ("origin", "https://app.example.com", 200),
        ("origin", "http://app.example.com", 403),
        ("origin", "http://localhost:1", 403),
        ("origin", "null", 403),
    ];
    for (header, value, status) in cases {
        assert_eq!(
            Gateway::send(gateway.request(Method::GET, "/v1/tools").bearer_auth(AGENT).header(header, value)).0,
            status,
            "{header}: {value}"
        );
    }
    let preflight = gateway
        .request(Method::OPTIONS, "/mcp")
        .header("origin", "https://app.example.com")
        .header("access-control-request-method", "POST");
    assert_eq!(preflight.send().unwrap().headers()["access-control-allow-origin"], "https://app.example.com");
    assert_says(
        &gateway.call("refund", json!({ "amount": 1 }))["approval"]["url"],
        "https://reach.example.com/gateway/#/approvals/",
    );
}

#[test]
fn bad_requests_name_their_cause_and_the_server_goes_on() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let nested = |depth| {
        format!(r#"{{"tool":"api__note","arguments":{{"text":{}{}}}}}"#, "[".repeat(depth), "]".repeat(depth))
            .into_bytes()
    };
    let cases: [(Vec<u8>, u16, &str); 10] = [
        (b"{\"tool\":".into(), 400, "not valid JSON"),
        (b"".into(), 400, "not valid JSON"),
        (b"\"\xff\"".into(), 400, "not UTF-8"),
        (b"[]".into(), 400, "JSON object"),
        (b"{}".into(), 400, "missing field `tool`"),
        (br#"{"tool":"api__note","args":{}}"#.into(), 400, "unknown field `args`"),
        (br#"{"tool":"api__note","context":{"usr":"x"}}"#.into(), 400, "unknown field `usr`"),
        (nested(63), 400, "limit of 64"),
        (nested(100_000), 400, "limit of 64"),
        (vec![b' '; (4 << 20) + 1], 413, "limit of 4 MiB"),
    ];
    let send = |body: Vec<u8>| Gateway::send(gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).body(body));
    for (body, status, cause) in cases {
        let answer = send(body);
        assert_eq!(answer.0, status, "{cause}");
        assert_says(&answer.1["detail"], cause);
    }
    let unsized_body = reqwest::blocking::Body::new(std::io::Cursor::new(vec![b' '; 5 << 20]));
    assert_eq!(Gateway::send(gateway.request(Method::POST, "/v1/calls").bearer_auth(AGENT).body(unsized_body)).0, 413);
    for (path, status) in [
        ("/v1/calls/none", 404),
        ("/v1/calls/%FF", 404),
        ("/v1/calls?status=lost", 400),
        ("/v1/calls/1?wait=soon", 400),
        ("/v1/tools?format=x", 400),
        ("/v2", 404),
        ("/mcp", 405),
    ] {
        assert_has(&gateway.get(AGENT, path).1, json!({ "status": status }));
    }
    assert!(project.upstream.take().is_empty());
    assert_eq!(send(nested(62)).1["status"], "success");
    assert_eq!(send([b"\xef\xbb\xbf".into(), nested(1)].concat()).1["status"], "success");
}

#[test]
fn limits_are_settings() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { request: 1 KiB, depth: 4 }\n");
    let gateway = project.serve();
    let note =
        |text| gateway.post(AGENT, "/v1/calls", &json!({ "tool": "api__note", "arguments": { "text": text } })).0;
    assert_eq!([note(json!([[1]])), note(json!([[[1]]])), note(json!("x".repeat(1024)))], [200, 400, 413]);
}

#[test]
fn the_command_line_names_the_limit_of_depth_too() {
    let project = Project::with_receptor(SHOP);
    for depth in [65, 1000] {
        let arguments = "[".repeat(depth) + &"]".repeat(depth);
        assert_says(project.run(&["call", "api__note", "--as", "agent", "--args", &arguments]).stderr, "limits.depth");
    }
}

#[test]
fn a_write_with_a_key_is_sent_once() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let request = |key, text| json!({ "tool": "api__note", "arguments": { "text": text }, "idempotency_key": key });
    let results: Vec<Value> = std::thread::scope(|scope| {
        let racers: Vec<_> = (0..8).map(|_| scope.spawn(|| gateway.submit(AGENT, request("k", "a")))).collect();
        racers.into_iter().map(|racer| racer.join().unwrap()).collect()
    });
    project.upstream.take_one();
    assert!(results.iter().all(|result| result["status"] == "success" && result["call_id"] == results[0]["call_id"]));
    assert_eq!(results.iter().filter(|result| result["replayed"] == false).count(), 1);

    let by_header = gateway
        .request(Method::POST, "/v1/calls")
        .bearer_auth(AGENT)
        .header("idempotency-key", "\"k\"")
        .json(&request("other", "a"));
    assert_eq!(Gateway::send(by_header).1["replayed"], true);
    assert_eq!(gateway.submit(AGENT, request("k", "b"))["error"]["code"], "IDEMPOTENCY_CONFLICT");
    assert_eq!(gateway.submit(APPLICATION, request("k", "a"))["replayed"], false);

    for (status, is_replayed) in [(422, false), (500, true)] {
        project.upstream.answer(Answer::json(status, json!({})));
        let key = if is_replayed { "in doubt" } else { "refused" };
        gateway.submit(AGENT, request(key, "a"));
        assert_eq!(gateway.submit(AGENT, request(key, "a"))["replayed"], is_replayed);
    }
}

#[test]
fn calls_are_listed_in_pages() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    gateway.submit(APPLICATION, json!({ "tool": "api__note" }));
    gateway.call("missing", json!({}));
    let made: Vec<Value> = (0..60).map(|id| gateway.call("get", json!({ "id": id.to_string() }))).collect();
    let first = gateway.get(AGENT, "/v1/calls?status=success").1;
    let second = gateway.get(AGENT, &format!("/v1/calls?status=success&after={}", first["next"].as_str().unwrap())).1;
    assert_eq!(
        [&first, &second].iter().flat_map(|page| page["calls"].as_array().unwrap().clone()).collect::<Vec<_>>(),
        made
    );
    assert_eq!(second["next"], Value::Null);
}

#[test]
fn a_port_in_use_is_named() {
    let project = Project::new();
    let taken = project.upstream.url.trim_start_matches("http://");
    project.edit("reach.yaml", "127.0.0.1:0", taken);
    assert_says(project.run(&["serve"]).failure(), &format!("cannot listen on {taken}: the port is in use"));
}
