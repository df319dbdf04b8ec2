//! Spreads a list over the placeholders of `IN (:name)`, and refuses one that would be compared as JSON text.
//!
//! As text, `[1,2]` equals no id, so `id <> :ids` would be true of every row.

use std::collections::BTreeSet;

use reach_core::{Unsendable, json};
use serde_json::Value;

use super::query::{Draft, Parameter, Piece, Values};
use super::roles::{Role, in_keywords, is_excluding};
use super::statement::{Dialect, Placeholder, Statement};
use super::values::{Bound, Declared, unsendable};

/// The most placeholders that SQLite takes. The servers take more, but one limit is easier to state.
const MAX_PARAMETERS: usize = 32_766;

/// Why the statement cannot work with any value of the parameter `name`. On PostgreSQL that depends on the column's type.
pub(super) fn misuse(statement: &Statement, name: &str, declared: &Declared) -> Option<String> {
    let is_misused = |placeholder: &Placeholder| match placeholder.role_of_text {
        Role::Compared { .. } | Role::Selected => declared.is_always(&["array", "object"]),
        Role::Member { .. } => declared.is_always(&["object"]),
        _ => false,
    };
    let as_json = match statement.dialect {
        Dialect::Postgres => return None,
        Dialect::MySql => format!("JSON_EXTRACT(:{name}, '$')"),
        Dialect::Sqlite => format!("json(:{name})"),
    };
    if !statement.uses_of(name).any(is_misused) {
        return None;
    }
    Some(format!(
        "`:{name}` is a list or an object, and would be compared as text; write `IN (:{name})` or \
             `NOT IN (:{name})` for a list's items, or `{as_json}` to compare it as JSON"
    ))
}

/// Refuses what only stands in for a list in `IN (…)`: nothing at all, or its JSON text.
pub(super) fn check_given(
    statement: &Statement,
    name: &str,
    declared: &Declared,
    value: &Value,
) -> Result<(), Unsendable> {
    let is_member = |placeholder: &Placeholder| matches!(placeholder.role, Role::Member { .. });
    let excludes = |placeholder: &Placeholder| is_excluding(&statement.tokens, placeholder.at);
    let is_spread = declared.may_be_list() && statement.uses_of(name).any(is_member);
    // A statement that looks at the list elsewhere too, as `:ids IS NULL OR …` does, provides for its absence.
    let is_needed = (is_spread || declared.is_always(&["array"]))
        && statement.uses_of(name).all(|placeholder| is_member(placeholder) || excludes(placeholder))
        && statement.uses_of(name).any(excludes);
    match value {
        // In `NOT IN`, NULL would match no row, and an empty list every row. Only the caller knows which is meant.
        Value::Null if is_needed => {
            let problem = "it names what is to be left out, so it must be given";
            Err(unsendable(name, problem, "a list, which may be empty to leave nothing out"))
        }
        Value::String(text) if is_spread && json::parse(text).is_ok_and(|parsed| parsed.is_array()) => Err(unsendable(
            name,
            "it is text that spells a list",
            "the list itself; or, to mean this text, a list of it",
        )),
        _ => Ok(()),
    }
}

/// Gives each item of a list in `IN (…)` a parameter of its own.
pub(super) fn expand(statement: &Statement, values: &Values<'_>, draft: &mut Draft) -> Result<(), Unsendable> {
    let mut lists = BTreeSet::new();
    for placeholder in &statement.placeholders {
        if let Role::Member { open, .. } = placeholder.role
            && let Some(Bound::List(items, _)) = values.get(placeholder.name.as_str())
        {
            draft[placeholder.at] = spread(placeholder, items)?;
            lists.insert(open);
        }
    }
    for open in lists {
        close_gaps(statement, open, draft);
    }
    Ok(())
}

/// Refuses more parameters than a driver takes, and a list or an object that is left in a comparison.
pub(super) fn check_parameters(parameters: &[Parameter], dialect: Dialect) -> Result<(), Unsendable> {
    if parameters.len() > MAX_PARAMETERS
        && let Some(longest) = parameters.chunk_by(|one, next| one.name == next.name).max_by_key(|run| run.len())
    {
        return Err(too_many(&longest[0].name));
    }
    // On PostgreSQL it depends on the type of the placeholder, which the driver checks.
    if dialect == Dialect::Postgres {
        return Ok(());
    }
    let is_misused = |parameter: &&Parameter| parameter.is_text_compared && parameter.value.is_compound();
    match parameters.iter().find(is_misused) {
        Some(Parameter { name, is_item: true, .. }) => {
            Err(unsendable(name, "one of its items is itself a list or an object", "a list of single values"))
        }
        Some(Parameter { name, .. }) => {
            Err(unsendable(name, "the statement compares it as one value", "one value, and no list or object"))
        }
        None => Ok(()),
    }
}

fn spread(placeholder: &Placeholder, items: &[Bound]) -> Result<Vec<Piece>, Unsendable> {
    if items.len() > MAX_PARAMETERS {
        return Err(too_many(&placeholder.name));
    }
    if items.iter().any(Bound::is_null) {
        let problem = "it holds a null, which SQL takes as neither equal nor unequal to anything";
        return Err(unsendable(&placeholder.name, problem, "a list without null"));
    }
    let mut pieces = Vec::new();
    for item in items {
        if !pieces.is_empty() {
            pieces.push(",".into());
        }
        pieces.push(Piece::Parameter(Parameter { is_item: true, ..Parameter::new(placeholder, item.clone()) }));
    }
    Ok(pieces)
}

/// Mends the syntax around the empty lists within the `IN (…)` that opens at `open`.
fn close_gaps(statement: &Statement, open: usize, draft: &mut Draft) {
    let mut has_items = false;
    for item in statement.tokens.items(open) {
        let is_empty = draft[item.start].is_empty();
        let before = item.start - 1;
        let is_comma = before != open;
        if is_comma && (is_empty || !has_items) {
            draft[before].clear();
        }
        has_items |= !is_empty;
    }
    if has_items {
        return;
    }
    // Only SQLite takes `IN ()`.
    match statement.dialect {
        Dialect::Sqlite => {}
        Dialect::MySql => draft[open].push("SELECT NULL FROM DUAL WHERE FALSE".into()),
        Dialect::Postgres => {
            draft[in_keywords(&statement.tokens, open)].fill(Vec::new());
            draft[open] = vec![if is_not_in(statement, open) { " <> ALL('{}'" } else { " = ANY('{}'" }.into()];
        }
    }
}

fn is_not_in(statement: &Statement, open: usize) -> bool {
    statement.tokens.word(in_keywords(&statement.tokens, open).start) == "not"
}

fn too_many(name: &str) -> Unsendable {
    let problem = format!("with its items the statement would have more than the limit of {MAX_PARAMETERS} values");
    unsendable(name, &problem, "a shorter list")
}
