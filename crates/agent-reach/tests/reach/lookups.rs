//! Lookups that build on each other or go through a list, and what rules know of an operation.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_core::{Code, Delivery};
use serde_json::{Value, json};

use crate::support::*;

const ORDERS: &str = "operations:
  - { id: get_order }
  - { id: get_item }
  - { id: get_limit }
  - id: refund
    level: execute
    lookups:
      order: { tool: api__get_order, arguments: { ref: args.ref } }
      items: { tool: api__get_item, each: lookups.order.items, arguments: { ref: item } }
      limit: { tool: api__get_limit, arguments: { ref: args.note } }
    rules:
      - { when: lookups.order.is_closed, deny: It is closed. }
      - when: lookups.items.map(each, each.price).sum() > lookups.limit.most
        deny: 'They cost {lookups.items.map(each, each.price).sum()}.'";

/// Each read takes a second. An order has the items in its `ref`, and each item costs a tenth of its own.
fn shop() -> (Node, Arc<Mutex<Vec<String>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let own = log.clone();
    let act = script(move |Sent { operation, arguments, .. }| {
        own.lock().unwrap().push(operation.clone());
        async move {
            tokio::time::sleep(Duration::from_secs(u64::from(operation != "refund"))).await;
            let given = &arguments["ref"];
            match operation.as_str() {
                _ if given == "missing" => Err(broken(Code::UpstreamRejected, Delivery::Refused)),
                "get_order" => Ok(json!({ "items": given, "is_closed": given == "closed" })),
                "get_item" => Ok(json!({ "price": given.as_f64().unwrap() / 10.0, "supplier": "secret" })),
                _ => Ok(json!({ "most": given })),
            }
        }
    });
    (Node::with("", &[("api", ORDERS)], act), log)
}

async fn refund(node: &Node, items: Value, most: impl Into<Value>) -> Value {
    node.submit("agent", json!({ "tool": "api__refund", "arguments": { "ref": items, "note": most.into() } })).await
}

#[tokio::test(start_paused = true)]
async fn lookups_run_side_by_side_eight_at_a_time_and_equal_ones_once() {
    let (node, log) = shop();
    assert_has(&refund(&node, json!([1, 2, 1]), 0.4).await, json!({ "status": "success", "cost_ms": 2000 }));
    assert_eq!(*log.lock().unwrap(), ["get_order", "get_limit", "get_item", "get_item", "refund"]);
    let denied = refund(&node, (1..=20).collect(), 20).await;
    assert_has(&denied, json!({ "cost_ms": 4000, "error": { "message": "They cost 21.0." } }));
    assert_eq!(refund(&node, json!([]), 0).await["status"], "success");

    let records = node.audit().await;
    assert_has(
        records.iter().find(|record| record["tool"] == "api__get_item").unwrap(),
        json!({ "result": { "price": 0.1, "supplier": ABSENT } }),
    );
}

#[tokio::test(start_paused = true)]
async fn a_lookup_that_cannot_be_made_denies_unless_a_rule_has_a_better_reason() {
    let (node, log) = shop();
    let table = [
        (json!("closed"), json!("missing"), "It is closed."),
        (json!([1]), json!("missing"), "`limit`"),
        (json!([1, "missing"]), json!(9), "`items`"),
        (json!(1), json!(9), "`each` is no list"),
        ((0..101).collect(), json!(9), "more than the limit of 100 items"),
    ];
    for (items, most, told) in table {
        let denied = refund(&node, items, most).await;
        assert_eq!(gist(&denied), "FORBIDDEN");
        assert_says(&denied["error"]["message"], told);
    }
    assert!(!log.lock().unwrap().contains(&"refund".to_owned()));
}

#[test]
fn lookups_that_need_each_other_are_an_error() {
    let lookups = "lookups: { a: { tool: api__customer, arguments: { id: lookups.b.id } }, b: { tool: api__customer, arguments: { id: lookups.a.id } } }";
    assert_says(office(&[lookups]).run(&["check"]).failure(), "the lookup `a` needs its own result");
    let unknown =
        ["lookups: { a: { tool: api__customer, arguments: { id: lookups.c.id } } }", "summary: '{lookups.a}'"];
    assert_says(office(&unknown).run(&["check"]).failure(), "api__send has no lookup `c`");
}

#[test]
fn a_rule_sees_an_operations_method_tags_level_and_effect_and_the_time() {
    let answer = json!({ "responses": { "200": { "description": "" } } });
    let operation =
        |id: &str, tags: Value| json!({ "operationId": id, "tags": tags, "responses": answer["responses"] });
    let paths = json!({ "/a": { "delete": operation("drop", json!([])), "post": operation("pay", json!(["money"])), "get": operation("list", json!(["money"])), "put": operation("set", json!([])) } });
    let project = Project::importing(&document(paths, json!({}))).with_settings(
        "rules:
  - { name: delete, when: operation.method == 'DELETE', approve: true }
  - { name: money, when: \"'money' in operation.tags && operation.effect == 'write'\", deny: '{operation.id} at {operation.level}' }
  - { name: old, when: \"'old' in operation.tags && now - timestamp('2025-01-01', 'UTC') > days(30)\", deny: Retired. }",
    );
    project.edit("receptors/api.yaml", "- id: set\n", "- id: set\n    tags: [old]\n");
    project.write(
        "cases/all.yaml",
        "- { as: agent, tool: api__drop, expect: hold, rule: delete }
- { as: agent, tool: api__list, expect: run }
- { as: agent, tool: api__set, time: '2025-01-30T00:00:00Z', expect: run }
- { as: agent, tool: api__set, time: '2025-02-01T00:00:00Z', expect: deny, rule: old }",
    );
    project.run(&["check"]).ok();
    assert_eq!(project.serve().call("pay", json!({}))["error"]["message"], "pay at execute");
}

#[test]
fn a_receptor_fixes_or_binds_an_argument_for_every_operation_that_has_it() {
    let project = office(&["arguments: { to: { description: Who gets it. } }"]);
    project.edit(
        "receptors/api.yaml",
        "operations:",
        "arguments: { to: { bind: user }, folder: { fixed: own }, id: { origin: [user] } }\noperations:",
    );
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!([gist(&chat.call("send", json!({}))), chat.mail("u2")], ["success", "INVALID_ARGUMENTS"]);
    assert_eq!(project.mails(), json!([{ "to": "u1" }]));
    chat.call("inbox", json!({}));
    assert_eq!(project.upstream.take_one().target, "/inbox?folder=own");
    assert_eq!(chat.call("customer", json!({ "id": "c1" }))["status"], "pending");
    project.edit("receptors/api.yaml", "folder: { fixed", "foldr: { fixed");
    assert_says(project.run(&["check"]).failure(), "no operation has an argument `foldr`");
}
