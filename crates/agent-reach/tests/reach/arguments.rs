//! Repair and questions on the way from a receptor's file to its upstream. The tables of single values are in the
//! `arguments` crate.

use std::sync::Arc;

use reach_catalog::Catalog;
use reach_core::Clock;
use reach_engine::Engine;
use reach_store::Sqlite;
use serde_json::{Value, json};

use crate::support::*;

const OPERATION: &str = "
operations:
  - id: save
    method: POST
    path: /save
    level: execute
    parameters:
      properties:
        count: { type: integer }
        price: { type: number }
        tags: { type: array, items: { type: integer } }
        item: { type: object, required: [n], properties: { n: { type: integer } } }
        region: { type: string, enum: [east_china, north_china] }
        rank: { type: integer, enum: [1, 2] }
        sort: { type: string, enum: [new, old] }
        day: { type: string, format: date }
        moment: { type: string, format: date-time }
        month: { type: string, format: month }
    arguments:
      region: { aliases: { east_china: [华东, 华东区, East China] } }
      rank: { aliases: { 1: [高] } }
      sort: { drop_invalid: true }
";

#[test]
fn a_value_with_one_meaning_is_repaired_and_the_repair_is_listed() {
    let project = Project::with_receptor(OPERATION).sending_every_call();
    let gateway = project.serve();
    let cases = [
        ("count", json!("12"), json!(12)),
        ("count", json!("123456789012345678901234567890"), "123456789012345678901234567890".parse().unwrap()),
        ("price", json!("19.90"), "19.90".parse().unwrap()),
        ("region", json!("east  china"), json!("east_china")),
        ("rank", json!("高"), json!(1)),
        ("sort", json!("best"), json!(null)),
        ("month", json!("2024年9月"), json!("2024-09")),
    ];
    for (name, sent, meant) in cases {
        let result = gateway.call("save", json!({ name: sent }));
        assert_eq!(result["status"], "success", "{sent}: {result}");
        assert_says(&result["repairs"][0]["field"], name);
        assert_eq!(project.upstream.take_one().json()[name], meant, "{sent}");
    }
    assert_eq!(gateway.call("save", json!("{\"count\": 1}"))["status"], "success");
}

#[test]
fn a_value_with_no_meaning_or_several_becomes_a_question() {
    let project = Project::with_receptor(OPERATION);
    let gateway = project.serve();
    let cases = [
        ("count", json!("1,000")),
        ("price", "1e999999999".parse().unwrap()),
        ("count", json!("9".repeat(1 << 20))),
        ("region", json!("华南")),
        ("moment", json!("2024-09-05 14:30")),
    ];
    for (name, sent) in cases {
        let result = gateway.call("save", json!({ name: sent }));
        assert_has(
            &result,
            json!({ "status": "needs_input", "error": { "code": "INVALID_ARGUMENTS" }, "questions": [{ "field": name }] }),
        );
    }
    assert!(project.upstream.take().is_empty());
    assert_eq!(
        gateway.call("save", json!({ "day": "03/04/2025" }))["questions"][0]["choices"].as_array().unwrap().len(),
        2
    );
}

#[test]
fn all_faults_come_back_at_once_in_the_users_language() {
    let project = Project::with_receptor(
        &OPERATION.replace("      properties:", "      required: [region, count]\n      properties:"),
    )
    .with_settings("locale: zh\n");
    project.edit("receptors/api.yaml", "sort: { drop_invalid: true }", "count: { title: 数量, default: 1, ask: true }");
    let gateway = project.serve();
    let ask = |locale: Value| {
        let request = json!({ "tool": "api__save", "arguments": { "item": {}, "tags": [1, "x"], "prise": 3 }, "context": { "locale": locale } });
        let mut questions = gateway.submit(AGENT, request)["questions"].as_array().unwrap().clone();
        questions.sort_by_key(|question| question["field"].to_string());
        questions
    };
    let (english, chinese) = (ask(json!("en-GB")), ask(json!(null)));
    let expected = json!([{ "field": "count", "default": 1 }, { "field": "item.n" }, { "field": "prise" }, { "field": "region", "choices": ["east_china", "north_china"] }, { "field": "tags[1]" }]);
    assert_has(&json!(english), expected.clone());
    assert_has(&json!(chinese), expected);
    assert_says(&english[2]["problem"], "price");
    assert_says(&chinese[0]["question"], "数量");
    assert!(
        english[1..].iter().zip(&chinese[1..]).all(|(english, chinese)| english["question"].to_string().is_ascii()
            && !chinese["question"].to_string().is_ascii())
    );
}

