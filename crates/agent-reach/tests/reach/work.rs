//! The limits on work, and on what a model is shown.

use serde_json::{Value, json};

use crate::support::*;

/// A project with the write `save`, which has these further `keys`.
fn saving(keys: Value) -> Project {
    let parameters = json!({ "type": "object", "additionalProperties": true });
    let mut operation =
        json!({ "id": "save", "method": "POST", "path": "/save", "level": "execute", "parameters": parameters });
    operation.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    Project::with_receptor(&format!("operations: [{operation}]\n"))
}

fn taking(schema: Value) -> Project {
    saving(json!({ "parameters": { "properties": { "v": schema } } }))
}

fn numbers(count: u32) -> Value {
    (0..count).collect()
}

#[test]
fn an_expression_past_its_limit_fails_closed() {
    let in_pairs = |list: &str| format!("!{list}.all(x, {list}.exists(y, y >= 0))");
    let cases = [
        (json!({ "rules": [{ "when": in_pairs("args.v"), "allow": true }] }), "denied", 0),
        (json!({ "level": "require-confirm", "summary": format!("{{{}}}", in_pairs("args.v")) }), "denied", 0),
        (json!({ "error_when": in_pairs("result.v") }), "unknown", 1),
    ];
    for (keys, status, sent) in cases {
        let project = saving(keys);
        let long = json!({ "v": numbers(20_000) });
        project.upstream.answer(Answer::json(200, long.clone()));
        let result = project.serve().call("save", long);
        assert_eq!((&result["status"], project.upstream.take().len()), (&json!(status), sent), "{result}");
        assert_says(&result["error"]["message"], "the limit of 20000000 steps");
    }
}

#[test]
fn arguments_past_the_limit_on_checking_are_refused() {
    let gateway_and_project = |schema| {
        let project = taking(schema);
        (project.serve(), project)
    };
    let (gateway, project) = gateway_and_project(json!({ "items": { "pattern": "^(?!x)(a|b)*$" } }));
    assert_eq!(gateway.call("save", json!({ "v": ["ab", "c"] }))["questions"][0]["field"], "v[1]");
    assert_eq!(gateway.call("save", json!({ "v": vec!["ab"; 5000] }))["status"], "success");
    project.upstream.take_one();

    let (gateway, project) = gateway_and_project(json!({ "items": { "pattern": "^(a|aa)*\\1b" } }));
    let costly = json!({ "v": ["a".repeat(100_000)] });
    let plan = json!({ "steps": [{ "id": "a", "tool": "api__save", "arguments": costly }] });
    for result in [gateway.call("save", costly), gateway.post(AGENT, "/v1/plans", &plan).1] {
        assert_has(&result, json!({ "status": "failed", "error": { "code": "TOO_LARGE" } }));
        assert_says(&result["error"]["message"], "the limit of 50000000 steps");
    }
    assert!(project.upstream.take().is_empty());
}

#[test]
fn unions_within_unions_and_long_numbers_are_answered() {
    let branch =
        |name: &str| json!({ "type": "object", "required": [name], "properties": { "v": { "$ref": "#/$defs/tree" } } });
    let tree = json!({ "anyOf": [branch("a"), branch("b")] });
    let properties = json!({ "v": { "$ref": "#/$defs/tree" }, "ids": { "uniqueItems": true } });
    let project = saving(json!({ "parameters": { "properties": properties, "$defs": { "tree": tree } } }));
    let gateway = project.serve();
    let deep = (0..40).fold(json!(1), |inner, _| json!({ "v": inner }));
    assert_eq!(gateway.call("save", deep)["status"], "needs_input");

    let mut ids: Vec<Value> = (0..20_000).map(|n| format!("1{n:040}").parse().unwrap()).collect();
    assert_eq!(gateway.call("save", json!({ "ids": ids }))["status"], "success");
    ids.push("1e40".parse().unwrap());
    assert_eq!(gateway.call("save", json!({ "ids": ids }))["questions"][0]["field"], "ids");
}

