//! Who is shown which held calls, and what somebody is told whose answer does not count.

use serde_json::{Value, json};

use crate::support::*;

fn orders_in(page: &Value) -> Vec<&str> {
    page["cards"]
        .as_array()
        .unwrap()
        .iter()
        .map(|card| card["approval"]["arguments"]["order"].as_str().unwrap())
        .collect()
}

fn id_of(call: &Value) -> &str {
    call["call_id"].as_str().unwrap()
}

#[test]
fn a_person_sees_only_what_they_have_a_say_in_and_no_secret_before_their_turn() {
    let project = refund_desk(&["approve: both", "summary: 'Pay {args.card}'"]);
    let gateway = project.serve();
    let held = gateway.refund_with(
        json!({ "order": "A1", "amount": 5, "card": "411" }),
        json!({ "decision": { "words": "Use 411" } }),
    );
    let path = Gateway::path_of(&held, "");
    assert_eq!([gateway.get("bystander", &path).0, gateway.decide("bystander", &held, "cancel").0], [404, 404]);
    for (key, rest) in [("bystander", "?all=true"), ("teller", ""), ("teller", "?all=true&search=411")] {
        assert_eq!(gateway.inbox(key, rest)["cards"], json!([]), "{key}");
    }
    let early = gateway.inbox("teller", "?all=true")["cards"][0].take();
    let approval = json!({ "summary": "Pay ***", "arguments": { "card": "***" }, "words": null, "request": null });
    assert_has(&early, json!({ "approval": approval, "may": { "decide": false, "reject": true } }));
    assert_has(&gateway.get("teller", &path).1["approval"], approval);
    assert_eq!(gateway.approve_with("teller", &held, json!({ "arguments": { "amount": "many" } })).0, 403);

    gateway.decide(PERSON, &held, "approve");
    assert_eq!(gateway.inbox("clerk", "")["cards"], json!([]));
    let card = json!({
        "approval": { "summary": "Pay 411" },
        "description": "Refund money for an order. It cannot be undone.",
        "parameters": { "order": { "description": "Its number." } },
        "may": { "decide": true, "grant": null },
        "paused": "An operator has paused this tool: Payments are down.",
    });
    project.run(&["pause", "api__refund", "--reason", "Payments are down."]).ok();
    assert_has(&gateway.inbox("teller", "")["cards"], json!([card]));
}

#[test]
fn the_inbox_is_searched_filtered_and_paged_past_other_peoples_calls() {
    let project = refund_desk(&["rules: [{ when: args.amount > 1, approve: finance }]"]).with_env("REACH_KEY", PERSON);
    let gateway = project.serve();
    (2..260).for_each(|amount| drop(gateway.refund("theirs", amount)));
    let own = ["B1", "B2", "茶壶3"]
        .map(|order| gateway.refund_with(json!({ "order": order, "amount": 1 }), json!({ "user": order })));
    let first = gateway.inbox(PERSON, "?limit=2");
    assert_eq!(orders_in(&first), ["B1", "B2"]);
    let second = gateway.inbox(PERSON, &format!("?limit=2&after={}", first["next"].as_str().unwrap()));
    assert_eq!((orders_in(&second), &second["next"]), (vec!["茶壶3"], &Value::Null));
    for (query, found) in [
        ("search=refund+茶壶", &["茶壶3"][..]),
        ("user=B2", &["B2"]),
        ("tool=api__order", &[]),
        ("state=in_doubt", &[]),
    ] {
        assert_eq!(orders_in(&gateway.inbox(PERSON, &format!("?{query}"))), found, "{query}");
    }

    let count = |flags: &[&str]| {
        project.run(&[&["approvals", "--json"], flags].concat()).ok().json()["calls"].as_array().unwrap().len()
    };
    assert_eq!(
        [count(&[]), count(&["--all"]), count(&["--search", "b2"]), count(&["--all", "--limit", "7"])],
        [3, 261, 1, 7]
    );
    assert_says(project.run(&["approvals", "list", "--all"]).ok().stdout, "More are waiting. `--after held:");
    gateway.decide("clerk", &own[0], "reject");
    let told = project.run(&["approvals", "approve", id_of(&own[0]), id_of(&own[1]), id_of(&own[2])]).failure();
    assert_says(&told, "1 of 3 calls were not decided");
    assert_has(&project.refunds(), json!([{ "order": "B2" }, { "order": "茶壶3" }]));
}

#[test]
fn an_answer_that_comes_too_late_is_told_so_and_who_was_first() {
    let project = refund_desk(&[]);
    let gateway = project.serve();
    let held = gateway.refund("A1", 5);
    gateway.decide(PERSON, &held, "approve");
    for verdict in ["approve", "reject"] {
        assert_eq!(
            gateway.decide("clerk", &held, verdict).1["not_counted"],
            "Yours did not count. lead approved this call."
        );
    }
    assert_has(&gateway.decide(PERSON, &held, "approve").1, json!({ "not_counted": ABSENT }));
    let past = json!({ "past_approval": { "arguments": { "amount": 5 } }, "decisions": [{ "by": "lead" }] });
    assert_has(&gateway.inbox("clerk", &format!("/{}", id_of(&held))), past);
    assert_says(project.run(&["approvals", "show", id_of(&held)]).stdout, "approved by lead");

    project.upstream.answer(Answer::json(504, json!({})));
    let lost = gateway.decide(PERSON, &gateway.refund("A2", 5), "approve").1;
    let settle = |key, took_effect| {
        gateway.post(key, &Gateway::path_of(&lost, "/settle"), &json!({ "took_effect": took_effect })).1
    };
    settle(PERSON, true);
    assert_eq!(settle("clerk", false)["not_counted"], "Yours did not count. lead said that it took effect.");
    assert_eq!(gateway.inbox("clerk", &format!("/{}", id_of(&lost)))["arguments"]["order"], "A2");
}

#[test]
fn a_tenants_lead_reads_its_calls_but_decides_and_withdraws_none() {
    let project = refund_desk(&[])
        .with_settings("tenants: { east: {}, west: {} }\n")
        .with_entry("roles", "leads: { admin: true }")
        .with_caller("agents", "east-bot", "roles: [worker], tenant: east")
        .with_caller("people", "east-lead", "roles: [leads], tenant: east")
        .with_caller("people", "west-lead", "roles: [leads], tenant: west");
    let gateway = project.serve();
    let held =
        gateway.submit("east-bot", json!({ "tool": "api__refund", "arguments": { "order": "A1", "amount": 5 } }));
    gateway.refund("A2", 5);
    assert_has(&gateway.get("east-lead", "/v1/calls").1["calls"], json!([{ "call_id": held["call_id"] }]));
    assert_eq!(gateway.get("west-lead", "/v1/calls").1["calls"], json!([]));
    assert_eq!(["approve", "cancel"].map(|verdict| gateway.decide("east-lead", &held, verdict).0), [403, 403]);
}
