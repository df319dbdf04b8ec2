//! What the record keeps of what people and upstreams wrote, who can read that, and how it is erased.

use serde_json::{Value, json};

use crate::support::*;

const ACCOUNTS: &str = "
operations:
  - { id: get, method: GET, path: /account }
  - id: set
    method: POST
    path: /account
    level: execute
    parameters: { properties: { name: { type: string }, password: { type: string, maxLength: 20 } } }
  - { id: close, method: POST, path: /closures, parameters: { properties: { name: {} } } }
";

#[test]
fn nothing_that_was_written_is_readable_without_the_master_key() {
    let project = Project::with_receptor(ACCOUNTS);
    let gateway = project.serve();
    let context = json!({ "decision": { "words": "said-by-the-user", "reasons": ["reasoned-by-the-model"] } });
    project.upstream.answer(Answer::json(200, json!({ "name": "sent-by-the-upstream" })));
    gateway.submit(
        AGENT,
        json!({ "tool": "api__set", "arguments": { "name": "given-by-the-model" }, "context": context }),
    );
    project.upstream.answer(Answer::json(400, json!({ "error": "refused-by-the-upstream" })));
    let failed = gateway.call("get", json!({}));
    gateway.post(AGENT, &Gateway::path_of(&failed, "/feedback"), &json!({ "reply": "replied-by-the-agent" }));
    gateway.call("set", json!({ "invented-by-the-model": 1 }));
    let held = gateway.call("close", json!({}));
    gateway.post(PERSON, &Gateway::path_of(&held, "/reject"), &json!({ "reason": "explained-by-the-person" }));
    gateway.stop();

    let exported = json!(project.audit()).to_string();
    for lead in ["said", "reasoned", "sent", "given", "refused", "replied", "invented", "explained"] {
        assert_says(&exported, &format!("{lead}-by-the-"));
    }
    assert!(!project.all_files().contains("-by-the-"));
    project.run(&["audit", "verify"]).ok();
}

