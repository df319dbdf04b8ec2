//! Reads rows. In a list, those that cannot be read are passed over.

use reach_core::{AuditRecord, Call, DUE_FACTS, Fact, FactKind, FactPage, Head, PAGE_BYTES, StoreError};
use tokio_postgres::Row;

use super::database::{Database, Values};
use crate::FACT_PAGE;
use crate::cipher::Cipher;
use crate::heads::{self, HeadRow};
use crate::records::{self, PageRoom};
use crate::unreadable::Unreadable;

/// A table with the columns `id` and `sealed` follows this. One statement sees a plan and its changes at one moment.
const SELECT_CALLS: &str =
    "SELECT id, sealed, ARRAY(SELECT c.sealed FROM plan_changes c WHERE c.id = calls.id ORDER BY c.revision) FROM";

#[derive(Clone, Copy)]
pub(super) struct Lister<'a> {
    pub(super) database: &'a Database,
    pub(super) cipher: &'a Cipher,
    pub(super) unreadable: &'a Unreadable,
}

impl Lister<'_> {
    /// The one call in `source`. It is an error if that cannot be read.
    pub(super) async fn call(self, source: &str, values: Values<'_>) -> Result<Option<Call>, StoreError> {
        let rows = self.database.query(&format!("{SELECT_CALLS} {source}"), values).await?;
        rows.first().map(|row| self.open_call(row)).transpose()
    }

    /// The first call in `source` that can be read.
    pub(super) async fn first_call(self, source: &str, values: Values<'_>) -> Result<Option<Call>, StoreError> {
        let read = |row: &Row| self.unreadable.skip(|| format!("call {}", row.get::<_, &str>(0)), self.open_call(row));
        Ok(self.first_readable(&format!("{SELECT_CALLS} {source}"), values, 1, read).await?.pop())
    }

    fn open_call(self, row: &Row) -> Result<Call, StoreError> {
        let id = row.get(0);
        let mut call = self.cipher.open_call(id, row.get(1))?;
        if call.is_plan_under_way() {
            for change in row.get::<_, Vec<&[u8]>>(2) {
                call.catch_up_with(self.cipher.open_plan_change(id, change)?);
            }
        }
        Ok(call)
    }

    pub(super) async fn heads(self, condition: &str, values: Values<'_>, limit: u32) -> Result<Vec<Head>, StoreError> {
        let read = |row: &Row| {
            let row = HeadRow {
                id: row.get(0),
                state: row.get(1),
                status: row.get(2),
                revision: row.get(3),
                size: row.get(4),
                parties: row.get(5),
            };
            self.unreadable.skip(|| format!("call {}", row.id), row.read())
        };
        self.first_readable(&format!("{} {condition}", heads::SELECT), values, limit, read).await
    }

    /// The record in a `row` of a search. Large content is not in that, and is fetched only if the page has `room`.
    pub(super) async fn record(self, row: &Row, room: &mut PageRoom) -> Result<Option<AuditRecord>, StoreError> {
        let seq: i64 = row.get(0);
        let facts = row.get::<_, &str>(1).as_bytes();
        let length: Option<i32> = row.get(2);
        let is_taken = room.takes(length.map_or(facts.len(), |length| length as usize));
        let mut content: Option<Vec<u8>> = row.get(3);
        if is_taken && length.is_some() && content.is_none() {
            let sql = "SELECT content FROM audit WHERE chain = $1 AND place = $2";
            let found = self.database.query(sql, &[&row.get::<_, i32>(4), &row.get::<_, i64>(5)]).await?;
            content = found.first().and_then(|row| row.get(0));
        }
        let record = records::open(self.cipher, seq, facts, content.as_deref(), is_taken);
        Ok(self.unreadable.skip(|| format!("record {seq}"), record))
    }

    pub(super) async fn fact(self, kind: FactKind, name: &str) -> Result<Option<Fact>, StoreError> {
        let sql = "SELECT name, version, sealed FROM facts WHERE kind = $1 AND name = $2";
        let rows = self.database.query(sql, &[&kind.as_str(), &name]).await?;
        rows.first().map(|row| self.open_fact(kind, row)).transpose()
    }

    pub(super) async fn facts(self, kind: FactKind, prefix: &str, after: Option<&str>) -> Result<FactPage, StoreError> {
        let sql = format!(
            "SELECT name, version, sealed FROM (
                SELECT *, sum(length(sealed)) OVER (ORDER BY name) - length(sealed) AS bytes_before FROM facts
                WHERE kind = $1 AND name >= coalesce($3::text, $2::text) AND name IS DISTINCT FROM $3 AND name < $2 || chr(1114111)
                ORDER BY name LIMIT {FACT_PAGE}) page
             WHERE bytes_before < {PAGE_BYTES} ORDER BY name"
        );
        let rows = self.database.query(&sql, &[&kind.as_str(), &prefix, &after]).await?;
        let bytes: usize = rows.iter().map(|row| row.get::<_, &[u8]>(2).len()).sum();
        let facts = rows.iter().map(|row| self.open_fact(kind, row)).collect::<Result<_, _>>()?;
        Ok(FactPage { facts, has_more: bytes >= PAGE_BYTES || rows.len() == FACT_PAGE })
    }

    pub(super) async fn due_facts(self, kind: FactKind, now: i64) -> Result<Vec<Fact>, StoreError> {
        let sql = "SELECT name, version, sealed FROM facts WHERE kind = $1 AND due_at <= $2 ORDER BY due_at";
        let read = |row: &Row| {
            let name = || format!("{} {}", kind.as_str(), row.get::<_, &str>(0));
            self.unreadable.skip(name, self.open_fact(kind, row))
        };
        self.first_readable(sql, &[&kind.as_str(), &now], DUE_FACTS, read).await
    }

    fn open_fact(self, kind: FactKind, row: &Row) -> Result<Fact, StoreError> {
        self.cipher.open_fact(kind.as_str(), row.get(0), row.get(1), row.get(2))
    }

    /// Fetches rows until `limit` of them could be read, so that a page is short only at the end of its list.
    async fn first_readable<T>(
        self,
        sql: &str,
        values: Values<'_>,
        limit: u32,
        read: impl Fn(&Row) -> Option<T>,
    ) -> Result<Vec<T>, StoreError> {
        let limit = limit as usize;
        let mut found = Vec::new();
        let mut offset = 0;
        loop {
            let rows = self.database.query(&format!("{sql} LIMIT {limit} OFFSET {offset}"), values).await?;
            found.extend(rows.iter().filter_map(&read));
            if rows.len() < limit || found.len() >= limit {
                found.truncate(limit);
                return Ok(found);
            }
            offset += limit;
        }
    }
}
