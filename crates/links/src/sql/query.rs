//! A statement and one call's values, as a driver sends them. Values only ever go as parameters, never into the text.

use std::collections::HashMap;

use reach_core::Unsendable;
use serde_json::Value;

use super::roles::{Column, Role};
use super::statement::{Dialect, Placeholder, Statement};
use super::values::Bound;
use super::{lists, sqlite};

/// A call's values, by the names of their placeholders.
pub(super) type Values<'a> = HashMap<&'a str, Bound>;

#[derive(Default)]
pub(super) struct Query {
    /// With the driver's placeholders.
    pub(super) text: String,
    pub(super) parameters: Vec<Parameter>,
    /// Where in `text` each placeholder begins.
    pub(super) places: Vec<usize>,
}

#[derive(Clone)]
pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) value: Bound,
    /// Whether it is one item of the list that `name` stands for.
    pub(super) is_item: bool,
    pub(super) is_null_test: bool,
    pub(super) is_compared: bool,
    /// Whether its text may be compared, as it is or rewritten.
    pub(super) is_text_compared: bool,
    /// Whether it is in a comparison that asks which is greater.
    pub(super) is_ordered: bool,
    /// The column that it is written to.
    pub(super) column: Option<Column>,
}

/// A query in the making: for each token of the statement, what will stand in its place.
pub(super) type Draft = Vec<Vec<Piece>>;

#[derive(Clone)]
pub(super) enum Piece {
    Text(String),
    Parameter(Parameter),
}

impl Query {
    pub(super) fn new(statement: &Statement, values: &Values<'_>) -> Result<Self, Unsendable> {
        let tokens = &statement.tokens.0;
        let mut draft: Draft =
            tokens.iter().map(|token| vec![Piece::Text(format!("{}{}", token.gap, token.text))]).collect();
        for placeholder in &statement.placeholders {
            let value = values.get(placeholder.name.as_str()).cloned().unwrap_or(Bound::Json(Value::Null));
            let gap = Piece::Text(tokens[placeholder.at].gap.clone());
            draft[placeholder.at] = vec![gap, Piece::Parameter(Parameter::new(placeholder, value))];
        }
        lists::expand(statement, values, &mut draft)?;
        if statement.dialect == Dialect::Sqlite {
            sqlite::times::compare_as_instants(statement, values, &mut draft);
        }
        let mut query = Self::default();
        for piece in draft.into_iter().flatten() {
            match piece {
                Piece::Text(text) => query.text.push_str(&text),
                Piece::Parameter(parameter) => query.push(parameter, statement.dialect),
            }
        }
        lists::check_parameters(&query.parameters, statement.dialect)?;
        Ok(query)
    }

    /// The parameters' values, in their order.
    pub(super) fn values(&self) -> Vec<&Bound> {
        self.parameters.iter().map(|parameter| &parameter.value).collect()
    }

    fn push(&mut self, parameter: Parameter, dialect: Dialect) {
        self.places.push(self.text.len());
        if dialect != Dialect::Postgres {
            self.text.push('?');
            self.parameters.push(parameter);
            return;
        }
        // PostgreSQL can tell no type from `IS NULL`, so there the value goes as text, under a number of its own.
        let cast = if parameter.is_null_test { "::text" } else { "" };
        let number = self.share(parameter) + 1;
        self.text.push_str(&format!("${number}{cast}"));
    }

    /// Gives all uses of one name one index, so that the type which one use implies holds for the others.
    fn share(&mut self, parameter: Parameter) -> usize {
        let is_same = |known: &Parameter| {
            !known.is_item && known.name == parameter.name && known.is_null_test == parameter.is_null_test
        };
        if !parameter.is_item
            && let Some(index) = self.parameters.iter().position(is_same)
        {
            self.parameters[index].is_compared |= parameter.is_compared;
            self.parameters[index].is_text_compared |= parameter.is_text_compared;
            return index;
        }
        self.parameters.push(parameter);
        self.parameters.len() - 1
    }
}

impl Parameter {
    pub(super) fn new(Placeholder { name, role, role_of_text, .. }: &Placeholder, value: Bound) -> Self {
        Self {
            name: name.clone(),
            value,
            is_item: false,
            is_null_test: matches!(role, Role::NullTest),
            is_compared: matches!(role, Role::Compared { .. } | Role::Member { .. }),
            is_text_compared: role_of_text.may_be_compared(),
            is_ordered: matches!(role, Role::Compared { is_ordered: true, .. }),
            column: if let Role::Stored(column) = role { Some(column.clone()) } else { None },
        }
    }
}

impl From<&str> for Piece {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn query(written: &str, dialect: Dialect, ids: Value) -> Result<Query, Unsendable> {
        let ids = match ids.as_array() {
            Some(items) => Bound::List(items.iter().cloned().map(Bound::Json).collect(), ids.clone()),
            None => Bound::Json(ids),
        };
        Query::new(&Statement::parse(written, dialect).unwrap(), &Values::from([("ids", ids)]))
    }

    #[test]
    fn placeholders_become_those_of_the_driver() {
        let cases = [
            (Dialect::Sqlite, "a = :ids OR b = :ids", json!(1), "a = ? OR b = ?"),
            (Dialect::Postgres, "a = :ids OR b = :ids", json!(1), "a = $1 OR b = $1"),
            (Dialect::Postgres, ":ids IS NULL OR a = :ids", json!(1), "$1::text IS NULL OR a = $2"),
            (Dialect::Postgres, "a IN (:ids)", json!([1, 2]), "a IN ($1,$2)"),
            (Dialect::MySql, "a IN (:ids)", json!([1, 2]), "a IN (?,?)"),
            (Dialect::Sqlite, "a IN (:ids)", json!([]), "a IN ()"),
            (Dialect::Sqlite, "a IN (:ids, 7)", json!([]), "a IN ( 7)"),
            (Dialect::MySql, "a IN (:ids)", json!([]), "a IN (SELECT NULL FROM DUAL WHERE FALSE)"),
            (Dialect::Postgres, "a IN (:ids)", json!([]), "a = ANY('{}')"),
            (Dialect::Postgres, "a NOT IN (:ids)", json!([]), "a <> ALL('{}')"),
        ];
        for (dialect, condition, ids, expected) in cases {
            let query = query(&format!("SELECT {condition}"), dialect, ids).ok().unwrap();
            assert_eq!(query.text, format!("SELECT {expected}"));
        }
    }

    #[test]
    fn a_list_that_would_be_misread_is_refused() {
        let cases = [
            ("SELECT a <> :ids", json!([1]), "compares it as one value"),
            ("SELECT a IN (:ids)", json!([1, null]), "holds a null"),
            ("SELECT a IN (:ids)", json!([{}]), "itself a list or an object"),
        ];
        for (written, ids, expected) in cases {
            let problem = query(written, Dialect::Sqlite, ids).err().unwrap().problem;
            assert!(problem.contains(expected), "{written}: {problem}");
        }
    }
}
