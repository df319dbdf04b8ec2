//! Inserts many rows with one statement, so that each finds the table and its indexes open where the last one left them.

use rusqlite::{Connection, ToSql};

const ROWS_AT_ONCE: usize = 16;

/// Takes the values of one row.
pub(super) type Bind<'a> = &'a mut dyn FnMut(&[&dyn ToSql]) -> rusqlite::Result<()>;

pub(super) struct Insertion {
    of_many: String,
    of_one: String,
}

impl Insertion {
    /// `sql` has `{rows}` where rows of `width` values belong.
    pub(super) fn new(sql: &str, width: usize) -> Self {
        let row = format!("({})", vec!["?"; width].join(","));
        let of = |count| sql.replace("{rows}", &vec![row.as_str(); count].join(","));
        Self { of_many: of(ROWS_AT_ONCE), of_one: of(1) }
    }

    /// Inserts the row that `row` binds for each of `items`, in their order.
    pub(super) fn run<T>(
        &self,
        connection: &Connection,
        items: &[T],
        mut row: impl FnMut(&T, Bind<'_>) -> rusqlite::Result<()>,
    ) -> rusqlite::Result<()> {
        let (many, rest) = items.split_at(items.len() - items.len() % ROWS_AT_ONCE);
        for (sql, items, count) in [(&self.of_many, many, ROWS_AT_ONCE), (&self.of_one, rest, 1)] {
            if items.is_empty() {
                continue;
            }
            let mut statement = connection.prepare_cached(sql)?;
            for group in items.chunks(count) {
                let mut places = 1..;
                let mut bind = |values: &[&dyn ToSql]| {
                    values.iter().zip(&mut places).try_for_each(|(value, at)| statement.raw_bind_parameter(at, value))
                };
                for item in group {
                    row(item, &mut bind)?;
                }
                statement.raw_execute()?;
            }
        }
        Ok(())
    }
}
