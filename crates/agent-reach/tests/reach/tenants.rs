use std::sync::{Arc, Mutex};
use std::time::Duration;

use reach_store::Sqlite;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::support::*;

#[test]
fn no_tenant_sees_or_decides_anothers_calls_and_each_has_its_own_quota() {
    let project = Project::with_receptor(SHOP)
        .with_settings("tenants: { east: { quota: { calls: 3, every: 1h } }, west: {} }\nbudgets: { each: { per: [user], period: day, limit: 1 } }\n")
        .with_entry("roles", "boss: { admin: true, approve: ['*'] }")
        .with_caller("agents", "east-bot", "roles: [worker], may: [name_users], tenant: east")
        .with_caller("agents", "east-app", "roles: [worker], tenant: east")
        .with_caller("agents", "west-bot", "roles: [worker], may: [name_users], tenant: west")
        .with_caller("people", "east-lead", "roles: [boss], tenant: east");
    assert_says(project.run(&["check"]).ok().stdout, "is this tenant's lead, and no admin");
    let gateway = project.serve();
    let refund = json!({ "tool": "api__refund", "arguments": { "amount": 1 }, "context": { "user": "u1" }, "idempotency_key": "k" });
    let [east, west, neither] = ["east-bot", "west-bot", APPLICATION].map(|key| gateway.submit(key, refund.clone()));
    assert!([&east, &west, &neither].iter().all(|held| held["status"] == "pending" && held["replayed"] == false));

    assert_has(&gateway.get("east-lead", "/v1/calls").1, json!({ "calls": [{ "call_id": east["call_id"] }] }));
    for foreign in [&west, &neither] {
        assert_eq!(gateway.get("east-lead", &Gateway::path_of(foreign, "")).0, 404);
        for verb in ["approve", "reject", "cancel"] {
            assert_eq!(gateway.decide("east-lead", foreign, verb).0, 404);
        }
    }
    assert_eq!(gateway.get("east-lead", "/metrics").0, 403);
    assert!(project.upstream.take().is_empty());
    assert_eq!(
        [gateway.decide("east-lead", &east, "approve"), gateway.decide(PERSON, &west, "approve")]
            .map(|(_, result)| gist(&result)),
        ["success"; 2]
    );
    assert_eq!(project.audit()[0]["tenant"], "east");

    let limited = ["east-app", "east-bot", "east-app", "west-bot"]
        .map(|key| gist(&gateway.submit(key, json!({ "tool": "api__get" }))) == "RATE_LIMITED");
    assert_eq!(limited, [false, false, true, false]);
}

#[test]
fn a_lead_reads_their_own_tenants_record_and_nothing_of_anothers() {
    let project = Project::with_receptor(SHOP)
        .with_settings("tenants: { east: {}, west: {} }\n")
        .with_entry("roles", "boss: { admin: true }")
        .with_caller("agents", "east-bot", "roles: [worker], tenant: east")
        .with_caller("agents", "west-bot", "roles: [worker], tenant: west")
        .with_caller("people", "east-lead", "roles: [boss], tenant: east")
        .with_caller("people", "east-clerk", "roles: [worker], tenant: east");
    let gateway = project.serve();
    let context = json!({ "session": "shared", "trace_id": "5f44e6c094b74f358cc83daa01b06c9d" });
    let refund = json!({ "tool": "api__refund", "arguments": { "amount": 1 }, "context": context });
    let [east, west, neither] =
        ["east-bot", "west-bot", APPLICATION].map(|key| gateway.submit(key, refund.clone())["call_id"].take());
    let only_east = json!([{ "call_id": east }]);

    let audit = |query: &str| gateway.get("east-lead", &format!("/v1/audit?{query}")).1["records"].take();
    let console = |path: &str| gateway.console("east-lead", "en", path);
    for query in ["", "tenant=east", "session=shared", "tool=api__refund"] {
        assert_has(&audit(query), only_east.clone());
        assert_has(&console(&format!("calls?{query}")).1["calls"], only_east.clone());
    }
    for query in ["tenant=west", "caller=west-bot"] {
        assert_eq!(audit(query), json!([]));
        assert_eq!(console(&format!("calls?{query}")).1["calls"], json!([]));
    }
    for foreign in [&west, &neither].map(|id| id.as_str().unwrap()) {
        assert_eq!(audit(&format!("call_id={foreign}")), json!([]));
        assert_eq!(console(&format!("calls/{foreign}")).0, 404);
    }
    assert_eq!(console(&format!("calls/{}", east.as_str().unwrap())).1["related"], json!([]));
    assert_eq!(["overview", "findings", "tools", "callers"].map(|path| console(path).0), [403; 4]);
    assert_eq!([gateway.get("east-clerk", "/v1/audit").0, gateway.console("east-clerk", "en", "calls").0], [403; 2]);

    let listed = project.run(&["audit", "list", "--tenant", "west", "--json"]).ok().json();
    assert_has(&listed["records"], json!([{ "call_id": west }]));
}

