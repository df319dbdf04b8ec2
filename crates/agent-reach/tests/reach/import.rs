use serde_json::{Value, json};

use crate::support::*;

pub(crate) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// A document whose one operation, `save`, has the argument `v`.
pub(crate) fn taking(schema: Value, schemas: Value) -> Value {
    let save = json!({ "operationId": "save", "requestBody": json_body(json!({ "properties": { "v": schema } })) });
    document(
        json!({ "/a": { "post": save }, "/b": { "get": { "operationId": "other" } } }),
        json!({ "components": { "schemas": schemas } }),
    )
}

#[test]
fn a_converted_schema_decides_what_reaches_the_upstream() {
    let schemas = json!({ "Name": { "type": "string", "pattern": "/^[a-z]+$/i" } });
    let list = json!({ "type": "array", "items": { "allOf": [reference("Name")], "nullable": true } });
    let project = Project::importing(&taking(list, schemas));
    let gateway = project.serve();
    assert_eq!(gateway.call("save", json!({ "v": ["ABC1"] }))["status"], "needs_input");
    assert_eq!(gateway.call("save", json!({ "v": ["aBc", null] }))["status"], "success");
    assert_eq!(project.upstream.take_one().json()["v"], json!(["aBc", null]));
}

#[test]
fn an_odd_operation_is_repaired_or_skipped_with_its_reason() {
    let paths = json!({
        "/fine": { "get": { "operationId": "fine", "parameters": "none", "responses": 7 } },
        "/undeclared/{id}": { "get": { "operationId": "undeclared", "parameters": [{ "name": "other", "in": "path", "required": true }] } },
        "/dangling": { "post": { "requestBody": json_body(json!({ "allOf": [reference("Missing"), { "properties": { "a": {} } }] })) } },
        "/circle": { "get": { "parameters": [{ "$ref": "#/paths/~1circle/get/parameters/0" }] } },
        "/unpaired/{id": { "get": {} },
        "/nonsense": { "get": 7 },
        "/nameless": { "get": { "parameters": [{ "in": "query", "required": true }] } },
    });
    let project = Project::new();
    let said = project.import(&document(paths, json!({})), &["--base-url", &project.upstream.url]).ok().stderr;
    for phrase in [
        "POST /dangling: `#/components/schemas/Missing` points to nothing",
        "leads round in a circle",
        "GET /unpaired/{id: the braces",
        "GET /nonsense: the operation is not an object",
        "GET /nameless: a parameter has no name",
        "`{id}` is not declared",
    ] {
        assert_says(&said, phrase);
    }
    assert_eq!(project.tool_names(), ["api__fine", "api__undeclared"]);
    project.serve().call("undeclared", json!({ "id": "7" }));
    assert_eq!(project.upstream.take_one().target, "/undeclared/7");
}

#[test]
fn tool_names_are_valid_unique_and_the_same_on_every_import() {
    let long = "x".repeat(70);
    let ids = [
        json!("a.b"),
        json!("a_b"),
        json!("twin"),
        json!("twin"),
        json!("查询订单"),
        json!(null),
        json!(format!("{long}1")),
        json!(format!("{long}2")),
        json!("null"),
        json!(123),
    ];
    let paths: Value =
        ids.iter().enumerate().map(|(n, id)| (format!("/p{n}"), json!({ "get": { "operationId": id } }))).collect();
    let [project, again] = [(); 2].map(|()| Project::importing(&document(paths.clone(), json!({}))));
    let names = project.tool_names();
    assert_eq!((names.len(), &names), (ids.len(), &again.tool_names()));
    assert!(names.iter().all(|name| reach_core::names::is_tool(name)));
    let gateway = project.serve();
    for (operation, target) in
        [("a_b", "/p1"), ("twin", "/p2"), ("get_p4", "/p4"), ("get_p5", "/p5"), ("null", "/p8"), ("123", "/p9")]
    {
        gateway.call(operation, json!({}));
        assert_eq!(project.upstream.take_one().target, target);
    }
}

