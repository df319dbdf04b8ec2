//! Which value of a discriminator's property stands for which schema.

#[cfg(test)]
mod tests;

use std::collections::HashMap;

use reach_core::json::plain;
use serde_json::Value;

use crate::document::{Document, items, members};
use crate::keywords::plain_keywords;

/// Where a schema is found by its bare name.
const SECTIONS: [&str; 2] = ["/components/schemas", "/definitions"];

/// The keywords by which a child names its own value, since Swagger 2 has no `mapping`.
const OWN_VALUE: [&str; 2] = ["x-discriminator-value", "x-ms-discriminator-value"];

pub(crate) struct Discriminator<'a> {
    document: Document<'a>,
    /// The name of the property.
    pub(crate) tag: &'a str,
    mapping: Vec<(&'a str, &'a Value)>,
}

/// The named schemas that inherit from each schema, by its place in the document.
pub(crate) struct Lineage<'a>(HashMap<*const Value, Vec<(&'a str, &'a Value)>>);

impl<'a> Lineage<'a> {
    pub(crate) fn of(document: Document<'a>) -> Self {
        let mut descendants = HashMap::<_, Vec<_>>::new();
        for (name, schema) in SECTIONS.iter().flat_map(|section| document.section(section)) {
            let Ok(schema) = document.resolve(schema) else { continue };
            if items(&schema["allOf"]).next().is_none() {
                continue;
            }
            for ancestor in document.family(schema, &["allOf"]) {
                descendants.entry(std::ptr::from_ref(ancestor)).or_default().push((name.as_str(), schema));
            }
        }
        Self(descendants)
    }
}

impl<'a> Discriminator<'a> {
    pub(crate) fn of(schema: &'a Value, document: Document<'a>) -> Option<Self> {
        let written = schema.get("discriminator")?;
        let tag = written.as_str().or(written["propertyName"].as_str())?;
        let find = |target: &str| {
            if is_reference(target) {
                return document.target(target).ok();
            }
            SECTIONS.iter().find_map(|section| document.target(&format!("#{section}/{target}")).ok())
        };
        let mapping = members(&written["mapping"]).filter_map(|(value, target)| {
            let schema = document.resolve(find(target.as_str()?)?).ok()?;
            Some((value.as_str(), schema))
        });
        Some(Self { document, tag, mapping: mapping.collect() })
    }

    /// The values that pick the schema called `name`. There are none if the document leaves that open.
    pub(crate) fn values(&self, name: &str, schema: &'a Value) -> Vec<Value> {
        let mapped = self
            .mapping
            .iter()
            .filter(|(_, target)| std::ptr::eq(*target, schema))
            .map(|(value, _)| (*value).to_owned());
        let mut values: Vec<String> = mapped.collect();
        if values.is_empty() {
            // A union is not picked by its own name, but by those of its branches.
            let is_union = schema.get("oneOf").or(schema.get("anyOf")).is_some();
            match OWN_VALUE.iter().find_map(|keyword| schema.get(keyword)) {
                Some(own) => values.push(plain(own)),
                None if !is_union => values.push(name.to_owned()),
                None => {}
            }
        }
        let family = |schema| self.document.family(schema, &["allOf"]);
        let declarations = family(schema).into_iter().filter_map(|member| member["properties"].get(self.tag));
        let declared: Vec<Value> = declarations.flat_map(family).map(|tag| plain_keywords(tag).into()).collect();
        let choices = declared
            .iter()
            .find_map(|tag| tag.get("const").map(std::slice::from_ref).or(tag["enum"].as_array().map(Vec::as_slice)));
        match choices {
            Some(choices) => choices.iter().filter(|choice| values.contains(&plain(choice))).cloned().collect(),
            None if declared.iter().any(|tag| tag["type"] == "integer" || tag["type"] == "boolean") => {
                values.iter().filter_map(|value| value.parse().ok()).collect()
            }
            None => values.into_iter().map(Value::from).collect(),
        }
    }

    /// The schemas that inherit from `parent`, each with the values that pick it.
    pub(crate) fn children(&self, parent: &'a Value, lineage: &Lineage<'a>) -> Vec<(Vec<Value>, &'a Value)> {
        let descendants = lineage.0.get(&std::ptr::from_ref(parent)).map_or(&[][..], Vec::as_slice);
        // A mapping beside the parent's own properties may name schemas that do not refer back to it.
        let is_own = parent.get("discriminator").is_some();
        let inherits =
            |schema| self.document.family(schema, &["allOf"]).into_iter().any(|member| std::ptr::eq(member, parent));
        let mapped = self.mapping.iter().copied().filter(|(_, schema)| is_own || inherits(schema));
        let mut children: Vec<(Vec<Value>, &Value)> = Vec::new();
        for (name, schema) in mapped.chain(descendants.iter().copied()) {
            if !std::ptr::eq(schema, parent) && children.iter().all(|(_, known)| !std::ptr::eq(*known, schema)) {
                children.push((self.values(name, schema), schema));
            }
        }
        children
    }
}

/// Whether an entry of a `mapping` is a reference, rather than a schema's bare name.
pub(crate) fn is_reference(target: &str) -> bool {
    target.contains(['#', '/']) || [".json", ".yaml", ".yml"].iter().any(|ending| target.ends_with(ending))
}
