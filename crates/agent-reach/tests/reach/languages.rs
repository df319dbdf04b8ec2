//! A failure is worded for each reader, in that reader's language.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

/// What `key` is answered at `path`, when its request names `locale`.
fn read_in(gateway: &Gateway, key: &str, locale: &str, path: &str) -> Value {
    Gateway::send(gateway.request(Method::GET, path).bearer_auth(key).header("Reach-Locale", locale)).1
}

fn get_order(gateway: &Gateway, context: Value) -> Value {
    gateway.submit(AGENT, json!({ "tool": "api__get", "arguments": { "id": "7" }, "context": context }))
}

#[test]
fn one_stored_failure_is_read_in_either_language_and_recorded_in_english() {
    let project = Project::with_receptor(SHOP);
    project.upstream.answer(Answer::typed(404, "text/plain", "no order 7"));
    let gateway = project.serve();
    let english = json!({
        "message": "api answered 404 Not Found: no order 7",
        "suggestion": "Check the id with the user, or look it up with another tool.",
    });
    let chinese = json!({ "message": "api 返回了 404 Not Found：no order 7", "suggestion": "请向用户核实 ID，或用其他工具查询。" });

    let failed = get_order(&gateway, json!({ "locale": "zh-CN" }));
    assert_has(&failed["error"], chinese.clone());
    gateway.stop();
    let gateway = project.serve();
    let path = Gateway::path_of(&failed, "");
    assert_has(&read_in(&gateway, AGENT, "en-GB", &path)["error"], english.clone());
    // A caller that names no language now reads in that of its call.
    assert_has(&gateway.get(AGENT, &path).1["error"], chinese);
    assert_has(&project.audit().last().unwrap()["error"], english);
}

#[test]
fn an_approver_and_the_agent_each_read_a_rejection_in_their_own_language() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let request = json!({ "tool": "api__refund", "arguments": { "amount": 5 }, "context": { "locale": "zh" } });
    let held = gateway.submit(AGENT, request);
    let rejected = gateway.post(PERSON, &Gateway::path_of(&held, "/reject"), &json!({ "reason": "too much" })).1;
    assert_eq!(rejected["error"]["message"], "lead rejected this call: too much");
    assert_eq!(gateway.ended(&held)["error"]["message"], "lead 拒绝了此调用：too much");
}

#[test]
fn the_projects_locale_is_the_default_for_calls_steps_and_refused_requests() {
    let project = Project::with_receptor(SHOP).with_settings("locale: zh\n");
    project.upstream.answer(Answer::typed(404, "text/plain", ""));
    let gateway = project.serve();
    assert_eq!(get_order(&gateway, json!({}))["error"]["message"], "api 返回了 404 Not Found。");
    assert_eq!(get_order(&gateway, json!({ "locale": "en" }))["error"]["message"], "api answered 404 Not Found.");

    let steps = json!([{ "id": "look", "tool": "api__get", "arguments": { "id": "8" } }]);
    let plan = gateway.post(AGENT, "/v1/plans", &json!({ "steps": steps })).1;
    assert_eq!(plan["error"]["message"], "步骤 `look` 以 UPSTREAM_REJECTED 结束。没有任何写操作仍然有效。");
    assert_eq!(plan["data"]["steps"]["look"]["error"]["message"], "api 返回了 404 Not Found。");

    assert_eq!(gateway.get(AGENT, "/v1/calls/none").1["detail"], "没有这个调用，或其结果已不再保留。");
    assert_says(&read_in(&gateway, AGENT, "en", "/v1/calls/none")["detail"], "There is no such call");
}

#[test]
fn an_upstreams_words_that_name_a_hidden_field_are_withheld_in_either_language() {
    let project = Project::with_receptor(SHOP)
        .with_entry("roles", "desk: { allow: ['api__*'], hide: { api__get: [phone] } }")
        .with_caller("agents", "desk", "roles: [desk]");
    project.upstream.answer(Answer::typed(409, "text/plain", "phone 13800138000 is taken"));
    let gateway = project.serve();
    for (locale, marker) in [("en", "withheld"), ("zh", "不向此调用方显示")] {
        let request = json!({ "tool": "api__get", "arguments": { "id": "7" }, "context": { "locale": locale } });
        let failed = gateway.submit("desk", request);
        assert_says(&failed["error"]["message"], "409");
        assert_says(&failed["error"]["message"], marker);
        assert!(!failed.to_string().contains("13800138000"), "{failed}");
    }
}

#[test]
fn the_console_reads_a_recorded_failure_in_chinese_masked_and_erased_as_the_english_is() {
    let project = Project::with_receptor(&format!("sensitive: [id]\n{SHOP}"))
        .with_entry("roles", "boss: { admin: true }")
        .with_caller("people", "chief", "roles: [boss]");
    project.upstream.answer(Answer::typed(409, "text/plain", "password=hunter2 cannot open 13800138000"));
    let gateway = project.serve();
    let request = json!({ "tool": "api__get", "arguments": { "id": "13800138000" }, "context": { "user": "u1" } });
    let failed = gateway.submit(APPLICATION, request);
    let story = || gateway.console("chief", "zh", &format!("calls/{}", failed["call_id"].as_str().unwrap())).1;

    let told = story();
    assert_says(&told["call"]["error"]["message"], "api 返回了 409");
    assert!(!told.to_string().contains("hunter2") && !told.to_string().contains("13800138000"), "{told}");
    assert!(!gateway.get("chief", "/v1/audit").1.to_string().contains("返回了"));

    project.run(&["erase", "u1"]).ok();
    assert_has(&story()["call"], json!({ "incomplete": "erased", "error": { "message": "" } }));
}
