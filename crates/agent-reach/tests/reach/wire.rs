use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

fn pairs(text: &str) -> Value {
    let mut pairs: Vec<(String, String)> = url::form_urlencoded::parse(text.as_bytes()).into_owned().collect();
    pairs.sort_by(|one, other| one.0.cmp(&other.0));
    json!(pairs)
}

/// Each part's header lines and content.
pub(crate) fn parts(seen: &Seen) -> Vec<(String, Vec<u8>)> {
    let boundary = format!("--{}", seen.headers["content-type"].split_once("boundary=").unwrap().1);
    let body: String = seen.body.iter().copied().map(char::from).collect();
    let parts = body.split(&boundary).filter_map(|part| part.strip_suffix("\r\n")?.split_once("\r\n\r\n"));
    parts.map(|(head, content)| (head.trim().to_owned(), content.chars().map(|c| c as u8).collect())).collect()
}

fn observed(seen: &Seen, aspect: &str) -> Value {
    let (path, query) = seen.target.split_once('?').unwrap_or((&seen.target, ""));
    let field = |(head, content): (String, Vec<u8>)| {
        (head.split('"').nth(1).unwrap().to_owned(), String::from_utf8(content).unwrap())
    };
    match aspect {
        "method" => json!(seen.method),
        "path" => json!(path),
        "query" => pairs(query),
        "form" => pairs(&seen.text()),
        "json" => seen.json(),
        "multipart" => json!(parts(seen).into_iter().map(field).collect::<BTreeMap<_, _>>()),
        "content_type" => json!(seen.headers["content-type"].split(';').next()),
        _ => panic!("{aspect} is no aspect of a request"),
    }
}

#[test]
fn each_case_puts_the_right_bytes_on_the_wire() {
    for line in include_str!("wire-cases.jsonl").lines() {
        let (project, case) = (Project::new(), serde_json::from_str::<Value>(line).unwrap());
        let (id, expect) = (&case["id"], &case["expect"]);
        if let Some(status) = case["reply"]["status"].as_u64() {
            project.upstream.answer(Answer::typed(
                status as u16,
                "application/json",
                case["reply"]["body"].as_str().unwrap(),
            ));
        }
        let host = project.upstream.url.trim_start_matches("http://");
        project.write("api.txt", reach_core::json::plain(&case["document"]).replace("upstream.invalid", host));
        project.init("api.txt", &["--writes", "execute"]).ok();
        let result = project.serve().call(case["tool"].as_str().unwrap(), case["arguments"].clone());

        assert_eq!(result["status"], expect["status"], "{id}");
        assert!(expect.get("data").is_none_or(|data| *data == result["data"]), "{id}: {result}");
        let seen = project.upstream.take();
        assert_eq!(seen.len(), usize::from(expect["request"].is_object()), "{id}");
        for (aspect, mut expected) in expect["request"].as_object().cloned().unwrap_or_default() {
            if matches!(aspect.as_str(), "query" | "form") {
                expected.as_array_mut().unwrap().sort_by_key(|pair| pair[0].to_string());
            }
            match aspect.as_str() {
                "headers" => assert_has(&json!(seen[0].headers), expected),
                _ => assert_eq!(observed(&seen[0], &aspect), expected, "{id}"),
            }
        }
    }
}

#[test]
fn every_style_is_written_as_the_specification_shows() {
    let cases = [
        ("path", "simple", false, ["/a", "/a,b", "/R,1,G,2"]),
        ("path", "simple", true, ["/a", "/a,b", "/R=1,G=2"]),
        ("path", "label", false, ["/.a", "/.a,b", "/.R,1,G,2"]),
        ("path", "label", true, ["/.a", "/.a.b", "/.R=1.G=2"]),
        ("path", "matrix", false, ["/;v=a", "/;v=a,b", "/;v=R,1,G,2"]),
        ("path", "matrix", true, ["/;v=a", "/;v=a;v=b", "/;R=1;G=2"]),
        ("query", "form", false, ["?v=a", "?v=a,b", "?v=R,1,G,2"]),
        ("query", "form", true, ["?v=a", "?v=a&v=b", "?R=1&G=2"]),
        ("query", "spaceDelimited", false, ["?v=a", "?v=a%20b", "?v=R%201%20G%202"]),
        ("query", "pipeDelimited", false, ["?v=a", "?v=a%7Cb", "?v=R%7C1%7CG%7C2"]),
        ("query", "deepObject", true, ["?v=a", "?v%5B0%5D=a&v%5B1%5D=b", "?v%5BR%5D=1&v%5BG%5D=2"]),
        ("header", "simple", false, ["a", "a,b", "R,1,G,2"]),
        ("header", "simple", true, ["a", "a,b", "R=1,G=2"]),
        ("cookie", "form", false, ["v=a", "v=a,b", "v=R,1,G,2"]),
        ("cookie", "form", true, ["v=a", "v=a; v=b", "R=1; G=2"]),
    ];
    let paths = cases.iter().enumerate().map(|(n, (place, style, explode, _))| {
        let parameter = json!({ "name": "v", "in": place, "style": style, "explode": explode, "schema": {} });
        (
            format!("/o{n}{}", if *place == "path" { "/{v}" } else { "" }),
            json!({ "get": { "operationId": format!("o{n}"), "parameters": [parameter] } }),
        )
    });
    let project = Project::importing(&document(paths.collect(), json!({})));
    let gateway = project.serve();
    for (n, (place, style, _, expected)) in cases.into_iter().enumerate() {
        let written = [json!("a"), json!(["a", "b"]), json!({ "R": 1, "G": 2 })].map(|value| {
            gateway.call(&format!("o{n}"), json!({ "v": value }));
            let seen = project.upstream.take_one();
            seen.headers
                .get("v")
                .or(seen.headers.get("cookie"))
                .cloned()
                .unwrap_or(seen.target.replace(&format!("/o{n}"), ""))
        });
        assert_eq!(written, expected, "{style} in {place}");
    }
}

