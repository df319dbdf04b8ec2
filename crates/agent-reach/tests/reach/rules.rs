use serde_json::{Value, json};

use crate::support::*;

const ORDERS: &str = "
operations:
  - { id: order, method: GET, path: '/orders/{id}', parameters: { properties: { id: { type: string } } } }
  - id: refund
    method: POST
    path: /refunds
    parameters: { required: [id, amount], properties: { id: { type: string }, amount: { type: number }, region: { type: string } } }
    lookups: { order: { tool: api__order, arguments: { id: args.id } } }
    summary: '{caller.name} refunds {args.amount} of {lookups.order.total}.'
    rules:
      - { name: small, when: args.amount <= 50, allow: true }
      - { name: large, when: args.amount > 500, approve: operations }
      - { name: price, when: args.amount > lookups.order.total, deny: 'It cost only {lookups.order.total}.' }
      - { name: region, when: has(args.region) && args.region != user.attributes.region, deny: Only your own region. }
";

fn orders() -> Project {
    let project = Project::with_receptor(ORDERS);
    project.edit("reach.yaml", "allow: ['*']", "allow: [api__refund]");
    project.upstream.script(|seen| match seen.target.as_str() {
        "/orders/gone" => Answer::json(404, json!({ "error": "classified detail" })),
        "/orders/odd" => Answer::json(200, json!({ "total": "a lot" })),
        _ => Answer::json(200, json!({ "total": 800 })),
    });
    project
}

fn writes(project: &Project) -> usize {
    project.upstream.take().iter().filter(|seen| seen.method == "POST").count()
}

#[test]
fn rules_see_the_final_arguments_and_any_error_in_one_is_a_denial() {
    let project = orders();
    let gateway = project.serve();
    let denied = |message: &str| json!({ "status": "denied", "error": { "code": "FORBIDDEN", "message": message } });
    let cases = [
        (json!({ "id": "1", "amount": 50 }), json!({ "status": "success" })),
        (json!({ "id": "1", "amount": 49.5, "region": "east" }), json!({ "status": "success" })),
        (
            json!({ "id": "1", "amount": 50.01 }),
            json!({ "approval": { "summary": "application refunds 50.01 of 800." } }),
        ),
        (json!({ "id": "1", "amount": "8000" }), denied("It cost only 800.")),
        (json!({ "id": "1", "amount": 8e30 }), denied("It cost only 800.")),
        (json!({ "id": "1", "amount": 5, "region": "west" }), denied("Only your own region.")),
        (
            json!({ "id": "gone", "amount": 5 }),
            denied("The call could not be checked, because the lookup `order` ended in UPSTREAM_REJECTED."),
        ),
        (json!({ "id": "odd", "amount": 5 }), json!({ "status": "denied" })),
    ];
    for (arguments, expected) in cases {
        let context = json!({ "user": "u1", "attributes": { "region": "east" } });
        let result =
            gateway.submit(APPLICATION, json!({ "tool": "api__refund", "arguments": arguments, "context": context }));
        assert_has(&result, expected);
        assert_eq!(writes(&project), usize::from(result["status"] == "success"));
    }
    assert_says(
        &gateway.call("refund", json!({ "id": "1", "amount": 5, "region": "east" }))["error"]["message"],
        "could not be checked",
    );
    assert!(!gateway.get(APPLICATION, "/v1/calls").1.to_string().contains("api__order"));
}

#[test]
fn rules_and_their_lookups_are_run_again_at_approval() {
    let project = orders();
    let gateway = project.serve();
    let held = gateway.call("refund", json!({ "id": "1", "amount": 600 }));
    project.upstream.answer(Answer::json(503, json!({})));
    assert_eq!(gateway.decide(PERSON, &held, "approve").0, 503);
    project.upstream.answer(Answer::json(200, json!({ "total": 100 })));
    assert_has(
        &gateway.decide(PERSON, &held, "approve").1,
        json!({ "status": "denied", "error": { "message": "It cost only 100." } }),
    );
    assert_eq!(writes(&project), 0);
    let own: Vec<Value> = project.audit().into_iter().filter(|record| record["call_id"] == held["call_id"]).collect();
    assert_has(
        &own.into(),
        json!([{ "event": "held", "rule": "large" }, { "rule": "price", "decisions": [{ "by": "lead" }] }]),
    );
}

