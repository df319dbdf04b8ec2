use rcgen::{CertifiedKey, KeyPair, generate_simple_self_signed};
use reqwest::Certificate;
use reqwest::blocking::Client;
use serde_json::json;

use crate::support::*;

fn write_pair(project: &Project, name: &str) -> CertifiedKey<KeyPair> {
    let made = generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    project.write(&format!("{name}.key"), made.signing_key.serialize_pem());
    project.write(&format!("{name}.pem"), made.cert.pem().replace('\n', "\r\n"));
    made
}

fn status(project: &Project) -> String {
    project.run(&["call", "api__note", "--as", "agent", "--json"]).json()["status"].as_str().unwrap().to_owned()
}

#[test]
fn https_is_served_with_the_certificate_that_is_in_force() {
    let project = Project::with_receptor(SHOP).with_settings("tls: { certificate: own.pem, key: { file: own.key } }\n");
    let first = write_pair(&project, "own");
    let gateway = project.serve();
    let _stalled = std::net::TcpStream::connect(&gateway.address).unwrap();
    let link = |trusted: &CertifiedKey<KeyPair>| {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([Certificate::from_der(trusted.cert.der()).unwrap()])
            .build()
            .unwrap();
        let refund = json!({ "tool": "api__refund", "arguments": { "amount": 1 } });
        let answer = client
            .post(format!("https://{}/v1/calls", gateway.address))
            .bearer_auth(AGENT)
            .json(&refund)
            .send()
            .ok()?;
        Some(answer.json::<serde_json::Value>().unwrap()["approval"]["url"].take())
    };
    assert_says(link(&first).unwrap(), "https://127.0.0.1");
    let second = write_pair(&project, "own");
    gateway.await_log("reloaded");
    assert!(link(&second).is_some() && link(&first).is_none());

    project.write("own.key", first.signing_key.serialize_pem());
    assert_says(gateway.await_log("not in force"), "is not the key of `certificate`");
    assert!(link(&second).is_some());
}

#[test]
fn an_upstream_may_have_a_private_authority_and_demand_a_certificate() {
    let project = Project::new().with_env("SSL_CERT_FILE", "client.pem");
    let (upstream, authority) = Upstream::start_mutual_tls(&write_pair(&project, "client").cert);
    project.write("ca.pem", authority);
    let identity = "client_certificate: { certificate: client.pem, key: { file: client.key } }";
    for (network, sends) in
        [(identity.to_owned(), 0), ("ca: ca.pem".to_owned(), 0), (format!("ca: ca.pem, {identity}"), 1)]
    {
        project.write(
            "receptors/api.yaml",
            format!(
                "id: api\ntype: http\nbase_url: {}\ndeduplicate: false\nnetwork: {{ {network} }}{SHOP}",
                upstream.url
            ),
        );
        assert_eq!((status(&project) == "success", upstream.take().len()), (sends == 1, sends), "{network}");
    }
    project.write("ca.pem", "no certificate");
    assert_says(project.run(&["check"]).failure(), "no certificate in PEM form");
}

#[test]
fn a_proxy_is_used_unless_a_receptor_says_none() {
    let proxy = Upstream::start();
    let project = Project::with_receptor(SHOP)
        .with_settings("network: { proxy: { env: PROXY } }\n")
        .with_env("PROXY", &proxy.url.replace("://", "://u:p@"))
        .sending_every_call();
    assert_eq!(status(&project), "success");
    let seen = proxy.take_one();
    assert_eq!(
        (seen.target, &*seen.headers["proxy-authorization"]),
        (format!("{}/notes", project.upstream.url), "Basic dTpw")
    );
    project.edit("receptors/api.yaml", "type: http", "type: http\nnetwork: { proxy: none }");
    assert_eq!(status(&project), "success");
    assert_eq!((proxy.take().len(), project.upstream.take().len()), (0, 1));
}

#[test]
fn a_proxy_on_a_private_address_does_not_make_its_upstreams_internal() {
    let (proxy, internal) = (Upstream::start(), Upstream::start());
    let target = format!("{}/admin", internal.url);
    proxy.script(move |seen| match seen.target.as_str() {
        "http://127.0.0.1:1/by-public" => Answer::redirect(302, "http://192.0.2.1/direct"),
        asked if asked == target => Answer::json(200, json!({})),
        _ => Answer::redirect(302, &target),
    });
    let project = Project::new().with_settings(&format!("network: {{ proxy: '{}' }}\n", proxy.url));
    // Only the proxy is ever connected to, and it answers for all of these itself.
    for (base_url, path, is_followed) in [
        ("http://shop.example", "/direct", false),
        ("http://192.0.2.1", "/direct", false),
        ("http://127.0.0.1:1", "/by-public", false),
        ("http://127.0.0.1:1", "/direct", true),
    ] {
        let operation = format!("{{ id: note, method: GET, path: {path} }}");
        project.write(
            "receptors/api.yaml",
            format!("id: api\ntype: http\nbase_url: {base_url}\noperations: [{operation}]"),
        );
        let has_succeeded = status(&project) == "success";
        let was_asked = proxy.take().iter().any(|seen| seen.target.ends_with("/admin"));
        assert_eq!((has_succeeded, was_asked), (is_followed, is_followed), "{base_url}{path}");
    }
    let import = ["init", "--source", "openapi", "--name", "shop", "--spec", "http://shop.example/openapi.json"];
    assert_says(project.run(&import).failure(), "the server redirects to an internal address");
}
