//! Keeps a date and time from meeting a column of numbers.
//!
//! The server would take it for a number such as 20250304120000, which is greater than any Unix time, and not warn.

use mysql_async::Conn;
use mysql_async::consts::ColumnType::{
    self, MYSQL_TYPE_DOUBLE, MYSQL_TYPE_LONG, MYSQL_TYPE_LONGLONG, MYSQL_TYPE_NEWDECIMAL,
};
use mysql_async::prelude::Queryable;

use crate::sql::Job;
use crate::sql::roles::{Column, Role};
use crate::sql::statement::Placeholder;
use crate::sql::tokens::{Kind, Span, Tokens};

const NUMBERS: [ColumnType; 4] = [MYSQL_TYPE_LONG, MYSQL_TYPE_LONGLONG, MYSQL_TYPE_DOUBLE, MYSQL_TYPE_NEWDECIMAL];

/// The words that end a list of tables.
const AFTER_TABLES: [&str; 11] =
    ["where", "set", "group", "having", "order", "limit", "union", "returning", "values", "value", "select"];

/// Why the statement would take one of the job's times for a number.
pub(super) async fn misuse(connection: &mut Conn, job: &Job) -> Option<String> {
    for placeholder in &job.statement.placeholders {
        let name = &placeholder.name;
        let is_moment = job.query.parameters.iter().any(|each| each.name == *name && each.value.has_moment());
        if !is_moment {
            continue;
        }
        for probe in probes(&job.statement.tokens, placeholder) {
            if gives_numbers(connection, &probe).await {
                return Some(format!(
                    "`:{name}` is a time, but its column holds numbers; write `UNIX_TIMESTAMP(:{name})` for seconds, \
                     and multiply that by 1000 for milliseconds"
                ));
            }
        }
    }
    None
}

/// The probe is only prepared. One that the server cannot read tells nothing.
async fn gives_numbers(connection: &mut Conn, probe: &str) -> bool {
    let Ok(prepared) = connection.prep(probe).await else { return false };
    let is_number = prepared.columns().iter().any(|column| NUMBERS.contains(&column.column_type()));
    _ = connection.close(prepared).await;
    is_number
}

/// Statements that select what `placeholder` is compared with, or the column that it is written to.
fn probes(tokens: &Tokens, placeholder: &Placeholder) -> Vec<String> {
    let Some(tables) = tables_around(tokens, placeholder.at).and_then(|tables| written(tokens, tables)) else {
        return Vec::new();
    };
    let selections: Vec<String> = match &placeholder.role {
        Role::Stored(Column::Named(name)) => vec![name.clone()],
        role => role.operands().iter().filter_map(|operand| written(tokens, operand.clone())).collect(),
    };
    selections.iter().map(|selection| format!("SELECT {selection} FROM {tables}")).collect()
}

/// The tables of the innermost query that the token at `at` lies in.
fn tables_around(tokens: &Tokens, at: usize) -> Option<Span> {
    let mut levels = std::iter::successors(Some(at), |inner| tokens.0[*inner].parent);
    let keyword = levels.find_map(|level| tokens.nearest_before(level, &["from", "update", "into"]))?;
    let start = keyword + 1;
    // After `INTO`, a bracket begins the list of columns.
    let is_end = |word: &str| AFTER_TABLES.contains(&word) || (word == "(" && tokens.word(keyword) == "into");
    let is_beside = |other: usize| tokens.0[other].parent == tokens.0[keyword].parent;
    let closer = tokens.0[keyword].parent.and_then(|open| tokens.0[open].partner).unwrap_or(tokens.0.len());
    let ends_here = |other: &usize| is_beside(*other) && is_end(tokens.word(*other));
    Some(start..(start..closer).find(ends_here).unwrap_or(closer))
}

/// `span` as the operator wrote it, unless it has a placeholder.
fn written(tokens: &Tokens, span: Span) -> Option<String> {
    let tokens = &tokens.0[span];
    let has_placeholder = tokens.iter().any(|token| token.kind == Kind::Placeholder);
    if has_placeholder {
        return None;
    }
    Some(tokens.iter().flat_map(|token| [token.gap.as_str(), &token.text]).collect())
}
