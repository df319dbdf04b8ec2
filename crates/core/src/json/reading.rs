//! Reads JSON text into values that equal it, whatever its members are called.
//!
//! `serde_json` takes an object whose first key is one of its private markers for a number, or for further
//! JSON. So all JSON that a caller or an upstream wrote is read by [`parse`], and every field that holds some by [`exact`].

use std::fmt;

use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Number, Value};

/// The value that `text` spells.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text).map(|Exact(value)| value)
}

/// For `deserialize_with`, on a field that holds JSON values. It must not lie within a `flatten` or an untagged enum,
/// where a number can no longer be told from an object.
pub fn exact<'de, D: Deserializer<'de>, T: Tree>(deserializer: D) -> Result<T, D::Error> {
    let Exact(value) = Exact::deserialize(deserializer)?;
    T::from_value(value).map_err(|wanted| D::Error::custom(format!("expected {wanted}")))
}

/// A type that is made of JSON values.
pub trait Tree: Sized {
    /// `value` as this type, or what it should have been.
    fn from_value(value: Value) -> Result<Self, &'static str>;
}

impl Tree for Value {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        Ok(value)
    }
}

impl Tree for Vec<Value> {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        if let Value::Array(items) = value { Ok(items) } else { Err("a list") }
    }
}

impl Tree for Map<String, Value> {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        if let Value::Object(members) = value { Ok(members) } else { Err("an object") }
    }
}

impl<T: Tree> Tree for Option<T> {
    fn from_value(value: Value) -> Result<Self, &'static str> {
        if value.is_null() { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

struct Exact(Value);

impl<'de> Deserialize<'de> for Exact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor).map(Self)
    }
}

struct ValueVisitor;

impl<'de> Visitor<'de> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_i128<E>(self, number: i128) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u128<E>(self, number: u128) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Exact(item)) = list.next_element()? {
            items.push(item);
        }
        // The spare room of many short lists would be most of a tree.
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = map.next_key()? {
            let Key::Name(name) = key else {
                let digits: String = map.next_value()?;
                return digits.parse::<Number>().map(Value::Number).map_err(A::Error::custom);
            };
            let Exact(member) = map.next_value()?;
            // A map would otherwise begin with room for three members.
            if members.is_empty() {
                members = Map::with_capacity(1);
            }
            members.insert(name, member);
        }
        Ok(Value::Object(members))
    }
}

/// `serde_json` hands over a number with all its digits as a map with one key. Asked for an option, a real key answers
/// with `Some`, and that one with its bare text. The property test of stored values holds the library to this.
enum Key {
    Name(String),
    OfNumber,
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_option(KeyVisitor)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = Key;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a member's name")
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Key, D::Error> {
        String::deserialize(deserializer).map(Key::Name)
    }

    fn visit_str<E>(self, _: &str) -> Result<Key, E> {
        Ok(Key::OfNumber)
    }
}
