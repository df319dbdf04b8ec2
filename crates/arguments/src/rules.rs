//! What an operator says about single arguments, beyond their schema.

use reach_core::{Context, Definitions, Schema};
use serde_json::{Map, Value, json};

use crate::convert::narrow;
use crate::formats::Format;
use crate::path::{Path, Step};

/// How many references and unions are looked through to find the member that a rule names.
pub(crate) const MAX_HOPS: usize = 6;

/// An operator's settings for one argument.
#[derive(Debug, Clone, Default)]
pub struct Rule {
    /// What the argument is called in a question.
    pub title: Option<String>,
    /// Replaces the schema's description.
    pub description: Option<String>,
    /// Other spellings, each with the value that it means.
    pub aliases: Vec<(String, Value)>,
    /// Leave out an optional value that is none of the choices.
    pub drop_invalid: bool,
    /// Used when the model gives no value.
    pub default: Option<Value>,
    /// Ask for a missing value, instead of using a default or doing without.
    pub ask: bool,
    /// A strict format.
    pub format: Option<Format>,
    /// The value comes from the gateway, and the model does not see the argument.
    pub supplied: Option<Supplied>,
}

/// A value that the model cannot choose.
#[derive(Debug, Clone)]
pub enum Supplied {
    /// Always this.
    Fixed(Value),
    /// Taken from the verified context.
    Bound(Binding),
}

/// A part of the verified context.
#[derive(Debug, Clone)]
pub enum Binding {
    /// The authenticated caller's name.
    Caller,
    /// The user's id.
    User,
    /// One of the user's attributes.
    Attribute(String),
}

impl Rule {
    /// The form in which two spellings of an alias are the same.
    pub fn spelling(text: &str) -> String {
        narrow(text).replace(char::is_whitespace, "").to_lowercase()
    }
}

impl Supplied {
    /// The value, or the part of the context that is missing.
    pub(crate) fn value(&self, caller: &str, context: &Context) -> Result<Value, String> {
        let (value, source) = match self {
            Self::Fixed(value) => return Ok(value.clone()),
            Self::Bound(Binding::Caller) => return Ok(caller.into()),
            Self::Bound(Binding::User) => (context.user.clone().map(Value::from), "user".to_owned()),
            Self::Bound(Binding::Attribute(name)) => {
                (context.attributes.as_ref().and_then(|all| all.get(name)).cloned(), format!("attributes.{name}"))
            }
        };
        // An empty value would be sent as no filter at all.
        let is_empty = |value: &Value| value.is_null() || value == "" || *value == json!([]) || *value == json!({});
        value.filter(|value| !is_empty(value)).ok_or(source)
    }
}

/// Rules by the names that lead to their argument.
#[derive(Debug, Default)]
pub(crate) struct Rules(pub(crate) Vec<(Vec<String>, Rule)>);

impl Rules {
    pub(crate) fn get(&self, path: &Path) -> Option<&Rule> {
        self.0.iter().find(|(names, _)| names.iter().eq(path.names())).map(|(_, rule)| rule)
    }
}

/// Calls `change` on each object schema that declares the member at `names`, and says whether any does.
/// A shared definition on the way is copied in first, so that other tools keep theirs.
pub(crate) fn edit_owner(schema: &mut Schema, names: &[String], change: &impl Fn(&mut Value, &str)) -> bool {
    edit_within(&mut schema.root, &schema.definitions, names, 0, change)
}

fn edit_within(
    node: &mut Value,
    shared: &Definitions,
    names: &[String],
    hops: usize,
    change: &impl Fn(&mut Value, &str),
) -> bool {
    if hops > MAX_HOPS {
        return false;
    }
    let Some((name, rest)) = names.split_first() else { return false };
    let mut found = match node.get_mut("properties").and_then(|properties| properties.get_mut(name)) {
        Some(member) if !rest.is_empty() => edit_within(member, shared, rest, 0, change),
        Some(_) => {
            change(node, name);
            true
        }
        None => false,
    };
    let target = Schema::reference(node).and_then(|name| shared.get(name)).cloned();
    let Some(keywords) = node.as_object_mut() else { return found };
    for (keyword, value) in keywords.iter_mut() {
        let parts = match (keyword.as_str(), value) {
            ("allOf" | "anyOf" | "oneOf", Value::Array(parts)) => parts.as_mut_slice(),
            ("items", item) => std::slice::from_mut(item),
            _ => continue,
        };
        for part in parts {
            found |= edit_within(part, shared, names, hops + 1, change);
        }
    }
    if let Some(mut target) = target
        && edit_within(&mut target, shared, names, hops + 1, change)
    {
        keywords.shift_remove("$ref");
        list_mut(keywords, "allOf", |parts| parts.push(target));
        found = true;
    }
    found
}

/// Adds `name` to an object schema's `required`, or takes it out.
pub(crate) fn set_required(owner: &mut Value, name: &str, required: bool) {
    let Some(keywords) = owner.as_object_mut() else { return };
    list_mut(keywords, "required", |names| {
        names.retain(|other| other != name);
        if required {
            names.push(name.into());
        }
    });
    if !required && let Some(Value::Object(dependents)) = keywords.get_mut("dependentRequired") {
        for names in dependents.values_mut().filter_map(Value::as_array_mut) {
            names.retain(|other| other != name);
        }
    }
}

/// Changes the list under `keyword`, which is made if it is missing and removed if it ends up empty.
pub(crate) fn list_mut(keywords: &mut Map<String, Value>, keyword: &str, change: impl FnOnce(&mut Vec<Value>)) {
    if let Value::Array(list) = keywords.entry(keyword).or_insert(json!([])) {
        change(list);
        if list.is_empty() {
            keywords.shift_remove(keyword);
        }
    }
}

/// Calls `visit` on each value that should hold the member at `names`. Of the values that lead to
/// it, the last `creatable` are objects that are made if they are missing. A list never is.
pub(crate) fn each_owner(
    value: &mut Value,
    names: &[String],
    path: &Path,
    creatable: usize,
    visit: &mut impl FnMut(&mut Value, &Path),
) {
    match (value, names) {
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                each_owner(item, names, &path.with(Step::Index(index)), creatable, visit);
            }
        }
        (Value::Object(members), [name, rest @ ..]) if !rest.is_empty() => {
            if rest.len() <= creatable && members.get(name).is_none_or(Value::is_null) {
                members.insert(name.clone(), json!({}));
            }
            if let Some(member) = members.get_mut(name).filter(|member| !member.is_null()) {
                each_owner(member, rest, &path.child(name), creatable, visit);
            }
        }
        (owner, _) => visit(owner, path),
    }
}
