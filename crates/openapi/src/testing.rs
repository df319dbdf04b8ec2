//! Imports one schema and holds values to it, for the tests of schema conversion.

use reach_arguments::{Circumstances, Contract, Origin, Prepared};
use reach_core::{Context, Language};
use serde_json::{Value, json};

use crate::{Api, Options};

pub(crate) fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

/// The contract of an imported operation whose body has the one member `v`, with `schema`.
pub(crate) fn taking(schema: &Value, components: &Value) -> Contract {
    let content = json!({ "application/json": { "schema": { "properties": { "v": schema } } } });
    let document = json!({
        "openapi": "3.0.3",
        "paths": { "/a": { "post": { "requestBody": { "required": true, "content": content } } } },
        "components": { "schemas": components },
    });
    let mut api = Api::read(&document, Options { receptor: "api", supplied: &[], with_returns: false }).unwrap();
    let Some(operation) = api.operations.pop() else { panic!("{schema} was skipped: {:?}", api.skipped) };
    Contract::new(operation.schema, operation.renames, Origin::Imported)
}

/// Repairs and validates `value` as the argument `v`.
pub(crate) fn prepare(contract: &Contract, value: &Value) -> Prepared {
    let circumstances = Circumstances {
        caller: "agent",
        context: &Context::default(),
        language: Language::English,
        zone: None,
        now: Default::default(),
    };
    contract.prepare(&json!({ "v": value }), &circumstances, |_| Vec::new()).unwrap()
}

/// The fields that are asked about.
pub(crate) fn asked(prepared: &Prepared) -> Vec<&str> {
    prepared.questions.iter().map(|question| question.field.as_str()).collect()
}