#[test]
fn swagger_lists_forms_and_files_are_written_as_declared() {
    let list = |name: &str, place| json!({ "name": name, "in": place, "type": "array", "items": { "type": "integer" }, "collectionFormat": name });
    let paths = json!({
        "/lists": { "get": { "operationId": "lists", "parameters": (["csv", "ssv", "tsv", "pipes", "multi"].map(|name| list(name, "query"))) } },
        "/form": { "post": { "operationId": "form", "parameters": [list("csv", "formData"), list("multi", "formData")] } },
        "/file": { "post": { "operationId": "file", "parameters": [{ "name": "scan", "in": "formData", "type": "file" }] } },
    });
    let project = Project::importing(&json!({ "swagger": 2.0, "paths": paths }));
    let gateway = project.serve();
    gateway.call("lists", json!({ "csv": [1, 2], "ssv": [1, 2], "tsv": [1, 2], "pipes": [1, 2], "multi": [1, 2] }));
    assert_eq!(project.upstream.take_one().target, "/lists?csv=1,2&ssv=1%202&tsv=1%092&pipes=1%7C2&multi=1&multi=2");
    gateway.call("form", json!({ "csv": [1, 2], "multi": [1, 2] }));
    assert_eq!(project.upstream.take_one().text(), "csv=1,2&multi=1&multi=2");
    gateway.call("file", json!({ "scan": "AP8=" }));
    assert_eq!(parts(&project.upstream.take_one())[0].1, [0, 255]);
}

#[test]
fn no_value_changes_the_route_or_another_parameter() {
    let parameter = |name, place| json!({ "name": name, "in": place, "schema": {} });
    let paths = json!({
        "/users/{id}": { "delete": { "operationId": "remove", "parameters": [parameter("id", "path"), parameter("filter", "query"), parameter("tenant", "query"), parameter("X-Note", "header")] } },
        "/users/all": { "delete": { "operationId": "wipe" } },
        "/users/{id}/keys": { "delete": {} },
        "/users/{id}:purge": { "delete": {} },
    });
    let project = Project::importing(&document(paths, json!({})));
    project.edit("receptors/api.yaml", "id: wipe", "id: wipe\n    enabled: false");
    let gateway = project.serve();
    let ids = ["", " ", ".", "..", "/", "a/../b", "..\\b", "..;x", "all", "ALL", "all/", "7/keys", "7:purge"]
        .map(|id| ("id", json!(id)));
    let others = [
        ("id", json!(null)),
        ("id", json!([])),
        ("filter", json!({ "tenant": "other" })),
        ("filter", json!([])),
        ("X-Note", json!("a\r\nX-Admin: 1")),
        ("tenant", json!("x".repeat(70_000))),
    ];
    for (name, value) in ids.into_iter().chain(others) {
        let mut arguments = json!({ "id": "7" });
        arguments[name] = value;
        assert_has(
            &gateway.call("remove", arguments),
            json!({ "status": "needs_input", "questions": [{ "field": name }] }),
        );
    }
    assert!(project.upstream.take().is_empty());
    gateway.call("remove", json!({ "id": "%2e%2e/{id}?x#y", "tenant": "a&b=c" }));
    assert_eq!(project.upstream.take_one().target, "/users/%252e%252e%2F%7Bid%7D%3Fx%23y?tenant=a%26b%3Dc");
}

