//! An approver's changes to the arguments of a held call.

use serde_json::{Value, json};

use crate::support::*;

fn correct(gateway: &Gateway, key: &str, held: &Value, arguments: Value) -> (u16, Value) {
    gateway.approve_with(key, held, json!({ "arguments": arguments }))
}

#[test]
fn the_corrected_arguments_are_sent_once_and_the_agent_and_the_record_see_both() {
    let project = refund_desk(&["arguments: { desk: { fixed: east } }"]);
    let gateway = project.serve();
    let arguments = json!({ "order": "A1", "amount": 250, "note": "All of it" });
    let request = json!({ "tool": "api__refund", "arguments": arguments, "idempotency_key": "k" });
    let held = gateway.submit(AGENT, request.clone());
    for _ in 0..2 {
        let told = correct(&gateway, PERSON, &held, json!({ "amount": "20", "note": null })).1;
        assert_has(&told, json!({ "status": "success", "not_counted": ABSENT }));
    }

    let repairs =
        json!([{ "field": "amount", "from": 250, "to": 20 }, { "field": "note", "from": "All of it", "to": null }]);
    for told in [gateway.get(AGENT, &Gateway::path_of(&held, "")).1, gateway.submit(AGENT, request)] {
        assert_has(&told, json!({ "status": "success", "repairs": repairs }));
        assert_says(&told["note"], "lead corrected the arguments");
    }
    assert_eq!(project.refunds(), json!([{ "order": "A1", "amount": 20, "desk": "east" }]));
    gateway.stop();
    let decisions = json!([{ "verdict": "corrected", "by": "lead" }, { "verdict": "approved" }]);
    assert_has(
        project.audit().iter().find(|record| record["event"] == "outcome").unwrap(),
        json!({ "arguments": { "amount": 20 }, "requested_arguments": arguments, "decisions": decisions }),
    );
}

#[test]
fn a_repeat_of_either_the_request_or_the_correction_sends_nothing() {
    let project = refund_desk(&["level: execute", "rules: [{ when: args.amount > 100, approve: true }]"]);
    let gateway = project.serve();
    for (order, upstream_says, expected) in [("A1", 200, "success"), ("A2", 504, "OUTCOME_UNKNOWN")] {
        project.upstream.answer(Answer::json(upstream_says, json!({})));
        let held = gateway.refund(order, 250);
        correct(&gateway, PERSON, &held, json!({ "amount": 20 }));
        for amount in [20, 250] {
            let told = gateway.refund(order, amount);
            assert_eq!((gist(&told), &told["call_id"]), (expected.to_owned(), &held["call_id"]), "{order} {amount}");
        }
        assert_says(
            &correct(&gateway, PERSON, &held, json!({ "amount": 10 })).1["not_counted"],
            "can no longer add a correction",
        );
    }
    let twin = correct(&gateway, PERSON, &gateway.refund("A1", 300), json!({ "amount": 20 })).1;
    assert_says(&twin["detail"], "the same write as call");
    assert_has(&project.refunds(), json!([{ "order": "A1", "amount": 20 }, { "order": "A2", "amount": 20 }]));
}

#[test]
fn a_correction_passes_validation_and_policy_or_changes_nothing() {
    let keys = [
        "identity: [order]",
        "arguments: { desk: { fixed: east } }",
        "rules: [{ when: args.amount > 900, deny: Too much. }]",
    ];
    let project = refund_desk(&keys);
    let gateway = project.serve();
    let held = gateway.refund("A1", 250);
    let table = [
        (json!({ "amount": 0 }), 400, "`amount`"),
        (json!({ "amount": null }), 400, "`amount`"),
        (json!({ "amonut": 5 }), 400, "`amonut`"),
        (json!({ "desk": "west" }), 400, "`desk`"),
        (json!({ "order": "A2" }), 400, "a write to something else"),
        (json!({ "amount": 901 }), 403, "Too much."),
    ];
    for (arguments, status, told) in table {
        let (got, problem) = correct(&gateway, PERSON, &held, arguments);
        assert_eq!(got, status, "{problem}");
        assert_says(&problem["detail"], told);
    }
    assert_eq!(gateway.post(PERSON, &Gateway::path_of(&held, "/reject"), &json!({ "arguments": {} })).0, 400);
    assert_eq!(gateway.decide("clerk", &held, "approve").1["repairs"], json!([]));
    assert_has(&project.refunds(), json!([{ "amount": 250 }]));
}

#[test]
fn a_correction_makes_earlier_approvals_lapse_and_may_need_more_people() {
    let project = refund_desk(&["rules: [{ when: args.amount > 500, approve: both }]"]);
    let gateway = project.serve();
    let held = gateway.refund("A1", 100);
    let raised = correct(&gateway, PERSON, &held, json!({ "amount": 600 })).1;
    assert_has(
        &raised,
        json!({ "approval": { "edition": 1, "steps": [{ "role": "operations" }, { "role": "finance" }] } }),
    );

    let lowered = gateway.approve_with("teller", &held, json!({ "edition": 1, "arguments": { "amount": 550 } })).1;
    assert_says(&lowered["not_counted"], "Your correction is stored.");
    assert_has(
        &lowered["approval"],
        json!({ "edition": 2, "decisions": [{}, { "lapsed": true }, { "verdict": "corrected" }] }),
    );
    assert_says(&gateway.decide(PERSON, &held, "approve").1["not_counted"], "edition 2");
    assert_eq!(project.refunds(), json!([]));
    let statuses = [PERSON, "teller"].map(|key| gist(&gateway.approve_with(key, &held, json!({ "edition": 2 })).1));
    assert_eq!(statuses, ["pending", "success"]);
    assert_has(&project.refunds(), json!([{ "amount": 550 }]));
}

fn moves_the_budget(project: Project) {
    let budget = "tools: api__refund, amount: args.amount, period: day, limit: 500";
    let project = project.with_settings(&format!("budgets: {{ refunds: {{ {budget} }} }}\n"));
    let gateway = project.serve();
    assert_eq!(correct(&gateway, PERSON, &gateway.refund("A1", 400), json!({ "amount": 300 })).1["status"], "success");
    let held = gateway.refund("A2", 150);
    assert_says(&correct(&gateway, PERSON, &held, json!({ "amount": 201 })).1["detail"], "The budget `refunds`");
    assert_eq!(correct(&gateway, PERSON, &held, json!({ "amount": 199 })).1["status"], "success");
    assert_eq!([gist(&gateway.refund("A3", 2)), gist(&gateway.refund("A3", 1))], ["BUDGET_EXCEEDED", "pending"]);
}

#[test]
fn a_budget_in_sqlite_is_charged_the_corrected_amount() {
    moves_the_budget(refund_desk(&[]));
}

#[test]
fn a_budget_in_postgres_is_charged_the_corrected_amount() {
    let server = Server::start();
    moves_the_budget(refund_desk(&[]).on_postgres(&server.database("corrected")));
}

#[test]
fn a_step_of_a_plan_is_not_corrected() {
    let project = refund_desk(&[]);
    let gateway = project.serve();
    let step = json!({ "id": "pay", "tool": "api__refund", "arguments": { "order": "A1", "amount": 9 } });
    let plan = gateway.post(AGENT, "/v1/plans", &json!({ "steps": [step] })).1;
    let held = &plan["data"]["steps"]["pay"];
    assert_says(&correct(&gateway, PERSON, held, json!({ "amount": 5 })).1["detail"], "other steps may rely on them");
    assert_has(
        &gateway.inbox(PERSON, "")["cards"],
        json!([{ "plan": plan["call_id"], "step": "pay", "may": { "correct": false } }]),
    );
}
