use reach_core::MASK;
use serde_json::{Value, json};

use super::{AGREEING, Kind, Shape, changes};

/// The changes that are found in replies, each of which comes so many times in a row.
fn found(replies: &[(&Value, usize)]) -> Vec<(Kind, String)> {
    let replies = replies.iter().flat_map(|(reply, times)| std::iter::repeat_n(*reply, *times));
    let shapes: Vec<Shape> = replies.map(Shape::of).collect();
    changes(&shapes).into_iter().map(|(kind, detail, _)| (kind, detail)).collect()
}

#[test]
fn a_field_that_comes_goes_or_changes_its_type_is_named() {
    let cases = [
        (json!({}), json!({ "a": 1 }), Kind::FieldAdded, "a"),
        (json!({ "a": { "b": 1 } }), json!({}), Kind::FieldRemoved, "a"),
        (json!({ "a": [{ "b": 1 }] }), json!({ "a": [{ "b": "1" }] }), Kind::FieldRetyped, "a[].b: number → string"),
        (json!({}), json!([]), Kind::FieldRetyped, "$: object → array"),
    ];
    for (before, after, kind, detail) in cases {
        assert_eq!(found(&[(&before, AGREEING), (&after, AGREEING)]), [(kind, detail.to_owned())]);
    }
}

#[test]
fn null_a_mask_an_empty_list_and_mixed_types_show_no_change() {
    let before = json!({ "a": [1] });
    for after in [json!({ "a": null }), json!({ "a": MASK }), json!({ "a": [] }), json!({ "a": ["1", true] })] {
        assert_eq!(found(&[(&before, AGREEING), (&after, AGREEING)]), [], "{after}");
    }
}

#[test]
fn a_change_needs_enough_replies_on_each_side_and_must_last() {
    let with = json!({ "a": 1 });
    let without = json!({});
    assert_eq!(found(&[(&with, AGREEING), (&without, AGREEING - 1)]), []);
    assert_eq!(found(&[(&with, AGREEING - 1), (&without, AGREEING)]), []);
    assert_eq!(found(&[(&with, AGREEING), (&without, AGREEING), (&with, AGREEING)]), []);
}

#[test]
fn an_inferred_schema_requires_what_every_reply_has() {
    let shapes = [json!({ "id": 1, "tags": ["a"] }), json!({ "id": null })].each_ref().map(Shape::of);
    let properties =
        json!({ "id": { "type": ["null", "number"] }, "tags": { "type": "array", "items": { "type": "string" } } });
    assert_eq!(Shape::schema(&shapes), json!({ "type": "object", "properties": properties, "required": ["id"] }));
}
