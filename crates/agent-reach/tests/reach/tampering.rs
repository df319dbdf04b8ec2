//! The audit log as evidence: its chain, its masks, and the ways out of it.

use serde_json::{Value, json};

use crate::support::*;

fn with_records() -> Project {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    (0..3).for_each(|number| _ = gateway.call("note", json!({ "text": format!("note {number}") })));
    gateway.stop();
    project.write("checkpoint.json", project.run(&["audit", "checkpoint"]).ok().stdout);
    project
}

fn change(project: &Project, sql: &str) {
    rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap().execute_batch(sql).unwrap();
}

#[test]
fn verify_finds_a_record_that_was_changed_removed_moved_or_added() {
    let cases = [
        ("UPDATE audit SET record = replace(record, 'agent', 'other') WHERE seq = 3", "record 3 was changed"),
        ("UPDATE audit SET content = (SELECT content FROM audit WHERE seq = 4) WHERE seq = 3", "record 3 was changed"),
        ("UPDATE audit SET content = NULL WHERE seq = 3", "record 3 was changed"),
        ("UPDATE audit SET content = NULL, amendment = mac WHERE seq = 3", "record 3 was changed"),
        ("DELETE FROM audit WHERE seq = 4", "record 4 is missing"),
        ("DELETE FROM audit WHERE seq < 3", "record 1 is missing"),
        ("DELETE FROM audit WHERE seq = 5; UPDATE audit SET seq = 5 WHERE seq = 6", "record 5 was changed or moved"),
        (
            "UPDATE audit SET seq = -seq WHERE seq IN (2, 3); UPDATE audit SET seq = 5 + seq WHERE seq < 0",
            "record 2 was changed or moved",
        ),
        (
            "INSERT INTO audit SELECT 7, record, mac, amendment, content FROM audit WHERE seq = 6",
            "record 7 was changed",
        ),
        ("UPDATE store SET anchor = x'00'", "not as it was written"),
    ];
    for (sql, told) in cases {
        let project = with_records();
        change(&project, sql);
        assert_says(project.run(&["audit", "verify"]).failure(), told);
        project.run(&["audit", "checkpoint"]).failure();
    }
}

#[test]
fn a_checkpoint_shows_a_cut_tail_even_after_the_log_has_grown_again() {
    let project = with_records();
    let verify = || project.run(&["audit", "verify", "--checkpoint", "checkpoint.json"]);
    assert_says(verify().ok().stdout, "Records: 6.");
    change(&project, "DELETE FROM audit WHERE seq > 4");
    assert_says(verify().failure(), "its tail was cut");
    project.run(&["call", "api__note", "--as", "agent"]).ok();
    assert_says(verify().failure(), "cut or replaced");
    std::fs::remove_dir_all(project.path(".reach")).unwrap();
    assert_says(verify().failure(), "its tail was cut");
    project.write("checkpoint.json", "{}");
    assert_says(verify().failure(), "checkpoint.json is no checkpoint");
    project.write("checkpoint.json", " ".repeat(2 << 20));
    assert_says(verify().failure(), "it is larger than 1 MiB");
}

#[test]
fn sensitive_fields_are_masked_wherever_they_recur_and_a_held_call_still_has_them() {
    let shop = SHOP.replace("amount: { type: integer }", "amount: { type: integer }, card: { type: string }");
    let project = Project::with_receptor(&format!("sensitive: [card, phone]{shop}"));
    project
        .upstream
        .answer(Answer::json(200, json!({ "to": "card 6222020000 paid", "owner": { "Phone": "13800138000" } })));
    let gateway = project.serve();
    let context = json!({ "decision": { "words": "refund to 6222020000" } });
    let held = gateway.submit(
        AGENT,
        json!({ "tool": "api__refund", "arguments": { "amount": 1, "card": 6222020000_u64 }, "context": context }),
    );
    gateway.call("refund", json!({ "crad": "6222020000" }));
    gateway.submit(OUTSIDER, json!({ "tool": "api__refnud", "arguments": { "card": "6222020000" } }));
    drop(gateway.get(AGENT, "/v1/calls"));
    assert_eq!(project.serve().decide(PERSON, &held, "approve").1["data"]["owner"]["Phone"], "13800138000");
    assert_eq!(project.upstream.take_one().json()["card"], "6222020000");
    assert_has(
        project.audit().last().unwrap(),
        json!({ "arguments": { "amount": 1, "card": "***" }, "result": { "to": "card *** paid" } }),
    );
    let files = project.all_files();
    assert!(!files.contains("6222020000") && !files.contains("13800138000"));
}

