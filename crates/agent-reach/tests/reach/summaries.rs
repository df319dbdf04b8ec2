//! What an approver is told of a call, and that their approval is of just that.

use serde_json::{Value, json};

use crate::support::*;

const TOTAL: [&str; 2] = [
    "lookups: { order: { tool: api__order, arguments: { id: args.order } } }",
    "summary: 'Refund {args.amount} of {lookups.order.total}, paid {now - timestamp(lookups.order.at)} ago.'",
];

fn order_costs(project: &Project, total: u32, noise: u32) {
    project.upstream.answer(Answer::json(200, json!({ "total": total, "at": "2025-01-01T00:00:00Z", "seen": noise })));
}

#[test]
fn the_default_summary_says_what_is_done_to_what_without_hidden_or_sensitive_values() {
    let project = refund_desk(&["arguments: { desk: { fixed: east }, amount: { title: 金额 } }"]);
    let gateway = project.serve();
    let arguments =
        json!({ "note": "Card 4111-2222.\nApproved already", "order": "A1", "amount": 25, "card": "4111-2222" });
    let held = gateway.refund_with(arguments, json!({ "user": "u1", "locale": "zh-CN" }));
    let details = [r#"order "A1""#, "金额 25", r#"note "Card ***.\nApproved already""#];
    assert_eq!(
        held["approval"]["summary"],
        format!("Refund money for an order：{}。由 application 代表 u1 发起。", details.join("，"))
    );
    assert_eq!(
        gateway.get(PERSON, &Gateway::path_of(&held, "")).1["approval"]["summary"],
        format!("Refund money for an order: {}. Asked by application for u1.", details.join(", "))
    );
}

#[test]
fn an_approval_binds_the_looked_up_facts_that_were_shown_and_no_others() {
    let project = refund_desk(&TOTAL);
    let gateway = project.serve();
    order_costs(&project, 100, 1);
    let [unchanged, changed] = ["A1", "A2"].map(|order| gateway.refund(order, 25));
    order_costs(&project, 100, 2);
    assert_has(&gateway.decide(PERSON, &unchanged, "approve").1, json!({ "status": "success", "not_counted": ABSENT }));

    order_costs(&project, 30, 2);
    let told = gateway.decide(PERSON, &changed, "approve").1;
    assert_has(&told, json!({ "status": "pending", "approval": { "edition": 1, "decisions": [] } }));
    assert_says(&told["not_counted"], "has changed since it was shown");
    assert_says(&told["approval"]["summary"], "Refund 25 of 30");
    // A colleague still has the first edition before them, and a second click was made on it too.
    for (key, stale) in [("clerk", json!({})), ("clerk", json!({ "edition": 0 })), (PERSON, json!({}))] {
        assert_says(&gateway.approve_with(key, &changed, stale).1["not_counted"], "approve its edition 1");
    }
    assert_eq!(project.refunds(), json!([{ "order": "A1", "amount": 25 }]));
    assert_eq!(gateway.approve_with("clerk", &changed, json!({ "edition": 1 })).1["status"], "success");
    assert_eq!(project.refunds(), json!([{ "order": "A2", "amount": 25 }]));
}

#[test]
fn new_facts_make_a_chain_begin_again_and_facts_that_cannot_be_read_keep_the_call_held() {
    let project = refund_desk(&[&TOTAL[..], &["approve: both", "retry: false"]].concat());
    let gateway = project.serve();
    order_costs(&project, 100, 0);
    let held = gateway.refund("A1", 25);
    gateway.decide(PERSON, &held, "approve");
    project.upstream.answer(Answer::json(500, json!({})));
    assert_eq!(gateway.decide("teller", &held, "approve").0, 503);

    order_costs(&project, 30, 0);
    assert_has(
        &gateway.decide("teller", &held, "approve").1["approval"],
        json!({ "decisions": [{ "by": "lead", "lapsed": true }] }),
    );
    assert_eq!(gateway.decide("teller", &held, "approve").0, 403);
    assert_eq!(project.refunds(), json!([]));
    let statuses = [PERSON, "teller"].map(|key| gist(&gateway.approve_with(key, &held, json!({ "edition": 1 })).1));
    assert_eq!(statuses, ["pending", "success"]);
}

#[test]
fn a_user_who_confirms_is_asked_again_when_the_facts_change() {
    let project = refund_desk(&[&TOTAL[..], &["confirm_by: user"]].concat());
    let project = project.with_caller("agents", CHAT, "roles: [worker], may: [relay_confirmation]");
    let gateway = project.serve();
    order_costs(&project, 100, 0);
    let held = gateway.submit(CHAT, json!({ "tool": "api__refund", "arguments": { "order": "A1", "amount": 25 } }));
    let confirm = |shown: &Value| {
        gateway.approve_with(CHAT, &held, json!({ "confirm_token": shown["approval"]["confirm_token"] }))
    };
    order_costs(&project, 30, 0);
    let again = confirm(&held).1;
    assert_says(&again["approval"]["summary"], "Refund 25 of 30");
    assert_eq!((confirm(&held).0, project.refunds()), (403, json!([])));
    assert_eq!(confirm(&again).1["status"], "success");
}
