//! What happens while nobody decides a call.

use std::time::Duration;

use reach_core::Verdict;
use reach_engine::Answer;
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

fn node(approval: &str, keys: &str) -> Node {
    let operations = format!("operations: [{{ id: refund, {keys} }}]");
    Node::with(&format!("approval: {approval}"), &[("api", &operations)], script(|_| async { Ok(json!({})) }))
        .attending(|_| true)
}

#[tokio::test(start_paused = true)]
async fn another_role_may_take_a_step_once_that_step_has_waited_long_enough() {
    let chain = "{ steps: [{ role: operations }], escalate: { after: 1m, to: managers } }";
    let node = node(&format!("{{ chains: {{ slow: {chain} }} }}"), "approve: slow");
    let held = node.call("api__refund", 1).await;
    sleep(Duration::from_secs(58)).await;
    assert!(node.say("boss", Verdict::Approved, &held).await.is_err());
    sleep(Duration::from_secs(4)).await;
    assert_eq!(node.get(&held).await["approval"]["escalated_to"], "managers");
    assert_eq!(node.say("boss", Verdict::Approved, &held).await.unwrap()["status"], "success");
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_later_step_counts_from_its_own_turn() {
    let steps = "[{ role: operations }, { role: worker }]";
    let node = node(
        &format!("{{ escalate: {{ after: 1m, to: managers }}, chains: {{ two: {{ steps: {steps} }} }} }}"),
        "approve: two",
    );
    let held = node.call("api__refund", 1).await;
    sleep(Duration::from_secs(50)).await;
    node.say("lead", Verdict::Approved, &held).await.unwrap();
    sleep(Duration::from_secs(50)).await;
    assert!(node.say("boss", Verdict::Approved, &held).await.is_err());
    sleep(Duration::from_secs(12)).await;
    assert_eq!(node.say("boss", Verdict::Approved, &held).await.unwrap()["status"], "success");
}

#[tokio::test(start_paused = true)]
async fn nobody_stands_in_for_a_role_that_another_chain_needs_itself() {
    let chain = "{ steps: [{ role: operations }], escalate: { after: 10s, to: managers } }";
    let node = node(
        &format!("{{ chains: {{ slow: {chain} }} }}"),
        "approve: slow, rules: [{ when: 'true', approve: operations }]",
    );
    let held = node.call("api__refund", 1).await;
    sleep(Duration::from_secs(20)).await;
    assert!(node.say("boss", Verdict::Approved, &held).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_stand_in_cannot_correct_a_call_into_a_chain_that_has_none() {
    let chain = "{ steps: [{ role: operations }], escalate: { after: 10s, to: managers } }";
    let node = node(
        &format!("{{ chains: {{ slow: {chain} }} }}"),
        "approve: slow, rules: [{ when: args.ref > 9, approve: operations }]",
    );
    let held = node.call("api__refund", 1).await;
    sleep(Duration::from_secs(20)).await;
    let raise = Answer {
        arguments: json!({ "ref": 10 }).as_object().cloned(),
        ..Answer::new(Verdict::Approved, Default::default())
    };
    assert_eq!(node.answer("boss", raise, &held).await.unwrap()["status"], "pending");
}
