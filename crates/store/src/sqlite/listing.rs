//! Reads lists of rows, passing over those that cannot be read.
//!
//! No query has a `LIMIT`: rows are taken until there are enough, so that a page is short only at the end of its list.

use jiff::Timestamp;
use reach_core::{AuditRecord, Call, Fact, FactKind};
use rusqlite::{Connection, Params, Row, Statement, params};

use crate::cipher::parse;
use crate::keys::Keys;
use crate::unreadable::Unreadable;

#[derive(Clone, Copy)]
pub(super) struct Lister<'a> {
    pub(super) connection: &'a Connection,
    pub(super) keys: &'a Keys,
    pub(super) unreadable: &'a Unreadable,
}

impl Lister<'_> {
    pub(super) fn calls(self, condition: &str, params: impl Params, limit: u32) -> rusqlite::Result<Vec<Call>> {
        let mut select = self.connection.prepare_cached(&format!("SELECT id, sealed FROM calls WHERE {condition}"))?;
        first_readable(&mut select, params, limit, |row| {
            let id = row.get_ref(0)?.as_str()?;
            let call = self.keys.cipher.open_call(id, row.get_ref(1)?.as_blob()?);
            Ok(self.unreadable.skip(|| format!("call {id}"), call))
        })
    }

    /// `sql` selects `seq` and `record`.
    pub(super) fn records(self, sql: &str, params: impl Params, limit: u32) -> rusqlite::Result<Vec<AuditRecord>> {
        first_readable(&mut self.connection.prepare(sql)?, params, limit, |row| {
            let seq: i64 = row.get(0)?;
            let record = self.unreadable.skip(|| format!("record {seq}"), parse(row.get_ref(1)?.as_bytes()?));
            Ok(record.map(|record| AuditRecord { seq: Some(seq), ..record }))
        })
    }

    pub(super) fn due_facts(self, kind: FactKind, now: Timestamp, limit: u32) -> rusqlite::Result<Vec<Fact>> {
        let sql = "SELECT name, version, sealed FROM facts WHERE kind = ?1 AND due_at <= ?2 ORDER BY due_at";
        let mut select = self.connection.prepare_cached(sql)?;
        let kind = kind.as_str();
        first_readable(&mut select, params![kind, now.as_millisecond()], limit, |row| {
            let name: String = row.get(0)?;
            let fact = self.keys.cipher.open_fact(kind, name.clone(), row.get(1)?, row.get_ref(2)?.as_blob()?);
            Ok(self.unreadable.skip(|| format!("{kind} {name}"), fact))
        })
    }
}

fn first_readable<T>(
    select: &mut Statement<'_>,
    params: impl Params,
    limit: u32,
    read: impl Fn(&Row<'_>) -> rusqlite::Result<Option<T>>,
) -> rusqlite::Result<Vec<T>> {
    select.query_map(params, read)?.filter_map(Result::transpose).take(limit as usize).collect()
}
