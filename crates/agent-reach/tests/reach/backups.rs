use serde_json::json;

use crate::support::*;

#[test]
fn a_live_store_goes_back_to_its_backup_and_forgets_no_write() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    gateway.call("note", json!({ "text": "before" }));
    let held = gateway.call("refund", json!({ "amount": 1 }));
    assert_eq!(project.run(&["store", "backup", "b.db", "--json"]).ok().json()["records"], 3);
    assert_says(project.run(&["store", "backup", "b.db"]).failure(), "exists already");
    gateway.call("note", json!({ "text": "after" }));
    gateway.decide(PERSON, &held, "approve");
    project.run(&["pause", "api"]).ok();
    project.upstream.take();

    let restored = project.run(&["store", "restore", "b.db", "--json"]).ok().json();
    assert!(restored["kept_calls"] == true && project.path(restored["replaced"].as_str().unwrap()).exists());
    assert_eq!(project.audit().len(), 4);
    for text in ["before", "after"] {
        assert_eq!(gist(&gateway.call("note", json!({ "text": text }))), "ALREADY_DONE");
    }
    assert_eq!(gist(&gateway.decide(PERSON, &held, "approve").1), "success");
    assert!(project.upstream.take().is_empty());
    assert_eq!(gist(&gateway.call("note", json!({ "text": "new" }))), "success");
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_restore_brings_back_no_revoked_key_and_no_erased_content() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    gateway.submit(
        APPLICATION,
        json!({ "tool": "api__note", "arguments": { "text": "private" }, "context": { "user": "u" } }),
    );
    let key = project.run(&["key", "create", "agent", "--json"]).ok().json()["key"].as_str().unwrap().to_owned();
    project.run(&["store", "backup", "b.db"]).ok();
    project.run(&["key", "revoke", "agent"]).ok();
    project.run(&["erase", "u"]).ok();

    project.run(&["store", "restore", "b.db"]).ok();
    assert_eq!([AGENT, &key, APPLICATION].map(|key| gateway.get(key, "/v1/tools").0), [401, 401, 200]);
    assert!(!json!(project.audit()).to_string().contains("private"));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn a_lost_store_is_restored_and_a_bad_backup_changes_nothing() {
    let project = Project::with_receptor(SHOP);
    project.run(&["call", "api__note", "--as", "agent"]).ok();
    project.run(&["store", "backup", "b.db"]).ok();
    project.write("text.db", "no database");
    std::fs::copy(project.path("b.db"), project.path("changed.db")).unwrap();
    rusqlite::Connection::open(project.path("changed.db"))
        .unwrap()
        .execute("DELETE FROM audit WHERE seq = 1", [])
        .unwrap();
    for (file, why) in
        [("text.db", "no backup of a store"), ("changed.db", "record 1 is missing"), ("absent.db", "No such file")]
    {
        assert_says(project.run(&["store", "restore", file]).failure(), why);
    }
    assert_eq!(project.audit().len(), 2);

    let master_key = project.read(".reach/master.key");
    std::fs::remove_dir_all(project.path(".reach")).unwrap();
    assert_says(project.run(&["store", "restore", "b.db"]).failure(), "master key");
    project.write(".reach/master.key", master_key);
    project.write(".reach/reach.db", "damaged beyond opening");
    assert_says(project.run(&["store", "restore", "b.db"]).ok().stdout, "Writes since the backup are forgotten");
    assert_eq!(project.run(&["call", "api__note", "--as", "agent", "--json"]).ok().json()["replayed"], true);
}

#[test]
fn what_had_not_ended_in_a_backup_is_in_doubt_until_a_later_backup_knows_better() {
    let project = Project::with_receptor(SHOP);
    let gateway = project.serve();
    let held = gateway.call("refund", json!({ "amount": 1 }));
    let steps = json!([{ "id": "a", "tool": "api__refund", "arguments": { "amount": 2 } }, { "id": "b", "tool": "api__note", "after": ["a"] }]);
    let plan = gateway.post(AGENT, "/v1/plans", &json!({ "steps": steps })).1;
    project.run(&["store", "backup", "first.db"]).ok();
    gateway.decide(PERSON, &held, "approve");
    project.run(&["store", "backup", "second.db"]).ok();
    gateway.stop();
    project.upstream.take();

    // A young store may lie whole in its write-ahead log.
    for file in [".reach/reach.db", ".reach/reach.db-wal"] {
        project.write(file, "damaged beyond opening");
    }
    project.run(&["store", "restore", "first.db"]).ok();
    let gateway = project.serve();
    let state = |call| gist(&gateway.get(AGENT, &Gateway::path_of(call, "")).1);
    gateway.decide(PERSON, &held, "approve");
    assert_eq!(
        [state(&held), state(&plan), gist(&gateway.call("refund", json!({ "amount": 1 })))],
        ["OUTCOME_UNKNOWN"; 3]
    );
    let settled = gateway.post(PERSON, &Gateway::path_of(&plan, "/settle"), &json!({ "took_effect": true })).1;
    assert_eq!(gist(&settled), "success");
    project.run(&["store", "restore", "second.db"]).ok();
    assert_eq!([state(&held), state(&plan)], ["success"; 2]);
    assert!(project.upstream.take().is_empty());
}

