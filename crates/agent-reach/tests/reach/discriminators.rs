use serde_json::{Value, json};

use crate::import::{reference, taking};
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
fn the_discriminator_picks_the_branch_for_repair_and_questions() {
    let mapping = json!({ "cat": "#/components/schemas/Cat", "kitten": "Cat" });
    let union = json!({ "oneOf": [reference("Cat"), reference("Dog")], "discriminator": { "propertyName": "kind", "mapping": mapping } });
    let project = Project::importing(&taking(reference("Pet"), pets(union)));
    let gateway = project.serve();
    for (sent, meant) in [
        (json!({ "kind": "kitten", "lives": "9" }), json!({ "kind": "kitten", "lives": 9 })),
        (json!({ "kind": "CAT", "lives": 9, "size": "3" }), json!({ "kind": "cat", "lives": 9, "size": 3 })),
        (json!({ "kind": "Dog", "size": 3 }), json!({ "kind": "Dog", "size": "3" })),
    ] {
        gateway.call("save", json!({ "v": sent }));
        assert_eq!(project.upstream.take_one().json()["v"], meant);
    }
    let about_kind = json!({ "field": "v.kind", "choices": ["cat", "kitten", "Dog"] });
    for (sent, question) in [
        (json!({ "kind": "cat" }), json!({ "field": "v.lives" })),
        (json!({ "kind": "Dog", "barks": "loudly" }), json!({ "field": "v.barks" })),
        (json!({ "kind": "bird" }), about_kind.clone()),
        (json!({}), about_kind),
    ] {
        assert_has(&gateway.call("save", json!({ "v": sent })), json!({ "questions": [question] }));
    }
}

#[test]
fn a_branch_that_lists_its_own_tags_keeps_them() {
    let tagged = |tag| json!({ "properties": { "kind": { "enum": [tag] } } });
    let union = json!({ "oneOf": [reference("Cat"), reference("Dog")], "discriminator": { "propertyName": "kind" } });
    let project = Project::importing(&taking(union, json!({ "Cat": tagged("feline"), "Dog": tagged("canine") })));
    assert_has(&project.serve().call("save", json!({ "v": { "kind": "canine" } })), json!({ "status": "success" }));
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
