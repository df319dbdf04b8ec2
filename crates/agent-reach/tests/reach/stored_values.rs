//! Whatever was stored reads back equal, and a row that cannot be read harms no other.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use reach_core::json::parse;
use serde_json::{Value, json};

use crate::properties::check;
use crate::support::*;

const ANYTHING: &str = "
x-any: &any { properties: { value: {} } }
operations:
  - { id: note, method: POST, path: /notes, level: execute, deduplicate: false, parameters: *any }
  - { id: held, method: POST, path: /held, parameters: *any }
";

/// The key of a person who may read the record and the metrics.
const ADMIN: &str = "admin";

fn project() -> Project {
    let project = Project::with_receptor(ANYTHING).with_entry("roles", "admins: { admin: true }");
    project.with_caller("people", ADMIN, "roles: [admins]")
}

/// JSON with the names, numbers and characters that libraries treat specially.
fn awkward() -> impl Strategy<Value = Value> {
    let names = ["$serde_json::private::Number", "$serde_json::private::RawValue", "$ref", "", "a", "\0", "订单"];
    let texts = ["1", "x", r#"{"amount":1}"#, "\0", "\u{2028}😀\\", "$serde_json::private::Number"];
    let numbers = ["0", "-1", "1.10", "-0.0", "18446744073709551616", "0.1000000000000000000001", "1e+300"];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        select(texts.to_vec()).prop_map(Value::from),
        select(numbers.to_vec()).prop_map(|number| Value::Number(number.parse().unwrap())),
    ];
    scalar.prop_recursive(4, 12, 3, move |inner| {
        let members = vec((select(names.to_vec()), inner.clone()), 0..3).prop_map(Value::from_iter);
        prop_oneof![1 => vec(inner, 0..3).prop_map(Value::from), 3 => members]
    })
}

/// The answer to a request, read by a parser that gives no member's name a meaning.
fn exactly(gateway: &Gateway, key: &str, path: &str, body: Option<Value>) -> Value {
    let method = if body.is_some() { reqwest::Method::POST } else { reqwest::Method::GET };
    let request =
        gateway.request(method, path).bearer_auth(key).body(body.map(|body| body.to_string()).unwrap_or_default());
    parse(&request.send().unwrap().text().unwrap()).unwrap()
}

fn reads_back(project: &Project) {
    // The upstream answers with what it is sent.
    project.upstream.script(|seen| Answer::typed(200, "application/json", seen.body.clone()));
    let gateway = project.serve();
    check(awkward(), |value| {
        let arguments = json!({ "value": [value] });
        let result =
            exactly(&gateway, AGENT, "/v1/calls", Some(json!({ "tool": "api__note", "arguments": arguments })));
        prop_assert_eq!(project.upstream.take_one().text(), arguments.to_string());
        prop_assert_eq!(&result["data"], &arguments);
        prop_assert_eq!(&exactly(&gateway, AGENT, &Gateway::path_of(&result, ""), None)["data"], &arguments);
        let page =
            exactly(&gateway, ADMIN, &format!("/v1/audit?call_id={}", result["call_id"].as_str().unwrap()), None);
        let outcome = &page["records"][1];
        prop_assert_eq!([&outcome["arguments"], &outcome["result"]], [&arguments; 2]);
        Ok(())
    });
    let marked = json!({ "value": { "$serde_json::private::RawValue": "{}" } });
    let step = json!({ "id": "a", "tool": "api__held", "arguments": marked });
    let plan = exactly(
        &gateway,
        AGENT,
        "/v1/plans",
        Some(json!({ "steps": [step], "context": { "decision": { "candidates": [marked] } } })),
    );
    let approval = Gateway::path_of(&plan["data"]["steps"]["a"], "/approve");
    assert_eq!(exactly(&gateway, PERSON, &approval, Some(json!({})))["data"], marked);
    assert!(!gateway.has_logged("cannot be read"));
}

/// `damage` spoils the stored call with the given id, and its record.
fn passes_over_damage(project: &Project, damage: impl Fn(&str)) {
    let gateway = project.serve();
    let held = ["damaged", "sound"].map(|value| gateway.call("held", json!({ "value": value })));
    gateway.stop();
    project.run(&["score"]).ok();
    damage(held[0]["call_id"].as_str().unwrap());

    let gateway = project.serve();
    assert_has(&gateway.get(PERSON, "/v1/calls").1["calls"], json!([{ "call_id": held[1]["call_id"] }]));
    assert_has(&gateway.get(ADMIN, "/v1/audit?limit=1").1["records"], json!([{ "call_id": held[1]["call_id"] }]));
    assert_eq!(gist(&gateway.decide(PERSON, &held[1], "approve").1), "success");
    // Nobody can tell what became of that write, so its repeat is not sent.
    let repeat = gateway.call("held", json!({ "value": "damaged" }));
    assert_has(&repeat["error"], json!({ "code": "STORE_UNAVAILABLE", "retryable": false }));
    gateway.await_log("cannot be read");
    let metrics = gateway.request(reqwest::Method::GET, "/metrics").bearer_auth(ADMIN).send().unwrap().text().unwrap();
    assert_says(metrics, "reach_store_unreadable_rows_total 2");
    let doctor = project.run(&["doctor", "--offline"]).failure();
    assert_says(doctor, &format!("call {}", held[0]["call_id"].as_str().unwrap()));
}

#[test]
fn sqlite_reads_back_what_it_was_given() {
    reads_back(&project());
}

#[test]
fn postgres_reads_back_what_it_was_given() {
    let server = Server::start();
    reads_back(&project().on_postgres(&server.database("values")));
}

fn spoil_record(id: &str) -> String {
    format!(r#"UPDATE audit SET record = replace(record, '"event":"held"', '"event":7') WHERE record LIKE '%{id}%'"#)
}

#[test]
fn sqlite_passes_over_a_row_that_cannot_be_read() {
    let project = project();
    passes_over_damage(&project, |id| {
        let sql = format!("UPDATE calls SET sealed = x'00', due_at = 0 WHERE id = '{id}'; {}", spoil_record(id));
        rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap().execute_batch(&sql).unwrap();
    });
}

#[test]
fn postgres_passes_over_a_row_that_cannot_be_read() {
    let server = Server::start();
    let project = project().on_postgres(&server.database("damage"));
    passes_over_damage(&project, |id| {
        server.sql(
            "damage",
            &format!("UPDATE calls SET sealed = '', due_at = 0 WHERE id = '{id}'; {}", spoil_record(id)),
        );
    });
}
