//! Finds the fields of a multipart body that hold files, and gives them a schema that a model can meet.

use std::collections::{BTreeMap, HashMap, HashSet};

use reach_core::{Definitions, Schema};
use serde_json::{Value, json};

use crate::document::{items, members};
use crate::keywords::has_type;
use crate::{Encoding, Field};

/// References may loop or multiply, so a walk through them stops at this depth, or after this many schemas.
const MAX_DEPTH: usize = 16;
const MAX_SCHEMAS: usize = 512;

/// The keywords whose schemas describe the same object.
const SAME_OBJECT: [&str; 5] = ["allOf", "anyOf", "oneOf", "then", "else"];

/// The schema of an argument that holds a file. Its content comes with the call, never from the gateway's disk.
pub fn file_schema() -> Value {
    json!({
        "description": "A file: its bytes in base64, or an object with either `text` or `base64`.",
        "anyOf": [{ "type": "string" }, file_object()],
    })
}

fn file_object() -> Value {
    let properties = json!({
        "text": { "type": "string" },
        "base64": { "type": "string" },
        "filename": { "type": "string" },
        "content_type": { "type": "string" },
    });
    json!({ "type": "object", "properties": properties, "additionalProperties": false })
}

/// Changes the properties of `object` that may hold a file, and marks them in `fields`. `encodings` is OpenAPI's `encoding`.
pub fn with_files(object: &mut Value, encodings: &Value, fields: &mut BTreeMap<String, Field>, shared: &Definitions) {
    let finder = FileFinder { encodings, shared };
    let mut uses: HashMap<&String, Field> = HashMap::new();
    for (name, property) in finder.declarations(object) {
        let found = uses.entry(name).or_default();
        for form in finder.forms(property).into_iter().flat_map(|form| finder.item_forms(form)) {
            found.is_file |= finder.is_file(name, form);
            found.takes_text |= has_type(form, "string") && !is_bytes(form);
        }
    }
    for (name, found) in uses.into_iter().filter(|(_, found)| found.is_file) {
        let field = fields.entry(name.clone()).or_default();
        field.is_file = true;
        field.takes_text = found.takes_text;
    }
    let mut fuel = MAX_SCHEMAS;
    finder.rewrite(object, fields, 0, &mut fuel);
}

pub(crate) fn is_bytes(schema: &Value) -> bool {
    schema["format"] == "binary"
}

struct FileFinder<'a> {
    encodings: &'a Value,
    shared: &'a Definitions,
}

impl<'a> FileFinder<'a> {
    /// The properties of `object`, in all its parts and branches.
    fn declarations(&self, object: &'a Value) -> Vec<(&'a String, &'a Value)> {
        let mut found = Vec::new();
        let mut seen = HashSet::new();
        let mut waiting = vec![object];
        while let Some(part) = waiting.pop() {
            found.extend(members(&part["properties"]));
            for inner in SAME_OBJECT.iter().filter_map(|keyword| part.get(keyword)) {
                waiting.extend(inner.as_array().map_or(std::slice::from_ref(inner), Vec::as_slice));
            }
            if let Some(name) = Schema::reference(part)
                && seen.insert(name)
            {
                waiting.extend(self.shared.get(name));
            }
        }
        found
    }