#[test]
fn arguments_that_share_a_name_all_arrive() {
    let parameter = |name, place| json!({ "name": name, "in": place, "schema": { "type": "string" } });
    let operation = json!({
        "operationId": "save",
        "parameters": [parameter("id", "path"), parameter("id", "query"), parameter("body", "query"), parameter("f[x]", "query"), parameter("f_x", "query")],
        "requestBody": json_body(json!({ "properties": { "id": { "type": "integer" } } })),
    });
    let project = Project::importing(&document(json!({ "/a/{id}": { "put": operation } }), json!({})));
    project.serve().call(
        "save",
        json!({ "id": "1", "id_query": "2", "body": "3", "f_x_2": "4", "f_x": "5", "request_body": { "id": 6 } }),
    );
    let seen = project.upstream.take_one();
    assert_eq!((seen.target.as_str(), seen.json()), ("/a/1?id=2&body=3&f%5Bx%5D=4&f_x=5", json!({ "id": 6 })));
}

#[test]
fn an_optional_body_has_its_required_members_only_once_it_is_sent() {
    let mut body = json_body(json!({ "required": ["a"], "properties": { "a": {}, "b": {} } }));
    body["required"] = json!(false);
    let project = Project::importing(&document(
        json!({ "/a": { "post": { "operationId": "save", "requestBody": body } } }),
        json!({}),
    ));
    let gateway = project.serve();
    assert_has(&gateway.call("save", json!({ "b": 1 })), json!({ "questions": [{ "field": "a" }] }));
    gateway.call("save", json!({}));
    assert_eq!(project.upstream.take_one().text(), "");
}

#[test]
fn an_optional_body_with_many_required_members_needs_them_all_and_has_a_schema_of_their_size() {
    let names: Vec<String> = (0..500).map(|number| format!("m{number}")).collect();
    let each = |names: &[String], value: Value| Value::from_iter(names.iter().map(|name| (name, value.clone())));
    let mut body = json_body(json!({ "required": names, "properties": each(&names, json!({})) }));
    body["required"] = json!(false);
    let project = Project::importing(&document(
        json!({ "/a": { "post": { "operationId": "save", "requestBody": body } } }),
        json!({}),
    ));
    assert!(json!(project.tools()).to_string().len() < 100_000);
    let gateway = project.serve();
    for (given, missing) in [(&names[1..], "m0"), (&names[..499], "m499")] {
        assert_has(&gateway.call("save", each(given, json!(1))), json!({ "questions": [{ "field": missing }] }));
    }
    assert_eq!(gist(&gateway.call("save", each(&names, json!(1)))), "success");
}

#[test]
fn a_document_split_over_files_is_kept_whole() {
    let project = Project::new();
    project.write("spec/api.yaml", "openapi: 3.1.0\npaths:\n  /trees: { $ref: paths/trees.yaml }\ncomponents: { schemas: { Name: { type: string, maxLength: 3 } } }");
    project.write("spec/paths/trees.yaml", "post:\n  operationId: save\n  requestBody: { content: { application/json: { schema: { $ref: '../../shared/my types.yaml#/Tree' } } } }");
    project.write("shared/my types.yaml", "\u{feff}Tree:\r\n  properties:\r\n    example: { $ref: '../spec/api.yaml#/components/schemas/Name' }\r\n    child: { $ref: '#/Tree' }\r\n");
    project.init("spec/api.yaml", &["--base-url", &project.upstream.url, "--writes", "execute"]).ok();
    ["spec", "shared"].iter().for_each(|folder| std::fs::remove_dir_all(project.path(folder)).unwrap());
    assert_has(
        &project.serve().call("save", json!({ "child": { "child": { "example": "long" } } })),
        json!({ "questions": [{ "field": "child.child.example" }] }),
    );
}

#[test]
fn a_document_from_a_url_reads_its_neighbours_other_sites_only_if_allowed_and_never_files() {
    let (project, other_site) = (Project::new(), Upstream::start());
    project.write("private.json", "{}");
    let using = |id, reference: String| json!({ "post": { "operationId": id, "requestBody": json_body(json!({ "$ref": reference })) } });
    let paths = json!({
        "/near": using("near", "types.json".to_owned()),
        "/far": using("far", format!("{}/types.json", other_site.url)),
        "/file": using("file", format!("file://{}", project.path("private.json").display())),
    });
    let spec = document(paths, json!({ "servers": [{ "url": "../v2" }] }));
    project.upstream.script(move |seen| match seen.target.as_str() {
        "/latest" => Answer::redirect(302, "/site/docs/api.json"),
        "/site/docs/api.json" => Answer::json(200, spec.clone()),
        _ => Answer::json(200, json!({ "properties": { "a": {} } })),
    });
    let url = format!("{}/latest", project.upstream.url);
    assert_says(project.init(&url, &[]).ok().stderr, "--allow-url-refs");
    assert_eq!((project.tool_names(), other_site.take().len()), (vec!["api__near".to_owned()], 0));
    assert_says(project.read("receptors/api.yaml"), &format!("base_url: {}/site/v2\n", project.upstream.url));

    let again = project.init(&url, &["--allow-url-refs", "--json"]).json();
    assert_has(&again, json!({ "added": ["far"], "skipped": [{ "route": "POST /file" }] }));
    project.edit("receptors/api.yaml", "enabled: false", "enabled: true");
    assert_says(project.run(&["drift"]).ok().stdout, "no drift found");
}

