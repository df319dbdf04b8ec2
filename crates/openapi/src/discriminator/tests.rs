use serde_json::json;

use crate::testing::{asked, prepare, reference, taking};

#[test]
fn the_discriminator_picks_the_branch_for_repair_and_questions() {
    let mapping = json!({ "cat": "#/components/schemas/Cat", "kitten": "Cat" });
    let child = |own| json!({ "allOf": [reference("Pet"), own] });
    let schemas = json!({
        "Pet": {
            "required": ["kind"],
            "properties": { "kind": { "type": "string" } },
            "oneOf": [reference("Cat"), reference("Dog")],
            "discriminator": { "propertyName": "kind", "mapping": mapping },
        },
        "Cat": child(json!({ "required": ["lives"], "properties": { "lives": { "type": "integer" }, "size": { "type": "integer" } } })),
        "Dog": child(json!({ "properties": { "barks": { "type": "boolean" }, "size": { "type": "string" } } })),
    });
    let contract = taking(&reference("Pet"), &schemas);
    for (sent, meant) in [
        (json!({ "kind": "kitten", "lives": "9" }), json!({ "kind": "kitten", "lives": 9 })),
        (json!({ "kind": "CAT", "lives": 9, "size": "3" }), json!({ "kind": "cat", "lives": 9, "size": 3 })),
        (json!({ "kind": "Dog", "size": 3 }), json!({ "kind": "Dog", "size": "3" })),
    ] {
        let prepared = prepare(&contract, &sent);
        assert_eq!(prepared.questions, [], "{sent}");
        assert_eq!(prepared.arguments["v"], meant);
    }
    for (sent, field) in
        [(json!({ "kind": "cat" }), "v.lives"), (json!({ "kind": "Dog", "barks": "loudly" }), "v.barks")]
    {
        assert_eq!(asked(&prepare(&contract, &sent)), [field], "{sent}");
    }
    for sent in [json!({ "kind": "bird" }), json!({})] {
        let prepared = prepare(&contract, &sent);
        assert_eq!(asked(&prepared), ["v.kind"], "{sent}");
        assert_eq!(prepared.questions[0].choices, ["cat", "kitten", "Dog"]);
    }
}

#[test]
fn a_branch_that_lists_its_own_tags_keeps_them() {
    let tagged = |tag| json!({ "properties": { "kind": { "enum": [tag] } } });
    let union = json!({ "oneOf": [reference("Cat"), reference("Dog")], "discriminator": { "propertyName": "kind" } });
    let contract = taking(&union, &json!({ "Cat": tagged("feline"), "Dog": tagged("canine") }));
    assert_eq!(prepare(&contract, &json!({ "kind": "canine" })).questions, []);
}
