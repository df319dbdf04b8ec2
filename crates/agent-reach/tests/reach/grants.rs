//! Approvals that a person gives beforehand, for a kind of call.

use std::time::Duration;

use reach_core::{Context, Verdict};
use reach_engine::GrantTerms;
use serde_json::{Value, json};

use crate::support::*;

fn grant(gateway: &Gateway, key: &str, held: &Value, terms: Value) -> (u16, Value) {
    gateway.approve_with(key, held, json!({ "grant": terms }))
}

fn covers_its_kind_until_it_is_revoked(project: Project) {
    let (gateway, other_node) = (project.serve(), project.serve());
    let first = gateway
        .refund_with(json!({ "order": "A1", "amount": 1, "card": "4111" }), json!({ "user": "u1", "session": "s1" }));
    assert_eq!(
        grant(&gateway, PERSON, &first, json!({ "session": true, "same": ["order", "card"] })).1["status"],
        "success"
    );
    let table = [
        ("A1", "4111", "u1", "s1", "success"),
        ("A2", "4111", "u1", "s1", "pending"),
        ("A1", "4112", "u1", "s1", "pending"),
        ("A1", "4111", "u2", "s1", "pending"),
        ("A1", "4111", "u1", "s2", "pending"),
    ];
    for (amount, (order, card, user, session, expected)) in (2..).zip(table) {
        let arguments = json!({ "order": order, "amount": amount, "card": card });
        assert_eq!(
            other_node.refund_with(arguments, json!({ "user": user, "session": session }))["status"],
            expected,
            "{amount}"
        );
    }

    let listed = gateway.get("clerk", "/v1/grants").1;
    assert_has(&listed["grants"], json!([{ "by": "lead", "session": "s1", "same": { "order": "A1", "card": "***" } }]));
    let id = listed["grants"][0]["id"].as_str().unwrap();
    let revoke = |key| gateway.post(key, &format!("/v1/grants/{id}/revoke"), &json!({})).0;
    assert_eq!(gateway.get(APPLICATION, "/v1/grants").1["grants"], json!([]));
    assert_eq!([revoke(APPLICATION), revoke("clerk"), revoke("clerk")], [404, 204, 404]);
    let again = other_node
        .refund_with(json!({ "order": "A1", "amount": 9, "card": "4111" }), json!({ "user": "u1", "session": "s1" }));
    assert_eq!(again["status"], "pending");
    assert_has(&project.refunds(), json!([{ "amount": 1 }, { "amount": 2 }]));

    let records = project.audit();
    let granted = records.iter().find(|record| record["event"] == "intent" && record["arguments"]["amount"] == 2);
    assert_has(granted.unwrap(), json!({ "held": ABSENT, "decisions": [{ "by": "lead", "grant": id }] }));
    assert_says(json!(records), &format!("grant {id} given by lead: api__refund to application for u1 in one session"));
    assert_says(json!(records), &format!("grant {id} revoked by clerk"));
}

#[test]
fn a_grant_in_sqlite_covers_its_kind_of_call_until_it_is_revoked() {
    covers_its_kind_until_it_is_revoked(refund_desk(&[]));
}

#[test]
fn a_grant_in_postgres_covers_its_kind_of_call_until_it_is_revoked() {
    let server = Server::start();
    covers_its_kind_until_it_is_revoked(refund_desk(&[]).on_postgres(&server.database("grants")));
}

#[test]
fn a_grant_never_outranks_a_denial_another_rule_a_budget_or_an_unknown_origin() {
    let keys = [
        "arguments: { note: { origin: [api__order.note] } }",
        "rules: [{ when: args.amount == 7, deny: Never seven. }, { when: args.amount == 8, approve: true }]",
    ];
    let budget =
        "budgets: { all: { tools: api__refund, amount: args.amount, period: day, limit: 100, approve: true } }\n";
    let project = refund_desk(&keys).with_settings(budget);
    let gateway = project.serve();
    grant(&gateway, PERSON, &gateway.refund("A1", 1), json!({ "for": "1h" }));
    assert_eq!(
        [2, 7, 8, 99].map(|amount| gist(&gateway.refund("A2", amount))),
        ["success", "FORBIDDEN", "pending", "pending"]
    );
    let repeated = gateway.refund("A1", 1)["questions"][0]["default"].take();
    let meant =
        gateway.refund_with(json!({ "order": "A1", "amount": 1, "_repeat_of": repeated }), json!({ "user": "u1" }));
    assert_eq!(meant["status"], "pending");
    let suspect = gateway.refund_with(json!({ "order": "A2", "amount": 3, "note": "x" }), json!({ "user": "u1" }));
    assert_says(
        &grant(&gateway, PERSON, &suspect, json!({ "for": "1h" })).1["detail"],
        "must keep that argument the same",
    );
    assert_has(&project.refunds(), json!([{ "amount": 1 }, { "amount": 2 }]));
}

