//! Lets a body that is a parent with a discriminator take the properties of its children.

use indexmap::{IndexMap, IndexSet};
use reach_core::Schema;
use reach_core::json::plain;
use reach_core::text::clip;
use serde_json::{Map, Value, json};

use crate::discriminator::{Discriminator, Lineage};
use crate::document::{Document, items};
use crate::flatten::{PlainObject, essence};
use crate::schemas::Schemas;

const LISTED_LENGTH: usize = 300;

/// A property that only some children have.
#[derive(Default)]
struct Added {
    forms: Vec<Value>,
    tags: IndexSet<String>,
}

/// Converts the schema of a body. Flat arguments are closed, so they must list what a child may add.
pub(crate) fn convert_body<'a>(source: &'a Value, document: Document<'a>, schemas: &mut Schemas<'a>) -> Value {
    let schema = schemas.convert(source);
    let family = document.family(source, &["allOf"]);
    let is_wrapper = |member: &Value| {
        (member.get("$ref").is_some() || items(&member["allOf"]).count() == 1)
            && member.get("properties").or(member.get("discriminator")).is_none()
            && items(&member["allOf"]).all(|part| part.get("$ref").is_some())
    };
    let Some(discriminator) = family.iter().find_map(|member| Discriminator::of(member, document)) else {
        return schema;
    };
    let Some(parent) = family.iter().find(|member| !is_wrapper(member)) else { return schema };
    let Some(own) = PlainObject::of(&schema, &schemas.definitions) else { return schema };

    let mut added = IndexMap::<String, Added>::new();
    let mut is_open = false;
    let lineage = schemas.lineage.get_or_insert_with(|| Lineage::of(document));
    for (values, child) in discriminator.children(parent, lineage) {
        let Some(child) = PlainObject::of(&schemas.convert(child), &schemas.definitions) else {
            is_open = true;
            continue;
        };
        is_open |= child.others.is_some();
        for (name, form) in child.properties.into_iter().filter(|(name, _)| !own.properties.contains_key(name)) {
            let property = added.entry(name).or_default();
            property.tags.extend(values.iter().map(plain));
            property.forms.push(form);
        }
    }
    if added.is_empty() && !is_open {
        return schema;
    }
    let describe = |(name, Added { forms, tags }): (String, Added)| {
        let mut property = Schema::any_of(forms);
        if !tags.is_empty() {
            let about = property["description"]
                .as_str()
                .or(essence(&property, &schemas.definitions)["description"].as_str())
                .unwrap_or_default();
            let tag = discriminator.tag;
            let tags = clip(&Vec::from_iter(tags).join(" or "), LISTED_LENGTH);
            property["description"] = format!("Only if `{tag}` is {tags}. {about}").trim_end().into();
        }
        (name, property)
    };
    let mut widened =
        json!({ "allOf": [schema, { "properties": added.into_iter().map(describe).collect::<Map<_, _>>() }] });
    if is_open {
        widened["additionalProperties"] = true.into();
    }
    widened
}
