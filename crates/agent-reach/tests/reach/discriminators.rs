use serde_json::{Value, json};

use crate::import::reference;
use crate::support::*;

fn pets(pet: Value) -> Value {
    let child = |own| json!({ "allOf": [reference("Pet"), own] });
    let mut schemas = json!({
        "Pet": { "required": ["kind"], "properties": { "kind": { "type": "string" } } },
        "Cat": child(json!({ "required": ["lives"], "properties": { "lives": { "type": "integer" }, "size": { "type": "integer" } } })),
        "Dog": child(json!({ "properties": { "barks": { "type": "boolean" }, "size": { "type": "string" } } })),
    });
    schemas["Pet"].as_object_mut().unwrap().extend(pet.as_object().unwrap().clone());
    schemas
}

#[test]
fn a_body_that_is_a_parent_takes_the_properties_of_its_children() {
    for discriminator in [json!("kind"), json!({ "propertyName": "kind", "mapping": { "Cat": "Cat" } })] {
        let project = Project::importing(&document(
            json!({ "/a": { "post": { "operationId": "save", "requestBody": json_body(reference("Pet")) } } }),
            json!({ "components": { "schemas": pets(json!({ "discriminator": discriminator })) } }),
        ));
        assert_eq!(project.tools()[0]["inputSchema"]["properties"]["barks"]["description"], "Only if `kind` is Dog.");
        let gateway = project.serve();
        assert_has(
            &gateway.call("save", json!({ "kind": "Cat", "wings": 2 })),
            json!({ "questions": [{ "field": "wings" }] }),
        );
        gateway.call("save", json!({ "kind": "Cat", "lives": "9" }));
        assert_eq!(project.upstream.take_one().json(), json!({ "kind": "Cat", "lives": 9 }));
    }
}