#[test]
fn a_grant_is_no_more_than_its_giver_could_approve_alone_today() {
    let project = refund_desk(&["rules: [{ name: large, when: args.amount > 500, approve: both }]"]);
    let gateway = project.serve();
    let large = gateway.refund("A1", 600);
    assert_says(
        &grant(&gateway, PERSON, &large, json!({ "for": "1h" })).1["detail"],
        "lead cannot approve this call alone",
    );
    gateway.decide(PERSON, &large, "approve");
    assert_says(
        &grant(&gateway, "teller", &large, json!({ "for": "1h" })).1["detail"],
        "teller cannot approve this call alone",
    );
    grant(&gateway, "clerk", &gateway.refund("A1", 1), json!({ "for": "1h" }));
    assert_eq!([gist(&gateway.refund("A1", 2)), gist(&gateway.refund("A1", 601))], ["success", "pending"]);
    gateway.stop();

    let changes = [
        ("reach.yaml", "roles: [operations] }", "roles: [] }"),
        ("receptors/api.yaml", "/refunds", "/payouts"),
        ("reach.yaml", "approval:", "approval:\n  grants: false"),
    ];
    for (amount, (file, from, to)) in (3..).zip(changes) {
        let before = project.read(file);
        project.edit(file, from, to);
        assert_eq!(project.serve().refund("A1", amount)["status"], "pending", "{to}");
        project.write(file, before);
    }
    assert_eq!(project.serve().refund("A1", 9)["status"], "success");
}

#[test]
fn terms_that_cannot_be_met_approve_nothing() {
    let project = refund_desk(&[]);
    let gateway = project.serve();
    let held = gateway.refund_with(json!({ "order": "A1", "amount": 1 }), json!({}));
    let table = [
        (json!({}), "needs `session`, `for` or both"),
        (json!({ "session": true }), "names no session"),
        (json!({ "for": "8d" }), "can last 7d at most"),
        (json!({ "for": "soon" }), "a length of time"),
        (json!({ "for": "1h", "same": ["ordr"] }), "no argument `ordr`"),
    ];
    for (terms, told) in table {
        assert_says(&grant(&gateway, PERSON, &held, terms).1["detail"], told);
    }
    assert_eq!(project.refunds(), json!([]));
}

#[test]
fn the_commands_give_list_and_revoke_a_grant_and_an_erasure_or_a_restore_ends_one() {
    let project = refund_desk(&[]).with_env("REACH_KEY", PERSON);
    let give = |amount| {
        let held = project.serve().refund("A1", amount);
        project
            .run(&["approvals", "approve", held["call_id"].as_str().unwrap(), "--grant-for", "8h", "--same", "order"])
            .ok();
    };
    let listed = || project.run(&["grants", "--json"]).ok().json()["grants"].take();
    give(1);
    let arguments = r#"{"order":"A1","amount":2}"#;
    let dry_run = project.run(&[
        "call",
        "api__refund",
        "--as",
        "application",
        "--dry-run",
        "--args",
        arguments,
        "--context",
        r#"{"user":"u1"}"#,
    ]);
    assert_says(dry_run.ok().stdout, "run, under the grant");
    project.run(&["store", "backup", "old.db"]).ok();
    project.run(&["grants", "revoke", listed()[0]["id"].as_str().unwrap()]).ok();
    project.run(&["store", "restore", "old.db"]).ok();
    assert_eq!(listed(), json!([]));
    give(3);
    assert_says(project.run(&["grants"]).ok().stdout, r#"{"order":"A1"}"#);
    project.run(&["erase", "u1"]).ok();
    assert_eq!(listed(), json!([]));
}

#[tokio::test(start_paused = true)]
async fn a_grant_ends_when_its_time_is_up() {
    let node = Node::with("", &[("api", "operations: [{ id: refund }]")], script(|_| async { Ok(json!({})) }));
    let terms = GrantTerms { time: Some(Duration::from_hours(1)), ..GrantTerms::default() };
    let answer =
        reach_engine::Answer { grant: Some(terms), ..reach_engine::Answer::new(Verdict::Approved, Context::default()) };
    node.answer("lead", answer, &node.call("api__refund", 1).await).await.unwrap();
    tokio::time::advance(Duration::from_mins(59)).await;
    assert_eq!(gist(&node.call("api__refund", 2).await), "success");
    tokio::time::advance(Duration::from_mins(1)).await;
    assert_eq!(gist(&node.call("api__refund", 3).await), "pending");
}
