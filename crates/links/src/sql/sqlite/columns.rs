//! The column that a value is written to. SQLite lets a column hold anything, so only a look at it tells what fits.

use rusqlite::Connection;

use crate::sql::roles::Column;
use crate::sql::statement::{Dialect, Statement};
use crate::sql::tokens::Tokens;

pub(super) struct Target {
    /// This and the name are as SQL writes them.
    table: String,
    name: String,
    /// Its declared type, in lower case.
    declared: String,
}

impl Target {
    pub(super) fn find(connection: &Connection, statement: &Statement, column: &Column) -> Option<Self> {
        let table = written_table(&statement.tokens)?;
        let (selection, place) = match column {
            Column::Named(name) => (name.as_str(), 0),
            Column::At(place) => ("*", *place),
        };
        let selecting = connection.prepare(&format!("SELECT {selection} FROM {table}")).ok()?;
        let found = selecting.columns().nth(place)?;
        let declared = found.decl_type().unwrap_or_default().to_lowercase();
        Some(Self { table, name: Dialect::Sqlite.quote(found.name()), declared })
    }

    /// A time that it already holds as text.
    pub(super) fn sample_time(&self, connection: &Connection) -> Option<String> {
        let Self { table, name, .. } = self;
        let sampling = format!("SELECT {name} FROM {table} WHERE {name} GLOB '????-??-??[T ]??:??:??*' LIMIT 1");
        connection.query_row(&sampling, [], |row| row.get(0)).ok()
    }

    /// A time that it already holds as a number. A column for integers that holds none is taken to be for seconds.
    pub(super) fn sample_number(&self, connection: &Connection) -> Option<f64> {
        let Self { table, name, declared } = self;
        let sampling =
            format!("SELECT {name} FROM {table} WHERE typeof({name}) IN ('integer', 'real') AND {name} > 0 LIMIT 1");
        let sample = connection.query_row(&sampling, [], |row| row.get(0)).ok();
        if sample.is_none() && declared.contains("int") {
            return Some(0.0);
        }
        sample
    }

    /// Whether its affinity is INTEGER or NUMERIC, which promise whole numbers but round one beyond 64 bits.
    pub(super) fn is_for_integers(&self) -> bool {
        let has = |part: &str| self.declared.contains(part);
        let is_other =
            self.declared.is_empty() || ["char", "clob", "text", "blob", "real", "floa", "doub"].into_iter().any(has);
        has("int") || !is_other
    }
}

/// The name after `INTO`, `UPDATE` or `UPDATE OR IGNORE`.
fn written_table(tokens: &Tokens) -> Option<String> {
    let is_keyword = |at: &usize| matches!(tokens.word(*at), "into" | "update") && tokens.0[*at].parent.is_none();
    let after = (0..tokens.0.len()).find(is_keyword)? + 1;
    let start = if tokens.word(after) == "or" { after + 2 } else { after };
    let end = if tokens.word(start + 1) == "." { start + 3 } else { start + 1 };
    if end > tokens.0.len() {
        return None;
    }
    Some(tokens.text(start..end))
}