#[test]
fn a_dry_run_shows_the_decision_its_rule_and_the_request_and_sends_no_write() {
    let project = orders();
    let dry_run = |amount: u32, flags: &[&str]| {
        let arguments = json!({ "id": "1", "amount": amount }).to_string();
        project.run(&[&["call", "api__refund", "--as", "agent", "--dry-run", "--args", &arguments], flags].concat())
    };
    let request =
        json!({ "method": "POST", "url": format!("{}/refunds", project.upstream.url), "body": { "amount": 5 } });
    assert_has(&dry_run(5, &["--json"]).ok().json(), json!({ "decision": "run", "rule": "small", "request": request }));
    assert_has(&dry_run(900, &["--json"]).json(), json!({ "decision": "deny", "rule": "price" }));
    let held = dry_run(600, &[]);
    assert_eq!(held.code, 3);
    ["Decision: hold, by the rule large", "Needs: 1 of operations", "/refunds"]
        .iter()
        .for_each(|phrase| assert_says(&held.stdout, phrase));
    assert_eq!(writes(&project), 0);
    assert_says(project.run(&["approvals"]).ok().stdout, "No call is waiting");
}

#[test]
fn check_runs_the_cases_without_sending_anything() {
    let project = orders().with_settings(
        "timezone: Asia/Shanghai
rules: [{ name: hours, tools: [api__refund], when: time.weekday > 5 || time.hour < 9 || time.hour >= 18, deny: Office hours only. }]\n",
    );
    let case = |time: &str, rest: &str| {
        format!("- {{ as: agent, tool: api__refund, arguments: {{ id: '1', amount: 600 }}, time: '{time}', {rest} }}\n")
    };
    let (monday, found) = ("2025-03-03T01:00:00Z", "lookups: { order: { total: 800 } }");
    let passing = [
        case(monday, &format!("{found}, expect: hold, rule: large")),
        case(monday, "lookups: { order: { total: 80 } }, expect: deny, rule: price"),
        case("2025-03-03T10:00:00Z", "context: { timezone: Europe/London }, expect: deny, rule: hours"),
        case("2025-03-08T10:00:00+08:00", "expect: deny, rule: hours"),
        "- { as: outsider, tool: api__refund, expect: deny }\n- { as: agent, tool: api__refund, expect: needs_input }\n".to_owned(),
    ];
    project.write("cases/refunds.yaml", passing.concat());
    assert_says(project.run(&["check"]).ok().stdout, "Cases passed: 6.");

    let failing = [
        case(monday, &format!("{found}, expect: run")),
        case(monday, "expect: deny"),
        "- { as: agent, tool: api__refnud, expect: deny }".to_owned(),
    ];
    project.write("cases/refunds.yaml", failing.concat());
    let told = project.run(&["check"]).failure();
    for phrase in [
        "refunds.yaml:1: error: expected run, but got hold by the rule large",
        ":2: error: the case must give the result",
        ":3: error: there is no tool",
    ] {
        assert_says(&told, phrase);
    }
    assert!(project.upstream.take().is_empty());
}

#[test]
fn a_slip_in_a_rule_is_found_before_any_call() {
    let slips = [
        ("args.amount <= 50", "args.amuont <= 50", "no argument `amuont`; the nearest is `amount`"),
        ("args.amount <= 50", "arg.amount <= 50", "no variable `arg`"),
        ("args.amount <= 50", "has(args.ammount) && args.ammount < 5", "no argument `ammount`"),
        ("args.amount <= 50", "('wroker' in caller.roles)", "no role `wroker`; the nearest is `worker`"),
        ("args.amount <= 50", "time.hours > 9", "no `time.hours`"),
        ("args.amount <= 50", "user.region == 'x'", "`user` has id, attributes"),
        ("args.amount <= 50", "args.amount <=", "no CEL expression"),
        ("> lookups.order.total", "> lookups.sale.total", "no lookup `sale`"),
        ("tool: api__order", "tool: api__refund", "at level `read`"),
        ("approve: operations", "approve: finance", "no chain or role `finance`"),
        ("{ id: args.id }", "{ id: args.idd }", "no argument `idd`; the nearest is `id`"),
        ("{ id: args.id }", "{ id: lookups.order.id }", "the lookup `order` needs its own result"),
        ("allow: true", "allow: true, deny: No", "exactly one of"),
    ];
    for (right, wrong, told) in slips {
        let project = Project::with_receptor(&ORDERS.replacen(right, wrong, 1));
        assert_says(project.run(&["check"]).failure(), told);
    }
}

