//! What a schema asks of one value, with references followed and unions spelled out.
//!
//! A shape may accept more than its schema does, never less. So a value that a shape refuses is
//! certainly invalid, which is why repair never touches a valid one.

use std::collections::HashSet;
use std::hash::Hash;

use reach_core::Schema;
use reach_core::work::{self, charge};
use serde_json::Value;

use crate::convert::whole_digits;
use crate::path::{Path, Step};
use crate::validator::Keywords;

/// A union with more branches than this is treated as accepting anything.
const MAX_BRANCHES: usize = 256;
const MAX_NODES: usize = 4096;
const MAX_DEPTH: usize = 32;

/// How many choices are compared with a text in one step of work.
const CHOICES_PER_STEP: usize = 8;

/// The alternatives, one of which a value must meet.
#[derive(Clone)]
pub(crate) struct Shape<'a> {
    schema: &'a Schema,
    keywords: &'a Keywords,
    pub(crate) branches: Vec<Branch<'a>>,
}

/// Schemas that must all hold.
#[derive(Clone, Default)]
pub(crate) struct Branch<'a>(Vec<&'a Value>);

impl<'a> Shape<'a> {
    pub(crate) fn root(schema: &'a Schema, keywords: &'a Keywords) -> Self {
        let mut fuel = MAX_NODES;
        Self { schema, keywords, branches: expand(schema, &schema.root, 0, &mut fuel) }
    }

    pub(crate) fn property(&self, name: &str) -> Self {
        charge(work::of_text(name) * self.branches.len());
        self.descend("object", |part| match part["properties"].get(name) {
            None if part.get("patternProperties").is_none() => part.get("additionalProperties"),
            declared => declared,
        })
    }

    pub(crate) fn item(&self, index: usize) -> Self {
        self.descend("array", |part| part["prefixItems"].get(index).or(part.get("items")))
    }

    /// The shape at `path`, narrowed on the way by the values that are there.
    pub(crate) fn at(&self, path: &Path, root: &Value) -> Self {
        let mut shape = self.clone();
        let mut value = root;
        for step in &path.0 {
            match step {
                Step::Name(name) => {
                    shape = shape.narrowed(value).property(name);
                    value = &value[name];
                }
                Step::Index(index) => {
                    shape = shape.item(*index);
                    value = &value[index];
                }
            }
        }
        shape
    }

    /// Leaves out the branches that an object cannot mean, by its tag and its required members.
    pub(crate) fn narrowed(&self, value: &Value) -> Self {
        let members = match value {
            Value::Object(members) if self.branches.len() > 1 => members,
            _ => return self.clone(),
        };
        let tag_fits = |branch: &Self| {
            members.iter().all(|(name, member)| {
                let wanted = branch.property(name);
                wanted.choices().is_none_or(|choices| choices.len() > 1) || wanted.fits(member)
            })
        };
        let is_complete =
            |branch: &Self| branch.branches.iter().flat_map(Branch::required).all(|n| members.contains_key(n));
        let objects = self.keeping(|branch| branch.fits(value));
        // A tag that fits no branch may be put right to mean any of them.
        let is_tagged = objects.each().any(|branch| tag_fits(&branch));
        if is_tagged { objects.keeping(tag_fits).keeping(is_complete) } else { objects }
    }

    /// Whether `value` itself could be right. What lies inside a list or an object is not looked at.
    pub(crate) fn fits(&self, value: &Value) -> bool {
        self.branches.iter().any(|branch| branch.fits(value, self.keywords))
    }

    pub(crate) fn allows(&self, kind: &str) -> bool {
        self.branches.iter().any(|branch| branch.allows(kind))
    }

    pub(crate) fn requires(&self, name: &str) -> bool {
        self.branches.iter().flat_map(Branch::required).any(|required| required == name)
    }

    pub(crate) fn property_names(&self) -> Vec<&'a str> {
        let parts = self.branches.iter().flat_map(|branch| branch.all("properties"));
        distinct(parts.filter_map(Value::as_object).flat_map(|properties| properties.keys().map(String::as_str)))
    }

    /// Every value that is allowed besides null, if they can be listed.
    pub(crate) fn choices(&self) -> Option<Vec<&'a Value>> {
        let branches = self.branches.iter().filter(|branch| branch.kinds() != ["null"]);
        let lists: Vec<_> = branches.map(Branch::choices).collect::<Option<_>>()?;
        let choices = distinct(lists.into_iter().flatten().filter(|choice| !choice.is_null()));
        if choices.is_empty() { None } else { Some(choices) }
    }

    /// The first value that any branch gives for `keyword`.
    pub(crate) fn keyword(&self, keyword: &str) -> Option<&'a Value> {
        self.branches.iter().find_map(|branch| branch.all(keyword).next())
    }

    /// Each branch as a shape of its own.
    pub(crate) fn each(&self) -> impl Iterator<Item = Self> {
        self.branches.iter().map(|branch| self.with(vec![branch.clone()]))
    }

    /// The branches that pass `test`, or all of them if none does.
    fn keeping(&self, test: impl Fn(&Self) -> bool) -> Self {
        let kept: Vec<_> = self.each().filter(test).flat_map(|shape| shape.branches).collect();
        if kept.is_empty() { self.clone() } else { self.with(kept) }
    }

    /// The shape inside a value of type `kind`. `child` picks the inner schema from each outer one.
    fn descend(&self, kind: &str, child: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let mut fuel = MAX_NODES;
        let mut branches = Vec::new();
        for branch in self.branches.iter().filter(|branch| branch.allows(kind)) {
            let mut inner = anything();
            for node in branch.0.iter().filter_map(|part| child(part)) {
                inner = both(inner, expand(self.schema, node, 0, &mut fuel));
            }
            branches.extend(inner);
        }
        self.with(if branches.len() > MAX_BRANCHES { anything() } else { branches })
    }

    fn with(&self, branches: Vec<Branch<'a>>) -> Self {
        Self { schema: self.schema, keywords: self.keywords, branches }
    }
}

