use serde_json::json;

use crate::support::*;

const SCENES: &str = "scenes:
  sales: { tools: [api__get], needs: [api__get, api__note, crm__find, crm__add] }
  plain: { tools: ['*'] }
";

#[test]
fn the_score_follows_its_formula_and_each_row_names_its_bottleneck() {
    let project = Project::with_receptor(&format!("retry: false\n{SHOP}")).with_settings(SCENES);
    assert_has(
        &project.run(&["score", "--json"]).ok().json(),
        json!({ "calls": 0, "reach_score": null, "coverage": 0.25 }),
    );
    project
        .upstream
        .script(|seen| Answer::json(seen.target.rsplit('/').next().unwrap().parse().unwrap_or(200), json!({})));
    let gateway = project.serve();
    for id in ["200", "200", "200", "200", "401", "401", "500"] {
        gateway
            .submit(AGENT, json!({ "tool": "api__get", "arguments": { "id": id }, "context": { "scene": "sales" } }));
    }
    gateway.call("absent", json!({}));
    gateway.submit(AGENT, json!({ "tool": "api__get", "context": { "scene": "made-up" } }));
    let held = [1, 2].map(|amount| gateway.call("refund", json!({ "amount": amount })));
    gateway.decide(PERSON, &held[0], "approve");
    gateway.stop();

    let score = project.run(&["score", "--json"]).ok().json();
    let auth = json!({ "kind": "connect", "cause": "UPSTREAM_AUTH", "count": 2 });
    assert_has(
        &score,
        json!({
            "calls": 10, "connect_rate": 0.6, "success_rate": 0.5, "coverage": 0.25, "reach_score": 0.49, "bottleneck": auth,
            "scenes": [{ "name": "sales", "calls": 7, "coverage": 0.25 }, { "name": "plain", "calls": 0, "coverage": 1.0 }],
            "receptors": [{ "name": "api", "calls": 9, "coverage": 0.5 }, { "name": "crm", "bottleneck": { "kind": "coverage", "count": 2 } }],
            "tools": [{ "name": "api__get", "calls": 8, "bottleneck": auth }, { "name": "api__refund", "calls": 1, "reach_score": 1.0, "bottleneck": null }],
        }),
    );
    let project = project.with_settings("score: { weights: { connect: 0, success: 1, coverage: 0 } }\n");
    assert_eq!(project.run(&["score", "--json"]).ok().json()["reach_score"], 0.5);
    assert_says(project.run(&["score"]).ok().stdout, "connect: UPSTREAM_AUTH × 2");
    project.edit("reach.yaml", "success: 1", "success: 0.9");
    assert_says(project.run(&["score"]).failure(), "the weights must add up to 1");
}

#[test]
fn a_call_in_doubt_counts_once_and_as_it_was_settled() {
    let project = Project::with_receptor(SHOP);
    project.upstream.answer(Answer::Raw(""));
    let gateway = project.serve();
    let doubt = gateway.call("note", json!({ "text": "a" }));
    assert_has(&project.run(&["score", "--json"]).ok().json(), json!({ "calls": 1, "success_rate": 0.0 }));
    gateway.post(PERSON, &Gateway::path_of(&doubt, "/settle"), &json!({ "took_effect": true }));
    assert_has(
        &project.run(&["score", "--json"]).ok().json(),
        json!({ "calls": 1, "reach_score": 1.0, "bottleneck": null }),
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn any_period_counts_just_its_own_calls_and_retention_takes_the_old_ones() {
    let project = Project::with_receptor(SHOP).with_settings("loop_guard: false\nretention: { audit: 30d }\n");
    let (world, mut random, mut minutes) = (World::of(&project), fastrand::Rng::with_seed(9), Vec::new());
    let now = || world.engine.now();
    for _ in 0..60 {
        world.pass(random.choice([20, 400, 5000, 40_000]).unwrap()).await;
        world.call(json!({ "tool": "absent" })).await;
        minutes.push(now().as_second() / 60);
    }
    let catalog = world.engine.catalog();
    let counted = async |since: i64, until: Option<i64>| {
        let moment = |minute| jiff::Timestamp::from_second(minute * 60).unwrap();
        let period = reach_insight::Period::new(moment(since), until.map(moment), now());
        reach_insight::Score::of(world.engine.indexed().await.unwrap().log(), &catalog, period)
            .await
            .unwrap()
            .overall
            .calls as usize
    };
    for _ in 0..100 {
        let mut ends = [0; 2].map(|_| random.choice(&minutes[..50]).unwrap() + random.i64(-1..=1));
        ends.sort();
        let [since, until] = ends;
        assert_eq!(
            counted(since, Some(until)).await,
            minutes.iter().filter(|minute| (since..until).contains(minute)).count()
        );
        assert_eq!(counted(since, None).await, minutes.iter().filter(|minute| **minute >= since).count());
    }
    world.pass(38 * 86_400).await;
    assert_eq!(counted(minutes[0], None).await, 0);
}
