//! JSON as the validator sees it. Every look at a value is charged for, so that no schema and no value can make
//! validation run on without end.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::HashSet;

use jsonschema::JsonType;
use jsonschema::json::{Array, Json, Node, NodeIdentity, Object, cmp};
use reach_core::json::Canonical;
use reach_core::work::{self, charge};
use serde_json::{Map, Number, Value};

use super::backtracking::Backtracking;

/// The steps of making one error, which also pay for its memory.
const ERROR_STEPS: usize = 200;

/// The steps of copying or respelling one value.
const COPY_STEPS: usize = 10;

/// Once there are this many errors, only the first items of each list are looked at. More would only be thrown away.
const ENOUGH_ERRORS: usize = 2000;
const FIRST_ITEMS: usize = 100;

/// The longest text that an error holds.
const QUOTED_BYTES: usize = 256;

static NULL: Value = Value::Null;

/// The representation.
pub(super) struct Metered;

/// One run of the validator.
pub(super) struct Run<'a> {
    root: &'a Value,
    /// The schema's patterns for names that can backtrack.
    name_patterns: &'a [Backtracking],
    errors: Cell<usize>,
}

/// A value, a list or an object within a run.
pub(super) struct Part<'a, T: ?Sized> {
    inner: &'a T,
    /// The length of the names that lead here and that the schema has not chosen. An error holds a copy of them.
    path_bytes: usize,
    run: &'a Run<'a>,
}

impl<'a> Run<'a> {
    pub(super) fn new(root: &'a Value, name_patterns: &'a [Backtracking]) -> Self {
        Self { root, name_patterns, errors: Cell::new(0) }
    }

    pub(super) fn root(&'a self) -> Part<'a, Value> {
        Part { inner: self.root, path_bytes: 0, run: self }
    }
}

impl<'a, T: ?Sized> Part<'a, T> {
    /// What is there, for one step.
    fn look(&self) -> &'a T {
        charge(1);
        self.inner
    }

    fn with<U: ?Sized>(&self, inner: &'a U) -> Part<'a, U> {
        Part { inner, path_bytes: self.path_bytes, run: self.run }
    }
}

impl<T: ?Sized> Clone for Part<'_, T> {
    fn clone(&self) -> Self {
        self.with(self.inner)
    }
}

impl Json for Metered {
    type Node<'a> = Part<'a, Value>;
    type PreparedKey = String;
    type StringBuffer = ();

    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), name: &str, check: impl FnOnce(Self::Node<'_>) -> T) -> T {
        let name = Value::from(name);
        check(Run::new(&name, &[]).root())
    }
}

impl<'a> Node<'a, Metered> for Part<'a, Value> {
    type Object = Part<'a, Map<String, Value>>;
    type Array = Part<'a, [Value]>;
    type Number = &'a Number;

    fn as_object(&self) -> Option<Self::Object> {
        self.look().as_object().map(|members| self.with(members))
    }

    fn as_array(&self) -> Option<Self::Array> {
        self.look().as_array().map(|items| self.with(items.as_slice()))
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = self.look().as_str()?;
        charge(work::of_text(text));
        Some(text.into())
    }

    fn as_number(&self) -> Option<&'a Number> {
        let number = self.look().as_number()?;
        charge(steps_of_arithmetic(number));
        Some(number)
    }

    fn as_boolean(&self) -> Option<bool> {
        self.look().as_bool()
    }

    fn is_null(&self) -> bool {
        self.look().is_null()
    }

    fn json_type(&self) -> JsonType {
        match self.look() {
            Value::Null => JsonType::Null,
            Value::Bool(_) => JsonType::Boolean,
            Value::Number(_) => JsonType::Number,
            Value::String(_) => JsonType::String,
            Value::Array(_) => JsonType::Array,
            Value::Object(_) => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        charge(work::of_value(expected) + self.inner.as_number().map_or(0, steps_of_arithmetic));
        cmp::equal(self.inner, expected)
    }

    /// The library asks for this once for each error, and copies it for each that lies inside a union. So only the
    /// root, in which it looks places up, and small values are given as they are. An error's path tells the rest.
    fn to_value(&self) -> Cow<'a, Value> {
        charge(ERROR_STEPS + self.path_bytes);
        self.run.errors.set(self.run.errors.get() + 1);
        if std::ptr::eq(self.inner, self.run.root) {
            charge(work::of_value(self.inner) * COPY_STEPS);
            return Cow::Borrowed(self.inner);
        }
        match self.inner {
            Value::Array(_) | Value::Object(_) => Cow::Borrowed(&NULL),
            Value::String(text) if text.len() > QUOTED_BYTES => Cow::Borrowed(&NULL),
            small => Cow::Borrowed(small),
        }
    }

    fn identity(&self) -> Option<NodeIdentity> {
        Some(NodeIdentity::new(std::ptr::from_ref(self.look()).addr()))
    }
}

impl<'a> Object<'a, Metered> for Part<'a, Map<String, Value>> {
    type Node = Part<'a, Value>;
    type MemberName = &'a str;
    type MembersIter = Members<'a>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn get(&self, key: &String) -> Option<Self::Node> {
        self.look().get(key).map(|member| self.with(member))
    }

    fn members(&self) -> Members<'a> {
        Members { rest: self.inner.iter(), owner: self.clone() }
    }
}

pub(super) struct Members<'a> {
    rest: serde_json::map::Iter<'a>,
    owner: Part<'a, Map<String, Value>>,
}

impl<'a> Iterator for Members<'a> {
    type Item = (&'a str, Part<'a, Value>);

    fn next(&mut self) -> Option<Self::Item> {
        let (name, member) = self.rest.next()?;
        charge(work::of_text(name));
        for pattern in self.owner.run.name_patterns {
            pattern.charge_for(name);
        }
        Some((name, Part { path_bytes: self.owner.path_bytes + name.len(), ..self.owner.with(member) }))
    }
}

impl<'a> Array<'a, Metered> for Part<'a, [Value]> {
    type Node = Part<'a, Value>;
    type ElementsIter = Items<'a>;

    fn len(&self) -> usize {
        self.inner.len()
    }

    fn elements(&self) -> Items<'a> {
        Items { list: self.clone(), position: 0 }
    }

    /// The library's own check hashes a number as a float, so long numbers that differ little are all compared in pairs.
    fn is_unique(&self) -> bool {
        let mut seen = HashSet::new();
        self.inner.iter().all(|item| {
            charge(work::of_value(item) * COPY_STEPS);
            seen.insert(serde_json::to_string(&Canonical::respelled(item)).unwrap_or_default())
        })
    }
}

pub(super) struct Items<'a> {
    list: Part<'a, [Value]>,
    position: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Part<'a, Value>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position >= FIRST_ITEMS && self.list.run.errors.get() >= ENOUGH_ERRORS {
            return None;
        }
        let item = self.list.look().get(self.position)?;
        self.position += 1;
        Some(self.list.with(item))
    }
}

/// Exact arithmetic takes time in proportion to the square of a number's length, written out.
fn steps_of_arithmetic(number: &Number) -> usize {
    let (digits, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
    let length = digits.len().saturating_add(exponent.parse().map_or(usize::MAX, isize::unsigned_abs));
    1 + length.saturating_mul(length) / 32
}
