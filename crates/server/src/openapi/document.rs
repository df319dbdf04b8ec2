//! Writes routes as OpenAPI 3.1.

use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::Route;
use crate::context::HEADERS;

pub(super) fn of(routes: impl Iterator<Item = Route>) -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut requests = settings.clone().for_deserialize().into_generator();
    let mut responses = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for route in routes {
        paths[route.path][route.method] = operation(&route, &mut requests, &mut responses);
    }
    // Of a type that goes both ways, what is accepted is the wider description.
    let mut schemas = responses.take_definitions(true);
    schemas.extend(requests.take_definitions(true));
    let header = |(name, description): &(&str, &str)| {
        let mut header = json!({ "name": name, "in": "header", "description": description });
        match *name {
            "Reach-Attributes" => header["content"] = json!({ "application/json": { "schema": { "type": "object" } } }),
            "Reach-Handoff" => header["schema"] = json!({ "type": "integer", "minimum": 0, "maximum": u32::MAX }),
            _ => header["schema"] = json!({ "type": "string" }),
        }
        ((*name).to_owned(), header)
    };
    let problem = json!({
        "type": "object",
        "required": ["type", "title", "status", "detail"],
        "properties": { "type": { "type": "string" }, "title": { "type": "string" }, "status": { "type": "integer" }, "detail": { "type": "string" } },
    });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Agent-Reach",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A request that yields a result gets 200, whatever the result's `status`. Clients must tolerate new codes and fields.",
        },
        "servers": [],
        "security": [{ "bearer": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "bearer": { "type": "http", "scheme": "bearer", "description": "A key, or a JWT from one of the issuers." } },
            "parameters": HEADERS.iter().map(header).collect::<Map<_, _>>(),
            "responses": { "Problem": { "description": "The request yields no result.", "content": { "application/problem+json": { "schema": problem } } } },
            "schemas": schemas,
        },
    })
}

fn operation(route: &Route, requests: &mut SchemaGenerator, responses: &mut SchemaGenerator) -> Value {
    let in_path = route.path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<Value> = in_path
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
        .collect();
    let query = route.query.map(|describe| describe(requests).to_value()).unwrap_or_default();
    for (name, schema) in query["properties"].as_object().into_iter().flatten() {
        parameters.push(json!({ "name": name, "in": "query", "allowEmptyValue": true, "schema": schema }));
    }
    parameters
        .extend(route.headers.iter().map(|(name, _)| json!({ "$ref": format!("#/components/parameters/{name}") })));

    let mut operation = json!({ "operationId": route.id, "summary": route.summary, "parameters": parameters });
    if let Some(schema) = route.body.map(|describe| describe(requests).to_value()) {
        // An optional body may be left out, and may not be null.
        let (is_required, schema) = match (&schema, schema["anyOf"].get(0)) {
            (_, Some(filled)) => (false, filled),
            (any, None) => (any.is_object(), any),
        };
        operation["requestBody"] =
            json!({ "required": is_required, "content": { "application/json": { "schema": schema } } });
    }
    operation["responses"] = match route.answer {
        Some((media_type, describe)) => {
            json!({ "200": { "description": "The answer.", "content": { media_type: { "schema": describe(responses) } } } })
        }
        None => json!({ "204": { "description": "Done." } }),
    };
    operation["responses"]["default"] = json!({ "$ref": "#/components/responses/Problem" });
    if route.is_open {
        operation["security"] = json!([]);
    }
    operation
}