#[test]
fn repairs_and_questions_about_a_long_list_stay_few() {
    let project = taking(json!({ "type": "array", "items": { "type": "integer" } }));
    let gateway = project.serve();
    let as_text: Value = (0..10_000).map(|n| n.to_string()).collect();
    let repairs = gateway.call("save", json!({ "v": as_text }))["repairs"].clone();
    assert_eq!(project.upstream.take_one().json()["v"], numbers(10_000));
    assert_has(&repairs[9], json!({ "field": "v[9]", "from": "9", "to": 9 }));
    assert_has(&repairs[10], json!({ "field": "v[*]", "reason": "9990 more, not listed: a number was sent as text" }));
    assert_eq!(repairs[11], Value::Null);

    let whole_as_text = gateway.call("save", json!({ "v": numbers(1000).to_string() }));
    assert_has(&whole_as_text["repairs"], json!([{ "from": "(3893 bytes)", "to": "(3891 bytes)" }]));

    let wrong = gateway.call("save", json!({ "v": vec![true; 60_000] }));
    assert_eq!(wrong["questions"].as_array().unwrap().len(), 100);
}

#[test]
fn questions_keep_to_the_result_limit_and_the_rest_can_be_fetched() {
    let project = taking(json!({ "items": { "enum": numbers(200) } })).with_settings("limits: { result: 4 KiB }\n");
    let gateway = project.serve();
    let arguments = json!({ "v": vec!["wrong"; 100] });
    let result = gateway.call("save", arguments.clone());
    let shown = result["questions"].as_array().unwrap().len();
    assert!(shown > 0 && result.to_string().len() < 5 << 10, "{result}");
    assert_says(&result["note"], &format!("`questions` from offset {shown}"));

    let over_mcp = gateway.mcp("tools/call", json!({ "name": "api__save", "arguments": arguments }));
    let text = over_mcp["result"]["content"][0]["text"].as_str().unwrap();
    assert!(text.len() < 5 << 10, "{text}");
    assert_says(text, "`questions` from offset");

    let parts = json!([{ "data": { "tool": "api__save", "arguments": arguments } }]);
    let message = json!({ "messageId": "m1", "role": "ROLE_USER", "parts": parts });
    let request = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": message } });
    let sending = gateway.request(reqwest::Method::POST, "/a2a").bearer_auth(AGENT).header("a2a-version", "1.0");
    let task = Gateway::send(sending.json(&request)).1.to_string();
    assert!(task.len() < 7 << 10, "{task}");
    assert_says(&task, "`questions` from offset");

    let rest = gateway.get(AGENT, &Gateway::path_of(&result, &format!("?path=questions&offset={shown}"))).1;
    assert_eq!(rest["data"][0]["field"], format!("v[{shown}]"), "{rest}");
}

#[test]
fn data_that_is_hard_to_cut_keeps_to_the_result_limit() {
    let project = Project::with_receptor(SHOP).with_settings("limits: { result: 4 KiB }\n");
    let gateway = project.serve();
    let texts: Value = (0..50).map(|n| (format!("k{n}"), "text ".repeat(2000))).collect();
    let replies = [
        json!({ "k".repeat(50_000): 1 }),
        json!({ "k".repeat(1000): texts }),
        format!("[{}]", "9".repeat(50_000)).parse().unwrap(),
    ];
    for reply in replies {
        project.upstream.answer(Answer::json(200, reply));
        let result = gateway.call("get", json!({ "id": "1" }));
        assert!(result["trimmed"].is_object() && result.to_string().len() < 6 << 10, "{result}");
    }
}

#[test]
fn references_past_their_limit_fail_their_step() {
    let project = saving(json!({}));
    project.upstream.answer(Answer::json(200, json!({ "id": 1, "v": numbers(100_000) })));
    let searches = vec![json!({ "$from": "first", "path": "$..id" }); 200];
    let steps = json!([
        { "id": "first", "tool": "api__save", "arguments": {} },
        { "id": "second", "tool": "api__save", "arguments": { "ids": searches } },
    ]);
    let result = project.serve().post(AGENT, "/v1/plans", &json!({ "steps": steps })).1;
    assert_says(&result["data"]["steps"]["second"]["error"]["message"], "the limit of 20000000 steps");
    project.upstream.take_one();
}

#[test]
fn a_search_over_mcp_names_the_tools_that_it_has_no_room_for() {
    let operation = |id| json!({ "id": id, "method": "GET", "path": "/", "description": "Find parcels. ".repeat(50) });
    let project = Project::with_receptor(&format!("operations: {}\n", json!([operation("a"), operation("b")])));
    let project = project.with_settings("limits: { result: 1 KiB }\nsearch: { list_up_to: 1 }\n");
    let answer =
        project.serve().mcp("tools/call", json!({ "name": "search_tools", "arguments": { "query": "parcels" } }));
    let found: Value = answer["result"]["content"][0]["text"].as_str().unwrap().parse().unwrap();
    assert_has(&found["tools"], json!([{ "name": "api__a" }]));
    assert_says(&found["note"], "left out: api__b");
}