impl<'a> Branch<'a> {
    pub(crate) fn all(&self, keyword: &str) -> impl Iterator<Item = &'a Value> {
        charge(self.0.len());
        self.0.iter().filter_map(move |part| part.get(keyword))
    }

    pub(crate) fn required(&self) -> impl Iterator<Item = &'a str> {
        self.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str).inspect(|_| charge(1))
    }

    /// The JSON types that are allowed; `integer` only where `number` is not.
    pub(crate) fn kinds(&self) -> Vec<&'static str> {
        let kinds = ["string", "number", "integer", "boolean", "array", "object", "null"].into_iter();
        kinds.filter(|kind| self.allows(kind) && !(*kind == "integer" && self.allows("number"))).collect()
    }

    pub(crate) fn choices(&self) -> Option<Vec<&'a Value>> {
        if let Some(only) = self.all("const").next() {
            return Some(vec![only]);
        }
        let listed = self.all("enum").find_map(Value::as_array)?;
        charge(listed.len() / CHOICES_PER_STEP);
        Some(listed.iter().collect())
    }

    fn allows(&self, kind: &str) -> bool {
        let covers = |name: &Value| name == kind || (name == "number" && kind == "integer");
        self.all("type").all(|names| names.as_array().map_or_else(|| covers(names), |names| names.iter().any(covers)))
    }

    fn fits(&self, value: &Value, keywords: &Keywords) -> bool {
        charge(value.as_number().map_or(1, |number| work::of_text(number.as_str())));
        let kind = match value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Number(number) if whole_digits(number.as_str()).is_some() => "integer",
            Value::Number(_) => "number",
            Value::String(_) => "string",
            Value::Array(_) => "array",
            Value::Object(_) => "object",
        };
        let meets =
            |keyword| self.all(keyword).filter_map(Value::as_str).all(|want| keywords.accept(keyword, want, value));
        self.allows(kind)
            && self.choices().is_none_or(|choices| choices.iter().any(|choice| may_equal(choice, value)))
            && (value != "" || self.all("minLength").all(|length| length == 0))
            && meets("format")
            && meets("pattern")
    }
}

/// Whether `value` could be `choice`. Numbers are compared by value, and lists and objects are left to the validator.
fn may_equal(choice: &Value, value: &Value) -> bool {
    match (choice, value) {
        (Value::Number(choice), Value::Number(value)) => {
            charge(work::of_text(value.as_str()));
            choice.as_f64() == value.as_f64()
        }
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => true,
        _ => choice == value,
    }
}

/// The branches of `node`. Each schema that is visited takes one unit of `fuel`; without any, all is accepted.
fn expand<'a>(schema: &'a Schema, node: &'a Value, depth: usize, fuel: &mut usize) -> Vec<Branch<'a>> {
    if node == false {
        return Vec::new();
    }
    if *fuel == 0 || depth > MAX_DEPTH {
        return anything();
    }
    *fuel -= 1;
    charge(5);
    let mut branches = vec![Branch(vec![node])];
    for part in schema.target(node).into_iter().chain(node["allOf"].as_array().into_iter().flatten()) {
        branches = both(branches, expand(schema, part, depth + 1, fuel));
    }
    for union in [&node["anyOf"], &node["oneOf"]].into_iter().filter_map(Value::as_array) {
        branches = both(branches, union.iter().flat_map(|part| expand(schema, part, depth + 1, fuel)).collect());
    }
    branches
}

fn anything<'a>() -> Vec<Branch<'a>> {
    vec![Branch::default()]
}

/// The branches of a value that must meet one of `left` and one of `right`. If they are too many, `right` is ignored.
fn both<'a>(left: Vec<Branch<'a>>, right: Vec<Branch<'a>>) -> Vec<Branch<'a>> {
    if left.len() * right.len() > MAX_BRANCHES {
        return left;
    }
    charge(left.len() * right.len());
    left.iter().flat_map(|a| right.iter().map(move |b| Branch([a.0.as_slice(), b.0.as_slice()].concat()))).collect()
}

/// `items` without repeats, in order. It hashes, since a long list of choices passes here for every repaired value.
pub(crate) fn distinct<T: Clone + Eq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().inspect(|_| charge(1)).filter(|item| seen.insert(T::clone(item))).collect()
}
