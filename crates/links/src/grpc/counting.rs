//! Counts the JSON values that a message will become, before it is decoded. Two bytes can stand for a whole object.

use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use reach_core::json::CONTAINER_VALUES;

/// The library decodes nothing deeper.
const MAX_DEPTH: usize = 100;

/// What follows a field's key.
enum Payload<'a> {
    Scalar,
    Delimited(&'a [u8]),
}

/// At least as many values as `message` has as JSON, in which the fields that it leaves out are written too.
pub(super) fn values(message: &[u8], descriptor: &MessageDescriptor) -> usize {
    count(message, descriptor, MAX_DEPTH)
}

fn count(mut message: &[u8], descriptor: &MessageDescriptor, depth_left: usize) -> usize {
    let always_written = descriptor.fields().filter(|field| !field.supports_presence()).count();
    let mut values = CONTAINER_VALUES + always_written;
    if depth_left == 0 {
        return values;
    }
    while let Some((number, payload)) = next_field(&mut message) {
        values += match (descriptor.get_field(number), payload) {
            (Some(field), Payload::Delimited(bytes)) => count_delimited(bytes, &field, depth_left),
            (Some(field), Payload::Scalar) => count_single(&field),
            (None, _) => 1,
        };
    }
    // The rest is a group or is broken. Any byte of it may be a value.
    values + message.len()
}

fn count_delimited(bytes: &[u8], field: &FieldDescriptor, depth_left: usize) -> usize {
    match field.kind() {
        Kind::Message(inner) if inner.full_name() == "google.protobuf.Any" => count_any(bytes, &inner, depth_left - 1),
        Kind::Message(inner) => count(bytes, &inner, depth_left - 1),
        Kind::String | Kind::Bytes => count_single(field),
        Kind::Float | Kind::Fixed32 | Kind::Sfixed32 => bytes.len() / 4,
        Kind::Double | Kind::Fixed64 | Kind::Sfixed64 => bytes.len() / 8,
        // Each varint ends with a byte whose high bit is clear.
        _ => bytes.iter().filter(|byte| **byte < 0x80).count(),
    }
}

/// A scalar adds nothing if its field is written anyway.
fn count_single(field: &FieldDescriptor) -> usize {
    usize::from(field.is_list() || field.supports_presence())
}

/// An `Any` is written as the message that it holds, whose type its first field names.
fn count_any(mut message: &[u8], any: &MessageDescriptor, depth_left: usize) -> usize {
    let mut name = "";
    let mut content: &[u8] = &[];
    while let Some(field) = next_field(&mut message) {
        match field {
            (1, Payload::Delimited(url)) => {
                name = str::from_utf8(url).unwrap_or_default().rsplit('/').next().unwrap_or_default();
            }
            (2, Payload::Delimited(bytes)) => content = bytes,
            _ => {}
        }
    }
    let inner = any.parent_pool().get_message_by_name(name);
    1 + inner.map_or(CONTAINER_VALUES, |inner| count(content, &inner, depth_left)) + message.len()
}

/// Takes the first field off `message`.
fn next_field<'a>(message: &mut &'a [u8]) -> Option<(u32, Payload<'a>)> {
    let (number, wire_type) = decode_key(message).ok()?;
    let length = match wire_type {
        WireType::Varint => return decode_varint(message).ok().map(|_| (number, Payload::Scalar)),
        WireType::ThirtyTwoBit => 4,
        WireType::SixtyFourBit => 8,
        WireType::LengthDelimited => usize::try_from(decode_varint(message).ok()?).ok()?,
        WireType::StartGroup | WireType::EndGroup => return None,
    };
    let bytes = message.split_off(..length)?;
    let payload = if wire_type == WireType::LengthDelimited { Payload::Delimited(bytes) } else { Payload::Scalar };
    Some((number, payload))
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_reflect::{DescriptorPool, DynamicMessage};
    use serde_json::json;

    use super::*;

    #[test]
    fn empty_messages_and_packed_numbers_count_as_what_they_become() {
        let source = r#"syntax = "proto3";
            message Row { int32 id = 1; string name = 2; }
            message Table { repeated Row rows = 1; repeated int32 numbers = 2; repeated string tags = 3; }"#;
        let file = protox::file::File::from_source("table.proto", source).unwrap();
        let mut pool = DescriptorPool::new();
        pool.add_file_descriptor_proto(file.file_descriptor_proto().clone()).unwrap();
        let table = pool.get_message_by_name("Table").unwrap();
        let cases = [
            (json!({}), 6),
            (json!({ "rows": [{}, {}] }), 16),
            (json!({ "rows": [{ "id": 1, "name": "a long name" }] }), 11),
            (json!({ "numbers": [1, 300, 70000], "tags": ["a", ""] }), 11),
        ];
        for (json, expected) in cases {
            let message = DynamicMessage::deserialize(table.clone(), &json).unwrap().encode_to_vec();
            assert_eq!(values(&message, &table), expected, "{json}");
        }
    }
}