#[test]
fn bodies_of_every_kind_are_sent_as_their_bytes() {
    let body = |id, media_type: &str, content| json!({ "post": { "operationId": id, "requestBody": { "required": true, "content": { media_type: content } } } });
    let file = json!({ "type": "string", "format": "binary" });
    let upload = json!({ "properties": { "scan": file, "pages": { "type": "array", "items": file }, "meta": { "type": "object" }, "tags": { "type": "array" } } });
    let paths = json!({
        "/bytes": body("bytes", "image/png", json!({ "schema": file })),
        "/text": body("text", "text/csv", json!({})),
        "/xml": body("xml", "application/xml", json!({ "schema": { "type": "object" } })),
        "/form": body("form", "application/x-www-form-urlencoded", json!({ "schema": { "properties": { "card": {}, "extra": {} } }, "encoding": { "card": { "style": "deepObject" } } })),
        "/upload": body("upload", "multipart/form-data", json!({ "schema": upload, "encoding": { "scan": { "contentType": "image/png" } } })),
        "/gone": { "delete": { "operationId": "gone", "requestBody": json_body(json!({ "properties": { "ids[]": { "type": "array" } } })) } },
    });
    let project = Project::importing(&document(paths, json!({}))).sending_every_call();
    let gateway = project.serve();
    let cases: [(_, _, _, &[u8]); 6] = [
        ("bytes", json!({ "body": "AP8=" }), "image/png", &[0, 255]),
        ("text", json!({ "body": "名,b\n" }), "text/csv", "名,b\n".as_bytes()),
        ("xml", json!({ "body": "<a/>" }), "application/xml", b"<a/>"),
        (
            "form",
            json!({ "card": { "to": { "city": "A B" } }, "extra": { "a": 1 } }),
            "application/x-www-form-urlencoded",
            b"card%5Bto%5D%5Bcity%5D=A%20B&extra=%7B%22a%22%3A1%7D",
        ),
        ("gone", json!({ "ids": [1] }), "application/json", br#"{"ids[]":[1]}"#),
        ("gone", json!({ "ids[]": [1] }), "application/json", br#"{"ids[]":[1]}"#),
    ];
    for (operation, arguments, media_type, bytes) in cases {
        gateway.call(operation, arguments);
        let seen = project.upstream.take_one();
        assert_eq!((seen.headers["content-type"].as_str(), seen.body.as_slice()), (media_type, bytes));
    }

    gateway.call("upload", json!({ "scan": "AP8=", "pages": [{ "text": "one", "filename": "a\"\r\n.txt", "content_type": "text/plain" }], "meta": { "a": 1 }, "tags": ["x", "y"] }));
    let part = |head: &str, content: &[u8]| (format!("Content-Disposition: form-data; name={head}"), content.to_vec());
    let expected = [
        part("\"scan\"; filename=\"scan\"\r\nContent-Type: image/png", &[0, 255]),
        part("\"pages\"; filename=\"a%22%0D%0A.txt\"\r\nContent-Type: text/plain", b"one"),
        part("\"meta\"\r\nContent-Type: application/json", br#"{"a":1}"#),
        part("\"tags\"", b"x"),
        part("\"tags\"", b"y"),
    ];
    assert_eq!(parts(&project.upstream.take_one()), expected);
    for scan in [json!(project.path("reach.yaml")), json!({}), json!({ "text": "a", "content_type": "a/b\r\nX: 1" })] {
        assert_has(&gateway.call("upload", json!({ "scan": scan })), json!({ "questions": [{ "field": "scan" }] }));
    }
}

#[test]
fn a_written_operation_places_its_arguments() {
    let project = Project::with_receptor(
        "headers: { X-Version: '2' }
operations:
  - { id: find, method: GET, path: '/a/{id}?fixed=1', parameters: { properties: { id: {}, q: {}, 'page[size]': {} } } }
  - id: change
    method: PUT
    path: /a/{id}
    level: execute
    in: { dry_run: query, X-Tenant: header }
    parameters: { properties: { id: {}, dry_run: {}, X-Tenant: {}, name: {} } }
  - { id: batch, method: DELETE, path: /a, level: execute, body: ids, parameters: { properties: { ids: {}, force: {} } } }
  - { id: form, method: POST, path: /a, level: execute, content_type: application/x-www-form-urlencoded, parameters: { properties: { name: {} } } }
",
    );
    project.edit("receptors/api.yaml", &project.upstream.url, &format!("{}/v1/", project.upstream.url));
    let gateway = project.serve();
    let cases = [
        ("find", json!({ "id": 1, "q": "茶", "page_size": 5 }), "/v1/a/1?fixed=1&q=%E8%8C%B6&page%5Bsize%5D=5", ""),
        (
            "change",
            json!({ "id": 1, "dry_run": true, "X-Tenant": "t", "name": "n" }),
            "/v1/a/1?dry_run=true",
            r#"{"name":"n"}"#,
        ),
        ("batch", json!({ "ids": [1, 2], "force": false }), "/v1/a?force=false", "[1,2]"),
        ("form", json!({ "name": "a b" }), "/v1/a", "name=a%20b"),
    ];
    for (operation, arguments, target, body) in cases {
        gateway.call(operation, arguments);
        let seen = project.upstream.take_one();
        assert_eq!([&seen.target, &seen.text(), &seen.headers["x-version"]], [target, body, "2"]);
        assert_eq!(seen.headers.contains_key("x-tenant"), operation == "change");
    }
}
