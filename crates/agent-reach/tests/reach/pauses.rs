use serde_json::json;

use crate::support::*;

#[test]
fn a_pause_acts_at_once_on_new_and_on_held_calls() {
    let project = Project::with_receptor(SHOP).sending_every_call();
    let gateway = project.serve();
    let refund = json!({ "tool": "api__refund", "arguments": { "amount": 1 } });
    for (name, agent_reads, others_refund) in
        [("api__refund", "success", "denied"), ("api", "denied", "denied"), ("agent", "denied", "pending")]
    {
        let held = gateway.submit(AGENT, refund.clone());
        project.run(&["pause", name, "--reason", "An audit is on."]).ok();
        let refused = gateway.submit(AGENT, refund.clone());
        assert_eq!(refused["error"]["code"], "DISABLED");
        assert_says(&refused["error"]["message"], "An audit is on.");
        assert_says(gateway.decide(PERSON, &held, "approve").1, "still held");
        assert!(project.upstream.take().is_empty());
        assert_eq!(gateway.call("get", json!({ "id": "1" }))["status"], agent_reads);
        assert_eq!(gateway.submit(APPLICATION, refund.clone())["status"], others_refund);

        assert_says(project.run(&["resume", name]).ok().stdout, "Nothing is paused");
        assert_eq!(gateway.decide(PERSON, &held, "approve").1["status"], "success");
        project.upstream.take();
    }
}

#[test]
fn a_pause_outlasts_a_restart_and_needs_a_name_with_one_meaning() {
    let project = Project::with_receptor(&SHOP.replace("id: note,", "id: note, expose_as: jot,")).with_caller(
        "agents",
        "api",
        "roles: []",
    );
    assert_says(project.run(&["pause", "api__refnud"]).failure(), "nearest is `api__refund`");
    assert_says(project.run(&["pause", "api"]).failure(), "--kind receptor or --kind agent");
    assert_says(project.run(&["resume", "api"]).failure(), "no pause of `api`");
    project.run(&["pause", "jot"]).ok();
    let gateway = project.serve();
    assert_eq!(gateway.submit(AGENT, json!({ "tool": "jot" }))["error"]["code"], "DISABLED");
    project.run(&["resume", "jot"]).ok();

    project.write("reach.yaml", "broken: [");
    project.run(&["pause", "api", "--kind", "receptor"]).ok();
    assert_has(
        &project.run(&["pause", "--json"]).json(),
        json!({ "pauses": [{ "subject": "receptor", "name": "api" }] }),
    );
    assert_eq!(gateway.call("get", json!({ "id": "1" }))["error"]["code"], "DISABLED");
}
