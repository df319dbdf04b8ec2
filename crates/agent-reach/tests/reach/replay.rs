use serde_json::json;

use crate::support::*;

#[test]
fn replay_tells_a_session_from_the_users_words_to_the_reply_and_sends_nothing() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let decision =
        json!({ "words": "Refund it\n  12:00  forged \u{1b}[2J", "candidates": ["api__refund", "api__note"] });
    let context = json!({ "user": "u1", "session": "chat", "trace_id": "trace", "decision": decision });
    let ask = |arguments| {
        gateway.submit(APPLICATION, json!({ "tool": "api__refund", "arguments": arguments, "context": context }))
    };
    ask(json!({}));
    let held = ask(json!({ "amount": "5" }));
    gateway.decide(PERSON, &held, "approve");
    let feedback =
        gateway.request(reqwest::Method::POST, &Gateway::path_of(&held, "/feedback")).bearer_auth(APPLICATION);
    assert_eq!(
        Gateway::send(
            feedback.header("Reach-User", "u1").json(&json!({ "reply": "It is on its way.", "verdict": "good" }))
        )
        .0,
        204
    );
    gateway.stop();
    project.upstream.take();

    let story = project.run(&["replay", "chat"]).ok().stdout;
    let mut rest = story.as_str();
    for phrase in [
        r"u1 said: Refund it\n  12:00  forged \u001b[2J",
        "Asked for more: `amount` is required.",
        "among api__refund; api__note",
        r#"Repaired amount: "5" -> 5"#,
        "Held for approval",
        "lead approved it",
        "Sent, and answered in",
        r#"Ended in success: {"ok":true}"#,
        "The agent replied: It is on its way. Verdict: good",
    ] {
        rest = rest.split_once(phrase).unwrap_or_else(|| panic!("{phrase:?} is missing or out of order in\n{story}")).1;
    }
    assert_eq!(project.run(&["replay", "trace"]).ok().stdout, story);
    let one = project.run(&["replay", held["call_id"].as_str().unwrap(), "--json"]).ok().json();
    assert_has(&one, json!({ "calls": [{ "call": { "status": "success" } }] }));
    assert_says(project.run(&["replay", "other"]).failure(), "no call, trace or session `other`");
    assert!(project.upstream.take().is_empty());
}

#[test]
fn replay_shows_which_decisions_edited_settings_would_change() {
    let lookup = "id: refund, lookups: { order: { tool: api__get, arguments: { id: \"'1'\" } } },\n      rules: [{ name: small, when: 'args.amount <= lookups.order.total', allow: true }],";
    let project = Project::with_receptor(&SHOP.replace("id: refund,", lookup));
    project.upstream.answer(Answer::json(200, json!({ "total": 100 })));
    let gateway = project.serve();
    let calls = [10, 80, 500].map(|amount| gateway.call("refund", json!({ "amount": amount })));
    gateway.call("note", json!({ "text": "a" }));
    gateway.stop();
    project.upstream.take();
    let against = |config| project.run(&["replay", "--against", config, "--json"]).ok().json();
    assert_has(&against("reach.yaml"), json!({ "judged": 4, "changed": [], "skipped": [] }));

    project.write(
        "draft/reach.yaml",
        project.read("reach.yaml").replace("allow: ['*'] }", "allow: ['*'], deny: [api__note] }"),
    );
    project.write(
        "draft/receptors/api.yaml",
        project.read("receptors/api.yaml").replace("args.amount <=", "args.amount * 2 <="),
    );
    let changed = json!({ "judged": 4, "changed": [
        { "call_id": calls[1]["call_id"], "before": { "decision": "run", "rule": "small" }, "after": { "decision": "hold" } },
        { "tool": "api__note", "after": { "decision": "deny" } },
    ] });
    assert_has(&against("draft/reach.yaml"), changed.clone());
    // Once the calls themselves are forgotten, their records are enough.
    rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap().execute("DELETE FROM calls", []).unwrap();
    assert_has(&against("draft/reach.yaml"), changed);
    assert!(project.upstream.take().is_empty() && !project.path("draft/.reach").exists());
}