#[tokio::test]
async fn relative_dates_are_read_in_the_callers_zone_and_offered_for_confirmation() {
    struct Stopped;
    impl Clock for Stopped {
        fn now(&self) -> jiff::Timestamp {
            "2025-02-28T18:00:00Z".parse().unwrap()
        }
    }
    let project = Project::with_receptor(OPERATION).with_settings("timezone: Asia/Shanghai\n");
    let catalog = Catalog::load(&project.path("reach.yaml"), reach_links::TYPES, &Default::default()).catalog.unwrap();
    let engine =
        Engine::start(catalog, Arc::new(Sqlite::open(&project.path(".reach"), None).unwrap()), Arc::new(Stopped));
    let call = async |name: &str, phrase: &str, zone: Option<&str>| {
        let request = json!({ "tool": "api__save", "arguments": { name: phrase }, "context": { "timezone": zone } });
        json!(engine.call(engine.catalog().caller("agent").unwrap(), serde_json::from_value(request).unwrap()).await)
    };
    let cases =
        [("day", "yesterday", None, "2025-02-28"), ("day", "Yesterday", Some("America/New_York"), "2025-02-27")];
    for (name, phrase, zone, meant) in cases {
        assert_has(
            &call(name, phrase, zone).await,
            json!({ "status": "needs_input", "questions": [{ "default": meant }] }),
        );
    }
    assert_says(&call("day", "today", Some("Mars")).await["error"]["message"], "no IANA time zone");
    call("moment", "2024-09-05 14:30", None).await;
    assert_eq!(project.upstream.take_one().json()["moment"], "2024-09-05T14:30:00+08:00");
}

#[test]
fn fixed_and_bound_arguments_are_hidden_and_cannot_be_overridden() {
    let project = Project::with_receptor(
        "operations:
  - id: save
    method: POST
    path: /users/{user_id}
    parameters:
      additionalProperties: true
      properties: { user_id: { type: integer }, channel: { type: string }, owner: { properties: { region: {}, by: {} } }, note: { default: none } }
    arguments:
      user_id: { bind: user }
      channel: { fixed: agent }
      owner.region: { bind: attributes.region }
      owner.by: { bind: caller }
",
    );
    let schema = project.tools()[0]["inputSchema"].to_string();
    assert!(!["user_id", "channel", "region"].iter().any(|name| schema.contains(name)), "{schema}");
    let gateway = project.serve();
    let call = |arguments, context| {
        gateway.submit(APPLICATION, json!({ "tool": "api__save", "arguments": arguments, "context": context }))
    };
    let context = json!({ "user": "42", "attributes": { "region": "east" } });
    for arguments in [
        json!({ "user_id": 7 }),
        json!({ "USER_ID": 7 }),
        json!({ "channel": "web" }),
        json!({ "owner": { "region": "west" } }),
        json!({ "owner": "{\"by\":\"x\"}" }),
        json!({ "owner": 1 }),
    ] {
        assert_eq!(call(arguments.clone(), context.clone())["status"], "needs_input", "{arguments}");
    }
    assert_eq!(call(json!({}), json!({ "user": "42" }))["error"]["code"], "FORBIDDEN");

    let held = call(json!({}), context);
    assert!(!held.to_string().contains("east"));
    gateway.post(PERSON, &Gateway::path_of(&held, "/approve"), &json!({}));
    let seen = project.upstream.take_one();
    assert_eq!(
        (seen.target.as_str(), seen.json()),
        (
            "/users/42",
            json!({ "note": "none", "channel": "agent", "owner": { "region": "east", "by": "application" } })
        )
    );
}

#[test]
fn an_imported_default_is_filled_in_only_if_its_parameter_is_required() {
    let parameter = |name, required| json!({ "name": name, "in": "query", "required": required, "schema": { "type": "integer", "default": 5 } });
    let project = Project::importing(&document(
        json!({ "/a": { "get": { "operationId": "a", "parameters": [parameter("needed", true), parameter("spare", false)] } } }),
        json!({}),
    ));
    assert_has(&project.serve().call("a", json!({})), json!({ "repairs": [{ "field": "needed", "to": 5 }] }));
    assert_eq!(project.upstream.take_one().target, "/a?needed=5");
}
