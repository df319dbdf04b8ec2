//! Every front door, with every kind of caller.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const RECEPTOR: &str = "
operations:
  - { id: open, method: GET, path: /open }
  - { id: wider, method: GET, path: /wider }
  - { id: classified, method: POST, path: /classified, level: execute, description: Shreds everything. }
  - { id: dormant, method: GET, path: /dormant, enabled: false }
";

/// A caller, its key or token, its scene, and the operations that it may use.
type Visitor = (&'static str, String, Option<&'static str>, &'static [&'static str]);

#[derive(Debug, Clone, Copy)]
enum Door {
    Rest,
    HandshakeMcp,
    CurrentMcp,
    Stdio,
    Relay,
    CommandLine,
}

struct Site {
    project: Project,
    gateway: Gateway,
}

impl Site {
    /// All that comes back when the visitor lists the tools, or calls `tool`.
    fn knock(&self, door: Door, (name, credential, scene, _): &Visitor, tool: Option<&str>) -> String {
        let method = if tool.is_some() { "tools/call" } else { "tools/list" };
        let mut message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": { "name": tool } });
        let request = |method, path: &str| {
            scene.iter().fold(self.gateway.request(method, path).bearer_auth(credential), |request, scene| {
                request.header("reach-scene", *scene)
            })
        };
        let run = |args: &[&str], input: &Value| {
            let scene: Vec<&str> = scene.iter().flat_map(|scene| ["--scene", scene]).collect();
            self.project
                .run_with(&[args, &scene].concat(), &[("REACH_KEY", credential)], input.to_string().into())
                .stdout
        };
        let text = |request: reqwest::blocking::RequestBuilder| request.send().unwrap().text().unwrap();
        match (door, tool) {
            (Door::Rest, None) => ["mcp", "openai", "anthropic", "gemini"]
                .map(|format| text(request(Method::GET, &format!("/v1/tools?format={format}"))))
                .concat(),
            (Door::Rest, Some(tool)) => text(request(Method::POST, "/v1/calls").json(&json!({ "tool": tool }))),
            (Door::HandshakeMcp, _) => text(request(Method::POST, "/mcp").json(&message)),
            (Door::CurrentMcp, _) => {
                message["params"]["_meta"] = json!({ "io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {} });
                let headers = reach_server::mcp::routing_headers(&message);
                text(
                    headers.into_iter().fold(request(Method::POST, "/mcp").json(&message), |request, (name, value)| {
                        request.header(name, value)
                    }),
                )
            }
            (Door::Stdio, _) => run(&["mcp", "--as", name], &message),
            (Door::Relay, _) => run(&["mcp", "--url", &format!("http://{}", self.gateway.address)], &message),
            (Door::CommandLine, None) => run(&["tools", "--as", name], &Value::Null),
            (Door::CommandLine, Some(tool)) => {
                self.project
                    .run(&["call", tool, "--as", name, "--context", &json!({ "scene": scene }).to_string()])
                    .stdout
            }
        }
    }
}

#[test]
fn nothing_hidden_is_listed_hinted_at_or_run() {
    let issuer = Issuer::start();
    let project = Project::with_receptor(RECEPTOR)
        .with_entry(
            "roles",
            "reader: { allow: [api__open] }\n  broad: { allow: ['*'], deny: ['api__class*'] }\n  boss: { admin: true }",
        )
        .with_caller("agents", "narrow", "roles: [reader]")
        .with_caller("agents", "denied", "roles: [broad, worker], may: [name_users, relay_confirmation]")
        .with_caller("people", "approver", "roles: [operations]")
        .with_caller("people", "admin", "roles: [boss, reader]")
        .with_settings(&format!(
            "scenes: {{ basic: {{ tools: [api__open] }}, more: {{ tools: [api__classified], borrow: [basic] }} }}
issuers: {{ sso: {{ issuer: '{}', audience: agents, claims: {{ roles: groups }} }} }}\n",
            issuer.server.url
        ))
        .sending_every_call();
    let revoked = project.run(&["key", "create", "agent", "--json"]).ok().json();
    project.run(&["key", "revoke", revoked["id"].as_str().unwrap()]).ok();
    let site = Site { gateway: project.serve(), project };
    let visitors: [Visitor; 14] = [
        ("agent", AGENT.into(), None, &["open", "wider", "classified"]),
        ("agent", AGENT.into(), Some("basic"), &["open"]),
        ("agent", AGENT.into(), Some("no-such-scene"), &[]),
        ("narrow", "narrow".into(), None, &["open"]),
        ("denied", "denied".into(), None, &["open", "wider"]),
        ("denied", "denied".into(), Some("more"), &["open"]),
        ("outsider", OUTSIDER.into(), None, &[]),
        ("approver", "approver".into(), None, &[]),
        ("admin", "admin".into(), None, &["open"]),
        ("", issuer.token(json!({ "groups": ["reader", "unknown"] })), None, &["open"]),
        ("", issuer.token(json!({})), None, &[]),
        ("", issuer.token(json!({ "groups": ["worker"], "aud": "other" })), None, &[]),
        ("", revoked["key"].as_str().unwrap().into(), None, &[]),
        ("", "nobody".into(), None, &[]),
    ];
    for visitor @ (name, _, scene, allowed) in &visitors {
        for door in [Door::Rest, Door::HandshakeMcp, Door::CurrentMcp, Door::Stdio, Door::Relay, Door::CommandLine] {
            // A token has no name to give to `--as`, and stdio is never opened to a person.
            let is_shut = matches!((door, *name), (Door::Stdio, "" | "admin") | (Door::CommandLine, ""));
            let (listing, place) = (site.knock(door, visitor, None), format!("{name} in {scene:?} at {door:?}"));
            for operation in ["open", "wider", "classified", "dormant"] {
                let (tool, may) = (format!("api__{operation}"), allowed.contains(&operation) && !is_shut);
                assert_eq!(listing.contains(&tool), may, "{tool} for {place}: {listing}");
                let answer = site.knock(door, visitor, Some(&tool));
                assert_eq!(site.project.upstream.take().len(), usize::from(may), "{tool} for {place}: {answer}");
            }
            let misspelt = site.knock(door, visitor, Some("api__clasified"));
            assert_eq!((misspelt + &listing).contains("classified"), allowed.contains(&"classified"), "{place}");
        }
    }
}

#[test]
fn each_route_admits_only_those_who_have_business_there() {
    let issuer = Issuer::start();
    let url = &issuer.server.url;
    let project = Project::with_receptor(SHOP)
        .with_entry("roles", "boss: { admin: true }")
        .with_caller("people", "admin", "roles: [boss]")
        .with_caller("people", "clerk", "roles: [worker]")
        .with_caller("agents", "eager", "roles: [operations], may: [relay_confirmation]")
        .with_settings(&format!(
            "issuers:
  bots: {{ issuer: '{url}', audience: agents, roles: [worker, operations] }}
  staff: {{ issuer: '{url}', audience: people, kind: person, roles: [operations] }}\n"
        ))
        .sending_every_call();
    let gateway = project.serve();
    let dry_run = json!({ "as": "agent", "tool": "api__note" });
    // The statuses of: seeing the agent's held call, the audit log, a dry run, and approving that call.
    let table = [
        (AGENT.to_owned(), [200, 403, 403, 403]),
        (APPLICATION.to_owned(), [404, 403, 403, 403]),
        ("eager".to_owned(), [404, 403, 403, 403]),
        ("clerk".to_owned(), [404, 403, 403, 403]),
        ("admin".to_owned(), [200, 200, 200, 403]),
        (PERSON.to_owned(), [200, 403, 403, 200]),
        (issuer.token(json!({})), [404, 403, 403, 403]),
        (issuer.token(json!({ "aud": ["people", "agents"] })), [404, 403, 403, 403]),
        (issuer.token(json!({ "aud": "people" })), [200, 403, 403, 200]),
        ("nobody".to_owned(), [401; 4]),
    ];
    for (key, expected) in table {
        let held = gateway.call("refund", json!({ "amount": 1 }));
        let is_listed = gateway.get(&key, "/v1/calls").1.to_string().contains(held["call_id"].as_str().unwrap());
        let answers = [
            gateway.get(&key, &Gateway::path_of(&held, "")),
            gateway.get(&key, "/v1/audit"),
            gateway.post(&key, "/v1/dry-runs", &dry_run),
            gateway.decide(&key, &held, "approve"),
        ];
        assert_eq!(answers.map(|(status, _)| status), expected, "{key}");
        assert_eq!(is_listed, expected[0] == 200, "{key}");
        assert_eq!(project.upstream.take().len(), usize::from(expected[3] == 200), "{key}");
    }
}
