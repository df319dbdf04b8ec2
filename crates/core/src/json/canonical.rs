//! Digests of values that are borrowed, since a copy of large arguments would cost more than their digest.

use serde::{Serialize, Serializer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{compact, one_spelling};

/// A value that is written with the keys of each object in order.
#[derive(Clone, Copy)]
pub struct Canonical<'a> {
    value: &'a Value,
    respells: bool,
}

impl<'a> Canonical<'a> {
    /// With each number as it is spelt.
    pub fn of(value: &'a Value) -> Self {
        Self { value, respells: false }
    }

    /// With each number as [`respelled`](super::respelled) has it.
    pub fn respelled(value: &'a Value) -> Self {
        Self { value, respells: true }
    }
}

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let inner = |value| Self { value, ..*self };
        match self.value {
            Value::Array(items) => serializer.collect_seq(items.iter().map(inner)),
            Value::Object(members) => {
                let mut members: Vec<_> = members.iter().map(|(name, member)| (name, inner(member))).collect();
                members.sort_unstable_by_key(|(name, _)| *name);
                serializer.collect_map(members)
            }
            Value::Number(number) if self.respells => {
                one_spelling(number.as_str()).as_ref().unwrap_or(number).serialize(serializer)
            }
            scalar => scalar.serialize(serializer),
        }
    }
}

/// As [`digest`](super::digest), of something whose keys are in order already.
pub fn digest_in_order(value: &impl Serialize) -> String {
    hex::encode(Sha256::digest(compact(value)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::json::{digest, parse, respelled};

    /// Stored keys of writes are such digests, so they must never change.
    #[test]
    fn a_borrowed_value_has_the_digest_of_its_copy() {
        let value = parse(r#"{"z":[5.0,{"é":-0,"b":1E2,"B":12345678901234567890123}],"a":"\n","":null}"#).unwrap();
        assert_eq!(digest_in_order(&("x", Canonical::of(&value))), digest(json!(["x", value])));
        assert_eq!(digest_in_order(&("x", Canonical::respelled(&value))), digest(json!(["x", respelled(&value)])));
    }
}
