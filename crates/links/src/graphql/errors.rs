//! What a server's errors prove: those beside `data`, and those that a mutation's payload lists.

use apollo_compiler::Schema;
use apollo_compiler::ast::FieldDefinition;
use reach_core::envelope::{self, Cause};
use reach_core::json::plain;
use serde_json::{Value, json};

use crate::fault::Fault;

/// The members of a payload that are there whether or not the mutation has worked.
const ALWAYS_THERE: [&str; 2] = ["__typename", "clientMutationId"];

/// A list of errors in a mutation's payload, such as `userErrors`.
pub(super) struct Complaints {
    name: String,
    /// What selects it under a name of the gateway's own, for a selection that has left it out.
    pub(super) selection: String,
}

impl Complaints {
    /// Those in the payload of the mutation `field`.
    pub(super) fn of(field: &FieldDefinition, schema: &Schema) -> Vec<Self> {
        if field.ty.is_list() {
            return Vec::new();
        }
        let Some(payload) = schema.get_object(field.ty.inner_named_type()) else {
            return Vec::new();
        };
        let list_of = |member: &FieldDefinition| {
            let name = member.name.as_str();
            let is_named_so = name == "errors" || name.to_lowercase().ends_with("usererrors");
            if !is_named_so || !member.ty.is_list() || !member.arguments.is_empty() {
                return None;
            }
            let item = member.ty.inner_named_type();
            let is_plain = |name: &&str| {
                let field = schema.type_field(item, name).ok();
                field.is_some_and(|field| {
                    schema.types.get(field.ty.inner_named_type()).is_some_and(|kind| kind.is_leaf())
                })
            };
            let members: Vec<&str> = ["message", "code", "field"].into_iter().filter(is_plain).collect();
            let below = if schema.types.get(item)?.is_leaf() {
                String::new()
            } else if members.is_empty() {
                " { __typename }".to_owned()
            } else {
                format!(" {{ {} }}", members.join(" "))
            };
            Some(Self { name: name.to_owned(), selection: format!("{}: {name}{below}", alias(name)) })
        };
        payload.fields.values().filter_map(|member| list_of(member)).collect()
    }

    /// Whether `selection` has this list at its top level, under its own name.
    pub(super) fn is_in(&self, selection: &str) -> bool {
        let spaced = selection.replace('{', " { ").replace('}', " } ").replace(',', " ");
        let mut depth = 0;
        let mut is_aliased = false;
        for word in spaced.lines().flat_map(|line| line.split('#').next()).flat_map(str::split_whitespace) {
            match word {
                "{" => depth += 1,
                "}" => depth -= 1,
                _ if depth == 1 && word == self.name && !is_aliased => return true,
                _ => {}
            }
            is_aliased = word.ends_with(':');
        }
        false
    }

    /// Takes the gateway's own copies of these `lists` out of `payload`, and gives their errors.
    pub(super) fn take_all(lists: &[Self], payload: &mut Value) -> Vec<Value> {
        let mut errors = Vec::new();
        for list in lists {
            let own = payload.as_object_mut().and_then(|members| members.shift_remove(&alias(&list.name)));
            let listed = own.as_ref().and_then(Value::as_array).or(payload[&list.name].as_array());
            errors.extend(listed.into_iter().flatten().cloned());
        }
        errors
    }

    /// Whether `payload` has anything but these `lists`.
    pub(super) fn leave_a_result(lists: &[Self], payload: &Value) -> bool {
        let mut members = payload.as_object().into_iter().flatten();
        members.any(|(name, value)| {
            let is_blank = value.is_null() || *value == false || *value == json!([]);
            !is_blank && !ALWAYS_THERE.contains(&name.as_str()) && lists.iter().all(|list| list.name != *name)
        })
    }
}

/// The fault of a mutation that gave only these errors in its payload.
pub(super) fn refusal(errors: &[Value]) -> Fault {
    let words = in_words(errors);
    // The `field` of an error may be called anything.
    let texts: Vec<_> =
        errors.iter().map(|error| json!([error["code"], error.get("message").unwrap_or(error)])).collect();
    match envelope::cause_in(&json!({ "errors": texts })) {
        Cause::TimedOut => Fault::Interrupted(words),
        Cause::Internal => Fault::Erred(words),
        Cause::Throttled => Fault::Busy(words),
        Cause::Forbidden => Fault::Forbidden(words),
        // These lists are about the arguments, and any token that they speak of is one of those.
        Cause::StaleToken | Cause::Unauthorized | Cause::Absent | Cause::Rejected => Fault::Rejected(words),
    }
}

/// The fault of an operation whose root field gave nothing. `has_data` says that the reply has `data` at all.
///
/// By the specification, a server leaves that out only if it has not begun to execute. Some leave it out for any error,
/// so it takes a known code, or a place in the query's text, to show that the request itself was refused.
pub(super) fn fault(errors: &[Value], has_data: bool) -> Fault {
    let words = in_words(errors);
    let depth = errors.iter().filter_map(|error| error["path"].as_array()).map(Vec::len).max().unwrap_or(0);
    let code = match errors.first() {
        Some(error) if errors.len() == 1 || depth == 0 => {
            error["extensions"]["code"].as_str().or(error["type"].as_str())
        }
        _ => None,
    };
    let points_into_query = !has_data && depth == 0 && errors.iter().all(|error| error["locations"].is_array());
    // The names in lower case are Hasura's.
    match code.unwrap_or_default() {
        // An error below the root field comes after that has run.
        _ if depth > 1 => Fault::Interrupted(words),
        "UNAUTHENTICATED" | "invalid-jwt" | "invalid-headers" => Fault::Unauthorized(words),
        "FORBIDDEN" | "ACCESS_DENIED" | "access-denied" | "permission-error" => Fault::Forbidden(words),
        "NOT_FOUND" => Fault::Absent(words),
        "GRAPHQL_VALIDATION_FAILED" | "GRAPHQL_PARSE_FAILED" => Fault::Misconfigured(words),
        "THROTTLED" | "RATE_LIMITED" => Fault::Busy(words),
        "BAD_USER_INPUT" | "validation-failed" | "parse-failed" | "constraint-violation" => Fault::Rejected(words),
        "INTERNAL_SERVER_ERROR" if depth == 0 => Fault::Erred(words),
        _ if points_into_query => Fault::Rejected(words),
        // The server has stopped waiting for something behind it, which may go on.
        code if envelope::names_time_out(&format!("{code} {words}")) => Fault::Failed(words),
        _ => Fault::Declined(words),
    }
}

pub(super) fn in_words(errors: &[Value]) -> String {
    let told = |error: &Value| {
        let steps = error["path"].as_array().or(error["field"].as_array());
        let path = steps.map(|steps| format!(" (at {})", steps.iter().map(plain).collect::<Vec<_>>().join(".")));
        format!("{}{}", plain(error.get("message").unwrap_or(error)), path.unwrap_or_default())
    };
    errors.iter().map(told).collect::<Vec<_>>().join("; ")
}

fn alias(name: &str) -> String {
    format!("reach_{name}")
}