#[test]
fn servers_take_their_variables_and_an_operation_may_have_its_own() {
    let (project, uploads) = (Project::new(), Upstream::start());
    let port: u16 = project.upstream.url.rsplit(':').next().unwrap().parse().unwrap();
    let servers = json!([{ "url": "http://127.0.0.1:{port}/{version}/", "variables": { "port": { "default": port }, "version": { "enum": ["v1", "v2"] } } }]);
    let paths = json!({ "/a": { "get": { "operationId": "a" } }, "/b": { "servers": [{ "url": uploads.url }], "get": { "operationId": "b" } } });
    let spec = document(paths, json!({ "servers": servers }));
    project.import(&spec, &[]).ok();
    let gateway = project.serve();
    ["a", "b"].iter().for_each(|operation| _ = gateway.call(operation, json!({})));
    assert_eq!([project.upstream.take_one().target, uploads.take_one().target], ["/v1/a", "/b"]);

    let overridden = Project::importing(&spec);
    overridden.serve().call("b", json!({}));
    assert_eq!(overridden.upstream.take_one().target, "/b");
}

#[test]
fn references_that_multiply_out_stay_linear_or_are_refused() {
    let doubling = |levels: usize, link: &dyn Fn(Value) -> Value| -> Value {
        let chain = (0..levels).map(|n| (format!("S{n}"), link(reference(&format!("S{}", n + 1)))));
        chain.chain([(format!("S{levels}"), json!({ "type": "integer" }))]).collect()
    };
    for levels in [60, 3000] {
        let project = Project::importing(&taking(
            reference("S0"),
            doubling(levels, &|next| json!({ "type": "object", "properties": { "a": next, "b": next } })),
        ));
        for format in ["mcp", "gemini"] {
            assert!(project.run(&["tools", "--format", format]).ok().stdout.len() < 100_000);
        }
        let gateway = project.serve();
        assert_eq!(gateway.call("save", json!({ "v": { "a": { "b": {} } } }))["status"], "success");
        assert_has(
            &gateway.call("save", json!({ "v": { "a": { "b": 1 } } })),
            json!({ "questions": [{ "field": "v.a.b" }] }),
        );
    }
    for keyword in ["allOf", "anyOf"] {
        let project = Project::new();
        let spec = taking(reference("S0"), doubling(40, &|next| json!({ keyword: [next, next] })));
        assert_says(project.import(&spec, &["--base-url", &project.upstream.url]).ok().stderr, "multiply out");
        assert_eq!(project.tool_names(), ["api__other"]);
    }
}

#[test]
fn yaml_as_people_write_it_gives_the_same_tools_as_json() {
    let parameter = json!({ "name": "day", "in": "query", "schema": { "type": "string", "enum": ["2024-01-05", "no", "010", "1.10"] } });
    let get = json!({ "get": { "summary": "One\ntwo", "parameters": [parameter] } });
    let from_json = Project::importing(&document(json!({ "/a": get, "/b": get }), json!({})));
    let yaml = "\u{feff}# A comment
openapi: 3.0
info: { version: 2024-01-05 }
paths:
  /a:
    get: &get
      summary: |
        One
        two
      parameters:
        - { name: day, in: query, schema: { type: string, enum: [2024-01-05, no, 010, 1.10] } }
      responses:
        200: { description: Done }
  /b:
    get:
      <<: *get
";
    let project = Project::new();
    project.write("api.yaml", yaml.replace('\n', "\r\n"));
    project.init("api.yaml", &["--base-url", &project.upstream.url]).ok();
    assert_eq!(project.tools(), from_json.tools());
}