#[test]
fn a_role_keeps_fields_of_a_result_from_its_holders_wherever_they_look() {
    let project = Project::with_receptor(SHOP)
        .with_entry("roles", "support: { hide: { 'api__*': [cost_price] }, mask: { api__get: [customer.phone] } }")
        .with_caller("agents", "desk", "roles: [worker, support]");
    let order = json!({ "parcel": "P1", "lines": [{ "sku": "s", "Cost_Price": 4711 }], "customer": { "phone": "4711" }, "phone": "shop" });
    project.upstream.answer(Answer::json(200, order.clone()));
    let gateway = project.serve();
    let get = json!({ "tool": "api__get", "arguments": { "id": "1" }, "context": { "roles": ["worker"] } });
    let seen = gateway.submit("desk", get.clone());
    assert_eq!(
        seen["data"],
        json!({ "parcel": "P1", "lines": [{ "sku": "s" }], "customer": { "phone": "***" }, "phone": "shop" })
    );
    assert_eq!(gateway.submit(AGENT, get.clone())["data"], order);
    for view in ["?whole=true", "?path=/lines/0", "?path=/lines/0/Cost_Price", "?path=/customer/phone"] {
        assert!(!gateway.get("desk", &Gateway::path_of(&seen, view)).1["data"].to_string().contains("4711"), "{view}");
    }
    for answer in [Answer::typed(200, "text/csv", "cost_price\n4711"), Answer::json(409, order)] {
        project.upstream.answer(answer);
        let result = gateway.submit("desk", get.clone());
        assert!(!json!([result["data"], result["error"]]).to_string().contains("4711"), "{result}");
    }
}

#[test]
fn a_lookup_is_found_however_it_is_written() {
    let project = orders();
    let rule = r#"|\n          args.id.lowerAscii() != "it's" && [1].all(n, args.amount > n * lookups['order'].total)"#
        .replace("\\n", "\n");
    project.edit(
        "receptors/api.yaml",
        "      - { name: price, when: args.amount > lookups.order.total, deny: 'It cost only {lookups.order.total}.' }",
        &format!("      - deny: Too much.\n        when: {rule}"),
    );
    let gateway = project.serve();
    assert_eq!(gateway.call("refund", json!({ "id": "1", "amount": 5 }))["status"], "success");
    assert_eq!(gateway.call("refund", json!({ "id": "1", "amount": 900 }))["error"]["message"], "Too much.");
}

