//! What only the PostgreSQL store has. Several nodes at work are in `tests/cluster`.

use serde_json::json;

use crate::support::*;

fn on(url: &str) -> Project {
    Project::with_receptor(SHOP).on_postgres(url)
}

#[test]
fn verify_finds_a_missing_chain_a_cut_one_and_a_hidden_record() {
    let server = Server::start();
    let project = on(&server.database("sound"));
    project.run(&["call", "api__note", "--as", "agent"]).ok();
    // As while another node commits there, which must not make this one wait.
    let holding = "BEGIN; SELECT FROM chains WHERE chain = 0 FOR UPDATE; DO $$ BEGIN
        WHILE (SELECT length FROM chains WHERE chain = 1) < 2 LOOP PERFORM pg_sleep(0.02); END LOOP; END $$; COMMIT";
    std::thread::scope(|scope| {
        scope.spawn(|| server.sql("sound", holding));
        while server.sql("sound", "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "0" {}
        project.run(&["call", "api__note", "--as", "application"]).ok();
    });
    assert_eq!(project.audit().len(), 4);
    let checkpoint = project.run(&["audit", "checkpoint"]).ok();
    assert_has(&checkpoint.json(), json!({ "seq": 2, "chains": { "1": { "seq": 2 } } }));

    let cases = [
        ("DELETE FROM audit WHERE chain = 1", "in chain 1, the records end at 0, but 2 were written"),
        ("DELETE FROM audit WHERE chain = 1; DELETE FROM chains WHERE chain = 1", "has 255 chains"),
        (
            "DELETE FROM audit WHERE chain = 1; UPDATE chains SET finish = start WHERE chain = 1",
            "was changed by something else",
        ),
        ("DELETE FROM audit WHERE chain = 0 AND place = 2", "the records end at 1"),
        (
            "UPDATE audit SET chain = 3 - chain * 3 + 2; UPDATE audit SET chain = (chain - 2) / 3",
            "record 1 was changed or moved",
        ),
        ("UPDATE audit SET record = replace(record, 'application', 'agent')", "in chain 1, record 1 was changed"),
        ("INSERT INTO audit SELECT 999, place, record, mac FROM audit WHERE chain = 0", "a chain 999"),
        ("UPDATE audit SET content = NULL WHERE chain = 1", "in chain 1, record 1 was changed"),
        ("DELETE FROM history WHERE seq = 3", "record 1 is hidden"),
        ("UPDATE history SET caller = 'other'", "is hidden"),
    ];
    for (number, (sql, told)) in cases.into_iter().enumerate() {
        let name = format!("changed{number}");
        let url = server.database(&name);
        server.sql("postgres", &format!("DROP DATABASE {name}"));
        server.sql("postgres", &format!("CREATE DATABASE {name} TEMPLATE sound"));
        server.sql(&name, sql);
        assert_says(on(&url).run(&["audit", "verify"]).failure(), told);
    }
    project.write("checkpoint.json", checkpoint.stdout);
    assert_says(project.run(&["audit", "verify", "--checkpoint", "checkpoint.json"]).ok().stdout, "Records: 4.");
}

#[test]
fn a_new_store_needs_a_master_key_and_an_old_one_is_told_to_give_its_own_up() {
    let server = Server::start();
    let project = on(&server.database("keyless"));
    let with_key = |key: &str, args: &[&str]| project.run_with(args, &[("REACH_MASTER_KEY", key)], Vec::new());
    assert_says(with_key("", &["serve"]).failure(), "a new store needs a master key");
    project.set_secret("api", "token", "sesame");
    assert_eq!(server.sql("keyless", "SELECT open_master IS NULL FROM store"), "t");

    server.sql("keyless", &format!("UPDATE store SET open_master = '{MASTER_KEY}'"));
    assert_says(with_key("", &["secret", "list"]).ok().stdout, "token");
    assert_says(with_key("", &["doctor", "--offline"]).failure(), "The first process that has it takes the key out.");
    with_key(&MASTER_KEY.replace('0', "1"), &["doctor", "--offline"]).ok();
    assert_says(with_key("", &["secret", "list"]).failure(), "set REACH_MASTER_KEY");
}

#[test]
fn nodes_start_together_share_one_master_key_and_refuse_a_newer_store() {
    let server = Server::start();
    let url = server.database("shared");
    let projects = [0; 4].map(|_| on(&url));
    let gateways = std::thread::scope(|scope| {
        projects.each_ref().map(|project| scope.spawn(|| project.serve())).map(|starting| starting.join().unwrap())
    });
    projects[0].set_secret("api", "token", "sesame");

    let with_key = |key: &str, args: &[&str]| projects[1].run_with(args, &[("REACH_MASTER_KEY", key)], Vec::new());
    assert_says(with_key(MASTER_KEY, &["secret", "list"]).ok().stdout, "token");
    assert_says(with_key("", &["secret", "list"]).failure(), "set REACH_MASTER_KEY");
    assert_says(with_key(&MASTER_KEY.replace('0', "1"), &["secret", "list"]).failure(), "not this store's master key");
    assert_eq!(gist(&gateways[3].call("note", json!({}))), "success");

    server.sql("shared", "UPDATE format SET number = 99");
    assert_says(with_key(MASTER_KEY, &["serve"]).failure(), "it has format 99");
    projects[0].write("reach.yaml", "broken: [");
    assert_says(projects[0].run(&["pause", "api", "--kind", "receptor"]).failure(), "its `store` is not known");
    assert!(!projects[0].path(".reach/reach.db").exists());
}

#[test]
fn leases_and_records_go_by_the_databases_clock() {
    let server = Server::start();
    let project = on(&server.database("ahead"));
    project.audit();
    server.sql("ahead", "CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS 'SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint + 86400000'");
    let (gateway, meeting) = (project.serve(), project.upstream.meet());
    std::thread::scope(|scope| {
        let call = scope.spawn(|| gateway.call("note", json!({})));
        meeting.wait();
        assert_eq!(server.sql("ahead", "SELECT due_at - now_ms() BETWEEN -60000 AND 10100 FROM calls"), "t");
        meeting.wait();
        assert_eq!(gist(&call.join().unwrap()), "success");
    });
    assert_eq!(project.run(&["audit", "export", "--until", "0s"]).ok().stdout, "");
}

#[test]
fn a_store_that_cannot_be_used_is_told_without_its_password() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (setting, why) in [
        (format!("postgres://reach:hunter2@{closed}/reach"), "cannot use the store postgres://reach@127.0.0.1"),
        ("mysql://reach:hunter2@localhost/reach".to_owned(), "must be a URL that starts with postgres://"),
        ("{ env: UNSET }".to_owned(), "UNSET is not set"),
        ("{ secret: url }".to_owned(), "use `env` or `file`"),
    ] {
        let project = on(&setting);
        let told = project.run(&["serve"]).failure();
        assert_says(&told, why);
        assert!(!told.contains("hunter2") && !project.path(".reach/reach.db").exists(), "{told}");
    }
}

#[test]
fn large_records_are_indexed_in_order_and_no_error_shows_a_password() {
    let server = Server::start();
    let project = on(&server.database("large"));
    let gateway = project.serve();
    for letter in ["a", "b", "c"] {
        assert_eq!(gist(&gateway.call("note", json!({ "text": letter.repeat(1 << 20) }))), "success");
    }
    let firsts: String =
        project.audit().iter().map(|record| &record["arguments"]["text"].as_str().unwrap()[..1]).collect();
    assert_eq!(firsts, "aabbcc");

    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for url in [
        "localhost:1/sesame@HOST/db",
        "localhost:1#sesame@HOST",
        "localhost:1?sesame@HOST",
        "app@HOST/db?sslpassword=sesame",
    ] {
        let said =
            on(&format!("'postgres://{}'", url.replace("HOST", &closed.to_string()))).run(&["audit", "list"]).failure();
        assert!(said.contains("store") && !said.contains("sesame"), "{said}");
    }
}
