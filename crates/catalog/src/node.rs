//! A YAML file as a tree that remembers its lines.

use std::fmt;
use std::ops::Range;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Number, Value};
use serde_saphyr::Spanned;

#[derive(Debug, Clone)]
pub(crate) enum Node {
    Scalar(Value),
    List(Vec<Child>),
    Map(Vec<Child>),
}

/// A member of a map, or an item of a list, which has no key.
#[derive(Debug, Clone)]
pub(crate) struct Child {
    pub(crate) key: Option<String>,
    pub(crate) line: u64,
    pub(crate) node: Node,
    /// Where the value is written in the file.
    bytes: Range<usize>,
}

impl Child {
    fn new(key: Option<String>, line: u64, value: Spanned<Node>) -> Self {
        let span = value.defined.span();
        let start = span.byte_offset().unwrap_or(0) as usize;
        let length = span.byte_len().unwrap_or(0) as usize;
        Self { key, line, node: value.value, bytes: start..start + length }
    }
}

impl Node {
    pub(crate) const EMPTY: Self = Self::Scalar(Value::Null);

    /// Gives each decimal the digits that it has in `source`, which the parser's floats have lost: `1.10` may be a version.
    pub(crate) fn restore_digits(&mut self, source: &str) {
        let (Self::List(children) | Self::Map(children)) = self else { return };
        for Child { node, bytes, .. } in children {
            match (node, source.get(bytes.clone())) {
                (Self::Scalar(Value::Number(number)), Some(written)) if number.is_f64() => {
                    if let Ok(exact) = written.parse::<Number>()
                        && exact.as_f64() == number.as_f64()
                    {
                        *number = exact;
                    }
                }
                (node, _) => node.restore_digits(source),
            }
        }
    }

    pub(crate) fn member(&self, key: &str) -> Option<&Child> {
        let Self::Map(members) = self else { return None };
        members.iter().find(|member| member.key.as_deref() == Some(key))
    }

    /// Applies `patch` as JSON Merge Patch does: maps are merged, null removes, and all else replaces.
    pub(crate) fn merge(&mut self, patch: &Self) {
        let (Self::Map(members), Self::Map(changes)) = (&mut *self, patch) else {
            self.clone_from(patch);
            return;
        };
        for change in changes {
            match (members.iter().position(|member| member.key == change.key), &change.node) {
                (Some(at), Self::Scalar(Value::Null)) => {
                    members.remove(at);
                }
                (None, Self::Scalar(Value::Null)) => {}
                (Some(at), node) => {
                    members[at].line = change.line;
                    members[at].node.merge(node);
                }
                (None, _) => members.push(change.clone()),
            }
        }
    }

    pub(crate) fn to_value(&self) -> Value {
        match self {
            Self::Scalar(value) => value.clone(),
            Self::List(items) => items.iter().map(|item| item.node.to_value()).collect(),
            Self::Map(members) => {
                members.iter().map(|member| (member.key.clone().unwrap_or_default(), member.node.to_value())).collect()
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a YAML value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_bool<E>(self, value: bool) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Node, E> {
        Ok(Node::Scalar(Number::from_i128(value).into()))
    }

    fn visit_u128<E>(self, value: u128) -> Result<Node, E> {
        Ok(Node::Scalar(Number::from_u128(value).into()))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_str<E>(self, value: &str) -> Result<Node, E> {
        Ok(Node::Scalar(value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Node>>()? {
            items.push(Child::new(None, item.defined.line(), item));
        }
        Ok(Node::List(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut members = Vec::new();
        while let Some((key, node)) = map.next_entry::<Spanned<String>, Spanned<Node>>()? {
            members.push(Child::new(Some(key.value), key.defined.line(), node));
        }
        Ok(Node::Map(members))
    }
}

#[cfg(test)]
mod tests {
    use crate::document::parse_yaml;

    #[test]
    fn a_patch_merges_maps_removes_by_null_and_replaces_all_else() {
        let cases = [
            ("{ a: 1, b: 2 }", "{ b: 3, c: 4 }", "{ a: 1, b: 3, c: 4 }"),
            ("{ a: { b: 1, c: 2 } }", "{ a: { c: null }, d: null }", "{ a: { b: 1 } }"),
            ("{ a: [1, 2] }", "{ a: [3] }", "{ a: [3] }"),
            ("{ a: 1 }", "{ a: { b: 2 } }", "{ a: { b: 2 } }"),
        ];
        for (base, patch, expected) in cases {
            let mut node = parse_yaml(base).unwrap();
            node.merge(&parse_yaml(patch).unwrap());
            assert_eq!(node.to_value(), parse_yaml(expected).unwrap().to_value(), "{patch}");
        }
    }

    #[test]
    fn a_decimal_keeps_its_written_digits() {
        let value = parse_yaml("versions: [1.10, 2.0]").unwrap().to_value();
        assert_eq!(value.to_string(), r#"{"versions":[1.10,2.0]}"#);
    }
}