#[test]
fn an_inbox_finds_its_tenants_call_behind_a_page_of_anothers() {
    let project = Project::with_receptor(SHOP)
        .with_settings("tenants: { east: {}, west: {} }\n")
        .with_entry("roles", "lead: { approve: ['*'] }")
        .with_caller("agents", "east-bot", "roles: [worker], tenant: east")
        .with_caller("agents", "west-bot", "roles: [worker], tenant: west")
        .with_caller("people", "east-lead", "roles: [lead], tenant: east");
    let gateway = project.serve();
    let hold = |key, amount| gateway.submit(key, json!({ "tool": "api__refund", "arguments": { "amount": amount } }));
    (0..260).for_each(|amount| assert_eq!(hold("west-bot", amount)["status"], "pending"));
    let east = hold("east-bot", 1);
    let inbox = gateway.inbox("east-lead", "");
    assert_has(&inbox, json!({ "cards": [{ "call_id": east["call_id"] }], "next": null }));
}

/// How many calls of `a`, `b` and `c` end in a minute, and the slowest of each, when these many of each are always wanted.
async fn compete(tenants: [&str; 3], places: usize, wanted: [usize; 3], millis: [u64; 3]) -> [(usize, Duration); 3] {
    let [a, b, c] = tenants;
    let folder = Node::folder(
        &format!("tenants: {{ a: {{ {a} }}, b: {{ {b} }}, c: {{ {c} }} }}"),
        &[("api", &format!("concurrency: {places}\noperations: [{{ id: get }}]"))],
    );
    let config = folder.path().join("reach.yaml");
    let agents = ["a", "b", "c"].map(|name| format!("{name}: {{ roles: [worker], tenant: {name} }}, ")).concat();
    std::fs::write(
        &config,
        std::fs::read_to_string(&config).unwrap().replace("agents: { ", &format!("agents: {{ {agents}")),
    )
    .unwrap();
    let work = script(async |sent: Sent| {
        sleep(Duration::from_millis(sent.arguments["ref"].as_u64().unwrap())).await;
        Ok(json!({}))
    });
    let (node, start) =
        (Node::start(&config, Arc::new(Sqlite::in_memory().unwrap()), work, Instant::now()), Instant::now());
    let ended = Mutex::new([(0, Duration::ZERO); 3]);
    let caller = async |tenant: usize| {
        while start.elapsed() < Duration::from_secs(60) {
            let began = Instant::now();
            let result = node
                .submit(["a", "b", "c"][tenant], json!({ "tool": "api__get", "arguments": { "ref": millis[tenant] } }))
                .await;
            if result["status"] == "success" && start.elapsed() <= Duration::from_secs(60) {
                let (count, slowest) = &mut ended.lock().unwrap()[tenant];
                (*count, *slowest) = (*count + 1, began.elapsed().max(*slowest));
            }
        }
    };
    futures_util::future::join_all((0..3).flat_map(|tenant| vec![tenant; wanted[tenant]]).map(caller)).await;
    ended.into_inner().unwrap()
}

#[track_caller]
fn assert_near(ended: [(usize, Duration); 3], expected: [usize; 3]) {
    assert!(
        ended.iter().zip(expected).all(|((count, _), expected)| count.abs_diff(expected) <= expected / 12 + 2),
        "{ended:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn places_are_shared_by_weight_and_what_one_leaves_idle_others_use() {
    let weights = ["weight: 3", "weight: 1", "weight: 4"];
    assert_near(compete(weights, 4, [12, 12, 0], [1000; 3]).await, [180, 60, 0]);
    assert_near(compete(weights, 1, [6, 4, 6], [500; 3]).await, [45, 15, 60]);
    assert_near(compete(weights, 4, [0, 12, 0], [1000; 3]).await, [0, 240, 0]);
    // It is time in places that is shared, so slow calls gain a tenant nothing.
    assert_near(compete([""; 3], 4, [8, 8, 0], [2000, 500, 0]).await, [60, 240, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_tenant_gets_the_next_place_a_priority_comes_first_and_a_quota_holds() {
    let [_, (_, slowest), _] = compete([""; 3], 8, [80, 1, 0], [1000; 3]).await;
    assert!(slowest <= Duration::from_millis(2010), "{slowest:?}");
    let [low, high, _] = compete(["priority: low, weight: 100", "priority: high", ""], 4, [8, 8, 0], [1000; 3]).await;
    assert!(low.0 <= 4 && high.0 >= 230, "{low:?} {high:?}");
    assert_near(compete(["quota: { concurrency: 1 }", "", ""], 4, [8, 1, 0], [1000; 3]).await, [60, 60, 0]);
}
