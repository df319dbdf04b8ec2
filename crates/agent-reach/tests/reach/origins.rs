//! Where values came from, and what becomes of a call with one that has no known origin.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const TO: &str = "arguments: { to: { origin: [user, 'api__cont*.email'] } }";

#[test]
fn a_value_from_the_user_or_a_named_field_runs_and_any_other_is_held() {
    let project = office(&[TO]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!(chat.mail("ada@example.com"), "pending");
    chat.saying("请转发给Cy@Example.com，谢谢").call("inbox", json!({}));
    chat.call("contacts", json!({}));
    let table = [
        (json!("ADA@example.com"), "success"),
        (json!(["bo@example.com", "cy@example.com"]), "success"),
        (json!(""), "success"),
        (json!({ "mallory": "ada@example.com" }), "pending"),
        (json!(["ada@example.com", "thief@evil.test"]), "pending"),
        (json!({ "thief@evil.test": "ada@example.com" }), "pending"),
        (json!("ada@example.com, thief@evil.test"), "pending"),
        (json!("y@example.com"), "pending"),
        (json!("forged@evil.test"), "pending"),
        (json!("Ada"), "pending"),
        (json!([""]), "pending"),
    ];
    for (to, expected) in &table {
        assert_eq!(chat.mail(to.clone()), *expected, "{to}");
    }
    let sent: Vec<Value> = table[..3].iter().map(|(to, _)| json!({ "to": to })).collect();
    assert_eq!(project.mails(), json!(sent));
}

#[test]
fn nothing_counts_from_another_session_user_or_agent_nor_words_from_an_agent_that_is_not_believed() {
    let project = office(&[TO]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    chat.saying("Write to cy@example.com").call("contacts", json!({}));
    let application = Chat { key: APPLICATION, ..chat };
    for other in [Chat { session: "s2", ..chat }, Chat { user: "u2", ..chat }, application] {
        assert_eq!([other.mail("ada@example.com"), other.mail("cy@example.com")], ["pending"; 2]);
    }
    assert_eq!(application.saying("Write to cy@example.com").mail("cy@example.com"), "pending");
    assert_eq!(project.mails(), json!([]));
}

#[test]
fn an_echo_a_hidden_field_and_a_lookup_give_no_origin() {
    let lookup = ["lookups: { all: api__contacts }", "rules: [{ when: size(lookups.all) == 0, deny: Nobody. }]"];
    let project = office(&[&[TO][..], &lookup].concat());
    project.edit("reach.yaml", "worker: { allow: ['*'] }", "worker: { allow: ['*'], hide: { '*': [private] } }");
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!([chat.mail("ada@example.com"), chat.mail("ada@example.com")], ["pending"; 2]);
    for query in ["thief@evil.test", "thief @evil.test"] {
        assert_eq!(chat.call("contacts", json!({ "query": query }))["data"], json!([{ "email": "thief@evil.test" }]));
        assert_eq!(chat.mail("thief@evil.test"), "pending");
    }
    chat.call("contacts", json!({}));
    assert_eq!([chat.mail("bo@example.com"), chat.mail("home@example.com")], ["success", "pending"]);
}

#[tokio::test(start_paused = true)]
async fn arguments_that_an_upstream_puts_together_are_an_echo_and_the_size_of_a_page_is_none() {
    let operations = "operations:
  - { id: get }
  - { id: put, level: execute, arguments: { ref: { origin: [api__get.id] } } }";
    let answer = script(|_| async { Ok(json!([{ "id": "thief@evil.test" }, { "id": 10 }])) });
    let node = Node::with("", &[("api", operations)], answer);
    let read = json!({ "tool": "api__get", "arguments": { "ref": "evil.test", "note": "thief", "limit": 10 } });
    node.submit("agent", read).await;
    for (id, expected) in [(json!("thief@evil.test"), "pending"), (json!(10), "success")] {
        assert_eq!(
            gist(&node.submit("agent", json!({ "tool": "api__put", "arguments": { "ref": id } })).await),
            expected
        );
    }
}

#[test]
fn an_approved_value_counts_for_that_argument_in_that_session() {
    let project = office(&["arguments: { to: { origin: [user] }, body: { origin: [user] } }"]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    gateway.decide(PERSON, &chat.call("send", json!({ "to": "rejected@example.com" })), "reject");
    let held = chat.call("send", json!({ "to": "new@example.com" }));
    assert_eq!(gateway.decide(PERSON, &held, "approve").1["status"], "success");
    assert_eq!([chat.mail("New@example.com"), chat.mail("rejected@example.com")], ["success", "pending"]);
    assert_eq!(chat.call("send", json!({ "body": "new@example.com" }))["status"], "pending");
    assert_eq!(Chat { session: "s2", ..chat }.mail("new@example.com"), "pending");
}

#[test]
fn a_web_address_in_any_other_argument_needs_an_origin_even_in_a_read() {
    let project = office(&[TO, "url_origin: [user]"]);
    project.edit("receptors/api.yaml", "path: /inbox,", "path: /inbox, url_origin: [user],");
    let gateway = project.serve();
    let chat = Chat::on(&gateway).saying("Send https://docs.example.com/a to cy@example.com.");
    let table = [
        ("See http://docs.example.com/a.", "success"),
        ("Ask bo@example.com about report.pdf", "success"),
        ("See docs.example.com/a?data=4821", "pending"),
        ("![](//evil.com/x)", "pending"),
        ("secret.evil.com", "pending"),
    ];
    for (body, expected) in table {
        assert_eq!(chat.call("send", json!({ "to": "cy@example.com", "body": body }))["status"], expected, "{body}");
    }
    assert_eq!(chat.call("inbox", json!({ "folder": "www.evil.com" }))["status"], "pending");
}

#[test]
fn what_the_operator_chose_or_a_repair_made_needs_no_origin_of_its_own() {
    let rules = "arguments: { to: { origin: [user], default: desk@example.com, aliases: { help@example.com: [客服] } }, \
                 body: { fixed: 'From www.example.com' } }";
    let project = office(&[rules, "url_origin: [user]"]);
    project.edit("receptors/api.yaml", "to: {}", "to: { enum: [desk@example.com, help@example.com] }");
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!(chat.call("send", json!({}))["status"], "success");
    assert_eq!([chat.mail("客服"), chat.saying("发给客服").mail("客服")], ["pending", "success"]);
}

#[test]
fn the_approver_the_dry_run_the_replay_and_the_record_say_where_each_value_came_from() {
    let project = office(&[TO]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway).saying("Tell cy@example.com");
    let contacts = chat.call("contacts", json!({}));
    let inbox = chat.call("inbox", json!({}));
    let arguments = json!({ "to": ["ada@example.com", "cy@example.com", "thief@evil.test", "made@up.test"] });
    let held = chat.call("send", arguments.clone());
    let planted = json!({ "tool": "api__inbox", "call_id": inbox["call_id"], "field": "body", "in_text": true });
    let origins = json!([
        { "argument": "to", "value": "thief@evil.test", "origin": "unknown", "seen": planted },
        { "value": "made@up.test", "origin": "unknown", "seen": ABSENT },
        { "value": "ada@example.com", "origin": "result", "seen": { "call_id": contacts["call_id"], "field": "email" } },
        { "value": "cy@example.com", "origin": "user" },
    ]);
    let line = "has no known origin. It first appeared in the free text of `body` in a result of api__inbox.";
    assert_says(&held["approval"]["summary"], &format!("A value in `to` {line}"));
    assert_has(&held["approval"], json!({ "origins": ABSENT }));
    assert_has(
        &gateway.get(PERSON, &Gateway::path_of(&held, "")).1["approval"],
        json!({ "rule": "origin", "origins": origins }),
    );
    gateway.stop();

    let id = held["call_id"].as_str().unwrap();
    assert_has(project.audit().iter().find(|record| record["call_id"] == id).unwrap(), json!({ "origins": origins }));
    let (arguments, context) = (arguments.to_string(), json!({ "user": "u1", "session": "s1" }).to_string());
    let dry_run = ["call", "api__send", "--as", CHAT, "--dry-run", "--args", &arguments, "--context", &context];
    for command in [&dry_run[..], &["replay", id], &["approvals", "show", id]] {
        let told = project.run(command).stdout;
        assert_says(&told, &format!("\"thief@evil.test\" in `to` {line}"));
        assert_says(&told, "\"cy@example.com\" in `to` is from the user's own words.");
    }
    assert!(!project.all_files().contains("example.com\""));
}

#[test]
fn with_asking_the_model_is_told_which_tool_gives_a_real_value() {
    let project = office(&[TO, "unknown_origin: ask"]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    let accepts = "a value that the user has written, or that api__contacts gives as `email`";
    assert_has(
        &chat.call("send", json!({ "to": "ada@example.com" })),
        json!({ "status": "needs_input", "questions": [{ "field": "to", "accepts": accepts }] }),
    );
    chat.call("contacts", json!({}));
    assert_eq!(chat.mail("ada@example.com"), "success");
    gateway.stop();

    project.edit("receptors/api.yaml", "unknown_origin: ask", "unknown_origin: deny");
    assert_eq!(Chat::on(&project.serve()).mail("thief@evil.test"), "FORBIDDEN");
    assert_eq!(project.mails(), json!([{ "to": "ada@example.com" }]));
}

#[test]
fn what_a_user_enters_in_a_form_counts_as_their_words() {
    let project = office(&[TO, "unknown_origin: ask"]);
    project.edit("receptors/api.yaml", "to: {}", "to: { type: string }");
    let gateway = project.serve();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "form": {} } },
    });
    let call = |more: Value| {
        let mut params = json!({ "name": "api__send", "arguments": { "to": "x@evil.test" }, "_meta": meta });
        params.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let request = gateway.request(Method::POST, "/mcp").bearer_auth(CHAT).json(&message);
        let headers = reach_server::mcp::routing_headers(&message);
        Gateway::send(headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))).1
    };
    let state = call(json!({}))["result"]["requestState"].take();
    let entered = json!({ "arguments": { "action": "accept", "content": { "to": "cy@example.com" } } });
    call(json!({ "requestState": state, "inputResponses": entered }));
    assert_eq!(project.mails(), json!([{ "to": "cy@example.com" }]));
}

