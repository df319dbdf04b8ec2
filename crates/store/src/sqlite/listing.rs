//! Reads lists of rows, passing over those that cannot be read.
//!
//! No query has a `LIMIT`: rows are taken until there are enough, so that a page is short only at the end of its list.

use jiff::Timestamp;
use reach_core::{AuditRecord, Call, Fact, FactKind, Head};
use rusqlite::{Connection, Params, Row, Statement, params};

use super::calls;
use crate::heads::{self, HeadRow};
use crate::keys::Keys;
use crate::records::{self, PageRoom};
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
            Ok(self.unreadable.skip(|| format!("call {id}"), calls::read(self.connection, self.keys, row)?))
        })
    }

    pub(super) fn heads(self, condition: &str, params: impl Params, limit: u32) -> rusqlite::Result<Vec<Head>> {
        let mut select = self.connection.prepare_cached(&format!("{} {condition}", heads::SELECT))?;
        first_readable(&mut select, params, limit, |row| {
            let row = HeadRow {
                id: row.get(0)?,
                state: row.get_ref(1)?.as_str()?,
                status: row.get_ref(2)?.as_str()?,
                revision: row.get(3)?,
                size: row.get(4)?,
                parties: row.get_ref(5)?.as_str_or_null()?,
            };
            Ok(self.unreadable.skip(|| format!("call {}", row.id), row.read()))
        })
    }

    /// `source` is a query from its `FROM` on, which has the table `audit`. Content is read only if the page takes it.
    pub(super) fn records(self, source: &str, params: impl Params, limit: u32) -> rusqlite::Result<Vec<AuditRecord>> {
        let sql = format!("SELECT seq, record, length(content) FROM {source}");
        let mut content_of = self.connection.prepare_cached("SELECT content FROM audit WHERE seq = ?1")?;
        let mut room = PageRoom::new();
        first_readable(&mut self.connection.prepare(&sql)?, params, limit, |row| {
            let seq: i64 = row.get(0)?;
            let facts = row.get_ref(1)?.as_bytes()?;
            let length: Option<u32> = row.get(2)?;
            let is_taken = room.takes(length.map_or(facts.len(), |length| length as usize));
            let content: Option<Vec<u8>> = if is_taken { content_of.query_row([seq], |row| row.get(0))? } else { None };
            let record = records::open(&self.keys.cipher, seq, facts, content.as_deref(), is_taken);
            Ok(self.unreadable.skip(|| format!("record {seq}"), record))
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
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<Option<T>>,
) -> rusqlite::Result<Vec<T>> {
    select.query_map(params, read)?.filter_map(Result::transpose).take(limit as usize).collect()
}