#[test]
fn credentials_are_masked_in_every_part_of_the_record_and_still_reach_their_place() {
    let project = Project::with_receptor(ACCOUNTS);
    let gateway = project.serve();
    project.upstream.answer(Answer::json(200, json!({ "access_token": "sesame-1", "next_page_token": "p2" })));
    assert_eq!(gateway.call("get", json!({}))["data"]["access_token"], "sesame-1");
    project.upstream.take();
    project.upstream.answer(Answer::json(400, json!({ "error": "sesame-2 is weak", "client_secret": "sesame-3" })));
    let context = json!({ "decision": { "words": "Make it sesame-2." } });
    gateway.submit(AGENT, json!({ "tool": "api__set", "arguments": { "password": "sesame-2" }, "context": context }));
    assert_eq!(project.upstream.take_one().json()["password"], "sesame-2");
    let broken = [
        json!({ "password": "sesame-4, and far too long" }),
        json!(r#"{"password":"sesame-5","name":"cut sho"#),
        json!("```json\n{'password': 'sesame-6' 'name'"),
        json!([{ "password": "sesame-7" }, 1]),
    ];
    for arguments in broken {
        assert_eq!(gist(&gateway.call("set", arguments)), "INVALID_ARGUMENTS");
    }
    gateway.submit(OUTSIDER, json!({ "tool": "api__nothing", "arguments": { "api_key": "sesame-8" } }));
    gateway.stop();

    let records = project.audit();
    assert!(!json!(records).to_string().contains("sesame"), "{records:#?}");
    assert_has(
        &records[records.iter().position(|record| record["tool"] == "api__get").unwrap()],
        json!({ "result": { "next_page_token": "p2" } }),
    );
}

#[test]
fn a_sensitive_value_is_masked_in_arguments_that_were_cut_short() {
    let project = Project::with_receptor(&format!("sensitive: [name]{ACCOUNTS}"));
    let gateway = project.serve();
    gateway.call("set", json!(r#"{"name":"4111111111111111","password":"ab"#));
    gateway.call("set", json!(format!(r#"{{"name":"{}"#, "4111".repeat(200))));
    gateway.stop();
    assert!(
        !json!(
            project
                .audit()
                .iter()
                .map(|record| [&record["arguments"], &record["questions"], &record["repairs"]])
                .collect::<Vec<_>>()
        )
        .to_string()
        .contains("4111")
    );
}

#[test]
fn a_reply_is_masked_where_its_documents_schema_says_password() {
    let schema = json!({ "type": "object", "properties": { "sha1": { "type": "string", "format": "password" } } });
    let reply = json!({ "description": "Made", "content": { "application/json": { "schema": schema } } });
    let paths = json!({ "/keys": { "get": { "operationId": "key", "responses": { "200": reply } } } });
    let project = Project::importing(&document(paths, json!({})));
    project.upstream.answer(Answer::json(200, json!({ "id": 1, "sha1": "sesame" })));
    project.run(&["call", "api__key", "--as", "agent"]).ok();
    assert_eq!(project.audit().last().unwrap()["result"], json!({ "id": 1, "sha1": "***" }));
}

#[test]
fn the_record_of_a_lookup_has_only_what_the_decision_used() {
    let guarded = "level: execute\n    lookups: { account: api__get }\n    \
        rules: [{ when: \"lookups.account.owner['age'] < 18 || lookups.account.tags.exists(t, t == 'x')\", deny: No. }]";
    let project = Project::with_receptor(&ACCOUNTS.replace("level: execute", guarded));
    project
        .upstream
        .answer(Answer::json(200, json!({ "owner": { "age": 30, "id": "110101" }, "tags": ["a"], "iban": "DE1" })));
    project.run(&["call", "api__set", "--as", "agent"]).ok();
    let lookup = project.audit().into_iter().find(|record| record["lookup_for"].is_string()).unwrap();
    assert_eq!(lookup["result"], json!({ "owner": { "age": 30 }, "tags": ["a"] }));

    // Once only the record is left, it can judge the old rule, but not one that needs more.
    rusqlite::Connection::open(project.path(".reach/reach.db")).unwrap().execute("DELETE FROM calls", []).unwrap();
    let replay = || project.run(&["replay", "--against", "reach.yaml"]).ok();
    let unjudged = "a lookup whose result is not recorded";
    assert!(!format!("{:?}", replay()).contains(unjudged));
    project.edit("receptors/api.yaml", "owner['age'] < 18", "iban == 'DE1'");
    assert_says(format!("{:?}", replay()), unjudged);
}

fn erases(project: &Project) {
    let gateway = project.serve();
    let call = |user: &str, tool: &str| {
        let arguments = json!({ "name": format!("written by {user}") });
        let context = json!({ "user": user, "decision": { "words": format!("written by {user}") } });
        gateway.submit(
            APPLICATION,
            json!({ "tool": tool, "arguments": arguments, "idempotency_key": tool, "context": context }),
        )
    };
    project.upstream.script(|seen| Answer::json(200, seen.json()));
    let [made, _, held] = [call("u1", "api__set"), call("u2", "api__set"), call("u1", "api__close")];
    let steps = json!([{ "id": "a", "tool": "api__set", "arguments": { "name": "planned, written by u1" } }]);
    let plan = gateway.post(APPLICATION, "/v1/plans", &json!({ "steps": steps, "context": { "user": "u1" } })).1;
    project.write("checkpoint.json", project.run(&["audit", "checkpoint"]).ok().stdout);

    assert_says(project.run(&["erase", "nobody"]).failure(), "Nothing was found");
    assert_says(
        project.run(&["erase", "u1"]).failure(),
        &format!("Call {} has not ended", held["call_id"].as_str().unwrap()),
    );
    assert_eq!(gateway.decide(PERSON, &held, "approve").1["data"]["name"], "written by u1");
    assert_says(project.run(&["erase", "u1"]).ok().stdout, "Out of reach are backups");

    let records = project.audit();
    let calls: Vec<Value> =
        [&made, &held, &plan].map(|call| gateway.get(APPLICATION, &Gateway::path_of(call, "")).1).into();
    let all = json!([records, calls]).to_string();
    assert!(!all.contains("written by u1") && all.contains("written by u2"), "{all}");
    assert_has(&records[1], json!({ "user": "u1", "tool": "api__set", "status": "success", "incomplete": "erased" }));
    assert_eq!(records.last().unwrap()["change"], "content of user u1 erased by a command");
    project.run(&["audit", "verify", "--checkpoint", "checkpoint.json"]).ok();

    project.upstream.take();
    assert_has(&call("u1", "api__set"), json!({ "status": "success", "replayed": true, "data": null }));
    assert!(project.upstream.take().is_empty());
}

#[test]
fn an_erasure_leaves_the_facts_the_chain_and_the_claims_in_sqlite() {
    erases(&Project::with_receptor(ACCOUNTS));
}

#[test]
fn an_erasure_leaves_the_facts_the_chain_and_the_claims_in_postgres() {
    let server = Server::start();
    erases(&Project::with_receptor(ACCOUNTS).on_postgres(&server.database("erasure")));
}

#[test]
fn an_erasure_leaves_no_copy_in_the_stores_files() {
    let project = Project::with_receptor(ACCOUNTS);
    let gateway = project.serve();
    let request =
        json!({ "tool": "api__set", "arguments": { "name": "x".repeat(50_000) }, "context": { "user": "u" } });
    gateway.submit(APPLICATION, request);
    let sealed: Vec<Vec<u8>> = rusqlite::Connection::open(project.path(".reach/reach.db"))
        .unwrap()
        .prepare("SELECT substr(sealed, 30000, 16) FROM calls UNION ALL SELECT substr(content, 30000, 16) FROM audit")
        .unwrap()
        .query_map([], |row| row.get(0))
        .unwrap()
        .map(Result::unwrap)
        .collect();
    let copies = || {
        let files =
            ["reach.db", "reach.db-wal"].map(|name| std::fs::read(project.path(".reach").join(name)).unwrap()).concat();
        sealed.iter().filter(|part| files.windows(part.len()).any(|window| window == *part)).count()
    };
    assert!(copies() > 0);
    project.run(&["erase", "u"]).ok();
    assert_eq!(copies(), 0);
}
