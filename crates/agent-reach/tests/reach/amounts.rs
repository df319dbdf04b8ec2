//! Budgets that count an amount from the arguments.

use serde_json::{Value, json};

use crate::support::*;

fn capped(more: &str) -> Project {
    let budget = "tools: api__send, per: [args.to], amount: args.amount, period: day, limit: 500";
    office(&[]).with_settings(&format!("budgets: {{ refunds: {{ {budget}{more} }} }}\n"))
}

fn pay(gateway: &Gateway, to: impl Into<Value>, amount: impl Into<Value>) -> Value {
    gateway.call("send", json!({ "to": to.into(), "amount": amount.into() }))
}

fn holds_against_racing_nodes(project: Project) {
    let nodes = [project.serve(), project.serve()];
    std::thread::scope(|scope| {
        for number in 0..20 {
            let node = &nodes[number % 2];
            scope.spawn(move || pay(node, ["a", "b"][number / 10], 200));
        }
    });
    let mut paid: Vec<Value> = project.mails().as_array().unwrap().iter().map(|mail| mail["to"].clone()).collect();
    paid.sort_by_key(Value::to_string);
    assert_eq!(paid, ["a", "a", "b", "b"]);
}

#[test]
fn a_cap_holds_against_racing_processes_on_sqlite() {
    holds_against_racing_nodes(capped(""));
}

#[test]
fn a_cap_holds_against_racing_nodes_on_postgres() {
    let server = Server::start();
    holds_against_racing_nodes(capped("").on_postgres(&server.database("cap")));
}

#[test]
fn no_spelling_sign_or_list_gets_round_a_cap() {
    let project = capped("");
    let gateway = project.serve();
    let table = [
        (json!("C1"), json!(499.9), "success"),
        (json!(" c1"), json!(0.2), "BUDGET_EXCEEDED"),
        (json!("c1"), json!(-100), "FORBIDDEN"),
        (json!("c1"), json!(0.1), "success"),
        (json!("c1"), json!(0.00001), "BUDGET_EXCEEDED"),
        (json!(["c1"]), json!(1), "FORBIDDEN"),
        (json!("c2"), json!(1e30), "FORBIDDEN"),
        (json!("c2"), Value::Null, "FORBIDDEN"),
        (json!(7), json!(500), "success"),
        (json!("007"), json!(1), "BUDGET_EXCEEDED"),
    ];
    for (to, amount, expected) in table {
        assert_eq!(gist(&pay(&gateway, to.clone(), amount.clone())), expected, "{amount} to {to}");
    }
    assert_eq!(project.mails().as_array().unwrap().len(), 3);
}

#[test]
fn an_amount_is_given_back_only_when_it_is_known_that_nothing_was_paid() {
    let project = capped("");
    let gateway = project.serve();
    assert_eq!(gateway.call("send", json!({ "to": "a", "amount": 500, "body": "refuse" }))["status"], "failed");
    project.upstream.answer(Answer::json(504, json!({})));
    let lost = pay(&gateway, "a", 500);
    assert_eq!([gist(&lost), gist(&pay(&gateway, "a", 1))], ["OUTCOME_UNKNOWN", "BUDGET_EXCEEDED"]);
    assert_eq!(gateway.post(PERSON, &Gateway::path_of(&lost, "/settle"), &json!({ "took_effect": false })).0, 200);
    project.upstream.answer(Answer::json(200, json!({})));
    assert_eq!([gist(&pay(&gateway, "a", 500)), gist(&pay(&gateway, "a", 1))], ["success", "BUDGET_EXCEEDED"]);
}

#[test]
fn past_the_limit_a_call_is_held_if_the_operator_prefers() {
    let project = capped(", approve: operations");
    let gateway = project.serve();
    assert_eq!(pay(&gateway, "a", 300)["status"], "success");
    let rejected = pay(&gateway, "a", 300);
    assert_says(&rejected["approval"]["summary"], "This goes past the budget `refunds`.");
    let card = gateway.get(PERSON, &Gateway::path_of(&rejected, "")).1;
    assert_has(&card["approval"], json!({ "rule": "budgets.refunds", "steps": [{ "role": "operations" }] }));
    assert_eq!(pay(&gateway, "a", 100)["status"], "success");
    gateway.decide(PERSON, &rejected, "reject");

    let approved = pay(&gateway, "a", 101);
    assert_eq!(gateway.decide(PERSON, &approved, "approve").1["status"], "success");
    assert_eq!(pay(&gateway, "a", 1)["status"], "pending");
    assert_has(&project.mails(), json!([{ "amount": 300 }, { "amount": 100 }, { "amount": 101 }]));
}

#[test]
fn a_read_past_such_a_budget_is_held_too() {
    let project =
        office(&[]).with_settings("budgets: { reads: { tools: api__inbox, period: day, limit: 1, approve: true } }\n");
    let gateway = project.serve();
    let [first, second] = [(); 2].map(|()| gateway.call("inbox", json!({})));
    assert_eq!([gist(&first), gist(&second)], ["success", "pending"]);
    assert_eq!(gateway.decide(PERSON, &second, "approve").1["data"], first["data"]);
}

#[test]
fn a_budget_must_name_arguments_that_its_tools_have() {
    let table = [
        (
            "budgets: { b: { tools: api__send, amount: args.sum, period: day, limit: 1 } }",
            "api__send has no argument `sum`",
        ),
        ("budgets: { b: { per: [args.to], period: day, limit: 1 } }", "api__inbox has no argument `to`"),
        ("budgets: { b: { amount: user.id, period: day, limit: 1 } }", "there is no `user` here, only `args`"),
        ("rate_limits: { r: { per: [args.to], calls: 1, every: 1m } }", "must be one of agent, user, tool, tenant"),
    ];
    for (settings, told) in table {
        assert_says(office(&[]).with_settings(settings).run(&["check"]).failure(), told);
    }
}
