//! A scratch project, the gateway that serves it, and an upstream that records what it is sent.

mod desk;
mod gateway;
mod issuer;
mod office;
mod postgres;
mod project;
mod refund_desk;
mod scripted;
mod upstream;
mod world;

pub(crate) use desk::{DESK, Model, calling, names, saying};
pub(crate) use gateway::{Gateway, PATIENCE};
pub(crate) use issuer::Issuer;
pub(crate) use office::{CHAT, Chat, office};
pub(crate) use postgres::Server;
pub(crate) use project::{AGENT, APPLICATION, MASTER_KEY, OUTSIDER, PERSON, Project};
pub(crate) use refund_desk::*;
pub(crate) use scripted::{Node, Sent, broken, moment_at, script};
use serde_json::{Value, json};
pub(crate) use upstream::{Answer, Seen, Upstream};
pub(crate) use world::World;

/// In what [`assert_has`] expects, this stands for a member that is not there.
pub(crate) const ABSENT: &str = "<absent>";

/// Asserts that `actual` has all that `expected` has. Objects may have more members; lists may not have more items.
#[track_caller]
pub(crate) fn assert_has(actual: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        match (actual, expected) {
            (Value::Object(found), Value::Object(members)) => {
                members.iter().all(|(key, member)| match found.get(key) {
                    Some(value) => has(value, member),
                    None => member == ABSENT,
                })
            }
            (Value::Array(all), Value::Array(items)) => {
                all.len() == items.len() && all.iter().zip(items).all(|(a, b)| has(a, b))
            }
            _ => actual == expected,
        }
    }
    assert!(has(actual, &expected), "expected {expected}\n  within {actual}");
}

/// Asks again and again until the gateway's upkeep has made `is_so` true.
#[track_caller]
pub(crate) fn until(mut is_so: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "it never came true");
        std::thread::park_timeout(std::time::Duration::from_millis(50));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: impl std::fmt::Display, phrase: &str) {
    assert!(text.to_string().contains(phrase), "expected {phrase:?}\n  within {text}");
}

/// An OpenAPI 3.0 document with these paths, and any other keys in `rest`.
pub(crate) fn document(paths: Value, rest: Value) -> Value {
    let mut document = json!({ "openapi": "3.0.3", "info": { "title": "Test", "version": "1" }, "paths": paths });
    document.as_object_mut().unwrap().extend(rest.as_object().cloned().unwrap_or_default());
    document
}

pub(crate) fn json_body(schema: Value) -> Value {
    json!({ "required": true, "content": { "application/json": { "schema": schema } } })
}

/// The operations of a small receptor with one tool at each level.
pub(crate) const SHOP: &str = "
operations:
  - { id: get, method: GET, path: '/orders/{id}', parameters: { properties: { id: { type: string } } } }
  - { id: note, method: POST, path: /notes, level: execute, parameters: { properties: { text: {} } } }
  - { id: refund, method: POST, path: /refunds, parameters: { required: [amount], properties: { amount: { type: integer } } } }
";

/// A result's code, or its status if it has no error.
pub(crate) fn gist(result: &Value) -> String {
    result["error"]["code"]
        .as_str()
        .or(result["status"].as_str())
        .unwrap_or_else(|| panic!("no result: {result}"))
        .to_owned()
}