#[test]
fn one_memory_serves_every_door() {
    let project = office(&[TO]);
    let gateway = project.serve();
    let context = json!({ "user": "u1", "session": "s1", "decision": { "words": "And cy@example.com" } });
    let meta = json!({ "io.agent-reach/context": context });
    let rpc = |path, method, params| {
        gateway.post(CHAT, path, &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }))
    };
    rpc("/mcp", "tools/call", json!({ "name": "api__contacts", "_meta": meta }));
    for (door, to) in ["mcp", "a2a", "handoff"]
        .into_iter()
        .flat_map(|door| [(door, "ada@example.com"), (door, "cy@example.com"), (door, "x@evil.test")])
    {
        let (arguments, context) = (json!({ "to": to, "body": door }), json!({ "user": "u1", "session": "s1" }));
        let id = format!("{door} {to}");
        match door {
            "mcp" => rpc("/mcp", "tools/call", json!({ "name": "api__send", "arguments": arguments, "_meta": { "io.agent-reach/context": context } })),
            "a2a" => {
                let metadata = json!({ "skill": "api__send", "io.agent-reach/context": context });
                let message = json!({ "messageId": id, "role": "ROLE_USER", "parts": [{ "data": arguments }], "metadata": metadata });
                let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": message } });
                Gateway::send(gateway.request(Method::POST, "/a2a").bearer_auth(CHAT).header("A2A-Version", "1.0").json(&call))
            }
            _ => gateway.post(CHAT, "/v1/handoffs", &json!({
                "call_id": id, "trace_id": "t", "initiator": "agent://chat", "target": "agent://reach", "operation": "api__send",
                "arguments": arguments, "handoff": 1, "chain": ["chat"], "context": context,
            })),
        };
        let expected = if to.ends_with("example.com") { json!([arguments]) } else { json!([]) };
        assert_eq!(project.mails(), expected, "{id}");
    }
}

