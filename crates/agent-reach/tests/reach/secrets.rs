use std::sync::atomic::{AtomicUsize, Ordering};

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const MASTERS: [&str; 2] = ["the-first-master-key-of-32-characters", "the-second-master-key-of-32-characters"];

fn bearer(name: &str) -> String {
    format!("{{ type: bearer, token: {{ secret: {name} }} }}")
}

#[test]
fn a_secret_is_masked_in_a_reply_however_json_spells_it() {
    let cases = [
        ("token/1234", r#"["token/1234"]"#),
        ("token/1234", r#"["token\/1234"]"#),
        ("token/1234", r#"["\u0074oken/1234"]"#),
        ("123456789", "[ 123456789 ]"),
        (r#"to"ken\1234"#, r#"["to\"ken\\1234"]"#),
    ];
    for (secret, reply) in cases {
        let project = Project::with_receptor(&format!("auth: {{ type: bearer, token: {{ env: TOKEN }} }}{SHOP}"));
        project.upstream.answer(Answer::typed(200, "application/json", reply));
        let project = project.with_env("TOKEN", secret);
        assert_eq!(project.serve().call("get", json!({ "id": "1" }))["data"], json!(["***"]), "{reply}");
    }
}

#[test]
fn marker_secrets_are_in_no_output_and_no_file() {
    let (provider, hook) = (Upstream::start(), Upstream::start());
    let url = &provider.url;
    let operation = |id: &str, auth: &str| {
        format!(
            "  - {{ id: {id}, method: POST, path: /{id}, auth: {auth}, sensitive: [card], parameters: {{ properties: {{ card: {{ type: string }} }} }} }}\n"
        )
    };
    let operations = [
        operation("bearer", &bearer("token")),
        operation("basic", "{ type: basic, username: u, password: { env: PASSWORD } }"),
        operation("query", "{ type: api_key, in: query, name: key, key: { secret: token } }"),
        operation(
            "oauth",
            &format!(
                "{{ type: oauth2, grant: refresh_token, token_url: '{url}', client_id: c, client_secret: {{ secret: client }}, refresh_token: {{ secret: refresh }} }}"
            ),
        ),
        operation(
            "login",
            &format!(
                "{{ type: login, url: '{url}', json: {{ auth: {{ password: {{ env: PASSWORD }} }} }}, token: access_token }}"
            ),
        ),
    ];
    let mut project = Project::with_receptor(&format!("operations:\n{}", operations.concat()))
        .with_entry("roles", "boss: { admin: true }")
        .with_caller("people", "admin", "roles: [boss]")
        .with_settings(&format!("approval: {{ webhooks: [{{ url: '{}', secret: {{ secret: hook }} }}] }}\n", hook.url))
        .with_env("PASSWORD", "MARKER-password")
        .with_env("REACH_MASTER_KEY", "MARKER-master-key-of-32-characters")
        .sending_every_call();
    project.env.push(("AGENT_KEY", "MARKER-agent".to_owned()));
    for (owner, name) in [("api", "token"), ("api", "client"), ("api", "refresh"), ("gateway", "hook")] {
        project.set_secret(owner, name, &format!("MARKER-{name}+/ \"é \r\n"));
    }
    let (gateway, mut output) = (project.serve(), String::new());
    let echo = |seen: &Seen| json!({ "target": seen.target, "headers": seen.headers, "trimmed": seen.headers.get("authorization").map(|value| value.trim()), "card": "MARKER-card", "body": seen.text() });
    for status in [200, 401, 500, 302] {
        project.upstream.script(move |seen| {
            Answer::json(status, echo(seen)).with("location", &format!("http://127.0.0.1:0{}", seen.target))
        });
        provider.script(move |seen| match status {
            500 => Answer::json(400, json!({ "error": seen.text(), "error_description": echo(seen) })),
            _ => Answer::json(200, json!({ "access_token": format!("MARKER-access-{status}"), "refresh_token": "MARKER-rotated", "expires_in": 0 })),
        });
        for id in ["bearer", "basic", "query", "oauth", "login"] {
            let request = json!({ "tool": format!("api__{id}"), "arguments": { "card": "MARKER-card" } });
            let held = gateway.submit("MARKER-agent", request);
            let shown = gateway.get(PERSON, &Gateway::path_of(&held, "")).1;
            let ended = gateway.decide(PERSON, &held, "approve").1;
            let dry_run =
                gateway.post("admin", "/v1/dry-runs", &json!({ "as": "agent", "tool": format!("api__{id}") })).1;
            // A sensitive argument is kept from the record, and not from its sender or its approver.
            output += &json!([held, shown, ended, dry_run]).to_string().replace("MARKER-card", "");
        }
    }
    let sent = format!("{:?}", project.upstream.take());
    assert!(sent.contains("MARKER-token") && sent.contains("MARKER-access") && !sent.contains("MARKER-agent"));
    output += &json!([gateway.get("admin", "/v1/audit?limit=1000").1, gateway.get("MARKER-wrong", "/v1/tools").1])
        .to_string();
    for command in
        ["check", "tools --json", "secret list", "key list", "audit list", "audit export", "audit export --format csv"]
    {
        output += &format!("{:?}", project.run(&command.split(' ').collect::<Vec<_>>()).ok());
    }
    // Whoever settles a call in doubt needs its arguments.
    output += &format!("{:?}", project.run(&["approvals"]).ok()).replace("MARKER-card", "");
    output += &project.all_files();
    gateway.terminate();
    output += &gateway.await_log("stopping");
    output += &hook.take().iter().map(Seen::text).collect::<String>();
    // The last three are the marker in base64, at each alignment.
    for form in ["MARKER", "TUFSS0VS", "1BUktFU", "NQVJLRV"] {
        let found = output
            .find(form)
            .map(|at| String::from_utf8_lossy(&output.as_bytes()[at.saturating_sub(300)..at + 30]).into_owned());
        assert_eq!(found, None);
    }
}

#[test]
fn a_stored_secret_is_private_to_its_receptor_and_can_be_removed() {
    let project = Project::with_receptor(&format!("auth: {}{SHOP}", bearer("token"))).sending_every_call();
    project.set_secret("other", "token", "not ours");
    let call = || project.run(&["call", "api__note", "--as", "agent"]);
    assert_says(call().stdout, "reach secret set api token");
    project.set_secret("api", "token", "\u{feff}ours\n");
    call().ok();
    assert_eq!(project.upstream.take_one().headers["authorization"], "Bearer ours");
    assert_has(
        &project.run(&["secret", "list", "--json"]).json(),
        json!({ "secrets": [{ "owner": "api", "name": "token" }, { "owner": "other" }] }),
    );
    project.run(&["secret", "remove", "api", "token"]).ok();
    assert_eq!(call().code, 3);
    assert_says(project.run(&["secret", "remove", "api", "token"]).failure(), "no secret api/token");
    assert_says(project.run(&["secret", "set", "api", "token"]).failure(), "empty");
}

#[test]
fn the_master_key_is_replaced_with_secrets_held_calls_and_the_log_intact() {
    let project = Project::with_receptor(&format!("auth: {}{SHOP}", bearer("token")));
    project.set_secret("api", "token", "ours");
    let gateway = project.serve();
    let held = gateway.call("refund", json!({ "amount": 1 }));
    let (first_file, rotate) = (project.read(".reach/master.key"), ["secret", "rotate-master"]);
    let with = |master: &str, args: &[&str]| project.run_with(args, &[("REACH_MASTER_KEY", master)], Vec::new());
    project.run(&rotate).ok();
    assert_says(with(&first_file, &["audit", "verify"]).failure(), "not this store's master key");
    project.run_with(&rotate, &[("REACH_NEW_MASTER_KEY", MASTERS[0])], Vec::new()).ok();
    assert_says(project.run(&["serve"]).failure(), "set REACH_MASTER_KEY");
    project.run(&["tools"]).ok();
    assert_says(with(MASTERS[0], &rotate).failure(), "REACH_NEW_MASTER_KEY");
    assert_says(
        project
            .run_with(&rotate, &[("REACH_MASTER_KEY", MASTERS[0]), ("REACH_NEW_MASTER_KEY", "short")], Vec::new())
            .failure(),
        "32",
    );
    project
        .run_with(&rotate, &[("REACH_MASTER_KEY", MASTERS[0]), ("REACH_NEW_MASTER_KEY", MASTERS[1])], Vec::new())
        .ok();

    with(MASTERS[1], &["approvals", "approve", held["call_id"].as_str().unwrap()]).ok();
    assert_eq!(project.upstream.take_one().headers["authorization"], "Bearer ours");
    assert_eq!(gateway.call("note", json!({}))["status"], "success");
    with(MASTERS[1], &["audit", "verify"]).ok();
}

#[test]
fn the_credential_depends_on_the_operation_and_the_role() {
    let shop = SHOP.replace("id: get,", &format!("id: get, auth: {},", bearer("reads")));
    let project = Project::with_receptor(&format!(
        "auth: {}\nauth_by_role: {{ operations: {} }}{shop}",
        bearer("all"),
        bearer("leads")
    ))
    .sending_every_call();
    ["all", "leads", "reads"].iter().for_each(|name| project.set_secret("api", name, name));
    let gateway = project.serve();
    let get = json!({ "tool": "api__get", "arguments": { "id": "1" } });
    let (note, narrowed) =
        (json!({ "tool": "api__note" }), json!({ "tool": "api__note", "context": { "roles": ["worker"] } }));
    for (key, request, expected) in
        [(AGENT, &note, "all"), (PERSON, &note, "leads"), (PERSON, &narrowed, "leads"), (PERSON, &get, "reads")]
    {
        gateway.submit(key, request.clone());
        assert_eq!(project.upstream.take_one().headers["authorization"], format!("Bearer {expected}"));
    }
}

#[test]
fn one_login_serves_all_waiting_calls_and_a_401_gets_one_more() {
    let (provider, logins) = (Upstream::start(), AtomicUsize::new(0));
    provider.script(move |_| {
        Answer::json(200, json!({ "data": { "token": format!("t{}", logins.fetch_add(1, Ordering::SeqCst)) } }))
    });
    let auth = format!(
        "auth: {{ type: login, url: '{}', form: {{ user: 张三, password: {{ secret: password }} }}, token: data.token, name: X-Token }}",
        provider.url
    );
    let project = Project::with_receptor(&format!("{auth}{SHOP}")).sending_every_call();
    project.set_secret("api", "password", "a&b");
    let gateways = [project.serve(), project.serve()];
    let accept = |token: &'static str| {
        project
            .upstream
            .script(move |seen| Answer::json(if seen.headers["x-token"] == token { 200 } else { 401 }, json!({})))
    };
    for token in ["t0", "t1"] {
        accept(token);
        std::thread::scope(|scope| {
            for gateway in gateways.iter().cycle().take(8) {
                scope.spawn(|| assert_eq!(gateway.call("note", json!({}))["status"], "success"));
            }
        });
        assert_eq!(provider.take_one().text(), "user=%E5%BC%A0%E4%B8%89&password=a%26b");
    }
    accept("none");
    project.upstream.take();
    assert_eq!(gateways[0].call("note", json!({}))["error"]["code"], "UPSTREAM_AUTH");
    assert_eq!((project.upstream.take().len(), provider.take().len()), (2, 1));
}

#[test]
fn a_refresh_token_outlasts_a_failed_refresh_and_a_reply_without_one() {
    let provider = Upstream::start();
    let auth = format!(
        "auth: {{ type: oauth2, grant: refresh_token, token_url: '{}', client_id: c, scopes: [read], refresh_token: {{ secret: first }} }}",
        provider.url
    );
    let project = Project::with_receptor(&format!("{auth}{SHOP}")).sending_every_call();
    project.set_secret("api", "first", "r0");
    let issued = |refresh: Option<&str>| {
        Answer::json(200, json!({ "access_token": "a", "expires_in": 0, "refresh_token": refresh }))
    };
    for (answer, spent, code) in [
        (issued(Some("r1")), "r0", 0),
        (issued(None), "r1", 0),
        (Answer::json(500, json!({})), "r1", 3),
        (issued(None), "r1", 0),
    ] {
        provider.answer(answer);
        assert_eq!(project.run(&["call", "api__note", "--as", "agent"]).code, code);
        assert_says(provider.take_one().text(), &format!("refresh_token={spent}&scope=read"));
    }
}

#[test]
fn the_page_behind_a_connect_link_keeps_a_users_name_as_text_and_trusts_only_its_own_browser() {
    let provider = Upstream::start();
    let auth = format!(
        "auth: {{ type: oauth2, grant: authorization_code, token_url: '{0}', authorize_url: '{0}', client_id: c }}",
        provider.url
    );
    let project = Project::with_receptor(&format!("{auth}{SHOP}"));
    let gateway = project.serve();
    assert_eq!(gateway.call("note", json!({}))["error"]["code"], "FORBIDDEN");
    let asked = gateway.submit(
        APPLICATION,
        json!({ "tool": "api__refund", "arguments": { "amount": 1 }, "context": { "user": "<script>x</script>" } }),
    );
    assert_has(&asked, json!({ "status": "needs_input", "error": { "code": "ACCOUNT_NOT_CONNECTED" } }));
    let ticket = asked["error"]["url"].as_str().unwrap().rsplit('/').next().unwrap();
    let page = gateway
        .request(Method::GET, &format!("/connect/{ticket}"))
        .header("accept-language", "zh-CN,en;q=0.5")
        .send()
        .unwrap();
    assert_says(page.text().unwrap(), "代表用户“&lt;script&gt;x&lt;/script&gt;”");
    let foreign =
        gateway.request(Method::POST, &format!("/connect/{ticket}")).header("origin", "https://other.example");
    assert_eq!(Gateway::send(foreign).0, 403);
    assert_eq!(gateway.get("", &format!("/connect/callback?state={ticket}&code=c")).0, 400);
    assert_eq!(gateway.get("", "/connect/unknown").0, 404);
    assert!(provider.take().is_empty() && project.upstream.take().is_empty());
    assert!(!json!(project.audit()).to_string().contains(ticket));
}

#[test]
fn a_connected_account_is_its_own_issuers_users_until_it_is_disconnected() {
    let (provider, issuer) = (Upstream::start(), Issuer::start());
    provider.answer(Answer::json(200, json!({ "access_token": "a" })));
    let auth = format!(
        "auth: {{ type: oauth2, grant: authorization_code, token_url: '{0}', authorize_url: '{0}', client_id: c }}",
        provider.url
    );
    let trusted =
        |name| format!("  {name}: {{ issuer: '{}', audience: {name}, roles: [worker] }}\n", issuer.server.url);
    let project = Project::with_receptor(&format!("{auth}{SHOP}")).with_settings(&format!(
        "issuers:\n{}{}",
        trusted("staff"),
        trusted("customers")
    ));
    let gateway = project.serve();
    let read = |audience| {
        gateway.submit(
            &issuer.token(json!({ "aud": audience })),
            json!({ "tool": "api__get", "arguments": { "id": "1" } }),
        )
    };
    let ticket = read("staff")["error"]["url"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
    let back = gateway.request(Method::GET, &format!("/connect/callback?state={ticket}&code=c"));
    assert_eq!(Gateway::send(back.header("cookie", format!("reach_connect={ticket}"))).0, 200);
    assert_eq!(["staff", "customers"].map(|audience| read(audience)["status"].take()), ["success", "needs_input"]);
    project.run(&["secret", "disconnect", "api", "u1"]).ok();
    assert_eq!(read("staff")["status"], "needs_input");
}

#[test]
fn a_password_in_a_document_masks_its_name_only_where_it_is_reached() {
    let to = |name: &str| json!({ "$ref": format!("#/components/schemas/{name}") });
    let taking = |id, name| json!({ "post": { "operationId": id, "requestBody": json_body(json!({ "properties": { "it": to(name) } })) } });
    let schemas = json!({
        "Login": { "properties": { "secret": to("Secret") } },
        "Secret": { "properties": { "value": { "type": "string", "format": "password" } } },
        "Money": { "properties": { "value": { "type": "number" } } },
    });
    let paths = json!({ "/login": taking("login", "Login"), "/price": taking("price", "Money") });
    let project = Project::importing(&document(paths, json!({ "components": { "schemas": schemas } })));
    let gateway = project.serve();
    gateway.call("login", json!({ "it": { "secret": { "value": "a" } } }));
    gateway.call("price", json!({ "it": { "value": 1999 } }));
    let records = project.audit();
    assert_eq!(
        [&records[0]["arguments"]["it"]["secret"]["value"], &records[2]["arguments"]["it"]["value"]],
        [&json!("***"), &json!(1999)]
    );
}
