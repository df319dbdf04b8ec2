//! Messages as JSON Schema, by protobuf's JSON mapping.

use std::collections::HashMap;
use std::sync::Arc;

use prost_reflect::{DescriptorPool, FieldDescriptor, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use reach_core::text::one_line;
use reach_core::{Definitions, Schema};
use serde_json::{Map, Value, json};

use crate::parameters::object;

/// The argument that is the whole request, if that is no plain object in JSON.
pub(super) const WHOLE: &str = "body";

pub(super) struct Schemas {
    /// By the file, and the path of what they describe.
    comments: HashMap<(String, Vec<i32>), String>,
    definitions: Arc<Definitions>,
}

impl Schemas {
    pub(super) fn new(pool: &DescriptorPool) -> Self {
        let mut schemas = Self { comments: HashMap::new(), definitions: Arc::default() };
        for file in pool.file_descriptor_protos() {
            for place in file.source_code_info.iter().flat_map(|source| &source.location) {
                let comment = place.leading_comments.as_ref().or(place.trailing_comments.as_ref());
                schemas
                    .comments
                    .extend(comment.map(|comment| ((file.name().to_owned(), place.path.clone()), one_line(comment))));
            }
        }
        schemas.definitions = Arc::new(
            pool.all_messages().map(|message| (message.full_name().to_owned(), schemas.of_message(&message))).collect(),
        );
        schemas
    }

    pub(super) fn arguments(&self, message: &MessageDescriptor) -> Schema {
        let root = match well_known(message) {
            Some(whole) => object(Map::from_iter([(WHOLE.to_owned(), whole)]), vec![WHOLE]),
            None => self.of_message(message),
        };
        Schema { root, definitions: self.definitions.clone() }
    }

    pub(super) fn description(&self, method: &MethodDescriptor) -> String {
        self.comment(&method.parent_file(), method.path()).unwrap_or_else(|| method.full_name().to_owned())
    }

    fn comment(&self, file: &FileDescriptor, path: &[i32]) -> Option<String> {
        self.comments.get(&(file.name().to_owned(), path.to_vec())).cloned()
    }

    fn of_message(&self, message: &MessageDescriptor) -> Value {
        let fields: Vec<FieldDescriptor> = message.fields().collect();
        let properties = fields.iter().map(|field| (field.json_name().to_owned(), self.of_field(field))).collect();
        object(properties, fields.iter().filter(|field| field.is_required()).map(FieldDescriptor::json_name).collect())
    }

    fn of_field(&self, field: &FieldDescriptor) -> Value {
        let mut schema = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                json!({ "type": "object", "additionalProperties": of_kind(&entry.map_entry_value_field().kind()) })
            }
            kind if field.is_list() => json!({ "type": "array", "items": of_kind(&kind) }),
            kind => of_kind(&kind),
        };
        // Model vendors refuse a `oneOf` at the root, so the choice is told in words, and checked when the message is built.
        let members = field
            .containing_oneof()
            .map(|oneof| oneof.fields().map(|member| member.json_name().to_owned()).collect::<Vec<_>>());
        let choice = members
            .filter(|members| members.len() > 1)
            .map(|members| format!("Give at most one of {}.", members.join(", ")));
        let own = schema["description"].as_str().map(str::to_owned);
        let words: Vec<String> =
            [self.comment(&field.parent_file(), field.path()), own, choice].into_iter().flatten().collect();
        if !words.is_empty() {
            schema["description"] = json!(words.join(" "));
        }
        schema
    }
}

pub(super) fn goes_whole(message: &MessageDescriptor) -> bool {
    well_known(message).is_some()
}

fn of_kind(kind: &Kind) -> Value {
    match kind {
        Kind::Double | Kind::Float => json!({ "type": "number" }),
        Kind::Int32 | Kind::Sint32 | Kind::Sfixed32 => json!({ "type": "integer" }),
        Kind::Uint32 | Kind::Fixed32 => json!({ "type": "integer", "minimum": 0 }),
        // Replies have these as text, and a client in JavaScript can keep their digits in no other way.
        Kind::Int64 | Kind::Sint64 | Kind::Sfixed64 | Kind::Uint64 | Kind::Fixed64 => {
            json!({ "type": ["integer", "string"], "pattern": r"^-?\d+$" })
        }
        Kind::Bool => json!({ "type": "boolean" }),
        Kind::String => json!({ "type": "string" }),
        Kind::Bytes => json!({ "type": "string", "contentEncoding": "base64" }),
        Kind::Enum(choices) if choices.full_name() == "google.protobuf.NullValue" => json!({ "type": "null" }),
        Kind::Enum(choices) => {
            json!({ "type": "string", "enum": choices.values().map(|choice| choice.name().to_owned()).collect::<Vec<_>>() })
        }
        Kind::Message(message) => {
            well_known(message).unwrap_or_else(|| json!({ "$ref": Schema::reference_to(message.full_name()) }))
        }
    }
}

/// The schema of a message that has a JSON form of its own.
fn well_known(message: &MessageDescriptor) -> Option<Value> {
    Some(match message.full_name().strip_prefix("google.protobuf.")? {
        "Timestamp" => json!({ "type": "string", "format": "date-time" }),
        "Duration" => {
            json!({ "type": "string", "pattern": r"^-?\d+(\.\d{1,9})?s$", "description": "Seconds, such as 1.5s." })
        }
        "FieldMask" => json!({ "type": "string", "description": "The names of fields, joined by commas." }),
        "Struct" => json!({ "type": "object", "additionalProperties": true }),
        "Any" => json!({ "type": "object", "required": ["@type"], "additionalProperties": true }),
        "ListValue" => json!({ "type": "array" }),
        "Value" => json!({}),
        "DoubleValue" | "FloatValue" | "Int64Value" | "UInt64Value" | "Int32Value" | "UInt32Value" | "BoolValue"
        | "StringValue" | "BytesValue" => of_kind(&message.get_field(1)?.kind()),
        _ => return None,
    })
}