#[test]
fn a_store_is_copied_whole_into_postgres() {
    let server = Server::start();
    let auth = "auth: { type: bearer, token: { secret: token } }";
    let project = Project::with_receptor(&format!("{auth}\n{SHOP}"))
        .with_settings("budgets: { all: { period: month, limit: 3 } }\n");
    project.set_secret("api", "token", "sesame");
    let gateway = project.serve();
    gateway.call("note", json!({ "text": "\0 一" }));
    let held = gateway.call("refund", json!({ "amount": 1 }));
    project.run(&["pause", "api__get"]).ok();
    project.write("checkpoint.json", project.run(&["audit", "checkpoint"]).ok().stdout);
    let (records, score) = (project.audit(), project.run(&["score", "--json"]).ok().json()["calls"].clone());
    assert_says(project.run(&["store", "copy"]).failure(), "set `store`");

    let project = project.with_settings(&format!("store: {}\n", server.database("copy")));
    assert_says(project.run(&["store", "copy"]).failure(), "stop it first");
    gateway.stop();
    assert_says(project.run(&["audit", "list"]).failure(), "run `reach store copy`");
    assert_says(project.run(&["store", "copy"]).ok().stderr, "audit: ");
    assert_says(project.run(&["store", "copy"]).failure(), "holds calls, facts or records already");
    assert_eq!(project.audit()[..records.len()], records);
    assert_eq!(project.run(&["score", "--json"]).ok().json()["calls"], score);

    std::fs::remove_file(project.path(".reach/reach.db")).unwrap();
    project.upstream.take();
    let gateway = project.serve();
    assert_eq!(gist(&gateway.call("note", json!({ "text": "\0 一" }))), "ALREADY_DONE");
    assert_eq!(gist(&gateway.decide(PERSON, &held, "approve").1), "success");
    assert_eq!(project.upstream.take_one().headers["authorization"], "Bearer sesame");
    assert_eq!(gist(&gateway.call("get", json!({ "id": "1" }))), "DISABLED");
    assert_eq!([1, 2].map(|text| gist(&gateway.call("note", json!({ "text": text })))), ["success", "BUDGET_EXCEEDED"]);
    project.run(&["audit", "verify", "--checkpoint", "checkpoint.json"]).ok();
    project.edit("reach.yaml", "\nstore:", "\nx-store:");
    assert_says(project.run(&["audit", "list"]).failure(), "has used PostgreSQL");
}

#[test]
fn a_restore_keeps_unsent_notices_and_revives_no_session() {
    let project = Project::with_receptor(SHOP);
    project.run(&["call", "api__note", "--as", "agent"]).ok();
    let open = |file: &str| rusqlite::Connection::open(project.path(file)).unwrap();
    let add = |file: &str, kind: &str| {
        open(file).execute("INSERT INTO facts (kind, name, version, sealed) VALUES (?1, 'x', 1, x'')", [kind]).unwrap()
    };
    let kinds = || -> Option<String> {
        open(".reach/reach.db").query_row("SELECT group_concat(kind) FROM facts", [], |row| row.get(0)).unwrap()
    };
    project.run(&["store", "backup", "b.db"]).ok();
    add("b.db", "session");
    add(".reach/reach.db", "notice");
    project.run(&["store", "restore", "b.db"]).ok();
    assert_eq!(kinds().as_deref(), Some("notice"));

    std::fs::remove_file(project.path(".reach/reach.db")).unwrap();
    project.run(&["store", "restore", "b.db"]).ok();
    assert_eq!(kinds(), None);
}