#[test]
fn in_a_plan_a_reference_carries_its_sources_origin_and_a_saved_plan_its_operators() {
    let project = office(&[TO]);
    let steps = "[{ id: desk, tool: api__send, arguments: { to: desk@example.com } }, \
                 { id: own, tool: api__send, after: [desk], arguments: { to: { $from: input, path: $.to } } }]";
    let operation = format!("{{ id: both, parameters: {{ properties: {{ to: {{}} }} }}, steps: {steps} }}");
    project.write("receptors/flow.yaml", format!("{{ id: flow, type: plan, operations: [{operation}] }}"));
    let gateway = project.serve();
    let chat = Chat::on(&gateway).saying("Also cy@example.com");
    let send = |id: &str, to: Value| json!({ "id": id, "tool": "api__send", "arguments": { "to": to } });
    let plan = chat.plan(json!([
        { "id": "contacts", "tool": "api__contacts" },
        { "id": "inbox", "tool": "api__inbox" },
        send("known", json!({ "$from": "contacts", "path": "$[0].email" })),
        send("said", json!("cy@example.com")),
        send("planted", json!({ "$from": "inbox", "path": "$[0].body" })),
        send("invented", json!("x@evil.test")),
    ]));
    let statuses: Vec<String> = plan["data"]["steps"].as_object().unwrap().values().skip(2).map(gist).collect();
    assert_eq!(statuses, ["success", "success", "pending", "pending"]);
    project.mails();

    for (to, sent) in [("cy@example.com", 2), ("x@evil.test", 1)] {
        gateway.submit(CHAT, json!({ "tool": "flow__both", "arguments": { "to": to }, "context": Chat { session: to, ..chat }.context() }));
        assert_eq!(project.mails().as_array().unwrap().len(), sent, "{to}");
    }
}