#[test]
fn a_hidden_field_stays_hidden_however_it_is_named_moved_or_wrapped() {
    let cases = [
        ("$.customer.phone", ""),
        ("customer.*", ""),
        ("$..phone", ""),
        ("customer.phone", "result: { from: customer },"),
        ("customer", "result: { from: customer },"),
        ("customer.phone", "result: { fields: { tel: customer.phone } },"),
        ("customer.phone", "result: { fields: { buyer: customer } },"),
        ("phone", "result: { from: customer.phone },"),
        ("phone", "result: { from: '$..phone' },"),
        ("phone", r#"result: { fields: { tel: '$.customer["phone"]' } },"#),
        ("phone", r#"result: { fields: { tel: '$.customer[ "ph\u006fne" ]' } },"#),
        ("phone", r#"result: { fields: { all: '$.customer["name","phone"]' } },"#),
        ("phone", "result: { fields: { all: customer.* } },"),
        ("phone", "result: { fields: { all: 'customer[*]' } },"),
        ("phone", "result: { fields: { all: 'customer[?@ != 0]' } },"),
        ("customer", "result: { fields: { tel: $.*.phone } },"),
        ("customer.phone", "result: { from: $.*, fields: { tel: phone } },"),
        ("lines[*].成本", "result: { fields: { all: 'lines[*]' } },"),
    ];
    for (name, result) in cases {
        let project =
            Project::with_receptor(&SHOP.replace("id: get,", &format!("id: get, sensitive: ['{name}'], {result}")));
        project.edit("reach.yaml", "allow: ['*']", &format!("allow: ['*'], hide: {{ '*': ['{name}'] }}"));
        let reply = if name.starts_with("lines") {
            json!({ "lines": [r#"{"\u6210\u672c": "s3cr3t"}"#] })
        } else {
            json!({ "customer": { "phone": "s3cr3t" } })
        };
        project.upstream.answer(Answer::json(200, reply));
        let shown = project.run(&["call", "api__get", "--as", "agent", "--args", r#"{"id":"1"}"#]).ok().stdout;
        assert!(!(shown + &project.all_files()).contains("s3cr3t"), "{name} with {result}");
    }
    assert_says(
        Project::with_receptor(&format!("sensitive: ['lines[0].cost']{SHOP}")).run(&["check"]).failure(),
        "the names of fields",
    );
}

#[test]
fn a_sensitive_value_is_masked_in_a_lookups_record_and_in_a_rules_message() {
    let receptor = ORDERS
        .replace("{ id: order,", "{ id: order, sensitive: [total],")
        .replace("arguments: { id: args.id } } }", "arguments: { id: args.region } } }\n    sensitive: [region]");
    let project = Project::with_receptor(&receptor.replace("has(args.region)", "false"));
    project.upstream.answer(Answer::json(200, json!({ "total": 47114711 })));
    let arguments = json!({ "id": "1", "amount": 99999999, "region": "s3cr3t" }).to_string();
    let context = json!({ "decision": { "candidates": ["for s3cr3t"] } }).to_string();
    assert_says(
        project.run(&["call", "api__refund", "--as", "agent", "--args", &arguments, "--context", &context]).stdout,
        "only 47114711",
    );
    let files = project.all_files();
    assert!(!files.contains("s3cr3t") && !files.contains("47114711"));
}

#[test]
fn a_result_hides_no_more_than_is_asked() {
    let fields =
        r#"{ skus: 'lines[?@.tags[0] == "a].b"].sku', city: '$["to"].city', tel: to.phone, low: 'stock[?@.n < 2].n' }"#;
    let project =
        Project::with_receptor(&SHOP.replace("id: get,", &format!("id: get, result: {{ fields: {fields} }},")));
    project.edit("reach.yaml", "allow: ['*']", "allow: ['*'], hide: { '*': [phone] }");
    let lines = json!([{ "sku": "s1", "tags": ["a].b"] }, { "sku": "s2" }]);
    project.upstream.answer(Answer::json(200, json!({ "lines": lines, "to": { "city": "杭州", "phone": "1" }, "stock": { "a": { "n": 1 }, "b": { "n": 2 } } })));
    assert_eq!(
        project.serve().call("get", json!({ "id": "1" }))["data"],
        json!({ "skus": ["s1"], "city": "杭州", "low": [1] })
    );
}

#[test]
fn a_password_is_kept_out_of_the_record_however_deep_it_lies() {
    let project = Project::with_receptor(
        "operations:
  - id: enrol
    method: POST
    path: /users
    level: execute
    parameters:
      properties:
        login: { properties: { word: { type: string, format: password }, name: {} } }
        card: { $ref: '#/$defs/card' }
        keys: { additionalProperties: { format: password } }
        spare: { anyOf: [{ $ref: '#/$defs/code' }, { type: 'null' }] }
      $defs:
        code: { type: string, format: password }
        card: { properties: { pin: { $ref: '#/$defs/code' } } }",
    );
    let arguments =
        json!({ "login": { "word": "a", "name": "li" }, "card": { "pin": "b" }, "keys": { "db": "d" }, "spare": "c" });
    assert_eq!(project.serve().call("enrol", arguments)["status"], "success");
    let recorded =
        json!({ "login": { "word": "***", "name": "li" }, "card": { "pin": "***" }, "keys": "***", "spare": "***" });
    assert_eq!(project.audit()[0]["arguments"], recorded);
}

#[test]
fn what_a_wildcard_gathers_from_too_many_places_is_kept_from_the_record_but_the_arguments_are_not() {
    let project =
        Project::with_receptor(&SHOP.replace("id: get,", "id: get, sensitive: [zip], result: { from: $.* },"));
    let gateway = project.serve();
    for others in [3, 300] {
        let reply: Value = (0..others).map(|n| (format!("a{n}"), json!(n))).collect();
        project.upstream.answer(Answer::json(200, reply));
        assert_eq!(gateway.call("get", json!({ "id": "1" }))["data"][2], 2);
    }
    gateway.stop();
    let recorded =
        [json!([0, 1, 2]), json!("***")].map(|result| json!({ "arguments": { "id": "1" }, "result": result }));
    assert_has(&project.audit().into(), json!(recorded));
}
