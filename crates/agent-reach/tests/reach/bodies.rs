use serde_json::{Value, json};

use crate::import::reference;
use crate::support::*;
use crate::wire::parts;

fn file() -> Value {
    json!({ "type": "string", "format": "binary" })
}

/// A project whose one operation, `save`, has a body with this `content`.
fn sending(content: Value) -> Project {
    let save = json!({ "operationId": "save", "requestBody": { "required": true, "content": content } });
    let schemas = json!({ "Scan": { "required": ["scan"], "properties": { "scan": file() } } });
    Project::importing(&document(json!({ "/a": { "post": save } }), json!({ "components": { "schemas": schemas } })))
}

fn multipart(schema: Value) -> Value {
    json!({ "multipart/form-data": { "schema": schema } })
}

fn with_scan(schema: Value) -> Value {
    json!({ "properties": { "scan": schema } })
}

#[test]
fn a_file_is_a_file_part_however_it_is_declared() {
    let (flat, whole) = (json!({ "scan": "AP8=" }), json!({ "body": { "scan": "AP8=" } }));
    let by_encoding = |schema| json!({ "multipart/form-data": { "schema": with_scan(schema), "encoding": { "scan": { "contentType": "image/png, image/jpeg" } } } });
    let either = json!({ "schema": reference("Scan") });
    let cases = [
        (multipart(json!({ "oneOf": [reference("Scan"), { "required": ["url"] }] })), &whole),
        (multipart(json!({ "minProperties": 1, "properties": { "scan": file() } })), &whole),
        (multipart(json!({ "properties": { "scan": file() }, "anyOf": [{ "required": ["scan"] }] })), &whole),
        (multipart(json!({ "allOf": [reference("Scan"), with_scan(json!({ "type": "string" }))] })), &flat),
        (multipart(with_scan(json!({ "anyOf": [file(), { "type": "array", "items": file() }] }))), &flat),
        (by_encoding(json!({})), &flat),
        (by_encoding(json!({ "type": "array", "items": {} })), &flat),
        (json!({ "application/x-www-form-urlencoded": either, "multipart/form-data": either }), &flat),
    ];
    let head =
        "Content-Disposition: form-data; name=\"scan\"; filename=\"scan\"\r\nContent-Type: application/octet-stream";
    for (content, arguments) in cases {
        let project = sending(content.clone());
        let result = project.serve().call("save", arguments.clone());
        assert_eq!(result["status"], "success", "{content}: {result}");
        assert_eq!(parts(&project.upstream.take_one()), [(head.to_owned(), vec![0, 255])], "{content}");
    }
}

#[test]
fn where_text_is_taken_too_only_an_object_is_a_file() {
    let project = sending(multipart(with_scan(json!({ "anyOf": [file(), { "type": "string" }] }))));
    let gateway = project.serve();
    for (scan, is_file, bytes) in [(json!("AP8="), false, &b"AP8="[..]), (json!({ "base64": "AP8=" }), true, &[0, 255])]
    {
        gateway.call("save", json!({ "scan": scan }));
        let (head, content) = parts(&project.upstream.take_one()).remove(0);
        assert_eq!((head.contains("filename"), content.as_slice()), (is_file, bytes));
    }
}

#[test]
fn a_written_operation_takes_a_list_of_files() {
    let project = Project::with_receptor(
        "operations: [{ id: save, method: POST, path: /a, level: execute, content_type: multipart/form-data,
  parameters: { properties: { scans: { type: array, items: { type: string, format: binary } } } } }]",
    );
    project.serve().call("save", json!({ "scans": ["AP8="] }));
    assert_eq!(parts(&project.upstream.take_one())[0].1, [0, 255]);
}

#[test]
fn a_path_is_not_taken_for_base64() {
    let project = sending(multipart(reference("Scan")));
    let gateway = project.serve();
    for scan in ["/tmp/reports", "/Users/Q3/Report", "data/report1", "/a/b"] {
        assert_says(&gateway.call("save", json!({ "scan": scan }))["questions"][0]["problem"], "looks like a path");
    }
    for scan in [json!("/9j/4AAQSkZJRgAB"), json!("////"), json!({ "base64": "/tmp/reports" })] {
        assert_eq!(gateway.call("save", json!({ "scan": scan }))["status"], "success", "{scan}");
    }
}

#[test]
fn a_body_is_written_in_its_declared_charset() {
    let object = json!({ "properties": { "v": { "type": "string" } } });
    let cases: [(_, _, _, &[u8]); 5] = [
        ("text/plain; charset=GBK", "body", "订单", b"\xb6\xa9\xb5\xa5"),
        ("text/xml; charset=utf-16le", "body", "é", b"\xe9\0"),
        ("application/json; charset=ISO-8859-1", "v", "é", b"{\"v\":\"\xe9\"}"),
        ("application/x-www-form-urlencoded; charset=gbk", "v", "订&a.b", b"v=%B6%A9%26a.b"),
        ("multipart/form-data; charset=gbk", "v", "订", b"\xb6\xa9"),
    ];
    for (media_type, name, text, bytes) in cases {
        let project = sending(json!({ media_type: { "schema": object } }));
        let gateway = project.serve();
        gateway.call("save", json!({ name: text }));
        let seen = project.upstream.take_one();
        assert_says(&seen.headers["content-type"], media_type);
        assert_eq!(if media_type.starts_with("multipart") { parts(&seen).remove(0).1 } else { seen.body }, bytes);
        if !media_type.contains("utf") {
            assert_has(&gateway.call("save", json!({ name: "😀" })), json!({ "questions": [{ "field": name }] }));
        }
    }
}

#[test]
fn swagger_lists_within_lists_have_their_own_delimiters() {
    let nested = |name, outer, inner: Value| json!({ "name": name, "in": "query", "type": "array", "collectionFormat": outer, "items": { "type": "array", "collectionFormat": inner, "items": {} } });
    let parameters = [nested("a", "csv", json!("pipes")), nested("b", "multi", json!(null))];
    let project = Project::importing(
        &json!({ "swagger": "2.0", "paths": { "/a": { "get": { "operationId": "find", "parameters": parameters } } } }),
    );
    let gateway = project.serve();
    gateway.call("find", json!({ "a": [[1, 2], [3]], "b": [[1, 2], [3]] }));
    assert_eq!(project.upstream.take_one().target, "/a?a=1%7C2,3&b=1%2C2&b=3");
    assert_has(&gateway.call("find", json!({ "a": [["x|y"]] })), json!({ "questions": [{ "field": "a" }] }));
}