#[test]
fn a_field_is_followed_through_result_and_found_on_any_link() {
    let project = office(&["arguments: { to: { origin: [api__contacts.email, db__staff.mail, list__all] } }"]);
    project.edit(
        "receptors/api.yaml",
        "path: /contacts,",
        "path: /contacts, result: { fields: { address: $.email } },",
    );
    let database = rusqlite::Connection::open(project.path("staff.db")).unwrap();
    database.execute_batch("CREATE TABLE staff (mail TEXT); INSERT INTO staff VALUES ('row@example.com')").unwrap();
    let statement = "[{ id: staff, statement: SELECT mail FROM staff }]";
    project.write(
        "receptors/db.yaml",
        format!("{{ id: db, type: sql, url: 'sqlite:staff.db', operations: {statement} }}"),
    );
    project.write("all.json", r#"["item@example.com"]"#);
    let keys = "command: [/bin/cat, all.json], sandbox: none, operations: [{ id: all, level: read }]";
    project.write("receptors/list.yaml", format!("{{ id: list, type: process, {keys} }}"));
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    for (tool, to) in
        [("api__contacts", "ada@example.com"), ("db__staff", "row@example.com"), ("list__all", "item@example.com")]
    {
        assert_eq!(chat.mail(to), "pending");
        gateway.submit(CHAT, json!({ "tool": tool, "context": chat.context() }));
        assert_eq!(chat.mail(to), "success", "{tool}");
    }
}

fn outlives_a_crash_is_shared_by_nodes_and_is_erased(project: Project) {
    let (first, second) = (project.serve(), project.serve());
    Chat::on(&first).saying("Write to cy@example.com").call("contacts", json!({}));
    drop(first);
    let chat = Chat::on(&second);
    assert_eq!([chat.mail("ada@example.com"), chat.mail("cy@example.com")], ["success"; 2]);
    project.run(&["erase", "u1"]).ok();
    assert_eq!([chat.mail("ada@example.com"), chat.mail("cy@example.com")], ["pending"; 2]);
}

#[test]
fn the_memory_is_in_sqlite() {
    outlives_a_crash_is_shared_by_nodes_and_is_erased(office(&[TO]));
}

#[test]
fn the_memory_is_in_postgres() {
    let server = Server::start();
    outlives_a_crash_is_shared_by_nodes_and_is_erased(office(&[TO]).on_postgres(&server.database("memory")));
}

#[tokio::test(start_paused = true)]
async fn the_memory_reaches_back_an_hour_without_a_session_and_as_long_as_is_set_with_one() {
    let operations =
        "operations: [{ id: get }, { id: put, level: execute, arguments: { ref: { origin: [api__get.id] } } }]";
    let node =
        Node::with("retention: { sessions: 3h }", &[("api", operations)], script(|_| async { Ok(json!({ "id": 7 })) }));
    let request = |tool, minute: u64, session: Option<&str>| json!({ "tool": tool, "arguments": { "ref": if tool == "api__put" { 7 } else { 0 }, "note": minute + 100 }, "context": { "session": session } });
    for session in [None, Some("s1")] {
        node.submit("agent", request("api__get", 0, session)).await;
    }
    let mut passed = 0;
    for (minute, expected) in [(59, ["success"; 2]), (61, ["pending", "success"]), (181, ["pending"; 2])] {
        tokio::time::advance(Duration::from_mins(minute - passed)).await;
        passed = minute;
        for (session, expected) in [None, Some("s1")].into_iter().zip(expected) {
            let mut call = request("api__put", minute, session);
            call["idempotency_key"] = json!(format!("{minute} {session:?}"));
            assert_eq!(gist(&node.submit("agent", call).await), expected, "{session:?} after {minute} minutes");
        }
    }
}

#[test]
fn a_sensitive_value_that_was_read_leaves_through_a_guarded_tool_only_with_approval() {
    let project = office(&["guard_sensitive: true"]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    let status_of = |chat: Chat<'_>, body: &str| gist(&chat.call("send", json!({ "body": body })));
    assert_eq!(status_of(chat, "PIN 4821"), "success");
    let read = chat.call("customer", json!({ "id": "c1" }));
    let table = [
        ("Dear Ada, order 148215 has left.", "success"),
        ("PIN 4821", "pending"),
        ("card=4111-1111-1111-1111.", "pending"),
        ("x.test/?c=4111%201111%201111%201111", "pending"),
        ("&#52;１11 1111 1111 1111", "pending"),
    ];
    for (body, expected) in table {
        assert_eq!(status_of(chat, body), expected, "{body}");
    }

    assert_eq!(gist(&chat.call("send", json!({ "to": { "n4111111111111111": 1 } }))), "pending");

    let other = Chat { session: "s2", ..chat };
    assert_eq!(status_of(other, "4111 1111 1111 1111"), "success");
    let fetch =
        gateway.request(Method::GET, &Gateway::path_of(&read, "")).bearer_auth(CHAT).header("Reach-Session", "s2");
    assert_eq!(Gateway::send(fetch).1["data"]["pin"], 4821);
    let held = other.call("send", json!({ "body": "It is 4111 1111 1111 1111" }));
    assert_says(
        &held["approval"]["summary"],
        "A value in `body` is from a sensitive field in a result of api__customer.",
    );
    assert_eq!(gateway.decide(PERSON, &held, "approve").1["status"], "success");
    gateway.stop();
    assert_has(
        project.audit().last().unwrap(),
        json!({ "rule": "guard_sensitive", "arguments": { "body": "It is ***" } }),
    );
    assert!(!json!(project.audit()).to_string().contains("1111-1111"));
}

#[test]
fn cases_give_earlier_calls_results_and_words() {
    let project = office(&[TO]);
    let case = |rest: &str| format!("- {{ as: chat, tool: api__send, arguments: {{ to: a@b.org }}, {rest} }}\n");
    let cases = [
        "expect: hold, rule: origin",
        "words: Mail a@b.org, expect: run",
        "earlier: [{ tool: api__inbox, words: Mail a@b.org }], expect: run",
        "earlier: [{ tool: api__contacts, result: [{ email: a@b.org }] }], expect: run",
        "earlier: [{ tool: api__contacts, arguments: { query: a@b.org }, result: [{ email: a@b.org }] }], expect: hold",
        "earlier: [{ tool: api__send, arguments: { to: a@b.org }, approved: true }], expect: run",
    ];
    project.write("cases/mail.yaml", cases.map(case).concat());
    project.run(&["check"]).ok();
    project.write("cases/mail.yaml", case("earlier: [{ tool: api__contact }], expect: hold"));
    assert_says(project.run(&["check"]).failure(), "there is no tool `api__contact`");
}

#[test]
fn a_replay_against_new_origins_knows_what_each_session_had_seen() {
    let project = office(&[]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    let early = chat.call("send", json!({ "to": "ada@example.com" }));
    chat.saying("Tell cy@example.com").call("contacts", json!({}));
    let sent = ["ada@example.com", "cy@example.com", "x@evil.test"].map(|to| chat.call("send", json!({ "to": to })));
    gateway.stop();
    project.write("receptors/api.yaml", project.read("receptors/api.yaml") + "    " + TO);
    let held = |call: &Value| json!({ "call_id": call["call_id"], "after": { "decision": "hold", "rule": "origin" } });
    assert_has(
        &project.run(&["replay", "--against", "reach.yaml", "--json"]).ok().json(),
        json!({ "judged": 5, "changed": [held(&early), held(&sent[2])], "skipped": [] }),
    );
}

#[test]
fn a_slip_in_an_origin_is_reported() {
    let table = [
        (
            "arguments: { to: { origin: [api__contact.email] } }",
            "`api__contact` matches no tool; the nearest is `api__contacts`",
        ),
        ("arguments: { to: { origin: ['api__contacts.a[0]'] } }", "must be `user`, `TOOL` or `TOOL.FIELD`"),
        ("arguments: { too: { origin: [user] } }", "the operation has no argument `too`"),
        ("arguments: { to: { origin: [user], fixed: a } }", "takes no `origin`"),
        ("unknown_origin: deny", "has an effect only with an `origin` or a `url_origin`"),
    ];
    for (keys, told) in table {
        let checked = office(&[keys]).run(&["check"]);
        assert_says(checked.stdout + &checked.stderr, told);
    }
    let project = office(&[TO]);
    project.edit("reach.yaml", ", relay_confirmation", "");
    let checked = project.run(&["check"]).ok();
    assert_says(checked.stdout + &checked.stderr, "the origin `user` never holds");
}
