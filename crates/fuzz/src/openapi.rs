//! Any document is imported or refused, and what is imported can be offered to a model.

use anyhow::{Result, ensure};
use reach_arguments::{Contract, Origin};
use reach_core::names;
use reach_openapi::{Api, Options, bundle};
use serde_json::{Value, json};
use url::Url;

use crate::Tape;

const WORDS: &str = "type object array string integer number boolean null file properties items required $ref $defs $id \
    $anchor allOf anyOf oneOf not enum const default nullable readOnly writeOnly format binary pattern ^a(?=b) [ minimum \
    exclusiveMinimum maxItems additionalProperties patternProperties prefixItems discriminator propertyName mapping \
    #/components/schemas/A #/components/schemas/B #/components/schemas/A/properties/b #/components/parameters/P # \
    #/definitions/A other.json other.json#/A #/paths/~1a~1{id} A B a b id body filter[x] 名称 name in path query header \
    cookie formData schema content style form deepObject label matrix explode collectionFormat multi application/json \
    multipart/form-data application/x-www-form-urlencoded text/plain */* encoding contentType parameters requestBody \
    responses 200 get post delete operationId servers url variables /{x /a/{id}?q={a} security securitySchemes apiKey \
    http oauth2 flows swagger 2.0 3.0.3 3.1.0 host basePath consumes description";

pub(crate) fn import(tape: &mut Tape<'_>) -> Result<()> {
    let base = if tape.byte() < 64 { swagger() } else { openapi() };
    let mut document = tape.edited(base, WORDS);
    let other = tape.edited(json!({ "A": { "$ref": "#/B" } }), WORDS);
    bundle(&mut document, &Url::parse("file:///api.json")?, 1 << 20, &mut |_| Ok(other.clone()));
    let Ok(api) = Api::read(&document, Options { receptor: "api", supplied: &[], with_returns: true }) else {
        return Ok(());
    };
    for operation in api.operations {
        ensure!(names::tool("api", &operation.id).len() <= names::MAX_LENGTH, "the name is too long: {document}");
        let contract = Contract::new(operation.schema, operation.renames, Origin::Imported);
        ensure!(contract.offered().published()["properties"].is_object(), "there are no `properties`: {document}");
        let compiled = contract.compile().map(drop);
        ensure!(compiled.is_ok(), "{compiled:?}: {document}");
    }
    Ok(())
}

fn schemas(place: &str) -> Value {
    let [a, b] = ["A", "B"].map(|name| json!({ "$ref": format!("{place}/{name}") }));
    json!({
        "A": { "type": "object", "required": ["a"], "properties": { "a": { "type": "string" }, "b": b } },
        "B": { "oneOf": [a, { "type": "array", "items": { "type": "integer" } }] },
    })
}

fn openapi() -> Value {
    let content = json!({ "content": { "application/json": { "schema": { "$ref": "#/components/schemas/A" } } } });
    let parameters = json!([
        { "$ref": "#/components/parameters/P" },
        { "name": "q", "in": "query", "schema": { "$ref": "#/components/schemas/B" } },
    ]);
    json!({
        "openapi": "3.0.3",
        "paths": { "/a/{id}": { "post": { "parameters": parameters, "requestBody": content, "responses": { "200": content } } } },
        "components": { "schemas": schemas("#/components/schemas"), "parameters": { "P": { "name": "id", "in": "path" } } },
    })
}

fn swagger() -> Value {
    let parameters = json!([
        { "name": "id", "in": "path", "type": "array", "items": { "type": "string" } },
        { "name": "body", "in": "body", "schema": { "$ref": "#/definitions/A" } },
    ]);
    json!({
        "swagger": "2.0",
        "paths": { "/a/{id}": { "put": { "parameters": parameters } } },
        "definitions": schemas("#/definitions"),
    })
}
