//! Rules that ask what a session has done before.

use serde_json::json;

use crate::support::*;

const LOOK_UP_FIRST: [&str; 2] = [
    "history: { looked_up: { tool: api__customer, arguments: { id: args.to } } }",
    "rules: [{ when: '!history.looked_up.succeeded', deny: Look the customer up first. }]",
];

const NOT_AFTER_INBOX: &str = "history: { inbox: 'api__inbox*' }
rules: [{ tools: api__send, when: history.inbox.sent, deny: Not after reading the inbox. }]\n";

#[test]
fn a_call_can_need_an_earlier_success_with_the_same_argument() {
    let project = office(&LOOK_UP_FIRST);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!(chat.mail("7"), "FORBIDDEN");
    for id in ["7", "nobody"] {
        chat.call("customer", json!({ "id": id }));
    }
    assert_eq!([chat.mail(7), chat.mail("8"), chat.mail("nobody")], ["success", "FORBIDDEN", "FORBIDDEN"]);
    assert_eq!(Chat { session: "s2", ..chat }.mail("7"), "FORBIDDEN");
    assert_eq!(project.mails(), json!([{ "to": 7 }]));
}

fn is_not_forgotten_by_a_crash_or_another_node(project: Project) {
    let project = project.with_settings(NOT_AFTER_INBOX);
    let (first, second) = (project.serve(), project.serve());
    assert_eq!(Chat::on(&second).mail("a"), "success");
    Chat::on(&first).call("inbox", json!({}));
    drop(first);
    assert_eq!(Chat::on(&second).mail("b"), "FORBIDDEN");
    assert_eq!(project.mails(), json!([{ "to": "a" }]));
}

#[test]
fn an_earlier_read_is_in_sqlite_before_it_is_shown() {
    is_not_forgotten_by_a_crash_or_another_node(office(&[]));
}

#[test]
fn an_earlier_read_is_in_postgres_before_it_is_shown() {
    let server = Server::start();
    is_not_forgotten_by_a_crash_or_another_node(office(&[]).on_postgres(&server.database("history")));
}

#[test]
fn a_result_that_a_rule_depends_on_is_not_shown_while_the_store_fails() {
    let project = office(&["arguments: { to: { origin: [api__contacts.email] } }"]).with_settings(NOT_AFTER_INBOX);
    let gateway = project.serve();
    let database = rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap();
    database
        .execute_batch("CREATE TRIGGER full BEFORE INSERT ON notes BEGIN SELECT RAISE(ABORT, 'full'); END")
        .unwrap();
    let chat = Chat::on(&gateway);
    assert_has(&chat.call("inbox", json!({})), json!({ "data": null, "error": { "code": "STORE_UNAVAILABLE" } }));
    assert_eq!(chat.call("contacts", json!({}))["data"][0]["name"], "Ada");
}

#[test]
fn a_rule_reads_the_arguments_and_statuses_of_earlier_calls_but_not_its_own() {
    let project = office(&[
        "history: { mails: api__send }",
        "summary: \"After {history.mails.calls.map(mail, mail.status + ' ' + string(mail.args.amount)).join(', ')}.\"",
        "rules:",
        "  - { when: args.amount > 100, approve: true }",
        "  - when: history.mails.calls.exists(mail, mail.args.amount == args.amount && mail.status in ['success', 'pending'])",
        "    deny: Not twice.",
    ]);
    let gateway = project.serve();
    let pay = |amount: u32, body: &str| Chat::on(&gateway).call("send", json!({ "amount": amount, "body": body }));
    assert_eq!(
        [pay(1, "refuse"), pay(1, ""), pay(1, "")].each_ref().map(gist),
        ["UPSTREAM_REJECTED", "success", "FORBIDDEN"]
    );
    let held = pay(200, "");
    assert_eq!(held["approval"]["summary"], "After failed 1, success 1, denied 1.");
    assert_eq!(gist(&pay(200, "")), "FORBIDDEN");
    assert_eq!(gateway.decide(PERSON, &held, "approve").1["status"], "success");
    assert_says(&pay(300, "")["approval"]["summary"], "denied 1, success 200, denied 200.");
}

#[test]
fn a_large_argument_is_not_left_out_of_an_earlier_call() {
    let when = "history.mails.calls.exists(mail, has(mail.args.body))";
    let project =
        office(&["history: { mails: api__send }", &format!("rules: [{{ when: '{when}', deny: Only one. }}]")]);
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!(
        [gist(&chat.call("send", json!({ "body": "x".repeat(50_000) }))), chat.mail("a")],
        ["success", "FORBIDDEN"]
    );
}

#[test]
fn a_read_that_its_fallback_answered_counts_as_sent() {
    let project = office(&[]).with_settings(&NOT_AFTER_INBOX.replace("api__inbox*", "down__inbox"));
    let operation = "{ id: inbox, method: GET, path: /inbox, retry: false, fallback: api__inbox }";
    project.write(
        "receptors/down.yaml",
        format!("{{ id: down, type: http, base_url: 'http://127.0.0.1:1', operations: [{operation}] }}"),
    );
    let gateway = project.serve();
    let chat = Chat::on(&gateway);
    assert_eq!(gateway.submit(CHAT, json!({ "tool": "down__inbox", "context": chat.context() }))["degraded"], true);
    assert_eq!(chat.mail("a"), "FORBIDDEN");
}

#[test]
fn a_step_sees_the_steps_before_it() {
    let project = office(&LOOK_UP_FIRST);
    let plan = Chat::on(&project.serve()).plan(json!([
        { "id": "look", "tool": "api__customer", "arguments": { "id": "7" } },
        { "id": "send", "tool": "api__send", "arguments": { "to": "7" }, "after": ["look"] },
    ]));
    assert_eq!(plan["status"], "success");
}

#[test]
fn cases_give_earlier_calls_and_their_statuses() {
    let project = office(&LOOK_UP_FIRST);
    let case = |(earlier, expected)| {
        format!(
            "- {{ as: chat, tool: api__send, arguments: {{ to: c1 }}, earlier: [{earlier}], expect: {expected} }}\n"
        )
    };
    let cases = [
        ("", "deny"),
        ("{ tool: api__customer, arguments: { id: c1 } }", "run"),
        ("{ tool: api__customer, arguments: { id: c2 } }", "deny"),
        ("{ tool: api__customer, arguments: { id: c1 }, status: failed }", "deny"),
    ];
    project.write("cases/mail.yaml", cases.map(case).concat());
    project.run(&["check"]).ok();
}

#[test]
fn a_slip_in_a_history_is_an_error() {
    let table = [
        ("{ seen: api__inbox }", "history.saw.sent", "api__send has no history `saw`"),
        ("{ seen: api__inbox }", "history.seen.send", "the member is one of sent, succeeded, calls"),
        ("{ seen: api__inbox }", "size(history.seen) > 0", "write `history.NAME.MEMBER`"),
        ("{ seen: api__inbx }", "history.seen.sent", "`api__inbx` matches no tool"),
        (
            "{ seen: { tool: api__inbox, arguments: { box: args.to } } }",
            "history.seen.sent",
            "api__inbox has no argument `box`",
        ),
    ];
    for (history, when, told) in table {
        let keys = [format!("history: {history}"), format!("rules: [{{ when: '{when}', deny: 'No.' }}]")];
        assert_says(office(&keys.each_ref().map(String::as_str)).run(&["check"]).failure(), told);
    }
}
