use serde_json::json;

use crate::testing::{asked, prepare, reference, taking};

#[test]
fn schemas_accept_and_refuse_what_their_authors_meant() {
    let schemas = json!({
        "Base": { "required": ["id", "name"], "properties": { "id": { "type": "integer", "readOnly": true }, "name": { "type": "string" } } },
        "Pet": { "required": ["kind"], "oneOf": [reference("Cat"), reference("Dog")], "discriminator": { "propertyName": "kind" } },
        "Cat": { "allOf": [reference("Pet"), { "properties": { "lives": { "type": "integer" } } }] },
        "Dog": { "allOf": [reference("Pet"), { "properties": { "barks": { "type": "boolean" } } }] },
        "Loop": { "allOf": [reference("Loop"), { "type": "integer" }] },
        "a/b c": { "type": "boolean" },
    });
    let cases = [
        (reference("Base"), json!({ "name": "n" }), json!({})),
        (json!({ "allOf": [reference("Base"), { "required": ["id"] }] }), json!({ "name": "n" }), json!({})),
        (
            json!({ "type": "array", "items": { "allOf": [reference("Base")], "nullable": true } }),
            json!([null]),
            json!([{}]),
        ),
        (
            json!({ "type": "array", "items": { "type": "string", "enum": ["a"], "nullable": true } }),
            json!([null, "a"]),
            json!(["b"]),
        ),
        (reference("Pet"), json!({ "kind": "Cat", "lives": 9 }), json!({ "lives": 9 })),
        (reference("Cat"), json!({ "kind": "Cat" }), json!({ "lives": 9 })),
        (reference("Loop"), json!(1), json!("one")),
        (reference("a~1b%20c"), json!(true), json!("one")),
        (json!({ "type": "string", "enum": [1, true] }), json!("1"), json!("2")),
        (json!({ "type": "Integer", "maximum": "10", "exclusiveMaximum": true }), json!(9), json!(10)),
        (json!({ "type": "array", "enum": ["a", "b"] }), json!(["a", "b"]), json!(["c"])),
        (json!({ "properties": { "n": { "type": "integer", "required": true } } }), json!({ "n": 1 }), json!({})),
        (json!({ "type": "string", "pattern": "/^[a-z]+$/" }), json!("abc"), json!("ABC1")),
        (json!({ "type": "string", "pattern": "/^[a-z]+$/i" }), json!("aBc"), json!("ABC1")),
        (json!({ "type": "string", "pattern": "/[0-9]{3}/g" }), json!("123"), json!("12")),
        (json!({ "type": "string", "pattern": "/users/.+/" }), json!("/users/7/"), json!("users/7")),
        (json!({ "type": "integer", "enum": ["1", 2, "auto"] }), json!("auto"), json!(3)),
        (json!({ "type": "integer", "enum": ["low", "high"] }), json!("low"), json!("middle")),
        (json!({ "type": "integer", "enum": ["0 = Off", "1 = On"] }), json!(1), json!(1.5)),
        (json!({ "type": "string", "pattern": "^(?!x)" }), json!("abc"), json!("xyz")),
        (json!({ "type": "string", "pattern": "([", "maxLength": 3 }), json!("abc"), json!("abcd")),
        (json!({ "type": "string", "format": "uuid" }), json!("123e4567-e89b-12d3-a456-426614174000"), json!("123")),
        (json!({ "type": "number", "multipleOf": 0.01 }), json!(19.99), json!(19.999)),
        (json!({ "type": "integer", "format": "int32" }), json!(2_147_483_647), json!(2_147_483_648_i64)),
    ];
    for (schema, good, bad) in cases {
        let contract = taking(&schema, &schemas);
        let accepted = prepare(&contract, &good);
        assert_eq!(accepted.questions, [], "{schema}");
        assert_eq!(accepted.arguments["v"], good, "{schema}");
        assert!(!prepare(&contract, &bad).questions.is_empty(), "{schema}");
    }
}

#[test]
fn a_read_only_property_is_never_demanded() {
    let schemas = json!({
        "Id": { "type": "integer", "readOnly": true },
        "Stored": { "properties": { "id": reference("Id") } },
        "Named": { "required": ["id", "name"], "properties": { "name": {} } },
        "AlsoNamed": { "allOf": [reference("Named")] },
    });
    let with_id = |id| json!({ "required": ["id", "name"], "properties": { "id": id, "name": {} } });
    for schema in [
        with_id(json!({ "allOf": [reference("Id")] })),
        with_id(json!({ "anyOf": [reference("Id"), { "type": "null" }] })),
        json!({ "allOf": [reference("Stored"), reference("Named")] }),
        json!({ "allOf": [reference("AlsoNamed"), reference("Stored")] }),
        json!({ "$ref": "#/components/schemas/Stored", "required": ["id", "name"] }),
    ] {
        let both = json!({ "properties": { "stored": schema, "plain": reference("Named") } });
        let prepared = prepare(&taking(&both, &schemas), &json!({ "stored": {}, "plain": { "name": "n" } }));
        assert_eq!(asked(&prepared), ["v.stored.name", "v.plain.id"], "{schema}");
    }
}
