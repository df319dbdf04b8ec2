use serde_json::json;

use crate::import::taking;
use crate::support::*;

#[test]
fn whole_sections_and_anchors_can_be_referred_to() {
    let project = Project::new();
    project.write(
        "spec/api.yaml",
        "openapi: 3.1.0
paths: { $ref: paths.yaml }
security: [{ key: [] }]
components: { schemas: { $ref: schemas.yaml }, securitySchemes: { $ref: '#/x-schemes' } }
x-schemes: { key: { type: http, scheme: bearer } }
x-flag: { $anchor: flag, type: boolean }
",
    );
    project.write(
        "spec/paths.yaml",
        "/a:
  get:
    operationId: find
    parameters:
      - { name: a, in: query, schema: { $ref: 'api.yaml#/components/schemas/Count' } }
      - { name: b, in: query, schema: { $ref: 'schemas.yaml#count' } }
      - { name: c, in: query, schema: { $ref: 'api.yaml#flag' } }
      - { name: d, in: query, schema: { $ref: 'index.yaml#/schemas/Count' } }
",
    );
    project.write("spec/schemas.yaml", "Count: { $anchor: count, type: integer }");
    project.write("spec/index.yaml", "schemas: { $ref: schemas.yaml }");
    assert_says(
        project.init("spec/api.yaml", &["--base-url", &project.upstream.url]).ok().stdout,
        "REACH_SECRET_API_KEY",
    );
    std::fs::remove_dir_all(project.path("spec")).unwrap();
    let (count, flag) = (json!({ "type": "integer" }), json!({ "type": "boolean" }));
    assert_has(
        &project.tools()[0]["inputSchema"]["properties"],
        json!({ "a": count, "b": count, "c": flag, "d": count }),
    );

    let local = taking(json!({ "$ref": "#count" }), json!({ "Count": { "$anchor": "count", "type": "integer" } }));
    assert_has(&Project::importing(&local).tools()[1]["inputSchema"]["properties"]["v"], count);
}