    /// Replaces the schemas of the file fields in `part`, and says whether it found any.
    /// A shared definition is copied in first, so that other tools keep theirs.
    fn rewrite(&self, part: &mut Value, fields: &BTreeMap<String, Field>, depth: usize, fuel: &mut usize) -> bool {
        if depth > MAX_DEPTH || *fuel == 0 {
            return false;
        }
        let target = Schema::reference(part).and_then(|name| self.shared.get(name));
        let Some(keywords) = part.as_object_mut() else { return false };
        *fuel -= 1;
        let mut changed = false;
        for (name, property) in keywords.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
            let field = fields.get(name).filter(|field| field.is_file);
            if let Some(offered) = field.and_then(|field| self.offered(name, property, field.takes_text)) {
                *property = offered;
                changed = true;
            }
        }
        for (_, inner) in keywords.iter_mut().filter(|(keyword, _)| SAME_OBJECT.contains(&keyword.as_str())) {
            let parts = match inner {
                Value::Array(parts) => parts.as_mut_slice(),
                only => std::slice::from_mut(only),
            };
            for part in parts {
                changed |= self.rewrite(part, fields, depth + 1, fuel);
            }
        }
        if let Some(mut copy) = target.cloned()
            && self.rewrite(&mut copy, fields, depth + 1, fuel)
            && let Value::Array(parts) = keywords.entry("allOf").or_insert(json!([]))
        {
            parts.push(copy);
            keywords.shift_remove("$ref");
            return true;
        }
        changed
    }

    /// The schema that stands for `property`, if that may hold a file.
    fn offered(&self, name: &str, property: &Value, takes_text: bool) -> Option<Value> {
        let forms = self.forms(property);
        let holds_file = |form: &Value| self.item_forms(form).iter().any(|item| self.is_file(name, item));
        if !forms.iter().any(|form| holds_file(form)) {
            return None;
        }
        let single = |form: &Value| {
            if !self.is_file(name, form) {
                return form.clone();
            }
            if !takes_text {
                return file_schema();
            }
            // A field that takes text as well takes a file only as an object, since base64 would look like text.
            let mut file = file_object();
            file["description"] = "A file: an object with either `text` or `base64`.".into();
            file
        };
        let offer = |form: &Value| {
            if !is_list(form) || !holds_file(form) {
                return single(form);
            }
            let mut list = form.clone();
            list["items"] = Schema::any_of(self.item_forms(form).into_iter().map(single));
            list
        };
        let mut offered = Schema::any_of(forms.into_iter().map(offer));
        if let Some(about) = property["description"].as_str().filter(|about| offered["description"] != *about) {
            offered["description"] =
                format!("{about} {}", offered["description"].as_str().unwrap_or_default()).trim().into();
        }
        Some(offered)
    }

    /// Whether `form` is a file. OpenAPI 3.1 marks one by giving it no type, and its part a type of bytes.
    fn is_file(&self, name: &str, form: &Value) -> bool {
        let is_untyped = members(form).all(|(keyword, _)| matches!(keyword.as_str(), "description" | "deprecated"));
        let part_types = self.encodings[name]["contentType"].as_str();
        let holds_bytes = |listed: &str| listed.split(',').any(|part_type| Encoding::of(part_type) == Encoding::Binary);
        is_bytes(form) || (is_untyped && part_types.is_some_and(holds_bytes))
    }

    /// The forms of a list's items, or any other form alone.
    fn item_forms<'s>(&self, form: &'s Value) -> Vec<&'s Value>
    where
        'a: 's,
    {
        if is_list(form) { self.forms(&form["items"]) } else { vec![form] }
    }

    /// Each form other than null that a value may take.
    fn forms<'s>(&self, schema: &'s Value) -> Vec<&'s Value>
    where
        'a: 's,
    {
        let mut fuel = MAX_SCHEMAS;
        forms(schema, self.shared, 0, &mut fuel)
    }
}

fn forms<'a>(schema: &'a Value, shared: &'a Definitions, depth: usize, fuel: &mut usize) -> Vec<&'a Value> {
    if is_bytes(schema) || schema.get("items").is_some() || depth > MAX_DEPTH || *fuel == 0 {
        return vec![schema];
    }
    *fuel -= 1;
    let branches = items(&schema["anyOf"]).chain(items(&schema["oneOf"])).filter(|branch| branch["type"] != "null");
    let chosen: Vec<_> = branches.flat_map(|branch| forms(branch, shared, depth + 1, fuel)).collect();
    if !chosen.is_empty() {
        return chosen;
    }
    let parts = Schema::reference(schema).and_then(|name| shared.get(name)).into_iter().chain(items(&schema["allOf"]));
    // Of the parts that all apply, the one that says most about being a file or a list stands for the value.
    let clarity = |form: &&Value| (is_bytes(form), form.get("items").is_some(), form.get("type").is_some());
    let clearest =
        parts.map(|part| forms(part, shared, depth + 1, fuel)).max_by_key(|forms| forms.iter().map(clarity).max());
    clearest.unwrap_or_else(|| vec![schema])
}

fn is_list(form: &Value) -> bool {
    has_type(form, "array") || form.get("items").is_some()
}
