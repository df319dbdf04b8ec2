//! The schema of a receptor file, whose keys depend on its `type`.

use serde_json::{Value, json};

use super::{Writer, list_of, merged};
use crate::receptor::{self, OPERATIONS};
use crate::{Form, Keys, ReceptorType, SharedKeys};

/// The schema of a file in `receptors/`, for a gateway that has these types of link.
pub fn receptor(types: &[&dyn ReceptorType]) -> Value {
    let mut writer = Writer::default();
    let mut names = Vec::new();
    let mut branches = Vec::new();
    for kind in receptor::with_plans(types) {
        let forms: Vec<Value> = kind.forms().iter().map(|form| writer.form(kind.name(), form)).collect();
        if forms.is_empty() {
            continue;
        }
        let has_type = json!({ "required": ["type"], "properties": { "type": { "const": kind.name() } } });
        names.push(kind.name());
        branches.push(json!({ "if": has_type, "then": { "anyOf": forms } }));
    }
    let mut root = merged(json!({ "type": "object" }), writer.members(&receptor::HEAD));
    root["properties"]["type"] = json!({ "description": receptor::TYPE.description, "enum": names });
    root["allOf"] = branches.into();
    writer.finish("receptors/*.yaml", "One outside system of an Agent-Reach project, and its operations.", root)
}

impl Writer {
    /// Defines one form of the type `name`, and gives a reference to it.
    fn form(&mut self, name: &str, form: &'static Form) -> Value {
        let title = match form.variant {
            Some(variant) => format!("type: {name}, {variant}"),
            None => format!("type: {name}"),
        };
        let mut names = key_names(&form.keys, &form.all_shared());
        names.extend(receptor::HEAD.all().iter().map(|key| key.name));
        names.push(OPERATIONS.name);
        let names = json!({ "anyOf": [{ "enum": names }, { "pattern": "^x-" }] });
        let mut schema = self.composed_map(&title, &form.keys, &form.all_shared(), names);

        let mut required = form.requires.to_vec();
        required.extend(form.keys.all().iter().filter(|key| key.is_required).map(|key| key.name));
        schema["required"] = required.into();
        schema["properties"]["type"] = json!({ "description": form.description, "const": name });
        schema["properties"][OPERATIONS.name] = self.operations(&title, form);
        self.define_titled(&title, "", schema)
    }

    /// The key `operations` of the form that is called `title`.
    fn operations(&mut self, title: &str, form: &'static Form) -> Value {
        let label = format!("{title} operation");
        let shared = form.all_shared_by_operations();
        let names = json!({ "enum": key_names(&form.operation_keys, &shared) });
        let mut operation = self.composed_map(&label, &form.operation_keys, &shared, names);
        let mut required = vec!["id"];
        required.extend(form.operation_keys.all().iter().filter(|key| key.is_required).map(|key| key.name));
        operation["required"] = required.into();

        let mut description = OPERATIONS.description.to_owned();
        if !form.requires.contains(&OPERATIONS.name) {
            description.push_str(" Without this key, all that `spec` offers.");
        }
        merged(json!({ "description": description }), list_of(&self.define(&label, operation)))
    }

    /// A map with `own` keys and `shared` ones, whose keys all fit the schema `names`.
    /// In draft 7, `additionalProperties` does not see into `allOf`, so `propertyNames` refuses the unknown keys.
    fn composed_map(&mut self, label: &str, own: &Keys, shared: &[&SharedKeys], names: Value) -> Value {
        let mut parts = Vec::new();
        for part in shared {
            let members = self.members(&part.keys);
            parts.push(self.define_titled(part.title, part.description, members));
        }
        let names = self.define(&format!("{label} names"), names);
        let mut schema = merged(json!({ "type": "object", "allOf": parts, "propertyNames": names }), self.members(own));
        if shared.iter().any(|part| part.keys.find("versions").is_some()) {
            // A version has the keys of the map that it is laid over.
            schema["properties"]["versions"] = json!({ "additionalProperties": { "propertyNames": names } });
        }
        schema
    }
}

fn key_names(own: &Keys, shared: &[&SharedKeys]) -> Vec<&'static str> {
    let shared = shared.iter().flat_map(|part| part.keys.all());
    own.all().into_iter().chain(shared).map(|key| key.name).collect()
}
