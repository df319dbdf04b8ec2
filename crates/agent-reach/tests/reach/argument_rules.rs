use serde_json::{Value, json};

use crate::import::reference;
use crate::support::*;

/// A project whose one operation, `save`, has these properties and rules.
fn ruled(properties: Value, schemas: Value, rules: &str) -> Project {
    let save = json!({ "operationId": "save", "requestBody": json_body(json!({ "properties": properties })) });
    let project = Project::importing(&document(
        json!({ "/a": { "post": save } }),
        json!({ "components": { "schemas": schemas } }),
    ));
    project.edit("receptors/api.yaml", "id: save", &format!("id: save\n    arguments: {rules}"));
    project
}

#[test]
fn strict_formats_check_numbers() {
    let properties = json!({ "price": { "type": "number" }, "day": { "type": "integer" } });
    let project = ruled(properties, json!({}), "{ price: { format: money }, day: { format: '%Y%m%d' } }");
    let gateway = project.serve();
    for (name, value) in [("price", json!(-5)), ("price", json!(12.345)), ("day", json!(20250230))] {
        assert_has(&gateway.call("save", json!({ name: value })), json!({ "questions": [{ "field": name }] }));
    }
    let arguments = json!({ "price": 12.5, "day": 20250228 });
    gateway.call("save", arguments.clone());
    assert_eq!(project.upstream.take_one().json(), arguments);
}

#[test]
fn a_supplied_member_makes_no_list_and_is_never_quoted() {
    let lines = json!({ "type": "array", "maxItems": 1, "items": { "type": "object", "properties": { "n": {}, "owner": {} } } });
    let properties = json!({ "lines": lines, "order": { "properties": { "lines": lines } } });
    let project =
        ruled(properties, json!({}), "{ lines.owner: { fixed: hidden }, order.lines.owner: { fixed: hidden } }");
    let gateway = project.serve();
    for (sent, meant) in [
        (json!({}), json!({})),
        (json!({ "lines": [{ "n": 1 }] }), json!({ "lines": [{ "n": 1, "owner": "hidden" }] })),
    ] {
        gateway.call("save", sent);
        assert_eq!(project.upstream.take_one().json(), meant);
    }
    let refused = gateway.call("save", json!({ "lines": [{}, {}] }));
    assert_has(&refused, json!({ "questions": [{ "field": "lines" }] }));
    assert!(!refused.to_string().contains("hidden"), "{refused}");
}

#[test]
fn a_member_of_the_body_that_can_contradict_a_bound_argument_is_a_warning() {
    let save = json!({ "operationId": "save", "requestBody": json_body(json!({ "properties": { "id": {} } })) });
    let project = Project::importing(&document(json!({ "/users/{id}": { "put": save } }), json!({})));
    project.edit("receptors/api.yaml", "id: save", "id: save\n    arguments: { id: { bind: caller } }");
    assert_says(project.run(&["check"]).ok().stdout, "warning: the model can still set `body.id`");

    project.edit("receptors/api.yaml", "arguments: {", "arguments: { body.id: { bind: caller },");
    assert!(!project.run(&["check"]).ok().stdout.contains("body.id"));
    project.serve().call("save", json!({}));
    let seen = project.upstream.take_one();
    assert_eq!((seen.target.as_str(), seen.json()), ("/users/agent", json!({ "id": "agent" })));
}

#[test]
fn an_argument_under_a_safe_name_tells_its_original_one() {
    let schemas = json!({ "Number": { "type": "string", "description": "As on the receipt." } });
    let imported = ruled(json!({ "订单号": reference("Number") }), schemas, "{}");
    let written = Project::with_receptor(
        "operations: [{ id: a, method: GET, path: /a, parameters: { properties: { 订单号: { description: As on the receipt. } } } }]",
    );
    for project in [imported, written] {
        assert_has(
            &project.tools()[0]["inputSchema"]["properties"][reach_core::names::safe_argument("订单号")],
            json!({ "title": "订单号", "description": "Stands for `订单号`. As on the receipt." }),
        );
    }
}
