//! `reach ask`

use serde_json::json;

use crate::support::*;

fn ask(project: &Project, request: &str, typed: &str) -> (i32, String) {
    let ran = project.run_with_input(&["ask", request, "--as", "agent"], typed.into());
    (ran.code, ran.stdout + &ran.stderr)
}

#[test]
fn it_asks_back_calls_and_answers_showing_each_step() {
    let (project, model) = Model::at_desk("");
    project.upstream.answer(Answer::json(200, json!({ "state": "delivered" })));
    model.will([
        calling("api__track_parcel", "{}"),
        calling("api__track_parcel", json!({ "parcel_id": "P1" })),
        saying("It has come.\u{1b}[2J"),
    ]);
    let (code, shown) = ask(&project, "where is my parcel?", "\r\nit is P1\r\n");
    for step in [
        "Candidates: api__track_parcel (",
        "The model chose",
        r#"Call: api__track_parcel {"parcel_id":"P1"}"#,
        "delivered",
        "Answer: It has come.\\u001b",
    ] {
        assert_says(&shown, step);
    }
    assert_eq!((code, project.upstream.take_one().target.as_str()), (0, "/parcels/P1"));
    assert_says(&model.heard()[2], r#""data":{"state":"delivered"}"#);
    assert_eq!(project.audit()[0]["routing"]["words"], "where is my parcel?");
}

#[test]
fn a_write_is_sent_only_after_one_yes() {
    let (project, model) = Model::at_desk("");
    for (typed, code, sent) in [("", 3, 0), ("no\n", 3, 0), ("Y\n", 0, 1)] {
        model.will([calling("api__cancel_order", json!({ "order_id": "A1" }))]);
        assert_eq!((ask(&project, "cancel order A1", typed).0, project.upstream.take().len()), (code, sent));
    }
    let alone = Project::with_receptor(DESK);
    assert_eq!(ask(&alone, "cancel my order", "A2\nyes\n").0, 0);
    assert_eq!(alone.upstream.take_one().json(), json!({ "order_id": "A2" }));
    assert_eq!(ask(&alone, "what is the weather?", "").0, 3);
    assert_says(alone.run(&["ask", "parcel"]).failure(), "--as");
}

#[test]
fn a_yes_at_the_terminal_approves_only_what_its_user_may_confirm() {
    let project = Project::with_receptor(DESK);
    assert_says(ask(&project, "money back", "A1\n5\nyes\nyes\n").1, "reach approvals approve");
    project.edit("receptors/api.yaml", "sensitive: [card]", "confirm_by: user");
    project.edit(
        "reach.yaml",
        "AGENT_KEY }, roles: [worker]",
        "AGENT_KEY }, roles: [worker], may: [relay_confirmation]",
    );
    assert_says(ask(&project, "money back", "A2\n5\nyes\nno\n").1, "REJECTED");
    assert_eq!(ask(&project, "money back", "A3\n5\nyes\nyse\nyes\n").0, 0);
    assert_eq!(project.upstream.take_one().json()["order_id"], "A3");
}