#[test]
fn a_rules_message_that_names_a_sensitive_field_is_masked_in_the_record_alone() {
    let rule = "rules: [{ when: 'true', deny: 'The pin {args.text} is wrong.' }]";
    let project = Project::with_receptor(&format!("sensitive: [pin]{}", SHOP.replace("level: execute", rule)));
    let gateway = project.serve();
    assert_eq!(gateway.call("note", json!({ "text": "12" }))["error"]["message"], "The pin 12 is wrong.");
    gateway.stop();
    assert_eq!(project.audit()[0]["error"]["message"], "***");
}

#[test]
fn records_are_filtered_and_paged_alike_over_rest_and_on_the_command_line() {
    let project =
        with_records().with_entry("roles", "boss: { admin: true }").with_caller("people", "admin", "roles: [boss]");
    let gateway = project.serve();
    gateway.submit(
        APPLICATION,
        json!({ "tool": "api__get", "context": { "user": "张 三", "session": "s", "trace_id": "t" } }),
    );
    let places = |records: &Value| {
        records.as_array().unwrap().iter().map(|record| record["seq"].as_i64().unwrap()).collect::<Vec<_>>()
    };
    let filters: [(_, _, &[i64]); 10] = [
        ("user", "张 三", &[7]),
        ("user", "' OR 1=1 --", &[]),
        ("caller", "application", &[7]),
        ("session", "s", &[7]),
        ("tool", "api__get", &[7]),
        ("status", "success", &[2, 4, 6]),
        ("event", "intent", &[1, 3, 5]),
        ("after", "5", &[6, 7]),
        ("since", "2999-01-01T00:00:00Z", &[]),
        ("until", "2001-01-01T08:00:00Z", &[]),
    ];
    for (name, value, expected) in filters {
        assert_eq!(places(&gateway.get("admin", &format!("/v1/audit?{name}={value}")).1["records"]), expected);
        assert_eq!(
            places(&project.run(&["audit", "export", &format!("--{name}={value}")]).ok().json_lines().into()),
            expected
        );
    }
    assert_eq!(project.run(&["audit", "export", "--since", "1h", "--until", "2999-01-01"]).json_lines().len(), 7);
    assert_has(&gateway.get("admin", "/v1/audit?limit=4&status=").1, json!({ "next": 4, "records": [{}, {}, {}, {}] }));
    assert_has(&gateway.get("admin", "/v1/audit?limit=4&after=4").1, json!({ "next": null, "records": [{}, {}, {}] }));
    assert_eq!(["limit=1001", "tol=x"].map(|query| gateway.get("admin", &format!("/v1/audit?{query}")).0), [400; 2]);
}

#[test]
fn cells_of_the_csv_export_stay_text() {
    let project = Project::with_receptor(SHOP);
    let users = [
        ("=HYPERLINK(\"x\")", "'=HYPERLINK(\"x\")"),
        (" @SUM(1)", "' @SUM(1)"),
        ("+86 138", "'+86 138"),
        ("\t=1", "\\u0009=1"),
        ("007", "'007"),
        ("110101199003071234", "'110101199003071234"),
        ("'quoted", "''quoted"),
        ("张三, \"a\";=1\n=2", "张三, \"a\";=1\n=2"),
        ("42", "42"),
    ];
    let gateway = project.serve();
    users.iter().for_each(|(user, _)| {
        _ = gateway.submit(APPLICATION, json!({ "tool": "api__note", "context": { "user": user } }))
    });
    let exported = project.run(&["audit", "export", "--format", "csv", "--event", "outcome"]).ok().stdout;
    let mut table = csv::Reader::from_reader(exported.strip_prefix('\u{feff}').unwrap().as_bytes());
    let column = table.headers().unwrap().iter().position(|name| name == "user").unwrap();
    assert_eq!(
        table.records().map(|row| row.unwrap()[column].to_owned()).collect::<Vec<_>>(),
        users.map(|(_, cell)| cell)
    );
}
